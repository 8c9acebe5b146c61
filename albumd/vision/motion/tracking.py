"""Tracking of one face of a still through the still's video."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from albumd.errors import UnusableVideoError
from albumd.findings import Landmarks
from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, Pyramid, crop_window, halve_image
from albumd.vision.eyes.classifier import EyeClassification, classify_eyes
from albumd.vision.faces.iris import EyeContour, detect_eye_contours
from albumd.vision.faces.mesh import FaceMesh, fit_mesh_from_landmarks, refine_mesh
from albumd.vision.motion.alignment import align_frame, compute_edge_map, estimate_ecc_alignment
from albumd.vision.similarity.metrics import compute_face_similarity
from albumd.vision.similarity.signatures import compute_appearance_signature

# A recorded still time may be off by a frame or two. Without one, the video is searched at this step.
MAX_STILL_TIME_ERROR_SECONDS, SEARCH_STEP_SECONDS = 0.07, 0.4
# Correlation between the edge maps of the face in the still and in the matching frame.
MIN_FACE_CORRELATION, MIN_VERIFIED_FACE_CORRELATION = 0.85, 0.7
# `compute_face_similarity` between adjacent frames, and between the still and its frame. Different people rarely reach
# 0.3.
MIN_TRACK_SIMILARITY = 0.42
# A frame with this correlation is taken as the still's frame, which ends the search.
EARLY_ACCEPT_CORRELATION = 0.96
# Faces are correlated as square thumbnails of this resolution and extent.
_THUMBNAIL_SIDE_PX, _THUMBNAIL_FACE_WIDTHS = 48, 1.3
# The extent of the stored crop from the face centre.
_CROP_RADIUS_FACE_WIDTHS = 1.0
# Wider faces are halved during tracking, since the models' input resolution is no higher.
MAX_TRACKED_FACE_PX = 300
# After a larger movement between frames, the mesh is refined a second time.
MAX_SINGLE_PASS_SHIFT_FACE_WIDTHS = 0.04


class FrameSource(Protocol):
    """A sequence of decodable video frames, such as `imaging.video.Video`."""

    @property
    def frame_times_seconds(self) -> Sequence[float]:
        """The timestamp of each frame, in ascending order."""

    @property
    def still_time_seconds(self) -> float | None:
        """The timestamp of the still within the video, if known."""

    @property
    def is_pairing_verified(self) -> bool:
        """Whether evidence other than the file name links the video to the still."""

    def decode_frame(self, index: int) -> Pixels:
        """Decode frame `index` as upright uint8 RGB (h, w, 3)."""


@dataclass(frozen=True, eq=False)
class FaceCrop:
    """A face cropped from a still or a video frame."""

    pixels: Pixels
    """The face with a margin, RGB (h, w, 3), uint8 or uint16. `mesh` is in its coordinates."""
    mesh: FaceMesh
    time_seconds: float = 0

    @classmethod
    def from_image(
        cls, image: Pixels, mesh: FaceMesh, time_seconds: float = 0, max_width_px: float = MAX_TRACKED_FACE_PX
    ) -> FaceCrop:
        """Copy the face at `mesh` from `image`, halving it until it is at most `max_width_px` wide."""
        centre, radius = mesh.points[:, :2].mean(axis=0), _CROP_RADIUS_FACE_WIDTHS * mesh.width_px
        max_point = np.subtract(image.shape[1::-1], 1)
        (left, top), (right, bottom) = np.clip([centre - radius, centre + radius], 0, max_point).astype(int)
        points = mesh.points - np.array([left, top, 0], np.float32)
        pixels, width = image[top : bottom + 1, left : right + 1], mesh.width_px
        while width > max_width_px and min(pixels.shape[:2]) > 1:
            pixels, points, width = halve_image(pixels), (points + 0.5) / 2 - 0.5, width / 2
        return cls(np.array(pixels), FaceMesh(points, mesh.logit), time_seconds)

    @cached_property
    def eye_contours(self) -> tuple[EyeContour, EyeContour]:
        """The contours of the right and left eye."""
        return detect_eye_contours(self.pixels, self.mesh)

    @cached_property
    def eye_classification(self) -> EyeClassification:
        """The eye classifier's result for this face."""
        return classify_eyes(self.pixels, [self.mesh])[0]

    @property
    def lid_gap(self) -> float:
        """The mean ratio of eye height to eye width: about 0.12 when closed, and 0.35 when open."""
        return (self.eye_contours[0].lid_gap + self.eye_contours[1].lid_gap) / 2

    @cached_property
    def aligned_thumbnail(self) -> Pixels:
        """A square thumbnail of the face, centred and with its roll removed."""
        x, y = self.mesh.points[:, :2].mean(axis=0).tolist()
        window = CropWindow(x, y, _THUMBNAIL_FACE_WIDTHS * self.mesh.width_px, math.radians(self.mesh.roll_degrees))
        return crop_window(self.pixels, window, (_THUMBNAIL_SIDE_PX, _THUMBNAIL_SIDE_PX))

    @cached_property
    def appearance(self) -> bytes:
        """The appearance signature of the face."""
        pixels = self.pixels if self.pixels.dtype == np.uint8 else cv2.convertScaleAbs(self.pixels, alpha=1 / 257)
        return compute_appearance_signature(Pyramid(pixels), self.mesh)

    def is_same_person(self, other: FaceCrop) -> bool:
        """Return whether the similarity to `other` is at least `MIN_TRACK_SIMILARITY`."""
        return compute_face_similarity(self.appearance, other.appearance) >= MIN_TRACK_SIMILARITY

    def compute_correlation(self, other: FaceCrop) -> float:
        """Correlate the edges with `other`: near 1 for one face at one moment, rarely over 0.7 for two people."""
        alignment = estimate_ecc_alignment(
            compute_edge_map(self.aligned_thumbnail), compute_edge_map(other.aligned_thumbnail), np.eye(2, 3)
        )
        return alignment.correlation if alignment else 0


class AlignedVideo:
    """A video aligned with a uint8 or uint16 still. Raises `UnusableVideoError` if it shows another scene."""

    def __init__(self, still: Pixels, frames: FrameSource) -> None:
        self.still, self.frames = still, frames
        times = np.array(frames.frame_times_seconds)
        # Apple takes the still at about the midpoint of the video.
        expected_time = (times[0] + times[-1]) / 2 if frames.still_time_seconds is None else frames.still_time_seconds
        search_times = (
            np.arange(times[0], times[-1], SEARCH_STEP_SECONDS) if frames.still_time_seconds is None else times[:0]
        )
        candidate_times = [expected_time, *sorted(search_times, key=lambda time: abs(time - expected_time))]
        for self.start_index in dict.fromkeys(int(np.abs(times - time).argmin()) for time in candidate_times):
            if alignment := align_frame(still, frames.decode_frame(self.start_index)):
                self._alignment = alignment
                return
        raise UnusableVideoError("shows another scene")

    def decode_frame(self, index: int) -> Pixels:
        """Decode frame `index` as upright uint8 RGB (h, w, 3)."""
        image = self.frames.decode_frame(index)
        return cv2.flip(image, 1) if self._alignment.is_mirrored else image

    def to_frame_points(self, points: Array) -> Array:
        """Map `points` (n, 2) from still pixels to the pixels of frame `start_index`."""
        return np.asarray(np.column_stack([points, np.ones(len(points))]) @ self._alignment.still_to_frame.T)


class FaceTrack:
    """One face tracked through a video. Raises `UnusableVideoError` if no frame matches the still's face."""

    def __init__(self, video: AlignedVideo, face: Landmarks) -> None:
        self.video, self.frame_times_seconds = video, video.frames.frame_times_seconds
        self.still_mesh = fit_mesh_from_landmarks(video.still, face)
        self.still_face = FaceCrop.from_image(video.still, self.still_mesh)
        start_frame = video.decode_frame(video.start_index)
        mesh = fit_mesh_from_landmarks(
            start_frame, Landmarks(*map(tuple, video.to_frame_points(np.array(face)).tolist()))
        )
        self._meshes = {video.start_index: mesh}
        self._faces: dict[int, FaceCrop | None] = {
            video.start_index: FaceCrop.from_image(start_frame, mesh, self.frame_times_seconds[video.start_index])
        }
        self.still_index, self.correlation = self._find_still_frame()
        """The index of the frame that best matches the still, and their correlation."""
        min_correlation = MIN_VERIFIED_FACE_CORRELATION if video.frames.is_pairing_verified else MIN_FACE_CORRELATION
        if self.correlation < min_correlation or not self.still_face.is_same_person(self.get_face(self.still_index)):
            raise UnusableVideoError("does not show this face")

    def iter_faces(self, start_index: int, step: int) -> Iterator[tuple[int, FaceCrop]]:
        """Yield (index, face) after `start_index` (`step` 1) or before it (-1), until the video or the track ends."""
        index = start_index + step
        while 0 <= index < len(self.frame_times_seconds):
            if index not in self._faces:
                self._faces[index] = self._track_face(index, index - step)
            if (face_crop := self._faces[index]) is None:
                return
            yield index, face_crop
            index += step

    def get_face(self, index: int) -> FaceCrop:
        """Return the face in frame `index`, which must already have been tracked."""
        face_crop = self._faces[index]
        assert face_crop
        return face_crop

    def crop_full_resolution(self, face_crop: FaceCrop) -> FaceCrop:
        """Return `face_crop`, a face of this track, at the video's full resolution."""
        index = self.frame_times_seconds.index(face_crop.time_seconds)
        return FaceCrop.from_image(
            self.video.decode_frame(index), self._meshes[index], face_crop.time_seconds, math.inf
        )

    def _track_face(self, index: int, previous_index: int) -> FaceCrop | None:
        image = self.video.decode_frame(index)
        mesh = refine_mesh(image, self._meshes[previous_index])
        shift_px = math.dist(mesh.landmarks.nose_tip, self._meshes[previous_index].landmarks.nose_tip)
        if shift_px > MAX_SINGLE_PASS_SHIFT_FACE_WIDTHS * mesh.width_px:
            mesh = refine_mesh(image, mesh)
        self._meshes[index] = mesh
        face_crop = FaceCrop.from_image(image, mesh, self.frame_times_seconds[index])
        # Check the identity, since the mesh would follow another person who passes in front.
        return face_crop if mesh.logit > 0 and face_crop.is_same_person(self.get_face(previous_index)) else None

    def _find_still_frame(self) -> tuple[int, float]:
        start_index, has_still_time = self.video.start_index, self.video.frames.still_time_seconds is not None
        correlations = {start_index: self.still_face.compute_correlation(self.get_face(start_index))}
        iterators = {step: self.iter_faces(start_index, step) for step in (1, -1)}
        while iterators:
            for step, iterator in list(iterators.items()):
                index, face_crop = next(iterator, (start_index, None))
                offset_seconds = self.frame_times_seconds[index] - self.frame_times_seconds[start_index]
                is_distant = abs(offset_seconds) > MAX_STILL_TIME_ERROR_SECONDS
                if face_crop is None or (is_distant and has_still_time):
                    del iterators[step]
                    continue
                correlations[index] = self.still_face.compute_correlation(face_crop)
                if is_distant and correlations[index] < max(correlations.values()) >= EARLY_ACCEPT_CORRELATION:
                    del iterators[step]
        return max(correlations.items(), key=lambda item: item[1])

"""Matching of a video face's colour and sharpness to the still, and transfer of its eyes.

One frame shows the same moment as the still. Differences between the two are therefore caused by the camera's
processing, and the same correction applies to the neighbouring frames.
"""

import cv2
import numpy as np

from albumd.findings import Landmarks
from albumd.vision.arrays import Array, Pixels
from albumd.vision.filters import blur_image, convert_to_float, convert_to_grey
from albumd.vision.motion.tracking import FaceCrop, FaceTrack
from albumd.vision.opening.donor_transfer import DonorLimits, borrow_eyes
from albumd.vision.opening.eye_frame import EYE_WIDTH_IOD, compute_eye_frames, make_unit_grid

# Tracking establishes identity, and blur is assessed separately against the video's frame of the still.
TRACKED_FACE_LIMITS = DonorLimits(
    min_correlation=0.55, hue_penalty_weight=0, min_scale=0, is_blur_checked=False, is_lid_colour_reliable=False
)
# Detail is amplified in bands that end at these sigmas, in video pixels. Higher gains would amplify block artefacts.
BAND_SIGMAS_PX, MAX_BAND_GAINS = (0.7, 1.6), (2.0, 1.4)
_NOSE_OFFSET_EYE_UNITS = np.array([0.5 / EYE_WIDTH_IOD, 0], np.float32)
# Sharpness is compared at no more than this eye width, which is the largest at which most eyes are viewed.
MAX_COMPARED_EYE_PX = 60
# Fractions of the still's finest detail. The required fraction rises as the eye width in the video falls.
MIN_SHARP_DETAIL_RATIO = 0.6
EYE_WIDTH_KNOTS_PX, MIN_DETAIL_RATIOS = (10, 14, 22), (0.75, 0.55, 0.3)


class VideoEyeDonor:
    """A source of open eyes for a still, taken from the face's track in the video."""

    def __init__(self, track: FaceTrack) -> None:
        self._track = track
        still = FaceCrop(track.video.still, track.still_mesh)
        frame = track.crop_full_resolution(track.get_face(track.still_index))
        eye_width_px = compute_eye_frames(frame.mesh)[0].unit_px
        target, source = (_sample_eye_region(face, min(eye_width_px, MAX_COMPARED_EYE_PX)) for face in (still, frame))
        self._colour_matrix = _fit_colour_matrix(source, target)
        self._gains, detail_ratio = [], 1.0
        if eye_width_px < MAX_COMPARED_EYE_PX:
            bands = zip(
                _split_bands(convert_to_grey(target)),
                _split_bands(convert_to_grey(cv2.transform(source, self._colour_matrix))),
                MAX_BAND_GAINS,
                strict=True,
            )
            self._gains = [
                min(max(_measure_amplitude(target_band) / _measure_amplitude(source_band), 1), max_gain)
                for target_band, source_band, max_gain in bands
            ]
            compared_width_px = min(compute_eye_frames(still.mesh)[0].unit_px, MAX_COMPARED_EYE_PX)
            target, source = (
                _split_bands(convert_to_grey(_sample_eye_region(face, compared_width_px)))[0]
                for face in (still, self._restore_crop(frame))
            )
            detail_ratio = _measure_amplitude(source) / _measure_amplitude(target)
        self.is_sharp = detail_ratio >= MIN_SHARP_DETAIL_RATIO and eye_width_px >= EYE_WIDTH_KNOTS_PX[-1]
        """Whether the video's eyes are as sharp as those of a donor photo would be."""
        self.is_low_resolution = bool(detail_ratio < np.interp(eye_width_px, EYE_WIDTH_KNOTS_PX, MIN_DETAIL_RATIOS))
        """Whether the video's eyes would look blurred in the still."""

    def restore_face(self, face_crop: FaceCrop) -> tuple[Pixels, Landmarks]:
        """Match `face_crop` to the still's colour and sharpness. Returns uint16 RGB (h, w, 3) and its landmarks."""
        result = self._restore_crop(self._track.crop_full_resolution(face_crop))
        return result.pixels, result.mesh.landmarks

    def transfer_eyes(self, face_crop: FaceCrop, pixels: Pixels, face: Landmarks) -> None:
        """Copy the eyes of `face_crop` to `face` in `pixels`, or raise `OpeningRefusedError` and change nothing."""
        borrow_eyes(pixels, face, *self.restore_face(face_crop), TRACKED_FACE_LIMITS)

    def _restore_crop(self, face_crop: FaceCrop) -> FaceCrop:
        image = cv2.transform(convert_to_float(face_crop.pixels), self._colour_matrix)
        if self._gains:
            for gain, band in zip(self._gains, _split_bands(convert_to_grey(image)), strict=True):
                image = image + (gain - 1) * band[..., None]
        return FaceCrop((image.clip(0, 1) * 65535).astype(np.uint16), face_crop.mesh, face_crop.time_seconds)


def _sample_eye_region(face: FaceCrop, eye_width_px: float) -> Array:
    """Sample `face` from temple to temple and from brows to nose, at a scale of `eye_width_px` per eye."""
    samples_per_unit = max(round(eye_width_px), 8)
    return compute_eye_frames(face.mesh)[0].sample_image(
        face.pixels, make_unit_grid(1.8, 0.9, 1.3, samples_per_unit) - _NOSE_OFFSET_EYE_UNITS, samples_per_unit
    )


def _fit_colour_matrix(source: Array, target: Array) -> Array:
    """Return the affine colour transform (3, 4) that gives `source` the mean and standard deviation of `target`."""
    (mean, std), (target_mean, target_std) = (
        (image.mean(axis=(0, 1)), blur_image(image, image.shape[1] / 60).std(axis=(0, 1))) for image in (source, target)
    )
    gains = np.clip((target_std + 0.01) / (std + 0.01), 0.5, 2)
    return np.column_stack([np.diag(gains), target_mean - gains * mean])


def _split_bands(luma: Array) -> list[Array]:
    fine, coarse = (blur_image(luma, sigma) for sigma in BAND_SIGMAS_PX)
    return [luma - fine, fine - coarse]


def _measure_amplitude(band: Array) -> float:
    """Return the amplitude of the strongest edges in `band`, which excludes noise."""
    return float(np.quantile(np.abs(band), 0.97)) + 1e-4

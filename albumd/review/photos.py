"""View models of a photo and its burst."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from albumd.copies.eligibility import JPEG_TWIN_MESSAGE
from albumd.db.database import Connection
from albumd.db.queries.photos import get_photo_by_path
from albumd.db.queries.review_bursts import list_shot_files
from albumd.db.queries.review_photos import FaceView, PhotoRecord, RedEyeView, list_photo_records
from albumd.db.serialisation import compute_content_hash
from albumd.errors import AlbumdError
from albumd.filesystem.fingerprints import is_unchanged_since_indexing
from albumd.filesystem.timeouts import io_runner
from albumd.library.session import Library

# A time-lapse can form a burst of hundreds of frames, and each displayed frame costs one decode.
MAX_BURST_FRAMES = 24
MAX_FACES_PER_FRAME = 5


class NotFoundError(AlbumdError):
    """An error for a photo, face or preview image that does not exist."""


class PhotoView(PhotoRecord):
    """A photo as the review page shows it."""

    @property
    def file_path(self) -> Path:
        """The file system path. `path` is its printable form."""
        return Path(os.fsdecode(self.path_bytes))

    @property
    def name(self) -> str:
        """The printable file name."""
        return os.path.basename(self.path)

    @property
    def directory(self) -> bytes:
        """The path of the parent directory."""
        return os.path.dirname(self.path_bytes)

    @property
    def directory_name(self) -> str:
        """The printable name of the parent directory."""
        return os.path.basename(os.path.dirname(self.path))

    @property
    def size(self) -> tuple[int, int]:
        """The upright (width, height) in pixels. Raises NotFoundError if the photo is not analysed."""
        if self.width is None or self.height is None:
            raise NotFoundError(f"{self.name} has not been analysed.")
        return self.width, self.height

    @property
    def has_picture(self) -> bool:
        """Whether the photo is analysed and online."""
        return self.status == "ok"

    @property
    def has_correction(self) -> bool:
        """Whether there is a copy or a plan to preview, which requires a worker."""
        return self.has_picture and self.fix_status != "none" and self.fix_note != JPEG_TWIN_MESSAGE

    @property
    def failure_message(self) -> str | None:
        """The reason why reading or fixing the photo failed."""
        return self.error or (self.fix_note if self.fix_status == "failed" else None)

    @property
    def preview_version(self) -> str:
        """A hash that changes whenever a preview name could refer to other pixels, for immutable caching."""
        boxes = [(subject.preview_name, subject.box) for subject in self.subjects]
        return compute_content_hash(repr((self.file_hash, boxes)).encode())

    @property
    def closed_faces(self) -> list[FaceView]:
        """The faces with closed eyes."""
        return [face for face in self.faces if face.eye_state == "closed"]

    @property
    def faceless_red_eyes(self) -> list[RedEyeView]:
        """The red eyes that belong to no detected face."""
        return [red_eye for red_eye in self.red_eyes if red_eye.face_id is None]

    @property
    def subjects(self) -> list[FaceView | RedEyeView]:
        """The faces and red eyes that have a close-up image."""
        return [*self.faces, *self.faceless_red_eyes]

    @property
    def flagged_subjects(self) -> list[FaceView | RedEyeView]:
        """The subjects with closed or red eyes."""
        return [*filter(self._has_finding, self.faces), *self.faceless_red_eyes]

    @property
    def faces_by_priority(self) -> list[FaceView]:
        """The faces, with marked ones and those with findings first."""
        return sorted(self.faces, key=lambda face: not (face.mark or self._has_finding(face)))

    @property
    def main_faces(self) -> list[FaceView]:
        """Up to MAX_FACES_PER_FRAME faces from left to right, preferring closed eyes and then larger faces."""
        ranked_faces = sorted(self.faces, key=lambda face: (face.eye_state != "closed", -face.box.w))
        return [face for face in self.faces if face in ranked_faces[:MAX_FACES_PER_FRAME]]

    def get_face(self, face_id: int) -> FaceView:
        """Return the face with `face_id`, or raise NotFoundError."""
        for face in self.faces:
            if face.id == face_id:
                return face
        raise NotFoundError(f"{self.name} has no face with id {face_id}.")

    def get_red_eye(self, red_eye_id: int) -> RedEyeView:
        """Return the red eye with `red_eye_id`, or raise NotFoundError."""
        for red_eye in self.red_eyes:
            if red_eye.id == red_eye_id:
                return red_eye
        raise NotFoundError(f"{self.name} has no red eye with id {red_eye_id}.")

    def get_face_title(self, face: FaceView) -> str:
        """Return the label of `face`: its number from the left, and its person's name if tagged."""
        title = f"Face {self.faces.index(face) + 1}"
        return f"{title} ({self.person_names[face.id]})" if face.id in self.person_names else title

    def list_face_red_eyes(self, face: FaceView) -> list[RedEyeView]:
        """Return the red eyes that belong to `face`."""
        return [red_eye for red_eye in self.red_eyes if red_eye.face_id == face.id]

    def _has_finding(self, face: FaceView) -> bool:
        return face.eye_state == "closed" or bool(self.list_face_red_eyes(face))


@dataclass(frozen=True)
class BurstView:
    """A burst as the photo page shows it."""

    shot_count: int
    frames: list[PhotoView]
    """In capture order. For a long burst, only the frames nearest to the photo and the best frame."""
    best_id: int | None


def get_photo_view(library: Library, photo_id: int) -> PhotoView:
    """Return the photo with `photo_id`, or raise NotFoundError."""
    with library.db.begin_read() as connection:
        for photo in load_photo_views(connection, [photo_id]):
            return photo
    raise NotFoundError(f"Photo {photo_id} is no longer in the library.")


def get_unavailable_reason(library: Library, photo: PhotoView) -> str | None:
    """Return why the file of `photo` is unavailable, or None if it is available.

    The file itself is checked, because the index records a move only after a delay or at the next scan.
    """
    if photo.status == "offline":
        return "Its folder is offline."
    with library.db.begin_read() as connection:
        original = get_photo_by_path(connection, photo.file_path)
    try:
        file_stat = io_runner.run_with_timeout(photo.directory, photo.file_path.stat)
    except FileNotFoundError:
        return "It has been moved or deleted since it was indexed."
    except OSError as error:
        return f"It cannot be reached: {error.strerror}."
    if original and is_unchanged_since_indexing(file_stat, original.size_bytes, original.mtime_ns):
        return None
    return "It has changed since it was indexed."


def load_photo_views(connection: Connection, photo_ids: Sequence[int]) -> list[PhotoView]:
    """Return the photos in the order of `photo_ids`, omitting ids that are not indexed."""
    return [PhotoView(**vars(record)) for record in list_photo_records(connection, photo_ids)]


def get_burst_view(library: Library, photo: PhotoView) -> BurstView | None:
    """Return the burst that contains `photo`, or None if there is none."""
    if photo.burst_id is None:
        return None
    with library.db.begin_read() as connection:
        shots = list_shot_files(connection, photo.burst_id, photo.id)
        photo_ids = [shot.photo_id for shot in shots]
        if photo.id not in photo_ids:
            return None
        best_id = next((shot.photo_id for shot in shots if shot.is_best), None)
        start = max(0, min(photo_ids.index(photo.id) - MAX_BURST_FRAMES // 2, len(shots) - MAX_BURST_FRAMES))
        visible_ids = {*photo_ids[start : start + MAX_BURST_FRAMES], best_id}
        frames = load_photo_views(connection, [photo_id for photo_id in photo_ids if photo_id in visible_ids])
    return BurstView(len(shots), frames, best_id)

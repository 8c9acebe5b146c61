"""The worker job that compares two shots of a burst."""

import os
from functools import lru_cache

from albumd.db.queries.keepers import SourceFile
from albumd.errors import UnreadablePhotoError
from albumd.filesystem.fingerprints import get_fingerprint
from albumd.findings import FaceObservation, RetakeCheck
from albumd.imaging.decode import decode, read_photo
from albumd.people.lineups import split_recognised_faces
from albumd.vision.similarity.alignment import VIEW_LONG_SIDE_PX, View
from albumd.vision.similarity.retakes import compare_views


def compare_files(
    file: SourceFile,
    other_file: SourceFile,
    faces: tuple[FaceObservation, ...],
    other_faces: tuple[FaceObservation, ...],
) -> tuple[RetakeCheck, RetakeCheck]:
    """Return the check of `file` with `other_file` as its keeper, and the reverse check.

    Raises:
        UnreadablePhotoError: A file cannot be decoded, or differs from its fingerprint.
        OSError: A file cannot be read.
    """
    return compare_views(_load_view(file), _load_view(other_file), *split_recognised_faces(faces, other_faces))


@lru_cache(16)  # Consecutive jobs have the same keeper. A view takes about 400 kB.
def _load_view(file: SourceFile) -> View:
    data = read_photo(file.path)
    if get_fingerprint(os.stat(file.path)) != file.fingerprint:
        raise UnreadablePhotoError("the file has changed since it was indexed")
    return View(decode(data, VIEW_LONG_SIDE_PX).pixels)

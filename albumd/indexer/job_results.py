"""The results of a worker's job for one file. They are plain values, since the receiver imports no vision library."""

from dataclasses import dataclass

from albumd.filesystem.fingerprints import Fingerprint
from albumd.findings import Analysis, PartialAnalysis
from albumd.vision.version import Part


@dataclass(frozen=True)
class PartialUpdate:
    """The outdated parts of a picture's analysis, recomputed for the faces in the index."""

    parts: set[Part]
    previous_version: str
    """The picture's analysis version when the worker read its faces."""
    face_ids: list[int]
    analysis: PartialAnalysis


@dataclass(frozen=True)
class DecodedPhoto:
    """The result for a file that was decoded."""

    content_hash: str
    picture_hash: str
    """The hash of the matching picture in the index, or the pixel hash if there is none."""
    image_key: str
    width: int
    height: int
    tags: dict[str, object]
    """Keyed by the column names of `contents`."""
    analysis: Analysis | PartialUpdate | None
    """None if the index has an up-to-date analysis of the picture."""
    version: str
    recovered_keys: tuple[tuple[str, str], ...] = ()
    """The hash and image key of each indexed picture that has no key and is this image in another orientation."""


@dataclass(frozen=True)
class KnownContent:
    """The result for a file that was not decoded, because its bytes are already indexed."""

    content_hash: str


@dataclass(frozen=True)
class FileChanged:
    """The result for a file that changed after it was queued or while it was processed."""

    fingerprint: Fingerprint
    inode: int | None


@dataclass(frozen=True)
class ReadFailure:
    """The result for a file that could not be read, decoded or analysed."""

    reason: str
    is_io_error: bool = False


ReadResult = DecodedPhoto | KnownContent | FileChanged | ReadFailure

"""ISO base media file format boxes, as used in HEIF, AVIF and CR3 (ISO/IEC 14496-12)."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from albumd.imaging.readers.base import TruncatedFileError

_REQUIRED_BOX_TYPES = (b"meta", b"moov", b"mdat")
_SEQUENCE_BRANDS = (b"msf1", b"hevc", b"hevx", b"hevm", b"hevs", b"avcs")


class IsoBox(NamedTuple):
    """The type and payload of a box."""

    box_type: bytes
    payload: memoryview


class BoxReader:
    """A sequential reader of a box's big-endian fields. Reading past the end raises ValueError."""

    def __init__(self, payload: memoryview) -> None:
        self.remaining = payload

    def read_bytes(self, length: int) -> memoryview:
        """Consume and return `length` bytes."""
        if length > len(self.remaining):
            raise ValueError("a part of its header is incomplete")
        data, self.remaining = self.remaining[:length], self.remaining[length:]
        return data

    def read_uint(self, length: int) -> int:
        """Consume an unsigned integer of `length` bytes."""
        return int.from_bytes(self.read_bytes(length))

    def read_version_and_flags(self) -> tuple[int, int]:
        """Consume the version and flags of a full box."""
        return self.read_uint(1), self.read_uint(3)


def is_isobmff(data: bytes) -> bool:
    """Return whether `data` starts with an `ftyp` box."""
    return data[4:8] == b"ftyp"


def is_image_sequence(data: bytes) -> bool:
    """Return whether the `ftyp` box of `data` has the brand of a HEIF image sequence."""
    brands = data[8 : int.from_bytes(data[:4])] if is_isobmff(data) else b""
    return any(brand in brands for brand in _SEQUENCE_BRANDS)


def read_boxes(data: bytes | memoryview) -> Iterator[IsoBox]:
    """Yield the boxes in `data`, up to any vendor trailer. Raise TruncatedFileError if a required box is incomplete."""
    view, offset = memoryview(data), 0
    while offset + 8 <= len(view):
        length, box_type = struct.unpack_from(">I4s", view, offset)
        start = offset + 8
        if length == 1:
            length, start = int.from_bytes(view[start : start + 8]), start + 8
        end = offset + length if length else len(view)
        if end > len(view) and box_type in _REQUIRED_BOX_TYPES:
            raise TruncatedFileError
        if not start <= end <= len(view):
            return
        yield IsoBox(box_type, view[start:end])
        offset = end

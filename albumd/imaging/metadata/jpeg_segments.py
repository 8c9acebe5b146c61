"""JPEG marker segments that precede the scan data (ITU T.81, annex B)."""

import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

SOI, EOI = b"\xff\xd8", b"\xff\xd9"
APP0, APP1, APP2, APP11, APP13, APP14, COM, SOS = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE, 0xFE, 0xDA
MAX_PAYLOAD_BYTES = 0xFFFF - 2

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_MARKERS = frozenset({0xC2, 0xC6, 0xCA, 0xCE})
# Used with `search`, because some writers leave stray bytes between segments. Skips markers without a length.
_MARKER_PATTERN = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)


class Segment(NamedTuple):
    """A marker and its payload, excluding the length field."""

    marker: int
    payload: bytes

    @property
    def is_metadata(self) -> bool:
        """Whether this is an application or comment segment."""
        return self.marker >= APP0

    def __bytes__(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.payload) + 2) + self.payload


class SegmentType(NamedTuple):
    """A metadata segment type, defined by its marker and the identifier that prefixes its payload."""

    marker: int
    identifier: bytes

    def is_type_of(self, segment: Segment) -> bool:
        """Return whether `segment` has this type."""
        return segment.marker == self.marker and segment.payload.startswith(self.identifier)

    def extract_payloads(self, segments: Iterable[Segment]) -> list[bytes]:
        """Return the payloads of the `segments` of this type, without the identifier."""
        return [segment.payload[len(self.identifier) :] for segment in segments if self.is_type_of(segment)]

    def build_segment(self, content: bytes) -> Segment:
        """Return a segment of this type that contains `content`."""
        return Segment(self.marker, self.identifier + content)

    @property
    def max_content_bytes(self) -> int:
        """The capacity of one segment, excluding the identifier."""
        return MAX_PAYLOAD_BYTES - len(self.identifier)


EXIF = SegmentType(APP1, b"Exif\0\0")
XMP = SegmentType(APP1, b"http://ns.adobe.com/xap/1.0/\0")
EXTENDED_XMP = SegmentType(APP1, b"http://ns.adobe.com/xmp/extension/\0")
ICC = SegmentType(APP2, b"ICC_PROFILE\0")
PHOTOSHOP = SegmentType(APP13, b"Photoshop 3.0\0")
ADOBE = SegmentType(APP14, b"Adobe")
# Colour transform codes, which follow the version and flags in an Adobe segment.
ADOBE_TRANSFORM_NONE, ADOBE_TRANSFORM_YCCK = 0, 2


def build_adobe_segment(transform: int) -> Segment:
    """Return an Adobe APP14 segment that declares the colour `transform`."""
    return ADOBE.build_segment(b"\0\x64\0\0\0\0" + bytes([transform]))


@dataclass(frozen=True)
class JpegHeader:
    """The segments before the first scan of a JPEG."""

    segments: tuple[Segment, ...]
    frame_segment: Segment
    scan_offset: int
    """The byte offset of the first SOS marker."""

    @property
    def size(self) -> tuple[int, int]:
        """The stored (width, height) in pixels."""
        height, width = struct.unpack_from(">HH", self.frame_segment.payload, 1)
        return width, height

    @property
    def sampling_factors(self) -> list[tuple[int, int]]:
        """The horizontal and vertical block counts per MCU (minimum coded unit), for each channel."""
        return [divmod(factors, 16) for factors in self.frame_segment.payload[7::3]]

    def replace_size(self, width: int, height: int) -> JpegHeader:
        """Return a header whose frame segment declares `width` and `height`."""
        payload = self.frame_segment.payload
        frame = self.frame_segment._replace(payload=payload[:1] + struct.pack(">HH", height, width) + payload[5:])
        segments = tuple(frame if segment is self.frame_segment else segment for segment in self.segments)
        return JpegHeader(segments, frame, self.scan_offset)

    @property
    def is_progressive(self) -> bool:
        """Whether the frame uses progressive encoding."""
        return self.frame_segment.marker in _PROGRESSIVE_MARKERS


def read_header(data: bytes, start: int = 0) -> JpegHeader | None:
    """Parse the JPEG header at offset `start`. Return None if it lacks a frame or ends before the first scan."""
    segments: list[Segment] = []
    offset = start + len(SOI)
    while match := _MARKER_PATTERN.search(data, offset):
        marker = match[1][0]
        if marker == SOS:
            frames = [segment for segment in segments if segment.marker in _FRAME_MARKERS and len(segment.payload) >= 9]
            return JpegHeader(tuple(segments), frames[0], match.start()) if frames else None
        offset = match.end() + max(int.from_bytes(match[2]) - 2, 0)
        segments.append(Segment(marker, data[match.end() : offset]))
    return None


def replace_metadata(jpeg: bytes, header: JpegHeader, metadata: Iterable[Segment]) -> bytes:
    """Return `jpeg` with its metadata segments replaced by `metadata`."""
    coding_segments = [segment for segment in header.segments if not segment.is_metadata]
    return b"".join([SOI, *map(bytes, [*metadata, *coding_segments]), memoryview(jpeg)[header.scan_offset :]])


def join_icc(segments: Iterable[Segment]) -> bytes:
    """Reassemble the ICC profile in `segments`. Each part starts with its sequence number and the part count."""
    return b"".join(part[2:] for part in sorted(ICC.extract_payloads(segments), key=lambda part: part[:1]))


def split_icc(profile: bytes) -> list[Segment]:
    """Split the ICC `profile` into numbered APP2 segments."""
    parts = split_bytes(profile, ICC.max_content_bytes - 2)
    return [ICC.build_segment(bytes([number, len(parts)]) + part) for number, part in enumerate(parts, 1)]


def split_bytes(content: bytes, length: int) -> list[bytes]:
    """Split `content` into parts of at most `length` bytes."""
    return [content[start : start + length] for start in range(0, len(content), length)]

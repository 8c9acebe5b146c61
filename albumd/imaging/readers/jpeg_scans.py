"""Location of the end of a JPEG's scan data, with or without an EOI marker."""

import re
from typing import NamedTuple

import numpy as np

from albumd.imaging.metadata.jpeg_segments import EOI, SOS, JpegHeader

_SEARCH_BYTES = 1 << 18
_COEFFICIENT_COUNT = 64
# Any marker except restart markers, which are part of a scan.
_MARKER_PATTERN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
# With a restart interval, libjpeg resynchronises after the reserved codes below 0xC0 that corrupt data can contain.
_DEFINED_MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
_DRI_MARKER = 0xDD
# Valid entropy-coded data can end in a few zero bytes.
_RETAINED_ZERO_COUNT = 4


class ScanRange(NamedTuple):
    """The byte range of a scan's entropy-coded data."""

    start: int
    end: int


def find_eoi_offset(data: bytes, header: JpegHeader) -> int | None:
    """Return the offset of the first EOI after `header`, or None. NumPy is ten times faster than `bytes.find`."""
    byte_array = np.frombuffer(data, np.uint8)
    for start in range(header.scan_offset, len(data), _SEARCH_BYTES):
        window = byte_array[start : start + _SEARCH_BYTES + 1]
        eoi_mask = (window[:-1] == EOI[0]) & (window[1:] == EOI[1])
        if eoi_mask.any():
            return start + int(eoi_mask.argmax())
    return None


def has_all_scans(data: bytes, header: JpegHeader) -> bool:
    """Return whether every scan is present. libjpeg gives no warning for scans that are entirely absent."""
    first_scan_channel_count = int.from_bytes(data[header.scan_offset + 4 : header.scan_offset + 5])
    is_single_scan = not header.is_progressive and first_scan_channel_count == len(header.sampling_factors)
    return is_single_scan or find_last_scan(data, header) is not None


def strip_padding(data: bytes) -> bytes:
    """Remove trailing 0xFF fill bytes and zero padding, which libjpeg would decode as blocks."""
    data = data.rstrip(b"\xff")
    return data[: len(data.rstrip(b"\0")) + _RETAINED_ZERO_COUNT]


def find_last_scan(data: bytes, header: JpegHeader) -> ScanRange | None:
    """Return the scan that completes the image, excluding any trailer or padding, or None if `data` ends before it."""
    pending_set = {(channel, i) for channel in header.frame_segment.payload[6::3] for i in range(_COEFFICIENT_COUNT)}
    has_restarts = any(segment.marker == _DRI_MARKER and any(segment.payload) for segment in header.segments)
    marker_pattern = _DEFINED_MARKER_PATTERN if has_restarts else _MARKER_PATTERN
    match = marker_pattern.search(data, header.scan_offset)
    while match and match[0] != EOI:
        start = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
        parameters = data[match.end() + 2 : start]
        if match[0][1] == SOS and len(parameters) > 3:
            # Samsung writes zeros for these parameters, which are unused in a sequential JPEG.
            min_k, max_k, precision = parameters[-3:] if header.is_progressive else (0, _COEFFICIENT_COUNT - 1, 0)
            if not precision & 15:
                pending_set -= {(channel, i) for channel in parameters[1:-3:2] for i in range(min_k, max_k + 1)}
        match = marker_pattern.search(data, start)
        if not pending_set:
            return ScanRange(start, match.start() if match else max(len(data.rstrip(b"\0")), start))
    return None

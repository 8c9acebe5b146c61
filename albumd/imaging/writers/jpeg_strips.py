"""JPEG encoding in horizontal strips, which avoids a second copy of the whole image in Pillow's layout.

A restart marker resets the decoder, so separately encoded strips can be concatenated into one image.
"""

from collections.abc import Callable

from albumd.imaging.metadata.jpeg_segments import EOI, SOI, Segment, read_header
from albumd.imaging.raster import Samples

_DRI_MARKER, _RST0_MARKER, _RST_MARKER_COUNT = 0xDD, 0xD0, 8
_BLOCK_SIDE_PX, _MAX_MCU_ROWS = 8, 16
# Small enough for the CPU cache and for the limit of 65,535 MCUs per restart interval.
_STRIP_PIXELS = 250_000


def encode_in_strips(pixels: Samples, encode_strip: Callable[[Samples], bytes]) -> bytes:
    """Encode `pixels` (uint8, shape (height, width, 3)). `encode_strip` must write one scan with fixed tables."""
    height, width = pixels.shape[:2]
    strip_rows = max(_STRIP_PIXELS // width // _MAX_MCU_ROWS, 1) * _MAX_MCU_ROWS
    first_strip, *other_strips = (encode_strip(pixels[top : top + strip_rows]) for top in range(0, height, strip_rows))
    header = read_header(first_strip)
    assert header is not None
    mcu_width, mcu_height = header.sampling_factors[0]
    mcu_count = -(-width // (mcu_width * _BLOCK_SIDE_PX)) * strip_rows // (mcu_height * _BLOCK_SIDE_PX)
    segments = header.replace_size(width, height).segments
    parts = [SOI, *map(bytes, [*segments, Segment(_DRI_MARKER, mcu_count.to_bytes(2))])]
    parts.append(first_strip[header.scan_offset : -len(EOI)])
    data_start = header.scan_offset + 2 + int.from_bytes(first_strip[header.scan_offset + 2 : header.scan_offset + 4])
    for index, strip in enumerate(other_strips):
        parts += [bytes([0xFF, _RST0_MARKER + index % _RST_MARKER_COUNT]), strip[data_start : -len(EOI)]]
    return b"".join([*parts, EOI])

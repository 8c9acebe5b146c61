"""Half-contrast JPEGs, which can be decoded and re-encoded without changing their coefficients.

Decoding clips values beyond black, white or a saturated colour, so re-encoding yields different coefficients. Halving
the quantisation tables prevents clipping, and restoring them restores the contrast.
"""

from dataclasses import replace

import numpy as np

from albumd.imaging.metadata.jpeg_segments import ADOBE_TRANSFORM_NONE, Segment, build_adobe_segment, replace_metadata
from albumd.imaging.readers.jpeg import JpegReader

_DQT, _BLOCK_SIDE_PX, _TABLE_LENGTH, _MAX_SIDE_PX = 0xDB, 8, 64, 65_500
# Half of a smaller quantisation step would be lost in pixel rounding.
_MIN_HALVED_STEP = 4


def disable_colour_transform(jpeg: JpegReader) -> JpegReader:
    """Return `jpeg` declared as RGB, so that the decoder outputs its samples without colour conversion."""
    return JpegReader(replace_metadata(jpeg.data, jpeg.header, [build_adobe_segment(ADOBE_TRANSFORM_NONE)]))


def halve_quantisation_tables(jpeg: JpegReader) -> JpegReader:
    """Return `jpeg` at half contrast, without colour conversion, and with its size rounded up to whole MCUs."""
    header = jpeg.header
    # Progressive scans do not pad the last MCU.
    mcu_shape = (1, 1) if header.is_progressive else header.sampling_factors[0]
    sides = (side + -side % (_BLOCK_SIDE_PX * count) for side, count in zip(header.size, mcu_shape, strict=True))
    header = header.replace_size(*(min(side, _MAX_SIDE_PX) for side in sides))
    segments = tuple(_halve_tables(segment) if segment.marker == _DQT else segment for segment in header.segments)
    return disable_colour_transform(JpegReader(replace_metadata(jpeg.data, replace(header, segments=segments), [])))


def restore_quantisation_tables(jpeg: JpegReader, template: JpegReader) -> JpegReader:
    """Return the half-contrast `jpeg` with the quantisation tables and size of the full-contrast `template`."""
    segments = [segment for segment in template.header.segments if segment.marker == _DQT]
    segments += [
        segment for segment in jpeg.header.replace_size(*template.header.size).segments if segment.marker != _DQT
    ]
    return JpegReader(replace_metadata(jpeg.data, replace(jpeg.header, segments=tuple(segments)), []))


def _halve_tables(segment: Segment) -> Segment:
    payload, offset = bytearray(segment.payload), 0
    while offset < len(payload):  # each table is preceded by a precision byte
        steps = np.frombuffer(payload, ">u2" if payload[offset] >> 4 else "u1", _TABLE_LENGTH, offset + 1)
        steps[steps >= _MIN_HALVED_STEP] //= 2
        offset += 1 + steps.nbytes
    return Segment(segment.marker, bytes(payload))

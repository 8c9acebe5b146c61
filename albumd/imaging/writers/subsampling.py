"""Chroma subsamplings that Pillow cannot write, encoded through a substitute with the same block count per MCU.

Lossless rotation turns a camera's 4:2:2 into 4:4:0. Both have two luma and two chroma blocks per MCU, and only the
frame header specifies whether the luma blocks are arranged horizontally or vertically.
"""

import struct

import cv2
import numpy as np

from albumd.imaging.metadata.jpeg_segments import JpegHeader, read_header
from albumd.imaging.raster import Samples

McuShape = tuple[int, int]
"""The horizontal and vertical luma block counts of an MCU: H and V in ITU T.81."""

PILLOW_SUBSAMPLING_BY_MCU: dict[McuShape, str] = {(1, 1): "4:4:4", (2, 1): "4:2:2", (2, 2): "4:2:0"}
_SUBSTITUTE_BY_MCU: dict[McuShape, McuShape] = {(1, 2): (2, 1), (4, 1): (2, 2), (1, 4): (2, 2)}
_BLOCK_SIDE_PX = 8
# Rearranging may double a side, and libjpeg's limit is 65,500 pixels.
_MAX_SIDE_PX = 32_000


def get_mcu_shape(header: JpegHeader) -> McuShape:
    """Return the luma sampling factors relative to chroma, or (1, 1) if the two chroma channels differ."""
    (h, v), cb_factors, cr_factors = header.sampling_factors
    return (h // cb_factors[0], v // cb_factors[1]) if cb_factors == cr_factors else (1, 1)


def get_substitute_mcu_shape(header: JpegHeader) -> McuShape | None:
    """Return an MCU shape that Pillow can write in place of that of `header`, or None if none applies."""
    is_supported = header.sampling_factors[1:] == [(1, 1), (1, 1)] and max(header.size) <= _MAX_SIDE_PX
    return _SUBSTITUTE_BY_MCU.get(header.sampling_factors[0]) if is_supported else None


def rearrange_blocks(ycbcr: Samples, mcu_shape: McuShape, substitute_mcu: McuShape) -> Samples:
    """Return an image whose blocks under `substitute_mcu` equal those of `ycbcr` under `mcu_shape`.

    Both images are uint8 YCbCr of shape (height, width, 3); their heights and widths differ.
    """
    (h, v), (new_h, new_v) = mcu_shape, substitute_mcu
    pad_y, pad_x = -ycbcr.shape[0] % (_BLOCK_SIDE_PX * v), -ycbcr.shape[1] % (_BLOCK_SIDE_PX * h)
    luma, *chroma_planes = cv2.split(cv2.copyMakeBorder(ycbcr, 0, pad_y, 0, pad_x, cv2.BORDER_REPLICATE))
    rows, columns = luma.shape[0] // (_BLOCK_SIDE_PX * v), luma.shape[1] // (_BLOCK_SIDE_PX * h)
    blocks = luma.reshape(rows, v, _BLOCK_SIDE_PX, columns, h, _BLOCK_SIDE_PX).transpose(0, 3, 1, 4, 2, 5)
    blocks = blocks.reshape(rows, columns, new_v, new_h, _BLOCK_SIDE_PX, _BLOCK_SIDE_PX).transpose(0, 2, 4, 1, 3, 5)
    planes = [blocks.reshape(rows * new_v * _BLOCK_SIDE_PX, -1)]
    for chroma in chroma_planes:
        samples = cv2.resize(chroma, (columns * _BLOCK_SIDE_PX, rows * _BLOCK_SIDE_PX), interpolation=cv2.INTER_AREA)
        planes.append(samples.repeat(new_v, axis=0).repeat(new_h, axis=1))
    return np.dstack(planes)


def restore_frame_header(jpeg: bytes, original: JpegHeader) -> bytes:
    """Return the rearranged `jpeg` with the size and subsampling of `original` in its frame header."""
    header = read_header(jpeg)
    assert header is not None
    frame = bytearray(header.frame_segment.payload)
    struct.pack_into(">HH", frame, 1, *original.size[::-1])
    frame[7] = original.frame_segment.payload[7]
    return jpeg.replace(bytes(header.frame_segment), bytes(header.frame_segment._replace(payload=bytes(frame))), 1)

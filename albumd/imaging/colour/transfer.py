"""Conversion of 8-bit or 16-bit RGB samples between colour spaces through linear light."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import DTypeLike

from albumd.imaging.raster import Samples

TransferFunction = Callable[[Samples], Samples]
"""A function from an encoded signal to linear light, both from 0 to 1."""

_LIGHT_STEPS = 0xFFFF
_STRIP_ROWS = 256


def linearise_srgb(signal: Samples) -> Samples:
    """Convert an sRGB `signal` to linear light. Both are floats from 0 to 1, of any shape."""
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def convert_colour_space(
    samples: Samples,
    source_curve: TransferFunction,
    matrix: Samples,
    target_curve: TransferFunction,
    target_dtype: DTypeLike,
) -> Samples:
    """Convert RGB `samples` (uint8 or uint16, shape (height, width, 3)), clipping out-of-gamut colours.

    `matrix`, of shape (3, 3), maps linear source RGB to linear target RGB. The result has the shape of `samples`.
    """
    result = np.empty(samples.shape, target_dtype)
    source_max, target_max = np.iinfo(samples.dtype).max, np.iinfo(result.dtype).max
    decode_table = source_curve(np.linspace(0, 1, source_max + 1)).astype(np.float32)
    level_boundaries = target_curve((np.arange(target_max) + 0.5) / target_max)
    encode_table = np.searchsorted(level_boundaries, np.linspace(0, 1, _LIGHT_STEPS + 1)).astype(target_dtype)
    for row in range(0, len(samples), _STRIP_ROWS):
        light = cv2.transform(decode_table[samples[row : row + _STRIP_ROWS]], matrix)
        result[row : row + _STRIP_ROWS] = encode_table[(light.clip(0, 1) * _LIGHT_STEPS + 0.5).astype(np.uint16)]
    return result

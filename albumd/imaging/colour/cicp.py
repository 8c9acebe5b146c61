"""Conversion of HEIF and AVIF colour described by CICP codes (ITU-T H.273), with no ICC profile for a copy to embed."""

import struct
from functools import partial
from typing import NamedTuple

import numpy as np

from albumd.imaging.colour.transfer import convert_colour_space, linearise_srgb
from albumd.imaging.raster import RGB_CHANNELS, Raster, Samples

_PQ_TRANSFER, _HLG_TRANSFER = 16, 18
# Matrices from linear RGB in the given primaries to linear sRGB.
_SRGB_MATRICES = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # BT.2020
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]],  # Display P3
}
# HDR diffuse white in linear light (ITU-R BT.2408): 203 cd/m² for PQ, and 75% of the signal for HLG.
_PQ_WHITE, _HLG_WHITE = 203 / 10_000, 0.265
# HDR values above this fraction of diffuse white are compressed to avoid clipping highlights.
_KNEE_LEVEL = 0.7
_HEADER_BYTES = 65536


class Cicp(NamedTuple):
    """The CICP codes of an image's colour primaries and transfer function."""

    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        """Whether the transfer function is PQ or HLG."""
        return self.transfer in (_PQ_TRANSFER, _HLG_TRANSFER)


def find_cicp(data: bytes) -> Cicp | None:
    """Return the first CICP codes in the AVIF header in `data`, or None. Pillow does not expose them."""
    offset = data.find(b"colrnclx", 0, _HEADER_BYTES)
    return None if offset < 0 else Cicp(*struct.unpack_from(">HH", data, offset + 8))


def convert_cicp_to_srgb(raster: Raster, cicp: Cicp | None) -> Raster:
    """Convert a wide-gamut or HDR RGB `raster` to uint8 sRGB. Return any other raster unchanged."""
    if cicp is None or raster.channel_count != RGB_CHANNELS or not (cicp.is_hdr or cicp.primaries in _SRGB_MATRICES):
        return raster
    matrix = np.array(_SRGB_MATRICES.get(cicp.primaries, np.eye(3)))
    curve = partial(_linearise_signal, transfer=cicp.transfer)
    pixels = convert_colour_space(raster.colour, curve, matrix, linearise_srgb, np.uint8)
    return Raster(pixels, raster.alpha).to_uint8()


def _linearise_signal(signal: Samples, transfer: int) -> Samples:
    """Convert `signal` to linear light from 0 to 1, using the ITU-R BT.2100 transfer functions for HDR."""
    if transfer == _PQ_TRANSFER:
        power = signal ** (1 / 78.84375)
        light = (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578) / _PQ_WHITE
    elif transfer == _HLG_TRANSFER:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, highlights) / _HLG_WHITE
    else:
        return linearise_srgb(signal)
    shoulder = _KNEE_LEVEL + (1 - _KNEE_LEVEL) * np.tanh((light - _KNEE_LEVEL) / (1 - _KNEE_LEVEL))
    return np.asarray(np.where(light <= _KNEE_LEVEL, light, shoulder))

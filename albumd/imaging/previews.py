"""JPEG encoding of previews for the review page."""

import numpy as np
import simplejpeg

from albumd.imaging.raster import Samples, convert_to_uint8

# No chroma subsampling, because a pupil is only a few pixels wide.
_QUALITY, _SUBSAMPLING = 85, "444"


def encode_preview(pixels: Samples) -> bytes:
    """Encode RGB `pixels` (uint8 or uint16, shape (height, width, 3)) as a same-size JPEG without metadata."""
    jpeg: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(convert_to_uint8(pixels)), _QUALITY, "RGB", _SUBSAMPLING)
    return jpeg

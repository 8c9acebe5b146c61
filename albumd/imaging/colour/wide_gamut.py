"""RGB spaces, such as ProPhoto or linear RGB, that differ too much from sRGB to be corrected without conversion."""

import io
import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

from albumd.imaging.colour.transfer import convert_colour_space, linearise_srgb
from albumd.imaging.raster import Samples

# Display P3 and Adobe RGB are within these limits. Gain is a primary's value in sRGB: 1.2 and 1.4 for their reds.
_SRGB_GAMMA_RANGE, _MAX_NEAR_SRGB_GAIN = (2.0, 2.5), 1.5
_MID_GREY_LEVEL = 128


class WideGamutSpace(NamedTuple):
    """An invertible gamma and matrix model of an ICC profile, needed because Pillow converts only 8-bit RGB."""

    gamma: float
    matrix: Samples

    def convert_to_srgb(self, samples: Samples) -> Samples:
        """Convert `samples` (uint8 or uint16, shape (height, width, 3)) to sRGB of the same dtype and shape."""
        return convert_colour_space(samples, self._apply_gamma, self.matrix, linearise_srgb, samples.dtype)

    def convert_from_srgb(self, pixels: Samples) -> Samples:
        """Convert sRGB `pixels` (uint8 or uint16, shape (height, width, 3)) to this space, with the same dtype."""
        return convert_colour_space(pixels, linearise_srgb, np.linalg.inv(self.matrix), self._apply_gamma, pixels.dtype)

    def _apply_gamma(self, signal: Samples) -> Samples:
        return signal**self.gamma


def detect_wide_gamut_space(icc: bytes) -> WideGamutSpace | None:
    """Return the space of `icc`, or None if it is similar to sRGB, empty, corrupt or based on lookup tables."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc))
        srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
        grey = ImageCms.profileToProfile(Image.new("RGB", (1, 1), (_MID_GREY_LEVEL,) * 3), profile, srgb)
        gamma = math.log(linearise_srgb(np.mean(np.asarray(grey)) / 255), _MID_GREY_LEVEL / 255)
        matrix = np.linalg.solve(_get_xyz_matrix(srgb), _get_xyz_matrix(profile))
    except OSError, ValueError, ImageCms.PyCMSError:
        return None
    is_near_srgb = _SRGB_GAMMA_RANGE[0] <= gamma <= _SRGB_GAMMA_RANGE[1] and matrix.max() <= _MAX_NEAR_SRGB_GAIN
    return None if is_near_srgb or gamma <= 0 or np.linalg.det(matrix) <= 0 else WideGamutSpace(gamma, matrix)


def _get_xyz_matrix(profile: ImageCms.ImageCmsProfile) -> Samples:
    """Return the matrix from linear RGB in `profile` to XYZ."""
    colorants = profile.profile.red_colorant, profile.profile.green_colorant, profile.profile.blue_colorant
    return np.array([colorant[0] for colorant in colorants if colorant]).reshape(3, 3).T

"""ICC-based conversion between a file's colour space and sRGB, so that analysis is independent of the encoding."""

import io
from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

from albumd.imaging.raster import CMYK_CHANNELS, GREY_CHANNELS, RGB_CHANNELS, Raster, Samples

ColourConversion = Callable[[Samples], Samples]

_MODE_BY_CHANNEL_COUNT = {RGB_CHANNELS: "RGB", CMYK_CHANNELS: "CMYK"}
# Mean errors in 8-bit levels. Variants of sRGB are within the first limit without conversion. Display P3 and Adobe RGB
# are within the second with a single matrix, which is over ten times faster than the exact conversion.
_MAX_IDENTITY_ERROR_LEVELS, _MAX_MATRIX_ERROR_LEVELS = 1.0, 3.0


def convert_to_srgb(raster: Raster, icc: bytes, *, is_exact: bool = False) -> Samples:
    """Return uint8 sRGB of shape (height, width, 3), composited on white. May share memory with `raster`.

    Unless `is_exact` is True, a profile near sRGB is approximated by a matrix.
    """
    raster = raster.to_uint8()
    has_rgb_profile = raster.channel_count == RGB_CHANNELS and icc
    pixels = _select_conversion(icc, is_exact)(raster.colour) if has_rgb_profile else convert_to_rgb(raster, icc)
    if raster.alpha is not None and raster.has_transparency:
        opacity = cv2.cvtColor(raster.alpha, cv2.COLOR_GRAY2RGB)
        pixels = cv2.bitwise_not(cv2.multiply(~pixels, opacity, scale=1 / 255))
    return pixels


def convert_to_rgb(raster: Raster, icc: bytes) -> Samples:
    """Return RGB of shape (height, width, 3) at the bit depth of `raster`. RGB input is returned as is, uncopied."""
    if raster.channel_count == GREY_CHANNELS:
        return cv2.cvtColor(raster.colour, cv2.COLOR_GRAY2RGB)
    if raster.channel_count == CMYK_CHANNELS:
        return _convert_samples(raster.colour, "RGB", _build_transform(icc, "CMYK", is_to_srgb=True))
    return raster.colour


def convert_to_cmyk(pixels: Samples, icc: bytes) -> Samples:
    """Convert uint8 sRGB `pixels` of shape (height, width, 3) to CMYK in profile `icc`, shape (height, width, 4)."""
    return _convert_samples(pixels, "CMYK", _build_transform(icc, "CMYK", is_to_srgb=False))


def _convert_samples(samples: Samples, mode: str, transform: ImageCms.ImageCmsTransform | None) -> Samples:
    image = Image.fromarray(samples, _MODE_BY_CHANNEL_COUNT[samples.shape[2]])
    return np.array(transform.apply(image) if transform else image.convert(mode))


@lru_cache(maxsize=8)
def _build_transform(icc: bytes, mode: str, *, is_to_srgb: bool) -> ImageCms.ImageCmsTransform | None:
    """Build a transform to or from sRGB. Return None if `icc` is empty, corrupt or incompatible with `mode`."""
    srgb = ImageCms.createProfile("sRGB")
    intent, flags = ImageCms.Intent.RELATIVE_COLORIMETRIC, ImageCms.Flags.BLACKPOINTCOMPENSATION
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc))
        if is_to_srgb:
            return ImageCms.buildTransform(profile, srgb, mode, "RGB", intent, flags)
        return ImageCms.buildTransform(srgb, profile, "RGB", mode, intent, flags)
    except OSError, ImageCms.PyCMSError:
        return None


@lru_cache(maxsize=8)
def _select_conversion(icc: bytes, is_exact: bool) -> ColourConversion:
    """Return the fastest conversion from the RGB profile `icc` to sRGB that is within the error limits."""
    transform = _build_transform(icc, "RGB", is_to_srgb=True)
    if transform is None:
        return lambda pixels: pixels
    # Test colours typical of photos: the full brightness range at low saturation.
    steps = np.linspace(-48, 48, 5)
    tints = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(1, -1, 3)
    test_colours = (np.linspace(16, 240, 15).reshape(-1, 1, 1) + tints).clip(0, 255).astype(np.uint8)
    expected = _convert_samples(test_colours, "RGB", transform)
    if cv2.absdiff(test_colours, expected).mean() < _MAX_IDENTITY_ERROR_LEVELS:
        return lambda pixels: pixels
    gamut_mask = ((expected > 0) & (expected < 255)).all(axis=2)
    # Fit to deviations from grey so that grey is preserved, and round so that all machines get the same matrix.
    chroma = test_colours[gamut_mask] - test_colours[gamut_mask].mean(axis=1, keepdims=True)
    shift = np.linalg.lstsq(chroma, expected[gamut_mask] - test_colours[gamut_mask].astype(float), rcond=1e-6)[0].T
    matrix = (np.eye(3) + shift).round(2)
    matrix += np.diag(1 - matrix.sum(axis=1))
    if not is_exact and cv2.absdiff(cv2.transform(test_colours, matrix), expected).mean() < _MAX_MATRIX_ERROR_LEVELS:
        return lambda pixels: cv2.transform(pixels, matrix)
    return lambda pixels: _convert_samples(pixels, "RGB", transform)

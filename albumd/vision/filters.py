"""Image filters and conversions.

Unless stated otherwise, an image is float32 RGB of shape (height, width, 3), from 0 to 1, in the photo's own gamma. Log
levels are the result of `convert_to_log`.
"""

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
# Added before taking a logarithm, so that noise in dark lashes and brows is not amplified into an illumination change.
LOG_OFFSET = 0.06
# A narrower blur is skipped, and a wider one runs on a downscaled image.
MIN_BLUR_SIGMA_PX, MAX_DIRECT_BLUR_SIGMA_PX = 0.2, 6


def convert_to_float(pixels: Pixels) -> Array:
    """Convert `pixels` of any shape to float32, scaling an integer dtype's range to 0 to 1."""
    if pixels.dtype.kind == "f":
        return np.asarray(pixels, np.float32)
    return np.asarray(pixels * np.float32(1 / np.iinfo(pixels.dtype).max), np.float32)


def convert_to_grey(image: Array) -> Array:
    """Return the luma of the RGB `image` (..., 3), with shape (...)."""
    return np.asarray(image @ LUMA_WEIGHTS)


def convert_to_log(image: Array) -> Array:
    """Convert `image` to log levels, in which a change of illumination is an additive offset."""
    return np.asarray(np.log(np.maximum(image, 0) + LOG_OFFSET))


def convert_from_log(image: Array) -> Array:
    """Invert `convert_to_log`."""
    return np.asarray(np.exp(image) - LOG_OFFSET)


def apply_gain(image: Array, gain: Array) -> Array:
    """Scale `image` by `gain`, which is equivalent to adding log(`gain`) to its log levels."""
    return np.asarray((image + LOG_OFFSET) * gain - LOG_OFFSET)


def blur_image(image: Array, sigma: float) -> Array:
    """Apply a Gaussian blur of `sigma` pixels to the float32 `image`, (h, w) or (h, w, channels).

    A wide blur runs on a downscaled image, so that its cost does not grow with `sigma`.
    """
    if sigma < MIN_BLUR_SIGMA_PX:
        return image
    if sigma < MAX_DIRECT_BLUR_SIGMA_PX:
        return cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
    height, width = image.shape[:2]
    step = sigma / 2.5
    downscaled = cv2.resize(image, (int(width / step) + 1, int(height / step) + 1), interpolation=cv2.INTER_AREA)
    return cv2.resize(blur_image(downscaled, 2.5), (width, height))


def blur_masked(image: Array, weight: Array, sigma: float) -> Array:
    """Blur `image` by `sigma` pixels with normalised convolution, filling regions where `weight` (h, w) is low."""
    weight = weight + np.float32(1e-3)
    if image.ndim == 2:
        return np.asarray(blur_image(image * weight, sigma) / blur_image(weight, sigma))
    return np.asarray(blur_image(image * weight[..., None], sigma) / blur_image(weight, sigma)[..., None])


def apply_smoothstep(values: Array, zero_edge: float, one_edge: float) -> Array:
    """Map `values` smoothly to float32, from 0 at `zero_edge` to 1 at `one_edge`, clamped beyond both."""
    t = np.clip((values - zero_edge) / (one_edge - zero_edge), 0, 1)
    return np.asarray(t * t * (3 - 2 * t), np.float32)


def blend_images(background: Array, foreground: Array, alpha: Array) -> Array:
    """Interpolate from `background` (`alpha` 0) to `foreground` (`alpha` 1). The shapes must broadcast."""
    return np.asarray(background + (foreground - background) * alpha)

"""Rotated, scaled and anti-aliased crops, at a cost that depends on the crop and not on the image."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels

# A crop whose centre is darker than the target is brightened, by at most the maximum gain.
TARGET_BRIGHTNESS_LEVEL, MAX_BRIGHTNESS_GAIN = 90, 5.0


class CropWindow(NamedTuple):
    """A rectangle in an image: centre and width in pixels, and clockwise rotation."""

    x: float
    y: float
    width: float
    angle_radians: float = 0.0
    is_mirrored: bool = False

    def get_affine_matrix(self, size: tuple[int, int]) -> Array:
        """Return the float64 (2, 3) transform from a crop of `size` (width, height) to image coordinates."""
        step = self.width / size[0]
        cos, sin = step * math.cos(self.angle_radians), step * math.sin(self.angle_radians)
        x_sign = -1 if self.is_mirrored else 1
        centre_x, centre_y = x_sign * (size[0] - 1) / 2, (size[1] - 1) / 2
        return np.array(
            [
                [x_sign * cos, -sin, self.x - cos * centre_x + sin * centre_y],
                [x_sign * sin, cos, self.y - sin * centre_x - cos * centre_y],
            ]
        )

    def to_image_points(self, points: Array, size: tuple[int, int]) -> Array:
        """Transform `points`, shape (n, 2), from a crop of `size` (width, height) to image coordinates."""
        matrix = self.get_affine_matrix(size)
        return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def make_window_between(start: Array, end: Array, width_factor: float, is_mirrored: bool = False) -> CropWindow:
    """Return a window centred on and aligned with the segment `start`-`end`, `width_factor` times as wide."""
    (x, y, *_), (end_x, end_y, *_) = start.tolist(), end.tolist()
    dx, dy = end_x - x, end_y - y
    width = width_factor * max(math.hypot(dx, dy), 1.0)
    return CropWindow(x + dx / 2, y + dy / 2, width, math.atan2(dy, dx), is_mirrored)


def halve_image(pixels: Pixels) -> Pixels:
    """Downscale by 2 with exact 2×2 means, which is OpenCV's fast path. An odd last row or column is dropped."""
    height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
    return cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


class Pyramid:
    """An image pyramid whose levels are computed lazily and cached. Each level is half the size of the previous one."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels
        self._levels = [pixels]

    def get_level(self, level: int) -> Pixels:
        """Return the image downscaled by `2**level`, with the same dtype and channels."""
        while len(self._levels) <= level:
            self._levels.append(halve_image(self._levels[-1]))
        return self._levels[level]

    def select_level(self, max_downscale: float) -> int:
        """Return the highest non-empty level that downscales by at most `max_downscale`."""
        return int(math.log2(max(min(max_downscale, *self.pixels.shape[:2]), 1)))

    def resize_image(self, size: tuple[int, int]) -> Pixels:
        """Return the whole image resized to `size` (width, height), with the same dtype and channels."""
        height, width = self.pixels.shape[:2]
        level = self.select_level(min(width / size[0], height / size[1]))
        return cv2.resize(self.get_level(level), size)

    def crop_window(self, window: CropWindow, size: tuple[int, int]) -> Pixels:
        """Apply `crop_window` at the level that matches `window`, so that the cost is independent of its width."""
        level = self.select_level(window.width / size[0])
        (x, y, width, angle, is_mirrored), scale = window, 0.5**level
        level_window = CropWindow((x + 0.5) * scale - 0.5, (y + 0.5) * scale - 0.5, width * scale, angle, is_mirrored)
        return crop_window(self.get_level(level), level_window, size)


def crop_window(
    pixels: Pixels, window: CropWindow, size: tuple[int, int], border: int = cv2.BORDER_REPLICATE
) -> Pixels:
    """Resample `window` from uint8 or uint16 `pixels` to a uint8 image of `size` (width, height).

    `pixels` has shape (height, width) or (height, width, 3). `border` is an OpenCV border mode.
    """
    matrix = window.get_affine_matrix(size)
    step = window.width / size[0]
    if step >= 2:
        extent = np.abs(matrix[:, :2]) @ size / 2 + 2 * step
        max_xy = np.subtract(pixels.shape[1::-1], 1)
        centre = np.array([window.x, window.y])
        left, top = np.clip(centre - extent, 0, max_xy).astype(int)
        right, bottom = np.clip(centre + extent, 0, max_xy).astype(int) + 1
        pixels = pixels[top:bottom, left:right]
        matrix[:, 2] -= (left, top)
        while step >= 2 and min(pixels.shape[:2]) >= 2:
            pixels, step = halve_image(pixels), step / 2
            matrix[:, 2] -= 0.5
            matrix /= 2
    crop = cv2.warpAffine(pixels, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border)
    return crop if crop.dtype == np.uint8 else cv2.convertScaleAbs(crop, alpha=1 / 257)


def compute_brightness_gain(crop: Pixels) -> float:
    """Return the gain, 1 to 5, that brings a dark uint8 RGB `crop` into the face models' brightness range."""
    height, width = crop.shape[:2]
    centre_region = crop[height // 4 : -height // 4, width // 4 : -width // 4]
    return min(max(TARGET_BRIGHTNESS_LEVEL / (sum(cv2.mean(centre_region)) / 3 + 1), 1.0), MAX_BRIGHTNESS_GAIN)


def standardise_crop(crop: Pixels, reference: Pixels | None = None, epsilon: float = 2) -> Array:
    """Subtract each channel's mean and divide by the mean standard deviation.

    `crop` is RGB, uint8, shape (height, width, 3), and the result is unitless float32 of the same shape. `reference`
    supplies the statistics and defaults to `crop`. `epsilon`, in 8-bit levels, is added to the divisor to limit noise
    gain.
    """
    means, deviations = cv2.meanStdDev(crop if reference is None else reference)
    gain = 1 / (sum(deviations.ravel().tolist()) / 3 + epsilon)
    (red,), (green,), (blue,) = means.tolist()
    matrix = np.array([[gain, 0, 0, -gain * red], [0, gain, 0, -gain * green], [0, 0, gain, -gain * blue]])
    return cv2.transform(crop.astype(np.float32), matrix)

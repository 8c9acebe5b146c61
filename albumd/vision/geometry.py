"""Affine transforms and resampling. Points are (x, y), and pixel centres have integer coordinates."""

import math

import cv2
import numpy as np

from albumd.vision.arrays import Array


def transform_points(points: Array, matrix: Array) -> Array:
    """Apply the affine `matrix`, (2, 3) or (3, 3), to `points` (..., 2)."""
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])


def transform_points_float32(points: Array, matrix: Array) -> Array:
    """Apply the affine `matrix` (2, 3) to `points` (..., 2) in float32, which `cv2.remap` requires of its maps."""
    return cv2.transform(points.reshape(-1, 1, 2).astype(np.float32, copy=False), matrix).reshape(points.shape)


def get_scale_factor(matrix: Array) -> float:
    """Return the geometric mean of the scale factors of the affine `matrix`, (2, 3) or (3, 3)."""
    return math.sqrt(abs(np.linalg.det(matrix[:2, :2])))


def make_translation_matrix(x: float, y: float) -> Array:
    """Return the transform (3, 3) that translates by `x` and `y`."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def make_scale_matrix(factor: float) -> Array:
    """Return the transform (3, 3) to the pixel coordinates of an image resized by `factor`."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])


def remap_image(image: Array, points: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Sample `image` at the float32 `points` (h, w, 2), replicating its border. Returns (h, w, channels)."""
    map_x, map_y = cv2.split(points)
    return np.atleast_3d(cv2.remap(image, map_x, map_y, interpolation, borderMode=cv2.BORDER_REPLICATE))

"""Inpainting of the thin background regions that are occluded in both frames."""

import itertools
import math

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import blend_images

_SHIFTS_PX = [
    (round(length * math.cos(direction * math.pi / 6)), round(length * math.sin(direction * math.pi / 6)))
    for length, direction in itertools.product((6, 12, 22), range(12))
]
_PATCH_SIZE_PX = (15, 15)


def inpaint_smooth(image: Array, known_mask: Array) -> Array:
    """Fill the square float `image` (h, w, 3) outside `known_mask` (h, w) by pyramid interpolation."""
    pyramid: list[Array] = [np.dstack([image * known_mask[..., None], known_mask]).astype(np.float32)]
    while len(pyramid[-1]) > 1:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    result: Array = pyramid[-1][..., :3] / (pyramid[-1][..., 3:] + 1e-6)
    for level in reversed(pyramid[:-1]):
        result = blend_images(
            cv2.pyrUp(result), level[..., :3] / (level[..., 3:] + 1e-6), np.minimum(level[..., 3:] * 4, 1)
        )
    return result


def inpaint_from_patches(image: Array, known_mask: Array) -> tuple[Array, Array]:
    """Inpaint like `inpaint_smooth`, but continue lines and edges by copying from matching nearby patches.

    Returns the image (h, w, 3), and the RMS error (h, w) of the best match, which measures its reliability.
    """
    smooth_fill, known_weight = inpaint_smooth(image, known_mask), known_mask.astype(np.float32)
    mean_matrix = np.full((1, 3), 1 / 3)

    # The cost of the smooth fill grows with the texture of the background.
    variance = cv2.GaussianBlur(np.square(smooth_fill - cv2.GaussianBlur(smooth_fill, (0, 0), 3)), (0, 0), 2)
    min_cost = 4 * cv2.transform(inpaint_smooth(variance, known_mask), mean_matrix) + 1e-4
    weight_sum = min_cost**-3
    colour_sum: Array = smooth_fill * weight_sum[..., None]
    for shift in _SHIFTS_PX:
        shifted_image, shifted_weight = (np.roll(array, shift, axis=(0, 1)) for array in (image, known_weight))
        overlap = known_weight * shifted_weight
        squared_error = cv2.transform(np.square(shifted_image - image), mean_matrix) * overlap
        cost = (cv2.blur(squared_error, _PATCH_SIZE_PX) + 2e-4) / (cv2.blur(overlap, _PATCH_SIZE_PX) + 0.02) + (
            1 - shifted_weight
        )
        weight = 1 / (cost * cost * cost)
        colour_sum = colour_sum + shifted_image * weight[..., None]
        weight_sum, min_cost = weight_sum + weight, np.minimum(min_cost, cost)
    return colour_sum / weight_sum[..., None], np.sqrt(min_cost)

"""Minimum-cost seam around a head, by graph cut (Agarwala et al., "Interactive Digital Photomontage", 2004)."""

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.head_swap.view import halve_as_float


def find_graph_cut_mask(cost: Array, include_mask: Array, exclude_mask: Array) -> Array:
    """Return the boolean mask with the lowest border `cost` that covers `include_mask` and avoids `exclude_mask`.

    All arrays are (h, w). The cut runs at half resolution, which is several times faster and equivalent after
    feathering.
    """
    half_cost, half_include, half_exclude = map(halve_as_float, (cost, include_mask, exclude_mask))
    # OpenCV's edge cost is the squared difference of two images plus 1, so pass sqrt(cost) and a black image.
    sqrt_cost = np.zeros((*half_cost.shape, 3), np.float32)
    sqrt_cost[..., 0] = np.sqrt(half_cost)
    masks = [np.uint8(255) * mask for mask in (half_exclude == 0, (half_include == 0) | (half_exclude > 0))]
    images, mask_mats = ([cv2.UMat(array) for array in pair] for pair in ((sqrt_cost, np.zeros_like(sqrt_cost)), masks))
    cut_masks = cv2.detail.GraphCutSeamFinder("COST_COLOR", 1e5, 0).find(images, [(0, 0), (0, 0)], mask_mats)
    return cv2.resize(cut_masks[0].get(), cost.shape[::-1]) > 127

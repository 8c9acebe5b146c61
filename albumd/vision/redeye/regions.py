"""The seven steps of Zhang, Sun, Li and Zhang, section 2.1.1, vectorised over a batch of patches.

Masks have shape (n, PATCH_SIDE_PX, PATCH_SIDE_PX). The region of interest is the one that contains the centre pixel.
"""

from typing import NamedTuple

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels

# Size of the neighbourhood that step 4 examines.
PATCH_SIDE_PX = 25
CENTRE_INDEX = PATCH_SIDE_PX // 2
# The template's centre is always treated as red, because it may contain a catch-light.
CENTRE_MASK = np.zeros((PATCH_SIDE_PX, PATCH_SIDE_PX), bool)
CENTRE_MASK[CENTRE_INDEX : CENTRE_INDEX + 2, CENTRE_INDEX : CENTRE_INDEX + 2] = True

# Step 1: chromaticity limits. The purple limits add purple and dark crimson pupils, which the paper's limits miss.
MIN_RED_PIXEL_LEVEL, MIN_RED_R, MAX_RED_G, MAX_RED_B = 50, 0.40, 0.31, 0.36
MAX_SKIN_G, MAX_SKIN_B = 0.40, 0.45
MIN_PURPLE_PIXEL_LEVEL, MIN_PURPLE_R, MAX_PURPLE_G = 40, 0.36, 0.28
# Step 2: the mean of the four centre pixels minus the mean of the sixteen non-corner border pixels.
TEMPLATE = np.zeros((6, 6), np.float32)
TEMPLATE[[0, 5], 1:5] = TEMPLATE[1:5, [0, 5]] = -1 / 16
TEMPLATE[2:4, 2:4] = 1 / 4
# The paper uses 10, which a pupil with a catch-light does not exceed if its size falls between two scales.
RED_PIXEL_COUNT_THRESHOLD = 6
# Keeps the redness of blue irises, where red is below green, above zero.
REDNESS_OFFSET_LEVELS = 64
# Step 4, as in the paper.
CHROMATICITY_TOLERANCE, RED_TOLERANCE_LEVELS, MAX_SIMILAR_PIXELS = 0.03, 20, 8
# The paper gives no limits for step 5. These accept nearly every synthetic red pupil at its best scale.
MIN_RED_LEVEL, MIN_AREA_PX, MAX_SIDE_PX, MAX_ASPECT_RATIO, MIN_FILL_FRACTION = 50, 3, 8, 2.0, 0.5
# Step 7: the region includes pixels that have this fraction of the centre's contrast with the template border.
REGION_GROWING_FRACTION = 0.5


class _Bounds(NamedTuple):
    left: Array
    top: Array
    width: Array
    height: Array
    area: Array


def compute_redness_map(pixels: Pixels) -> Array:
    """Return R - G - max(G - B, 0) plus an offset for uint8 RGB `pixels`: uint8, shape (height, width).

    The G - B term suppresses the yellow of skin and brown irises. The paper uses only the red channel, in which a
    crimson pupil is darker than a blue iris and every white speck has high contrast.
    """
    red, green, blue = cv2.split(pixels)
    return cv2.subtract(cv2.addWeighted(red, 1, green, -1, REDNESS_OFFSET_LEVELS), cv2.subtract(green, blue))


def segment_red_regions(patches: Pixels, min_contrast: float) -> Array:
    """Return the bool mask, shape (n, 25, 25), of the red-eye candidate at the centre of each patch.

    `patches` is RGB, uint8, shape (n, 25, 25, 3). `min_contrast` is the step 2 threshold in 8-bit levels. The mask of a
    rejected candidate is empty.
    """
    strip = patches.reshape(-1, PATCH_SIDE_PX, 3)
    colours = np.moveaxis(patches, -1, 0).astype(np.float32, order="C")
    red_level, chromaticity = colours[0], colours / np.maximum(colours.sum(axis=0), 1)
    redness = compute_redness_map(strip).astype(np.float32)

    red_mask, non_skin_mask = _classify_colours(red_level, chromaticity)  # step 1
    difference = cv2.filter2D(redness, -1, TEMPLATE, anchor=(2, 2)).reshape(red_mask.shape)
    peak_mask = (difference > min_contrast) & _has_red_neighbours(red_mask) & (red_mask | CENTRE_MASK)  # step 2
    seed_mask, seed_bounds = _find_centre_region(peak_mask)  # step 3

    # Step 7 runs first, so that steps 4 and 5 do not treat the pupil's rim as background.
    redness = redness.reshape(red_mask.shape)
    tolerance = (1 - REGION_GROWING_FRACTION) * difference[:, CENTRE_INDEX, CENTRE_INDEX]
    min_redness = redness[:, CENTRE_MASK].mean(axis=1) - tolerance
    region_mask, bounds = _find_centre_region(red_mask & (redness >= min_redness[:, None, None]) | CENTRE_MASK)

    weights = seed_mask / np.maximum(seed_bounds.area, 1)[:, None, None].astype(np.float32)
    is_accepted = (
        (seed_bounds.area > 0)
        & _is_isolated(red_level, chromaticity, weights, region_mask)  # step 4
        & _is_pupil_shaped(bounds, (red_level * weights).sum(axis=(1, 2)))  # step 5
        & _is_within_skin(seed_bounds, non_skin_mask)  # step 6
    )
    return np.asarray(region_mask & is_accepted[:, None, None])


def _classify_colours(red_level: Array, chromaticity: Array) -> tuple[Array, Array]:
    """Return the red mask and the non-skin mask, from the red level and the (r, g, b) chromaticity."""
    r, g, b = chromaticity
    red_mask = (red_level > MIN_RED_PIXEL_LEVEL) & (r > MIN_RED_R) & (g < MAX_RED_G) & (b < MAX_RED_B)
    red_mask |= (red_level > MIN_PURPLE_PIXEL_LEVEL) & (r > MIN_PURPLE_R) & (g < MAX_PURPLE_G)
    return red_mask, ~red_mask & ((g > MAX_SKIN_G) | (b > MAX_SKIN_B))


def _has_red_neighbours(red_mask: Array) -> Array:
    strip = red_mask.view(np.uint8).reshape(-1, PATCH_SIDE_PX)
    red_counts = cv2.boxFilter(strip, -1, TEMPLATE.shape, anchor=(2, 2), normalize=False)
    return np.asarray(red_counts.reshape(red_mask.shape) > RED_PIXEL_COUNT_THRESHOLD)


def _find_centre_region(masks: Array) -> tuple[Array, _Bounds]:
    """Return the mask and bounds of the 4-connected component that contains the centre pixel of each mask."""
    masks[:, 0] = False  # Separates the vertically stacked patches.
    strip = masks.view(np.uint8).reshape(-1, PATCH_SIDE_PX)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(strip, connectivity=4)
    labels = labels.reshape(masks.shape)
    centre_labels: Array = labels[:, CENTRE_INDEX, CENTRE_INDEX]
    stats[0] = 0
    left, top, width, height, area = stats[centre_labels].T
    return masks & (labels == centre_labels[:, None, None]), _Bounds(left, top % PATCH_SIDE_PX, width, height, area)


def _is_isolated(red_level: Array, chromaticity: Array, weights: Array, region_mask: Array) -> Array:
    """Return whether few pixels outside each region have its colour, which is false for part of a red object."""
    strip = region_mask.view(np.uint8).reshape(-1, PATCH_SIDE_PX)
    is_similar = cv2.dilate(strip, np.ones((3, 3), np.uint8)).reshape(region_mask.shape) == 0
    for plane, tolerance in (
        (chromaticity[0], CHROMATICITY_TOLERANCE),
        (chromaticity[1], CHROMATICITY_TOLERANCE),
        (red_level, RED_TOLERANCE_LEVELS),
    ):
        is_similar &= np.abs(plane - (plane * weights).sum(axis=(1, 2), keepdims=True)) < tolerance
    return np.asarray(is_similar.sum(axis=(1, 2)) <= MAX_SIMILAR_PIXELS)


def _is_pupil_shaped(bounds: _Bounds, red_level: Array) -> Array:
    long_side, short_side = np.maximum(bounds.width, bounds.height), np.minimum(bounds.width, bounds.height)
    is_valid_size = (bounds.area >= MIN_AREA_PX) & (long_side <= MAX_SIDE_PX)
    is_filled = bounds.area >= MIN_FILL_FRACTION * long_side * short_side
    is_compact = (long_side <= MAX_ASPECT_RATIO * short_side) & is_filled
    return np.asarray((red_level >= MIN_RED_LEVEL) & is_valid_size & is_compact)


def _is_within_skin(bounds: _Bounds, non_skin_mask: Array) -> Array:
    margin = np.maximum(bounds.width, bounds.height) / 4
    index = np.arange(PATCH_SIDE_PX)[:, None]
    column_mask = (index >= bounds.left - margin) & (index <= bounds.left + bounds.width - 1 + margin)
    row_mask = (index >= bounds.top - margin) & (index <= bounds.top + bounds.height - 1 + margin)
    nearby_non_skin = non_skin_mask & row_mask.T[:, :, None] & column_mask.T[:, None, :]
    return np.asarray(nearby_non_skin.sum(axis=(1, 2)) <= bounds.width * bounds.height / 4)

"""Multi-scale detection of red blobs, independent of face detection.

Zhang, Sun, Li and Zhang apply their seven steps to every pixel. Here a cheap filter finds the few local redness maxima
at each scale, and the steps (`regions`) run on a small patch around each maximum.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.crops import CropWindow, Pyramid, halve_image
from albumd.vision.redeye.regions import CENTRE_INDEX, PATCH_SIDE_PX, TEMPLATE, compute_redness_map, segment_red_regions

MIN_LEVEL_SIDE_PX = 14
MAX_DUPLICATE_RADIUS_RATIO = 2.5
BORDER_KERNEL = (TEMPLATE < 0).astype(np.uint8)
# A peak must exceed the maximum redness on the template border by this fraction of the step 2 contrast threshold. This
# rejects the edges and corners of red objects.
MIN_PEAK_CONTRAST_FRACTION = 0.45
# Row and column offsets of the 3×3 neighbourhood for non-maximum suppression.
NEIGHBOUR_OFFSETS = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)


class Blob(NamedTuple):
    """A circular red region, with centre and radius in pixels."""

    x: float
    y: float
    r: float
    contrast_levels: float
    """Redness in excess of the surrounding maximum, in 8-bit levels."""


class _Peak(NamedTuple):
    x: float
    y: float
    step: float
    """Image pixels per pixel of the scale at which the peak was detected."""
    contrast: int


def detect_red_blobs(pyramid: Pyramid, max_side_px: int, min_contrast: float, max_peaks: int) -> list[Blob]:
    """Return the distinct red blobs of a uint8 RGB image, in order of decreasing contrast.

    The search starts at the first pyramid level within `max_side_px`, and examines at most `max_peaks` peaks.
    `min_contrast` is in 8-bit levels.
    """
    scales = _iter_redness_maps(pyramid, max_side_px)
    peaks = [peak for redness, step in scales for peak in _find_peaks(redness, step, min_contrast, max_peaks)]
    peaks = sorted(peaks, key=lambda peak: -peak.contrast)[:max_peaks]
    if not peaks:
        return []
    windows = (CropWindow(peak.x, peak.y, PATCH_SIDE_PX * peak.step) for peak in peaks)
    patches = np.stack([pyramid.crop_window(window, (PATCH_SIDE_PX, PATCH_SIDE_PX)) for window in windows])
    blobs: list[Blob] = []
    for peak, region in zip(peaks, segment_red_regions(patches, min_contrast), strict=True):
        rows, columns = np.nonzero(region)
        if not len(rows):
            continue
        x = peak.x + (int(columns.sum()) / len(rows) - CENTRE_INDEX) * peak.step
        y = peak.y + (int(rows.sum()) / len(rows) - CENTRE_INDEX) * peak.step
        blob = Blob(x, y, math.sqrt(len(rows) / math.pi) * peak.step, peak.contrast)
        if not any(_is_duplicate(blob, other) for other in blobs):
            blobs.append(blob)
    return blobs


def _is_duplicate(blob: Blob, other: Blob) -> bool:
    min_radius, max_radius = sorted((blob.r, other.r))
    return math.dist(blob[:2], other[:2]) < max_radius < MAX_DUPLICATE_RADIUS_RATIO * min_radius


def _iter_redness_maps(pyramid: Pyramid, max_side_px: int) -> Iterator[tuple[Array, float]]:
    """Yield the redness map and its pixel step at scales √2 apart. The template fits radii of 1.8 to 2.7 px.

    Each map is half the size of the one two scales earlier, because halving is ten times faster than other resizing.
    """
    height, width = pyramid.pixels.shape[:2]
    level = max(math.ceil(math.log2(max(height, width) / max_side_px)), 0)
    if min(height, width) >> level < MIN_LEVEL_SIDE_PX:
        return
    redness, step = compute_redness_map(pyramid.get_level(level)), float(2**level)
    next_redness, next_step = cv2.resize(redness, None, fx=0.5**0.5, fy=0.5**0.5), step * 2**0.5
    while min(redness.shape) >= MIN_LEVEL_SIDE_PX:
        yield redness, step
        redness, step, next_redness, next_step = next_redness, next_step, halve_image(redness), 2 * step


def _find_peaks(redness: Array, step: float, min_contrast: float, max_peaks: int) -> list[_Peak]:
    border_max = cv2.dilate(redness, BORDER_KERNEL, anchor=(2, 2))
    contrast_map = cv2.subtract(cv2.blur(redness, (2, 2), anchor=(0, 0)), border_max)
    indices = np.flatnonzero(contrast_map >= math.ceil(MIN_PEAK_CONTRAST_FRACTION * min_contrast))
    if not len(indices):
        return []
    width, contrasts = redness.shape[1], contrast_map.take(indices)
    neighbours = contrast_map.take(indices + NEIGHBOUR_OFFSETS[0] * width + NEIGHBOUR_OFFSETS[1], mode="clip")
    is_peak = contrasts == neighbours.max(axis=0)
    peaks = sorted(zip(contrasts[is_peak].tolist(), indices[is_peak].tolist(), strict=True), reverse=True)[:max_peaks]
    return [_Peak((i % width + 0.5) * step - 0.5, (i // width + 0.5) * step - 0.5, step, value) for value, i in peaks]

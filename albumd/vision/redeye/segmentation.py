"""Pupil segmentation: a circle from a downscaled image is refitted at full size and clipped by the eyelids."""

from typing import NamedTuple

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.redeye.patch import PupilPatch

RAY_ANGLES_RADIANS = np.linspace(0, 2 * np.pi, 32, endpoint=False, dtype=np.float32)
RAY_DIRECTIONS = np.stack([np.cos(RAY_ANGLES_RADIANS), np.sin(RAY_ANGLES_RADIANS)], axis=1)
# Sample positions along each ray for the edge search.
RAY_STEPS_RADII = np.linspace(0.6, 1.7, 23, dtype=np.float32)
# The edge is where the redness falls to this fraction of the pupil's contrast with the background.
EDGE_THRESHOLD_FRACTION = 0.45
# Limits on the shift and scaling of the circle by the fit.
MAX_SHIFT_RADII, RADIUS_SCALE_RANGE = 0.2, (0.8, 1.2)
# With fewer valid rays, the circle is not refitted.
MIN_VALID_RAY_FRACTION = 0.4


class PupilMask(NamedTuple):
    """The fitted pupil circle, in patch pixels, and its alpha mask."""

    x: float
    y: float
    r: float
    alpha: Array
    """Pupil coverage of each pixel of the patch, from 0 to 1, shape (height, width)."""


def segment_pupil(patch: PupilPatch) -> PupilMask:
    """Return the circle and alpha mask of the pupil in `patch`, for which `is_red` must be true."""
    core_redness = float(np.median(patch.redness[patch.red_core_mask]))
    x, y, r = _fit_circle(patch, core_redness)
    distance = patch.compute_distance_map(x, y)
    feather_px = 0.8 + 0.14 * r
    disc_alpha = np.clip(0.65 + (r - distance) / feather_px, 0, 1)

    # The visible part of the disc is convex, so the hull of the red pixels excludes eyelids and includes catch-lights.
    background = float(np.median(patch.redness[distance > r])) if (distance > r).any() else 0.0
    threshold = background + 0.25 * (core_redness - background)
    red_mask = (disc_alpha > 0) & (patch.redness > threshold) | patch.red_core_mask
    hull = cv2.convexHull(cv2.findNonZero(red_mask.view(np.uint8)))
    exterior_mask = cv2.fillConvexPoly(np.ones(disc_alpha.shape, np.uint8), hull, (0,))
    hull_alpha = np.clip(1 - cv2.distanceTransform(exterior_mask, cv2.DIST_L2, 3) / (1 + feather_px), 0, 1)
    return PupilMask(x, y, r, np.maximum(np.minimum(disc_alpha, hull_alpha), patch.red_core_mask))


def _fit_circle(patch: PupilPatch, core_redness: float) -> tuple[float, float, float]:
    centre = np.array([patch.x, patch.y], np.float32)
    points = centre + np.float32(patch.r) * RAY_DIRECTIONS[:, None] * RAY_STEPS_RADII[:, None]
    rays = cv2.remap(patch.redness, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    min_redness = rays[:, RAY_STEPS_RADII >= 1].min(axis=1, keepdims=True)
    is_past_edge = rays < min_redness + EDGE_THRESHOLD_FRACTION * (core_redness - min_redness)
    # A ray is invalid if it starts in a catch-light or an eyelid, or ends in a region as red as the pupil.
    is_valid = ~is_past_edge[:, 0] & is_past_edge.any(axis=1)
    if is_valid.mean() < MIN_VALID_RAY_FRACTION:
        return patch.x, patch.y, patch.r
    edge_radii = RAY_STEPS_RADII[is_past_edge.argmax(axis=1)[is_valid]]
    terms = np.column_stack([RAY_DIRECTIONS[is_valid], np.ones(len(edge_radii))])
    fit = np.array([0, 0, np.median(edge_radii)])
    for _ in range(3):  # Iterative reweighting limits the influence of a straight eyelid edge.
        weights = 1 / (1 + ((edge_radii - terms @ fit) / 0.1) ** 2)
        weighted_terms = terms.T * weights
        fit = np.linalg.solve(weighted_terms @ terms + np.diag([1.0, 1.0, 0.0]), weighted_terms @ edge_radii)
    dx, dy = (fit[:2] * MAX_SHIFT_RADII / max(MAX_SHIFT_RADII, np.hypot(*fit[:2])) * patch.r).tolist()
    return patch.x + dx, patch.y + dy, float(np.clip(fit[2], *RADIUS_SCALE_RANGE)) * patch.r

"""Measurements of a closed eyelid: the position and darkness of its lashes, and edges that cross it."""

from dataclasses import dataclass

import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.filters import (
    apply_smoothstep,
    blur_image,
    blur_masked,
    convert_from_log,
    convert_to_grey,
    convert_to_log,
)
from albumd.vision.opening.eye_frame import EyeFrame, compute_ellipse_distance, make_unit_grid
from albumd.vision.opening.patch import EyePatch

_SAMPLES_PER_UNIT = 32
_GRID = make_unit_grid(0.36, 0.4, 0.6, _SAMPLES_PER_UNIT)
# Candidate lash curves, from arched (laughing) to sagging: the rise of the ends above the centre, divided by `u`
# squared.
_CURVATURES = (-0.4, 0.0, 0.4, 0.8)
# The lash line is compared with the skin this many rows above and below it.
_SKIN_OFFSET_ROWS = 5


@dataclass(frozen=True)
class LashLine:
    """The lash line of a closed eye."""

    y_eye_units: float
    """The mean `v` coordinate."""
    log_contrast: float
    """The level of the darker adjacent skin minus that of the line, in log levels."""
    log_level: float
    """The log luma of the lashes."""


def detect_lash_line(pixels: Pixels, frame: EyeFrame) -> LashLine:
    """Return the highest-contrast lash line of the closed eye at `frame` in `pixels` (h, w, 3)."""
    candidates = []
    for curvature in _CURVATURES:
        curved_grid = _GRID.copy()
        curved_grid[..., 1] -= curvature * (_GRID[..., 0] ** 2 - np.mean(_GRID[..., 0] ** 2))
        luma = convert_to_log(convert_to_grey(frame.sample_image(pixels, curved_grid, _SAMPLES_PER_UNIT)))
        profile = blur_image(luma, 0.7).mean(axis=1)
        above, below = profile[: -2 * _SKIN_OFFSET_ROWS], profile[2 * _SKIN_OFFSET_ROWS :]
        centre = profile[_SKIN_OFFSET_ROWS:-_SKIN_OFFSET_ROWS]
        darker_neighbour = np.minimum(above, below)
        contrasts = darker_neighbour - centre
        row = int(contrasts.argmax()) + _SKIN_OFFSET_ROWS
        level = luma[row - 2 : row + 3].min(axis=0).mean()
        candidates.append(LashLine(float(_GRID[row, 0, 1]), float(contrasts.max()), float(level)))
    return max(candidates, key=lambda line: line.log_contrast)


def measure_lid_gradient(patch: EyePatch) -> float:
    """Return the 90th percentile gradient on the upper lid, in log levels per eye unit. A bare, relaxed lid is low."""
    luma = blur_image(convert_to_log(convert_to_grey(patch.image)), max(0.6, patch.frame.unit_px / 30))
    lid_mask = (compute_ellipse_distance(patch.unit_grid, 0.55, 0.27, 0.2) < 1) & (patch.unit_grid[..., 1] < -0.06)
    return float(np.quantile(np.hypot(*np.gradient(luma))[lid_mask], 0.9) * patch.frame.unit_px)


def restore_lid_detail(eye: Array, patch: EyePatch) -> Array:
    """Add the fine detail of `patch` above and beside the eye, such as pores, wire rims and hair, to `eye`.

    `eye` and the result are float RGB on the grid of `patch`.
    """
    u, v = patch.unit_grid[..., 0], patch.unit_grid[..., 1]
    non_lash_weight = np.maximum(apply_smoothstep(v, -0.04, -0.14), apply_smoothstep(np.abs(u - 0.04), 0.62, 0.72))
    weight = non_lash_weight * apply_smoothstep(compute_ellipse_distance(patch.unit_grid, 0.56, 0.25, 0.25), 0.9, 1.15)
    log_patch = convert_to_log(patch.image)
    detail = log_patch - blur_masked(log_patch, weight, 0.06 * patch.frame.unit_px)
    return convert_from_log(convert_to_log(eye) + weight[..., None] * detail)

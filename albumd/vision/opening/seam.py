"""Seam selection and illumination matching for a new eye.

The seam is the closed path around the eye along which the difference between the two images is most uniform. It
therefore avoids cutting a brow, hair or the rim of glasses. The illumination difference on the seam is interpolated
inwards.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import apply_gain, apply_smoothstep, blur_image, convert_to_log
from albumd.vision.opening.patch import EyePatch

ANGLE_COUNT, RADIUS_COUNT = 72, 14
_ANGLES = np.arange(ANGLE_COUNT) * 2 * np.pi / ANGLE_COUNT
# The images are compared at this low resolution, so that noise does not affect the seam.
SAMPLES_PER_EYE_UNIT = 20
# The width of the blend on each side of the seam.
FEATHER_EYE_UNITS = 0.1


@dataclass(frozen=True)
class SeamBounds:
    """The ellipse that is always replaced, and the maximum margin of the seam beyond it, in eye units."""

    radius_x: float
    radius_top: float
    radius_bottom: float
    max_margin: float
    margin_cost: float
    """The cost at the outermost radius. Positive values shrink the replaced region, and negative ones enlarge it."""


@dataclass(frozen=True)
class EyeBlend:
    """A new eye and its alpha (h, w), on the grid of a patch."""

    image: Array
    """The new eye (h, w, 3), matched to the illumination of the face."""
    alpha: Array
    seam_error: float
    """The mean cost over the worst quarter of the seam, a measure of its visibility."""


def compute_eye_blend(patch: EyePatch, eye: Array, bounds: SeamBounds) -> EyeBlend:
    """Find the seam within `bounds` for `eye`, float RGB on the grid of `patch`, and match its illumination."""
    margins = np.linspace(0.03, bounds.max_margin, RADIUS_COUNT)
    cos, sin = np.cos(_ANGLES), np.sin(_ANGLES)
    outline = np.column_stack([bounds.radius_x * cos, np.where(sin < 0, bounds.radius_top, bounds.radius_bottom) * sin])
    radii = np.linalg.norm(outline, axis=1, keepdims=True)
    polar_grid = (outline[:, None] * (1 + margins / radii)[..., None]).astype(np.float32)
    downscaled_patch = patch.downscaled_patch
    log_ratio = convert_to_log(downscaled_patch.image) - convert_to_log(patch.downscale_image(eye))
    difference = downscaled_patch.frame.sample_image(log_ratio, polar_grid, SAMPLES_PER_EYE_UNIT)
    cost = _compute_seam_cost(difference)
    path = _find_min_cost_loop(cost + bounds.margin_cost * np.linspace(0, 1, RADIUS_COUNT))
    angle_indices = np.arange(ANGLE_COUNT)

    seam_gain = _blur_circular(_apply_circular_median(difference[angle_indices, path]), 1.0)
    log_gain = _interpolate_from_seam(polar_grid[angle_indices, path], seam_gain, downscaled_patch)
    u, v = downscaled_patch.unit_grid[..., 0], downscaled_patch.unit_grid[..., 1]
    angle = np.arctan2(np.where(v < 0, v / bounds.radius_top, v / bounds.radius_bottom), u / bounds.radius_x)
    margin = np.interp(angle, _ANGLES, _blur_circular(margins[path][:, None], 1.5)[:, 0], period=2 * np.pi)
    distance = np.hypot(u, v) - np.interp(angle, _ANGLES, radii[:, 0], period=2 * np.pi)
    alpha = apply_smoothstep((distance - margin) / np.minimum(margin + 0.02, FEATHER_EYE_UNITS), 1, -1)
    seam_error = np.sort(cost[angle_indices, path])[-ANGLE_COUNT // 4 :].mean()
    return EyeBlend(
        apply_gain(eye, patch.upscale_image(np.exp(log_gain))), patch.upscale_image(alpha), float(seam_error)
    )


def _compute_seam_cost(difference: Array) -> Array:
    """Return the cost (angles, radii): the gradient of `difference` plus its deviation from the median."""
    tangential_gradient = np.roll(difference, 1, axis=0) - np.roll(difference, -1, axis=0)
    radial_gradient = 2 * np.gradient(difference, axis=1)
    deviation = difference - np.median(difference, axis=(0, 1))
    cost = (np.hypot(tangential_gradient, radial_gradient) + 0.25 * np.abs(deviation)).mean(axis=2)
    return blur_image(cost, 1.0)


def _find_min_cost_loop(cost: Array) -> Array:
    """Return the radius index for each angle, by dynamic programming over all start radii at once."""
    total_cost = np.full((RADIUS_COUNT, RADIUS_COUNT + 2), np.inf)
    total_cost[np.arange(RADIUS_COUNT), np.arange(RADIUS_COUNT) + 1] = 0
    steps = []
    for angle_cost in cost:
        choices = np.stack([total_cost[:, :-2], total_cost[:, 1:-1], total_cost[:, 2:]])
        steps.append(choices.argmin(axis=0) - 1)
        total_cost[:, 1:-1] = choices.min(axis=0) + angle_cost
    start_index = radius_index = int(total_cost[:, 1:-1].diagonal().argmin())
    path = []
    for step in reversed(steps):
        path.append(radius_index)
        radius_index += step[start_index, radius_index]
    return np.array(path[::-1])


def _apply_circular_median(values: Array) -> Array:
    """Remove outliers where a hair or a rim crosses the seam, since they are not illumination changes."""
    return np.asarray(np.median([np.roll(values, shift, axis=0) for shift in range(-3, 4)], axis=0))


def _blur_circular(values: Array, sigma: float) -> Array:
    """Apply a circular Gaussian blur along the first axis of `values` (angles, n)."""
    indices = np.arange(ANGLE_COUNT)
    offsets = (indices[:, None] - indices + ANGLE_COUNT // 2) % ANGLE_COUNT - ANGLE_COUNT // 2
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return np.asarray(weights @ values / weights.sum(axis=1, keepdims=True))


def _interpolate_from_seam(seam: Array, values: Array, patch: EyePatch) -> Array:
    """Interpolate `values` on `seam` to a coarse field, approximating a Poisson solution by inverse distances."""
    coarse_grid = cv2.resize(patch.unit_grid, (32, 28), interpolation=cv2.INTER_AREA).reshape(-1, 2)
    lengths = np.linalg.norm(np.roll(seam, 1, axis=0) - np.roll(seam, -1, axis=0), axis=1)
    squared_distances = (coarse_grid[:, :1] - seam[:, 0]) ** 2 + (coarse_grid[:, 1:] - seam[:, 1]) ** 2 + 0.004
    weights = lengths / (squared_distances * np.sqrt(squared_distances))
    field = (weights @ values / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.asarray(field.reshape(28, 32, 3))

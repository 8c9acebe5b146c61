"""The shape of an open eye, and the warp between two shapes.

A shape is 12 points (12, 2) in eye units: the inner corner, five on the upper lid, five on the lower lid and the outer
corner. The lid points are at the iris centre, at its edges and midway from there to the corners, so that a warp moves
the iris as a whole.
"""

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.faces.iris import EyeContour
from albumd.vision.filters import apply_smoothstep
from albumd.vision.opening.eye_frame import EyeFrame

UPPER_LID_INDICES, LOWER_LID_INDICES = slice(1, 6), slice(6, 11)
# The shape in which textures are compared: the rounded mean of the exemplars.
_LID_X_EYE_UNITS = [-0.35, -0.19, 0.02, 0.23, 0.35]
MEAN_SHAPE = np.array(
    [
        (-0.51, 0.04),
        *zip(_LID_X_EYE_UNITS, (-0.09, -0.17, -0.2, -0.16, -0.1), strict=True),
        *zip(_LID_X_EYE_UNITS, (0.08, 0.11, 0.13, 0.11, 0.06), strict=True),
        (0.46, -0.01),
    ],
    np.float32,
)
# The width of the warp's Gaussian radial basis function.
_WARP_SIGMA_EYE_UNITS = 0.3


def compute_eye_shape(contour: EyeContour, frame: EyeFrame) -> Array:
    """Convert `contour`, in pixels, to a float32 shape in the eye units of `frame`."""
    upper_lid, lower_lid = frame.to_eye_units(contour.upper_lid[::-1]), frame.to_eye_units(contour.lower_lid[::-1])
    iris_x, radius = frame.to_eye_units(contour.iris_centre)[0], contour.iris_radius_px / frame.unit_px
    inner_corner, outer_corner = lower_lid[0], lower_lid[-1]
    inner_x, outer_x = max(iris_x - radius, inner_corner[0] + 0.06), min(iris_x + radius, outer_corner[0] - 0.06)
    lid_x = [(inner_corner[0] + inner_x) / 2, inner_x, iris_x, outer_x, (outer_x + outer_corner[0]) / 2]
    lids = [np.column_stack([lid_x, np.interp(lid_x, *lid.T)]) for lid in (upper_lid, lower_lid)]
    return np.vstack([inner_corner, *lids, outer_corner]).astype(np.float32)


def measure_lid_gap(shapes: Array) -> Array:
    """Return the distance between the lids at the iris centre for `shapes` (..., 12, 2), in eye units."""
    return np.asarray(shapes[..., 8, 1] - shapes[..., 3, 1])


def measure_iris_offset(shapes: Array) -> Array:
    """Return the outward offset of the iris from the eye centre for `shapes` (..., 12, 2), in eye units."""
    return np.asarray(shapes[..., 3, 0] - (shapes[..., 0, 0] + shapes[..., -1, 0]) / 2)


def compute_lid_distances(unit_points: Array, shape: Array) -> tuple[Array, Array]:
    """Return the signed distances (...) of `unit_points` (..., 2) below the upper and lower lid, in eye units."""
    upper_lid, lower_lid = (
        np.vstack([shape[0], shape[lid], shape[-1]]) for lid in (UPPER_LID_INDICES, LOWER_LID_INDICES)
    )
    u, v = unit_points[..., 0], unit_points[..., 1]
    return v - np.interp(u, *upper_lid.T).astype(np.float32), v - np.interp(u, *lower_lid.T).astype(np.float32)


def make_eyeball_mask(unit_points: Array, shape: Array, feather: float) -> Array:
    """Return a float32 mask of the `unit_points` (..., 2) between the lids, with an edge `feather` eye units wide."""
    upper_distance, lower_distance = compute_lid_distances(unit_points, shape)
    return apply_smoothstep(np.minimum(upper_distance, -lower_distance), 0, feather)


def warp_points(unit_points: Array, source_shape: Array, target_shape: Array) -> Array:
    """Map `unit_points` (h, w, 2) from an eye of `source_shape` to an eye of `target_shape`."""
    coefficients = np.linalg.solve(
        _compute_kernel(source_shape, source_shape) + 0.02 * np.eye(len(source_shape)), target_shape - source_shape
    ).astype(np.float32)
    coarse_grid = cv2.resize(unit_points, (48, 40)) if unit_points.shape[0] > 40 else unit_points
    return np.asarray(
        unit_points + cv2.resize(_compute_kernel(coarse_grid, source_shape) @ coefficients, unit_points.shape[1::-1])
    )


def _compute_kernel(unit_points: Array, centres: Array) -> Array:
    squared_distances = (unit_points[..., :1] - centres[:, 0]) ** 2 + (unit_points[..., 1:] - centres[:, 1]) ** 2
    return np.asarray(np.exp(squared_distances / (-2 * _WARP_SIGMA_EYE_UNITS**2)))

"""Selection of the studio exemplar for a face, and of the eye shapes to warp it to."""

from collections.abc import Sequence

import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.opening.model import EyeExemplars, compute_eye_descriptor
from albumd.vision.opening.prediction import OpenEyePrediction, get_outward_yaw_degrees
from albumd.vision.opening.shape import LOWER_LID_INDICES, UPPER_LID_INDICES, measure_iris_offset, measure_lid_gap

# Interpolation from the exemplar's shape to the predicted shape. A value of 1 would distort the iris.
SHAPE_BLEND_FRACTION = 0.6
# Exemplars with mascara are penalised unless the lashes are this much darker than the lids, in log levels.
MIN_MASCARA_LOG_CONTRAST = 0.7
# Iris shift against the head's yaw that keeps the gaze on the camera, in eye units per degree.
IRIS_OFFSET_PER_YAW_DEGREE = 0.003
# The fraction of the iris shift that applies to each lid point.
_IRIS_SHIFT_WEIGHTS = np.array([0.5, 1, 1, 1, 0.5], np.float32)


def rank_exemplars(
    exemplars: EyeExemplars, predictions: Sequence[OpenEyePrediction], iris_colour: Array, lash_contrast: float
) -> Array:
    """Return the exemplar photo indices, best first.

    Both eyes come from one photo, so that they and their catch-lights are consistent. `iris_colour` (3,) is relative to
    the skin. It and `lash_contrast` are in log levels.
    """
    descriptors = np.array([compute_eye_descriptor(prediction.texture) for prediction in predictions])
    lid_gap = np.mean([measure_lid_gap(prediction.shape) for prediction in predictions])
    skin_level = np.mean([prediction.skin_log_colour for prediction in predictions])
    cost = (
        -(exemplars.looks * descriptors).sum(axis=2).mean(axis=1)
        + 0.02 * ((measure_lid_gap(exemplars.shapes).mean(axis=1) - lid_gap) / 0.04) ** 2
        + 0.05 * np.abs(exemplars.skins.mean(axis=(1, 2)) - skin_level)
        + 0.2 * np.linalg.norm(exemplars.irises.mean(axis=1) - iris_colour, axis=1)
        + exemplars.mascara.mean(axis=1) * (lash_contrast < MIN_MASCARA_LOG_CONTRAST)
    )
    return np.asarray(cost.argsort())


def fit_eye_shapes(exemplar_shapes: Array, predictions: Sequence[OpenEyePrediction], mesh: FaceMesh) -> Array:
    """Blend `exemplar_shapes` (2, 12, 2), in eye units, towards `predictions` and direct the gaze at the camera."""
    target_shape = np.mean([prediction.shape for prediction in predictions], axis=0)
    shapes = exemplar_shapes + SHAPE_BLEND_FRACTION * (target_shape - exemplar_shapes.mean(axis=0))
    shapes += (target_shape.mean(axis=0) - shapes.mean(axis=1))[:, None]
    # The mean iris offset is vergence and is preserved. The remainder is the exemplar's head yaw and is removed.
    for side, iris_offset in enumerate(measure_iris_offset(shapes) - measure_iris_offset(shapes).mean()):
        for lid in (UPPER_LID_INDICES, LOWER_LID_INDICES):
            shapes[side, lid, 0] -= (
                iris_offset + IRIS_OFFSET_PER_YAW_DEGREE * get_outward_yaw_degrees(mesh, side)
            ) * _IRIS_SHIFT_WEIGHTS
    return np.asarray(shapes)

"""Facial expression scores: smile, orientation towards the camera, and grimace."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from albumd.resources import get_model_path
from albumd.vision.arrays import Array
from albumd.vision.crops import Pyramid
from albumd.vision.faces.eye_windows import make_eye_windows
from albumd.vision.faces.mesh import CHIN_INDEX, FOREHEAD_INDEX, LANDMARK_INDICES, FaceMesh
from albumd.vision.networks import load_network
from albumd.vision.weights import read_weights

MODEL_FILE, GAZE_MODEL_FILE = "expression.npz", "expression_gaze.tflite"
# The gaze network's input size, its crop scale relative to the eye state crop, and the unit of its output.
EYE_CROP_SIZE_PX, EYE_CROP_SCALE, GAZE_UNIT_DEGREES = (24, 16), 0.75, 10
# Mesh indices of the mouth corners, the outer and inner edges of the upper lip, and the inner edge of the lower lip.
MOUTH_INDICES = [61, 291, 0, 13, 14]
NOSE_BASE_INDEX = 2
_POINT_INDICES = np.array([*LANDMARK_INDICES[:4], FOREHEAD_INDEX, CHIN_INDEX, NOSE_BASE_INDEX, *MOUTH_INDICES])

# The yaw, pitch and gaze angles that each reduce `facing` to 0.5.
HALF_SCORE_YAW_DEGREES, HALF_SCORE_PITCH_DEGREES, HALF_SCORE_GAZE_DEGREES = 32, 28, 12
# Mean pitch that the mesh reports for posed faces.
MEAN_PITCH_DEGREES = -6
# The mouth's opening-to-width ratio at which `grimace` is 0.5, and the additional ratio allowed for a full smile.
HALF_SCORE_OPENING_RATIO, SMILE_OPENING_RATIO = 0.2, 0.25


class ExpressionModel(NamedTuple):
    """The regression coefficients for smile and gaze."""

    smile_weights: Array
    smile_bias: Array
    gaze_per_yaw: Array
    """Degrees of iris counter-rotation per degree of head yaw for a subject who looks at the camera."""


class MouthShape(NamedTuple):
    """Frontal mouth measurements, in units of the interocular distance."""

    width: float
    corner_height: float
    """Height of the mouth corners above the centre of the lips."""
    nose_to_corner_distance: float
    """Vertical distance from the base of the nose to the mouth corners."""
    upper_lip_height: float
    opening_height: float


@dataclass(frozen=True)
class Expression:
    """Expression scores from 0 to 1, each with a decision threshold of 0.5."""

    smile: float
    facing: float
    """1 when both head and gaze point at the camera."""
    grimace: float
    """High for a wide-open mouth without a smile, as in yawning, crying or speech."""


@cache
def load_expression_model() -> ExpressionModel:
    """Load the expression coefficients as float32, once per process."""
    arrays = read_weights(get_model_path(MODEL_FILE))
    return ExpressionModel(**{name: array.astype(np.float32) for name, array in arrays.items()})


def estimate_expression(pyramid: Pyramid, mesh: FaceMesh) -> Expression:
    """Score the expression of the face `mesh` in a uint8 RGB image."""
    model, mouth = load_expression_model(), measure_mouth_shape(mesh)
    smile = compute_smile_score(mouth)
    gaze_degrees = estimate_gaze_degrees(pyramid, mesh, model)
    deviation = math.hypot(
        mesh.yaw_degrees / HALF_SCORE_YAW_DEGREES,
        (mesh.pitch_degrees - MEAN_PITCH_DEGREES) / HALF_SCORE_PITCH_DEGREES,
        gaze_degrees / HALF_SCORE_GAZE_DEGREES,
    )
    opening = mouth.opening_height / max(mouth.width, 0.1) / (HALF_SCORE_OPENING_RATIO + SMILE_OPENING_RATIO * smile)
    return Expression(smile, facing=1 / (1 + deviation**4), grimace=1 - 1 / (1 + opening**4))


def compute_smile_score(mouth: MouthShape) -> float:
    """Return the smile probability for `mouth`; the decision threshold is 0.5."""
    model = load_expression_model()
    return 0.5 + math.tanh(float(model.smile_weights @ mouth + model.smile_bias) / 2) / 2


def estimate_gaze_degrees(pyramid: Pyramid, mesh: FaceMesh, model: ExpressionModel) -> float:
    """Return the horizontal angle between gaze and camera; positive is towards the right of the image."""
    right_gaze, mirrored_left_gaze = load_network(GAZE_MODEL_FILE)(crop_eyes(pyramid, mesh))[0].tolist()
    return float(GAZE_UNIT_DEGREES * (right_gaze - mirrored_left_gaze) / 2 - model.gaze_per_yaw * mesh.yaw_degrees)


def crop_eyes(pyramid: Pyramid, mesh: FaceMesh) -> Array:
    """Return standardised greyscale crops of the right and the mirrored left eye: float32, shape (2, 16, 24)."""
    windows = make_eye_windows(mesh, EYE_CROP_SCALE)
    crops = np.vstack([pyramid.crop_window(window, EYE_CROP_SIZE_PX) for window in windows])
    grey = cv2.cvtColor(crops, cv2.COLOR_RGB2GRAY).astype(np.float32).reshape(2, -1)
    residuals = grey - grey.mean(axis=1, keepdims=True)
    divisor = np.float32(cv2.norm(residuals) / math.sqrt(residuals.size) + 2)
    return np.asarray(residuals / divisor).reshape(2, *EYE_CROP_SIZE_PX[::-1])


def measure_mouth_shape(mesh: FaceMesh) -> MouthShape:
    """Measure the mouth along the face's own axes, which makes the result insensitive to head pose."""
    points = mesh.points.take(_POINT_INDICES, axis=0)
    x_axis = (points[2] + points[3] - points[0] - points[1]) / 2
    eye_distance = math.sqrt(x_axis @ x_axis) + 1e-6
    x_axis /= eye_distance
    y_axis = points[5] - points[4]
    y_axis -= x_axis * (y_axis @ x_axis)
    y_axis /= math.sqrt(y_axis @ y_axis) + 1e-6
    nose_y, right_y, left_y, lip_top_y, upper_lip_y, lower_lip_y = (points[6:] @ y_axis / eye_distance).tolist()
    corner_y = (right_y + left_y) / 2
    return MouthShape(
        width=float((points[8] - points[7]) @ x_axis) / eye_distance,
        corner_height=(upper_lip_y + lower_lip_y) / 2 - corner_y,
        nose_to_corner_distance=corner_y - nose_y,
        upper_lip_height=upper_lip_y - lip_top_y,
        opening_height=max(lower_lip_y - upper_lip_y, 0),
    )

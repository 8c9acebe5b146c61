"""Combines both stages' outputs, the head pose and the neighbouring faces into calibrated probabilities."""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from albumd.resources import get_model_path
from albumd.vision.arrays import Array
from albumd.vision.expression import compute_smile_score, measure_mouth_shape
from albumd.vision.eyes.first_stage import EyePrediction, compute_logit
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.weights import read_weights

CALIBRATION_FILE = "eye_calibration.npz"
STATES = ("open", "down", "closed")
# A head that is rolled further than this is no more likely to be lying down.
MAX_ROLL_DEGREES = 60
# A face whose width differs by more than this ratio is in front of or behind another, not beside it.
MAX_NEIGHBOUR_WIDTH_RATIO = 2


class Calibration(NamedTuple):
    """Two multinomial logistic regressions. Each has a row per class, whose last element is the bias."""

    state_weights: Array
    """For STATES."""
    cause_weights: Array
    """For `second_stage.CLOSED_CLASSES`, given that the eyes are closed."""


class CalibrationFeatures(NamedTuple):
    """The inputs of the regressions, scaled to similar ranges."""

    state: list[float]
    cause: list[float]
    hidden_logit: float


def is_touching_neighbour(mesh: FaceMesh, meshes: Iterable[FaceMesh]) -> bool:
    """Return whether another of `meshes` is centred within one face width of `mesh`, as in a kiss or an embrace."""
    return any(
        other is not mesh
        and 1 / MAX_NEIGHBOUR_WIDTH_RATIO < other.width_px / mesh.width_px < MAX_NEIGHBOUR_WIDTH_RATIO
        and math.dist(other.region[:2], mesh.region[:2]) < mesh.width_px
        for other in meshes
    )


def compute_features(logits: Array, prior: EyePrediction, mesh: FaceMesh, is_touching: bool) -> CalibrationFeatures:
    """Return the features of a face from its second-stage `logits`, first-stage `prior` and `is_touching_neighbour`."""
    open_logit, down_logit, hidden_logit, blink_logit, asleep_logit, intended_logit = logits.tolist()
    closed_logit = float(np.logaddexp.reduce([blink_logit, asleep_logit, intended_logit]))
    visible_logit = float(np.logaddexp.reduce([open_logit, down_logit, closed_logit]))
    mouth = measure_mouth_shape(mesh)
    roll = min(abs(mesh.roll_degrees), MAX_ROLL_DEGREES) / 15
    pose = [mesh.pitch_degrees / 10, abs(mesh.yaw_degrees) / 10, roll]
    expression = [2 * compute_smile_score(mouth), 4 * mouth.opening_height]
    first_stage = compute_logit(prior.closed_probability) / 2
    return CalibrationFeatures(
        state=[closed_logit - open_logit, down_logit - open_logit, first_stage, *pose],
        cause=[asleep_logit - blink_logit, intended_logit - blink_logit, roll, *expression, 2 * is_touching],
        hidden_logit=(compute_logit(prior.hidden_probability) + hidden_logit - visible_logit) / 2,
    )


def calibrate_prediction(
    features: CalibrationFeatures, prior: EyePrediction, calibration: Calibration
) -> EyePrediction:
    """Return the calibrated prediction for a face with `features` and the first-stage `prior`."""
    state_logits = calibration.state_weights @ [*features.state, 1]
    _, p_down, p_closed = _compute_softmax(state_logits)
    p_blink, *_ = _compute_softmax(calibration.cause_weights @ [*features.cause, 1])
    # Only the first stage scores each eye separately, so it supplies the difference between the eyes.
    asymmetry = (compute_logit(prior.right_closed_probability) - compute_logit(prior.left_closed_probability)) / 2
    eye_logit = state_logits[STATES.index("closed")] - state_logits[STATES.index("open")]
    p_right, p_left = _compute_sigmoid(eye_logit + asymmetry), _compute_sigmoid(eye_logit - asymmetry)
    p_hidden = _compute_sigmoid(features.hidden_logit)
    return EyePrediction(p_closed, p_hidden, p_right, p_left, prior.lid_gap, p_down, p_blink)


@cache
def load_calibration() -> Calibration:
    """Load the calibration from the models directory, once per process."""
    return Calibration(**read_weights(get_model_path(CALIBRATION_FILE)))


def _compute_softmax(logits: Array) -> list[float]:
    return list(np.exp(logits - np.logaddexp.reduce(logits)).tolist())


def _compute_sigmoid(logit: float) -> float:
    return _compute_softmax(np.array([logit, 0]))[0]

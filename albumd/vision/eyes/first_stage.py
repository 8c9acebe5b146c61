"""The first-stage eye classifier, run on every face: a small network whose only input is two aligned eye crops."""

import math
from dataclasses import dataclass

import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import crop_window, standardise_crop
from albumd.vision.faces.eye_windows import make_eye_windows
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.networks import load_network

MODEL_FILE = "eye_network.tflite"
CROP_SIZE_PX = (40, 32)
STATES = ("open", "narrow", "closed", "hidden")
# The network encodes the lid gap as sigmoid((gap - LID_GAP_OFFSET) * LID_GAP_GAIN).
LID_GAP_OFFSET, LID_GAP_GAIN = 0.25, 8


@dataclass(frozen=True)
class EyePrediction:
    """The eye state probabilities and lid gap of one face."""

    closed_probability: float
    """Probability that both eyes are closed."""
    hidden_probability: float
    right_closed_probability: float
    left_closed_probability: float
    lid_gap: float
    """Mean height-to-width ratio of the eye openings: about 0.33 when open and 0.12 when closed."""
    down_probability: float = 0.0
    """Probability of a downward gaze. Only the second stage estimates it."""
    blink_probability: float = 1.0
    """Probability that the eyes, if closed, are blinking. Only the second stage estimates it."""


def preprocess_eye_crops(crops: Array) -> Array:
    """Standardise two vertically stacked uint8 RGB crops, shape (64, 40, 3), to float32, shape (6, 32, 40)."""
    planes = standardise_crop(crops).reshape(2, CROP_SIZE_PX[1], CROP_SIZE_PX[0], 3).transpose(0, 3, 1, 2)
    return planes.reshape(6, CROP_SIZE_PX[1], CROP_SIZE_PX[0])


def predict_eye_state(pixels: Pixels, mesh: FaceMesh) -> EyePrediction:
    """Run the first-stage network on the face `mesh` in `pixels`: RGB, uint8, shape (height, width, 3)."""
    crops = np.vstack([crop_window(pixels, window, CROP_SIZE_PX) for window in make_eye_windows(mesh)])
    probabilities, eye_outputs = (output.tolist() for output in load_network(MODEL_FILE)(preprocess_eye_crops(crops)))
    lid_gap = LID_GAP_OFFSET + (compute_logit(eye_outputs[1]) + compute_logit(eye_outputs[3])) / 2 / LID_GAP_GAIN
    p_closed, p_hidden = probabilities[STATES.index("closed")], probabilities[STATES.index("hidden")]
    return EyePrediction(p_closed, p_hidden, eye_outputs[0], eye_outputs[2], lid_gap)


def compute_logit(probability: float) -> float:
    """Return the log-odds of `probability`, smoothed to be finite at 0 and 1."""
    return math.log((probability + 1e-4) / (1 - probability + 1e-4))

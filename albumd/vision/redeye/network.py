"""A small network that classifies and localises a red pupil in a window around a human eye."""

import math
from typing import NamedTuple

import numpy as np

from albumd.findings import RedEye, RedEyeSource
from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, Pyramid
from albumd.vision.networks import load_network

MODEL_FILE = "red_pupil.tflite"
INPUT_SIZE_PX = (32, 32)
# A window of this many pupil radii includes the iris, the sclera and some skin as a colour reference.
WINDOW_SIDE_RADII = 9
# Until the pupil radius is known, the window size is derived from the eye width.
WINDOW_SIDE_EYE_WIDTHS = 1.2
# Logits exceed 10, where an unscaled sigmoid would saturate at a score of 1.
SCORE_TEMPERATURE = 3


class Pupil(NamedTuple):
    """A candidate pupil, with centre and radius in pixels."""

    x: float
    y: float
    r: float
    logit: float
    """Log-odds that the candidate is a red pupil."""

    def to_red_eye(self, source: RedEyeSource, face_index: int | None = None) -> RedEye:
        """Convert to a `RedEye`, mapping `logit` to a score from 0 to 1."""
        score = 0.5 + 0.5 * math.tanh(self.logit / (2 * SCORE_TEMPERATURE))
        return RedEye(self.x, self.y, self.r, score, source, face_index)


def preprocess_crops(crops: Pixels) -> Array:
    """Normalise exposure but not colour: uint8 RGB `crops`, shape (n, 32, 32, 3), to float32 (n, 3, 32, 32)."""
    planes = crops.transpose(0, 3, 1, 2).astype(np.float32)
    return np.asarray(planes / (planes.mean(axis=(1, 2, 3), keepdims=True) + 20) - 0.85)


def encode_circle(window: CropWindow, x: float, y: float, r: float) -> Array:
    """Return the regression target for a circle: float32 (dx, dy, log radius), in nominal radii of `window`."""
    unit_px = window.width / WINDOW_SIDE_RADII
    offset_px = np.linalg.solve(window.get_affine_matrix(INPUT_SIZE_PX)[:, :2], (x - window.x, y - window.y))
    offset = offset_px * WINDOW_SIDE_RADII / INPUT_SIZE_PX[0]
    return np.array([*offset, math.log(r / unit_px)], np.float32)


def predict_pupil(pyramid: Pyramid, window: CropWindow, is_known_eye: bool) -> Pupil:
    """Return the most probable red pupil in `window` of a uint8 or uint16 RGB image.

    `is_known_eye` means that a face or the user located the eye. Otherwise the stricter logit is returned, which also
    requires the window to clearly show an eye.
    """
    (planes,) = preprocess_crops(pyramid.crop_window(window, INPUT_SIZE_PX)[None])
    red_logit, strict_logit, dx, dy, log_radius = load_network(MODEL_FILE)(planes)[0].tolist()
    logit = red_logit if is_known_eye else strict_logit
    centre, unit_px = (INPUT_SIZE_PX[0] - 1) / 2, INPUT_SIZE_PX[0] / WINDOW_SIDE_RADII
    x, y = (window.get_affine_matrix(INPUT_SIZE_PX) @ (centre + unit_px * dx, centre + unit_px * dy, 1)).tolist()
    return Pupil(x, y, window.width / WINDOW_SIDE_RADII * math.exp(min(max(log_radius, -1.0), 1.0)), logit)


def predict_refined_pupil(
    pyramid: Pyramid, window: CropWindow, early_reject_logit: float, *, is_known_eye: bool
) -> Pupil:
    """Run `predict_pupil`, then average two re-centred predictions unless the logit is below `early_reject_logit`."""
    pupil = predict_pupil(pyramid, window, is_known_eye)
    if pupil.logit < early_reject_logit:
        return pupil
    predictions = []
    for is_mirrored, scale in ((True, 1.1), (False, 0.9)):
        width = scale * WINDOW_SIDE_RADII * pupil.r
        centred_window = CropWindow(pupil.x, pupil.y, width, window.angle_radians, is_mirrored)
        pupil = predict_pupil(pyramid, centred_window, is_known_eye)
        predictions.append(pupil)
    return Pupil(*np.mean(predictions, axis=0).tolist())

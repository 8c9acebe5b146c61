"""The second-stage eye classifier: an ensemble of larger networks, run on faces that the first stage is unsure of."""

import math

import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, crop_window, standardise_crop
from albumd.vision.eyes.first_stage import EyePrediction
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.networks import load_network

MODEL_FILE = "eye_second_stage.tflite"
CLOSED_CLASSES = ("blink", "asleep", "intended")
CLASSES = ("open", "down", "hidden", *CLOSED_CLASSES)
# The input is the eye band above the lower face, which is compressed to half its height.
INPUT_WIDTH_PX, BAND_HEIGHT_PX, LOWER_FACE_HEIGHT_PX = 112, 64, 32
BAND_WIDTH_IOD = 1.75
# About 92% of the faces in family photos are within these first-stage limits and skip the second stage.
MAX_SKIP_CLOSED_PROBABILITY, MAX_SKIP_HIDDEN_PROBABILITY, MIN_SKIP_LID_GAP = 0.03, 0.04, 0.22
MIN_SKIP_HIDDEN_PROBABILITY = 0.95


def is_uncertain(prior: EyePrediction) -> bool:
    """Return whether the first-stage `prior` needs the second stage. Clearly open and clearly occluded eyes do not."""
    max_eye_probability = max(prior.right_closed_probability, prior.left_closed_probability)
    is_narrow = prior.lid_gap < MIN_SKIP_LID_GAP or max_eye_probability > 0.5
    return prior.hidden_probability < MIN_SKIP_HIDDEN_PROBABILITY and (
        is_narrow
        or prior.closed_probability > MAX_SKIP_CLOSED_PROBABILITY
        or prior.hidden_probability > MAX_SKIP_HIDDEN_PROBABILITY
    )


def make_band_window(mesh: FaceMesh) -> CropWindow:
    """Return the window that is centred between the eyes and aligned with them."""
    right, left = mesh.eye_centres
    x, y = (right[0] + left[0]) / 2, (right[1] + left[1]) / 2
    return CropWindow(x, y, BAND_WIDTH_IOD * math.dist(right, left), math.radians(mesh.roll_degrees))


def crop_network_input(pixels: Pixels, band: CropWindow) -> Array:
    """Return the standardised eye `band` of uint8 RGB `pixels` above the lower face: float32, shape (96, 112, 3)."""
    offset, angle = LOWER_FACE_HEIGHT_PX * band.width / INPUT_WIDTH_PX, band.angle_radians
    window = band._replace(x=band.x - math.sin(angle) * offset, y=band.y + math.cos(angle) * offset)
    face = crop_window(pixels, window, (INPUT_WIDTH_PX, BAND_HEIGHT_PX + 2 * LOWER_FACE_HEIGHT_PX))
    eyes, lower_face = face[:BAND_HEIGHT_PX], face[BAND_HEIGHT_PX:]
    return standardise_crop(np.vstack([eyes, lower_face[::2] // 2 + lower_face[1::2] // 2]), eyes)


def predict_member_logits(pixels: Pixels, mesh: FaceMesh) -> Array:
    """Return each ensemble member's logits for CLASSES, averaged over the face and its mirror image."""
    network, face = load_network(MODEL_FILE), crop_network_input(pixels, make_band_window(mesh))
    return np.asarray(np.mean([network(face), network(face[:, ::-1])], axis=0))

"""Verification that a red blob is in an eye, by a greyscale cascade: section 2.1.2 of Zhang et al."""

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.cascade import load_cascade
from albumd.vision.crops import CropWindow, Pyramid

MODEL_FILE = "red_eye_cascade.npz"
WINDOW_SIDE_PX = 20
# Pupil size is a poor predictor of eye size, so the pupil's bounding square is evaluated at each of these scales.
WINDOW_SCALES = (3, 4, 5, 6, 7)


def crop_grey_window(pyramid: Pyramid, window: CropWindow) -> Array:
    """Return `window` of an RGB image as the cascade's input: greyscale, uint8, shape (20, 20)."""
    return cv2.cvtColor(pyramid.crop_window(window, (WINDOW_SIDE_PX, WINDOW_SIDE_PX)), cv2.COLOR_RGB2GRAY)


def compute_eye_confidence(pyramid: Pyramid, x: float, y: float, r: float) -> float:
    """Return the maximum confidence over `WINDOW_SCALES` for the pupil circle, in pixels. At least 0 means an eye."""
    windows = np.stack([crop_grey_window(pyramid, CropWindow(x, y, 2 * r * scale)) for scale in WINDOW_SCALES])
    return float(load_cascade(MODEL_FILE).confidence(windows).max())

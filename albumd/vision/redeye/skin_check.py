"""Verification that a red blob without a detected face is in a real eye, and not in a target, button or logo."""

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.crops import CropWindow, Pyramid

CROP_SIDE_PX, CROP_SIDE_RADII = 48, 16
_DISTANCES = np.hypot(*np.mgrid[:CROP_SIDE_PX, :CROP_SIDE_PX] - (CROP_SIDE_PX - 1) / 2) * CROP_SIDE_RADII / CROP_SIDE_PX
# This annulus, in pupil radii, contains the eyelids, brow, cheek and part of the sclera.
_ANNULUS_MASK = (_DISTANCES > 3.5) & (_DISTANCES < 8)
# These limits accept about 95% and 99%, respectively, of the open eyes in the colour training photos.
MIN_SKIN_FRACTION, MAX_SYMMETRY = 0.5, 0.6
# Maximum offset, in crop pixels, between the centre of symmetry and the centre of the red blob.
MAX_CENTRE_OFFSET_PX = 2


def has_eye_context(pyramid: Pyramid, x: float, y: float, r: float) -> bool:
    """Return whether the pupil circle, in pixels of a uint8 RGB image, has an asymmetric, skin-coloured surround."""
    crop = pyramid.crop_window(CropWindow(x, y, CROP_SIDE_RADII * r), (CROP_SIDE_PX, CROP_SIDE_PX)).astype(np.float32)
    return _measure_skin_fraction(crop) >= MIN_SKIN_FRACTION and _measure_symmetry(crop) <= MAX_SYMMETRY


def _measure_skin_fraction(crop: Array) -> float:
    """Return the fraction of skin pixels in the annulus. Red dominates in all skin tones, but less than in paint."""
    red, green, blue = crop[_ANNULUS_MASK].T
    return float(np.mean((red > 1.04 * green) & (red > blue) & (red < 2.5 * green + 10)))


def _measure_symmetry(crop: Array) -> float:
    """Return the correlation, -1 to 1, of `crop` with its 180° rotation. Printed shapes score high; eyes do not."""
    grey = np.log(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) + 20)
    edges = cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), 3)  # Removes shading.
    edges *= np.clip(_DISTANCES - 1.5, 0, 1).astype(np.float32)  # Excludes the pupil, which is always symmetric.
    margin = 2 * MAX_CENTRE_OFFSET_PX
    rotated_edges = cv2.flip(edges, -1)[margin:-margin, margin:-margin]
    return float(cv2.matchTemplate(edges, rotated_edges, cv2.TM_CCORR_NORMED).max())

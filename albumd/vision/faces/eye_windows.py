"""The crop windows around the eyes of a face."""

import math

from albumd.vision.crops import CropWindow
from albumd.vision.faces.mesh import FaceMesh

# About two eye widths. The unit is the interocular distance (IOD), which a blink does not change.
CROP_WIDTH_IOD = 0.85


def make_eye_windows(mesh: FaceMesh, scale: float = 1.0) -> list[CropWindow]:
    """Return the right and left eye windows, enlarged by `scale`. The left is mirrored to match the right."""
    right, left = mesh.eye_centres
    width, angle = scale * CROP_WIDTH_IOD * math.dist(right, left), math.radians(mesh.roll_degrees)
    return [CropWindow(right[0], right[1], width, angle), CropWindow(left[0], left[1], width, angle, is_mirrored=True)]

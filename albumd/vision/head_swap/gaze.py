"""Full-resolution gaze check, which detects sideways glances that are too small for the scan."""

import numpy as np

from albumd.findings import Landmarks
from albumd.vision.arrays import Pixels
from albumd.vision.faces.iris import detect_eye_contours
from albumd.vision.faces.mesh import fit_mesh_from_landmarks

# For a gaze at the camera: the iris offset against the head's yaw, in eye widths per degree, and its tolerance.
IRIS_OFFSET_PER_YAW_DEGREE, MAX_IRIS_OFFSET_EYE_WIDTHS = 0.005, 0.1


def is_gaze_averted(pixels: Pixels, face: Landmarks) -> bool:
    """Return whether `face` clearly looks to one side of the camera. `pixels` is RGB (h, w, 3), uint8 or uint16."""
    mesh = fit_mesh_from_landmarks(pixels, face)
    x_axis = mesh.eye_corners[1, 1] - mesh.eye_corners[0, 0]
    offsets = [
        (eye.iris_centre - eye.lower_lid[[0, -1]].mean(axis=0)) / eye.width_px
        for eye in detect_eye_contours(pixels, mesh)
    ]
    offset = np.mean(offsets, axis=0) @ x_axis / np.linalg.norm(x_axis)
    return bool(abs(offset + IRIS_OFFSET_PER_YAW_DEGREE * mesh.yaw_degrees) > MAX_IRIS_OFFSET_EYE_WIDTHS)

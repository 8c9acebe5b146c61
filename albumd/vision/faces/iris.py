"""Eyelid and iris landmarks from Google's iris model, which is more accurate than the face mesh."""

from dataclasses import dataclass

import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import crop_window, make_window_between
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.networks import load_network

INPUT_SIZE_PX = (64, 64)
CROP_SIZE_EYE_WIDTHS = 2.3


@dataclass(frozen=True, eq=False)
class EyeContour:
    """The eyelids and iris of one eye, in image pixels."""

    lower_lid: Array
    """Shape (9, 2), from the outer corner to the inner corner."""
    upper_lid: Array
    """Shape (9, 2), from the outer corner to the inner corner."""
    iris_centre: Array
    iris_radius_px: float

    @property
    def width_px(self) -> float:
        """The distance between the eye corners."""
        return float(np.linalg.norm(self.lower_lid[-1] - self.lower_lid[0]))

    @property
    def lid_gap(self) -> float:
        """The height-to-width ratio of the eye opening."""
        return float(np.linalg.norm(self.upper_lid[3:6] - self.lower_lid[3:6], axis=1).mean() / self.width_px)


def detect_eye_contour(pixels: Pixels, mesh: FaceMesh, side: int) -> EyeContour:
    """Locate the right (`side` 0) or left (1) eye in `pixels`: RGB, uint8 or uint16, shape (height, width, 3)."""
    start, end = mesh.eye_corners[side]
    window = make_window_between(start, end, CROP_SIZE_EYE_WIDTHS, is_mirrored=side == 1)
    outputs = load_network("iris.tflite")(crop_window(pixels, window, INPUT_SIZE_PX), 1 / 255)
    lids, iris = (window.to_image_points(output.reshape(-1, 3)[:, :2] - 0.5, INPUT_SIZE_PX) for output in outputs)
    radius = float(np.linalg.norm(iris[1:] - iris[0], axis=1).mean())
    return EyeContour(lids[:9], lids[[0, *range(9, 16), 8]], iris[0], radius)


def detect_eye_contours(pixels: Pixels, mesh: FaceMesh) -> tuple[EyeContour, EyeContour]:
    """Return the (right, left) eye contours; see `detect_eye_contour`."""
    return detect_eye_contour(pixels, mesh, 0), detect_eye_contour(pixels, mesh, 1)

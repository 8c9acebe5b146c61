"""The 468-point face mesh and the head pose derived from it.

Google's full model is used for corrections and uncertain faces. Other faces use a fast model distilled from it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from albumd.findings import Box, Landmarks
from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, Pyramid, compute_brightness_gain, crop_window
from albumd.vision.networks import load_network

MODEL_FILE, INPUT_SIZE_PX = "face_mesh.tflite", (192, 192)
FAST_MODEL_FILE, FAST_INPUT_SIZE_PX = "face_quick_mesh.tflite", (96, 96)
# The model was trained on crops 1.5 times as wide as the face.
CROP_SCALE = 1.5
# Mesh indices, in the field order of `Landmarks`.
LANDMARK_INDICES = [33, 133, 362, 263, 1, 61, 291, 10, 152]
RIGHT_CHEEK_INDEX, LEFT_CHEEK_INDEX, FOREHEAD_INDEX, CHIN_INDEX, NOSE_TIP_INDEX = 234, 454, 10, 152, 1

FaceRegion = tuple[float, float, float, float]
"""A face-aligned square: centre x, centre y and side in pixels, and clockwise rotation in radians."""


@dataclass(frozen=True, eq=False)
class FaceMesh:
    """The 3-D landmarks of one face."""

    points: Array
    """Shape (468, 3), in pixels and in MediaPipe's order. The z coordinate increases away from the camera."""
    logit: float
    """The model's log-odds that the crop contains a face."""

    @cached_property
    def box(self) -> Box:
        """The axis-aligned bounding box of the points."""
        xs, ys, _ = self.points.T
        left, top = float(xs.min()), float(ys.min())
        return Box(left, top, float(xs.max()) - left, float(ys.max()) - top)

    @cached_property
    def region(self) -> FaceRegion:
        """The bounding square of the points, aligned with the eyes."""
        angle = math.radians(self.roll_degrees)
        cos, sin = math.cos(angle), math.sin(angle)
        aligned_points = np.array([[cos, sin, 0], [-sin, cos, 0]], self.points.dtype) @ self.points.T
        (left, top), (right, bottom) = aligned_points.min(axis=1).tolist(), aligned_points.max(axis=1).tolist()
        centre_x, centre_y = (left + right) / 2, (top + bottom) / 2
        return cos * centre_x - sin * centre_y, sin * centre_x + cos * centre_y, max(right - left, bottom - top), angle

    def get_point(self, index: int) -> list[float]:
        """Return point `index` as [x, y, z]. Python floats are several times faster than a 3-element array."""
        return list(self.points[index].tolist())

    @property
    def landmarks(self) -> Landmarks:
        """The subset of the points that is stored in the index."""
        return Landmarks(*((x, y) for x, y, _ in map(self.get_point, LANDMARK_INDICES)))

    @cached_property
    def eye_corners(self) -> Array:
        """The eye corners, shape (2, 2, 2): right eye first, corners from left to right in an upright image, (x, y)."""
        return self.points.take(LANDMARK_INDICES[:4], axis=0)[:, :2].reshape(2, 2, 2)

    @cached_property
    def eye_centres(self) -> list[list[float]]:
        """The [x, y, z] centres of the right and left eyes, in pixels."""
        corners = list(map(self.get_point, LANDMARK_INDICES[:4]))
        return [[(a + b) / 2 for a, b in zip(*eye, strict=True)] for eye in (corners[:2], corners[2:])]

    @cached_property
    def width_px(self) -> float:
        """The 3-D distance between the cheeks, which is independent of head pose."""
        return math.hypot(*self._compute_vector(RIGHT_CHEEK_INDEX, LEFT_CHEEK_INDEX))

    @cached_property
    def yaw_degrees(self) -> float:
        """The yaw; positive when the face is turned towards the right of the image."""
        return _compute_tilt(*self._compute_vector(RIGHT_CHEEK_INDEX, LEFT_CHEEK_INDEX))

    @cached_property
    def pitch_degrees(self) -> float:
        """The pitch; positive when the face is tilted up."""
        return _compute_tilt(*self._compute_vector(CHIN_INDEX, FOREHEAD_INDEX))

    @cached_property
    def roll_degrees(self) -> float:
        """The roll; positive when the face is rotated clockwise."""
        dx, dy, _ = self._compute_vector(LANDMARK_INDICES[0], LANDMARK_INDICES[3])
        return math.degrees(math.atan2(dy, dx))

    def _compute_vector(self, start: int, end: int) -> list[float]:
        return [b - a for a, b in zip(self.get_point(start), self.get_point(end), strict=True)]


def _compute_tilt(dx: float, dy: float, dz: float) -> float:
    """Return the angle in degrees between a vector and the image plane; positive is away from the camera."""
    return math.degrees(math.atan2(dz, math.hypot(dx, dy)))


def fit_mesh(pixels: Pixels, x: float, y: float, size: float, angle: float) -> FaceMesh:
    """Fit the full mesh to the face in the given approximate `FaceRegion`. `pixels` is uint8 or uint16 RGB."""
    window = CropWindow(x, y, CROP_SCALE * size, angle)
    return _predict_mesh(MODEL_FILE, crop_window(pixels, window, INPUT_SIZE_PX), window)


def fit_fast_mesh(pyramid: Pyramid, x: float, y: float, size: float, angle: float) -> FaceMesh:
    """Fit the distilled mesh, which takes under half the time of `fit_mesh` and is slightly less accurate."""
    window = CropWindow(x, y, CROP_SCALE * size, angle)
    return _predict_mesh(FAST_MODEL_FILE, pyramid.crop_window(window, FAST_INPUT_SIZE_PX), window)


def brighten_crop(crop: Pixels) -> Pixels:
    """Apply `compute_brightness_gain` to a uint8 RGB `crop`, preserving its shape and dtype."""
    return cv2.convertScaleAbs(crop, alpha=gain) if (gain := compute_brightness_gain(crop)) > 1 else crop


def _predict_mesh(model_filename: str, crop: Pixels, window: CropWindow) -> FaceMesh:
    output, logit = load_network(model_filename)(brighten_crop(crop), 1 / 255)
    # The model's origin is the corner of the crop, whereas that of `CropWindow` is the centre of the first pixel.
    (a, b, x), (c, d, y) = window.get_affine_matrix(crop.shape[:2]).tolist()
    matrix = [[a, b, 0, x - (a + b) / 2], [c, d, 0, y - (c + d) / 2], [0, 0, window.width / len(crop), 0]]
    return FaceMesh(cv2.transform(output.reshape(1, -1, 3), np.array(matrix))[0], logit.item())


def refine_mesh(pixels: Pixels, mesh: FaceMesh) -> FaceMesh:
    """Fit the full mesh to `mesh.region` of uint8 or uint16 RGB `pixels`."""
    return fit_mesh(pixels, *mesh.region)


def fit_mesh_from_landmarks(pixels: Pixels, landmarks: Landmarks) -> FaceMesh:
    """Refit the full mesh from stored `landmarks`, given in the coordinates of uint8 or uint16 RGB `pixels`."""
    x, y = np.add(landmarks.forehead, landmarks.chin) / 2
    dx, dy = np.subtract(landmarks.left_eye_outer, landmarks.right_eye_outer)
    size = max(math.dist(landmarks.forehead, landmarks.chin), 1.0)
    return refine_mesh(pixels, fit_mesh(pixels, x, y, size, math.atan2(dy, dx)))

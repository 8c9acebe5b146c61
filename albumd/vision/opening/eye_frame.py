"""A coordinate frame for one eye that is comparable between faces.

In eye units, the origin is midway between the corners, `u` points outwards (-0.5 at the inner corner, 0.5 at the outer)
and `v` points down the face. Left and right eyes therefore have the same coordinates.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import halve_image
from albumd.vision.faces.mesh import LANDMARK_INDICES, FaceMesh
from albumd.vision.filters import blur_image, convert_to_float
from albumd.vision.geometry import transform_points_float32

# Eye width as a fraction of the interocular distance, which is a much more stable measurement than the width.
EYE_WIDTH_IOD = 0.44
# Mean downward shift of the mesh when an eye closes, over the training pairs. The mesh follows the lashes.
CLOSED_OFFSET_EYE_UNITS = 0.06


@dataclass(frozen=True, eq=False)
class EyeFrame:
    """The position, scale and orientation of one eye in an image."""

    eye_to_image: Array
    """The affine transform (2, 3) from eye units to pixels."""

    @property
    def unit_px(self) -> float:
        """Pixels per eye unit, measured along `v`, which yaw does not foreshorten."""
        return float(np.linalg.norm(self.eye_to_image[:, 1]))

    def apply_transform(self, matrix: Array) -> EyeFrame:
        """Return the frame whose point p is this frame's point `matrix` @ p, for an affine `matrix` (2, 3)."""
        return EyeFrame(self.eye_to_image @ np.vstack([matrix, [0, 0, 1]]))

    def shift_origin(self, du: float, dv: float) -> EyeFrame:
        """Return this frame with its origin moved `du` outwards and `dv` down, in eye units."""
        return self.apply_transform(np.array([[1, 0, du], [0, 1, dv]]))

    def to_image_points(self, unit_points: Array) -> Array:
        """Convert `unit_points` (..., 2) from eye units to float32 pixel coordinates."""
        return transform_points_float32(unit_points, self.eye_to_image)

    def to_eye_units(self, points: Array) -> Array:
        """Convert `points` (..., 2 or 3) from pixel coordinates to float32 eye units (..., 2)."""
        return transform_points_float32(points[..., :2], cv2.invertAffineTransform(self.eye_to_image))

    def is_inside(self, pixels: Pixels) -> bool:
        """Return whether the whole eye, including its lids, is within the bounds of `pixels`."""
        corners = self.to_image_points(make_unit_grid(0.6, 0.4, 0.4, 5))
        return bool(np.all((corners >= 0) & (corners < pixels.shape[1::-1])))

    def to_crop_frame(self, left: int, top: int) -> EyeFrame:
        """Return this frame in the coordinates of a crop whose first pixel is (`left`, `top`)."""
        return EyeFrame(self.eye_to_image - np.array([[0, 0, left], [0, 0, top]]))

    def halve_scale(self) -> EyeFrame:
        """Return this frame in the coordinates of the image at half resolution."""
        return EyeFrame((self.eye_to_image - np.array([[0, 0, 0.5]])) / 2)

    def sample_image(self, pixels: Pixels, unit_points: Array, samples_per_unit: float) -> Array:
        """Sample `pixels` at `unit_points` (h, w, 2), a grid with `samples_per_unit` points per eye unit.

        Returns float32 (h, w) with the channels of `pixels`. Integer input is scaled to 0 to 1. The image is low-pass
        filtered before it is downsampled.
        """
        points = self.to_image_points(unit_points)
        downscale_factor = self.unit_px / samples_per_unit
        x, y, width, height = cv2.boundingRect(points.reshape(-1, 2))
        margin, image_size = 2 + round(downscale_factor), np.array(pixels.shape[1::-1])
        left, top = np.clip((x - margin, y - margin), 0, image_size - 1)
        right, bottom = np.clip((x + width + margin, y + height + margin), 1, image_size)
        crop = pixels[top:bottom, left:right]
        if downscale_factor > 4 and min(crop.shape[:2]) > 1:
            frame = self.to_crop_frame(left, top).halve_scale()
            return frame.sample_image(halve_image(crop), unit_points, samples_per_unit)
        blurred = blur_image(convert_to_float(crop), 0.35 * math.sqrt(max(downscale_factor**2 - 1, 0)))
        map_x, map_y = points[..., 0] - float(left), points[..., 1] - float(top)
        return cv2.remap(blurred, map_x, map_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def compute_eye_frames(mesh: FaceMesh) -> tuple[EyeFrame, EyeFrame]:
    """Return the frames of the right and left eye at their positions in `mesh`."""
    outer, inner = mesh.points[LANDMARK_INDICES[:4]].astype(float)[[[0, 3], [1, 2]]]
    centres = (outer + inner) / 2
    interocular = centres[1] - centres[0]
    x_axis = interocular[:2] / np.linalg.norm(interocular[:2])
    y_axis = np.array([-x_axis[1], x_axis[0]]) * EYE_WIDTH_IOD * np.linalg.norm(interocular)
    # The foreshortening of each eye is taken from its own corners.
    spans = outer - inner
    mean_width = EYE_WIDTH_IOD * np.linalg.norm(interocular)
    widths = mean_width * np.abs(spans[:, :2] @ x_axis) / np.linalg.norm(spans, axis=1).mean()
    right, left = (
        EyeFrame(np.column_stack([sign * width * x_axis, y_axis, centre[:2]]))
        for sign, width, centre in zip((-1, 1), widths, centres, strict=True)
    )
    return right, left


def compute_closed_eye_frames(mesh: FaceMesh) -> tuple[EyeFrame, EyeFrame]:
    """Return the frames that the closed right and left eye of `mesh` would have if open."""
    right, left = compute_eye_frames(mesh)
    return right.shift_origin(0, -CLOSED_OFFSET_EYE_UNITS), left.shift_origin(0, -CLOSED_OFFSET_EYE_UNITS)


def make_unit_grid(radius_x: float, radius_top: float, radius_bottom: float, samples_per_unit: int) -> Array:
    """Return a float32 grid (h, w, 2) in eye units, with `samples_per_unit` points per unit.

    `u` spans -`radius_x` to `radius_x`, and `v` spans -`radius_top` to `radius_bottom`.
    """
    u = np.arange(-round(radius_x * samples_per_unit), round(radius_x * samples_per_unit) + 1) / samples_per_unit
    v = np.arange(-round(radius_top * samples_per_unit), round(radius_bottom * samples_per_unit) + 1) / samples_per_unit
    return np.dstack(np.meshgrid(u, v)).astype(np.float32)


def make_grid_frame(grid: Array, samples_per_unit: int) -> EyeFrame:
    """Return the eye frame of an image that was sampled on `grid`, a result of `make_unit_grid`."""
    return EyeFrame(samples_per_unit * np.column_stack([np.eye(2), -grid[0, 0]]))


def compute_ellipse_distance(unit_points: Array, radius_x: float, radius_top: float, radius_bottom: float) -> Array:
    """Return the normalised distance of `unit_points` (..., 2) from the eye centre, as float32 (...).

    It is 1 on the ellipse with the given radii in eye units, lower inside it and higher outside.
    """
    u, v = unit_points[..., 0], unit_points[..., 1]
    return np.asarray(np.sqrt((u / radius_x) ** 2 + np.maximum(-v / radius_top, v / radius_bottom) ** 2), np.float32)

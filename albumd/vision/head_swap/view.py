"""A fixed-size crop of a head and shoulders, with person segmentation."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from albumd.findings import Box
from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import compute_brightness_gain, halve_image
from albumd.vision.filters import convert_to_float
from albumd.vision.geometry import get_scale_factor, make_scale_matrix, make_translation_matrix, transform_points
from albumd.vision.networks import load_network

# A view is square, at the segmentation network's input size. Its face has a fixed size and centre.
VIEW_SIDE_PX, FACE_SIZE_PX = 256, 48
FACE_CENTRE_PX = np.array([127.5, 115.5])
PIXEL_GRID = np.dstack(np.meshgrid(np.arange(VIEW_SIDE_PX), np.arange(VIEW_SIDE_PX))).astype(np.float32)
# The person probability at the outer edge of a person's outline.
OUTLINE_PROBABILITY = 0.3
# A larger roll is attributed to a rotated image, not to a tilted head.
MAX_HEAD_TILT_DEGREES = 60
# The image is halved until the remaining downscale is at most this, to avoid aliasing.
MAX_WARP_DOWNSCALE_FACTOR = 1.5


class Head(NamedTuple):
    """A face's centre and longer box side in pixels, and the clockwise rotation of the body."""

    x: float
    y: float
    size: float
    angle_radians: float = 0.0

    @classmethod
    def from_box(cls, box: Box, roll_degrees: float = 0.0) -> Head:
        """Build a head from a face's `box`. The body's angle ignores head tilt, but follows a rotated scan."""
        quarter_turns = round(roll_degrees / 90) if abs(roll_degrees) > MAX_HEAD_TILT_DEGREES else 0
        return cls(box.x + box.w / 2, box.y + box.h / 2, max(box.w, box.h), quarter_turns * math.pi / 2)

    @property
    def view_to_image(self) -> Array:
        """The transform (3, 3) from this head's view to its image."""
        cos, sin = (
            self.size / FACE_SIZE_PX * value for value in (math.cos(self.angle_radians), math.sin(self.angle_radians))
        )
        rotation = np.array([[cos, -sin], [sin, cos]])
        return np.vstack([np.column_stack([rotation, (self.x, self.y) - rotation @ FACE_CENTRE_PX]), [0, 0, 1]])

    def apply_transform(self, matrix: Array) -> Head:
        """Return this head transformed by the similarity `matrix` (3, 3)."""
        x, y = transform_points(np.array([self.x, self.y]), matrix).tolist()
        return Head(
            x, y, self.size * get_scale_factor(matrix), self.angle_radians + math.atan2(matrix[1, 0], matrix[0, 0])
        )

    def compute_ellipse_distance(self, radius_x: float, radius_y: float, offset_y: float = 0.0) -> Array:
        """Return the normalised distance (h, w) of each view pixel from this head, which is in view coordinates.

        It is 0 at `offset_y` below the centre, and 1 on the ellipse with the given radii. Arguments are in face sizes.
        """
        x, y = (PIXEL_GRID[..., 0] - self.x) / self.size, (PIXEL_GRID[..., 1] - self.y) / self.size - offset_y
        return cv2.magnitude(x / radius_x, y / radius_y)


CANONICAL_HEAD = Head(FACE_CENTRE_PX[0], FACE_CENTRE_PX[1], FACE_SIZE_PX)
"""The head on which a view is centred, in view coordinates."""
SKIN_MASK = CANONICAL_HEAD.compute_ellipse_distance(0.28, 0.36) < 1
CHEST_MASK = (CANONICAL_HEAD.compute_ellipse_distance(1.3, 0.65, 1.15) < 1) & (
    CANONICAL_HEAD.compute_ellipse_distance(0.6, 0.7) > 1
)
CONTEXT_MASK = CANONICAL_HEAD.compute_ellipse_distance(1.6, 1.5) < 1


@dataclass(frozen=True, eq=False)
class HeadView:
    """A square view of an image around one head. Its arrays have `VIEW_SIDE_PX` rows and columns."""

    pixels: Pixels
    """The whole image, RGB (h, w, 3), uint8 or uint16."""
    view_to_image: Array
    """The affine transform (3, 3) from view pixels to image pixels."""

    @cached_property
    def image(self) -> Array:
        """The resampled view, float32 RGB from 0 to 1."""
        corners = transform_points(
            PIXEL_GRID[:: VIEW_SIDE_PX - 1, :: VIEW_SIDE_PX - 1].reshape(4, 2), self.view_to_image
        )
        max_point = np.subtract(self.pixels.shape[1::-1], 1)
        (left, top), (right, bottom) = (
            np.clip(corner, 0, max_point).astype(int) for corner in (corners.min(0), corners.max(0))
        )
        crop = self.pixels[top : bottom + 1, left : right + 1]
        matrix = make_translation_matrix(-left, -top) @ self.view_to_image
        while get_scale_factor(matrix) > MAX_WARP_DOWNSCALE_FACTOR and min(crop.shape[:2]) >= 2:
            crop, matrix = halve_image(crop), make_scale_matrix(0.5) @ matrix
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return convert_to_float(
            cv2.warpAffine(crop, matrix[:2], (VIEW_SIDE_PX, VIEW_SIDE_PX), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        )

    @cached_property
    def valid_mask(self) -> Array:
        """A boolean mask of the view pixels that are inside the image."""
        height, width = self.pixels.shape[:2]
        points = cv2.transform(PIXEL_GRID, self.view_to_image[:2])
        return cv2.inRange(points, (-0.5, -0.5), (width - 0.5, height - 0.5)) > 0

    @cached_property
    def person_mask(self) -> Array:
        """The person probability, from 0 to 1, including neighbours."""
        return segment_people(self.image)

    @cached_property
    def background_mask(self) -> Array:
        """A boolean mask of the valid pixels that are at a margin from all people."""
        return ~dilate_mask(self.person_mask > 0.2, 3) & self.valid_mask

    @cached_property
    def refined_person_mask(self) -> Array:
        """`person_mask` plus a zoomed segmentation, which adds hair, a cheek in profile and rims of glasses."""
        origin = FACE_CENTRE_PX - (VIEW_SIDE_PX / 4, VIEW_SIDE_PX / 4)
        zoom_matrix = make_translation_matrix(*origin) @ make_scale_matrix(0.5)
        zoom_mask = cv2.warpAffine(
            self.apply_transform(zoom_matrix).person_mask, zoom_matrix[:2], (VIEW_SIDE_PX, VIEW_SIDE_PX)
        )
        return np.maximum(self.person_mask, zoom_mask)

    def apply_transform(self, matrix: Array) -> HeadView:
        """Return the view whose point p is this view's point `matrix` @ p, for an affine `matrix` (3, 3)."""
        return HeadView(self.pixels, self.view_to_image @ matrix)

    def project_head(self, head: Head) -> Head:
        """Convert `head` from image coordinates to view coordinates."""
        return head.apply_transform(np.linalg.inv(self.view_to_image))


def segment_people(image: Array) -> Array:
    """Return the person probability (h, w) for `image`, a view in float32 RGB from 0 to 1."""
    gain = compute_brightness_gain(cv2.convertScaleAbs(image, alpha=255))
    return load_network("face_silhouette.tflite")(np.minimum(image * gain, 1))[0][..., 0]


def compute_distance_map(mask: Array) -> Array:
    """Return each pixel's distance in pixels from the boolean `mask` (h, w), as float32, at most `VIEW_SIDE_PX`."""
    return np.minimum(cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3), VIEW_SIDE_PX)


def dilate_mask(mask: Array, radius_px: float) -> Array:
    """Dilate the boolean `mask` (h, w) by `radius_px`."""
    return compute_distance_map(mask) <= radius_px


def halve_as_float(array: Array) -> Array:
    """Convert a mask or map to float32 and halve its resolution."""
    return halve_image(array.astype(np.float32))

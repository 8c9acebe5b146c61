"""Eye state by Liu and Ai's method: an eye is open if its half of the two-eye region has an open-eye detection.

Searching a region instead of classifying one patch tolerates inaccurate eye corners.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from albumd.findings import CLOSED_SCORE_THRESHOLD
from albumd.vision.arrays import Array, Pixels
from albumd.vision.cascade import Cascade, load_cascade, sliding_windows
from albumd.vision.crops import CropWindow, crop_window, make_window_between
from albumd.vision.faces.mesh import FaceMesh

SMALL_WINDOW_PX, LARGE_WINDOW_PX = 16, 24
# IOD is the interocular distance, between the eye centres. An eye is about 0.45 IOD wide, so a window has a margin.
WINDOW_WIDTH_IOD = 0.6
# Maximum offset of a window from the estimated eye centre: up to the bridge of the nose, and below the brow.
MAX_OFFSET_X_IOD, MAX_OFFSET_Y_IOD = 0.25, 0.16
SEARCH_SCALES = (0.87, 1.0, 1.15)
# Confidence per logit. It scales the scores only; the decision boundary stays at `CLOSED_SCORE_THRESHOLD`.
CONFIDENCE_SCALE = 2.0


def get_model_filename(size: int) -> str:
    """Return the filename of the open-eye cascade for windows of `size` pixels."""
    return f"open_eye_cascade_{size}.npz"


def make_eye_window(corners: Array, side: int) -> CropWindow:
    """Return the window of the right (`side` 0) or left (1) eye. The left is mirrored so both share one detector."""
    centres = corners.mean(axis=1)
    window = make_window_between(centres[0], centres[1], WINDOW_WIDTH_IOD)
    x, y = centres[side].tolist()
    return CropWindow(x, y, window.width, window.angle_radians, is_mirrored=side == 1)


def extract_search_windows(grey: Array, eye_window: CropWindow, size: int) -> Array:
    """Return the search windows around `eye_window` at all `SEARCH_SCALES`: uint8, shape (n, size, size)."""
    margin_x, margin_y = (round(size * offset / WINDOW_WIDTH_IOD) for offset in (MAX_OFFSET_X_IOD, MAX_OFFSET_Y_IOD))
    shape = size + 2 * margin_x, size + 2 * margin_y
    regions = (eye_window._replace(width=eye_window.width * scale * shape[0] / size) for scale in SEARCH_SCALES)
    windows = [sliding_windows(crop_window(grey, region, shape), size) for region in regions]
    return np.concatenate(windows).reshape(-1, size, size)


@dataclass(frozen=True)
class OpenEyeSearchResult:
    """The maximum confidences of the (right, left) eyes for each cascade size. A value of at least 0 means open."""

    confidences_by_size: Mapping[int, Array]
    window_width_px: float
    """Width of a search window in the source image."""

    @property
    def nearest_scale_confidences(self) -> Array:
        """The confidences, shape (2,), of the cascade whose size is nearest to `window_width_px`."""
        return self.confidences_by_size[
            min(self.confidences_by_size, key=lambda size: abs(size - self.window_width_px))
        ]

    @property
    def mean_confidences(self) -> Array:
        """The mean confidences over all cascades, shape (2,)."""
        return np.asarray(np.mean(list(self.confidences_by_size.values()), axis=0))


def search_open_eyes(grey: Array, corners: Array, cascades: list[Cascade]) -> OpenEyeSearchResult:
    """Run `cascades` on the 2-D uint8 image `grey` around `corners`, laid out as `FaceMesh.eye_corners`."""
    eyes = [make_eye_window(corners, side) for side in (0, 1)]
    confidences_by_size = {
        cascade.size: np.array(
            [cascade.confidence(extract_search_windows(grey, eye, cascade.size)).max() for eye in eyes]
        )
        for cascade in cascades
    }
    return OpenEyeSearchResult(confidences_by_size, eyes[0].width)


def crop_grey_eye_region(pixels: Pixels, corners: Array) -> tuple[Array, Array]:
    """Return the search region of RGB `pixels` in greyscale, and `corners`, shape (2, 2, 2), relative to it."""
    points = corners.reshape(4, 2)
    margin = make_eye_window(corners, 0).width * 2
    max_xy = np.subtract(pixels.shape[1::-1], 1)
    left, top = np.clip(points.min(axis=0) - margin, 0, max_xy).astype(int)
    right, bottom = np.clip(points.max(axis=0) + margin, 0, max_xy).astype(int) + 1
    return cv2.cvtColor(pixels[top:bottom, left:right], cv2.COLOR_RGB2GRAY), corners - (left, top)


def load_open_eye_cascades() -> list[Cascade]:
    """Load the open-eye cascades for the small and the large window size."""
    return [load_cascade(get_model_filename(size)) for size in (SMALL_WINDOW_PX, LARGE_WINDOW_PX)]


def compute_cascade_closed_scores(pixels: Pixels, mesh: FaceMesh) -> tuple[float, float]:
    """Return the (right, left) closed scores, 0 to 1, from the mean confidence of both cascades on uint8 RGB."""
    result = search_open_eyes(*crop_grey_eye_region(pixels, mesh.eye_corners), load_open_eye_cascades())
    odds = (1 - CLOSED_SCORE_THRESHOLD) / CLOSED_SCORE_THRESHOLD
    right, left = (1 / (1 + odds * math.exp(confidence / CONFIDENCE_SCALE)) for confidence in result.mean_confidences)
    return right, left

"""Sharpness and exposure scores for faces and whole images. docs/choosing.md explains the scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from albumd.vision import shake
from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, Pyramid, crop_window, halve_image
from albumd.vision.faces.mesh import CHIN_INDEX, FOREHEAD_INDEX, NOSE_TIP_INDEX, FaceMesh

# Sharpness is measured as if the whole photo were displayed with this long side.
DISPLAY_LONG_SIDE_PX = 1024
# Sharpness is the ratio of edge energy after a fine blur, which removes noise, to that after a coarse blur.
FINE_SIGMA_PX, COARSE_SIGMA_PX = 0.7, 2.0
# The log ratio that scores 0.63. An eye in focus has softer edges than the most detailed tiles of an image.
EYE_LOG_SCALE, TILE_LOG_SCALE = 0.63, 0.74
# Half-width and half-height of the eye patch in face widths, and their limits in display pixels.
EYE_RADII_FACE_WIDTHS, MIN_PATCH_RADIUS_PX, MAX_PATCH_RADII_PX = (0.2, 0.15), 8, (40, 28)
# Image sharpness is the maximum over this many most detailed tiles. The side is in pixels at 1/4 of the display size.
TILE_COUNT, TILE_SIDE_PX = 4, 8
# Minimum width of a main face, relative to the widest face and to the image's long side.
MIN_MAIN_FACE_RATIO, MIN_SUBJECT_FRACTION = 0.7, 0.025
# A face with a larger yaw is a subject only if its width is at least this fraction of the image's long side.
MAX_SUBJECT_YAW_DEGREES, MIN_CLOSE_UP_FRACTION = 35, 0.08

# `FaceQuality` is measured on a fixed-size patch at the centre of the face.
PATCH_SIDE_PX = 48
PATCH_SIDE_FACE_HEIGHTS = 0.7
EDGE_SIGMA_PX = 1.5
# The fine-to-coarse edge ratio of a fully blurred patch, and the excess over it that scores 0.63.
MIN_EDGE_RATIO, EDGE_RATIO_SCALE = 1.1, 0.45
# Exposure is measured on the highlights, which depend much less on skin tone than the mean does.
HIGHLIGHT_FRACTION = 0.03
HIGHLIGHT_SCALE_LEVELS = 70
MIN_CLIPPED_LEVEL = 225
_CLIPPING_WEIGHTS = np.clip((np.arange(256) - MIN_CLIPPED_LEVEL) / (255 - MIN_CLIPPED_LEVEL), 0, 1)
# A white sky or page is not overexposure, so the penalty starts only when the clipped fraction exceeds the minimum.
MIN_OVEREXPOSED_FRACTION, MAX_OVEREXPOSED_FRACTION = 0.6, 0.95


@dataclass(frozen=True)
class FaceQuality:
    """Coarse sharpness and exposure scores of one face, from 0 to 1."""

    sharpness: float
    """Sharpness at 48 pixels: whether features are resolved at all. `measure_eye_sharpness` is much stricter."""
    exposure: float
    highlight_level: float
    """Grey level, 0 to 255, of the brightest part of the face."""


def measure_quality(pixels: Pixels, mesh: FaceMesh) -> FaceQuality:
    """Measure the face `mesh` in `pixels`: RGB, uint8 or uint16, shape (height, width, 3)."""
    height = math.dist(mesh.get_point(FOREHEAD_INDEX), mesh.get_point(CHIN_INDEX))
    coordinates = zip(*mesh.eye_centres, mesh.get_point(NOSE_TIP_INDEX), strict=True)
    x, y, _ = ((right + left) / 4 + nose / 2 for right, left, nose in coordinates)
    window = CropWindow(x, y, PATCH_SIDE_FACE_HEIGHTS * height, math.radians(mesh.roll_degrees))
    crop = crop_window(pixels, window, (2 * PATCH_SIDE_PX, 2 * PATCH_SIDE_PX))
    patch = halve_image(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY))
    highlight_level, clipped_fraction = _measure_highlights(patch)
    exposure = _score_brightness(highlight_level) * (1 - clipped_fraction) ** 2
    return FaceQuality(_score_patch_sharpness(patch.astype(np.float32)), exposure, highlight_level)


def compute_clarity(sharpness: float, exposure: float, mesh: FaceMesh) -> float:
    """Combine `sharpness`, `exposure` and head pose into a score from 0 to 1 that ignores eye state."""
    frontality = math.cos(math.radians(mesh.yaw_degrees)) * math.cos(math.radians(mesh.pitch_degrees))
    return math.sqrt(sharpness * exposure) * (0.5 + 0.5 * frontality)


def measure_eye_sharpness(pyramid: Pyramid, mesh: FaceMesh) -> float:
    """Return the sharpness, 0 to 1, of the sharper eye in a uint8 RGB image; the other may be out of focus."""
    view = _DisplayView(pyramid)
    scale = 0.5**view.level
    radius_x, radius_y = (
        min(max(fraction * scale * mesh.width_px, MIN_PATCH_RADIUS_PX * view.scale), max_radius * view.scale)
        for fraction, max_radius in zip(EYE_RADII_FACE_WIDTHS, MAX_PATCH_RADII_PX, strict=True)
    )
    log_ratio = max(view.measure_log_ratio(scale * x, scale * y, radius_x, radius_y) for x, y, _ in mesh.eye_centres)
    return _score_log_ratio(log_ratio, EYE_LOG_SCALE)


def measure_image_steadiness(pyramid: Pyramid) -> float:
    """Return the upper bound, 0 to 1, that camera shake puts on every sharpness score of a uint8 RGB image."""
    view = _DisplayView(pyramid)
    side_px, size = round(shake.TILE_SIDE_PX * view.scale), (shake.TILE_SIDE_PX, shake.TILE_SIDE_PX)
    if min(view.pixels.shape[:2]) < side_px:
        return 1.0
    centres, _ = view.find_detailed_tiles(shake.TILE_COUNT, is_local_maximum_required=True)
    corners = np.clip(centres - side_px / 2, 0, np.subtract(view.pixels.shape[1::-1], side_px)).astype(int)
    patches = (view.pixels[top : top + side_px, left : left + side_px] for left, top in corners.tolist())
    tiles = [
        cv2.resize(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA) for patch in patches
    ]
    return shake.measure_steadiness(np.array(tiles, np.float32)) if tiles else 1.0


def score_image_quality(
    pyramid: Pyramid, meshes: Sequence[FaceMesh], sharpnesses: Sequence[float], exposures: Sequence[float]
) -> tuple[float, float]:
    """Return the sharpness and exposure, 0 to 1, of a uint8 RGB image, given the scores of each of `meshes`.

    The result is the minimum over the main faces that face the camera, or else the maximum over close-up main faces.
    Bystanders and a blurred background are ignored. If there is no such face, the whole image is measured.
    """
    long_side = max(pyramid.pixels.shape)
    max_width = max((mesh.width_px for mesh in meshes), default=0)
    min_width = max(MIN_MAIN_FACE_RATIO * max_width, MIN_SUBJECT_FRACTION * long_side)
    main_indices = [i for i, mesh in enumerate(meshes) if mesh.width_px >= min_width]
    if frontal_indices := [i for i in main_indices if abs(meshes[i].yaw_degrees) < MAX_SUBJECT_YAW_DEGREES]:
        return min(sharpnesses[i] for i in frontal_indices), min(exposures[i] for i in frontal_indices)
    if close_up_indices := [i for i in main_indices if meshes[i].width_px >= MIN_CLOSE_UP_FRACTION * long_side]:
        return max(sharpnesses[i] for i in close_up_indices), max(exposures[i] for i in close_up_indices)
    return measure_image_sharpness(pyramid), measure_image_exposure(pyramid)


def measure_image_sharpness(pyramid: Pyramid) -> float:
    """Return the sharpness, 0 to 1, of the sharpest region of a uint8 RGB image."""
    view = _DisplayView(pyramid)
    centres, side_px = view.find_detailed_tiles(TILE_COUNT)
    radius = max(0.6 * side_px, MIN_PATCH_RADIUS_PX)
    log_ratio = max((view.measure_log_ratio(x, y, radius, radius) for x, y in centres.tolist()), default=0)
    return _score_log_ratio(log_ratio, TILE_LOG_SCALE)


def measure_image_exposure(pyramid: Pyramid) -> float:
    """Return the exposure score of a uint8 RGB image: 1 if well exposed, 0 if black or fully overexposed."""
    highlight_level, clipped_fraction = _measure_highlights(_make_grey_thumbnail(pyramid)[::2, ::2])
    headroom = (MAX_OVEREXPOSED_FRACTION - clipped_fraction) / (MAX_OVEREXPOSED_FRACTION - MIN_OVEREXPOSED_FRACTION)
    return _score_brightness(highlight_level) * min(max(headroom, 0), 1)


class _DisplayView:
    """The smallest pyramid level of about the display size or more. A smaller image is not upscaled."""

    def __init__(self, pyramid: Pyramid) -> None:
        self._pyramid = pyramid
        self.level = pyramid.select_level(max(pyramid.pixels.shape) / (0.95 * DISPLAY_LONG_SIDE_PX))
        self.pixels = pyramid.get_level(self.level)
        self.scale = max(max(self.pixels.shape) / DISPLAY_LONG_SIDE_PX, 1)

    def find_detailed_tiles(self, tile_count: int, *, is_local_maximum_required: bool = False) -> tuple[Array, float]:
        """Return the centres (n, 2) of the `tile_count` or fewer most detailed tiles, and the side, in view pixels."""
        grey = _make_grey_thumbnail(self._pyramid)
        side_px = TILE_SIDE_PX * self.pixels.shape[0] / grey.shape[0]
        rows, columns = (length // TILE_SIDE_PX for length in grey.shape)
        if not rows or not columns:
            return np.empty((0, 2)), side_px
        edges = cv2.convertScaleAbs(cv2.Laplacian(grey[: rows * TILE_SIDE_PX, : columns * TILE_SIDE_PX], cv2.CV_16S))
        detail = cv2.resize(edges.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)
        if is_local_maximum_required:
            detail = detail * (detail == cv2.dilate(detail, np.ones((3, 3), np.uint8)))
        indices = np.argsort(detail, axis=None)[-tile_count:]
        return (np.column_stack([indices % columns, indices // columns]) + 0.5) * side_px, side_px

    def measure_log_ratio(self, x: float, y: float, radius_x: float, radius_y: float) -> float:
        """Return the log loss of edge energy under blur of the patch at (`x`, `y`), which is high for a sharp patch."""
        edges = (y - radius_y, y + radius_y, x - radius_x, x + radius_x)
        top, bottom, left, right = (max(round(edge), 0) for edge in edges)
        patch = self.pixels[top:bottom, left:right]
        if min(patch.shape[:2]) < MIN_PATCH_RADIUS_PX:
            return 0.0
        grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY).astype(np.float32)
        fine_energy = _measure_edge_energy(grey, FINE_SIGMA_PX * self.scale)
        coarse_energy = _measure_edge_energy(grey, COARSE_SIGMA_PX * self.scale)
        return max(math.log(fine_energy / coarse_energy), 0)


def _score_log_ratio(log_ratio: float, scale: float) -> float:
    return 1 - math.exp(-((log_ratio / scale) ** 2))


def _measure_edge_energy(grey: Array, sigma: float) -> float:
    """Return the RMS of the squared gradients, in which a few strong edges outweigh noise."""
    size = 2 * math.ceil(2.5 * sigma) + 1
    interior = cv2.GaussianBlur(grey, (size, size), sigma)[2:-2, 2:-2]
    diagonal, antidiagonal = interior[1:, 1:] - interior[:-1, :-1], interior[1:, :-1] - interior[:-1, 1:]
    return cv2.norm(diagonal * diagonal + antidiagonal * antidiagonal) / math.sqrt(diagonal.size) + 0.5


def _make_grey_thumbnail(pyramid: Pyramid) -> Pixels:
    level = pyramid.select_level(max(pyramid.pixels.shape) / (0.95 * DISPLAY_LONG_SIDE_PX / 4))
    return cv2.cvtColor(pyramid.get_level(level), cv2.COLOR_RGB2GRAY)


def _measure_highlights(grey: Pixels) -> tuple[float, float]:
    """Return the grey level of the highlights and the fraction of clipped pixels."""
    histogram = np.bincount(grey.ravel(), minlength=256) / grey.size
    return float(np.searchsorted(np.cumsum(histogram), 1 - HIGHLIGHT_FRACTION)), float(histogram @ _CLIPPING_WEIGHTS)


def _score_brightness(highlight_level: float) -> float:
    return 1 - math.exp(-((highlight_level / HIGHLIGHT_SCALE_LEVELS) ** 1.5))


def _score_patch_sharpness(patch: Array) -> float:
    coarse_strength = _measure_edge_strength(cv2.GaussianBlur(patch, (0, 0), EDGE_SIGMA_PX))
    excess_ratio = max(_measure_edge_strength(patch) / (coarse_strength + 1e-6) - MIN_EDGE_RATIO, 0)
    return 1 - math.exp(-excess_ratio / EDGE_RATIO_SCALE)


def _measure_edge_strength(patch: Array) -> float:
    interior = patch[2:-2, 2:-2]
    return math.hypot(cv2.norm(interior[1:], interior[:-1]), cv2.norm(interior[:, 1:], interior[:, :-1]))

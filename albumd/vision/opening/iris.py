"""Measurement, estimation and replacement of iris colour.

A shape is (12, 2) in eye units, as defined in `shape`. A relative colour is (3,) in log levels minus the skin's.
"""

from collections.abc import Sequence

import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.faces.iris import detect_eye_contour
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.filters import apply_smoothstep, convert_to_grey, convert_to_log
from albumd.vision.opening.eye_frame import EYE_WIDTH_IOD, EyeFrame, compute_eye_frames, make_unit_grid
from albumd.vision.opening.model import EXEMPLAR_FRAME, EXEMPLAR_GRID
from albumd.vision.opening.prediction import TEXTURE_FRAME, OpenEyePrediction, extract_eye_context
from albumd.vision.opening.shape import MEAN_SHAPE, compute_eye_shape, make_eyeball_mask

# The lower half of the iris ring, in iris radii. It excludes the pupil, the upper lid's shadow and the catch-light.
_RING_POINTS = np.array(
    [[(r * np.cos(a), r * np.sin(a)) for a in np.linspace(0, np.pi, 12)] for r in (0.5, 0.6, 0.7)], np.float32
)
# Red minus green, relative to the skin. Red-eye from a flash exceeds this, and no iris does.
MAX_IRIS_LOG_REDNESS = 0.3
# Converts the predicted iris colour, which blur has mixed with the sclera, to brown.
_BROWN_LOG_DARKENING, _BROWN_LOG_TINT = 0.08, np.array([-0.02, 0.01, 0.01])
# How much lighter an iris is than the lashes, and how much dark lashes may darken it.
_IRIS_LASH_LOG_OFFSET, MAX_IRIS_LOG_DARKENING = 0.1, 0.5
# The colour spread, in log levels, over which an image goes from monochrome to full colour.
COLOUR_SPREAD_RANGE = (0.008, 0.03)


def _get_iris_circle(shape: Array) -> tuple[Array, float]:
    """Return the iris centre and radius in eye units. Its lower edge approximately meets the lower lid."""
    radius = float(shape[4, 0] - shape[2, 0]) / 2
    return np.array([shape[3, 0], shape[8, 1] - 0.9 * radius], np.float32), radius


def measure_iris_colour(image: Array, frame: EyeFrame, shape: Array) -> Array:
    """Return the mean iris colour (3,) in `image` (h, w, 3). Integer input is scaled to 0 to 1."""
    centre, radius = _get_iris_circle(shape)
    ring = frame.sample_image(image, centre + radius * _RING_POINTS, 40).reshape(-1, 3)
    # Use the darker half of the samples, since reflections and blur from the sclera only lighten an iris.
    return np.asarray(ring[convert_to_grey(ring).argsort()[: len(ring) // 2]].mean(axis=0))


def measure_colourfulness(pixels: Pixels, right_eye: EyeFrame) -> float:
    """Return 0 for a monochrome or sepia face, whose colours are collinear, rising to 1 for full colour."""
    face_grid = make_unit_grid(1.6, 1, 3, 6) - np.array([0.5 / EYE_WIDTH_IOD, 0], np.float32)
    colours = convert_to_log(right_eye.sample_image(pixels, face_grid, 6)).reshape(-1, 3)
    colour_spread = np.linalg.svd(colours - colours.mean(axis=0), compute_uv=False)[1] / np.sqrt(len(colours))
    return float(apply_smoothstep(colour_spread, *COLOUR_SPREAD_RANGE))


def make_iris_mask(unit_points: Array, shape: Array) -> Array:
    """Return a soft float32 mask (h, w) that is 1 where `unit_points` (h, w, 2) are on the visible iris."""
    centre, radius = _get_iris_circle(shape)
    disc_mask = apply_smoothstep(np.linalg.norm(unit_points - centre, axis=2) / radius, 1.08, 0.85)
    return np.asarray(disc_mask * make_eyeball_mask(unit_points, shape, 0.04))


def measure_shape_and_iris(pixels: Pixels, mesh: FaceMesh) -> tuple[Array, Array | None]:
    """Return the mean shape of both open eyes, and the relative iris colour, which is independent of illumination.

    The colour is None if `pixels` has red-eye or is monochrome.
    """
    frames = compute_eye_frames(mesh)
    shapes = [compute_eye_shape(detect_eye_contour(pixels, mesh, side), frame) for side, frame in enumerate(frames)]
    colours = [
        convert_to_log(measure_iris_colour(pixels, frame, shapes[side]))
        - extract_eye_context(pixels, mesh, frame, side).skin_log_colour
        for side, frame in enumerate(frames)
    ]
    red, green, _ = colour = np.mean(colours, axis=0)
    is_reliable = red - green <= MAX_IRIS_LOG_REDNESS and measure_colourfulness(pixels, frames[0]) > 0
    return np.mean(shapes, axis=0), np.asarray(colour) if is_reliable else None


def estimate_iris_colour(predictions: Sequence[OpenEyePrediction], lash_level: float) -> Array:
    """Return a muted brown, as a relative colour, for an unknown iris. The predicted mean colour looks artificial.

    `lash_level` is the log level of the lashes. Dark lashes in a high-contrast photo imply a dark iris.
    """
    colour = np.mean([measure_iris_colour(eye.texture, TEXTURE_FRAME, MEAN_SHAPE) for eye in predictions], axis=0)
    lash_estimate = lash_level - np.mean([eye.skin_log_colour for eye in predictions]) + _IRIS_LASH_LOG_OFFSET
    level = colour.mean() - _BROWN_LOG_DARKENING
    level = np.clip(lash_estimate, level - MAX_IRIS_LOG_DARKENING, level)
    return np.asarray(level + colour - colour.mean() + _BROWN_LOG_TINT, np.float32)


def equalise_iris_hues(iris_colour: Array, predictions: Sequence[OpenEyePrediction]) -> Array:
    """Return `iris_colour` relative to each eye's skin, (2, 3), such that the irises differ only in lightness."""
    hues = np.array([eye.skin_log_colour - convert_to_grey(eye.skin_log_colour) for eye in predictions])
    return np.asarray(iris_colour + hues.mean(axis=0) - hues)


def recolour_iris(eye: Array, shape: Array, colour: Array) -> Array:
    """Give the iris of `eye` the relative `colour`, preserving the pupil and the catch-light.

    `eye` and the result are float32 (h, w, 3) on `EXEMPLAR_GRID`, in log levels minus the skin's.
    """
    centre, radius = _get_iris_circle(shape)
    distance = np.linalg.norm(EXEMPLAR_GRID - centre, axis=2) / radius
    old_colour = measure_iris_colour(eye, EXEMPLAR_FRAME, shape)
    iris_mask = make_iris_mask(EXEMPLAR_GRID, shape) * apply_smoothstep(eye.mean(axis=2) - old_colour.mean(), 1.2, 0.6)
    # The pupil is darkened with the iris, but is never lightened or tinted.
    darkening = min(float(np.mean(colour - old_colour)), 0)
    ring_mask = apply_smoothstep(distance, 0.2, 0.48) * apply_smoothstep(distance, 1.0, 0.8)
    offset = darkening + ring_mask[..., None] * (colour - old_colour - darkening)
    return np.asarray(eye + iris_mask[..., None] * offset, np.float32)

"""Removal of the studio's flash highlights and shadow tint from a synthetic eye.

Images are float RGB (h, w, 3), from 0 to 1.
"""

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import apply_smoothstep, blur_image, convert_from_log, convert_to_grey, convert_to_log
from albumd.vision.opening.eye_frame import compute_ellipse_distance, make_grid_frame, make_unit_grid
from albumd.vision.opening.patch import EyePatch
from albumd.vision.opening.pca import JointPca
from albumd.vision.opening.shape import make_eyeball_mask

# The search radius for original skin that is as bright as a highlight on the new lid.
HIGHLIGHT_RADIUS_EYE_UNITS = 0.2
# An iris has its own hue, so it receives only this fraction of the shadow tint.
IRIS_TINT_FRACTION = 0.4
# Tones are sampled and corrected on this coarse grid.
TONE_SAMPLES_PER_UNIT = 14
TONE_GRID = make_unit_grid(0.65, 0.4, 0.4, TONE_SAMPLES_PER_UNIT)
_CORRECTION_WEIGHT = apply_smoothstep(compute_ellipse_distance(TONE_GRID, 0.68, 0.42, 0.42), 1, 0.7)[..., None]


def match_highlights_and_shadows(eye: Array, patch: EyePatch, shape: Array) -> Array:
    """Match the lid highlights and shadow hue of `eye` to `patch`, on whose grid it has `shape` (12, 2)."""
    original, rendering = convert_to_log(patch.image), convert_to_log(eye)
    eyeball_mask = make_eyeball_mask(patch.unit_grid, shape, 0.04)
    distance = compute_ellipse_distance(patch.unit_grid, 0.7, 0.42, 0.42)
    excess = _measure_highlight_excess(convert_to_grey(rendering), convert_to_grey(original), patch.frame.unit_px)
    rendering -= ((1 - eyeball_mask) * excess)[..., None]
    lid_mask = (distance < 1) & (eyeball_mask == 0)
    luma = convert_to_grey(rendering)
    darkness = np.minimum(luma - np.median(luma[lid_mask]), 0) * (1 - (1 - IRIS_TINT_FRACTION) * eyeball_mask)
    tint = _fit_chroma_slope(original[distance < 1]) - _fit_chroma_slope(rendering[lid_mask])
    return convert_from_log(rendering + darkness[..., None] * tint)


def extract_tone_features(open_eye: Array, closed_eye: Array) -> Array:
    """Return the tone PCA's input vector for the rendered `open_eye` and the `closed_eye`, both on `TONE_GRID`."""
    return np.asarray(
        (convert_to_log(np.array([open_eye, closed_eye])) - convert_to_log(closed_eye).mean(axis=(0, 1))).ravel()
    )


def predict_tone_gain(eye: Array, patch: EyePatch, tone_pca: JointPca, colourfulness: float) -> Array:
    """Predict the gain (h, w, 3) for `eye` on the grid of `patch`, from the errors on the training pairs."""
    open_eye, closed_eye = (
        patch.frame.sample_image(image, TONE_GRID, TONE_SAMPLES_PER_UNIT) for image in (eye, patch.image)
    )
    log_gain = _CORRECTION_WEIGHT * tone_pca.predict_unknown(extract_tone_features(open_eye, closed_eye)).reshape(
        open_eye.shape
    )
    luma = convert_to_grey(log_gain)[..., None]
    gain = np.exp(luma + colourfulness * (log_gain - luma))
    return make_grid_frame(TONE_GRID, TONE_SAMPLES_PER_UNIT).sample_image(gain, patch.unit_grid, TONE_SAMPLES_PER_UNIT)


def _measure_highlight_excess(rendering: Array, original: Array, unit_px: float) -> Array:
    """Return how much brighter `rendering` is than the local maximum of `original`, in log levels."""
    kernel_side = 2 * round(HIGHLIGHT_RADIUS_EYE_UNITS * unit_px) + 1
    local_max = cv2.dilate(blur_image(original, 0.04 * unit_px), np.ones((kernel_side, kernel_side), np.uint8))
    return np.asarray(np.maximum(rendering - blur_image(local_max, 0.1 * unit_px), 0))


def _fit_chroma_slope(colours: Array) -> Array:
    """Return each channel's deviation from grey per log level of luma, for the log `colours` (n, 3)."""
    luma = convert_to_grey(colours) - convert_to_grey(colours).mean()
    return np.asarray(luma @ (colours - convert_to_grey(colours)[:, None]) / (luma @ luma + 1e-3 * len(luma)))

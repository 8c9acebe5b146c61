"""Rendering of one synthetic eye: an exemplar's detail with the target photo's tones.

Intermediate images are in log levels minus the skin colour.
"""

from dataclasses import dataclass

import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import (
    apply_smoothstep,
    blur_image,
    blur_masked,
    convert_from_log,
    convert_to_float,
    convert_to_grey,
    convert_to_log,
)
from albumd.vision.opening.eye_frame import compute_ellipse_distance
from albumd.vision.opening.iris import recolour_iris
from albumd.vision.opening.lids import LashLine
from albumd.vision.opening.model import EXEMPLAR_FRAME, EXEMPLAR_GRID, EXEMPLAR_SAMPLES_PER_UNIT, EyeExemplars
from albumd.vision.opening.prediction import TEXTURE_FRAME, TEXTURE_GRID, TEXTURE_SAMPLES_PER_UNIT, OpenEyePrediction
from albumd.vision.opening.shape import MEAN_SHAPE, compute_lid_distances, make_eyeball_mask, warp_points

# The blur of a prediction. An exemplar is blurred equally before comparison, to avoid a halo.
PREDICTION_SIGMA_EYE_UNITS = 0.065
# Coarser structure comes from the prediction, and finer structure from the exemplar.
TONE_SIGMA_EYE_UNITS = 0.06
# Exemplars are desaturated, since their illumination and skin colour differ from the photo's.
EXEMPLAR_SATURATION = 0.7
# Closed lashes overlap and are darker than open ones. The conversion was measured on the training pairs.
LASH_LOG_GAIN, LASH_LOG_OFFSET = 0.75, 0.14
_EYE_MASK = compute_ellipse_distance(TEXTURE_GRID, 0.6, 0.36, 0.28) < 1
_SEAM_MASK = (compute_ellipse_distance(TEXTURE_GRID, 0.6, 0.34, 0.36) > 1) & (
    compute_ellipse_distance(TEXTURE_GRID, 0.72, 0.46, 0.48) < 1
)
_HIGHLIGHT_KNEE_LOG_LEVEL = np.log(0.8)
_EYEBALL_MASK = make_eyeball_mask(TEXTURE_GRID, MEAN_SHAPE, 0.05)


@dataclass(frozen=True, eq=False)
class RenderParameters:
    """The properties of the target face that determine the colours of one rendered eye."""

    prediction: OpenEyePrediction
    lash_line: LashLine
    """The person's own lash line, which also indicates the photo's black level."""
    iris_log_colour: Array
    """The iris colour (3,), in log levels minus the skin's."""
    colourfulness: float


def render_eye(exemplars: EyeExemplars, photo_index: int, side: int, parameters: RenderParameters) -> Array:
    """Render one exemplar eye with `parameters`, as float RGB (h, w, 3) on `EXEMPLAR_GRID` with white at 1."""
    shape, prediction = exemplars.shapes[photo_index, side], parameters.prediction
    skin_level = float(convert_to_grey(prediction.skin_log_colour))
    lash_level = LASH_LOG_GAIN * (parameters.lash_line.log_level - skin_level) - LASH_LOG_OFFSET
    target = _scale_saturation(prediction.texture, parameters.colourfulness)
    eye = convert_to_log(convert_to_float(exemplars.decode_eye(photo_index, side))) - exemplars.skins[photo_index, side]
    eye = _scale_saturation(eye, EXEMPLAR_SATURATION * parameters.colourfulness)
    eye *= np.clip(_measure_contrast(target) / _measure_contrast(_convert_to_texture(eye, shape)), 0.8, 1.25)
    # Darken the lashes before tone matching too, so that the predicted lash line is not blurred over the lid.
    eye = _darken_lashes(eye, shape, lash_level)
    eye += _smooth_residual(target - _convert_to_texture(eye, shape), shape)
    eye = _remove_wrinkles(eye, shape, prediction.closed_texture)
    # Lashes and iris are set relative to the photo's black level, so first match the brightness at the seam.
    eye += np.mean(convert_to_grey(prediction.closed_texture - _convert_to_texture(eye, shape))[_SEAM_MASK])
    iris_colour = _scale_saturation(parameters.iris_log_colour, parameters.colourfulness)
    eye = recolour_iris(_darken_lashes(eye, shape, lash_level), shape, iris_colour)
    return convert_from_log(_compress_highlights(eye + prediction.skin_log_colour, shape))


def _compress_highlights(eye: Array, shape: Array) -> Array:
    """Compress highlights on the eyeball as a camera does. A clipped sclera looks flat and artificial."""
    excess = np.maximum(convert_to_grey(eye) - _HIGHLIGHT_KNEE_LOG_LEVEL, 0) * make_eyeball_mask(
        EXEMPLAR_GRID, shape, 0.03
    )
    return np.asarray(eye - 0.7 * excess[..., None])


def _scale_saturation(log_image: Array, factor: float) -> Array:
    luma = convert_to_grey(log_image)[..., None]
    return np.asarray(luma + factor * (log_image - luma))


def _measure_contrast(texture: Array) -> float:
    luma = convert_to_grey(texture)
    return float(np.std((luma - blur_image(luma, 0.2 * TEXTURE_SAMPLES_PER_UNIT))[_EYE_MASK]))


def _convert_to_texture(eye: Array, shape: Array) -> Array:
    blurred = np.log(blur_image(np.exp(eye), PREDICTION_SIGMA_EYE_UNITS * EXEMPLAR_SAMPLES_PER_UNIT))
    return EXEMPLAR_FRAME.sample_image(blurred, warp_points(TEXTURE_GRID, MEAN_SHAPE, shape), EXEMPLAR_SAMPLES_PER_UNIT)


def _smooth_residual(residual: Array, shape: Array) -> Array:
    """Smooth `residual` separately for the eyeball and the lids, so that skin colour does not tint the sclera."""
    grid = warp_points(EXEMPLAR_GRID, shape, MEAN_SHAPE)
    sigma = TONE_SIGMA_EYE_UNITS * TEXTURE_SAMPLES_PER_UNIT
    eyeball, lids = (
        TEXTURE_FRAME.sample_image(blur_masked(residual, mask, sigma), grid, EXEMPLAR_SAMPLES_PER_UNIT)
        for mask in (_EYEBALL_MASK, 1 - _EYEBALL_MASK)
    )
    return np.asarray(lids + (eyeball - lids) * make_eyeball_mask(EXEMPLAR_GRID, shape, 0.05)[..., None])


def _remove_wrinkles(eye: Array, shape: Array, closed_texture: Array) -> Array:
    """Smooth the exemplar's eye bags and creases, which make a face look older, especially a child's."""
    upper_distance, lower_distance = compute_lid_distances(EXEMPLAR_GRID, shape)
    blurred = blur_masked(eye, apply_smoothstep(lower_distance, 0.1, 0.25), 0.13 * EXEMPLAR_SAMPLES_PER_UNIT)
    # Closed lashes darken the prediction below the eye, so take the brightness from the cheek further down.
    cheek_mask = apply_smoothstep(TEXTURE_GRID[..., 1], 0.36, 0.46)
    cheek = blur_masked(convert_to_grey(closed_texture), cheek_mask, 0.15 * TEXTURE_SAMPLES_PER_UNIT)
    cheek = TEXTURE_FRAME.sample_image(cheek, EXEMPLAR_GRID, EXEMPLAR_SAMPLES_PER_UNIT)
    blurred += np.clip(cheek - convert_to_grey(blurred) - 0.04, 0, 0.25)[..., None]
    eye = eye + 0.7 * apply_smoothstep(lower_distance, 0.05, 0.15)[..., None] * (blurred - eye)
    lid_mask = apply_smoothstep(upper_distance, -0.04, -0.09)
    return np.asarray(
        eye + 0.35 * lid_mask[..., None] * (blur_masked(eye, lid_mask, 0.06 * EXEMPLAR_SAMPLES_PER_UNIT) - eye)
    )


def _darken_lashes(eye: Array, shape: Array, lash_level: float) -> Array:
    """Darken the upper lash line and its shadow on the eyeball to `lash_level`. Studio light weakens both."""
    lid_distance, _ = compute_lid_distances(EXEMPLAR_GRID, shape)
    u = EXEMPLAR_GRID[..., 0]
    taper = apply_smoothstep(u - shape[0, 0], 0.02, 0.35) * apply_smoothstep(u - shape[-1, 0], 0.06, -0.16)
    luma = convert_to_grey(eye)
    source_level = float(np.quantile(luma[(np.abs(lid_distance + 0.015) < 0.05) & (taper > 0.6)], 0.35))
    # Weighting by the exemplar's own darkness preserves the lash texture and avoids a solid line.
    line_mask = taper * apply_smoothstep(lid_distance, -0.1, -0.03) * apply_smoothstep(lid_distance, 0.11, 0.0)
    weight = line_mask * np.clip(luma / min(source_level, -0.2), 0.2, 1)
    return np.asarray(eye + (np.clip(lash_level - source_level, -0.6, 0) * weight)[..., None], np.float32)

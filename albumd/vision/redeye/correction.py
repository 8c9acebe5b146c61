"""Correction of red pupils to a dark, neutral colour.

The first step is the adaptive brightness and contrast adjustment of Zhang, Sun, Li and Zhang, section 2.3. On its own
it leaves a grey-brown pupil, a dull catch-light and a red ring. The pupil is therefore darkened to the eye's black
level, the catch-light is restored, and the red halo is removed from the iris.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from albumd.findings import RedEye
from albumd.vision.arrays import Array, Pixels
from albumd.vision.redeye.pairs import is_pupil_pair
from albumd.vision.redeye.patch import PupilPatch, compute_red_excess
from albumd.vision.redeye.segmentation import PupilMask, segment_pupil

# Only pixels within MAX_EDIT_RADII * r + EDIT_MARGIN_PX of the reported pupil centre are modified.
MAX_EDIT_RADII, EDIT_MARGIN_PX = 1.55, 2.0
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
# Constants from the paper.
FACTOR_GAIN, BRIGHTNESS_GAIN, CONTRAST_FACTOR, MIN_RED_FRACTION = 3.2, 0.4, -0.10, 0.35
# The black level is slightly below that of the lashes (the darkest pixels in the patch), and never zero.
LASH_PERCENTILE, BLACK_TO_LASH_RATIO, BLACK_RANGE_LEVELS = 4, 0.7, (12, 42)
# Prevents an unnaturally dark pupil in a faded or overexposed image.
MIN_BLACK_TO_LASH_RATIO = 0.5
# Minimum green level of a full catch-light above the red pupil. A smaller excess is treated as a partial one.
MIN_CATCH_LIGHT_LEVELS = 70


def correct_red_eyes(pixels: Pixels, red_eyes: Sequence[RedEye]) -> list[RedEye]:
    """Correct `red_eyes` in place and return those that were red; the others are not modified.

    `pixels` is RGB, uint8 or uint16, shape (height, width, 3).
    """
    black_levels = {eye: _measure_black(patch) for eye in red_eyes if (patch := _extract_patch(pixels, eye)).is_red}
    for eye, eye_level in black_levels.items():
        black_level = min([eye_level, *(level for other, level in black_levels.items() if _is_same_face(eye, other))])
        if (patch := _extract_patch(pixels, eye)).is_red:  # An overlapping correction may have fixed it.
            _correct_pupil(patch, black_level)
    return list(black_levels)


def _extract_patch(pixels: Pixels, eye: RedEye) -> PupilPatch:
    return PupilPatch.from_circle(pixels, eye.x, eye.y, eye.r)


def _is_same_face(eye: RedEye, other: RedEye) -> bool:
    if eye.face_index is None or other.face_index is None:
        return is_pupil_pair(eye, other)
    return eye.face_index == other.face_index


def _measure_black(patch: PupilPatch) -> float:
    luma = patch.colours @ LUMA_WEIGHTS
    lash_level = np.percentile(luma, LASH_PERCENTILE)
    level = max(np.clip(BLACK_TO_LASH_RATIO * lash_level, *BLACK_RANGE_LEVELS), MIN_BLACK_TO_LASH_RATIO * lash_level)
    return float(min(level, 0.7 * np.median(luma[patch.red_core_mask])))


def _correct_pupil(patch: PupilPatch, black_level: float) -> None:
    pupil_mask = segment_pupil(patch)
    iris = _remove_halo(patch, pupil_mask)
    pupil = _render_pupil(patch, pupil_mask, black_level)
    result = iris + (pupil[..., None] - iris) * pupil_mask.alpha[..., None]
    edit_mask = patch.compute_distance_map(patch.x, patch.y) <= MAX_EDIT_RADII * patch.r + EDIT_MARGIN_PX
    patch.pixels[edit_mask] = np.rint(np.clip(result[edit_mask], 0, 255) * patch.bit_depth_scale)


def adjust_brightness_contrast(colours: Array, mask: Array) -> Array:
    """Reduce red and contrast, and raise green and blue, by an amount that depends on the redness within `mask`.

    `colours` and the result are float RGB, 0 to 255, shape (height, width, 3). `mask` is bool, shape (height, width).
    """
    samples = colours[mask]
    red_samples = samples[samples[:, 0] > MIN_RED_FRACTION * samples.sum(axis=1)]
    red, green, blue = red_samples.sum(axis=0) / max(len(red_samples), 1)
    factor = np.clip((red - max(green, blue)) / 255 * FACTOR_GAIN, -1, 1)
    shifted_rgb = np.clip(colours + np.float32(BRIGHTNESS_GAIN * 255 * factor * np.array([-1, 1 / 3, 1 / 3])), 0, 255)
    return np.asarray(np.clip(shifted_rgb + (shifted_rgb - (samples @ LUMA_WEIGHTS).mean()) * CONTRAST_FACTOR, 0, 255))


def _render_pupil(patch: PupilPatch, pupil_mask: PupilMask, black_level: float) -> Array:
    """Return the corrected grey level that each pixel would have as part of the pupil."""
    red_mask = patch.red_core_mask
    shading = adjust_brightness_contrast(patch.colours, red_mask) @ LUMA_WEIGHTS + 1
    shading_gain = np.minimum(shading / np.median(shading[red_mask]), 1.5)
    base_level = np.minimum(black_level * shading_gain, patch.colours @ LUMA_WEIGHTS)
    # The retina reflects almost no green, so green above the pupil's median is a corneal reflection.
    green = patch.colours[..., 1]
    samples = patch.colours[(pupil_mask.alpha > 0.5) | patch.core_mask]
    peak_red, peak_green, _ = samples[samples[:, 1].argmax()].tolist()
    median_green = float(np.median(green[red_mask]))
    green_range = max(peak_green - median_green, MIN_CATCH_LIGHT_LEVELS)
    catch_light = np.clip((green - median_green) / green_range, 0, 1) ** 1.5
    # The red reflection tints a catch-light pink. Green alone would give a dull grey, so part of the red is kept.
    peak_level = min(max(median_green + green_range, (peak_red + peak_green) / 2), 255)
    return np.asarray(base_level + (np.maximum(green, peak_level) - base_level) * catch_light)


def _remove_halo(patch: PupilPatch, pupil_mask: PupilMask) -> Array:
    """Remove the red that lens blur and JPEG spread over the iris, measured against pixels farther out."""
    colours, distance = patch.colours, patch.compute_distance_map(pupil_mask.x, pupil_mask.y)
    outer_radius = 1.45 * pupil_mask.r + 2
    dx, dy = patch.compute_offsets(pupil_mask.x, pupil_mask.y)
    radial_scale = outer_radius / np.maximum(distance, 0.1)
    kernel_size = 2 * round(pupil_mask.r / 4) + 1
    red_excess = compute_red_excess(colours)
    outer_excess = cv2.remap(
        cv2.blur(red_excess, (kernel_size, kernel_size)),
        pupil_mask.x + dx * radial_scale,
        pupil_mask.y + dy * radial_scale,
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    falloff = np.clip(2 * (outer_radius - distance) / (outer_radius - pupil_mask.r), 0, 1)
    baseline = np.maximum(outer_excess, 0)
    difference = red_excess - baseline
    halo = np.maximum(difference, 0) * falloff
    pupil_colour = np.median(colours[patch.red_core_mask], axis=0)
    tint = np.maximum(pupil_colour - pupil_colour[1], 0)
    return np.asarray(colours - halo[..., None] * tint / max(tint.sum(), 1))

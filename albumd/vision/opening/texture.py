"""Measurement of sharpness and noise around an eye, and matching of a new eye to them.

Images are float RGB (h, w, 3), from 0 to 1.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import blur_image, blur_masked, convert_to_grey, convert_to_log
from albumd.vision.opening.eye_frame import compute_ellipse_distance
from albumd.vision.opening.patch import EyePatch, extract_patch

# Relative to the target face. Few training pairs are below both limits; about a third are after a motion blur of a
# quarter of an eye width.
MIN_EDGE_SHARPNESS_RATIO, MIN_LID_SHARPNESS_RATIO = 0.93, 0.75
# Part of the measured noise is pores and brow hairs, which an eye does not have.
NOISE_MATCH_FRACTION = 0.85
# Noise is measured on the cheek, within this radius.
NOISE_SAMPLE_RADIUS_PX = 64
_DIRECTIONS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1)], np.float32)
_SKIN_SAMPLE_POINTS = np.array(
    [(-0.3, 0.6), (0.1, 0.45), (0.5, 0.55), (0.0, 0.8), (0.4, 0.8), (0.0, -0.15), (-0.9, 0.0)], np.float32
)


def estimate_blur_sigma(image: Array, patch: EyePatch, mask: Array) -> float:
    """Estimate the blur of the strongest edges of `image`, in pixels of the grid of `patch`.

    `mask` is boolean, on the grid of `patch.downscaled_patch`. Further blurring reduces the gradient of a sharp edge
    more than that of a soft one. Noise is too weak to affect the estimate.
    """
    unit_px = patch.downscaled_patch.frame.unit_px
    fine_sigma = max(0.6, unit_px / 90)
    coarse_sigma = fine_sigma + max(1.0, unit_px / 45)
    luma = convert_to_grey(patch.downscale_image(image))
    fine_gradient, coarse_gradient = (
        np.hypot(*np.gradient(blur_image(luma, sigma)))[mask] for sigma in (fine_sigma, coarse_sigma)
    )
    edge_mask = fine_gradient >= np.quantile(fine_gradient, 0.97)
    ratio = max(float(np.median(fine_gradient[edge_mask] / (coarse_gradient[edge_mask] + 1e-6))), 1.02)
    return math.sqrt(max((coarse_sigma**2 - ratio * fine_sigma**2) / (ratio - 1), 0.25)) * patch.frame.unit_px / unit_px


def is_donor_blurred(eyes: Sequence[Array], patches: Sequence[EyePatch]) -> bool:
    """Return whether the donor `eyes` have more motion blur or defocus than the target `patches`.

    Motion blur preserves edges parallel to it, so each direction is compared separately. Both the skin and the lid
    measurement must fail, since a change of expression can affect either one.
    """
    ratios = [
        _measure_edges(patch.downscale_image(eye), patch.downscaled_patch)
        / _measure_edges(patch.downscaled_patch.image, patch.downscaled_patch)
        for eye, patch in zip(eyes, patches, strict=True)
    ]
    *direction_ratios, lid_ratio = np.mean(ratios, axis=0)
    return bool(min(direction_ratios) < MIN_EDGE_SHARPNESS_RATIO and lid_ratio < MIN_LID_SHARPNESS_RATIO)


def _measure_edges(image: Array, patch: EyePatch) -> Array:
    """Return the sharpness of brow and skin edges in four directions, followed by the lid edge strength."""
    unit_px, luma = patch.frame.unit_px, convert_to_log(convert_to_grey(image))
    fine_sigma, coarse_sigma = max(0.8, unit_px / 40), max(2, unit_px / 13)
    # Exclude the eye from the blur, since its edges differ between open and closed.
    skin_weight = patch.skin_mask.astype(np.float32)
    gradients = (_compute_gradients(blur_masked(luma, skin_weight, sigma)) for sigma in (fine_sigma, coarse_sigma))
    fine_norms, coarse_norms = (np.linalg.norm(field[patch.skin_mask] @ _DIRECTIONS.T, axis=0) for field in gradients)
    v_axis = patch.frame.eye_to_image[::-1, 1] / unit_px
    lid_mask = compute_ellipse_distance(patch.unit_grid, 0.55, 0.3, 0.3) < 1
    lid_gradient = np.quantile(np.abs(_compute_gradients(blur_image(luma, fine_sigma))[lid_mask] @ v_axis), 0.9)
    return np.asarray(np.append(fine_norms / (coarse_norms + 1e-6), lid_gradient) + 1e-6)


def _compute_gradients(luma: Array) -> Array:
    return np.dstack([*np.gradient(luma)])


def match_sharpness(
    image: Array, source_sigma: float, target_sigma: float, blur_fraction: float, max_amount: float
) -> Array:
    """Blur or sharpen `image` from `source_sigma` towards `target_sigma`, as given by `estimate_blur_sigma`.

    Only `blur_fraction` of the missing blur is added; the rest is attributed to the subject. `max_amount` limits the
    sharpening.
    """
    if target_sigma >= source_sigma:
        return blur_image(image, blur_fraction * math.sqrt(target_sigma**2 - source_sigma**2))
    amount = min(2 * (1 - (target_sigma / source_sigma) ** 2), max_amount)
    return np.asarray(image + amount * (blur_image(image, 0.3 * source_sigma) - blur_image(image, 0.8 * source_sigma)))


def estimate_noise_sigma(image: Array, mask: Array) -> float:
    """Estimate the standard deviation of fine noise within `mask` (h, w), using a median to ignore edges."""
    luma = convert_to_grey(image)
    return float(1.48 * np.median(np.abs(luma - blur_image(luma, 1.0))[mask]))


def match_noise(eye: Array, patch: EyePatch) -> Array:
    """Return `eye`, on the grid of `patch`, with noise added to match that of `patch`."""
    x, y = patch.frame.shift_origin(0, 0.5).eye_to_image[:, 2].clip(0, np.subtract(eye.shape[1::-1], 1)).astype(int)
    window = np.s_[
        max(y - NOISE_SAMPLE_RADIUS_PX, 0) : y + NOISE_SAMPLE_RADIUS_PX,
        max(x - NOISE_SAMPLE_RADIUS_PX, 0) : x + NOISE_SAMPLE_RADIUS_PX,
    ]
    cheek = extract_patch(patch.image, patch.frame, window)
    target_variance = estimate_noise_sigma(cheek.image, cheek.skin_mask) ** 2
    variance_deficit = target_variance - estimate_noise_sigma(eye[window], cheek.skin_mask) ** 2
    if variance_deficit <= 0:
        return eye
    noise = _generate_noise(_sample_skin_noise(patch), cheek.skin_mask.shape)
    noise *= NOISE_MATCH_FRACTION * math.sqrt(variance_deficit) / (estimate_noise_sigma(noise, cheek.skin_mask) + 1e-6)
    pad_bottom, pad_right = np.subtract(eye.shape[:2], noise.shape[:2])
    return np.asarray(eye + cv2.copyMakeBorder(noise, 0, pad_bottom, 0, pad_right, cv2.BORDER_WRAP))


def _sample_skin_noise(patch: EyePatch) -> Array:
    """Return the high-pass detail of the skin sample with the lowest variance, to avoid rims and creases."""
    side_px = int(np.clip(0.3 * patch.frame.unit_px, 5, 17))
    centres = patch.frame.to_image_points(_SKIN_SAMPLE_POINTS).tolist()
    squares = (cv2.getRectSubPix(patch.image, (side_px, side_px), centre) for centre in centres)
    return min((square - blur_image(square, side_px / 7) for square in squares), key=np.var)


def _generate_noise(sample: Array, shape: tuple[int, ...]) -> Array:
    """Generate noise with the spectrum and colour of `sample`, by filtering white noise with it."""
    # A fixed seed makes the output reproducible.
    white_noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    return np.dstack([cv2.filter2D(white_noise, -1, channel - channel.mean()) for channel in cv2.split(sample)])

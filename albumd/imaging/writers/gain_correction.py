"""Correction of a gain map in changed regions, so that HDR displays show no trace of the uncorrected eyes.

Within a small region, a phone's gain is closely determined by luma. That curve is fitted to the original pixels and
applied to the corrected pixels.
"""

import cv2
import numpy as np

from albumd.imaging.raster import Samples

# The original gain remains valid for changes of fewer 8-bit levels.
_MIN_CHANGE_LEVELS = 3
# In gain map pixels. A gain map is blurrier than its image, so an eye's outline extends this far.
_SPREAD_PX = 2
_MIN_MARGIN_PX = 8
_WEIGHT_EPSILON = 0.02
_CURVE_SIGMA_LEVELS, _LUMA_SIGMA_PX = 6, 0.8


def correct_gains(gains: Samples, old_pixels: Samples, new_pixels: Samples) -> Samples:
    """Return a copy of `gains` adjusted for the change from `old_pixels` to `new_pixels`.

    `gains` is uint8, shape (height, width) or (height, width, 3). Both images are uint8 RGB of the same height and
    width.
    """
    tolerance = (_MIN_CHANGE_LEVELS - 1,) * 3
    changed_mask = cv2.bitwise_not(cv2.inRange(cv2.absdiff(old_pixels, new_pixels), (0, 0, 0), tolerance))
    changed_mask = cv2.dilate(changed_mask, np.ones((2 * _SPREAD_PX + 1,) * 2, np.uint8))
    result, processed_mask = gains.copy(), np.zeros(changed_mask.shape, bool)
    contours, _ = cv2.findContours(changed_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for left, top, width, height in sorted(map(cv2.boundingRect, contours), key=lambda box: -box[2] * box[3]):
        if processed_mask[top : top + height, left : left + width].all():
            continue
        margin = max(_MIN_MARGIN_PX, max(width, height) // 2)
        window = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
        old_luma, new_luma = _compute_luma(old_pixels[window]), _compute_luma(new_pixels[window])
        mask = (changed_mask[window] > 0) & ~processed_mask[window]
        for source, target in zip(_split_channels(gains[window]), _split_channels(result[window]), strict=True):
            target[mask] = _predict_gains(source, old_luma, new_luma, changed_mask[window] > 0, margin)[mask]
        processed_mask[window] = True
    return result


def _split_channels(samples: Samples) -> Samples:
    return np.atleast_3d(samples).transpose(2, 0, 1)


def _compute_luma(pixels: Samples) -> Samples:
    return cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (0, 0), _LUMA_SIGMA_PX)


def _predict_gains(gains: Samples, old_luma: Samples, new_luma: Samples, changed_mask: Samples, margin: int) -> Samples:
    levels = np.arange(256)
    counts, sums = (np.bincount(old_luma.ravel(), weights, 256) for weights in (None, gains.ravel()))
    kernel = np.exp(-0.5 * ((levels[:, None] - levels) / _CURVE_SIGMA_LEVELS) ** 2)
    mask = counts > 0
    curve = np.interp(levels, levels[mask], (kernel @ sums)[mask] / (kernel @ counts)[mask]).astype(np.float32)
    # Extend the curve's residual from the surroundings into the changed region to avoid a visible seam.
    context, ksize = (~changed_mask).astype(np.float32), (margin | 1, margin | 1)
    residual = cv2.blur((gains - curve[old_luma]) * context, ksize) / (cv2.blur(context, ksize) + _WEIGHT_EPSILON)
    prediction = curve[new_luma] + residual
    # At the boundary, the original map is still valid and has detail that the curve cannot reproduce.
    weight = np.minimum(cv2.distanceTransform(changed_mask.astype(np.uint8), cv2.DIST_L2, 3) / _SPREAD_PX, 1)
    return np.asarray((weight * prediction + (1 - weight) * gains).round().clip(0, 255), np.uint8)

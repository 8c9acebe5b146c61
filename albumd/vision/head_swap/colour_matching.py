"""Matching of the donor's exposure and white balance to the target photo. Colours are float RGB, from 0 to 1."""

from typing import NamedTuple

import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import blur_image, convert_from_log, convert_to_log

_PERCENTILES = np.linspace(10, 90, 9)
_WARM_AXIS = np.array([1, 0, -1]) / np.sqrt(2)
# Biases the curve towards a plain gain. A lower value turns hair grey.
_SLOPE_REGULARISATION = 0.1
# Limits on the change of contrast.
SLOPE_RANGE = (0.75, 1.33)
# Regions with fewer pixels are ignored.
MIN_SAMPLE_COUNT = 30


class ToneCurve(NamedTuple):
    """A linear map for each channel, from the donor's log levels to the target's."""

    slope: Array
    offset: Array

    def __call__(self, image: Array, log_gain: Array | float = 0.0) -> Array:
        """Apply the curve to `image` (..., 3), adding `log_gain` to its log levels."""
        return convert_from_log(convert_to_log(image) * self.slope + self.offset + log_gain)


def fit_tone_curve(samples: list[tuple[Array, Array]]) -> ToneCurve:
    """Fit a curve to `samples`: pairs of (target, donor) colours (n, 3), each from one region such as the clothes.

    Only percentiles are compared, so a pair need not be aligned or of equal length. A single gain would tint the skin,
    since a camera's tone curve treats dark and bright regions differently.
    """
    samples = [pair for pair in samples if min(map(len, pair)) >= MIN_SAMPLE_COUNT]
    quantiles = [[convert_to_log(np.percentile(colours, _PERCENTILES, axis=0)) for colours in pair] for pair in samples]
    if not quantiles:
        return ToneCurve(np.ones(3, np.float32), np.zeros(3, np.float32))
    target, source = np.concatenate(quantiles, axis=1)
    weight = np.ones((len(source), 1))
    for _ in range(4):
        weight /= weight.sum()
        source_mean, target_mean = (source * weight).sum(0), (target * weight).sum(0)
        variance = ((source - source_mean) ** 2 * weight).sum(0)
        covariance = ((source - source_mean) * (target - target_mean) * weight).sum(0)
        slope = np.clip((covariance + _SLOPE_REGULARISATION) / (variance + _SLOPE_REGULARISATION), *SLOPE_RANGE)
        # Different slopes would change the hue of shadows, such as that under the chin.
        slope = np.full(3, slope.mean())
        offset = target_mean - slope * source_mean
        weight = 1 / (1 + ((source * slope + offset - target) ** 2).mean(1, keepdims=True) / 0.05**2)
    return ToneCurve(slope.astype(np.float32), offset.astype(np.float32))


def estimate_skin_log_gain(target: Array, source: Array) -> Array:
    """Return the float32 log gain (3,) that matches the skin colours `source` (n, 3) to `target` (m, 3).

    Shading changes with pose, so only half of the brightness difference is corrected. A large difference indicates that
    one sample is not skin, and is suppressed. Light changes colour between warm and cool, so only that axis is
    corrected: a green or magenta difference comes from comparing other parts of a face, and would tint the neck.
    """
    if min(len(target), len(source)) < MIN_SAMPLE_COUNT:
        return np.zeros(3, np.float32)
    target, source = (convert_to_log(np.percentile(colours, _PERCENTILES[3:], axis=0)) for colours in (target, source))
    log_gain = np.mean(target - source, 0)
    log_gain = log_gain.mean() / 2 + (log_gain @ _WARM_AXIS) * _WARM_AXIS
    return np.asarray(log_gain / (1 + (np.abs(log_gain).max() / 0.1) ** 4), np.float32)


def estimate_local_log_gain(target: Array, source: Array, weight: Array, sigma: float) -> Array:
    """Return the log gain (h, w, 3) that matches `source` to `target` where `weight` (h, w) is high.

    It is smoothed by `sigma` pixels, and decays to 0 away from the weighted region.
    """
    log_gain = convert_to_log(blur_image(target, 1)) - convert_to_log(blur_image(source, 1))
    confidence = (weight / (1 + (log_gain**2).mean(2) / 0.12**2) ** 2).astype(np.float32)
    return np.asarray(
        blur_image(log_gain * confidence[..., None], sigma) / (blur_image(confidence, sigma)[..., None] + 0.02)
    )

"""Detection of camera shake, which removes fine detail in one direction from every part of an image."""

import numpy as np

from albumd.findings import MIN_SHARPNESS_SCORE
from albumd.vision.arrays import Array

TILE_SIDE_PX, TILE_COUNT, DIRECTION_COUNT = 32, 24, 12
# Each direction is measured on this many tiles with the most power in it. Stripes or a panned background therefore do
# not count as shake while a few tiles have detail in the missing direction.
STRONGEST_TILE_COUNT = 4
SECTOR_HALF_WIDTH_DEGREES = 22
# Shake must exceed both limits, in log power. Anisotropy is the largest fine-band difference between perpendicular
# directions, and is low for defocus and for a grid. Falloff is the drop from the coarse band to the fine band in their
# weakest directions, and is low for parallel edges. `python -m training.quality.evaluate` measures the error rates.
MAX_ANISOTROPY, MAX_FALLOFF = 2.7, 3.9
# Keeps the score near 1 until the limits are approached.
SCORE_EXPONENT = 12

_WINDOW = np.outer(*[np.hanning(TILE_SIDE_PX + 2)[1:-1]] * 2).astype(np.float32)


def _make_band_weights(min_frequency: float, max_frequency: float) -> Array:
    """Return the weights (spectrum bins, directions) of a band in cycles per pixel, split into triangular sectors."""
    x, y = np.meshgrid(np.fft.rfftfreq(TILE_SIDE_PX), np.fft.fftfreq(TILE_SIDE_PX))
    frequency, degrees = np.hypot(x, y).reshape(-1, 1), np.degrees(np.arctan2(y, x)).reshape(-1, 1)
    offset_degrees = (degrees - np.linspace(0, 180, DIRECTION_COUNT, endpoint=False) + 90) % 180 - 90
    weights = np.maximum(1 - np.abs(offset_degrees) / SECTOR_HALF_WIDTH_DEGREES, 0) * frequency**2
    weights *= (min_frequency <= frequency) & (frequency < max_frequency)
    return np.asarray(weights / weights.sum(axis=0) / np.square(_WINDOW).sum(), np.float32)


_FINE_WEIGHTS, _COARSE_WEIGHTS = _make_band_weights(0.12, 0.25), _make_band_weights(0.05, 0.1)


def measure_steadiness(tiles: Array) -> float:
    """Return a score from 0 to 1 that is below `MIN_SHARPNESS_SCORE` if `tiles` show camera shake.

    `tiles` holds grey levels from 0 to 255, with shape (n, `TILE_SIDE_PX`, `TILE_SIDE_PX`) and n of at least 1.
    """
    means = (tiles * _WINDOW).sum(axis=(1, 2), keepdims=True) / _WINDOW.sum()
    power = np.square(np.abs(np.fft.rfft2((tiles - means) * _WINDOW))).reshape(len(tiles), -1)
    fine, coarse = (
        np.sort(np.log1p(power @ weights), axis=0)[-STRONGEST_TILE_COUNT:].mean(axis=0)
        for weights in (_FINE_WEIGHTS, _COARSE_WEIGHTS)
    )
    anisotropy, falloff = (np.roll(fine, DIRECTION_COUNT // 2) - fine).max(), max(coarse.min() - fine.min(), 0)
    limit_ratio = min(anisotropy / MAX_ANISOTROPY, falloff / MAX_FALLOFF)
    return float(1 / (1 + (1 / MIN_SHARPNESS_SCORE - 1) * limit_ratio**SCORE_EXPONENT))

"""Scene features that are robust to small changes of time, viewpoint and exposure."""

import math
from hashlib import shake_128

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.crops import Pyramid, halve_image

# The sample size is small enough to reuse a pyramid level that face detection has already computed.
SAMPLE_SIDE_PX, THUMBNAIL_SIDE_PX, CELLS_PER_SIDE = 96, 24, 4
# Maps RGB to luminance, red-green and yellow-blue channels.
OPPONENT_COLOUR_MATRIX = np.array([[1 / 3, 1 / 3, 1 / 3], [2, -2, 0], [1, 1, -2]], np.float32)
# Indices into each sorted thumbnail channel. The quantiles describe the colours regardless of their position.
QUANTILE_INDICES = (np.linspace(0.03, 0.97, 8) * THUMBNAIL_SIDE_PX**2).astype(int)
# The texture is sampled at this size and projected, with fixed pseudo-random signs, to one value per column.
TEXTURE_SIDE_PX = 128
PROJECTION_SIGNS = np.where(np.unpackbits(np.frombuffer(shake_128().digest(TEXTURE_SIDE_PX**2 // 8), np.uint8)), 1, -1)
PROJECTION_SIGNS = PROJECTION_SIGNS.reshape(TEXTURE_SIDE_PX, TEXTURE_SIDE_PX).astype(np.float32)
# A texture with a lower amplitude, in grey levels, is treated as noise.
MIN_TEXTURE_LEVELS = 0.3
# An image is uniform if at least this fraction of its pixels lies within a range of this many grey levels.
MIN_UNIFORM_FRACTION, UNIFORM_RANGE_LEVELS = 0.7, 40


def make_thumbnail(pyramid: Pyramid) -> Array:
    """Return a thumbnail of a uint8 RGB image: float32, levels 0 to 255, shape (24, 24, 3)."""
    return halve_image(halve_image(pyramid.resize_image((SAMPLE_SIDE_PX, SAMPLE_SIDE_PX)))).astype(np.float32)


def extract_layout_features(thumbnail: Array) -> Array:
    """Return the contrast-normalised cell colours and quantiles, and the mean colour: float32, shape (75,)."""
    offset_rgb = thumbnail + 8  # Suppresses chroma noise near black.
    colours = cv2.transform(np.sqrt(offset_rgb / (sum(cv2.mean(offset_rgb)) / 3)), OPPONENT_COLOUR_MATRIX)
    mean, deviations = (values.ravel() for values in cv2.meanStdDev(colours))
    blurred_colours = cv2.GaussianBlur(colours, (0, 0), 1.5)
    cells = cv2.resize(blurred_colours, (CELLS_PER_SIDE, CELLS_PER_SIDE), interpolation=cv2.INTER_AREA)
    quantiles = np.sort(colours.reshape(-1, 3).T)[:, QUANTILE_INDICES].T
    contrast = math.hypot(*deviations) + 0.05
    features = (
        (cells - mean) / (contrast * CELLS_PER_SIDE),
        (quantiles - mean) / (contrast * math.sqrt(len(QUANTILE_INDICES))),
        mean - (1, 0, 0),
    )
    return np.concatenate(features, axis=None, dtype=np.float32)


def extract_texture_features(pyramid: Pyramid) -> tuple[bool, Array]:
    """Return whether a uint8 RGB image is uniform, and its texture: a unit vector of shape (128,), or empty."""
    level = pyramid.select_level(min(pyramid.pixels.shape[:2]) / (1.4 * TEXTURE_SIDE_PX))
    # Scale by the original size, because a pyramid level may have dropped an odd row or column.
    fy, fx = ((2 * TEXTURE_SIDE_PX + 4) * 2**level / side for side in pyramid.pixels.shape[:2])
    oversampled_grey = cv2.resize(cv2.cvtColor(pyramid.get_level(level), cv2.COLOR_RGB2GRAY), None, fx=fx, fy=fy)
    grey = halve_image(oversampled_grey)[:TEXTURE_SIDE_PX, :TEXTURE_SIDE_PX]
    cdf = np.cumsum(cv2.calcHist([grey], [0], None, [256], [0, 256])) / grey.size
    range_fractions = cdf[UNIFORM_RANGE_LEVELS:] - cdf[:-UNIFORM_RANGE_LEVELS]
    is_uniform = bool(max(cdf[UNIFORM_RANGE_LEVELS], range_fractions.max()) >= MIN_UNIFORM_FRACTION)
    blurred_grey = cv2.GaussianBlur(grey.astype(np.float32), (3, 3), 0)
    pattern = ((blurred_grey - cv2.blur(blurred_grey, (7, 7))) * PROJECTION_SIGNS).sum(axis=0)
    norm = math.sqrt(pattern @ pattern)
    return is_uniform, pattern / norm if norm > MIN_TEXTURE_LEVELS * TEXTURE_SIDE_PX else np.empty(0)

"""Extraction and normalisation of the square greyscale windows that a cascade classifies."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from albumd.vision.arrays import Array

# Added to a window's standard deviation to limit noise gain on flat regions.
NOISE_FLOOR_LEVELS = 3.0


def sliding_windows(grey: Array, size: int, step: int = 1) -> Array:
    """Return a view, shape (rows, columns, size, size), of the windows of the 2-D image `grey`, `step` px apart."""
    return sliding_window_view(grey, (size, size))[::step, ::step]


def normalise_windows(windows: Array) -> Array:
    """Standardise `windows`, shape (n, size, size) with levels 0 to 255, to float32 rows of shape (n, size²)."""
    rows = windows.reshape(len(windows), windows.shape[1] * windows.shape[2]).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])
    rows /= deviation[:, None] + NOISE_FLOOR_LEVELS
    return rows

"""Haar features: differences between the mean grey levels of adjacent rectangles.

A feature is five integers: the index in `KERNELS`, the x and y of its corner, and the width and height of one cell. It
is applied as a filter over the whole window, because in NumPy a matrix product is faster than indexing an integral
image.
"""

import numpy as np

from albumd.vision.arrays import Array

# Edge, line, diagonal and centre-surround kernels. Each sums to zero, so it is invariant to a brightness offset.
KERNELS = tuple(
    np.array(cells, np.float32)
    for cells in (
        [[1, -1]],
        [[1], [-1]],
        [[0.5, -1, 0.5]],
        [[0.5], [-1], [0.5]],
        [[0.5, -0.5], [-0.5, 0.5]],
        [[0.125, 0.125, 0.125], [0.125, -1, 0.125], [0.125, 0.125, 0.125]],
    )
)


def enumerate_features(size: int) -> Array:
    """Return every feature that fits in a window of `size` × `size` pixels: int16, shape (n, 5)."""
    kernel_id, x, y, width, height = np.mgrid[: len(KERNELS), :size, :size, 1 : size + 1, 1 : size + 1].reshape(5, -1)
    row_counts, column_counts = np.array([cells.shape for cells in KERNELS])[kernel_id].T
    is_inside = (x + column_counts * width <= size) & (y + row_counts * height <= size)
    return np.stack([kernel_id, x, y, width, height], axis=1, dtype=np.int16).compress(is_inside, axis=0)


def build_filter_matrix(features: Array, size: int) -> Array:
    """Return the float32 matrix, shape (size², n), that maps flattened windows to the responses of n `features`."""
    filters = np.zeros((len(features), size, size), np.float32)
    for filter_image, (kernel_id, x, y, width, height) in zip(filters, features.tolist(), strict=True):
        cells = KERNELS[kernel_id].repeat(height, axis=0).repeat(width, axis=1) / (width * height)
        filter_image[y : y + cells.shape[0], x : x + cells.shape[1]] = cells
    return filters.reshape(len(features), size * size).T

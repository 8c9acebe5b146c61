"""A trained cascade and its batched evaluation.

Each weak classifier is a lookup table over the response of one Haar feature (Real AdaBoost). A window's score
accumulates across stages, and each stage rejects the windows whose cumulative score is below its threshold.
"""

from dataclasses import dataclass, fields
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from albumd.resources import get_model_path
from albumd.vision.arrays import Array
from albumd.vision.cascade import haar
from albumd.vision.cascade.windows import normalise_windows
from albumd.vision.weights import read_weights

# Small enough for a batch to fit in the CPU cache.
BATCH_WINDOW_COUNT = 512


def compute_bin_indices(responses: Array, bin_low: Array, bin_width: Array, bin_count: int) -> Array:
    """Return the uint8 index of each response among `bin_count` equal bins. Outliers go to the outermost bins."""
    indices: Array = ((responses - bin_low) / bin_width).clip(0, bin_count - 1).astype(np.uint8)
    return indices


@dataclass(frozen=True)
class CascadeStage:
    """One boosted stage of n weak classifiers. The field names are also array names in the model file."""

    features: Array
    """Shape (n, 5); see `haar`."""
    bin_low: Array
    bin_width: Array
    votes: Array
    """Shape (n, bin_count): each feature's contribution to the score, by response bin."""
    threshold: Array
    """Scalar: the minimum cumulative score that passes this stage."""

    def compute_scores(self, responses: Array) -> Array:
        """Return this stage's scores, shape (window_count,), for `responses` of shape (window_count, n)."""
        feature_count, bin_count = self.votes.shape
        bin_indices = compute_bin_indices(responses, self.bin_low, self.bin_width, bin_count)
        scores: Array = self.votes.take(bin_indices + np.arange(feature_count) * bin_count).sum(axis=1)
        return scores


@dataclass(frozen=True)
class Cascade:
    """A cascade classifier for square greyscale windows with a side of `size` pixels."""

    size: int
    stages: tuple[CascadeStage, ...]

    def confidence(self, windows: Array) -> Array:
        """Return the float32 confidences, shape (...), of `windows`: levels 0 to 255, shape (..., size, size).

        For a window that passes every stage, the confidence is the last stage's margin, which is at least 0. It is
        between -1 and 0 for a rejection at the last stage, and 1 lower for each earlier stage.
        """
        return self.evaluate_windows(windows)[0]

    def classify_windows(self, windows: Array, threshold: float = 0.0) -> Array:
        """Return whether each window's confidence reaches `threshold`. A value of -k ignores the last k stages."""
        return self.confidence(windows) >= threshold

    def evaluate_windows(self, windows: Array) -> tuple[Array, Array]:
        """Return each window's confidence and its cumulative score at the last stage evaluated; see `confidence`."""
        if windows.shape[-2:] != (self.size, self.size):
            raise ValueError(f"windows must be {self.size}×{self.size} pixels, got shape {windows.shape[-2:]}")
        stack = windows.reshape(-1, self.size, self.size)
        confidence, scores = np.zeros((2, len(stack)), np.float32)
        for start in range(0, len(stack), BATCH_WINDOW_COUNT):
            batch = slice(start, start + BATCH_WINDOW_COUNT)
            self._evaluate_batch(normalise_windows(stack[batch]), confidence[batch], scores[batch])
        return confidence.reshape(windows.shape[:-2]), scores.reshape(windows.shape[:-2])

    def _evaluate_batch(self, rows: Array, confidence: Array, scores: Array) -> None:
        indices = np.arange(len(rows))
        for depth, (stage, filters) in enumerate(zip(self.stages, self._filters, strict=True), start=1):
            scores[indices] += stage.compute_scores(rows @ filters)
            margin = scores[indices] - stage.threshold
            is_accepted = margin >= 0
            confidence[indices] = np.where(is_accepted, margin, margin / (1 + abs(margin)) + depth - len(self.stages))
            indices, rows = indices[is_accepted], rows[is_accepted]
            if not len(indices):
                return

    @cached_property
    def _filters(self) -> list[Array]:
        return [haar.build_filter_matrix(stage.features, self.size) for stage in self.stages]

    def save_npz(self, path: Path) -> None:
        """Write the cascade to a compressed .npz file at `path`."""
        arrays = {f"{name}_{i}": value for i, stage in enumerate(self.stages) for name, value in vars(stage).items()}
        np.savez_compressed(path, size=self.size, depth=len(self.stages), **arrays)

    @classmethod
    def from_npz(cls, path: Path) -> Cascade:
        """Read a cascade that `save_npz` wrote to `path`."""
        arrays = read_weights(path)
        names = [field.name for field in fields(CascadeStage)]
        stages = (CascadeStage(*(arrays[f"{name}_{i}"] for name in names)) for i in range(arrays["depth"]))
        return cls(int(arrays["size"]), tuple(stages))


@cache
def load_cascade(name: str) -> Cascade:
    """Load the cascade file `name` from the models directory, once per process."""
    return Cascade.from_npz(get_model_path(name))

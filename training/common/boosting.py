"""Cascade training for any window size: Real AdaBoost on Haar features, with bootstrapped negatives."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.cascade import haar
from albumd.vision.cascade.classifier import Cascade, CascadeStage, compute_bin_indices
from albumd.vision.cascade.windows import normalise_windows

log = logging.getLogger(__name__)

# The number of weak classifiers in each stage of Liu and Ai's detectors.
PAPER_STAGE_SIZES = (3, 6, 8, 13, 20, 30, 45, 60, 75, 90, 100, 110, 110, 110)
BIN_COUNT = 12
# A 24×24 window has 170,000 features, most nearly redundant. Each stage samples a pool, and each round evaluates a
# subset of it.
FEATURE_POOL_SIZE, FEATURES_PER_ROUND = 3000, 500
# Votes are scaled by LEARNING_RATE, and SMOOTHING shrinks those of low-weight bins. Both limit overfitting.
LEARNING_RATE, SMOOTHING = 0.6, 2e-3
# Feature selection uses this many samples, drawn by weight. The votes are then fitted on all samples.
SAMPLES_PER_ROUND = 4000
# With fewer negatives than this, a further stage would overfit.
MIN_NEGATIVES = 200


def train_cascade(
    positives: Array,
    negative_batches: Iterable[Array],
    rng: np.random.Generator,
    *,
    stage_sizes: Sequence[int] = PAPER_STAGE_SIZES,
    pass_rate: float = 0.999,
    negative_count: int = 8000,
    max_searched_windows: int = 5_000_000,
) -> Cascade:
    """Train a cascade on greyscale `positives` of shape (n, size, size), with levels 0 to 255.

    `negative_batches` yields arrays (..., size, size) without the object, and should be infinite. Before each stage, up
    to `max_searched_windows` of them are searched for false positives. Each stage accepts the fraction `pass_rate` of
    the positives. Training stops early when fewer than MIN_NEGATIVES false positives remain.
    """
    size = positives.shape[-1]
    cascade, batches = Cascade(size, ()), iter(negative_batches)
    features, negatives = haar.enumerate_features(size), positives[:0]
    for stage_size in stage_sizes:
        shortfall = negative_count - len(negatives)
        new_negatives = _mine_false_positives(cascade, batches, shortfall, max_searched_windows, rng)
        negatives = np.concatenate([negatives, *new_negatives])
        if len(negatives) < MIN_NEGATIVES:
            break
        pool = rng.choice(features, min(FEATURE_POOL_SIZE, len(features)), replace=False)
        stage = train_stage(cascade, positives, negatives, pool, stage_size, pass_rate, rng)
        cascade = Cascade(size, (*cascade.stages, stage))
        is_accepted = cascade.classify_windows(negatives)
        log.info("stage %d: %.1f%% of %d accepted", len(cascade.stages), 100 * is_accepted.mean(), len(is_accepted))
        positives, negatives = positives[cascade.classify_windows(positives)], negatives[is_accepted]
    return cascade


def _mine_false_positives(
    cascade: Cascade, batches: Iterator[Array], negative_count: int, max_windows: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield negatives that `cascade` accepts. For diversity, each batch supplies at most 1% of `negative_count`."""
    max_per_batch = max(negative_count // 100, 1)
    while negative_count > 0 and max_windows > 0 and (batch := next(batches, None)) is not None:
        windows = batch.reshape(-1, cascade.size, cascade.size)
        indices = rng.permutation(np.flatnonzero(cascade.classify_windows(windows)))[:max_per_batch]
        negative_count -= len(indices)
        max_windows -= max(len(windows), 1)
        yield windows[indices]


def train_stage(
    cascade: Cascade,
    positives: Array,
    negatives: Array,
    pool: Array,
    classifier_count: int,
    pass_rate: float,
    rng: np.random.Generator,
) -> CascadeStage:
    """Train one stage of `classifier_count` weak classifiers from `pool`, starting from the scores of `cascade`."""
    windows = np.concatenate([positives, negatives])
    is_positive = np.arange(len(windows)) < len(positives)
    bins, bin_start, bin_width = _bin_responses(windows, pool, rng)
    # One histogram holds both classes: negatives in the first BIN_COUNT bins, positives in the rest.
    class_bins = bins + (is_positive * BIN_COUNT).astype(np.uint8)
    scores = cascade.evaluate_windows(windows)[1]
    feature_indices, votes = [], []
    for _ in range(classifier_count):
        weights = _compute_balanced_weights(scores, is_positive)
        feature = _select_feature(class_bins, weights, rng)
        histogram = np.bincount(class_bins[feature], weights, 2 * BIN_COUNT)
        negative_mass, positive_mass = histogram.reshape(2, BIN_COUNT) + SMOOTHING
        feature_indices.append(feature)
        votes.append((LEARNING_RATE / 2 * np.log(positive_mass / negative_mass)).astype(np.float32))
        scores += votes[-1][bins[feature]]
    # The margin allows for rounding differences when the same votes are summed in another order.
    threshold = np.quantile(scores[is_positive], 1 - pass_rate, method="lower") - 1e-4
    bin_layout = bin_start[feature_indices], bin_width[feature_indices]
    return CascadeStage(pool[feature_indices], *bin_layout, np.array(votes), np.array(threshold, np.float32))


def _bin_responses(windows: Array, pool: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return the bin indices (features, windows), and each feature's first bin edge and bin width."""
    rows, filters = normalise_windows(windows), haar.build_filter_matrix(pool, windows.shape[-1])
    sample = rng.choice(rows, 1000) @ filters
    bin_start = sample.mean(axis=0) - 2.2 * sample.std(axis=0)
    bin_width = np.maximum(4.4 * sample.std(axis=0) / BIN_COUNT, 1e-6)
    responses = (rows[start : start + 256] @ filters for start in range(0, len(rows), 256))
    chunks = [compute_bin_indices(chunk, bin_start, bin_width, BIN_COUNT).T for chunk in responses]
    return np.ascontiguousarray(np.concatenate(chunks, axis=1)), bin_start, bin_width


def _compute_balanced_weights(scores: Array, is_positive: Array) -> Array:
    """Return AdaBoost's sample weights, normalised so that each class sums to 0.5."""
    weights: Array = np.exp(np.where(is_positive, -scores, scores), dtype=np.float64)
    for class_mask in (is_positive, ~is_positive):
        weights[class_mask] /= 2 * weights[class_mask].sum()
    return weights


def _select_feature(class_bins: Array, weights: Array, rng: np.random.Generator) -> int:
    """Return the index of the sampled feature whose two class histograms overlap least."""
    draw_counts = rng.multinomial(SAMPLES_PER_ROUND, weights / weights.sum())
    indices = np.flatnonzero(draw_counts)
    counts = draw_counts[indices].astype(np.float64)
    candidates = rng.choice(len(class_bins), min(FEATURES_PER_ROUND, len(class_bins)), replace=False)
    histograms = np.array([np.bincount(class_bins[i].take(indices), counts, 2 * BIN_COUNT) for i in candidates])
    overlap = np.sqrt((histograms[:, :BIN_COUNT] + 1) * (histograms[:, BIN_COUNT:] + 1)).sum(axis=1)
    return int(candidates[overlap.argmin()])

"""Fits the calibration on out-of-fold predictions, weighted to the class frequencies of family photos."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from albumd.vision.arrays import Array
from albumd.vision.eyes.calibration import STATES, Calibration, CalibrationFeatures, compute_features
from albumd.vision.eyes.second_stage import CLOSED_CLASSES, is_uncertain, predict_member_logits
from training.eye_state.second_stage.samples import FAMILY_SOURCE, Sample

# Each label's class in the two regressions. Faces with other labels are not used.
LABEL_STATES = {"presumed_open": "open", "open": "open", "narrow": "open", "down": "down"}
LABEL_CAUSES = {"closed": "blink", "asleep": "asleep", "intended": "intended"}
LABEL_STATES |= dict.fromkeys(LABEL_CAUSES, "closed")
# The number of faces with each label that reach the second stage in train/families.
LABEL_PRIORS = {"presumed_open": 153, "open": 37, "narrow": 100, "down": 29, "closed": 18, "asleep": 2, "intended": 7}
# Faces of the other collections were selected for difficulty, and the action set's are mostly stock photos.
SOURCE_WEIGHTS = {FAMILY_SOURCE: 1.0, "fiw": 0.2, "lfw": 0.2, "fgnet": 0.2, "har": 0.05}
# The L2 penalty, relative to a loss in which one family face has a weight of about 1.
REGULARISATION = 0.5


class ScoredSample(NamedTuple):
    """A sample with features from the ensemble member that was not trained on it."""

    sample: Sample
    features: CalibrationFeatures


def score_samples(samples: Iterable[Sample]) -> list[ScoredSample]:
    """Run the exported ensemble on those of `samples` that reach the second stage."""
    scored = []
    for sample in samples:
        if is_uncertain(sample.prior):
            logits = predict_member_logits(sample.pixels, sample.mesh)[sample.fold]
            scored.append(ScoredSample(sample, compute_features(logits, sample.prior, sample.mesh, sample.is_touching)))
    return scored


def fit_calibration(rows: Sequence[ScoredSample]) -> Calibration:
    """Fit both regressions on `rows`."""
    state_rows = [row for row in rows if row.sample.state in LABEL_STATES]
    cause_rows = [row for row in rows if row.sample.state in LABEL_CAUSES]
    states = [STATES.index(LABEL_STATES[row.sample.state]) for row in state_rows]
    causes = [CLOSED_CLASSES.index(LABEL_CAUSES[row.sample.state]) for row in cause_rows]
    return Calibration(
        _fit_regression([row.features.state for row in state_rows], states, compute_sample_weights(state_rows)),
        _fit_regression([row.features.cause for row in cause_rows], causes, compute_sample_weights(cause_rows)),
    )


def compute_sample_weights(rows: Sequence[ScoredSample]) -> list[float]:
    """Return weights that sum to each label's prior. A group's weight is the square root of its sample count."""
    samples = [row.sample for row in rows]
    group_sizes = Counter((sample.state, sample.group) for sample in samples)
    weights = [SOURCE_WEIGHTS[sample.source] / group_sizes[sample.state, sample.group] ** 0.5 for sample in samples]
    totals: defaultdict[str, float] = defaultdict(float)
    for sample, weight in zip(samples, weights, strict=True):
        totals[sample.state] += weight
    return [
        weight * LABEL_PRIORS[sample.state] / totals[sample.state]
        for sample, weight in zip(samples, weights, strict=True)
    ]


def _fit_regression(features: list[list[float]], classes: list[int], weights: list[float]) -> Array:
    model = LogisticRegression(alpha=REGULARISATION, max_iter=1000).fit(features, classes, sample_weight=weights)
    return np.column_stack([model.coef_, model.intercept_])

"""Cross-validated metrics of the second stage: neither the network nor the calibration saw a face's group."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from albumd.findings import BLINK_SCORE_THRESHOLD, CLOSED_SCORE_THRESHOLD
from albumd.vision.eyes.calibration import calibrate_prediction
from albumd.vision.eyes.classifier import get_prediction_reason, get_quality_reason
from albumd.vision.eyes.first_stage import EyePrediction
from albumd.vision.quality import measure_quality
from training.eye_state.second_stage.calibration import LABEL_CAUSES, ScoredSample, fit_calibration
from training.eye_state.second_stage.samples import FAMILY_SOURCE, FOLD_COUNT, Sample

# Model-labelled names of the narrow-eyed samples that are children or wear glasses.
ATTRIBUTES_PATH = Path(__file__).with_name("narrow_eye_attributes.json")
THRESHOLDS = (0.2, 0.25, 0.3, 0.35, 0.4, 0.5)

type Predictions = dict[Sample, EyePrediction]


def predict_out_of_fold(rows: Sequence[ScoredSample]) -> Predictions:
    """Calibrate each fold of `rows` on the other folds. Omit the faces whose eye state would be unknown."""
    calibrations = [fit_calibration([row for row in rows if row.sample.fold != fold]) for fold in range(FOLD_COUNT)]
    predictions = {}
    for sample, features in rows:
        prediction = calibrate_prediction(features, sample.prior, calibrations[sample.fold])
        quality = measure_quality(sample.pixels, sample.mesh)
        if not get_quality_reason(sample.mesh, quality) and not get_prediction_reason(sample.mesh, prediction):
            predictions[sample] = prediction
    return predictions


def format_metrics(samples: Sequence[Sample], predictions: Predictions, threshold: float) -> str:
    """Return the precision, recall and false positive counts of `samples` at a closed score `threshold`."""
    closed_samples = [sample for sample in samples if _is_closed(predictions.get(sample), threshold)]
    totals, closed = Counter(sample.state for sample in samples), Counter(sample.state for sample in closed_samples)
    blinks = Counter(
        sample.state for sample in closed_samples if predictions[sample].blink_probability >= BLINK_SCORE_THRESHOLD
    )
    ratios = {
        "precision": (sum(closed[state] for state in LABEL_CAUSES), closed.total()),
        "blink recall": (closed["closed"], totals["closed"]),
        "narrow called closed": (closed["narrow"], totals["narrow"]),
        "down called closed": (closed["down"], totals["down"]),
        "blink flag precision": (blinks["closed"], blinks.total()),
        "blink flag recall": (blinks["closed"], totals["closed"]),
        "asleep flagged": (blinks["asleep"], totals["asleep"]),
    }
    return ", ".join(f"{name} {count}/{total}" for name, (count, total) in ratios.items())


def print_metrics(samples: Sequence[Sample], rows: Sequence[ScoredSample]) -> None:
    """Print the metrics of `samples` by threshold, and the false positives by subgroup. `rows` are their scores."""
    predictions = predict_out_of_fold(rows)
    labelled = [sample for sample in samples if sample.state != "unsure"]
    for title, is_family in (("Family photos", True), ("Hard faces", False)):
        subset = [sample for sample in labelled if (sample.source == FAMILY_SOURCE) == is_family]
        for threshold in THRESHOLDS:
            print(f"{title} at {threshold}: {format_metrics(subset, predictions, threshold)}")
        narrow = {sample.name: predictions.get(sample) for sample in subset if sample.state == "narrow"}
        for subgroup, names in json.loads(ATTRIBUTES_PATH.read_bytes()).items():
            results = [_is_closed(narrow[name], CLOSED_SCORE_THRESHOLD) for name in names if name in narrow]
            print(f"{title}, narrow eyes, {subgroup}: {sum(results)}/{len(results)} called closed")


def _is_closed(prediction: EyePrediction | None, threshold: float) -> bool:
    return prediction is not None and prediction.closed_probability >= threshold

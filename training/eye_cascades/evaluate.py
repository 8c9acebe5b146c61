"""Reproduce Liu and Ai's Table 1, by face size and landmark error.

Usage: python -m training.eye_cascades.evaluate DATA
"""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC

from albumd.findings import CLOSED_SCORE_THRESHOLD
from albumd.vision.arrays import Array, Pixels
from albumd.vision.cascade import Cascade, haar
from albumd.vision.cascade.windows import normalise_windows
from albumd.vision.eyes.cascade import (
    LARGE_WINDOW_PX,
    SMALL_WINDOW_PX,
    crop_grey_eye_region,
    load_open_eye_cascades,
    search_open_eyes,
)
from albumd.vision.eyes.classifier import classify_eyes
from albumd.vision.faces.mesh import FaceMesh
from training.common.augmentation import downscale_face
from training.common.boosting import FEATURE_POOL_SIZE, train_stage
from training.common.command import initialise_command
from training.common.datasets import iter_labelled_faces, read_labels
from training.eye_cascades.samples import EyeRegion, compute_balanced_accuracy, load_training_regions, select_threshold
from training.eye_cascades.train import IOD_RANGES_PX, SEED

PAPER_ACCURACIES = {
    "LDA on the patch": "77.91",
    "SVM on the patch": "85.18",
    "AdaBoost on the patch": "83.07",
    "16×16 cascade": "92.13",
    "24×24 cascade": "93.37",
    "Nearer scale": "94.71",
    "Both combined": "96.05",
}
# (column heading, maximum face width in pixels, landmark offset as a fraction of the inter-ocular distance)
CONDITIONS = [
    ("Ours", np.inf, 0),
    *((f"{width} px", width, 0) for width in (96, 64, 48)),
    *((f"{error:.0%} off", np.inf, error) for error in (0.05, 0.1, 0.2)),
]
WEAK_CLASSIFIER_COUNT = 300

OpennessScorer = Callable[[Array], Array]


def train_patch_classifiers(regions: list[EyeRegion], rng: np.random.Generator) -> dict[str, OpennessScorer]:
    """Train the paper's baselines, which score the openness of the single patch located by the eye corners."""
    closed_regions = [region for region in regions if region.is_closed]
    iod_range = IOD_RANGES_PX[LARGE_WINDOW_PX]
    samples = [region.degrade_image(rng.uniform(*iod_range), rng) for region in regions + 2 * closed_regions]
    patches = np.array([region.crop_eye(eye, LARGE_WINDOW_PX, rng) for region in samples for eye in (0, 1)])
    is_open = np.repeat([not region.is_closed for region in samples], 2)
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(normalise_windows(patches), is_open)
    svm = SVC(C=3).fit(normalise_windows(patches), is_open)
    pool = rng.choice(haar.enumerate_features(LARGE_WINDOW_PX), FEATURE_POOL_SIZE, replace=False)
    empty_cascade = Cascade(LARGE_WINDOW_PX, ())
    stage = train_stage(empty_cascade, patches[is_open], patches[~is_open], pool, WEAK_CLASSIFIER_COUNT, 1, rng)
    adaboost = Cascade(LARGE_WINDOW_PX, (stage,))
    return {
        "LDA on the patch": lambda windows: lda.decision_function(normalise_windows(windows)),
        "SVM on the patch": lambda windows: svm.decision_function(normalise_windows(windows)),
        "AdaBoost on the patch": lambda windows: adaboost.evaluate_windows(windows)[1],
    }


def _score_max_openness(scorer: OpennessScorer, region: EyeRegion) -> float:
    return float(scorer(np.array([region.crop_eye(eye, LARGE_WINDOW_PX) for eye in (0, 1)])).max())


def _perturb_face(
    pixels: Pixels, mesh: FaceMesh, width: float, error: float, rng: np.random.Generator
) -> tuple[Pixels, FaceMesh]:
    direction = rng.uniform(0, 2 * np.pi)
    iod_px = np.linalg.norm(np.subtract(*mesh.eye_corners.mean(axis=1)))
    shift = error * iod_px * np.array([np.cos(direction), np.sin(direction), 0])
    return downscale_face(pixels, FaceMesh(mesh.points + shift.astype(np.float32), mesh.logit), width)


def _is_correct(pixels: Pixels, mesh: FaceMesh, state: str) -> bool:
    """Return whether `method = "cascade"` predicts `state`. `unknown` counts as incorrect."""
    [result] = classify_eyes(pixels, [mesh], "cascade")
    return not result.reason and (result.closed_score >= CLOSED_SCORE_THRESHOLD) == (state == "closed")


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    rng = np.random.default_rng(SEED)
    regions, held_out = load_training_regions(data_root)
    baselines = train_patch_classifiers(regions, rng)
    thresholds = {
        name: select_threshold(held_out, np.array([_score_max_openness(scorer, region) for region in held_out]))
        for name, scorer in baselines.items()
    }

    faces = [face for face in iter_labelled_faces(data_root, "test/portraits") if face.state in ("open", "closed")]
    predictions = defaultdict(list)
    for face in faces:
        source_pixels, is_closed = face.read_pixels(), face.state == "closed"
        for column, width, error in CONDITIONS:
            pixels, mesh = _perturb_face(source_pixels, face.mesh, width, error, rng)
            region = EyeRegion(*crop_grey_eye_region(pixels, mesh.eye_corners), is_closed)
            search = search_open_eyes(region.grey, region.corners, load_open_eye_cascades())
            decisions = [_score_max_openness(scorer, region) < thresholds[name] for name, scorer in baselines.items()]
            by_size = [search.confidences_by_size[size] for size in (SMALL_WINDOW_PX, LARGE_WINDOW_PX)]
            searches = *by_size, search.nearest_scale_confidences, search.mean_confidences
            decisions += [confidences.max() < 0 for confidences in searches]
            for method, decision in zip(PAPER_ACCURACIES, decisions, strict=True):
                predictions[method, column].append(decision)

    truth = np.array([face.state == "closed" for face in faces])
    totals = Counter(entry["state"] for entry in read_labels(data_root, "test/portraits"))
    print(f"Found {truth.sum()} of {totals['closed']} closed faces and {(~truth).sum()} of {totals['open']} open\n")
    columns = [column for column, _, _ in CONDITIONS]
    print("| Method | Paper |", " | ".join(columns), "|\n|---|---|" + "---|" * len(columns))
    for method, paper_accuracy in PAPER_ACCURACIES.items():
        accuracies = (100 * compute_balanced_accuracy(truth, np.array(predictions[method, name])) for name in columns)
        print(f"| {method} | {paper_accuracy} |", " | ".join(f"{accuracy:.1f}" for accuracy in accuracies), "|")

    correct_counts = Counter(face.state for face in faces if _is_correct(face.read_pixels(), face.mesh, face.state))
    overall_accuracy = 50 * sum(correct_counts[state] / totals[state] for state in ("open", "closed"))
    print(f'\nmethod = "cascade", with missed and unknown faces wrong: {overall_accuracy:.1f}')


if __name__ == "__main__":
    main()

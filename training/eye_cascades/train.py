"""Train the 16×16 and 24×24 open-eye cascades.

Usage: python -m training.eye_cascades.train DATA
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array
from albumd.vision.cascade import Cascade
from albumd.vision.eyes.cascade import (
    LARGE_WINDOW_PX,
    SMALL_WINDOW_PX,
    WINDOW_WIDTH_IOD,
    extract_search_windows,
    get_model_filename,
    make_eye_window,
    search_open_eyes,
)
from training.common.boosting import train_cascade
from training.common.command import initialise_command
from training.eye_cascades.samples import EyeRegion, compute_balanced_accuracy, load_training_regions, select_threshold

log = logging.getLogger(__name__)

SEED = 2008
# The inter-ocular distances that each detector trains on: around its native scale, down to the smallest faces.
IOD_RANGES_PX = {SMALL_WINDOW_PX: (18, 48), LARGE_WINDOW_PX: (24, 64)}
POSITIVES_PER_EYE = 3
# The paper uses 99.99%. This is lower because the labels are noisy and the eye corners are predicted.
PASS_RATE = 0.998


def make_positives(regions: list[EyeRegion], size: int, rng: np.random.Generator) -> Array:
    """Return augmented windows of open eyes, shape (n, size, size)."""
    open_faces = [region for region in regions if not region.is_closed] * POSITIVES_PER_EYE
    samples = (region.degrade_image(rng.uniform(*IOD_RANGES_PX[size]), rng) for region in open_faces)
    return np.array([region.crop_eye(eye, size, rng) for region in samples for eye in (0, 1)])


def iter_negative_batches(regions: list[EyeRegion], size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Yield batches indefinitely: mostly search windows of closed eyes, otherwise brows, temples and noses."""
    closed_regions = [region for region in regions if region.is_closed]
    while True:
        is_off_eye = rng.random() < 0.1
        pool = regions if is_off_eye else closed_regions
        region = pool[rng.integers(len(pool))].degrade_image(rng.uniform(*IOD_RANGES_PX[size]), rng)
        for eye in (0, 1):
            window = make_eye_window(region.corners, eye)
            width, angle = window.width * rng.uniform(0.9, 1.1), window.angle_radians + rng.normal(0, 0.1)
            window = window._replace(width=width, angle_radians=angle)
            if is_off_eye:
                # The vertical offset is large enough that no search window is centred on the eye.
                offset = rng.choice([-1, 1]) * rng.uniform(0.4, 0.5) * window.width / WINDOW_WIDTH_IOD
                window = window._replace(x=window.x - offset * np.sin(angle), y=window.y + offset * np.cos(angle))
            # Adjacent windows are nearly identical, so take a third of them from three times as many images.
            yield extract_search_windows(region.grey, window, size)[rng.integers(3) :: 3]


def calibrate_threshold(cascade: Cascade, held_out: list[EyeRegion]) -> Cascade:
    """Return `cascade` with the last stage's threshold that best separates the `held_out` classes."""
    last_stage = cascade.stages[-1]

    def replace_threshold(threshold: float) -> Cascade:
        stage = replace(last_stage, threshold=np.array(threshold, np.float32))
        return Cascade(cascade.size, (*cascade.stages[:-1], stage))

    min_threshold = float(last_stage.threshold) - 20
    cascades = [replace_threshold(min_threshold)]
    searches = (search_open_eyes(region.grey, region.corners, cascades) for region in held_out)
    max_scores = np.array([search.mean_confidences.max() for search in searches]) + min_threshold
    threshold = select_threshold(held_out, max_scores)
    accuracy = compute_balanced_accuracy(np.array([region.is_closed for region in held_out]), max_scores < threshold)
    log.info("threshold %.1f, from %.1f: held-out accuracy %.2f%%", threshold, last_stage.threshold, 100 * accuracy)
    return replace_threshold(threshold)


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    regions, held_out = load_training_regions(data_root)
    for size in (SMALL_WINDOW_PX, LARGE_WINDOW_PX):
        rng = np.random.default_rng([SEED, size])
        positives, negatives = make_positives(regions, size, rng), iter_negative_batches(regions, size, rng)
        cascade = train_cascade(positives, negatives, rng, pass_rate=PASS_RATE)
        calibrate_threshold(cascade, held_out).save_npz(BUILT_IN_MODELS_DIRECTORY / get_model_filename(size))


if __name__ == "__main__":
    main()

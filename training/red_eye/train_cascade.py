"""Train models/red_eye_cascade.npz.

Usage: python -m training.red_eye.train_cascade DATA
"""

import logging
import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array
from albumd.vision.cascade import sliding_windows
from albumd.vision.crops import CropWindow, Pyramid
from albumd.vision.redeye.eye_cascade import MODEL_FILE, WINDOW_SIDE_PX, crop_grey_window
from training.common.boosting import train_cascade
from training.common.command import initialise_command
from training.red_eye.eye_patches import EyePatch, load_eye_patches
from training.red_eye.samples import iter_background_photos, sample_patches
from training.red_eye.synthesis import Rng, synthesise_eye

SEED = 4
POSITIVE_COUNT = 7400  # As in the paper.
STAGE_SIZES = (6, 10, 16, 24, 36, 50, 70)
PASS_RATE = 0.995
WINDOW_SIDE_EYE_WIDTHS = 1.2
# The face-free search targets close-ups, so smaller eyes are excluded.
MIN_EYE_WIDTH_PX = 20
TILE_SIDE_PX = 100


def make_positive_windows(patches: list[EyePatch], rng: Rng, window_count: int) -> Array:
    """Return `window_count` windows centred on the pupil. Half are red, which in greyscale is lighter than the iris."""
    windows = []
    candidates = [patch for patch in patches if patch.is_pupil_visible and patch.eye_width_px >= MIN_EYE_WIDTH_PX]
    for patch in sample_patches(candidates, rng, window_count):
        eye = synthesise_eye(patch, rng, is_red=rng.random() < 0.5)
        x, y = rng.normal((eye.x, eye.y), 0.015 * eye.eye_width_px).tolist()
        width = WINDOW_SIDE_EYE_WIDTHS * eye.eye_width_px * math.exp(rng.normal(0, 0.12))
        windows.append(crop_grey_window(Pyramid(eye.pixels), CropWindow(x, y, width, is_mirrored=rng.random() < 0.5)))
    return np.stack(windows)


def iter_negative_windows(data_root: Path, rng: Rng, is_held_out: bool) -> Iterator[Array]:
    """Yield the windows of randomly scaled photo tiles indefinitely, except those centred on an eye."""
    colour_photos = iter_background_photos(data_root, is_held_out)
    photos = [(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), eyes) for pixels, eyes in colour_photos]
    weights = np.array([grey.size for grey, _ in photos])
    while True:
        grey, eyes = photos[rng.choice(len(photos), p=weights / weights.sum())]
        side = min(*grey.shape, round(TILE_SIDE_PX * 2 ** rng.uniform(-0.3, 2.5)))
        top, left = np.asarray(rng.integers(np.subtract(grey.shape, side - 1))).tolist()
        crop = grey[top : top + side, left : left + side]
        tile = cv2.resize(crop, (TILE_SIDE_PX, TILE_SIDE_PX), interpolation=cv2.INTER_AREA)
        windows = sliding_windows(tile, WINDOW_SIDE_PX, step=2)
        origins = 2 * np.moveaxis(np.indices(windows.shape[:2])[::-1], 0, -1)
        centres = (origins + WINDOW_SIDE_PX / 2) * side / TILE_SIDE_PX + (left, top)
        distances = np.linalg.norm(centres[:, :, None] - eyes[:, :2], axis=-1)
        yield windows[(distances > 0.5 * eyes[:, 2]).all(axis=-1)]


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    rng, patches = np.random.default_rng(SEED), load_eye_patches(data_root)
    positives = make_positive_windows([patch for patch in patches if not patch.is_held_out], rng, POSITIVE_COUNT)
    negatives = iter_negative_windows(data_root, rng, is_held_out=False)
    cascade = train_cascade(positives, negatives, rng, stage_sizes=STAGE_SIZES, pass_rate=PASS_RATE)
    cascade.save_npz(BUILT_IN_MODELS_DIRECTORY / MODEL_FILE)

    held_out_patches = [patch for patch in patches if patch.is_held_out]
    positive_scores = cascade.confidence(make_positive_windows(held_out_patches, rng, 1000))
    tiles = iter_negative_windows(data_root, rng, is_held_out=True)
    negative_scores = np.concatenate([cascade.confidence(next(tiles)) for _ in range(200)])
    for threshold in (0, -1, -2, -3, -4):
        rates = np.mean(positive_scores >= threshold), np.mean(negative_scores >= threshold)
        logging.info("held out, threshold %d: %.3f of positives, %.5f of negatives", threshold, *rates)


if __name__ == "__main__":
    main()

"""Training samples for the red-pupil network: synthetic red eyes, normal eyes, and red objects that are not eyes."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, Pyramid, crop_window
from albumd.vision.redeye.blobs import detect_red_blobs
from albumd.vision.redeye.network import INPUT_SIZE_PX, WINDOW_SIDE_EYE_WIDTHS, WINDOW_SIDE_RADII, encode_circle
from training.common.datasets import load_detected_meshes, read_labels, read_rgb
from training.red_eye.eye_patches import HOLDOUT_INTERVAL, EyePatch
from training.red_eye.synthesis import Rng, SyntheticEye, is_visibly_red, synthesise_eye, synthesise_hard_negative

# A smaller eye is too blurred for realistic synthesis.
MIN_SYNTHESIS_EYE_PX = 13
PORTRAIT_SAMPLING_INTERVAL = 2
# At this width the sclera, iris and lids identify an eye without the surrounding face.
MIN_STANDALONE_EYE_PX = 22
NEGATIVE_TARGET = np.zeros(5, np.float32)

Sample = tuple[Pixels, Array]
"""A crop and its targets: is red, is red and identifiable without a face, and the encoded circle."""


class SampleArrays(NamedTuple):
    """Stacked crops and targets."""

    crops: Array
    targets: Array


def stack_samples(samples: Iterator[Sample]) -> SampleArrays:
    """Stack the crops and the targets of `samples`."""
    crops, targets = zip(*samples, strict=True)
    return SampleArrays(np.stack(crops), np.stack(targets))


def sample_patches(patches: list[EyePatch], rng: Rng, patch_count: int) -> list[EyePatch]:
    """Sample `patch_count` patches, favouring the few large, sharp eyes, which resemble full-resolution photos."""
    weights = np.array([patch.eye_width_px for patch in patches]) ** 1.3
    return [patches[index] for index in rng.choice(len(patches), patch_count, p=weights / weights.sum())]


def synthesise_red_eyes(patches: list[EyePatch], rng: Rng, patch_count: int) -> Iterator[SyntheticEye]:
    """Synthesise `patch_count` red eyes and yield those that are visibly red."""
    candidates = [patch for patch in patches if patch.is_pupil_visible and patch.eye_width_px >= MIN_SYNTHESIS_EYE_PX]
    for patch in sample_patches(candidates, rng, patch_count):
        eye = synthesise_eye(patch, rng, is_red=True)
        if is_visibly_red(*eye[:4]):
            yield eye


def iter_red_eye_samples(patches: list[EyePatch], rng: Rng, patch_count: int) -> Iterator[Sample]:
    """Yield two positive samples for each visibly red eye among `patch_count` attempts."""
    for eye in synthesise_red_eyes(patches, rng, patch_count):
        for window in (_jitter_eye_window(eye, rng), _jitter_blob_window(eye.x, eye.y, eye.r, eye.angle_radians, rng)):
            target = [1, eye.eye_width_px >= MIN_STANDALONE_EYE_PX, *encode_circle(window, eye.x, eye.y, eye.r)]
            yield crop_window(eye.pixels, window, INPUT_SIZE_PX), np.array(target, np.float32)


def iter_non_red_eye_samples(patches: list[EyePatch], rng: Rng, patch_count: int) -> Iterator[Sample]:
    """Yield two negative samples for each of `patch_count` augmented eyes."""
    for patch in sample_patches(patches, rng, patch_count):
        eye = synthesise_eye(patch, rng, is_red=False)
        x, y, r = eye.x, eye.y, eye.r * rng.uniform(0.9, 1.4)
        if rng.random() < 0.25:  # The corners are the reddest part of a normal eye.
            offset = rng.choice([-1, 1]) * rng.uniform(0.25, 0.55) * eye.eye_width_px
            x, y = (eye.eye_x + offset * math.cos(eye.angle_radians), eye.eye_y + offset * math.sin(eye.angle_radians))
            r = eye.r * rng.uniform(0.5, 1.2)
        for window in (_jitter_eye_window(eye, rng), _jitter_blob_window(x, y, r, eye.angle_radians, rng)):
            yield crop_window(eye.pixels, window, INPUT_SIZE_PX), NEGATIVE_TARGET


def iter_unmodified_eye_samples(patches: list[EyePatch], rng: Rng) -> Iterator[Sample]:
    """Yield every eye without augmentation. Most are small, with colour fringes that `simulate_camera` lacks."""
    for patch in patches:
        centre = (len(patch.pixels) - 1) / 2
        window = _jitter_blob_window(centre, centre, 0.7 * patch.iris_radius_px, 0, rng)
        yield crop_window(patch.pixels, window, INPUT_SIZE_PX), NEGATIVE_TARGET


def _jitter_eye_window(eye: SyntheticEye, rng: Rng) -> CropWindow:
    """Return a window with the localisation error of the face mesh."""
    x, y = rng.normal((eye.eye_x, eye.eye_y), 0.06 * eye.eye_width_px).tolist()
    width = WINDOW_SIDE_EYE_WIDTHS * eye.eye_width_px * math.exp(rng.normal(0, 0.13))
    return CropWindow(x, y, width, eye.angle_radians)


def _jitter_blob_window(x: float, y: float, r: float, angle: float, rng: Rng) -> CropWindow:
    """Return a window with the localisation error of the blob search, a click or a previous pass."""
    sigma = rng.choice([0.12, 0.3])
    x, y = rng.normal((x, y), 2.2 * sigma * r).tolist()
    return CropWindow(x, y, WINDOW_SIDE_RADII * r * math.exp(rng.normal(0, sigma)), angle * (rng.random() < 0.3))


def iter_background_photos(data_root: Path, is_held_out: bool) -> Iterator[tuple[Pixels, Array]]:
    """Yield photos for negative mining, each with its eyes as (x, y, width) rows. One in ten is held out."""
    for dataset, interval in (("train/albums", 1), ("train/portraits", PORTRAIT_SAMPLING_INTERVAL)):
        entries = read_labels(data_root, dataset)
        photos = list(zip(entries, load_detected_meshes(data_root, dataset), strict=True))[::interval]
        for index, (entry, meshes) in enumerate(photos):
            if (index % HOLDOUT_INTERVAL == 0) == is_held_out:
                corners = np.reshape([mesh.eye_corners for mesh in meshes], (-1, 2, 2))
                widths = np.linalg.norm(corners[:, 1] - corners[:, 0], axis=1)
                yield read_rgb(data_root / dataset / entry["file"]), np.column_stack([corners.mean(axis=1), widths])


def is_outside_eyes(eyes: Array, x: float, y: float) -> bool:
    """Return whether (x, y) is outside all `eyes`, which are (x, y, width) rows."""
    return bool((np.hypot(eyes[:, 0] - x, eyes[:, 1] - y) > 0.5 * eyes[:, 2]).all())


def iter_background_samples(data_root: Path, rng: Rng, is_held_out: bool) -> Iterator[Sample]:
    """Yield negatives: red blobs in original and recoloured photos without red eye, and pupils drawn outside eyes."""
    for pixels, eyes in iter_background_photos(data_root, is_held_out):
        sample_count = pixels.size // 28_000 + 2
        saturated_pixels = cv2.transform(pixels, 1.7 * np.eye(3) - 0.7 / 3)
        permutations = [np.ascontiguousarray(pixels[..., order]) for order in itertools.permutations(range(3))]
        # Small photos are portraits, which are numerous. They supply nostrils, lips and ears.
        for variant in [saturated_pixels, *(permutations if sample_count > 20 else [permutations[rng.integers(6)]])]:
            for blob in detect_red_blobs(Pyramid(variant), 1024, 12, 2 * sample_count):
                if is_outside_eyes(eyes, blob.x, blob.y):
                    for _ in range(2):
                        window = _jitter_blob_window(blob.x, blob.y, blob.r, 0, rng)
                        yield crop_window(variant, window, INPUT_SIZE_PX), NEGATIVE_TARGET
        for _ in range(sample_count):
            x, y = rng.uniform(0, pixels.shape[1::-1]).tolist()
            r, side = rng.uniform(1.2, 4.5), 56
            if is_outside_eyes(eyes, x, y):
                window = CropWindow(x, y, side * rng.uniform(0.4, 2), rng.normal(0, 0.3))
                image = synthesise_hard_negative(crop_window(pixels, window, (side, side)), rng, r)
                window = _jitter_blob_window(side / 2, side / 2, r, 0, rng)
                yield crop_window(image, window, INPUT_SIZE_PX), NEGATIVE_TARGET

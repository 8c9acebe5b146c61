"""Training samples for the first-stage eye network: padded crops of both eyes, and their augmentations."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.crops import CropWindow, crop_window
from albumd.vision.eyes.first_stage import CROP_SIZE_PX
from albumd.vision.faces.eye_windows import make_eye_windows
from albumd.vision.faces.iris import EyeContour, detect_eye_contours
from training.common.datasets import LabelledFace, iter_labelled_faces

DATASETS = ("train/portraits", "train/pairs", "train/studio")
# Stored crops are wider and of higher resolution than the input, to allow translation, rotation and scaling.
CROP_MARGIN_SCALE, OVERSAMPLING_FACTOR = 1.4, 1.5
STORED_SIZE_PX = (84, 72)
HOLDOUT_INTERVAL = 8
# A synthetic blink stretches the skin from this height above the lashes.
LID_HEIGHT_EYE_WIDTHS = 0.42


@dataclass(frozen=True)
class EyeSample:
    """The stored eye crops and labels of one face."""

    state: str
    eye_crops: Array
    """Shape (2, height, width, 3): the right eye and the mirrored left eye."""
    lid_gaps: Array
    lid_points: Array
    """Shape (2 eyes, 2 lids, 9, 2), upper lid first, in `eye_crops` pixels."""
    source_width_px: float
    """The width of the network's crop in source photo pixels."""
    is_held_out: bool


def iter_samples(data_root: Path) -> Iterator[EyeSample]:
    """Yield a sample for each labelled face in DATASETS."""
    for dataset in DATASETS:
        for face in iter_labelled_faces(data_root, dataset):
            yield make_sample(face)


def is_held_out(person_id: str) -> bool:
    """Return whether `person_id` is excluded from training and reserved for calibration."""
    return zlib.crc32(person_id.encode()) % HOLDOUT_INTERVAL == 0


def make_sample(face: LabelledFace) -> EyeSample:
    """Crop both eyes of `face` and locate their lids with the iris model."""
    pixels, windows = face.read_pixels(), make_eye_windows(face.mesh, CROP_MARGIN_SCALE)
    contours = detect_eye_contours(pixels, face.mesh)
    return EyeSample(
        state=face.state,
        eye_crops=np.stack([crop_window(pixels, window, STORED_SIZE_PX) for window in windows]),
        lid_gaps=np.array([contour.lid_gap for contour in contours], np.float32),
        lid_points=np.stack(
            [
                project_lid_points(window, STORED_SIZE_PX, contour)
                for window, contour in zip(windows, contours, strict=True)
            ]
        ),
        source_width_px=windows[0].width / CROP_MARGIN_SCALE,
        is_held_out=is_held_out(face.person_id),
    )


def project_lid_points(window: CropWindow, size: tuple[int, int], contour: EyeContour) -> Array:
    """Return the upper and lower lid points (2, 9, 2) in the pixels of a crop of `window` at `size`."""
    inverse = cv2.invertAffineTransform(window.get_affine_matrix(size))
    return np.asarray(np.stack([contour.upper_lid, contour.lower_lid]) @ inverse[:, :2].T + inverse[:, 2])


def synthesise_closed_eye(eye: Array, lids: Array, rng: np.random.Generator, fraction: float = 1) -> Array:
    """Lower an open eye's upper lid by `fraction` of the opening. Most collections have no real blinks."""
    height, width = eye.shape[:2]
    columns, rows = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    upper, lower = (np.interp(columns, np.sort(lid[:, 0]), lid[np.argsort(lid[:, 0]), 1]) for lid in lids)
    eye_width = np.ptp(lids[0, :, 0])
    gap = cv2.GaussianBlur(np.maximum(lower - upper, 0)[None], (0, 0), 1.5)[0]
    opening = np.sqrt(gap / (gap.max() + 1e-3))
    lashes_end = upper - opening * eye_width * rng.uniform(0.01, 0.04)
    lower = lower + opening * eye_width * rng.uniform(0.03, 0.09)
    lid_shift = fraction * np.maximum(lower - lashes_end, 0)
    lash_height = eye_width * rng.uniform(0.06, 0.1)
    top = upper - eye_width * LID_HEIGHT_EYE_WIDTHS
    shift = lid_shift * np.clip((rows - top) / np.maximum(lashes_end + lid_shift - lash_height - top, 1), 0, 1) ** 0.8
    map_x = np.broadcast_to(columns, (height, width)).copy()
    lid = cv2.remap(eye, map_x, (rows - shift).astype(np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    alpha = np.clip((lower + 1 - rows) / 2, 0, 1)[..., None]
    return np.asarray(alpha * lid + (1 - alpha) * eye, np.uint8)


def occlude_eyes(eyes: Array, other_eyes: Array, rng: np.random.Generator) -> Array:
    """Occlude both eyes with dark lenses, or with an enlarged brow or cheek patch from `other_eyes`."""
    height, width = eyes.shape[1:3]
    mask = np.zeros((height, width), np.float32)
    centre = (width / 2 + rng.normal(0, 2), height / 2 + rng.uniform(-1, 6))
    cv2.ellipse(mask, (centre, (rng.uniform(50, 72), rng.uniform(34, 56)), rng.normal(0, 10)), 1.0, -1)
    alpha = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.6, 1.5))[..., None]
    corner = CropWindow(rng.choice([10, width - 10]), rng.choice([8, height - 8]), 24, rng.uniform(0, 6.3))
    patch = crop_window(other_eyes[0], corner, STORED_SIZE_PX)
    if rng.random() < 0.6:
        reflections = cv2.resize(rng.random((4, 5, 1), np.float32) ** 3, STORED_SIZE_PX, interpolation=cv2.INTER_CUBIC)
        patch = rng.uniform(0, 0.12) * eyes + rng.uniform(0, 70) * reflections[..., None] + rng.uniform(3, 22, 3)
    return np.asarray(np.clip(alpha * patch + (1 - alpha) * eyes, 0, 255), np.uint8)


def augment_eye_crops(eyes: Array, source_width_px: float, rng: np.random.Generator) -> Array:
    """Return the network's crops with random alignment error, glare, lighting and camera degradation."""
    height, width = eyes.shape[1:3]
    crop_width, angle = CROP_SIZE_PX[0] * OVERSAMPLING_FACTOR * rng.lognormal(0, 0.09), rng.normal(0, 0.07)
    shifts: Array = rng.normal(0, 1.8, 2) + rng.normal(0, 1.2, (2, 2))
    windows = [CropWindow((width - 1) / 2 + x, (height - 1) / 2 + y, crop_width, angle) for x, y in shifts]
    crops = np.vstack([crop_window(eye, window, CROP_SIZE_PX) for eye, window in zip(eyes, windows, strict=True)])

    if rng.random() < 0.15:
        crops = _add_glare(crops, rng)
    crops = augment_lighting(crops, rng)
    if rng.random() < 0.75:
        crops = _degrade_crops(crops, source_width_px, rng)
    return crops


def augment_lighting(pixels: Array, rng: np.random.Generator) -> Array:
    """Apply random gamma, gain and colour cast, and occasionally convert to greyscale."""
    levels = np.linspace(0, 1, 256)[:, None, None] ** rng.lognormal(0, 0.3)
    gain = rng.lognormal(-0.15, 0.35) * rng.lognormal(0, 0.08, 3)
    pixels = cv2.LUT(pixels, np.clip(255 * gain * levels + rng.exponential(5), 0, 255).astype(np.uint8))
    if rng.random() < 0.15:
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return pixels


def _add_glare(crops: Array, rng: np.random.Generator) -> Array:
    glare = np.zeros_like(crops)
    x, y, size = rng.uniform(8, 32), rng.uniform(6, 26), tuple(rng.uniform(2, 10, 2))
    colour = rng.uniform(0.7, 1, 3) * rng.uniform(40, 200)
    for centre in ((x, y), (CROP_SIZE_PX[0] - x, y + CROP_SIZE_PX[1])):
        cv2.ellipse(glare, (centre, size, 0.0), colour.tolist(), -1)
    return cv2.add(crops, cv2.GaussianBlur(glare, (0, 0), 0.8))


def _degrade_crops(crops: Array, source_width_px: float, rng: np.random.Generator) -> Array:
    """Randomise resolution, blur, noise and compression, which would otherwise identify the collection."""
    height, width = crops.shape[:2]
    scaled_width = round(rng.uniform(18, 44))
    crops = cv2.resize(crops, (scaled_width, round(scaled_width * height / width)), interpolation=cv2.INTER_AREA)
    if min(scaled_width, source_width_px) > 24 and rng.random() < 0.3:
        crops = cv2.GaussianBlur(crops, (0, 0), rng.uniform(0.4, 1.1))
    elif rng.random() < 0.4:
        amount = rng.uniform(0.3, 1.2)
        crops = cv2.addWeighted(crops, 1 + amount, cv2.GaussianBlur(crops, (0, 0), 1), -amount, 0)
    noise = rng.standard_normal((*crops.shape[:2], 1), np.float32) * rng.exponential(0.05) * crops[..., 1].std()
    crops = np.clip(crops + noise, 0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        _, jpeg = cv2.imencode(".jpg", crops, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])
        crops = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return cv2.resize(crops, (width, height))

"""Real eyes with located irises and lids, the source images for training the red-eye models."""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, crop_window, make_window_between
from albumd.vision.faces.iris import EyeContour, detect_eye_contours
from training.common.datasets import CACHE_DIRECTORY, LabelledFace, iter_labelled_faces

DATASETS = ("train/studio", "train/portraits", "train/pairs")
PATCH_SIDE_EYE_WIDTHS = 3.2
# The models' inputs show an eye at about 30 px, so a higher resolution is not needed.
MAX_EYE_WIDTH_PX = 48
# Below this lid gap the iris model is unreliable, and a synthetic pupil would overlap the lids.
MIN_SYNTHESIS_LID_GAP = 0.22
CLOSED_SAMPLING_INTERVAL, HOLDOUT_INTERVAL = 3, 10


@dataclass(frozen=True)
class EyePatch:
    """A square, upright crop centred on the iris. Lengths are in crop pixels."""

    pixels: Pixels
    lid_points: Array
    """The polygon of the eye opening, relative to the iris centre."""
    iris_radius_px: float
    eye_width_px: float
    is_pupil_visible: bool
    is_held_out: bool


def is_held_out(face: LabelledFace, index: int) -> bool:
    """Return whether `face` is held out: one face in ten, or one person in ten if identities are labelled."""
    return int(face.label.get("person", index)) % HOLDOUT_INTERVAL == 0


def is_pupil_visible(face: LabelledFace, eye: EyeContour) -> bool:
    """Return whether `eye` is open enough for a synthetic pupil."""
    return face.state in ("open", "unlabelled", "side", "unsure") and eye.lid_gap > MIN_SYNTHESIS_LID_GAP


def get_lid_polygon(eye: EyeContour) -> Array:
    """Return the points around the eye opening, shape (n, 2)."""
    return np.concatenate([eye.lower_lid, eye.upper_lid[::-1]])


def load_eye_patches(data_root: Path) -> list[EyePatch]:
    """Return the patches of all DATASETS, extracting and caching them on first use."""
    cache_path = CACHE_DIRECTORY / "red-eye-patches.pickle"
    if not cache_path.exists():
        patches = [patch for dataset in DATASETS for patch in _extract_patches(data_root, dataset)]
        temporary_path = cache_path.with_suffix(f".{os.getpid()}")
        temporary_path.write_bytes(pickle.dumps(patches))
        temporary_path.replace(cache_path)
    return list(pickle.loads(cache_path.read_bytes()))


def _extract_patches(data_root: Path, dataset: str) -> list[EyePatch]:
    patches = []
    for index, face in enumerate(iter_labelled_faces(data_root, dataset)):
        if face.state == "closed" and index % CLOSED_SAMPLING_INTERVAL:
            continue
        pixels = face.read_pixels()
        is_held_out_face = is_held_out(face, index)
        for corners, eye in zip(face.mesh.eye_corners, detect_eye_contours(pixels, face.mesh), strict=True):
            eye_window = make_window_between(corners[0], corners[1], 1)
            side = max(16, round(PATCH_SIDE_EYE_WIDTHS * min(eye_window.width, MAX_EYE_WIDTH_PX)))
            x, y = eye.iris_centre
            window = CropWindow(x, y, PATCH_SIDE_EYE_WIDTHS * eye_window.width, eye_window.angle_radians)
            to_patch = np.linalg.inv(window.get_affine_matrix((side, side))[:, :2])
            lids = (get_lid_polygon(eye) - eye.iris_centre) @ to_patch.T
            scale = side / window.width
            has_visible_pupil = is_pupil_visible(face, eye)
            crop = crop_window(pixels, window, (side, side))
            iris_radius_px, eye_width_px = eye.iris_radius_px * scale, eye_window.width * scale
            patches.append(EyePatch(crop, lids, iris_radius_px, eye_width_px, has_visible_pupil, is_held_out_face))
    return patches

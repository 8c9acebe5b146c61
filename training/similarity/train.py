"""Fit the similarity model, which distinguishes scenes and the people within one scene.

Usage: python -m training.similarity.train DATA
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import Pyramid
from albumd.vision.faces.mesh import LANDMARK_INDICES, FaceMesh
from albumd.vision.similarity import person_features, scene_features
from albumd.vision.similarity.metrics import FACE_BYTES, KEY_BYTES, KEY_COUNT
from albumd.vision.similarity.signatures import MODEL_FILE, SimilarityModel
from training.common.augmentation import degrade_face, simulate_second_shot, simulate_side_light
from training.common.command import initialise_command
from training.common.datasets import LabelledFace, iter_labelled_faces, read_labels, read_rgb

SEED = 5
ANCHOR_COUNT = 60
# The frontal face's extent, from the hairline to just above the chin, in units of the outer eye corner distance.
FRONTAL_X_RANGE, FRONTAL_Y_RANGE = (-0.75, 0.75), (-0.5, 1.1)
# Allows a small residual at the anchors, since the mesh points are noisy.
WARP_REGULARISATION = 0.02
# Added to each within-person variance, as a fraction of their mean, because there are few pairs.
RIDGE = 0.05
# The weight of each augmentation relative to the real pairs. Without the last two, different people in the same
# side light are matched.
AUGMENTATION_WEIGHTS = {simulate_second_shot: 2, simulate_side_light: 2, degrade_face: 3}
# Studio faces are repeated this many times, so that sharpness and even lighting do not raise similarity.
STUDIO_WEIGHT = 7

ShotPair = tuple[LabelledFace, LabelledFace]


def load_shot_pairs(data_root: Path, dataset: str) -> list[ShotPair]:
    """Return the pairs of photos in `dataset` that show one person in one scene."""
    faces_by_pair = defaultdict(list)
    for face in iter_labelled_faces(data_root, dataset):
        faces_by_pair[face.label.get("pair", face.label["person"])].append(face)
    return [(faces[0], faces[1]) for faces in faces_by_pair.values() if len(faces) == 2]


def _normalise_points(mesh: FaceMesh) -> Array:
    """Return the 2D mesh points, transformed so that the outer eye corners are at (-0.5, 0) and (0.5, 0)."""
    points = mesh.points[:, 0] + 1j * mesh.points[:, 1]
    right, left = points[LANDMARK_INDICES[0]], points[LANDMARK_INDICES[3]]
    unit_points = (points - (right + left) / 2) / (left - right)
    return np.stack([unit_points.real, unit_points.imag], axis=1)


def fit_warp(frontal_meshes: list[FaceMesh]) -> tuple[Array, Array]:
    """Return anchor indices spread over the face except the lids, and their thin-plate spline to frontal pixels."""
    mean = np.mean([_normalise_points(mesh) for mesh in frontal_meshes], axis=0)
    anchors = LANDMARK_INDICES[:4]
    eyes = mean[anchors].reshape(2, 2, 2).mean(axis=1)
    is_off_lids = (np.linalg.norm((mean[:, None] - eyes) / (0.17, 0.12), axis=2) > 1).all(axis=1)
    while len(anchors) < ANCHOR_COUNT:
        anchors.append(int((np.linalg.norm(mean[:, None] - mean[anchors], axis=2).min(axis=1) * is_off_lids).argmax()))

    def compute_basis(points: Array) -> Array:
        squared_distances = ((points[:, None] - mean[anchors]) ** 2).sum(axis=2)
        return np.hstack([squared_distances * np.log(squared_distances + 1e-12), np.ones((len(points), 1)), points])

    rows = compute_basis(mean[anchors]) + WARP_REGULARISATION * np.eye(ANCHOR_COUNT, ANCHOR_COUNT + 3)
    system = np.vstack([rows, np.hstack([rows[:, ANCHOR_COUNT:].T, np.zeros((3, 3))])])
    axes = (np.linspace(*extent, person_features.FRONTAL_SIDE_PX) for extent in (FRONTAL_X_RANGE, FRONTAL_Y_RANGE))
    grid = np.stack(np.meshgrid(*axes), axis=2)
    warp = compute_basis(grid.reshape(-1, 2)) @ np.linalg.inv(system)[:, :ANCHOR_COUNT]
    return np.array(anchors), warp.astype(np.float32)


def extract_augmented_features(
    faces: list[LabelledFace], anchors: Array, warp: Array, rng: np.random.Generator
) -> Array:
    """Return the features of each face and its augmentations, also mirrored: (faces, views, 2, features)."""

    def extract_with_mirror(pixels: Pixels, mesh: FaceMesh) -> list[Array]:
        face = person_features.frontalise_face(Pyramid(pixels), mesh, anchors, warp)
        return [person_features.extract_face_features(view) for view in (face, cv2.flip(face, 1))]

    shots = ((face.read_pixels(), face.mesh) for face in faces)
    face_views = ([shot, *(augment(*shot, rng) for augment in AUGMENTATION_WEIGHTS)] for shot in shots)
    return np.array([[extract_with_mirror(*view) for view in views] for views in face_views])


def _compute_scatter(rows: Array) -> Array:
    rows = rows.reshape(-1, rows.shape[-1]).astype(np.float64)
    return np.asarray(rows.T @ rows / len(rows))


def fit_face_axes(studio: Array, video: Array, portraits: Array) -> tuple[Array, Array]:
    """Return the mean face and the principal between-person axes, after whitening the within-person scatter.

    The inputs come from `extract_augmented_features`. `studio` and `video` are paired: (pairs, 2, views, 2, features).
    The axes are scaled to equal variance, so that no single attribute, such as skin tone or side light, dominates.
    """
    pairs = np.concatenate([studio, video])[:, :, :2]
    within_scatter = _compute_scatter(pairs[:, 0, :, None] - pairs[:, 1, None])
    for view, weight in enumerate(AUGMENTATION_WEIGHTS.values(), start=1):
        within_scatter += weight * _compute_scatter(portraits[:, view] - portraits[:, 0])
    within_variances, directions = np.linalg.eigh(within_scatter)
    whitening = directions / np.sqrt(within_variances / within_variances.mean() + RIDGE)
    people = np.concatenate([portraits[:, 0], *[np.concatenate(studio[:, :, 0])] * STUDIO_WEIGHT])
    mean = people.mean(axis=(0, 1))
    between_variances, axes = np.linalg.eigh(whitening.T @ _compute_scatter(people - mean) @ whitening)
    return mean, (whitening @ (axes[:, -FACE_BYTES:] / np.sqrt(between_variances[-FACE_BYTES:]))).T


def fit_scene_planes(data_root: Path, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the mean layout features and the random hyperplanes that hash them into sort keys."""
    datasets = "train/albums", "train/pairs"
    paths = [data_root / dataset / entry["file"] for dataset in datasets for entry in read_labels(data_root, dataset)]
    thumbnails = (scene_features.make_thumbnail(Pyramid(read_rgb(path))) for path in paths)
    mean = np.mean([scene_features.extract_layout_features(thumbnail) for thumbnail in thumbnails], axis=0)
    return mean, rng.standard_normal((KEY_COUNT * KEY_BYTES * 8, len(mean)))


@dataclass(frozen=True)
class SimilarityDataset:
    """Training data with precomputed features, from which several models can be fitted."""

    anchors: Array
    warp: Array
    studio_pairs: list[ShotPair]
    video_pairs: list[ShotPair]
    features: tuple[Array, Array, Array]
    """The studio, video and portrait arguments of `fit_face_axes`."""
    scene_planes: tuple[Array, Array]

    @classmethod
    def from_directory(cls, data_root: Path) -> SimilarityDataset:
        """Load the training sets under `data_root` and extract their features."""
        rng = np.random.default_rng(SEED)
        studio, video = load_shot_pairs(data_root, "train/studio"), load_shot_pairs(data_root, "train/pairs")
        anchors, warp = fit_warp([face.mesh for shots in studio for face in shots if not face.label["smiling"]])
        studio_features, video_features = (
            np.array([extract_augmented_features(list(shots), anchors, warp, rng) for shots in pairs])
            for pairs in (studio, video)
        )
        faces = iter_labelled_faces(data_root, "train/portraits")
        portraits = [face for face in faces if face.state in ("open", "closed", "unlabelled")]
        features = studio_features, video_features, extract_augmented_features(portraits, anchors, warp, rng)
        return cls(anchors, warp, studio, video, features, fit_scene_planes(data_root, rng))

    def fit_model(self, is_excluded: Callable[[ShotPair], bool] = lambda _: False) -> SimilarityModel:
        """Fit a model on the portraits and on the pairs for which `is_excluded` is false."""
        studio, video, portraits = self.features
        studio_mask = [not is_excluded(shots) for shots in self.studio_pairs]
        video_mask = [not is_excluded(shots) for shots in self.video_pairs]
        parameters = *fit_face_axes(studio[studio_mask], video[video_mask], portraits), *self.scene_planes
        return SimilarityModel(self.anchors, self.warp, *(array.astype(np.float16) for array in parameters))


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    model = SimilarityDataset.from_directory(data_root).fit_model()
    np.savez_compressed(BUILT_IN_MODELS_DIRECTORY / MODEL_FILE, **model._asdict())


if __name__ == "__main__":
    main()

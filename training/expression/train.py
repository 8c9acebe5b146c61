"""Train the smile classifier on mouth shape, and distil the iris model's gaze into a small network.

Usage: python -m training.expression.train DATA
"""

import logging
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.linear_model import HuberRegressor, LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from torch import nn

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import Pyramid
from albumd.vision.expression import GAZE_MODEL_FILE, GAZE_UNIT_DEGREES, MODEL_FILE, crop_eyes, measure_mouth_shape
from albumd.vision.faces.iris import detect_eye_contours
from albumd.vision.faces.mesh import FaceMesh
from training.common.augmentation import downscale_face, simulate_second_shot
from training.common.command import initialise_command
from training.common.datasets import iter_labelled_faces
from training.common.tflite_export import LiteGraph

log = logging.getLogger(__name__)

# In units of the inter-ocular distance (IOD).
EYEBALL_RADIUS_IOD = 0.19
# The iris model labels faces of at least the first width. Augmentation downscales them as far as the second.
MIN_TEACHER_FACE_WIDTH_PX, MIN_FACE_WIDTH_PX = 60, 38
MAX_YAW_DEGREES = 45
STEP_COUNT, BATCH_SIZE, HOLDOUT_INTERVAL = 2500, 96, 10


def fit_smile(data_root: Path, rng: np.random.Generator) -> dict[str, Array]:
    """Fit the smile logistic regression on the studio photos, and return its weights and bias."""
    shapes, labels, person_ids = [], [], []
    for face in iter_labelled_faces(data_root, "train/studio"):
        pixels, mesh = downscale_face(face.read_pixels(), face.mesh, 150)
        for view in (mesh, *(simulate_second_shot(pixels, mesh, rng)[1] for _ in range(2))):
            shapes.append(measure_mouth_shape(view))
            labels.append(face.label["smiling"])
            person_ids.append(face.label["person"])
    # Mouth opening gets zero weight: in the studio set only smiles part the lips, but elsewhere speech does too.
    scale = np.array([1, 1, 1, 1, 0]) / np.std(shapes, axis=0)
    model = LogisticRegression(C=0.02)
    accuracy = cross_val_score(model, shapes * scale, labels, groups=person_ids, cv=GroupKFold()).mean()
    log.info("Smile accuracy on held-out people: %.1f%%", 100 * accuracy)
    model.fit(shapes * scale, labels)
    return {"smile_weights": model.coef_[0] * scale, "smile_bias": model.intercept_[0]}


def measure_iris_angles(pixels: Pixels, mesh: FaceMesh) -> Array:
    """Return each iris's angle from the eye centre towards the nose, in degrees, from Google's iris model."""
    eyes = detect_eye_contours(pixels, mesh)
    centres = np.array([(eye.lower_lid[0] + eye.lower_lid[-1]) / 2 for eye in eyes])
    eye_axis = centres[1] - centres[0]
    shifts = np.array([eye.iris_centre for eye in eyes]) - centres
    return np.asarray(np.degrees(shifts @ eye_axis / (eye_axis @ eye_axis) / EYEBALL_RADIUS_IOD) * (1, -1))


def crop_degraded_eyes(pixels: Pixels, mesh: FaceMesh, rng: np.random.Generator) -> Array:
    """Return the eye crops after random downscaling, blur and mesh jitter."""
    pixels, mesh = downscale_face(pixels, mesh, rng.uniform(MIN_FACE_WIDTH_PX, 110))
    jitter = np.append(rng.normal(0, 0.012 * mesh.width_px, 2), 0)
    blurred_pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.1, 0.9))
    return crop_eyes(Pyramid(blurred_pixels), FaceMesh(mesh.points + jitter, mesh.logit))


def build_gaze_network() -> nn.Sequential:
    """Build the untrained network that maps one eye crop to an iris angle."""

    def build_block(in_channels: int, out_channels: int, stride: int) -> list[nn.Module]:
        return [nn.Conv2d(in_channels, out_channels, 3, stride, 1), nn.BatchNorm2d(out_channels), nn.ReLU()]

    layers = [*build_block(1, 8, 1), *build_block(8, 16, 2), *build_block(16, 32, 2), *build_block(32, 32, 2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 2 * 3, 1))


def train_gaze_network(network: nn.Sequential, views: Array, angles: Array, rng: np.random.Generator) -> None:
    """Train `network` on single eyes from `views` (faces, views, 2, height, width) and `angles` (faces, 2)."""
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEP_COUNT)
    for _ in range(STEP_COUNT):
        face, view, side = (rng.integers(count, size=BATCH_SIZE) for count in views.shape[:3])
        crops = views[face, view, side, None]
        # Vary the contrast, which glare on glasses reduces.
        crops = crops * rng.uniform(0.5, 1.2, (BATCH_SIZE, 1, 1, 1)) + rng.normal(0, 0.06, crops.shape)
        predictions = network(torch.from_numpy(crops).float())[:, 0]
        targets = torch.from_numpy(angles[face, side] / GAZE_UNIT_DEGREES).float()
        loss = nn.functional.smooth_l1_loss(predictions, targets, beta=0.5)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    network.eval()


def fit_gaze(data_root: Path, rng: np.random.Generator) -> dict[str, Array]:
    """Train and export the gaze network, and return the gaze-per-yaw coefficient."""
    crops, teacher_angles, yaws = [], [], []
    for face in iter_labelled_faces(data_root, "train/portraits"):
        mesh = face.mesh
        is_measurable = mesh.width_px >= MIN_TEACHER_FACE_WIDTH_PX and abs(mesh.yaw_degrees) < MAX_YAW_DEGREES
        if is_measurable and face.state in ("open", "unsure", "side"):
            pixels = face.read_pixels()
            crops.append([crop_eyes(Pyramid(pixels), mesh), *(crop_degraded_eyes(pixels, mesh, rng) for _ in range(3))])
            teacher_angles.append(measure_iris_angles(pixels, mesh))
            yaws.append(mesh.yaw_degrees)
    views, angles = np.array(crops), np.array(teacher_angles)
    is_held_out = np.arange(len(angles)) % HOLDOUT_INTERVAL == 0
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network = build_gaze_network()
    train_gaze_network(network, views[~is_held_out], angles[~is_held_out], rng)
    graph = LiteGraph((1, *views.shape[2:]))
    outputs = graph.add_layers(network, graph.add_reshape(graph.input_tensor, 2, 1, *views.shape[3:]))
    graph.save_model(BUILT_IN_MODELS_DIRECTORY / GAZE_MODEL_FILE, graph.add_reshape(outputs, 1, 2))

    held_out_views = torch.from_numpy(views[is_held_out])
    inputs = held_out_views.flatten(0, 2)[:, None]
    predictions = GAZE_UNIT_DEGREES * network(inputs).reshape(held_out_views.shape[:3]).numpy(force=True)
    error = np.abs((predictions - angles[is_held_out, None]) @ (0.5, -0.5)).mean()
    log.info("Gaze, %d faces: held-out error %.1f degrees against the iris model", len(angles), error)
    # Most portrait subjects look at the camera, whatever their head pose.
    regression = HuberRegressor(epsilon=1.05, fit_intercept=False).fit(np.array(yaws)[:, None], angles @ (0.5, -0.5))
    return {"gaze_per_yaw": regression.coef_[0]}


def main() -> None:
    """Run the command."""
    data_root, rng = initialise_command(__doc__), np.random.default_rng(0)
    arrays = fit_smile(data_root, rng) | fit_gaze(data_root, rng)
    float16_arrays = {name: np.float16(array) for name, array in arrays.items()}
    np.savez_compressed(BUILT_IN_MODELS_DIRECTORY / MODEL_FILE, allow_pickle=False, **float16_arrays)


if __name__ == "__main__":
    main()

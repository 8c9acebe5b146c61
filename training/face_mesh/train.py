"""Train models/face_quick_mesh.tflite by distillation from Google's face mesh.

Usage: python -m training.face_mesh.train DATA

The first layers take two thirds of the teacher's time. A short stem on a half-resolution input is trained to reproduce
their output. The later layers are retained and then fine-tuned with the stem.
"""

import logging
from collections import deque
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array
from albumd.vision.faces.mesh import CROP_SCALE, FAST_INPUT_SIZE_PX, FAST_MODEL_FILE, INPUT_SIZE_PX, LANDMARK_INDICES
from training.common.command import initialise_command
from training.common.layers import build_conv_bn
from training.common.tflite_export import LiteGraph
from training.face_mesh.samples import RegionDataset, load_datasets
from training.face_mesh.teacher import (
    LOGIT_TENSOR_INDEX,
    POINTS_TENSOR_INDEX,
    SHARED_TENSOR_INDEX,
    load_mesh_layers,
    load_teacher_network,
)

# The stem replaces the teacher up to the first tensor. Its loss uses the second, which follows the activation.
STEM_TENSOR_INDEX, STEM_ACTIVATION_TENSOR_INDEX = 63, 65
SEED, STEM_STEP_COUNT, STEP_COUNT, BATCH_SIZE = 0, 2500, 11_000, 16
STEM_LEARNING_RATE, STEM_FINE_TUNE_LEARNING_RATE, FINE_TUNE_LEARNING_RATE = 1e-2, 2.5e-3, 3e-4
# Generating a sample costs as much as training on it, so each is used about three times.
NEW_SAMPLES_PER_STEP, REPLAY_BUFFER_SIZE = 5, 12_000
# The last layer is most of the file. This many principal components explain nearly all of its output.
POINT_COMPONENT_COUNT = 96
CONFIDENT_LOGIT = 8

log = logging.getLogger(__name__)


class MeshOutputs(NamedTuple):
    """The outputs and intermediate features of the teacher or the student."""

    points: Tensor
    """In pixels of the teacher's crop."""
    logit: Tensor
    stem_features: Tensor
    shared_features: Tensor


class FastMeshNetwork(nn.Module):
    """The student: a new stem followed by the teacher's later layers."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            *build_conv_bn(3, 48, 6, 4),
            nn.ReLU(True),
            *build_conv_bn(48, 32, 1),
            nn.ReLU(True),
            *build_conv_bn(32, 32, 3, groups=32),
            *build_conv_bn(32, 64, 1),
            *load_mesh_layers(STEM_TENSOR_INDEX, STEM_ACTIVATION_TENSOR_INDEX),
        )
        self.backbone = load_mesh_layers(STEM_ACTIVATION_TENSOR_INDEX, SHARED_TENSOR_INDEX)
        self.points_head = load_mesh_layers(SHARED_TENSOR_INDEX, POINTS_TENSOR_INDEX)
        self.logit_head = load_mesh_layers(SHARED_TENSOR_INDEX, LOGIT_TENSOR_INDEX)

    def forward(self, crops: Tensor) -> MeshOutputs:
        """Return the outputs for `crops` of shape (n, 3, height, width) in [0, 1]."""
        stem = self.stem(crops)
        features = self.backbone(stem)
        points = self.points_head(features).view(len(crops), -1, 3)
        return MeshOutputs(points, self.logit_head(features).ravel(), stem, features)


class ReplayBuffer:
    """The most recent crops, each with the teacher's outputs."""

    def __init__(self, dataset: RegionDataset, sample_count: int) -> None:
        outputs = POINTS_TENSOR_INDEX, LOGIT_TENSOR_INDEX, STEM_ACTIVATION_TENSOR_INDEX, SHARED_TENSOR_INDEX
        self._dataset, self._rng, self._teacher = dataset, Random(SEED), load_teacher_network(*outputs)
        self._samples: deque[list[Array]] = deque(maxlen=REPLAY_BUFFER_SIZE)
        self.add_samples(sample_count)

    def add_samples(self, sample_count: int) -> None:
        """Generate `sample_count` crops and label them with the teacher."""
        for _ in range(sample_count):
            full_crop, fast_crop = self._dataset.sample_crops(self._rng)
            self._samples.append([fast_crop, *self._teacher(full_crop, 1 / 255)])

    def sample_batch(self, sample_count: int) -> tuple[Tensor, MeshOutputs]:
        """Return `sample_count` random student inputs and the teacher's outputs for them."""
        rows = self._rng.sample(self._samples, sample_count)
        crops, points, logit, stem, features = (torch.from_numpy(np.stack(item)) for item in zip(*rows, strict=True))
        feature_maps = (item.permute(0, 3, 1, 2) for item in (stem, features))
        return crops.permute(0, 3, 1, 2) / 255, MeshOutputs(
            points.view(sample_count, -1, 3), logit.ravel(), *feature_maps
        )


def _compute_loss(student: MeshOutputs, teacher: MeshOutputs) -> Tensor:
    """Weight the point loss by face probability. Feature matching retains what the teacher's larger dataset taught."""
    errors = (student.points - teacher.points).norm(dim=2)
    point_losses = (errors.mean(1) + 0.3 * errors[:, LANDMARK_INDICES].mean(1)) * torch.sigmoid(teacher.logit / 2)
    stem_error = (student.stem_features - teacher.stem_features).square().mean()
    feature_loss = 0.2 * stem_error + 0.2 * (student.shared_features - teacher.shared_features).square().mean()
    return feature_loss + 0.3 * point_losses.mean() + 0.02 * nn.functional.smooth_l1_loss(student.logit, teacher.logit)


def train_network(network: FastMeshNetwork, buffer: ReplayBuffer, step_count: int, *, is_stem_only: bool) -> None:
    """Train `network` in place. With `is_stem_only`, fit only the stem's features."""
    pretrained_modules = network.backbone, network.points_head, network.logit_head
    pretrained_parameters = [parameter for module in pretrained_modules for parameter in module.parameters()]
    optimiser = torch.optim.Adam([{"params": network.stem.parameters()}, {"params": pretrained_parameters}], fused=True)
    rates = STEM_LEARNING_RATE if is_stem_only else STEM_FINE_TUNE_LEARNING_RATE, FINE_TUNE_LEARNING_RATE
    network.train()
    for step in range(step_count):
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min((step + 1) / 100, 1 - step / step_count)
        buffer.add_samples(NEW_SAMPLES_PER_STEP)
        crops, teacher = buffer.sample_batch(BATCH_SIZE)
        if is_stem_only:
            loss = (network.stem(crops) - teacher.stem_features).square().mean()
        else:
            loss = _compute_loss(network(crops), teacher)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 1000 == 999:
            log.info("step %d: loss %.3f", step + 1, loss.item())
    network.eval()


@torch.no_grad()
def log_metrics(network: FastMeshNetwork, dataset: RegionDataset, sample_count: int = 1000) -> None:
    """Log the point error and the classification agreement with the teacher on `sample_count` crops."""
    crops, teacher = ReplayBuffer(dataset, sample_count).sample_batch(sample_count)
    student = network(crops)
    offsets = (student.points - teacher.points)[teacher.logit > CONFIDENT_LOGIT, :, :2]
    errors = offsets.norm(dim=2) * CROP_SCALE / INPUT_SIZE_PX[0]
    log.info("point error %.4f face sizes, at the eyes %.4f", errors.mean(), errors[:, LANDMARK_INDICES[:4]].mean())
    log.info("classification agreement %.4f", ((student.logit > 0) == (teacher.logit > 0)).float().mean())


@torch.no_grad()
def compress_points_head(network: FastMeshNetwork, buffer: ReplayBuffer) -> list[nn.Module]:
    """Return the points head factorised through its principal components, with outputs in student crop pixels."""
    *head, last_layer = network.points_head
    points = torch.cat([network(buffer.sample_batch(200)[0]).points.flatten(1) for _ in range(20)])
    mean, scale = points.mean(0), FAST_INPUT_SIZE_PX[0] / INPUT_SIZE_PX[0]
    directions = torch.linalg.svd(points - mean, full_matrices=False).Vh[:POINT_COMPONENT_COUNT]
    encoder = nn.Conv2d(last_layer.in_channels, POINT_COMPONENT_COUNT, 3)
    decoder = nn.Conv2d(POINT_COMPONENT_COUNT, len(mean), 1)
    weight = torch.tensordot(directions, last_layer.weight, 1)
    encoder.load_state_dict({"weight": weight, "bias": directions @ (last_layer.bias - mean)})
    decoder.load_state_dict({"weight": scale * directions.T[..., None, None], "bias": scale * mean})
    return [*head, encoder, decoder]


def export_network(network: FastMeshNetwork) -> None:
    """Write `network` to the models directory as TFLite."""
    graph = LiteGraph((1, *FAST_INPUT_SIZE_PX, 3))
    features = graph.add_layers([network.stem, network.backbone], graph.input_tensor, is_channels_last=True)
    head_modules = network.points_head, network.logit_head
    heads = (graph.add_layers(head, features, is_channels_last=True) for head in head_modules)
    graph.save_model(BUILT_IN_MODELS_DIRECTORY / FAST_MODEL_FILE, *heads)


def main() -> None:
    """Run the command."""
    training_set, held_out_set = load_datasets(initialise_command(__doc__))
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    network, buffer = FastMeshNetwork().to(memory_format=torch.channels_last), ReplayBuffer(training_set, 1000)
    train_network(network, buffer, STEM_STEP_COUNT, is_stem_only=True)
    train_network(network, buffer, STEP_COUNT, is_stem_only=False)
    log_metrics(network, held_out_set)
    network.points_head = nn.Sequential(*compress_points_head(network, buffer))
    export_network(network)


if __name__ == "__main__":
    main()

"""Train models/face_sweep.tflite (proposal) and then models/face_check.tflite (refinement).

Usage: python -m training.face_detection.train_proposal_networks DATA
"""

import logging
from collections.abc import Callable
from functools import partial
from random import Random

import numpy as np
import torch
from torch import nn

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array
from albumd.vision.faces.proposals import PROPOSAL_MODEL_FILE, REFINEMENT_MODEL_FILE, REFINEMENT_SIZE_PX
from training.common.command import initialise_command
from training.common.layers import Residual, build_conv_bn
from training.common.tflite_export import LiteGraph
from training.face_detection.samples import (
    CANVAS_SIDE_PX,
    FaceDataset,
    load_datasets,
    make_proposal_sample,
    make_refinement_sample,
    mine_false_positives,
)

SEED = 7
PROPOSAL_STEP_COUNT, PROPOSAL_BATCH_SIZE = 40_000, 16
REFINEMENT_STEP_COUNT, REFINEMENT_BATCH_SIZE, NEGATIVE_COUNT = 40_000, 64, 250_000
# The refinement network is then fine-tuned, at a lower learning rate, on its own false positives.
FINE_TUNE_STEP_COUNT, HARD_NEGATIVE_COUNT = 14_000, 60_000
LEARNING_RATE, FINE_TUNE_LEARNING_RATE = 5e-3, 2e-3
# Loss weights of the x offset, y offset, size, and the cosine and sine of the roll.
REGRESSION_WEIGHTS = torch.tensor([3, 3, 3, 1, 1.5])

Sampler = Callable[[], tuple[Array, Array]]
log = logging.getLogger(__name__)


def _build_conv(in_channels: int, out_channels: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [*build_conv_bn(in_channels, out_channels, kernel, stride, groups), nn.ReLU(inplace=True)]


def build_proposal_network() -> nn.Sequential:
    """Build the untrained, fully convolutional proposal network."""
    return nn.Sequential(
        *_build_conv(3, 16, 6, 4),
        *_build_conv(16, 32, 3, 2),
        *_build_conv(32, 32, 3),
        Residual(*_build_conv(32, 64, 1), *_build_conv(64, 64, 3, groups=64), *build_conv_bn(64, 32, 1)),
        *_build_conv(32, 48, 1),
        nn.Conv2d(48, 6, 1),
    )


def build_refinement_network() -> nn.Sequential:
    """Build the untrained refinement network."""
    conv_specs = (3, 16, 4, 2), (16, 32, 3, 2), (32, 32, 3, 1), (32, 64, 3, 2), (64, 64, 3, 1)
    layers = [layer for spec in conv_specs for layer in _build_conv(*spec)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 5 * 5, 96), nn.ReLU(), nn.Linear(96, 6))


def predict_batch(network: nn.Module, sampler: Sampler, sample_count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Run `network` on `sample_count` samples, and return the outputs and targets with one row per prediction."""
    samples = [sampler() for _ in range(sample_count)]
    inputs, targets = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True))
    return network(inputs.permute(0, 3, 1, 2)).movedim(1, -1).flatten(0, -2), targets.flatten(0, -2)


def train_network(
    network: nn.Sequential, sampler: Sampler, step_count: int, batch_size: int, learning_rate: float = LEARNING_RATE
) -> nn.Sequential:
    """Train `network` in place and return it in evaluation mode."""
    network.train().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    losses = []
    for step in range(step_count):
        optimiser.param_groups[0]["lr"] = learning_rate * min((step + 1) / 200, 1 - step / step_count)
        outputs, targets = predict_batch(network, sampler, batch_size)
        class_loss = nn.functional.binary_cross_entropy_with_logits(
            outputs[:, 0], targets[:, 0], targets[:, 6], reduction="sum"
        ) / (targets[:, 0] @ targets[:, 6] + 1)
        has_mesh = targets[:, 7] > 0
        boxes, target_boxes = outputs[has_mesh, 1:], targets[has_mesh, 1:6]
        errors = nn.functional.smooth_l1_loss(boxes, target_boxes, reduction="none", beta=0.05)
        box_loss = (errors @ REGRESSION_WEIGHTS).sum() / (len(errors) + 1)
        optimiser.zero_grad()
        (class_loss + 0.7 * box_loss).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3)
        optimiser.step()
        losses.append((class_loss.item(), box_loss.item()))
        if step % 1000 == 999:
            log.info("step %d: class loss %.3f, box loss %.3f", step + 1, *np.mean(losses[-1000:], axis=0))
    return network.eval()


def log_metrics(network: nn.Module, sampler: Sampler, sample_count: int) -> None:
    """Log the acceptance rates and median regression errors on `sample_count` samples."""
    with torch.no_grad():
        outputs, targets = (tensor.numpy() for tensor in predict_batch(network, sampler, sample_count))
    positives, negatives = (outputs[(targets[:, 0] == label) & (targets[:, 6] > 0), 0] for label in (1, 0))
    for threshold in (-4, -2, 0, 2, 4):
        rates = (positives > threshold).mean(), (negatives > threshold).mean()
        log.info("logit over %d: %.4f of positives, %.4f of negatives", threshold, *rates)
    errors = np.abs(outputs[:, 1:] - targets[:, 1:6])[targets[:, 7] > 0]
    log.info("median error: x %.3f, y %.3f, size %.3f, cosine %.3f, sine %.3f", *np.median(errors, axis=0))


def export_network(network: nn.Sequential, filename: str, side: int) -> None:
    """Write `network` to the models directory as TFLite, for square inputs of `side` pixels."""
    graph = LiteGraph((1, side, side, 3))
    output = graph.add_layers(network, graph.input_tensor, is_channels_last=True)
    graph.save_model(BUILT_IN_MODELS_DIRECTORY / filename, output)


def train_proposal_network(training_set: FaceDataset, held_out_set: FaceDataset) -> None:
    """Train, export and evaluate the proposal network."""
    rng = Random(SEED)
    torch.manual_seed(SEED)
    sampler = partial(make_proposal_sample, training_set, rng)
    network = train_network(build_proposal_network(), sampler, PROPOSAL_STEP_COUNT, PROPOSAL_BATCH_SIZE)
    export_network(network, PROPOSAL_MODEL_FILE, CANVAS_SIDE_PX)
    log_metrics(network, lambda: make_proposal_sample(held_out_set, rng), 1000)


def train_refinement_network(training_set: FaceDataset) -> nn.Sequential:
    """Train, export and return the refinement network."""
    rng = Random(SEED)
    torch.manual_seed(SEED)
    negatives = list(mine_false_positives(training_set, NEGATIVE_COUNT, rng))
    sampler = partial(make_refinement_sample, training_set, negatives, rng)
    network = train_network(build_refinement_network(), sampler, REFINEMENT_STEP_COUNT, REFINEMENT_BATCH_SIZE)
    export_network(network, REFINEMENT_MODEL_FILE, REFINEMENT_SIZE_PX[0])
    return network


def fine_tune_refinement_network(network: nn.Sequential, training_set: FaceDataset, held_out_set: FaceDataset) -> None:
    """Fine-tune `network` on hard negatives, then export and evaluate it."""
    rng = Random(SEED + 1)
    negatives = list(mine_false_positives(training_set, HARD_NEGATIVE_COUNT, rng, is_refined=True))
    negatives += mine_false_positives(training_set, HARD_NEGATIVE_COUNT // 2, rng)
    sampler = partial(make_refinement_sample, training_set, negatives, rng)
    train_network(network, sampler, FINE_TUNE_STEP_COUNT, REFINEMENT_BATCH_SIZE, FINE_TUNE_LEARNING_RATE)
    export_network(network, REFINEMENT_MODEL_FILE, REFINEMENT_SIZE_PX[0])
    negatives = list(mine_false_positives(held_out_set, 3000, rng))
    log_metrics(network, lambda: make_refinement_sample(held_out_set, negatives, rng), 4000)


def main() -> None:
    """Run the command."""
    training_set, held_out_set = load_datasets(initialise_command(__doc__))
    torch.set_num_threads(1)
    train_proposal_network(training_set, held_out_set)
    fine_tune_refinement_network(train_refinement_network(training_set), training_set, held_out_set)


if __name__ == "__main__":
    main()

"""Train models/red_pupil.tflite.

Usage: python -m training.red_eye.train_network DATA
"""

import itertools
import logging
from pathlib import Path

import numpy as np
import torch
from torch import nn

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array
from albumd.vision.redeye.network import INPUT_SIZE_PX, MODEL_FILE, preprocess_crops
from training.common.command import initialise_command
from training.common.tflite_export import LiteGraph
from training.red_eye.eye_patches import load_eye_patches
from training.red_eye.samples import (
    SampleArrays,
    iter_background_samples,
    iter_non_red_eye_samples,
    iter_red_eye_samples,
    iter_unmodified_eye_samples,
    stack_samples,
)

SEED = 4
POSITIVE_COUNT, NEGATIVE_COUNT = 45_000, 55_000
EPOCH_COUNT, BATCH_SIZE, LEARNING_RATE = 8, 128, 4e-3
# After the first epoch, only this fraction of the negatives at or below this logit is sampled.
MAX_EASY_NEGATIVE_LOGIT, EASY_NEGATIVE_FRACTION = -6.0, 0.3

log = logging.getLogger(__name__)


def build_network() -> nn.Sequential:
    """Build the untrained network, which outputs two logits and the encoded circle."""

    def build_conv(in_channels: int, out_channels: int, kernel: int, stride: int) -> list[nn.Module]:
        layer = nn.Conv2d(in_channels, out_channels, kernel, stride, (kernel - 1) // 2, bias=False)
        return [layer, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]

    conv_specs = (3, 24, 4, 2), (24, 32, 3, 2), (32, 32, 3, 1), (32, 64, 3, 2), (64, 64, 3, 1)
    layers = [layer for spec in conv_specs for layer in build_conv(*spec)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, 64), nn.ReLU(), nn.Linear(64, 5))


def load_samples(data_root: Path, is_held_out: bool) -> SampleArrays:
    """Generate the training samples, or a smaller held-out set if `is_held_out`."""
    rng = np.random.default_rng([SEED, is_held_out])
    patches = [patch for patch in load_eye_patches(data_root) if patch.is_held_out == is_held_out]
    divisor = 25 if is_held_out else 1
    return stack_samples(
        itertools.chain(
            iter_red_eye_samples(patches, rng, POSITIVE_COUNT // divisor),
            iter_non_red_eye_samples(patches, rng, NEGATIVE_COUNT // divisor),
            iter_unmodified_eye_samples(patches, rng),
            iter_background_samples(data_root, rng, is_held_out),
        )
    )


def augment_batch(crops: Array, targets: Array, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Mirror half of `crops`, and jitter the white balance and exposure of all of them."""
    half = len(crops) // 2
    crops[:half], targets[:half, 2] = crops[:half, :, ::-1], -targets[:half, 2]
    inputs = torch.from_numpy(preprocess_crops(crops))
    gains = np.exp(rng.normal(0, 0.025, (len(crops), 3, 1, 1)) + rng.normal(0, 0.05, (len(crops), 1, 1, 1)))
    inputs = (inputs + 1) * torch.from_numpy(gains.astype(np.float32)) - 1
    return inputs.contiguous(memory_format=torch.channels_last), torch.from_numpy(targets)


def train_network(samples: SampleArrays) -> nn.Module:
    """Train a new network on `samples` and return it in evaluation mode."""
    torch.manual_seed(SEED)
    rng = np.random.default_rng(SEED)
    network: nn.Module = build_network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    logits = np.zeros(len(samples.crops), np.float32)
    for epoch in range(EPOCH_COUNT):
        is_required = (samples.targets[:, 0] == 1) | (logits > MAX_EASY_NEGATIVE_LOGIT)
        is_selected = is_required | (rng.random(len(logits)) < EASY_NEGATIVE_FRACTION)
        indices = rng.permutation(np.flatnonzero(is_selected))
        batches, losses = np.array_split(indices, len(indices) // BATCH_SIZE), []
        for step, batch in enumerate(batches):
            progress = (epoch + step / len(batches)) / EPOCH_COUNT
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(progress / 0.03, 1 - progress)
            inputs, targets = augment_batch(samples.crops[batch], samples.targets[batch], rng)
            outputs, is_red = network(inputs), targets[:, 0]
            errors = nn.functional.binary_cross_entropy_with_logits(outputs[:, :2], targets[:, :2], reduction="none")
            # The second logit has no loss for red eyes that are too small to identify without a face.
            class_loss = (errors[:, 0] + errors[:, 1] * (targets[:, 1] == is_red)).mean()
            circle_errors = nn.functional.smooth_l1_loss(outputs[:, 2:], targets[:, 2:], reduction="none", beta=0.1)
            circle_loss = (circle_errors @ torch.tensor([0.5, 0.5, 1.5]) * is_red).mean()
            optimiser.zero_grad()
            (class_loss + circle_loss).backward()
            optimiser.step()
            logits[batch] = outputs[:, 0].detach().numpy()
            losses.append((class_loss.item(), circle_loss.item()))
        log.info("epoch %d: %d windows, class loss %.4f, circle loss %.4f", epoch, len(indices), *np.mean(losses, 0))
    return network.eval()


def log_metrics(network: nn.Module, samples: SampleArrays) -> None:
    """Log the acceptance rates and median circle errors on `samples`."""
    with torch.no_grad():
        outputs = network(torch.from_numpy(preprocess_crops(samples.crops))).numpy()
    is_red = samples.targets[:, 0] == 1
    log.info("held out: %d red windows, %d negatives", is_red.sum(), (~is_red).sum())
    for (column, name), threshold in itertools.product(enumerate(("red", "standalone red")), (-2, 0, 2, 4)):
        is_accepted, is_positive = outputs[:, column] > threshold, samples.targets[:, column] == 1
        recall, false_positive_rate = is_accepted[is_positive].mean(), is_accepted[~is_red].mean()
        log.info("logit over %d: %.4f of %s, %.4f of negatives", threshold, recall, name, false_positive_rate)
    errors = np.abs(outputs - samples.targets)[is_red, 2:]
    log.info("median error in radii: x %.3f, y %.3f, size %.3f", *np.median(errors, axis=0))


def export_network(network: nn.Module) -> None:
    """Write `network` to the models directory as TFLite."""
    graph = LiteGraph((1, 3, *INPUT_SIZE_PX))
    graph.save_model(BUILT_IN_MODELS_DIRECTORY / MODEL_FILE, graph.add_layers(network, graph.input_tensor))


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    torch.set_num_threads(1)
    network = train_network(load_samples(data_root, is_held_out=False))
    log_metrics(network, load_samples(data_root, is_held_out=True))
    export_network(network)


if __name__ == "__main__":
    main()

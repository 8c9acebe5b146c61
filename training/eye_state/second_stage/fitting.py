"""The sampling, loss and optimiser of the second stage."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from albumd.vision.eyes.second_stage import BAND_HEIGHT_PX, CLASSES, CLOSED_CLASSES
from training.eye_state.second_stage.augmentation import augment_sample
from training.eye_state.second_stage.samples import Sample

log = logging.getLogger(__name__)

BATCH_SIZE = 32
# Each stratum's sampling weight, and the classes that count as correct for it.
STRATA = {
    "open": (5, ("open",)),
    "borderline open": (10, ("open",)),
    "narrow": (17, ("open",)),
    "unsure": (3, ("open", "down", "intended")),
    "unlabelled": (1, ("open", "hidden")),
    "side": (1, ("open", "down", "hidden")),
    "hidden": (5, ("hidden",)),
    "down": (14, ("down",)),
    "lowered": (0.5, ("down", *CLOSED_CLASSES)),
    "closed for any cause": (12, CLOSED_CLASSES),
    "closed": (6, ("blink",)),
    "asleep": (4, ("asleep",)),
    "intended": (6, ("intended",)),
    "video closed": (5, ("blink",)),
    "video down": (4, ("down",)),
    "synthetic closed": (5, ("blink",)),
    "synthetic narrow": (4, ("open",)),
}
# These sets do not say why eyes are closed.
SOURCES_WITHOUT_CAUSE = ("portraits", "pairs")
MAX_BORDERLINE_LID_GAP = 0.24
# The probability that a face gets another's mouth, so that the network cannot infer open eyes from a smile.
MOUTH_SWAP_PROBABILITY = 0.2


def get_stratum(sample: Sample) -> str:
    """Return the stratum of `sample`. One that is not in STRATA is never drawn."""
    match sample.source, sample.state:
        case "synthetic", state:
            return f"synthetic {state}"
        case "clips", "closed" | "down":
            return f"video {sample.state}"
        case source, "closed" if source in SOURCES_WITHOUT_CAUSE:
            return "closed for any cause"
        case source, "unsure" if source not in (*SOURCES_WITHOUT_CAUSE, "clips"):
            return "disputed"
        case _, "open" | "presumed_open" | "unlabelled" if sample.prior.lid_gap < MAX_BORDERLINE_LID_GAP:
            return "borderline open"
        case _, "presumed_open":
            return "open"
    return sample.state


def draw_batches(samples: Sequence[Sample], step_count: int, rng: np.random.Generator) -> list[list[Sample]]:
    """Draw batches by stratum weight. Within a stratum, a group's weight is the square root of its sample count."""
    stratified = [(sample, stratum) for sample in samples if (stratum := get_stratum(sample)) in STRATA]
    group_sizes = Counter((stratum, sample.group) for sample, stratum in stratified)
    totals: defaultdict[str, float] = defaultdict(float)
    for (stratum, _), size in group_sizes.items():
        totals[stratum] += size**0.5
    weights = np.array(
        [
            STRATA[stratum][0] / totals[stratum] / group_sizes[stratum, sample.group] ** 0.5
            for sample, stratum in stratified
        ]
    )
    indices = rng.choice(len(stratified), (step_count, BATCH_SIZE), p=weights / weights.sum())
    return [[stratified[index][0] for index in row] for row in indices.tolist()]


def compute_loss(network: nn.Module, batch: Sequence[Sample], rng: np.random.Generator) -> Tensor:
    """Augment `batch` and return its partial-label classification loss."""
    faces = np.stack([augment_sample(sample, rng) for sample in batch])
    correct_classes = [STRATA[get_stratum(sample)][1] for sample in batch]
    for index in np.flatnonzero(rng.random(len(batch)) < MOUTH_SWAP_PROBABILITY):
        faces[index, BAND_HEIGHT_PX:] = faces[index - 1, BAND_HEIGHT_PX:]
        if set(correct_classes[index]) <= set(CLOSED_CLASSES):
            correct_classes[index] = CLOSED_CLASSES
    is_correct = torch.tensor([[name in classes for name in CLASSES] for classes in correct_classes])
    log_probabilities = network(torch.from_numpy(faces).permute(0, 3, 1, 2)).log_softmax(1)
    # The floor of 0.02 bounds the gradient of a wrong label. The second term is label smoothing.
    return -(0.02 + (log_probabilities.exp() * is_correct).sum(1)).log().mean() - 0.02 * log_probabilities.mean()


def fit_body(
    stem: nn.Module, body: nn.Module, samples: Sequence[Sample], step_count: int, learning_rate: float, seed: int
) -> None:
    """Train `body` in place on the output of the frozen `stem`, and leave it in evaluation mode."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = nn.Sequential(stem, body.train())
    optimiser = torch.optim.AdamW(body.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=step_count, pct_start=0.1)
    losses = []
    for step, batch in enumerate(draw_batches(samples, step_count, rng), 1):
        loss = compute_loss(network, batch, rng)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 100 == 0:
            log.info("step %d of %d: loss %.3f", step, step_count, np.mean(losses[-100:]))
    body.eval()

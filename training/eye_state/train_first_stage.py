"""Train models/eye_network.tflite.

Usage: python -m training.eye_state.train_first_stage DATA
"""

from collections.abc import Sequence

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from torch import Tensor, nn
from torch.nn import functional

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array
from albumd.vision.eyes.first_stage import (
    CROP_SIZE_PX,
    LID_GAP_GAIN,
    LID_GAP_OFFSET,
    MODEL_FILE,
    STATES,
    preprocess_eye_crops,
)
from training.common.command import initialise_command
from training.common.tflite_export import LiteGraph
from training.eye_state.first_stage_samples import (
    EyeSample,
    augment_eye_crops,
    iter_samples,
    occlude_eyes,
    synthesise_closed_eye,
)

SEED, STEP_COUNT, BATCH_SIZE = 0, 11000, 64
# Category: (fraction of a batch, states that count as correct, each eye's closed label if known).
SAMPLE_CATEGORIES: dict[str, tuple[float, tuple[str, ...], tuple[float, float] | None]] = {
    "open": (0.25, ("open",), (0, 0)),
    "closed": (0.21, ("closed",), (1, 1)),
    "unsure": (0.16, ("narrow",), None),
    "hidden": (0.10, ("hidden",), None),
    "side": (0.05, ("open", "narrow", "hidden"), None),
    "down": (0.01, ("narrow", "closed"), None),
    # UTKFace has the widest range of ages and eye shapes, and almost no blinks.
    "unlabelled": (0.07, ("open", "narrow", "hidden"), None),
    "synthetic closed": (0.09, ("closed",), (1, 1)),
    "synthetic wink": (0.03, ("open", "narrow"), (1, 0)),
    "synthetic hidden": (0.03, ("hidden",), None),
}


class EyeNetwork(nn.Module):
    """A backbone shared by both eyes, with a face-state head that is invariant to their order."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        conv_specs = [(3, 16, 1), (16, 24, 2), (24, 24, 1), (24, 48, 2), (48, 48, 1), (48, 64, 2)]
        for in_channels, out_channels, stride in conv_specs:
            convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(True)]
        self.backbone = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(64 * 5 * 4, 64), nn.ReLU())
        self.eye_head = nn.Linear(64, 2)
        self.face_head = nn.Sequential(nn.Linear(128, 48), nn.ReLU(), nn.Linear(48, len(STATES)))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the state logits, each eye's closed logit and each eye's lid gap."""
        crops = inputs.reshape(-1, 3, CROP_SIZE_PX[1], CROP_SIZE_PX[0]).contiguous(memory_format=torch.channels_last)
        features = self.backbone(crops).reshape(-1, 2, 64)
        right, left = features[:, 0], features[:, 1]
        states = self.face_head(torch.cat([torch.maximum(right, left), torch.minimum(right, left)], 1))
        eyes = self.eye_head(features)
        return states, eyes[..., 0], eyes[..., 1]


def export_network(network: EyeNetwork) -> None:
    """Export `forward` for one face. The outputs are the state probabilities and (closed, lid gap) per eye."""
    graph = LiteGraph((1, 6, CROP_SIZE_PX[1], CROP_SIZE_PX[0]))
    features = graph.add_layers(network.backbone, graph.add_reshape(graph.input_tensor, 2, 3, *CROP_SIZE_PX[::-1]))
    right, left = (
        graph.add_operator("SLICE", [features, np.array([eye, 0], np.int32), np.array([1, 64], np.int32)], (1, 64))
        for eye in (0, 1)
    )
    extrema: list[int | Array] = [graph.add_operator(name, [right, left], (1, 64)) for name in ("MAXIMUM", "MINIMUM")]
    face_features = graph.add_operator("CONCATENATION", extrema, (1, 128), schema.ConcatenationOptionsT(axis=1))
    logits = graph.add_layers(network.face_head, face_features)
    probabilities = graph.add_operator("SOFTMAX", [logits], (1, len(STATES)), schema.SoftmaxOptionsT(beta=1))
    eye_logits = graph.add_reshape(graph.add_layers([network.eye_head], features), 1, 4)
    eyes = graph.add_operator("LOGISTIC", [eye_logits], (1, 4))
    graph.save_model(BUILT_IN_MODELS_DIRECTORY / MODEL_FILE, probabilities, eyes)


def draw_sample(category: str, pools: dict[str, list[EyeSample]], rng: np.random.Generator) -> tuple[Array, Array]:
    """Return one augmented input of `category` and its lid gaps, which are NaN where the iris model is unreliable."""

    def sample_pool(state: str) -> EyeSample:
        return pools[state][rng.integers(len(pools[state]))]

    sample = sample_pool("open" if category.startswith("synthetic") else category)
    eyes, gaps = sample.eye_crops, sample.lid_gaps
    if category == "synthetic closed":
        eyes = np.stack([synthesise_closed_eye(eyes[side], sample.lid_points[side], rng) for side in (0, 1)])
    elif category == "synthetic wink":
        is_real, lids = rng.random() < 0.5, sample.lid_points[0]
        closed_eye = sample_pool("closed").eye_crops[0] if is_real else synthesise_closed_eye(eyes[0], lids, rng)
        eyes = np.stack([closed_eye, eyes[1]])
    elif category == "synthetic hidden":
        eyes = occlude_eyes(eyes, sample_pool("open").eye_crops, rng)
    if category.startswith("synthetic") or category in ("hidden", "side"):
        gaps = np.full(2, np.nan, np.float32)
    return preprocess_eye_crops(augment_eye_crops(eyes, sample.source_width_px, rng)), gaps


def compute_batch_loss(network: EyeNetwork, pools: dict[str, list[EyeSample]], rng: np.random.Generator) -> Tensor:
    """Sample a batch and return the weighted sum of the state, closed-eye and lid-gap losses."""
    categories = rng.choice(list(SAMPLE_CATEGORIES), BATCH_SIZE, p=[spec[0] for spec in SAMPLE_CATEGORIES.values()])
    samples = [draw_sample(category, pools, rng) for category in categories]
    inputs, gaps = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True))
    specs = [SAMPLE_CATEGORIES[category] for category in categories]
    is_correct = torch.tensor([[state in correct_states for state in STATES] for _, correct_states, _ in specs])
    closed_labels = torch.tensor([labels or (np.nan, np.nan) for _, _, labels in specs], dtype=torch.float32)

    states, eyes, predicted_gaps = network(inputs)
    log_probabilities = states.log_softmax(1)
    # Labels are model-labelled and noisy. The probability floor bounds the gradient of a wrong label.
    loss = -(0.01 + (log_probabilities.exp() * is_correct).sum(1)).log().mean() - 0.01 * log_probabilities.mean()
    has_label, has_gap = ~closed_labels.isnan(), ~gaps.isnan()
    loss += 0.5 * functional.binary_cross_entropy_with_logits(eyes[has_label], closed_labels[has_label] * 0.99 + 0.005)
    target_gaps = (gaps[has_gap] - LID_GAP_OFFSET) * LID_GAP_GAIN
    return loss + 0.5 * functional.smooth_l1_loss(predicted_gaps[has_gap], target_gaps, beta=0.5)


def train_network(samples: Sequence[EyeSample], step_count: int) -> EyeNetwork:
    """Train a new network on `samples` and return it in evaluation mode."""
    torch.manual_seed(SEED)
    rng = np.random.default_rng(SEED)
    pools = {category: [sample for sample in samples if sample.state == category] for category in SAMPLE_CATEGORIES}
    network: EyeNetwork = EyeNetwork().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.08, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=step_count, pct_start=0.12)
    for step in range(step_count):
        loss = compute_batch_loss(network, pools, rng)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 250 == 0:
            print(f"step {step} of {step_count}: loss {loss.item():.3f}", flush=True)
    network.eval()
    return network


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    torch.set_num_threads(1)
    export_network(train_network([sample for sample in iter_samples(data_root) if not sample.is_held_out], STEP_COUNT))


if __name__ == "__main__":
    main()

"""Train models/eye_second_stage.tflite and models/eye_calibration.npz, and print the cross-validated metrics.

Usage: python -m training.eye_state.second_stage DATA EXTERNAL MIRRORS

Samples and trained networks are cached, so an interrupted run resumes. Delete the cache after changing the training.
"""

import copy
import pickle
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.eyes.calibration import CALIBRATION_FILE
from albumd.vision.eyes.second_stage import MODEL_FILE
from training.common.command import parse_directories
from training.common.datasets import CACHE_DIRECTORY
from training.eye_state.first_stage_samples import is_held_out
from training.eye_state.second_stage.augmentation import iter_synthetic_samples
from training.eye_state.second_stage.calibration import fit_calibration, score_samples
from training.eye_state.second_stage.cross_validation import print_metrics
from training.eye_state.second_stage.fitting import fit_body
from training.eye_state.second_stage.network import build_network, export_ensemble
from training.eye_state.second_stage.samples import (
    FAMILY_SOURCE,
    FOLD_COUNT,
    Sample,
    iter_clip_samples,
    iter_external_samples,
    iter_portrait_samples,
)

STAGE_CACHE_DIRECTORY = CACHE_DIRECTORY / "eye-second-stage"
BASE_STEP_COUNT, BASE_LEARNING_RATE = 1200, 1.5e-3
MEMBER_STEP_COUNT, MEMBER_LEARNING_RATE = 2000, 1e-3


def load_samples(name: str, samples: Iterable[Sample]) -> list[Sample]:
    """Return the samples cached under `name`. The lazy `samples` are consumed only to fill the cache."""
    path = STAGE_CACHE_DIRECTORY / f"{name}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(list(samples)))
    return list(pickle.loads(path.read_bytes()))


def load_or_fit(name: str, initial_body: nn.Sequential, fit: Callable[[nn.Module], None]) -> nn.Sequential:
    """Return a copy of `initial_body` with the weights of the checkpoint `name`, which `fit` trains if it is absent."""
    body, path = copy.deepcopy(initial_body), STAGE_CACHE_DIRECTORY / f"{name}.pt"
    if not path.exists():
        fit(body)
        torch.save(body.state_dict(), path)
    body.load_state_dict(torch.load(path))
    return body.eval()


def train_ensemble(base_samples: Sequence[Sample], fold_samples: Sequence[Sample]) -> None:
    """Train one network on `base_samples`, fine-tune a copy without each fold of `fold_samples`, and export those."""
    torch.manual_seed(0)
    stem, body = build_network()
    fit = partial(fit_body, stem, samples=base_samples, step_count=BASE_STEP_COUNT, learning_rate=BASE_LEARNING_RATE)
    base = load_or_fit("base", body, partial(fit, seed=0))
    fit = partial(fit_body, stem, step_count=MEMBER_STEP_COUNT, learning_rate=MEMBER_LEARNING_RATE)
    members = []
    for fold in range(FOLD_COUNT):
        samples = [*base_samples, *(sample for sample in fold_samples if sample.fold != fold)]
        members.append(load_or_fit(f"fold{fold}", base, partial(fit, samples=samples, seed=fold + 1)))
    export_ensemble(stem, members, BUILT_IN_MODELS_DIRECTORY / MODEL_FILE)


def main() -> None:
    """Run the command."""
    data_root, external_root, mirror_root = parse_directories(
        __doc__,
        data="the directory of labelled photos",
        external="the directory that the external sets were extracted to",
        mirrors="the directory of the clones that they were extracted from",
    )
    torch.set_num_threads(1)
    STAGE_CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    portraits = load_samples("portraits", iter_portrait_samples(data_root))
    training_portraits = [sample for sample in portraits if not is_held_out(sample.group)]
    clips = load_samples("clips", iter_clip_samples(data_root))
    external = load_samples("external", iter_external_samples(external_root, mirror_root))
    families = [sample for sample in external if sample.source == FAMILY_SOURCE]
    train_ensemble(
        training_portraits + clips + load_samples("synthetic-portraits", iter_synthetic_samples(training_portraits)),
        external + load_samples("synthetic-families", iter_synthetic_samples(families)),
    )
    rows = score_samples(external)
    np.savez(BUILT_IN_MODELS_DIRECTORY / CALIBRATION_FILE, allow_pickle=False, **fit_calibration(rows)._asdict())
    print_metrics(external, rows)


if __name__ == "__main__":
    main()

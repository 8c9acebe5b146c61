"""Compare the eye-opening methods on the test photos.

Usage: python -m training.eye_opening.evaluate DATA [--sheet PNG]
"""

import argparse
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from albumd.vision.arrays import Pixels
from albumd.vision.crops import crop_window, make_window_between
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.filters import blur_image, convert_to_float
from albumd.vision.opening import OpeningRefusedError, borrow_eyes, invent_eyes
from albumd.vision.opening.eye_frame import compute_closed_eye_frames, compute_eye_frames, make_unit_grid
from training.common.datasets import LabelledFace, iter_labelled_faces
from training.eye_opening.baseline_pca import BaselinePca
from training.eye_opening.clip_pairs import ClosedOpenPair, extract_clip_pairs
from training.eye_opening.train import load_closed_open_pairs, sample_aligned_eye

OpeningMethod = Callable[[Pixels, FaceMesh, LabelledFace], None]
"""A function that edits a closed-eye frame in place. The last argument is the same face with open eyes."""

SAMPLES_PER_EYE_UNIT = 32
EYE_GRID = make_unit_grid(0.5, 0.3, 0.25, SAMPLES_PER_EYE_UNIT)
BASELINE_RIDGE = 0.1


def build_methods(data_root: Path) -> dict[str, OpeningMethod]:
    """Return the methods to compare, keyed by table row label."""
    pairs = load_closed_open_pairs(data_root, "train/pairs")
    baseline, ridge_baseline = BaselinePca(pairs), BaselinePca(pairs, BASELINE_RIDGE)
    return {
        "Left closed": lambda *_: None,
        "Plain PCA": lambda pixels, mesh, _: baseline.open_eyes(pixels, mesh),
        "Plain PCA with a ridge": lambda pixels, mesh, _: ridge_baseline.open_eyes(pixels, mesh),
        "Invented": lambda pixels, mesh, _: invent_eyes(pixels, mesh.landmarks),
        "Invented, colour and shape known": lambda pixels, mesh, reference: invent_eyes(
            pixels, mesh.landmarks, (reference.read_pixels(), reference.mesh.landmarks)
        ),
        "Borrowed": lambda pixels, mesh, reference: borrow_eyes(
            pixels, mesh.landmarks, reference.read_pixels(), reference.mesh.landmarks
        ),
    }


def measure_error_and_detail(pixels: Pixels, mesh: FaceMesh, reference: LabelledFace) -> tuple[float, float]:
    """Return the mean absolute error against `reference` in 8-bit levels, and the ratio of their fine detail."""
    open_pixels, open_frames = reference.read_pixels(), compute_eye_frames(reference.mesh)
    expected = [frame.sample_image(open_pixels, EYE_GRID, SAMPLES_PER_EYE_UNIT) for frame in open_frames]
    actual = [
        sample_aligned_eye(convert_to_float(pixels), frame, eye, EYE_GRID, SAMPLES_PER_EYE_UNIT)
        for frame, eye in zip(compute_closed_eye_frames(mesh), expected, strict=True)
    ]
    details = [sum(np.abs(eye - blur_image(eye, 1.0)).mean() for eye in eyes) for eyes in (actual, expected)]
    return float(255 * np.abs(np.subtract(actual, expected)).mean()), float(details[0] / details[1])


def _crop_eye_strip(pixels: Pixels, mesh: FaceMesh) -> Pixels:
    return crop_window(pixels, make_window_between(mesh.eye_corners[0, 0], mesh.eye_corners[1, 1], 1.5), (200, 90))


def count_synthesis_outcomes(data_root: Path) -> Counter[str]:
    """Count the successes and refusal reasons of `invent_eyes` on the closed faces in test/portraits."""
    outcomes: Counter[str] = Counter()
    for face in iter_labelled_faces(data_root, "test/portraits"):
        if face.state == "closed":
            try:
                invent_eyes(face.read_pixels(), face.mesh.landmarks)
                outcomes["opened"] += 1
            except OpeningRefusedError as error:
                outcomes[str(error)] += 1
    return outcomes


def measure_success_rate(pairs: list[ClosedOpenPair], method: OpeningMethod) -> float:
    """Return the fraction of `pairs` that `method` does not refuse."""
    success_count = 0
    for closed_face, reference in pairs:
        with suppress(OpeningRefusedError):
            method(closed_face.read_pixels(), closed_face.mesh, reference)
            success_count += 1
    return success_count / len(pairs)


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sheet", type=Path, help="write an image: a column for each method, then the real eyes")
    options = parser.parse_args()
    pairs = load_closed_open_pairs(options.data, "test/pairs")
    columns = []
    print(f"| Method | Kept, of {len(pairs)} | Error | Detail |\n|---|---|---|---|")
    for name, method in (methods := build_methods(options.data)).items():
        metrics, strips = [], []
        for closed_face, reference in pairs:
            pixels = closed_face.read_pixels()
            try:
                method(pixels, closed_face.mesh, reference)
                metrics.append(measure_error_and_detail(pixels, closed_face.mesh, reference))
            except OpeningRefusedError:
                pixels //= 4
            strips.append(_crop_eye_strip(pixels, closed_face.mesh))
        columns.append(np.vstack(strips))
        error, detail = np.median(metrics, axis=0)
        print(f"| {name} | {len(metrics)} | {error:.1f} | {detail:.2f} |")
    print("\n| Closed portraits | Outcome |\n|---|---|")
    for outcome, count in count_synthesis_outcomes(options.data).most_common():
        print(f"| {count} | {outcome} |")
    clip_pairs = list(extract_clip_pairs(options.data))
    for name in ("Borrowed", "Invented"):
        success_rate = measure_success_rate(clip_pairs, methods[name])
        print(f"\n{name}: {success_rate:.0%} of {len(clip_pairs)} blinks in the training clips")
    if options.sheet:
        columns.append(np.vstack([_crop_eye_strip(reference.read_pixels(), reference.mesh) for _, reference in pairs]))
        cv2.imwrite(str(options.sheet), np.hstack(columns)[..., ::-1])


if __name__ == "__main__":
    main()

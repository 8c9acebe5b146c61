"""Evaluate the red-eye thresholds on the held-out part of train/.

Usage: python -m training.red_eye.evaluate DATA
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from albumd.vision.arrays import Pixels
from albumd.vision.crops import Pyramid
from albumd.vision.faces.iris import detect_eye_contours
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.redeye import detect_red_eye_at_point
from albumd.vision.redeye.face_free import detect_pupils_in_image
from albumd.vision.redeye.face_guided import detect_pupils_in_faces
from albumd.vision.redeye.pairs import Circle
from training.common.command import initialise_command
from training.common.datasets import iter_labelled_faces, load_detected_meshes, read_labels, read_rgb
from training.red_eye.eye_patches import (
    DATASETS,
    MAX_EYE_WIDTH_PX,
    get_lid_polygon,
    is_held_out,
    is_pupil_visible,
    load_eye_patches,
)
from training.red_eye.samples import MIN_SYNTHESIS_EYE_PX, iter_background_photos, synthesise_red_eyes
from training.red_eye.synthesis import Rng, is_visibly_red, render_pupil, sample_pupil_radius, simulate_camera

SEED = 4
ALBUM_DATASET = "train/albums"
ACCEPT_LOGITS = (2, 3, 4, 6)
CLOSE_UP_COUNT, MIN_CLOSE_UP_EYE_PX, CLOSE_UP_SCALE = 400, 30, 3
MAX_CLICK_CASES = 150


class Disc(NamedTuple):
    """A ground-truth pupil circle, in pixels."""

    x: float
    y: float
    r: float


class EvaluationCase(NamedTuple):
    """An image with its ground-truth red pupils."""

    pixels: Pixels
    mesh: FaceMesh | None
    """None selects the face-free search."""
    red_pupils: Sequence[Disc] = ()


def is_detection_match(pupil: Circle, detection: Circle) -> bool:
    """Return whether `detection` matches `pupil` in position and radius."""
    is_near = math.dist((pupil.x, pupil.y), (detection.x, detection.y)) <= max(pupil.r, 3)
    return is_near and 0.4 * pupil.r <= detection.r <= 2 * pupil.r + 2


def make_face_cases(data_root: Path, rng: Rng) -> dict[str, list[EvaluationCase]]:
    """Return the held-out faces with synthetic red pupils, unmodified, and in coloured light."""
    cases: dict[str, list[EvaluationCase]] = {"synthetic faces": [], "normal faces": [], "faces in coloured light": []}
    for name in DATASETS:
        for face in (face for i, face in enumerate(iter_labelled_faces(data_root, name)) if is_held_out(face, i)):
            width = math.dist(*face.mesh.eye_corners[0])
            scale = min(MAX_EYE_WIDTH_PX / width, 1)
            pixels = cv2.resize(face.read_pixels(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            mesh, span_px = replace(face.mesh, points=(face.mesh.points + 0.5) * scale - 0.5), round(3 * width * scale)
            cases["normal faces"].append(EvaluationCase(pixels, mesh))
            cases["faces in coloured light"].append(EvaluationCase(simulate_camera(pixels, rng, False, span_px), mesh))
            eyes, seed, discs = detect_eye_contours(pixels, mesh), rng.integers(2**32), []
            if width < MIN_SYNTHESIS_EYE_PX or not all(is_pupil_visible(face, eye) for eye in eyes):
                continue
            for eye in eyes:
                eye_rng = np.random.default_rng(seed)
                x, y = eye.iris_centre.tolist()
                discs.append(Disc(x, y, sample_pupil_radius(eye.iris_radius_px, eye_rng)))
                lids = get_lid_polygon(eye)
                pixels = render_pupil(pixels, lids, *discs[-1], eye.iris_radius_px, eye_rng, is_red=True)
            pixels = simulate_camera(pixels, rng, True, span_px)
            if all(is_visibly_red(pixels, *disc) for disc in discs):
                cases["synthetic faces"].append(EvaluationCase(pixels, mesh, discs))
    return cases


def iter_close_up_cases(data_root: Path, rng: Rng) -> Iterator[EvaluationCase]:
    """Yield enlarged held-out eyes with synthetic red pupils."""
    patches = [patch for patch in load_eye_patches(data_root) if patch.is_held_out]
    patches = [patch for patch in patches if patch.eye_width_px >= MIN_CLOSE_UP_EYE_PX]
    for eye in synthesise_red_eyes(patches, rng, CLOSE_UP_COUNT):
        if eye.eye_width_px >= MIN_CLOSE_UP_EYE_PX:
            pixels = cv2.resize(eye.pixels, None, fx=CLOSE_UP_SCALE, fy=CLOSE_UP_SCALE, interpolation=cv2.INTER_CUBIC)
            x, y = ((coordinate + 0.5) * CLOSE_UP_SCALE - 0.5 for coordinate in (eye.x, eye.y))
            yield EvaluationCase(pixels, None, [Disc(x, y, eye.r * CLOSE_UP_SCALE)])


def iter_background_cases(data_root: Path) -> Iterator[EvaluationCase]:
    """Yield each held-out photo with its channels rotated three ways, since few whole photos are held out."""
    for pixels, _ in iter_background_photos(data_root, is_held_out=True):
        for shift in range(3):
            yield EvaluationCase(np.roll(pixels, shift, axis=2), None)


def iter_album_cases(data_root: Path) -> Iterator[EvaluationCase]:
    """Yield the faces of ALBUM_DATASET. They are not held out, since some portraits were cropped from it."""
    entries = read_labels(data_root, ALBUM_DATASET)
    for entry, meshes in zip(entries, load_detected_meshes(data_root, ALBUM_DATASET), strict=True):
        pixels = read_rgb(data_root / ALBUM_DATASET / entry["file"])
        yield from (EvaluationCase(pixels, mesh) for mesh in meshes)


def evaluate_case(case: EvaluationCase, threshold: float) -> list[bool]:
    """Return whether each red pupil is detected or, if `case` has none, whether there is any detection."""
    pyramid = Pyramid(case.pixels)
    if case.mesh:
        pupils = detect_pupils_in_faces(pyramid, [case.mesh], threshold)[0]
    else:
        pupils = detect_pupils_in_image(pyramid, False, threshold)
    return [any(is_detection_match(disc, pupil) for pupil in pupils) for disc in case.red_pupils] or [bool(pupils)]


def is_detected_by_click(case: EvaluationCase) -> bool:
    """Simulate a click just outside a red pupil's edge, or at the centre of a normal eye."""
    if case.mesh and not case.red_pupils:
        return detect_red_eye_at_point(case.pixels, *case.mesh.eye_corners[0].mean(axis=0).tolist()) is not None
    disc = case.red_pupils[0]
    detection = detect_red_eye_at_point(case.pixels, disc.x + 0.8 * disc.r, disc.y + 0.8 * disc.r)
    return detection is not None and is_detection_match(disc, detection)


def load_cases(data_root: Path) -> dict[str, list[EvaluationCase]]:
    """Return the evaluation cases, keyed by table row label."""
    rng = np.random.default_rng(SEED)
    return make_face_cases(data_root, rng) | {
        "faces in albums": list(iter_album_cases(data_root)),
        "synthetic close-ups": list(iter_close_up_cases(data_root, rng)),
        "backgrounds": list(iter_background_cases(data_root)),
    }


def print_metrics(name: str, cases: list[EvaluationCase]) -> None:
    """Print one table row: the detection rate at each of ACCEPT_LOGITS, and with a click."""
    outcomes = np.array([[hit for case in cases for hit in evaluate_case(case, logit)] for logit in ACCEPT_LOGITS])
    rates = "".join(f"{rate:7.1%}" for rate in outcomes.mean(axis=1))
    stride = math.ceil(len(cases) / MAX_CLICK_CASES)
    clicks = [is_detected_by_click(case) for case in cases[::stride] if case.mesh or case.red_pupils]
    click_rate = f"{np.mean(clicks):7.1%} of {len(clicks)}" if clicks else ""
    print(f"{name:24}{outcomes.shape[1]:6}{rates}", click_rate, flush=True)


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    cases = load_cases(data_root)
    print(f"{'detected at a threshold of':30}{''.join(f'{threshold:7}' for threshold in ACCEPT_LOGITS)}   click")
    for name, group_cases in cases.items():
        print_metrics(name, group_cases)


if __name__ == "__main__":
    main()

"""Evaluate the retake check, for docs/bursts.md.

Usage: python -m training.similarity.evaluate_retakes FAMILIES

FAMILIES is a directory of photos with a `pairs.json`, which labels pairs `retake`, `pose`, `lineup` or `unrelated`.
"""

import json
from collections import defaultdict
from statistics import median

import cv2
import numpy as np

from albumd.people.lineups import split_recognised_faces
from albumd.vision.arrays import Pixels
from albumd.vision.similarity.alignment import View
from albumd.vision.similarity.retakes import compare_views
from training.common.command import initialise_command
from training.common.datasets import read_rgb
from training.similarity.evaluate import analyse_picture, print_row

# Head widths of the synthetic people, relative to the median face of the photo.
FIGURE_SCALES = (1, 0.5, 0.25)


def _add_figure(pixels: Pixels, texture: Pixels, head_width_px: float, rng: np.random.Generator) -> Pixels:
    """Return `pixels` with the silhouette of a head and torso at a random position, filled from `texture`."""
    height, width = pixels.shape[:2]
    x, y = rng.uniform((0.15, 0.2), (0.85, 0.6)) * (width, height)
    mask = np.zeros((height, width), np.uint8)
    for offset, size in ((0, (1.1, 1.4)), (3, (2.2, 4.8))):
        ellipse = (x, y + offset * head_width_px), (size[0] * head_width_px, size[1] * head_width_px), 0
        cv2.ellipse(mask, ellipse, (1,), -1)
    return np.where(mask[..., None], cv2.resize(texture, (width, height)), pixels)


def _is_retake(pixels: Pixels, other: Pixels) -> bool:
    """Return whether either image can be spare for the other."""
    faces = split_recognised_faces(*(analyse_picture(image).observations for image in (pixels, other)))
    return any(check.verdict == "retake" for check in compare_views(View(pixels), View(other), *faces))


def main() -> None:
    """Run the command."""
    directory, rng = initialise_command(__doc__), np.random.default_rng(0)
    pairs = json.loads((directory / "pairs.json").read_text())
    outcomes = defaultdict(list)
    for pair in pairs:
        pixels, other = (read_rgb(directory / name) for name in pair["files"])
        outcomes[pair["label"]].append(is_retake := _is_retake(pixels, other))
        if is_retake and (faces := analyse_picture(pixels).observations):
            face_width_px = median(face.size for face in faces) * max(pixels.shape)
            for scale in FIGURE_SCALES:
                texture = read_rgb(directory / pairs[rng.integers(len(pairs))]["files"][0])
                changed_pixels = _add_figure(pixels, texture, scale * face_width_px, rng)
                outcomes[f"A passing pair with a figure added at scale {scale}"].append(
                    _is_retake(changed_pixels, other)
                )
    for name, values in sorted(outcomes.items()):
        print_row(name, values)


if __name__ == "__main__":
    main()

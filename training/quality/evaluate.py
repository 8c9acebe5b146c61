"""Print the fraction of photos that are called blurry, as taken and after each synthetic blur."""

import argparse
import math
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from albumd.findings import MIN_SHARPNESS_SCORE
from albumd.vision.analyse import analyse_parts
from albumd.vision.arrays import Pixels
from albumd.vision.faces.detector import detect_faces
from albumd.vision.quality import DISPLAY_LONG_SIDE_PX
from training.common.datasets import read_rgb

# In display pixels.
DEFOCUS_SIGMA_PX, SHAKE_LENGTHS_PX = 4, (3, 5, 7, 14)
NOISE_SIGMA_LEVELS, JPEG_QUALITY = 2, 92


def apply_motion_blur(pixels: Pixels, length_px: float, angle_radians: float) -> Pixels:
    """Return `pixels` averaged along a line of `length_px` at `angle_radians`."""
    radius = math.ceil(length_px / 2)
    kernel, steps = np.zeros((2 * radius + 1, 2 * radius + 1)), np.linspace(-length_px / 2, length_px / 2, 200)
    rows, columns = np.rint(radius + np.outer([math.sin(angle_radians), math.cos(angle_radians)], steps)).astype(int)
    np.add.at(kernel, (rows, columns), 1 / len(steps))
    return cv2.filter2D(pixels, -1, kernel)


def simulate_capture(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Return `pixels` with sensor noise and JPEG artefacts, which a camera adds after the blur."""
    noise = NOISE_SIGMA_LEVELS * rng.standard_normal((*pixels.shape[:2], 1), np.float32)
    _, data = cv2.imencode(
        ".jpg", (pixels + noise).clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
    )
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))


def main() -> None:
    """Score each photo of at least the display size, with its faces and as if it had none."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    rng, verdicts = np.random.default_rng(0), defaultdict(list)
    for pixels in map(read_rgb, parser.parse_args().photos):
        if (scale := max(pixels.shape) / DISPLAY_LONG_SIDE_PX) < 1:
            continue
        faces = [mesh.landmarks for mesh in detect_faces(pixels)]
        variants = {
            f"shake {length_px} px": apply_motion_blur(pixels, length_px * scale, rng.uniform(0, math.pi))
            for length_px in SHAKE_LENGTHS_PX
        }
        variants["defocus"] = cv2.GaussianBlur(pixels, (0, 0), DEFOCUS_SIGMA_PX * scale)
        variants = {"as taken": pixels} | {name: simulate_capture(image, rng) for name, image in variants.items()}
        for name, image in variants.items():
            scores = (analyse_parts(image, ["quality"], known).picture_fields["sharpness"] for known in (faces, []))
            verdicts[name].append([score < MIN_SHARPNESS_SCORE for score in scores])
    for name, rows in verdicts.items():
        with_faces, without_faces = map(fmean, zip(*rows, strict=True))
        print(f"{name:12} {len(rows)} photos: {with_faces:.1%} with faces, {without_faces:.1%} without")


if __name__ == "__main__":
    main()

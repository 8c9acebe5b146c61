"""Face augmentations that must neither change a person's identity nor make two people more similar."""

import math

import cv2
import numpy as np

from albumd.vision.arrays import Pixels
from albumd.vision.faces.mesh import NOSE_TIP_INDEX, FaceMesh, fit_mesh

MIN_FACE_WIDTH_PX, WORKING_FACE_WIDTH_PX = 50, 70

FaceImage = tuple[Pixels, FaceMesh]


def downscale_face(pixels: Pixels, mesh: FaceMesh, max_width_px: float) -> FaceImage:
    """Downscale `pixels` and `mesh` so that the face is at most `max_width_px` wide."""
    scale = min(max_width_px / mesh.width_px, 1)
    small_pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return small_pixels, FaceMesh((mesh.points + 0.5) * scale - 0.5, mesh.logit)


def simulate_second_shot(pixels: Pixels, mesh: FaceMesh, rng: np.random.Generator) -> FaceImage:
    """Downscale the face, change its exposure, and refit its mesh from a perturbed initial region."""
    pixels, mesh = downscale_face(pixels, mesh, rng.uniform(min(MIN_FACE_WIDTH_PX, 0.9 * mesh.width_px), mesh.width_px))
    shot_pixels = cv2.convertScaleAbs(pixels, alpha=np.exp(rng.normal(-0.1, 0.15)))
    left, top, width, height = mesh.box
    x, y = rng.normal((left + width / 2, top + height / 2), 0.06 * width)
    size, angle = max(width, height) * np.exp(rng.normal(0, 0.12)), rng.normal(math.radians(mesh.roll_degrees), 0.15)
    return shot_pixels, fit_mesh(shot_pixels, x, y, size, angle)


def apply_shadow(
    pixels: Pixels, mesh: FaceMesh, *, depth: float, softness: float, gamma: float, angle: float = 0, offset: float = 0
) -> Pixels:
    """Remove the fraction `depth` of the light on one side of a line through the nose.

    `softness` and `offset` are in face widths, `angle` is in radians, and `gamma` is the tone curve's exponent.
    """
    rows, columns = np.ogrid[: pixels.shape[0], : pixels.shape[1]]
    x, y, _ = mesh.points[NOSE_TIP_INDEX]
    distance = ((columns - x) * math.cos(angle) + (rows - y) * math.sin(angle)) / mesh.width_px - offset
    gain = 1 - depth * (1 + np.tanh(distance / softness)) / 2
    tone_lut = (180 * (np.arange(256) / 180) ** gamma).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.LUT(pixels, tone_lut) * gain[..., None], np.uint8)


def simulate_side_light(pixels: Pixels, mesh: FaceMesh, rng: np.random.Generator) -> FaceImage:
    """Apply a random shadow that simulates light from one side, such as a window."""
    pixels, mesh = downscale_face(pixels, mesh, WORKING_FACE_WIDTH_PX)
    depth, softness, gamma = rng.uniform(0.3, 0.97), np.exp(rng.uniform(-4, -0.7)), np.exp(rng.normal(0.25, 0.45))
    angle, offset = rng.normal(rng.choice([0, math.pi, rng.uniform(0, math.tau)]), 0.2), rng.normal(0, 0.1)
    lit_pixels = apply_shadow(pixels, mesh, depth=depth, softness=softness, gamma=gamma, angle=angle, offset=offset)
    return lit_pixels, mesh


def degrade_face(pixels: Pixels, mesh: FaceMesh, rng: np.random.Generator) -> FaceImage:
    """Apply random blur, colour cast and exposure error."""
    pixels, mesh = downscale_face(pixels, mesh, WORKING_FACE_WIDTH_PX)
    gains = np.exp(rng.normal(rng.normal(0, 0.4), 0.25, 3))
    return cv2.transform(cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.1, 2)), np.diag(gains)), mesh

"""Face images for editing, and edit metrics that are independent of the code under test."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest

from albumd.findings import CLOSED_SCORE_THRESHOLD, Landmarks
from albumd.vision.eyes.classifier import classify_eyes
from albumd.vision.faces.detector import detect_faces
from albumd.vision.opening import OpeningRefusedError, borrow_eyes, invent_eyes
from tests.support import pictures
from training.common.datasets import read_rgb
from training.eye_opening.synthetic_blink import synthesise_blink

PORTRAIT_DIRECTORY = Path(__file__).parents[1] / "data/portraits"
GLASSES_RIM_COLOUR = (90, 70, 50)


@dataclass(frozen=True)
class FaceImage:
    pixels: np.ndarray
    landmarks: Landmarks

    @classmethod
    def from_pixels(cls, pixels):
        (mesh,) = detect_faces(pixels)
        return cls(pixels, mesh.landmarks)

    def replace_pixels(self, pixels):
        return FaceImage(pixels, self.landmarks)

    def apply_transform(self, degrees=0.0, scale=1.0, shift=(0, 0)):
        """Rotate by `degrees` about the centre, resize by `scale`, then translate by `shift` pixels."""
        height, width = self.pixels.shape[:2]
        matrix = scale * cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
        matrix[:, 2] += shift
        size = round(scale * width), round(scale * height)
        pixels = cv2.warpAffine(self.pixels, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return FaceImage(pixels, Landmarks(*(tuple(matrix @ (*point, 1)) for point in self.landmarks)))

    def make_eye_mask(self, eye_widths):
        """Return a boolean mask of the pixels within `eye_widths` of either eye's centre."""
        mask = np.zeros(self.pixels.shape[:2], np.uint8)
        for corners in np.reshape(self.landmarks[:4], (2, 2, 2)):
            radius = eye_widths * np.linalg.norm(corners[1] - corners[0])
            cv2.circle(mask, np.int32(corners.mean(axis=0).round()), round(radius), 1, -1)
        return mask > 0


def load_face_image(name, has_closed_eyes=False):
    pixels = cv2.resize(
        read_rgb(PORTRAIT_DIRECTORY / f"{name}.jpg"), None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC
    )
    return FaceImage.from_pixels(synthesise_blink(pixels, *detect_faces(pixels)) if has_closed_eyes else pixels)


def render_borrowed_eyes(face, donor):
    pixels = face.pixels.copy()
    borrow_eyes(pixels, face.landmarks, donor.pixels, donor.landmarks)
    return pixels


def render_invented_eyes(face, iris_donor=None):
    pixels = face.pixels.copy()
    invent_eyes(pixels, face.landmarks, iris_donor and (iris_donor.pixels, iris_donor.landmarks))
    return pixels


def get_refusal_reason(face, donor=None):
    """Return why transfer from `donor` (synthesis if None) is refused, and assert that no pixel changed."""
    pixels = face.pixels.copy()
    with pytest.raises(OpeningRefusedError) as exc_info:
        if donor:
            borrow_eyes(pixels, face.landmarks, donor.pixels, donor.landmarks)
        else:
            invent_eyes(pixels, face.landmarks)
    assert np.array_equal(pixels, face.pixels)
    return str(exc_info.value)


def has_open_eyes(pixels):
    (classification,) = classify_eyes(pixels, detect_faces(pixels))
    return (
        classification.reason is None
        and max(classification.left_closed_score, classification.right_closed_score) < CLOSED_SCORE_THRESHOLD
    )


def compute_masked_difference(first, second, mask):
    return np.abs(first.astype(float) - second)[mask].mean()


def draw_glasses(pixels):
    result = pixels.copy()
    for x, y in pictures.PUPIL_CENTRES_PX:
        cv2.ellipse(result, (round(x), round(y) + 3), (36, 27), pictures.ROLL_DEGREES, 0, 360, GLASSES_RIM_COLOUR, 2)
    return result


def add_noise(pixels, sigma):
    noise = np.random.default_rng(1).normal(0, sigma, pixels.shape[:2])[..., None]
    return (pixels + noise).clip(0, 255).round().astype(np.uint8)

"""Outside a detected face, a red blob is reported only if its surroundings resemble an eye."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from albumd.vision.crops import Pyramid
from albumd.vision.redeye import detect_red_eyes
from albumd.vision.redeye.skin_check import has_eye_context
from tests.support.pictures import PUPIL_CENTRES_PX, PUPIL_RADIUS_PX, make_red_eye_portrait

BACKGROUND_COLOURS = [(245, 225, 215), (225, 180, 150), (150, 105, 80), (240, 240, 240), (120, 140, 190)]
INK_COLOURS = [(60, 40, 40), (30, 30, 35), (50, 70, 110), (90, 60, 40)]


def draw_bullseye(seed):
    """Draw foreshortened concentric rings or squares with a red centre, on creased cloth in uneven light."""
    rng = np.random.default_rng(seed)
    background_colour, ink_colour = (
        BACKGROUND_COLOURS[rng.integers(len(BACKGROUND_COLOURS))],
        INK_COLOURS[rng.integers(len(INK_COLOURS))],
    )
    image = Image.new("RGB", (480, 480), background_colour)
    draw = ImageDraw.Draw(image)
    draw_shape, aspect_ratio = draw.rectangle if seed % 5 == 0 else draw.ellipse, rng.choice([1, 1, 0.8, 0.6])
    radii = np.cumsum([1, *rng.uniform(0.6, 1.8, rng.integers(2, 6))]) * rng.uniform(6, 14)
    for ring_index, r in reversed(list(enumerate(radii))):
        colour = (215, 45, 50) if ring_index == 0 else ink_colour if (ring_index + seed) % 2 else "ivory"
        draw_shape((240 - r, 240 - r * aspect_ratio, 240 + r, 240 + r * aspect_ratio), colour)
    rows, columns = np.mgrid[:240, :240].astype(np.float32)
    creases = np.sin(rows / 9 + rng.uniform(0, 6), dtype=np.float32)
    pixels = cv2.remap(np.array(image.reduce(2)), columns + creases, rows, cv2.INTER_LINEAR)
    illumination = 0.8 + 0.15 * columns / 240 + 0.04 * creases
    return (cv2.GaussianBlur(pixels, (0, 0), 0.7) * illumination[..., None]).astype(np.uint8)


@pytest.mark.parametrize("flash_fired", [None, True])
def test_bullseye_pattern_is_not_detected_as_red_eye(flash_fired):
    assert [seed for seed in range(150) if detect_red_eyes(Pyramid(draw_bullseye(seed)), [], flash_fired)] == []


def test_eye_context_requires_surrounding_skin():
    x, y = np.round(PUPIL_CENTRES_PX[0]).astype(int)
    eye_crop = make_red_eye_portrait()[y - 45 : y + 45, x - 45 : x + 45].copy()
    assert has_eye_context(Pyramid(eye_crop), 45, 45, PUPIL_RADIUS_PX)
    eye_crop[np.hypot(*np.mgrid[-45:45, -45:45]) > 3.5 * PUPIL_RADIUS_PX] = (70, 90, 150)
    assert not has_eye_context(Pyramid(eye_crop), 45, 45, PUPIL_RADIUS_PX)

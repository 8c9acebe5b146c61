import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.vision.crops import Pyramid
from albumd.vision.redeye.blobs import detect_red_blobs
from albumd.vision.redeye.eye_cascade import compute_eye_confidence
from albumd.vision.redeye.regions import CENTRE_INDEX, PATCH_SIDE_PX, segment_red_regions
from tests.support.pictures import PUPIL_CENTRES_PX, PUPIL_RADIUS_PX, make_red_eye_portrait

RED, GREY, GREEN = (200, 40, 40), (110, 105, 100), (40, 170, 60)


def make_patch(colour=RED, background=GREY, height=4, width=4):
    pixels = np.full((PATCH_SIDE_PX, PATCH_SIDE_PX, 3), background, np.uint8)
    top, left = CENTRE_INDEX + 1 - height // 2, CENTRE_INDEX + 1 - width // 2
    pixels[top : top + height, left : left + width] = colour
    return pixels


def make_patch_with_second_blob():
    pixels = make_patch()
    pixels[2:6, 2:6] = RED
    return pixels


REJECTED_PATCHES = {
    "step 1, not red": make_patch(colour=(150, 20, 250)),
    "step 2, too little contrast": make_patch(background=(185, 45, 45)),
    "step 2, too few red pixels": make_patch(height=2, width=3),
    "step 4, same colour nearby": make_patch_with_second_blob(),
    "step 5, elongated": make_patch(width=14),
    "step 5, too dark": make_patch(colour=(46, 2, 4)),
    "step 6, not in skin": make_patch(background=GREEN),
}


def test_isolated_red_region_is_segmented_to_its_boundary():
    (region,) = segment_red_regions(make_patch()[None], 25)
    assert np.array_equal(region, (make_patch() == RED).all(axis=2))


@pytest.mark.parametrize("pixels", REJECTED_PATCHES.values(), ids=REJECTED_PATCHES)
def test_each_step_rejects_its_patch_without_affecting_batch(pixels):
    regions = segment_red_regions(np.stack([make_patch(), pixels, make_patch()]), 25)
    assert regions.sum(axis=(1, 2)).tolist() == [16, 0, 16]


@given(st.integers(3, 40), st.integers(100, 280), st.integers(100, 200))
def test_red_disc_of_any_size_gives_one_blob(r, x, y):
    pixels = cv2.circle(np.full((300, 380, 3), GREY, np.uint8), (x, y), r, RED, -1, cv2.LINE_AA)
    (blob,) = detect_red_blobs(Pyramid(pixels), 384, 25, 20)
    assert math.dist(blob[:2], (x, y)) < 0.4 * r
    assert blob.r == pytest.approx(r + 0.5, rel=0.3)


@given(st.floats(3, 14), st.floats(0.8, 1.3), st.floats(0.1, 0.3), st.floats(0, 16))
def test_elliptical_pupil_with_catch_light_is_detected_at_any_radius(r, aspect_ratio, catch_light_fraction, shift):
    dy, dx = np.indices((128, 128)) - 56 - shift
    pixels = np.full((128, 128, 3), GREY, np.uint8)
    pixels[np.hypot(dx, dy / aspect_ratio) < r] = RED
    pixels[np.hypot(dx, dy - 0.3 * r) < catch_light_fraction * r] = 255
    blobs = detect_red_blobs(Pyramid(cv2.GaussianBlur(pixels, (0, 0), 0.6)), 384, 25, 20)
    assert any(math.dist(blob[:2], (56 + shift,) * 2) < r for blob in blobs)


def test_eye_cascade_accepts_eyes_and_rejects_other_points():
    pyramid = Pyramid(make_red_eye_portrait())
    assert all(compute_eye_confidence(pyramid, *point, PUPIL_RADIUS_PX) >= 0 for point in PUPIL_CENTRES_PX)
    non_eye_points = [(x, y) for x in range(40, 460, 60) for y in range(280, 540, 50)]
    assert sum(compute_eye_confidence(pyramid, *point, PUPIL_RADIUS_PX) >= 0 for point in non_eye_points) <= 1

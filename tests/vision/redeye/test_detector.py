import colorsys
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.vision.crops import Pyramid
from albumd.vision.faces.detector import detect_faces
from albumd.vision.redeye import correct_red_eyes, detect_red_eye_at_point, detect_red_eyes
from albumd.vision.redeye.face_guided import detect_pupils_in_faces
from albumd.vision.redeye.patch import PupilPatch
from tests.support.pictures import (
    PUPIL_CENTRES_PX,
    PUPIL_RADIUS_PX,
    encode_pixels,
    make_blink_portrait,
    make_faceless_image,
    make_portrait,
    make_red_eye_portrait,
    tile_portraits,
)

RED_COLOURS = {"red": (200, 35, 45), "crimson": (125, 15, 35), "pink": (235, 85, 120), "orange": (250, 75, 30)}
PALE_COLOURS = {
    "white": (235, 232, 228),
    "yellow": (240, 205, 70),
    "cream": (245, 225, 175),
    "gold": (230, 165, 45),
    "pinkish": (250, 185, 205),
}
CLOSE_UP_REGION = np.s_[175:235, 150:235]


@pytest.fixture(scope="module")
def meshes():
    return detect_faces(make_portrait())


def round_trip_jpeg(pixels, quality):
    return cv2.imdecode(np.frombuffer(encode_pixels(pixels, quality=quality), np.uint8), cv2.IMREAD_COLOR_RGB)


def detect_sorted_red_eyes(pixels, flash_fired=None):
    return sorted(detect_red_eyes(Pyramid(pixels), detect_faces(pixels), flash_fired), key=lambda eye: eye.x)


def assert_matches_pupil(eye, point, scale=1.0):
    assert math.dist((eye.x, eye.y), (np.add(point, 0.5) * scale - 0.5)) < 0.4 * PUPIL_RADIUS_PX * scale
    assert eye.r == pytest.approx(PUPIL_RADIUS_PX * scale, rel=0.35)


@pytest.mark.parametrize("colour", RED_COLOURS.values(), ids=RED_COLOURS)
def test_both_pupils_are_detected_by_both_detectors(colour):
    eyes = detect_sorted_red_eyes(make_red_eye_portrait(colour=colour))
    assert [(eye.source, eye.face_index) for eye in eyes] == [("both", 0), ("both", 0)]
    for eye, point in zip(eyes, PUPIL_CENTRES_PX, strict=True):
        assert_matches_pupil(eye, point)
        assert 0.5 < eye.score < 1


def test_single_red_eye_is_detected():
    (eye,) = detect_sorted_red_eyes(make_red_eye_portrait(eyes=(1,)))
    assert_matches_pupil(eye, PUPIL_CENTRES_PX[1])


def test_faint_pupil_is_accepted_when_paired_with_strong_pupil(meshes):
    pyramid = Pyramid(make_red_eye_portrait(eyes=(1,), pixels=make_red_eye_portrait(eyes=(0,), colour=(85, 30, 38))))
    ((weak_pupil, strong_pupil),) = detect_pupils_in_faces(pyramid, meshes, 0)
    assert weak_pupil.logit < strong_pupil.logit
    assert detect_pupils_in_faces(pyramid, meshes, strong_pupil.logit) == [[weak_pupil, strong_pupil]]
    assert detect_pupils_in_faces(pyramid, meshes, strong_pupil.logit + 0.1) == [[]]


def test_two_pixel_pupils_in_jpeg_group_are_assigned_to_correct_face():
    scale = 0.36
    pixels = round_trip_jpeg(
        tile_portraits([make_red_eye_portrait(), make_portrait(), make_portrait()], scale=scale), 90
    )
    meshes = detect_faces(pixels)
    eyes = sorted(detect_red_eyes(Pyramid(pixels), meshes, None), key=lambda eye: eye.x)
    for eye, point in zip(eyes, PUPIL_CENTRES_PX, strict=True):
        assert math.dist((eye.x, eye.y), np.multiply(point, scale)) < 1.5
        assert meshes[eye.face_index].box.x == min(mesh.box.x for mesh in meshes)


def test_close_up_is_detected_without_face_unless_flash_did_not_fire():
    pixels = cv2.resize(make_red_eye_portrait()[CLOSE_UP_REGION], None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    for flash_fired in (None, True):
        (eye,) = detect_red_eyes(Pyramid(pixels), [], flash_fired)
        assert (eye.source, eye.face_index) == ("search", None)
        assert_matches_pupil(eye, np.subtract(PUPIL_CENTRES_PX[0], (150, 175)), 6)
    assert detect_red_eyes(Pyramid(pixels), [], False) == []


def test_red_eyes_in_face_are_detected_when_flash_did_not_fire():
    assert [eye.source for eye in detect_sorted_red_eyes(make_red_eye_portrait(), flash_fired=False)] == [
        "face",
        "face",
    ]


@pytest.mark.parametrize("gains", [(1, 1, 1), (1.2, 0.85, 0.5), (1.3, 0.6, 0.6), (1.1, 0.7, 1.0)])
@pytest.mark.parametrize("make_pixels", [make_portrait, make_blink_portrait])
def test_normal_eyes_are_not_detected_under_colour_cast(make_pixels, gains):
    assert detect_sorted_red_eyes((make_pixels() * gains).clip(0, 255).astype(np.uint8), flash_fired=True) == []


def test_red_dots_outside_eyes_are_not_detected():
    pixels = make_portrait()
    for point in [(230, 140), (180, 255), (290, 262), (60, 60), (420, 300), (240, 470)]:
        cv2.circle(pixels, point, 6, RED_COLOURS["red"], -1, cv2.LINE_AA)
        cv2.circle(pixels, point, 1, (250, 250, 250), -1, cv2.LINE_AA)
    assert detect_sorted_red_eyes(pixels, flash_fired=True) == []


@pytest.mark.parametrize("colour", PALE_COLOURS.values(), ids=PALE_COLOURS)
def test_white_or_yellow_pupil_is_not_detected(colour):
    pixels = make_red_eye_portrait(eyes=(1,), pixels=make_red_eye_portrait(eyes=(0,), colour=colour))
    (eye,) = detect_sorted_red_eyes(pixels, flash_fired=True)
    assert_matches_pupil(eye, PUPIL_CENTRES_PX[1])
    assert detect_red_eye_at_point(pixels, *PUPIL_CENTRES_PX[0]) is None


@pytest.mark.parametrize("colour", RED_COLOURS.values(), ids=RED_COLOURS)
def test_corrected_image_has_no_detections(colour):
    pixels = make_red_eye_portrait(colour=colour)
    correct_red_eyes(pixels, detect_sorted_red_eyes(pixels))
    assert detect_sorted_red_eyes(pixels, flash_fired=True) == []
    assert [detect_red_eye_at_point(pixels, *point) for point in PUPIL_CENTRES_PX] == [None, None]


@given(st.integers(-25, 8), st.floats(0.65, 1), st.floats(0.45, 1), st.integers(75, 98))
def test_detect_and_correct_changes_only_pupils_and_is_idempotent(meshes, hue, saturation, value, quality):
    colour = 255 * np.array(colorsys.hsv_to_rgb(hue / 360 % 1, saturation, value))
    original = round_trip_jpeg(make_red_eye_portrait(colour=colour), quality)
    corrected_pixels = original.copy()
    correct_red_eyes(corrected_pixels, detect_red_eyes(Pyramid(original), meshes, True))
    changed_points = np.argwhere((corrected_pixels != original).any(axis=2))[:, ::-1]
    assert len(changed_points)
    assert np.linalg.norm(changed_points[:, None] - PUPIL_CENTRES_PX, axis=2).min(axis=1).max() < 2.5 * PUPIL_RADIUS_PX
    assert detect_red_eyes(Pyramid(round_trip_jpeg(corrected_pixels, quality)), meshes, True) == []


def test_circle_inside_larger_red_region_is_not_pupil():
    pixels = cv2.circle(make_portrait(), (191, 202), 15, RED_COLOURS["red"], -1)
    assert PupilPatch.from_circle(pixels, 191, 202, 15).is_red_pupil
    assert not PupilPatch.from_circle(pixels, 195, 198, 4).is_red_pupil


def test_pupils_in_large_photo_are_detected_by_both_detectors():
    pixels = np.full((1500, 2000, 3), 120, np.uint8)
    pixels[300:1140, 600:1320] = cv2.resize(
        make_red_eye_portrait(), None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC
    )
    assert [eye.source for eye in detect_sorted_red_eyes(pixels)] == ["both", "both"]


@given(st.sampled_from([0, 1]), st.floats(-15, 15), st.floats(-15, 15))
def test_click_near_red_pupil_detects_it(eye_index, dx, dy):
    eye = detect_red_eye_at_point(
        make_red_eye_portrait(), PUPIL_CENTRES_PX[eye_index][0] + dx, PUPIL_CENTRES_PX[eye_index][1] + dy
    )
    assert eye.source == "click"
    assert_matches_pupil(eye, PUPIL_CENTRES_PX[eye_index])


def test_click_detects_16_bit_pupil_wider_than_search_window():
    pixels = cv2.resize(make_red_eye_portrait()[185:220, 167:217], None, fx=10, fy=10, interpolation=cv2.INTER_CUBIC)
    eye = detect_red_eye_at_point(pixels.astype(np.uint16) * 257, 290, 140)
    assert_matches_pupil(eye, np.subtract(PUPIL_CENTRES_PX[0], (167, 185)), 10)


@pytest.mark.parametrize("point", [(235, 300), (30, 30), (120, 480), (-3, 200), (200, 560), (math.nan, 5)])
def test_click_far_from_red_pupils_returns_none(point):
    assert detect_red_eye_at_point(make_red_eye_portrait(), *point) is None


def test_click_on_normal_eye_returns_none():
    assert [detect_red_eye_at_point(make_portrait(), *point) for point in PUPIL_CENTRES_PX] == [None, None]


@given(st.integers(1, 60), st.integers(1, 900), st.booleans(), st.integers(0, 50))
def test_faceless_image_of_any_shape_has_no_detections(short_side_px, long_side_px, is_portrait, seed):
    pixels = make_faceless_image(seed, (short_side_px, long_side_px) if is_portrait else (long_side_px, short_side_px))
    assert detect_red_eyes(Pyramid(pixels), [], True) == []
    assert detect_red_eye_at_point(pixels, 0, 0) is None

import math
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from albumd.findings import MIN_EXPOSURE_SCORE, MIN_SHARPNESS_SCORE
from albumd.vision.analyse import analyse
from albumd.vision.faces.detector import detect_faces
from albumd.vision.quality import measure_quality
from tests.support import pictures
from tests.support.grouping_library import load_portrait
from training.quality.evaluate import apply_motion_blur


def measure_face_quality(pixels):
    (mesh,) = detect_faces(pixels)
    return measure_quality(pixels, mesh)


def is_strictly_decreasing(values):
    return all(current < previous for previous, current in pairwise(values))


def test_blur_lowers_sharpness_monotonically_and_preserves_exposure():
    qualities = [
        measure_face_quality(cv2.GaussianBlur(pictures.make_portrait(), (0, 0), sigma))
        for sigma in (0.1, 1.5, 2.5, 4, 6, 8)
    ]
    assert is_strictly_decreasing([quality.sharpness for quality in qualities])
    assert qualities[0].sharpness > 0.8 and qualities[-1].sharpness < 0.45
    assert qualities[-1].exposure == pytest.approx(qualities[0].exposure, abs=0.05)


@pytest.mark.parametrize("gains", [(1, 0.7, 0.5, 0.3, 0.2, 0.1), (1, 1.15, 1.3, 1.5, 1.8)], ids=["dark", "bright"])
def test_under_or_overexposure_lowers_exposure_score_monotonically(gains):
    qualities = [measure_face_quality(cv2.convertScaleAbs(pictures.make_portrait(), alpha=gain)) for gain in gains]
    assert is_strictly_decreasing([quality.exposure for quality in qualities])
    assert qualities[0].exposure > 0.9 and qualities[-1].exposure < 0.35


def test_low_light_does_not_lower_sharpness():
    assert measure_face_quality(pictures.make_portrait() // 4).sharpness == pytest.approx(
        measure_face_quality(pictures.make_portrait()).sharpness, abs=0.03
    )


@pytest.mark.parametrize("sigma", [0.1, 3])
@pytest.mark.parametrize("scale", [0.5, 0.77, 1.9, 4])
def test_resizing_preserves_scores(scale, sigma):
    pixels = cv2.GaussianBlur(pictures.make_portrait(), (0, 0), sigma)
    expected, actual = (
        measure_face_quality(pixels),
        measure_face_quality(pictures.tile_portraits([pixels], scale=scale)),
    )
    assert actual.sharpness == pytest.approx(expected.sharpness, abs=0.05)
    assert actual.exposure == pytest.approx(expected.exposure, abs=0.02)


def blur_image(pixels, sigma_fraction):
    return cv2.GaussianBlur(pixels, (0, 0), sigma_fraction * max(pixels.shape))


def paste_on_background(background, foreground, left=0):
    canvas = cv2.resize(background, (1200, 800))
    canvas[-foreground.shape[0] :, left : left + foreground.shape[1]] = foreground
    return canvas


def make_checker_texture():
    colour_grid = np.random.default_rng(0).integers(40, 220, (20, 30, 3), np.uint8)
    return cv2.resize(colour_grid, (1200, 800), interpolation=cv2.INTER_NEAREST)


@pytest.mark.parametrize("scale", [1, 1.7, 3])
def test_defocus_is_scored_relative_to_image_size(scale):
    photo = cv2.resize(
        paste_on_background(make_checker_texture(), load_portrait("001")),
        None,
        fx=scale,
        fy=scale,
        interpolation=cv2.INTER_CUBIC,
    )
    sharp_result, soft_result, defocused_result = (
        analyse(blur_image(photo, sigma_fraction)) for sigma_fraction in (1e-5, 0.0012, 0.004)
    )
    assert (
        sharp_result.sharpness > 0.7
        and sharp_result.sharpness > soft_result.sharpness > MIN_SHARPNESS_SCORE > defocused_result.sharpness
    )
    assert is_strictly_decreasing([result.faces[0].clarity for result in (sharp_result, soft_result, defocused_result)])


def test_photo_sharpness_depends_only_on_main_faces():
    background_face = cv2.resize(load_portrait("002"), None, fx=0.55, fy=0.55, interpolation=cv2.INTER_AREA)
    result = analyse(
        paste_on_background(
            blur_image(paste_on_background(make_checker_texture(), background_face, 800), 0.003), load_portrait("001")
        )
    )
    assert [face.sharpness > MIN_SHARPNESS_SCORE for face in result.faces] == [True, False]
    assert result.sharpness > MIN_SHARPNESS_SCORE
    assert (
        analyse(
            paste_on_background(make_checker_texture(), cv2.GaussianBlur(load_portrait("001"), (0, 0), 4))
        ).sharpness
        < MIN_SHARPNESS_SCORE
    )


def test_faceless_photo_is_scored_by_sharpest_region():
    blurred_pixels = blur_image(make_checker_texture(), 0.004)
    assert (
        analyse(blurred_pixels).sharpness
        < MIN_SHARPNESS_SCORE
        < analyse(paste_on_background(blurred_pixels, make_checker_texture()[:200, :200], 500)).sharpness
    )


@pytest.mark.parametrize(("gain", "is_badly_exposed"), [(1, False), (0.5, False), (0.05, True), (0, True), (9, True)])
def test_black_or_clipped_image_has_low_exposure_score(gain, is_badly_exposed):
    assert (
        analyse(cv2.convertScaleAbs(make_checker_texture(), alpha=gain)).exposure < MIN_EXPOSURE_SCORE
    ) == is_badly_exposed


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (3000, 2), (9, 9), (40, 5000)])
def test_extreme_image_shape_gets_valid_scores(shape):
    result = analyse(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    assert 0 <= result.sharpness <= 1 and 0 <= result.exposure <= 1 and result.texture


def make_textured_photo(has_face):
    rng, pixels = np.random.default_rng(0), np.full((800, 1200, 3), 128, np.uint8)
    for x, y, radius, level in rng.integers((0, 0, 3, 40), (1200, 800, 25, 220), (2500, 4)).tolist():
        cv2.circle(pixels, (x, y), radius, (level // 2, level, level), -1, cv2.LINE_AA)
    return paste_on_background(pixels, load_portrait("001")) if has_face else pixels


@settings(max_examples=10, phases=[Phase.generate])
@given(st.floats(0, math.pi), st.floats(10, 24), st.booleans())
def test_motion_blur_in_any_direction_is_blurry(angle_radians, length_px, has_face):
    result = analyse(apply_motion_blur(make_textured_photo(has_face), length_px, angle_radians))
    assert bool(result.faces) == has_face
    assert max(item.sharpness for item in (result, *result.faces)) < MIN_SHARPNESS_SCORE


@pytest.mark.parametrize("has_face", [True, False])
def test_textured_photo_without_blur_is_sharp(has_face):
    assert analyse(make_textured_photo(has_face)).sharpness > 0.9


def test_sharp_subject_on_panned_background_is_sharp():
    background = apply_motion_blur(make_textured_photo(has_face=False), 40, 0)
    assert analyse(paste_on_background(background, load_portrait("001"), 300)).sharpness > 0.8


@pytest.mark.parametrize("degrees", [0, 20, 45, 90])
def test_parallel_sharp_edges_are_not_camera_shake(degrees):
    rows, columns = np.mgrid[:800, :1200]
    distance = rows * math.cos(math.radians(degrees)) + columns * math.sin(math.radians(degrees))
    levels = 128 + 50 * np.clip(8 * np.sin(distance / 8), -1, 1) + np.random.default_rng(0).normal(0, 1, rows.shape)
    assert analyse(cv2.merge([levels.astype(np.uint8)] * 3)).sharpness > MIN_SHARPNESS_SCORE

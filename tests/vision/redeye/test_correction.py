import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.findings import RedEye
from albumd.vision.redeye import correct_red_eyes
from albumd.vision.redeye.correction import EDIT_MARGIN_PX, MAX_EDIT_RADII, adjust_brightness_contrast
from tests.support.pictures import PUPIL_CENTRES_PX, make_red_eye_portrait

SIDE_PX, CENTRE_PX, RADIUS_PX = 120, 60, 14
RED, SKIN = (205, 30, 45), (215, 165, 140)
IRIS_COLOURS = {"blue": (75, 105, 140), "brown": (105, 65, 35), "green": (85, 105, 70)}


def make_detection(x=CENTRE_PX, y=CENTRE_PX, r=RADIUS_PX, face_index=None):
    return RedEye(x, y, r, 0.9, "face", face_index)


def compute_distance_map(x=CENTRE_PX, y=CENTRE_PX, shape=(SIDE_PX, SIDE_PX)):
    rows, columns = np.indices(shape)
    return np.hypot(columns - x, rows - y)


def draw_eye(pupil=RED, iris=IRIS_COLOURS["blue"], chroma_sigma=0.0):
    """Draw an eye with a catch-light. `chroma_sigma` blurs chroma but not luma, as JPEG subsampling does."""
    pixels = np.full((SIDE_PX, SIDE_PX, 3), 225, np.uint8)
    pixels[compute_distance_map() <= 2 * RADIUS_PX], pixels[compute_distance_map() <= RADIUS_PX] = iris, pupil
    pixels[compute_distance_map(CENTRE_PX + 4, CENTRE_PX - 4) <= 3] = 250
    if not chroma_sigma:
        return pixels
    planes = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)
    planes[..., 1:] = cv2.GaussianBlur(planes[..., 1:], (0, 0), chroma_sigma)
    return cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)


def make_corrected_copy(pixels, *detections):
    pixels = pixels.copy()
    correct_red_eyes(pixels, detections or [make_detection()])
    return pixels


@st.composite
def generate_disc_image(draw):
    """Generate noise with coloured discs, and imprecise detections of them that may cross the image border."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    height, width = draw(st.integers(1, 70)), draw(st.integers(1, 70))
    pixels = rng.normal(rng.uniform(0, 255, 3), draw(st.floats(0, 60)), (height, width, 3))
    detections = []
    for _ in range(draw(st.integers(1, 4))):
        x, y, r = rng.uniform(-5, width + 5), rng.uniform(-5, height + 5), draw(st.floats(0.3, 20))
        colour = draw(st.sampled_from([RED, (110, 10, 90), (250, 110, 130), tuple(rng.uniform(0, 255, 3))]))
        disc_mask = compute_distance_map(x, y, (height, width)) <= r
        pixels[disc_mask] = rng.normal(colour, 8, (disc_mask.sum(), 3))
        detections.append(make_detection(*rng.normal((x, y), 0.2 * r).tolist(), r * rng.uniform(0.7, 1.4)))
    dtype = draw(st.sampled_from([np.uint8, np.uint16]))
    return (pixels.clip(0, 255) * (np.iinfo(dtype).max / 255)).astype(dtype), detections


@given(generate_disc_image())
def test_pixels_outside_edit_radius_are_unchanged(case):
    pixels, detections = case
    outside_mask = np.ones(pixels.shape[:2], bool)
    for detection in detections:
        outside_mask &= (
            compute_distance_map(detection.x, detection.y, outside_mask.shape)
            > MAX_EDIT_RADII * detection.r + EDIT_MARGIN_PX + 1e-3
        )
    assert np.array_equal(make_corrected_copy(pixels, *detections)[outside_mask], pixels[outside_mask])


@given(generate_disc_image())
def test_correction_is_idempotent(case):
    pixels, detections = case
    corrected_pixels = make_corrected_copy(pixels, *detections)
    assert np.array_equal(make_corrected_copy(corrected_pixels, *detections), corrected_pixels)


@given(st.integers(190, 255), st.floats(0.75, 1), st.floats(0.1, 1), st.booleans())
def test_white_or_yellow_pupil_is_unchanged(red, green_ratio, blue_ratio, has_red_rim):
    pixels = draw_eye(pupil=RED if has_red_rim else IRIS_COLOURS["blue"])
    pixels[compute_distance_map() <= 0.7 * RADIUS_PX] = (
        red,
        max(red * green_ratio, 150),
        red * green_ratio * blue_ratio,
    )
    assert np.array_equal(make_corrected_copy(pixels), pixels)


@pytest.mark.parametrize("iris", IRIS_COLOURS.values(), ids=IRIS_COLOURS)
@pytest.mark.parametrize("pupil", [RED, (95, 15, 30), (250, 110, 130), (130, 15, 110), (250, 85, 30)])
def test_corrected_pupil_is_dark_and_neutral_with_catch_light_and_iris_preserved(pupil, iris):
    original = draw_eye(pupil, iris)
    actual = make_corrected_copy(original).astype(int)
    pupil_mask = (compute_distance_map() <= 0.9 * RADIUS_PX) & (compute_distance_map(CENTRE_PX + 4, CENTRE_PX - 4) > 4)
    assert actual[pupil_mask].max() < 55
    assert np.ptp(actual[pupil_mask], axis=1).max() <= 8
    assert actual[CENTRE_PX - 4, CENTRE_PX + 4].min() >= 240
    iris_mask = compute_distance_map() > 1.25 * RADIUS_PX
    assert np.abs(actual - original)[iris_mask].max() <= 3


@given(
    st.floats(-0.12, 0.12), st.floats(-0.12, 0.12), st.floats(0.88, 1.15), st.sampled_from(list(IRIS_COLOURS.values()))
)
def test_chroma_bleed_or_imprecise_detection_leaves_no_red_ring(dx, dy, radius_scale, iris):
    detection = make_detection(CENTRE_PX + dx * RADIUS_PX, CENTRE_PX + dy * RADIUS_PX, radius_scale * RADIUS_PX)
    red, green, blue = (
        make_corrected_copy(draw_eye(iris=iris, chroma_sigma=1.5), detection)
        .astype(int)[compute_distance_map() < 1.5 * RADIUS_PX]
        .T
    )
    assert (red - 2 * green + blue).max() < 35


def test_lid_overlapping_pupil_is_preserved():
    original = draw_eye()
    original[: CENTRE_PX - 8] = SKIN
    actual = make_corrected_copy(original)
    assert np.abs(actual.astype(int) - original)[: CENTRE_PX - 11].max() <= 10
    assert actual[CENTRE_PX - 6, CENTRE_PX - 4].max() < 55


def test_both_pupils_of_face_get_same_colour():
    pixels = np.hstack([draw_eye((245, 90, 110), iris=(130, 150, 170)), draw_eye((120, 15, 30), iris=(35, 40, 50))])
    actual = make_corrected_copy(
        pixels, make_detection(face_index=0), make_detection(x=SIDE_PX + CENTRE_PX, face_index=0)
    ).astype(int)
    assert np.abs(actual[CENTRE_PX + 5, CENTRE_PX] - actual[CENTRE_PX + 5, SIDE_PX + CENTRE_PX]).max() <= 2


def test_16_bit_correction_matches_8_bit_without_quantisation():
    pixels_8_bit, detections = make_red_eye_portrait(), [make_detection(*point, 5.5) for point in PUPIL_CENTRES_PX]
    pixels_16_bit = make_corrected_copy(pixels_8_bit.astype(np.uint16) * 257, *detections)
    assert np.abs(pixels_16_bit / 257 - make_corrected_copy(pixels_8_bit, *detections)).max() <= 0.51
    assert (pixels_16_bit % 257).any()


def test_memory_use_in_large_photo_is_limited_to_pupil_region():
    pixels = np.zeros((3000, 4000, 3), np.uint16)
    pixels[:SIDE_PX, :SIDE_PX] = draw_eye().astype(np.uint16) * 257
    tracemalloc.start()
    correct_red_eyes(pixels, [make_detection()])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert pixels[CENTRE_PX + 5, CENTRE_PX].max() < 55 * 257
    assert peak_bytes < pixels.nbytes / 20


def test_brightness_contrast_adjustment_matches_formula_and_clips():
    colours = np.array([[[140, 70, 60], [10, 250, 250]]], np.float32)
    actual = adjust_brightness_contrast(colours, np.array([[True, False]]))
    shift, mean_luma = 0.4 * 3.2 * 70, 0.299 * 140 + 0.587 * 70 + 0.114 * 60
    brightened_colours = np.array([[140 - shift, 70 + shift / 3, 60 + shift / 3], [0, 255, 255]])
    assert actual[0] == pytest.approx(0.9 * brightened_colours + 0.1 * mean_luma, abs=0.01)

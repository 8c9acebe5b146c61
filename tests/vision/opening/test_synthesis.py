import cv2
import numpy as np
import pytest

from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.iris import detect_eye_contours
from tests.support import pictures
from tests.support.faces import (
    FaceImage,
    add_noise,
    draw_glasses,
    get_refusal_reason,
    has_open_eyes,
    load_face_image,
    render_invented_eyes,
)


def make_iris_mask(pixels):
    mask = np.zeros(pixels.shape[:2], np.uint8)
    for eye in detect_eye_contours(pixels, *detect_faces(pixels)):
        cv2.circle(mask, np.int32(eye.iris_centre.round()), round(0.75 * eye.iris_radius_px), 1, -1)
    return mask > 0


def measure_high_frequency_detail(pixels, mask):
    grey_levels = pixels.mean(axis=2)
    return np.abs(grey_levels - cv2.GaussianBlur(grey_levels, (0, 0), 1.2))[mask].mean()


@pytest.mark.parametrize(("degrees", "scale"), [(0, 1), (20, 0.5), (-15, 2)])
def test_synthesis_opens_eyes_and_preserves_other_pixels(closed_face, degrees, scale):
    face = closed_face.apply_transform(degrees, scale)
    pixels, outside_mask = render_invented_eyes(face), ~face.make_eye_mask(1.4)
    assert has_open_eyes(pixels) and not has_open_eyes(face.pixels)
    assert np.array_equal(pixels[outside_mask], face.pixels[outside_mask])


def test_synthesis_is_deterministic_and_matches_at_16_bits(closed_face):
    pixels = render_invented_eyes(closed_face)
    assert np.array_equal(pixels, render_invented_eyes(closed_face))
    assert (
        np.abs(render_invented_eyes(closed_face.replace_pixels(closed_face.pixels * np.uint16(257))) / 257 - pixels)[
            closed_face.make_eye_mask(0.6)
        ].mean()
        < 2
    )


@pytest.mark.parametrize("person", ["001", "002", "007"])
def test_synthesised_eyes_have_matching_gaze_and_lid_gap(person):
    pixels = render_invented_eyes(load_face_image(f"{person}-neutral", has_closed_eyes=True))
    right_eye, left_eye = detect_eye_contours(pixels, *detect_faces(pixels))
    iris_offsets = [np.linalg.norm(eye.iris_centre - eye.lower_lid[-1]) / eye.width_px for eye in (right_eye, left_eye)]
    assert iris_offsets[0] == pytest.approx(iris_offsets[1], abs=0.08)
    assert right_eye.lid_gap == pytest.approx(left_eye.lid_gap, abs=0.06)


def test_synthesised_eyes_match_photo_sharpness(closed_face, open_face):
    eye_mask = open_face.make_eye_mask(0.5)
    sharp_detail = measure_high_frequency_detail(render_invented_eyes(closed_face), eye_mask)
    blurred_detail = measure_high_frequency_detail(
        render_invented_eyes(closed_face.replace_pixels(cv2.GaussianBlur(closed_face.pixels, (0, 0), 2))), eye_mask
    )
    assert 0.6 < sharp_detail / measure_high_frequency_detail(open_face.pixels, eye_mask) < 1.5
    assert blurred_detail < 0.6 * sharp_detail


def test_synthesised_eyes_match_photo_noise(closed_face):
    face = closed_face.replace_pixels(add_noise(closed_face.pixels, 6))
    assert measure_high_frequency_detail(
        render_invented_eyes(face), closed_face.make_eye_mask(0.5)
    ) > 0.8 * measure_high_frequency_detail(face.pixels, closed_face.make_eye_mask(0.5))


def test_greyscale_photo_stays_greyscale(closed_face):
    pixels = render_invented_eyes(
        closed_face.replace_pixels(cv2.merge([cv2.cvtColor(closed_face.pixels, cv2.COLOR_RGB2GRAY)] * 3))
    )
    assert np.ptp(pixels, axis=2).max() <= 2


def test_glasses_are_preserved(closed_face):
    glasses_pixels = draw_glasses(closed_face.pixels)
    rim_mask = (glasses_pixels != closed_face.pixels).any(axis=2)
    assert (
        np.quantile(
            np.abs(render_invented_eyes(closed_face.replace_pixels(glasses_pixels)).astype(int) - glasses_pixels)[
                rim_mask
            ],
            0.95,
        )
        < 20
    )


def test_iris_colour_is_taken_from_low_resolution_donor(closed_face, open_face):
    def measure_iris_blueness(colour):
        donor = open_face.replace_pixels(
            np.where(make_iris_mask(open_face.pixels)[..., None], np.uint8(colour), open_face.pixels)
        )
        pixels = render_invented_eyes(closed_face, donor.apply_transform(scale=0.5))
        red, _, blue = pixels[make_iris_mask(pixels)].mean(axis=0)
        return blue - red

    assert measure_iris_blueness((70, 110, 160)) > 0 > measure_iris_blueness((70, 50, 35))


def test_red_eye_donor_does_not_affect_iris_colour(closed_face, open_face):
    red_eye_donor = open_face.replace_pixels(
        np.where(make_iris_mask(open_face.pixels)[..., None], np.uint8((200, 35, 45)), open_face.pixels)
    )
    colours = [
        render_invented_eyes(closed_face, donor)[make_iris_mask(closed_face.pixels)].mean(axis=0)
        for donor in (red_eye_donor, None)
    ]
    assert abs(np.subtract(*colours[0][:2]) - np.subtract(*colours[1][:2])) < 6


@pytest.mark.parametrize(
    ("degrees", "scale", "reason"), [(80, 1, "lying down"), (0, 6, "too large"), (0, 0.14, "too small")]
)
def test_unsupported_roll_or_size_is_refused_with_reason(closed_face, degrees, scale, reason):
    assert reason in get_refusal_reason(closed_face.apply_transform(degrees, scale))


def test_large_face_sharper_than_model_is_refused():
    pixels = cv2.resize(pictures.make_blink_portrait(), None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    for x, y in pictures.PUPIL_CENTRES_PX:  # add sharp eyebrow hairs
        for dx in range(-70, 70, 9):
            cv2.line(
                pixels,
                (round(4 * x) + dx, round(4 * y) - 75),
                (round(4 * x) + dx + 9, round(4 * y) - 105),
                (40, 30, 20),
                2,
            )
    assert "too large" in get_refusal_reason(FaceImage.from_pixels(pixels))


def test_lid_occluded_by_hair_is_refused(closed_face):
    pixels = closed_face.pixels.copy()
    cv2.line(pixels, (170, 120), (200, 240), (50, 35, 25), 7)
    assert "partly covered" in get_refusal_reason(closed_face.replace_pixels(pixels))


def test_face_half_in_shadow_is_refused(closed_face):
    shadow = np.interp(np.arange(pictures.PORTRAIT_SIZE_PX[0]), (225, 245), (0.45, 1))[:, None]
    assert "harsh light" in get_refusal_reason(
        closed_face.replace_pixels((closed_face.pixels * shadow).astype(np.uint8))
    )

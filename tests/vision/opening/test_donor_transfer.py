import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from albumd.vision.opening import borrow_eyes
from tests.support.faces import (
    GLASSES_RIM_COLOUR,
    compute_masked_difference,
    draw_glasses,
    get_refusal_reason,
    has_open_eyes,
    load_face_image,
    render_borrowed_eyes,
)


def compute_residual_error(pixels, closed_face, open_face):
    """Return the eye-region error of `pixels` against `open_face`, as a fraction of the error of `closed_face`."""
    eye_mask = open_face.make_eye_mask(0.5)
    return compute_masked_difference(pixels, open_face.pixels, eye_mask) / compute_masked_difference(
        closed_face.pixels, open_face.pixels, eye_mask
    )


@settings(max_examples=12)
@given(
    degrees=st.floats(-25, 25),
    scale=st.floats(0.8, 1.5),
    gain=st.floats(0.75, 1.05),
    colour_shift=st.floats(-0.04, 0.04),
)
def test_rotated_scaled_or_relit_donor_restores_eyes(closed_face, open_face, degrees, scale, gain, colour_shift):
    donor = open_face.apply_transform(degrees, scale, (7, -5))
    donor = donor.replace_pixels(
        (donor.pixels * gain * np.array([1 + colour_shift, 1, 1 - colour_shift])).clip(0, 255).astype(np.uint8)
    )
    pixels = render_borrowed_eyes(closed_face, donor)
    assert compute_residual_error(pixels, closed_face, open_face) < 0.3
    assert np.array_equal(pixels[~closed_face.make_eye_mask(1.4)], closed_face.pixels[~closed_face.make_eye_mask(1.4)])


@pytest.mark.parametrize("person", ["001", "002", "007"])
def test_smiling_face_with_sharp_lashes_accepts_neutral_donor(person):
    assert has_open_eyes(
        render_borrowed_eyes(
            load_face_image(f"{person}-smiling", has_closed_eyes=True), load_face_image(f"{person}-neutral")
        )
    )


def test_large_face_has_low_residual_error(closed_face, open_face):
    closed_face, open_face = closed_face.apply_transform(scale=4.5), open_face.apply_transform(scale=4.5)
    assert (
        compute_residual_error(render_borrowed_eyes(closed_face, open_face.apply_transform(4)), closed_face, open_face)
        < 0.2
    )


def test_glasses_are_preserved_when_shifted_in_donor(closed_face, open_face):
    glasses_pixels = draw_glasses(closed_face.pixels)
    rim_mask = (glasses_pixels != closed_face.pixels).any(axis=2)
    donor_pixels = np.where(np.roll(rim_mask, 3, axis=0)[..., None], np.uint8(GLASSES_RIM_COLOUR), open_face.pixels)
    pixels = render_borrowed_eyes(closed_face.replace_pixels(glasses_pixels), open_face.replace_pixels(donor_pixels))
    assert np.quantile(np.abs(pixels.astype(int) - glasses_pixels)[rim_mask], 0.95) < 20
    assert has_open_eyes(pixels)


def test_16_bit_target_keeps_bit_depth_with_8_bit_donor(closed_face, open_face):
    pixels = render_borrowed_eyes(
        closed_face.replace_pixels(closed_face.pixels * np.uint16(257)), open_face.apply_transform(3)
    )
    assert compute_residual_error(pixels / 257, closed_face, open_face) < 0.3
    assert (pixels[closed_face.make_eye_mask(0.3)] % 257 != 0).mean() > 0.9


def test_memory_use_in_12_megapixel_photo_is_limited_to_face(closed_face, open_face):
    pixels, donor = np.zeros((2, 3000, 4000, 3), np.uint8)
    pixels[:560, :480], donor[:560, :480] = closed_face.pixels, open_face.pixels
    render_borrowed_eyes(closed_face, open_face)  # loads the models
    tracemalloc.start()
    try:
        borrow_eyes(pixels, closed_face.landmarks, donor, open_face.landmarks)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < pixels.nbytes / 6
    assert compute_residual_error(pixels[:560, :480], closed_face, open_face) < 0.3


@pytest.mark.parametrize("kernel_size", [(11, 1), (1, 11)])
def test_motion_blurred_donor_is_refused(closed_face, open_face, kernel_size):
    assert "too blurred" in get_refusal_reason(
        closed_face, open_face.replace_pixels(cv2.blur(open_face.pixels, kernel_size))
    )


def test_lid_colour_that_only_closed_eyes_show_is_not_a_colour_cast(closed_face, open_face):
    lid_weight = cv2.GaussianBlur(np.float32(closed_face.make_eye_mask(0.45)), (0, 0), 1)[..., None]
    tinted_pixels = (closed_face.pixels * (1 - lid_weight * (0.35, 0.1, 0))).astype(np.uint8)
    assert has_open_eyes(render_borrowed_eyes(closed_face.replace_pixels(tinted_pixels), open_face))


def test_small_donor_is_refused(closed_face, open_face):
    assert "too small" in get_refusal_reason(closed_face, open_face.apply_transform(scale=0.4))


def test_donor_with_colour_cast_is_refused(closed_face, open_face):
    assert "light differs" in get_refusal_reason(
        closed_face, open_face.replace_pixels((open_face.pixels * (0.6, 0.8, 1)).astype(np.uint8))
    )


def test_donor_with_eye_outside_frame_is_refused(closed_face, open_face):
    assert "cut off" in get_refusal_reason(closed_face, open_face.replace_pixels(open_face.pixels[:, :292]))


def test_donor_with_uneven_lighting_is_refused(closed_face, open_face):
    stripes = 0.75 + 0.25 * np.sin(np.arange(open_face.pixels.shape[1]) / 4)[:, None]
    assert "light differs" in get_refusal_reason(
        closed_face, open_face.replace_pixels((open_face.pixels * stripes).astype(np.uint8))
    )


@pytest.mark.parametrize("scale", [1, 1.25, 2])
def test_identical_open_eye_donor_is_not_refused_as_blurred(closed_face, open_face, scale):
    closed_face, open_face = closed_face.apply_transform(scale=scale), open_face.apply_transform(scale=scale)
    assert compute_residual_error(render_borrowed_eyes(closed_face, open_face), closed_face, open_face) < 0.2

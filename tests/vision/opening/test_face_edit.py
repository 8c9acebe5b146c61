from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from albumd.vision.filters import apply_smoothstep
from albumd.vision.opening import OpeningRefusedError, borrow_eyes, invent_eyes
from albumd.vision.opening.eye_frame import compute_ellipse_distance
from albumd.vision.opening.face_edit import FaceEdit
from albumd.vision.opening.patch import extract_patch, get_edit_slices
from albumd.vision.opening.seam import EyeBlend
from tests.support import pictures
from tests.support.faces import get_refusal_reason, has_open_eyes


def paste_eyes(pixels, closed_face, source, tint=(1, 1, 1), seam_error=0.0):
    """Blend the eyes of `source`, an aligned image of the same face, into `pixels` with validation."""
    source_pixels = pixels.copy()
    edit, source_edit = FaceEdit(pixels, closed_face.landmarks), FaceEdit(source_pixels, closed_face.landmarks)
    source_pixels[:] = source
    patches = [extract_patch(source_edit.pixels, frame, get_edit_slices(frame)) for frame in edit.eye_frames]
    blends = [
        EyeBlend(
            patch.image * np.float32(tint),
            apply_smoothstep(compute_ellipse_distance(patch.unit_grid, 0.9, 0.6, 0.6), 1, 0.8),
            seam_error,
        )
        for patch in patches
    ]
    edit.apply_blends(blends, max_seam_error=0.2)


def test_real_open_eyes_pass_validation(closed_face, open_face):
    pixels = closed_face.pixels.copy()
    paste_eyes(pixels, closed_face, open_face.pixels)
    assert has_open_eyes(pixels)


@pytest.mark.parametrize(
    ("closed_eyes", "fault_options", "reason"),
    [
        ((), {"seam_error": 0.3}, "seam"),
        ((), {"seam_error": float("nan")}, "seam"),
        ((), {"tint": (0.75, 1.1, 1)}, "colour"),
        ((0, 1), {}, "clearly open"),
        ((1,), {}, "clearly open"),
    ],
)
def test_invalid_edit_is_refused_and_leaves_pixels_unchanged(closed_face, closed_eyes, fault_options, reason):
    pixels = closed_face.pixels.copy()
    with pytest.raises(OpeningRefusedError, match=reason):
        paste_eyes(pixels, closed_face, pictures.make_blink_portrait(closed_eyes), **fault_options)
    assert np.array_equal(pixels, closed_face.pixels)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0, 128, 255])
def test_landmarks_on_uniform_image_are_refused(closed_face, open_face, level):
    uniform_face = closed_face.replace_pixels(np.full_like(closed_face.pixels, level))
    assert (
        get_refusal_reason(uniform_face)
        and get_refusal_reason(uniform_face, open_face)
        and get_refusal_reason(closed_face, uniform_face)
    )


@pytest.mark.filterwarnings("error")
@settings(max_examples=30)
@given(left=st.integers(0, 175), top=st.integers(0, 195), right=st.integers(295, 480), bottom=st.integers(215, 400))
def test_face_at_image_edge_is_edited_or_left_unchanged(closed_face, open_face, left, top, right, bottom):
    face = closed_face.apply_transform(shift=(-left, -top))
    original = face.pixels[: bottom - top, : right - left]
    for open_eyes in (invent_eyes, lambda *target: borrow_eyes(*target, open_face.pixels, open_face.landmarks)):
        pixels, is_opened = original.copy(), False
        with suppress(OpeningRefusedError):
            open_eyes(pixels, face.landmarks)
            is_opened = True
        assert is_opened != np.array_equal(pixels, original)

import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.findings import Box
from albumd.review.crops import build_close_up_crop, build_comparison_crop

IMAGE_SIZE_PX = (400, 300)


@given(st.floats(-50, 390), st.floats(-50, 290), st.floats(60, 500))
def test_crop_is_inside_photo_and_centred_on_face(x, y, side):
    face = Box(x, y, side, side)
    for crop_box in (
        build_close_up_crop("", face, IMAGE_SIZE_PX).box,
        build_comparison_crop("", face, [], IMAGE_SIZE_PX).box,
    ):
        assert 0 <= crop_box.x < crop_box.x + crop_box.w <= IMAGE_SIZE_PX[0] + 1e-9
        assert 0 <= crop_box.y < crop_box.y + crop_box.h <= IMAGE_SIZE_PX[1] + 1e-9
        if 0 <= x <= IMAGE_SIZE_PX[0] - side:
            assert crop_box.x + crop_box.w / 2 == pytest.approx(x + side / 2)
            assert crop_box.w >= side

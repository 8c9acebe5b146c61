import cv2
import numpy as np
import pytest

from albumd.findings import CLOSED_SCORE_THRESHOLD
from albumd.vision.eyes.cascade import (
    LARGE_WINDOW_PX,
    SMALL_WINDOW_PX,
    OpenEyeSearchResult,
    compute_cascade_closed_scores,
)
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import FaceMesh
from tests.support import pictures


def detect_closed_eyes(pixels, shift=(0, 0)):
    [mesh] = detect_faces(pixels)
    shifted_mesh = FaceMesh(mesh.points + np.float32([*shift, 0]), mesh.logit)
    return [score > CLOSED_SCORE_THRESHOLD for score in compute_cascade_closed_scores(pixels, shifted_mesh)]


@pytest.mark.parametrize("closed_eyes", [(), (0,), (1,), (0, 1)])
@pytest.mark.parametrize("scale", [0.3, 1, 3])
def test_each_eye_is_classified_independently_at_any_scale(closed_eyes, scale):
    pixels = cv2.resize(
        pictures.make_blink_portrait(closed_eyes), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )
    assert detect_closed_eyes(pixels) == [0 in closed_eyes, 1 in closed_eyes]


@pytest.mark.parametrize("shift", [(15, 0), (-15, 0), (0, 11), (0, -11)])
def test_landmark_error_of_third_of_eye_width_preserves_result(shift):
    assert detect_closed_eyes(pictures.make_portrait(), shift) == [False, False]
    assert detect_closed_eyes(pictures.make_blink_portrait(), shift) == [True, True]


def test_face_rotated_90_degrees_is_classified_correctly():
    assert detect_closed_eyes(cv2.rotate(pictures.make_blink_portrait([0]), cv2.ROTATE_90_CLOCKWISE)) == [True, False]


def test_eyes_outside_image_are_not_detected_as_open():
    assert detect_closed_eyes(pictures.make_portrait(), (-5000, 0)) == [True, True]


@pytest.mark.parametrize(
    ("window_size_px", "expected_size_px"),
    [(12, SMALL_WINDOW_PX), (19, SMALL_WINDOW_PX), (21, LARGE_WINDOW_PX), (200, LARGE_WINDOW_PX)],
)
def test_search_result_selects_nearest_scale_and_averages_confidences(window_size_px, expected_size_px):
    result = OpenEyeSearchResult(
        {SMALL_WINDOW_PX: np.array([-1.0, 4]), LARGE_WINDOW_PX: np.array([3.0, -6])}, window_size_px
    )
    assert result.nearest_scale_confidences is result.confidences_by_size[expected_size_px]
    assert result.mean_confidences.tolist() == [1, -1]

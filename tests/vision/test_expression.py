import cv2
import numpy as np
import pytest

from albumd.findings import MIN_FACING_SCORE
from albumd.vision.crops import Pyramid
from albumd.vision.expression import estimate_expression
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import FaceMesh
from tests.support import pictures
from tests.support.grouping_library import load_portrait


def measure_expression(pixels):
    (mesh,) = detect_faces(pixels)
    return estimate_expression(Pyramid(pixels), mesh)


@pytest.mark.parametrize("name", ["001", "002", "007"])
def test_smile_is_detected_and_is_not_grimace(name):
    neutral_scores, smiling_scores = (
        measure_expression(load_portrait(name)),
        measure_expression(load_portrait(name, "smiling")),
    )
    assert neutral_scores.smile < 0.5 < smiling_scores.smile
    assert all(scores.facing > 0.8 and scores.grimace < 0.2 for scores in (neutral_scores, smiling_scores))


@pytest.mark.parametrize("direction", [1, -1])
def test_averted_gaze_in_frontal_head_lowers_facing_score(direction):
    pixels, shift_px = pictures.make_portrait(), -9
    rows, columns = np.mgrid[: pixels.shape[0], : pixels.shape[1]].astype(np.float32)
    warp_weights = sum(
        np.exp(-(((columns - x - shift_px) / 17) ** 4) - ((rows - y) / 8) ** 4) for x, y in pictures.PUPIL_CENTRES_PX
    )
    averted_pixels = cv2.remap(pixels, columns - shift_px * warp_weights, rows, cv2.INTER_LINEAR)
    assert (
        measure_expression(averted_pixels[:, ::direction].copy()).facing
        < MIN_FACING_SCORE
        < measure_expression(pixels).facing
    )


def test_open_jaw_without_smile_is_grimace():
    pixels = load_portrait("002")
    (mesh,) = detect_faces(pixels)
    points = mesh.points.copy()
    points[[14, 61, 291], 1] += np.array([0.14, 0.07, 0.07]) * mesh.width_px
    assert estimate_expression(Pyramid(pixels), FaceMesh(points, mesh.logit)).grimace > 0.5

import cv2
import numpy as np
import pytest

from albumd.db.queries.bursts import build_frame_face
from albumd.people.lineups import split_recognised_faces
from albumd.vision.analyse import analyse
from albumd.vision.similarity.alignment import View
from albumd.vision.similarity.retakes import compare_views
from tests.support import pictures
from tests.support.grouping_library import load_portrait
from tests.support.retakes import make_frame, make_wide_scene


def list_observations(pixels):
    rows = (
        vars(face) | face.box._asdict() | {"id": 0, "long_side": max(pixels.shape)} for face in analyse(pixels).faces
    )
    return tuple(build_frame_face(row).observation for row in rows)


def compare_images(pixels, other):
    faces = split_recognised_faces(list_observations(pixels), list_observations(other))
    return [check.verdict for check in compare_views(View(pixels), View(other), *faces)]


def make_group(*names, expression="neutral", left=0):
    """Return the portraits `names` side by side, in front of the scene from column `left`. None leaves a gap."""
    pixels = cv2.resize(make_wide_scene()[:, left : left + 400], (1000, 650))
    for index, name in enumerate(names):
        if name:
            pixels[450:, 20 + 200 * index : 220 + 200 * index] = cv2.resize(load_portrait(name, expression), (200, 200))
    return pixels


def add_figure(pixels, x, y, head_width):
    """Return `pixels` with the back of a head at (`x`, `y`), above a body."""
    pixels = pixels.copy()
    cv2.circle(pixels, (x, y), head_width // 2, (15, 10, 5), -1)
    return cv2.ellipse(pixels, (x, y + 2 * head_width), (head_width, 3 * head_width // 2), 0, 0, 360, (20, 20, 220), -1)


@pytest.mark.parametrize(
    "other",
    [make_frame(8), make_frame(3, blur_sigma=1.5), make_frame(5, exposure_stops=-0.4)],
    ids=["shift", "blur", "light"],
)
def test_handheld_repeat_of_scene_is_retake(other):
    assert compare_images(make_frame(), other) == ["retake", "retake"]


def test_smooth_scene_without_keypoints_is_aligned():
    scene = pictures.make_faceless_image(1)
    assert compare_images(scene[:, :-4], scene[:, 4:]) == ["retake", "retake"]


@pytest.mark.parametrize(
    ("other", "expected_verdict"),
    [
        (make_frame(40), "framing"),
        (make_frame(2, exposure_stops=-1), "exposure"),
        (add_figure(make_frame(2), 200, 100, 4), "content"),
        (cv2.line(make_frame(2), (100, 60), (180, 90), (255, 255, 255), 2), "content"),
        (cv2.cvtColor(cv2.cvtColor(make_frame(2), cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), "content"),
        (make_frame(seed=1), "unaligned"),
        (np.zeros((1, 500, 3), np.uint8), "unaligned"),
    ],
    ids=["pan", "exposure", "distant person", "stroke", "monochrome", "other scene", "one row"],
)
def test_changed_scene_is_no_retake(other, expected_verdict):
    assert compare_images(make_frame(), other) == [expected_verdict] * 2


def test_wider_view_can_be_keeper_but_not_spare():
    cropped_frame = cv2.resize(make_frame()[8:-8, 11:-11], (320, 240))
    assert compare_images(cropped_frame, make_frame()) == ["retake", "framing"]


def test_same_people_with_other_expression_are_retake():
    other = make_group("001", "002", expression="smiling", left=2)
    assert compare_images(make_group("001", "002"), other) == ["retake", "retake"]


@pytest.mark.parametrize(
    "make_other",
    [
        lambda: make_group("001"),
        lambda: make_group("001", "007"),
        lambda: make_group("002", "001"),
        lambda: make_group("001", None, "002"),
        lambda: add_figure(make_group("001", "002"), 800, 350, 80),
        lambda: add_figure(make_group("001", "002"), 700, 100, 20),
    ],
    ids=["missing", "replaced", "swapped", "moved", "seen from behind", "distant"],
)
def test_changed_lineup_is_no_retake(make_other):
    assert "retake" not in compare_images(make_group("001", "002"), make_other())

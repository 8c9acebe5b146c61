import cv2
import numpy as np
import pytest

from albumd.findings import BLINK_SCORE_THRESHOLD, CLOSED_SCORE_THRESHOLD, MAX_WINK_OPEN_SCORE, MIN_WINK_CLOSED_SCORE
from albumd.vision.analyse import analyse
from albumd.vision.eyes.classifier import classify_eyes, classify_face_eyes
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.quality import measure_quality
from tests.support import pictures

IMAGE_TRANSFORMS = {
    "unchanged": lambda pixels: pixels,
    "small": lambda pixels: pictures.tile_portraits([pixels], scale=0.35),
    "large": lambda pixels: pictures.tile_portraits([pixels], scale=4),
    "dim": lambda pixels: pixels // 4,
    "grey": lambda pixels: cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB),
    "warm light": lambda pixels: (pixels * (1, 0.8, 0.5)).astype(np.uint8),
    "mirrored": lambda pixels: pixels[:, ::-1].copy(),
    "rotated": lambda pixels: np.rot90(pixels).copy(),
}


def analyse_single_face(pixels):
    (face,) = analyse(pixels).faces
    return face


@pytest.mark.parametrize("transform_name", IMAGE_TRANSFORMS)
def test_open_and_closed_eyes_are_distinguished(transform_name):
    open_face, closed_face = (
        analyse_single_face(IMAGE_TRANSFORMS[transform_name](pixels))
        for pixels in (pictures.make_portrait(), pictures.make_blink_portrait())
    )
    assert (open_face.reason, closed_face.reason) == (None, None)
    assert open_face.closed_score < 0.1 and closed_face.closed_score > CLOSED_SCORE_THRESHOLD


@pytest.mark.parametrize("eye_index", [0, 1])
def test_wink_closes_one_eye_and_is_not_blink(eye_index):
    winking_face = analyse_single_face(pictures.make_blink_portrait(eyes=(eye_index,)))
    scores = winking_face.right_closed_score, winking_face.left_closed_score
    assert winking_face.closed_score < CLOSED_SCORE_THRESHOLD
    assert scores[eye_index] >= MIN_WINK_CLOSED_SCORE and scores[1 - eye_index] < MAX_WINK_OPEN_SCORE


@pytest.mark.parametrize(("quarter_turns", "is_blink"), [(0, True), (1, False), (3, False)])
def test_closed_eyes_are_not_a_blink_when_lying_down(quarter_turns, is_blink):
    face = analyse_single_face(np.rot90(pictures.make_blink_portrait(), quarter_turns).copy())
    assert (face.blink_score >= BLINK_SCORE_THRESHOLD) == is_blink


@pytest.mark.parametrize(("offset_widths", "scale", "is_lower"), [(0.8, 1, True), (1.5, 1, False), (0.8, 0.3, False)])
def test_only_a_touching_neighbour_lowers_blink_score(offset_widths, scale, is_lower):
    pixels = pictures.make_blink_portrait()
    (mesh,) = detect_faces(pixels)
    centre = mesh.points.mean(axis=0)
    neighbour = FaceMesh((mesh.points - centre) * scale + centre + (offset_widths * mesh.width_px, 0, 0), mesh.logit)
    alone, accompanied = (classify_eyes(pixels, meshes)[0] for meshes in ([mesh], [mesh, neighbour]))
    assert (accompanied.blink_score < alone.blink_score) == is_lower


def test_red_eyes_are_classified_as_open():
    face = analyse_single_face(pictures.make_red_eye_portrait())
    assert face.reason is None and face.closed_score < 0.1


def test_sunglasses_give_reason_hidden():
    pixels = pictures.make_portrait()
    for x, y in pictures.PUPIL_CENTRES_PX:
        cv2.ellipse(pixels, ((x, y + 5), (74, 54), 3), (15, 15, 20), -1, cv2.LINE_AA)
    assert analyse_single_face(pixels).reason == "hidden"


def rotate_mesh_yaw(mesh, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centre = mesh.points.mean(axis=0)
    return FaceMesh((mesh.points - centre) @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) + centre, mesh.logit)


@pytest.mark.parametrize(
    ("reason", "degrade"),
    [
        ("too dark", lambda pixels, mesh: (pixels // 12, mesh)),
        ("too blurred", lambda pixels, mesh: (cv2.GaussianBlur(pixels, (0, 0), 12), mesh)),
        (
            "too small",
            lambda pixels, mesh: (pictures.tile_portraits([pixels], scale=0.15), FaceMesh(mesh.points * 0.15, 9)),
        ),
        ("turned away", lambda pixels, mesh: (pixels, rotate_mesh_yaw(mesh, 60))),
    ],
)
def test_unclassifiable_eyes_report_reason(reason, degrade):
    (mesh,) = detect_faces(pictures.make_blink_portrait())
    pixels, mesh = degrade(pictures.make_blink_portrait(), mesh)
    assert classify_eyes(pixels, [mesh])[0].reason == reason


@pytest.mark.parametrize("degrees", [-35, 35])
def test_face_with_moderate_yaw_is_classified(degrees):
    (mesh,) = detect_faces(pictures.make_portrait())
    (classification,) = classify_eyes(pictures.make_portrait(), [rotate_mesh_yaw(mesh, degrees)])
    assert classification.reason is None and classification.closed_score < 0.1


@pytest.mark.parametrize(
    ("make_pixels", "width_px", "is_load_expected"),
    [
        (pictures.make_blink_portrait, 42, True),
        (pictures.make_blink_portrait, 120, False),
        (pictures.make_portrait, 42, False),
    ],
)
def test_full_size_image_is_loaded_only_for_small_possibly_closed_face(make_pixels, width_px, is_load_expected):
    full_pixels, load_calls = make_pixels(), []
    (mesh,) = detect_faces(full_pixels)
    scale = width_px / mesh.width_px
    small_pixels, mesh = pictures.tile_portraits([full_pixels], scale=scale), FaceMesh(mesh.points * scale, mesh.logit)
    classification = classify_face_eyes(
        small_pixels, mesh, measure_quality(small_pixels, mesh), "network", lambda: load_calls.append(1) or full_pixels
    )
    assert bool(load_calls) == is_load_expected
    assert classification.reason is None and (classification.closed_score > CLOSED_SCORE_THRESHOLD) == (
        make_pixels is pictures.make_blink_portrait
    )


def test_small_face_can_be_classified_open_but_not_closed():
    (mesh,) = detect_faces(pictures.make_portrait())
    scale = 40 / mesh.width_px
    open_face, closed_face = (
        classify_eyes(pictures.tile_portraits([pixels], scale=scale), [FaceMesh(mesh.points * scale, mesh.logit)])[0]
        for pixels in (pictures.make_portrait(), pictures.make_blink_portrait())
    )
    assert (open_face.reason, closed_face.reason) == (None, "too small")


def test_face_box_is_scaled_to_full_size():
    small_face, (large_face,) = (
        analyse_single_face(pictures.make_portrait()),
        analyse(pictures.make_portrait(), full_size=(1920, 2240)).faces,
    )
    assert large_face.box == pytest.approx([4 * coordinate for coordinate in small_face.box], abs=2)

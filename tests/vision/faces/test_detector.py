import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from albumd.vision.crops import CropWindow, Pyramid, crop_window
from albumd.vision.faces.animals import predict_animal_probability
from albumd.vision.faces.detector import MIN_ANIMAL_PROBABILITY, detect_faces
from albumd.vision.faces.iris import detect_eye_contours
from albumd.vision.faces.mesh import fit_fast_mesh, fit_mesh, fit_mesh_from_landmarks
from tests.support import pictures


def get_eye_centres(mesh):
    return mesh.eye_corners.mean(axis=1)


def test_portrait_has_one_face_with_accurate_eye_landmarks():
    pixels = pictures.make_portrait()
    (mesh,) = detect_faces(pixels)
    assert get_eye_centres(mesh) == pytest.approx(np.array(pictures.PUPIL_CENTRES_PX), abs=5)
    assert [eye.iris_centre for eye in detect_eye_contours(pixels, mesh)] == pytest.approx(
        np.array(pictures.PUPIL_CENTRES_PX), abs=2
    )
    assert mesh.roll_degrees == pytest.approx(pictures.ROLL_DEGREES, abs=2)


@pytest.mark.parametrize("scale", [0.35, 1, 4])
@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_fast_mesh_matches_full_mesh(scale, quarter_turns):
    pixels = np.rot90(pictures.tile_portraits([pictures.make_portrait()], scale=scale), quarter_turns).copy()
    (detected_mesh,) = detect_faces(pixels)
    fast_mesh, full_mesh = (
        fit_fast_mesh(Pyramid(pixels), *detected_mesh.region),
        fit_mesh(pixels, *detected_mesh.region),
    )
    assert np.linalg.norm(fast_mesh.points - full_mesh.points, axis=1).mean() < 0.02 * full_mesh.width_px
    assert (fast_mesh.yaw_degrees, fast_mesh.pitch_degrees, fast_mesh.roll_degrees) == pytest.approx(
        (full_mesh.yaw_degrees, full_mesh.pitch_degrees, full_mesh.roll_degrees), abs=3
    )
    assert fast_mesh.logit > 10


def test_fast_mesh_logit_is_negative_without_face():
    assert fit_fast_mesh(Pyramid(pictures.make_faceless_image()), 200, 200, 150, 0).logit < 0


def test_face_filling_frame_is_detected():
    assert len(detect_faces(pictures.make_portrait()[150:350, 140:330])) == 1


@pytest.mark.parametrize(("face_count", "column_count", "scale"), [(2, 2, 1), (20, 7, 0.6), (100, 14, 0.4)])
def test_each_face_in_group_is_detected_once(face_count, column_count, scale):
    assert (
        len(detect_faces(pictures.tile_portraits([pictures.make_portrait()] * face_count, column_count, scale)))
        == face_count
    )


@pytest.mark.parametrize("grid_size", [7, 8, 10])
def test_densely_tiled_faces_are_all_detected(grid_size):
    head = cv2.resize(
        pictures.make_portrait()[40:400], (2016 // grid_size, 1512 // grid_size), interpolation=cv2.INTER_AREA
    )
    assert len(detect_faces(np.tile(head, (grid_size, grid_size, 1)))) == grid_size**2


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_faces_in_rotated_image_are_detected(quarter_turns):
    meshes = detect_faces(
        np.ascontiguousarray(np.rot90(pictures.tile_portraits([pictures.make_portrait()] * 2), -quarter_turns))
    )
    assert [abs(math.remainder(mesh.roll_degrees - 90 * quarter_turns, 360)) < 10 for mesh in meshes] == [True, True]


@pytest.mark.parametrize("roll_degrees", [-135, -90, -60, 45, 90, 180])
def test_rotated_face_beside_upright_face_is_detected(roll_degrees):
    upright_pixels = pictures.make_portrait()
    rotated_pixels = crop_window(
        upright_pixels, CropWindow(235, 250, 480, -math.radians(roll_degrees)), pictures.PORTRAIT_SIZE_PX
    )
    upright_mesh, rotated_mesh = detect_faces(
        pictures.tile_portraits([upright_pixels, rotated_pixels, np.full_like(upright_pixels, 90)])
    )
    assert abs(upright_mesh.roll_degrees) < 10
    assert abs(math.remainder(rotated_mesh.roll_degrees - roll_degrees, 360)) < 10


@pytest.mark.parametrize("side_px", [48, 100, 400])
@pytest.mark.parametrize("gamma", [1, 0.4])
def test_tightly_cropped_blink_is_detected_at_low_contrast(side_px, gamma):
    crop = cv2.resize(
        pictures.make_blink_portrait()[150:335, 145:330], (side_px, side_px), interpolation=cv2.INTER_AREA
    )
    assert len(detect_faces((255 * (crop / 255) ** gamma).astype(np.uint8))) == 1


def test_cat_is_classified_as_animal_and_has_no_face():
    cat, person = Pyramid(data.chelsea()), Pyramid(pictures.make_portrait())
    assert predict_animal_probability(cat, (245, 160, 220, 0.2)) > 0.8
    assert predict_animal_probability(person, detect_faces(person)[0].region) < MIN_ANIMAL_PROBABILITY
    assert detect_faces(cat) == []


def test_face_in_low_light_is_detected():
    assert len(detect_faces(pictures.make_portrait() // 8)) == 1


@pytest.mark.parametrize("size", [(320, 240), (1, 1), (3, 2000), (4000, 2)])
def test_faceless_image_of_any_shape_has_no_detections(size):
    assert detect_faces(pictures.make_faceless_image(size=size)) == []


def test_mirroring_negates_yaw():
    rows, columns = np.mgrid[:560, :480].astype(np.float32)
    nose_shift_px = 22 * np.exp(-(((columns - 245) / 70) ** 2))
    warped_pixels = cv2.remap(pictures.make_portrait(), columns - nose_shift_px, rows, cv2.INTER_LINEAR)
    (mesh,), (mirrored_mesh,) = detect_faces(warped_pixels), detect_faces(warped_pixels[:, ::-1].copy())
    assert mesh.yaw_degrees > 5 and mirrored_mesh.yaw_degrees < -5


def test_mesh_is_recovered_from_landmarks_at_8_and_16_bits():
    pixels = pictures.make_portrait()
    (mesh,) = detect_faces(pixels)
    for samples in (pixels, pixels.astype(np.uint16) * 257):
        assert get_eye_centres(fit_mesh_from_landmarks(samples, mesh.landmarks)) == pytest.approx(
            get_eye_centres(mesh), abs=4
        )


@given(
    x=st.floats(110, 140),
    y=st.floats(110, 140),
    width=st.floats(8, 140),
    angle=st.floats(-4, 4),
    is_mirrored=st.booleans(),
)
def test_crop_samples_match_window_image_points(x, y, width, angle, is_mirrored):
    rows, columns = np.mgrid[:256, :256].astype(np.uint8)
    window, size = CropWindow(x, y, width, angle, is_mirrored), (16, 12)
    crop = crop_window(np.dstack([columns, rows, rows]), window, size)
    points = window.to_image_points(np.dstack(np.mgrid[:12, :16][::-1]), size)
    assert np.abs(crop[..., :2] - points).max() < 2.1

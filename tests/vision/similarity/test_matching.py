import subprocess
import sys
from itertools import combinations

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.people.matching import find_person, is_same_person
from albumd.vision.crops import Pyramid
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.similarity.metrics import (
    KEY_COUNT,
    SceneSignature,
    compute_clothing_distance,
    compute_face_similarity,
)
from albumd.vision.similarity.signatures import compute_appearance_signature, compute_scene_signature
from tests.support import pictures
from tests.support.grouping_library import load_portrait
from training.common.augmentation import apply_shadow
from training.common.datasets import iter_labelled_faces


def compute_signature(pixels):
    [mesh] = detect_faces(pixels)
    return compute_appearance_signature(Pyramid(pixels), mesh)


@pytest.fixture(scope="module")
def signatures_by_person():
    return [
        [compute_signature(load_portrait(name, expression)) for expression in ("neutral", "smiling")]
        for name in ("001", "002", "007")
    ]


@pytest.mark.parametrize(
    "transform",
    [
        lambda pixels: cv2.convertScaleAbs(pixels, alpha=0.7),
        lambda pixels: (pixels * (1, 0.93, 0.8)).astype(np.uint8),
        lambda pixels: cv2.resize(pixels, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA),
        lambda pixels: cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE),
        lambda pixels: pixels[:470],
    ],
    ids=["darker", "warmer", "smaller", "sideways", "cropped"],
)
def test_same_person_matches_despite_blink_and_image_transform(transform):
    assert is_same_person(
        compute_signature(pictures.make_blink_portrait()), compute_signature(transform(pictures.make_portrait()))
    )


@pytest.mark.parametrize(("depth", "softness", "gamma"), [(0.7, 0.2, 1.3), (0.85, 0.02, 2.5)], ids=["window", "sun"])
def test_different_people_in_same_side_light_do_not_match(depth, softness, gamma):
    def compute_side_lit_signature(pixels):
        [mesh] = detect_faces(pixels)
        return compute_appearance_signature(
            Pyramid(apply_shadow(pixels, mesh, depth=depth, softness=softness, gamma=gamma)), mesh
        )

    signatures = [compute_side_lit_signature(load_portrait(name)) for name in ("001", "002", "007")]
    assert not any(is_same_person(first, second) for first, second in combinations(signatures, 2))
    assert is_same_person(signatures[0], compute_side_lit_signature(load_portrait("001", "smiling")))


@given(st.permutations(range(3)), st.integers(0, 3), st.integers(0, 2))
def test_find_person_returns_index_if_present_and_none_otherwise(
    signatures_by_person, order, person_count, person_index
):
    present_indices = order[:person_count]
    companions = [signatures[0] for index, signatures in enumerate(signatures_by_person) if index != person_index]
    actual = find_person(
        signatures_by_person[person_index][0], companions, [signatures_by_person[index][1] for index in present_indices]
    )
    assert actual == (present_indices.index(person_index) if person_index in present_indices else None)


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([0, 128, 255]))
def test_scene_signature_of_any_size_has_one_key_per_lsh_table(width, height, level):
    scene = SceneSignature.from_bytes(compute_scene_signature(Pyramid(np.full((height, width, 3), level, np.uint8))))
    assert [key >> 40 for key in scene.lsh_keys] == list(range(KEY_COUNT))
    assert scene.compute_distance(scene) == 0


@pytest.mark.parametrize("shift", [(-400, 0, 0), (0, 2000, 0)])
def test_face_outside_image_has_no_clothing_distance(shift):
    pixels = pictures.make_portrait()
    [mesh] = detect_faces(pixels)
    signature = compute_appearance_signature(Pyramid(pixels), FaceMesh(mesh.points + np.float32(shift), mesh.logit))
    assert compute_face_similarity(signature, signature) == 1
    assert compute_clothing_distance(signature, compute_signature(pixels)) is None


def test_library_actions_import_no_image_libraries():
    code = "import sys, albumd.library.actions; print({'numpy', 'cv2', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(("dataset", "min_match_count"), [("train/studio", 100), ("test/pairs", 21)])
def test_different_labelled_people_never_match(data_directory, dataset, min_match_count):
    labelled_signatures = [
        (face.label["person"], compute_appearance_signature(Pyramid(face.read_pixels()), face.mesh))
        for face in iter_labelled_faces(data_directory, dataset)
    ]
    matches = [
        (a, b) for (a, first), (b, second) in combinations(labelled_signatures, 2) if is_same_person(first, second)
    ]
    assert all(a == b for a, b in matches)
    assert len(matches) >= min_match_count

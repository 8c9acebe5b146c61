"""Accuracy regression tests that scan the committed studio faces and, if available, the test photos."""

from pathlib import Path

import pytest

from training.eye_state.evaluate import compute_confusion_matrix, scan_faces

STUDIO_DIRECTORY = Path(__file__).resolve().parents[2] / "data/studio"


def test_studio_face_eye_state_matches_file_name():
    expected = {path.name: [path.name.split("-")[0]] for path in STUDIO_DIRECTORY.glob("*.jpg")}
    actual = scan_faces(STUDIO_DIRECTORY)
    assert len(expected) > 36
    for name in [name for name in expected if name.startswith("lowered")]:
        del expected[name]
        [face] = actual.pop(name)
        assert face["closed_score"] + face["down_score"] > 0.5, name
    assert {name: [face["eye_state"] for face in faces] for name, faces in actual.items()} == expected
    assert all(face["is_confident_blink"] == name.startswith("closed") for name, (face,) in actual.items())


# (minimum, maximum) face counts by dataset and (label, prediction). docs/eyes.md has the exact counts; rounding on
# another CPU may change them by one or two.
EXPECTED_COUNT_RANGES = {
    "test/portraits": {
        ("open", "open"): (492, 497),
        ("open", "closed"): (0, 1),
        ("closed", "closed"): (142, 159),
        ("closed", "plain blink"): (97, 159),
        ("hidden", "unknown"): (18, 20),
    },
    "test/albums": {
        ("open", "open"): (293, 311),
        ("open", "closed"): (0, 2),
        ("closed", "closed"): (6, 14),
        ("down", "closed"): (0, 1),
        ("down", "plain blink"): (0, 0),
        ("unsure", "closed"): (0, 4),
        ("unsure", "plain blink"): (0, 0),
        ("hidden", "closed"): (0, 0),
    },
    "test/bursts": {("open", "open"): (14, 14), ("closed", "closed"): (5, 5), ("down", "down"): (2, 4)},
    "test/series": {("open", "open"): (36, 36), ("closed", "closed"): (13, 14), ("narrow", "closed"): (0, 1)},
}


@pytest.mark.parametrize("dataset", EXPECTED_COUNT_RANGES)
def test_confusion_matrix_is_within_published_ranges(data_directory, dataset):
    matrix = compute_confusion_matrix(data_directory.resolve(), dataset)
    for (label, prediction), (min_count, max_count) in EXPECTED_COUNT_RANGES[dataset].items():
        assert min_count <= matrix[label][prediction] <= max_count, (label, prediction, matrix[label])

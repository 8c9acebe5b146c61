"""Partial analysis: each part has its own version and is recomputed independently."""

import shutil
from dataclasses import fields

import cv2
import numpy as np
import pytest
from sqlalchemy import text

from albumd.findings import Face
from albumd.library.indexing import prepare_index
from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.analyse import analyse, analyse_parts
from albumd.vision.version import PARTS, compute_analysis_version, find_outdated_parts, list_model_files
from tests.support import pictures


def execute_sql(indexer_library, *statements):
    with indexer_library.library.db.begin_write() as connection:
        for statement in statements:
            connection.execute(text(statement))


def get_findings(indexer_library):
    tables = ("detected_faces", "detected_pupils", "burst_links", "scene_keys")
    bursts = indexer_library.fetch_rows("SELECT id, burst_id FROM pictures")
    return {table: indexer_library.fetch_rows(f"SELECT * FROM {table}") for table in tables} | {"bursts": bursts}


@pytest.fixture
def burst_library(indexer_library):
    indexer_library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    indexer_library.add_photo("b.jpg", np.roll(pictures.make_red_eye_portrait(), 12, axis=1))
    shutil.copy(indexer_library.photo_directory / "a.jpg", indexer_library.photo_directory / "duplicate.jpg")
    indexer_library.scan_photos()
    return indexer_library


def test_outdated_part_is_recomputed_without_changing_other_results(burst_library):
    execute_sql(burst_library, "UPDATE detected_faces SET sharpness = -1, closed_score = -1")
    rows_before = get_findings(burst_library)
    assert rows_before["detected_pupils"]
    assert rows_before["burst_links"]

    execute_sql(
        burst_library, "UPDATE pictures SET analysis_version = replace(analysis_version, 'quality:', 'quality:0')"
    )
    burst_library.scan_photos()
    rows_after = get_findings(burst_library)
    for old_face, new_face in zip(rows_before.pop("detected_faces"), rows_after.pop("detected_faces"), strict=True):
        assert new_face["sharpness"] > 0.3
        assert all(
            new_face[name] == old_face[name] for name in ("id", "x", "landmarks", "yaw", "closed_score", "appearance")
        )
    assert rows_after == rows_before
    assert burst_library.scan_photos().analysed_count == 0


def test_recomputed_red_eyes_belong_to_stored_faces(burst_library):
    pupil_query = "SELECT picture_id, face_id, round(x / 20) FROM detected_pupils ORDER BY 1, x"
    rows_before = burst_library.fetch_rows(pupil_query)
    execute_sql(
        burst_library, "UPDATE pictures SET analysis_version = replace(analysis_version, 'red_eye:', 'red_eye:0')"
    )
    burst_library.scan_photos()
    assert burst_library.fetch_rows(pupil_query) == rows_before


def test_format_1_picture_is_fully_reanalysed_and_keeps_face_ids(burst_library):
    rows_before = get_findings(burst_library)
    execute_sql(
        burst_library,
        "UPDATE pictures SET analysis_version = '1-network'",
        "UPDATE detected_faces SET yaw = 90, closed_score = -1",
    )
    burst_library.scan_photos()
    assert all(get_findings(burst_library)[table] == rows_before[table] for table in ("detected_faces", "bursts"))


def test_changed_weights_queue_files_and_restored_weights_dequeue_them(burst_library):
    models_directory = shutil.copytree(BUILT_IN_MODELS_DIRECTORY, burst_library.root_directory / "models")
    burst_library.reload_config(f"[models]\ndir = '{models_directory}'")

    def count_queued():
        prepare_index(burst_library.library)
        return len(burst_library.fetch_rows("SELECT 1 FROM files WHERE priority"))

    assert count_queued() == 0
    weights = dict(np.load(models_directory / "likeness.npz"))
    np.savez(models_directory / "likeness.npz", **weights | {"face_mean": weights["face_mean"] + 0.1})
    assert find_outdated_parts(
        compute_analysis_version("network"), compute_analysis_version("network", models_directory)
    ) == {"likeness"}
    assert count_queued() == 3
    shutil.copy(BUILT_IN_MODELS_DIRECTORY / "likeness.npz", models_directory)
    assert count_queued() == 0


def test_changed_eye_method_outdates_only_the_eyes_part():
    assert find_outdated_parts(compute_analysis_version("network"), compute_analysis_version("cascade")) == {"eyes"}


def test_every_model_pattern_matches_a_file():
    for part, stage_version in PARTS.items():
        assert all(
            any(path.match(pattern) for path in list_model_files(part)) for pattern in stage_version.model_patterns
        ), part


def test_separate_parts_give_same_scores_as_full_analysis():
    full_pixels = pictures.make_red_eye_portrait()
    pixels, size = cv2.resize(full_pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), full_pixels.shape[1::-1]
    (expected_face,) = analyse(pixels, full_size=size).faces
    scores = {}
    for part in PARTS:
        (part_scores,) = analyse_parts(pixels, {part}, [expected_face.landmarks], full_size=size).face_fields
        assert not scores.keys() & part_scores.keys()
        scores |= part_scores
    assert scores.keys() == {field.name for field in fields(Face)} - {"box", "landmarks", "yaw", "pitch", "roll"}
    for name in ("closed_score", "red_score", "sharpness", "exposure"):
        assert scores[name] == pytest.approx(getattr(expected_face, name), abs=0.05)

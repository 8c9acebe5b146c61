"""Tests of the views, on synthetic scores."""

import os
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, insert, update

from albumd.db import schema
from albumd.findings import BLINK_PENALTY, BLINK_SCORE_THRESHOLD, Analysis, Box, Face, Landmarks, RedEye
from albumd.indexer.analysis_store import store_content
from albumd.indexer.job_results import DecodedPhoto


def make_face(left_score=0.0, right_score=0.0, *, x=0.0, size=100.0, reason=None, clarity=1.0):
    box, landmarks = Box(x, 0, size, size), Landmarks(*[(0.0, 0.0)] * 9)
    return Face(
        box,
        landmarks,
        min(left_score, right_score),
        left_score,
        right_score,
        reason,
        0,
        clarity,
        1,
        0,
        0,
        0,
        clarity,
        b"",
    )


def store_analysis(indexer_library, *faces, red_eyes=()):
    """Store or replace the analysis of the library's only photo, and return its `photos` row."""
    decoded_photo = DecodedPhoto(
        "bytes", "pixels", "image", 1000, 1000, {"orientation": 1}, Analysis(faces, red_eyes, b""), "any"
    )
    with indexer_library.library.db.begin_write() as connection:
        content_id, picture_id = store_content(connection, decoded_photo)
        connection.execute(insert(schema.directories).prefix_with("OR IGNORE").values(id=1, path_bytes=b"/"))
        row = {
            "path_bytes": os.fsencode(indexer_library.photo_directory / "a.jpg"),
            "path": "a.jpg",
            "size": 1,
            "mtime_ns": 1,
            "ctime_ns": 1,
        }
        row |= {"directory_id": 1, "status": "ok", "content_id": content_id, "picture_id": picture_id}
        connection.execute(insert(schema.files).prefix_with("OR IGNORE").values(row))
    return indexer_library.get_photo_row("a.jpg")


def insert_decision(indexer_library, kind, **values):
    with indexer_library.library.db.begin_write() as connection:
        connection.execute(insert(schema.decisions).values(kind=kind, picture_id=1, **values))


@pytest.mark.parametrize(
    ("face", "eye_state"),
    [
        (make_face(), "open"),
        (make_face(1, 1), "closed"),
        (make_face(1, 0), "wink"),
        (replace(make_face(0.1, 0.1), down_score=0.8), "down"),
        (make_face(1, 1, reason="hidden"), "unknown"),
    ],
)
def test_scores_determine_eye_state(indexer_library, face, eye_state):
    assert store_analysis(indexer_library, face)["closed_count"] == (eye_state == "closed")
    assert indexer_library.fetch_rows("SELECT eye_state, reason FROM faces") == [
        {"eye_state": eye_state, "reason": face.reason}
    ]


@pytest.mark.parametrize(
    ("overrides", "mark", "is_confident"),
    [
        ({}, None, 1),
        ({"closed_score": 0.5}, None, 0),
        ({"blink_score": 0.7}, None, 0),
        ({"blink_score": None}, None, 0),
        ({"yaw": -35}, None, 0),
        ({"pitch": -30}, None, 0),
        ({"pitch": 30}, None, 0),
        ({"grimace": 0.9}, None, 0),
        ({"reason": "hidden"}, None, 0),
        ({}, "down", 0),
        ({"closed_score": 0, "yaw": 35, "blink_score": None}, "closed", 1),
    ],
)
def test_confident_blink_requires_high_score_and_frontal_pose_or_mark(indexer_library, overrides, mark, is_confident):
    store_analysis(indexer_library, replace(make_face(1, 1), **{"blink_score": 1} | overrides))
    if mark:
        insert_decision(indexer_library, "mark", x=50, y=50, value=mark)
    assert indexer_library.fetch_rows("SELECT is_confident_blink FROM classified_faces") == [
        {"is_confident_blink": is_confident}
    ]


@pytest.mark.parametrize(("facing", "is_confident"), [(0.9, 1), (0.1, 0)])
def test_blink_is_not_confident_when_no_other_face_faces_camera(indexer_library, facing, is_confident):
    store_analysis(indexer_library, replace(make_face(1, 1), blink_score=1), replace(make_face(x=200), facing=facing))
    assert indexer_library.fetch_rows("SELECT is_confident_blink FROM classified_faces WHERE x = 0") == [
        {"is_confident_blink": is_confident}
    ]


@pytest.mark.parametrize(
    ("overrides", "mark", "video_verdict", "is_blink"),
    [
        ({"blink_score": BLINK_SCORE_THRESHOLD}, None, None, 1),
        ({"blink_score": BLINK_SCORE_THRESHOLD - 0.01}, None, None, 0),
        ({"blink_score": None}, None, None, 1),
        ({"blink_score": 1, "closed_score": 0}, None, None, 0),
        ({"blink_score": 0}, "closed", None, 1),
        ({"blink_score": 1}, "open", "blink", 0),
        ({"blink_score": 0}, None, "blink", 1),
        ({"blink_score": 1}, None, "lowered", 0),
    ],
)
def test_only_blinks_are_counted_and_lower_quality(indexer_library, overrides, mark, video_verdict, is_blink):
    store_analysis(indexer_library, replace(make_face(1, 1), **overrides))
    with indexer_library.library.db.begin_write() as connection:
        connection.execute(update(schema.detected_faces).values(video_verdict=video_verdict))
    if mark:
        insert_decision(indexer_library, "mark", x=50, y=50, value=mark)
    photo = indexer_library.get_photo_row("a.jpg")
    assert indexer_library.fetch_rows("SELECT blink FROM faces") == [{"blink": is_blink}]
    assert (photo["blink_count"], photo["quality"]) == (is_blink, pytest.approx(1 - BLINK_PENALTY * is_blink))


def test_new_threshold_applies_to_stored_scores(indexer_library):
    indexer_library.reload_config("[eyes]\nclosed_threshold = 0.6")
    assert store_analysis(indexer_library, make_face(0.7, 0.7))["closed_count"] == 1
    indexer_library.reload_config("[eyes]\nclosed_threshold = 0.8")
    assert indexer_library.fetch_rows("SELECT * FROM photos_with_closed_eyes") == []


def test_reanalysis_preserves_marks_and_face_ids(indexer_library):
    store_analysis(indexer_library, make_face(1, 1), make_face(1, 1, x=120))
    insert_decision(indexer_library, "mark", x=50, y=50, value="open")
    store_analysis(indexer_library, make_face(1, 1, x=500), make_face(1, 1, x=125), make_face(1, 1, x=8, size=110))
    assert indexer_library.fetch_rows("SELECT id, eye_state, quality FROM faces ORDER BY x") == [
        {"id": 1, "eye_state": "open", "quality": 1},
        {"id": 2, "eye_state": "closed", "quality": 1 - BLINK_PENALTY},
        {"id": 3, "eye_state": "closed", "quality": 1 - BLINK_PENALTY},
    ]
    assert indexer_library.get_photo_row("a.jpg")["closed_count"] == 2


def test_photo_quality_is_dominated_by_large_faces(indexer_library):
    photo = store_analysis(indexer_library, make_face(size=300), make_face(1, 1, x=400, size=60, clarity=0.1))
    assert photo["quality"] > 0.99


def test_quality_orders_open_above_unknown_above_closed(indexer_library):
    qualities = [
        store_analysis(indexer_library, face)["quality"]
        for face in (make_face(), make_face(1, 1, reason="hidden"), make_face(1, 1))
    ]
    assert qualities[0] > qualities[1] > qualities[2]


def test_red_eyes_include_detected_and_clicked_but_not_rejected_pupils(indexer_library):
    store_analysis(
        indexer_library, make_face(), red_eyes=(RedEye(30, 40, 4, 1, "face", 0), RedEye(70, 40, 4, 1, "face", 0))
    )
    insert_decision(indexer_library, "not_red", x=31, y=41, r=4)
    insert_decision(indexer_library, "click", x=71, y=40, r=5, value=1)
    insert_decision(indexer_library, "click", x=500, y=40, r=5, value=1)
    assert indexer_library.fetch_rows("SELECT x, face_id, source FROM red_eyes ORDER BY x") == [
        {"x": 71, "face_id": 1, "source": "click"},
        {"x": 500, "face_id": None, "source": "click"},
    ]
    assert indexer_library.get_photo_row("a.jpg")["red_count"] == 2


SCORES, X_COORDINATES = st.floats(0, 1), st.sampled_from([50.0, 250.0, 450.0])
STATEMENTS = st.one_of(
    st.builds(
        lambda x, eye_state: insert(schema.decisions).values(kind="mark", picture_id=1, x=x, y=50, value=eye_state),
        X_COORDINATES,
        st.sampled_from(["open", "closed", "down", "unknown"]),
    ),
    st.builds(
        lambda x: insert(schema.decisions).values(kind="click", picture_id=1, x=x, y=50, r=3, value=1), X_COORDINATES
    ),
    st.builds(lambda x: insert(schema.decisions).values(kind="not_red", picture_id=1, x=x, y=50, r=3), X_COORDINATES),
    st.builds(
        lambda kind: delete(schema.decisions).filter_by(kind=kind), st.sampled_from(["mark", "click", "not_red"])
    ),
    st.builds(lambda threshold: update(schema.thresholds).values(closed_threshold=threshold), SCORES),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(st.tuples(SCORES, SCORES), max_size=3), st.lists(STATEMENTS, max_size=6))
def test_photo_counts_match_view_rows_after_any_statements(indexer_library, eye_scores, statements):
    faces = [make_face(*pair, x=200 * index) for index, pair in enumerate(eye_scores)]
    store_analysis(indexer_library, *faces, red_eyes=(RedEye(50, 50, 3, 1, "search"),))
    with indexer_library.library.db.begin_write() as connection:
        for statement in statements:
            connection.execute(statement)
    photo, states = (
        indexer_library.get_photo_row("a.jpg"),
        [row["eye_state"] for row in indexer_library.fetch_rows("SELECT * FROM faces")],
    )
    assert (photo["face_count"], photo["closed_count"]) == (len(states), states.count("closed"))
    assert photo["red_count"] == len(indexer_library.fetch_rows("SELECT * FROM red_eyes"))

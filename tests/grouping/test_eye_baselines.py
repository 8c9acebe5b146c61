"""Classification of eyes against the same person's baseline in a burst."""

import pytest

from tests.support import pictures
from tests.support.grouping_library import load_portrait, make_timestamp, reencode_jpeg, shift_horizontally

NARROW_EYE_SCORES, WIDE_EYE_SCORES = {"lid_gap": 0.14, "smile": 1}, {"lid_gap": 0.34, "closed_score": 0.0, "smile": 1}


def add_frame(grouping_library, seconds, scores, pixels=None):
    pixels = shift_horizontally(pictures.make_portrait() if pixels is None else pixels, seconds)
    picture_id = grouping_library.add_picture_with_faces(
        pixels, make_timestamp(seconds), "camera", **{"down_score": 0} | scores
    )
    # Trigger the update of `picture_counts`, as storing an analysis does.
    with grouping_library.db.begin_write() as connection:
        connection.exec_driver_sql("UPDATE pictures SET analysed_at = analysed_at WHERE id = ?", (picture_id,))
    return picture_id


def list_eye_states(grouping_library, shot_ids):
    """Return the eye state of each picture's only face, asserting that `closed_count` agrees."""
    with grouping_library.db.begin_read() as connection:
        rows = connection.exec_driver_sql(
            "SELECT picture_id, eye_state, closed_count FROM classified_faces JOIN picture_counts USING (picture_id)"
        ).all()
    assert all(count == (state == "closed") for _, state, count in rows)
    return [state for shot_id in shot_ids for picture_id, state, _ in rows if picture_id == shot_id]


def make_narrow_scores(score, **overrides):
    return NARROW_EYE_SCORES | {"closed_score": score} | overrides


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([make_narrow_scores(0.6), make_narrow_scores(0.8), make_narrow_scores(0.99)], "open open closed"),
        ([WIDE_EYE_SCORES, make_narrow_scores(0.8), make_narrow_scores(0.8)], "open closed closed"),
        ([make_narrow_scores(0.8), make_narrow_scores(0.9)], "closed closed"),
        ([make_narrow_scores(0.6, smile=0), make_narrow_scores(0.8, smile=0)], "closed closed"),
        ([WIDE_EYE_SCORES, make_narrow_scores(0.2)], "open closed"),
        ([WIDE_EYE_SCORES, make_narrow_scores(0.2, lid_gap=0.27)], "open open"),
        ([WIDE_EYE_SCORES | {"smile": 0}, make_narrow_scores(0.2)], "open open"),
        ([WIDE_EYE_SCORES, make_narrow_scores(0.2, down_score=0.7)], "open down"),
    ],
    ids=["narrow", "blinks", "asleep", "no smile", "half-blink", "borderline", "a smile narrows", "looks down"],
)
def test_borderline_eyes_are_classified_against_the_baseline(grouping_library, frames, expected):
    shot_ids = [add_frame(grouping_library, seconds, scores) for seconds, scores in enumerate(frames)]
    assert list_eye_states(grouping_library, shot_ids) == expected.split()


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0)])
def test_eye_states_are_independent_of_indexing_order(grouping_library, order):
    scores = (0.6, 0.8, 0.99)
    shot_ids = {seconds: add_frame(grouping_library, seconds, make_narrow_scores(scores[seconds])) for seconds in order}
    assert list_eye_states(grouping_library, [shot_ids[seconds] for seconds in range(3)]) == ["open", "open", "closed"]


@pytest.mark.parametrize(
    ("other_scores", "blink_score", "is_blink"),
    [(WIDE_EYE_SCORES, 0.4, 1), (WIDE_EYE_SCORES, 0.1, 0), (make_narrow_scores(0.9), 0.4, 0)],
)
def test_open_eyes_in_another_frame_support_a_blink(grouping_library, other_scores, blink_score, is_blink):
    add_frame(grouping_library, 0, other_scores)
    picture_id = add_frame(grouping_library, 1, make_narrow_scores(0.9, blink_score=blink_score))
    with grouping_library.db.begin_read() as connection:
        query = "SELECT closed_count, blink_count FROM picture_counts WHERE picture_id = ?"
        assert connection.exec_driver_sql(query, (picture_id,)).one() == (1, is_blink)


def test_baseline_is_removed_with_the_other_shot(grouping_library):
    first_id, second_id = (
        add_frame(grouping_library, 0, make_narrow_scores(0.6)),
        add_frame(grouping_library, 1, make_narrow_scores(0.8)),
    )
    grouping_library.remove_pictures(first_id)
    assert list_eye_states(grouping_library, [second_id]) == ["closed"]


def test_different_person_supplies_no_baseline(grouping_library):
    shot_ids = [
        add_frame(grouping_library, 0, make_narrow_scores(0.6)),
        add_frame(grouping_library, 1, make_narrow_scores(0.8), load_portrait("002", "smiling")),
    ]
    assert list_eye_states(grouping_library, shot_ids) == ["closed", "closed"]


def test_versions_of_a_shot_use_the_baseline_but_do_not_supply_one(grouping_library):
    shot_ids = [
        add_frame(grouping_library, 0, make_narrow_scores(0.8), pixels)
        for pixels in (pictures.make_portrait(), reencode_jpeg(pictures.make_portrait(), 0.7))
    ]
    assert list_eye_states(grouping_library, shot_ids) == ["closed", "closed"]
    add_frame(grouping_library, 3, make_narrow_scores(0.6))
    assert list_eye_states(grouping_library, shot_ids) == ["open", "open"]

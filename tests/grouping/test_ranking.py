import cv2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from albumd.db.queries.ranks import RankedFace, RankedFrame
from albumd.grouping.rank_rules import describe_rank, score_frames
from tests.support import pictures
from tests.support.grouping_library import load_portrait, make_timestamp, shift_horizontally
from tests.support.retakes import make_wide_scene

FLAWLESS_FACE = RankedFace(0, 0, True, True, "open", None, False, 0, 0.3, 0.95, 0.95, 0.8, 0.98, 0, 0, 0, False)
BLINK_FIELDS = {"eye_state": "closed", "closed_score": 1, "is_blink": True}
FLAWS = {
    "1 person blinks": BLINK_FIELDS,
    "1 person looks away": {"facing": 0.1},
    "1 person has half-closed eyes": {"lid_gap": 0.14},
    "1 person grimaces": {"grimace": 0.9, "smile": 0},
    "1 person is blurred": {"sharpness": 0.2},
    "1 person is hidden or out of view": None,
}


def score_overrides(*frames):
    """Score `frames`, each a list of per-person overrides of `FLAWLESS_FACE`, with None for a missing person."""
    faces = [
        [
            FLAWLESS_FACE._replace(id=index, person_id=index, **overrides)
            for index, overrides in enumerate(frame)
            if overrides is not None
        ]
        for frame in frames
    ]
    return score_frames([RankedFrame(index, "", None, 4000, 1, 1, frame) for index, frame in enumerate(faces)])


@pytest.mark.parametrize("reason", FLAWS)
def test_one_flaw_outweighs_all_smiles_and_is_reported(reason):
    flawed_score, neutral_score = score_overrides(
        [{"smile": 1}] * 5 + [FLAWS[reason]], [{"smile": 0.3, "sharpness": 0.9}] * 6
    )
    assert neutral_score.cost < flawed_score.cost
    assert (describe_rank(flawed_score, neutral_score), describe_rank(neutral_score, neutral_score)) == (
        reason,
        "Nobody blinks or looks away",
    )


def test_intentionally_closed_eyes_have_no_cost():
    asleep_score, awake_score = score_overrides([BLINK_FIELDS | {"is_blink": False, "facing": 1}], [{"facing": 1}])
    assert (asleep_score.cost, asleep_score.flaws) == (awake_score.cost, {})


def test_rank_reason_counts_each_flaw():
    worse_score, better_score = score_overrides([BLINK_FIELDS, {"eye_state": "down"}, {"facing": 0}], [{}, {}, {}])
    assert describe_rank(worse_score, better_score) == "1 person blinks, 2 people look away"


@given(st.lists(st.sampled_from([{}, *FLAWS.values()]), max_size=5), st.sampled_from(list(FLAWS.values())))
@settings(max_examples=40)
def test_additional_flaw_increases_cost(other_flaws, flaw):
    flawed_score, base_score, _ = score_overrides(
        [*other_flaws, flaw], [*other_flaws, {}], [{}] * (len(other_flaws) + 1)
    )
    assert flawed_score.cost > base_score.cost


def test_smile_narrowed_eyes_and_blinking_passer_by_are_no_flaws():
    laughing_score, neutral_score = score_overrides(
        [{"lid_gap": 0.17, "smile": 1}, BLINK_FIELDS | {"is_main": False}], [{"smile": 0.1}]
    )
    assert laughing_score.cost < neutral_score.cost and not laughing_score.flaw_summary


def test_correctable_blink_outranks_turned_head_only_after_correction():
    blink_score, turned_score = score_overrides([BLINK_FIELDS, {}], [{}, {"facing": 0.15}])
    assert turned_score.cost < blink_score.cost and blink_score.corrected_cost < turned_score.corrected_cost
    blink_score, flawless_score = score_overrides([BLINK_FIELDS | {"smile": 1}], [{"smile": 0}])
    assert flawless_score.corrected_cost < blink_score.corrected_cost


@pytest.mark.parametrize("pixels", [load_portrait("001"), make_wide_scene(1)], ids=["portrait", "no face"])
def test_sharpest_frame_ranks_first_and_none_is_spare_without_a_check(grouping_library, pixels):
    for seconds, sigma in enumerate((1.0, 0.1, 0.7)):
        grouping_library.add_picture_with_faces(
            cv2.GaussianBlur(shift_horizontally(pixels, seconds), (0, 0), sigma), make_timestamp(seconds)
        )
    assert grouping_library.fetch_rows("SELECT burst_rank, spare FROM photos ORDER BY id") == [(3, 0), (1, 0), (2, 0)]
    assert grouping_library.fetch_rows("SELECT id, taken_at, shot_count, best_photo_id FROM bursts") == [
        (1, make_timestamp(0), 3, 2)
    ]
    grouping_library.remove_pictures(2)
    assert grouping_library.fetch_rows("SELECT best_photo_id FROM bursts") == [(3,)]
    grouping_library.remove_pictures(1)
    assert grouping_library.fetch_rows("SELECT burst_rank, spare, (SELECT count(*) FROM bursts) FROM photos") == [
        (None, 0, 0)
    ]


def test_person_ids_follow_people_who_swap_positions(grouping_library):
    grouping_library.add_picture_with_faces(
        pictures.tile_portraits([load_portrait("001"), load_portrait("002")]), make_timestamp(0)
    )
    grouping_library.add_picture_with_faces(
        pictures.tile_portraits([load_portrait("002", "smiling"), load_portrait("001", "smiling")]), make_timestamp(1)
    )
    first_id, second_id = grouping_library.list_face_ids(1)
    assert grouping_library.fetch_rows("SELECT person_id FROM burst_faces ORDER BY face_id") == [
        (first_id,),
        (second_id,),
        (second_id,),
        (first_id,),
    ]


def test_clipped_frame_does_not_win_on_light():
    darker_score, clipped_score = score_frames(
        [
            RankedFrame(0, "", None, 4000, 0.9, 0.7, []),
            RankedFrame(1, "", None, 4000, 0.95, 1, [], clipped_fraction=0.2),
        ]
    )
    assert darker_score.cost < clipped_score.cost
    assert describe_rank(clipped_score, darker_score) == "Worse lit than the best shot"

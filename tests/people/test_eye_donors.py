import cv2
import pytest
from sqlalchemy import insert

from albumd.db import schema
from albumd.db.queries.decisions import Decision, record_decisions
from albumd.people.eye_donors import DonorCandidates
from tests.support import pictures
from tests.support.grouping_library import load_portrait, make_timestamp, shift_horizontally


def list_donor_picture_ids(donors):
    return [donor.picture_id for donor in donors.burst_donors]


def test_blink_has_a_donor_only_while_another_shot_is_indexed(grouping_library):
    blink_id = grouping_library.add_picture_with_faces(pictures.make_blink_portrait())
    assert grouping_library.find_donors(blink_id) == DonorCandidates()
    donor_id = grouping_library.add_picture_with_faces(pictures.make_portrait())
    [donor] = grouping_library.find_donors(blink_id).burst_donors
    assert (donor.picture_id, donor.face_id) == (donor_id, *grouping_library.list_face_ids(donor_id))
    assert donor.landmarks.right_eye_outer[0] < pictures.PUPIL_CENTRES_PX[0][0] < donor.landmarks.right_eye_inner[0]
    grouping_library.remove_pictures(donor_id)
    assert grouping_library.find_donors(blink_id) == DonorCandidates()


def test_swapped_people_get_their_own_eyes_and_a_stranger_is_no_donor(grouping_library):
    first_id = grouping_library.add_picture_with_faces(
        pictures.tile_portraits([load_portrait(name) for name in ("001", "002", "007")]), make_timestamp(0)
    )
    second_id = grouping_library.add_picture_with_faces(
        pictures.tile_portraits(
            [
                load_portrait("002", "smiling"),
                load_portrait("001", "smiling"),
                pictures.tile_portraits([pictures.make_portrait()[60:380, 75:395]], scale=220 / 320),
            ]
        ),
        make_timestamp(5),
    )
    grouping_library.mark_faces(first_id, "closed")
    grouping_library.mark_faces(second_id, "open")
    face_ids = grouping_library.list_face_ids(second_id)
    assert len(face_ids) == 3
    donor_face_ids = [
        [donor.face_id for donor in grouping_library.find_donors(first_id, face_index).burst_donors]
        for face_index in range(3)
    ]
    assert donor_face_ids == [[face_ids[1]], [face_ids[0]], []]
    assert grouping_library.find_donors(first_id, 2) == DonorCandidates()


@pytest.mark.parametrize("has_twins_in_first", [True, False])
def test_look_alikes_in_either_picture_yield_no_donor(grouping_library, has_twins_in_first):
    distinct_names, twin_names = ["001", "002", "007"], ["001", "002", "001"]
    lineups = (twin_names, distinct_names) if has_twins_in_first else (distinct_names, twin_names)
    first_id, _ = (
        grouping_library.add_picture_with_faces(
            pictures.tile_portraits(list(map(load_portrait, lineup))), make_timestamp(seconds)
        )
        for seconds, lineup in enumerate(lineups)
    )
    grouping_library.mark_faces(first_id, "closed")
    assert grouping_library.find_donors(first_id, 0) == DonorCandidates()
    assert len(grouping_library.find_donors(first_id, 1).burst_donors) == 1


def test_same_face_in_different_clothing_is_no_donor(grouping_library):
    blink_id, recoloured_pixels = (
        grouping_library.add_picture_with_faces(pictures.make_blink_portrait(), make_timestamp(0)),
        pictures.make_portrait(),
    )
    recoloured_pixels[440:, 130:330] = (20, 40, 160)
    grouping_library.add_picture_with_faces(recoloured_pixels, make_timestamp(1))
    assert grouping_library.list_bursts() == [[1, 2]]
    assert grouping_library.find_donors(blink_id) == DonorCandidates()


def test_donors_are_ranked_by_pose_sharpness_and_openness(grouping_library):
    ideal_scores = {"yaw": 0, "pitch": 0, "sharpness": 0.8, "closed_score": 0}
    blink_id = grouping_library.add_picture_with_faces(
        pictures.make_blink_portrait(), make_timestamp(0), **ideal_scores | {"closed_score": 1}
    )
    flaws = [{"yaw": 15}, {}, {"sharpness": 0.6}, {"closed_score": 0.1}]
    turned_id, best_id, blurred_id, half_closed_id = (
        grouping_library.add_picture_with_faces(
            pictures.make_portrait(), make_timestamp(seconds), **ideal_scores | flaw
        )
        for seconds, flaw in enumerate(flaws, start=1)
    )
    assert list_donor_picture_ids(grouping_library.find_donors(blink_id)) == [
        best_id,
        half_closed_id,
        turned_id,
        blurred_id,
    ]


def test_sharp_slightly_turned_donor_outranks_blurred_frontal_donor(grouping_library):
    blink_id = grouping_library.add_picture_with_faces(
        pictures.make_blink_portrait(), make_timestamp(0), yaw=0, pitch=0, sharpness=0.8
    )
    blurred_id = grouping_library.add_picture_with_faces(
        pictures.make_portrait(), make_timestamp(1), yaw=0, pitch=0, sharpness=0.8, closed_score=0
    )
    sharp_id = grouping_library.add_picture_with_faces(
        pictures.make_portrait(), make_timestamp(2), yaw=6, pitch=0, sharpness=0.9, closed_score=0
    )
    assert list_donor_picture_ids(grouping_library.find_donors(blink_id)) == [sharp_id, blurred_id]


@pytest.mark.parametrize(("yaw", "donor_count"), [(24, 1), (26, 0)])
def test_donor_pose_difference_is_limited(grouping_library, yaw, donor_count):
    blink_id = grouping_library.add_picture_with_faces(
        pictures.make_blink_portrait(), make_timestamp(0), yaw=0, pitch=0
    )
    grouping_library.add_picture_with_faces(pictures.make_portrait(), make_timestamp(1), yaw=yaw, pitch=0)
    assert len(grouping_library.find_donors(blink_id).burst_donors) == donor_count


def test_frame_without_blinks_is_ranked_first(grouping_library):
    pixels = pictures.tile_portraits([load_portrait("001"), load_portrait("002")])
    blink_id, one_blink_id, no_blink_id = (
        grouping_library.add_picture_with_faces(pixels, make_timestamp(seconds), closed_score=0) for seconds in range(3)
    )
    grouping_library.mark_faces(one_blink_id, "closed", slice(1, 2))
    assert list_donor_picture_ids(grouping_library.find_donors(blink_id)) == [no_blink_id, one_blink_id]


def test_donor_with_same_expression_is_ranked_first(grouping_library):
    target_id = grouping_library.add_picture_with_faces(
        load_portrait("002"), make_timestamp(0), yaw=0, pitch=0, sharpness=1
    )
    smiling_id = grouping_library.add_picture_with_faces(
        load_portrait("002", "smiling"), make_timestamp(1), yaw=0, pitch=0, sharpness=1, closed_score=0
    )
    neutral_id = grouping_library.add_picture_with_faces(
        shift_horizontally(load_portrait("002"), 1), make_timestamp(2), yaw=0, pitch=0, sharpness=1, closed_score=0
    )
    assert list_donor_picture_ids(grouping_library.find_donors(target_id)) == [neutral_id, smiling_id]


@pytest.mark.parametrize(
    ("scale", "flaw"), [(1, {"yaw": 40}), (1, {"sharpness": 0.1}), (1, {"closed_score": 0.25}), (0.4, {})]
)
def test_unsuitable_donor_is_only_an_iris_donor(grouping_library, scale, flaw):
    blink_id = grouping_library.add_picture_with_faces(pictures.make_blink_portrait(), make_timestamp(0))
    resized_pixels = cv2.resize(pictures.make_portrait(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    donor_id = grouping_library.add_picture_with_faces(resized_pixels, make_timestamp(1), **flaw)
    donors = grouping_library.find_donors(blink_id)
    assert (donors.burst_donors, donors.iris_donor.picture_id) == ((), donor_id)


def test_red_eyed_donor_is_used_only_after_not_red_decision(grouping_library):
    blink_id, donor_id = (
        grouping_library.add_picture_with_faces(pictures.make_blink_portrait(), make_timestamp(0)),
        grouping_library.add_picture_with_faces(pictures.make_portrait(), make_timestamp(1)),
    )
    pupil = {
        "x": pictures.PUPIL_CENTRES_PX[0][0],
        "y": pictures.PUPIL_CENTRES_PX[0][1],
        "r": 5,
        "score": 1,
        "source": "face",
    }
    with grouping_library.db.begin_write() as connection:
        connection.execute(
            insert(schema.detected_pupils).values(
                picture_id=donor_id, face_id=grouping_library.list_face_ids(donor_id)[0], **pupil
            )
        )
    assert grouping_library.find_donors(blink_id) == DonorCandidates()
    with grouping_library.db.begin_write() as connection:
        record_decisions(connection, [Decision(donor_id, "not_red", pupil["x"], pupil["y"], pupil["r"])])
    assert list_donor_picture_ids(grouping_library.find_donors(blink_id)) == [donor_id]


@pytest.mark.parametrize(
    ("score", "mark", "is_donor"), [(0, "closed", False), (0, "unknown", False), (0.9, "open", True)]
)
def test_marks_override_scores(grouping_library, score, mark, is_donor):
    blink_id = grouping_library.add_picture_with_faces(pictures.make_blink_portrait(), make_timestamp(0))
    donor_id = grouping_library.add_picture_with_faces(pictures.make_portrait(), make_timestamp(1), closed_score=score)
    grouping_library.mark_faces(donor_id, mark)
    assert list_donor_picture_ids(grouping_library.find_donors(blink_id)) == [donor_id] * is_donor


def test_winking_face_is_no_donor(grouping_library):
    blink_id = grouping_library.add_picture_with_faces(pictures.make_blink_portrait(), make_timestamp(0))
    grouping_library.add_picture_with_faces(
        pictures.make_blink_portrait([0]), make_timestamp(1), closed_score=0, right_closed_score=1, left_closed_score=0
    )
    assert grouping_library.list_bursts() == [[1, 2]]
    assert grouping_library.find_donors(blink_id) == DonorCandidates()


def test_three_closed_shots_and_no_open_one_are_closed_throughout(grouping_library):
    first_id = grouping_library.add_picture_with_faces(
        pictures.make_blink_portrait(), make_timestamp(0), closed_score=1
    )
    grouping_library.add_picture_with_faces(
        shift_horizontally(pictures.make_blink_portrait(), 1), make_timestamp(1), closed_score=1
    )
    grouping_library.add_picture_with_faces(
        pictures.tile_portraits([pictures.make_blink_portrait()], scale=0.8), make_timestamp(0), closed_score=1
    )  # A downscaled version of the first picture.
    assert not grouping_library.find_donors(first_id).is_closed_throughout
    grouping_library.add_picture_with_faces(
        shift_horizontally(pictures.make_blink_portrait(), 2), make_timestamp(2), closed_score=1
    )
    assert grouping_library.find_donors(first_id).is_closed_throughout
    grouping_library.add_picture_with_faces(pictures.make_portrait(), make_timestamp(3))
    assert not grouping_library.find_donors(first_id).is_closed_throughout

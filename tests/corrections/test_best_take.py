from dataclasses import replace

import cv2
import numpy as np

from albumd.imaging.metadata.checksum import verify_copy
from albumd.library import actions
from albumd.people.face_donors import find_people
from tests.support.group_photos import make_burst_files, make_poses

NEUTRAL_EXPRESSIONS, SMILING_EXPRESSIONS = ["neutral"] * 3, ["smiling"] * 3
UNIFORM_COLOUR = (40, 80, 160)
ONE_AWAY_EXPRESSIONS = ["neutral", "away", "neutral"]


def add_burst(copy_library, *lineups, **options):
    photos = [copy_library.add_photo(name, data) for name, data in make_burst_files(*lineups, **options).items()]
    copy_library.scan_photos()
    assert all(copy_library.get_photo_row(photo)["burst_id"] for photo in photos)
    return photos


def fix_best_take(copy_library, photo):
    [outcome] = copy_library.call_with_library(actions.fix_photos, [photo], is_best_take=True).outcomes
    return outcome


def list_face_ids(copy_library, photo):
    return [row["id"] for row in copy_library.fetch_rows("SELECT id FROM faces WHERE path = ? ORDER BY x", str(photo))]


def list_corrections(copy_library):
    return [
        tuple(row.values())
        for row in copy_library.fetch_rows("SELECT kind, method, face_id, donor_face_id FROM corrections")
    ]


def test_downward_face_is_replaced_only_by_explicit_best_take(copy_library):
    photo, donor = add_burst(copy_library, make_poses(*NEUTRAL_EXPRESSIONS), make_poses(*SMILING_EXPRESSIONS))
    assert fix_best_take(copy_library, photo).status == "nothing"
    copy_library.call_with_library(actions.mark_face, list_face_ids(copy_library, photo)[1], "down")
    assert copy_library.get_fix_state(photo) == ("none", None)
    assert not copy_library.fix_pending_photos().outcomes
    assert copy_library.fix_photo(photo).status == "nothing"

    assert copy_library.get_photo_row(photo)["burst_rank"] == 2
    outcome = fix_best_take(copy_library, photo)
    assert outcome.message == "Face 2: replaced with their face from IMG_1.jpg."
    assert [copy_library.get_photo_row(photo)[column] for column in ("burst_rank", "spare")] == [1, 0]
    assert list_corrections(copy_library) == [
        ("face", "donor", list_face_ids(copy_library, photo)[1], list_face_ids(copy_library, donor)[1])
    ]
    [tag] = verify_copy(outcome.copy_path.read_bytes()).provenance.corrections
    assert (tag.kind, tag.donor_name) == ("face", "IMG_1.jpg")
    assert "face replaced" in copy_library.run_command("show", photo).stdout
    assert b"compositeCapture" in outcome.copy_path.read_bytes()
    changed_columns = np.nonzero(cv2.absdiff(cv2.imread(str(photo)), cv2.imread(str(outcome.copy_path))).max(2) > 24)[1]
    assert changed_columns.min() > 400 and changed_columns.max() < 700

    assert fix_best_take(copy_library, photo).status == "unchanged"
    donor.unlink()
    copy_library.scan_photos()
    assert copy_library.fix_photo(photo).status == fix_best_take(copy_library, photo).status == "unchanged"
    copy_library.undo_fix(photo)
    assert copy_library.fix_photo(photo).status == "nothing"
    assert copy_library.list_disk_files() == {"IMG_0.jpg"}


def test_open_mark_removes_the_replaced_face(copy_library):
    photo, _ = add_burst(copy_library, make_poses(*NEUTRAL_EXPRESSIONS), make_poses(*SMILING_EXPRESSIONS))
    copy_library.call_with_library(actions.mark_face, list_face_ids(copy_library, photo)[1], "down")
    copy = fix_best_take(copy_library, photo).copy_path
    copy_library.call_with_library(actions.mark_face, list_face_ids(copy_library, photo)[1], "open")
    assert not copy.exists()


def test_undetected_face_is_matched_by_position_and_clothing(copy_library):
    photo, donor = add_burst(copy_library, make_poses(*ONE_AWAY_EXPRESSIONS), make_poses(*SMILING_EXPRESSIONS))
    assert len(list_face_ids(copy_library, photo)) == 2
    assert fix_best_take(copy_library, photo).status == "fixed"
    assert list_corrections(copy_library) == [("face", "donor", None, list_face_ids(copy_library, donor)[1])]


def test_stranger_at_the_same_position_is_skipped(copy_library):
    photo, _ = add_burst(
        copy_library, make_poses(*ONE_AWAY_EXPRESSIONS, shirt_colour=(70, 70, 130)), make_poses(*SMILING_EXPRESSIONS)
    )
    outcome = fix_best_take(copy_library, photo)
    assert outcome.status == "skipped" and "someone else" in outcome.message


def test_two_turned_away_people_in_uniform_are_skipped(copy_library):
    lineups = [
        [replace(pose, shirt_colour=UNIFORM_COLOUR) for pose in make_poses(*expressions)]
        for expressions in (["away", *ONE_AWAY_EXPRESSIONS[1:]], SMILING_EXPRESSIONS)
    ]
    photo, _ = add_burst(copy_library, *lineups)
    outcome = fix_best_take(copy_library, photo)
    assert outcome.status == "skipped" and "dressed alike" in outcome.message


def test_people_who_swap_positions_get_their_own_faces(copy_library):
    poses, (left, middle, right) = (
        [replace(pose, shirt_colour=UNIFORM_COLOUR) for pose in make_poses(*expressions)]
        for expressions in (NEUTRAL_EXPRESSIONS, NEUTRAL_EXPRESSIONS)
    )
    photo, donor = add_burst(
        copy_library, poses, [replace(middle, x=left.x), replace(left, x=middle.x), right], is_cluttered=True
    )
    copy_library.call_with_library(actions.mark_face, list_face_ids(copy_library, photo)[1], "down")
    proposals = copy_library.call_with_library(
        actions.build_preview_plan, copy_library.refresh_photo(photo), is_best_take=True
    ).proposals
    first, second, third = list_face_ids(copy_library, donor)
    assert [source.donor.face_id for proposal in proposals for source in proposal.sources] == [second, first, third]


def test_background_frames_exclude_donor_and_start_with_largest_head_offset(copy_library):
    lineups = [make_poses(*NEUTRAL_EXPRESSIONS, x=x) for x in (550, 555, 590, 570)]
    photo, near_photo, far_photo, middle_photo = add_burst(copy_library, *lineups)
    copy_library.call_with_library(actions.mark_face, list_face_ids(copy_library, photo)[1], "down")
    plan = copy_library.call_with_library(
        actions.build_preview_plan, copy_library.refresh_photo(photo), is_best_take=True
    )
    [sources] = (proposal.sources for proposal in plan.proposals if proposal.detail.flaw == "away")
    assert {
        source.donor.file.path: [frame.path for frame in source.detail.background_frames] for source in sources
    } == {
        near_photo: [far_photo, middle_photo],
        middle_photo: [far_photo, near_photo],
        far_photo: [middle_photo, near_photo],
    }


def test_different_lineup_with_same_background_supplies_no_candidates(copy_library):
    left, middle, right = make_poses(*SMILING_EXPRESSIONS)
    photo, same_burst_photo, *other_photos = add_burst(
        copy_library, *[[left, middle]] * 2, *[[left, right]] * 3, is_cluttered=True
    )
    assert copy_library.get_photo_row(photo)["burst_id"] != copy_library.get_photo_row(other_photos[0])["burst_id"]
    with copy_library.open_library() as library, library.db.begin_read() as connection:
        people = find_people(connection, copy_library.get_photo_row(photo)["picture_id"])
    assert [candidate.face.id for person in people for candidate in person.candidates] == list_face_ids(
        copy_library, same_burst_photo
    )


def test_best_take_with_pending_exits_with_usage_error(copy_library):
    result = copy_library.run_command("fix", "--pending", "--best-take", expected_exit_code=2)
    assert "photos that you name" in result.stderr

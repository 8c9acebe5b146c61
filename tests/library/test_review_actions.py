"""Review actions write the previewed bytes, change only their target, and can be reverted from a snapshot."""

import numpy as np
import pytest
from PIL import Image

from albumd.corrections.renderer import render_plan
from albumd.errors import AlbumdError
from albumd.library import actions
from tests.support import pictures
from tests.support.copy_library import blur_image, make_burst_frame, make_red_eye_file


def list_face_ids(copy_library, photo):
    return [row["id"] for row in copy_library.fetch_rows("SELECT id FROM faces WHERE path = ? ORDER BY x", str(photo))]


def add_blink_with_donor(copy_library):
    donor = copy_library.add_photo("b.jpg", make_burst_frame(2, pictures.make_portrait()))
    photo = copy_library.add_photo("a.jpg", make_burst_frame(0, blur_image(pictures.make_blink_portrait())))
    copy_library.scan_photos()
    return photo, donor


def run_with_snapshot(copy_library, photo, action, *arguments):
    def run_action(library):
        with actions.record_snapshot(library, copy_library.refresh_photo(photo)) as token:
            action(library, *arguments)
        return token

    return copy_library.call_with_library(run_action)


def test_accepted_plan_stays_pending_until_previewed_bytes_are_written(copy_library):
    photo, _ = add_blink_with_donor(copy_library)
    plan = copy_library.build_plan(photo)
    copy_library.call_with_library(actions.accept_photo, copy_library.refresh_photo(photo), plan.id)
    assert copy_library.get_fix_state(photo) == ("pending", None)
    [outcome] = copy_library.fix_pending_photos(is_scheduled=True).outcomes
    assert outcome.copy_path.read_bytes() == render_plan(plan).data
    assert outcome.message == "Face 1: eyes borrowed from b.jpg."
    assert not copy_library.call_with_library(actions.write_accepted_copies).outcomes


@pytest.mark.parametrize("is_accepted_first", [False, True])
def test_plan_with_deleted_donor_writes_nothing(copy_library, is_accepted_first):
    photo, donor = add_blink_with_donor(copy_library)
    plan = copy_library.build_plan(photo)
    if is_accepted_first:
        copy_library.call_with_library(actions.accept_photo, copy_library.refresh_photo(photo), plan.id)
    donor.unlink()
    if is_accepted_first:
        assert (
            "changed after you accepted"
            in copy_library.call_with_library(actions.write_accepted_copies).outcomes[0].message
        )
    else:
        with pytest.raises(actions.PlanChangedError):
            copy_library.call_with_library(actions.accept_photo, copy_library.refresh_photo(photo), plan.id)
    assert (copy_library.list_disk_files(), copy_library.fetch_rows("SELECT * FROM reviews")) == ({"a.jpg"}, [])


def test_accepted_plan_of_deleted_file_does_not_block_duplicate(copy_library):
    photo, duplicate = (
        copy_library.add_photo("a.jpg", make_red_eye_file()),
        copy_library.add_photo("backup/a.jpg", make_red_eye_file()),
    )
    copy_library.scan_photos()
    copy_library.call_with_library(
        actions.accept_photo, copy_library.refresh_photo(photo), copy_library.build_plan(photo).id
    )
    photo.unlink()
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert copy_library.get_fix_state(duplicate)[0] == "fixed"


def test_snapshot_restores_copy_bytes_after_donor_is_deleted(copy_library):
    photo, donor = add_blink_with_donor(copy_library)
    copy = copy_library.fix_photo(photo).copy_path
    expected = copy.read_bytes(), copy_library.fetch_rows("SELECT * FROM decisions")
    donor.unlink()
    for action, *arguments in (
        (actions.undo_fixes, [photo]),
        (actions.mark_face, list_face_ids(copy_library, photo)[0], "open"),
    ):
        token = run_with_snapshot(copy_library, photo, action, *arguments)
        assert not copy.exists()
        assert [
            copy_library.call_with_library(actions.restore_snapshot, token).count_outcomes("restored") for _ in range(2)
        ] == [1, 0]
        assert (copy.read_bytes(), copy_library.fetch_rows("SELECT * FROM decisions")) == expected
        assert (copy_library.get_fix_state(photo)[0], copy_library.list_correction_methods(photo)) == (
            "fixed",
            ["donor"],
        )


def test_snapshot_restore_after_later_decision_raises_error(copy_library):
    photo, _ = copy_library.add_fixed_photo()
    token = run_with_snapshot(copy_library, photo, actions.mark_face, list_face_ids(copy_library, photo)[0], "unknown")
    copy_library.undo_fix(photo)
    with pytest.raises(AlbumdError, match="Something else was decided"):
        copy_library.call_with_library(actions.restore_snapshot, token)


def test_red_eye_click_after_undo_leaves_closed_eyes_declined(copy_library):
    photo = copy_library.add_photo(
        "a.jpg", pictures.tile_portraits([pictures.make_red_eye_portrait(), pictures.make_blink_portrait()])
    )
    copy_library.scan_photos()
    copy_library.call_with_library(actions.mark_face, list_face_ids(copy_library, photo)[1], "closed")
    copy_library.undo_fix(photo)
    copy_library.call_with_library(actions.add_red_eye, photo, *pictures.PUPIL_CENTRES_PX[0])
    copy_library.fix_pending_photos()
    assert (copy_library.list_correction_methods(photo), copy_library.get_fix_note(photo)) == (
        ["pupil"] * 2,
        "Face 2: eyes left closed: you declined that.",
    )


def test_overruling_one_face_preserves_other_correction(copy_library):
    photo, copy = copy_library.add_fixed_photo(
        picture=pictures.tile_portraits([pictures.make_blink_portrait(), pictures.make_blink_portrait()])
    )
    old_pixels, original_pixels = (np.asarray(Image.open(path), int) for path in (copy, photo))
    copy_library.call_with_library(actions.mark_face, list_face_ids(copy_library, photo)[0], "open")
    new_pixels = np.asarray(Image.open(copy), int)
    eye_regions = np.s_[185:225, 165:305], np.s_[185:225, 645:785]
    assert min(np.abs(old_pixels - original_pixels)[region].mean() for region in eye_regions) > 3
    assert np.abs(new_pixels - original_pixels)[eye_regions[0]].mean() < 0.5
    assert np.abs(new_pixels - old_pixels)[eye_regions[1]].mean() < 0.5


def test_rejected_click_can_be_restored(copy_library):
    copy_library.write_config("[fix]\nred_eye = false")
    photo = copy_library.add_photo("a.jpg", make_red_eye_file())
    for pupil in pictures.PUPIL_CENTRES_PX:
        copy_library.call_with_library(actions.add_red_eye, photo, *pupil)
    copy_library.call_with_library(actions.reject_red_eye, copy_library.fetch_rows("SELECT id FROM red_eyes")[0]["id"])
    assert copy_library.list_correction_methods(photo) == ["pupil"]
    copy_library.call_with_library(actions.restore_red_eyes, photo)
    assert copy_library.list_correction_methods(photo) == ["pupil", "pupil"]


def test_invented_eyes_can_be_excluded_counted_and_removed(copy_library):
    photo = copy_library.add_photo(
        "a.jpg", pictures.tile_portraits([pictures.make_red_eye_portrait(), pictures.make_blink_portrait()])
    )
    copy_library.scan_photos()
    copy_library.call_with_library(actions.mark_face, list_face_ids(copy_library, photo)[1], "closed")
    assert "up to 1 face invented eyes" in copy_library.run_command("fix", "--pending", "--dry-run").stdout
    assert copy_library.fix_pending_photos(is_invention_allowed=False).invented_face_count == 0
    output = copy_library.run_command("fix", "--pending").stdout
    assert "Face 2: eyes invented." in output and "1 face got invented eyes" in output
    copy_library.run_command("undo", copy_library.photo_directory, "--invented")
    copy_library.call_with_library(actions.fix_photos, [photo], is_invention_allowed=False)
    copy_library.fix_pending_photos()
    assert copy_library.list_correction_methods(photo) == ["pupil", "pupil"]
    assert copy_library.fix_photo(photo).message == "Face 2: eyes invented."


def test_bulk_fix_invents_eyes_only_for_confident_blink(copy_library):
    photo = copy_library.add_photo("a.jpg", pictures.make_blink_portrait())
    copy_library.scan_photos()
    with copy_library.open_library() as library, library.db.begin_write() as connection:
        connection.exec_driver_sql("UPDATE detected_faces SET yaw = 35")
    copy_library.fix_pending_photos(is_invention_allowed=True)
    assert copy_library.get_fix_state(photo) == ("skipped", None)
    assert copy_library.get_fix_note(photo) == "Face 1: eyes left closed: invented eyes wait for `albumd fix PHOTO`."
    assert copy_library.fix_photo(photo).status == "fixed"

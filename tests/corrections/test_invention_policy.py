"""When a bulk fix invents eyes, what it reports, and which invented eyes count as approved by the user."""

import pytest

from albumd.copies.consent import has_unapproved_invented_eyes
from albumd.db.queries.copies import get_copy_by_original
from albumd.db.queries.photos import get_photo_by_path
from albumd.library import actions
from albumd.library.scan import scan_library
from albumd.library.watch_roots import add_watch_root
from albumd.review.actions import ReviewActions
from albumd.review.previews import PreviewService
from tests.support import pictures
from tests.support.copy_library import blur_image, make_burst_frame
from tests.support.videos import BLINK_SEQUENCE, CLOSED_SEQUENCE, encode_video, make_live_video, render_sequence


def add_blink(copy_library, pixels=None):
    photo = copy_library.add_photo("a.jpg", pictures.make_blink_portrait() if pixels is None else pixels)
    copy_library.scan_photos()
    return photo


def mark_closed(copy_library):
    [face] = copy_library.fetch_rows("SELECT id FROM faces WHERE eye_state = 'closed'")
    copy_library.call_with_library(actions.mark_face, face["id"], "closed")


def is_unapproved(copy_library, path):
    with copy_library.open_library() as library, library.db.begin_read() as connection:
        return has_unapproved_invented_eyes(
            connection, get_photo_by_path(connection, path), get_copy_by_original(connection, path)
        )


def accept_preview(library, photo_id):
    preview_service = PreviewService(library)
    review_actions = ReviewActions(library, preview_service)
    preview_id = preview_service.refresh_preview(photo_id)[1].id
    review_actions.run_action(photo_id, lambda photo: review_actions.accept_preview(photo, preview_id))
    review_actions.close()


def test_unconfirmed_blink_is_skipped_by_default_and_fixed_with_invent(copy_library):
    photo = add_blink(copy_library)
    estimate = copy_library.call_with_library(actions.estimate_pending_fixes)
    assert (estimate.photo_count, estimate.invented_face_count, estimate.inventable_photo_count) == (0, 0, 1)
    report = copy_library.fix_pending_photos()
    assert (report.count_outcomes("skipped"), report.inventable_photo_count, copy_library.get_fix_state(photo)) == (
        1,
        1,
        ("skipped", None),
    )
    assert "invented only on request" in copy_library.get_fix_note(photo)
    report = copy_library.fix_pending_photos()
    assert (report.outcomes, report.inventable_photo_count) == ((), 1)
    assert (
        copy_library.call_with_library(actions.estimate_pending_fixes, is_invention_allowed=True).invented_face_count
        == 1
    )
    report = copy_library.fix_pending_photos(is_invention_allowed=True)
    assert (report.invented_face_count, report.inventable_photo_count, copy_library.list_correction_methods(photo)) == (
        1,
        0,
        ["pca"],
    )
    assert not copy_library.fix_pending_photos().outcomes and copy_library.list_correction_methods(photo) == ["pca"]


def test_summary_reports_the_count_once_and_invent_extends_an_existing_copy(copy_library):
    photo = add_blink(
        copy_library, pictures.tile_portraits([pictures.make_red_eye_portrait(), pictures.make_blink_portrait()])
    )
    copy_library.fix_pending_photos()
    assert copy_library.list_correction_methods(photo) == ["pupil", "pupil"]
    for options in ([], ["--dry-run"]):
        output = copy_library.run_command("fix", "--pending", *options).stdout
        assert output.count("1 photo could get invented eyes") == output.count("--pending --invent") == 1
        assert "albumd review" in output and "albumd fix PHOTO" in output
    assert "could get" not in copy_library.run_command("fix", "--pending", "--invent").stdout
    assert copy_library.list_correction_methods(photo) == ["pca", "pupil", "pupil"]


@pytest.mark.parametrize("arguments", [["--pending", "--no-invent"], ["a.jpg"]])
def test_invent_rejects_conflicting_arguments(copy_library, arguments):
    assert "--invent" in copy_library.run_command("fix", "--invent", *arguments, expected_exit_code=2).stderr


@pytest.mark.parametrize("has_video", [False, True])
def test_closed_mark_enables_invention_after_a_skip(copy_library, has_video):
    if has_video:
        copy_library.add_photo("a.mov", make_live_video(CLOSED_SEQUENCE))
    photo = add_blink(copy_library)
    assert copy_library.fix_pending_photos().inventable_photo_count == (not has_video)
    mark_closed(copy_library)
    assert copy_library.get_fix_state(photo) == ("pending", None)
    assert not copy_library.fix_pending_photos(is_invention_allowed=False).invented_face_count
    assert copy_library.fix_pending_photos().count_outcomes("fixed") == 1
    assert not is_unapproved(copy_library, photo)


def test_blink_in_low_resolution_video_enables_invention(copy_library):
    copy_library.add_photo("a.mov", encode_video(render_sequence(BLINK_SEQUENCE, downscale_factor=3)))
    photo = add_blink(copy_library)
    copy_library.fix_pending_photos()
    assert copy_library.list_correction_methods(photo) == ["pca"]


def test_unrelated_video_does_not_enable_invention(copy_library):
    copy_library.add_photo("a.mov", encode_video([pictures.make_faceless_image()]))
    photo = add_blink(copy_library)
    assert (copy_library.fix_pending_photos().inventable_photo_count, copy_library.get_fix_state(photo)) == (
        1,
        ("skipped", None),
    )
    assert not copy_library.fix_pending_photos().outcomes
    assert copy_library.fix_pending_photos(is_invention_allowed=True).invented_face_count == 1


def test_always_setting_invents_on_the_schedule_without_a_mark(copy_library):
    copy_library.write_config("[fix]\nbacklog = true\nclosed_eyes = 'always'")
    photo = add_blink(copy_library)
    assert copy_library.fix_pending_photos(is_scheduled=True).invented_face_count == 1
    assert is_unapproved(copy_library, photo)


def test_accept_writes_invented_eyes_that_a_bulk_fix_skipped(copy_library):
    photo = add_blink(copy_library)
    copy_library.fix_pending_photos()
    copy_library.call_with_library(accept_preview, copy_library.get_photo_row(photo)["id"])
    assert copy_library.list_correction_methods(photo) == ["pca"] and not is_unapproved(copy_library, photo)


@pytest.mark.parametrize("action", ["accept", "fix"])
def test_approval_survives_a_rewrite_of_the_copy_and_a_rebuild(copy_library, action):
    photo = add_blink(
        copy_library, pictures.tile_portraits([pictures.make_red_eye_portrait(), pictures.make_blink_portrait()])
    )
    copy_library.fix_pending_photos(is_invention_allowed=True)
    copy_library.call_with_library(actions.fix_photos, [photo], is_invention_allowed=False)
    assert is_unapproved(copy_library, photo)
    if action == "accept":
        copy_library.call_with_library(actions.accept_photo, copy_library.refresh_photo(photo), None)
    else:
        copy_library.fix_photo(photo)
    copy_library.call_with_library(actions.reject_red_eye, copy_library.fetch_rows("SELECT id FROM red_eyes")[0]["id"])
    copy_library.reset_index(is_journal_preserved=True)
    copy_library.scan_photos()
    assert copy_library.list_correction_methods(photo) == ["pca", "pupil"] and not is_unapproved(copy_library, photo)


@pytest.mark.parametrize("has_mount_point", [False, True])
def test_offline_donor_prevents_invention_after_a_rebuild(copy_library, has_mount_point):
    photo, nas_directory = (
        copy_library.add_photo("a.jpg", make_burst_frame(0, blur_image(pictures.make_blink_portrait()))),
        copy_library.root_directory / "nas",
    )
    copy_library.add_photo(nas_directory / "b.jpg", make_burst_frame(2, pictures.make_portrait()))
    copy_library.scan_photos(copy_library.photo_directory, nas_directory)
    unmounted_directory = nas_directory.rename(copy_library.root_directory / "unmounted")
    if has_mount_point:
        nas_directory.mkdir()
    copy_library.reset_index(is_journal_preserved=True)
    copy_library.call_with_library(scan_library)
    assert (
        copy_library.call_with_library(actions.estimate_pending_fixes, is_invention_allowed=True).invented_face_count
        == 0
    )
    report = copy_library.fix_pending_photos(is_invention_allowed=True)
    assert (report.count_outcomes("waiting"), copy_library.list_correction_methods(photo)) == (1, [])
    assert str(nas_directory) in report.index_gap and str(nas_directory) in report.outcomes[0].message
    unmounted_directory.rename(nas_directory)
    copy_library.call_with_library(scan_library)
    copy_library.fix_pending_photos(is_invention_allowed=True)
    assert copy_library.list_correction_methods(photo) == ["donor"]


def test_unscanned_directory_blocks_invention_and_an_empty_one_does_not(copy_library):
    photo, inbox_directory = add_blink(copy_library), copy_library.root_directory / "inbox"
    inbox_directory.mkdir()
    copy_library.call_with_library(add_watch_root, inbox_directory)
    assert "not scanned" in copy_library.fix_pending_photos(
        is_invention_allowed=True
    ).index_gap and not copy_library.list_correction_methods(photo)
    copy_library.call_with_library(scan_library)
    assert copy_library.fix_pending_photos(is_invention_allowed=True).invented_face_count == 1


def test_unread_photo_blocks_the_schedule_but_not_an_explicit_fix(copy_library):
    copy_library.write_config("[fix]\nbacklog = true\nclosed_eyes = 'always'")
    copy_library.add_photo("other/b.jpg", pictures.make_faceless_image()[::-1])
    photo = add_blink(copy_library)
    with copy_library.open_library() as library, library.db.begin_write() as connection:
        connection.exec_driver_sql(
            "UPDATE files SET status = 'waiting', picture_id = NULL, content_id = NULL WHERE path LIKE '%/b.jpg'"
        )
    [outcome] = copy_library.fix_pending_photos(is_scheduled=True).outcomes
    assert outcome.status == "waiting" and "b.jpg is not read yet" in outcome.message
    assert copy_library.fix_photo(photo).status == "fixed"

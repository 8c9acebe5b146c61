"""Picks and rejects, decisions that a shot's versions share, and the photos that a bulk fix selects."""

import cv2
import numpy as np
import pytest

from albumd.copies.eligibility import SPARE_MESSAGE
from albumd.errors import AlbumdError
from albumd.library import actions
from albumd.library.choices import list_spare_paths, set_choice
from albumd.library.queries.photo_list import PhotoQuery, list_photos
from tests.support import pictures
from tests.support.copy_library import edit_file, make_burst_frame


def list_names(copy_library, photo_filter):
    with (
        copy_library.open_library() as library,
        list_photos(library, ["path"], PhotoQuery(flags=frozenset({photo_filter}))) as rows,
    ):
        return [path.removeprefix(f"{copy_library.photo_directory}/") for (path,) in rows]


def list_copy_names(copy_library):
    return sorted(name for name in copy_library.list_disk_files() if ".fixed" in name)


def downscale_image(pixels):
    return cv2.resize(pixels, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)


@pytest.fixture
def burst(copy_library):
    """Three frames with red eyes, of which the second is the sharpest."""
    frames = [cv2.GaussianBlur(pictures.make_red_eye_portrait(), (0, 0), sigma) for sigma in (1.0, 0.1, 0.7)]
    photos = [copy_library.add_photo(f"{i}.jpg", make_burst_frame(i, pixels)) for i, pixels in enumerate(frames)]
    copy_library.scan_photos()
    return photos


def test_picks_and_rejects_reorder_burst_and_survive_index_reset(copy_library, burst):
    assert (list_names(copy_library, "best"), list_names(copy_library, "spare")) == (["1.jpg"], ["0.jpg", "2.jpg"])
    copy_library.call_with_library(set_choice, [burst[1]], "reject")
    assert (list_names(copy_library, "best"), list_names(copy_library, "spare")) == (["2.jpg"], ["0.jpg", "1.jpg"])
    copy_library.call_with_library(set_choice, burst[:2], "pick")
    assert (list_names(copy_library, "picked"), list_names(copy_library, "rejected")) == (["0.jpg", "1.jpg"], [])
    assert list_names(copy_library, "spare") == ["2.jpg"]
    copy_library.call_with_library(set_choice, [burst[1]], None)
    copy_library.call_with_library(set_choice, [copy_library.photo_directory / "view.jpg"], "reject")
    journal = {path.name: path.read_bytes() for path in copy_library.home_directory.glob("decisions*")}
    copy_library.reset_index()
    for name, data in journal.items():
        (copy_library.home_directory / name).write_bytes(data)
    copy_library.scan_photos()
    assert (list_names(copy_library, "best"), list_names(copy_library, "spare")) == (
        ["0.jpg"],
        ["1.jpg", "2.jpg", "view.jpg"],
    )
    assert copy_library.list_disk_files() == {"0.jpg", "1.jpg", "2.jpg"}


def test_deleted_best_photo_leaves_no_spares_until_rescan(copy_library, burst):
    burst[1].unlink()
    assert list_names(copy_library, "spare") == []
    copy_library.scan_photos()
    assert list_names(copy_library, "spare") == ["0.jpg"]


def test_changed_files_are_not_listed_as_spare_or_rejected(copy_library, burst):
    copy_library.call_with_library(set_choice, [burst[2]], "reject")
    burst[1].write_bytes(burst[1].read_bytes()[:2000])
    assert list_names(copy_library, "spare") == ["2.jpg"]
    copy_library.add_photo("2.jpg", pictures.make_faceless_image(3))  # a different photo replaces it
    assert list_names(copy_library, "spare") == list_names(copy_library, "rejected") == []


def test_downscaled_version_of_deleted_best_does_not_make_full_size_shot_spare(copy_library, burst):
    copy_library.add_photo("sent.jpg", downscale_image(np.roll(pictures.make_red_eye_portrait(), 2, axis=1)))
    copy_library.scan_photos()
    assert list_names(copy_library, "spare") == ["0.jpg", "2.jpg"]
    burst[1].unlink()
    copy_library.scan_photos()
    assert list_names(copy_library, "spare") == ["0.jpg"]


def test_set_choice_returns_other_affected_files(copy_library):
    photo, copy = copy_library.add_fixed_photo(picture=make_burst_frame(0, pictures.make_red_eye_portrait()))
    downscaled_photo = copy_library.add_photo("sent.jpg", downscale_image(pictures.make_red_eye_portrait()))
    copy_library.scan_photos()
    assert copy_library.call_with_library(set_choice, [copy], "pick") == [photo, downscaled_photo]
    assert f"holds for {photo} too" in copy_library.run_command("reject", downscaled_photo).stdout


def test_invalid_path_records_no_choice(copy_library, burst):
    for invalid_path in (
        copy_library.photo_directory / "missing.jpg",
        copy_library.photo_directory,
        copy_library.add_photo("broken.jpg", b"no photo"),
    ):
        with pytest.raises(AlbumdError, match=invalid_path.name):
            copy_library.call_with_library(set_choice, [burst[0], invalid_path], "reject")
    assert list_names(copy_library, "rejected") == []


def test_bulk_fix_copies_only_keepers(copy_library, burst):
    copy_library.write_config("[fix]\nbacklog = true")
    copy_library.call_with_library(set_choice, [burst[0]], "reject")
    copy_library.fix_pending_photos(is_scheduled=True)
    assert list_copy_names(copy_library) == ["1.fixed.jpg"]
    assert [copy_library.get_fix_state(photo)[0] for photo in burst] == ["skipped", "fixed", "skipped"]
    copy_library.fix_pending_photos()
    assert list_copy_names(copy_library) == ["1.fixed.jpg"]
    copy_library.call_with_library(set_choice, burst[:2], "pick")
    copy_library.fix_pending_photos(is_scheduled=True)
    assert list_copy_names(copy_library) == ["0.fixed.jpg", "1.fixed.jpg"]


def test_spare_shot_with_an_edited_copy_becomes_the_keeper(copy_library, burst):
    copy = copy_library.fix_photo(burst[2]).copy_path
    assert copy_library.call_with_library(list_spare_paths, burst[1:]) == [burst[2]]
    edit_file(copy)
    copy_library.scan_photos()
    assert "2.jpg" not in list_names(copy_library, "spare")


def test_spare_blink_is_pending_only_until_its_keeper_is_picked(copy_library):
    blink_photo = copy_library.add_photo("0.jpg", make_burst_frame(0, pictures.make_blink_portrait()))
    keeper = copy_library.add_photo("1.jpg", make_burst_frame(1, pictures.make_portrait()))
    copy_library.scan_photos()
    assert list_names(copy_library, "spare") == list_names(copy_library, "pending") == ["0.jpg"]
    copy_library.call_with_library(set_choice, [keeper], "pick")
    photo_row = copy_library.get_photo_row(blink_photo)
    assert (photo_row["fix_status"], photo_row["fix_note"]) == ("skipped", SPARE_MESSAGE)


def test_burst_with_flawless_frame_gets_no_copy_and_marks_rerank_it(copy_library):
    copy_library.write_config("[fix]\nbacklog = true")
    copy_library.add_photo("0.jpg", make_burst_frame(0, pictures.make_blink_portrait()))
    copy_library.add_photo("1.jpg", make_burst_frame(1, pictures.make_portrait()))
    copy_library.scan_photos()
    copy_library.fix_pending_photos(is_scheduled=True)
    assert (list_copy_names(copy_library), list_names(copy_library, "best")) == ([], ["1.jpg"])
    closed_face, open_face = copy_library.fetch_rows("SELECT id FROM faces ORDER BY path")
    copy_library.call_with_library(actions.mark_face, closed_face["id"], "open")
    copy_library.call_with_library(actions.mark_face, open_face["id"], "closed")
    assert list_names(copy_library, "best") == ["0.jpg"]


def test_bulk_fix_selects_edit_and_exact_duplicates_per_directory(copy_library):
    full_image = pictures.make_red_eye_portrait()
    cropped_frame = make_burst_frame(0, full_image[20:-60, 30:-30])
    for name, data in {
        "a.jpg": make_burst_frame(0, full_image),
        "a-edited.jpg": cropped_frame,
        "twice.jpg": cropped_frame,
    }.items():
        copy_library.add_photo(name, data)
    copy_library.add_photo("sent.jpg", downscale_image(full_image))
    copy_library.add_photo("chat/sent.jpg", downscale_image(full_image))
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert list_copy_names(copy_library) == ["a-edited.fixed.jpg", "chat/sent.fixed.jpg", "twice.fixed.jpg"]
    assert copy_library.fix_photo(copy_library.photo_directory / "a.jpg").copy_path.name == "a.fixed.jpg"


def test_decision_applies_to_existing_and_later_versions(copy_library):
    def list_eye_states():
        return [row["eye_state"] for row in copy_library.fetch_rows("SELECT eye_state FROM faces ORDER BY path, x")]

    full_image = pictures.tile_portraits([pictures.make_blink_portrait(), pictures.make_portrait()[:, ::-1] // 2 + 60])
    original = copy_library.add_photo("a.jpg", make_burst_frame(0, full_image))
    copy_library.add_photo("chat/sent.jpg", downscale_image(full_image))
    copy_library.scan_photos()
    copy_library.call_with_library(
        actions.mark_face, copy_library.fetch_rows("SELECT id FROM faces ORDER BY path, x")[0]["id"], "down"
    )
    copy_library.call_with_library(set_choice, [original], "reject")
    copy_library.add_photo("a-edited.jpg", make_burst_frame(0, full_image[40:, 70:520]))
    copy_library.scan_photos()
    assert list_eye_states() == ["down", "down", "open", "down", "open"]
    assert list_names(copy_library, "spare") == ["a-edited.jpg", "a.jpg", "chat/sent.jpg"]

    copy_library.call_with_library(
        actions.mark_face, copy_library.fetch_rows("SELECT id FROM faces ORDER BY path, x")[0]["id"], "auto"
    )
    copy_library.call_with_library(set_choice, [copy_library.photo_directory / "chat/sent.jpg"], None)
    assert list_eye_states() == ["closed", "closed", "open", "closed", "open"]
    assert copy_library.fetch_rows("SELECT * FROM decisions WHERE picture_id IS NOT NULL") == []

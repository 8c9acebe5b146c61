"""Decisions survive moves, tag edits, rotations, decoder changes and the loss of the index."""

import io
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from albumd.config import AppPaths, Settings
from albumd.db import journal
from albumd.db.database import CorruptIndexError
from albumd.diagnostics.rebuild import rebuild_index
from albumd.imaging.raster import Raster
from albumd.indexer.rotation import Rotation
from albumd.library import actions
from albumd.library.scan import scan_library
from albumd.library.watch_roots import remove_watch_root
from tests.support import pictures
from tests.support.copy_library import blur_image, make_burst_frame, make_red_eye_file, make_rotated_file

DECISIONS_QUERY = """SELECT path, fix_status, (SELECT mark FROM faces WHERE photo_id = photos.id) AS mark,
    (SELECT group_concat(source) FROM red_eyes WHERE photo_id = photos.id) AS pupils FROM photos ORDER BY path"""


def record_sample_decisions(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    pupils = copy_library.fetch_rows("SELECT id FROM red_eyes ORDER BY x")
    copy_library.call_with_library(
        actions.mark_face, copy_library.fetch_rows("SELECT id FROM faces")[0]["id"], "unknown"
    )
    copy_library.call_with_library(actions.reject_red_eye, pupils[0]["id"])
    copy_library.call_with_library(actions.add_red_eye, photo, *pictures.PUPIL_CENTRES_PX[1])
    copy.unlink()
    copy_library.scan_photos()
    expected_rows = copy_library.fetch_rows(DECISIONS_QUERY)
    assert expected_rows[0] == {"path": str(photo), "fix_status": "dismissed", "mark": "unknown", "pupils": "click"}
    return photo, expected_rows


@pytest.mark.parametrize("failure", ["emptied", "truncated", "overwritten", "deleted", "outdated"])
def test_decisions_survive_corrupt_deleted_or_outdated_index(copy_library, failure):
    copy_library.open_library().close()
    backup = (copy_library.home_directory / "albumd.db").read_bytes()
    _, expected_rows = record_sample_decisions(copy_library)
    copy_library.restart_workers()
    index_path = copy_library.home_directory / "albumd.db"
    data = {"emptied": b"", "truncated": index_path.read_bytes()[:9000], "overwritten": b"x" * 9000, "outdated": backup}
    index_path.write_bytes(data[failure]) if failure in data else index_path.unlink()
    if failure in ("emptied", "truncated", "overwritten"):
        with pytest.raises(CorruptIndexError):
            copy_library.open_library()
        assert rebuild_index(AppPaths.from_directory(copy_library.home_directory), Settings()).decision_count == 4
    copy_library.call_with_library(scan_library)
    assert copy_library.fetch_rows(DECISIONS_QUERY) == expected_rows


def test_rebuild_interrupted_after_moving_index_loses_no_decision(copy_library, monkeypatch):
    _, expected_rows = record_sample_decisions(copy_library)
    copy_library.restart_workers()
    (copy_library.home_directory / "albumd.db").write_bytes(b"")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("albumd.db.migrate._upgrade_schema", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        rebuild_index(AppPaths.from_directory(copy_library.home_directory), Settings())
    copy_library.call_with_library(scan_library)
    assert copy_library.fetch_rows(DECISIONS_QUERY) == expected_rows


def test_truncated_journal_is_rewritten_from_index(copy_library):
    _, expected_rows = record_sample_decisions(copy_library)
    journal_path = copy_library.home_directory / journal.FILE_NAME
    journal_path.write_bytes(journal_path.read_bytes()[:150])
    copy_library.open_library().close()
    copy_library.reset_index(is_journal_preserved=True)
    copy_library.call_with_library(scan_library)
    assert copy_library.fetch_rows(DECISIONS_QUERY) == expected_rows


def test_decisions_survive_decoder_change_and_tag_edit(copy_library):
    photo, expected_rows = record_sample_decisions(copy_library)
    with closing(sqlite3.connect(copy_library.home_directory / "albumd.db")) as connection, connection:
        connection.execute("UPDATE pictures SET hash = 'as decoded before ' || id")
    photo.write_bytes(make_red_eye_file(artist="someone"))
    copy_library.scan_photos()
    assert copy_library.fetch_rows(DECISIONS_QUERY) == expected_rows


def test_decisions_follow_rotation_and_its_reversal(copy_library):
    photo, expected_rows = record_sample_decisions(copy_library)
    photo.write_bytes(make_rotated_file())
    copy_library.scan_photos()
    assert copy_library.fetch_rows(DECISIONS_QUERY) == expected_rows
    [click] = copy_library.fetch_rows("SELECT x, y FROM red_eyes")
    assert tuple(click.values()) == pytest.approx(
        (559 - pictures.PUPIL_CENTRES_PX[1][1], pictures.PUPIL_CENTRES_PX[1][0]), abs=2
    )
    copy_library.call_with_library(actions.mark_face, copy_library.fetch_rows("SELECT id FROM faces")[0]["id"], "open")
    photo.write_bytes(make_red_eye_file())
    copy_library.scan_photos()
    assert copy_library.fetch_rows(DECISIONS_QUERY)[0] == expected_rows[0] | {"mark": "open"}


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_borrowed_eyes_follow_rotation_after_donor_is_deleted(copy_library):
    donor = copy_library.add_photo("b.jpg", make_burst_frame(2, pictures.make_portrait()))
    photo, copy = copy_library.add_fixed_photo(picture=make_burst_frame(0, blur_image(pictures.make_blink_portrait())))
    expected_pixels = np.asarray(Image.open(copy), int)
    donor.unlink()
    subprocess.run(["exiftool", "-q", "-overwrite_original", "-Orientation#=6", photo], check=True)
    copy_library.scan_photos()
    copy_library.fix_pending_photos(is_scheduled=True)
    assert (copy_library.list_correction_methods(photo), Image.open(copy).getexif()[0x0112]) == (["donor"], 6)
    assert np.abs(np.asarray(Image.open(copy), int) - expected_pixels)[185:225, 165:305].mean() < 0.5


@given(st.integers(1, 8), st.integers(1, 8), st.integers(0, 11))
def test_rotated_point_maps_to_same_pixel(source_orientation, target_orientation, pixel):
    source_raster, target_raster = (
        Raster(np.arange(12, dtype=np.uint8).reshape(3, 4)).apply_orientation(orientation)
        for orientation in (source_orientation, target_orientation)
    )
    y, x = np.argwhere(source_raster.colour == pixel)[0]
    x, y = Rotation(*source_raster.size, source_orientation, target_orientation).transform_point(x, y)
    assert target_raster.colour[y, x] == pixel


@pytest.mark.parametrize("move_directory", [os.rename, shutil.copytree])
@pytest.mark.parametrize("is_removed_first", [False, True])
def test_deleted_copy_stays_deleted_after_library_move(copy_library, move_directory, is_removed_first):
    _, copy = copy_library.add_fixed_photo()
    copy.unlink()
    copy_library.scan_photos()
    move_directory(copy_library.photo_directory, new_directory := copy_library.root_directory / "new")
    shutil.rmtree(copy_library.photo_directory, ignore_errors=True)
    steps = [
        lambda: copy_library.scan_photos(new_directory),
        lambda: copy_library.call_with_library(remove_watch_root, copy_library.photo_directory),
    ]
    for step in steps[:: -1 if is_removed_first else 1]:
        step()
    copy_library.scan_photos(new_directory)
    assert not copy_library.fix_pending_photos().outcomes
    assert copy_library.get_fix_state(new_directory / "a.jpg") == ("dismissed", None)


@pytest.mark.parametrize("intermediate_scan", ["none", "after each deletion", "after both deletions"])
@pytest.mark.parametrize("is_mtime_preserved", [False, True])
def test_directory_deleted_with_copies_and_reimported_is_pending(copy_library, intermediate_scan, is_mtime_preserved):
    photo, copy = copy_library.add_fixed_photo("trip/a.jpg")
    card_path = shutil.copy2(photo, copy_library.root_directory / "card.jpg")
    copy.unlink()
    if intermediate_scan == "after each deletion":
        copy_library.scan_photos()
    shutil.rmtree(photo.parent)
    if intermediate_scan != "none":
        copy_library.scan_photos()
        copy_library.backdate_copies()
    photo.parent.mkdir()
    (shutil.copy2 if is_mtime_preserved else shutil.copyfile)(card_path, photo)
    copy_library.scan_photos()
    assert copy_library.get_fix_state(photo) == ("pending", None)


@pytest.mark.parametrize(
    "change_original",
    [lambda path: path.chmod(0o644), os.utime, lambda path: path.rename(path.parent.with_name("b.jpg"))],
)
def test_copy_deletion_with_chmod_touch_or_move_counts_as_decision(copy_library, change_original):
    photo, copy = copy_library.add_fixed_photo("trip/a.jpg")
    copy.unlink()
    change_original(photo)
    copy_library.scan_photos()
    assert not copy_library.fix_pending_photos().outcomes


@pytest.mark.parametrize("is_deleted", [False, True])
def test_outdated_copy_follows_moved_original(copy_library, is_deleted):
    photo, copy = copy_library.add_fixed_photo("old/a.jpg")
    if is_deleted:
        copy.unlink()
        copy_library.scan_photos()
    photo.write_bytes(make_red_eye_file(1))
    copy_library.scan_photos()
    photo.parent.rename(copy_library.photo_directory / "new")
    copy_library.scan_photos()
    assert copy_library.get_fix_state("new/a.jpg") == (
        ("dismissed", None) if is_deleted else ("pending", "new/a.fixed.jpg")
    )
    copy_library.reset_index(is_journal_preserved=True)
    copy_library.scan_photos()
    assert (copy_library.get_fix_state("new/a.jpg")[0] == "dismissed") == is_deleted


def test_rotating_duplicate_preserves_decision_on_rotated_picture(copy_library):
    first_photo, second_photo = (
        copy_library.add_photo("a.jpg", make_red_eye_file()),
        copy_library.add_photo("backup/a.jpg", make_red_eye_file()),
    )
    copy_library.scan_photos()
    first_photo.write_bytes(make_rotated_file())
    copy_library.undo_fix(first_photo)
    second_photo.write_bytes(make_rotated_file())
    copy_library.scan_photos()
    assert copy_library.get_fix_state(first_photo) == ("dismissed", None)


def test_rebuild_recovers_decisions_only_in_corrupt_index(copy_library):
    _, expected_rows = record_sample_decisions(copy_library)
    copy_library.restart_workers()
    index_path = copy_library.home_directory / "albumd.db"
    with closing(sqlite3.connect(index_path)) as connection:
        connection.executescript("CREATE TABLE last AS SELECT zeroblob(9000)")
    os.truncate(index_path, index_path.stat().st_size - 4096)
    os.truncate(copy_library.home_directory / journal.FILE_NAME, 400)
    rebuild_index(AppPaths.from_directory(copy_library.home_directory), Settings())
    copy_library.call_with_library(scan_library)
    assert copy_library.fetch_rows(DECISIONS_QUERY) == expected_rows


def test_dismissed_failure_survives_rename_and_chmod(copy_library):
    corrupt_photo = copy_library.add_photo("broken.jpg", make_red_eye_file()[:300])
    copy_library.scan_photos()
    copy_library.call_with_library(actions.accept_photo, copy_library.refresh_photo(corrupt_photo), None)
    corrupt_photo.rename(corrupt_photo := corrupt_photo.with_name("renamed.jpg"))
    corrupt_photo.chmod(0o400)
    copy_library.scan_photos()
    assert copy_library.fetch_rows("SELECT file_id FROM dismissed_failures") == [
        {"file_id": copy_library.get_photo_row(corrupt_photo)["id"]}
    ]


def test_reencoded_file_with_same_pixels_keeps_decisions(copy_library):
    photo = copy_library.add_photo("a.png", make_red_eye_file(image_format="PNG"))
    copy_library.scan_photos()
    copy_library.undo_fix(photo)
    photo.write_bytes(
        pictures.encode_pixels(
            np.asarray(Image.open(io.BytesIO(make_red_eye_file(image_format="PNG")))), "PNG", compress_level=1
        )
    )
    copy_library.scan_photos()
    assert copy_library.get_fix_state(photo) == ("dismissed", None)

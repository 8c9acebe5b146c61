"""albumd overwrites or deletes only its own unmodified copy, and only while the original exists."""

import os
import shutil

import pytest

from albumd.copies import backups
from albumd.imaging.metadata.checksum import embed_checksum, verify_copy
from tests.support import pictures
from tests.support.copy_library import edit_file, edit_preserving_stat, make_red_eye_file, read_file_identity


def test_copy_has_mtime_and_mode_of_original_and_is_not_indexed(copy_library):
    photo = copy_library.add_photo("IMG_1.JPG", make_red_eye_file())
    photo.chmod(0o440)
    os.utime(photo, ns=(0, 1_234_567_890_123_456_789))
    expected_identity = read_file_identity(photo)
    copy_library.scan_photos()
    assert copy_library.get_fix_state(photo) == ("pending", None)
    copy_library.fix_pending_photos()
    copy_library.scan_photos()
    copy_stat = (copy_library.photo_directory / "IMG_1.fixed.JPG").stat()
    assert (copy_stat.st_mtime_ns, copy_stat.st_mode) == (photo.stat().st_mtime_ns, photo.stat().st_mode)
    assert copy_library.get_fix_state(photo) == ("fixed", "IMG_1.fixed.JPG")
    assert copy_library.list_indexed_files() == {"IMG_1.JPG"}
    assert read_file_identity(photo) == expected_identity


def test_changed_tags_and_settings_do_not_rewrite_copy(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    expected_identity = read_file_identity(copy)
    photo.write_bytes(make_red_eye_file(artist="someone"))
    copy_library.write_config("[fix]\nred_eye = false")
    copy_library.scan_photos()
    assert not copy_library.fix_pending_photos().outcomes
    assert (read_file_identity(copy), copy_library.get_fix_state(photo)) == (
        expected_identity,
        ("fixed", "a.fixed.jpg"),
    )
    copy_library.fix_photo(photo)
    assert (b"someone" in copy.read_bytes(), copy_library.list_correction_methods(photo)) == (True, ["pupil", "pupil"])


def test_repeated_fix_does_not_rewrite_copy(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    expected_identity = read_file_identity(copy)
    assert copy_library.fix_photo(photo).status == "unchanged"
    assert read_file_identity(copy) == expected_identity


def test_changed_pixels_rewrite_copy_on_schedule_with_expiring_backup(copy_library, monkeypatch):
    photo, copy = copy_library.add_fixed_photo()
    previous_data = copy.read_bytes()
    photo.write_bytes(make_red_eye_file(1))
    copy_library.scan_photos()
    assert copy_library.get_fix_state(photo) == ("pending", "a.fixed.jpg")
    copy_library.fix_pending_photos(is_scheduled=True)
    assert copy_library.get_fix_state(photo) == ("fixed", "a.fixed.jpg")
    assert copy.read_bytes() != previous_data
    assert [backup_path.read_bytes() for backup_path in copy_library.home_directory.glob("replaced/*/a.fixed.jpg")] == [
        previous_data
    ]
    monkeypatch.setattr(backups, "RETENTION_DAYS", -1)
    copy_library.scan_photos()
    assert not list(copy_library.home_directory.glob("replaced/*"))


def test_changed_pixels_without_findings_remove_copy(copy_library):
    photo, _ = copy_library.add_fixed_photo()
    copy_library.add_photo("a.jpg", pictures.make_portrait())
    copy_library.scan_photos()
    assert copy_library.fix_pending_photos().count_outcomes("removed") == 1
    assert (copy_library.list_disk_files(), copy_library.get_fix_state(photo)) == ({"a.jpg"}, ("none", None))


@pytest.mark.parametrize("is_scanned_between", [False, True])
def test_different_shot_at_original_path_does_not_adopt_copy(copy_library, is_scanned_between):
    photo, copy = copy_library.add_fixed_photo(picture=make_red_eye_file(taken_at="2019:01:01 12:00:00"))
    expected_identity = read_file_identity(copy)
    photo.unlink()
    if is_scanned_between:
        copy_library.scan_photos()
    photo.write_bytes(make_red_eye_file(1, taken_at="2024:06:06 06:00:00"))
    assert copy_library.fix_photo(photo).status == "skipped"
    copy_library.undo_fix(photo)
    copy_library.scan_photos()
    assert read_file_identity(copy) == expected_identity
    assert copy_library.list_indexed_files() == {"a.jpg", "a.fixed.jpg"}


@pytest.mark.parametrize("edit_copy", [edit_file, edit_preserving_stat])
def test_edited_copy_is_preserved_and_reported(copy_library, edit_copy):
    photo, copy = copy_library.add_fixed_photo()
    edited_data = edit_copy(copy)
    assert copy_library.fix_photo(photo).status == "skipped"
    assert "edited" in copy_library.get_fix_note(photo)
    photo.write_bytes(make_red_eye_file(1))
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert copy_library.get_fix_state(photo) == ("skipped", "a.fixed.jpg")
    assert copy_library.undo_fix(photo).count_outcomes("skipped") == 1
    assert copy.read_bytes() == edited_data
    assert copy_library.list_indexed_files() == {"a.jpg"}


@pytest.mark.parametrize(("file_options", "status"), [({"artist": "Åsa"}, "fixed"), ({"variant": 1}, "skipped")])
def test_single_scan_detects_edit_of_both_copy_and_original(copy_library, file_options, status):
    photo, copy = copy_library.add_fixed_photo()
    photo.write_bytes(make_red_eye_file(**file_options))
    edit_file(copy)
    copy_library.scan_photos()
    assert copy_library.get_fix_state(photo) == (status, "a.fixed.jpg")
    assert "edited" in copy_library.get_fix_note(photo)


def test_swapping_copy_into_original_path_creates_no_second_copy(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    renamed_photo = photo.rename(photo.with_name("a-before.jpg"))
    copy.rename(photo)
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert (copy_library.get_fix_state(renamed_photo), copy_library.get_fix_state(photo)) == (
        ("dismissed", None),
        ("none", None),
    )
    assert copy_library.list_disk_files() == {"a.jpg", "a-before.jpg"}


def test_orphaned_copy_of_other_photo_at_copy_path_is_not_adopted(copy_library):
    (photo, copy), (deleted_photo, orphaned_copy) = (
        copy_library.add_fixed_photo(),
        copy_library.add_fixed_photo("b.jpg", make_red_eye_file(1)),
    )
    deleted_photo.unlink()
    expected_data = orphaned_copy.replace(copy).read_bytes()
    for _ in range(2):
        copy_library.scan_photos()
        assert copy_library.fix_photo(photo).status == "skipped"
        copy_library.undo_fix(photo)
    assert copy.read_bytes() == expected_data


@pytest.mark.parametrize("file_type", ["photo", "link", "broken link", "directory"])
def test_foreign_file_at_copy_path_skips_photo_until_removed(copy_library, file_type):
    photo, copy_path = (
        copy_library.add_photo("a.jpg", make_red_eye_file()),
        copy_library.photo_directory / "a.fixed.jpg",
    )
    {
        "photo": lambda: copy_library.add_photo(copy_path.name, pictures.make_faceless_image(1)),
        "link": lambda: copy_path.symlink_to(photo),
        "broken link": lambda: copy_path.symlink_to(copy_library.root_directory / "nowhere"),
        "directory": copy_path.mkdir,
    }[file_type]()
    expected_stat = copy_path.lstat()
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert copy_library.get_fix_state(photo) == ("skipped", None)
    assert "a.fixed.jpg" in copy_library.get_fix_note(photo)
    assert (copy_path.lstat().st_ino, copy_path.lstat().st_ctime_ns) == (
        expected_stat.st_ino,
        expected_stat.st_ctime_ns,
    )
    assert photo.read_bytes() == make_red_eye_file()
    copy_path.rename(copy_library.root_directory / "elsewhere")
    copy_library.scan_photos()
    assert copy_library.get_fix_state(photo) == ("pending", None)


def test_deleted_copy_is_recreated_only_explicitly_and_adopted_if_restored(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    trash_path = copy.rename(copy_library.root_directory / "bin.jpg")
    copy_library.scan_photos()
    assert not copy_library.fix_pending_photos().outcomes
    assert copy_library.get_fix_state(photo) == ("dismissed", None)
    assert not copy_library.list_correction_methods(photo)
    trash_path.rename(copy)
    copy_library.scan_photos()
    assert (copy_library.get_fix_state(photo), copy_library.list_indexed_files()) == (
        ("fixed", "a.fixed.jpg"),
        {"a.jpg"},
    )
    copy.unlink()
    photo.write_bytes(make_red_eye_file(1))
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert copy_library.list_disk_files() == {"a.jpg"}
    assert copy_library.fix_photo(photo).copy_path.exists()


@pytest.mark.parametrize("failure", ["deleted", "corrupt"])
def test_undo_preserves_copy_of_deleted_or_corrupt_original(copy_library, failure):
    photo, copy = copy_library.add_fixed_photo()
    photo.unlink() if failure == "deleted" else photo.write_bytes(b"")
    for _ in range(2):
        copy_library.undo_fix(copy_library.photo_directory)
        copy_library.fix_pending_photos()
        copy_library.scan_photos()
    assert copy.exists()


def test_copy_is_indexed_as_photo_until_deleted_original_returns(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    trash_path = photo.rename(copy_library.root_directory / "bin.jpg")
    copy_library.scan_photos()
    assert copy_library.list_indexed_files() == {"a.fixed.jpg"}
    assert copy_library.get_photo_row(copy)["red_count"] == 0
    trash_path.rename(photo)
    copy_library.scan_photos()
    assert (copy_library.list_indexed_files(), copy_library.get_fix_state(photo)) == (
        {"a.jpg"},
        ("fixed", "a.fixed.jpg"),
    )


@pytest.mark.parametrize("overwrite_file", [os.replace, shutil.copyfile])
def test_copy_written_over_original_is_indexed_as_photo(copy_library, overwrite_file):
    photo, copy = copy_library.add_fixed_photo()
    copy_data = copy.read_bytes()
    overwrite_file(copy, photo)
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert copy_library.get_fix_state(photo) == ("none", None)
    copy_library.undo_fix(photo)
    assert photo.read_bytes() == copy_data


@pytest.mark.parametrize("output_directory", [None, "out", "photos/out"])
def test_new_index_adopts_intact_and_edited_copies(copy_library, output_directory):
    if output_directory:
        copy_library.write_config(f"[fix]\noutput_dir = '{copy_library.root_directory / output_directory}'")
    (intact_photo, intact_copy), (edited_photo, edited_copy) = (
        copy_library.add_fixed_photo("x/a.jpg"),
        copy_library.add_fixed_photo("x/b.png", make_red_eye_file(image_format="PNG")),
    )
    edit_preserving_stat(edited_copy)
    copy_library.reset_index()
    assert copy_library.scan_photos().analysed_count == 3
    assert copy_library.list_indexed_files() == {"x/a.jpg", "x/b.png"}
    assert copy_library.get_fix_state(intact_photo)[0] == copy_library.get_fix_state(edited_photo)[0] == "fixed"
    assert copy_library.list_correction_methods(intact_photo) == ["pupil", "pupil"]
    copy_library.undo_fix(copy_library.photo_directory)
    assert (intact_copy.exists(), edited_copy.exists()) == (False, True)


def test_new_index_adopts_copy_from_other_decoder(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    picture_hash = verify_copy(copy.read_bytes()).provenance.original_picture_hash
    copy.write_bytes(embed_checksum(copy.read_bytes().replace(picture_hash.encode(), b"f" * len(picture_hash))))
    copy_library.reset_index()
    copy_library.scan_photos()
    assert (copy_library.list_indexed_files(), copy_library.get_fix_state(photo)) == (
        {"a.jpg"},
        ("fixed", "a.fixed.jpg"),
    )


def test_new_index_does_not_adopt_copy_of_other_picture(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    expected_identity = read_file_identity(copy)
    copy_library.reset_index()
    photo.write_bytes(make_red_eye_file(1))
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert (read_file_identity(copy), copy_library.get_fix_state(photo)) == (expected_identity, ("skipped", None))
    assert copy_library.list_indexed_files() == {"a.jpg", "a.fixed.jpg"}

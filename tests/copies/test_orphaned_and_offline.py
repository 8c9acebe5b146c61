"""A copy whose original is deleted becomes the user's photo, and an outage never counts as a decision."""

import os
import shutil
import subprocess

import pytest
from sqlalchemy import event

from albumd.copies import lifecycle
from albumd.library import actions
from albumd.library.scan import scan_library
from tests.support import pictures
from tests.support.copy_library import blur_image, make_burst_frame, make_red_eye_file, read_file_identity
from tests.support.harness import ALBUMD_COMMAND


@pytest.mark.parametrize("is_rebuilt", [False, True])
@pytest.mark.parametrize("import_path", ["wedding/a.jpg", "import/b.jpg"])
def test_later_import_does_not_adopt_kept_copy(copy_library, caplog, import_path, is_rebuilt):
    photo, copy = copy_library.add_fixed_photo("wedding/a.jpg")
    card_path, expected_identity = (
        shutil.copy2(photo, copy_library.root_directory / "card.jpg"),
        read_file_identity(copy),
    )
    photo.unlink()
    copy_library.scan_photos()
    assert f"{copy} is now a photo of your own" in caplog.text
    copy_library.backdate_copies()
    (copy_library.photo_directory / "import").mkdir()
    shutil.copy2(card_path, copy_library.photo_directory / import_path)
    if is_rebuilt:
        copy_library.reset_index(is_journal_preserved=True)
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert [
        outcome.path
        for outcome in copy_library.undo_fix(copy_library.photo_directory).outcomes
        if outcome.status == "kept"
    ] == [copy]
    assert (read_file_identity(copy), copy_library.list_indexed_files()) == (
        expected_identity,
        {import_path, "wedding/a.fixed.jpg"},
    )


@pytest.mark.parametrize("is_scanned_between", [False, True])
def test_import_immediately_after_deletion_does_not_adopt_copy(copy_library, is_scanned_between):
    photo, copy = copy_library.add_fixed_photo()
    photo.unlink()
    if is_scanned_between:
        copy_library.scan_photos()
    copy_library.add_photo("import/b.jpg", make_red_eye_file())
    copy_library.scan_photos()
    assert (copy.exists(), copy_library.get_fix_state("import/b.jpg")) == (True, ("pending", None))


@pytest.mark.parametrize("has_empty_mount_point", [False, True])
def test_offline_output_directory_causes_no_write_or_record_loss(copy_library, has_empty_mount_point):
    output_directory = copy_library.root_directory / "disk"
    copy_library.write_config(f"[fix]\noutput_dir = '{output_directory}'")
    (unmoved_photo, _), (renamed_photo, _) = (
        copy_library.add_fixed_photo(),
        copy_library.add_fixed_photo("b.jpg", make_red_eye_file(1)),
    )
    offline_path = output_directory.rename(copy_library.root_directory / "away")
    if has_empty_mount_point:
        output_directory.mkdir()
    renamed_photo = renamed_photo.rename(renamed_photo.with_name("c.jpg"))
    new_photo = copy_library.add_photo("new.jpg", make_red_eye_file(2))
    copy_library.scan_photos()
    assert "is not there" in copy_library.fix_pending_photos().abort_reason
    assert (copy_library.get_fix_state(unmoved_photo)[0], list(output_directory.glob("*"))) == ("fixed", [])
    offline_path.replace(output_directory)
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert [copy_library.get_fix_state(photo)[0] for photo in (unmoved_photo, renamed_photo, new_photo)] == [
        "fixed"
    ] * 3
    assert sorted(os.listdir(output_directory)) == ["a.fixed.jpg", "c.fixed.jpg", "new.fixed.jpg"]


def test_explicit_fix_does_not_write_under_unmounted_mount_point(copy_library, namespace_command):
    (output_directory := copy_library.root_directory / "mnt").mkdir()
    copy_library.write_config(f"[fix]\noutput_dir = '{output_directory}/Corrected'")
    old_photo, new_photo = (
        copy_library.add_photo("a.jpg", make_red_eye_file()),
        copy_library.add_photo("b.jpg", make_red_eye_file(1)),
    )
    copy_library.scan_photos()
    script = 'mount -t tmpfs none "$0" && "$@"'
    subprocess.run(
        [*namespace_command, "sh", "-c", script, output_directory, *ALBUMD_COMMAND, "fix", old_photo],
        env=copy_library.environment,
        check=True,
    )
    copy_library.reset_index(is_journal_preserved=True)
    assert (copy_library.fix_photo(new_photo).status, os.listdir(output_directory)) == ("failed", [])


def test_explicit_fix_recreates_deleted_output_directory(copy_library):
    copy_library.write_config(f"[fix]\noutput_dir = '{copy_library.root_directory / 'out'}'")
    photo, copy = copy_library.add_fixed_photo()
    shutil.rmtree(copy.parent)
    copy_library.scan_photos()
    assert copy_library.fix_photo(photo).copy_path.exists()


def test_eyes_are_not_invented_while_donor_is_offline(copy_library):
    photo, share_directory = (
        copy_library.add_photo("a.jpg", make_burst_frame(0, blur_image(pictures.make_blink_portrait()))),
        copy_library.root_directory / "nas",
    )
    copy_library.add_photo(share_directory / "b.jpg", make_burst_frame(2, pictures.make_portrait()))
    copy_library.scan_photos(copy_library.photo_directory, share_directory)
    offline_path = share_directory.rename(copy_library.root_directory / "away")
    assert (copy_library.fix_photo(photo).status, copy_library.get_fix_state(photo)) == ("waiting", ("pending", None))
    assert "offline" in copy_library.get_fix_note(photo)
    offline_path.rename(share_directory)
    copy_library.call_with_library(scan_library)
    copy_library.fix_pending_photos()
    assert copy_library.list_correction_methods(photo) == ["donor"]


@pytest.mark.parametrize("year", [1601, 2300])
def test_photo_with_extreme_mtime_gets_copy(copy_library, year):
    photo = copy_library.add_photo("a.jpg", make_red_eye_file())
    os.utime(photo, (0, (year - 1970) * 365 * 86400))
    copy_library.scan_photos()
    assert copy_library.fix_pending_photos().count_outcomes("fixed") == 1
    copy_library.scan_photos()
    assert copy_library.undo_fix(photo).count_outcomes("removed") == 1


@pytest.mark.parametrize("successful_update_count", range(3))
def test_kill_during_name_swap_loses_no_copy(copy_library, monkeypatch, successful_update_count):
    (first_photo, first_copy), (second_photo, second_copy) = (
        copy_library.add_fixed_photo(),
        copy_library.add_fixed_photo("b.jpg", make_red_eye_file(1)),
    )
    expected = second_copy.read_bytes(), first_copy.read_bytes()
    staging_path = first_photo.rename(copy_library.root_directory / "aside")
    second_photo.rename(first_photo)
    staging_path.rename(second_photo)
    remaining_updates, update_copy = iter(range(successful_update_count)), lifecycle.update_copy

    def update_or_interrupt(connection, copy, **changes):
        if "path" in changes and next(remaining_updates, None) is None:
            raise KeyboardInterrupt
        update_copy(connection, copy, **changes)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(lifecycle, "update_copy", update_or_interrupt)
        copy_library.scan_photos()
    copy_library.scan_photos()
    assert (first_copy.read_bytes(), second_copy.read_bytes()) == expected
    assert (len(copy_library.list_disk_files()), copy_library.list_indexed_files()) == (4, {"a.jpg", "b.jpg"})


def renumber_photos(photos):
    for index, photo in reversed(list(enumerate(photos))):
        photo.rename(photo.with_stem(f"{index + 1:02}"))


def edit_photos(photos):
    for index, photo in enumerate(photos):
        photo.write_bytes(make_red_eye_file(index, image_format="JPEG", marker_side_px=8))


def rename_directory(photos):
    photos[0].parent.rename(photos[0].parent.with_name("renamed"))


@pytest.mark.parametrize(
    ("change_photos", "is_same_picture"), [(renumber_photos, False), (edit_photos, False), (rename_directory, True)]
)
def test_statement_count_grows_linearly_with_copy_count(copy_library, change_photos, is_same_picture):
    def count_statements(photo_count):
        photos = [
            copy_library.add_photo(
                f"{photo_count}/in/{index:02}.jpg",
                make_red_eye_file(0 if is_same_picture else index, marker_side_px=40 + photo_count),
            )
            for index in range(photo_count)
        ]
        copy_library.scan_photos()
        # The photos form a burst, and only an explicit fix writes a copy of a spare shot.
        assert copy_library.call_with_library(actions.fix_photos, photos).count_outcomes("fixed") == photo_count
        change_photos(photos)
        statements = []

        def scan_and_fix(library):
            event.listen(
                library.db.engine,
                "checkout",
                lambda raw_connection, *_: raw_connection.set_trace_callback(statements.append),
            )
            scan_library(library, [copy_library.photo_directory / str(photo_count)])
            actions.fix_pending_photos(library)

        copy_library.call_with_library(scan_and_fix)
        assert len(list((copy_library.photo_directory / str(photo_count)).rglob("*.fixed.jpg"))) == photo_count
        return len(statements)

    baseline_count = count_statements(4)
    assert count_statements(12) < 3.1 * baseline_count

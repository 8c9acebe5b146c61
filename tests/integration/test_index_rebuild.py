"""No rotation, rebuild, duplicate or library copy loses a decision or a copy."""

import shutil
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from PIL import Image

from albumd.indexer.tombstones import prune_tombstones
from albumd.library.watch_roots import remove_watch_root
from tests.support.copy_library import ORIENTATION_TAG, make_red_eye_file, make_rotated_file, read_file_identity
from tests.support.stored_index import load_index

FORMAT1_PHOTO_DIRECTORY = Path(__file__).parents[1] / "data/format1/photos"


def rebuild_and_scan(copy_library, is_journal_preserved=True):
    copy_library.reset_index(is_journal_preserved)
    copy_library.scan_photos()


def wait_for_clock_tick(copy_library):
    """Wait until file timestamps advance, which happens once per kernel clock tick."""
    started_ns, probe = time.time_ns(), copy_library.root_directory / "probe"
    probe.touch()
    while probe.stat().st_mtime_ns <= started_ns:
        probe.touch()


@pytest.mark.parametrize("event", ["rebuild", "rebuild without a scan", "rebuild with a decision", "prune"])
def test_rotated_original_keeps_its_copy(copy_library, event):
    photo, copy = copy_library.add_fixed_photo()
    if event == "rebuild with a decision":
        copy_library.undo_fix(photo)
        copy_library.fix_photo(photo)
    photo.write_bytes(make_rotated_file())
    if event != "rebuild without a scan":
        copy_library.scan_photos()
    if event != "prune":
        rebuild_and_scan(copy_library)
    with copy_library.open_library() as library, library.db.begin_write() as connection:
        prune_tombstones(connection, datetime.now(UTC) + timedelta(days=2))
    assert (copy_library.list_indexed_files(), copy_library.get_fix_state(photo)) == (
        {"a.jpg"},
        ("pending", "a.fixed.jpg"),
    )
    assert copy_library.build_plan(photo).rotation == (*Image.open(photo).size, 1, 6)
    copy_library.fix_pending_photos()
    assert (copy_library.get_fix_state(photo)[0], Image.open(copy).getexif()[ORIENTATION_TAG]) == ("fixed", 6)


@pytest.mark.parametrize("orientation", [3, 6])
def test_rotation_before_the_first_scan_after_an_upgrade_keeps_marks_and_copies(copy_library, orientation):
    shutil.copytree(FORMAT1_PHOTO_DIRECTORY, copy_library.photo_directory, dirs_exist_ok=True)
    load_index(copy_library, "format1")
    copy_library.open_library().close()
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    segment = b"\xff\xe1" + (len(exif.tobytes()) + 2).to_bytes(2) + exif.tobytes()
    for name in ("marked.jpg", "undone.jpg", "fixed.jpg"):
        data = (copy_library.photo_directory / name).read_bytes()
        (copy_library.photo_directory / name).write_bytes(data[:2] + segment + data[2:])
    copy_library.scan_photos()
    assert copy_library.fetch_rows(
        "SELECT value FROM decisions JOIN files USING (picture_id) WHERE path LIKE '%/marked.jpg'"
    ) == [{"value": "open"}]
    assert copy_library.get_fix_state("undone.jpg")[0] == "dismissed"
    assert copy_library.build_plan("fixed.jpg").rotation.target_orientation == orientation


@pytest.mark.parametrize("copy_function", [shutil.copy2, shutil.copyfile])
@pytest.mark.parametrize("is_scanned_first", [False, True])
def test_deleted_copy_stays_deleted_in_a_copy_of_the_library(copy_library, copy_function, is_scanned_first):
    _, copy = copy_library.add_fixed_photo()
    copy.unlink()
    copy_library.scan_photos()
    new_directory = shutil.copytree(
        copy_library.photo_directory, copy_library.root_directory / "new", copy_function=copy_function
    )
    if is_scanned_first:
        copy_library.scan_photos(new_directory)
    copy_library.call_with_library(remove_watch_root, copy_library.photo_directory)
    shutil.rmtree(copy_library.photo_directory)
    copy_library.scan_photos(new_directory)
    assert copy_library.get_fix_state(new_directory / "a.jpg") == ("dismissed", None)


@pytest.mark.parametrize("is_rebuilt_first", [False, True])
def test_deleted_copy_stays_deleted_when_duplicate_is_fixed_explicitly(copy_library, is_rebuilt_first):
    photo, copy = copy_library.add_fixed_photo()
    duplicate = copy_library.add_photo("backup/a.jpg", make_red_eye_file())
    copy_library.scan_photos()
    copy.unlink()
    copy_library.scan_photos()
    if is_rebuilt_first:
        rebuild_and_scan(copy_library)
    assert copy_library.fix_photo(duplicate).status == "fixed"
    rebuild_and_scan(copy_library)
    assert (copy_library.get_fix_state(photo)[0], copy_library.get_fix_state(duplicate)[0]) == ("dismissed", "fixed")
    assert copy_library.fix_photo(photo).status == "fixed"
    assert not copy_library.fetch_rows("SELECT * FROM decisions WHERE kind = 'no_copy'")


def test_new_copy_with_the_bytes_of_a_kept_copy_is_distinct_after_a_move_and_a_rebuild(copy_library):
    photo, kept_copy = copy_library.add_fixed_photo("wedding/a.jpg")
    photo.unlink()
    copy_library.scan_photos()
    copy_library.backdate_copies()
    new_photo, new_copy = copy_library.add_fixed_photo("import/a.jpg")
    assert new_copy.read_bytes() == kept_copy.read_bytes()
    for name in ("2024", "2025"):
        new_photo = new_photo.parent.rename(copy_library.photo_directory / name) / "a.jpg"
        copy_library.scan_photos()
        rebuild_and_scan(copy_library)
        assert copy_library.list_indexed_files() == {f"{name}/a.jpg", "wedding/a.fixed.jpg"}
        assert copy_library.get_fix_state(new_photo) == ("fixed", f"{name}/a.fixed.jpg")
    copy_library.add_photo(photo, make_red_eye_file())
    rebuild_and_scan(copy_library)
    assert "wedding/a.fixed.jpg" in copy_library.list_indexed_files()


@pytest.mark.parametrize("copy_function", [shutil.copy2, shutil.copyfile])
@pytest.mark.parametrize("is_reimport", [False, True])
def test_reimport_under_the_same_name_is_distinct_from_a_move(copy_library, copy_function, is_reimport):
    photo, copy = copy_library.add_fixed_photo("wedding/a.jpg")
    card_path, expected = shutil.copy2(photo, copy_library.root_directory / "card.jpg"), read_file_identity(copy)
    (copy_library.photo_directory / "import").mkdir()
    steps = [photo.unlink, lambda: copy_function(card_path, copy_library.photo_directory / "import/a.jpg")]
    for step in steps if is_reimport else reversed(steps):
        step()
        wait_for_clock_tick(copy_library)
    copy_library.scan_photos()
    if is_reimport:
        assert (read_file_identity(copy), copy_library.get_fix_state("import/a.jpg")) == (expected, ("pending", None))
    else:
        assert copy_library.get_fix_state("import/a.jpg") == ("fixed", "import/a.fixed.jpg")

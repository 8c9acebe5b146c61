"""Locations of copies after their originals move, and under `output_dir`."""

import errno
import os
import shutil

import pytest

from albumd.copies import disk, moves
from albumd.library.watch_roots import remove_watch_root
from tests.support import pictures
from tests.support.copy_library import edit_file, make_red_eye_file


def test_copy_follows_original_renamed_into_other_directory(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    data = copy.read_bytes()
    (copy_library.photo_directory / "trip").mkdir()
    moved_photo = photo.rename(copy_library.photo_directory / "trip/beach.jpg")
    copy_library.scan_photos()
    assert copy_library.list_disk_files() == {"trip/beach.jpg", "trip/beach.fixed.jpg"}
    assert copy_library.get_fix_state(moved_photo) == ("fixed", "trip/beach.fixed.jpg")
    assert (copy_library.list_indexed_files(), copy_library.list_correction_methods(moved_photo)) == (
        {"trip/beach.jpg"},
        ["pupil", "pupil"],
    )
    assert (copy_library.photo_directory / "trip/beach.fixed.jpg").read_bytes() == data


def test_copy_follows_retagged_original_across_file_systems(copy_library, monkeypatch):
    photo, copy = copy_library.add_fixed_photo()
    data, rename = copy.read_bytes(), disk.rename_no_replace

    def rename_within_directory(source, target):
        if source.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    monkeypatch.setattr(disk, "rename_no_replace", rename_within_directory)
    photo.unlink()
    copy_library.add_photo("far/a.jpg", make_red_eye_file(artist="someone"))
    copy_library.scan_photos()
    assert copy_library.list_disk_files() == {"far/a.jpg", "far/a.fixed.jpg"}
    assert (copy_library.photo_directory / "far/a.fixed.jpg").read_bytes() == data


@pytest.mark.parametrize(("change_copy", "status"), [(None, "fixed"), (edit_file, "fixed"), (os.remove, "dismissed")])
def test_directory_move_preserves_copy_state(copy_library, change_copy, status):
    _, copy = copy_library.add_fixed_photo("old/a.jpg")
    if change_copy:
        change_copy(copy)
    copy_library.scan_photos()
    (copy_library.photo_directory / "old").rename(copy_library.photo_directory / "new")
    copy_library.scan_photos()
    assert not copy_library.fix_pending_photos().outcomes
    assert copy_library.get_fix_state("new/a.jpg") == (status, "new/a.fixed.jpg" if status == "fixed" else None)
    assert copy_library.list_indexed_files() == {"new/a.jpg"}


@pytest.mark.parametrize("is_copy_renamed", [False, True])
@pytest.mark.parametrize("names", ["bcd", "bca"], ids=["chain", "cycle"])
def test_copies_follow_renumbered_originals(copy_library, names, is_copy_renamed):
    fixed_photos = [
        copy_library.add_fixed_photo(f"{name}.jpg", make_red_eye_file(variant)) for variant, name in enumerate("abc")
    ]
    expected = [copy.read_bytes() for _, copy in fixed_photos]
    for suffix in [".jpg", *[".fixed.jpg"] * is_copy_renamed]:
        staged_paths = [
            (copy_library.photo_directory / f"{name}{suffix}").rename(copy_library.root_directory / name)
            for name in "abc"
        ]
        for path, name in zip(staged_paths, names, strict=True):
            path.rename(copy_library.photo_directory / f"{name}{suffix}")
    copy_library.scan_photos()
    assert [(copy_library.photo_directory / f"{name}.fixed.jpg").read_bytes() for name in names] == expected
    assert [copy_library.get_fix_state(f"{name}.jpg") for name in names] == [
        ("fixed", f"{name}.fixed.jpg") for name in names
    ]
    assert (len(copy_library.list_disk_files()), len(copy_library.list_indexed_files())) == (6, 3)


def test_move_is_deferred_while_target_path_is_occupied(copy_library):
    photo, _ = copy_library.add_fixed_photo()
    foreign_file = copy_library.add_photo("b.fixed.jpg", b"not albumd's")
    moved_photo = photo.rename(copy_library.photo_directory / "b.jpg")
    copy_library.scan_photos()
    assert (copy_library.get_fix_state(moved_photo), foreign_file.read_bytes()) == (
        ("fixed", "a.fixed.jpg"),
        b"not albumd's",
    )
    foreign_file.unlink()
    copy_library.scan_photos()
    assert copy_library.list_disk_files() == {"b.jpg", "b.fixed.jpg"}


@pytest.mark.parametrize("is_duplicate_first", [False, True])
def test_deleting_original_does_not_move_copy_to_duplicate(copy_library, is_duplicate_first):
    duplicate = copy_library.photo_directory / "backup/a.jpg"
    if is_duplicate_first:
        copy_library.add_photo(duplicate, make_red_eye_file())
    photo, copy = copy_library.add_fixed_photo()
    if not is_duplicate_first:
        copy_library.add_photo(duplicate, make_red_eye_file())
        copy_library.scan_photos()
    photo.unlink()
    copy_library.scan_photos()
    assert copy.exists()
    assert copy_library.get_fix_state(duplicate) == ("pending", None)


@pytest.mark.parametrize(("window_seconds", "is_move_expected"), [(3600, True), (0, False)])
def test_reappearing_original_counts_as_moved_only_within_window(
    copy_library, monkeypatch, window_seconds, is_move_expected
):
    monkeypatch.setattr(moves, "MOVE_WINDOW_SECONDS", window_seconds)
    photo, copy = copy_library.add_fixed_photo()
    unwatched_path = photo.rename(copy_library.root_directory / "away.jpg")
    copy_library.scan_photos()
    unwatched_path.rename(copy_library.photo_directory / "later.jpg")
    copy_library.scan_photos()
    assert copy.exists() != is_move_expected


def test_offline_or_unwatched_directory_loses_no_copy(copy_library):
    output_directory = copy_library.root_directory / "out"
    copy_library.write_config(f"[fix]\noutput_dir = '{output_directory}'")
    photo, copy = copy_library.add_fixed_photo()
    unwatched_path = copy_library.photo_directory.rename(copy_library.root_directory / "away")
    copy_library.photo_directory.mkdir()
    copy_library.scan_photos()
    copy_library.undo_fix(copy_library.photo_directory)
    copy_library.fix_pending_photos()
    copy_library.photo_directory.rmdir()
    unwatched_path.rename(copy_library.photo_directory)
    copy_library.call_with_library(remove_watch_root, copy_library.photo_directory)
    copy_library.scan_photos(output_directory)
    assert copy_library.get_photo_row(copy) is None
    copy_library.scan_photos()
    assert copy_library.get_photo_row(photo)["fixed_path"] == str(copy)


def test_output_directory_separates_roots_with_same_name(copy_library):
    output_directory = copy_library.photo_directory / "out"
    copy_library.write_config(f"[fix]\noutput_dir = '{output_directory}'")
    _, first_copy = copy_library.add_fixed_photo("second/a.jpg")
    assert first_copy == output_directory / "second/a.fixed.jpg"
    other_roots = [copy_library.root_directory / name for name in ("second", "mine/2024", "yours/2024")]
    for variant, directory in enumerate(other_roots, 1):
        # Distinct capture dates keep the variants out of one burst, whose retakes a bulk fix would skip.
        copy_library.add_photo(directory / "a.jpg", make_red_eye_file(variant, f"2024:01:0{variant} 12:00:00"))
    copy_library.scan_photos(*other_roots)
    copy_library.fix_pending_photos()
    copy_library.scan_photos()
    rows = copy_library.fetch_rows("SELECT fixed_path FROM photos WHERE fix_status = 'fixed'")
    assert {row["fixed_path"] for row in rows} == set(map(str, output_directory.rglob("*.jpg")))
    assert len(rows) == 4
    assert copy_library.fetch_rows("SELECT count(*) AS photos FROM photos") == [{"photos": 5}]


def test_mirror_of_private_directory_is_private(copy_library):
    copy_library.write_config(f"[fix]\noutput_dir = '{copy_library.root_directory / 'deep/out'}'")
    (copy_library.photo_directory / "private").mkdir(0o700)
    _, copy = copy_library.add_fixed_photo("private/2024/a.jpg")
    assert copy == copy_library.root_directory / "deep/out/private/2024/a.fixed.jpg"
    assert copy.parents[1].stat().st_mode & 0o077 == 0


def test_explicit_fix_moves_copy_to_output_directory_where_it_follows_original(copy_library):
    photo, _ = copy_library.add_fixed_photo()
    copy_library.write_config(f"[fix]\noutput_dir = '{copy_library.photo_directory / 'out'}'")
    copy_library.scan_photos()
    assert copy_library.list_disk_files() == {"a.jpg", "a.fixed.jpg"}
    copy_library.fix_photo(photo)
    assert copy_library.list_disk_files() == {"a.jpg", "out/a.fixed.jpg"}
    (copy_library.photo_directory / "x").mkdir()
    shutil.move(photo, copy_library.photo_directory / "x")
    copy_library.scan_photos()
    assert copy_library.list_disk_files() == {"x/a.jpg", "out/x/a.fixed.jpg"}


@pytest.mark.parametrize(
    ("name", "image_format", "copy_name"),
    [
        ("a.webp", "WEBP", "a.webp.fixed.jpg"),
        ("a.tif", "TIFF", "a.fixed.tif"),
        ("really a bmp.jpg", "BMP", "really a bmp.jpg.fixed.jpg"),
        ("-a\n'%#\U0001f600\udcff.jpeg", "JPEG", "-a\n'%#\U0001f600\udcff.fixed.jpeg"),
        ("é" * 125 + "x.jpg", "JPEG", None),
    ],
    ids=["converted", "same format", "misnamed", "special characters", "longest"],
)
def test_copy_of_any_file_name_is_adopted_by_new_index(copy_library, name, image_format, copy_name):
    photo, copy_path = copy_library.add_fixed_photo(
        name,
        pictures.encode_pixels(pictures.make_red_eye_portrait(), image_format, quality=95)
        if image_format == "WEBP"
        else make_red_eye_file(image_format=image_format),
    )
    assert copy_name in (None, copy_path.name)
    copy_library.reset_index()
    copy_library.scan_photos()
    assert (copy_library.list_indexed_files(), copy_library.get_fix_state(photo)[0]) == ({name}, "fixed")
    photo.rename(photo.with_stem("b"))
    copy_library.scan_photos()
    assert copy_library.undo_fix(copy_library.photo_directory).count_outcomes("removed") == 1
    assert copy_library.list_disk_files() == {f"b{photo.suffix}"}

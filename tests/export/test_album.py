import os
import shutil
import struct

import pytest

from albumd.copies import disk
from albumd.errors import AlbumdError
from albumd.export.album import export_album
from albumd.export.album_directory import AlbumDirectory
from albumd.export.album_manifest import parse_entry, serialise_entry
from albumd.export.xmp import export_xmp
from albumd.library.choices import set_choice
from albumd.library.fix import fix_pending_photos
from albumd.library.scan import index_photos, scan_library
from tests.imaging.sidecars.test_keywords import get_list_items, get_property_value
from tests.support import image_formats, pictures
from tests.support.copy_library import edit_preserving_stat, make_burst_frame, read_file_identity
from tests.support.retakes import make_frame


def build_video_header(duration_seconds):
    """Return a QuickTime file that has only the header with its duration."""
    header = struct.pack(">I4s12xII", 28, b"mvhd", 600, 600 * duration_seconds)
    return struct.pack(">I4s8s", 16, b"ftyp", b"qt  ") + struct.pack(">I4s", 8 + len(header), b"moov") + header


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".albumd-album")
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def add_scenes(warm_library, *names):
    photos = [warm_library.add_photo(name, make_frame(seed=seed)) for seed, name in enumerate(names)]
    warm_library.scan_photos()
    return photos


def test_album_has_one_corrected_file_per_keeper_and_is_not_indexed(warm_library):
    warm_library.add_photo("trip/red.HEIC", image_formats.ENCODERS["plain.heic"](pictures.make_red_eye_portrait()))
    warm_library.add_photo("trip/red.MOV", build_video_header(3))
    live_photo, film_photo, rejected_photo = add_scenes(warm_library, "trip/live.jpg", "film.jpg", "rejected.jpg")
    warm_library.add_photo("trip/live.mov", build_video_header(3))
    warm_library.add_photo("film.mov", build_video_header(600))
    warm_library.add_photo("z/duplicate.jpg", film_photo.read_bytes())
    warm_library.add_photo("broken.jpg", b"broken")
    warm_library.scan_photos()
    set_choice(warm_library.library, [rejected_photo], "reject")
    output_directory, library_files = warm_library.photo_directory / "Best", read_files(warm_library.photo_directory)

    output = warm_library.run_command("export", "album", output_directory, "--dry-run").stdout
    assert "5 files would be written" in output
    assert "still wait for a correction: 1" in output
    assert not output_directory.exists()
    export_album(warm_library.library, output_directory)
    names = "film.jpg", "trip/live.jpg", "trip/live.mov", "trip/red.HEIC", "trip/red.MOV"
    assert read_files(output_directory) == {name: library_files[name] for name in names}
    assert not (output_directory / "film.jpg").samefile(film_photo)
    assert (output_directory / "trip/live.jpg").stat().st_mtime_ns == live_photo.stat().st_mtime_ns

    (copy,) = (outcome.copy_path for outcome in fix_pending_photos(warm_library.library).outcomes)
    report = export_album(warm_library.library, output_directory)
    assert read_files(output_directory) == {name: library_files[name] for name in names[:3]} | {
        "trip/red.jpg": copy.read_bytes()
    }
    assert (
        report.keeper_count,
        report.corrected_count,
        report.pending_count,
        report.unavailable_count,
        report.unchanged_count,
    ) == (3, 1, 0, 1, 3)
    warm_library.scan_photos()
    assert not [name for name in warm_library.get_statuses() if name.startswith("Best")]

    (warm_library.photo_directory / "trip/red.MOV").unlink()
    warm_library.add_photo("trip/RED.jpg", make_frame(seed=9))
    warm_library.scan_photos()
    export_album(warm_library.library, output_directory)
    assert {name for name in read_files(output_directory) if "red" in name.lower()} == {
        "trip/RED.jpg",
        "trip/red.HEIC.jpg",
    }

    copy.unlink()
    export_album(warm_library.library, output_directory)
    assert read_files(output_directory)["trip/red.HEIC"] == library_files["trip/red.HEIC"]


def test_burst_exports_keepers_to_album_and_ranks_to_sidecars(warm_library, output_directory):
    blink_photo, open_photo = (
        warm_library.add_photo("1.jpg", make_burst_frame(1, pictures.make_blink_portrait())),
        warm_library.add_photo("2.jpg", make_burst_frame(2, pictures.make_portrait())),
    )
    warm_library.scan_photos()

    def run_exports(**options):
        export_album(warm_library.library, output_directory)
        export_xmp(warm_library.library, **options)
        sidecars = [photo.with_suffix(".jpg.xmp") for photo in (blink_photo, open_photo)]
        return sorted(read_files(output_directory)), [
            path.exists() and get_property_value(path.read_bytes(), "xmp:Rating") for path in sidecars
        ]

    assert run_exports(has_ratings=True) == (["2.jpg"], ["2", "3"])
    set_choice(warm_library.library, [blink_photo], "pick")
    set_choice(warm_library.library, [open_photo], "reject")
    assert run_exports() == (["1.jpg"], [None, "-1"])
    assert "albumd|Picked" in get_list_items(
        (warm_library.photo_directory / "1.jpg.xmp").read_bytes(), "hierarchicalSubject"
    )


def test_export_changes_only_its_own_unmodified_files(warm_library, output_directory):
    names = "same.jpg", "edited.jpg", "untracked.jpg", "missing.jpg", "old/moved.jpg", "retagged.jpg", "deleted.jpg"
    unchanged_photo, edited_photo, _, missing_photo, moved_photo, retagged_photo, _ = add_scenes(warm_library, *names)
    output_directory.mkdir()
    (output_directory / "untracked.jpg").write_bytes(b"untracked")
    export_album(warm_library.library, output_directory)
    expected, expected_identity = read_files(output_directory), read_file_identity(output_directory / "same.jpg")

    expected["edited.jpg"] = edit_preserving_stat(output_directory / "edited.jpg")
    set_choice(warm_library.library, [edited_photo], "reject")
    missing_photo.unlink()
    moved_photo.parent.rename(warm_library.photo_directory / "new")
    expected["new/moved.jpg"] = expected.pop("old/moved.jpg")
    comment_segment = b"\xff\xfe\x00\x05new"
    retagged_photo.write_bytes(retagged_photo.read_bytes().replace(b"\xff\xdb", comment_segment + b"\xff\xdb", 1))
    (output_directory / "deleted.jpg").unlink()
    del expected["deleted.jpg"]
    os.utime(unchanged_photo)
    warm_library.scan_photos()

    dry_run_report, report = (
        export_album(warm_library.library, output_directory, is_dry_run=True),
        export_album(warm_library.library, output_directory),
    )
    assert dry_run_report == report
    assert read_files(output_directory) == expected
    assert sorted(path.name for path, _ in report.skipped_files) == [
        "edited.jpg",
        "missing.jpg",
        "retagged.jpg",
        "untracked.jpg",
    ]
    assert read_file_identity(output_directory / "same.jpg") == expected_identity
    assert not (output_directory / "old").exists()

    (output_directory / "retagged.jpg").unlink()
    export_album(warm_library.library, output_directory)
    assert read_files(output_directory)["retagged.jpg"] == retagged_photo.read_bytes()


def test_user_removed_file_stays_excluded_after_move_and_correction(warm_library, output_directory):
    warm_library.add_photo("old/red.HEIC", image_formats.ENCODERS["plain.heic"](pictures.make_red_eye_portrait()))
    (photo,) = add_scenes(warm_library, "reused.jpg")
    export_album(warm_library.library, output_directory)
    (output_directory / "old/red.HEIC").unlink()
    (output_directory / "reused.jpg").rename(output_directory / "renamed.jpg")
    assert "that stay out: 2." in warm_library.run_command("export", "album", output_directory).stdout

    (warm_library.photo_directory / "old").rename(warm_library.photo_directory / "new")
    warm_library.add_photo("reused.jpg", make_frame(seed=5))
    warm_library.scan_photos()
    fix_pending_photos(warm_library.library)
    for _ in range(2):
        assert export_album(warm_library.library, output_directory).user_removed_count == 1
        assert sorted(read_files(output_directory)) == ["renamed.jpg", "reused.jpg"]
    assert read_files(output_directory)["reused.jpg"] == photo.read_bytes()


def test_file_removed_by_killed_export_can_be_exported_again(warm_library, output_directory, monkeypatch):
    (photo,) = add_scenes(warm_library, "a.jpg")
    export_album(warm_library.library, output_directory)
    set_choice(warm_library.library, [photo], "reject")
    with monkeypatch.context() as patch:
        patch.setattr(AlbumDirectory, "finish_export", lambda _: None)
        assert export_album(warm_library.library, output_directory).removed_paths
    set_choice(warm_library.library, [photo], "pick")
    export_album(warm_library.library, output_directory)
    assert list(read_files(output_directory)) == ["a.jpg"]


def test_scanning_album_warns_and_does_not_change_export(warm_library, output_directory):
    add_scenes(warm_library, "a.jpg")
    export_album(warm_library.library, output_directory)
    assert "is an exported album" in warm_library.run_command("scan", output_directory).stderr
    assert export_album(warm_library.library, output_directory).unchanged_count == 1


def test_directory_export_and_offline_root_preserve_other_files(warm_library, output_directory):
    add_scenes(warm_library, "a/1.jpg", "b/2.jpg")
    export_album(warm_library.library, output_directory, warm_library.photo_directory / "a")
    assert list(read_files(output_directory)) == ["a/1.jpg"]
    export_album(warm_library.library, output_directory, warm_library.photo_directory / "b")
    warm_library.photo_directory.rename(warm_library.root_directory / "away")
    scan_library(warm_library.library)
    assert export_album(warm_library.library, output_directory).unavailable_count == 2
    assert sorted(read_files(output_directory)) == ["a/1.jpg", "b/2.jpg"]


@pytest.mark.parametrize("step", ["copy_file_attributes", "replace_file", "rename_no_replace"])
def test_export_killed_at_any_step_is_repaired_by_next_run(warm_library, output_directory, monkeypatch, step):
    first_photo, _ = add_scenes(warm_library, "a.jpg", "b.jpg")
    export_album(warm_library.library, output_directory)
    first_photo.rename(warm_library.photo_directory / "d.jpg")
    warm_library.add_photo("a.jpg", make_frame(seed=7))
    warm_library.add_photo("c.jpg", make_frame(seed=8))
    warm_library.scan_photos()
    original_function, killed_album = getattr(disk, step), warm_library.root_directory / "killed"

    def call_and_capture_album(*arguments):
        original_function(*arguments)
        if not killed_album.exists():
            shutil.copytree(output_directory, killed_album)

    monkeypatch.setattr(disk, step, call_and_capture_album)
    export_album(warm_library.library, output_directory)
    with open(killed_album / ".albumd-album", "ab") as manifest:
        manifest.write(b'[["cut sho')
    set_choice(warm_library.library, [first_photo], "reject")
    assert not export_album(warm_library.library, killed_album).skipped_files
    assert read_files(killed_album) == {
        name: (warm_library.photo_directory / name).read_bytes() for name in ("b.jpg", "c.jpg", "d.jpg")
    }


def test_full_disk_or_destination_with_originals_writes_nothing(warm_library, output_directory, monkeypatch):
    (photo,) = add_scenes(warm_library, "a/1.jpg")
    expected_files = read_files(warm_library.root_directory / "photos")
    for destination in (warm_library.root_directory, warm_library.photo_directory, photo.parent, photo):
        with pytest.raises(AlbumdError, match=r"holds photos|not a folder"):
            export_album(warm_library.library, destination)

    unwatched_photo = warm_library.root_directory / "unwatched/2.jpg"
    unwatched_photo.parent.mkdir()
    shutil.copy(photo, unwatched_photo)
    index_photos(warm_library.library, [unwatched_photo])
    with pytest.raises(AlbumdError, match="holds photos"):
        export_album(warm_library.library, unwatched_photo.parent)

    output_directory.mkdir()
    (output_directory / "a").symlink_to(warm_library.root_directory)
    assert export_album(warm_library.library, output_directory).failed_files
    assert not (warm_library.root_directory / "1.jpg").exists()

    low_space_usage = shutil.disk_usage(output_directory)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: low_space_usage)
    with pytest.raises(AlbumdError, match="no room"):
        export_album(warm_library.library, warm_library.root_directory / "full")
    assert not (warm_library.root_directory / "full").exists()
    assert read_files(warm_library.photo_directory) == expected_files


def test_stored_manifest_line_round_trips():
    line = (
        b'{"name": "trip/a.jpg", "root": ["d1", "trip/"], "picture_hash": "p1", "content_hash": "c1", "stamp": [1, 2], '
        b'"source_stamp": [3, 4], "original_hash": "o1", "is_committed": true}\n'
    )
    entry = parse_entry(line, [])
    assert (entry.fingerprint, entry.source_fingerprint) == ((1, 2), (3, 4))
    assert serialise_entry(entry) == line
    assert parse_entry(line.replace(b'"stamp"', b'"unknown"'), []) is None

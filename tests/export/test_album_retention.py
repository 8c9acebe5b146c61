"""An album file is replaced or removed only while its exact source content exists."""

import json
import random
import shutil
import unicodedata
from contextlib import suppress
from pathlib import Path

import pytest

from albumd.db.serialisation import compute_content_hash
from albumd.export import album_contents, album_directory, album_plan, album_verifier
from albumd.export.album import export_album
from albumd.library.choices import set_choice
from albumd.library.fix import fix_pending_photos, fix_photos
from albumd.library.scan import scan_library
from albumd.library.undo import undo_fixes
from tests.export.test_album import add_scenes, build_video_header, read_files
from tests.support import pictures
from tests.support.copy_library import edit_preserving_stat
from tests.support.retakes import make_frame
from tests.support.videos import encode_video


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_reused_names_get_a_counter_and_the_previous_files_remain(warm_library, output_directory):
    warm_library.add_photo("a.mov", build_video_header(2))
    add_scenes(warm_library, "a.jpg")
    export_album(warm_library.library, output_directory)
    previous_files = read_files(output_directory)
    photo, video_path = (
        warm_library.add_photo("a.jpg", make_frame(seed=5)),
        warm_library.add_photo("a.mov", build_video_header(3)),
    )
    warm_library.scan_photos()
    for expected_count in (2, 0):
        assert len(export_album(warm_library.library, output_directory).written_paths) == expected_count
        assert read_files(output_directory) == previous_files | {
            "a~2.jpg": photo.read_bytes(),
            "a~2.mov": video_path.read_bytes(),
        }


@pytest.mark.parametrize("corrupt_file", [truncate_file, edit_preserving_stat, Path.unlink])
@pytest.mark.parametrize("is_rescanned", [False, True])
def test_corrupt_source_never_replaces_or_removes_its_export(
    warm_library, output_directory, corrupt_file, is_rescanned
):
    video_path = warm_library.add_photo("kept.mov", build_video_header(3) + bytes(200))
    kept_photo, rejected_photo = add_scenes(warm_library, "kept.jpg", "rejected.jpg")
    export_album(warm_library.library, output_directory)
    expected = read_files(output_directory)
    set_choice(warm_library.library, [rejected_photo], "reject")
    for path in (kept_photo, rejected_photo, video_path):
        corrupt_file(path)
    if is_rescanned:
        warm_library.scan_photos()
    export_album(warm_library.library, output_directory)
    assert read_files(output_directory).items() >= expected.items()


@pytest.mark.parametrize("corrupt_file", [truncate_file, edit_preserving_stat])
def test_source_corrupted_after_the_scan_is_not_exported(warm_library, output_directory, corrupt_file):
    (photo,) = add_scenes(warm_library, "a.jpg")
    corrupt_file(photo)
    ((_, reason),) = export_album(warm_library.library, output_directory).failed_files
    assert "differs from the index" in reason
    assert read_files(output_directory) == {}


def test_deleted_video_and_a_users_sidecar_remain(warm_library, output_directory):
    video_path = warm_library.add_photo("a.mov", build_video_header(3))
    (photo,) = add_scenes(warm_library, "a.jpg")
    export_album(warm_library.library, output_directory)
    (output_directory / "a.jpg.xmp").write_bytes(b"tags")
    video_path.unlink()
    warm_library.scan_photos()
    set_choice(warm_library.library, [photo], "reject")
    export_album(warm_library.library, output_directory)
    assert read_files(output_directory) == {"a.mov": build_video_header(3), "a.jpg.xmp": b"tags"}


def test_symlink_into_the_album_is_not_a_source(warm_library, output_directory):
    (photo,) = add_scenes(warm_library, "a.jpg")
    export_album(warm_library.library, output_directory)
    set_choice(warm_library.library, [photo], "reject")
    photo.unlink()
    photo.symlink_to(output_directory / "a.jpg")
    export_album(warm_library.library, output_directory)
    assert photo.exists()


def test_source_deleted_during_the_export_is_not_replaced(warm_library, output_directory):
    photo = warm_library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    warm_library.scan_photos()
    export_album(warm_library.library, output_directory)
    expected = read_files(output_directory)
    fix_pending_photos(warm_library.library)
    assert export_album(
        warm_library.library, output_directory, progress_callback=lambda *_: photo.unlink()
    ).skipped_files
    assert read_files(output_directory) == expected


def test_undone_copy_is_replaced_and_a_deleted_copy_remains(warm_library, output_directory):
    photo = warm_library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    warm_library.scan_photos()
    fix_pending_photos(warm_library.library)
    export_album(warm_library.library, output_directory)
    undo_fixes(warm_library.library, [photo])
    export_album(warm_library.library, output_directory)
    assert read_files(output_directory) == {"a.jpg": photo.read_bytes()}

    (outcome,) = fix_photos(warm_library.library, [photo]).outcomes
    corrected_bytes = outcome.copy_path.read_bytes()
    export_album(warm_library.library, output_directory)
    outcome.copy_path.unlink()
    export_album(warm_library.library, output_directory)
    assert read_files(output_directory) == {"a.jpg": corrected_bytes, "a~2.jpg": photo.read_bytes()}


def test_invented_eyes_are_exported_only_after_approval(warm_library, output_directory):
    photo = warm_library.add_photo("a.jpg", pictures.make_blink_portrait())
    warm_library.scan_photos()
    (outcome,) = fix_pending_photos(warm_library.library, is_invention_allowed=True).outcomes
    assert "invented eyes: 1." in warm_library.run_command("export", "album", output_directory).stdout
    assert read_files(output_directory) == {"a.jpg": photo.read_bytes()}
    fix_photos(warm_library.library, [photo])
    assert export_album(warm_library.library, output_directory).excluded_copy_count == 0
    assert read_files(output_directory) == {"a.jpg": outcome.copy_path.read_bytes()}


def test_video_of_another_scene_is_not_exported(warm_library, output_directory):
    for name in ("same.mov", "other.mov"):
        warm_library.add_photo(name, encode_video([make_frame(seed=0)] * 2))
    add_scenes(warm_library, "same.jpg", "other.jpg")
    export_album(warm_library.library, output_directory)
    assert sorted(read_files(output_directory)) == ["other.jpg", "same.jpg", "same.mov"]
    assert warm_library.get_photo_row("other.jpg")["motion_note"] == "Its video shows another scene."


@pytest.mark.parametrize("new_name", ["Été", unicodedata.normalize("NFD", "été")])
def test_rename_to_an_equivalent_name_keeps_the_files(warm_library, output_directory, new_name):
    add_scenes(warm_library, "été/a.jpg", "été/b.jpg")
    export_album(warm_library.library, output_directory)
    (warm_library.photo_directory / "été").rename(warm_library.photo_directory / new_name)
    warm_library.scan_photos()
    # While planning, both names resolve to one directory, as they do on exFAT or APFS.
    alias = output_directory / new_name
    if not alias.exists():
        alias.symlink_to("été")
    export_album(
        warm_library.library, output_directory, progress_callback=lambda *_: alias.is_symlink() and alias.unlink()
    )
    assert read_files(output_directory) == read_files(warm_library.photo_directory)


def test_watching_a_second_directory_moves_no_file(warm_library, output_directory):
    (photo,) = add_scenes(warm_library, "trip/a.jpg")
    export_album(warm_library.library, output_directory)
    second_directory = warm_library.root_directory / "backup"
    second_directory.mkdir()
    shutil.copy(photo, second_directory)
    (second_directory / "b.jpg").write_bytes(pictures.encode_pixels(make_frame(seed=4)))
    warm_library.add_photo("new/c.jpg", make_frame(seed=5))
    for directories in ([second_directory, warm_library.photo_directory], [warm_library.root_directory]):
        scan_library(warm_library.library, directories)
        assert not export_album(warm_library.library, output_directory).removed_paths
        assert sorted(read_files(output_directory)) == ["backup/b.jpg", "new/c.jpg", "trip/a.jpg"]
    assert warm_library.root_directory.name not in (output_directory / ".albumd-album").read_text()


@pytest.mark.parametrize("committed_field", [[], [True]])
def test_manifest_with_absolute_paths_is_upgraded(warm_library, output_directory, committed_field):
    photos = add_scenes(warm_library, "trip/kept.jpg", "rejected.jpg", "deleted.jpg", "excluded.jpg")
    shutil.copytree(warm_library.photo_directory, output_directory)
    manifest = output_directory / ".albumd-album"
    with manifest.open("w") as file:
        for path in photos:
            (picture,) = warm_library.fetch_rows(
                "SELECT hash FROM pictures WHERE id = ?", warm_library.get_photo_row(path)["picture_id"]
            )
            item = [path.relative_to(warm_library.photo_directory).as_posix(), str(path), str(path), picture["hash"]]
            fingerprint = [path.stat().st_size, path.stat().st_mtime_ns]
            print(
                json.dumps([item, fingerprint, fingerprint, compute_content_hash(path.read_bytes()), *committed_field]),
                file=file,
            )
    set_choice(warm_library.library, [photos[1]], "reject")
    photos[2].unlink()
    (output_directory / "excluded.jpg").unlink()
    (warm_library.root_directory / "second").mkdir()
    scan_library(warm_library.library, [warm_library.photo_directory, warm_library.root_directory / "second"])

    report = export_album(warm_library.library, output_directory)
    assert (report.unchanged_count, report.user_removed_count) == (1, len(committed_field))
    assert set(read_files(output_directory)) - {"excluded.jpg"} == {"trip/kept.jpg", "deleted.jpg"}
    assert warm_library.root_directory.name not in manifest.read_text()


def test_unchanged_export_reads_no_photo_or_video(warm_library, output_directory, monkeypatch):
    warm_library.add_photo("a.mov", build_video_header(3))
    _, deleted = add_scenes(warm_library, "a.jpg", "deleted.jpg")
    export_album(warm_library.library, output_directory)
    deleted.unlink()
    warm_library.scan_photos()
    for module in (album_contents, album_directory, album_plan, album_verifier):
        monkeypatch.setattr(module, "hash_file", lambda path: pytest.fail(f"{path} was read"))
    monkeypatch.setattr(warm_library.library.workers, "submit", lambda job, *_: pytest.fail(f"{job} was submitted"))
    assert export_album(warm_library.library, output_directory).unchanged_count == 2


class SimulatedKill(BaseException):
    pass


@pytest.mark.parametrize("seed", range(2))
def test_random_library_changes_never_lose_exported_content(warm_library, output_directory, seed):
    generator = random.Random(seed)
    stems = ["a", "A", "a~2", "trip/a", "Trip/a", "é", "e\u0301"]

    def interrupt_export(*_):
        if generator.random() < 0.2:
            raise SimulatedKill

    for step in range(40):
        paths = sorted(
            path for path in warm_library.photo_directory.rglob("*") if path.is_file() and path.stat().st_size > 100
        )
        stem, path = generator.choice(stems), generator.choice(paths) if paths else None
        match generator.choice(["add", "add", "video", "copy", "move", "damage", "reject"]) if path else "add":
            case "add":
                warm_library.add_photo(f"{stem}.jpg", make_frame(seed=step))
            case "video":
                path.with_suffix(".mov").write_bytes(build_video_header(3) + generator.randbytes(200))
            case "copy":
                warm_library.add_photo(stem + path.suffix, path.read_bytes())
            case "move":
                content = path.read_bytes()
                path.unlink()
                warm_library.add_photo(stem + path.suffix, content)
            case "damage":
                generator.choice([truncate_file, edit_preserving_stat, Path.unlink])(path)
            case "reject":
                warm_library.scan_photos()
                if (row := warm_library.get_photo_row(path)) and row["status"] == "ok":
                    set_choice(warm_library.library, [path], generator.choice(["reject", "pick"]))
        if generator.random() < 0.7:
            warm_library.scan_photos()
        exported_contents = set(read_files(output_directory).values())
        with suppress(SimulatedKill):
            export_album(warm_library.library, output_directory, progress_callback=interrupt_export)
        assert exported_contents <= {
            *read_files(output_directory).values(),
            *read_files(warm_library.photo_directory).values(),
        }, f"{step=}"

    warm_library.scan_photos()
    assert not export_album(warm_library.library, output_directory).failed_files
    report = export_album(warm_library.library, output_directory)
    assert (report.written_paths, report.removed_paths, report.user_removed_count) == ([], [], 0)
    assert report.unchanged_count >= report.keeper_count > 0

import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from PIL import Image

from albumd.db.queries.queue import QueueFilter, list_queued_files
from albumd.errors import AlbumdError, ModelError
from albumd.indexer import reconcile
from albumd.indexer.tombstones import prune_tombstones
from albumd.library.actions import mark_face
from albumd.library.indexing import begin_reconciliation, prepare_index, process_queue
from albumd.library.scan import index_photos, scan_library
from albumd.library.watch_roots import list_watch_roots, remove_watch_root
from tests.support import pictures

UNUSUAL_NAMES = [
    "a b 'c' \"d\" %s #1.jpg", "-dash.JPG", "line\nbreak.jpeg", "😀.jfif", "caf\u00e9.jpg", "cafe\u0301.jpg",
    os.fsdecode(b"latin-\xe9.jpg"), "x" * 251 + ".jpg", os.fsdecode(b"d\xff/inside.jpg"), "back\\slash.jpg",
]  # fmt: skip


def encode_dated_photo(taken_at, pixels, image_format="JPEG"):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = taken_at
    return pictures.encode_pixels(pixels, image_format, exif=exif.tobytes())


def list_queued_names(indexer_library):
    with indexer_library.library.db.begin_read() as connection:
        return [os.path.basename(file.path).decode() for file in list_queued_files(connection, QueueFilter(), 100)]


def reconcile_root(indexer_library):
    with begin_reconciliation(indexer_library.library) as reconciler:
        reconciler.reconcile_watch_root(os.fsencode(indexer_library.photo_directory))


def test_unusual_names_are_indexed_and_other_files_are_skipped(indexer_library):
    for name in [*UNUSUAL_NAMES, "film.mp4", "notes.txt", "a.jpg.xmp", "folder.jpg/notes.txt"]:
        indexer_library.add_photo(name, pictures.make_faceless_image())
    os.mkfifo(indexer_library.photo_directory / "pipe.jpg")
    indexer_library.scan_photos()
    assert indexer_library.get_statuses() == dict.fromkeys(UNUSUAL_NAMES, "ok")
    assert indexer_library.get_photo_row(os.fsdecode(b"latin-\xe9.jpg"))["path"].endswith(r"latin-\xe9.jpg")


def test_scores_are_stored_as_numbers(indexer_library):
    """SQLite would store a NumPy float as a blob."""
    indexer_library.add_photo("red.jpg", pictures.make_red_eye_portrait())
    indexer_library.add_photo("blink.jpg", pictures.make_blink_portrait())
    indexer_library.add_photo("nobody.jpg", pictures.make_faceless_image())
    indexer_library.scan_photos()
    with indexer_library.library.db.begin_read() as connection:
        for table in ("pictures", "detected_faces", "detected_pupils"):
            rows = connection.exec_driver_sql(f"SELECT * FROM {table}").mappings().all()
            blob_columns = {name for row in rows for name, value in row.items() if isinstance(value, bytes)}
            assert rows and blob_columns <= {"scene", "texture", "landmarks", "appearance"}


def test_corrupt_files_fail_with_reason_and_are_not_read_again(indexer_library):
    valid_bytes = indexer_library.add_photo("good.jpg").read_bytes()
    for name, data in {"empty.jpg": b"", "cut.jpg": valid_bytes[: len(valid_bytes) // 2], "text.jpg": b"hello"}.items():
        indexer_library.add_photo(name, data)
    first_summary, second_summary = indexer_library.scan_photos(), indexer_library.scan_photos()
    assert (first_summary.analysed_count, first_summary.failed_count) == (1, 3)
    assert (second_summary.analysed_count, second_summary.reused_count, second_summary.failed_count) == (0, 0, 0)
    assert (second_summary.photo_count, second_summary.unreadable_count) == (4, 3)
    assert all(row["error"] for row in indexer_library.fetch_rows("SELECT error FROM photos WHERE status = 'failed'"))

    indexer_library.add_photo("cut.jpg", valid_bytes)
    assert indexer_library.scan_photos().reused_count == 1
    row = indexer_library.get_photo_row("cut.jpg")
    assert (row["status"], row["error"]) == ("ok", None)


def test_moved_photo_keeps_id_and_backlog_flag(indexer_library):
    indexer_library.add_photo("old/a.jpg")
    indexer_library.scan_photos()
    original_row = indexer_library.get_photo_row("old/a.jpg")

    def is_same_photo(name):
        return all(
            indexer_library.get_photo_row(name)[key] == original_row[key] for key in ("id", "analysed_at", "backlog")
        )

    (indexer_library.photo_directory / "old").rename(indexer_library.photo_directory / "new")
    summary = indexer_library.scan_photos()
    assert (summary.analysed_count, summary.reused_count, summary.removed_count) == (0, 0, 0)  # No file was read.
    assert is_same_photo("new/a.jpg")

    (indexer_library.photo_directory / "new/a.jpg").rename(indexer_library.photo_directory / "b.jpg")
    indexer_library.scan_photos()
    assert is_same_photo("b.jpg")

    # A move between disks is a copy followed by a delete.
    shutil.copyfile(indexer_library.photo_directory / "b.jpg", indexer_library.photo_directory / "c.jpg")
    (indexer_library.photo_directory / "b.jpg").unlink()
    indexer_library.scan_photos()
    assert is_same_photo("c.jpg")

    shutil.copyfile(indexer_library.photo_directory / "c.jpg", indexer_library.photo_directory / "d.jpg")
    indexer_library.scan_photos()
    assert not indexer_library.get_photo_row("d.jpg")["backlog"]
    (indexer_library.photo_directory / "c.jpg").unlink()
    indexer_library.scan_photos()
    assert indexer_library.get_photo_row("d.jpg")["backlog"]


def test_edit_with_same_size_and_mtime_is_detected(indexer_library):
    photo = indexer_library.add_photo("a.bmp", pictures.encode_pixels(pictures.make_portrait(), "BMP"))
    indexer_library.scan_photos()
    status = photo.stat()
    photo.write_bytes(pictures.encode_pixels(pictures.make_blink_portrait(), "BMP"))
    os.utime(photo, ns=(status.st_atime_ns, status.st_mtime_ns))
    indexer_library.scan_photos()
    assert indexer_library.get_photo_row(photo)["closed_count"] == 1


def test_file_changed_or_deleted_after_queueing_gets_no_stale_result(indexer_library):
    indexer_library.add_photo("keep.jpg", pictures.make_faceless_image())
    indexer_library.scan_photos()
    indexer_library.add_photo("edited.jpg")
    deleted_path = indexer_library.add_photo("deleted.jpg")
    reconcile_root(indexer_library)
    indexer_library.add_photo("edited.jpg", pictures.make_blink_portrait())
    deleted_path.unlink()
    process_queue(indexer_library.library, QueueFilter)
    assert indexer_library.get_statuses() == {"keep.jpg": "ok", "edited.jpg": "ok"}
    assert indexer_library.get_photo_row("edited.jpg")["closed_count"] == 1


def test_photo_indexed_after_listing_is_not_removed(indexer_library, monkeypatch):
    indexer_library.scan_photos()
    indexer_library.add_photo("a.jpg", b"")
    reconcile_root(indexer_library)

    def list_with_concurrent_scan(*arguments):
        monkeypatch.undo()
        reconcile.list_directory(*arguments)
        indexer_library.add_photo("late.jpg", b"")
        reconcile_root(indexer_library)

    monkeypatch.setattr(reconcile, "list_directory", list_with_concurrent_scan)
    indexer_library.add_photo("b.jpg", b"")
    reconcile_root(indexer_library)
    assert indexer_library.get_statuses().keys() == {"a.jpg", "b.jpg", "late.jpg"}


def test_share_disconnected_during_scan_fails_no_photo(indexer_library):
    indexer_library.scan_photos()
    indexer_library.add_photo("trip/a.jpg")
    reconcile_root(indexer_library)
    indexer_library.photo_directory.rename(indexer_library.root_directory / "moved")
    process_queue(indexer_library.library, QueueFilter)
    assert indexer_library.get_statuses() == {"trip/a.jpg": "offline"}
    assert [reason for _, reason in indexer_library.scan_photos().offline_directories] == ["missing"]
    (indexer_library.root_directory / "moved").rename(indexer_library.photo_directory)
    indexer_library.scan_photos()
    assert indexer_library.get_statuses() == {"trip/a.jpg": "ok"}


def test_outdated_photos_queue_newest_first_after_new_photos_and_keep_results(indexer_library):
    for age_seconds, name in enumerate(["young.jpg", "middle.jpg", "old.jpg"]):
        os.utime(
            indexer_library.add_photo(
                name, pictures.tile_portraits([pictures.make_portrait()], scale=1 - age_seconds / 10)
            ),
            (1e9, 1e9 - age_seconds),
        )
    indexer_library.scan_photos()
    faces = indexer_library.fetch_rows("SELECT id, path FROM faces ORDER BY id")

    indexer_library.reload_config('[eyes]\nmethod = "cascade"')
    os.utime(indexer_library.add_photo("arrival.jpg", pictures.make_faceless_image()), (0, 0))
    prepare_index(indexer_library.library)
    reconcile_root(indexer_library)
    assert list_queued_names(indexer_library) == ["arrival.jpg", "young.jpg", "middle.jpg", "old.jpg"]
    assert indexer_library.fetch_rows("SELECT id, path FROM faces ORDER BY id") == faces

    assert indexer_library.scan_photos().analysed_count == 4
    assert indexer_library.fetch_rows("SELECT id, path FROM faces ORDER BY id") == faces
    assert indexer_library.scan_photos().analysed_count == 0


def test_missing_models_stop_scan_and_fail_no_photo(indexer_library):
    indexer_library.add_photo("a.jpg")
    indexer_library.reload_config(f"[models]\ndir = '{indexer_library.root_directory}'")
    with pytest.raises(ModelError):
        indexer_library.scan_photos()
    assert indexer_library.get_statuses() == {"a.jpg": "waiting"}


def test_heic_and_jpeg_are_twins_only_with_same_stem_and_date(indexer_library):
    date, other_date = "2020:01:01 12:00:00", "2021:06:06 23:00:00"
    for name, taken_at in {"a.HEIC": date, "A.jpg": date, "b.heic": date, "b.jpg": other_date, "c.heic": date}.items():
        indexer_library.add_photo(name, encode_dated_photo(taken_at, pictures.make_faceless_image()))
    indexer_library.scan_photos()
    ids = {
        "file_id": indexer_library.get_photo_row("a.HEIC")["id"],
        "jpeg_id": indexer_library.get_photo_row("A.jpg")["id"],
    }
    assert indexer_library.fetch_rows("SELECT * FROM jpeg_twins") == [ids]
    (indexer_library.photo_directory / "A.jpg").unlink()
    indexer_library.scan_photos()
    assert indexer_library.fetch_rows("SELECT * FROM jpeg_twins") == []


def test_symlinks_and_nested_roots_index_each_photo_once(indexer_library):
    indexer_library.add_photo("trip/a.jpg", pictures.make_faceless_image())
    (indexer_library.root_directory / "elsewhere").mkdir()
    links = {
        "trip/loop": indexer_library.photo_directory,
        "again": indexer_library.photo_directory / "trip",
        "out": indexer_library.root_directory / "elsewhere",
        "self": "self",
    }
    for name, target in (links | {"b.jpg": indexer_library.photo_directory / "trip/a.jpg"}).items():
        (indexer_library.photo_directory / name).symlink_to(target)
    summary = indexer_library.scan_photos(
        indexer_library.photo_directory,
        indexer_library.photo_directory / "trip",
        indexer_library.photo_directory / "again",
    )
    assert indexer_library.get_statuses() == {"trip/a.jpg": "ok"}
    assert summary.symlinks == (str(indexer_library.photo_directory / "out"),)

    # The nested watch root still covers the photo.
    assert remove_watch_root(indexer_library.library, indexer_library.photo_directory) == 0
    assert remove_watch_root(indexer_library.library, indexer_library.photo_directory / "trip") == 1
    assert indexer_library.get_statuses() == {}
    assert (indexer_library.photo_directory / "trip/a.jpg").exists()


def test_cached_previews_are_not_indexed(indexer_library):
    indexer_library.add_photo("a.jpg", b"")
    indexer_library.add_photo(indexer_library.library.app_paths.cache_directory / "preview.jpg", b"")
    indexer_library.scan_photos(indexer_library.root_directory)
    assert indexer_library.get_statuses().keys() == {"a.jpg"}


def test_indexing_one_photo_adds_no_watch_root(indexer_library):
    photo, _ = indexer_library.add_photo("a.jpg"), indexer_library.add_photo("b.jpg")
    index_photos(
        indexer_library.library,
        [photo, indexer_library.photo_directory / "missing.jpg", indexer_library.root_directory / "nowhere" / "c.jpg"],
    )
    assert indexer_library.get_statuses() == {"a.jpg": "ok"}
    assert list_watch_roots(indexer_library.library) == []


def test_watch_roots_follow_config_file(indexer_library):
    indexer_library.add_photo("a.jpg", pictures.make_faceless_image())
    indexer_library.reload_config(f"folders = ['{indexer_library.photo_directory}']")
    assert scan_library(indexer_library.library).photo_count == 1
    with pytest.raises(AlbumdError, match=r"config\.toml"):
        remove_watch_root(indexer_library.library, indexer_library.photo_directory)
    indexer_library.reload_config("")
    prepare_index(indexer_library.library)
    assert indexer_library.get_statuses() == {}


def test_configured_root_is_kept_while_its_symlink_is_missing(indexer_library):
    indexer_library.add_photo("a.jpg", b"")
    link = indexer_library.root_directory / "link"
    link.symlink_to(indexer_library.photo_directory)
    indexer_library.reload_config(f"folders = ['{link}']")
    scan_library(indexer_library.library)
    link.unlink()
    assert [scan_library(indexer_library.library).photo_count for _ in range(2)] == [1, 1]
    link.symlink_to(indexer_library.photo_directory)
    scan_library(indexer_library.library)
    assert [(root.path, root.photo_count) for root in list_watch_roots(indexer_library.library)] == [
        (indexer_library.photo_directory, 1)
    ]


def test_missing_directory_raises_error_and_adds_no_watch_root(indexer_library):
    with pytest.raises(AlbumdError, match="typo does not exist"):
        indexer_library.scan_photos(indexer_library.photo_directory, indexer_library.root_directory / "typo")
    assert list_watch_roots(indexer_library.library) == []


def test_pruning_deletes_old_analyses_and_keeps_decisions(indexer_library):
    marked_path, unmarked_path = (
        indexer_library.add_photo("marked.jpg", pictures.make_blink_portrait()),
        indexer_library.add_photo("unmarked.jpg"),
    )
    indexer_library.add_photo("notes.txt", b"keeps the directory non-empty")
    indexer_library.scan_photos()
    mark_face(
        indexer_library.library,
        indexer_library.fetch_rows("SELECT id FROM faces WHERE path = ?", str(marked_path))[0]["id"],
        "open",
    )
    marked_path.unlink()
    unmarked_path.unlink()
    assert indexer_library.scan_photos().removed_count == 2
    with indexer_library.library.db.begin_write() as connection:
        prune_tombstones(connection, datetime.now(UTC) + timedelta(days=365))
    assert len(indexer_library.fetch_rows("SELECT * FROM pictures")) == 1

    indexer_library.add_photo("back.jpg", pictures.make_blink_portrait())
    indexer_library.scan_photos()
    assert indexer_library.fetch_rows("SELECT eye_state FROM faces") == [{"eye_state": "open"}]


def test_daemon_imports_no_vision_library():
    code = "import sys, albumd.daemon.main, albumd.web.server; print({'numpy', 'cv2', 'PIL'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

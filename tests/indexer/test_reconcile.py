"""Reconciliation without analysis: offline detection, and how the query cost scales."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import event

from albumd.indexer import reconcile
from albumd.indexer.tombstones import prune_tombstones
from albumd.library.indexing import begin_reconciliation
from albumd.library.watch_roots import get_offline_directories, register_watch_roots
from tests.support import pictures
from tests.support.in_process_library import InProcessLibrary

PHOTO_NAMES = [f"{prefix}{number}.jpg" for prefix in ("", "trip/") for number in range(5)]


def reconcile_root(indexer_library):
    [watch_root] = register_watch_roots(indexer_library.library, [indexer_library.photo_directory])
    with begin_reconciliation(indexer_library.library) as reconciler:
        reconciler.reconcile_watch_root(watch_root)


@pytest.fixture
def moved_directory(indexer_library, monkeypatch):
    """Index ten photos on a mounted volume, simulate an unmount, and return the path that now holds them."""
    for name in PHOTO_NAMES:
        indexer_library.add_photo(name, name.encode())
    monkeypatch.setattr(reconcile, "list_mounts", lambda: {b"/": "ext4", bytes(indexer_library.photo_directory): "nfs"})
    reconcile_root(indexer_library)
    monkeypatch.setattr(reconcile, "list_mounts", lambda: {b"/": "ext4"})
    moved_directory = indexer_library.photo_directory.rename(indexer_library.root_directory / "disk")
    (indexer_library.photo_directory / "trip").mkdir(parents=True)
    return moved_directory


@pytest.mark.parametrize("photo_count", [1, 5, 8])
def test_partial_copy_in_empty_mount_point_leaves_photos_offline(indexer_library, moved_directory, photo_count):
    for name in PHOTO_NAMES[:photo_count]:
        shutil.copy2(moved_directory / name, indexer_library.photo_directory / name)
    reconcile_root(indexer_library)
    assert indexer_library.get_statuses() == dict.fromkeys(PHOTO_NAMES, "offline")


def test_reconciling_path_below_empty_mount_point_leaves_photos_offline(indexer_library, moved_directory):
    copied_path = shutil.copy2(moved_directory / "trip/0.jpg", indexer_library.photo_directory / "trip/0.jpg")
    for _ in range(2):  # Once before the outage is detected, and once after.
        with begin_reconciliation(indexer_library.library) as reconciler:
            reconciler.reconcile_photos(bytes(copied_path.parent), [bytes(copied_path)])
            reconciler.reconcile_directory(bytes(copied_path.parent), is_recursive=True)
        assert indexer_library.get_statuses() == dict.fromkeys(PHOTO_NAMES, "offline")


def test_full_copy_at_former_mount_point_is_online(indexer_library, moved_directory):
    shutil.copytree(moved_directory, indexer_library.photo_directory, dirs_exist_ok=True)
    reconcile_root(indexer_library)
    assert indexer_library.get_statuses() == dict.fromkeys(PHOTO_NAMES, "waiting")


def test_emptied_root_stays_offline_until_original_files_return(indexer_library):
    """In a container, the mount point persists when its share disconnects."""
    for name in PHOTO_NAMES:
        indexer_library.add_photo(name, name.encode())
    reconcile_root(indexer_library)
    moved_directory = indexer_library.photo_directory.rename(indexer_library.root_directory / "disk")
    indexer_library.photo_directory.mkdir()
    reconcile_root(indexer_library)
    shutil.copy2(moved_directory / "0.jpg", indexer_library.photo_directory)
    reconcile_root(indexer_library)
    assert indexer_library.get_statuses() == dict.fromkeys(PHOTO_NAMES, "offline")
    shutil.rmtree(indexer_library.photo_directory)
    shutil.rmtree(moved_directory / "trip")
    moved_directory.rename(indexer_library.photo_directory)
    reconcile_root(indexer_library)
    assert indexer_library.get_statuses() == dict.fromkeys(PHOTO_NAMES[:5], "waiting")


def test_future_prune_timestamp_does_not_block_pruning(indexer_library):
    photo_path = indexer_library.add_photo("a.jpg", pictures.make_faceless_image())
    indexer_library.add_photo("notes.txt", b"")
    indexer_library.scan_photos()
    now = datetime.now(UTC)
    with indexer_library.library.db.begin_write() as connection:
        prune_tombstones(connection, now + timedelta(days=4000))
    photo_path.unlink()
    indexer_library.scan_photos()
    with indexer_library.library.db.begin_write() as connection:
        prune_tombstones(connection, now + timedelta(days=100))
    assert indexer_library.fetch_rows("SELECT * FROM pictures") == []


def rename_parent_directory(photo_directory):
    (photo_directory / "all").rename(photo_directory / "renamed")
    return [photo_directory / "all", photo_directory / "renamed"]


def rename_subdirectories(photo_directory):
    return [
        path
        for old_path in list(photo_directory.glob("all/*"))
        for path in (old_path, old_path.rename(f"{old_path}-renamed"))
    ]


def rename_photos(photo_directory):
    return [
        old_path.rename(old_path.with_name("b.jpg")).parent for old_path in list(photo_directory.glob("all/*/a.jpg"))
    ]


def renumber_photos(photo_directory):
    for number, old_path in enumerate(sorted(photo_directory.glob("roll/*"))):
        old_path.rename(photo_directory / f"roll/{number:04}.jpg")
    return [photo_directory / "roll"]


@pytest.mark.parametrize(
    "rename_paths", [rename_parent_directory, rename_subdirectories, rename_photos, renumber_photos]
)
def test_query_cost_of_renaming_duplicates_scales_linearly(tmp_path, rename_paths):
    jpeg_bytes = pictures.encode_pixels(pictures.make_faceless_image()[:64, :64])

    def count_sqlite_steps(photo_count):
        with InProcessLibrary(tmp_path / str(photo_count)) as indexer_library:
            for number in range(1, photo_count + 1):
                for name in (f"all/{number}/a.jpg", f"all/{number}/a.fixed.jpg", f"roll/{number:04}.jpg"):
                    os.utime(indexer_library.add_photo(name, jpeg_bytes), (0, 0))
            indexer_library.scan_photos()
            steps = []
            engine = indexer_library.library.db.engine
            event.listen(
                engine, "checkout", lambda connection, *_: connection.set_progress_handler(lambda: steps.append(1), 100)
            )
            directories = rename_paths(indexer_library.photo_directory)
            with begin_reconciliation(indexer_library.library) as reconciler:
                for directory in directories:
                    reconciler.reconcile_directory(bytes(directory), is_recursive=True)
            assert reconciler.stats.removed_count <= 1
            assert len(indexer_library.get_statuses()) == 3 * photo_count
            assert not get_offline_directories(indexer_library.library)
            return len(steps)

    assert count_sqlite_steps(120) <= 5 * count_sqlite_steps(30)

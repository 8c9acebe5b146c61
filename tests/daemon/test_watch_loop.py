"""A real daemon's response to file system changes."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from albumd.indexer.dispatcher import COMMIT_INTERVAL_SECONDS
from albumd.indexer.watcher import ChangedPaths, TreeWatcher
from albumd.workers.child import NICENESS
from tests.support import pictures
from tests.support.harness import ALBUMD_COMMAND, wait_until

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
IGNORED_PATHS = [
    "@eaDir/a.jpg/SYNOPHOTO_THUMB_XL.jpg", "#recycle/a.jpg", "#snapshot/1/a.jpg", "@Recycle/a.jpg", ".@__thumb/a.jpg",
    "$RECYCLE.BIN/a.jpg", ".hidden/a.jpg", "._a.jpg", ".syncthing.a.jpg.tmp", "~syncthing~a.jpg", "a.jpg.part",
    "Catalog Previews.lrdata/0/a.jpg", "drafts/a.jpg",
]  # fmt: skip


def count_inotify_watches(daemon):
    watch_count = 0
    for descriptor in Path(f"/proc/{daemon.process.pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            watch_count += descriptor.read_text().count("inotify wd:")
    return watch_count


def insert_jpeg_comment(jpeg, text):
    return jpeg[:2] + b"\xff\xfe" + (len(text) + 2).to_bytes(2, "big") + text + jpeg[2:]


def test_move_duplicate_and_retag_preserve_analysis_marks_and_copy(library):
    photo = library.add_photo("trip/a.jpg", pictures.make_red_eye_portrait())
    daemon = library.start_daemon()
    daemon.wait_for_statuses({"trip/a.jpg": "ok"})
    library.run_command("mark", library.fetch_rows("SELECT id FROM faces")[0]["id"], "unknown")
    library.run_command("fix", photo)
    analysed_at = library.get_photo_row(photo)["analysed_at"]
    copy_stat = (library.photo_directory / "trip/a.fixed.jpg").stat()

    def assert_photo_moved(name):
        expected_path = str((library.photo_directory / name).with_suffix(".fixed.jpg"))
        daemon.wait_until(lambda: (library.get_photo_row(name) or {}).get("fixed_path") == expected_path)
        daemon.wait_for_statuses({name: "ok"})
        assert library.get_photo_row(name)["analysed_at"] == analysed_at
        assert library.fetch_rows("SELECT eye_state FROM faces") == [{"eye_state": "unknown"}]
        assert os.stat(library.get_photo_row(name)["fixed_path"]).st_ino == copy_stat.st_ino

    (library.photo_directory / "trip").rename(library.photo_directory / "2020")
    assert_photo_moved("2020/a.jpg")
    # The directory's watch was added under its old name.
    photo = (library.photo_directory / "2020/a.jpg").rename(library.photo_directory / "2020/b.jpg")
    assert_photo_moved("2020/b.jpg")
    library.add_photo("2020/.tagging", insert_jpeg_comment(photo.read_bytes(), b"five stars")).replace(photo)
    daemon.wait_until(lambda: len(library.fetch_rows("SELECT * FROM contents")) == 2)
    assert_photo_moved("2020/b.jpg")

    duplicate = shutil.copyfile(photo, library.photo_directory / "twice.jpg")
    daemon.wait_for_statuses({"2020/b.jpg": "ok", "twice.jpg": "ok"})
    assert library.fetch_rows("SELECT DISTINCT analysed_at FROM photos") == [{"analysed_at": analysed_at}]
    duplicate.unlink()
    photo.unlink()
    daemon.wait_for_statuses({"2020/b.fixed.jpg": "ok"})  # The copy outlives its original.
    daemon.stop()


def test_retag_preserves_clicked_red_eye_and_dismissal(library):
    photo = library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    daemon = library.start_daemon()
    daemon.wait_for_statuses({"a.jpg": "ok"})
    library.run_command("fix", photo, "--at", "{:.0f},{:.0f}".format(*pictures.PUPIL_CENTRES_PX[0]))
    library.run_command("undo", photo)
    red_eyes = library.fetch_rows("SELECT * FROM red_eyes")
    assert "click" in [eye["source"] for eye in red_eyes]

    photo.write_bytes(insert_jpeg_comment(photo.read_bytes(), b"five stars"))
    daemon.wait_until(lambda: len(library.fetch_rows("SELECT * FROM contents")) == 2)
    daemon.wait_for_statuses({"a.jpg": "ok"})
    assert library.fetch_rows("SELECT * FROM red_eyes") == red_eyes
    assert library.get_photo_row(photo)["fix_status"] == "dismissed"


def test_stalled_or_renamed_upload_is_indexed_once(library):
    daemon = library.start_daemon()
    data = pictures.encode_pixels(pictures.make_portrait())
    with (library.photo_directory / "slow.jpg").open("wb", buffering=0) as file:
        file.write(data[: len(data) // 2])
        daemon.wait_for_statuses({"slow.jpg": "failed"})
        file.write(data[len(data) // 2 :])
    # A similar picture would form a burst, whose retake check opens both files again.
    library.add_photo("new/deep/upload.jpg.part", pictures.make_faceless_image()).rename(
        library.photo_directory / "new/deep/upload.jpg"
    )
    daemon.wait_for_statuses({"slow.jpg": "ok", "new/deep/upload.jpg": "ok"})
    assert library.list_opened_photos().count("upload.jpg") == 1
    assert len(library.fetch_rows("SELECT * FROM faces")) == 1

    shutil.move(library.photo_directory / "new", library.root_directory / "outside")
    daemon.wait_for_statuses({"slow.jpg": "ok"})
    daemon.stop(signal.SIGINT)


def test_daemon_waits_for_settle_delay_but_scan_does_not(library):
    library.write_config("[watch]\nsettle_seconds = 3600")
    daemon = library.start_daemon()
    library.add_photo("a.jpg")
    daemon.wait_for_statuses({"a.jpg": "waiting"})
    daemon.wait_until(daemon.list_workers)  # A worker starts during the settle delay.
    assert library.list_opened_photos() == []
    library.scan_photos()
    assert library.get_statuses() == {"a.jpg": "ok"}


def test_new_photos_have_priority_and_modified_photo_gets_no_stale_result(library):
    for index in range(12):
        os.utime(library.add_photo(f"old-{index}.jpg", pictures.make_faceless_image(index)), (index, index))
    library.add_photo("blocking.jpg")
    daemon = library.start_daemon()
    daemon.wait_until(lambda: "blocking.jpg" in library.list_opened_photos())
    library.add_photo("blocking.jpg", pictures.make_blink_portrait())
    os.utime(library.add_photo("new.jpg"), (0, 0))
    daemon.wait_until(lambda: library.get_photo_row("new.jpg"))
    time.sleep(2 * COMMIT_INTERVAL_SECONDS)  # Lower bound for the file to settle and the current batch to end.
    library.unblock_photo_read()
    daemon.wait_until(lambda: set(library.get_statuses().values()) == {"ok"})
    assert library.get_photo_row("blocking.jpg")["closed_count"] == 1
    assert library.list_opened_photos().index("new.jpg") < library.list_opened_photos().index("old-0.jpg")


@requires_linux
def test_ignored_paths_are_neither_indexed_nor_watched(library):
    library.write_config('[index]\nexclude = ["drafts"]')
    for name in [*IGNORED_PATHS, "trip/a.jpg"]:
        library.add_photo(name, pictures.make_faceless_image())
    (library.photo_directory / "trip/loop").symlink_to(library.photo_directory)
    daemon = library.start_daemon(library.photo_directory, library.photo_directory / "trip")
    for name in [*IGNORED_PATHS, "b.jpg"]:
        library.add_photo(f"trip/later/{name}", pictures.make_faceless_image())
    daemon.wait_for_statuses({"trip/a.jpg": "ok", "trip/later/b.jpg": "ok"})
    assert count_inotify_watches(daemon) == 3


def test_workers_have_low_priority_and_idle_daemon_uses_little_memory_and_no_photo_io(library):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        library.write_config(f"[web]\nport = {listener.getsockname()[1]}")
    library.add_photo("blocking.jpg")
    daemon = library.start_daemon()
    daemon.wait_until(lambda: "blocking.jpg" in library.list_opened_photos() and "Review page" in daemon.log)
    (worker,) = daemon.list_workers()
    assert worker.nice() == min(daemon.process.nice() + NICENESS, 19)
    library.unblock_photo_read()
    daemon.wait_until(lambda: "Indexed" in daemon.log)

    accesses = library.list_file_accesses()
    daemon.wait_until(lambda: not daemon.list_workers())  # Spans many iterations of the daemon's loops.
    assert library.list_file_accesses() == accesses
    assert daemon.process.memory_info().rss < 150e6


def test_watch_roots_change_at_runtime_during_open_read_transaction(library):
    daemon = library.start_daemon()
    (library.root_directory / "more").mkdir()
    library.add_photo("../more/a.jpg", pictures.make_faceless_image())
    with closing(sqlite3.connect(library.home_directory / "albumd.db", isolation_level=None)) as connection:
        connection.execute("BEGIN")
        assert connection.execute("SELECT count(*) FROM photos").fetchone() == (0,)
        library.run_command("folders", "add", library.root_directory / "more")
        daemon.wait_for_statuses({"../more/a.jpg": "ok"})
        assert connection.execute("SELECT count(*) FROM photos").fetchone() == (0,)
    library.run_command("folders", "remove", library.root_directory / "more")
    assert library.get_statuses() == {}
    if sys.platform == "linux":
        wait_until(lambda: count_inotify_watches(daemon) == 1)


@requires_linux
def test_event_queue_overflow_triggers_rescan(library):
    max_event_count = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if max_event_count > 100_000:
        pytest.skip("this system's event queue takes too long to fill")
    unrelated_paths = [library.add_photo(name, b"") for name in ("a.txt", "b.txt")]
    daemon = library.start_daemon()
    daemon.process.suspend()
    wait_until(lambda: daemon.process.status() == "stopped")
    for index in range(2 * max_event_count):
        os.utime(unrelated_paths[index % 2])  # Alternate, because the kernel merges identical consecutive events.
    library.add_photo("unseen/a.jpg", pictures.make_faceless_image())
    daemon.process.resume()
    daemon.wait_for_statuses({"unseen/a.jpg": "ok"})
    assert "events were lost" in daemon.log


def test_watch_limit_falls_back_to_rescans_and_is_reported(library, namespace_command):
    no_watches_prefix = [
        *namespace_command,
        "sh",
        "-c",
        'echo 0 > /proc/sys/user/max_inotify_watches && exec "$@"',
        "sh",
    ]
    if subprocess.run([*no_watches_prefix, "true"], capture_output=True).returncode:
        pytest.skip("cannot set a private inotify limit here")
    library.write_config("[watch]\nrescan_minutes = 0.01")
    daemon = library.start_daemon(command=[*no_watches_prefix, *ALBUMD_COMMAND])
    library.add_photo("a.jpg", pictures.make_faceless_image())
    daemon.wait_for_statuses({"a.jpg": "ok"})
    assert count_inotify_watches(daemon) == 0
    assert "inotify" in library.run_command("status").stdout
    assert "inotify" in library.run_command("doctor", expected_exit_code=None).stdout


def test_tree_watcher_reports_changed_paths(tmp_path):
    changed_paths, actual_paths = ChangedPaths(), {}
    with closing(TreeWatcher(changed_paths)) as watcher:
        watcher.watch_tree(os.fsencode(tmp_path))
        (tmp_path / "trip").mkdir()
        (tmp_path / "a.jpg").touch()
        wait_until(lambda: actual_paths.update(changed_paths.drain_paths()[0]) or len(actual_paths) >= 2)
    assert actual_paths == {os.fsencode(tmp_path / "trip"): True, os.fsencode(tmp_path / "a.jpg"): False}

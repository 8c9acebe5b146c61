"""Recovery from disconnected shares, crashed workers and killed daemons."""

import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from itertools import count

import psutil
import pytest

from albumd.db.migrate import list_backups
from albumd.filesystem import paths
from albumd.filesystem.timeouts import TimedIoRunner
from albumd.library.daemon_state import get_daemon_pid
from albumd.workers.pool import MAX_ATTEMPTS
from tests.support import pictures
from tests.support.harness import ALBUMD_COMMAND, wait_until


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_missing_or_empty_watch_root_is_offline_and_keeps_its_rows(library):
    library.add_photo("trip/a.jpg", pictures.make_red_eye_portrait())
    daemon = library.start_daemon()
    daemon.wait_for_statuses({"trip/a.jpg": "ok"})
    library.run_command("fix", "--pending")
    original_row, read_count = library.get_photo_row("trip/a.jpg"), library.list_opened_photos().count("a.jpg")
    moved_directory = library.root_directory / "away"

    library.photo_directory.rename(moved_directory)
    daemon.wait_for_statuses({"trip/a.jpg": "offline"})
    library.photo_directory.mkdir()  # Simulates a mount point with nothing mounted.
    daemon.wait_until(lambda: "(empty)" in daemon.log)
    assert library.get_photo_row("trip/a.jpg") == original_row | {"status": "offline"}
    assert "offline" in library.run_command("status").stdout.lower()

    daemon.stop()
    daemon = library.start_daemon(is_blocking=False)
    daemon.wait_until(lambda: "Watching" in daemon.log)
    moved_directory.replace(library.photo_directory)
    daemon.wait_until(lambda: library.get_photo_row("trip/a.jpg") == original_row)
    library.add_photo("trip/b.jpg", pictures.make_faceless_image())
    daemon.wait_for_statuses({"trip/a.jpg": "ok", "trip/b.jpg": "ok"})
    assert library.list_opened_photos().count("a.jpg") == read_count
    assert os.path.exists(original_row["fixed_path"])


def test_unmounted_subdirectory_is_offline_until_remounted_or_removed(library, namespace_command):
    disk_directory, mount_point = library.root_directory / "disk", library.photo_directory / "usb"
    mount_point.mkdir()
    disk_directory.mkdir()
    library.add_photo("../disk/a.jpg", pictures.make_faceless_image())
    library.add_photo("here.jpg", pictures.make_faceless_image())
    daemon = library.start_daemon(command=[*namespace_command, *ALBUMD_COMMAND])

    def run_in_daemon_namespace(*command):
        nsenter_command = [
            "nsenter",
            "--target",
            str(daemon.process.pid),
            "--user",
            "--mount",
            "--preserve-credentials",
        ]
        subprocess.run([*nsenter_command, *command], check=True)

    run_in_daemon_namespace("mount", "--bind", disk_directory, mount_point)
    daemon.wait_for_statuses({"here.jpg": "ok", "usb/a.jpg": "ok"})
    library.add_photo("usb/shadowed.jpg", pictures.make_faceless_image())  # Visible only after the unmount.
    run_in_daemon_namespace("umount", "--lazy", mount_point)
    daemon.wait_for_statuses({"here.jpg": "ok", "usb/a.jpg": "offline"})
    run_in_daemon_namespace("mount", "--bind", disk_directory, mount_point)
    daemon.wait_for_statuses({"here.jpg": "ok", "usb/a.jpg": "ok"})
    assert library.list_opened_photos().count("a.jpg") == 1

    run_in_daemon_namespace("umount", "--lazy", mount_point)
    shutil.rmtree(mount_point)  # A desktop removes the mount point of an unplugged disk.
    daemon.wait_until(lambda: "(missing)" in daemon.log)
    assert library.get_statuses() == {"here.jpg": "ok", "usb/a.jpg": "offline"}
    library.run_command("folders", "remove", mount_point)
    assert library.get_statuses() == {"here.jpg": "ok"}


def test_unmounted_share_is_offline_even_if_mount_point_has_files(library, namespace_command):
    library.add_photo("../share/family/a.jpg", pictures.make_faceless_image())
    library.add_photo("family/shadowed.jpg", pictures.make_faceless_image(1))
    mount_prefix = [
        *namespace_command,
        "sh",
        "-c",
        'mount --bind "$0/share" "$0/photos" && exec "$@"',
        library.root_directory,
    ]
    for prefix, status in ((mount_prefix, "ok"), ([], "offline"), (mount_prefix, "ok")):
        daemon = library.start_daemon(
            library.photo_directory / "family", is_blocking=status == "ok", command=[*prefix, *ALBUMD_COMMAND]
        )
        daemon.wait_for_statuses({"family/a.jpg": status})
        daemon.stop()
    assert library.list_opened_photos() == ["a.jpg"]


@pytest.mark.parametrize("marker_name", ["hang-all", "hang-reads"])
def test_hung_share_blocks_no_other_root_and_fails_no_photo(library, marker_name):
    share_directory = library.root_directory / "share"
    share_photos = [f"../share/{index}.jpg" for index in range(3)]
    for seed, name in enumerate(share_photos):
        library.add_photo(name, pictures.make_faceless_image(seed))
    library.write_config(f"folders = ['{share_directory}']")
    (library.root_directory / marker_name).touch()
    daemon = library.start_daemon()
    daemon.wait_until(lambda: "share is offline (not answering)" in daemon.log)
    library.add_photo("a.jpg", pictures.make_faceless_image(9))
    daemon.wait_until(lambda: library.get_statuses().get("a.jpg") == "ok")
    assert set(library.get_statuses().values()) <= {"ok", "offline"}
    (library.root_directory / marker_name).unlink()
    daemon.wait_for_statuses(dict.fromkeys(["a.jpg", *share_photos], "ok"))


def test_hung_output_directory_does_not_block_indexing(library):
    (library.root_directory / "share").mkdir()
    library.write_config(f"[fix]\noutput_dir = '{library.root_directory / 'share'}'")
    daemon = library.start_daemon()
    (library.root_directory / "hang-all").touch()
    for index in (1, 2):
        library.add_photo(f"{index}.jpg", pictures.make_faceless_image(index))
        daemon.wait_until(lambda index=index: list(library.get_statuses().values()) == ["ok"] * index)
    daemon.stop()


def test_daemon_stops_while_a_fix_waits_for_a_hung_output_directory(library):
    (library.root_directory / "share").mkdir()
    library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    library.schedule_overdue_fix(f"output_dir = '{library.root_directory / 'share'}'")
    (library.root_directory / "hang-reads").touch()
    daemon = library.start_daemon()
    daemon.wait_until((library.home_directory / "locks/draft").exists)
    daemon.stop()
    assert "Stopped" in daemon.log


def test_slow_call_with_progress_does_not_time_out():
    runner, steps = TimedIoRunner(), count()
    runner.timeout_seconds = 0.01
    completion_event = threading.Event()

    def get_progress():
        if (step := next(steps)) == 5:
            completion_event.set()
        return step

    assert runner.run_with_timeout(b"/slow", completion_event.wait, get_progress)


def test_unreadable_paths_recover_after_chmod(library, request):
    # Root bypasses permissions, except inside a user namespace without a uid mapping.
    prefix = request.getfixturevalue("namespace_command")[:2] if os.geteuid() == 0 else []
    library.add_photo("trip/a.jpg", pictures.make_faceless_image())
    library.add_photo("locked.jpg", pictures.make_faceless_image()).chmod(0)
    daemon = library.start_daemon(command=[*prefix, *ALBUMD_COMMAND])
    daemon.wait_for_statuses({"trip/a.jpg": "ok", "locked.jpg": "failed"})
    assert "Permission denied" in library.get_photo_row("locked.jpg")["error"]
    (library.photo_directory / "trip").chmod(0)
    (library.photo_directory / "locked.jpg").chmod(0o600)
    daemon.wait_for_statuses({"trip/a.jpg": "offline", "locked.jpg": "ok"})
    (library.photo_directory / "trip").chmod(0o700)
    daemon.wait_for_statuses({"trip/a.jpg": "ok", "locked.jpg": "ok"})


def test_worker_crash_fails_only_its_photo(library):
    for seed, name in enumerate(["a.jpg", "crashes.jpg", "out-of-memory.jpg", "b.jpg"]):
        library.add_photo(name, pictures.make_faceless_image(seed))
    daemon = library.start_daemon()
    daemon.wait_for_statuses({"a.jpg": "ok", "crashes.jpg": "failed", "out-of-memory.jpg": "failed", "b.jpg": "ok"})
    assert "memory" in library.get_photo_row("out-of-memory.jpg")["error"]
    library.scan_photos()
    assert library.list_opened_photos().count("crashes.jpg") == MAX_ATTEMPTS


def test_timed_out_photo_is_retried_after_timeout_increase(library):
    library.write_config("[index]\ntimeout_seconds = 1")
    library.add_photo("blocking.jpg")
    daemon = library.start_daemon()
    daemon.wait_for_statuses({"blocking.jpg": "failed"})
    assert "timeout_seconds" in library.get_photo_row("blocking.jpg")["error"]
    daemon.stop()
    library.unblock_photo_read()
    library.write_config("")
    library.start_daemon().wait_for_statuses({"blocking.jpg": "ok"})


def test_daemon_backs_up_old_index_before_upgrade(library):
    with library.open_library() as session, session.db.begin_write() as connection:
        connection.exec_driver_sql("PRAGMA user_version = 1")
    daemon = library.start_daemon()
    (backup,) = list_backups(session.app_paths.database_path)
    assert str(backup) in daemon.log
    with closing(sqlite3.connect(backup)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (1,)


def test_second_daemon_is_rejected_and_killed_daemon_leaves_no_worker_or_lock(library):
    library.add_photo("blocking.jpg")
    first_daemon = library.start_daemon()
    assert str(first_daemon.process.pid) in library.run_command("run", expected_exit_code=1).stderr
    first_daemon.wait_until(lambda: "blocking.jpg" in library.list_opened_photos())
    (worker,) = first_daemon.list_workers()

    first_daemon.kill()
    wait_until(lambda: has_exited(worker))
    with library.open_library() as session:
        assert get_daemon_pid(session.app_paths) is None
    library.unblock_photo_read()
    second_daemon = library.start_daemon()
    second_daemon.wait_for_statuses({"blocking.jpg": "ok"})


def test_shutdown_during_analysis_leaves_photo_waiting(library):
    library.add_photo("blocking.jpg")
    daemon = library.start_daemon()
    daemon.wait_until(lambda: "blocking.jpg" in library.list_opened_photos())
    (worker,) = daemon.list_workers()
    daemon.stop()
    assert has_exited(worker)
    assert library.get_statuses() == {"blocking.jpg": "waiting"}


def test_missing_models_exit_daemon_with_error_message(library):
    library.write_config(f"[models]\ndir = '{library.root_directory}'")
    library.add_photo("a.jpg")
    assert "model" in library.run_command("run", library.photo_directory, expected_exit_code=1).stderr.splitlines()[-1]
    assert library.get_statuses() == {"a.jpg": "waiting"}


@pytest.mark.parametrize(
    ("directory", "is_network_expected"),
    [(b"/home", False), (b"/mnt/nas/a", True), (b"/mnt", True), (b"/mnt/nas/usb", False)],
)
def test_directory_on_or_containing_share_is_on_network(monkeypatch, directory, is_network_expected):
    monkeypatch.setattr(paths, "list_mounts", lambda: {b"/": "ext4", b"/mnt/nas": "nfs4", b"/mnt/nas/usb": "vfat"})
    assert paths.is_on_network(directory) == is_network_expected

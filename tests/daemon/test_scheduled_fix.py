"""Scheduled fixes interrupted by a command, an edit, SIGKILL or a full disk."""

import os
import subprocess

import pytest

from tests.support import pictures
from tests.support.harness import ALBUMD_COMMAND, TIMEOUT_SECONDS, wait_until


@pytest.fixture
def fixing_daemon(library):
    """Daemon whose worker is blocked opening the photo to fix."""
    library.add_photo("blocking.jpg", pictures.make_red_eye_portrait())
    library.schedule_overdue_fix()
    daemon = library.start_daemon(library.photo_directory, "--verbose")
    daemon.wait_until(lambda: "blocking.jpg" in library.list_opened_photos())
    return daemon


def test_fix_command_waits_for_photo_locked_by_daemon(library, fixing_daemon):
    with subprocess.Popen(
        [*ALBUMD_COMMAND, "fix", "--pending"], env=library.environment, stdout=subprocess.DEVNULL
    ) as process:
        try:
            # A second attempt shows that the first failed to acquire the lock.
            wait_until(lambda: library.list_file_accesses().count(f"lock {process.pid}") > 1)
        finally:
            library.unblock_photo_read()
        assert process.wait(TIMEOUT_SECONDS) == 0
    assert library.list_opened_photos().count("blocking.jpg") == 1
    assert sorted(os.listdir(library.photo_directory)) == ["blocking.fixed.jpg", "blocking.jpg"]


def test_photo_modified_during_fix_gets_no_stale_copy(library, fixing_daemon):
    library.add_photo("blocking.jpg", pictures.make_portrait())
    library.unblock_photo_read()
    fixing_daemon.wait_until(lambda: "Scheduled fix: 0 fixed" in fixing_daemon.log)
    fixing_daemon.wait_for_statuses({"blocking.jpg": "ok"})
    row = library.get_photo_row("blocking.jpg")
    assert (row["red_count"], row["fix_status"]) == (0, "none")
    assert os.listdir(library.photo_directory) == ["blocking.jpg"]


def test_kill_during_write_leaves_no_partial_copy_and_run_is_repeated(library):
    library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    library.schedule_overdue_fix()
    library.kill_at_next_copy()
    killed_daemon = library.start_daemon(is_blocking=False)
    wait_until(lambda: killed_daemon.process.poll() is not None, lambda: killed_daemon.log)
    assert [name for name in os.listdir(library.photo_directory) if not name.startswith(".")] == ["a.jpg"]

    daemon = library.start_daemon()
    daemon.wait_until(lambda: "Scheduled fix: 1 fixed" in daemon.log)
    assert sorted(os.listdir(library.photo_directory)) == ["a.fixed.jpg", "a.jpg"]


def test_full_disk_aborts_fix_and_daemon_keeps_indexing(library, namespace_command):
    output_directory = library.root_directory / "copies"
    output_directory.mkdir()
    library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    library.schedule_overdue_fix(f"output_dir = '{output_directory}'")
    mount_prefix = [
        *namespace_command,
        "sh",
        "-c",
        'mount -t tmpfs -o size=16k none "$0" && exec "$@"',
        output_directory,
    ]
    daemon = library.start_daemon(command=[*mount_prefix, *ALBUMD_COMMAND])
    daemon.wait_until(lambda: "The scheduled fix stopped" in daemon.log)
    assert "Free some space" in daemon.log
    assert os.listdir(f"/proc/{daemon.process.pid}/root{output_directory}") == []
    library.add_photo("b.jpg", pictures.make_faceless_image())
    daemon.wait_for_statuses({"a.jpg": "ok", "b.jpg": "ok"})

"""Fixes under process kills, full disks, concurrent processes and concurrent file changes."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from albumd.copies import disk
from albumd.copies.context import get_lock_index
from albumd.imaging.metadata.checksum import verify_copy
from albumd.library.daemon_state import get_last_scheduled_fix_time, record_scheduled_fix
from tests.support import pictures
from tests.support.copy_library import edit_file, edit_preserving_stat, make_red_eye_file, read_file_identity
from tests.support.harness import ALBUMD_COMMAND, TIMEOUT_SECONDS

KILL_ON_CALL_SCRIPT = """
import os, pkgutil, runpy, signal, sys
module, name = sys.argv.pop(1).split(":")
setattr(pkgutil.resolve_name(module), name, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
runpy.run_module("albumd", run_name="__main__")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a temporary file remains until the next run")
@pytest.mark.parametrize(
    ("kill_target", "is_rewrite"),
    [
        ("os:fsync", False),
        ("os:utime", True),
        ("albumd.copies.lifecycle:insert_copy", False),
        ("albumd.copies.lifecycle:insert_copy", True),
    ],
    ids=["writing", "written", "renamed", "replaced"],
)
def test_kill_leaves_no_partial_copy_and_next_run_completes(copy_library, kill_target, is_rewrite):
    if is_rewrite:
        copy_library.add_fixed_photo(picture=make_red_eye_file(1))
    photo = copy_library.add_photo("a.jpg", make_red_eye_file())
    copy_library.scan_photos()
    command = [sys.executable, "-c", KILL_ON_CALL_SCRIPT, kill_target, "fix", "--pending"]
    assert subprocess.run(command, env=copy_library.environment, timeout=TIMEOUT_SECONDS).returncode == -signal.SIGKILL
    assert all(
        verify_copy((copy_library.photo_directory / name).read_bytes()).is_intact
        for name in copy_library.list_disk_files() - {"a.jpg"}
    )
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert (copy_library.list_disk_files(), copy_library.list_indexed_files()) == ({"a.jpg", "a.fixed.jpg"}, {"a.jpg"})
    assert (copy_library.get_fix_state(photo)[0], copy_library.list_correction_methods(photo)) == (
        "fixed",
        ["pupil", "pupil"],
    )
    assert copy_library.undo_fix(photo).count_outcomes("removed") == 1
    assert photo.read_bytes() == make_red_eye_file()


@pytest.mark.parametrize(
    ("mount_options", "advice"),
    [("size=16k", "Free some space"), ("ro", "Make the folder writable")],
    ids=["full", "read-only"],
)
def test_unwritable_disk_fails_with_advice_and_is_retried(copy_library, namespace_command, mount_options, advice):
    (output_directory := copy_library.root_directory / "out").mkdir()
    copy_library.write_config(f"[fix]\noutput_dir = '{output_directory}'")
    photos = [copy_library.add_photo(f"{variant}.jpg", make_red_eye_file(variant)) for variant in range(2)]
    copy_library.scan_photos()
    script = f'mount -t tmpfs -o {mount_options} none "$0" && "$@" >&2; echo $?; ls -A "$0"'
    command = [*namespace_command, "sh", "-c", script, output_directory, *ALBUMD_COMMAND, "fix", "--pending"]
    result = subprocess.run(
        command, env=copy_library.environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert result.stdout == "1\n"
    assert advice in result.stderr
    assert all(
        copy_library.get_fix_state(photo)[0] == "failed" and advice in copy_library.get_fix_note(photo)
        for photo in photos
    )
    assert copy_library.fix_pending_photos().count_outcomes("fixed") == 2


def test_low_free_space_aborts_batch(copy_library, monkeypatch):
    copy_library.add_photo("a.jpg", make_red_eye_file())
    copy_library.scan_photos()
    usage = shutil.disk_usage(copy_library.photo_directory)._replace(total=2**40, free=disk.RESERVED_BYTES + 1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "Fixing stopped" in copy_library.fix_pending_photos().abort_reason
    assert copy_library.list_disk_files() == {"a.jpg"}


def make_failing_function(error_number):
    def raise_os_error(*_, **__):
        raise OSError(error_number, os.strerror(error_number))

    return raise_os_error


def test_share_without_links_or_exclusive_rename_gets_atomic_writes(copy_library, monkeypatch):
    monkeypatch.setattr(os, "link", make_failing_function(errno.EPERM))
    monkeypatch.setattr(disk, "_rename_exclusively", lambda *_: False)
    photo, copy = copy_library.add_fixed_photo()
    expected_identity = read_file_identity(copy)
    with pytest.raises(FileExistsError):
        disk.rename_no_replace(photo, copy)
    photo.write_bytes(make_red_eye_file(1))
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    monkeypatch.setattr(os, "fsync", make_failing_function(errno.EDQUOT))
    assert copy_library.fix_photo(photo).status == "failed"
    assert (read_file_identity(copy), copy_library.list_disk_files()) == (expected_identity, {"a.jpg", "a.fixed.jpg"})


def test_exception_in_one_photo_does_not_abort_batch(copy_library):
    for variant in range(3):
        copy_library.add_photo(f"{variant}.jpg", make_red_eye_file(variant))
    copy_library.scan_photos()
    copy_library.set_render_hook(lambda: 1 / 0)
    report = copy_library.fix_pending_photos()
    assert (report.count_outcomes("fixed"), report.count_outcomes("failed")) == (2, 1)
    assert copy_library.fix_pending_photos().count_outcomes("fixed") == 1


def test_photo_changed_during_fix_gets_no_stale_copy(copy_library):
    photo = copy_library.add_photo("a.jpg", make_red_eye_file())
    copy_library.set_render_hook(lambda: copy_library.add_photo("a.jpg", pictures.make_portrait()))
    assert copy_library.fix_photo(photo).status == "nothing"
    assert copy_library.list_disk_files() == {"a.jpg"}


def test_directory_removed_during_fix_is_not_recreated(copy_library):
    photo = copy_library.add_photo("2024/a.jpg", make_red_eye_file())
    copy_library.scan_photos()
    copy_library.set_render_hook(lambda: copy_library.photo_directory.rename(copy_library.root_directory / "away"))
    assert copy_library.fix_photo(photo).status == "waiting"
    assert not copy_library.photo_directory.exists()


@pytest.mark.parametrize("is_during_write", [False, True], ids=["during render", "during write"])
@pytest.mark.parametrize(
    "action", ["edit", "edit preserving stat", "delete original", "rename original to copy", "create foreign file"]
)
def test_user_change_during_fix_is_not_overwritten(copy_library, monkeypatch, action, is_during_write):
    photo, copy = copy_library.add_fixed_photo()
    if action == "create foreign file":
        copy.unlink()
    photo.write_bytes(make_red_eye_file(artist="someone"))
    user_contents = []

    def apply_user_action(*_):
        {
            "edit": lambda: edit_file(copy),
            "edit preserving stat": lambda: edit_preserving_stat(copy),
            "delete original": photo.unlink,
            "rename original to copy": lambda: photo.replace(copy),
            "create foreign file": lambda: copy.write_bytes(b"foreign file"),
        }[action]()
        user_contents.append(copy.read_bytes())

    if is_during_write:
        monkeypatch.setattr(disk, "copy_file_attributes", apply_user_action)
    else:
        copy_library.set_render_hook(apply_user_action)
    assert copy_library.fix_photo(photo).status in ("skipped", "waiting")
    assert user_contents == [copy.read_bytes()]
    assert copy_library.list_disk_files() - {"a.jpg"} == {"a.fixed.jpg"}


def test_daemon_skips_photo_locked_by_command(copy_library):
    copy_library.write_config(f'[fix]\nbacklog = true\nschedule = "0 {(datetime.now().hour + 12) % 24} * * *"')
    photo = copy_library.add_photo("a.jpg", make_red_eye_file())
    paths = (copy_library.photo_directory / f"b{number}.jpg" for number in count())
    other_photo = copy_library.add_photo(
        next(path for path in paths if get_lock_index(path) != get_lock_index(photo)), make_red_eye_file(1)
    )
    copy_library.scan_photos()
    daemons = []

    def run_daemon():
        daemons.append(copy_library.start_daemon())
        daemons[0].wait_until(lambda: copy_library.get_fix_state(other_photo)[0] == "fixed")
        assert "a.fixed.jpg" not in copy_library.list_disk_files()

    with copy_library.open_library() as library:
        record_scheduled_fix(library, previous_fix_time := datetime.now(UTC) - timedelta(days=7))
        copy_library.set_render_hook(run_daemon)
        assert copy_library.fix_photo(photo).status == "fixed"
        daemons[0].wait_until(lambda: get_last_scheduled_fix_time(library) > previous_fix_time)
    daemons[0].stop()
    assert "Scheduled fix: 1 fixed" in daemons[0].log
    assert copy_library.list_indexed_files() == {"a.jpg", other_photo.name}

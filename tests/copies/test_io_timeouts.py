"""A disk that hangs fails only the calls to it, and never counts as a deletion."""

import os
import threading
from contextlib import contextmanager

import pytest

from albumd.config import AppPaths, load_settings
from albumd.diagnostics.directories import check_output_directory
from albumd.filesystem.timeouts import IO_THREAD_NAME, io_runner
from albumd.library import actions
from tests.support.copy_library import make_red_eye_file


@pytest.fixture
def hang_directory(monkeypatch):
    """Block the named `os` functions below a directory. Each blocked call times out immediately."""

    @contextmanager
    def block_calls(directory, function_names=("stat", "lstat", "listdir", "scandir")):
        release_event, blocked_threads = threading.Event(), []

        def wrap_function(function):
            def call_or_block(path, *arguments, **options):
                if not isinstance(path, int) and os.fsdecode(path).startswith(str(directory)):
                    blocked_threads.append(threading.current_thread().name)
                    if blocked_threads[-1] == IO_THREAD_NAME:
                        io_runner.expire_pending_calls()
                        release_event.wait()
                return function(path, *arguments, **options)

            return call_or_block

        with monkeypatch.context() as patch:
            for name in function_names:
                patch.setattr(os, name, wrap_function(getattr(os, name)))
            try:
                yield
            finally:
                release_event.set()
        for future in io_runner._timed_out_calls.values():
            future.exception()
        assert set(blocked_threads) == {IO_THREAD_NAME}, "every call to the directory must have a timeout"

    return block_calls


@pytest.mark.parametrize("location", ["outside", "symlink", "watched"])
def test_hung_output_directory_does_not_block_scan_or_other_copies(copy_library, hang_directory, location):
    local_photo, local_copy = copy_library.add_fixed_photo("local.jpg", make_red_eye_file(3))
    output_directory = configured_path = (
        copy_library.photo_directory if location == "watched" else copy_library.root_directory
    ) / "share"
    output_directory.mkdir()
    if location == "symlink":
        (configured_path := copy_library.root_directory / "link").symlink_to(output_directory)
    copy_library.write_config(f"[fix]\noutput_dir = '{configured_path}'")
    (photo, _), (renamed_photo, _) = (
        copy_library.add_fixed_photo(),
        copy_library.add_fixed_photo("b.jpg", make_red_eye_file(1)),
    )
    renamed_photo = renamed_photo.rename(renamed_photo.with_name("c.jpg"))
    new_photo = copy_library.add_photo("new.jpg", make_red_eye_file(2))
    local_copy.write_bytes(b"edited")
    with hang_directory(output_directory):
        copy_library.scan_photos()
        assert copy_library.get_photo_row(new_photo)["status"] == "ok"
        assert "edited by another program" in copy_library.get_fix_note(local_photo)
        assert copy_library.fix_pending_photos().count_outcomes("fixed") == 0
        assert "not answering" in copy_library.get_fix_note(new_photo)
        if location != "symlink":  # the mock matches literal paths only
            assert [
                check.severity
                for check in check_output_directory(load_settings(AppPaths.from_directory(copy_library.home_directory)))
            ] == ["PROBLEM"]
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert [copy_library.get_fix_state(path)[0] for path in (photo, renamed_photo, new_photo)] == ["fixed"] * 3
    assert sorted(os.listdir(output_directory)) == ["a.fixed.jpg", "c.fixed.jpg", "new.fixed.jpg"]


@pytest.mark.parametrize("function_name", ["open", "utime", "chmod", "replace"])
def test_hang_during_write_fails_fix_and_leaves_no_temporary_file(copy_library, hang_directory, function_name):
    photo, copy = copy_library.add_fixed_photo()
    photo.write_bytes(make_red_eye_file(1))
    copy_library.scan_photos()
    with hang_directory(copy_library.photo_directory, [function_name]):
        assert copy_library.fix_pending_photos().count_outcomes("failed") == 1
    copy_library.fix_pending_photos()
    assert (copy_library.list_disk_files(), copy_library.get_fix_state(photo)[0]) == ({photo.name, copy.name}, "fixed")


def test_unlink_completing_after_timeout_is_not_recorded_as_deletion(copy_library, hang_directory):
    photo, copy = copy_library.add_fixed_photo()
    first_id, second_id = (row["id"] for row in copy_library.fetch_rows("SELECT id FROM red_eyes"))
    copy_library.call_with_library(actions.reject_red_eye, first_id)
    with hang_directory(copy_library.photo_directory, ["unlink"]):
        assert copy_library.call_with_library(actions.reject_red_eye, second_id).count_outcomes("failed") == 1
    copy_library.scan_photos()
    assert (copy.exists(), copy_library.get_fix_state(photo)[0]) == (False, "none")

import json
import socket
import subprocess

import pytest

from albumd.library.scan import scan_library
from albumd.library.watch_roots import add_watch_root
from albumd.web.link import is_valid_temporary_token
from benchmarks.page import find_free_port
from tests.support import pictures
from tests.support.harness import ALBUMD_COMMAND, TestLibrary, wait_until
from tests.support.instrumented_library import InstrumentedLibrary


@pytest.fixture
def library(tmp_path):
    with TestLibrary(tmp_path) as library:
        yield library


def test_scan_fix_undo_mark_export_and_remove_leave_original_unchanged(library, run_in_terminal):
    photo = library.add_photo("-red.jpg", pictures.make_red_eye_portrait())
    copy = library.photo_directory / "-red.fixed.jpg"
    original_bytes = photo.read_bytes()
    library.run_command("folders", "add", library.photo_directory)
    assert "Analysing" in run_in_terminal(library, "scan")

    assert "Would write up to 1 copy" in library.run_command("fix", "--pending", "--dry-run").stdout
    assert not copy.exists()
    assert library.run_command("fix", "--pending").stdout == f"Wrote {copy}: Face 1: 2 red eyes corrected.\n"
    assert "red eye corrected" in library.run_command("show", copy).stdout
    assert library.run_command("undo", photo).stdout == f"Removed {copy}\n"
    assert not copy.exists()

    (face,) = library.fetch_rows("SELECT id FROM faces")
    library.run_command("mark", face["id"], "closed")
    assert library.get_photo_row(photo)["closed_count"] == 1
    assert f"Created {photo}.xmp" in library.run_command("export", "xmp").stdout

    assert "its 1 photo" in library.run_command("folders", "remove", library.photo_directory).stdout
    assert (library.get_statuses(), photo.read_bytes()) == ({}, original_bytes)


def test_status_and_review_print_url_of_running_daemon(library, tmp_path):
    library.write_config(f'[web]\nport = {find_free_port()}\n[fix]\nschedule = "0 3 1 1 *"')
    daemon = library.start_daemon()

    def get_status():
        return json.loads(library.run_command("status", "--json").stdout)

    link = daemon.wait_until(lambda: get_status()["review_url"])
    (browser := tmp_path / "browser").write_text('#!/bin/sh\necho "$1" > "$0.opened"')
    browser.chmod(0o755)
    library.environment["BROWSER"] = str(browser)
    assert library.run_command("review").stdout == f"{link}\n"
    browser_token, token = (
        url.partition("token=")[2].strip() for url in ((tmp_path / "browser.opened").read_text(), link)
    )
    assert browser_token != token and is_valid_temporary_token(browser_token, token)
    running_status = get_status()
    assert (running_status["daemon_pid"], running_status["next_fix"][4:16]) == (daemon.process.pid, "-01-01T03:00")
    assert [root["path"] for root in running_status["folders"]] == [str(library.photo_directory)]
    daemon.stop()
    stopped_status = get_status()
    assert (stopped_status["daemon_running"], stopped_status["review_url"]) == (False, None)


def test_changed_settings_are_reported_until_daemon_stops(library):
    library.write_config('[fix]\nschedule = "0 3 1 1 *"')
    daemon = library.start_daemon()
    assert "restart" not in library.run_command("status").stdout
    library.write_config('[fix]\nschedule = ""')
    status = library.run_command("status").stdout
    assert "restart it" in status and "-01-01 03:00" in status
    assert "changed since the daemon started" in library.run_command("doctor").stdout
    daemon.stop()
    status = library.run_command("status").stdout
    assert "restart" not in status and "on request only" in status


@pytest.mark.parametrize(("arguments", "stage"), [(["scan"], "Analysing"), (["fix", "--pending"], "Fixing")])
def test_sigint_prints_message_and_leaves_no_partial_file(tmp_path, run_in_terminal, arguments, stage):
    with InstrumentedLibrary(tmp_path) as library:
        library.add_photo("blocking.jpg", pictures.make_red_eye_portrait())
        with library.open_library() as session:
            add_watch_root(session, library.photo_directory)
            if stage == "Fixing":
                scan_library(session)
        output = run_in_terminal(library, *arguments, interrupt_marker=stage)
    assert "Stopped." in output and "kept" in output and "Traceback" not in output
    assert [file.name for file in library.photo_directory.iterdir()] == ["blocking.jpg"]


def test_removed_nested_watch_root_stays_indexed(library):
    nested_directory = library.add_photo("inner/red.jpg", pictures.make_red_eye_portrait()).parent
    library.run_command("folders", "add", library.photo_directory)
    assert f"albumd fix --pending {nested_directory} " in library.run_command("scan", nested_directory).stderr
    output = library.run_command("folders", "remove", nested_directory).stdout
    assert f"still watched, as a part of {library.photo_directory}." in output
    assert library.get_statuses() == {"inner/red.jpg": "ok"}
    hidden_photo = library.add_photo(".hidden.jpg")
    assert "hidden and excluded" in library.run_command("show", hidden_photo, expected_exit_code=1).stderr


def test_review_serves_page_until_sigterm(library):
    library.write_config(f"[web]\nport = {(port := find_free_port())}")
    command = [*ALBUMD_COMMAND, "review", "--no-browser"]
    with subprocess.Popen(command, env=library.environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith(f"http://127.0.0.1:{port}/?token=")
            socket.create_connection(("127.0.0.1", port)).close()
        finally:
            process.terminate()
    assert process.returncode == 0


def test_startup_error_is_written_to_log_file(library, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "config.toml").write_text("[fix]\nshedule = ''")
    library.run_command("run", "--home", tmp_path / "other", "--log", tmp_path / "new" / "log", expected_exit_code=2)
    assert "shedule is not a setting" in (tmp_path / "new" / "log").read_text()


def test_journal_stream_lines_have_priority_prefix(library, tmp_path):
    journal = tmp_path / "journal"
    with journal.open("wb") as stream:
        environment = library.environment | {"JOURNAL_STREAM": f"{journal.stat().st_dev}:{journal.stat().st_ino}"}
        with subprocess.Popen([*ALBUMD_COMMAND, "run"], env=environment, stderr=stream) as daemon:
            try:
                wait_until(lambda: "\n" in journal.read_text())
            finally:
                daemon.terminate()
    assert journal.read_text().startswith("<4>There is no folder")

"""Temporary library driven by real commands, and a real daemon process.

with TestLibrary(tmp_path, '[fix]\\nclosed_eyes = "off"') as library:
    photo = library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    library.scan_photos()
    assert library.get_photo_row(photo)["red_count"] == 2
"""

import os
import signal
import sqlite3
import subprocess
import sys
import time
import tomllib
from contextlib import closing, suppress
from json import dumps
from pathlib import Path

import psutil

from albumd.config import AppPaths
from albumd.library.session import Library
from tests.support import pictures

ALBUMD_COMMAND = [sys.executable, "-m", "albumd"]
# Only a failing test reaches this timeout, so it can allow for a heavily loaded machine.
TIMEOUT_SECONDS = 180
COMMAND_TIMEOUT_SECONDS = 900
DEFAULT_TEST_CONFIG = {
    "index": {"workers": 1},
    "watch": {"settle_seconds": 0.2},
    "fix": {"schedule": ""},
    "web": {"port": 0},
}


def wait_until(condition, describe_failure=lambda: ""):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Condition not met after {TIMEOUT_SECONDS} s. {describe_failure()}"
        time.sleep(0.1)
    return value


def assert_clean_stderr(stderr):
    assert "Traceback" not in stderr, stderr
    assert "TensorFlow Lite" not in stderr, stderr  # LiteRT's start-up banner.


class TestLibrary:
    """Library under `root`, with photos in `photo_directory` and ALBUMD_HOME at `home_directory`."""

    __test__ = False

    def __init__(self, root, config=""):
        self.root_directory = Path(root).resolve()
        self.home_directory, self.photo_directory = self.root_directory / "home", self.root_directory / "photos"
        self.home_directory.mkdir(parents=True)
        self.photo_directory.mkdir()
        # Without cached bytecode, each command and worker would compile albumd again.
        self.environment = {**os.environ, "ALBUMD_HOME": str(self.home_directory), "PYTHONDONTWRITEBYTECODE": ""}
        self._daemons = []
        self.write_config(config)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self._daemons:
            daemon.kill()

    def write_config(self, config):
        """Write config.toml: the TOML text `config` merged over DEFAULT_TEST_CONFIG."""
        overrides = tomllib.loads(config)
        lines = [f"folders = {dumps(overrides.pop('folders', []))}"]
        for section in sorted(DEFAULT_TEST_CONFIG.keys() | overrides.keys()):
            values = DEFAULT_TEST_CONFIG.get(section, {}) | overrides.get(section, {})
            lines += [f"[{section}]", *(f"{key} = {dumps(value)}" for key, value in values.items())]
        (self.home_directory / "config.toml").write_text("\n".join(lines))

    def add_photo(self, name, picture=None, **options):
        """Write `picture` (bytes, or pixels to encode; the portrait by default), and return the path."""
        path = self.photo_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(picture, bytes):
            picture = pictures.encode_pixels(pictures.make_portrait() if picture is None else picture, **options)
        path.write_bytes(picture)
        return path

    def run_command(self, *arguments, expected_exit_code=0):
        """Run a command, and assert its exit code unless `expected_exit_code` is None."""
        command = [*ALBUMD_COMMAND, *map(str, arguments)]
        result = subprocess.run(
            command,
            env=self.environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
        assert_clean_stderr(result.stderr)
        assert expected_exit_code in (None, result.returncode), result.stderr
        return result

    def scan_photos(self):
        return self.run_command("scan", self.photo_directory)

    def open_library(self):
        """Open the library in this process, which is faster than commands because workers are reused."""
        return Library.open(AppPaths.from_directory(self.home_directory))

    def fetch_rows(self, sql, *values):
        uri = f"{(self.home_directory / 'albumd.db').as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=60)) as connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(sql, values)]

    def get_photo_row(self, path):
        """Return the row of the view `photos` for `path`, or None."""
        rows = self.fetch_rows("SELECT * FROM photos WHERE path_bytes = ?", os.fsencode(self.photo_directory / path))
        return rows[0] if rows else None

    def get_statuses(self):
        """Return each photo's status, keyed by its path relative to `photo_directory`."""
        rows = self.fetch_rows("SELECT path_bytes, status FROM photos")
        return {os.path.relpath(os.fsdecode(row["path_bytes"]), self.photo_directory): row["status"] for row in rows}

    def start_daemon(self, *arguments, is_blocking=True, command=ALBUMD_COMMAND):
        """Start `albumd run` with `arguments`, or on `photo_directory`. If `is_blocking`, wait for its first scan."""
        previous_scan_time = self._get_last_scan_time()
        daemon = DaemonProcess(
            self, [*command, "run", *map(str, arguments or [self.photo_directory])], len(self._daemons)
        )
        self._daemons.append(daemon)
        if is_blocking:
            daemon.wait_until(lambda: self._get_last_scan_time() > previous_scan_time)
        return daemon

    def _get_last_scan_time(self):
        with suppress(sqlite3.OperationalError):  # The index does not exist yet.
            return self.fetch_rows("SELECT coalesce(max(scanned_at), '') AS at FROM watch_roots")[0]["at"]
        return ""


class DaemonProcess:
    """Running daemon whose output is captured in a log file."""

    def __init__(self, library, command, index):
        self._library = library
        self._log_path = library.root_directory / f"daemon-{index}.log"
        with self._log_path.open("wb") as log_file:
            self.process = psutil.Popen(command, env=library.environment, stdout=log_file, stderr=log_file)

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def list_workers(self):
        return self.process.children(recursive=True)

    def wait_until(self, condition):
        """Poll `condition` until it is truthy. Fail immediately, with the log, if the daemon exits."""

        def check_condition():
            assert self.process.poll() is None, f"The daemon exited. {self.log}"
            return condition()

        return wait_until(check_condition, lambda: f"{self._library.get_statuses()}\n{self.log}")

    def wait_for_statuses(self, expected):
        self.wait_until(lambda: self._library.get_statuses() == expected)

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        assert self.process.wait(TIMEOUT_SECONDS) == 0, self.log
        assert_clean_stderr(self.log)

    def kill(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()

"""The daemon's state as other processes see it: its process id, its settings and its schedule."""

import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from filelock import FileLock, Timeout

from albumd.config import AppPaths
from albumd.db.database import PRIVATE_FILE_MODE
from albumd.db.queries.app_state import get_app_state, set_app_state
from albumd.db.serialisation import format_timestamp
from albumd.errors import AlbumdError
from albumd.library.cron import get_next_cron_time
from albumd.library.session import Library

# `get_daemon_pid` holds the lock briefly, and a starting daemon must not mistake that for another daemon.
LOCK_TIMEOUT_SECONDS = 0.5
PROBE_TIMEOUT_SECONDS = 0.02


def get_daemon_pid(app_paths: AppPaths) -> int | None:
    """Return the id of the daemon that runs on this index, or None. A pid file without a held lock is stale."""
    with suppress(OSError, ValueError):
        pid = int((app_paths.data_directory / "daemon.pid").read_text())
        try:
            with _create_lock(app_paths).acquire(PROBE_TIMEOUT_SECONDS, poll_interval=PROBE_TIMEOUT_SECONDS / 4):
                return None
        except Timeout:
            return pid
    return None


@contextmanager
def acquire_daemon_lock(app_paths: AppPaths) -> Generator[None]:
    """Hold the daemon lock and the pid file. Raise AlbumdError, with its process id, if another daemon runs."""
    lock, pid_path = _create_lock(app_paths), app_paths.data_directory / "daemon.pid"
    try:
        lock.acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except Timeout:
        raise AlbumdError(f"albumd is already running on this index, as process {get_daemon_pid(app_paths)}.") from None
    try:
        pid_path.write_text(str(os.getpid()))
        yield
    finally:
        pid_path.unlink(missing_ok=True)
        lock.release()


def record_daemon_settings(library: Library) -> None:
    """Store the settings with which the daemon started."""
    with library.db.begin_write() as connection:
        set_app_state(connection, "daemon_settings", repr(library.settings))
        set_app_state(connection, "daemon_schedule", library.settings.fix.schedule)


def is_restart_required(library: Library) -> bool:
    """Return whether a daemon runs, and the settings have changed since it read them."""
    return _get_running_daemon_state(library, "daemon_settings") not in (None, repr(library.settings))


def get_last_scheduled_fix_time(library: Library) -> datetime | None:
    """Return the time of the last scheduled fix that finished, or None."""
    return _get_stored_time(library, "scheduled_fix_at")


def get_next_scheduled_fix_time(library: Library) -> datetime | None:
    """Return the next scheduled time, or None without a schedule. A running daemon keeps its initial schedule."""
    schedule = _get_running_daemon_state(library, "daemon_schedule")
    return get_next_cron_time(library.settings.fix.schedule if schedule is None else schedule, datetime.now(UTC))


def get_schedule_checkpoint(library: Library) -> datetime:
    """Return the time before which no run is due: the last finished run, or the schedule's first start."""
    if checkpoint := get_last_scheduled_fix_time(library) or _get_stored_time(library, "schedule_started_at"):
        return checkpoint
    with library.db.begin_write() as connection:
        set_app_state(connection, "schedule_started_at", format_timestamp())
    return datetime.now(UTC)


def record_scheduled_fix(library: Library, run_time: datetime) -> None:
    """Store `run_time` as the time of the last scheduled fix."""
    with library.db.begin_write() as connection:
        set_app_state(connection, "scheduled_fix_at", format_timestamp(run_time))


def _get_running_daemon_state(library: Library, key: str) -> str | None:
    with library.db.begin_read() as connection:
        return get_app_state(connection, key) if get_daemon_pid(library.app_paths) else None


def _get_stored_time(library: Library, key: str) -> datetime | None:
    """Return the time stored under `key`. A future time came from a wrong clock, and is ignored."""
    with library.db.begin_read() as connection:
        timestamp = get_app_state(connection, key)
    return datetime.fromisoformat(timestamp).astimezone() if timestamp and timestamp <= format_timestamp() else None


def _create_lock(app_paths: AppPaths) -> FileLock:
    return FileLock(app_paths.data_directory / "daemon.lock", mode=PRIVATE_FILE_MODE)

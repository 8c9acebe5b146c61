"""The dependencies of a fix, and the locks that synchronise commands, the daemon and their threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote_from_bytes, unquote_to_bytes

import xxhash
from filelock import FileLock

from albumd.config import AppPaths, Settings
from albumd.copies.disk import remove_temporary_file
from albumd.copies.naming import OutputLayout
from albumd.db.database import Database
from albumd.db.queries.app_state import get_app_state, set_app_state
from albumd.db.queries.watch_roots import list_root_paths
from albumd.filesystem.paths import list_mounts, resolve_path
from albumd.filesystem.timeouts import IoTimeoutError, io_runner
from albumd.workers.pool import WorkerPool

# Photos share this many lock files, so no lock file ever has to be deleted.
PHOTO_LOCK_COUNT = 256
POLL_INTERVAL_SECONDS = 0.005


def get_lock_index(original_path: Path) -> int:
    """Return the index of the lock file that guards `original_path`."""
    return xxhash.xxh32_intdigest(os.fsencode(original_path)) % PHOTO_LOCK_COUNT


class CopyLocks:
    """Inter-process file locks. The operating system releases the locks of a killed process."""

    def __init__(self, data_directory: Path) -> None:
        self._directory = data_directory / "locks"
        self.journal_path = self._directory / "draft"

    @contextmanager
    def acquire_photo_lock(self, original_path: Path) -> Iterator[None]:
        """Lock a photo from planning until its copy is written.

        Hold at most one photo lock, and acquire it before the copies lock.
        """
        with self._create_lock(f"photo-{get_lock_index(original_path)}"):
            yield

    @contextmanager
    def acquire_copies_lock(self) -> Iterator[None]:
        """Lock all copies while a file and its row change together, and remove a killed process's temporary files."""
        with self._create_lock("copies"):
            remove_temporary_file(self.journal_path)
            yield

    def _create_lock(self, name: str) -> FileLock:
        self._directory.mkdir(mode=0o700, exist_ok=True)
        return FileLock(self._directory / f"{name}.lock", mode=0o600, poll_interval=POLL_INTERVAL_SECONDS)


@dataclass(frozen=True)
class FixContext:
    """The settings, index, workers, locks and paths that a fix uses."""

    settings: Settings
    db: Database
    workers: WorkerPool
    locks: CopyLocks
    layout: OutputLayout
    backup_directory: Path
    run_id: int | None = None
    """The run in which outcomes and new corrections are recorded."""

    @classmethod
    def from_settings(cls, app_paths: AppPaths, settings: Settings, db: Database, workers: WorkerPool) -> Self:
        """Build a context, and register its watch roots and output directory for I/O timeouts."""
        with db.begin_read() as connection:
            root_paths = {Path(os.fsdecode(path)) for path in list_root_paths(connection)}
        output_directory = settings.fix.output_dir and _resolve_output_directory(db, settings.fix.output_dir)
        io_runner.volume_paths |= {
            *list_mounts(),
            *(os.fsencode(root) for root in (*root_paths, output_directory) if root),
        }
        layout = OutputLayout(sorted(root_paths), output_directory)
        return cls(
            settings, db, workers, CopyLocks(app_paths.data_directory), layout, app_paths.data_directory / "replaced"
        )


def _resolve_output_directory(db: Database, configured_path: Path) -> Path:
    """Return the real path of `configured_path`, or the last resolved path if its disk times out."""
    state_key = f"real_path {quote_from_bytes(os.fsencode(configured_path))}"
    with db.begin_read() as connection:
        previous_path = unquote_to_bytes(get_app_state(connection, state_key) or "") or os.fsencode(configured_path)
    try:
        resolved_path = io_runner.run_with_timeout(previous_path, lambda: resolve_path(configured_path))
    except IoTimeoutError:
        resolved_path = previous_path
    if resolved_path != previous_path:
        with db.begin_write() as connection:
            set_app_state(connection, state_key, quote_from_bytes(resolved_path))
    return Path(os.fsdecode(resolved_path))

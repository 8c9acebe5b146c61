"""Checks of the index's integrity, permissions and disk."""

import shutil
import stat
import sys
from collections.abc import Iterator

from rich.filesize import decimal

from albumd.config import AppPaths
from albumd.db.database import CorruptIndexError
from albumd.db.migrate import NewerIndexError, list_backups
from albumd.diagnostics.result import CheckResult
from albumd.errors import AlbumdError
from albumd.filesystem.paths import is_on_network, resolve_path
from albumd.library.session import Library

# Space for the write-ahead log, and for the pre-upgrade backup of a large index.
MIN_FREE_BYTES = 500_000_000


def check_index(library: Library) -> CheckResult:
    """Check every page of the index, including those that no query has read. Raise CorruptIndexError on failure."""
    index_path = library.app_paths.database_path
    library.db.check_integrity()
    return CheckResult("ok", "index", f"{index_path} is intact ({decimal(index_path.stat().st_size)})")


def diagnose_index_error(app_paths: AppPaths, error: AlbumdError) -> CheckResult:
    """Return a result with the recovery steps for `error`, which was raised while using the index."""
    index_path, directory = app_paths.database_path, app_paths.data_directory
    backup_path = next(iter(list_backups(index_path)), None)
    if isinstance(error, CorruptIndexError):
        steps: tuple[str, ...] = (
            "No photo or copy is harmed. Stop the daemon, then run `albumd doctor --rebuild` and `albumd scan`.",
            "That keeps the damaged file, and brings back your folders and all your decisions.",
        )
        if backup_path:
            steps += (
                f"Or move albumd.db, albumd.db-wal and albumd.db-shm away, and copy {backup_path} to {index_path}.",
            )
        return CheckResult("PROBLEM", "index", str(error).partition(" `albumd doctor`")[0], steps)
    if isinstance(error, NewerIndexError):
        steps = (f"Or go back to its backup, {backup_path}, and lose what you decided since.",) if backup_path else ()
    else:
        steps = (f"Check that {directory} is yours, can be written to, and is on a disk with free space.",)
    return CheckResult("PROBLEM", "index", str(error), steps)


def check_data_directory(app_paths: AppPaths) -> Iterator[CheckResult]:
    """Check that the data directory is private, local and has enough free space."""
    directory = app_paths.data_directory
    if not directory.is_dir():
        return
    if sys.platform != "win32" and directory.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield CheckResult(
            "warning", "index", f"Other users can look into {directory}", ("As its owner: chmod 700 on it.",)
        )
    if is_on_network(resolve_path(directory)):
        steps = ("Stop the daemon, move the folder to a local disk, and set ALBUMD_HOME.",)
        yield CheckResult("warning", "index", f"{directory} is on a network share, where SQLite can damage it", steps)
    if (free_bytes := shutil.disk_usage(directory).free) < MIN_FREE_BYTES:
        steps = ("Free some space, or move the folder and set ALBUMD_HOME.",)
        yield CheckResult("warning", "index", f"Only {decimal(free_bytes)} is free on the disk of {directory}", steps)
    yield CheckResult("ok", "previews", str(app_paths.cache_directory))

"""Checks that watch roots are readable and watchable, and that copies can be written."""

import os
from collections.abc import Iterator
from pathlib import Path

from albumd.config import Settings
from albumd.db.queries.watch_roots import WatchRoot
from albumd.diagnostics.result import CheckResult
from albumd.filesystem.timeouts import IoTimeoutError, io_runner
from albumd.library.session import Library
from albumd.library.watch_roots import count_watched_directories, describe_offline_directories, list_watch_roots

WATCH_LIMIT_PATH = Path("/proc/sys/fs/inotify/max_user_watches")
# The limit is per user, and sync clients and editors also use many watches.
MAX_WATCH_FRACTION = 0.8
RECOMMENDED_WATCH_LIMIT = 524_288
RECONNECT_HINT = (
    "Connect or mount it. Nothing is forgotten meanwhile; if it is gone for good, use `albumd folders remove`."
)


def check_watch_roots(library: Library) -> Iterator[CheckResult]:
    """Check each watch root, and report offline directories below the roots."""
    roots = list_watch_roots(library)
    if not roots:
        yield CheckResult("warning", "folders", "There are none yet", ("Start with: albumd scan ~/Pictures",))
    for root in roots:
        yield from _check_watch_root(root, library.settings)
    for path, reason in describe_offline_directories(library):
        if Path(path) not in [root.path for root in roots]:
            yield CheckResult("PROBLEM", "folders", f"{path} is offline: {reason}", (RECONNECT_HINT,))


def _check_watch_root(root: WatchRoot, settings: Settings) -> Iterator[CheckResult]:
    path = root.path
    try:
        is_empty = io_runner.run_with_timeout(os.fsencode(path), lambda: _is_empty(path))
    except OSError as error:
        hint = "Let albumd's user read it." if isinstance(error, PermissionError) else RECONNECT_HINT
        yield CheckResult("PROBLEM", "folders", f"{path} is offline: {error.strerror}", (hint,))
        return
    if is_empty and root.photo_count:
        yield CheckResult("PROBLEM", "folders", f"{path} is offline: it is suddenly empty", (RECONNECT_HINT,))
    elif root.offline_reason:
        message = f"{path} was offline when last scanned: {root.offline_reason}"
        yield CheckResult("warning", "folders", message, ("If it is back, `albumd scan` brings its photos back.",))
    else:
        yield CheckResult("ok", "folders", f"{path} (photos: {root.photo_count:,})")
    if not settings.fix.output_dir and not os.access(path, os.W_OK):
        message = f"{path} is read-only, so no copy can be written beside its photos"
        yield CheckResult("warning", "copies", message, ("Set [fix] output_dir to a folder that can be written to.",))
    if root.rescan_reason:
        message = f"Changes in {path} are found by the rescan: {root.rescan_reason}"
        yield CheckResult("warning", "watching", message, ("To find them sooner, lower [watch] rescan_minutes.",))


def _is_empty(directory: Path) -> bool:
    with os.scandir(directory) as entries:
        return next(entries, None) is None


def check_output_directory(settings: Settings) -> Iterator[CheckResult]:
    """Check that `[fix] output_dir`, if set, is writable or can be created."""
    if not (directory := settings.fix.output_dir):
        return
    try:
        ancestor = io_runner.run_with_timeout(
            os.fsencode(directory), lambda: next(filter(os.path.exists, (directory, *directory.parents)), directory)
        )
    except IoTimeoutError as error:
        yield CheckResult("PROBLEM", "copies", f"[fix] output_dir {error}", ("Reconnect or remount its disk.",))
        return
    if ancestor.is_dir() and os.access(ancestor, os.W_OK):
        yield CheckResult("ok", "copies", f"They go to {directory}")
    else:
        steps = (f"Let albumd's user write to {ancestor}, or choose another folder.",)
        yield CheckResult("PROBLEM", "copies", f"[fix] output_dir {directory} cannot be written to", steps)


def check_watch_limit(library: Library, limit_path: Path = WATCH_LIMIT_PATH) -> Iterator[CheckResult]:
    """Compare the number of watched directories with the inotify limit. Only Linux has that limit."""
    if not limit_path.exists():
        return
    watch_count, watch_limit = count_watched_directories(library), int(limit_path.read_text())
    message = f"inotify watches: {watch_count:,} needed, {watch_limit:,} allowed"
    if watch_count <= MAX_WATCH_FRACTION * watch_limit:
        yield CheckResult("ok", "watching", message)
        return
    setting = f"fs.inotify.max_user_watches={max(RECOMMENDED_WATCH_LIMIT, 2 * watch_count)}"
    steps = (
        "Past the limit, changes are found only by the rescan. Raise it, then restart the daemon:",
        f"echo {setting} | sudo tee /etc/sysctl.d/90-albumd.conf && sudo sysctl --system",
    )
    yield CheckResult("warning", "watching", message, steps)

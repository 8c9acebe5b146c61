"""Scheduling of directory scans: after file system events, periodically, and to retry offline directories."""

import errno
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable

from albumd.daemon.sync_loop import SyncLoop
from albumd.db.queries.watch_roots import list_directory_paths
from albumd.filesystem.paths import (
    find_containing_directory,
    find_volume_path,
    format_path,
    is_on_network,
    is_within,
    list_mounts,
)
from albumd.filesystem.timeouts import IoTimeoutError, io_runner
from albumd.indexer.reconcile import ReconcileStats
from albumd.indexer.watcher import ChangedPaths, create_watcher
from albumd.library.indexing import begin_reconciliation
from albumd.library.session import Library
from albumd.library.watch_roots import get_offline_directories, list_watch_root_paths, set_rescan_reason

log = logging.getLogger(__name__)

# Interval for polling the index for watch roots and the system for mounts. Neither spins up a photo disk.
POLL_INTERVAL_SECONDS = 1.0
# Events arrive in bursts, and both events of a move should be handled together.
DEBOUNCE_SECONDS = 0.2
# An upload into a directory of 20,000 photos would cause continuous listing, so back off in proportion to CPU time.
BACKOFF_PER_CPU_SECOND, MAX_BACKOFF_SECONDS = 3, 5.0
# Each path costs several queries. Above this count, the containing directories are synced instead.
MAX_INDIVIDUAL_SYNC_PATHS = 100
# Not 0, which would be recent on a machine whose clock has reset to 1970.
NEVER_TIMESTAMP = -math.inf
LOCAL_RESCAN_MINUTES, NETWORK_RESCAN_MINUTES = 24 * 60, 60
# An offline directory is retried after a tenth of its time offline, clamped to this range.
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 1.0, 60.0

NETWORK_SHARE_REASON = "it is on a network share, which sends no events for changes made elsewhere"
WATCH_LIMIT_REASON = "the system has no inotify watches left (fs.inotify.max_user_watches)"


class ShutdownRequestedError(Exception):
    """Exception that aborts a directory walk or an analysis at shutdown."""


class WatchLoop:
    """Loop that reconciles the index with the file system, and calls `on_reconciled` after events and rescans."""

    def __init__(
        self, library: Library, stop_event: threading.Event, sync_loop: SyncLoop, on_reconciled: Callable[[], None]
    ) -> None:
        self._sync_loop = sync_loop
        self.initial_scan_event = threading.Event()
        self._library = library
        self._stop_event = stop_event
        self._on_reconciled = on_reconciled
        self._changed_paths = ChangedPaths()
        self._watcher = create_watcher(self._changed_paths)
        # Timestamps use the wall clock, because the monotonic clock stops during system suspend.
        self._rescanned_at: dict[bytes, float] = {}
        self._rescan_reasons: dict[bytes, str | None] = {}
        self._offline_times: dict[bytes, tuple[float, float]] = {}  # (offline since, last retry)
        self._mounts = list_mounts()

    def run_iteration(self) -> None:
        """Handle events, retries and due rescans, then wait up to POLL_INTERVAL_SECONDS for new events."""
        try:
            self._refresh_watch_roots()
            self._refresh_mounts()
            cpu_start_time = time.thread_time()
            self._handle_events()
            backoff_deadline = time.monotonic() + min(
                BACKOFF_PER_CPU_SECOND * (time.thread_time() - cpu_start_time), MAX_BACKOFF_SECONDS
            )
            self._retry_offline_directories()
            self._rescan_roots([root for root in self._rescanned_at if self._is_rescan_due(root)])
        except Exception:
            self._changed_paths.mark_events_lost()  # Some drained events may not have been handled.
            raise
        self.initial_scan_event.set()
        if self._changed_paths.change_event.wait(POLL_INTERVAL_SECONDS):
            self._stop_event.wait(max(DEBOUNCE_SECONDS, backoff_deadline - time.monotonic()))

    def wake_up(self) -> None:
        """End the current wait for events."""
        self._changed_paths.change_event.set()

    def close(self) -> None:
        """Close the file system watcher."""
        self._watcher.close()

    def _refresh_watch_roots(self) -> None:
        roots = list_watch_root_paths(self._library)
        removed_roots = self._rescanned_at.keys() - roots
        for root in roots:
            if root not in self._rescanned_at:
                log.info("Watching %s", format_path(root))
        self._rescanned_at = {root: self._rescanned_at.get(root, NEVER_TIMESTAMP) for root in roots}
        for root in removed_roots:
            log.info("No longer watching %s", format_path(root))
            self._schedule_rescan(root)
        if removed_roots:
            self._drop_stale_watches()

    def _refresh_mounts(self) -> None:
        """Schedule rescans for changed mount points, because mounting and unmounting generate no events."""
        if sys.platform != "win32":  # On Windows, listing the drives would spin them up.
            previous_mounts, self._mounts = self._mounts, list_mounts()
            autofs_points = [
                mount_point for mount_point, filesystem_type in self._mounts.items() if filesystem_type == "autofs"
            ]
            for mount_point in previous_mounts.keys() ^ self._mounts.keys():
                if os.path.dirname(mount_point) not in autofs_points:  # A scan would trigger the automount again.
                    self._schedule_rescan(mount_point)

    def _handle_events(self) -> None:
        paths, has_lost_events = self._changed_paths.drain_paths()
        if has_lost_events:
            log.warning("Some events were lost, so every folder is rescanned")
            self._rescanned_at = dict.fromkeys(self._rescanned_at, NEVER_TIMESTAMP)
        elif paths:
            trees = {path for path, is_directory in paths.items() if is_directory}
            parents = {os.path.dirname(path) for path in paths.keys() - trees}
            with begin_reconciliation(self._library, self._enter_directory) as reconciler:
                for directory in sorted(trees):
                    reconciler.reconcile_directory(directory, is_recursive=True)
                for directory in sorted(parents):
                    reconciler.reconcile_directory(directory)
            self._sync_loop.request_sync(paths if len(paths) <= MAX_INDIVIDUAL_SYNC_PATHS else trees | parents)
            if trees:
                self._drop_stale_watches()
            self._on_reconciled()

    def _retry_offline_directories(self) -> None:
        now = time.time()
        previous_times = self._offline_times
        self._offline_times = {
            path: previous_times.get(path, (now, now))
            for path in get_offline_directories(self._library)
            if find_containing_directory(path, self._rescanned_at)
        }
        for path, (offline_at, retried_at) in self._offline_times.items():
            if abs(now - retried_at) >= min(max((now - offline_at) / 10, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS):
                self._offline_times[path] = (offline_at, now)
                # Without this check, the parent directory would be listed, which keeps its disk spinning.
                if io_runner.is_directory(self._find_volume(path), path):
                    with begin_reconciliation(self._library, self._enter_directory) as reconciler:
                        reconciler.reconcile_directory(path, is_recursive=True)
        # Rescan directories that this daemon or a command found online, to update watches, copies and failures.
        for path in previous_times.keys() - get_offline_directories(self._library).keys():
            self._offline_times.pop(path, None)
            self._schedule_rescan(path)

    def _schedule_rescan(self, path: bytes) -> None:
        """Mark the watch root that contains `path`, and those inside `path`, as due for a rescan."""
        containing_root = find_containing_directory(path, self._rescanned_at)
        for root in self._rescanned_at:
            if root == containing_root or is_within(root, path):
                self._rescanned_at[root] = NEVER_TIMESTAMP

    def _is_rescan_due(self, root: bytes) -> bool:
        default_minutes = NETWORK_RESCAN_MINUTES if self._rescan_reasons.get(root) else LOCAL_RESCAN_MINUTES
        interval_minutes = self._library.settings.watch.rescan_minutes or default_minutes
        return abs(time.time() - self._rescanned_at[root]) >= 60 * interval_minutes

    def _rescan_roots(self, roots: list[bytes]) -> None:
        if not roots:
            return
        previous_reasons = dict(self._rescan_reasons)
        with begin_reconciliation(self._library, self._enter_directory) as reconciler:
            for root in roots:
                self._rescan_reasons[root] = NETWORK_SHARE_REASON if is_on_network(root) else None
                self._try_add_watch(self._watcher.watch_tree, root)
                reconciler.reconcile_watch_root(root)
                self._rescanned_at[root] = time.time()
                self._record_rescan_reason(root, previous_reasons.get(root))
        self._sync_loop.request_sync(roots)
        self._drop_stale_watches()
        self._on_reconciled()

    def _enter_directory(self, directory: bytes, _: ReconcileStats) -> None:
        if self._stop_event.is_set():
            raise ShutdownRequestedError
        self._try_add_watch(self._watcher.watch_directory, directory)

    def _try_add_watch(self, add_watch: Callable[[bytes], None], path: bytes) -> None:
        try:
            io_runner.run_with_timeout(self._find_volume(path), lambda: add_watch(path))
        except IoTimeoutError:
            pass  # The subsequent listing times out too, and reports it.
        except OSError as error:
            reason = WATCH_LIMIT_REASON if error.errno == errno.ENOSPC else f"it cannot be watched ({error.strerror})"
            root = find_containing_directory(path, self._rescanned_at)
            if root and not self._rescan_reasons.get(root):
                self._rescan_reasons[root] = reason
                set_rescan_reason(self._library, root, reason)

    def _find_volume(self, path: bytes) -> bytes:
        return find_volume_path(path, {*self._rescanned_at, *self._mounts, *io_runner.volume_paths})

    def _record_rescan_reason(self, root: bytes, previous_reason: str | None) -> None:
        reason = self._rescan_reasons[root]
        set_rescan_reason(self._library, root, reason)
        if reason and reason != previous_reason:
            log.warning("Changes in %s are found by rescans: %s", format_path(root), reason)

    def _drop_stale_watches(self) -> None:
        with self._library.db.begin_read() as connection:
            self._watcher.retain_watches(list_directory_paths(connection))

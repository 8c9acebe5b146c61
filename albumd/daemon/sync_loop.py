"""Synchronisation of copies, in its own thread so that an unresponsive output directory does not block indexing."""

import threading
from collections.abc import Collection

from albumd.filesystem.timeouts import io_runner
from albumd.library.indexing import sync_copies_and_index
from albumd.library.session import Library


class SyncLoop:
    """Loop that synchronises copies with their originals on request."""

    def __init__(self, library: Library, stop_event: threading.Event) -> None:
        self._library = library
        self._stop_event = stop_event
        self._condition = threading.Condition()
        self._pending_paths: set[bytes] = set()
        self._last_request_id = self._last_completed_id = 0
        self._has_timed_out = False

    def request_sync(self, paths: Collection[bytes]) -> None:
        """Request a sync of `paths`, and wait for it up to the I/O timeout.

        After a timeout the sync continues in the background, and later requests do not wait until it completes.
        """
        with self._condition:
            self._pending_paths.update(paths)
            self._last_request_id = request_id = self._last_request_id + 1
            self._condition.notify_all()
            if not self._has_timed_out:
                self._has_timed_out = not self._condition.wait_for(
                    lambda: self._last_completed_id >= request_id or self._stop_event.is_set(),
                    io_runner.timeout_seconds,
                )

    def run_iteration(self) -> None:
        """Wait for a request, and sync all pending paths. They stay pending if the sync raises."""
        with self._condition:
            self._condition.wait_for(
                lambda: self._last_completed_id < self._last_request_id or self._stop_event.is_set()
            )
            paths, self._pending_paths, request_id = self._pending_paths, set(), self._last_request_id
        if self._stop_event.is_set():
            return
        try:
            sync_copies_and_index(self._library, paths)
        except Exception:
            with self._condition:
                self._pending_paths |= paths
            raise
        with self._condition:
            self._last_completed_id, self._has_timed_out = request_id, False
            self._condition.notify_all()

    def wake_up(self) -> None:
        """Wake all waiting threads, so that they check the stop event."""
        with self._condition:
            self._condition.notify_all()

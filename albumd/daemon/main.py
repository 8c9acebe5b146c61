"""Daemon entry point: runs the watch, analysis, sync and fix loops and the review server."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from albumd.daemon.analysis_loop import AnalysisLoop
from albumd.daemon.scheduler import FixScheduler
from albumd.daemon.sync_loop import SyncLoop
from albumd.daemon.watch_loop import ShutdownRequestedError, WatchLoop
from albumd.db.database import IndexUnavailableError
from albumd.errors import AlbumdError
from albumd.filesystem.timeouts import DAEMON_TIMEOUT_SECONDS, io_runner
from albumd.library.daemon_state import acquire_daemon_lock, record_daemon_settings
from albumd.library.indexing import begin_reconciliation, prepare_index
from albumd.library.session import Library
from albumd.library.watch_roots import list_volume_paths, list_watch_root_paths, register_watch_roots

log = logging.getLogger(__name__)

ERROR_BACKOFF_SECONDS = 30.0
# A thread blocked on an unresponsive network share must not prevent shutdown.
SHUTDOWN_TIMEOUT_SECONDS = 5.0
POLL_INTERVAL_SECONDS = 0.25


def run_daemon(library: Library, directories: Sequence[Path] = ()) -> None:
    """Register `directories` as watch roots, and run until SIGINT or SIGTERM. Call it from the main thread."""
    io_runner.timeout_seconds = DAEMON_TIMEOUT_SECONDS
    with acquire_daemon_lock(library.app_paths):
        record_daemon_settings(library)
        register_watch_roots(library, directories)
        prepare_index(library)
        if not list_watch_root_paths(library):
            log.warning("There is no folder to watch yet. Add one with: albumd folders add FOLDER")
        Daemon(library).run()


class Daemon:
    """Owner of the loop threads and the review server."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._stop_event = threading.Event()
        self._is_signalled = False
        self._fatal_error: AlbumdError | None = None
        self._sync_loop = SyncLoop(library, self._stop_event)
        self._analysis_loop = AnalysisLoop(library, self._stop_event, self._sync_loop)
        self._watch_loop = WatchLoop(library, self._stop_event, self._sync_loop, self._analysis_loop.wake_up)
        self._scheduler = FixScheduler(library, self._stop_event, self._wait_for_indexing)

    def run(self) -> None:
        """Run until a signal arrives, or re-raise the first unrecoverable error from a loop."""
        loops = (self._watch_loop, self._analysis_loop, self._sync_loop, self._scheduler)
        threads = [threading.Thread(target=self._run_loop, args=(loop.run_iteration,), daemon=True) for loop in loops]
        with self._handle_stop_signals(), ExitStack() as exit_stack:
            for thread in threads:
                thread.start()
            try:
                self._serve_review_page(exit_stack)
                while not (self._is_signalled or self._fatal_error):
                    time.sleep(POLL_INTERVAL_SECONDS)
            finally:
                self._stop_event.set()
                for loop in loops:
                    loop.wake_up()
                deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
                for thread in threads:
                    thread.join(max(0.0, deadline - time.monotonic()))
                io_runner.expire_pending_calls()  # The interpreter joins the fix threads at exit.
                self._scheduler.close()
                self._watch_loop.close()
                self._library.stop_workers()
        if self._fatal_error:
            raise self._fatal_error
        log.info("Stopped")

    def _run_loop(self, run_iteration: Callable[[], None]) -> None:
        while not self._stop_event.is_set():
            try:
                run_iteration()
            except Exception as error:
                if isinstance(error, ShutdownRequestedError) or self._stop_event.is_set():
                    return
                if isinstance(error, AlbumdError) and not isinstance(error, IndexUnavailableError):
                    self._fatal_error = error  # Retrying cannot fix a missing model or a corrupt index.
                    return
                log.error("%s Retrying soon", error, exc_info=not isinstance(error, AlbumdError))
                self._stop_event.wait(ERROR_BACKOFF_SECONDS)

    def _wait_for_indexing(self) -> None:
        """Wait until the photos that arrived before this call, or while the daemon was stopped, are analysed."""
        while not self._watch_loop.initial_scan_event.is_set() and not self._stop_event.wait(POLL_INTERVAL_SECONDS):
            pass
        # Mark any volume that has stopped responding as offline.
        with begin_reconciliation(self._library) as reconciler:
            for volume_path in list_volume_paths(self._library):
                reconciler.reconcile_directory(volume_path)
        start_time = time.monotonic()
        while not self._stop_event.wait(POLL_INTERVAL_SECONDS):
            if not self._analysis_loop.has_new_photos_older_than(time.monotonic() - start_time):
                break

    def _serve_review_page(self, exit_stack: ExitStack) -> None:
        if not self._library.settings.web.port:
            return
        from albumd.web.server import start_review_server

        try:
            server = start_review_server(self._library)
        except AlbumdError as error:
            log.warning("%s Continuing without the review page", error)
            return
        exit_stack.callback(server.stop)
        # The URL contains the secret token, which must not be written to a log.
        log.info("Review page: %s", server.url if sys.stderr.isatty() else "`albumd status` gives its link")

    @contextmanager
    def _handle_stop_signals(self) -> Generator[None]:
        def handle_signal(*_: object) -> None:
            self._is_signalled = True  # Not an Event: the interrupted main thread may hold its lock.

        previous_handlers = {signum: signal.signal(signum, handle_signal) for signum in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for signum, handler in previous_handlers.items():
                signal.signal(signum, handler)

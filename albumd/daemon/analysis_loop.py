"""Analysis of the files that the watch loop has queued, once they have stopped changing."""

import logging
import threading
import time

from albumd.daemon.embedding_task import EmbeddingTask
from albumd.daemon.sync_loop import SyncLoop
from albumd.daemon.watch_loop import ShutdownRequestedError
from albumd.db.queries.queue import Priority, QueueFilter, count_queued_files, list_queued_files
from albumd.indexer.dispatcher import IndexCounts, submit_warm_up
from albumd.library.indexing import acquire_scan_lock, has_pending_metadata, process_queue
from albumd.library.session import Library

log = logging.getLogger(__name__)

# Commands also queue files, without notifying the daemon.
IDLE_POLL_SECONDS = 5.0
DEBOUNCE_POLL_SECONDS = 0.2
REPORT_INTERVAL_SECONDS = 60.0
# Sync during a long backlog too, so that copies follow moved originals promptly.
SYNC_INTERVAL_SECONDS = 10.0


class AnalysisLoop:
    """Loop that processes the analysis queue."""

    def __init__(self, library: Library, stop_event: threading.Event, sync_loop: SyncLoop) -> None:
        self._sync_loop = sync_loop
        self._library = library
        self._stop_event = stop_event
        self._wake_event = threading.Event()
        self._embedding_task = EmbeddingTask(library, self._has_urgent_work)
        self._is_worker_started = False
        self._reported_at = self._synced_at = time.monotonic()

    def wake_up(self) -> None:
        """End the current idle wait."""
        self._wake_event.set()

    def run_iteration(self) -> None:
        """Process the queued files that are ready. If there are none, embed shots for content search or wait."""
        self._wake_event.clear()
        has_tag_requests = has_pending_metadata(self._library)
        # Check the queue first, because acquiring the scan lock would spin up the index's disk.
        if not (has_tag_requests or self._has_queued_files(QueueFilter())):
            if not self._embedding_task.run_batch():
                self._wake_event.wait(IDLE_POLL_SECONDS)
        elif self._has_queued_files(queue_filter := self._build_queue_filter()) or has_tag_requests:
            self._reported_at = self._synced_at = time.monotonic()
            counts = process_queue(
                self._library, self._build_queue_filter, self._handle_batch_end, self._sync_loop.request_sync
            )
            self._is_worker_started = False
            if counts.total_count:
                log.info(
                    "Indexed: %d analysed, %d known already, %d unreadable",
                    counts.analysed_count,
                    counts.reused_count,
                    counts.failed_count,
                )
        elif self._has_queued_files(queue_filter._replace(settle_seconds=0)):
            if not self._is_worker_started:  # Start the worker during the settle delay.
                submit_warm_up(self._library.workers, self._library.settings)
                self._is_worker_started = True
            self._stop_event.wait(DEBOUNCE_POLL_SECONDS)
        else:
            self._wake_event.wait(IDLE_POLL_SECONDS)

    def has_new_photos_older_than(self, age_seconds: float) -> bool:
        """Return whether a new photo has been queued for at least `age_seconds`."""
        return self._has_queued_files(QueueFilter(None, age_seconds, Priority.NEW))

    def _build_queue_filter(self) -> QueueFilter:
        """Return the filter for settled files. While a `scan` command runs, it matches only new photos."""
        with acquire_scan_lock(self._library) as is_acquired:
            min_priority = Priority.OUTDATED if is_acquired else Priority.NEW
        return QueueFilter(None, self._library.settings.watch.settle_seconds, min_priority)

    def _has_urgent_work(self) -> bool:
        return self._stop_event.is_set() or self._has_queued_files(QueueFilter())

    def _has_queued_files(self, queue_filter: QueueFilter) -> bool:
        with self._library.db.begin_read() as connection:
            return bool(list_queued_files(connection, queue_filter, 1))

    def _handle_batch_end(self, counts: IndexCounts) -> None:
        if self._stop_event.is_set():
            raise ShutdownRequestedError
        now = time.monotonic()
        if now - self._synced_at >= SYNC_INTERVAL_SECONDS:
            self._synced_at = now
            self._sync_loop.request_sync(())
        if now - self._reported_at >= REPORT_INTERVAL_SECONDS:
            self._reported_at = now
            with self._library.db.begin_read() as connection:
                log.info(
                    "Indexing: %d done, %d to go", counts.total_count, count_queued_files(connection, QueueFilter())
                )

"""Dispatch of queued files to the workers, with results committed in batches."""

import logging
import os
import sqlite3
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from albumd.config import Settings
from albumd.db.database import Connection, Database, IndexUnavailableError
from albumd.db.queries.files import FileRecord, update_file
from albumd.db.queries.queue import Priority, QueuedFile, QueueFilter, list_queued_files, list_queued_files_by_id
from albumd.errors import AlbumdError, ModelError
from albumd.filesystem.paths import format_path, is_on_network
from albumd.grouping.regroup import regroup_pictures
from albumd.indexer.analysis_store import store_content
from albumd.indexer.file_records import EMPTY_RESULT_COLUMNS, record_file_change
from albumd.indexer.job_results import DecodedPhoto, FileChanged, KnownContent, ReadFailure, ReadResult
from albumd.indexer.offline import StalledJobMonitor
from albumd.indexer.reconcile import open_reconciler
from albumd.indexer.rotation import transfer_decisions
from albumd.indexer.tombstones import match_tombstone_by_content
from albumd.workers.pool import WorkerPool
from albumd.workers.process import PoolClosedError, WorkerLostError, WorkerStartError, WorkerTimeoutError

log = logging.getLogger(__name__)

# Bounds both the work lost when the process is killed and the time that a new photo waits behind a backlog.
COMMIT_INTERVAL_SECONDS = 1.0
# Each commit re-ranks its bursts, so the interval is longer after a batch of at least `LARGE_BATCH_SIZE` photos.
LARGE_BATCH_SIZE, LARGE_BATCH_SECONDS = 10, 4.0
PAGE_SIZE = 128
# One running job and one pending job. More would delay the review page and fixes, which share the workers.
JOBS_PER_WORKER = 2
# Committing this many photos takes about as long as one job. Extra jobs are submitted to cover that time.
RESULTS_PER_EXTRA_JOB = 16
# A file that keeps changing is deferred after this many attempts, so that a scan terminates.
MAX_CHANGE_RETRIES = 3


@dataclass
class IndexCounts:
    """The number of dequeued files with each outcome."""

    analysed_count: int = 0
    reused_count: int = 0
    failed_count: int = 0

    @property
    def total_count(self) -> int:
        """The number of files with any outcome."""
        return self.analysed_count + self.reused_count + self.failed_count


def submit_warm_up(workers: WorkerPool, settings: Settings) -> Future[None]:
    """Submit a job that loads the models by analysing a blank picture."""
    return workers.submit("albumd.indexer.photo_job:warm_up_worker", settings.eyes.method)


class QueueDispatcher:
    """The state of one run through the queue."""

    def __init__(self, db: Database, workers: WorkerPool, settings: Settings) -> None:
        self.counts = IndexCounts()
        self._db = db
        self._workers = workers
        self._settings = settings
        self._analysis_settings = settings.eyes.method, settings.models.dir
        self._running_jobs: dict[Future[ReadResult], QueuedFile] = {}
        self._results: list[tuple[QueuedFile, ReadResult]] = []
        self._retry_counts: Counter[int] = Counter()
        self._stall_monitor = StalledJobMonitor(db, workers)

    def drain_queue(
        self, get_filter: Callable[[], QueueFilter], batch_callback: Callable[[IndexCounts], None] | None = None
    ) -> IndexCounts:
        """Process queued files until none matches the filter.

        `get_filter` is called for each batch, so that new photos can take precedence. An installation error is raised
        without marking any photo as failed, after the completed results are committed.
        """
        batch_seconds = COMMIT_INTERVAL_SECONDS
        try:
            while (page := self._fetch_page(get_filter())) or self._running_jobs:
                self._process_page(page, batch_seconds)
                is_large_batch = len(self._results) >= LARGE_BATCH_SIZE
                batch_seconds = LARGE_BATCH_SECONDS if is_large_batch else COMMIT_INTERVAL_SECONDS
                self._stall_monitor.abandon_stalled_jobs(self._running_jobs)
                self._commit_results()
                if batch_callback:
                    batch_callback(self.counts)
        finally:
            for future in self._running_jobs:
                future.cancel()
            self._commit_results()
        return self.counts

    def _fetch_page(self, queue_filter: QueueFilter) -> deque[QueuedFile]:
        skipped_ids = {file.id for file in self._running_jobs.values()}
        skipped_ids |= {file_id for file_id, count in self._retry_counts.items() if count >= MAX_CHANGE_RETRIES}
        with self._db.begin_read() as connection:
            page = list_queued_files(
                connection, queue_filter, PAGE_SIZE * self._workers.worker_count + len(skipped_ids)
            )
        return deque(file for file in page if file.id not in skipped_ids)

    def _process_page(self, page: deque[QueuedFile], batch_seconds: float) -> None:
        """Submit the files in `page` and collect results, until it is nearly finished or `batch_seconds` elapse."""
        deadline, max_job_count = time.monotonic() + batch_seconds, JOBS_PER_WORKER * self._workers.worker_count
        while True:
            self._submit_jobs(page, max_job_count)
            # A page's last jobs run during its commit. Otherwise all cores but one would be idle.
            extra_job_count = len(self._results) // RESULTS_PER_EXTRA_JOB
            remaining_seconds = deadline - time.monotonic()
            if len(page) + len(self._running_jobs) <= extra_job_count or remaining_seconds <= 0:
                self._submit_jobs(page, max_job_count + extra_job_count)
                return
            for future in wait(self._running_jobs, remaining_seconds, FIRST_COMPLETED).done:
                file = self._running_jobs.pop(future)
                self._results.append((file, self._get_result(future, file)))

    def _submit_jobs(self, page: deque[QueuedFile], max_job_count: int) -> None:
        while page and len(self._running_jobs) < max_job_count:
            file = page.popleft()
            arguments = (file.path, file.fingerprint, self._db.path, *self._analysis_settings)
            self._running_jobs[self._workers.submit("albumd.indexer.photo_job:analyse_file", *arguments)] = file

    def _get_result(self, future: Future[ReadResult], file: QueuedFile) -> ReadResult:
        """Return the result of `future`, converting errors that are specific to `file` into a `ReadFailure`."""
        try:
            return future.result()
        except WorkerTimeoutError as error:
            # Reads block when a network share disconnects.
            return ReadFailure(str(error), is_io_error=is_on_network(file.path))
        except WorkerLostError as error:
            self._check_installation()
            return ReadFailure(str(error))
        except sqlite3.Error as error:
            raise IndexUnavailableError(f"A worker cannot read the index: {error}.") from error
        except AlbumdError:
            raise
        except Exception as error:  # A bug in albumd or a dependency must not stop the other photos.
            log.debug("Analysis of %s failed", format_path(file.path), exc_info=True)
            self._check_installation()
            return ReadFailure(format_path(f"albumd could not analyse it ({type(error).__name__}: {error})"))

    def _check_installation(self) -> None:
        """Raise an error if analysis fails on a blank picture, since the failure is then not caused by a photo."""
        error = submit_warm_up(self._workers, self._settings).exception()
        if isinstance(error, ModelError | PoolClosedError):
            raise error
        if error:
            raise WorkerStartError(f"Even a blank picture cannot be analysed: {error}. Try `albumd doctor`.")

    def _commit_results(self) -> None:
        results, self._results = self._results, []
        if not results:
            return
        # After an I/O error the file may have moved, or its share may be offline. Neither makes it a failed photo.
        if error_directories := {
            os.path.dirname(file.path)
            for file, result in results
            if isinstance(result, ReadFailure) and result.is_io_error
        }:
            with open_reconciler(self._db, self._settings.index.exclude) as reconciler:
                for directory in error_directories:
                    reconciler.reconcile_directory(directory)
        with self._db.begin_write() as connection:
            file_ids = [file.id for file, _ in results]
            records = {record.id: record for record in list_queued_files_by_id(connection, file_ids)}
            picture_ids: set[int | None] = set()
            for file, result in results:
                record = records.get(file.id)
                if record and (record.path_bytes, record.fingerprint) == (file.path, file.fingerprint):
                    picture_ids |= self._store_result(connection, record, result)
            regroup_pictures(connection, set(filter(None, picture_ids)))

    def _store_result(self, connection: Connection, file: FileRecord, result: ReadResult) -> set[int | None]:
        """Store `result`, and return the ids of the pictures that `file` gained or lost or that were analysed."""
        match result:
            case FileChanged():
                self._retry_counts[file.id] += 1
                return {record_file_change(connection, file, result.fingerprint, result.inode)}
            case ReadFailure():
                return self._store_failure(connection, file, result)
            case _:
                return self._store_success(connection, file, result)

    def _store_success(
        self, connection: Connection, file: FileRecord, result: DecodedPhoto | KnownContent
    ) -> set[int | None]:
        if not (ids := store_content(connection, result)):
            self._retry_counts[file.id] += 1  # The file stays queued, so its retries must be bounded.
            return set()
        _finish_file(connection, file, status="ok", content_id=ids.content_id, picture_id=ids.picture_id)
        if file.last_picture_id not in (None, ids.picture_id):
            transfer_decisions(connection, ids.picture_id, file.last_picture_id)
        if isinstance(result, DecodedPhoto) and result.analysis:
            self.counts.analysed_count += 1
        else:
            self.counts.reused_count += 1
            if file.content_id == ids.content_id:
                return set()
        if isinstance(result, KnownContent):
            match_tombstone_by_content(connection, file.id, ids.content_id)
        return {ids.picture_id, file.picture_id}

    def _store_failure(self, connection: Connection, file: FileRecord, failure: ReadFailure) -> set[int | None]:
        self.counts.failed_count += 1
        log.info("Cannot index %s: %s", format_path(file.path_bytes), failure.reason)
        if file.status == "ok" and file.priority == Priority.OUTDATED:  # The previous results are still valid.
            update_file(connection, file.id, priority=None)
            return set()
        _finish_file(connection, file, status="failed", error=failure.reason, is_retryable=failure.is_io_error)
        return {file.picture_id}


def _finish_file(connection: Connection, file: FileRecord, **columns: object) -> None:
    """Dequeue `file`, and replace its previous result with `columns`."""
    update_file(connection, file.id, priority=None, changed_at=None, **EMPTY_RESULT_COLUMNS | columns)

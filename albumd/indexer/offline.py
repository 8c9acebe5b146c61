"""Detection of offline volumes, as distinct from deleted photos, and of jobs that are blocked on one."""

import logging
import os
import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from albumd.db.database import Database
from albumd.db.queries.directories import get_directory, set_offline_reason
from albumd.db.queries.files import filter_offline_file_ids, sample_file_identities
from albumd.db.queries.queue import QueuedFile
from albumd.db.queries.watch_roots import list_root_paths
from albumd.filesystem.fingerprints import get_fingerprint, get_inode
from albumd.filesystem.paths import find_containing_directory, find_volume_path, format_path, list_mounts
from albumd.filesystem.timeouts import IO_TIMEOUT_REASON, IoTimeoutError, io_runner
from albumd.indexer.job_results import ReadResult
from albumd.workers.pool import MAX_ATTEMPTS, WorkerPool

log = logging.getLogger(__name__)

MISSING_REASON, EMPTY_REASON, UNMOUNTED_REASON = "missing", "empty", "not mounted"
SAMPLE_SIZE = 200
# If this fraction of the sampled photos exists, the library is assumed to have been copied to the former mount point.
MIN_PRESENT_FRACTION = 0.9
PROBE_BYTES = 2**18

# Probe timeouts by path. A file that always blocks, as on a bad sector, is eventually no longer probed, and fails.
_timeout_counts: Counter[bytes] = Counter()


def set_offline(db: Database, directory: bytes, reason: str) -> None:
    """Mark `directory` and its descendants as offline, and log a warning, unless it already has this `reason`."""
    with db.open_raw_connection() as raw_connection:
        if (record := get_directory(raw_connection, directory)) and record.offline_reason == reason:
            return
    with db.begin_write() as connection:
        set_offline_reason(connection, directory, reason)
    log.warning("%s is offline (%s). Its photos stay in the index", format_path(directory), reason)


def detect_offline_reason(
    db: Database, volume_path: bytes, *, is_unmounted: bool, is_empty: bool, is_previously_empty: bool
) -> str | None:
    """Return why the watch root or mount point at `volume_path` is offline, or None if its listing is valid."""
    if not (is_unmounted or is_empty or is_previously_empty):
        return None
    with db.begin_read() as connection:
        sample = sample_file_identities(connection, volume_path, SAMPLE_SIZE)
    reason = UNMOUNTED_REASON if is_unmounted else EMPTY_REASON
    if not sample or is_empty:
        return reason if sample else None
    # A phone may keep syncing into the empty mount point, and may upload some of the indexed photos again.
    present_count = 0
    for path, identity in sample.items():
        try:
            status = io_runner.run_with_timeout(volume_path, partial(os.stat, path))
        except IoTimeoutError:
            raise
        except OSError:
            continue
        if (get_inode(status), get_fingerprint(status)[2]) == identity:
            return None  # This is the indexed file and not a copy, so the original volume is present.
        present_count += 1
    is_deliberately_emptied = not (is_unmounted or present_count)
    return None if is_deliberately_emptied or present_count >= MIN_PRESENT_FRACTION * len(sample) else reason


class StalledJobMonitor:
    """A monitor that frees workers blocked on an unresponsive volume. Their files stay in the queue."""

    def __init__(self, db: Database, workers: WorkerPool) -> None:
        self._db = db
        self._workers = workers
        self._check_times: dict[Future[ReadResult], float] = {}

    def abandon_stalled_jobs(self, jobs: dict[Future[ReadResult], QueuedFile]) -> None:
        """Abandon the jobs whose files are offline, and remove them from `jobs`. Call this about once a second."""
        now = time.monotonic()
        self._check_times = {job: self._check_times.get(job, now) for job in jobs}
        slow_jobs = [job for job in jobs if now - self._check_times[job] > io_runner.timeout_seconds / 2]
        if not slow_jobs:
            return
        with self._db.begin_read() as connection:
            watch_roots = list_root_paths(connection)
        for job in slow_jobs:
            # Only watch roots are rescanned, so a directory outside them would never be marked online again.
            if find_containing_directory(jobs[job].path, watch_roots):
                self._probe_file(jobs[job].path, {*watch_roots, *list_mounts()})
            self._check_times[job] = time.monotonic()
        with self._db.begin_read() as connection:
            offline_ids = filter_offline_file_ids(connection, [file.id for file in jobs.values()])
        # Reverse order prevents a pending job from being assigned to the worker that replaces a blocked one.
        for job in [job for job in reversed(jobs) if jobs[job].id in offline_ids]:
            self._workers.abandon_job(job)
            del jobs[job]

    def _probe_file(self, path: bytes, volume_paths: Collection[bytes]) -> None:
        """Read `path` in this process, and mark its volume as offline on a timeout.

        Listing the directory is not sufficient, because listings may be cached long after a share disconnects.
        """
        if _timeout_counts[path] >= MAX_ATTEMPTS:
            return
        byte_count = 0

        def read_file() -> None:
            nonlocal byte_count
            with suppress(OSError), open(path, "rb", buffering=0) as file:
                while chunk := file.read(PROBE_BYTES):
                    byte_count += len(chunk)

        try:
            volume_path = find_volume_path(os.path.dirname(path), volume_paths)
            io_runner.run_with_timeout(volume_path, read_file, lambda: byte_count)
        except IoTimeoutError as error:
            _timeout_counts[path] += 1
            set_offline(self._db, error.volume_path, IO_TIMEOUT_REASON)

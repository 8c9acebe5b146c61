"""The two indexing steps that a scan and the daemon share: reconcile directories, then process the queue.

Copies are synchronised after each step, so that they follow their originals and are never indexed as photos.
"""

import os
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from albumd.copies.sync import sync_copies
from albumd.db.database import PRIVATE_FILE_MODE
from albumd.db.queries.catalogue import enqueue_unread_contents
from albumd.db.queries.keepers import enqueue_deferred_bursts
from albumd.db.queries.queue import QueueFilter, enqueue_outdated_files
from albumd.grouping.events import has_stale_events, refresh_events
from albumd.indexer.catalogue import has_catalogue_requests, process_catalogue_batch
from albumd.indexer.dispatcher import IndexCounts, QueueDispatcher
from albumd.indexer.reconcile import Reconciler, ReconcileStats, open_reconciler
from albumd.indexer.retakes import RetakeChecker, has_pending_bursts
from albumd.indexer.tags import has_queued_tags, process_tag_batch
from albumd.indexer.tombstones import prune_tombstones
from albumd.library.coverage import record_photo_roots
from albumd.library.session import Library
from albumd.library.watch_roots import sync_configured_roots
from albumd.vision.version import compute_analysis_version

SCAN_LOCK_TIMEOUT_SECONDS = 0.02


def prepare_index(library: Library) -> None:
    """Apply changes to the settings and to the analysis version since the last run."""
    sync_configured_roots(library)
    version = compute_analysis_version(library.settings.eyes.method, library.settings.models.dir)
    with library.db.begin_write() as connection:
        enqueue_outdated_files(connection, version, library.settings.index.timeout_seconds)
        enqueue_unread_contents(connection)
        enqueue_deferred_bursts(connection)


def begin_reconciliation(
    library: Library, directory_callback: Callable[[bytes, ReconcileStats], None] | None = None
) -> AbstractContextManager[Reconciler]:
    """Open a reconciler, which calls `directory_callback` when it enters a directory."""
    return open_reconciler(library.db, library.settings.index.exclude, directory_callback)


def sync_copies_and_index(library: Library, paths: Collection[bytes]) -> None:
    """Synchronise the copies at or below `paths`, and all copies whose originals have changed."""
    changed_paths = sync_copies(library.create_fix_context(), [Path(os.fsdecode(path)) for path in paths])
    with begin_reconciliation(library) as reconciler:
        for directory in {os.fsencode(path.parent) for path in changed_paths}:
            reconciler.reconcile_directory(directory)


def process_queue(
    library: Library,
    get_filter: Callable[[], QueueFilter],
    batch_callback: Callable[[IndexCounts], None] | None = None,
    sync_callback: Callable[[Collection[bytes]], None] | None = None,
) -> IndexCounts:
    """Analyse the queued files that match `get_filter()`, read their queued tags, and check their bursts.

    `batch_callback` receives the running totals after each batch. `sync_callback` replaces `sync_copies_and_index`.
    """
    dispatcher = QueueDispatcher(library.db, library.workers, library.settings)

    def finish_batch(counts: IndexCounts) -> None:
        process_tag_batch(library.db, library.workers, get_filter().paths)
        process_catalogue_batch(library.db, library.workers, get_filter().paths)
        if batch_callback:
            batch_callback(counts)

    if dispatcher.drain_queue(get_filter, finish_batch).total_count:
        (sync_callback or partial(sync_copies_and_index, library))(())
        dispatcher.drain_queue(get_filter, finish_batch)  # a copy that has lost its original is now a photo
    while _has_queued_metadata(library, get_filter().paths):
        finish_batch(dispatcher.counts)
        dispatcher.drain_queue(get_filter, finish_batch)  # new photos have priority over the remaining tags
    retake_checker = RetakeChecker(library.db, library.workers)
    while has_pending_bursts(library.db, get_filter().paths):
        retake_checker.process_batch(get_filter().paths)
        finish_batch(dispatcher.counts)
        dispatcher.drain_queue(get_filter, finish_batch)
    refresh_events(library.db)
    with library.db.begin_write() as connection:
        prune_tombstones(connection)
    record_photo_roots(library)
    return dispatcher.counts


def has_pending_metadata(library: Library) -> bool:
    """Return whether `process_queue` has tags to read, bursts to check or events to recompute."""
    return _has_queued_metadata(library, None) or has_pending_bursts(library.db, None) or has_stale_events(library.db)


def _has_queued_metadata(library: Library, paths: Sequence[bytes] | None) -> bool:
    return has_queued_tags(library.db, paths) or has_catalogue_requests(library.db, paths)


@contextmanager
def acquire_scan_lock(library: Library) -> Generator[bool]:
    """Try to hold the scan lock, and yield whether it was acquired.

    While a scan holds it, the daemon analyses only new photos, so that the two do not analyse the same files.
    """
    lock = FileLock(library.app_paths.data_directory / "scan.lock", mode=PRIVATE_FILE_MODE)
    try:
        lock.acquire(timeout=SCAN_LOCK_TIMEOUT_SECONDS, poll_interval=SCAN_LOCK_TIMEOUT_SECONDS / 4)
    except Timeout:
        yield False
    else:
        try:
            yield True
        finally:
            lock.release()

"""Synchronous indexing: of directories for `albumd scan`, and of single photos for `albumd fix`."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from albumd.db.queries.queue import QueueFilter, count_queued_files
from albumd.db.queries.watch_roots import list_unwatched_directories
from albumd.errors import UsageError
from albumd.filesystem.paths import find_containing_directory, resolve_path
from albumd.indexer.dispatcher import IndexCounts
from albumd.library.content_search import embed_queued_shots
from albumd.library.history import record_run
from albumd.library.indexing import (
    acquire_scan_lock,
    begin_reconciliation,
    prepare_index,
    process_queue,
    sync_copies_and_index,
)
from albumd.library.scan_summary import ScanSummary, summarise_scan
from albumd.library.session import Library
from albumd.library.watch_roots import list_watch_root_paths, register_watch_roots

ScanProgressCallback = Callable[[int, int | None], None]
"""Receives the completed count and the total count. During the walk, it receives the photos found and None."""

# Each path is a term of one SQL condition, and SQLite limits an expression's depth to 1,000.
PATH_BATCH_SIZE = 200


def scan_library(
    library: Library,
    directories: Sequence[Path] = (),
    progress_callback: ScanProgressCallback | None = None,
    embedding_progress_callback: ScanProgressCallback = lambda completed_count, total_count: None,
) -> ScanSummary:
    """Index `directories`, which become watch roots, or else every watch root. There is no settle delay."""
    start_time = time.monotonic()
    report_progress = progress_callback or (lambda completed_count, total_count: None)
    requested_roots = register_watch_roots(library, directories)
    prepare_index(library)
    watch_roots = list_watch_root_paths(library)
    if not watch_roots:
        raise UsageError("There is no folder to scan yet. Name one: albumd scan FOLDER")
    scan_roots = requested_roots or watch_roots

    def report_batch(counts: IndexCounts) -> None:
        report_progress(counts.total_count, max(queued_count, counts.total_count))

    with acquire_scan_lock(library), record_run(library, "scan") as run:
        with begin_reconciliation(library, lambda _, stats: report_progress(stats.photo_count, None)) as reconciler:
            for root in watch_roots:
                if find_containing_directory(root, scan_roots):
                    reconciler.reconcile_watch_root(root)
            with library.db.begin_read() as connection:
                unwatched_directories = () if requested_roots else list_unwatched_directories(connection, watch_roots)
            for directory in unwatched_directories:
                reconciler.reconcile_directory(directory)
        sync_copies_and_index(library, scan_roots)
        queue_filter = QueueFilter(requested_roots or None)
        with library.db.begin_read() as connection:
            queued_count = count_queued_files(connection, queue_filter)
        report_progress(0, queued_count)
        counts = process_queue(library, lambda: queue_filter, report_batch)
        run.failed_count = counts.failed_count
        run.note = f"{counts.analysed_count:,} photo{'s' * (counts.analysed_count != 1)} analysed."
        embedding_summary = embed_queued_shots(library, requested_roots or None, embedding_progress_callback)
    elapsed_seconds = time.monotonic() - start_time
    return summarise_scan(
        library, requested_roots, watch_roots, reconciler.stats, counts, embedding_summary, elapsed_seconds
    )


def index_photos(library: Library, paths: Sequence[Path]) -> None:
    """Update the rows of the files at `paths`, and analyse them if needed. Their directories do not become watched.

    A path that is missing, or is not a photo, gets no row.
    """
    real_paths = [resolve_path(path) for path in paths]
    paths_by_directory = defaultdict(set)
    for path in real_paths:
        paths_by_directory[os.path.dirname(path)].add(path)
    with begin_reconciliation(library) as reconciler:
        for directory, photo_paths in paths_by_directory.items():
            reconciler.reconcile_photos(directory, photo_paths)
    sync_copies_and_index(library, real_paths)
    for start in range(0, len(real_paths), PATH_BATCH_SIZE):
        process_queue(library, partial(QueueFilter, real_paths[start : start + PATH_BATCH_SIZE]))

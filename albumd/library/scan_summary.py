"""The summary that `albumd scan` prints when it finishes."""

import os
from dataclasses import dataclass

from albumd.db.queries.counts import DirectoryCounts, get_directory_counts
from albumd.filesystem.paths import find_containing_directory, format_path, is_within, resolve_path
from albumd.indexer.dispatcher import IndexCounts
from albumd.indexer.reconcile import ReconcileStats
from albumd.library.content_search import EmbeddingSummary
from albumd.library.session import Library
from albumd.library.watch_roots import get_offline_directories


@dataclass(frozen=True)
class ScanSummary(DirectoryCounts):
    """The totals of the scanned directories, and the work that this scan did."""

    analysed_count: int
    reused_count: int
    """Files that were read, but whose bytes or pixels were already indexed."""
    failed_count: int
    removed_count: int
    offline_directories: tuple[tuple[str, str], ...]
    """Pairs of path and reason."""
    symlinks: tuple[str, ...]
    """Symbolic links to unwatched directories, which were not followed."""
    embedding: EmbeddingSummary
    elapsed_seconds: float
    is_whole_library: bool


def summarise_scan(
    library: Library,
    requested_roots: list[bytes],
    watch_roots: list[bytes],
    stats: ReconcileStats,
    counts: IndexCounts,
    embedding: EmbeddingSummary,
    elapsed_seconds: float,
) -> ScanSummary:
    """Summarise a scan of `requested_roots`, or of all `watch_roots` if it is empty."""
    is_whole_library = not requested_roots or all(
        find_containing_directory(root, requested_roots) for root in watch_roots
    )
    with library.db.begin_read() as connection:
        directory_counts = get_directory_counts(connection, None if is_whole_library else requested_roots)
    return ScanSummary(
        **vars(directory_counts),
        analysed_count=counts.analysed_count,
        reused_count=counts.reused_count,
        failed_count=counts.failed_count,
        removed_count=stats.removed_count,
        offline_directories=tuple(
            (format_path(path), reason)
            for path, reason in get_offline_directories(library).items()
            if is_whole_library or any(is_within(path, root) or is_within(root, path) for root in requested_roots)
        ),
        symlinks=tuple(
            format_path(link)
            for link in stats.symlinks
            if os.path.isdir(link) and not find_containing_directory(resolve_path(link), watch_roots)
        ),
        embedding=embedding,
        elapsed_seconds=elapsed_seconds,
        is_whole_library=is_whole_library,
    )

"""Reconciliation of the index with the file system, for change events, rescans and `albumd scan`.

A file is removed only if a successful listing omits it. A directory that cannot be listed is marked offline, and its
files stay in the index.
"""

import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched

from albumd.db.database import Connection, Database
from albumd.db.queries.copies import list_copy_paths
from albumd.db.queries.directories import (
    DirectoryRecord,
    delete_directories,
    get_directory,
    get_directory_tree,
    get_root_scan_times,
    mark_root_scanned,
    upsert_directory,
)
from albumd.db.queries.files import get_fingerprints, list_files_by_path, list_files_in_directories
from albumd.db.queries.queue import enqueue_retries
from albumd.filesystem.fingerprints import Fingerprint
from albumd.filesystem.paths import find_containing_directory, find_volume_path, format_path, list_mounts, resolve_path
from albumd.filesystem.timeouts import IO_TIMEOUT_REASON, IoTimeoutError, io_runner
from albumd.indexer.file_records import store_listing
from albumd.indexer.ignore import IgnoreRules
from albumd.indexer.listing import DirectoryListing, list_directory
from albumd.indexer.offline import EMPTY_REASON, MISSING_REASON, detect_offline_reason, set_offline
from albumd.indexer.tombstones import ROW_BATCH_SIZE, detect_moved_files, remove_file_rows

log = logging.getLogger(__name__)

FingerprintsByPath = dict[bytes, Fingerprint]


@dataclass
class ReconcileStats:
    """The running totals of one reconciliation pass."""

    photo_count: int = 0
    removed_count: int = 0
    has_changes: bool = False
    symlinks: list[bytes] = field(default_factory=list)


@contextmanager
def open_reconciler(
    db: Database, exclude: Sequence[str], before_listing: Callable[[bytes, ReconcileStats], None] | None = None
) -> Iterator[Reconciler]:
    """Run one pass over any number of directories, and on exit detect the files that moved between them.

    `before_listing` is called before each directory is listed, so a watch that it adds misses no change.
    """
    with db.open_raw_connection() as raw_connection:
        reconciler = Reconciler(db, raw_connection, exclude, before_listing)
        yield reconciler
        reconciler.remove_missing_entries()
    stats = reconciler.stats
    if stats.has_changes:
        stats.removed_count = max(0, stats.removed_count - detect_moved_files(db))


class Reconciler:
    """The state of one reconciliation pass. Create it with `open_reconciler`."""

    def __init__(
        self,
        db: Database,
        raw_connection: sqlite3.Connection,
        exclude: Sequence[str],
        before_listing: Callable[[bytes, ReconcileStats], None] | None,
    ) -> None:
        self.stats = ReconcileStats()
        self._db = db
        self._raw_connection = raw_connection
        self._before_listing = before_listing
        scan_times = get_root_scan_times(raw_connection)
        self._unscanned_roots = {root for root, scanned_at in scan_times.items() if scanned_at is None}
        data_directory = resolve_path(db.path.parent)
        self._rules_by_root = {root: IgnoreRules(root, exclude, data_directory) for root in scan_times}
        # Many paths can share a parent, which is listed once per pass. The value is whether the visit was recursive.
        self._visited_directories: dict[bytes, bool] = {}
        # Removals are batched, because each one re-examines the picture's other files, which may number thousands.
        self._missing_files: FingerprintsByPath = {}
        self._missing_directory_ids: list[int] = []

    def reconcile_watch_root(self, watch_root: bytes) -> None:
        """Reconcile the whole tree under `watch_root`, except for nested watch roots."""
        self.reconcile_directory(watch_root, is_recursive=True)
        self.remove_missing_entries()
        record = get_directory(self._raw_connection, watch_root)
        with self._db.begin_write() as connection:
            enqueue_retries(connection, watch_root)
            if record and not record.offline_reason:
                mark_root_scanned(connection, watch_root)

    def reconcile_directory(self, directory: bytes, *, is_recursive: bool = False) -> None:
        """Reconcile `directory` and its new or offline subdirectories, or all its descendants if `is_recursive`."""
        watch_root = self._find_watch_root(directory)
        if watch_root is None:
            self.reconcile_photos(directory, ())
            return
        try:
            start_directory = self._find_start_directory(watch_root, directory)
        except IoTimeoutError as error:
            set_offline(self._db, error.volume_path, IO_TIMEOUT_REASON)
            return
        is_recursive &= start_directory == directory
        if (
            start_directory not in self._visited_directories
            or is_recursive > self._visited_directories[start_directory]
        ):
            self._walk_tree(watch_root, start_directory, is_recursive)

    def reconcile_photos(self, directory: bytes, paths: Collection[bytes]) -> None:
        """Reconcile `paths` and the indexed photos in `directory`, which need not be watched and is not made so."""
        if watch_root := self._find_watch_root(directory):
            self.reconcile_directory(directory)
        record = get_directory(self._raw_connection, directory)
        if not (record or paths) or (watch_root and (not record or record.offline_reason)):
            return
        fingerprints = self._get_fingerprints(record)
        try:
            listing = self._list_directory(directory, IgnoreRules(directory))
        except OSError as error:
            if isinstance(error, IoTimeoutError) or find_containing_directory(directory, self._rules_by_root):
                return
            listing = DirectoryListing()  # An unwatched directory is never rescanned, so it cannot be marked offline.
        self._store_directory(directory, record, fingerprints, listing, is_backlog=False, allowed_paths=paths)

    def remove_missing_entries(self) -> None:
        """Remove from the index the files and directories that this pass has found missing so far."""
        missing_files, self._missing_files = self._missing_files, {}
        for paths in batched(missing_files, ROW_BATCH_SIZE, strict=False):
            with self._db.begin_write() as connection:
                files = list_files_by_path(connection, paths)
                # Another process may have indexed a new file at the same path since the listing.
                files = [file for file in files if file.fingerprint == missing_files[file.path_bytes]]
                self.stats.removed_count += remove_file_rows(connection, files)
        while directory_ids := self._missing_directory_ids[-ROW_BATCH_SIZE:]:
            del self._missing_directory_ids[-ROW_BATCH_SIZE:]
            with self._db.begin_write() as connection:
                files = list_files_in_directories(connection, directory_ids)
                self.stats.removed_count += remove_file_rows(connection, files)
                delete_directories(connection, directory_ids)

    def _find_watch_root(self, directory: bytes) -> bytes | None:
        """Return the watch root whose walk enters `directory`, or None."""
        root = find_containing_directory(directory, self._rules_by_root)
        return None if root is None or self._rules_by_root[root].is_in_ignored_tree(directory) else root

    def _find_start_directory(self, watch_root: bytes, directory: bytes) -> bytes:
        """Return `directory` or the ancestor at which its walk must start.

        Only an ancestor's listing distinguishes a deleted directory from a disconnected share.
        """
        start = ancestor = directory
        while ancestor != watch_root:
            ancestor = os.path.dirname(ancestor)
            record = get_directory(self._raw_connection, ancestor)
            if record and (record.offline_reason or self._is_unmounted(record)):
                start = ancestor
        while start != watch_root and not (
            get_directory(self._raw_connection, start) and self._run_with_timeout(start, _is_real_directory)
        ):
            start = os.path.dirname(start)
        return start

    def _walk_tree(self, watch_root: bytes, start_directory: bytes, is_recursive: bool) -> None:
        records = get_directory_tree(self._raw_connection, start_directory)
        children = defaultdict(set)
        for path in records.keys() - {start_directory}:
            children[os.path.dirname(path)].add(path)
        stack = [start_directory]
        while stack:
            directory = stack.pop()
            self._visited_directories[directory] = is_recursive
            if not (listing := self._visit_directory(watch_root, directory, records.get(directory))):
                continue
            for child in children[directory] - listing.directories - listing.unreadable_paths:
                self._mark_tree_missing(child, records, children, is_excluded=child in listing.skipped_directories)
            for child in sorted(listing.directories - self._rules_by_root.keys(), reverse=True):
                if is_recursive or child not in records or records[child].offline_reason:
                    stack.append(child)

    def _visit_directory(
        self, watch_root: bytes, directory: bytes, record: DirectoryRecord | None
    ) -> DirectoryListing | None:
        """List `directory` and store its entries. If it is unavailable, mark it as offline and return None."""
        if self._before_listing:
            self._before_listing(directory, self.stats)
        fingerprints, reason = self._get_fingerprints(record), None
        try:
            listing = self._list_directory(directory, self._rules_by_root[watch_root])
            if record and directory in (watch_root, record.mount_point):
                reason = detect_offline_reason(
                    self._db,
                    directory,
                    is_unmounted=self._is_unmounted(record),
                    is_empty=listing.is_empty,
                    is_previously_empty=record.offline_reason == EMPTY_REASON,
                )
        except IoTimeoutError as error:
            directory, reason = error.volume_path, IO_TIMEOUT_REASON
        except FileNotFoundError:
            if not (record or directory == watch_root):
                return None
            reason = MISSING_REASON
        except OSError as error:
            reason = f"unreadable: {error.strerror}"
        if reason:
            set_offline(self._db, directory, reason)
            return None
        self.stats.photo_count += len(listing.photos)
        self.stats.symlinks += listing.symlinks
        self._store_directory(directory, record, fingerprints, listing, is_backlog=watch_root in self._unscanned_roots)
        return listing

    def _store_directory(
        self,
        directory: bytes,
        record: DirectoryRecord | None,
        fingerprints: FingerprintsByPath,
        listing: DirectoryListing,
        *,
        is_backlog: bool,
        allowed_paths: Collection[bytes] | None = None,
    ) -> None:
        """Store `listing`, unless it matches the indexed `record` and `fingerprints`."""
        mount_point = self._find_mount_point(directory)
        is_record_current = (
            record
            and (record.mount_point, record.offline_reason) == (mount_point, None)
            and record.companions_digest == listing.compute_companions_digest()
        )
        if is_record_current and self._is_unchanged(fingerprints, listing):
            return
        with self._db.begin_write() as connection:
            directory_id = upsert_directory(connection, directory, mount_point)
            for copy_path in _find_copy_paths(connection, listing):  # `_copy_paths` may lack a newly written copy.
                del listing.photos[copy_path]
            store_listing(connection, directory_id, listing, is_backlog=is_backlog, allowed_paths=allowed_paths)
        missing_paths = fingerprints.keys() - listing.photos.keys() - listing.unreadable_paths
        self._missing_files |= {path: fingerprints[path] for path in missing_paths}
        self.stats.has_changes = True
        if record and record.offline_reason and (directory in self._rules_by_root or record.mount_point):
            log.info("%s is back", format_path(directory))

    def _is_unchanged(self, fingerprints: FingerprintsByPath, listing: DirectoryListing) -> bool:
        """Return whether the photos in `listing`, excluding copies, have exactly `fingerprints`.

        This dominates the CPU time of a rescan, so it does not call `get_fingerprint`. A timestamp which that function
        would set to zero only causes a redundant comparison in `store_listing`.
        """
        copy_paths = self._copy_paths
        return fingerprints == {
            path: (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for path, status in listing.photos.items()
            if path not in copy_paths
        }

    def _mark_tree_missing(
        self,
        directory: bytes,
        records: dict[bytes, DirectoryRecord],
        children: dict[bytes, set[bytes]],
        *,
        is_excluded: bool,
    ) -> bool:
        """Schedule the removal of an unlisted `directory`, and return whether its whole tree will be removed.

        A missing watch root or mount point is marked offline instead. An excluded watch root is left unchanged.
        """
        if directory in self._rules_by_root or (records[directory].mount_point == directory and not is_excluded):
            if not is_excluded:
                set_offline(self._db, directory, MISSING_REASON)
            return False
        child_results = [
            self._mark_tree_missing(child, records, children, is_excluded=is_excluded) for child in children[directory]
        ]
        self._missing_files |= self._get_fingerprints(records[directory])
        if all(child_results):
            self._missing_directory_ids.append(records[directory].id)
        self.stats.has_changes = True
        return all(child_results)

    def _list_directory(self, directory: bytes, rules: IgnoreRules) -> DirectoryListing:
        listing = DirectoryListing()
        self._run_with_timeout(
            directory, lambda path: list_directory(path, rules, listing), lambda: listing.entry_count
        )
        return listing

    def _run_with_timeout[Result](
        self, directory: bytes, operation: Callable[[bytes], Result], get_progress: Callable[[], int] = lambda: 0
    ) -> Result:
        volume_path = find_volume_path(directory, self._volume_paths)
        return io_runner.run_with_timeout(volume_path, lambda: operation(directory), get_progress)

    def _is_unmounted(self, record: DirectoryRecord) -> bool:
        return record.mount_point is not None and record.mount_point not in self._mount_points

    def _find_mount_point(self, directory: bytes) -> bytes | None:
        if directory in self._rules_by_root:
            return find_containing_directory(directory, self._mount_points)
        return directory if directory in self._mount_points else None

    def _get_fingerprints(self, record: DirectoryRecord | None) -> FingerprintsByPath:
        """Return the indexed fingerprints. Call this before listing, or a file indexed in between appears missing."""
        return get_fingerprints(self._raw_connection, record.id) if record else {}

    @cached_property
    def _mount_points(self) -> Collection[bytes]:
        return list_mounts()

    @cached_property
    def _copy_paths(self) -> set[bytes]:
        with self._db.begin_read() as connection:
            return list_copy_paths(connection)

    @cached_property
    def _volume_paths(self) -> set[bytes]:
        return {*self._rules_by_root, *self._mount_points, *io_runner.volume_paths}


def _is_real_directory(directory: bytes) -> bool:
    """Return whether `directory` exists and its path contains no symbolic link."""
    return os.path.isdir(directory) and os.path.realpath(directory) == directory


def _find_copy_paths(connection: Connection, listing: DirectoryListing) -> set[bytes]:
    """Return the paths in `listing.photos` that are corrected copies written by albumd."""
    batches = batched((path for path in listing.photos if b".fixed." in path), ROW_BATCH_SIZE, strict=False)
    return {path for batch in batches for path in list_copy_paths(connection, batch)}

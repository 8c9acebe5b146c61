"""The totals of the library and the state of the daemon, for `albumd status`."""

from dataclasses import dataclass
from datetime import datetime

from albumd.db.queries.counts import FileTotal, LibraryCounts, get_last_copy_time, get_library_counts, get_spare_total
from albumd.db.queries.watch_roots import WatchRoot
from albumd.grouping.duplicates import find_duplicates
from albumd.library.daemon_state import (
    get_daemon_pid,
    get_last_scheduled_fix_time,
    get_next_scheduled_fix_time,
    is_restart_required,
)
from albumd.library.session import Library
from albumd.library.watch_roots import describe_offline_directories, list_watch_roots


@dataclass(frozen=True)
class LibraryStatus(LibraryCounts):
    """The totals of the index, with the state of the watch roots and of the daemon."""

    spare_total: FileTotal
    reviewed_total: FileTotal
    duplicate_total: FileTotal
    watch_roots: list[WatchRoot]
    offline_directories: list[tuple[str, str]]
    daemon_pid: int | None
    is_restart_required: bool
    last_fix_time: datetime | None
    """When the schedule last ran or a copy was last written, whichever is later."""
    next_fix_time: datetime | None


def get_library_status(library: Library) -> LibraryStatus:
    """Return the current status of `library`."""
    with library.db.begin_read() as connection:
        counts, last_copy_time = get_library_counts(connection), get_last_copy_time(connection)
        spare_total = get_spare_total(connection, is_reviewed_only=False)
        reviewed_total = get_spare_total(connection, is_reviewed_only=True)
        duplicate_sizes = [duplicate.file.stat.size_bytes for duplicate in find_duplicates(connection)]
    return LibraryStatus(
        **vars(counts),
        spare_total=spare_total,
        reviewed_total=reviewed_total,
        duplicate_total=FileTotal(len(duplicate_sizes), sum(duplicate_sizes)),
        watch_roots=list_watch_roots(library),
        offline_directories=describe_offline_directories(library),
        daemon_pid=get_daemon_pid(library.app_paths),
        is_restart_required=is_restart_required(library),
        last_fix_time=max(filter(None, (get_last_scheduled_fix_time(library), last_copy_time)), default=None),
        next_fix_time=get_next_scheduled_fix_time(library),
    )

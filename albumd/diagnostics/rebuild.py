"""Replacement of a corrupt or missing index with a new one that has the journal's watch roots and decisions.

Nothing else is recovered, because a partial analysis is indistinguishable from a complete one; a scan recomputes the
rest. Every step can be interrupted safely, because the journal is complete before the corrupt index is moved.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp

from albumd.config import AppPaths, Settings
from albumd.db import journal
from albumd.db.database import CorruptIndexError
from albumd.db.queries.decisions import count_decisions_by_kind
from albumd.db.salvage import salvage_decisions
from albumd.errors import AlbumdError
from albumd.library.daemon_state import acquire_daemon_lock
from albumd.library.session import Library


@dataclass(frozen=True)
class RebuildResult:
    """The outcome of `rebuild_index`."""

    corrupt_index_path: Path | None
    """The new path of the corrupt index, or None if the index was missing."""
    watch_root_count: int
    decision_count: int
    is_complete: bool
    """Whether every watch root and decision was readable."""


def rebuild_index(app_paths: AppPaths, settings: Settings) -> RebuildResult:
    """Move a corrupt index aside and create a new one. Raise AlbumdError if it is intact, or a daemon has it open."""
    index_path, moved_path, is_complete = app_paths.database_path, None, True
    journal_path = index_path.with_name(journal.FILE_NAME)
    if index_path.exists():
        with suppress(CorruptIndexError), Library.open(app_paths, settings) as library:
            library.db.check_integrity()
            raise AlbumdError(f"The index {index_path} is intact, and was not changed.")
        with acquire_daemon_lock(app_paths):
            entries, is_complete = salvage_decisions(index_path)
            parsed_journal = journal.parse_file(journal_path)
            # The journal takes precedence, because it is at least as recent as the index.
            journal_keys = {_get_entry_key(entry) for _, entry in parsed_journal.entries}
            new_entries = [entry for entry in entries if _get_entry_key(entry) not in journal_keys]
            journal.append_entries(journal_path, new_entries)
            is_complete |= bool(journal_keys) and not parsed_journal.malformed_lines
            directory = mkdtemp(prefix=f"damaged-{datetime.now():%Y%m%d}-", dir=app_paths.data_directory)
            moved_path = Path(directory, index_path.name)
            for path in (index_path, *app_paths.data_directory.glob(f"{index_path.name}-*")):
                path.rename(moved_path.with_name(path.name))
    with Library.open(app_paths, settings) as library, library.db.begin_read() as connection:
        counts = count_decisions_by_kind(connection)
    return RebuildResult(
        corrupt_index_path=moved_path,
        watch_root_count=counts["folder"],
        decision_count=counts.total() - counts["folder"] - counts["photo_root"] - counts["output_dir"],
        is_complete=is_complete,
    )


def _get_entry_key(entry: journal.JournalEntry) -> tuple[object, ...]:
    return entry.picture and entry.picture.hash, *entry.decision

"""Recovery of watch roots and decisions from a corrupt index of any schema revision."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote_from_bytes

from albumd.db.journal import JournalEntry, PictureKeys

_DECISION_QUERIES = ("picture_id, kind, x, y, r, value FROM decisions",)
# Format 1 has no journal, and stores each kind of decision in a separate table.
_FORMAT1_DECISION_QUERIES = (
    "picture_id, 'mark', x, y, NULL, state FROM marks",
    "picture_id, 'click', x, y, r, CAST(score AS TEXT) FROM clicks",
    "picture_id, 'not_red', x, y, r, NULL FROM rejected_pupils",
    "picture_id, 'no_copy', NULL, NULL, NULL, 'undone' FROM dismissals",
    "picture_id, 'reviewed', NULL, NULL, NULL, reviewed_at FROM reviewed",
    "(SELECT id FROM pictures WHERE hash = picture_hash), 'no_copy', NULL, NULL, NULL, 'deleted' FROM copies"
    " WHERE state = 'deleted'",
    "NULL, 'kept', NULL, NULL, NULL, hash FROM copies WHERE original_path IS NULL AND state != 'deleted'",
    "NULL, 'put_aside', NULL, NULL, NULL, printf('%d %d %d', size, mtime_ns, inode) FROM files WHERE failure_seen",
)


def salvage_decisions(index_path: Path) -> tuple[list[JournalEntry], bool]:
    """Return the readable decisions in `index_path` as journal entries, and whether every query succeeded."""
    errors: list[sqlite3.DatabaseError] = []

    def select_rows(query: str, *parameters: object) -> list[Any]:
        """Return the rows of `SELECT query` up to the first error."""
        rows: list[Any] = []
        try:
            rows.extend(connection.execute(f"SELECT {query}", parameters))
        except sqlite3.DatabaseError as error:
            errors.append(error)
        return rows

    with closing(sqlite3.connect(f"{index_path.as_uri()}?mode=ro", uri=True)) as connection:
        with suppress(sqlite3.DatabaseError):
            connection.execute("PRAGMA writable_schema = ON")  # otherwise SQLite reads nothing from a truncated file
        has_decisions_table = select_rows("1 FROM sqlite_master WHERE name = 'decisions'")
        has_watch_roots_table = select_rows("1 FROM sqlite_master WHERE name = 'watch_roots'")
        source = "watch_roots WHERE is_persistent" if has_watch_roots_table else "folders WHERE remembered"
        entries = [
            JournalEntry(None, ("folder", None, None, None, quote_from_bytes(path)), True)
            for (path,) in select_rows(f"path_bytes FROM {source}")
        ]
        queries = _DECISION_QUERIES if has_decisions_table else _FORMAT1_DECISION_QUERIES
        for picture_id, *decision in [row for query in queries for row in select_rows(query)]:
            keys = [key for (key,) in select_rows("hash FROM contents WHERE picture_id = ?", picture_id)]
            for pixel_hash, width, height in select_rows("hash, width, height FROM pictures WHERE id = ?", picture_id):
                picture = PictureKeys(hash=pixel_hash, width=width, height=height, keys=keys)
                entries.append(JournalEntry(picture, tuple(decision), True))
            if picture_id is None and decision[0] != "no_copy":
                entries.append(JournalEntry(None, tuple(decision), True))
    return entries, not errors

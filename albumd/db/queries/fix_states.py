"""Queries for each file's stored fix state and its last fix failure."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, literal, select, text

from albumd.db.database import get_raw_connection
from albumd.db.queries.photos import IS_ONLINE, build_in_condition
from albumd.db.schema import files, fix_failures, fix_states, stale_fix_states, thresholds

# The files that triggers invalidated, plus those whose state depends on them: their other versions, and the frames of
# their bursts that wait for a donor. Only the few that can have a status other than `none` are returned.
_SELECT_STALE_FILES = text(
    """WITH stale(id) AS (
        SELECT file_id FROM stale_fix_states
        UNION SELECT files.id FROM stale_fix_states CROSS JOIN files USING (picture_id)
        UNION SELECT files.id FROM pictures CROSS JOIN fix_attempts ON fix_attempts.picture_id = pictures.id
            CROSS JOIN files ON files.picture_id = pictures.id
            WHERE burst_id IN (
                SELECT burst_id FROM stale_fix_states
                    CROSS JOIN pictures ON pictures.id = coalesce(picture_id, burst_picture_id)
            )
    ), affected(id) AS (
        SELECT id FROM stale
        UNION SELECT twin.id FROM stale CROSS JOIN files USING (id) CROSS JOIN files AS twin
            ON twin.jpeg_twin_path = files.path_bytes
        UNION SELECT twin.id FROM stale CROSS JOIN files USING (id) CROSS JOIN files AS twin
            ON twin.path_bytes = files.jpeg_twin_path
    )
    SELECT id FROM affected CROSS JOIN files USING (id) LEFT JOIN picture_counts USING (picture_id)
    WHERE blink_count > 0 OR red_count > 0
        OR EXISTS (SELECT 1 FROM fix_states WHERE file_id = files.id)
        OR EXISTS (SELECT 1 FROM copies WHERE original_path = files.path_bytes)
        OR EXISTS (SELECT 1 FROM decisions WHERE picture_id = files.picture_id)"""
)


class FixStateRecord(NamedTuple):
    """A row of the `fix_states` table."""

    file_id: int
    fix_status: str
    fix_note: str | None
    fixed_path: str | None
    min_request_level: int | None


class StoredFixSettings(NamedTuple):
    """The `[fix]` settings that were last written to the index."""

    is_red_eye_enabled: bool
    closed_eyes_mode: str


class FindingCounts(NamedTuple):
    """The numbers of blinks and red-eye findings in a picture."""

    blink_count: int
    red_count: int


class FixFailure(NamedTuple):
    """The reason why a file's copy could not be written."""

    message: str
    is_name_conflict: bool


class NameConflict(NamedTuple):
    """An original whose copy was not written because another file exists at `conflicting_path`."""

    file_id: int
    original_path: Path
    conflicting_path: Path


def pop_stale_file_ids(connection: Connection) -> Sequence[int]:
    """Return the ids of the files whose fix state must be recomputed, and clear `stale_fix_states`."""
    if not connection.exec_driver_sql("SELECT 1 FROM stale_fix_states LIMIT 1").first():
        return []
    file_ids = connection.scalars(_SELECT_STALE_FILES).all()
    connection.execute(delete(stale_fix_states))
    return file_ids


def get_stored_fix_settings(connection: Connection) -> StoredFixSettings:
    """Return the `[fix]` settings in the `thresholds` table."""
    row = connection.execute(select(thresholds)).one()
    return StoredFixSettings(is_red_eye_enabled=row.is_red_eye_enabled, closed_eyes_mode=row.closed_eyes_mode)


def delete_fix_states(connection: Connection, file_ids: Collection[int]) -> None:
    """Delete the fix states of `file_ids`."""
    connection.execute(delete(fix_states).where(build_in_condition(fix_states.c.file_id, file_ids)))


def insert_fix_states(connection: Connection, records: Sequence[FixStateRecord]) -> None:
    """Insert `records`, which may be empty."""
    if records:
        connection.execute(insert(fix_states), [record._asdict() for record in records])


def get_finding_counts(connection: Connection, picture_id: int) -> FindingCounts:
    """Return the counts for `picture_id`, which are zero if it has no row."""
    query = "SELECT blink_count, red_count FROM picture_counts WHERE picture_id = ?"
    blink_count, red_count = get_raw_connection(connection).execute(query, (picture_id,)).fetchone() or (0, 0)
    return FindingCounts(blink_count=blink_count, red_count=red_count)


def get_fix_failure(connection: Connection, file_id: int) -> FixFailure | None:
    """Return the failure of the last fix of `file_id`, or None."""
    query = "SELECT note, conflicting_path FROM fix_failures WHERE file_id = ?"
    for message, conflicting_path in get_raw_connection(connection).execute(query, (file_id,)):
        return FixFailure(message=message, is_name_conflict=bool(conflicting_path))
    return None


def set_fix_failure(connection: Connection, file_id: int, message: str, conflicting_path: Path | None) -> None:
    """Record a failure for `file_id`, unless the file is no longer indexed."""
    values = files.c.id, literal(message), literal(conflicting_path and os.fsencode(conflicting_path))
    query = select(*values).where(files.c.id == file_id)
    connection.execute(insert(fix_failures).prefix_with("OR REPLACE").from_select(list(fix_failures.c), query))


def delete_fix_failure(connection: Connection, file_id: int) -> None:
    """Delete the failure of `file_id`, if it has one."""
    connection.execute(delete(fix_failures).where(fix_failures.c.file_id == file_id))


def list_name_conflicts(connection: Connection) -> list[NameConflict]:
    """Return the name conflicts of online files."""
    query = select(files.c.id, files.c.path_bytes, fix_failures.c.conflicting_path).join(fix_failures)
    has_conflict = files.c.id.in_(select(fix_failures.c.file_id).where(fix_failures.c.conflicting_path.is_not(None)))
    return [
        NameConflict(
            file_id=row.id,
            original_path=Path(os.fsdecode(row.path_bytes)),
            conflicting_path=Path(os.fsdecode(row.conflicting_path)),
        )
        for row in connection.execute(query.where(has_conflict, IS_ONLINE))
    ]

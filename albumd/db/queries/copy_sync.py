"""Queries that compare the `copies` table with the indexed files, for `albumd.copies.sync`."""

import os
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, exists, func, select, update

from albumd.db.queries.copies import IS_ACTIVE_COPY, Copy, CopyState, find_copies
from albumd.db.queries.photos import IS_ONLINE, Photo, build_in_condition, build_path_condition, find_photos
from albumd.db.schema import copies, decisions, directories, files

_IS_ORIGINAL = files.c.path_bytes == copies.c.original_path


class CopyFingerprint(NamedTuple):
    """The recorded size and mtime of a copy. `file_id` identifies its original."""

    file_id: int
    path: bytes
    size_bytes: int
    mtime_ns: int
    state: str
    has_original_changed: bool
    """The original's ctime differs from the one recorded with the copy."""


def list_sync_pending_photos(connection: Connection) -> list[Photo]:
    """Return the online files that gained or lost their picture since the last sync."""
    return find_photos(connection, files.c.is_sync_pending, IS_ONLINE)


def list_photos_by_prefix(connection: Connection, path_prefix: Path) -> list[Photo]:
    """Return the files whose path starts with `path_prefix`."""
    prefix = os.fsencode(path_prefix)
    # 0xFF never occurs in UTF-8, so practically no path exceeds the upper bound.
    return find_photos(connection, files.c.path_bytes.between(prefix, prefix + b"\xff" * 255))


def list_indexed_copy_paths(connection: Connection) -> set[bytes]:
    """Return the paths of active copies that are still indexed as photos."""
    query = select(files.c.path_bytes).join(copies, copies.c.path == files.c.path_bytes).where(IS_ACTIVE_COPY)
    return set(connection.scalars(query))


def list_copies_of_files(connection: Connection, file_ids: Collection[int]) -> list[Copy]:
    """Return the copies whose originals have `file_ids`."""
    original_paths = select(files.c.path_bytes).where(build_in_condition(files.c.id, file_ids))
    return find_copies(connection, copies.c.original_path.in_(original_paths))


def list_copies_of_unindexed_files(connection: Connection) -> list[Copy]:
    """Return the copies whose `original_path` is set but is not in the index."""
    return find_copies(connection, copies.c.original_path.is_not(None), ~exists().where(_IS_ORIGINAL))


def list_expired_orphans(connection: Connection, max_walk_seconds: float, retention_seconds: float) -> list[Copy]:
    """Return the detached copies, other than kept ones, whose originals count as deleted.

    Args:
        max_walk_seconds: A copy is omitted while an unread online file changed within this time of its `orphaned_at`.
        retention_seconds: A deleted copy is omitted for this long, so that the deletion holds if the original returns.
    """
    is_contemporary = func.abs(files.c.changed_at - copies.c.orphaned_at) < max_walk_seconds
    has_unread_candidate = exists().where(files.c.status == "waiting", is_contemporary, IS_ONLINE)
    is_due = IS_ACTIVE_COPY | (func.abs(copies.c.orphaned_at - time.time()) >= retention_seconds)
    is_detached = copies.c.original_path.is_(None)
    return find_copies(connection, is_detached, copies.c.state != CopyState.KEPT, is_due, ~has_unread_candidate)


def list_unrecorded_deletions(connection: Connection, file_ids: Collection[int]) -> list[Photo]:
    """Return the files among `file_ids` that have no copy row, although their picture has a deletion decision."""
    picture_ids = select(decisions.c.picture_id).where(decisions.c.kind == "no_copy", decisions.c.value == "deleted")
    has_copy = exists().where(_IS_ORIGINAL).correlate(files)
    return find_photos(
        connection, build_in_condition(files.c.id, file_ids), files.c.picture_id.in_(picture_ids), ~has_copy
    )


def list_matching_file_names(connection: Connection, directory: Path, substring: str) -> set[str]:
    """Return the names of the indexed files directly in `directory` whose path contains `substring`."""
    directory_id = select(directories.c.id).where(directories.c.path_bytes == os.fsencode(directory)).scalar_subquery()
    is_match = func.instr(files.c.path_bytes, os.fsencode(substring)) > 0
    paths = connection.scalars(select(files.c.path_bytes).where(files.c.directory_id == directory_id, is_match))
    return {os.fsdecode(os.path.basename(path)) for path in paths}


def list_copy_fingerprints(
    connection: Connection, paths: Iterable[Path], file_ids: Collection[int]
) -> set[CopyFingerprint]:
    """Return the copies at or below `paths`, and those whose original is there or has one of `file_ids`.

    Copies whose original is unread or offline are omitted.
    """
    query = (
        select(files.c.id.label("file_id"), *copies.c["path", "size_bytes", "mtime_ns", "state"])
        .add_columns(files.c.ctime_ns.is_distinct_from(copies.c.last_ctime_ns).label("has_original_changed"))
        .join_from(copies, files, _IS_ORIGINAL)
        .where(files.c.status == "ok", IS_ONLINE)
    )
    conditions = [
        build_path_condition(column, [path]) for path in paths for column in copies.c["path", "original_path"]
    ]
    conditions.append(build_in_condition(files.c.id, file_ids))
    rows = {row for condition in conditions for row in connection.execute(query.where(condition))}
    return {CopyFingerprint(**row._asdict()) for row in rows}


def mark_photos_synced(connection: Connection, photos: Iterable[Photo]) -> None:
    """Clear `is_sync_pending` on each of `photos` whose picture is unchanged. `photos` must not be empty."""
    is_unchanged = (files.c.id == bindparam("file")) & files.c.picture_id.is_not_distinct_from(bindparam("picture"))
    last_picture_id = func.coalesce(files.c.picture_id, files.c.last_picture_id)
    statement = update(files).where(is_unchanged).values(is_sync_pending=False, last_picture_id=last_picture_id)
    connection.execute(statement, [{"file": photo.id, "picture": photo.picture_id} for photo in photos])

"""Queries on tombstones, which record recently removed files so that moves can be detected."""

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, insert, select, tuple_, update

from albumd.db.queries.files import (
    FINGERPRINT_COLUMNS,
    IS_WAITING,
    FileRecord,
    build_fingerprint_columns,
    build_records,
)
from albumd.db.schema import contents, files, tombstones
from albumd.db.serialisation import format_timestamp
from albumd.filesystem.fingerprints import Fingerprint

_SELECT_TOMBSTONES = select(
    *tombstones.c["file_id", "name", *FINGERPRINT_COLUMNS, "inode", "content_id", "is_backlog"], contents.c.picture_id
).outerjoin_from(tombstones, contents)
_SELECT_BY_CONTENT = _SELECT_TOMBSTONES.where(tombstones.c.content_id == bindparam("content")).limit(1)
_DELETE_TOMBSTONE = delete(tombstones).where(tombstones.c.file_id == bindparam("file"))


class Tombstone(NamedTuple):
    """The last known state of a removed file."""

    file_id: int
    name: bytes
    fingerprint: Fingerprint
    inode: int | None
    content_id: int | None
    picture_id: int | None
    is_backlog: bool


def replace_files_with_tombstones(connection: Connection, records: Sequence[FileRecord]) -> None:
    """Delete the files in `records`, which must not be empty, and insert a tombstone for each."""
    removed_at = format_timestamp()
    rows = [
        {"file_id": file.id, "name": os.path.basename(file.path_bytes), "removed_at": removed_at}
        | {"inode": file.inode, "content_id": file.content_id, "is_backlog": file.is_backlog}
        | build_fingerprint_columns(file.fingerprint)
        for file in records
    ]
    connection.execute(insert(tombstones).prefix_with("OR REPLACE"), rows)
    connection.execute(delete(files).where(files.c.id == bindparam("file")), [{"file": file.id} for file in records])


def propagate_backlog_flag(connection: Connection, records: Sequence[FileRecord]) -> None:
    """Set `is_backlog` on the files that are later duplicates of a backlog file in `records`."""
    first_ids = {file.content_id: file.id for file in sorted(records, key=lambda file: -file.id) if file.is_backlog}
    if rows := [{"file": file_id, "content": content_id} for content_id, file_id in first_ids.items() if content_id]:
        is_later_duplicate = (files.c.content_id == bindparam("content")) & (files.c.id > bindparam("file"))
        connection.execute(update(files).where(is_later_duplicate, ~files.c.is_backlog).values(is_backlog=True), rows)


def list_move_candidates(connection: Connection) -> list[Tombstone]:
    """Return the tombstones with the size and modification time of a waiting file, by descending file id."""
    if not connection.scalar(select(exists(tombstones.select()))):
        return []
    waiting_files = select(files.c.size, files.c.mtime_ns).where(IS_WAITING)
    query = _SELECT_TOMBSTONES.where(tuple_(tombstones.c.size, tombstones.c.mtime_ns).in_(waiting_files))
    return build_records(Tombstone, connection.execute(query.order_by(tombstones.c.file_id.desc())))


def get_tombstone_by_content(connection: Connection, content_id: int) -> Tombstone | None:
    """Return any one tombstone with `content_id`, or None."""
    return next(iter(build_records(Tombstone, connection.execute(_SELECT_BY_CONTENT, {"content": content_id}))), None)


def filter_tombstone_ids(connection: Connection, file_ids: Collection[int]) -> set[int]:
    """Return the `file_ids` that have a tombstone."""
    return set(connection.scalars(select(tombstones.c.file_id).where(tombstones.c.file_id.in_(file_ids))))


def delete_tombstone(connection: Connection, file_id: int) -> None:
    """Delete the tombstone with `file_id`."""
    connection.execute(_DELETE_TOMBSTONE, {"file": file_id})


def expire_tombstones(connection: Connection, *, now: str, cutoff: str) -> None:
    """Delete the tombstones older than `cutoff`, and clamp timestamps from a fast clock to `now`."""
    connection.execute(update(tombstones).where(tombstones.c.removed_at > now).values(removed_at=now))
    connection.execute(delete(tombstones).where(tombstones.c.removed_at < cutoff))

"""Queries on indexed directories and on the scan times of watch roots."""

import sqlite3
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, delete, select, update
from sqlalchemy.dialects.sqlite import insert

from albumd.db.queries.photos import build_path_condition
from albumd.db.schema import directories, watch_roots
from albumd.db.serialisation import format_timestamp
from albumd.filesystem.paths import get_descendant_range

_SELECT_BY_PATH = (
    "SELECT path_bytes, id, mount, offline_reason, companions_digest FROM directories WHERE path_bytes = ?"
)
_SELECT_TREE = f"{_SELECT_BY_PATH} OR (path_bytes >= ? AND path_bytes < ?)"


class DirectoryRecord(NamedTuple):
    """A row of `directories`."""

    id: int
    mount_point: bytes | None
    """The directory itself if it is a mount point, or the containing mount point if it is a watch root."""
    offline_reason: str | None
    companions_digest: str | None


def get_directory(connection: sqlite3.Connection, path: bytes) -> DirectoryRecord | None:
    """Return the directory at `path`, or None if it is not indexed."""
    return _build_directories(connection.execute(_SELECT_BY_PATH, (path,))).get(path)


def get_directory_tree(connection: sqlite3.Connection, path: bytes) -> dict[bytes, DirectoryRecord]:
    """Return the directory at `path` and all its descendants, by path."""
    return _build_directories(connection.execute(_SELECT_TREE, (path, *get_descendant_range(path))))


def _build_directories(cursor: sqlite3.Cursor) -> dict[bytes, DirectoryRecord]:
    return {
        path: DirectoryRecord(id=directory_id, mount_point=mount_point, offline_reason=reason, companions_digest=digest)
        for path, directory_id, mount_point, reason, digest in cursor
    }


def upsert_directory(connection: Connection, path: bytes, mount_point: bytes | None) -> int:
    """Record the directory at `path` as online, and return its id."""
    columns = {"mount": mount_point, "offline_reason": None}
    statement = insert(directories).values(path_bytes=path, **columns)
    connection.execute(statement.on_conflict_do_update(["path_bytes"], set_=columns))
    return int(connection.execute(select(directories.c.id).filter_by(path_bytes=path)).scalar_one())


def set_offline_reason(connection: Connection, path: bytes, reason: str) -> None:
    """Set `reason` on the directory at `path`, inserting it if necessary, and on all its descendants."""
    connection.execute(insert(directories).values(path_bytes=path).on_conflict_do_nothing())
    is_in_tree = build_path_condition(directories.c.path_bytes, [path])
    connection.execute(update(directories).where(is_in_tree).values(offline_reason=reason))


def set_companions_digest(connection: Connection, directory_id: int, digest: str | None) -> None:
    """Store the `digest` of the companion files in the directory with `directory_id`."""
    connection.execute(update(directories).where(directories.c.id == directory_id).values(companions_digest=digest))


def delete_directories(connection: Connection, directory_ids: Collection[int]) -> None:
    """Delete the directories with `directory_ids`. Their files must already be deleted."""
    connection.execute(delete(directories).where(directories.c.id.in_(directory_ids)))


def get_root_scan_times(connection: sqlite3.Connection) -> dict[bytes, str | None]:
    """Return the time of each watch root's last complete scan, by path. It is None until the first scan ends."""
    return dict(connection.execute("SELECT path_bytes, scanned_at FROM watch_roots"))


def mark_root_scanned(connection: Connection, path: bytes) -> None:
    """Set the scan time of the watch root at `path` to the current time."""
    statement = update(watch_roots).where(watch_roots.c.path_bytes == path)
    connection.execute(statement.values(scanned_at=format_timestamp()))

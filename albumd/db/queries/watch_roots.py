"""Queries on the watch roots, and on the directories below them."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update
from sqlalchemy.dialects.sqlite import insert

from albumd.db.queries.files import FileRecord, find_files
from albumd.db.queries.photos import build_path_condition
from albumd.db.schema import directories, files, watch_roots

_ROOT_PATH = watch_roots.c.path_bytes
_DIRECTORY_PATH = directories.c.path_bytes


@dataclass(frozen=True)
class WatchRoot:
    """A watched directory, as last indexed."""

    path: Path
    photo_count: int = 0
    is_persistent: bool = False
    """False if only the configuration file names it."""
    offline_reason: str | None = None
    rescan_reason: str | None = None
    """Why file system events are unreliable here, so that the daemon depends on the rescan."""


def get_roots_by_path(connection: Connection) -> dict[bytes, WatchRoot]:
    """Return every watch root, keyed by its path."""
    query = select(watch_roots, directories.c.offline_reason).outerjoin(directories, _DIRECTORY_PATH == _ROOT_PATH)
    return {
        row.path_bytes: WatchRoot(
            path=Path(os.fsdecode(row.path_bytes)),
            photo_count=_count_below(connection, files.c.path_bytes, [row.path_bytes]),
            is_persistent=row.is_persistent,
            offline_reason=row.offline_reason,
            rescan_reason=row.rescan_reason,
        )
        for row in connection.execute(query).all()
    }


def list_root_paths(connection: Connection) -> list[bytes]:
    """Return the paths of the watch roots, sorted."""
    return list(connection.scalars(select(_ROOT_PATH).order_by(_ROOT_PATH)))


def list_unscanned_root_paths(connection: Connection) -> list[bytes]:
    """Return the paths of the watch roots whose first walk has not finished."""
    return list(connection.scalars(select(_ROOT_PATH).where(watch_roots.c.scanned_at.is_(None))))


def list_transient_root_paths(connection: Connection) -> list[bytes]:
    """Return the paths of the watch roots that came only from the configuration file."""
    return list(connection.scalars(select(_ROOT_PATH).where(~watch_roots.c.is_persistent)))


def insert_root(connection: Connection, path: bytes, *, is_persistent: bool) -> None:
    """Add the watch root `path`, unless it exists."""
    statement = insert(watch_roots).values(path_bytes=path, is_persistent=is_persistent)
    connection.execute(statement.on_conflict_do_nothing())


def upsert_persistent_root(connection: Connection, path: bytes) -> None:
    """Add the watch root `path`, or make the existing one persistent."""
    statement = insert(watch_roots).values(path_bytes=path, is_persistent=True)
    connection.execute(statement.on_conflict_do_update(["path_bytes"], set_={"is_persistent": True}))


def update_rescan_reason(connection: Connection, path: bytes, reason: str | None) -> None:
    """Set `WatchRoot.rescan_reason` for the watch root `path`."""
    connection.execute(update(watch_roots).filter_by(path_bytes=path).values(rescan_reason=reason))


def delete_root(connection: Connection, path: bytes) -> None:
    """Delete the watch root `path`. Its directories and files remain."""
    connection.execute(delete(watch_roots).filter_by(path_bytes=path))


def list_mount_paths(connection: Connection) -> list[bytes]:
    """Return the listed watch roots, and the mount points inside them."""
    return list(connection.scalars(select(_DIRECTORY_PATH).where(directories.c.mount.is_not(None))))


def get_offline_reasons(connection: Connection) -> dict[bytes, str]:
    """Return the reason for every offline directory, keyed by its path."""
    rows = connection.execute(select(directories).where(directories.c.offline_reason.is_not(None)))
    return {row.path_bytes: row.offline_reason for row in rows}


def list_directory_paths(connection: Connection) -> set[bytes]:
    """Return the path of every indexed directory."""
    return set(connection.scalars(select(_DIRECTORY_PATH)))


def list_online_directories(connection: Connection, root: bytes | None) -> Sequence[bytes]:
    """Return the paths of the online directories at or below `root`, or of all if it is None."""
    query = select(_DIRECTORY_PATH).where(directories.c.offline_reason.is_(None))
    return connection.scalars(query.where(build_path_condition(_DIRECTORY_PATH, [root])) if root else query).all()


def list_unwatched_directories(connection: Connection, roots: Collection[bytes]) -> Sequence[bytes]:
    """Return the directories outside `roots` that contain photos, which were indexed individually."""
    has_photos = exists().where(files.c.directory_id == directories.c.id)
    is_outside = ~build_path_condition(_DIRECTORY_PATH, roots)
    return connection.scalars(select(_DIRECTORY_PATH).where(is_outside, has_photos)).all()


def count_directories(connection: Connection, roots: Collection[bytes]) -> int:
    """Return the number of indexed directories at or below `roots`."""
    return _count_below(connection, _DIRECTORY_PATH, roots)


def is_directory_indexed(connection: Connection, path: bytes) -> bool:
    """Return whether the directory `path` itself is indexed."""
    return bool(connection.scalar(select(directories.c.id).filter_by(path_bytes=path)))


def has_indexed_directories(connection: Connection, path: bytes) -> bool:
    """Return whether a directory at or below `path` is indexed."""
    return bool(connection.scalar(select(exists().where(build_path_condition(_DIRECTORY_PATH, [path])))))


def has_indexed_files(connection: Connection, path: bytes | Path) -> bool:
    """Return whether a file at or below `path` is indexed."""
    return bool(connection.scalar(select(exists().where(build_path_condition(files.c.path_bytes, [path])))))


def list_subtree_files(connection: Connection, root: bytes, excluded_roots: Collection[bytes]) -> list[FileRecord]:
    """Return the files below `root`, except those below `excluded_roots`."""
    directory_ids = select(directories.c.id).where(_build_subtree_condition(root, excluded_roots))
    return find_files(connection, files.c.directory_id.in_(directory_ids))


def delete_subtree(connection: Connection, root: bytes, excluded_roots: Collection[bytes]) -> None:
    """Delete the directories at or below `root`, except those at or below `excluded_roots`. They must be empty."""
    connection.execute(delete(directories).where(_build_subtree_condition(root, excluded_roots)))


def _build_subtree_condition(root: bytes, excluded_roots: Collection[bytes]) -> ColumnElement[bool]:
    return build_path_condition(_DIRECTORY_PATH, [root]) & ~build_path_condition(_DIRECTORY_PATH, excluded_roots)


def _count_below(connection: Connection, column: ColumnElement[bytes], roots: Collection[bytes]) -> int:
    return connection.execute(select(func.count()).where(build_path_condition(column, roots))).scalar_one()

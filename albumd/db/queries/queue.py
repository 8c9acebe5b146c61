"""The queue of files to read. It is the column `files.priority`, so it survives a restart."""

import time
from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, LargeBinary, and_, cast, exists, func, select, update

from albumd.db.queries.app_state import get_app_state, set_app_state
from albumd.db.queries.files import FileRecord, find_files
from albumd.db.queries.photos import IS_ONLINE, build_path_condition
from albumd.db.schema import files, pictures
from albumd.filesystem.fingerprints import Fingerprint


class Priority(IntEnum):
    """A queue priority. The highest value is read first, and ties are read newest first."""

    OUTDATED = 1
    """The file has results, but part of them comes from another analysis version."""
    REHASH = 2
    """The file has results, but it was renamed or its status changed, so its bytes are hashed again."""
    BACKLOG = 3
    NEW = 4


class QueuedFile(NamedTuple):
    """A file in the queue, with the fingerprint that it had when it was queued."""

    id: int
    path: bytes
    fingerprint: Fingerprint


class QueueFilter(NamedTuple):
    """A subset of the queue. Offline files are always excluded."""

    paths: Sequence[bytes] | None = None
    """The files and directory trees to include, or None for all."""
    settle_seconds: float = 0
    min_priority: Priority = Priority.OUTDATED


def build_unindexed_path_condition(paths: Sequence[bytes]) -> ColumnElement[bool]:
    """Build a condition that matches files at or under `paths` without using the path index.

    The cast keeps SQLite on a queue's index. With the path index, it would sort the whole backlog for every batch.
    """
    return build_path_condition(cast(files.c.path_bytes, LargeBinary), paths)


def _build_condition(queue_filter: QueueFilter) -> ColumnElement[bool]:
    conditions = [files.c.priority >= int(queue_filter.min_priority), IS_ONLINE]
    if queue_filter.paths is not None:
        conditions.append(build_unindexed_path_condition(queue_filter.paths))
    if queue_filter.settle_seconds:
        # The absolute difference prevents a clock that was set back from blocking the queue.
        conditions.append(func.abs(func.coalesce(files.c.changed_at, 0) - time.time()) >= queue_filter.settle_seconds)
    return and_(*conditions)


def list_queued_files(connection: Connection, queue_filter: QueueFilter, limit: int) -> list[QueuedFile]:
    """Return up to `limit` files that match `queue_filter`, in queue order."""
    rows = connection.execute(
        select(*files.c["id", "path_bytes", "size", "mtime_ns", "ctime_ns"])
        .where(_build_condition(queue_filter))
        .order_by(files.c.priority.desc(), files.c.mtime_ns.desc())
        .limit(limit)
    )
    return [
        QueuedFile(id=row.id, path=row.path_bytes, fingerprint=(row.size, row.mtime_ns, row.ctime_ns)) for row in rows
    ]


def list_queued_files_by_id(connection: Connection, file_ids: Collection[int]) -> list[FileRecord]:
    """Return the files with `file_ids` that are queued and online."""
    return find_files(connection, files.c.id.in_(file_ids), _build_condition(QueueFilter()))


def count_queued_files(connection: Connection, queue_filter: QueueFilter) -> int:
    """Return the number of files that match `queue_filter`."""
    return connection.execute(select(func.count()).where(_build_condition(queue_filter))).scalar_one()


def enqueue_outdated_files(connection: Connection, version: str, timeout_seconds: float) -> None:
    """Queue files whose analysis version differs from `version`. Their results remain until they are replaced.

    Failed files are also queued if `version` or `timeout_seconds` has changed since the last call.
    """
    # Two comparisons can use the index, whereas `!=` cannot.
    is_outdated = (pictures.c.analysis_version < version) | (pictures.c.analysis_version > version)
    _enqueue_files(connection, files.c.picture_id.in_(select(pictures.c.id).where(is_outdated)), Priority.OUTDATED)
    # Dequeue files that are current again because the previous settings or weights were restored.
    is_current = exists().where(pictures.c.id == files.c.picture_id, pictures.c.analysis_version == version)
    statement = update(files).where(files.c.priority == int(Priority.OUTDATED), is_current)
    connection.execute(statement.values(priority=None))
    configuration = f"{version}, {timeout_seconds:g} s"
    if get_app_state(connection, "tried_with") != configuration:
        _enqueue_files(connection, files.c.status == "failed", Priority.OUTDATED)
        set_app_state(connection, "tried_with", configuration)


def enqueue_retries(connection: Connection, directory: bytes) -> None:
    """Queue the files under `directory` that failed because of an I/O error rather than their content."""
    condition = and_(files.c.status == "failed", files.c.is_retryable, build_unindexed_path_condition([directory]))
    _enqueue_files(connection, condition, Priority.BACKLOG)


def _enqueue_files(connection: Connection, condition: ColumnElement[bool], priority: Priority) -> None:
    connection.execute(update(files).where(condition, files.c.priority.is_(None)).values(priority=priority))

"""Stored image embeddings and their queue.

A shot's embedding belongs to its main version. While content search is enabled, triggers keep `embedding_queue` equal
to the main versions that have a file but no embedding.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, delete, exists, func, select

from albumd.db.database import get_raw_connection
from albumd.db.queries.app_state import get_app_state, set_app_state
from albumd.db.queries.bursts import JSON_ARRAY_SQL, serialise_ids
from albumd.db.queries.photos import IS_ONLINE
from albumd.db.queries.queue import build_unindexed_path_condition
from albumd.db.schema import embedding_queue, embeddings, files
from albumd.filesystem.fingerprints import Fingerprint

_VERSION_KEY = "embedding_version"
IS_EMBEDDING_ENABLED_SQL = f"EXISTS (SELECT 1 FROM app_state WHERE name = '{_VERSION_KEY}' AND value != '')"
# Callers may append further conditions on `pictures`.
ENQUEUE_EMBEDDINGS_SQL = """INSERT INTO embedding_queue (picture_id) SELECT id FROM pictures WHERE is_main_version
    AND EXISTS (SELECT 1 FROM files WHERE picture_id = pictures.id)
    AND NOT EXISTS (SELECT 1 FROM embeddings WHERE picture_id = pictures.id)"""


class QueuedPicture(NamedTuple):
    """A picture that needs an embedding, and an online file that contains it."""

    id: int
    path: bytes
    fingerprint: Fingerprint


def get_embedding_version(connection: Connection) -> str:
    """Return the version of the stored embeddings, which is empty while content search is disabled."""
    return get_app_state(connection, _VERSION_KEY) or ""


def reset_embeddings(connection: Connection, version: str) -> None:
    """Delete all embeddings, and queue every shot for `version` unless that is empty."""
    connection.execute(delete(embeddings))
    connection.execute(delete(embedding_queue))
    set_app_state(connection, _VERSION_KEY, version)
    if version:
        connection.exec_driver_sql(ENQUEUE_EMBEDDINGS_SQL)


def count_queued_pictures(connection: Connection) -> int:
    """Return the number of shots without an embedding, including offline and failed ones."""
    return connection.scalar(select(func.count()).select_from(embedding_queue)) or 0


def count_ready_pictures(connection: Connection, paths: Sequence[bytes] | None) -> int:
    """Return the number of queued pictures with an online file under `paths`, or anywhere if it is None."""
    has_file = exists().where(*_build_file_conditions(paths))
    return connection.scalar(select(func.count()).select_from(embedding_queue).where(has_file)) or 0


def list_ready_pictures(
    connection: Connection, paths: Sequence[bytes] | None, failed_before: float, limit: int
) -> list[QueuedPicture]:
    """Return up to `limit` of the pictures that `count_ready_pictures` counts, most recently indexed first.

    A picture whose last attempt failed is omitted, unless that was before the Unix time `failed_before`.
    """
    file_id: Select[int] = select(func.min(files.c.id)).where(*_build_file_conditions(paths)).correlate(embedding_queue)
    file = files.alias()
    query = (
        select(*file.c["picture_id", "path_bytes", "size", "mtime_ns", "ctime_ns"])
        .join_from(embedding_queue, file, file.c.id == file_id.scalar_subquery())
        .where(func.coalesce(embedding_queue.c.failed_at, 0) < failed_before)
        .order_by(embedding_queue.c.picture_id.desc())
        .limit(limit)
    )
    return [
        QueuedPicture(id=row.picture_id, path=row.path_bytes, fingerprint=(row.size, row.mtime_ns, row.ctime_ns))
        for row in connection.execute(query)
    ]


def _build_file_conditions(paths: Sequence[bytes] | None) -> list[ColumnElement[bool]]:
    conditions = [files.c.picture_id == embedding_queue.c.picture_id, IS_ONLINE]
    return conditions if paths is None else [*conditions, build_unindexed_path_condition(paths)]


def store_embeddings(connection: Connection, vectors: Mapping[int, bytes | None]) -> None:
    """Store `vectors` by picture id, for the pictures that are still queued. None records a failed attempt."""
    execute = get_raw_connection(connection).execute
    for picture_id, vector in vectors.items():
        if vector is None:
            execute("UPDATE embedding_queue SET failed_at = ? WHERE picture_id = ?", (time.time(), picture_id))
        elif execute("DELETE FROM embedding_queue WHERE picture_id = ?", (picture_id,)).rowcount:
            execute("INSERT INTO embeddings VALUES (?, ?)", (picture_id, vector))


def get_shot_embeddings(connection: Connection, shot_ids: Collection[int]) -> dict[int, bytes]:
    """Return the embeddings of `shot_ids` by shot id, packed by `vision.embeddings.vectors`. Some may be absent."""
    query = f"""SELECT coalesce(shot_id, id), vector FROM pictures CROSS JOIN embeddings ON picture_id = pictures.id
        WHERE shot_id IN {JSON_ARRAY_SQL} OR shot_id IS NULL AND id IN {JSON_ARRAY_SQL}"""
    return dict(get_raw_connection(connection).execute(query, (serialise_ids(shot_ids),) * 2))

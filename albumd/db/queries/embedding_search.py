"""The queries of a content search. They run in a worker, so this module must not import SQLAlchemy."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# The vectors of one batch stay within the CPU cache when they are converted to float32.
BATCH_SIZE = 256


class FileFilter(NamedTuple):
    """A condition on the view `photos`, with qmark parameters."""

    sql: str
    parameters: Sequence[object]


def get_data_version(connection: sqlite3.Connection) -> int:
    """Return a number that changes whenever another connection commits."""
    return int(connection.execute("PRAGMA data_version").fetchall()[0][0])


def iter_embeddings(connection: sqlite3.Connection, after_id: int) -> Iterator[tuple[tuple[int, ...], bytes]]:
    """Yield batches of the picture ids above `after_id`, in ascending order, with their concatenated vectors."""
    query = "SELECT picture_id, vector FROM embeddings WHERE picture_id > ? ORDER BY picture_id"
    cursor = connection.execute(query, (after_id,))
    while rows := cursor.fetchmany(BATCH_SIZE):
        picture_ids, vectors = zip(*rows, strict=True)
        yield picture_ids, b"".join(vectors)


def list_main_picture_ids(connection: sqlite3.Connection, file_filter: FileFilter) -> list[int]:
    """Return the main version of each shot that has a file in `file_filter`. Ids may repeat."""
    query = f"""SELECT coalesce(
        (SELECT id FROM pictures WHERE shot_id = photos.shot_id AND is_main_version), picture_id
    ) FROM photos WHERE +picture_id IS NOT NULL AND ({file_filter.sql})"""
    return [picture_id for (picture_id,) in connection.execute(query, file_filter.parameters)]


def find_shot_file(connection: sqlite3.Connection, picture_id: int, file_filter: FileFilter | None) -> int | None:
    """Return the id of the best file in `file_filter` that shows the shot of `picture_id`, or None."""
    sql, parameters = file_filter or ("1", ())
    query = f"""SELECT id FROM photos WHERE picture_id IN (
            SELECT ? UNION SELECT id FROM pictures WHERE shot_id = (SELECT shot_id FROM pictures WHERE id = ?)
        ) AND ({sql}) ORDER BY status = 'offline', picture_id != ?, version_rank, id LIMIT 1"""
    rows = connection.execute(query, (picture_id, picture_id, *parameters, picture_id)).fetchall()
    return rows[0][0] if rows else None

"""Queries on the catalogue and its queue, `files.catalogue_request_count`, which triggers increment."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select, update

from albumd.db.database import get_raw_connection
from albumd.db.queries.files import FINGERPRINT_COLUMNS, IS_WAITING, build_records
from albumd.db.queries.photos import IS_ONLINE, build_in_condition
from albumd.db.queries.queue import build_unindexed_path_condition
from albumd.db.schema import contents, face_names, files
from albumd.filesystem.fingerprints import Fingerprint

_IS_QUEUED = files.c.catalogue_request_count.is_not(None)
# A file that is in the tag queue is skipped, because its face names and date may still change.
_SELECT_REQUESTS = (
    select(*files.c["id", "path_bytes", *FINGERPRINT_COLUMNS, "content_id", "picture_id", "catalogue_request_count"])
    .add_columns(contents.c.catalogue_tags)
    .join(contents, contents.c.id == files.c.content_id)
    .where(_IS_QUEUED, files.c.tag_request_count.is_(None), IS_ONLINE)
)


class CatalogueRequest(NamedTuple):
    """An analysed, online file in the catalogue's queue."""

    id: int
    path_bytes: bytes
    fingerprint: Fingerprint
    content_id: int
    picture_id: int
    catalogue_request_count: int
    catalogue_tags: Any
    """The embedded tags as `CatalogueTags`, or None if they have not been read."""


class SearchDocument(NamedTuple):
    """The normalised text of each column of `search_index`."""

    keywords: str
    caption: str
    people: str
    location: str
    path: str


def list_catalogue_requests(
    connection: Connection, paths: Sequence[bytes] | None, limit: int
) -> list[CatalogueRequest]:
    """Return up to `limit` queued files under `paths` (None for all). Files queued by an upgrade come last."""
    query = _SELECT_REQUESTS if paths is None else _SELECT_REQUESTS.where(build_unindexed_path_condition(paths))
    query = query.order_by(files.c.catalogue_request_count.desc()).limit(limit)
    return build_records(CatalogueRequest, connection.execute(query))


def count_catalogue_requests(connection: Connection) -> int:
    """Return the number of files that are queued, or will be after their analysis, including offline ones."""
    count_query = select(func.count()).select_from(files)
    return sum(connection.execute(count_query.where(condition)).scalar_one() for condition in (_IS_QUEUED, IS_WAITING))


def enqueue_unread_contents(connection: Connection) -> None:
    """Queue the files whose embedded tags could not be read, so that the read is retried."""
    is_unread = files.c.content_id.in_(select(contents.c.id).where(contents.c.catalogue_tags.is_(None)))
    connection.execute(update(files).where(is_unread, ~_IS_QUEUED).values(catalogue_request_count=0))


def dequeue_catalogue_request(connection: Connection, request: CatalogueRequest) -> bool:
    """Dequeue the file of `request`. Return False, and leave it queued, if it has changed since `request` was read."""
    cursor = get_raw_connection(connection).execute(
        """UPDATE files SET catalogue_request_count = NULL
        WHERE id = ? AND path_bytes = ? AND content_id = ? AND catalogue_request_count = ?""",
        (request.id, request.path_bytes, request.content_id, request.catalogue_request_count),
    )
    return bool(cursor.rowcount)


def get_face_names(connection: Connection, file_ids: Collection[int]) -> defaultdict[int, list[str]]:
    """Return the names of the faces in the files with `file_ids`, by file id."""
    query = select(face_names.c.file_id, face_names.c.name).where(build_in_condition(face_names.c.file_id, file_ids))
    names = defaultdict(list)
    for file_id, name in connection.execute(query):
        names[file_id].append(name)
    return names


def set_file_name_date(connection: Connection, file_id: int, date: str | None) -> None:
    """Store the `date` in the name of the file with `file_id`. A trigger derives `taken_at` from it."""
    statement = "UPDATE files SET name_taken_at = ?1 WHERE id = ?2 AND name_taken_at IS NOT ?1"
    get_raw_connection(connection).execute(statement, (date, file_id))


def store_catalogue_entry(
    connection: Connection,
    file_id: int,
    columns: Mapping[str, object],
    keywords: Collection[str],
    document: SearchDocument,
) -> None:
    """Replace the `columns` of `catalogue_entries`, the `keywords` and the search `document` of a file."""
    raw_connection = get_raw_connection(connection)
    raw_connection.execute(
        f"""INSERT INTO catalogue_entries (file_id, {", ".join(columns)}) VALUES (?{", ?" * len(columns)})
        ON CONFLICT (file_id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in columns)}""",
        (file_id, *columns.values()),
    )
    raw_connection.execute("DELETE FROM file_keywords WHERE file_id = ?", (file_id,))
    raw_connection.executemany("INSERT INTO file_keywords VALUES (?, ?)", [(file_id, keyword) for keyword in keywords])
    raw_connection.execute(
        f"REPLACE INTO search_index (rowid, {', '.join(SearchDocument._fields)}) VALUES (?, ?, ?, ?, ?, ?)",
        (file_id, *document),
    )

"""Queries on the `files` table for the indexer."""

import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, CursorResult, bindparam, exists, func, insert, select, update

from albumd.db.queries.photos import IS_ONLINE, build_in_condition, build_path_condition
from albumd.db.schema import files
from albumd.filesystem.fingerprints import Fingerprint


class FileRecord(NamedTuple):
    """The columns of `files` that the indexer reads."""

    id: int
    path_bytes: bytes
    fingerprint: Fingerprint
    inode: int | None
    status: str
    content_id: int | None
    picture_id: int | None
    last_picture_id: int | None
    priority: int | None
    is_backlog: bool
    jpeg_twin_path: bytes | None


class IndexedStat(NamedTuple):
    """A file's path, size and modification time, as indexed."""

    path: bytes
    size_bytes: int
    mtime_ns: int


FINGERPRINT_COLUMNS = ("size", "mtime_ns", "ctime_ns")
IS_WAITING = files.c.status == "waiting"

_SELECT_FILES = select(*files.c[*FINGERPRINT_COLUMNS, *(name for name in FileRecord._fields if name != "fingerprint")])
_SELECT_BY_DIRECTORY = _SELECT_FILES.where(files.c.directory_id == bindparam("directory"))
_UPDATE_FILE = update(files).where(files.c.id == bindparam("file"))


def build_records[Record](record_type: Callable[..., Record], result: CursorResult[*tuple[Any, ...]]) -> list[Record]:
    """Build a `record_type` from each row by column name, merging `FINGERPRINT_COLUMNS` into `fingerprint`."""
    column_names, records = tuple(result.keys()), []
    for row in result:
        values = dict(zip(column_names, row, strict=True))
        values["fingerprint"] = values.pop("size"), values.pop("mtime_ns"), values.pop("ctime_ns")
        records.append(record_type(**values))
    return records


def build_fingerprint_columns(fingerprint: Fingerprint) -> dict[str, object]:
    """Return the values of `fingerprint` by column name."""
    return dict(zip(FINGERPRINT_COLUMNS, fingerprint, strict=True))


def find_files(connection: Connection, *conditions: ColumnElement[bool]) -> list[FileRecord]:
    """Return the files that satisfy all `conditions`, in no particular order."""
    return build_records(FileRecord, connection.execute(_SELECT_FILES.where(*conditions)))


def list_files_by_id(connection: Connection, file_ids: Collection[int]) -> list[FileRecord]:
    """Return the files with `file_ids`."""
    return find_files(connection, files.c.id.in_(file_ids))


def list_files_by_path(connection: Connection, paths: Collection[bytes]) -> list[FileRecord]:
    """Return the files at `paths`."""
    return find_files(connection, files.c.path_bytes.in_(paths))


def list_files_in_directory(connection: Connection, directory_id: int) -> list[FileRecord]:
    """Return the files directly in the directory with `directory_id`."""
    return build_records(FileRecord, connection.execute(_SELECT_BY_DIRECTORY, {"directory": directory_id}))


def list_files_in_directories(connection: Connection, directory_ids: Collection[int]) -> list[FileRecord]:
    """Return the files directly in any of the directories with `directory_ids`."""
    return find_files(connection, build_in_condition(files.c.directory_id, directory_ids))


def list_waiting_files(connection: Connection) -> list[FileRecord]:
    """Return the files with the status `waiting`, ordered by id."""
    return build_records(FileRecord, connection.execute(_SELECT_FILES.where(IS_WAITING).order_by(files.c.id)))


def has_waiting_files(connection: Connection) -> bool:
    """Return whether any file has the status `waiting`."""
    return bool(connection.scalar(select(exists().where(IS_WAITING))))


def get_file_paths(connection: Connection, directory_id: int) -> dict[int, bytes]:
    """Return the path of each file in the directory with `directory_id`, by file id."""
    rows = connection.execute(select(files.c.id, files.c.path_bytes).where(files.c.directory_id == directory_id))
    return dict(rows.all())


def get_fingerprints(connection: sqlite3.Connection, directory_id: int) -> dict[bytes, Fingerprint]:
    """Return the fingerprint of each file in the directory with `directory_id`, by path."""
    query = "SELECT path_bytes, size, mtime_ns, ctime_ns FROM files WHERE directory_id = ?"
    return {row[0]: row[1:] for row in connection.execute(query, (directory_id,))}


def sample_file_identities(connection: Connection, directory: bytes, limit: int) -> dict[bytes, tuple[int | None, int]]:
    """Return `(inode, ctime_ns)` by path for up to `limit` random files under `directory`."""
    is_under_directory = build_path_condition(files.c.path_bytes, [directory])
    query = select(*files.c["path_bytes", "inode", "ctime_ns"]).where(is_under_directory).order_by(func.random())
    return {row.path_bytes: (row.inode, row.ctime_ns) for row in connection.execute(query.limit(limit))}


def filter_offline_file_ids(connection: Connection, file_ids: Collection[int]) -> set[int]:
    """Return the `file_ids` whose directory is offline."""
    return set(connection.scalars(select(files.c.id).where(files.c.id.in_(file_ids), ~IS_ONLINE)))


def count_files_by_picture(connection: Connection, picture_id: int) -> int:
    """Return the number of files that contain the picture with `picture_id`."""
    return connection.execute(select(func.count()).where(files.c.picture_id == picture_id)).scalar_one()


def insert_files(connection: Connection, rows: Sequence[Mapping[str, object]]) -> None:
    """Insert one file for each mapping of column names to values in `rows`."""
    if rows:
        connection.execute(insert(files), rows)


def update_file(connection: Connection, file_id: int, **columns: object) -> None:
    """Set `columns` on the file with `file_id`."""
    connection.execute(_UPDATE_FILE, {"file": file_id, **columns})

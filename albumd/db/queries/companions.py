"""Queries on companions: the sidecars and Live Photo videos that belong to a photo, and its other dependent files."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, select, update
from sqlalchemy.dialects.sqlite import insert

from albumd.db.queries.bursts import serialise_ids
from albumd.db.queries.files import FINGERPRINT_COLUMNS, IndexedStat, build_fingerprint_columns
from albumd.db.schema import companions, directories, files
from albumd.filesystem.fingerprints import Fingerprint

_DELETE_BY_FILE = delete(companions).where(companions.c.file_id == bindparam("file"))


class CompanionRecord(NamedTuple):
    """A sidecar or video file. `kind` is `xmp`, `json` or `video`."""

    kind: str
    path_bytes: bytes
    fingerprint: Fingerprint


class DependentFile(NamedTuple):
    """A file that belongs to the photo `file_id`. `kind` is `xmp`, `json`, `video` or `copy`."""

    file_id: int
    kind: str
    stat: IndexedStat


def get_companions_by_file(connection: Connection, directory_id: int) -> defaultdict[int, set[CompanionRecord]]:
    """Return the companions of the photos in the directory with `directory_id`, by file id."""
    query = select(files.c.id, *companions.c["kind", "path_bytes", *FINGERPRINT_COLUMNS]).join(files)
    records = defaultdict(set)
    for row in connection.execute(query.where(files.c.directory_id == directory_id)):
        fingerprint = row.size, row.mtime_ns, row.ctime_ns
        records[row.id].add(CompanionRecord(kind=row.kind, path_bytes=row.path_bytes, fingerprint=fingerprint))
    return records


def get_companion_paths(connection: Connection, file_ids: Collection[int]) -> defaultdict[int, list[bytes]]:
    """Return the companion paths of the photos with `file_ids`, by file id."""
    query = select(companions.c.file_id, companions.c.path_bytes).where(companions.c.file_id.in_(file_ids))
    paths = defaultdict(list)
    for file_id, path in connection.execute(query):
        paths[file_id].append(path)
    return paths


def list_sidecar_files(connection: Connection, file_id: int) -> tuple[IndexedStat, ...]:
    """Return the XMP and JSON sidecars of `file_id`, ordered by path."""
    query = """SELECT path_bytes AS path, size AS size_bytes, mtime_ns FROM companions
        WHERE file_id = ? AND kind != 'video' ORDER BY 1"""
    return tuple(IndexedStat(**row._asdict()) for row in connection.exec_driver_sql(query, (file_id,)))


def list_dependent_files(connection: Connection, file_ids: Collection[int]) -> list[DependentFile]:
    """Return the files that belong to `file_ids` and to no other photo, by path. A shared file has one row per photo.

    An unusable video may be another recording, and an edited copy is the user's own work, so neither is returned.
    """
    rows = connection.exec_driver_sql(
        """WITH listed(id) AS MATERIALIZED (SELECT value FROM json_each(?))
        SELECT file_id, kind, path_bytes, size, mtime_ns FROM companions
        WHERE file_id IN listed AND error IS NULL AND path_bytes NOT IN (
            SELECT companions.path_bytes FROM files CROSS JOIN companions ON file_id = files.id
            WHERE directory_id IN (SELECT directory_id FROM files WHERE id IN listed) AND files.id NOT IN listed
        )
        UNION ALL SELECT files.id, 'copy', copies.path, size_bytes, copies.mtime_ns
        FROM files CROSS JOIN copies ON original_path = path_bytes WHERE files.id IN listed AND state = 'written'
        ORDER BY 3""",
        (serialise_ids(file_ids),),
    )
    return [
        DependentFile(file_id=file_id, kind=kind, stat=IndexedStat(path=path, size_bytes=size, mtime_ns=mtime_ns))
        for file_id, kind, path, size, mtime_ns in rows.all()
    ]


def replace_companions(connection: Connection, records: Mapping[int, Collection[CompanionRecord]]) -> None:
    """Replace the companions of each file id in `records`, which must not be empty."""
    connection.execute(_DELETE_BY_FILE, [{"file": file_id} for file_id in records])
    if rows := [_build_row(file_id, companion) for file_id in records for companion in records[file_id]]:
        connection.execute(insert(companions), rows)


def insert_companion(connection: Connection, file_id: int, companion: CompanionRecord) -> bool:
    """Add `companion` to the photo with `file_id`. Return False if it already has a companion at that path."""
    statement = insert(companions).on_conflict_do_nothing()
    return bool(connection.execute(statement, _build_row(file_id, companion)).rowcount)


def invalidate_companions(connection: Connection, file_id: int) -> None:
    """Make the next rescan treat the companions of the photo with `file_id` as changed."""
    connection.execute(update(companions).where(companions.c.file_id == file_id).values(ctime_ns=-1))
    directory_id = select(files.c.directory_id).where(files.c.id == file_id).scalar_subquery()
    connection.execute(update(directories).where(directories.c.id == directory_id).values(companions_digest=""))


def _build_row(file_id: int, companion: CompanionRecord) -> dict[str, object]:
    columns = build_fingerprint_columns(companion.fingerprint)
    return {"file_id": file_id, "kind": companion.kind, "path_bytes": companion.path_bytes, **columns}

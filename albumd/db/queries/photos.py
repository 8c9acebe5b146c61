"""Indexed files, joined with their picture and content."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from json import dumps
from pathlib import Path
from typing import Any, TypeGuard

from sqlalchemy import ColumnElement, Connection, Row, bindparam, false, func, or_, select

from albumd.db.schema import contents, directories, files, pictures
from albumd.filesystem.paths import get_descendant_range


@dataclass(frozen=True, kw_only=True)
class _IndexedFile:
    id: int
    path: Path
    size_bytes: int
    mtime_ns: int
    ctime_ns: int
    status: str
    error: str | None
    is_sync_pending: bool
    last_picture_id: int | None
    offline_reason: str | None


@dataclass(frozen=True, kw_only=True)
class AnalysedPhoto(_IndexedFile):
    """A file with the status `ok`. `taken_at` is the date in the file itself, never a sidecar's."""

    picture_id: int
    picture_hash: str
    width: int
    height: int
    content_hash: str
    taken_at: str | None


@dataclass(frozen=True, kw_only=True)
class UnreadPhoto(_IndexedFile):
    """A file with the status `waiting` or `failed`. Testing one of these fields for None narrows a `Photo`."""

    picture_id: None = None
    picture_hash: None = None
    content_hash: None = None


Photo = AnalysedPhoto | UnreadPhoto


def is_ready(photo: Photo | None) -> TypeGuard[AnalysedPhoto]:
    """Return whether `photo` is analysed and online."""
    return isinstance(photo, AnalysedPhoto) and photo.offline_reason is None


_SELECT_PHOTOS = select(
    *files.c["id", "path_bytes", "mtime_ns", "ctime_ns", "status", "error", "is_sync_pending", "last_picture_id"],
    files.c.size.label("size_bytes"),
    files.c.picture_id,
    directories.c.offline_reason,
    pictures.c.hash.label("picture_hash"),
    *pictures.c["width", "height"],
    contents.c.hash.label("content_hash"),
    contents.c.taken_at,
).select_from(
    files.join(directories)
    .outerjoin(pictures, pictures.c.id == files.c.picture_id)
    .outerjoin(contents, contents.c.id == files.c.content_id)
)
_SELECT_BY_PATH = _SELECT_PHOTOS.where(files.c.path_bytes == bindparam("path"))
IS_ONLINE = files.c.directory_id.not_in(select(directories.c.id).where(directories.c.offline_reason.is_not(None)))


def build_path_condition(column: ColumnElement[bytes], paths: Iterable[bytes | Path]) -> ColumnElement[bool]:
    """Return a condition that `column` equals one of `paths` or is a descendant of one."""
    conditions = []
    for path in map(os.fsencode, paths):
        lower_bound, upper_bound = get_descendant_range(path)
        conditions += [column == path, (column >= lower_bound) & (column < upper_bound)]
    return or_(false(), *conditions)


def build_in_condition(column: ColumnElement[Any], values: Collection[int | str | None]) -> ColumnElement[bool]:
    """Return the equivalent of `column.in_(values)`, without SQLite's limit on the number of parameters."""
    return column.in_(select(func.json_each(dumps(list(values))).table_valued("value").c.value))


def find_photos(connection: Connection, *conditions: ColumnElement[bool]) -> list[Photo]:
    """Return the files that satisfy all `conditions`, ordered by path."""
    return _build_photos(connection.execute(_SELECT_PHOTOS.where(*conditions)))


def _build_photos(rows: Iterable[Row[Any]]) -> list[Photo]:
    return [_build_photo(row._asdict()) for row in sorted(rows, key=lambda row: row.path_bytes)]


def _build_photo(values: dict[str, Any]) -> Photo:
    values["path"] = Path(os.fsdecode(values.pop("path_bytes")))
    if values["picture_id"] is not None:
        return AnalysedPhoto(**values)
    del values["width"], values["height"], values["taken_at"]
    return UnreadPhoto(**values)


def get_photo(connection: Connection, file_id: int) -> Photo | None:
    """Return the file with `file_id`, or None if it is not indexed."""
    return next(iter(find_photos(connection, files.c.id == file_id)), None)


def list_photos_by_id(connection: Connection, file_ids: Collection[int]) -> list[Photo]:
    """Return the files with `file_ids`, ordered by path."""
    return find_photos(connection, build_in_condition(files.c.id, file_ids))


def list_photos_by_picture(connection: Connection, picture_ids: Collection[int]) -> list[AnalysedPhoto]:
    """Return the files that show one of `picture_ids`, ordered by path."""
    photos = find_photos(connection, build_in_condition(files.c.picture_id, picture_ids))
    return [photo for photo in photos if isinstance(photo, AnalysedPhoto)]


def get_photo_by_path(connection: Connection, path: Path) -> Photo | None:
    """Return the file at `path`, or None if it is not indexed."""
    return next(iter(_build_photos(connection.execute(_SELECT_BY_PATH, {"path": os.fsencode(path)}))), None)


def list_burst_photos(connection: Connection, photos: Sequence[Photo]) -> list[Photo]:
    """Return the files of every burst that contains one of `photos`, ordered by path."""
    members = pictures.alias()
    burst_ids = select(members.c.burst_id).where(
        build_in_condition(members.c.id, [photo.picture_id for photo in photos])
    )
    return find_photos(connection, pictures.c.burst_id.in_(burst_ids))

"""Queries that store contents, pictures, faces and pupils.

Most use the raw connection, because they run for every face and this process shares its cores with the workers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import NamedTuple, cast

from sqlalchemy import Connection, Table, bindparam, delete, exists, insert, select, update

from albumd.db.database import get_raw_connection
from albumd.db.schema import contents, copies, decisions, detected_faces, detected_pupils, files, pictures, tombstones
from albumd.db.serialisation import pack_landmarks
from albumd.findings import Box, Face, RedEye

# Built once, because building a statement costs more than running it. SQLAlchemy serialises `regions` as JSON.
_INSERT_CONTENT, _UPDATE_CONTENT = insert(contents), update(contents).where(contents.c.id == bindparam("content"))
_FACE_SCORE_NAMES = [field.name for field in fields(Face) if field.name not in ("box", "landmarks")]


class ContentIds(NamedTuple):
    """The ids of a row of `contents` and of its picture."""

    content_id: int
    picture_id: int


def get_content_ids(connection: Connection, content_hash: str) -> ContentIds | None:
    """Return the ids for `content_hash`, or None if it is not indexed."""
    query = "SELECT id, picture_id FROM contents WHERE hash = ?"
    for content_id, picture_id in get_raw_connection(connection).execute(query, (content_hash,)):
        return ContentIds(content_id=content_id, picture_id=picture_id)
    return None


def insert_content(connection: Connection, content_hash: str, picture_id: int, tags: Mapping[str, object]) -> int:
    """Insert a row of `contents`, and return its id. `tags` is keyed by column name."""
    return connection.execute(_INSERT_CONTENT, {"hash": content_hash, "picture_id": picture_id, **tags}).lastrowid


def update_content(connection: Connection, content_id: int, tags: Mapping[str, object]) -> None:
    """Set `tags`, which is keyed by column name, on the content with `content_id`."""
    connection.execute(_UPDATE_CONTENT, {"content": content_id, **tags})


def get_analysis_version(connection: Connection, picture_id: int) -> str | None:
    """Return the analysis version of the picture with `picture_id`, or None if it does not exist."""
    version: str | None = connection.scalar(select(pictures.c.analysis_version).where(pictures.c.id == picture_id))
    return version


def insert_picture(connection: Connection, **columns: object) -> int:
    """Insert a picture with `columns`, and return its id."""
    return _insert_row(connection, pictures, columns)


def update_picture(connection: Connection, picture_id: int, columns: Mapping[str, object]) -> None:
    """Set `columns` on the picture with `picture_id`."""
    _update_row(connection, pictures, picture_id, columns)


def insert_face(connection: Connection, picture_id: int, face: Face, face_id: int | None) -> int:
    """Insert `face` with `face_id`, or with a new id if that is None, and return the id."""
    columns = {"id": face_id, "picture_id": picture_id, "landmarks": pack_landmarks(face.landmarks)}
    scores = {name: getattr(face, name) for name in _FACE_SCORE_NAMES}
    return _insert_row(connection, detected_faces, columns | face.box._asdict() | scores)


def update_face(connection: Connection, face_id: int, columns: Mapping[str, object]) -> None:
    """Set `columns` on the face with `face_id`."""
    _update_row(connection, detected_faces, face_id, columns)


def insert_pupils(connection: Connection, picture_id: int, red_eyes: Sequence[RedEye], face_ids: list[int]) -> None:
    """Insert `red_eyes`, whose `face_index` values are indexes into `face_ids`."""
    for eye in red_eyes:
        face_id = None if eye.face_index is None else face_ids[eye.face_index]
        columns = {name: getattr(eye, name) for name in ("x", "y", "r", "score", "source")}
        _insert_row(connection, detected_pupils, {"picture_id": picture_id, "face_id": face_id} | columns)


def delete_pupils(connection: Connection, picture_id: int) -> None:
    """Delete the detected pupils of the picture with `picture_id`."""
    connection.execute(delete(detected_pupils).where(detected_pupils.c.picture_id == picture_id))


def delete_findings(connection: Connection, picture_id: int) -> dict[int, Box]:
    """Delete the faces and pupils of the picture with `picture_id`, and return the face boxes by face id."""
    is_in_picture = detected_faces.c.picture_id == picture_id
    faces = connection.execute(select(detected_faces).where(is_in_picture)).all()
    delete_pupils(connection, picture_id)
    connection.execute(delete(detected_faces).where(is_in_picture))
    return {face.id: Box(x=face.x, y=face.y, w=face.w, h=face.h) for face in faces}


def delete_unreferenced_analyses(connection: Connection) -> None:
    """Delete contents with no file or tombstone, then pictures with no content, decision or copy."""
    conditions = [~exists().where(table.c.content_id == contents.c.id) for table in (files, tombstones)]
    connection.execute(delete(contents).where(*conditions))
    conditions = [~exists().where(table.c.picture_id == pictures.c.id) for table in (contents, decisions)]
    # A copy needs its picture's orientation to detect a later rotation of the original.
    has_copy = exists().where(copies.c.picture_hash == pictures.c.hash)
    connection.execute(delete(pictures).where(*conditions, ~has_copy))


def _insert_row(connection: Connection, table: Table, columns: Mapping[str, object]) -> int:
    statement = f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES (:{', :'.join(columns)})"
    return cast(int, get_raw_connection(connection).execute(statement, columns).lastrowid)


def _update_row(connection: Connection, table: Table, row_id: int, columns: Mapping[str, object]) -> None:
    statement = f"UPDATE {table.name} SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?"
    get_raw_connection(connection).execute(statement, (*columns.values(), row_id))

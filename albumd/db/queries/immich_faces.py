"""The faces that Immich has recognised, by picture. `indexer.tags` merges their names into `face_names`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select

from albumd.db.queries.photos import build_in_condition
from albumd.db.queries.tags import enqueue_tags
from albumd.db.schema import files, immich_faces

_SELECT_FACES = select(immich_faces.c.faces).where(immich_faces.c.picture_id == bindparam("picture"))


class ImmichFace(NamedTuple):
    """A face that Immich has assigned to a person."""

    person_id: str
    name: str
    """Empty if the person is unnamed."""
    box: tuple[float, float, float, float]
    """Left, top, width and height, as fractions of the upright image."""


class PictureFaces(NamedTuple):
    """The faces of one picture."""

    signature: str
    """Identifies the asset and its set of people at the time when `faces` was fetched."""
    faces: list[ImmichFace]


def list_immich_faces(connection: Connection, picture_id: int) -> list[ImmichFace]:
    """Return the stored faces of the picture with `picture_id`."""
    return _deserialise_faces(connection.scalar(_SELECT_FACES, {"picture": picture_id}) or [])


def get_all_immich_faces(connection: Connection) -> dict[int, PictureFaces]:
    """Return the stored faces of every picture, by picture id."""
    rows = connection.execute(select(immich_faces))
    return {row.picture_id: PictureFaces(row.signature, _deserialise_faces(row.faces)) for row in rows}


def replace_immich_faces(connection: Connection, changes: Mapping[int, PictureFaces | None]) -> None:
    """Store `changes`, which is keyed by picture id, and enqueue the tags of those pictures' files. None deletes."""
    connection.execute(delete(immich_faces).where(build_in_condition(immich_faces.c.picture_id, changes)))
    query = select(files.c.id, files.c.picture_id).where(build_in_condition(files.c.picture_id, changes))
    picture_ids_by_file = {row.id: row.picture_id for row in connection.execute(query)}
    if rows := [
        {"picture_id": picture_id, **entry._asdict()}
        for picture_id in set(picture_ids_by_file.values())
        if (entry := changes[picture_id])
    ]:
        connection.execute(insert(immich_faces), rows)
    if picture_ids_by_file:
        enqueue_tags(connection, *picture_ids_by_file)


def _deserialise_faces(rows: Sequence[Sequence[Any]]) -> list[ImmichFace]:
    return [ImmichFace(person_id, name, (x, y, w, h)) for person_id, name, (x, y, w, h) in rows]

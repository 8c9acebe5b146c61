"""Queries that translate the row id that a user names to the position or key that a decision stores."""

from typing import NamedTuple

from sqlalchemy import Connection, select, text

from albumd.db.schema import detected_faces
from albumd.findings import Box

# SQLite cannot bind an integer outside this range, and no row has such an id.
_ID_RANGE = range(-(2**63), 2**63)
_PUPIL_QUERY = text("SELECT picture_id, x, y, r FROM effective_pupils WHERE id = :id")


class FaceLocation(NamedTuple):
    """A face's picture, and its box in pixels."""

    picture_id: int
    box: Box


class PupilLocation(NamedTuple):
    """A pupil's picture, and its centre and radius in pixels."""

    picture_id: int
    x: float
    y: float
    r: float


def get_face_location(connection: Connection, face_id: int) -> FaceLocation | None:
    """Return the location of the face with `face_id`, or None if there is no such face."""
    query = select(detected_faces).filter_by(id=face_id)
    row = connection.execute(query).first() if int(face_id) in _ID_RANGE else None
    return FaceLocation(picture_id=row.picture_id, box=Box(x=row.x, y=row.y, w=row.w, h=row.h)) if row else None


def get_pupil_location(connection: Connection, pupil_id: int) -> PupilLocation | None:
    """Return the location of the detected or clicked pupil with `pupil_id`, or None if there is no such pupil."""
    row = connection.execute(_PUPIL_QUERY, {"id": pupil_id}).first() if int(pupil_id) in _ID_RANGE else None
    return PupilLocation(**row._asdict()) if row else None


def list_failure_keys(connection: Connection, file_id: int) -> list[str]:
    """Return the values by which the view `dismissed_failures` identifies the file, or [] if it is readable."""
    query = "SELECT inode_key, name_key FROM failure_keys WHERE file_id = ?"
    return list(connection.exec_driver_sql(query, (file_id,)).first() or ())

"""Queries on faces and red pupils, for choosing corrections and donors. Eye states include the user's marks."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, text

from albumd.db.schema import detected_faces
from albumd.db.serialisation import unpack_landmarks
from albumd.findings import Box, Landmarks, RedEye

_CLOSED_FACES_QUERY = text(
    """SELECT id, x, y, w, h, landmarks, eye_state, mark, blink AS is_blink, is_confident_blink FROM classified_faces
    WHERE picture_id = :picture AND eye_state IN ('closed', 'down') ORDER BY x, y"""
)
# SQLite pushes a list of pictures down into `effective_pupils`. A subquery per face would scan every pupil.
_EYE_FACES_QUERY = text(
    """SELECT id, picture_id, eye_state, mark, closed_score, sharpness, yaw, pitch, landmarks, appearance,
        id IN (SELECT face_id FROM effective_pupils WHERE picture_id IN :pictures AND face_id) AS is_red,
        (SELECT min(name) FROM face_names WHERE face_id = face.id) AS name,
        (SELECT coalesce(shot_id, id) FROM pictures WHERE id = face.picture_id) AS shot_id,
        (
            SELECT min(taken_at) FROM pictures AS version CROSS JOIN files ON files.picture_id = version.id
            WHERE date_source != 'file_name' AND (
                version.id = face.picture_id
                OR version.shot_id = (SELECT shot_id FROM pictures WHERE id = face.picture_id)
            )
        ) AS taken_at
    FROM classified_faces AS face WHERE picture_id IN :pictures ORDER BY id"""
).bindparams(bindparam("pictures", expanding=True))
_BURST_FACES_QUERY = text(
    """SELECT face.id, face.picture_id, x, y, w, h, yaw, pitch, roll, eye_state, mark, closed_score, is_confident_blink,
        face.sharpness, coalesce(smile, 0) AS smile, coalesce(facing, 1) AS facing, coalesce(grimace, 0) AS grimace,
        landmarks, appearance, person_id, is_recognised, is_main, flaw, width AS picture_width, shot_id,
        hash AS picture_hash
    FROM classified_faces AS face LEFT JOIN burst_faces ON face_id = face.id
    JOIN pictures ON pictures.id = face.picture_id
    WHERE face.picture_id IN :pictures AND burst_id = :burst ORDER BY x, face.id"""
).bindparams(bindparam("pictures", expanding=True))
_RED_EYES_QUERY = text(
    "SELECT x, y, r, score, source, face_id AS face_index FROM effective_pupils WHERE picture_id = :id ORDER BY x, y"
)


class ClosedFace(NamedTuple):
    """A face whose `eye_state` is `closed` or `down`."""

    id: int
    box: Box
    landmarks: Landmarks
    eye_state: str
    mark: str | None
    is_blink: bool
    is_confident_blink: bool


class EyeFace(NamedTuple):
    """A face with the fields that select an eye donor. `landmarks` is packed, and angles are in degrees."""

    id: int
    picture_id: int
    shot_id: int
    taken_at: str | None
    """The earliest date among the versions of the shot."""
    name: str | None
    eye_state: str
    mark: str | None
    closed_score: float
    sharpness: float
    yaw: float
    pitch: float
    landmarks: bytes
    appearance: bytes
    is_red: bool


class BurstFace(NamedTuple):
    """A face with the fields that select a best-take donor. `landmarks` is packed, and angles are in degrees."""

    id: int
    picture_id: int
    picture_hash: str
    picture_width: int
    shot_id: int
    x: float
    y: float
    w: float
    h: float
    yaw: float
    pitch: float
    roll: float
    eye_state: str
    mark: str | None
    closed_score: float
    is_confident_blink: bool
    sharpness: float
    smile: float
    facing: float
    grimace: float
    landmarks: bytes
    appearance: bytes
    person_id: int | None
    """Like the following fields, set only in a shot's reference version."""
    is_recognised: bool | None
    is_main: bool | None
    flaw: str | None

    @property
    def box(self) -> Box:
        """The bounding box, in pixels."""
        return Box(self.x, self.y, self.w, self.h)


def list_face_boxes(connection: Connection, picture_id: int | None) -> list[Box]:
    """Return the bounding box of each face in `picture_id`."""
    query = select(*detected_faces.c["x", "y", "w", "h"]).where(detected_faces.c.picture_id == picture_id)
    return [Box(**row._asdict()) for row in connection.execute(query)]


def list_closed_or_down_faces(connection: Connection, picture_id: int) -> list[ClosedFace]:
    """Return the faces in `picture_id` with closed eyes or a downward gaze, from left to right."""
    return [
        ClosedFace(
            id=row.id,
            box=Box(x=row.x, y=row.y, w=row.w, h=row.h),
            landmarks=unpack_landmarks(row.landmarks),
            eye_state=row.eye_state,
            mark=row.mark,
            is_blink=row.is_blink,
            is_confident_blink=row.is_confident_blink,
        )
        for row in connection.execute(_CLOSED_FACES_QUERY, {"picture": picture_id})
    ]


def list_eye_faces(connection: Connection, picture_ids: Collection[int]) -> list[EyeFace]:
    """Return the faces in `picture_ids`, ordered by ID."""
    return [EyeFace(**row._asdict()) for row in connection.execute(_EYE_FACES_QUERY, {"pictures": list(picture_ids)})]


def list_burst_faces(connection: Connection, picture_ids: Collection[int], burst_id: int) -> list[BurstFace]:
    """Return the faces in those of `picture_ids` that belong to `burst_id`, from left to right."""
    rows = connection.execute(_BURST_FACES_QUERY, {"pictures": list(picture_ids), "burst": burst_id})
    return [BurstFace(**row._asdict()) for row in rows]


def list_red_eyes(connection: Connection, picture_id: int) -> list[RedEye]:
    """Return the red pupils of `picture_id` after the user's decisions. Their `face_index` holds the face's ID."""
    return [RedEye(**row._asdict()) for row in connection.execute(_RED_EYES_QUERY, {"id": picture_id})]

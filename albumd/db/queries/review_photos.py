"""Queries for the photos that the review page shows, with their faces, red eyes and corrections."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection

from albumd.findings import Box

_PHOTOS_SQL = """
    SELECT
        id, path, path_bytes, status, error, width, height, taken_at, picture_id, burst_id,
        (SELECT shot_count FROM burst_summaries WHERE id = burst_id) AS burst_size,
        choice, blurry AS is_blurry, fix_status, fix_note, fixed_path,
        (SELECT hash FROM contents WHERE id = (SELECT content_id FROM files WHERE id = photos.id)) AS file_hash,
        EXISTS (SELECT 1 FROM rejected_pupils WHERE picture_id = photos.picture_id) AS has_rejections,
        status = 'failed' AND id IN (SELECT file_id FROM dismissed_failures) AS is_put_aside
    FROM photos WHERE id IN ({})
"""
_FACES_SQL = "SELECT * FROM classified_faces WHERE picture_id IN ({}) ORDER BY x"
_RED_EYES_SQL = "SELECT * FROM effective_pupils WHERE picture_id IN ({}) ORDER BY x"


@dataclass(frozen=True)
class FaceView:
    """A face with its classification and scores. `mark` is the eye state that the user set."""

    id: int
    box: Box
    eye_state: str
    reason: str | None
    mark: str | None
    closed_score: float
    left_closed_score: float
    right_closed_score: float
    red_score: float
    sharpness: float
    exposure: float
    yaw: float
    pitch: float
    quality: float

    @property
    def preview_name(self) -> str:
        """The name of the close-up image."""
        return f"face{self.id}"


@dataclass(frozen=True)
class RedEyeView:
    """A red pupil with centre (`x`, `y`) and radius `r`, in pixels."""

    id: int
    face_id: int | None
    x: float
    y: float
    r: float
    score: float
    source: str

    @property
    def preview_name(self) -> str:
        """The name of the close-up image."""
        return f"eye{self.id}"

    @property
    def box(self) -> Box:
        """The box of the whole eye, which is about eight pupil radii wide."""
        return Box(self.x - 4 * self.r, self.y - 4 * self.r, 8 * self.r, 8 * self.r)


@dataclass(frozen=True)
class PhotoRecord:
    """A row of the `photos` view with its faces and red eyes."""

    id: int
    path: str
    path_bytes: bytes
    status: str
    error: str | None
    width: int | None
    height: int | None
    taken_at: str | None
    picture_id: int | None
    burst_id: int | None
    burst_size: int | None
    choice: str | None
    is_blurry: bool | None
    fix_status: str
    fix_note: str | None
    fixed_path: str | None
    file_hash: str | None
    has_rejections: bool
    is_put_aside: bool
    faces: list[FaceView]
    """Ordered from left to right, like `red_eyes`."""
    red_eyes: list[RedEyeView]
    person_names: dict[int, str]
    """The names in the file's face tags, by face id."""


class Edit(NamedTuple):
    """One correction in an existing or planned copy."""

    kind: str
    method: str
    box: Box
    face_id: int | None
    donor_face_id: int | None


def list_photo_records(connection: Connection, file_ids: Sequence[int]) -> list[PhotoRecord]:
    """Return the photos in the order of `file_ids`, omitting ids that are not indexed."""
    rows = _fetch_rows(connection, _PHOTOS_SQL, file_ids)
    picture_ids = [row["picture_id"] for row in rows]
    faces, red_eyes = defaultdict(list), defaultdict(list)
    for row in _fetch_rows(connection, _FACES_SQL, picture_ids):
        row["box"] = Box(x=row["x"], y=row["y"], w=row["w"], h=row["h"])
        faces[row["picture_id"]].append(FaceView(**{name: row[name] for name in FaceView.__match_args__}))
    for row in _fetch_rows(connection, _RED_EYES_SQL, picture_ids):
        red_eyes[row["picture_id"]].append(RedEyeView(**{name: row[name] for name in RedEyeView.__match_args__}))
    names: dict[int, dict[int, str]] = defaultdict(dict)
    for row in _fetch_rows(connection, "SELECT * FROM face_names WHERE file_id IN ({})", file_ids):
        names[row["file_id"]][row["face_id"]] = row["name"]
    photos_by_id = {
        row["id"]: PhotoRecord(
            **row, faces=faces[row["picture_id"]], red_eyes=red_eyes[row["picture_id"]], person_names=names[row["id"]]
        )
        for row in rows
    }
    return [photos_by_id[file_id] for file_id in file_ids if file_id in photos_by_id]


def list_first_file_ids(connection: Connection, picture_ids: Sequence[int]) -> Sequence[int]:
    """Return the lowest file id of each picture in `picture_ids`."""
    query = "SELECT min(id) FROM files WHERE picture_id IN (SELECT value FROM json_each(?)) GROUP BY picture_id"
    return connection.exec_driver_sql(query, (json.dumps(picture_ids),)).scalars().all()


def find_file_id_by_face(connection: Connection, face_id: int | None) -> int | None:
    """Return the id of a file that contains the face with `face_id`, or None if there is none."""
    query = "SELECT id FROM files WHERE picture_id = (SELECT picture_id FROM detected_faces WHERE id = ?) LIMIT 1"
    return connection.exec_driver_sql(query, (face_id,)).scalar()


def get_min_request_level(connection: Connection, file_id: int) -> int | None:
    """Return the lowest request level at which a bulk fix processes the file, or None if there is none."""
    return connection.exec_driver_sql("SELECT min_request_level FROM fix_states WHERE file_id = ?", (file_id,)).scalar()


def list_edits(connection: Connection, file_id: int) -> list[Edit]:
    """Return the corrections in the copy of the file with `file_id`."""
    return [
        Edit(
            kind=row.kind,
            method=row.method,
            box=Box(x=row.x, y=row.y, w=row.w, h=row.h),
            face_id=row.face_id,
            donor_face_id=row.donor_face_id,
        )
        for row in connection.exec_driver_sql("SELECT * FROM corrections WHERE photo_id = ?", (file_id,))
    ]


def is_face_uncorrected(connection: Connection, photo: PhotoRecord, face_id: int) -> bool:
    """Return whether `photo` has a copy in the state `written` that corrects at most red eyes in this face."""
    query = """SELECT 1 FROM copies WHERE original_path = ? AND state = 'written' AND NOT EXISTS (
        SELECT 1 FROM corrections WHERE photo_id = ? AND face_id = ? AND kind != 'red_eye'
    )"""
    return connection.exec_driver_sql(query, (photo.path_bytes, photo.id, face_id)).first() is not None


def _fetch_rows(connection: Connection, query: str, ids: Sequence[int]) -> list[dict[str, Any]]:
    rows = connection.exec_driver_sql(query.format(", ".join("?" * len(ids))), tuple(ids))
    return [dict(row) for row in rows.mappings()]

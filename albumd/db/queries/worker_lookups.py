"""Read-only queries that run in worker processes. To keep workers small, this module must not import SQLAlchemy."""

import sqlite3
from functools import cache
from pathlib import Path
from typing import NamedTuple

from albumd.db.serialisation import unpack_landmarks
from albumd.findings import Landmarks

BUSY_TIMEOUT_SECONDS = 30

_SELECT_PICTURE = """SELECT hash, analysis_version, face.id, landmarks
    FROM pictures LEFT JOIN detected_faces AS face ON picture_id = pictures.id
    WHERE pictures.id = coalesce(
        (SELECT picture_id FROM contents WHERE hash = :key),
        (SELECT picture_id FROM picture_keys WHERE key = :key),
        (SELECT id FROM pictures WHERE hash = :key)
    ) ORDER BY face.id"""
_SELECT_UNKEYED_PICTURES = """SELECT hash, width, height FROM pictures
    WHERE id IN (
        SELECT last_picture_id FROM files WHERE path_bytes = :path
        UNION ALL SELECT picture_id FROM contents WHERE taken_at = :taken_at
    )
    AND (width, height) IN (VALUES (:width, :height), (:height, :width))
    AND NOT EXISTS (SELECT 1 FROM picture_keys WHERE picture_id = pictures.id AND key GLOB '*:[1-8]')"""


class IndexedPicture(NamedTuple):
    """The stored values that decide which parts of a picture's analysis to run."""

    hash: str
    analysis_version: str
    landmarks_by_face_id: dict[int, Landmarks]


@cache
def get_read_only_connection(index_path: Path) -> sqlite3.Connection:
    """Return this process's connection to the index at `index_path`, opening it on first use."""
    return sqlite3.connect(f"{index_path.as_uri()}?mode=ro", uri=True, timeout=BUSY_TIMEOUT_SECONDS)


def find_indexed_picture(connection: sqlite3.Connection, key: str) -> IndexedPicture | None:
    """Return the picture whose content hash, picture key or picture hash is `key`, or None."""
    if not (rows := connection.execute(_SELECT_PICTURE, {"key": key}).fetchall()):
        return None
    picture_hash, version, *_ = rows[0]
    faces = {face_id: unpack_landmarks(landmarks) for *_, face_id, landmarks in rows if landmarks}
    return IndexedPicture(hash=picture_hash, analysis_version=version, landmarks_by_face_id=faces)


def has_content(connection: sqlite3.Connection, content_hash: str) -> bool:
    """Return whether `content_hash` is indexed."""
    return bool(connection.execute("SELECT 1 FROM contents WHERE hash = ?", (content_hash,)).fetchall())


def get_unkeyed_picture_sizes(
    connection: sqlite3.Connection, path: bytes, taken_at: object, size: tuple[int, int]
) -> dict[str, tuple[int, int]]:
    """Return `(width, height)` by picture hash for the pictures that may be a rotation of the photo at `path`.

    These have no image key, have `size` or its transpose, and were last indexed at `path` or taken at `taken_at`.
    """
    parameters = {"path": path, "taken_at": taken_at, "width": size[0], "height": size[1]}
    rows = connection.execute(_SELECT_UNKEYED_PICTURES, parameters)
    return {picture_hash: (width, height) for picture_hash, width, height in rows}

"""Queries on the public views for a single photo."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from albumd.filesystem.paths import format_path

ViewRow = dict[str, Any]
"""A row of a public view, keyed by the column names in docs/sql.md."""

_SHOT_FILES = "files WHERE picture_id IN (SELECT id FROM pictures WHERE shot_id = ?) ORDER BY path"
_ORIGINAL_OF_COPY = "photos WHERE id IN (SELECT photo_id FROM corrections WHERE fixed_path = ?)"


@dataclass(frozen=True)
class PhotoDetails:
    """A photo's rows in the public views. Faces and red eyes are ordered from left to right."""

    path: Path
    photo: ViewRow
    faces: list[ViewRow]
    red_eyes: list[ViewRow]
    corrections: list[ViewRow]
    version_paths: list[str]
    """The other files of its shot."""
    burst_size: int | None


def get_details_by_path(connection: Connection, path: bytes) -> PhotoDetails | None:
    """Return the details of the photo at `path`, or of the original if `path` is a copy, or else None."""

    def select_rows(source: str, parameter: object) -> list[ViewRow]:
        return [dict(row) for row in connection.exec_driver_sql(f"SELECT * FROM {source}", (parameter,)).mappings()]

    photos = select_rows("photos WHERE path_bytes = ?", path) or select_rows(_ORIGINAL_OF_COPY, format_path(path))
    if not photos:
        return None
    photo = photos[0]
    return PhotoDetails(
        path=Path(os.fsdecode(photo.pop("path_bytes"))),
        photo=photo,
        faces=select_rows("faces WHERE photo_id = ? ORDER BY x", photo["id"]),
        red_eyes=select_rows("red_eyes WHERE photo_id = ? ORDER BY x", photo["id"]),
        corrections=select_rows("corrections WHERE photo_id = ?", photo["id"]),
        version_paths=[row["path"] for row in select_rows(_SHOT_FILES, photo["shot_id"]) if row["id"] != photo["id"]],
        burst_size=next((row["shot_count"] for row in select_rows("bursts WHERE id = ?", photo["burst_id"])), None),
    )

"""The photo and face records of the Python API. Their fields are columns of the views in docs/sql.md."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection

from albumd.db.database import get_raw_connection

# Below SQLite's limit on the number of parameters.
BATCH_SIZE = 500


@dataclass(frozen=True, kw_only=True, slots=True)
class PhotoFace:
    """A face in a photo. `x`, `y`, `w` and `h` are pixels of the upright photo, and scores range from 0 to 1."""

    id: int
    x: float
    y: float
    w: float
    h: float
    person: str | None
    eye_state: Literal["open", "closed", "wink", "down", "unknown"]
    closed_score: float
    blink: int
    """1 if the eyes are closed and that looks unintended, or else 0."""
    red_score: float
    sharpness: float
    exposure: float
    smile: float | None
    quality: float | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Photo:
    """A snapshot of an indexed file. Values from its tags and analysis are None while they are unknown."""

    id: int
    path: Path
    status: Literal["ok", "waiting", "failed", "offline"]
    error: str | None
    size_bytes: int
    width: int | None
    height: int | None
    taken_local: datetime | None
    """The wall-clock time of capture, without a time zone."""
    date_source: Literal["embedded", "sidecar", "file_name"] | None
    rating: int | None
    caption: str | None
    keywords: tuple[str, ...]
    camera: str | None
    lens: str | None
    iso: int | None
    f_number: float | None
    focal_length_mm: float | None
    exposure_seconds: float | None
    latitude: float | None
    longitude: float | None
    city: str | None
    country: str | None
    event_id: int | None
    faces: tuple[PhotoFace, ...]
    """Ordered from left to right."""
    face_count: int | None
    closed_count: int | None
    blink_count: int | None
    red_count: int | None
    quality: float | None
    burst_id: int | None
    burst_rank: int | None
    choice: Literal["pick", "reject"] | None
    fix_status: str
    fixed_path: Path | None

    def __fspath__(self) -> str:
        return str(self.path)


_FACE_COLUMNS = [field.name for field in fields(PhotoFace)]
_ROW_FIELDS = [field.name for field in fields(Photo) if field.name not in ("keywords", "faces")]
_COPY_PATH_SQL = "(SELECT path FROM copies WHERE original_path = path_bytes AND fixed_path IS NOT NULL)"
RECORD_COLUMNS = [{"path": "path_bytes", "fixed_path": _COPY_PATH_SQL}.get(name, name) for name in _ROW_FIELDS]


def build_photo_records(connection: Connection, rows: Iterable[Sequence[Any]]) -> Iterator[Photo]:
    """Yield a `Photo`, with its keywords and faces, for each of `rows`, which hold `RECORD_COLUMNS`."""
    raw_connection = get_raw_connection(connection)
    for batch in batched(rows, BATCH_SIZE, strict=False):
        photos = [dict(zip(_ROW_FIELDS, row, strict=True)) for row in batch]
        file_ids = [photo["id"] for photo in photos]
        condition = f"photo_id IN ({', '.join('?' * len(file_ids))})"
        keywords, faces = defaultdict(list), defaultdict(list)
        for file_id, keyword in raw_connection.execute(
            f"SELECT * FROM keywords WHERE {condition} ORDER BY 2", file_ids
        ):
            keywords[file_id].append(keyword)
        face_query = f"SELECT photo_id, {', '.join(_FACE_COLUMNS)} FROM faces WHERE {condition} ORDER BY x"
        for file_id, *values in raw_connection.execute(face_query, file_ids):
            faces[file_id].append(PhotoFace(**dict(zip(_FACE_COLUMNS, values, strict=True))))
        for photo in photos:
            photo |= {name: photo[name] and Path(os.fsdecode(photo[name])) for name in ("path", "fixed_path")}
            photo["taken_local"] = photo["taken_local"] and datetime.fromisoformat(photo["taken_local"])
            yield Photo(**photo, keywords=tuple(keywords[photo["id"]]), faces=tuple(faces[photo["id"]]))

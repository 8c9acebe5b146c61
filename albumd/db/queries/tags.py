"""Queries on the tag queue and on face names.

`files.tag_request_count` is the queue. Reconciliation increments it when a companion changes, and triggers increment
it when the photo or its faces change.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from albumd.db.queries.files import FINGERPRINT_COLUMNS, build_records
from albumd.db.queries.photos import IS_ONLINE
from albumd.db.queries.queue import build_unindexed_path_condition
from albumd.db.schema import contents, detected_faces, face_names, files, pictures
from albumd.filesystem.fingerprints import Fingerprint
from albumd.findings import Box

_SELECT_REQUESTS = (
    select(*files.c["id", "directory_id", "path_bytes", *FINGERPRINT_COLUMNS, "content_id", "picture_id"])
    .add_columns(*files.c["tag_request_count", "sidecar_taken_at"])
    .add_columns(*contents.c["taken_at", "orientation", "regions", "live_identifier"])
    .join(contents, contents.c.id == files.c.content_id)
    .where(files.c.tag_request_count.is_not(None), IS_ONLINE)
)
_INCREMENT_REQUEST_COUNT = (
    update(files)
    .where(files.c.id == bindparam("file"))
    .values(tag_request_count=func.coalesce(files.c.tag_request_count, 0) + 1)
)
_SELECT_FACE_BOXES = (
    select(*detected_faces.c["id", "x", "y", "w", "h"], pictures.c.width, pictures.c.height)
    .join(pictures)
    .where(pictures.c.id == bindparam("picture"))
)
_DELETE_FACE_NAMES = delete(face_names).where(face_names.c.file_id == bindparam("file"))


class QueuedPhoto(NamedTuple):
    """An analysed, online file in the tag queue."""

    id: int
    directory_id: int
    path_bytes: bytes
    fingerprint: Fingerprint
    content_id: int
    picture_id: int
    tag_request_count: int
    sidecar_taken_at: str | None
    taken_at: str | None
    """The date in the photo's embedded tags."""
    orientation: int | None
    """The EXIF orientation, or None if the tags were stored by an earlier version of albumd."""
    regions: list[list[Any]] | None
    """The fields of each named face region in the embedded XMP."""
    live_identifier: str | None


def list_queued_photos(connection: Connection, paths: Sequence[bytes] | None, limit: int) -> list[QueuedPhoto]:
    """Return up to `limit` queued photos under `paths` (None for all). Photos queued by an upgrade come last."""
    query = _SELECT_REQUESTS if paths is None else _SELECT_REQUESTS.where(build_unindexed_path_condition(paths))
    return build_records(QueuedPhoto, connection.execute(query.order_by(files.c.tag_request_count.desc()).limit(limit)))


def list_queued_photos_by_id(connection: Connection, file_ids: Collection[int]) -> list[QueuedPhoto]:
    """Return the photos with `file_ids` that are in the tag queue."""
    return build_records(QueuedPhoto, connection.execute(_SELECT_REQUESTS.where(files.c.id.in_(file_ids))))


def enqueue_tags(connection: Connection, *file_ids: int) -> None:
    """Increment the tag request count of each of `file_ids`. At least one is required."""
    connection.execute(_INCREMENT_REQUEST_COUNT, [{"file": file_id} for file_id in file_ids])


def get_normalised_face_boxes(connection: Connection, picture_id: int) -> dict[int, Box]:
    """Return the face boxes of the picture with `picture_id` as fractions of its size, by face id."""
    return {
        row.id: Box(x=row.x / row.width, y=row.y / row.height, w=row.w / row.width, h=row.h / row.height)
        for row in connection.execute(_SELECT_FACE_BOXES, {"picture": picture_id})
    }


def replace_face_names(connection: Connection, file_id: int, names: Mapping[int, str]) -> None:
    """Replace the face names of the file with `file_id` with `names`, which is keyed by face id."""
    connection.execute(_DELETE_FACE_NAMES, {"file": file_id})
    if rows := [{"file_id": file_id, "face_id": face_id, "name": name} for face_id, name in names.items()]:
        connection.execute(insert(face_names), rows)

"""The files and copies that a sync with Immich considers."""

from typing import NamedTuple

from sqlalchemy import Connection

_PHOTOS_SQL = """SELECT photos.id, photos.path_bytes, photos.picture_id, photos.shot_id, photos.burst_id,
        coalesce(photos.burst_rank, 1), photos.choice,
        (SELECT shot_id FROM photos AS keeper WHERE keeper.id = photos.keeper_id),
        (SELECT is_main_version FROM pictures WHERE id = photos.picture_id), photos.version_rank,
        coalesce(photos.face_count, 0), substr(photos.taken_at, 1, 4),
        photos.picture_id IS NULL AND photos.error IS NULL, copies.path,
        EXISTS (SELECT 1 FROM copy_corrections WHERE copy_id = copies.id AND method = ?)
    FROM photos LEFT JOIN copies ON original_path = photos.path_bytes AND state IN ('written', 'edited')"""


class SyncPhoto(NamedTuple):
    """An indexed file and its corrected copy. `picture_id` and `shot_id` are None unless it is analysed."""

    file_id: int
    path: bytes
    picture_id: int | None
    shot_id: int | None
    burst_id: int | None
    burst_rank: int
    choice: str | None
    keeper_shot_id: int | None
    is_main_version: bool | None
    version_rank: int
    face_count: int
    year: str | None
    is_waiting: bool
    copy_path: bytes | None
    has_invented_eyes: bool


def list_sync_photos(connection: Connection, invention_method: str) -> list[SyncPhoto]:
    """Return every indexed file. `invention_method` is the correction method that sets `has_invented_eyes`."""
    return [SyncPhoto(*row) for row in connection.exec_driver_sql(_PHOTOS_SQL, (invention_method,))]

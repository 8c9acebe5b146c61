"""Queries on the identity of pictures: hashes, keys and other orientations of the same image.

An image key is a 32-character image hash, a colon and an EXIF orientation from 1 to 8.
"""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, select

from albumd.db.database import get_raw_connection
from albumd.db.schema import decisions, pictures

_SELECT_ROTATED_PICTURES = """SELECT other.picture_id, width, height, substr(other.key, -1) + 0, substr(own.key, -1) + 0
    FROM picture_keys AS own
    JOIN picture_keys AS other ON other.key BETWEEN substr(own.key, 1, 33) || '1' AND substr(own.key, 1, 33) || '8'
    JOIN pictures ON pictures.id = other.picture_id
    WHERE own.picture_id = ? AND own.key GLOB '*:[1-8]' AND other.picture_id != own.picture_id"""
_SELECT_ROTATED_KEY = """SELECT key FROM picture_keys
    WHERE picture_id = :picture AND key GLOB '*:[1-8]' AND :key GLOB substr(key, 1, 33) || '[1-8]'"""


class RotatedPicture(NamedTuple):
    """A picture that has the same image as a target picture, in another orientation."""

    id: int
    width: int
    height: int
    orientation: int
    target_orientation: int


def get_picture_id(connection: Connection, picture_hash: str) -> int | None:
    """Return the id of the picture with `picture_hash`, or None."""
    row = get_raw_connection(connection).execute("SELECT id FROM pictures WHERE hash = ?", (picture_hash,)).fetchone()
    return row[0] if row else None


def get_picture_hash(connection: Connection, picture_id: int) -> str:
    """Return the hash of the picture with `picture_id`, which must exist."""
    return str(connection.execute(select(pictures.c.hash).where(pictures.c.id == picture_id)).scalar_one())


def insert_picture_key(connection: Connection, picture_id: int, key: str) -> bool:
    """Add `key` to the picture with `picture_id`. Return False if the key already exists."""
    statement = "INSERT OR IGNORE INTO picture_keys VALUES (?, ?)"
    return bool(get_raw_connection(connection).execute(statement, (key, picture_id)).rowcount)


def delete_upgrade_keys(connection: Connection, picture_id: int) -> None:
    """Delete the path-based keys that migration 0006 added to the picture with `picture_id`."""
    statement = "DELETE FROM picture_keys WHERE picture_id = ? AND key LIKE '% %'"
    get_raw_connection(connection).execute(statement, (picture_id,))


def list_rotated_pictures(connection: Connection, picture_id: int | None) -> list[RotatedPicture]:
    """Return the other orientations of the picture with `picture_id`."""
    rows = get_raw_connection(connection).execute(_SELECT_ROTATED_PICTURES, (picture_id,))
    return [
        RotatedPicture(id=rotated_id, width=width, height=height, orientation=source, target_orientation=target)
        for rotated_id, width, height, source, target in rows
    ]


def find_rotated_key(connection: Connection, picture_id: int | None, keys: Collection[str]) -> tuple[str, str] | None:
    """Return one of `keys` and a key of the picture with `picture_id` that have the same image hash, or None."""
    raw_connection = get_raw_connection(connection)
    for key in keys:
        for (current_key,) in raw_connection.execute(_SELECT_ROTATED_KEY, {"picture": picture_id, "key": key}):
            return key, current_key
    return None


def find_last_decided_picture(connection: Connection, picture_ids: Collection[int]) -> int | None:
    """Return the one of `picture_ids` that has the most recent decision, or None if none has a decision."""
    if not picture_ids:
        return None
    query = select(decisions.c.picture_id).where(decisions.c.picture_id.in_(picture_ids))
    picture_id: int | None = connection.scalar(query.order_by(decisions.c.id.desc()).limit(1))
    return picture_id

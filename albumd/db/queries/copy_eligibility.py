"""Queries that select the files to correct. They run for every photo with a finding, so they use raw SQL."""

from typing import NamedTuple

from sqlalchemy import Connection

from albumd.db.database import get_raw_connection
from albumd.db.queries.photos import Photo, find_photos
from albumd.db.schema import files

_SELECT_RANKING = """SELECT version_rank, own.choice, own.keeper_id IS NOT NULL, keeper.choice IS 'pick', blink_count
    FROM files JOIN pictures AS own ON own.id = files.picture_id
    LEFT JOIN pictures AS keeper ON keeper.id = own.keeper_id
    LEFT JOIN picture_counts ON picture_counts.picture_id = own.id WHERE files.id = ?"""


class FileRanking(NamedTuple):
    """The rank of a file among the versions of its shot, and whether that shot is a retake."""

    version_rank: int
    choice: str | None
    has_keeper: bool
    is_keeper_picked: bool
    has_blink: bool


def get_file_ranking(connection: Connection, file_id: int) -> FileRanking:
    """Return the ranking of the analysed file with `file_id`."""
    row = get_raw_connection(connection).execute(_SELECT_RANKING, (file_id,)).fetchone()
    version_rank, choice, has_keeper, is_keeper_picked, blink_count = row
    return FileRanking(
        version_rank=version_rank,
        choice=choice,
        has_keeper=bool(has_keeper),
        is_keeper_picked=bool(is_keeper_picked),
        has_blink=bool(blink_count),
    )


def list_jpeg_twins(connection: Connection, file_id: int) -> list[Photo]:
    """Return the JPEG twins of the RAW or HEIC file with `file_id`."""
    return _list_twins(connection, "SELECT jpeg_id FROM jpeg_twins WHERE file_id = ?", file_id)


def list_twins_of_jpeg(connection: Connection, jpeg_id: int) -> list[Photo]:
    """Return the RAW and HEIC twins of the JPEG file with `jpeg_id`."""
    return _list_twins(connection, "SELECT file_id FROM jpeg_twins WHERE jpeg_id = ?", jpeg_id)


def _list_twins(connection: Connection, query: str, file_id: int) -> list[Photo]:
    twin_ids = [twin_id for (twin_id,) in get_raw_connection(connection).execute(query, (file_id,))]
    return find_photos(connection, files.c.id.in_(twin_ids)) if twin_ids else []

"""Queries for the review page's list of spare shots."""

from typing import NamedTuple

from sqlalchemy import Connection

from albumd.db.queries.photo_list import IS_REVIEWED_SQL, SPARE_CANDIDATES_SQL


class SpareShot(NamedTuple):
    """A spare shot, represented by one online file."""

    photo_id: int
    keeper_id: int | None
    """The file of its keeper. None for a rejected shot."""
    burst_id: int | None
    is_reviewed: bool
    file_count: int


def list_spare_shots(connection: Connection, offset: int, limit: int) -> list[SpareShot]:
    """Return up to `limit` spare shots from `offset`, newest first. A shot's main version is preferred."""
    # With a single min(), SQLite takes the other columns from the row that has the minimum.
    rows = connection.exec_driver_sql(
        f"""SELECT id, keeper_id, burst_id, ({IS_REVIEWED_SQL}) IS TRUE AS is_reviewed, count(*) AS file_count,
            min((SELECT NOT is_main_version FROM pictures WHERE id = picture_id))
        FROM photos WHERE picture_id IN ({SPARE_CANDIDATES_SQL}) AND spare AND status = 'ok'
        GROUP BY shot_id ORDER BY taken_at DESC, shot_id DESC LIMIT ? OFFSET ?""",
        (limit, offset),
    )
    return [
        SpareShot(
            photo_id=row.id,
            keeper_id=row.keeper_id,
            burst_id=row.burst_id,
            is_reviewed=bool(row.is_reviewed),
            file_count=row.file_count,
        )
        for row in rows
    ]

"""Queries for the highlights page."""

from sqlalchemy import Connection

from albumd.db.queries.photo_list import PhotoCondition

# Each step is one seek in the index on `taken_at`.
_YEARS_SQL = """WITH RECURSIVE years(year) AS (
        SELECT substr(max(taken_at), 1, 4) FROM files
        UNION ALL SELECT (SELECT substr(max(taken_at), 1, 4) FROM files WHERE taken_at < year) FROM years
        WHERE year IS NOT NULL)
    SELECT CAST(year AS INTEGER) FROM years WHERE year IS NOT NULL"""
_DROPPED_SQL = """SELECT min(id) FROM photos
    WHERE picture_id IN (SELECT picture_id FROM decisions WHERE kind = 'highlight' AND value = 'drop') AND ({condition})
    GROUP BY shot_id ORDER BY min(taken_at), 1"""


def list_years(connection: Connection) -> list[int]:
    """Return the years in which a photo was taken, newest first."""
    return list(connection.exec_driver_sql(_YEARS_SQL).scalars())


def list_dropped_ids(connection: Connection, condition: PhotoCondition) -> list[int]:
    """Return one file of each dropped shot that satisfies `condition`, in order of time."""
    query = _DROPPED_SQL.format(condition=condition.sql)
    return list(connection.exec_driver_sql(query, condition.parameters).scalars())

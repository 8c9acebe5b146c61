"""Queries on the full-text index."""

from sqlalchemy import Connection

from albumd.db.database import get_raw_connection
from albumd.db.queries.photo_list import MATCH_ALL, PhotoCondition

# The weights of keywords, caption, people, location and path. Lower scores are better.
_SCORE_SQL = "bm25(search_index, 4, 3, 4, 3, 1)"


def match_expression(connection: Connection, expression: str, condition: PhotoCondition, limit: int) -> list[int]:
    """Return the ids of up to `limit` files that match the FTS5 `expression` and `condition`, best first."""
    filter_sql = f"EXISTS (SELECT 1 FROM photos WHERE id = search_index.rowid AND {condition.sql})"
    rows = get_raw_connection(connection).execute(
        f"""SELECT rowid FROM search_index WHERE search_index MATCH ? AND {1 if condition == MATCH_ALL else filter_sql}
        ORDER BY {_SCORE_SQL}, rowid DESC LIMIT ?""",
        (expression, *condition.parameters, limit),
    )
    return [file_id for (file_id,) in rows]


def list_ids_by_date(
    connection: Connection, condition: PhotoCondition, limit: int, *, is_oldest_first: bool
) -> list[int]:
    """Return the ids of up to `limit` files that satisfy `condition`, ordered by capture time."""
    direction = "ASC" if is_oldest_first else "DESC"
    query = f"SELECT id FROM photos WHERE {condition.sql} ORDER BY taken_at {direction}, id {direction} LIMIT ?"
    return [file_id for (file_id,) in get_raw_connection(connection).execute(query, (*condition.parameters, limit))]

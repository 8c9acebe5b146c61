"""Queries for the review page's lists: membership, filters, counts and keyset pagination."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple, get_args

from sqlalchemy import Connection

from albumd.db.queries.counts import COUNT_SOURCES, HAS_NO_JPEG_TWIN_SQL, IS_BEST_VERSION_SQL
from albumd.db.queries.photo_list import list_person_names
from albumd.db.queries.review_photos import PhotoRecord
from albumd.filesystem.paths import PATH_SEPARATOR, get_descendant_range
from albumd.findings import MIN_SHARPNESS_SCORE

# Evaluating a long list in full is slow, but its next photos are usually within this many files of the cursor.
LOOKAHEAD_ROWS = 1000

ListName = Literal["attention", "bursts", "closed", "red", "blurry", "copies", "failures", "reviewed", "all"]
LIST_NAMES: tuple[ListName, ...] = get_args(ListName)

# Pictures that are rejected, or whose burst has another picked shot.
_CULLED_SQL = """
    SELECT id FROM pictures WHERE choice = 'reject'
    UNION ALL
    SELECT id FROM pictures
    WHERE burst_id IN (SELECT burst_id FROM pictures WHERE choice = 'pick') AND choice IS NOT 'pick'
"""
# Each list is a query for file ids that starts from an index on its own findings, so its cost grows with the list and
# not with the library. A RAW or HEIC file is represented by its JPEG twin.
_UNREVIEWED_SQL = f"""
    SELECT files.id FROM picture_counts CROSS JOIN files ON files.picture_id = picture_counts.picture_id
    WHERE picture_counts.{{}} > 0
        AND picture_counts.picture_id NOT IN (SELECT picture_id FROM reviews)
        AND picture_counts.picture_id NOT IN (SELECT picture_id FROM dismissals)
        AND picture_counts.picture_id NOT IN ({_CULLED_SQL})
        AND {HAS_NO_JPEG_TWIN_SQL}
"""
_NEW_COPIES_SQL = """
    SELECT files.id FROM copies CROSS JOIN files ON files.path_bytes = copies.original_path
    WHERE copies.state = 'written'
        AND files.picture_id NOT IN (SELECT picture_id FROM decisions WHERE kind = 'accepted')
        AND written_at > coalesce((SELECT reviewed_at FROM reviews WHERE picture_id = files.picture_id), '')
"""
# A failed fix stays listed until it succeeds or is declined, because every fix run retries it.
_FAILURES_SQL = """
    SELECT id FROM files WHERE status = 'failed' AND id NOT IN (SELECT file_id FROM dismissed_failures)
    UNION ALL
    SELECT file_id FROM fix_states WHERE fix_status = 'failed'
"""
_BURST_FILES_SQL = """
    SELECT files.id FROM burst_summaries CROSS JOIN pictures ON burst_id = burst_summaries.id
    CROSS JOIN files ON picture_id = pictures.id
"""
_REVIEWED_SQL = """
    SELECT id FROM files WHERE picture_id IN (
        SELECT picture_id FROM decisions WHERE kind IN ('reviewed', 'no_copy', 'not_red')
            OR (kind = 'mark' AND value != 'closed') OR (kind = 'choice' AND value = 'reject')
    )
    UNION ALL
    SELECT file_id FROM dismissed_failures
"""
ATTENTION_QUERIES: dict[ListName, str] = {
    "closed": _UNREVIEWED_SQL.format("blink_count"),
    "red": _UNREVIEWED_SQL.format("red_count"),
    "copies": _NEW_COPIES_SQL,
    "failures": _FAILURES_SQL,
}
_LIST_QUERIES: dict[ListName, str] = {
    **ATTENTION_QUERIES,
    "attention": " UNION ALL ".join(ATTENTION_QUERIES.values()),
    "reviewed": _REVIEWED_SQL,
    "bursts": f"{_BURST_FILES_SQL} WHERE NOT is_culled",
    "blurry": f"""SELECT files.id FROM pictures CROSS JOIN files ON picture_id = pictures.id
        WHERE sharpness < {MIN_SHARPNESS_SCORE} AND choice IS NULL
            AND pictures.id NOT IN (SELECT picture_id FROM reviews) AND pictures.id NOT IN ({_CULLED_SQL})""",
}
_BURST_ORDER_SQL = "{0}.burst_rank, NOT {0}.is_main_version, {1}.version_rank, {1}.id"
# A burst's card shows its best file among those that match the filters.
_IS_BEST_IN_BURST_SQL = f"""NOT EXISTS (
    SELECT 1 FROM pictures AS own CROSS JOIN pictures AS frame ON frame.burst_id = own.burst_id
    CROSS JOIN files AS other ON other.picture_id = frame.id
    WHERE own.id = files.picture_id AND frame.burst_rank <= own.burst_rank AND {{}}
        AND ({_BURST_ORDER_SQL.format("frame", "other")}) < ({_BURST_ORDER_SQL.format("own", "files")})
)"""
# A file with a copy or a failed fix gets its own card in the lists that report those.
_HAS_FIX_RESULT_SQL = "EXISTS (SELECT 1 FROM fix_states WHERE file_id = files.id AND fix_status IN ('fixed', 'failed'))"
_IS_ONLINE_SQL = "directory_id NOT IN (SELECT id FROM directories WHERE offline_reason IS NOT NULL)"
_IS_OTHER_SHOT_SQL = """
    coalesce(files.picture_id, 0) NOT IN (
        SELECT id FROM pictures WHERE shot_id = (SELECT shot_id FROM pictures WHERE id = :picture) OR id = :picture
    )
    AND NOT EXISTS (SELECT 1 FROM jpeg_twins WHERE file_id = files.id AND jpeg_id = :id)
    AND NOT EXISTS (SELECT 1 FROM jpeg_twins WHERE file_id = :id AND jpeg_id = files.id)
"""


class PageCursor(NamedTuple):
    """A position in the list order. It stays valid after its photo leaves the list, so pages never shift or repeat."""

    taken_at: str | None
    id: int


@dataclass(frozen=True)
class ListFilter:
    """A list and the filters that restrict it."""

    list_name: ListName = "attention"
    directory: bytes | None = None
    start_date: date | None = None
    end_date: date | None = None
    """Both dates are inclusive and in the camera's local time. An undated photo matches neither."""
    person: str | None = None
    is_culled_included: bool = False
    """Whether the list `bursts` also contains the culled bursts."""

    @property
    def is_filtered(self) -> bool:
        """Whether any filter is set."""
        return bool(self.directory or self.start_date or self.end_date or self.person)


class LibraryCounts(NamedTuple):
    """The numbers of watch roots, indexed files and queued files."""

    watch_root_count: int
    photo_count: int
    queued_count: int


def _build_filter_condition(
    connection: Connection, list_filter: ListFilter, alias: str = "files"
) -> tuple[str, dict[str, object]]:
    """Return the SQL and parameters that apply the filters to the `files` row named `alias`.

    Offline files cannot be reviewed, so only the lists `reviewed` and `all` include them.
    """
    conditions = ["1" if list_filter.list_name in ("reviewed", "all") else f"{alias}.{_IS_ONLINE_SQL}"]
    parameters: dict[str, object] = {}
    if list_filter.person:
        names_sql = "SELECT value FROM json_each(:names)"
        conditions.append(f"{alias}.id IN (SELECT file_id FROM face_names WHERE name IN ({names_sql}))")
        # SQLite folds only the case of A to Z.
        names = [name for name in list_person_names(connection) if name.casefold() == list_filter.person.casefold()]
        parameters["names"] = json.dumps(names)
    if list_filter.directory:
        conditions.append(f"{alias}.path_bytes >= :low AND {alias}.path_bytes < :high")
        parameters["low"], parameters["high"] = get_descendant_range(list_filter.directory)
    if list_filter.start_date:
        conditions.append(f"{alias}.taken_at >= :start_date")
        parameters["start_date"] = list_filter.start_date.isoformat()
    if list_filter.end_date:
        conditions.append(f"{alias}.taken_at < :end_date")
        parameters["end_date"] = f"{list_filter.end_date.isoformat()}U"  # "U" sorts after the ISO 8601 separator "T"
    return " AND ".join(conditions), parameters


def _build_from_clause(
    connection: Connection, list_filter: ListFilter, candidates_sql: str | None = None
) -> tuple[str, dict[str, object]]:
    """Return the FROM and WHERE clauses that select one file per shot of the list, and their parameters.

    If `candidates_sql` selects a few file ids, only those are tested and the list is not evaluated in full.
    """
    list_sql = _BURST_FILES_SQL if list_filter.is_culled_included else _LIST_QUERIES.get(list_filter.list_name)
    membership = f"files.id IN ({candidates_sql or list_sql})" if candidates_sql or list_sql else "1"
    if candidates_sql and list_sql:
        lookup = list_sql.replace("CROSS JOIN", "JOIN")  # lets SQLite start the join from `files`
        membership += f" AND EXISTS (WITH listed(id) AS ({lookup}) SELECT 1 FROM listed WHERE listed.id = files.id)"
    condition, parameters = _build_filter_condition(connection, list_filter)
    card_sql = _IS_BEST_IN_BURST_SQL if list_filter.list_name == "bursts" else IS_BEST_VERSION_SQL
    card_condition = card_sql.format(_build_filter_condition(connection, list_filter, "other")[0])
    if list_filter.list_name in ("attention", "copies", "failures"):
        card_condition = f"({card_condition} OR {_HAS_FIX_RESULT_SQL})"
    return f"FROM files WHERE {membership} AND {condition} AND {card_condition}", parameters


def list_file_ids(
    connection: Connection, list_filter: ListFilter, candidate_ids: Sequence[int] | None = None
) -> Sequence[int]:
    """Return the ids of the list's files in no particular order, restricted to `candidate_ids` if given."""
    candidates_sql = None if candidate_ids is None else ", ".join(map(str, map(int, candidate_ids))) or "NULL"
    from_clause, parameters = _build_from_clause(connection, list_filter, candidates_sql)
    return connection.exec_driver_sql(f"SELECT files.id {from_clause}", parameters).scalars().all()


def count_files(
    connection: Connection, list_filter: ListFilter, start: PageCursor | None = None, end: PageCursor | None = None
) -> int:
    """Count the list's files after `start`, up to and including `end`. A cursor of None is unbounded."""
    condition, parameters = "1", dict[str, object]()
    for name, cursor, operator in (("start", start, "<"), ("end", end, ">=")):
        if cursor:
            condition += f" AND (coalesce(taken_at, ''), files.id) {operator} (:{name}_time, :{name}_id)"
            parameters |= {f"{name}_time": cursor.taken_at or "", f"{name}_id": cursor.id}
    candidates_sql = None
    if end and end.taken_at:
        condition += " AND taken_at >= :end_time"  # redundant, but lets SQLite use the index on taken_at
        range_sql = f"SELECT id FROM files WHERE {condition} LIMIT {LOOKAHEAD_ROWS}"
        if connection.exec_driver_sql(f"SELECT count(*) FROM ({range_sql})", parameters).scalar_one() < LOOKAHEAD_ROWS:
            candidates_sql = range_sql
    from_clause, filter_parameters = _build_from_clause(connection, list_filter, candidates_sql)
    query = f"SELECT count(*) {from_clause} AND {condition}"
    return int(connection.exec_driver_sql(query, parameters | filter_parameters).scalar_one())


def count_unculled_bursts(connection: Connection) -> int:
    """Count all bursts that are not culled. This is much faster than `count_files` on the list `bursts`."""
    return int(connection.exec_driver_sql(f"SELECT count(*) FROM {COUNT_SOURCES['unculled_burst_count']}").scalar_one())


def get_cursor(connection: Connection, file_id: int) -> PageCursor | None:
    """Return the position of the file with `file_id`, or None if it is not indexed."""
    row = connection.exec_driver_sql("SELECT taken_at FROM files WHERE id = ?", (file_id,)).first()
    return PageCursor(taken_at=row.taken_at, id=file_id) if row else None


def find_burst_cursor(connection: Connection, list_filter: ListFilter, burst_id: int) -> PageCursor:
    """Return the position of the burst's card in the list `bursts`, or that of its best file if none matches."""
    condition, parameters = _build_filter_condition(connection, list_filter)
    query = f"""SELECT files.taken_at, files.id FROM pictures CROSS JOIN files ON picture_id = pictures.id
        WHERE burst_id = :burst ORDER BY ({condition}) IS NOT TRUE, {_BURST_ORDER_SQL.format("pictures", "files")}"""
    return PageCursor(*connection.exec_driver_sql(f"{query} LIMIT 1", parameters | {"burst": burst_id}).one())


def list_cursors(
    connection: Connection,
    list_filter: ListFilter,
    start: PageCursor | None,
    limit: int,
    *,
    is_reversed: bool = False,
    skipped_photo: PhotoRecord | None = None,
) -> list[PageCursor]:
    """Return the positions of up to `limit` files that follow `start` in the list, or precede it if `is_reversed`.

    Dated files precede undated ones. The two partitions are queried separately, so that an index can order each.
    If given, `skipped_photo` is the photo at `start`, and its other versions and its twin are excluded.
    """
    operator, direction = (">", "ASC") if is_reversed else ("<", "DESC")
    dated_sql, undated_sql = "taken_at IS NOT NULL", "taken_at IS NULL"
    if start is None:
        partitions = [dated_sql, undated_sql]
    elif start.taken_at is None:
        partitions = [f"{undated_sql} AND files.id {operator} :id", *[dated_sql] * is_reversed]
    else:
        following_sql = f"taken_at {operator}= :taken_at AND (taken_at != :taken_at OR files.id {operator} :id)"
        partitions = [following_sql, *[undated_sql] * (not is_reversed)]
    start_parameters = (start._asdict() if start else {}) | {"picture": skipped_photo and skipped_photo.picture_id}

    def query_partition(partition: str, row_count: int, *, is_lookahead: bool) -> list[PageCursor]:
        order = f"taken_at {direction}, " * (not partition.startswith(undated_sql)) + f"files.id {direction}"
        lookahead_sql = f"SELECT id FROM files WHERE {partition} ORDER BY {order} LIMIT {LOOKAHEAD_ROWS}"
        from_clause, parameters = _build_from_clause(connection, list_filter, lookahead_sql if is_lookahead else None)
        condition = f"{partition} AND {_IS_OTHER_SHOT_SQL}" if skipped_photo else partition
        query = f"SELECT taken_at, files.id AS id {from_clause} AND {condition} ORDER BY {order} LIMIT {row_count}"
        rows = connection.exec_driver_sql(query, parameters | start_parameters)
        return [PageCursor(taken_at=row.taken_at, id=row.id) for row in rows]

    def has_rows_beyond_lookahead(partition: str) -> bool:
        query = f"SELECT 1 FROM files WHERE {partition} LIMIT 1 OFFSET {LOOKAHEAD_ROWS}"
        return connection.exec_driver_sql(query, start_parameters).first() is not None

    cursors: list[PageCursor] = []
    for partition in partitions:
        if missing_count := limit - len(cursors):
            batch = query_partition(partition, missing_count, is_lookahead=True)
            is_complete = len(batch) == missing_count or not has_rows_beyond_lookahead(partition)
            cursors += batch if is_complete else query_partition(partition, missing_count, is_lookahead=False)
    return cursors


def get_library_counts(connection: Connection) -> LibraryCounts:
    """Count the watch roots, indexed files and queued files."""
    query = """SELECT (SELECT count(*) FROM watch_roots) AS watch_root_count,
        (SELECT count(*) FROM files) AS photo_count,
        (SELECT count(*) FROM files WHERE priority IS NOT NULL) AS queued_count"""
    return LibraryCounts(**connection.exec_driver_sql(query).one()._asdict())


def list_subdirectories(connection: Connection, directory: bytes) -> Sequence[bytes]:
    """Return the paths of the indexed directories directly inside `directory`, sorted."""
    low, high = get_descendant_range(directory)
    query = """SELECT path_bytes FROM directories
        WHERE path_bytes > ? AND path_bytes < ? AND NOT instr(substr(path_bytes, ?), ?) ORDER BY path_bytes"""
    return connection.exec_driver_sql(query, (low, high, len(low) + 1, PATH_SEPARATOR)).scalars().all()

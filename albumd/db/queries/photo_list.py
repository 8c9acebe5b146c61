"""Queries that list rows of the view `photos` by filter."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection

from albumd.db.queries.files import IndexedStat
from albumd.errors import UsageError
from albumd.filesystem.paths import get_descendant_range
from albumd.findings import MIN_EXPOSURE_SCORE

PhotoFilter = Literal[
    "closed_eyes", "blinks", "red_eyes", "blurry", "badly_exposed", "best", "picked", "rejected", "spare", "pending",
    "failed", "reviewed", "duplicates",
]  # fmt: skip

# A condition on the view `photos`.
IS_BEST_SQL = (
    "burst_rank = 1 AND choice IS NOT 'reject' AND (SELECT is_main_version FROM pictures WHERE id = picture_id)"
)
# Both branches use an index, which avoids a full scan of `photos`.
SPARE_CANDIDATES_SQL = """SELECT id FROM pictures WHERE burst_id > 0 AND burst_rank > 1
    UNION ALL SELECT id FROM pictures WHERE choice = 'reject'"""
# For a spare photo: it follows from the user's own reject, or from their pick of its keeper.
IS_REVIEWED_SQL = """choice = 'reject' OR (SELECT keeper.choice FROM pictures AS own
    CROSS JOIN pictures AS keeper ON keeper.id = own.keeper_id WHERE own.id = photos.picture_id) = 'pick'"""
# The unary + makes SQLite scan in path order, so that the first row does not wait for a sort.
FILTER_CONDITIONS: dict[PhotoFilter, str] = {
    "closed_eyes": "closed_count > 0",
    "blinks": "blink_count > 0",
    "red_eyes": "red_count > 0",
    "blurry": "blurry",
    "badly_exposed": f"+picture_id IN (SELECT id FROM pictures WHERE exposure < {MIN_EXPOSURE_SCORE})",
    "best": IS_BEST_SQL,
    "picked": "+picture_id IN (SELECT id FROM pictures WHERE choice = 'pick')",
    "rejected": "+picture_id IN (SELECT id FROM pictures WHERE choice = 'reject')",
    "spare": f"+picture_id IN ({SPARE_CANDIDATES_SQL}) AND spare",
    "reviewed": IS_REVIEWED_SQL,
    "duplicates": "id IN (SELECT value FROM json_each(?))",
    "pending": "+id IN (SELECT file_id FROM fix_states WHERE fix_status = 'pending')",
    "failed": "+id IN (SELECT id FROM files WHERE status = 'failed' UNION SELECT file_id FROM fix_failures)"
    " AND 'failed' IN (status, fix_status)",
}
MAX_RATING = 5
# The tables that `list` and `search` print, as headings mapped to expressions on the view `photos`.
TABLE_COLUMNS = {
    "taken": "replace(substr(taken_at, 1, 16), 'T', ' ')",
    "faces": "face_count",
    "closed": "closed_count",
    "red": "red_count",
    "quality": "quality",
    "rank": "burst_rank",
    "choice": "choice",
    "state": "CASE WHEN status != 'ok' THEN status ELSE nullif(fix_status, 'none') END",
    "path": "path",
}
FAILURE_TABLE_COLUMNS = {"path": "path", "why": "coalesce(error, fix_note)"}
SEARCH_TABLE_COLUMNS = {
    "taken": TABLE_COLUMNS["taken"],
    "stars": "rating",
    "place": "coalesce(city, country)",
    "path": "path",
}


@dataclass(frozen=True, kw_only=True)
class PhotoQuery:
    """The filters that a photo must all pass. Construction raises UsageError if a value is invalid."""

    flags: frozenset[PhotoFilter] = frozenset()
    directory: Path | None = None
    person: str | None = None
    since: str | None = None
    until: str | None = None
    """`since` and `until` are inclusive, and have the form 2024, 2024-07 or 2024-07-31."""
    event_id: int | None = None
    min_rating: int | None = None
    top: int | None = None
    """The number of highlights to select among the photos that pass the other filters."""

    def __post_init__(self) -> None:
        for value in (self.since, self.until):
            if value is not None and not _is_date_prefix(value):
                raise UsageError(f"A date is a year, a month or a day, like 2024, 2024-07 or 2024-07-31, not {value}.")
        if self.since and self.until and self.since > f"{self.until}~":
            raise UsageError(f"The start date {self.since} is after the end date {self.until}.")
        if "reviewed" in self.flags and "spare" not in self.flags:
            raise UsageError("--reviewed requires --spare.")
        if self.min_rating is not None and not 0 <= self.min_rating <= MAX_RATING:
            raise UsageError(f"A rating is from 0 to {MAX_RATING} stars, not {self.min_rating}.")
        if self.top is not None and self.top < 1:
            raise UsageError(f"The number of highlights must be at least 1, not {self.top}.")


class PhotoCondition(NamedTuple):
    """An SQL condition on the view `photos`, and its positional parameters."""

    sql: str
    parameters: tuple[object, ...]


MATCH_ALL = PhotoCondition("1", ())


class ListedPhoto(NamedTuple):
    """One row of the view `photos`."""

    file_id: int
    burst_id: int | None
    choice: str | None
    values: tuple[Any, ...]
    """The requested columns."""


def build_photo_condition(
    query: PhotoQuery,
    directory: bytes | None = None,
    person_names: Sequence[str] | None = None,
    duplicate_ids: Sequence[int] = (),
) -> PhotoCondition:
    """Return the condition for `query`, whose directory, person and `duplicates` flag the caller has resolved."""
    terms: list[tuple[str, Sequence[object]]] = [
        (FILTER_CONDITIONS[name], [json.dumps(duplicate_ids)] if name == "duplicates" else ())
        for name in sorted(query.flags)
    ]
    if directory:
        terms.append(("path_bytes >= ? AND path_bytes < ?", get_descendant_range(directory)))
    if person_names is not None:
        placeholders = ", ".join("?" * len(person_names))
        terms.append((f"id IN (SELECT file_id FROM face_names WHERE name IN ({placeholders}))", person_names))
    terms += [
        (sql, [value])
        for sql, value in (
            ("taken_at >= ?", query.since),
            ("taken_at < ? || '~'", query.until),  # The tilde sorts after any continuation of the date.
            ("event_id = ?", query.event_id),
            ("rating >= ?", query.min_rating or None),
        )
        if value is not None
    ]
    parameters = tuple(value for _, values in terms for value in values)
    return PhotoCondition(" AND ".join(f"({sql})" for sql, _ in terms), parameters) if terms else MATCH_ALL


def build_id_condition(file_ids: Collection[int]) -> PhotoCondition:
    """Return the condition that only the files with `file_ids` satisfy."""
    return PhotoCondition("id IN (SELECT value FROM json_each(?))", (json.dumps(list(file_ids)),))


def iter_listed_photos(
    connection: Connection, columns: Collection[str], condition: PhotoCondition, ranked_ids: Sequence[int] | None = None
) -> Iterator[ListedPhoto]:
    """Lazily read the photos that satisfy `condition`, ordered by path.

    Args:
        connection: Must stay open while the result is read.
        columns: SQL expressions on the view `photos`. Never pass a user's text.
        condition: From `build_photo_condition`.
        ranked_ids: If given, only these files match, and they are read in this order.
    """
    source, order, parameters = "photos", "path_bytes", condition.parameters
    if ranked_ids is not None:
        source = "(SELECT key AS rank_index, value AS ranked_id FROM json_each(?)) CROSS JOIN photos ON id = ranked_id"
        order, parameters = "rank_index", (json.dumps(list(ranked_ids)), *parameters)
    query = f"SELECT id, burst_id, choice, {', '.join(columns)} FROM {source} WHERE {condition.sql} ORDER BY {order}"
    rows = connection.exec_driver_sql(query, parameters)
    return (ListedPhoto(file_id=row[0], burst_id=row[1], choice=row[2], values=row[3:]) for row in rows)


def list_person_names(connection: Connection) -> Sequence[str]:
    """Return the distinct names of faces."""
    return connection.exec_driver_sql("SELECT DISTINCT name FROM face_names").scalars().all()


def list_file_stats(connection: Connection, file_id: int) -> list[IndexedStat]:
    """Return the indexed status of the file with `file_id`, as a list of at most one."""
    return _list_stats(connection, "id = ?", file_id)


def list_keeper_stats(connection: Connection, file_id: int) -> list[list[IndexedStat]]:
    """Return the indexed status of the files of each unrejected version of the keeper of `file_id`."""
    query = """SELECT version.id FROM files CROSS JOIN pictures AS own ON own.id = picture_id
        CROSS JOIN pictures AS keeper ON keeper.id = own.keeper_id
        CROSS JOIN pictures AS version ON version.shot_id = keeper.shot_id
        WHERE files.id = ? AND version.choice IS NOT 'reject'"""
    version_ids = connection.exec_driver_sql(query, (file_id,)).scalars().all()
    return [_list_stats(connection, "picture_id = ?", version_id) for version_id in version_ids]


def _is_date_prefix(text: str) -> bool:
    with suppress(ValueError):
        date.fromisoformat(f"{text}-01-01"[:10])
        return bool(re.fullmatch(r"\d{4}(-\d\d){0,2}", text))
    return False


def _list_stats(connection: Connection, condition: str, row_id: int | None) -> list[IndexedStat]:
    rows = connection.exec_driver_sql(f"SELECT path_bytes, size, mtime_ns FROM files WHERE {condition}", (row_id,))
    return [IndexedStat(path=path, size_bytes=size, mtime_ns=mtime_ns) for path, size, mtime_ns in rows.all()]

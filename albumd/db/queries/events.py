"""Queries on events. Triggers record in `stale_event_years` the years whose events must be recomputed."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from albumd.db.database import get_raw_connection
from albumd.db.queries.photos import build_in_condition
from albumd.db.schema import directories, event_summaries, files, stale_event_years

# A time of exactly midnight stands for an unknown time of day, and often for an unknown day or month.
_HAS_CAPTURE_TIME_SQL = "NOT is_screenshot AND substr(taken_at, 12, 8) != '00:00:00'"
_FROM_TIME_RANGE_SQL = """FROM files CROSS JOIN catalogue_entries ON file_id = files.id
    WHERE taken_at >= ? AND taken_at < ? || '~'"""  # The tilde sorts after any continuation of the date.


class EventPhoto(NamedTuple):
    """The inputs of the event rules for one file."""

    file_id: int
    taken_local: str
    is_eligible: bool
    """False for a screenshot, and for a date without a time of day."""
    directory_id: int
    latitude: float | None
    longitude: float | None
    city: str | None
    country: str | None
    event_id: int | None


class EventSummary(NamedTuple):
    """The stored columns of an event. The times are local, as in `photos.taken_local`."""

    title: str
    starts_at: str
    ends_at: str
    photo_count: int


class Event(NamedTuple):
    """A day out or a trip. `starts_at` and `ends_at` are local times in ISO 8601, without an offset."""

    id: int
    title: str
    starts_at: str
    ends_at: str
    photo_count: int
    cover_photo_id: int | None


class DirectorySummary(NamedTuple):
    """A directory's path, and the number of files directly in it."""

    path: bytes
    file_count: int


def list_event_rows(connection: Connection, limit: int | None, offset: int) -> list[Event]:
    """Return up to `limit` rows (None for all) of the view `events`, newest first, after skipping `offset`."""
    # The subquery prevents the computation of covers for the skipped rows.
    query = """SELECT * FROM events
        WHERE id IN (SELECT id FROM event_summaries ORDER BY starts_at DESC LIMIT ? OFFSET ?) ORDER BY starts_at DESC"""
    return [
        Event(**row._asdict()) for row in connection.exec_driver_sql(query, (-1 if limit is None else limit, offset))
    ]


def get_event_titles(connection: Connection) -> dict[int, str]:
    """Return the title of each event by id, newest first."""
    query = select(event_summaries.c.id, event_summaries.c.title).order_by(event_summaries.c.starts_at.desc())
    return {row.id: row.title for row in connection.execute(query)}


def get_event(connection: Connection, event_id: int) -> EventSummary | None:
    """Return the event with `event_id`, or None."""
    row = connection.execute(
        select(event_summaries).where(build_in_condition(event_summaries.c.id, [event_id]))
    ).first()
    return None if row is None else _build_summary(row)


def get_stale_year(connection: Connection) -> int | None:
    """Return the latest year whose events are out of date, or None."""
    year: int | None = connection.scalar(select(func.max(stale_event_years.c.year)))
    return year


def clear_stale_year(connection: Connection, year: int) -> None:
    """Mark the events of `year` as up to date."""
    connection.execute(delete(stale_event_years).filter_by(year=year))


def list_event_photos(connection: Connection, start: str, end: str) -> list[EventPhoto]:
    """Return the catalogued files from `start` to `end`, which are inclusive date prefixes, in time order."""
    rows = get_raw_connection(connection).execute(
        f"""SELECT files.id, substr(taken_at, 1, 19), {_HAS_CAPTURE_TIME_SQL}, directory_id, latitude, longitude, city,
            country, event_id {_FROM_TIME_RANGE_SQL} ORDER BY taken_at""",
        (start, end),
    )
    return list(map(EventPhoto._make, rows))


def list_recurring_locations(connection: Connection, year: int, min_month_count: int) -> list[tuple[float, float]]:
    """Return the mean coordinates in each 0.25 degree cell that has photos in `min_month_count` months of `year`."""
    rows = get_raw_connection(connection).execute(
        f"""SELECT avg(latitude), avg(longitude) {_FROM_TIME_RANGE_SQL} AND latitude IS NOT NULL
        GROUP BY round(latitude * 4), round(longitude * 4) HAVING count(DISTINCT substr(taken_at, 6, 2)) >= ?""",
        (f"{year:04}", f"{year:04}", min_month_count),
    )
    return list(rows)


def get_directory_summary(connection: Connection, directory_id: int) -> DirectorySummary:
    """Return the summary of the directory with `directory_id`."""
    file_count = select(func.count()).where(files.c.directory_id == directory_id).scalar_subquery()
    row = connection.execute(select(directories.c.path_bytes, file_count).where(directories.c.id == directory_id)).one()
    return DirectorySummary(path=row[0], file_count=row[1])


def get_overlapping_events(connection: Connection, start: str, end: str) -> dict[int, EventSummary]:
    """Return the events that overlap the local times from `start` to `end`, by id."""
    query = select(event_summaries).where(event_summaries.c.ends_at >= start, event_summaries.c.starts_at <= end)
    return {row.id: _build_summary(row) for row in connection.execute(query)}


def insert_event(connection: Connection, summary: EventSummary) -> int:
    """Insert an event, and return its id."""
    return connection.execute(insert(event_summaries), summary._asdict()).lastrowid


def update_event(connection: Connection, event_id: int, summary: EventSummary) -> None:
    """Replace the summary of the event with `event_id`."""
    connection.execute(update(event_summaries).filter_by(id=event_id).values(summary._asdict()))


def delete_events(connection: Connection, event_ids: Collection[int]) -> None:
    """Delete the events with `event_ids`."""
    connection.execute(delete(event_summaries).where(build_in_condition(event_summaries.c.id, event_ids)))


def assign_events(connection: Connection, assignments: Iterable[tuple[int | None, int]]) -> None:
    """Store each (event id, file id) pair of `assignments`."""
    statement = "UPDATE catalogue_entries SET event_id = ? WHERE file_id = ?"
    get_raw_connection(connection).executemany(statement, assignments)


def _build_summary(row: Row[*tuple[Any, ...]]) -> EventSummary:
    return EventSummary(title=row.title, starts_at=row.starts_at, ends_at=row.ends_at, photo_count=row.photo_count)

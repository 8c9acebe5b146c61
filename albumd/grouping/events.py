"""The job that recomputes events, one calendar year at a time."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache, partial

from albumd.db.database import Connection, Database
from albumd.db.queries import events
from albumd.db.queries.events import DirectorySummary, EventPhoto, EventSummary
from albumd.filesystem.paths import format_path
from albumd.grouping.event_rules import (
    MAX_EVENT_SPAN,
    MAX_TRIP_GAP,
    build_location_title,
    find_dominant_value,
    is_descriptive_name,
    split_events,
)
from albumd.grouping.locations import Coordinates, compute_distance_km

# Home is anywhere within the radius of a location that has photos in this many months of the year.
MIN_HOME_MONTH_COUNT, HOME_RADIUS_KM = 4, 30.0
# A change within a year can affect the events this far outside it.
YEAR_MARGIN = MAX_EVENT_SPAN + MAX_TRIP_GAP


def has_stale_events(db: Database) -> bool:
    """Return whether any year's events are out of date."""
    with db.begin_read() as connection:
        return events.get_stale_year(connection) is not None


def refresh_events(db: Database) -> None:
    """Recompute the events of each year in which a photo's date, location or path has changed."""
    while has_stale_events(db):
        with db.begin_write() as connection:
            if (year := events.get_stale_year(connection)) is not None:
                _refresh_year(connection, year)
                events.clear_stale_year(connection, year)


def _refresh_year(connection: Connection, year: int) -> None:
    start = (max(datetime(year, 1, 1), datetime.min + YEAR_MARGIN) - YEAR_MARGIN).isoformat()
    end = (min(datetime(year, 12, 31), datetime.max - YEAR_MARGIN) + YEAR_MARGIN).isoformat()
    old_events = events.get_overlapping_events(connection, start, end)
    start = min([start, *(event.starts_at for event in old_events.values())])
    end = max([end, *(event.ends_at for event in old_events.values())])
    photos = events.list_event_photos(connection, start, end)
    get_directory = cache(partial(events.get_directory_summary, connection))
    groups = split_events(
        [photo for photo in photos if photo.is_eligible],
        _build_home_predicate(connection),
        lambda directory_id: is_descriptive_name(_get_directory_name(get_directory(directory_id))),
    )
    event_ids: dict[int, int] = {}
    for group in sorted(groups, key=len, reverse=True):
        summary = EventSummary(
            title=_build_title(group, get_directory),
            starts_at=group[0].taken_local,
            ends_at=group[-1].taken_local,
            photo_count=len(group),
        )
        if (event_id := _find_previous_id(summary, old_events)) is None:
            event_id = events.insert_event(connection, summary)
        elif old_events.pop(event_id) != summary:
            events.update_event(connection, event_id, summary)
        event_ids |= {photo.file_id: event_id for photo in group}
    changed_photos = [photo for photo in photos if photo.event_id != event_ids.get(photo.file_id)]
    events.assign_events(connection, [(event_ids.get(photo.file_id), photo.file_id) for photo in changed_photos])
    events.delete_events(connection, old_events)


def _build_home_predicate(connection: Connection) -> Callable[[Coordinates, int], bool]:
    @cache
    def list_homes(year: int) -> list[Coordinates]:
        # The previous year supplies the home for the first months of a year.
        years = (year - 1, year)
        return [
            home for item in years for home in events.list_recurring_locations(connection, item, MIN_HOME_MONTH_COUNT)
        ]

    return lambda point, year: any(compute_distance_km(point, home) <= HOME_RADIUS_KM for home in list_homes(year))


def _find_previous_id(summary: EventSummary, old_events: Mapping[int, EventSummary]) -> int | None:
    """Return the id of the largest of `old_events` that overlaps `summary`. Users and scripts refer to events by id."""
    photo_counts = {
        event_id: event.photo_count
        for event_id, event in old_events.items()
        if event.starts_at <= summary.ends_at and event.ends_at >= summary.starts_at
    }
    return max(photo_counts, key=photo_counts.__getitem__, default=None)


def _build_title(photos: Sequence[EventPhoto], get_directory: Callable[[int], DirectorySummary]) -> str:
    """Return the name of the directory that is dedicated to the event, or else its location and dates."""
    if directory_id := find_dominant_value(photo.directory_id for photo in photos):
        directory = get_directory(directory_id)
        is_dedicated = 2 * sum(photo.directory_id == directory_id for photo in photos) > directory.file_count
        if is_dedicated and is_descriptive_name(name := _get_directory_name(directory)):
            return name
    return build_location_title(photos)


def _get_directory_name(directory: DirectorySummary) -> str:
    return format_path(os.path.basename(directory.path))

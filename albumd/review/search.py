"""The view models of the search results and of the event list."""

from dataclasses import dataclass

from albumd.db.queries.events import Event, EventSummary, get_event, get_event_titles
from albumd.db.queries.photo_list import PhotoQuery
from albumd.db.queries.search import list_ids_by_date
from albumd.library.queries.events import list_events
from albumd.library.queries.photo_list import resolve_query
from albumd.library.queries.search import search_photos
from albumd.library.session import Library
from albumd.review.lists import PAGE_SIZE
from albumd.review.photos import NotFoundError, PhotoView, load_photo_views


@dataclass(frozen=True)
class ResultPage:
    """One page of search results."""

    photos: list[PhotoView]
    notes: list[str]
    has_next_page: bool
    event: EventSummary | None
    """The event that the query is restricted to."""
    event_titles: dict[int, str]
    """The options of the event filter, by id."""


@dataclass(frozen=True)
class EventPage:
    """One page of events, each with its cover photo."""

    cards: list[tuple[Event, PhotoView | None]]
    has_next_page: bool


def get_result_page(library: Library, text: str, query: PhotoQuery, page_index: int) -> ResultPage:
    """Return the matches for `text` and `query`. Without `text`, they are ordered by date: an event's oldest first."""
    start, end = page_index * PAGE_SIZE, (page_index + 1) * PAGE_SIZE
    with library.db.begin_read() as connection:
        event = None if query.event_id is None else get_event(connection, query.event_id)
        if query.event_id is not None and event is None:
            raise NotFoundError("This event no longer exists.")
        notes: list[str] = []
        if text:
            result = search_photos(library, text, query, end + 1)
            file_ids, notes = result.file_ids, result.notes
        else:
            condition = resolve_query(connection, query)
            file_ids = list_ids_by_date(connection, condition, end + 1, is_oldest_first=event is not None)
        return ResultPage(
            photos=load_photo_views(connection, file_ids[start:end]),
            notes=notes,
            has_next_page=len(file_ids) > end,
            event=event,
            event_titles=get_event_titles(connection),
        )


def get_event_page(library: Library, page_index: int) -> EventPage:
    """Return the events on the page with `page_index`, newest first."""
    events = list_events(library, PAGE_SIZE + 1, page_index * PAGE_SIZE)
    with library.db.begin_read() as connection:
        photos = load_photo_views(connection, [event.cover_photo_id for event in events if event.cover_photo_id])
    covers = {photo.id: photo for photo in photos}
    cards = [(event, covers.get(event.cover_photo_id or 0)) for event in events[:PAGE_SIZE]]
    return EventPage(cards=cards, has_next_page=len(events) > PAGE_SIZE)

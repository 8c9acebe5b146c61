"""The view models of the highlights page and of a highlight's alternatives."""

from collections.abc import Sequence
from dataclasses import dataclass

from albumd.db.database import Connection
from albumd.db.queries.events import get_event, get_event_titles
from albumd.db.queries.photo_list import PhotoCondition, PhotoQuery
from albumd.db.queries.review_highlights import list_dropped_ids, list_years
from albumd.db.serialisation import compute_content_hash
from albumd.library.queries.highlights import Highlight, find_alternatives, find_highlights
from albumd.library.queries.photo_list import resolve_query
from albumd.library.session import Library
from albumd.review.photos import NotFoundError, PhotoView, load_photo_views


@dataclass(frozen=True)
class HighlightPage:
    """A set of highlights, and the options of the form that selects it."""

    cards: list[tuple[PhotoView, Highlight]]
    dropped_photos: list[PhotoView]
    years: list[int]
    event_titles: dict[int, str]

    @property
    def file_ids(self) -> list[int]:
        """The highlights, in order of time."""
        return [photo.id for photo, _ in self.cards]

    @property
    def digest(self) -> str:
        """A hash that identifies the set, so that a download contains the photos that the page showed."""
        return compute_content_hash(repr([photo.file_hash for photo, _ in self.cards]).encode())


def get_highlight_page(library: Library, query: PhotoQuery, highlight_count: int) -> HighlightPage:
    """Return at most `highlight_count` highlights among the photos that match `query`."""
    with library.db.begin_read() as connection:
        condition = _resolve_page_query(connection, query)
        highlights = find_highlights(connection, condition, highlight_count)
        photos = load_photo_views(connection, _get_file_ids(highlights))
        return HighlightPage(
            cards=list(zip(photos, highlights, strict=True)),
            dropped_photos=load_photo_views(connection, list_dropped_ids(connection, condition)),
            years=list_years(connection),
            event_titles=get_event_titles(connection),
        )


def list_alternatives(library: Library, query: PhotoQuery, highlight_count: int, photo_id: int) -> list[PhotoView]:
    """Return the alternatives to `photo_id` in the set that `query` and `highlight_count` select, best first."""
    with library.db.begin_read() as connection:
        condition = _resolve_page_query(connection, query)
        selected_ids = _get_file_ids(find_highlights(connection, condition, highlight_count))
        return load_photo_views(connection, find_alternatives(connection, condition, photo_id, selected_ids))


def _resolve_page_query(connection: Connection, query: PhotoQuery) -> PhotoCondition:
    if query.event_id is not None and get_event(connection, query.event_id) is None:
        raise NotFoundError("This event no longer exists.")
    return resolve_query(connection, query)


def _get_file_ids(highlights: Sequence[Highlight]) -> list[int]:
    return [highlight.file_id for highlight in highlights]

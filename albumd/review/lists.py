"""Pagination of the review page's lists, which are ordered newest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from albumd.db.queries.review_lists import (
    ListFilter,
    PageCursor,
    count_files,
    get_cursor,
    list_cursors,
    list_file_ids,
)
from albumd.library.session import Library
from albumd.review.photos import PhotoView, load_photo_views

PAGE_SIZE = 48
# The number of cards rendered before the anchor photo when the user returns to a long list.
MAX_PRECEDING_CARDS = 4 * PAGE_SIZE


@dataclass(frozen=True)
class Page:
    """Consecutive photos of a list. `next_cursor` is None on the last page."""

    photos: list[PhotoView]
    start_cursor: PageCursor | None
    next_cursor: PageCursor | None


class Neighbours(NamedTuple):
    """The ids of the photos adjacent to one photo in a list."""

    previous_id: int | None
    next_id: int | None
    next_shot_photo_id: int | None
    """The next photo that belongs to a different shot. It is opened after a decision."""


def get_page(
    library: Library, list_filter: ListFilter, start_cursor: PageCursor | None = None, page_size: int = PAGE_SIZE
) -> Page:
    """Return up to `page_size` photos that follow `start_cursor`."""
    with library.db.begin_read() as connection:
        cursors = list_cursors(connection, list_filter, start_cursor, page_size + 1)
        photos = load_photo_views(connection, [cursor.id for cursor in cursors[:page_size]])
    return Page(photos, start_cursor, cursors[page_size - 1] if len(cursors) > page_size else None)


def get_page_around(library: Library, list_filter: ListFilter, photo_id: int) -> tuple[Page, PhotoView | None]:
    """Return a page that includes the position of `photo_id`, and the photo that is now at that position."""
    with library.db.begin_read() as connection:
        anchor = get_cursor(connection, photo_id)
        limit = MAX_PRECEDING_CARDS + 1
        cursors = list_cursors(connection, list_filter, anchor, limit, is_reversed=True) if anchor else []
    start_cursor = cursors.pop() if len(cursors) > MAX_PRECEDING_CARDS else None
    page = get_page(library, list_filter, start_cursor, len(cursors) + PAGE_SIZE)
    return page, page.photos[min(len(cursors), len(page.photos) - 1)] if page.photos else None


def filter_listed_photos(library: Library, list_filter: ListFilter, photo_ids: Sequence[int]) -> list[PhotoView]:
    """Return the photos among `photo_ids` that are in the list."""
    with library.db.begin_read() as connection:
        return load_photo_views(connection, list_file_ids(connection, list_filter, photo_ids))


def count_photos_between(
    library: Library, list_filter: ListFilter, start_cursor: PageCursor | None, end_cursor: PageCursor | None
) -> int:
    """Count the list's photos after `start_cursor`, up to and including `end_cursor`. None is unbounded."""
    with library.db.begin_read() as connection:
        return count_files(connection, list_filter, start_cursor, end_cursor)


def get_neighbours(library: Library, list_filter: ListFilter, photo: PhotoView) -> Neighbours:
    """Return the photos adjacent to the position of `photo`, which need not be in the list itself."""
    cursor = PageCursor(photo.taken_at, photo.id)
    with library.db.begin_read() as connection:
        results = (
            list_cursors(connection, list_filter, cursor, 1, is_reversed=True),
            list_cursors(connection, list_filter, cursor, 1),
            list_cursors(connection, list_filter, cursor, 1, skipped_photo=photo),
        )
    return Neighbours(*(cursors[0].id if cursors else None for cursors in results))

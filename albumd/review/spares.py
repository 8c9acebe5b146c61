"""The view model of the Spare list: each spare shot beside its keeper."""

from typing import NamedTuple

from albumd.db.queries.review_spares import SpareShot, list_spare_shots
from albumd.library.session import Library
from albumd.review.photos import PhotoView, load_photo_views

PAGE_SIZE = 20


class SparePair(NamedTuple):
    """A spare shot with the views of its two photos. A rejected shot has no `keeper`."""

    shot: SpareShot
    photo: PhotoView
    keeper: PhotoView | None


class SparePage(NamedTuple):
    """One page of the Spare list. `number` starts at 1."""

    pairs: list[SparePair]
    number: int
    has_next_page: bool


def get_spare_page(library: Library, page_number: int) -> SparePage:
    """Return the page with `page_number`, which is empty beyond the end of the list."""
    with library.db.begin_read() as connection:
        shots = list_spare_shots(connection, (page_number - 1) * PAGE_SIZE, PAGE_SIZE + 1)
        file_ids = {file_id for shot in shots for file_id in (shot.photo_id, shot.keeper_id) if file_id}
        photos = {photo.id: photo for photo in load_photo_views(connection, list(file_ids))}
    pairs = [
        SparePair(shot, photos[shot.photo_id], photos[shot.keeper_id] if shot.keeper_id else None) for shot in shots
    ]
    return SparePage(pairs[:PAGE_SIZE], page_number, has_next_page=len(pairs) > PAGE_SIZE)

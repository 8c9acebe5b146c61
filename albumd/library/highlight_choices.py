"""Pins and drops of highlights. They modify no file, and apply to every version of a shot."""

from collections.abc import Sequence
from typing import Literal

from albumd.db.queries.decisions import Decision, list_decisions, record_decisions
from albumd.db.queries.photos import Photo
from albumd.db.queries.versions import get_shot_versions
from albumd.errors import AlbumdError
from albumd.library.session import Library

HighlightChoice = Literal["pin", "drop"]


def set_highlight_choices(library: Library, choices: Sequence[tuple[Photo, HighlightChoice | None]]) -> None:
    """Record all `choices` in one transaction. A choice of None lets albumd decide again.

    Raises:
        AlbumdError: One of the photos is not analysed. No choice is recorded.
    """
    with library.db.begin_write() as connection:
        to_add, to_remove = [], []
        for photo, choice in choices:
            if photo.picture_id is None:
                raise AlbumdError(f"Cannot choose {photo.path.name}: {photo.error or 'it is not analysed yet'}")
            for picture_id in get_shot_versions(connection, photo.picture_id):
                to_remove += list_decisions(connection, picture_id, "highlight")
            if choice:
                to_add.append(Decision(photo.picture_id, "highlight", value=choice))
        record_decisions(connection, to_add, to_remove)

"""Photo selection for bulk fixes: one version of each shot per directory, and no spare shot."""

from typing import NamedTuple

from albumd.corrections.plan import RequestLevel
from albumd.db.database import Connection
from albumd.db.queries.copy_eligibility import get_file_ranking, list_jpeg_twins, list_twins_of_jpeg
from albumd.db.queries.photos import Photo

JPEG_TWIN_MESSAGE = "Its JPEG twin is corrected in its place."
BETTER_VERSION_MESSAGE = "Another version of this shot in its folder, such as your edit, stands in for it."
REJECTED_MESSAGE = "You rejected it."
SPARE_MESSAGE = "It is spare: a retake of a shot that albums take instead."


class Exclusion(NamedTuple):
    """The reason why a bulk fix skips a photo."""

    reason: str
    min_level: RequestLevel
    """The lowest request level that overrides the exclusion."""


def find_exclusion(connection: Connection, photo: Photo) -> Exclusion | None:
    """Return why bulk fixes skip `photo`, or None if even a scheduled fix may correct it."""
    ranking = get_file_ranking(connection, photo.id)
    if ranking.choice == "reject":
        return Exclusion(REJECTED_MESSAGE, RequestLevel.PHOTO)
    if ranking.version_rank > 1:
        return Exclusion(BETTER_VERSION_MESSAGE, RequestLevel.PHOTO)
    if not ranking.has_keeper:
        return None
    # A blink may be the only reason why the shot lost, so `fix --pending` opens it until the user has picked a keeper.
    is_keeper_candidate = ranking.has_blink and not ranking.is_keeper_picked
    return Exclusion(SPARE_MESSAGE, RequestLevel.PENDING if is_keeper_candidate else RequestLevel.PHOTO)


def find_jpeg_twin(connection: Connection, photo: Photo) -> Photo | None:
    """Return the JPEG that is corrected instead of the RAW or HEIC `photo`, even on an explicit request."""
    return next(iter(list_jpeg_twins(connection, photo.id)), None)


def list_raw_twins(connection: Connection, photo: Photo) -> list[Photo]:
    """Return the RAW and HEIC files for which the JPEG `photo` is corrected instead."""
    return list_twins_of_jpeg(connection, photo.id)

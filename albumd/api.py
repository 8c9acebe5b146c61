"""The public Python API, which `import albumd` exposes. It calls the same use cases as the commands."""

import logging
import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from albumd.config import AppPaths
from albumd.copies.report import FixOutcome, FixReport
from albumd.db.queries.photo_list import FILTER_CONDITIONS, PhotoQuery
from albumd.db.queries.photo_records import RECORD_COLUMNS, Photo, PhotoFace, build_photo_records
from albumd.errors import AlbumdError
from albumd.findings import Analysis
from albumd.library.choices import set_choice, set_grouping
from albumd.library.fix import fix_photos
from albumd.library.queries.events import Event, list_events
from albumd.library.queries.photo_details import get_photo_details
from albumd.library.queries.photo_list import list_photos
from albumd.library.queries.search import search_photos
from albumd.library.queries.user_sql import run_query
from albumd.library.scan import scan_library
from albumd.library.session import Library
from albumd.library.undo import undo_fixes
from albumd.search import DEFAULT_LIMIT

__all__ = [
    "AlbumdError", "Analysis", "Event", "Filters", "FixOutcome", "FixReport", "Photo", "PhotoFace", "PhotoLibrary",
    "analyse_file", "open_library",
]  # fmt: skip

log = logging.getLogger(__name__)

type PathArgument = str | os.PathLike[str]
"""A path, or a `Photo`."""


class Filters(TypedDict, total=False):
    """The filters of `albumd list`, as keyword arguments. False and None do not filter."""

    closed_eyes: bool
    blinks: bool
    red_eyes: bool
    blurry: bool
    badly_exposed: bool
    best: bool
    picked: bool
    rejected: bool
    spare: bool
    reviewed: bool
    duplicates: bool
    pending: bool
    failed: bool
    folder: PathArgument | None
    person: str | None
    since: str | int | date | None
    until: str | int | date | None
    """`since` and `until` are inclusive: a year, a month such as "2024-07", or a day."""
    event: int | None
    min_rating: int | None
    top: int | None


class PhotoLibrary:
    """An open library. Create it with `open_library`, and close it or use it as a context manager.

    Methods raise `AlbumdError`, with the message that the corresponding command prints.
    """

    def __init__(self, library: Library) -> None:
        self._library = library

    def list_photos(self, **filters: Unpack[Filters]) -> list[Photo]:
        """Return the photos that pass all `filters`, ordered by path."""
        return self._load_photos(_build_query(filters))

    def search(self, text: str, *, limit: int = DEFAULT_LIMIT, **filters: Unpack[Filters]) -> list[Photo]:
        """Return up to `limit` photos that match `text` and pass all `filters`, best first."""
        query = _build_query(filters)
        result = search_photos(self._library, text, query, limit)
        for note in result.notes:
            log.info(note)
        return self._load_photos(query, result.file_ids)

    def get_photo(self, path: PathArgument) -> Photo | None:
        """Return the photo at `path`, or None if it is not indexed. A corrected copy resolves to its original."""
        details = get_photo_details(self._library, _convert_path(path))
        return next(iter(self._load_photos(PhotoQuery(), [details.photo["id"]] if details else [])), None)

    def list_events(self) -> list[Event]:
        """Return the events, newest first."""
        return list_events(self._library)

    def run_sql(self, query: str) -> list[dict[str, Any]]:
        """Return the rows of the read-only SQL `query`, keyed by column name."""
        with run_query(self._library, query) as (columns, rows):
            return [dict(zip(columns, row, strict=True)) for row in rows]

    def scan(self, *directories: PathArgument) -> None:
        """Index and watch `directories`, or update all watched directories if there are none."""
        scan_library(self._library, _convert_paths(directories))

    def fix(self, *photos: PathArgument, invent: bool = True, best_take: bool = False) -> FixReport:
        """Write corrected copies of `photos`, as `albumd fix PHOTO` does.

        Args:
            photos: Paths or `Photo` objects.
            invent: Whether to invent eyes for a blink that has no donor.
            best_take: Whether to also replace faces that look away or grimace, from the burst.
        """
        return fix_photos(self._library, _convert_paths(photos), is_invention_allowed=invent, is_best_take=best_take)

    def undo(self, *photos: PathArgument) -> FixReport:
        """Remove the corrected copies of `photos`."""
        return undo_fixes(self._library, _convert_paths(photos)) if photos else FixReport()

    def pick(self, *photos: PathArgument) -> None:
        """Mark `photos` as picked. No file is modified."""
        set_choice(self._library, _convert_paths(photos), "pick")

    def reject(self, *photos: PathArgument) -> None:
        """Mark `photos` as rejected. No file is modified."""
        set_choice(self._library, _convert_paths(photos), "reject")

    def clear_choice(self, *photos: PathArgument) -> None:
        """Remove the pick or reject from `photos`."""
        set_choice(self._library, _convert_paths(photos), None)

    def group(self, *photos: PathArgument) -> None:
        """Make `photos` exactly one burst."""
        set_grouping(self._library, _convert_paths(photos), "group")

    def ungroup(self, *photos: PathArgument) -> None:
        """Take `photos` out of their bursts."""
        set_grouping(self._library, _convert_paths(photos), "ungroup")

    def close(self) -> None:
        """Stop the worker processes and close the index."""
        self._library.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _load_photos(self, query: PhotoQuery, ranked_ids: Sequence[int] | None = None) -> list[Photo]:
        with (
            list_photos(self._library, RECORD_COLUMNS, query, ranked_ids) as rows,
            self._library.db.begin_read() as connection,
        ):
            return list(build_photo_records(connection, rows))


def open_library(home_directory: PathArgument | None = None) -> PhotoLibrary:
    """Open the library that the commands use, or the one in `home_directory`, which acts as ALBUMD_HOME."""
    app_paths = None if home_directory is None else AppPaths.from_directory(_convert_path(home_directory).absolute())
    return PhotoLibrary(Library.open(app_paths))


def analyse_file(path: PathArgument) -> Analysis:
    """Return the faces, red eyes and raw scores of the photo at `path`, without opening an index.

    Raises:
        AlbumdError: The file is not a readable photo.
        OSError: The file cannot be opened.
    """
    from albumd.imaging.decode import decode, read_photo
    from albumd.vision.analyse import analyse
    from albumd.vision.version import WORKING_LONG_SIDE_PX

    data = read_photo(_convert_path(path))
    image = decode(data, WORKING_LONG_SIDE_PX)
    return analyse(
        image.pixels,
        full_size=(image.width, image.height),
        full_pixels=lambda: decode(data).pixels,
        flash_fired=image.metadata.has_flash_fired,
    )


def _build_query(filters: Filters) -> PhotoQuery:
    if unknown_names := filters.keys() - Filters.__optional_keys__:
        raise TypeError(f"Unknown filter {min(unknown_names)!r}. Expected one of {sorted(Filters.__optional_keys__)}.")
    directory = filters.get("folder")
    return PhotoQuery(
        flags=frozenset(name for name in FILTER_CONDITIONS if filters.get(name)),
        directory=None if directory is None else _convert_path(directory),
        person=filters.get("person"),
        since=_format_date(filters.get("since")),
        until=_format_date(filters.get("until")),
        event_id=filters.get("event"),
        min_rating=filters.get("min_rating"),
        top=filters.get("top"),
    )


def _format_date(value: str | int | date | None) -> str | None:
    if isinstance(value, date):
        return value.isoformat()[:10]
    return None if value is None else str(value)


def _convert_path(path: PathArgument) -> Path:
    # An empty path would resolve to the working directory.
    if not os.fspath(path):
        raise AlbumdError("The path is empty.")
    return Path(path).expanduser()


def _convert_paths(paths: Sequence[PathArgument]) -> list[Path]:
    return list(dict.fromkeys(map(_convert_path, paths)))

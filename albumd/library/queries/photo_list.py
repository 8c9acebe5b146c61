"""Lists of photos, filtered by finding, directory, person, date, event and rating."""

import logging
import os
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from albumd.db.database import Connection
from albumd.db.queries.events import get_event
from albumd.db.queries.files import IndexedStat
from albumd.db.queries.photo_list import (
    MATCH_ALL,
    ListedPhoto,
    PhotoCondition,
    PhotoFilter,
    PhotoQuery,
    build_id_condition,
    build_photo_condition,
    iter_listed_photos,
    list_file_stats,
    list_keeper_stats,
    list_person_names,
)
from albumd.db.queries.watch_roots import has_indexed_directories
from albumd.errors import AlbumdError
from albumd.filesystem.fingerprints import is_unchanged_since_indexing
from albumd.filesystem.paths import resolve_path
from albumd.grouping.duplicates import find_duplicates
from albumd.library.queries.highlights import find_highlights
from albumd.library.session import Library

__all__ = ["PHOTO_COLUMNS", "PhotoFilter", "PhotoQuery", "list_highlights", "list_photos", "resolve_query"]

log = logging.getLogger(__name__)

PHOTO_COLUMNS = (
    "id", "path", "status", "error", "width", "height", "taken_at", "analysed_at", "face_count", "closed_count",
    "red_count", "quality", "burst_id", "fix_status", "fix_note", "fixed_path", "size_bytes", "taken_local", "rating",
    "caption", "city", "country", "event_id", "blink_count",
)  # fmt: skip


@contextmanager
def list_photos(
    library: Library, columns: Collection[str], query: PhotoQuery, ranked_ids: Sequence[int] | None = None
) -> Generator[Iterator[tuple[Any, ...]]]:
    """Yield a lazy iterator over `columns` of the photos that match `query`.

    They are ordered by path. If `ranked_ids` is given, only those files are listed, in that order.
    """
    with library.db.begin_read() as connection:
        photos = iter_listed_photos(connection, columns, resolve_query(connection, query), ranked_ids)
        if "best" in query.flags:
            photos = _select_first_per_burst(photos)
        if "spare" in query.flags or "rejected" in query.flags:
            photos = _select_discardable_photos(connection, photos)
        yield (photo.values for photo in photos)


@contextmanager
def list_highlights(
    library: Library, columns: Collection[str], query: PhotoQuery
) -> Generator[Iterator[tuple[Any, ...]]]:
    """Yield `columns` and then the reason of each of the `query.top` highlights, in order of time."""
    with library.db.begin_read() as connection:
        highlights = find_highlights(connection, resolve_query(connection, replace(query, top=None)), query.top or 0)
        reasons = {highlight.file_id: highlight.reason for highlight in highlights}
        photos = iter_listed_photos(connection, columns, MATCH_ALL, list(reasons))
        yield ((*photo.values, reasons[photo.file_id]) for photo in photos)


def resolve_query(connection: Connection, query: PhotoQuery) -> PhotoCondition:
    """Return the SQL condition for `query`. Raise AlbumdError if its directory or event is not in the index."""
    if query.event_id is not None and get_event(connection, query.event_id) is None:
        raise AlbumdError(f"There is no event {query.event_id}. `albumd events` lists them.")
    root = resolve_indexed_directory(connection, query.directory) if query.directory else None
    person_names = None if query.person is None else _find_matching_names(connection, query.person)
    duplicate_ids = _list_duplicate_ids(connection) if "duplicates" in query.flags else ()
    condition = build_photo_condition(query, root, person_names, duplicate_ids)
    if query.top is None:
        return condition
    return build_id_condition([highlight.file_id for highlight in find_highlights(connection, condition, query.top)])


def resolve_indexed_directory(connection: Connection, directory: Path) -> bytes:
    """Return the real path of `directory`, which may be offline.

    Raises:
        AlbumdError: It was never indexed, so an empty list would be a wrong answer.
    """
    if has_indexed_directories(connection, real_path := resolve_path(directory)):
        return real_path
    if os.path.isdir(directory):
        raise AlbumdError(f"The folder {directory} is not in the index. First run: albumd scan FOLDER")
    raise AlbumdError(f"{directory} is not a folder.")


def _find_matching_names(connection: Connection, person: str) -> list[str]:
    """Return the indexed names that equal `person`, ignoring case. SQLite folds only the case of A to Z."""
    from albumd.imaging.metadata.face_regions import normalise_name

    folded_name = normalise_name(person).casefold()
    return [name for name in list_person_names(connection) if name.casefold() == folded_name]


def _select_first_per_burst(photos: Iterable[ListedPhoto]) -> Iterator[ListedPhoto]:
    """Yield the first photo of each burst, since duplicates of the best frame have the same rank."""
    seen_burst_ids = set()
    for photo in photos:
        if photo.burst_id not in seen_burst_ids:
            seen_burst_ids.add(photo.burst_id)
            yield photo


def _select_discardable_photos(connection: Connection, photos: Iterable[ListedPhoto]) -> Iterator[ListedPhoto]:
    """Yield the photos that are unchanged on disk, and either rejected or have a keeper that is unchanged.

    The user may delete the listed files, and a file may have been corrupted or replaced since it was indexed.
    """

    def has_keeper(file_id: int) -> bool:
        versions = list_keeper_stats(connection, file_id)
        return bool(versions) and all(any(map(is_file_unchanged, files)) for files in versions)

    omitted_count = 0
    for photo in photos:
        is_redundant = photo.choice == "reject" or has_keeper(photo.file_id)
        if is_redundant and any(map(is_file_unchanged, list_file_stats(connection, photo.file_id))):
            yield photo
        else:
            omitted_count += 1
    if omitted_count:
        reason = "they or their keepers changed, are missing or are offline"
        log.warning("Not listed, since %s: %d. Run `albumd scan`.", reason, omitted_count)


def _list_duplicate_ids(connection: Connection) -> list[int]:
    """Return the redundant files that, like the files that replace them, are unchanged on disk."""
    duplicate_ids, omitted_count = [], 0
    for file, retained_file in find_duplicates(connection):
        if not (is_file_unchanged(file.stat) and is_file_unchanged(retained_file.stat)):
            omitted_count += 1
        # Through a bind mount, deleting one path would delete both. Deleting a hard link would free nothing.
        elif not os.path.samefile(file.stat.path, retained_file.stat.path):
            duplicate_ids.append(file.id)
    if omitted_count:
        reason = "they or the files that replace them changed or are missing"
        log.warning("Duplicates not listed, since %s: %d. Run `albumd scan`.", reason, omitted_count)
    return duplicate_ids


def is_file_unchanged(file: IndexedStat) -> bool:
    """Return whether `file` exists with its indexed size and modification time."""
    try:
        return is_unchanged_since_indexing(os.stat(file.path), file.size_bytes, file.mtime_ns)
    except OSError:
        return False

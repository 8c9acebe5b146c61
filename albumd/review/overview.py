"""The context of a list page: list counts, indexing progress and filter options."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from albumd.db.queries import photo_list, review_lists
from albumd.db.queries.review_lists import ATTENTION_QUERIES, ListFilter, ListName
from albumd.filesystem.paths import format_path, is_within
from albumd.library.session import Library
from albumd.library.watch_roots import describe_offline_directories, list_watch_root_paths

# Per parent directory in the directory menu.
MAX_SUBDIRECTORIES = 1000

COUNTED_LIST_NAMES: tuple[ListName, ...] = ("attention", *ATTENTION_QUERIES, "bursts")

IndexingStage = Literal["no folders", "no photos", "indexing", "offline", "indexed"]


@dataclass(frozen=True)
class IndexingProgress:
    """The indexing state of the library. `/summary` sends these fields to grid.js."""

    stage: IndexingStage
    photo_count: int
    queued_count: int


@dataclass(frozen=True)
class DirectoryOption:
    """An entry of the directory menu. `depth` is 0 for a watch root."""

    path: bytes
    name: str
    depth: int


def get_indexing_progress(library: Library) -> IndexingProgress:
    """Return the indexing stage and the numbers of known and queued photos."""
    with library.db.begin_read() as connection:
        watch_root_count, photo_count, queued_count = review_lists.get_library_counts(connection)
    if not queued_count and describe_offline_directories(library):
        return IndexingProgress("offline", photo_count, 0)
    if photo_count:
        return IndexingProgress("indexing" if queued_count else "indexed", photo_count, queued_count)
    return IndexingProgress("no photos" if watch_root_count else "no folders", 0, 0)


def count_photos_by_list(library: Library, list_filter: ListFilter) -> dict[ListName, int]:
    """Count the photos that match the filters in `attention`, in each of its sublists and in `bursts`."""
    is_restricted = list_filter.is_filtered or bool(describe_offline_directories(library))
    with library.db.begin_read() as connection:
        return {
            name: review_lists.count_unculled_bursts(connection)
            if name == "bursts" and not is_restricted
            else review_lists.count_files(connection, replace(list_filter, list_name=name))
            for name in COUNTED_LIST_NAMES
        }


def list_person_names(library: Library) -> list[str]:
    """Return the person names in the photos' face tags, sorted."""
    with library.db.begin_read() as connection:
        return sorted(photo_list.list_person_names(connection), key=str.casefold)


def list_directory_options(library: Library, selected_directory: bytes | None) -> list[DirectoryOption]:
    """Return the watch roots and their subdirectories, expanded along the path to `selected_directory`."""

    def walk_directory(directory: bytes, name: bytes, depth: int) -> Iterator[DirectoryOption]:
        yield DirectoryOption(directory, format_path(name), depth)
        if depth == 0 or (selected_directory and is_within(selected_directory, directory)):
            for child in review_lists.list_subdirectories(connection, directory)[:MAX_SUBDIRECTORIES]:
                yield from walk_directory(child, os.path.basename(child), depth + 1)

    roots = list_watch_root_paths(library)
    top_roots = [root for root in roots if not any(root != parent and is_within(root, parent) for parent in roots)]
    with library.db.begin_read() as connection:
        return [option for root in top_roots for option in walk_directory(root, root, 0)]

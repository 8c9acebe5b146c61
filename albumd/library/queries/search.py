"""Photo search, for the command line, the review page and the Python API."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from albumd.db.database import Connection
from albumd.db.queries.catalogue import count_catalogue_requests
from albumd.db.queries.photo_list import MATCH_ALL, PhotoCondition, PhotoQuery
from albumd.errors import UsageError
from albumd.library.queries.photo_list import resolve_query
from albumd.library.session import Library
from albumd.search.content import find_content_matches, merge_matches
from albumd.search.text import find_text_matches

# Larger limits are equivalent, and could overflow an SQLite integer.
MAX_LIMIT = 2**31


@dataclass(frozen=True)
class SearchResult:
    """The files that match a search, best first."""

    file_ids: list[int]
    notes: list[str]
    """Sentences for the user about weak or missing matches."""
    has_more: bool
    """Whether the limit excluded further matches."""


def search_photos(library: Library, text: str, query: PhotoQuery, limit: int) -> SearchResult:
    """Return up to `limit` photos that match `text` and `query`. Raise UsageError if `limit` is not positive."""
    if limit < 1:
        raise UsageError(f"The limit must be at least 1, not {limit}.")
    with library.db.begin_read() as connection:
        condition = resolve_query(connection, query)
        file_ids, notes = _rank_photos(library, connection, text, condition, min(limit, MAX_LIMIT))
        if queued_count := count_catalogue_requests(connection):
            notes.append(f"Photos whose tags are not read yet: {queued_count}. The daemon or `albumd scan` reads them.")
    return SearchResult(file_ids=file_ids[:limit], notes=notes, has_more=len(file_ids) > limit)


def warm_up_content_search(library: Library) -> None:
    """Start the query worker and fill its caches, if content search is enabled."""
    find_content_matches(library.app_paths, library.db, library.query_worker, "photo", MATCH_ALL, limit=0)


def _rank_photos(
    library: Library, connection: Connection, text: str, condition: PhotoCondition, limit: int
) -> tuple[list[int], list[str]]:
    """Return the ids of the best files, more than `limit` if possible, and notes on the quality of the matches."""
    with ThreadPoolExecutor(1) as executor:  # Both searches can take over 100 ms in a large library.
        content_job = executor.submit(
            find_content_matches, library.app_paths, library.db, library.query_worker, text, condition, limit + 1
        )
        text_matches = find_text_matches(connection, text, condition, limit + 1)
    return merge_matches(text_matches, content_job.result(), limit)

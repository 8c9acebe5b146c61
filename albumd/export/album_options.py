"""The options that an album remembers, as one line of its manifest."""

import json
import os
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, with_config

from albumd.db.database import Connection
from albumd.db.queries.events import get_event
from albumd.db.queries.exports import find_event_by_span
from albumd.db.queries.photo_list import PhotoQuery
from albumd.db.queries.watch_roots import list_directory_paths
from albumd.errors import AlbumdError, UsageError
from albumd.export.album_manifest import hash_path

MIN_SIDE_PX = 16
RESET_HINT = "Add --reset, and give all the album's options again."
_LINE_PREFIX = b'{"options": '


@with_config(extra="forbid")
@dataclass(frozen=True, kw_only=True)
class AlbumOptions:
    """What an album selects, and how its files are written. The field names, with the query's, are a stored format."""

    query: PhotoQuery = field(default_factory=PhotoQuery)
    """Its `directory` is always None, since the manifest contains no library path."""
    directory_digests: frozenset[str] = frozenset()
    """The results of `hash_path` for the source directories. Empty for the whole library."""
    event_span: tuple[str, str] | None = None
    """The start and end of `query.event_id`. They identify the event after a merge or a rebuild changes its id."""
    max_side_pixels: int | None = None
    is_location_kept: bool = False
    is_junk_included: bool = False
    """Whether documents, screenshots and misfires are exported."""


def merge_options(stored: AlbumOptions, overrides: AlbumOptions) -> AlbumOptions:
    """Return `stored` with each option that is set in `overrides`. Raise UsageError if the result is invalid."""
    query_values = _select_set_values(vars(overrides.query))
    query_values["flags"] = stored.query.flags | overrides.query.flags
    try:
        query = replace(stored.query, **query_values)
    except UsageError as error:
        raise UsageError(f"{error} The album remembers its earlier options. {RESET_HINT}") from None
    options = replace(replace(stored, **_select_set_values(vars(overrides))), query=query)
    if options.max_side_pixels is None and options.is_location_kept:
        raise UsageError("--keep-location needs --max-size. Without it, files are copied with all their tags.")
    if options.max_side_pixels is not None and options.max_side_pixels < MIN_SIDE_PX:
        raise UsageError(f"--max-size must be at least {MIN_SIDE_PX} pixels, not {options.max_side_pixels}.")
    return options


def resolve_event(connection: Connection, options: AlbumOptions, requested_event_id: int | None) -> AlbumOptions:
    """Return `options` with the current id and span of its event. Raise AlbumdError if a stored one is gone."""
    event_id = requested_event_id
    if event_id is None and options.event_span:
        event_id = find_event_by_span(connection, *options.event_span)
        if event_id is None:
            raise AlbumdError(f"The album's event of {options.event_span[0][:10]} no longer exists. {RESET_HINT}")
    if event_id is None or (event := get_event(connection, event_id)) is None:
        return options
    return replace(
        options, query=replace(options.query, event_id=event_id), event_span=(event.starts_at, event.ends_at)
    )


def resolve_directories(connection: Connection, digests: Collection[str]) -> list[Path]:
    """Return the directories with `digests`. Raise AlbumdError if one is no longer in the index."""
    if not digests:
        return []
    indexed_paths = {Path(os.fsdecode(path)) for path in list_directory_paths(connection)}
    candidates = indexed_paths.union(*(path.parents for path in indexed_paths))
    directories = sorted(path for path in candidates if hash_path(path) in digests)
    if len(directories) < len(digests):
        raise AlbumdError(f"A folder that this album was exported from is no longer in the index. {RESET_HINT}")
    return directories


def serialise_options(options: AlbumOptions) -> bytes:
    """Return the manifest line for `options`, which is empty for the defaults."""
    values = asdict(options, dict_factory=lambda pairs: _select_set_values(dict(pairs)))
    return b"" if options == AlbumOptions() else json.dumps({"options": values}, default=sorted).encode() + b"\n"


def parse_options(lines: Collection[bytes]) -> AlbumOptions:
    """Return the options among the manifest's `lines`.

    Raises:
        AlbumdError: They are malformed. The defaults are no fallback, since they would export every location.
    """
    if (line := next((line for line in lines if line.startswith(_LINE_PREFIX)), None)) is None:
        return AlbumOptions()
    try:
        return TypeAdapter(AlbumOptions).validate_python(json.loads(line)["options"])
    except ValueError, UsageError:
        raise AlbumdError(f"The options stored in the album cannot be read. {RESET_HINT}") from None


def _select_set_values(values: dict[str, Any]) -> dict[str, Any]:
    """Return the items of `values` that are not None, False or an empty set. The integer 0 counts as set."""
    return {name: value for name, value in values.items() if value is not False and value not in (None, frozenset())}

"""The output formats that `list` and `search` share."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from albumd.cli.output_formats import print_csv, print_json_rows, print_table
from albumd.cli.terminal import escape_unprintable, print_stderr

if TYPE_CHECKING:
    from albumd.db.queries.photo_list import PhotoQuery
    from albumd.library.session import Library


def print_photos(
    library: Library,
    query: PhotoQuery,
    table_columns: Mapping[str, str],
    *,
    ranked_ids: Sequence[int] | None = None,
    is_json: bool,
    is_csv: bool,
    is_null_separated: bool,
) -> int | None:
    """Print the result of `list_photos`. On a terminal, the default format is a table of `table_columns`.

    Returns:
        The table's row count, or None for any other format.
    """
    from albumd.library.queries.photo_list import PHOTO_COLUMNS, list_highlights, list_photos

    has_reasons = query.top is not None and ranked_ids is None
    list_rows = list_highlights if has_reasons else partial(list_photos, ranked_ids=ranked_ids)
    if is_json or is_csv:
        with list_rows(library, PHOTO_COLUMNS, query) as rows:
            (print_json_rows if is_json else print_csv)([*PHOTO_COLUMNS, *["highlight_reason"] * has_reasons], rows)
    elif is_null_separated or not sys.stdout.isatty():
        with list_rows(library, ["path_bytes"], query) as rows:
            _print_paths(rows, is_null_separated=is_null_separated)
    else:
        with list_rows(library, table_columns.values(), query) as rows:
            return print_table([*table_columns, *["why"] * has_reasons], rows)
    return None


def print_paths_with_companions(library: Library, query: PhotoQuery, *, is_null_separated: bool) -> None:
    """Print the path of each photo that matches `query`, followed by those of its video, sidecars and copy."""
    from albumd.library.queries.dependent_files import add_dependent_files
    from albumd.library.queries.photo_list import list_photos

    with list_photos(library, ["id", "path_bytes"], query) as rows:
        paths_by_id = {row[0]: row[1] for row in rows}
    paths = add_dependent_files(library, paths_by_id)
    _print_paths(((path,) for path in paths), is_null_separated=is_null_separated)


def _print_paths(rows: Iterable[tuple[Any, ...]], *, is_null_separated: bool) -> None:
    """Write each path's exact bytes, so that another program can open it. Escape it where that would be unsafe."""
    terminator = b"\0" if is_null_separated else os.linesep.encode()
    is_terminal = sys.stdout.isatty()
    for path, *_ in rows:
        # A name with a line break could be read as the names of other files.
        has_line_break = not is_null_separated and (b"\n" in path or b"\r" in path)
        if has_line_break:
            print_stderr(f"The line break in {os.fsdecode(path)} is escaped. Use -0 for the exact name.")
        sys.stdout.buffer.write(
            (escape_unprintable(os.fsdecode(path)).encode() if is_terminal or has_line_break else path) + terminator
        )

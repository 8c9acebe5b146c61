"""The `search` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from albumd.cli.arguments import (
    CsvOption,
    DirectoryFilterArgument,
    JsonOption,
    NullOption,
    make_positional_argument,
    open_library,
)
from albumd.cli.filter_options import add_filter_options
from albumd.cli.output_formats import check_single_format
from albumd.cli.photo_output import print_photos
from albumd.cli.terminal import format_count, print_next_steps, print_stderr, print_stdout
from albumd.errors import UsageError
from albumd.search import DEFAULT_LIMIT

if TYPE_CHECKING:
    from albumd.db.queries.photo_list import PhotoQuery

EXAMPLES = """
albumd search beach
albumd search "Marie in Lisbon" --since 2024 --min-rating 3
albumd search birthday ~/Pictures/2024 --limit 500 --csv > birthday.csv
albumd search --enable   # also search what the photos show
"""


@add_filter_options
def run_command(
    text: Annotated[str | None, make_positional_argument("TEXT")] = None,
    directory: DirectoryFilterArgument = None,
    *,
    limit: Annotated[
        int, typer.Option("--limit", metavar="N", description="List at most this many photos.")
    ] = DEFAULT_LIMIT,
    query: PhotoQuery,
    is_json: JsonOption = False,
    is_csv: CsvOption = False,
    is_null_separated: NullOption = False,
    is_enabling: Annotated[
        bool, typer.Option("--enable", description="Download and prepare the model for content search.")
    ] = False,
    is_disabling: Annotated[bool, typer.Option("--disable", description="Remove that model and its data.")] = False,
) -> None:
    """Find photos, best match first.

    It searches keywords, captions, people, places and paths, ignoring case and accents. Put several words in quotes.
    After --enable, it also searches what the photos show. The filters and formats are those of `albumd list`.
    """
    from albumd.db.queries.photo_list import SEARCH_TABLE_COLUMNS
    from albumd.library.queries.search import search_photos

    check_single_format(json=is_json, csv=is_csv, null=is_null_separated)
    if is_enabling or is_disabling:
        if text is not None or is_enabling == is_disabling:
            raise UsageError("Give only one of TEXT, --enable and --disable.")
        (_enable_content_search if is_enabling else _disable_content_search)()
        return
    if text is None:
        raise UsageError("Say what to search for: albumd search TEXT")
    if directory and len(directory.parts) == 1 and not directory.exists():
        raise UsageError(f'There is no folder {directory}. Put several words in quotes: "{text} {directory}"')
    library = open_library()
    result = search_photos(library, text, query, limit)
    print_photos(
        library,
        query,
        SEARCH_TABLE_COLUMNS,
        ranked_ids=result.file_ids,
        is_json=is_json,
        is_csv=is_csv,
        is_null_separated=is_null_separated,
    )
    for note in result.notes:
        print_stderr(note)
    if result.has_more:
        print_stderr("More photos match. Raise --limit to list them.")


def _enable_content_search() -> None:
    from albumd.cli.progress import show_progress
    from albumd.library.content_search import enable_content_search
    from albumd.search.content_install import InstallCallbacks

    with show_progress("`albumd search --enable` goes on from here.", unit="MB") as report_progress:
        queued_count = enable_content_search(open_library(), InstallCallbacks(print_stderr, report_progress))
    print_stdout("Content search is on, and needs no network.")
    if queued_count:
        print_next_steps({"albumd scan": f"add {format_count(queued_count, 'photo')} to it, unless the daemon runs"})


def _disable_content_search() -> None:
    from albumd.library.content_search import disable_content_search

    disable_content_search(open_library())
    print_stdout("Content search is off. Its model and data are removed.")

"""The `list` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from albumd.cli.arguments import CsvOption, DirectoryFilterArgument, JsonOption, NullOption, open_library
from albumd.cli.filter_options import add_filter_options
from albumd.cli.output_formats import check_single_format
from albumd.cli.photo_output import print_paths_with_companions, print_photos
from albumd.cli.terminal import format_count, print_stderr
from albumd.errors import UsageError

if TYPE_CHECKING:
    from albumd.db.queries.photo_list import PhotoQuery

EXAMPLES = """
albumd list --closed-eyes
albumd list ~/Pictures/2024 --red-eyes --pending
albumd list --person "Marie Curie"
albumd list --since 2024-07 --until 2024-08 --min-rating 4
albumd list --top 60 --since 2026
albumd list --best -0 | xargs -0 cp -t ~/Album
albumd list --spare --reviewed --with-companions
albumd list --failed --csv > failed.csv
"""


@add_filter_options
def run_command(
    directory: DirectoryFilterArgument = None,
    *,
    query: PhotoQuery,
    has_companions: Annotated[
        bool, typer.Option("--with-companions", description="Also list each photo's video, side-cars and copy.")
    ] = False,
    is_json: JsonOption = False,
    is_csv: CsvOption = False,
    is_null_separated: NullOption = False,
) -> None:
    """List photos, or those with a finding.

    With several filters, a photo must pass them all. Piped, it prints one path a line.
    """
    from albumd.db.queries.photo_list import FAILURE_TABLE_COLUMNS, TABLE_COLUMNS, PhotoQuery

    check_single_format(json=is_json, csv=is_csv, null=is_null_separated)
    if has_companions:
        if is_json or is_csv:
            raise UsageError("--with-companions prints paths, so it cannot be combined with --json or --csv.")
        print_paths_with_companions(open_library(), query, is_null_separated=is_null_separated)
        return
    columns = FAILURE_TABLE_COLUMNS if "failed" in query.flags else TABLE_COLUMNS
    row_count = print_photos(
        open_library(), query, columns, is_json=is_json, is_csv=is_csv, is_null_separated=is_null_separated
    )
    if row_count:
        print_stderr(format_count(row_count, "photo"))
    elif row_count == 0:
        print_stderr(
            "No photos yet. `albumd scan FOLDER` indexes some." if query == PhotoQuery() else "No photo matches."
        )

"""The `sql` command."""

import sys
from typing import Annotated

from albumd.cli.arguments import CsvOption, JsonOption, make_positional_argument, open_library
from albumd.cli.output_formats import check_single_format, print_csv, print_json_rows, print_tab_separated, print_table
from albumd.cli.terminal import print_stderr

EXAMPLES = """
albumd sql "SELECT path, closed_count FROM photos_with_closed_eyes"
albumd sql "SELECT eye_state, count(*) FROM faces GROUP BY 1"
albumd sql "SELECT * FROM photos" --csv > photos.csv
albumd sql "PRAGMA table_info(faces)"
albumd sql - < query.sql
"""


def run_command(
    query: Annotated[str, make_positional_argument("QUERY")],
    is_json: JsonOption = False,
    is_csv: CsvOption = False,
) -> None:
    """Run a read-only query.

    The views are photos, faces, red_eyes, corrections, photos_with_closed_eyes and photos_with_red_eyes.
    Piped, a row is one line of values with tabs between them, and there is no header. A QUERY of - is read
    from stdin.
    """
    from albumd.library.queries.user_sql import run_query

    check_single_format(json=is_json, csv=is_csv)
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    with run_query(open_library(), query) as (columns, rows):
        if is_json:
            print_json_rows(columns, rows)
        elif is_csv:
            print_csv(columns, rows)
        elif not sys.stdout.isatty():
            print_tab_separated(rows)
        elif not print_table(columns, rows):
            print_stderr("No rows.")

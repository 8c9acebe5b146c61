"""The `events` command."""

import sys

from albumd.cli.arguments import CsvOption, JsonOption, open_library
from albumd.cli.output_formats import check_single_format, print_csv, print_json_rows, print_tab_separated, print_table
from albumd.cli.terminal import print_stderr

EXAMPLES = """
albumd events
albumd list --event 12   # the photos of one event
"""


def run_command(is_json: JsonOption = False, is_csv: CsvOption = False) -> None:
    """List days out and trips, newest first."""
    from albumd.library.queries.events import Event, list_events

    check_single_format(json=is_json, csv=is_csv)
    events = list_events(open_library())
    rows = [(event.id, event.starts_at[:10], event.ends_at[:10], event.photo_count, event.title) for event in events]
    if is_json or is_csv:
        (print_json_rows if is_json else print_csv)(Event._fields, events)
    elif not sys.stdout.isatty():
        print_tab_separated(rows)
    elif not print_table(("id", "from", "to", "photos", "title"), rows):
        print_stderr("No events yet. `albumd scan` finds them among photos that have a date and time.")

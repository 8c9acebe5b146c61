"""The `history` command."""

from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from albumd.cli.arguments import JsonOption, make_positional_argument, open_library
from albumd.cli.output_formats import print_json, print_table
from albumd.cli.terminal import format_local_time, print_stderr
from albumd.filesystem.paths import format_path

if TYPE_CHECKING:
    from albumd.library.session import Library

EXAMPLES = """
albumd history          # the last 50 runs
albumd history 12       # what run 12 did to each photo
albumd history --json
"""
MAX_SQLITE_INTEGER = 2**63 - 1


def run_command(
    run_id: Annotated[int | None, make_positional_argument("RUN", ge=1, le=MAX_SQLITE_INTEGER)] = None,
    limit: Annotated[int, typer.Option(ge=1, le=MAX_SQLITE_INTEGER, metavar="N", description="At most N runs.")] = 50,
    is_json: JsonOption = False,
) -> None:
    """Show past runs, newest first, and what each did."""
    from albumd.library.history import describe_run, load_runs

    library = open_library()
    if run_id is not None:
        _print_outcomes(library, run_id, is_json)
        return
    runs = load_runs(library, limit)
    if is_json:
        print_json([asdict(run) for run in runs])
        return
    rows = (
        (
            run.id,
            format_local_time(datetime.fromisoformat(run.started_at)),
            f"scheduled {run.kind}" if run.is_scheduled else run.kind,
            describe_run(run),
        )
        for run in runs
    )
    if not print_table(("run", "started", "kind", "result"), rows):
        print_stderr("No runs yet. Start with: albumd scan ~/Pictures")


def _print_outcomes(library: Library, run_id: int, is_json: bool) -> None:
    from albumd.library.history import describe_run, load_run

    run, outcomes = load_run(library, run_id)
    if is_json:
        print_json(asdict(run) | {"photos": [asdict(outcome) for outcome in outcomes]})
        return
    rows = ((outcome.status, format_path(outcome.path), outcome.message) for outcome in outcomes)
    if not print_table(("result", "photo", "note"), rows):
        print_stderr(describe_run(run))

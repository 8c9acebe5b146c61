"""The `doctor` command."""

from typing import Annotated

import typer

from albumd.cli.terminal import format_count, print_next_steps, print_stdout
from albumd.errors import AlbumdError, UsageError

EXAMPLES = """
albumd doctor
albumd doctor --rebuild   # when it says that the index is damaged
"""


def run_command(
    is_rebuild: Annotated[
        bool,
        typer.Option("--rebuild", description="Set a damaged index aside, and start a new one with your decisions."),
    ] = False,
) -> None:
    """Check the installation, and say how to fix it.

    It checks the settings, index, folders, watch limits, models and Immich. It exits 0 if there are only warnings, 1 if
    there is a problem, and 2 if that is in the settings.
    """
    if is_rebuild:
        _run_rebuild()
        return

    from albumd.config import AppPaths
    from albumd.diagnostics.runner import run_checks
    from albumd.immich.connection_check import check_connection

    problem_categories = []
    for check in run_checks(AppPaths.from_environment(), check_connection):
        print_stdout(f"{check.severity:8} {check.category:9} {check.message}")
        for step in check.remediation_steps:
            print_stdout(f"{'':18} {step}")
        if check.severity == "PROBLEM":
            problem_categories.append(check.category)
    if problem_categories:
        raise (UsageError if "settings" in problem_categories else AlbumdError)(
            f"{format_count(len(problem_categories), 'problem')} to fix."
        )


def _run_rebuild() -> None:
    from albumd.config import AppPaths, load_settings
    from albumd.diagnostics.rebuild import rebuild_index

    app_paths = AppPaths.from_environment()
    result = rebuild_index(app_paths, load_settings(app_paths))
    if result.corrupt_index_path:
        print_stdout(f"Moved the damaged index to {result.corrupt_index_path}")
    data_loss_note = "" if result.is_complete else " Any others could not be read."
    counts = format_count(result.watch_root_count, "folder"), format_count(result.decision_count, "decision")
    print_stdout(f"The new index has {' and '.join(counts)}.{data_loss_note}")
    print_next_steps({"albumd scan" if result.watch_root_count else "albumd scan FOLDER": "index the photos again"})

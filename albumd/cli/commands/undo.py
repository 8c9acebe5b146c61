"""The `undo` command."""

from pathlib import Path
from typing import Annotated

import typer

from albumd.cli.arguments import make_positional_argument, open_library
from albumd.cli.fix_report import print_outcomes, raise_if_incomplete
from albumd.cli.terminal import print_stdout

EXAMPLES = """
albumd undo IMG_1.jpg           # remove IMG_1.fixed.jpg
albumd undo ~/Pictures/2024     # remove every copy of this folder's photos
albumd undo ~/Pictures --invented   # take out invented eyes only
"""


def run_command(
    paths: Annotated[list[Path], make_positional_argument("PHOTO|FOLDER")],
    is_invented_only: Annotated[
        bool, typer.Option("--invented", description="Take out invented eyes only, and keep the other corrections.")
    ] = False,
) -> None:
    """Remove albumd's copies.

    No other copy of those photos is made until `albumd fix PHOTO`. A copy that you edited, or whose original is
    gone, is kept.
    """
    from albumd.library.actions import undo_fixes

    report = undo_fixes(open_library(), paths, is_invented_only=is_invented_only)
    print_outcomes(report)
    raise_if_incomplete(report)
    if not report.outcomes:
        print_stdout("No copy here has invented eyes." if is_invented_only else "There is no copy to remove.")

"""Shared implementation of `group` and `ungroup`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from albumd.cli.arguments import open_library
from albumd.cli.terminal import print_stdout

if TYPE_CHECKING:
    from albumd.library.choices import Grouping

ClearOption = Annotated[bool, typer.Option("--clear", description="Take back a group or an ungroup.")]


def run_grouping_command(photo_paths: list[Path], grouping: Grouping | None) -> None:
    """Record `grouping` for `photo_paths`, or clear it if None, and print the resulting burst of each photo."""
    from albumd.library.choices import set_grouping

    for path, shot_count in set_grouping(open_library(), photo_paths, grouping).items():
        print_stdout(f"{path} is in a burst of {shot_count} shots." if shot_count else f"{path} is in no burst.")

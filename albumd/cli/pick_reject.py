"""Shared implementation of `pick` and `reject`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from albumd.cli.arguments import make_positional_argument, open_library
from albumd.cli.terminal import format_count, print_stdout

if TYPE_CHECKING:
    from albumd.library.choices import Choice

PhotosArgument = Annotated[list[Path], make_positional_argument("PHOTO...")]
ClearOption = Annotated[bool, typer.Option("--clear", description="Take back a pick or a reject.")]


def run_choice_command(photo_paths: list[Path], choice: Choice | None) -> None:
    """Record `choice` for `photo_paths`, or clear it if None, and print the affected photos."""
    from albumd.library.choices import set_choice

    unique_paths = list(dict.fromkeys(photo_paths))
    same_shot_paths = set_choice(open_library(), unique_paths, choice)
    label = {"pick": "picked", "reject": "rejected", None: "neither picked nor rejected now"}[choice]
    print_stdout(f"{format_count(len(unique_paths), 'photo')} {label}.")
    for path in same_shot_paths:
        print_stdout(f"That holds for {path} too, which is the same shot.")

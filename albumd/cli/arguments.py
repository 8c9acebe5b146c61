"""Arguments and options shared by several commands, and access to the library."""

import gc
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from albumd.library.session import Library

command_exit_stack = ExitStack()


def make_positional_argument(metavar: str, **constraints: Any) -> Any:
    """Return a positional argument that appears only in the usage line, as `metavar`.

    The command's docstring describes it, because Typer's argument table would show Python types.
    """
    # With readable=False, the command decides how to handle an unreadable path.
    return typer.Argument(metavar=metavar, hidden=True, readable=False, **constraints)


JsonOption = Annotated[bool, typer.Option("--json", description="Print JSON.")]
CsvOption = Annotated[bool, typer.Option("--csv", description="Print CSV, with a header, for a spreadsheet.")]
NullOption = Annotated[bool, typer.Option("-0", "--null", description="End each path with a NUL, for xargs -0.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", description="Only say what would be done.")]
DirectoryFilterArgument = Annotated[Path | None, make_positional_argument("FOLDER")]
WatchRootsArgument = Annotated[list[Path] | None, make_positional_argument("FOLDER")]


def open_library() -> Library:
    """Open the library until the command exits, and resume garbage collection."""
    from albumd.library.session import Library

    gc.freeze()
    gc.enable()
    return command_exit_stack.enter_context(Library.open())

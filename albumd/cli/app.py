"""Command registration, and the conversion of exceptions to an error message and an exit code."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated

import typer

from albumd.cli.arguments import command_exit_stack
from albumd.cli.logging_setup import configure_logging
from albumd.cli.terminal import configure_streams, print_stderr, print_stdout
from albumd.errors import AlbumdError, UsageError

EXAMPLES = """
albumd scan ~/Pictures      # index a folder
albumd list --blinks        # see who blinked
albumd review               # look at them, and overrule what is wrong
albumd fix --pending        # write corrected copies
albumd COMMAND --help       # more about one command
"""
# Command name to module name, in `--help` order. Each module defines `run_command` and `EXAMPLES`.
COMMAND_MODULES = {
    "scan": "scan",
    "run": "run",
    "folders": "folders",
    "status": "status",
    "history": "history",
    "list": "list_photos",
    "search": "search",
    "events": "events",
    "show": "show",
    "sql": "sql",
    "review": "review",
    "fix": "fix",
    "undo": "undo",
    "mark": "mark",
    "pick": "pick",
    "reject": "reject",
    "group": "group",
    "ungroup": "ungroup",
    "export": "export",
    "sync": "sync",
    "doctor": "doctor",
    "service": "service",
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print_stdout(f"albumd {version('albumd')}")
        raise typer.Exit


def _handle_global_options(
    context: typer.Context,
    is_version_requested: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, description="Show the version and exit."),
    ] = False,
) -> None:
    """Find blinks and red eyes in your photos, and write corrected copies. An original is only ever read."""
    if context.invoked_subcommand is None:
        print(context.get_help())


def _format_epilog(examples: str) -> str:
    # \b stops Typer from rewrapping the paragraph.
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in examples.strip().splitlines())


def build_app() -> typer.Typer:
    """Build the Typer application with every command in COMMAND_MODULES."""
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback(invoke_without_command=True, epilog=_format_epilog(EXAMPLES))(_handle_global_options)
    for name, module_name in COMMAND_MODULES.items():
        module = import_module(f"albumd.cli.commands.{module_name}")
        command: Callable[..., None] = module.run_command
        app.command(name, epilog=_format_epilog(module.EXAMPLES))(command)
    return app


def run_command() -> int:
    """Run the command in `sys.argv`, and return its exit code."""
    configure_streams()
    configure_logging()
    try:
        # An empty path would resolve to the working directory, which `albumd undo "$DIR"` does not intend.
        if "" in sys.argv[1:]:
            raise UsageError("An argument is empty. Is a shell variable not set?")
        with command_exit_stack:
            exit_code = build_app()(prog_name="albumd", standalone_mode=False)
        sys.stdout.flush()
    except AlbumdError as error:
        return _report_error(str(error), error.exit_code)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        help_hint = f" See `{context.command_path} --help`." if context else ""
        message = " ".join(error.format_message().split()).replace("Value error, ", "")
        return _report_error(message + ("" if message.endswith((".", "?", "?)")) else ".") + help_hint, error.exit_code)
    except BrokenPipeError:
        _discard_stdout()
        return AlbumdError.exit_code
    except OSError as error:
        path_prefix = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        return _report_error(f"{path_prefix}{error.strerror or error}.", AlbumdError.exit_code)
    return exit_code or 0


def _report_error(message: str, exit_code: int) -> int:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_stdout()
    print_stderr(f"albumd: {message}")
    return exit_code


def _discard_stdout() -> None:
    """Redirect stdout to the null device, so that the interpreter's flush at exit does not raise again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

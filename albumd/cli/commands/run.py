"""The `run` command."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from albumd.cli.arguments import WatchRootsArgument, open_library
from albumd.cli.logging_setup import configure_logging
from albumd.errors import AlbumdError

EXAMPLES = """
albumd run ~/Pictures    # watch this folder, and remember it
albumd run               # watch every known folder
albumd service install   # have the system start it for you
"""


def run_command(
    directories: WatchRootsArgument = None,
    is_verbose: Annotated[bool, typer.Option("--verbose", "-v", description="Log more.")] = False,
    log_path: Annotated[
        Path | None, typer.Option("--log", metavar="FILE", description="Log here, not to stderr. It is rotated.")
    ] = None,
    home_directory: Annotated[
        Path | None, typer.Option("--home", metavar="DIR", description="The same as setting ALBUMD_HOME.")
    ] = None,
) -> None:
    """Run the daemon, in the foreground.

    It catches up, watches for new photos, fixes them on the schedule and serves the review page. Ctrl-C stops it.
    A folder that you name is remembered.
    """
    from albumd.daemon.main import run_daemon

    if home_directory:
        os.environ["ALBUMD_HOME"] = str(home_directory)
    configure_logging(is_daemon=True, is_verbose=is_verbose, log_path=log_path)
    try:
        run_daemon(open_library(), directories or ())
    except Exception as error:
        # With --log, stderr is usually not read, so the error must reach the log file too.
        if log_path:
            logging.getLogger(__name__).error("%s", error, exc_info=not isinstance(error, AlbumdError))
        raise

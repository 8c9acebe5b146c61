"""The `folders` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from albumd.cli.arguments import make_positional_argument, open_library
from albumd.cli.output_formats import print_table
from albumd.cli.terminal import format_count, print_next_steps, print_stderr, print_stdout
from albumd.errors import UsageError

if TYPE_CHECKING:
    from albumd.library.session import Library

EXAMPLES = """
albumd folders                     # the folders, with their photo counts
albumd folders add /mnt/nas/photo
albumd folders remove ~/Old        # forget it; no file is deleted
"""


def run_command(
    action: Annotated[Literal["add", "remove"] | None, make_positional_argument("add|remove")] = None,
    directory: Annotated[Path | None, make_positional_argument("FOLDER")] = None,
) -> None:
    """Show or change the folders.

    Removing one takes its photos out of the index, and deletes no file.
    """
    from albumd.library.daemon_state import get_daemon_pid
    from albumd.library.watch_roots import add_watch_root

    if action and not directory:
        raise UsageError(f"Name the folder: albumd folders {action} FOLDER")
    library = open_library()
    if not directory:
        _print_watch_roots(library)
    elif action == "add":
        print_stdout(f"Added {add_watch_root(library, directory)}")
        if get_daemon_pid(library.app_paths):
            print_next_steps({"albumd status": "follow the daemon as it indexes them"})
        else:
            print_next_steps({"albumd scan": "index its photos now", "albumd run": "index them, and keep watching"})
    else:
        _remove_directory(library, directory)


def _remove_directory(library: Library, directory: Path) -> None:
    from albumd.library.watch_roots import find_watch_root, remove_watch_root

    photo_count = remove_watch_root(library, directory)
    if not photo_count and (parent_root := find_watch_root(library, directory)):
        print_stdout(f"Forgot {directory}. It is still watched, as a part of {parent_root}.")
    else:
        print_stdout(f"Forgot {directory} and its {format_count(photo_count, 'photo')}. No file was deleted.")


def _print_watch_roots(library: Library) -> None:
    from albumd.library.watch_roots import list_watch_roots

    watch_roots = list_watch_roots(library)
    if not watch_roots:
        print_stderr("No folders yet. Start with: albumd scan ~/Pictures")
    elif sys.stdout.isatty():
        rows = [
            (
                root.photo_count,
                "remembered" if root.is_persistent else "config.toml",
                f"offline: {root.offline_reason}" if root.offline_reason else "online",
                str(root.path),
            )
            for root in watch_roots
        ]
        print_table(("photos", "from", "state", "folder"), rows)
    else:
        for root in watch_roots:
            print_stdout(str(root.path))

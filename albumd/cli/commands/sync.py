"""The `sync` command."""

from typing import Annotated, Literal

import typer

from albumd.cli.arguments import DryRunOption, make_positional_argument, open_library
from albumd.cli.terminal import format_count, print_stderr, print_stdout

EXAMPLES = """
albumd sync immich --dry-run  # list the changes
albumd sync immich
albumd sync immich --remove   # take them all back
"""


def run_command(
    target: Annotated[Literal["immich"], make_positional_argument("immich")],
    is_dry_run: DryRunOption = False,
    is_removal: Annotated[bool, typer.Option("--remove", description="Take back all that albumd changed.")] = False,
) -> None:
    """Send stacks, favourites and albums to Immich, and fetch its people's names.

    It needs the `[immich]` settings. Your own stacks, favourites and albums stay as they are, and no file is changed.
    """
    from albumd.immich.sync import sync_immich

    report = sync_immich(
        open_library(),
        is_dry_run=is_dry_run,
        is_removal=is_removal,
        change_callback=(lambda label, subject: print_stdout(f"{label}: {subject}")) if is_dry_run else None,
    )
    if not is_removal:
        print_stdout(f"Immich has {report.matched_photo_count:,} of {format_count(report.photo_count, 'photo')}.")
    print_stdout(("Dry run. " if is_dry_run else "") + report.format_summary())
    for warning in report.list_warnings():
        print_stderr(warning)
    if is_removal and not is_dry_run:
        print_stderr("Remove [immich] from the settings and restart the daemon, or it will sync again.")

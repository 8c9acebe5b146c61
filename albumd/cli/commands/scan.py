"""The `scan` command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from albumd.cli.arguments import WatchRootsArgument, open_library
from albumd.cli.terminal import format_count, print_next_steps, print_stderr, print_stdout, quote_path

if TYPE_CHECKING:
    from albumd.library.scan_summary import ScanSummary

EXAMPLES = """
albumd scan ~/Pictures   # index this folder, and remember it
albumd scan              # look for changes in every known folder
"""


def run_command(directories: WatchRootsArgument = None) -> None:
    """Index now, and return when done.

    A folder that you name is remembered; with none, every known folder is scanned. Only new and changed photos are
    read, so a scan that was interrupted goes on where it stopped.
    """
    from albumd.cli.progress import show_progress
    from albumd.library.daemon_state import get_daemon_pid
    from albumd.library.scan import scan_library

    library = open_library()
    with show_progress("What was analysed is kept, and `albumd scan` goes on from here.") as report_progress:
        summary = scan_library(
            library,
            directories or (),
            lambda completed_count, total_count: report_progress(
                "Looking for photos" if total_count is None else "Analysing", completed_count, total_count
            ),
            partial(report_progress, "Indexing content"),
        )
    _print_summary(summary)
    _suggest_next_steps(summary, directories or [], is_watched=bool(get_daemon_pid(library.app_paths)))


def _print_summary(summary: ScanSummary) -> None:
    counts = {
        "analysed": summary.analysed_count,
        "already known": summary.reused_count,
        "failed": summary.failed_count,
        "gone": summary.removed_count,
    }
    counts_text = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count) or "nothing new"
    print_stdout(f"{format_count(summary.photo_count, 'photo')}: {counts_text}, in {summary.elapsed_seconds:,.1f} s.")
    unreadable_text = f", {summary.unreadable_count:,} unreadable" if summary.unreadable_count else ""
    eyes_text = f"{summary.closed_eye_photo_count:,} with closed eyes, {summary.red_eye_photo_count:,} with red eyes"
    print_stdout(f"{eyes_text}{unreadable_text}.")
    if summary.burst_count:
        print_stdout(
            f"{format_count(summary.burst_count, 'burst')}, and {format_count(summary.spare_count, 'spare photo')}."
        )
    if embedded_count := summary.embedding.embedded_count:
        print_stdout(f"{format_count(embedded_count, 'photo')} added to content search.")
    for warning in summary.embedding.warnings:
        print_stderr(warning)
    for directory, reason in summary.offline_directories:
        print_stderr(f"Offline: {directory} ({reason}). Its photos stay in the index.")
    for symlink in summary.symlinks:
        print_stderr(f"Not followed: the link {symlink}. `albumd folders add` takes it.")


def _suggest_next_steps(summary: ScanSummary, directories: list[Path], *, is_watched: bool) -> None:
    # The counts cover only the scanned directories, so limit the suggested commands to those.
    scope = "" if summary.is_whole_library else f" {quote_path(directories[0]) if len(directories) == 1 else 'FOLDER'}"
    fix_description = f"write corrected copies of up to {format_count(summary.pending_count, 'photo')}"
    steps = [
        (summary.closed_eye_photo_count, f"albumd list --closed-eyes{scope}", "see whose eyes are closed"),
        (summary.red_eye_photo_count, f"albumd list --red-eyes{scope}", "see the red eyes"),
        (summary.unreadable_count, f"albumd list --failed{scope}", "see what could not be read, and why"),
        (summary.spare_count, f"albumd list --spare{scope}", "see the retakes and the rejected photos"),
        (
            summary.photo_count,
            "albumd review",
            "choose from each burst" if summary.burst_count else "look at them in your browser",
        ),
        (summary.pending_count, f"albumd fix --pending{scope}", fix_description),
        (summary.spare_count, f"albumd export album DEST{scope}", "put the keepers in a folder of their own"),
        (summary.analysed_count and not is_watched, "albumd run", "keep watching for new photos"),
    ]
    print_next_steps({command: description for is_applicable, command, description in steps if is_applicable})

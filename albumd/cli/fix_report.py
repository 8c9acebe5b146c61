"""Per-photo output of `fix`, `undo` and `mark`."""

from pathlib import Path
from typing import TYPE_CHECKING

from albumd.cli.terminal import format_count, print_stdout, quote_path
from albumd.errors import AlbumdError

if TYPE_CHECKING:
    from albumd.library.actions import FixOutcome, FixReport

# Status to (prefix of the photo's line, label in the summary).
STATUS_LABELS = {
    "fixed": ("Wrote", "fixed"),
    "unchanged": ("Nothing new for", "unchanged"),
    "removed": ("Removed", "undone"),
    "kept": ("Left", "left as yours"),
    "dismissed": ("Will make no copy of", "dismissed"),
    "nothing": ("Nothing to correct in", "with nothing to correct"),
    "skipped": ("Skipped", "skipped"),
    "waiting": ("Still waiting:", "still waiting"),
    "failed": ("Could not do", "failed"),
}


def print_outcomes(report: FixReport) -> None:
    """Print one line per outcome in `report`, followed by the totals."""
    for outcome in report.outcomes:
        print_stdout(_format_outcome(outcome))
    if len(report.outcomes) > 1:
        statuses = [outcome.status for outcome in report.outcomes]
        counts = [
            f"{statuses.count(status):,} {label}" for status, (_, label) in STATUS_LABELS.items() if status in statuses
        ]
        print_stdout(f"{format_count(len(statuses), 'photo')}: {', '.join(counts)}.")
    if report.invented_face_count:
        face_count_text = format_count(report.invented_face_count, "face")
        print_stdout(f"{face_count_text} got invented eyes. `albumd undo FOLDER --invented` takes them out.")


def print_invention_hint(photo_count: int, index_gap: str | None, directory: Path | None) -> None:
    """Print how to request invented eyes for the `photo_count` photos in `directory` that a bulk fix skips."""
    if not photo_count:
        return
    bulk_command = (
        f"albumd fix --pending --invent {quote_path(directory)}" if directory else "albumd fix --pending --invent"
    )
    print_stdout(
        f"Up to {format_count(photo_count, 'photo')} could get invented eyes. Choose them one by one with "
        f"`albumd review` or `albumd fix PHOTO`, or take them all with `{bulk_command}`."
    )
    if index_gap:
        print_stdout(
            f"No eyes are invented in bulk while {index_gap}, since it may contain a donor. Run `albumd scan` first."
        )


def raise_if_incomplete(report: FixReport) -> None:
    """Raise AlbumdError if `report` was aborted or has a failed outcome."""
    if report.abort_reason:
        raise AlbumdError(report.abort_reason)
    if failed_count := report.count_outcomes("failed"):
        raise AlbumdError(f"{format_count(failed_count, 'photo')} failed. No original was changed.")


def _format_outcome(outcome: FixOutcome) -> str:
    is_about_copy = outcome.copy_path and outcome.status in ("fixed", "unchanged", "removed")
    line = f"{STATUS_LABELS[outcome.status][0]} {outcome.copy_path if is_about_copy else outcome.path}"
    return f"{line}: {outcome.message}" if outcome.message else line

"""Progress display with rate and remaining time: a bar on a terminal, otherwise a periodic line on stderr."""

import sys
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
from rich.text import Text

from albumd.cli.terminal import print_stderr

ProgressCallback = Callable[[str, int, int | None], None]
"""Receives the stage name, the completed count, and the total count or None if it is not known yet."""

LOG_INTERVAL_SECONDS = 30


def format_progress(
    completed_count: int, total_count: int | None, units_per_second: float | None, unit: str = "photos"
) -> str:
    """Format the counts, with the rate and remaining time if `units_per_second` is known."""
    if total_count is None:
        return f"{completed_count:,}" if completed_count else ""
    if not units_per_second:
        return f"{completed_count:,} of {total_count:,}"
    remaining_time = timedelta(seconds=round(max(total_count - completed_count, 0) / units_per_second))
    return f"{completed_count:,} of {total_count:,}, {units_per_second:,.1f} {unit}/s, {remaining_time} left"


def _format_task(task: Task) -> str:
    total_count = None if task.total is None else int(task.total)
    return format_progress(int(task.completed), total_count, task.speed, task.fields["unit"])


class RateColumn(ProgressColumn):
    """Progress column with the counts, rate and remaining time."""

    def render(self, task: Task) -> Text:
        """Return the text of the column for `task`."""
        return Text(_format_task(task), no_wrap=True)


@contextmanager
def show_progress(interrupt_message: str, unit: str = "photos") -> Generator[ProgressCallback]:
    """Yield a callback that displays progress, counted in `unit`. Print `interrupt_message` on KeyboardInterrupt."""
    is_terminal = sys.stderr.isatty()
    bar = Progress(
        TextColumn("{task.description}"),
        BarColumn(bar_width=24),
        RateColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not is_terminal,
    )
    last_log_time = time.monotonic()

    def report_progress(stage: str, completed_count: int, total_count: int | None) -> None:
        nonlocal last_log_time
        if [task.description for task in bar.tasks] != [stage]:
            for task_id in bar.task_ids:
                bar.remove_task(task_id)
            bar.add_task(stage, total=total_count, completed=completed_count, unit=unit)
        bar.update(bar.task_ids[0], completed=completed_count, total=total_count)
        if not is_terminal and time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            print_stderr(f"{stage}: {_format_task(bar.tasks[0])}")

    try:
        with bar:
            yield report_progress
    except KeyboardInterrupt:
        print_stderr(f"Stopped. {interrupt_message}")
        raise

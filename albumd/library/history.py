"""Recording and describing runs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from albumd.db.queries.runs import (
    Run,
    RunKind,
    RunOutcome,
    delete_run_if_empty,
    finish_run,
    get_run,
    list_run_outcomes,
    list_runs,
    start_run,
)
from albumd.errors import AlbumdError
from albumd.library.session import Library

INTERRUPTED_NOTE = "Interrupted."


@dataclass
class RunRecorder:
    """A run in progress. The caller sets the fields other than `id`, which are applied when the run ends."""

    id: int
    note: str | None = None
    failed_count: int = 0
    is_retained_if_empty: bool = True


@contextmanager
def record_run(library: Library, kind: RunKind, *, is_scheduled: bool = False) -> Iterator[RunRecorder]:
    """Record the block as a run. If it raises, the error becomes the run's note."""
    with library.db.begin_write() as connection:
        recorder = RunRecorder(start_run(connection, kind, is_scheduled=is_scheduled))
    try:
        yield recorder
    except BaseException as error:
        note = f"Stopped. {error}" if isinstance(error, Exception) else INTERRUPTED_NOTE
        # If the index is unavailable, the original error is the one to report.
        with suppress(AlbumdError), library.db.begin_write() as connection:
            finish_run(connection, recorder.id, note)
        raise
    with library.db.begin_write() as connection:
        finish_run(connection, recorder.id, recorder.note, recorder.failed_count)
        if not recorder.is_retained_if_empty:
            delete_run_if_empty(connection, recorder.id)


def load_runs(library: Library, limit: int) -> list[Run]:
    """Return at most `limit` runs, newest first."""
    with library.db.begin_read() as connection:
        return list_runs(connection, limit)


def load_run(library: Library, run_id: int) -> tuple[Run, list[RunOutcome]]:
    """Return the run with `run_id` and its outcomes. Raise AlbumdError if there is none."""
    with library.db.begin_read() as connection:
        if (run := get_run(connection, run_id)) is None:
            raise AlbumdError(f"There is no run {run_id}. `albumd history` lists them.")
        return run, list_run_outcomes(connection, run_id)


def describe_run(run: Run) -> str:
    """Return what `run` did, as one or two sentences."""
    counts = {"fixed": run.fixed_count, "skipped": run.skipped_count, "failed": run.failed_count}
    summary = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    parts = (summary and f"{summary}.", run.note, None if run.finished_at else "Still running, or killed.")
    return " ".join(filter(None, parts)) or "No new copy."

"""The history of fixes, scans and syncs, and the outcome of each photo in them."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, delete, insert, select, update

from albumd.db.schema import files, run_log, run_outcomes
from albumd.db.serialisation import format_timestamp
from albumd.filesystem.paths import format_path

RunKind = Literal["fix", "scan", "sync"]

# A run that did nothing only shows that the schedule works, and a frequent schedule would fill the history.
EMPTY_RUN_RETENTION = timedelta(days=30)
_IS_EMPTY = ~select(run_outcomes).where(run_outcomes.c.run_id == run_log.c.id).exists()
_COUNT_COLUMNS = {"fixed": run_log.c.fixed_count, "skipped": run_log.c.skipped_count, "failed": run_log.c.failed_count}


@dataclass(frozen=True)
class Run:
    """A row of the `runs` view."""

    id: int
    kind: RunKind
    is_scheduled: bool
    started_at: str
    finished_at: str | None
    """None while the run lasts, and if its process was killed."""
    fixed_count: int
    skipped_count: int
    failed_count: int
    note: str | None
    """What else the run did, or why it stopped."""


@dataclass(frozen=True)
class RunOutcome:
    """What a run did to one photo."""

    path: Path
    photo_id: int | None
    """None if the photo is no longer indexed at `path`."""
    status: str
    message: str | None

    @property
    def name(self) -> str:
        """The file name, as valid text."""
        return format_path(self.path.name)


def start_run(connection: Connection, kind: RunKind, *, is_scheduled: bool) -> int:
    """Insert a run that starts now, delete expired empty runs, and return the new run's id."""
    is_expired = run_log.c.started_at < format_timestamp(datetime.now(UTC) - EMPTY_RUN_RETENTION)
    connection.execute(delete(run_log).where(is_expired, _IS_EMPTY))
    statement = insert(run_log).values(kind=kind, is_scheduled=is_scheduled, started_at=format_timestamp())
    return int(connection.execute(statement.returning(run_log.c.id)).scalar_one())


def add_run_outcome(connection: Connection, run_id: int, path: Path, status: str, message: str | None) -> None:
    """Record the `status` of the photo at `path`, and count it in the run."""
    values = {"path_bytes": os.fsencode(path), "status": status, "message": message and format_path(message)}
    connection.execute(insert(run_outcomes).values(run_id=run_id, **values))
    if (column := _COUNT_COLUMNS.get(status)) is not None:
        connection.execute(update(run_log).where(run_log.c.id == run_id).values({column: column + 1}))


def finish_run(connection: Connection, run_id: int, note: str | None = None, failed_count: int = 0) -> None:
    """Set the run's end time and `note`, and add `failed_count` failures that have no recorded outcome."""
    values = {"finished_at": format_timestamp(), "note": note and format_path(note)}
    statement = update(run_log).where(run_log.c.id == run_id)
    connection.execute(statement.values(failed_count=run_log.c.failed_count + failed_count, **values))


def delete_run_if_empty(connection: Connection, run_id: int) -> None:
    """Delete the run if it has no outcome."""
    connection.execute(delete(run_log).where(run_log.c.id == run_id, _IS_EMPTY))


def list_runs(connection: Connection, limit: int, offset: int = 0) -> list[Run]:
    """Return at most `limit` runs, newest first, from `offset` on."""
    rows = connection.execute(select(run_log).order_by(run_log.c.id.desc()).limit(limit).offset(offset))
    return [Run(**row._asdict()) for row in rows]


def get_run(connection: Connection, run_id: int) -> Run | None:
    """Return the run with `run_id`, or None."""
    row = connection.execute(select(run_log).where(run_log.c.id == run_id)).first()
    return Run(**row._asdict()) if row else None


def list_run_outcomes(
    connection: Connection, run_id: int, limit: int | None = None, offset: int = 0
) -> list[RunOutcome]:
    """Return the outcomes of the run in the order of recording, from `offset` on."""
    query = (
        select(run_outcomes, files.c.id.label("photo_id"))
        .outerjoin(files, files.c.path_bytes == run_outcomes.c.path_bytes)
        .where(run_outcomes.c.run_id == run_id)
        .order_by(run_outcomes.c.id)
    )
    return [
        RunOutcome(
            path=Path(os.fsdecode(row.path_bytes)), photo_id=row.photo_id, status=row.status, message=row.message
        )
        for row in connection.execute(query.limit(limit).offset(offset))
    ]

"""The open library that every use case receives."""

import os
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote_to_bytes

from albumd import findings
from albumd.config import AppPaths, Settings, load_settings
from albumd.copies.context import FixContext
from albumd.copies.status import refresh_stale_fix_states
from albumd.db.database import Connection, Database
from albumd.db.migrate import migrate_database
from albumd.db.queries.decisions import is_journal_synchronised, list_decisions, synchronise_journal
from albumd.db.queries.selections import has_stale_fix_states
from albumd.db.queries.thresholds import Thresholds, get_thresholds, set_thresholds
from albumd.db.queries.watch_roots import insert_root
from albumd.filesystem.timeouts import io_runner
from albumd.grouping.ranking import rank_stale_bursts
from albumd.grouping.regroup import regroup_after_label_changes
from albumd.workers.pool import WorkerPool

# Each takes 270 MB. With the daemon and the query worker, they must stay under 1 GB.
MAX_EMBEDDING_WORKERS = 2
# The text model stays loaded between consecutive queries.
QUERY_IDLE_TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True)
class Library:
    """The settings, the index and the worker pools of one session."""

    app_paths: AppPaths
    settings: Settings
    db: Database
    workers: WorkerPool
    """Runs all pixel work. It starts processes on the first job, and stops them when idle."""
    embedding_workers: WorkerPool
    """Embeds photos for content search. It is separate, so that no other job ever waits behind an embedding."""
    query_worker: WorkerPool
    """Runs content queries."""

    @classmethod
    def open(cls, app_paths: AppPaths | None = None, settings: Settings | None = None) -> Self:
        """Open the index, create or migrate it if needed, and apply `settings` to its verdicts."""
        app_paths = app_paths or AppPaths.from_environment()
        settings = settings or load_settings(app_paths)
        app_paths.create_directories()
        if settings.fix.output_dir:  # it can hang independently of a watch root that contains it
            io_runner.volume_paths |= {os.fsencode(settings.fix.output_dir)}
        db = Database(app_paths.database_path, pre_commit_hook=_update_derived_rows)
        try:
            migrate_database(db)
            _synchronise_index(db, settings)
        except BaseException:
            db.close()
            raise
        workers = WorkerPool(
            settings.index.workers,
            models_directory=settings.models.dir,
            job_timeout_seconds=settings.index.timeout_seconds,
        )
        embedding_workers = WorkerPool(
            settings.index.workers,
            max_worker_count=MAX_EMBEDDING_WORKERS,
            job_timeout_seconds=settings.index.timeout_seconds,
        )
        query_worker = WorkerPool(1, idle_timeout_seconds=QUERY_IDLE_TIMEOUT_SECONDS)
        return cls(app_paths, settings, db, workers, embedding_workers, query_worker)

    def create_fix_context(self) -> FixContext:
        """Return the context that `albumd.copies` needs for one operation."""
        return FixContext.from_settings(self.app_paths, self.settings, self.db, self.workers)

    def stop_workers(self) -> None:
        """Kill the workers of every pool."""
        for pool in (self.workers, self.embedding_workers, self.query_worker):
            pool.close()

    def close(self) -> None:
        """Stop the workers and close the index."""
        self.stop_workers()
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _update_derived_rows(connection: Connection) -> None:
    rank_stale_bursts(connection)
    refresh_stale_fix_states(connection)


def _synchronise_index(db: Database, settings: Settings) -> None:
    """Apply changed settings, new journal entries and an upgrade. Take the write lock only if there are any."""
    thresholds = Thresholds(
        closed_threshold=settings.eyes.closed_threshold,
        min_wink_closed_score=findings.MIN_WINK_CLOSED_SCORE,
        max_wink_open_score=findings.MAX_WINK_OPEN_SCORE,
        blink_penalty=findings.BLINK_PENALTY,
        min_sharpness=findings.MIN_SHARPNESS_SCORE,
        is_red_eye_enabled=settings.fix.red_eye,
        closed_eyes_mode=settings.fix.closed_eyes,
    )
    with db.begin_read() as connection:
        has_current_thresholds = get_thresholds(connection) == thresholds
        if has_current_thresholds and is_journal_synchronised(connection) and not has_stale_fix_states(connection):
            return
    with db.begin_write() as connection:
        set_thresholds(connection, thresholds)
        with regroup_after_label_changes(connection):
            synchronise_journal(connection)
        for decision in list_decisions(connection, None, "folder"):
            insert_root(connection, unquote_to_bytes(decision.value or ""), is_persistent=True)

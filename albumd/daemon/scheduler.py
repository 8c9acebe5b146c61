"""Scheduled fixes with cron semantics. Missed runs are coalesced into one."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from albumd.errors import AlbumdError
from albumd.filesystem.paths import format_path
from albumd.library.actions import fix_pending_photos, write_accepted_copies
from albumd.library.cron import get_next_cron_time
from albumd.library.daemon_state import get_schedule_checkpoint, record_scheduled_fix
from albumd.library.session import Library

log = logging.getLogger(__name__)

# APScheduler's timer ignores system suspend and clock changes, so the wall clock is polled at this interval.
CLOCK_POLL_SECONDS = 5.0


class CronTrigger(BaseTrigger):  # type: ignore[misc]
    """Trigger with cron semantics. APScheduler's own numbers days from Monday and requires both day fields to match."""

    def __init__(self, schedule: str, checkpoint: datetime) -> None:
        self._schedule = schedule
        self._checkpoint = checkpoint

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        """Return the next run time in UTC. After missed runs, return one past time, which fires immediately."""
        # Either the job has run, or the clock was set back.
        if previous_fire_time or now.timestamp() < self._checkpoint.timestamp():
            self._checkpoint = now
        fire_time = get_next_cron_time(self._schedule, self._checkpoint)
        return fire_time and fire_time.astimezone(UTC)


class FixScheduler:
    """Loop that fixes pending photos on the schedule, calling `wait_for_indexing` before each run."""

    def __init__(self, library: Library, stop_event: threading.Event, wait_for_indexing: Callable[[], None]) -> None:
        self._library = library
        self._stop_event = stop_event
        self._wait_for_indexing = wait_for_indexing
        self._due_event = threading.Event()
        self._is_first_iteration = True
        # The job only sets an event, so it needs no thread, and fire times during a long fix coalesce into one.
        self._scheduler = BackgroundScheduler(timezone=UTC, executors={"default": DebugExecutor()})
        logging.getLogger("apscheduler").setLevel(logging.WARNING)
        if schedule := library.settings.fix.schedule:
            trigger = CronTrigger(schedule, get_schedule_checkpoint(library))
            self._scheduler.add_job(self._due_event.set, trigger, misfire_grace_time=None, coalesce=True)
        self._scheduler.start()

    def run_iteration(self) -> None:
        """Wait up to CLOCK_POLL_SECONDS for a scheduled run, and perform it if it is due."""
        if self._is_first_iteration:
            self._is_first_iteration = False
            write_accepted_copies(self._library)  # Accepted on the review page just before the last shutdown.
        if not self._due_event.wait(CLOCK_POLL_SECONDS):
            for job in self._scheduler.get_jobs():
                job.resume()  # Recomputes the next fire time.
            return
        self._wait_for_indexing()
        self._due_event.clear()
        if not self._stop_event.is_set():
            self._run_fix()
        if self._library.settings.immich.url and not self._stop_event.is_set():
            self._run_immich_sync()

    def wake_up(self) -> None:
        """End the current wait, for shutdown."""
        self._due_event.set()

    def close(self) -> None:
        """Stop the scheduler's thread without waiting for it."""
        self._scheduler.shutdown(wait=False)

    def _run_fix(self) -> None:
        started_at = datetime.now(UTC)
        try:
            report = fix_pending_photos(self._library, is_scheduled=True, stop_event=self._stop_event)
        except AlbumdError as error:
            if not self._stop_event.is_set():
                log.error("The scheduled fix stopped. %s", error)
            return
        if self._stop_event.is_set():
            return  # Not recorded, so the run is repeated at the next start.
        record_scheduled_fix(self._library, started_at)
        for outcome in report.outcomes:
            if outcome.status == "failed":
                log.warning("Cannot fix %s: %s", format_path(outcome.path), outcome.message)
        counts = [report.count_outcomes("fixed"), report.count_outcomes("skipped"), report.count_outcomes("failed")]
        log.log(
            logging.INFO if any(counts) else logging.DEBUG, "Scheduled fix: %d fixed, %d skipped, %d failed", *counts
        )
        if report.abort_reason:
            log.error("The scheduled fix stopped. %s", report.abort_reason)

    def _run_immich_sync(self) -> None:
        from albumd.immich.sync import sync_immich

        try:
            report = sync_immich(self._library, is_scheduled=True, stop_event=self._stop_event)
        except AlbumdError as error:
            if not self._stop_event.is_set():
                log.error("The sync with Immich stopped. %s", error)
            return
        log.log(logging.INFO if report.change_counts else logging.DEBUG, "Immich: %s", report.format_summary())

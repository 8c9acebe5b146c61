"""Parallel fixing of many photos."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from albumd.copies.context import FixContext
from albumd.copies.fix import DESTINATION_ERRORS, fix_photo
from albumd.copies.report import FixOutcome, FixReport
from albumd.corrections.plan import FixRequest, PhotoChangedError
from albumd.db.queries.runs import add_run_outcome
from albumd.filesystem.timeouts import is_present

log = logging.getLogger(__name__)

FixProgressCallback = Callable[[int, int], None]


def fix_batch(
    context: FixContext,
    paths: Sequence[Path],
    request: FixRequest,
    reindex_path: Callable[[Path], None],
    report_progress: FixProgressCallback | None = None,
    stop_event: threading.Event | None = None,
) -> FixReport:
    """Fix the photos at `paths` on all workers.

    Args:
        reindex_path: Called for a photo or donor that changed since indexing. The photo is then retried once.
        report_progress: Called with the completed and the total number of photos.
        stop_event: Once it is set, no further photo is started.
    """
    destination_errors: list[str] = []

    def fix_path(path: Path) -> FixOutcome | None:
        if stop_event and stop_event.is_set():
            return None
        try:
            try:
                return fix_photo(context, path, request)
            except PhotoChangedError as error:
                reindex_path(error.path)
                outcome = fix_photo(context, path, request)
                if outcome is None and not is_present(path):
                    raise
                return outcome
        except PhotoChangedError as error:
            return FixOutcome(path, "waiting", None, str(error))
        except DESTINATION_ERRORS as error:
            # Later photos for this disk fail before rendering and are not reported. Other disks are unaffected.
            destination_errors.append(str(error))
            return FixOutcome(path, "failed", None, str(error)) if len(destination_errors) == 1 else None

    def fix_and_record_path(path: Path) -> FixOutcome | None:
        outcome = fix_path(path)
        if context.run_id and outcome and outcome.status not in ("unchanged", "nothing"):
            with context.db.begin_write() as connection:
                add_run_outcome(connection, context.run_id, outcome.path, outcome.status, outcome.message)
        return outcome

    outcomes = []
    # The extra thread keeps every worker busy while a copy is being written.
    executor = ThreadPoolExecutor(context.workers.worker_count + 1, "fix")
    try:
        if report_progress:
            report_progress(0, len(paths))
        for completed_count, outcome in enumerate(executor.map(fix_and_record_path, paths), 1):
            if outcome:
                log.debug("%s: %s %s", outcome.path, outcome.status, outcome.message or "")
                outcomes.append(outcome)
            if report_progress:
                report_progress(completed_count, len(paths))
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
    return FixReport(tuple(outcomes), f"Fixing stopped. {destination_errors[0]}" if destination_errors else None)

"""The view model of the Activity list."""

from dataclasses import dataclass, field

from albumd.db.queries.runs import Run, RunOutcome, get_run, list_run_outcomes, list_runs
from albumd.library.session import Library
from albumd.review.lists import PAGE_SIZE
from albumd.review.photos import NotFoundError, PhotoView, load_photo_views


@dataclass(frozen=True)
class ActivityPage:
    """One page of runs, or one run with a page of its outcomes."""

    runs: list[Run]
    has_next_page: bool
    outcomes: list[tuple[RunOutcome, PhotoView | None]] = field(default_factory=list)
    """Each with its photo, unless that was moved or deleted after the run."""


def get_run_page(library: Library, page_index: int) -> ActivityPage:
    """Return the runs on the page with `page_index`, newest first."""
    with library.db.begin_read() as connection:
        runs = list_runs(connection, PAGE_SIZE + 1, page_index * PAGE_SIZE)
    return ActivityPage(runs[:PAGE_SIZE], has_next_page=len(runs) > PAGE_SIZE)


def get_outcome_page(library: Library, run_id: int, page_index: int) -> ActivityPage:
    """Return the run with `run_id`, and its outcomes on the page with `page_index`."""
    with library.db.begin_read() as connection:
        if (run := get_run(connection, run_id)) is None:
            raise NotFoundError(f"There is no run {run_id}.")
        outcomes = list_run_outcomes(connection, run_id, PAGE_SIZE + 1, page_index * PAGE_SIZE)
        photo_ids = [outcome.photo_id for outcome in outcomes if outcome.photo_id]
        photos = {photo.id: photo for photo in load_photo_views(connection, photo_ids)}
    rows = [(outcome, photos.get(outcome.photo_id or 0)) for outcome in outcomes[:PAGE_SIZE]]
    return ActivityPage([run], has_next_page=len(outcomes) > PAGE_SIZE, outcomes=rows)

"""Acceptance of a photo on the review page, either unchanged or with the exact plan that was previewed."""

from contextlib import suppress
from pathlib import Path

from albumd.copies.consent import build_approvals, find_invented_boxes
from albumd.copies.eligibility import find_jpeg_twin
from albumd.copies.fix import format_acceptance
from albumd.copies.lifecycle import NameConflictError, get_copy_path
from albumd.copies.report import FixReport
from albumd.corrections.plan import PCA_METHOD, FixRequest, Plan, RequestLevel
from albumd.db.database import Connection
from albumd.db.queries.copies import CopyState, get_copy_by_original, get_copy_by_path
from albumd.db.queries.decision_targets import list_failure_keys
from albumd.db.queries.decisions import Decision, list_decisions, record_decisions
from albumd.db.queries.photos import Photo, is_ready
from albumd.db.queries.selections import list_accepted_photos
from albumd.db.serialisation import format_timestamp
from albumd.errors import AlbumdError
from albumd.filesystem.timeouts import IoTimeoutError, is_present
from albumd.library.fix import build_preview_plan, run_fix
from albumd.library.session import Library


class PlanChangedError(AlbumdError):
    """The photo's current plan differs from the one that was previewed."""

    def __init__(self) -> None:
        super().__init__("This photo has changed since it was shown, so nothing was written. Please look again.")


def accept_photo(library: Library, photo: Photo, plan_id: str | None, *, is_copy_declined: bool = False) -> None:
    """Remove `photo` from the review lists, and queue the copy for `plan_id` if given. The queue survives a restart.

    If `is_copy_declined`, no bulk fix writes a copy of `photo` or of its JPEG twin.

    Raises:
        PlanChangedError: No current plan has `plan_id`.
    """
    plan = _get_previewed_plan(library, photo, plan_id) if plan_id else None
    with library.db.begin_write() as connection:
        if photo.picture_id is None:
            record_decisions(connection, build_failure_dismissals(connection, photo) * (photo.status == "failed"))
            return
        # A copy counts as new until a review that is not older, and the clock may have been ahead when it was written.
        copy = get_copy_by_original(connection, photo.path)
        reviewed_at = max(format_timestamp(), copy.written_at if copy else "")
        to_add = [Decision(photo.picture_id, "reviewed", value=reviewed_at)]
        to_remove = list_decisions(connection, photo.picture_id, "reviewed")
        boxes = find_invented_boxes(connection, photo, copy) if copy and copy.state != CopyState.DELETED else []
        if plan:
            for proposal in plan.proposals:
                if any(source.method == PCA_METHOD for source in proposal.sources):
                    boxes.append(proposal.box)
            to_add.append(Decision(photo.picture_id, "accepted", value=format_acceptance(photo, plan.id)))
            to_remove += list_decisions(connection, photo.picture_id, "accepted", "no_copy", "declined")
        if is_copy_declined:
            for target in filter(None, (photo, find_jpeg_twin(connection, photo))):
                if target.picture_id and not list_decisions(connection, target.picture_id, "no_copy"):
                    to_add.append(Decision(target.picture_id, "no_copy", value="undone"))
        record_decisions(connection, to_add + build_approvals(connection, photo, boxes), to_remove)


def write_accepted_copies(library: Library, photo: Photo | None = None) -> FixReport:
    """Write all accepted copies, or that of `photo`. A photo whose plan has changed returns to the review lists."""
    with library.db.begin_read() as connection:
        paths = [
            accepted_photo.path for accepted_photo in list_accepted_photos(connection, photo.id if photo else None)
        ]
    return run_fix(library, paths, FixRequest(RequestLevel.DECISION))


def find_name_conflict(library: Library, original_path: Path, converted_to: str | None) -> str | None:
    """Return why no copy of `original_path` can be written if another file has the copy's name, or else None."""
    path = get_copy_path(library.create_fix_context(), original_path, converted_to)
    with library.db.begin_read() as connection:
        copy = get_copy_by_path(connection, path)
    is_own_copy = copy and copy.original_path and copy.state != CopyState.DELETED
    with suppress(OSError, IoTimeoutError):  # an unreachable directory is reported when the copy is written
        if not is_own_copy and is_present(path):
            return str(NameConflictError(path))
    return None


def restore_failure(library: Library, photo: Photo) -> None:
    """Return the dismissed, unreadable `photo` to the review lists."""
    with library.db.begin_write() as connection:
        record_decisions(connection, to_remove=build_failure_dismissals(connection, photo))


def build_failure_dismissals(connection: Connection, photo: Photo) -> list[Decision]:
    """Return the decisions that dismiss the unreadable `photo`, as the view `dismissed_failures` reads them."""
    return [Decision(None, "put_aside", value=key) for key in list_failure_keys(connection, photo.id)]


def _get_previewed_plan(library: Library, photo: Photo, plan_id: str) -> Plan:
    for is_best_take in (False, True):
        if is_ready(photo) and (plan := build_preview_plan(library, photo, is_best_take=is_best_take)).id == plan_id:
            return plan
    raise PlanChangedError

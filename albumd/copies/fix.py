"""The fix of one photo: planning, rendering in a worker, and the request to write or remove its copy."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from albumd.copies import disk, output_directory
from albumd.copies.consent import build_approvals
from albumd.copies.context import FixContext
from albumd.copies.eligibility import list_raw_twins
from albumd.copies.inspection import stat_unchanged_original
from albumd.copies.lifecycle import (
    NameConflictError,
    NewCopy,
    get_moved_copy_path,
    reconcile_copy,
    restore_deletion_record,
)
from albumd.copies.report import FixOutcome, describe_error
from albumd.copies.status import COPY_EDITED_MESSAGE, compute_fix_state
from albumd.copies.transitions import DesiredState
from albumd.corrections.descriptions import describe_corrections
from albumd.corrections.plan import (
    PCA_METHOD,
    FixRequest,
    PhotoChangedError,
    Plan,
    ProposalResult,
    RenderResult,
    RequestLevel,
)
from albumd.corrections.planner import plan_corrections, record_attempt
from albumd.corrections.registry import CORRECTION_KINDS
from albumd.db.database import CorruptIndexError, IndexUnavailableError
from albumd.db.queries.copies import Copy, CopyState, Correction, list_corrections
from albumd.db.queries.decisions import Decision, list_decisions, record_decisions
from albumd.db.queries.fix_states import delete_fix_failure, get_fix_failure, set_fix_failure
from albumd.db.queries.photos import AnalysedPhoto, Photo, get_photo_by_path, is_ready, list_photos_by_picture
from albumd.db.serialisation import format_timestamp
from albumd.errors import AlbumdError, ModelError
from albumd.filesystem.paths import format_path
from albumd.filesystem.timeouts import IoTimeoutError, read_file
from albumd.imaging.metadata.checksum import verify_copy
from albumd.workers.process import PoolClosedError, WorkerStartError

log = logging.getLogger(__name__)


EXPLICIT_REQUEST = FixRequest(RequestLevel.PHOTO, is_copy_requested=True)
BEST_TAKE_REQUEST = replace(EXPLICIT_REQUEST, is_best_take=True)
PLAN_CHANGED_MESSAGE = "It changed after you accepted it, so nothing was written. Please look at it again."
ORIGINAL_UNAVAILABLE_MESSAGE = "Its copy stays, since the original is gone, offline or unreadable."
# These errors affect all photos, so they are not recorded as a failure of one.
_SYSTEM_ERRORS = (PoolClosedError, WorkerStartError, ModelError, IndexUnavailableError, CorruptIndexError)
DESTINATION_ERRORS = (disk.DiskFullError, output_directory.OutputOfflineError, IoTimeoutError)


def fix_photo(context: FixContext, path: Path, request: FixRequest) -> FixOutcome | None:
    """Fix the photo at `path`. Return None if no fix is due, for example because another process completed it."""
    with context.locks.acquire_photo_lock(path):
        with context.db.begin_read() as connection:
            photo = get_photo_by_path(connection, path)
            if not is_ready(photo):
                return None
            acceptances = list_decisions(connection, photo.picture_id, "accepted")
            duplicates = list_photos_by_picture(connection, [photo.picture_id]) if acceptances else []
        if acceptances and not any(_is_accepted(duplicate, acceptances) for duplicate in duplicates):
            # The accepted file is no longer indexed.
            _close_acceptance(context, photo, acceptances, None)
            if request.level <= RequestLevel.SCHEDULE and not request.points:
                return None
            acceptances = []
        outcome = None
        try:
            outcome = _plan_and_apply(context, photo, request, acceptances)
        except (PhotoChangedError, *_SYSTEM_ERRORS):
            acceptances = []  # leave the acceptance open for the next attempt
            raise
        except NameConflictError as error:
            outcome = _record_failure(context, photo, str(error), error.path)
        except DESTINATION_ERRORS as error:
            _record_failure(context, photo, str(error))
            raise
        except Exception as error:  # a bug in albumd or a dependency must not abort the other photos
            log.debug("Fixing %s failed", path, exc_info=True)
            outcome = _record_failure(context, photo, describe_error(error, path))
        finally:
            if _is_accepted(photo, acceptances):
                _close_acceptance(context, photo, acceptances, outcome)
        return outcome


def _plan_and_apply(
    context: FixContext, photo: AnalysedPhoto, request: FixRequest, acceptances: list[Decision]
) -> FixOutcome | None:
    original_stat = stat_unchanged_original(photo)
    if request.is_copy_requested:
        output_directory.recreate_if_deleted(context, photo.path.parent)
    copy = reconcile_copy(context, None, photo)
    with context.db.begin_read() as connection:
        min_level = compute_fix_state(connection, photo, copy, context.settings.fix).min_level
        is_accepted = _is_accepted(photo, acceptances) and not request.is_copy_requested
        if is_accepted:
            is_best_take = acceptances[0].value == format_acceptance(
                photo, plan_corrections(connection, photo, context.settings.fix, BEST_TAKE_REQUEST).id
            )
            request = BEST_TAKE_REQUEST if is_best_take else EXPLICIT_REQUEST
        elif not request.is_copy_requested and not _is_fix_due(request, copy, None if acceptances else min_level):
            return None
        if copy and copy.state == CopyState.EDITED:
            return FixOutcome(photo.path, "skipped", copy.path, COPY_EDITED_MESSAGE)
        plan = plan_corrections(connection, photo, context.settings.fix, request)
        twins = list_raw_twins(connection, photo)
    if is_accepted and acceptances[0].value != format_acceptance(photo, plan.id):
        return FixOutcome(photo.path, "waiting", None, PLAN_CHANGED_MESSAGE)
    outcome = _apply_plan(context, photo, copy, plan, request, original_stat)
    if outcome.status == "fixed":
        for twin in twins:  # twins share one copy, and one of them may have been fixed earlier
            if is_ready(twin):
                reconcile_copy(context, None, twin, desired_state=DesiredState.ABSENT)
    return outcome


def _is_fix_due(request: FixRequest, copy: Copy | None, min_level: RequestLevel | None) -> bool:
    if request.level == RequestLevel.DECISION and request.points:
        return copy is not None and copy.state != CopyState.DELETED
    return min_level is not None and min_level <= request.level


def format_acceptance(photo: Photo, plan_id: str) -> str:
    """Return the value of an `accepted` decision. It includes the file id, since duplicates share decisions."""
    return f"{photo.id} {plan_id}"


def _is_accepted(photo: Photo, acceptances: list[Decision]) -> bool:
    return any((decision.value or "").startswith(f"{photo.id} ") for decision in acceptances)


def _close_acceptance(
    context: FixContext, photo: Photo, acceptances: list[Decision], outcome: FixOutcome | None
) -> None:
    """Replace `acceptances` with a review dated after the copy. If the fix did not finish, the photo is unreviewed."""
    is_completed = outcome is not None and outcome.status not in ("waiting", "failed")
    with context.db.begin_write() as connection:
        is_completed = is_completed and not get_fix_failure(
            connection, photo.id
        )  # a name conflict has the status `skipped`
        reviews = list_decisions(connection, photo.picture_id, "reviewed")
        record_decisions(
            connection,
            [Decision(photo.picture_id, "reviewed", value=format_timestamp())] * is_completed,
            [*acceptances, *reviews],
        )


def _apply_plan(
    context: FixContext,
    photo: AnalysedPhoto,
    copy: Copy | None,
    plan: Plan,
    request: FixRequest,
    original_stat: os.stat_result,
) -> FixOutcome:
    intact_copy = copy if copy and copy.state == CopyState.WRITTEN else None
    render_result = _render_if_needed(context, photo, plan, request, original_stat)
    with context.db.begin_write() as connection:
        record_attempt(connection, photo.picture_id, render_result)
        if request.level == RequestLevel.PHOTO and request.is_invention_allowed:
            boxes = [correction.box for correction in render_result.corrections if correction.method == PCA_METHOD]
            if approvals := build_approvals(connection, photo, boxes):
                record_decisions(connection, approvals)
        delete_fix_failure(connection, photo.id)
        existing_corrections = (
            list_corrections(connection, intact_copy)
            if intact_copy and intact_copy.picture_hash == photo.picture_hash
            else []
        )
        new_corrections = tuple(
            result.correction
            for result in render_result.results
            if result.correction and result.correction not in existing_corrections and _is_new_correction(result)
        )
        refusals = [
            (result.proposal, result.refusal_reason) for result in render_result.results if not result.correction
        ]
        message = describe_corrections(connection, photo.picture_id, new_corrections, refusals)
    if (
        intact_copy
        and existing_corrections
        and not (
            new_corrections
            or plan.dropped_corrections
            or _is_copy_stale(context, photo, intact_copy, request, render_result)
        )
    ):
        return FixOutcome(photo.path, "unchanged", intact_copy.path, message)
    if render_result.corrections:
        desired_state = DesiredState.RECREATED if request.is_copy_requested else DesiredState.PRESENT
        corrections = _attribute_corrections(render_result, context.run_id)
        new_copy = NewCopy(render_result.data, render_result.converted_to, corrections, original_stat)
        current_copy = reconcile_copy(context, None, photo, desired_state=desired_state, new_copy=new_copy)
        if current_copy and current_copy.state == CopyState.WRITTEN:
            return FixOutcome(photo.path, "fixed", current_copy.path, message, new_corrections)
        is_edited = current_copy and current_copy.state == CopyState.EDITED
        return FixOutcome(photo.path, "skipped", None, COPY_EDITED_MESSAGE if is_edited else "Its copy was deleted.")
    if intact_copy:
        if reconcile_copy(context, None, photo, desired_state=DesiredState.ABSENT):
            return FixOutcome(photo.path, "skipped", None, "Its copy was edited or deleted meanwhile.")
        return FixOutcome(photo.path, "removed", intact_copy.path, message)
    if request.is_copy_requested:
        restore_deletion_record(context, photo, None)
    with context.db.begin_read() as connection:
        min_level = compute_fix_state(connection, photo, None, context.settings.fix).min_level
    is_pending = min_level is not None and (min_level <= RequestLevel.PENDING or min_level == request.level)
    return FixOutcome(photo.path, "nothing" if not refusals else "waiting" if is_pending else "skipped", None, message)


def _attribute_corrections(render_result: RenderResult, run_id: int | None) -> list[Correction]:
    """Return the corrections with their run and creation time. One that the copy already has keeps its own."""
    corrections = []
    for result in render_result.results:
        if correction := result.correction:
            previous = None if _is_new_correction(result) else result.proposal.existing_correction
            origin = (previous.run_id, previous.created_at) if previous else (run_id, format_timestamp())
            corrections.append(replace(correction, run_id=origin[0], created_at=origin[1]))
    return corrections


def _is_new_correction(result: ProposalResult) -> bool:
    """Return whether the method or donor changed. A repeated correction differs at most in its box."""
    existing_correction, correction = result.proposal.existing_correction, result.correction
    assert correction
    return existing_correction is None or (existing_correction.method, existing_correction.donor_picture_hash) != (
        correction.method,
        correction.donor_picture_hash,
    )


def _is_copy_stale(
    context: FixContext, photo: Photo, copy: Copy, request: FixRequest, render_result: RenderResult
) -> bool:
    """Return whether an explicit request must rewrite `copy`, for the original's new tags or a new `output_dir`."""
    has_outdated_path = copy.path != get_moved_copy_path(context, photo.path, copy) and not copy.is_move_pending
    return request.level == RequestLevel.PHOTO and (
        has_outdated_path
        or copy.original_hash != photo.content_hash
        or _parse_sidecar_hash(read_file(copy.path)) != _parse_sidecar_hash(render_result.data)
    )


def _parse_sidecar_hash(data: bytes) -> str | None:
    return verification.provenance.sidecar_hash if (verification := verify_copy(data)) else None


def _render_if_needed(
    context: FixContext, photo: Photo, plan: Plan, request: FixRequest, original_stat: os.stat_result
) -> RenderResult:
    is_rewrite_required = plan.dropped_corrections or plan.rotation or request.level == RequestLevel.PHOTO
    open_proposals = [
        proposal
        for proposal in plan.proposals
        if not (proposal.existing_correction and CORRECTION_KINDS[proposal.kind].IS_REPEATABLE)
    ]
    if not (plan.has_work and (is_rewrite_required or any(proposal.sources for proposal in open_proposals))):
        results = (
            ProposalResult(proposal, proposal.existing_correction, refusal_reason=proposal.skip_reason)
            for proposal in plan.proposals
        )
        return RenderResult(tuple(results), {})
    # Check the destination first, or every scheduled fix would render a read-only library again.
    directory = context.layout.get_copy_directory(photo.path.parent)
    if output_directory.is_offline(context):
        raise output_directory.OutputOfflineError(context.layout.output_directory)
    disk.check_free_space(directory, photo.size_bytes)
    if not disk.is_writable(directory):
        output_directory.ensure_copy_directory(context, directory, photo.path.parent)
        with (
            context.locks.acquire_copies_lock(),
            disk.write_temporary_file(directory, b"", original_stat, context.locks.journal_path),
        ):
            pass
    render_result: RenderResult = context.workers.submit("albumd.corrections.renderer:render_plan", plan).result()
    return render_result


def _record_failure(
    context: FixContext, photo: Photo, message: str, conflicting_path: Path | None = None
) -> FixOutcome:
    with context.db.begin_write() as connection:
        set_fix_failure(connection, photo.id, format_path(message), conflicting_path)
    return FixOutcome(photo.path, "skipped" if conflicting_path else "failed", None, message)


def undo_photo(context: FixContext, photo: Photo) -> FixOutcome:
    """Remove the copy of `photo`. Its row remains as deleted, so that even a pixel change creates no new copy."""
    with context.locks.acquire_photo_lock(photo.path):
        copy = None
        try:
            copy = reconcile_copy(context, None, photo)
            if copy is None or copy.state == CopyState.DELETED:
                return FixOutcome(photo.path, "dismissed")
            if reconcile_copy(context, None, photo, desired_state=DesiredState.ABSENT):
                return FixOutcome(photo.path, "skipped", copy.path, COPY_EDITED_MESSAGE)
            restore_deletion_record(context, photo, copy)
            return FixOutcome(photo.path, "removed", copy.path)
        except PhotoChangedError:
            return FixOutcome(photo.path, "skipped", copy.path if copy else None, ORIGINAL_UNAVAILABLE_MESSAGE)
        except (OSError, AlbumdError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            return FixOutcome(photo.path, "failed", copy.path if copy else None, f"Cannot remove its copy: {reason}")

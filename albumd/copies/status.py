"""Computation of each photo's `fix_status`. It is stored before every commit that may have changed it."""

from typing import Literal, NamedTuple

from albumd.config import FixSettings
from albumd.copies.eligibility import JPEG_TWIN_MESSAGE, find_exclusion, find_jpeg_twin, list_raw_twins
from albumd.corrections.descriptions import describe_corrections
from albumd.corrections.plan import PCA_METHOD, RequestLevel
from albumd.corrections.planner import CorrectionCandidates
from albumd.db.database import Connection
from albumd.db.queries import fix_states
from albumd.db.queries.copies import Copy, CopyState, get_copy_by_original, list_corrections
from albumd.db.queries.decisions import list_decisions
from albumd.db.queries.fix_attempts import get_refusals
from albumd.db.queries.photos import AnalysedPhoto, Photo, list_photos_by_id
from albumd.db.queries.videos import get_video
from albumd.filesystem.paths import format_path

FixStatus = Literal["none", "pending", "fixed", "skipped", "dismissed", "failed"]

COPY_EDITED_MESSAGE = "Its copy was edited by another program, so albumd leaves that alone."
ORIGINAL_CHANGED_MESSAGE = "It changed after its copy was written."
VIDEO_ADDED_MESSAGE = "Its video has come, and may have real eyes to replace the invented ones."
DISMISSAL_MESSAGES = {
    "undone": "Undone. `albumd fix PHOTO` makes a copy again.",
    "deleted": "Its copy was deleted. `albumd fix PHOTO` makes it again.",
}


class FixState(NamedTuple):
    """A photo's fix status, with its explanation."""

    status: FixStatus
    message: str | None = None
    min_level: RequestLevel | None = None
    """The lowest request level at which a bulk fix processes the photo."""


def refresh_stale_fix_states(connection: Connection) -> None:
    """Recompute and store the fix states that triggers have invalidated."""
    if not (file_ids := fix_states.pop_stale_file_ids(connection)):
        return
    # Use the stored settings, so that a daemon with an outdated configuration computes the same states as a command.
    stored_settings = fix_states.get_stored_fix_settings(connection)
    settings = FixSettings.model_construct(
        red_eye=stored_settings.is_red_eye_enabled, closed_eyes=stored_settings.closed_eyes_mode
    )
    fix_states.delete_fix_states(connection, file_ids)
    records = []
    for photo in list_photos_by_id(connection, file_ids):
        copy = get_copy_by_original(connection, photo.path)
        state = compute_fix_state(connection, photo, copy, settings)
        if state.status != "none":
            record = fix_states.FixStateRecord(
                file_id=photo.id,
                fix_status=state.status,
                fix_note=state.message and format_path(state.message),
                fixed_path=format_path(copy.path) if copy and copy.state != CopyState.DELETED else None,
                min_request_level=state.min_level,
            )
            records.append(record)
    fix_states.insert_fix_states(connection, records)


def compute_fix_state(connection: Connection, photo: Photo, copy: Copy | None, settings: FixSettings) -> FixState:
    """Return the fix state of `photo`, whose copy is `copy`."""
    state = _compute_base_state(connection, photo, copy, settings)
    # Exclusions do not apply to a fix that follows from a user's decision.
    if state.min_level in (None, RequestLevel.DECISION) or not (exclusion := find_exclusion(connection, photo)):
        return state
    min_level = (
        max(state.min_level, exclusion.min_level)
        if state.min_level and exclusion.min_level < RequestLevel.PHOTO
        else None
    )
    if state.status == "fixed" or (min_level and state.message):
        return state._replace(min_level=min_level)
    return FixState(state.status if min_level else "skipped", exclusion.reason, min_level)


def _compute_base_state(connection: Connection, photo: Photo, copy: Copy | None, settings: FixSettings) -> FixState:
    """Return the fix state before bulk-fix exclusions. The first matching rule applies."""
    copy_state = copy.state if copy else CopyState.NONE
    decision_values = {
        decision.kind: decision.value for decision in list_decisions(connection, photo.picture_id) if photo.picture_id
    }
    is_outdated = copy is not None and _is_copy_outdated(connection, photo, copy)
    if copy_state == CopyState.EDITED:
        return FixState(
            "dismissed" if decision_values.get("no_copy") == "undone" else "skipped" if is_outdated else "fixed",
            COPY_EDITED_MESSAGE,
        )
    if photo.picture_id is None:
        return FixState("fixed" if copy_state == CopyState.WRITTEN else "none")
    if "accepted" in decision_values:
        return FixState("pending", "You accepted it, and its copy is on its way.", RequestLevel.DECISION)
    if copy_state == CopyState.WRITTEN and is_outdated:
        return _get_failure_state(connection, photo) or FixState(
            "pending", ORIGINAL_CHANGED_MESSAGE, RequestLevel.DECISION
        )
    if (
        copy
        and copy_state == CopyState.WRITTEN
        and "reviewed" not in decision_values
        and _has_new_video_source(connection, photo, copy, settings)
    ):
        return _get_failure_state(connection, photo) or FixState("pending", VIDEO_ADDED_MESSAGE, RequestLevel.SCHEDULE)
    if copy_state == CopyState.WRITTEN:
        remaining_state = _compute_remaining_state(connection, photo, copy, settings)
        return FixState(
            "fixed", remaining_state and remaining_state.message, remaining_state and remaining_state.min_level
        )
    if "no_copy" in decision_values:
        return FixState("dismissed", DISMISSAL_MESSAGES.get(decision_values["no_copy"] or ""))
    if not _has_findings(connection, photo, settings, has_click="click" in decision_values):
        return FixState("none")
    if copy_state == CopyState.DELETED:
        return FixState("dismissed", DISMISSAL_MESSAGES["deleted"])
    if find_jpeg_twin(connection, photo):
        return FixState("skipped", JPEG_TWIN_MESSAGE)
    if failure := _get_failure_state(connection, photo):
        return failure
    for twin in list_raw_twins(connection, photo):
        if (twin_copy := get_copy_by_original(connection, twin.path)) and twin_copy.state == CopyState.WRITTEN:
            message = f"Its twin has a copy, {twin_copy.path.name}. A request replaces that."
            return FixState("pending", message, RequestLevel.PENDING)
    return _compute_remaining_state(connection, photo, None, settings) or FixState(
        "pending", None, RequestLevel.SCHEDULE
    )


def _is_copy_outdated(connection: Connection, photo: Photo, copy: Copy) -> bool:
    has_new_pixels = not copy.is_unverified and photo.picture_hash not in (None, copy.picture_hash)
    return has_new_pixels or any(correction.is_overruled for correction in list_corrections(connection, copy))


def _has_new_video_source(connection: Connection, photo: AnalysedPhoto, copy: Copy, settings: FixSettings) -> bool:
    if not get_video(connection, photo.id) or all(
        correction.method != PCA_METHOD for correction in list_corrections(connection, copy)
    ):
        return False
    candidates = CorrectionCandidates.from_photo(connection, photo, copy, settings)
    return any(map(candidates.list_new_video_sources, candidates.proposals))


def _has_findings(connection: Connection, photo: AnalysedPhoto, settings: FixSettings, *, has_click: bool) -> bool:
    counts = fix_states.get_finding_counts(connection, photo.picture_id)
    has_blink = counts.blink_count and settings.closed_eyes != "off"
    return bool(has_blink or (counts.red_count and (settings.red_eye or has_click)))


def _get_failure_state(connection: Connection, photo: Photo) -> FixState | None:
    if not (failure := fix_states.get_fix_failure(connection, photo.id)):
        return None
    if failure.is_name_conflict:
        return FixState("skipped", failure.message)
    return FixState("failed", failure.message, RequestLevel.SCHEDULE)


def _compute_remaining_state(
    connection: Connection, photo: AnalysedPhoto, copy: Copy | None, settings: FixSettings
) -> FixState | None:
    """Return the state of the uncorrected findings. None until an attempt leaves one, so scans need no donor search."""
    if get_refusals(connection, photo.picture_id) is None:
        return None
    candidates = CorrectionCandidates.from_photo(connection, photo, copy, settings)
    remaining_proposals = [proposal for proposal in candidates.proposals if not proposal.existing_correction]
    levels = [
        source.min_level for proposal in remaining_proposals for source in candidates.list_untried_sources(proposal)
    ]
    levels += [RequestLevel.SCHEDULE] * any(proposal.is_donor_offline for proposal in remaining_proposals)
    min_level = min((level for level in levels if level < RequestLevel.PHOTO), default=None)
    scheduled_proposals = [
        proposal
        for proposal in remaining_proposals
        if any(source.min_level <= RequestLevel.SCHEDULE for source in candidates.list_untried_sources(proposal))
    ]
    reasons = [
        (proposal, candidates.get_skip_reason(proposal))
        for proposal in remaining_proposals
        if proposal not in scheduled_proposals
    ]
    message = describe_corrections(connection, photo.picture_id, (), reasons)
    return FixState("skipped" if min_level in (None, RequestLevel.INVENT) else "pending", message, min_level)

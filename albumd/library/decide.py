"""The user's overrides. A decision changes only what it names, and only a red-eye click requests a first copy."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from albumd.copies.lifecycle import mark_overruled_corrections
from albumd.copies.report import FixReport
from albumd.corrections.plan import FixRequest, PhotoFile, RequestLevel
from albumd.corrections.planner import CorrectionCandidates, collect_proposals, record_attempt
from albumd.db.database import Connection
from albumd.db.queries.copies import CopyState, get_copy_by_original
from albumd.db.queries.decision_targets import get_face_location, get_pupil_location
from albumd.db.queries.decisions import Decision, list_decisions, record_decisions
from albumd.db.queries.photos import AnalysedPhoto, get_photo_by_path, list_photos_by_picture
from albumd.db.queries.versions import get_shot_versions
from albumd.errors import AlbumdError
from albumd.findings import Box, Point, RedEye
from albumd.library.fix import resolve_fix_targets, resolve_original_path, run_fix
from albumd.library.session import Library

EyeMark = Literal["open", "closed", "down", "unknown", "auto"]


def apply_decisions(
    library: Library,
    picture_id: int,
    to_add: Sequence[Decision] = (),
    to_remove: Sequence[Decision] = (),
    *,
    is_invention_allowed: bool = False,
    photo_to_fix: Path | None = None,
    level: RequestLevel = RequestLevel.DECISION,
    extra_points: Sequence[Point] = (),
    is_addition_allowed: bool = True,
) -> FixReport:
    """Record decisions, and update the copies of the picture's shot at the points that they name.

    Args:
        library: The open library.
        picture_id: The picture that the decisions concern.
        to_add: Decisions to record.
        to_remove: Decisions to revoke.
        is_invention_allowed: Whether eyes may be invented.
        photo_to_fix: A photo that gets a copy even if it has none.
        level: Which other corrections `photo_to_fix` gets.
        extra_points: Further points to correct in `photo_to_fix`.
        is_addition_allowed: If False, existing copies only lose corrections, and a new one is left pending.
    """
    with library.db.begin_write() as connection:
        all_decisions = record_decisions(connection, to_add, to_remove)
        decisions_by_version = {
            version_id: [decision for decision in all_decisions if decision.picture_id == version_id]
            for version_id in (picture_id, *get_shot_versions(connection, picture_id))
        }
        paths_by_version = {
            version_id: _overrule_copies(library, connection, version_id, decisions)
            for version_id, decisions in decisions_by_version.items()
        }
    report = FixReport()
    for version_id, decisions in decisions_by_version.items():
        points = tuple((x, y) for _, _, x, y, _, _ in decisions if x is not None and y is not None)
        if photo_to_fix and version_id == picture_id:
            request = FixRequest(level, (*points, *extra_points), is_invention_allowed, is_copy_requested=True)
            report += run_fix(library, [photo_to_fix], request)
        other_paths = [path for path in paths_by_version[version_id] if points and path != photo_to_fix]
        request = FixRequest(RequestLevel.DECISION, points if is_addition_allowed else (), is_invention_allowed)
        update_report = run_fix(library, other_paths, request)
        outcomes = tuple(outcome for outcome in update_report.outcomes if outcome.status != "unchanged")
        report += FixReport(outcomes, update_report.abort_reason)
    return report


def mark_face(library: Library, face_id: int, state: EyeMark, *, is_addition_allowed: bool = True) -> FixReport:
    """Override the eye state of a face, or remove the override if `state` is `auto`.

    If `is_addition_allowed` is False, no eyes are opened in a copy yet.
    """
    with library.db.begin_read() as connection:
        if (face := get_face_location(connection, face_id)) is None:
            raise AlbumdError(f"There is no face {face_id}. `albumd show PHOTO` gives the ids of a photo's faces.")
        decisions = list_decisions(connection, face.picture_id, "mark", "declined", "eyes_from")
    x, y, width, height = face.box
    inner_box = Box(x + width / 4, y + height / 4, width / 2, height / 2)
    is_closed = state == "closed"
    # Chosen eyes also apply to a face that looks down, so any other verdict revokes them.
    revoked_kinds = ("mark", "declined" if is_closed else "eyes_from")
    return apply_decisions(
        library,
        face.picture_id,
        [] if state == "auto" else [Decision(face.picture_id, "mark", *inner_box.centre, value=state)],
        [decision for decision in decisions if decision.is_inside(inner_box) and decision.kind in revoked_kinds],
        is_invention_allowed=is_closed,
        is_addition_allowed=is_addition_allowed,
    )


def reject_red_eye(library: Library, red_eye_id: int) -> FixReport:
    """Record that the row `red_eye_id` of the view `red_eyes` is not a red eye."""
    with library.db.begin_read() as connection:
        if (pupil := get_pupil_location(connection, red_eye_id)) is None:
            raise AlbumdError(f"There is no red eye {red_eye_id}.")
    rejection = Decision(pupil.picture_id, "not_red", pupil.x, pupil.y, pupil.r)
    return apply_decisions(library, pupil.picture_id, [rejection])


def restore_red_eyes(library: Library, path: Path) -> FixReport:
    """Revoke every red-eye rejection in the photo at `path`."""
    with library.db.begin_read() as connection:
        photo = get_photo_by_path(connection, resolve_original_path(library, path))
        if photo is None or photo.picture_id is None:
            raise AlbumdError(f"{path} is not an analysed photo.")
        rejections = list_decisions(connection, photo.picture_id, "not_red")
    return apply_decisions(library, photo.picture_id, to_remove=rejections)


def add_red_eye(
    library: Library,
    path: Path,
    x: float,
    y: float,
    max_distance_px: float | None = None,
    *,
    is_red_eye_only: bool = False,
) -> FixReport:
    """Add the red pupil at `x`, `y`, or with its edge within `max_distance_px`, and fix the photo's red eyes.

    Unless `is_red_eye_only`, the photo also gets every correction that a scheduled fix would make.

    Raises:
        AlbumdError: There is no red pupil at that point. Nothing is changed.
    """
    [photo] = resolve_fix_targets(library, [path])
    pupil = _locate_pupil(library, photo, path, x, y, max_distance_px)
    score_text = repr(float(pupil.score))
    click = Decision(photo.picture_id, "click", float(pupil.x), float(pupil.y), float(pupil.r), score_text)
    with library.db.begin_write() as connection:
        decisions = list_decisions(connection, photo.picture_id, "click", "not_red")
        _narrow_dismissal(library, connection, photo)
        proposals = collect_proposals(connection, photo, library.settings.fix)
    return apply_decisions(
        library,
        photo.picture_id,
        [click],
        [decision for decision in decisions if _is_overlapping(decision, pupil)],
        photo_to_fix=photo.path,
        level=RequestLevel.DECISION if is_red_eye_only else RequestLevel.SCHEDULE,
        extra_points=[proposal.box.centre for proposal in proposals if proposal.kind == "red_eye"],
    )


def _overrule_copies(
    library: Library, connection: Connection, picture_id: int, decisions: list[Decision]
) -> list[Path]:
    """Flag the corrections that `decisions` overrule, and return the picture's files that have a copy."""
    photos = list_photos_by_picture(connection, [picture_id])
    copies = [copy for photo in photos if (copy := get_copy_by_original(connection, photo.path))]
    if copies:  # includes deleted copies, which the user may restore
        candidates = CorrectionCandidates.from_photo(
            connection, photos[0], None, library.settings.fix, is_best_take=True
        )
        for copy in copies:
            mark_overruled_corrections(connection, copy, decisions, candidates)
        record_attempt(connection, picture_id)  # makes any update that cannot run now pending
    return [copy.original_path for copy in copies if copy.original_path]


def _locate_pupil(
    library: Library, photo: AnalysedPhoto, path: Path, x: float, y: float, max_distance_px: float | None
) -> RedEye:
    """Find the red pupil in `photo` near `x`, `y`, which are coordinates in the file at `path`."""
    with library.db.begin_read() as connection:
        clicked_photo = get_photo_by_path(connection, resolve_original_path(library, path))
    if isinstance(clicked_photo, AnalysedPhoto):  # a RAW is often slightly larger than its JPEG twin
        x, y = x * photo.width / clicked_photo.width, y * photo.height / clicked_photo.height
    if not (0 <= x < photo.width and 0 <= y < photo.height):
        raise AlbumdError(f"{x:g},{y:g} is outside the photo, which is {photo.width} by {photo.height} pixels.")
    file = PhotoFile.from_photo(photo)
    try:
        pupil: RedEye | None = library.workers.submit(
            "albumd.corrections.renderer:find_clicked_pupil", file, x, y
        ).result()
    except OSError as error:
        raise AlbumdError(f"Cannot read {photo.path}: {error.strerror}.") from error
    if pupil and (max_distance_px is None or math.dist((pupil.x, pupil.y), (x, y)) - pupil.r <= max_distance_px):
        return pupil
    raise AlbumdError(f"There is no red pupil near {x:g},{y:g}. Nothing was changed.")


def _is_overlapping(decision: Decision, pupil: RedEye) -> bool:
    assert decision.x is not None and decision.y is not None and decision.r is not None
    return max(abs(decision.x - pupil.x), abs(decision.y - pupil.y)) <= decision.r + pupil.r


def _narrow_dismissal(library: Library, connection: Connection, photo: AnalysedPhoto) -> None:
    """Replace a dismissal of the whole copy with one for each correction other than red eyes.

    A click requests a copy, but must not enable the corrections that the user declined.
    """
    dismissals = list_decisions(connection, photo.picture_id, "no_copy")
    copy = get_copy_by_original(connection, photo.path)
    if dismissals or (copy and copy.state == CopyState.DELETED):
        proposals = collect_proposals(connection, photo, library.settings.fix)
        points = [proposal.box.centre for proposal in proposals if proposal.kind != "red_eye"]
        record_decisions(connection, [Decision(photo.picture_id, "declined", *point) for point in points], dismissals)

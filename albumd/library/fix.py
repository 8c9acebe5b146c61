"""Requests for corrected copies."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from albumd.copies.batch import FixProgressCallback, fix_batch
from albumd.copies.eligibility import find_jpeg_twin
from albumd.copies.fix import BEST_TAKE_REQUEST, EXPLICIT_REQUEST
from albumd.copies.report import FixReport
from albumd.corrections.closed_eyes import propose as closed_eyes
from albumd.corrections.plan import PCA_METHOD, Donor, FixRequest, Plan, RequestLevel
from albumd.corrections.planner import CorrectionCandidates, plan_corrections
from albumd.db.queries.copies import get_copy_by_original, get_copy_by_path
from albumd.db.queries.decisions import list_decisions, record_decisions
from albumd.db.queries.photos import AnalysedPhoto, Photo, get_photo, get_photo_by_path, is_ready, list_burst_photos
from albumd.db.queries.selections import get_jpeg_twin_path, list_pending_photos
from albumd.db.queries.watch_roots import has_indexed_files
from albumd.errors import AlbumdError, OfflineError
from albumd.filesystem.fingerprints import is_unchanged_since_indexing
from albumd.filesystem.paths import resolve_path
from albumd.filesystem.timeouts import stat_path
from albumd.indexer.retakes import check_pending_bursts
from albumd.library.coverage import find_index_gap, record_photo_roots
from albumd.library.history import INTERRUPTED_NOTE, record_run
from albumd.library.scan import index_photos
from albumd.library.session import Library


@dataclass(frozen=True)
class FixEstimate:
    """An upper bound on the work of a fix. Only rendering shows which corrections are refused."""

    red_eye_photo_count: int = 0
    """Photos with red eyes, of which few are refused."""
    closed_eye_photo_count: int = 0
    """The remaining photos."""
    borrowed_face_count: int = 0
    """Faces that have a donor."""
    invented_face_count: int = 0
    """Faces that may get invented eyes, since they have no donor or it may be refused."""
    size_bytes: int = 0
    """The total size, assuming that each copy is as large as its original."""
    inventable_photo_count: int = 0
    """Photos with a face that gets invented eyes only with `--invent`."""
    index_gap: str | None = None
    """Why no eyes would be invented. See `FixRequest.index_gap`."""

    @property
    def photo_count(self) -> int:
        """The number of photos that may get a copy."""
        return self.red_eye_photo_count + self.closed_eye_photo_count


def fix_pending_photos(
    library: Library,
    directory: Path | None = None,
    *,
    is_scheduled: bool = False,
    is_invention_allowed: bool | None = None,
    progress_callback: FixProgressCallback | None = None,
    stop_event: threading.Event | None = None,
) -> FixReport:
    """Write a copy of each pending photo in `directory`, or in the library. A scheduled fix may skip the backlog.

    If `is_invention_allowed` is None, eyes are invented only for a face that is marked closed or whose video shows a
    blink. True extends that to every confident blink, and False invents none.
    """
    level = RequestLevel.SCHEDULE if is_scheduled else _get_bulk_level(is_invention_allowed)
    # Until its burst is checked, a retake looks like a keeper.
    check_pending_bursts(library.db, library.workers, [resolve_path(directory)] if directory else None)
    photos = _list_pending_photos(library, directory, level)
    if reindex_changed_photos(library, photos):
        photos = _list_pending_photos(library, directory, level)
    record_photo_roots(library)
    request = _build_bulk_request(library, level, is_invention_allowed)
    report = run_fix(library, [photo.path for photo in photos], request, progress_callback, stop_event)
    if is_scheduled or is_invention_allowed is False:
        return report
    inventable_photos = _list_pending_photos(library, directory, RequestLevel.INVENT, min_level=RequestLevel.INVENT)
    return replace(report, inventable_photo_count=len(inventable_photos), index_gap=request.index_gap)


def estimate_pending_fixes(
    library: Library, directory: Path | None = None, *, is_invention_allowed: bool | None = None
) -> FixEstimate:
    """Return an upper bound for `fix_pending_photos` with the same `directory` and `is_invention_allowed`."""
    request = _build_bulk_request(library, _get_bulk_level(is_invention_allowed), is_invention_allowed)
    red_count = closed_count = borrowed_count = invented_count = size_bytes = inventable_count = 0
    for photo in _list_pending_photos(library, directory, RequestLevel.INVENT):
        with library.db.begin_read() as connection:
            copy = get_copy_by_original(connection, photo.path)
            candidates = CorrectionCandidates.from_photo(connection, photo, copy, library.settings.fix)
        inventable_count += request.is_invention_allowed and candidates.is_invent_option_required()
        plan = candidates.build_plan(request)
        proposals = [proposal for proposal in plan.proposals if proposal.sources and not proposal.existing_correction]
        if proposals or (plan.dropped_corrections and plan.has_work):
            has_red_eye = any(proposal.kind == "red_eye" for proposal in proposals) or bool(plan.dropped_corrections)
            red_count += has_red_eye
            closed_count += not has_red_eye
            size_bytes += photo.size_bytes
        for proposal in proposals:
            if proposal.kind != "red_eye":
                methods = {source.method for source in proposal.sources}
                borrowed_count += methods != {PCA_METHOD}
                invented_count += PCA_METHOD in methods
    return FixEstimate(
        red_count, closed_count, borrowed_count, invented_count, size_bytes, inventable_count, request.index_gap
    )


def fix_photos(
    library: Library,
    paths: Sequence[Path],
    *,
    is_invention_allowed: bool = True,
    is_best_take: bool = False,
    progress_callback: FixProgressCallback | None = None,
) -> FixReport:
    """Fix the photos at `paths`, even after an undo. Nothing is written if one is missing or is not a photo."""
    photos = resolve_fix_targets(library, paths)
    with library.db.begin_write() as connection:
        dismissals = [
            decision
            for photo in photos
            for decision in list_decisions(connection, photo.picture_id, "no_copy", "declined")
            if is_invention_allowed or decision.value != PCA_METHOD
        ]
        record_decisions(connection, to_remove=dismissals)
    request = replace(EXPLICIT_REQUEST, is_invention_allowed=is_invention_allowed, is_best_take=is_best_take)
    return run_fix(library, list(dict.fromkeys(photo.path for photo in photos)), request, progress_callback)


def refresh_photo(library: Library, photo_id: int) -> Photo:
    """Reindex the photo's file, copy and donors, and return the photo. Raise if it is offline or missing."""
    with library.db.begin_read() as connection:
        photo = get_photo(connection, photo_id)
    if photo and photo.offline_reason is None:
        reindex_changed_photos(library, [photo])
        index_photos(library, [photo.path])
        reindex_changed_photos(library, _list_donor_photos(library, photo_id))
    with library.db.begin_read() as connection:
        if (photo := get_photo(connection, photo_id)) is None:
            raise AlbumdError("This photo has been moved or deleted.")
    if photo.offline_reason:
        raise OfflineError(f"{photo.path.name} is offline ({photo.offline_reason}).")
    return photo


def build_preview_plan(library: Library, photo: AnalysedPhoto, *, is_best_take: bool = False) -> Plan:
    """Return the plan that `fix PHOTO` would write, for `render_plan` to preview and `accept_photo` to match by id."""
    request = BEST_TAKE_REQUEST if is_best_take else EXPLICIT_REQUEST
    with library.db.begin_read() as connection:
        return plan_corrections(connection, photo, library.settings.fix, request)


def run_fix(
    library: Library,
    paths: Sequence[Path],
    request: FixRequest,
    progress_callback: FixProgressCallback | None = None,
    stop_event: threading.Event | None = None,
) -> FixReport:
    """Apply `request` to the originals at `paths`, and reindex any that has changed."""
    if not paths and request.level == RequestLevel.DECISION:
        return FixReport()
    with record_run(library, "fix", is_scheduled=request.level == RequestLevel.SCHEDULE) as run:
        run.is_retained_if_empty = request.level != RequestLevel.DECISION
        context = replace(library.create_fix_context(), run_id=run.id)
        report = fix_batch(
            context, paths, request, lambda path: index_photos(library, [path]), progress_callback, stop_event
        )
        run.note = INTERRUPTED_NOTE if stop_event and stop_event.is_set() else report.abort_reason
    return report


def resolve_original_path(library: Library, path: Path) -> Path:
    """Return the real path of `path`, or that of its original if it is a copy."""
    real_path = Path(os.fsdecode(resolve_path(path)))
    with library.db.begin_read() as connection:
        copy = get_copy_by_path(connection, real_path)
    return copy.original_path if copy and copy.original_path and copy.original_path.exists() else real_path


def resolve_fix_targets(library: Library, paths: Sequence[Path]) -> list[AnalysedPhoto]:
    """Reindex `paths`, and return the photo to correct for each: the file itself, its original or its JPEG twin."""
    for path in paths:
        if os.path.isdir(path):
            raise AlbumdError(f"{path} is a folder. To fix its photos, run: albumd fix --pending FOLDER")
        if not os.path.exists(path):
            raise AlbumdError(f"There is no file {path}.")
    original_paths = [resolve_original_path(library, path) for path in paths]
    with library.db.begin_read() as connection:
        indexed_photos = [photo for path in original_paths if (photo := get_photo_by_path(connection, path))]
    reindex_changed_photos(library, indexed_photos)
    index_photos(library, original_paths)
    with library.db.begin_read() as connection:
        twin_paths = [twin_path for path in original_paths if (twin_path := get_jpeg_twin_path(connection, path))]
    if twin_paths:  # they may not be indexed yet
        index_photos(library, twin_paths)
    return [_get_fix_target(library, resolve_original_path(library, path)) for path in original_paths]


def check_path_indexed(library: Library, path: Path) -> None:
    """Raise AlbumdError unless a photo at or below `path` is indexed."""
    with library.db.begin_read() as connection:
        if not has_indexed_files(connection, path):
            raise AlbumdError(f"No photo in {path} is indexed. First run: albumd scan FOLDER")


def reindex_changed_photos(library: Library, photos: Sequence[Photo]) -> bool:
    """Reindex the changed or missing files among `photos` and their bursts, and return whether there were any."""
    with library.db.begin_read() as connection:
        related_photos = {*photos, *list_burst_photos(connection, photos)}
    if changed_paths := [photo.path for photo in related_photos if is_ready(photo) and _has_changed(photo)]:
        index_photos(library, changed_paths)
    return bool(changed_paths)


def _has_changed(photo: Photo) -> bool:
    try:
        return photo.is_sync_pending or not is_unchanged_since_indexing(
            stat_path(photo.path), photo.size_bytes, photo.mtime_ns
        )
    except OSError:
        return True


def _get_bulk_level(is_invention_allowed: bool | None) -> RequestLevel:
    return RequestLevel.INVENT if is_invention_allowed else RequestLevel.PENDING


def _build_bulk_request(library: Library, level: RequestLevel, is_invention_allowed: bool | None) -> FixRequest:
    return FixRequest(level, is_invention_allowed=is_invention_allowed is not False, index_gap=find_index_gap(library))


def _list_donor_photos(library: Library, photo_id: int) -> list[Photo]:
    """Return the photo's eye donors, including those outside its burst."""
    with library.db.begin_read() as connection:
        photo = get_photo(connection, photo_id)
        proposals = closed_eyes.propose_corrections(connection, photo, library.settings.fix) if is_ready(photo) else []
        donors = [source.donor or source.detail for proposal in proposals for source in proposal.sources]
        paths = {donor.file.path for donor in donors if isinstance(donor, Donor)}
        return [donor_photo for path in paths if (donor_photo := get_photo_by_path(connection, path))]


def _get_fix_target(library: Library, path: Path) -> AnalysedPhoto:
    with library.db.begin_read() as connection:
        if (photo := get_photo_by_path(connection, path)) is None:
            raise AlbumdError(f"{path} is not a photo that albumd indexes.")
        photo = find_jpeg_twin(connection, photo) or photo
    if not is_ready(photo):
        raise AlbumdError(f"Cannot fix {photo.path}: {photo.error or photo.offline_reason or 'it is still changing'}")
    return photo


def _list_pending_photos(
    library: Library, directory: Path | None, max_level: RequestLevel, min_level: RequestLevel = RequestLevel.DECISION
) -> list[AnalysedPhoto]:
    if directory is not None:
        if not os.path.exists(directory):
            raise AlbumdError(f"There is no folder {directory}.")
        directory = resolve_original_path(library, directory)
        check_path_indexed(library, directory)
    has_backlog = max_level != RequestLevel.SCHEDULE or library.settings.fix.backlog
    with library.db.begin_read() as connection:
        photos = list_pending_photos(connection, min_level, max_level, directory, is_backlog_included=has_backlog)
    return list(filter(is_ready, photos))

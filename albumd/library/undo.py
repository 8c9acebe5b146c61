"""Removal of copies, or of only the invented eyes in them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from albumd.copies.eligibility import find_jpeg_twin
from albumd.copies.fix import ORIGINAL_UNAVAILABLE_MESSAGE, undo_photo
from albumd.copies.report import FixOutcome, FixReport
from albumd.corrections.plan import PCA_METHOD
from albumd.corrections.planner import map_corrections_to_photo
from albumd.db.queries.copies import CopyState, get_copy_by_original
from albumd.db.queries.decisions import Decision, list_decisions, record_decisions
from albumd.db.queries.photos import AnalysedPhoto, Photo, get_photo_by_path, is_ready
from albumd.db.queries.selections import list_adopted_copy_paths, list_subtree_copies, list_undoable_photos
from albumd.errors import AlbumdError
from albumd.filesystem.timeouts import IoTimeoutError, is_present
from albumd.library.decide import apply_decisions
from albumd.library.fix import check_path_indexed, resolve_original_path
from albumd.library.scan import index_photos
from albumd.library.session import Library

ORPHANED_COPY_MESSAGE = "Its original has gone, so it is your photo now."
OFFLINE_MESSAGE = "It is offline. Its copy follows later."


def undo_fixes(
    library: Library, paths: Sequence[Path], *, is_invented_only: bool = False, is_twin_included: bool = True
) -> FixReport:
    """Remove the copies of the photos and directories in `paths`, and write no others until a photo is fixed by name.

    If `is_invented_only`, remove only the invented eyes. If `is_twin_included`, a RAW or HEIC also selects its JPEG.
    """
    real_paths = [resolve_original_path(library, path) for path in paths]
    original_paths: dict[Path, None] = {}
    for path, real_path in zip(paths, real_paths, strict=True):
        original_paths |= dict.fromkeys(_list_original_paths(library, path, real_path, is_twin_included))
    # Another photo, to which the copy does not belong, may have replaced an original since the last scan.
    index_photos(library, list(original_paths))
    adopted_paths = _list_adopted_paths(library, real_paths)
    with library.db.begin_read() as connection:
        photos = {path: get_photo_by_path(connection, path) for path in original_paths if path not in adopted_paths}
    if is_invented_only:
        return _remove_invented_eyes(library, [photo for photo in photos.values() if isinstance(photo, AnalysedPhoto)])
    adopted_outcomes = tuple(FixOutcome(path, "kept", None, ORPHANED_COPY_MESSAGE) for path in adopted_paths)
    return _remove_copies(library, photos) + FixReport(adopted_outcomes)


def _remove_copies(library: Library, photos: dict[Path, Photo | None]) -> FixReport:
    with library.db.begin_write() as connection:
        to_add, to_remove = [], []
        for picture_id in {photo.picture_id for photo in photos.values() if photo and photo.picture_id}:
            to_add.append(Decision(picture_id, "no_copy", value="undone"))
            to_remove += list_decisions(connection, picture_id, "no_copy", "accepted")
        record_decisions(connection, to_add, to_remove)
    context, outcomes = library.create_fix_context(), []
    for path, photo in photos.items():
        with library.db.begin_read() as connection:
            copy = get_copy_by_original(connection, path)
        if is_ready(photo):
            outcomes.append(undo_photo(context, photo))
        elif copy and copy.state != CopyState.DELETED:
            outcomes.append(FixOutcome(path, "skipped", copy.path, ORIGINAL_UNAVAILABLE_MESSAGE))
        elif photo and photo.picture_id:
            outcomes.append(FixOutcome(path, "dismissed"))
        elif os.path.lexists(path):
            outcomes.append(FixOutcome(path, "skipped", None, "It is not a readable photo, and has no copy."))
    return FixReport(tuple(outcomes))


def _remove_invented_eyes(library: Library, photos: list[AnalysedPhoto]) -> FixReport:
    report, applied_decisions = FixReport(), set[Decision]()
    for photo in photos:
        with library.db.begin_read() as connection:
            copy = get_copy_by_original(connection, photo.path)
            if copy is None or copy.state == CopyState.DELETED:
                continue
            corrections = map_corrections_to_photo(connection, copy, photo).values()
        points = [correction.box.centre for correction in corrections if correction.method == PCA_METHOD]
        decisions = [Decision(photo.picture_id, "declined", *point, value=PCA_METHOD) for point in points]
        if not applied_decisions.issuperset(decisions):  # one decision applies to every duplicate
            report += apply_decisions(library, photo.picture_id, decisions)
        applied_decisions.update(decisions)
        if decisions and not is_ready(photo):
            report += FixReport((FixOutcome(photo.path, "waiting", copy.path, OFFLINE_MESSAGE),))
    return report


def _list_original_paths(library: Library, display_path: Path, path: Path, is_twin_included: bool) -> list[Path]:
    """Return the originals that `path` selects.

    A directory selects its photos that have a copy or a finding, and the originals of the copies in it.
    """
    with library.db.begin_read() as connection:
        if photo := get_photo_by_path(connection, path):
            twin = find_jpeg_twin(connection, photo) if is_twin_included else None
            return [photo.path, twin.path] if twin else [photo.path]
        if os.path.isfile(path):
            return [path]
        if not os.path.isdir(path):
            raise AlbumdError(f"There is no photo or folder {display_path}.")
        if not list_subtree_copies(connection, path, is_active_only=False):
            check_path_indexed(library, path)
        photos, copies = (
            list_undoable_photos(connection, path),
            list_subtree_copies(connection, path, is_active_only=True),
        )
    return [photo.path for photo in photos] + [copy.original_path for copy in copies if copy.original_path]


def _list_adopted_paths(library: Library, paths: Sequence[Path]) -> list[Path]:
    """Return the copies in `paths`, or in their part of the output directory, that have become the user's photos."""
    layout, adopted_paths = library.create_fix_context().layout, set()
    with library.db.begin_read() as connection:
        for path in paths:
            for root in {path, layout.get_copy_directory(path)} if path.is_dir() else {path}:
                adopted_paths |= list_adopted_copy_paths(connection, root)
    existing_paths = []
    for path in sorted(adopted_paths):
        with suppress(IoTimeoutError):
            existing_paths += [path] * is_present(path)
    return existing_paths

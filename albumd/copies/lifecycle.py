"""Execution of the transitions in `transitions`. No other code writes, moves or removes a copy, or changes its row."""

import errno
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from albumd.copies import backups, disk, output_directory, ownership
from albumd.copies.context import FixContext
from albumd.copies.inspection import (
    InspectedFile,
    inspect_file,
    is_reimported,
    locate_copy_file,
    read_deletion_time,
    stat_unchanged_original,
)
from albumd.copies.naming import build_copy_name, list_copy_names
from albumd.copies.transitions import CopyFileStatus, DesiredState, OriginalStatus, Transition, select_transition
from albumd.corrections.planner import CorrectionCandidates, map_corrections_to_photo
from albumd.db.database import Connection
from albumd.db.queries.copies import (
    Copy,
    CopyState,
    Correction,
    delete_copy,
    get_copy,
    get_copy_by_original,
    get_copy_by_path,
    insert_copy,
    is_duplicate_copy_deleted,
    list_copies_by_hash,
    list_corrections,
    set_overruled,
    update_copy,
)
from albumd.db.queries.decisions import Decision, find_picture_by_keys, list_decisions, record_decisions
from albumd.db.queries.photos import AnalysedPhoto, Photo, is_ready
from albumd.db.serialisation import compute_content_hash, format_timestamp
from albumd.errors import AlbumdError
from albumd.filesystem.fingerprints import get_fingerprint, get_inode
from albumd.filesystem.timeouts import IoTimeoutError, is_present, read_file, stat_path
from albumd.findings import Box
from albumd.imaging.formats import get_writable_format
from albumd.indexer.rotation import restore_orientation

log = logging.getLogger(__name__)

# A directory is deleted file by file, so a copy and its original that vanish within this time were deleted together.
JOINT_DELETION_WINDOW_SECONDS = 120


class NameConflictError(AlbumdError):
    """A file that albumd must not replace occupies a copy's `path`."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"Another file is named {path.name}, and albumd leaves it alone. Move or rename it.")
        self.path = path


@dataclass(frozen=True)
class NewCopy:
    """The content and corrections of a copy that is about to be written."""

    data: bytes
    converted_to: str | None
    corrections: Sequence[Correction]
    original_stat: os.stat_result
    """The original's stat result from before it was read."""
    restored_copy: Copy | None = None
    """The previous row of `data`, if it restores an earlier copy."""


def reconcile_copy(
    context: FixContext,
    copy: Copy | None,
    photo: Photo | None,
    original_status: OriginalStatus = OriginalStatus.PRESENT,
    desired_state: DesiredState = DesiredState.UNCHANGED,
    new_copy: NewCopy | None = None,
) -> Copy | None:
    """Inspect the disk and apply all due transitions, under the copies lock.

    Args:
        copy: May be None if the original is PRESENT, since the copy of `photo` is then looked up.
        photo: The original. If that has MOVED, the file at its new path.
        new_copy: The content to write, if `desired_state` is PRESENT or RECREATED.

    Returns:
        The updated copy, or None if it has no row.
    """
    with context.locks.acquire_copies_lock():
        while True:
            with context.db.begin_read() as connection:
                copy = _reload_copy(connection, copy, photo if original_status is OriginalStatus.PRESENT else None)
            if copy is None and original_status is not OriginalStatus.PRESENT:
                return None  # another process has deleted the row
            file_status, file = CopyFileStatus.UNCHANGED, None
            if original_status in (OriginalStatus.PRESENT, OriginalStatus.DELETED):
                file_status, file = locate_copy_file(context, copy, photo)
            is_reimport = file_status is CopyFileStatus.MISSING and copy and photo and is_reimported(copy, photo)
            state = copy.state if copy else CopyState.NONE
            transition = select_transition(
                state, OriginalStatus.REIMPORTED if is_reimport else original_status, file_status, desired_state
            )
            if file_status is CopyFileStatus.OFFLINE and copy and photo and desired_state is not DesiredState.UNCHANGED:
                stat_unchanged_original(photo)
                raise output_directory.OutputOfflineError(context.layout.output_directory or copy.path.parent)
            _apply_transition(context, transition, copy, photo, file, new_copy)
            if original_status is not OriginalStatus.PRESENT or transition in (
                Transition.NO_OP,
                Transition.WRITE_FILE,
                Transition.REMOVE_FILE,
            ):
                with context.db.begin_read() as connection:
                    return _reload_copy(connection, copy, photo)


def _reload_copy(connection: Connection, copy: Copy | None, photo: Photo | None) -> Copy | None:
    if photo:
        return get_copy_by_original(connection, photo.path)
    return get_copy(connection, copy.id) if copy else None


def _apply_transition(
    context: FixContext,
    transition: Transition,
    copy: Copy | None,
    photo: Photo | None,
    file: InspectedFile | None,
    new_copy: NewCopy | None,
) -> None:
    if transition is Transition.WRITE_FILE:
        assert photo and new_copy
        _write_copy(context, photo, copy if copy and copy.state == CopyState.WRITTEN else None, new_copy)
    elif transition is Transition.REMOVE_FILE:
        assert photo and copy
        _remove_copy(context, copy, photo)
    elif transition is Transition.UPDATE_RECORD:
        assert photo and file
        _update_record(context, copy, photo, file)
    elif transition is Transition.NO_OP:
        if copy and is_ready(photo) and (file or copy.state == CopyState.DELETED):
            _record_original(context, copy, photo)
        if is_ready(photo):
            _restore_duplicate_deletion(context, photo)
    elif transition is Transition.DETACH:
        assert copy
        _detach_copy(context, copy)
    else:
        assert copy
        with context.db.begin_write() as connection:
            _apply_row_transition(connection, transition, copy, photo, file)


def _record_original(context: FixContext, copy: Copy, photo: AnalysedPhoto) -> None:
    if (copy.last_ctime_ns, copy.last_picture_hash) == (photo.ctime_ns, photo.picture_hash):
        return
    with context.db.begin_write() as connection:
        # The user may have corrected the capture time.
        taken_at = photo.taken_at if photo.picture_hash == copy.picture_hash else copy.taken_at
        update_copy(connection, copy, **_read_original_fields(photo), taken_at=taken_at)
        is_edited = photo.picture_hash not in (copy.picture_hash, copy.last_picture_hash)
        if (
            copy.state == CopyState.DELETED
            and is_edited
            and not list_decisions(connection, photo.picture_id, "no_copy")
        ):
            record_decisions(connection, [Decision(photo.picture_id, "no_copy", value="deleted")])


def _apply_row_transition(
    connection: Connection, transition: Transition, copy: Copy, photo: Photo | None, file: InspectedFile | None
) -> None:
    deletion = Decision(find_picture_by_keys(connection, [copy.picture_hash]), "no_copy", value="deleted")
    if transition is Transition.RELINK:
        assert photo
        if displaced_copy := get_copy_by_original(connection, photo.path):
            update_copy(connection, displaced_copy, original_path=None, orphaned_at=time.time(), changed_at=None)
        # The next inspection detects whether a kept copy was edited.
        state = CopyState.WRITTEN if copy.state == CopyState.KEPT else copy.state
        changes = {"original_path": photo.path, "orphaned_at": None, "is_unverified": False, "is_move_pending": True}
        update_copy(connection, copy, state=state, **changes)
        record_decisions(connection, [deletion] * (state == CopyState.DELETED))
        if copy.state == CopyState.KEPT:
            ownership.retract_kept_copy(connection, copy.hash)
    elif transition is Transition.PROMOTE_TO_PHOTO:
        file_hash = file.hash if file else copy.hash
        update_copy(connection, copy, state=CopyState.KEPT, hash=file_hash, is_move_pending=False)
        ownership.record_kept_copy(connection, file_hash, copy.path)
        log.warning("%s is now a photo of your own, since its original has gone", copy.path)
    elif transition is Transition.MARK_DELETED:
        update_copy(connection, copy, state=CopyState.DELETED, changed_at=time.time())
        record_decisions(connection, [deletion] * (deletion.picture_id is not None))
    else:
        delete_copy(connection, copy)


def _detach_copy(context: FixContext, copy: Copy) -> None:
    if (original_path := copy.original_path) is None:
        return
    is_deleted = copy.state == CopyState.DELETED
    changed_at = copy.changed_at if is_deleted else read_deletion_time(original_path)
    # A directory that was unwatched first has moved elsewhere, and its copy was not deleted along with it.
    is_watched = any(original_path.is_relative_to(root) for root in context.layout.watch_roots)
    with context.db.begin_write() as connection:
        orphaned_at = copy.orphaned_at or time.time()
        update_copy(connection, copy, original_path=None, orphaned_at=orphaned_at, changed_at=changed_at)
        if is_deleted and is_watched and abs(time.time() - (changed_at or 0)) < JOINT_DELETION_WINDOW_SECONDS:
            _retract_deletion(connection, copy.picture_hash, original_path)


def _retract_deletion(connection: Connection, picture_hash: str | None, original_path: Path) -> None:
    """Retract the deletion decision, unless a duplicate, which shares the decision, still has a deleted copy."""
    if picture_hash and not is_duplicate_copy_deleted(connection, picture_hash, original_path):
        picture_id = find_picture_by_keys(connection, [picture_hash])
        record_decisions(connection, to_remove=[Decision(picture_id, "no_copy", value="deleted")])


def _restore_duplicate_deletion(context: FixContext, photo: Photo) -> None:
    """Restore the deletion decision that `fix PHOTO` retracted, since a rebuilt index needs it for the duplicates."""
    with context.db.begin_read() as connection:
        is_due = is_duplicate_copy_deleted(connection, photo.picture_hash, photo.path)
        is_due = is_due and not list_decisions(connection, photo.picture_id, "no_copy")
    if is_due:
        with context.db.begin_write() as connection:
            record_decisions(connection, [Decision(photo.picture_id, "no_copy", value="deleted")])


def add_deleted_row(context: FixContext, photo: Photo) -> None:
    """Insert a deleted-copy row for `photo` if only a decision records the deletion, as after a rebuild."""
    assert photo.picture_hash is not None
    copy = Copy(
        path=get_copy_path(context, photo.path, None),
        original_path=photo.path,
        picture_hash=photo.picture_hash,
        original_hash=photo.content_hash,
        taken_at=photo.taken_at,
        converted_to=None,
        hash="",
        size_bytes=0,
        mtime_ns=0,
        state=CopyState.DELETED,
        written_at=format_timestamp(),
        **_read_original_fields(photo),
    )
    with context.locks.acquire_copies_lock(), context.db.begin_write() as connection:
        if not get_copy_by_original(connection, photo.path):
            insert_copy(connection, copy, ())


def _update_record(context: FixContext, copy: Copy | None, photo: Photo, file: InspectedFile) -> None:
    """Update or insert the row of `copy`, so that it describes `file`."""
    changes = {"path": file.path, "hash": file.hash, "state": file.state, **file.fingerprint._asdict()}
    with context.db.begin_write() as connection:
        is_known = copy and (file.hash == copy.hash or file.state == CopyState.EDITED)
        if copy and is_known and (list_corrections(connection, copy) or not file.verification):
            update_copy(connection, copy, **changes)
        else:
            _insert_from_provenance(connection, photo, file)
        if copy and copy.state == CopyState.DELETED:
            _retract_deletion(connection, photo.picture_hash, photo.path)


def _insert_from_provenance(connection: Connection, photo: Photo, file: InspectedFile) -> None:
    assert file.verification
    provenance = file.verification.provenance
    corrections = [
        Correction(entry.kind, entry.method, Box(*entry.box), donor_name=entry.donor_name)
        for entry in provenance.corrections
    ]
    picture_hash = restore_orientation(connection, photo, file.original_keys)
    # A row of the same file at a previous path has details that the provenance lacks, such as the donors.
    identical_copy = next(iter(list_copies_by_hash(connection, file.hash)), None)
    copy = Copy(
        path=file.path,
        original_path=photo.path,
        picture_hash=picture_hash or provenance.original_picture_hash,
        original_hash=provenance.original_file_hash,
        taken_at=photo.taken_at if isinstance(photo, AnalysedPhoto) else None,
        converted_to=list_copy_names(photo.path.name).get(file.path.name),
        hash=file.hash,
        size_bytes=file.fingerprint.size_bytes,
        mtime_ns=file.fingerprint.mtime_ns,
        state=file.state,
        written_at=identical_copy.written_at if identical_copy else format_timestamp(),
        is_unverified=photo.picture_hash is None,
    )
    insert_copy(
        connection, copy, (list_corrections(connection, identical_copy) if identical_copy else []) or corrections
    )


def update_verification(context: FixContext, copy: Copy, photo: AnalysedPhoto | None) -> None:
    """Mark `copy` as verified against `photo`, or as unverified if `photo` is None because it left the index."""
    with context.db.begin_write() as connection:
        changes = {}
        if photo:
            picture_hash = restore_orientation(connection, photo, [copy.picture_hash, copy.original_hash or ""])
            changes = {"picture_hash": picture_hash, "taken_at": photo.taken_at}
        update_copy(connection, copy, is_unverified=photo is None, **changes)


def mark_overruled_corrections(
    connection: Connection, copy: Copy, decisions: Sequence[Decision], candidates: CorrectionCandidates
) -> None:
    """Mark the corrections that `decisions` affect and that are no longer proposed. The next fix removes them."""
    for stored_correction, mapped_correction in map_corrections_to_photo(connection, copy, candidates.photo).items():
        if any(decision.is_inside(mapped_correction.box) for decision in decisions):
            set_overruled(connection, copy, stored_correction, not candidates.is_proposed(mapped_correction))


def get_copy_path(context: FixContext, original_path: Path, converted_to: str | None) -> Path:
    """Return the path for the copy of `original_path`, avoiding that of a copy from another directory."""
    name = build_copy_name(original_path.name, converted_to)
    path = context.layout.get_copy_directory(original_path.parent) / name
    with context.db.begin_read() as connection:
        existing_copy = get_copy_by_path(connection, path)
    if (
        existing_copy
        and existing_copy.original_path
        and existing_copy.original_path.parent != original_path.parent
        and not existing_copy.is_move_pending
    ):
        return context.layout.get_copy_directory(original_path.parent, is_disambiguated=True) / name
    return path


def get_moved_copy_path(context: FixContext, original_path: Path, copy: Copy) -> Path:
    """Return the path for `copy` after its original moved, with the right extension even if the original's is wrong."""
    copy_format = get_writable_format(copy.path.name)
    is_misnamed = copy_format != get_writable_format(original_path.name)
    return get_copy_path(context, original_path, copy.converted_to or (copy_format if is_misnamed else None))


def _write_copy(context: FixContext, photo: Photo, previous_copy: Copy | None, new_copy: NewCopy) -> None:
    assert photo.picture_hash is not None
    path, new_hash = get_copy_path(context, photo.path, new_copy.converted_to), compute_content_hash(new_copy.data)
    if previous_copy and is_present(path) and previous_copy.converted_to == new_copy.converted_to:
        path = previous_copy.path
    overwritten_copy = previous_copy if previous_copy and previous_copy.path == path else None
    if not overwritten_copy and is_present(path):
        raise NameConflictError(path)
    if not (overwritten_copy and overwritten_copy.hash == new_hash):
        stat_unchanged_original(photo, new_copy.original_stat)
        output_directory.ensure_copy_directory(context, path.parent, photo.path.parent)
        with disk.write_temporary_file(
            path.parent, new_copy.data, new_copy.original_stat, context.locks.journal_path
        ) as temporary_path:
            if overwritten_copy:
                _prepare_removal(context, overwritten_copy, photo, new_copy.original_stat)
                disk.replace_file(temporary_path, path)
            else:
                stat_unchanged_original(photo, new_copy.original_stat)
                with _translate_name_conflict(path):
                    disk.rename_no_replace(temporary_path, path)
    size_bytes, mtime_ns = disk.read_write_fingerprint(path) or (0, 0)
    copy = Copy(
        path=path,
        original_path=photo.path,
        picture_hash=photo.picture_hash,
        original_hash=photo.content_hash,
        taken_at=photo.taken_at,
        converted_to=new_copy.converted_to,
        hash=new_hash,
        size_bytes=size_bytes,
        mtime_ns=mtime_ns,
        state=CopyState.WRITTEN,
        written_at=format_timestamp(),
    )
    if identical_copy := new_copy.restored_copy or (
        previous_copy if previous_copy and previous_copy.hash == new_hash else None
    ):
        copy = replace(copy, picture_hash=identical_copy.picture_hash, written_at=identical_copy.written_at)
    try:
        if previous_copy and not overwritten_copy:
            _remove_copy(context, previous_copy, photo)
    finally:
        with context.db.begin_write() as connection:
            previous_record = get_copy_by_original(connection, photo.path)
            insert_copy(
                connection, replace(copy, **_read_original_fields(photo, new_copy.original_stat)), new_copy.corrections
            )
            ownership.record_owned_copy(connection, new_hash, path)
            if previous_record and previous_record.state == CopyState.DELETED:
                _retract_deletion(connection, photo.picture_hash, photo.path)


def _remove_copy(context: FixContext, copy: Copy, photo: Photo) -> None:
    _prepare_removal(context, copy, photo)
    try:
        disk.remove_file(copy.path)
    except IoTimeoutError:
        # A late unlink must not count as a deletion by the user. If it never completes, the file is adopted again.
        with context.db.begin_write() as connection:
            if not list_decisions(connection, photo.picture_id, "no_copy"):
                delete_copy(connection, copy)
        raise
    with context.db.begin_write() as connection:
        delete_copy(connection, copy)


def restore_deletion_record(context: FixContext, photo: Photo, deleted_copy: Copy | None) -> None:
    """Set the deleted-copy row of `photo` to `deleted_copy`, or remove it if that is None."""
    with context.locks.acquire_copies_lock(), context.db.begin_write() as connection:
        if (current_copy := get_copy_by_original(connection, photo.path)) and current_copy.state == CopyState.DELETED:
            delete_copy(connection, current_copy)
        if deleted_copy and not get_copy_by_original(connection, photo.path):
            insert_copy(connection, replace(deleted_copy, state=CopyState.DELETED, original_path=photo.path), ())


def move_copy(
    context: FixContext, copy: Copy, path: Path, *, is_already_moved: bool = False, is_final: bool = True
) -> None:
    """Move `copy` to `path`, or only update its row if `is_already_moved`. The caller holds the copies lock.

    The move stays pending unless `is_final`.
    """
    if not is_already_moved:
        with _translate_name_conflict(path):
            try:
                disk.rename_no_replace(copy.path, path)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                data, stat_result = read_file(copy.path), stat_path(copy.path)
                with disk.write_temporary_file(
                    path.parent, data, stat_result, context.locks.journal_path
                ) as temporary_path:
                    disk.rename_no_replace(temporary_path, path)
                if _is_file_unchanged(copy):
                    disk.remove_file(copy.path)
    with context.db.begin_write() as connection:
        update_copy(connection, copy, path=path, is_move_pending=not is_final)
        if copy.state != CopyState.DELETED:
            ownership.record_owned_copy(connection, copy.hash, path, copy.path)


def _prepare_removal(context: FixContext, copy: Copy, photo: Photo, stat_result: os.stat_result | None = None) -> None:
    """Back up `copy` if it is irreplaceable, and raise unless it is safe to overwrite or delete."""
    with context.db.begin_read() as connection:
        if backups.is_irreplaceable(connection, copy, photo):
            backups.create_backup(context.backup_directory, copy)
    is_intact = copy.state == CopyState.WRITTEN and _is_file_unchanged(copy)
    stat_unchanged_original(photo, stat_result)
    if not is_intact or os.path.samestat(stat_path(copy.path), stat_path(photo.path)):
        raise NameConflictError(copy.path)


def _is_file_unchanged(copy: Copy) -> bool:
    """Compare the content, since an edit can preserve size and mtime, then check for a write during the read."""
    file = inspect_file(copy.path)
    return file is not None and file.hash == copy.hash and disk.read_write_fingerprint(copy.path) == file.fingerprint


def _read_original_fields(photo: Photo, stat_result: os.stat_result | None = None) -> dict[str, Any]:
    stat_result = stat_result or stat_path(photo.path)
    _, mtime_ns, ctime_ns = get_fingerprint(stat_result)
    hashes = {"last_picture_hash": photo.picture_hash, "last_content_hash": photo.content_hash}
    return hashes | {"last_inode": get_inode(stat_result), "last_mtime_ns": mtime_ns, "last_ctime_ns": ctime_ns}


@contextmanager
def _translate_name_conflict(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError as error:
        raise NameConflictError(path) from error

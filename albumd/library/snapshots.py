"""Take back: a snapshot of a photo's decisions and copies from before an action, and its restoration.

A copy that a snapshot references is backed up before it is removed. It is restored byte for byte, and never rendered.
"""

import secrets
from collections.abc import Generator, Sequence
from contextlib import contextmanager

from albumd.copies import backups
from albumd.copies.context import FixContext
from albumd.copies.eligibility import find_jpeg_twin, list_raw_twins
from albumd.copies.inspection import stat_unchanged_original
from albumd.copies.lifecycle import NewCopy, reconcile_copy, restore_deletion_record
from albumd.copies.report import FixOutcome, FixReport
from albumd.copies.transitions import DesiredState
from albumd.db.database import Connection
from albumd.db.queries import snapshots as queries
from albumd.db.queries.copies import Copy, CopyState, get_copy_by_original, list_corrections
from albumd.db.queries.decisions import Decision, has_decision, list_decisions, record_decisions
from albumd.db.queries.fix_attempts import get_refusals, replace_refusals
from albumd.db.queries.photos import Photo, is_ready, list_photos_by_id
from albumd.db.queries.selections import list_photos_with_duplicates
from albumd.db.queries.snapshots import PhotoState, Snapshot
from albumd.db.queries.versions import get_shot_versions
from albumd.errors import AlbumdError
from albumd.filesystem.timeouts import read_file
from albumd.grouping.regroup import regroup_after_label_changes
from albumd.indexer.retakes import check_pending_bursts
from albumd.library.accept import build_failure_dismissals
from albumd.library.session import Library

RETENTION_SECONDS = 86400
# An accepted copy is written after the action has ended, which changes the decisions of these kinds.
_VOLATILE_KINDS = ("reviewed", "accepted")


@contextmanager
def record_snapshot(library: Library, *photos: Photo) -> Generator[str]:
    """Yield a token that reverts the block's changes to `photos`, their versions and their duplicates."""
    token = secrets.token_hex(16)
    with library.db.begin_write() as connection:
        queries.prune_snapshots(connection, RETENTION_SECONDS)
        related_photos = list_related_photos(connection, photos)
        states = [_get_photo_state(connection, photo) for photo in related_photos]
        queries.insert_snapshot(connection, token, states, list_photo_decisions(connection, related_photos))
    try:
        yield token
    finally:
        with library.db.begin_write() as connection:
            queries.set_decisions_after(connection, token, list_photo_decisions(connection, related_photos))


def restore_snapshot(library: Library, token: str) -> FixReport:
    """Restore the snapshot with `token`. This is idempotent.

    Raises:
        AlbumdError: The snapshot has expired, or a photo or its decisions have changed since. Nothing is changed.
    """
    with library.db.begin_read() as connection:
        if (snapshot := queries.get_snapshot(connection, token)) is None:
            raise AlbumdError("That is too long ago to take back.")
        states = snapshot.states_by_file_id
        photos = list_photos_by_id(connection, states)
        if states:
            _check_restorable(snapshot, photos, list_photo_decisions(connection, photos))
    context = library.create_fix_context()
    new_copies = [_load_previous_copy(context, photo, states[photo.id]) for photo in photos]
    outcomes = []
    for photo, new_copy in zip(photos, new_copies, strict=True):
        with context.locks.acquire_photo_lock(photo.path):  # an accepted copy may be written concurrently
            outcomes += _restore_copy(context, photo, states[photo.id].copy, new_copy)
            with library.db.begin_write() as connection, regroup_after_label_changes(connection):
                record_decisions(connection, snapshot.decisions_before, list_photo_decisions(connection, photos))
                replace_refusals(connection, photo.picture_id, states[photo.id].refusals)
    with library.db.begin_write() as connection:
        queries.mark_snapshot_restored(connection, token)
    check_pending_bursts(library.db, library.workers, [bytes(photo.path) for photo in photos])
    return FixReport(tuple(outcomes))


def _check_restorable(snapshot: Snapshot, photos: list[Photo], current_decisions: list[Decision]) -> None:
    if any(
        photo.offline_reason or photo.picture_id != snapshot.states_by_file_id[photo.id].picture_id for photo in photos
    ):
        raise AlbumdError("The photo has changed or is offline, so that cannot be taken back.")
    if not photos:
        raise AlbumdError("The photo was moved or deleted, so that cannot be taken back.")
    expected_sets = map(_select_stable_decisions, (snapshot.decisions_after, snapshot.decisions_before))
    if _select_stable_decisions(current_decisions) not in expected_sets:
        raise AlbumdError("Something else was decided about this photo since, so that cannot be taken back.")


def list_related_photos(connection: Connection, photos: Sequence[Photo]) -> list[Photo]:
    """Return `photos` with their RAW and JPEG twins, the versions of their shots, and all duplicates."""
    twins: list[Photo] = []
    for photo in photos:
        twins += filter(None, (photo, find_jpeg_twin(connection, photo), *list_raw_twins(connection, photo)))
    picture_ids = [
        version_id for twin in twins if twin.picture_id for version_id in get_shot_versions(connection, twin.picture_id)
    ]
    return list_photos_with_duplicates(connection, [twin.id for twin in twins], picture_ids)


def list_photo_decisions(connection: Connection, photos: list[Photo]) -> list[Decision]:
    """Return the active decisions on `photos`, including the dismissals of unreadable files."""
    picture_ids = {photo.picture_id for photo in photos} - {None}
    unread_photos = [photo for photo in photos if photo.picture_id is None]
    dismissals = [dismissal for photo in unread_photos for dismissal in build_failure_dismissals(connection, photo)]
    decisions = [decision for picture_id in picture_ids for decision in list_decisions(connection, picture_id)]
    return decisions + [dismissal for dismissal in dismissals if has_decision(connection, dismissal)]


def _select_stable_decisions(decisions: list[Decision]) -> set[Decision]:
    """Return the decisions that only the user changes. After an undo, a move also records the copy as deleted."""
    return {
        decision._replace(value=None) if decision.kind == "no_copy" else decision
        for decision in decisions
        if decision.kind not in _VOLATILE_KINDS
    }


def _get_photo_state(connection: Connection, photo: Photo) -> PhotoState:
    copy = get_copy_by_original(connection, photo.path)
    return PhotoState(
        file_id=photo.id,
        picture_id=photo.picture_id,
        copy=copy,
        corrections=list_corrections(connection, copy) if copy else [],
        refusals=get_refusals(connection, photo.picture_id),
    )


def _load_previous_copy(context: FixContext, photo: Photo, state: PhotoState) -> NewCopy | None:
    """Return the copy in `state` with its bytes, or None if there is no file to restore."""
    if not is_ready(photo):
        return None
    copy, current_copy = state.copy, reconcile_copy(context, None, photo)
    if current_copy and current_copy.state == CopyState.EDITED and not (copy and copy.state == CopyState.EDITED):
        raise AlbumdError("Its copy was edited since, so that cannot be taken back.")
    if copy is None or copy.state != CopyState.WRITTEN:
        return None
    if current_copy and current_copy.state == CopyState.WRITTEN and current_copy.hash == copy.hash:
        data: bytes | None = read_file(current_copy.path)
    else:
        data = backups.read_backup(context.backup_directory, copy)
    if data is None:
        raise AlbumdError("Its earlier copy is no longer there, so that cannot be taken back.")
    return NewCopy(data, copy.converted_to, state.corrections, stat_unchanged_original(photo), restored_copy=copy)


def _restore_copy(context: FixContext, photo: Photo, copy: Copy | None, new_copy: NewCopy | None) -> list[FixOutcome]:
    """Write `new_copy`. If it is None, remove the current file and restore the deletion record `copy`."""
    if not is_ready(photo):
        return []
    old_copy = reconcile_copy(context, None, photo)
    old_copy = old_copy if old_copy and old_copy.state == CopyState.WRITTEN else None
    desired_state = DesiredState.RECREATED if new_copy else DesiredState.ABSENT
    restored_copy = reconcile_copy(context, None, photo, desired_state=desired_state, new_copy=new_copy)
    if new_copy is None:
        restore_deletion_record(context, photo, copy if copy and copy.state == CopyState.DELETED else None)
        return [FixOutcome(photo.path, "removed", old_copy.path)] if old_copy else []
    if restored_copy and not (old_copy and old_copy.hash == restored_copy.hash):
        return [FixOutcome(photo.path, "restored", restored_copy.path)]
    return []

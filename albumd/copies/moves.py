"""Detection of moved originals, and the matching moves of their copies."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from albumd.copies import lifecycle, output_directory
from albumd.copies.context import FixContext
from albumd.copies.disk import read_write_fingerprint
from albumd.copies.inspection import inspect_file, is_copy_version, is_created_after_deletion
from albumd.copies.naming import build_copy_name, list_copy_names
from albumd.copies.ownership import is_kept_copy
from albumd.copies.transitions import OriginalStatus
from albumd.db.database import Connection
from albumd.db.queries.copies import (
    Copy,
    CopyState,
    get_copy,
    get_copy_by_original,
    list_copies_by_hash,
    list_copies_by_picture,
    list_move_pending_copies,
)
from albumd.db.queries.photos import Photo, get_photo_by_path, is_ready
from albumd.errors import AlbumdError
from albumd.filesystem.timeouts import IoTimeoutError, is_present

log = logging.getLogger(__name__)

# A move can first appear as a deletion. After this time, the same picture counts as a new import.
MOVE_WINDOW_SECONDS = 600

CopyMove = tuple[Copy, Photo]


def relink_moved_originals(context: FixContext, new_photos: Sequence[Photo]) -> set[str]:
    """Link the copies whose originals moved to the files among `new_photos` that show the same picture.

    Returns:
        The hashes of the pictures that cannot be decided yet, because an original is unread or offline.
    """
    photos_by_picture = defaultdict(list)
    for photo in new_photos:
        photos_by_picture[photo.picture_hash].append(photo)
    moves: list[CopyMove] = []
    undecided_hashes: set[str] = set()
    with context.db.begin_read() as connection:
        orphans_by_picture = defaultdict(list)
        for copy in list_copies_by_picture(connection, photos_by_picture):
            # A copy can predate the last pixel change of its original.
            picture_hash = copy.picture_hash if copy.picture_hash in photos_by_picture else copy.last_picture_hash or ""
            is_orphaned = _is_orphaned(connection, copy, picture_hash)
            if is_orphaned is None:
                undecided_hashes.add(picture_hash)
            elif is_orphaned and not _is_kept_in_journal_only(connection, copy):
                orphans_by_picture[picture_hash].append(copy)
        for picture_hash, orphans in orphans_by_picture.items():
            unpaired_photos = [
                photo for photo in photos_by_picture[picture_hash] if not _has_own_copy(connection, photo)
            ]
            moves += _pair_copies(context, orphans, unpaired_photos)
    for copy, photo in moves:
        lifecycle.reconcile_copy(context, copy, photo, OriginalStatus.MOVED)
    return undecided_hashes


def _is_orphaned(connection: Connection, copy: Copy, picture_hash: str) -> bool | None:
    """Return whether the original's path no longer holds `picture_hash`, or None if that is unknown."""
    if copy.original_path is None:
        return True
    photo = get_photo_by_path(connection, copy.original_path)
    if photo and (photo.status == "waiting" or photo.offline_reason):
        return None
    try:
        is_on_disk = is_present(copy.original_path)
    except IoTimeoutError:
        return None
    if photo is None:
        return not is_on_disk
    return photo.picture_hash not in (None, picture_hash) if is_on_disk else None


def _is_kept_in_journal_only(connection: Connection, copy: Copy) -> bool:
    """Return whether only the journal records `copy` as kept, as after the index is restored from a backup."""
    return is_kept_copy(connection, copy.hash, copy.path) and not any(
        record.state == CopyState.KEPT for record in list_copies_by_hash(connection, copy.hash)
    )


def _has_own_copy(connection: Connection, photo: Photo) -> bool:
    copy = get_copy_by_original(connection, photo.path)
    return copy is not None and (copy.picture_hash == photo.picture_hash or copy.is_unverified)


def _pair_copies(context: FixContext, orphans: list[Copy], new_photos: list[Photo]) -> Iterator[CopyMove]:
    """Pair `orphans` with `new_photos`. Among duplicates, the longest common path suffix decides."""
    pending_copies, unpaired_photos = list(orphans), {photo.path: photo for photo in new_photos}
    for depth in range(max(len(copy.path.parts) for copy in orphans), -1, -1):
        paths_by_suffix = defaultdict(list)
        for path in reversed(unpaired_photos):
            paths_by_suffix[_get_path_suffix(path.with_name(build_copy_name(path.name)), depth)].append(path)
        unpaired_copies = []
        for copy in pending_copies:
            matching_paths = paths_by_suffix[_get_path_suffix(copy.path, depth)]
            if matching_paths and _is_move_plausible(context, copy, unpaired_photos[matching_paths[-1]]):
                yield copy, unpaired_photos.pop(matching_paths.pop())
            else:
                unpaired_copies.append(copy)
        pending_copies = unpaired_copies


def _get_path_suffix(copy_path: Path, depth: int) -> tuple[str, ...]:
    """Return the last `depth` components of `copy_path` in reverse order, without extensions."""
    return (*copy_path.parts[:-1], copy_path.name.partition(".")[0])[::-1][:depth]


def _is_move_plausible(context: FixContext, copy: Copy, photo: Photo) -> bool:
    if photo.path == copy.path:  # the original was renamed over its copy
        return False
    is_same_file = copy.last_mtime_ns == photo.mtime_ns
    if copy.state not in (CopyState.KEPT, CopyState.DELETED) or copy.orphaned_at is None:
        # Identical bytes with a different name and mtime are a reimport. No move or tag edit produces that.
        has_matching_name = copy.path.name in list_copy_names(photo.path.name)
        if photo.content_hash != copy.last_content_hash:
            return True
        return (is_same_file or has_matching_name) and (
            copy.state == CopyState.DELETED
            or not is_created_after_deletion(copy, photo)
            or _is_destination(context, copy, photo)
        )
    # The original counted as deleted. Only the same file, or one at the same path, is relinked, within the window.
    is_at_destination = copy.state == CopyState.KEPT and _is_destination(context, copy, photo)
    return abs(time.time() - copy.orphaned_at) < MOVE_WINDOW_SECONDS and (is_same_file or is_at_destination)


def _is_destination(context: FixContext, copy: Copy, photo: Photo) -> bool:
    """Return whether the copy of `photo` belongs at `copy.path`."""
    return copy.path == lifecycle.get_moved_copy_path(context, photo.path, copy)


def apply_pending_moves(context: FixContext) -> list[Photo]:
    """Move the copies whose originals have moved, and return those originals."""
    with context.db.begin_read() as connection:
        if not list_move_pending_copies(connection):
            return []
    with context.locks.acquire_copies_lock():
        with context.db.begin_read() as connection:
            pending_copies = list_move_pending_copies(connection)
        for copy in pending_copies:
            with suppress(OSError):  # recover from a kill between a staging move and its row update
                if (file := inspect_file(_get_staging_path(copy))) and file.hash == copy.hash:
                    lifecycle.move_copy(context, copy, file.path, is_already_moved=True, is_final=False)
        with context.db.begin_read() as connection:
            moves = [
                (copy, photo)
                for copy in list_move_pending_copies(connection)
                if copy.original_path
                and (photo := get_photo_by_path(connection, copy.original_path))
                and is_ready(photo)
            ]
        try:
            if output_directory.is_offline(context):
                return []
        except IoTimeoutError:
            return []
        for copy, photo, target_path, is_staging in _order_moves(
            context, [move for move in moves if not _resolve_without_move(context, *move)]
        ):
            _apply_move(context, copy, photo, target_path, is_staging)
    return [photo for _, photo in moves]


def _get_staging_path(copy: Copy) -> Path:
    return copy.path.with_name(build_copy_name(f"moving-{copy.id}{copy.path.suffix}"))


def _resolve_without_move(context: FixContext, copy: Copy, photo: Photo) -> bool:
    """Return whether `copy` needs no move. If it moved with its original, or was edited or deleted, update its row."""
    target_path = lifecycle.get_moved_copy_path(context, photo.path, copy)
    try:
        if not is_present(photo.path):
            return True  # the original has moved again, and the index is out of date
        current_file = inspect_file(copy.path)
        is_unchanged = current_file is not None and current_file.hash == copy.hash
        for path in (
            (target_path, photo.path.with_name(target_path.name))
            if not is_unchanged or target_path == copy.path
            else ()
        ):
            # Compare fingerprints first, so that a directory rename does not read every copy.
            is_moved_with_original = (
                not current_file
                and path.name == copy.path.name
                and read_write_fingerprint(path) == (copy.size_bytes, copy.mtime_ns)
            )
            if is_moved_with_original or ((file := inspect_file(path)) and is_copy_version(context, file, copy)):
                lifecycle.move_copy(context, copy, path, is_already_moved=True)
                return True
        if (
            copy.state == CopyState.WRITTEN
            and current_file
            and is_unchanged
            and current_file.state == CopyState.WRITTEN
        ):
            return False
        is_edited = (
            copy.state != CopyState.DELETED
            and current_file
            and (not current_file.verification or is_copy_version(context, current_file, copy))
        )
        lifecycle.move_copy(
            context, copy, copy.path if is_edited or is_unchanged else target_path, is_already_moved=True
        )
    except OSError as error:
        log.warning("%s cannot follow its original: %s", copy.path, error)
    return True


def _order_moves(context: FixContext, moves: list[CopyMove]) -> Iterator[tuple[Copy, Photo, Path, bool]]:
    """Yield (copy, photo, target path, is_staging), so that each target is vacated before it is used.

    Renumbering forms chains of dependent moves. A cycle is broken by moving one copy to a staging path.
    """
    moves_by_path = {copy.path: (copy, photo) for copy, photo in moves}
    while moves_by_path:
        start_path = path = next(iter(moves_by_path))
        chain = []
        while path in moves_by_path:
            copy, photo = moves_by_path.pop(path)
            path = lifecycle.get_moved_copy_path(context, photo.path, copy)
            chain.append((copy, photo, path))
        if path == start_path:
            yield *chain[0][:2], _get_staging_path(chain[0][0]), True
        for copy, photo, target_path in reversed(chain):
            yield copy, photo, target_path, False


def _apply_move(context: FixContext, copy: Copy, photo: Photo, target_path: Path, is_staging: bool) -> None:
    with context.db.begin_read() as connection:
        current_copy = get_copy(connection, copy.id)  # its path may now be the staging path
    assert current_copy
    copy = current_copy
    try:
        if not is_staging:
            output_directory.ensure_copy_directory(context, target_path.parent, photo.path.parent)
        lifecycle.move_copy(context, copy, target_path, is_final=not is_staging)
        log.info("Moved %s after its original, to %s", copy.path, target_path)
    except lifecycle.NameConflictError:
        pass  # the move stays pending
    except (OSError, AlbumdError) as error:
        log.warning("%s cannot follow its original to %s: %s", copy.path, target_path.parent, error)

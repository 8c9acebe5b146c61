"""Incremental synchronisation of copies with the index after each scan."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched
from pathlib import Path

from albumd.copies import backups, lifecycle
from albumd.copies.context import FixContext
from albumd.copies.disk import WriteFingerprint, read_write_fingerprint
from albumd.copies.moves import MOVE_WINDOW_SECONDS, apply_pending_moves, relink_moved_originals
from albumd.copies.naming import COPY_INFIX, list_copy_names, parse_original_prefix
from albumd.copies.transitions import OriginalStatus
from albumd.corrections.planner import get_rotation_since_copy
from albumd.db.database import Connection
from albumd.db.queries import copy_sync
from albumd.db.queries.copies import Copy, CopyState, get_copy_by_original, list_copy_paths
from albumd.db.queries.fix_states import delete_fix_failure, list_name_conflicts
from albumd.db.queries.photos import AnalysedPhoto, Photo, list_photos_by_id
from albumd.filesystem.paths import find_volume_path
from albumd.filesystem.timeouts import call_with_timeout, io_runner, is_present
from albumd.indexer.rotation import has_same_image

# One directory walk lists both the source and the target of a move within this time, for any library size.
MAX_WALK_SECONDS = 3600
# A call with a timeout costs a thread switch, which takes longer than one stat.
STAT_BATCH_SIZE = 50


def sync_copies(context: FixContext, paths: Sequence[Path]) -> set[Path]:
    """Process the changed files in the whole index, and inspect the copies at or below `paths`.

    Returns:
        The paths to index again, because they have become copies or are no longer copies.
    """
    with context.db.begin_read() as connection:
        previous_paths = list_copy_paths(connection)
        changed_photos = copy_sync.list_sync_pending_photos(connection)
    new_photos = [photo for photo in changed_photos if photo.picture_id not in (None, photo.last_picture_id)]
    undecided_hashes = relink_moved_originals(context, new_photos)
    _check_originals(context, changed_photos)
    _detach_orphans(context, paths)
    moved_photos = apply_pending_moves(context)
    candidates = [
        *moved_photos,
        *_find_photos_with_unknown_copy(context, changed_photos),
        *_find_photos_with_changed_copy(context, paths, changed_photos),
    ]
    for photo in {photo.id: photo for photo in candidates}.values():
        with suppress(OSError):  # an unreadable directory leaves the copy's state unknown
            lifecycle.reconcile_copy(context, None, photo)
    _resolve_expired_orphans(context)
    _add_deleted_rows(context, [photo for photo in new_photos if photo.picture_hash not in undecided_hashes])
    _mark_synced(context, [photo for photo in changed_photos if photo.picture_hash not in undecided_hashes])
    _clear_name_conflicts(context, paths)
    backups.remove_expired_backups(context.backup_directory)
    with context.db.begin_read() as connection:
        current_paths = list_copy_paths(connection)
        indexed_paths = copy_sync.list_indexed_copy_paths(connection)
    return {Path(os.fsdecode(path)) for path in (previous_paths - current_paths) | indexed_paths}


def _check_originals(context: FixContext, changed_photos: list[Photo]) -> None:
    """Check that each of `changed_photos` is still the original of its copy."""
    photos_by_path = {photo.path: photo for photo in changed_photos if isinstance(photo, AnalysedPhoto)}
    with context.db.begin_read() as connection:
        copies = copy_sync.list_copies_of_files(connection, [photo.id for photo in photos_by_path.values()])
    for copy in copies:
        if copy.original_path is None or (photo := photos_by_path.get(copy.original_path)) is None:
            continue
        if copy.is_unverified:
            with context.db.begin_read() as connection:
                is_original = has_same_image(connection, photo, [copy.picture_hash, copy.original_hash or ""])
            if is_original:
                lifecycle.update_verification(context, copy, photo)
            else:
                lifecycle.reconcile_copy(context, copy, None, OriginalStatus.MISMATCHED)
        elif copy.picture_hash != photo.picture_hash and _is_different_shot(context, copy, photo):
            lifecycle.reconcile_copy(context, copy, None, OriginalStatus.MISSING)


def _is_different_shot(context: FixContext, copy: Copy, photo: AnalysedPhoto) -> bool:
    """Return whether a different shot has replaced the original, which makes `copy` irreplaceable.

    An edit preserves the capture time. IMG_0001 from another memory card does not.
    """
    has_different_capture_time = bool(copy.taken_at and photo.taken_at and copy.taken_at[:19] != photo.taken_at[:19])
    with context.db.begin_read() as connection:
        return photo.content_hash == copy.hash or (
            has_different_capture_time and not get_rotation_since_copy(connection, copy, photo)
        )


def _detach_orphans(context: FixContext, paths: Sequence[Path]) -> None:
    """Detach the copies whose originals are neither indexed nor on disk.

    An unindexed original may only be unwatched. It is checked once, and then whenever `paths` cover it or its copy.
    """
    with context.db.begin_read() as connection:
        orphans = copy_sync.list_copies_of_unindexed_files(connection)
    scanned_paths = set(paths)
    for copy in orphans:
        assert copy.original_path
        related_paths = (copy.path, *copy.path.parents, copy.original_path, *copy.original_path.parents)
        with suppress(OSError):
            if copy.is_unverified and scanned_paths.isdisjoint(related_paths):
                continue
            if read_write_fingerprint(copy.original_path) is None:
                lifecycle.reconcile_copy(context, copy, None, OriginalStatus.MISSING)
            elif not copy.is_unverified:
                lifecycle.update_verification(context, copy, None)


def _resolve_expired_orphans(context: FixContext) -> None:
    """Treat an original as deleted once all files that were listed around its disappearance have been read."""
    with context.db.begin_read() as connection:
        orphans = copy_sync.list_expired_orphans(connection, MAX_WALK_SECONDS, MOVE_WINDOW_SECONDS)
    for copy in orphans:
        with suppress(OSError):
            lifecycle.reconcile_copy(context, copy, None, OriginalStatus.DELETED)


def _add_deleted_rows(context: FixContext, new_photos: list[Photo]) -> None:
    """Add deleted-copy rows, without which a photo loses its deletion when a duplicate is fixed or removed."""
    if not new_photos:
        return
    with context.db.begin_read() as connection:
        photos = copy_sync.list_unrecorded_deletions(connection, [photo.id for photo in new_photos])
    for photo in photos:
        with suppress(OSError):
            lifecycle.add_deleted_row(context, photo)


def _find_photos_with_unknown_copy(context: FixContext, changed_photos: list[Photo]) -> Iterator[Photo]:
    """Yield the photos without a copy for which a file with a copy's name exists, if either file has changed."""
    names_by_directory = defaultdict(set)
    for photo in changed_photos:
        names_by_directory[photo.path.parent].add(photo.path.name)
    with context.db.begin_read() as connection:
        for directory, changed_names in names_by_directory.items():
            for name in _list_copy_like_names(context, connection, directory):
                prefix = parse_original_prefix(name)
                for photo in copy_sync.list_photos_by_prefix(connection, directory / prefix) if prefix else ():
                    is_affected = photo.path.parent == directory and not changed_names.isdisjoint(
                        (name, photo.path.name)
                    )
                    if is_affected and name in list_copy_names(photo.path.name):
                        copy = get_copy_by_original(connection, photo.path)
                        yield from [photo] * (copy is None or copy.state == CopyState.DELETED)


def _list_copy_like_names(context: FixContext, connection: Connection, directory: Path) -> set[str]:
    names = copy_sync.list_matching_file_names(connection, directory, f"{COPY_INFIX}.")
    for mirror_directory in set(context.layout.list_candidate_directories(directory)) - {directory}:
        with suppress(OSError):
            paths = [
                os.fsencode(mirror_directory / name)
                for name in call_with_timeout(mirror_directory, partial(os.listdir, mirror_directory))
            ]
            names |= {os.fsdecode(os.path.basename(path)) for path in set(paths) - list_copy_paths(connection, paths)}
    return names


def _find_photos_with_changed_copy(
    context: FixContext, paths: Sequence[Path], changed_photos: list[Photo]
) -> list[Photo]:
    """Return the photos whose copy was edited, deleted or restored, without reading file contents."""
    with context.db.begin_read() as connection:
        records = copy_sync.list_copy_fingerprints(connection, paths, [photo.id for photo in changed_photos])
    fingerprints = _read_fingerprints(record.path for record in records)
    file_ids = []
    for record in records:
        expected = None if record.state == CopyState.DELETED else (record.size_bytes, record.mtime_ns)
        if record.path in fingerprints and (record.has_original_changed or fingerprints[record.path] != expected):
            file_ids.append(record.file_id)
    with context.db.begin_read() as connection:
        return list_photos_by_id(connection, file_ids)


def _read_fingerprints(paths: Iterable[bytes]) -> dict[bytes, WriteFingerprint | None]:
    """Map `paths` to fingerprints, or to None if missing. A path that is unreadable or times out is omitted."""

    def read_batch(batch: Sequence[bytes]) -> dict[bytes, WriteFingerprint | None]:
        batch_fingerprints = {}
        for path in batch:
            with suppress(OSError):
                batch_fingerprints[path] = read_write_fingerprint(Path(os.fsdecode(path)))
        return batch_fingerprints

    paths_by_volume = defaultdict(list)
    for path in paths:
        paths_by_volume[find_volume_path(path, io_runner.volume_paths)].append(path)
    fingerprints: dict[bytes, WriteFingerprint | None] = {}
    for volume_path, file_paths in paths_by_volume.items():
        with suppress(OSError):
            for batch in batched(file_paths, STAT_BATCH_SIZE, strict=False):
                fingerprints |= call_with_timeout(volume_path, partial(read_batch, batch))
    return fingerprints


def _mark_synced(context: FixContext, photos: list[Photo]) -> None:
    if photos:
        with context.db.begin_write() as connection:
            copy_sync.mark_photos_synced(connection, photos)


def _clear_name_conflicts(context: FixContext, paths: Sequence[Path]) -> None:
    """Make a photo pending again once the file that occupied its copy's path no longer exists."""
    with context.db.begin_read() as connection:
        conflicts = list_name_conflicts(connection)
    scanned_paths = set(paths)
    for conflict in conflicts:
        original_path, copy_path = conflict.original_path, conflict.conflicting_path
        is_scanned = not scanned_paths.isdisjoint(
            (original_path, *original_path.parents, copy_path, *copy_path.parents)
        )
        with suppress(OSError):
            if is_scanned and not is_present(copy_path):
                with context.db.begin_write() as connection:
                    delete_fix_failure(connection, conflict.file_id)

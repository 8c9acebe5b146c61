"""File removal and move detection. A removed file leaves a tombstone, which identifies it if it reappears."""

import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import batched
from typing import NamedTuple

from albumd.db.database import Connection, Database
from albumd.db.queries import tombstones
from albumd.db.queries.analyses import delete_unreferenced_analyses
from albumd.db.queries.app_state import get_app_state, set_app_state
from albumd.db.queries.files import (
    FileRecord,
    has_waiting_files,
    list_files_by_id,
    list_waiting_files,
    update_file,
)
from albumd.db.queries.queue import Priority
from albumd.db.queries.tombstones import Tombstone
from albumd.db.serialisation import format_timestamp
from albumd.grouping.regroup import regroup_pictures

# Long enough to restore a photo from the trash, or a directory from a repaired disk, without a new analysis.
RETENTION_PERIOD = timedelta(days=90)
PRUNE_INTERVAL = timedelta(days=1)
# Limits the size of a transaction, so that renaming a whole library does not block other writers.
ROW_BATCH_SIZE = 500


class FileMove(NamedTuple):
    """A waiting file and the tombstone of its previous path."""

    new_file: FileRecord
    tombstone: Tombstone
    is_unmodified: bool
    """True after a directory rename. A file rename changes `ctime_ns`, as a hidden edit does, so it needs a rehash."""


def remove_file_rows(connection: Connection, files: Sequence[FileRecord]) -> int:
    """Replace `files` with tombstones, and return their count. Their analyses and the user's decisions remain."""
    if not files:
        return 0
    tombstones.replace_files_with_tombstones(connection, files)
    # A move between disks is a copy followed by a delete, and must not turn a backlog photo into a new one.
    tombstones.propagate_backlog_flag(connection, files)
    regroup_pictures(connection, {file.picture_id for file in files if file.picture_id})
    return len(files)


def detect_moved_files(db: Database) -> int:
    """Restore the id and results of each waiting file that matches a tombstone, and return the number of moves."""
    with db.begin_read() as connection:
        moves = _find_moves(connection)
    move_count = 0
    for batch in batched(moves, ROW_BATCH_SIZE, strict=False):
        with db.begin_write() as connection:
            move_count += _store_moves(connection, batch)
    return move_count


def _find_moves(connection: Connection) -> list[FileMove]:
    """Pair waiting files with tombstones. A SQL join would be quadratic in the number of duplicates."""
    tombstones_by_key = defaultdict(list)
    for tombstone in tombstones.list_move_candidates(connection):
        for key in _build_match_keys(tombstone, tombstone.name):
            tombstones_by_key[key].append(tombstone)
    if not tombstones_by_key:
        return []
    new_files = list_waiting_files(connection)
    match_keys = [_build_match_keys(file, os.path.basename(file.path_bytes)) for file in new_files]
    moves: dict[int, FileMove] = {}
    matched_ids = set()
    for key_index in range(3):
        for file, keys in zip(new_files, match_keys, strict=True):
            candidates = tombstones_by_key.get(keys[key_index])
            while candidates and file.id not in moves:
                if (tombstone := candidates.pop()).file_id not in matched_ids:
                    matched_ids.add(tombstone.file_id)
                    moves[file.id] = FileMove(file, tombstone, is_unmodified=key_index == 0 and file.inode is not None)
    return list(moves.values())


def _build_match_keys(record: FileRecord | Tombstone, name: bytes) -> list[tuple[object, ...]]:
    """Return three keys that a moved file may share with its tombstone, strictest first.

    Besides size and modification time, they contain: inode, `ctime_ns` and `name`; the inode alone; and `ctime_ns`
    and `name`, for shares that have no inodes.
    """
    size_bytes, mtime_ns, ctime_ns = record.fingerprint
    return [
        (size_bytes, mtime_ns, record.inode, ctime_ns, name),
        (size_bytes, mtime_ns, record.inode or object()),
        (size_bytes, mtime_ns, ctime_ns, name),
    ]


def _store_moves(connection: Connection, moves: Sequence[FileMove]) -> int:
    """Apply the `moves` whose file and tombstone no other process has changed, and return their count."""
    current_files = set(list_files_by_id(connection, [move.new_file.id for move in moves]))
    tombstone_ids = tombstones.filter_tombstone_ids(connection, [move.tombstone.file_id for move in moves])
    moves = [move for move in moves if move.new_file in current_files and move.tombstone.file_id in tombstone_ids]
    for file, tombstone, is_unmodified in moves:
        columns = {"status": "ok", "content_id": tombstone.content_id, "picture_id": tombstone.picture_id}
        columns["priority"] = None if is_unmodified else Priority.REHASH
        _restore_file(connection, file.id, tombstone, **(columns if tombstone.content_id else {}))
    regroup_pictures(connection, {move.tombstone.picture_id for move in moves if move.tombstone.picture_id})
    return len(moves)


def match_tombstone_by_content(connection: Connection, file_id: int, content_id: int) -> None:
    """Restore the previous id of the file with `file_id` if a tombstone has the same `content_id`."""
    if tombstone := tombstones.get_tombstone_by_content(connection, content_id):
        _restore_file(connection, file_id, tombstone)


def _restore_file(connection: Connection, file_id: int, tombstone: Tombstone, **columns: object) -> None:
    update_file(connection, file_id, id=tombstone.file_id, is_backlog=tombstone.is_backlog, **columns)
    tombstones.delete_tombstone(connection, tombstone.file_id)


def prune_tombstones(connection: Connection, now: datetime | None = None) -> None:
    """Delete expired tombstones and their analyses, at most once a day. A picture with a decision is never deleted."""
    now = now or datetime.now(UTC)
    timestamp = format_timestamp(now)
    if format_timestamp(now - PRUNE_INTERVAL) < (get_app_state(connection, "tidied_at") or "") <= timestamp:
        return
    if has_waiting_files(connection):
        return  # A waiting file may still match an expired tombstone.
    tombstones.expire_tombstones(connection, now=timestamp, cutoff=format_timestamp(now - RETENTION_PERIOD))
    delete_unreferenced_analyses(connection)
    set_app_state(connection, "tidied_at", timestamp)

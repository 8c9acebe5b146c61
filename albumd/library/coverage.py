"""Detection of an incomplete index, so that a bulk fix invents no eyes while a real donor may be unindexed."""

import errno
import json
import os
from collections.abc import Iterator
from urllib.parse import quote_from_bytes, unquote_to_bytes

from albumd.db.database import Connection
from albumd.db.queries.app_state import get_app_state, set_app_state
from albumd.db.queries.decisions import Decision, list_decisions, record_decisions
from albumd.db.queries.selections import find_unread_path
from albumd.db.queries.watch_roots import (
    has_indexed_files,
    is_directory_indexed,
    list_root_paths,
    list_unscanned_root_paths,
)
from albumd.filesystem.paths import find_containing_directory, format_path
from albumd.library.session import Library
from albumd.library.watch_roots import get_offline_directories, list_volume_paths

# A subdirectory such as `lost+found` is permanently unreadable, and must not block invention.
_PERMISSION_DENIED = os.strerror(errno.EACCES)


def record_photo_roots(library: Library) -> None:
    """Journal the watch roots and mount points that contain photos.

    After a rebuild, nothing else distinguishes an unmounted disk from an empty directory.
    """
    volume_paths = list_volume_paths(library)
    with library.db.begin_read() as connection:
        current_roots = {quote_from_bytes(path) for path in volume_paths if has_indexed_files(connection, path)}
        previous_roots = set(json.loads(get_app_state(connection, "photo_roots") or "[]"))
    if current_roots != previous_roots:
        to_add = [Decision(None, "photo_root", value=root) for root in current_roots]
        to_remove = [Decision(None, "photo_root", value=root) for root in previous_roots]
        with library.db.begin_write() as connection:
            record_decisions(connection, to_add, to_remove)
            set_app_state(connection, "photo_roots", json.dumps(sorted(current_roots)))


def find_index_gap(library: Library) -> str | None:
    """Return a clause that names one path whose photos are not analysed yet, or None if the index is complete."""
    offline_reasons = get_offline_directories(library)
    with library.db.begin_read() as connection:
        return next(_iter_gaps(connection, offline_reasons), None)


def _iter_gaps(connection: Connection, offline_reasons: dict[bytes, str]) -> Iterator[str]:
    watch_roots = list_root_paths(connection)
    for path, reason in offline_reasons.items():
        is_ignored = reason.endswith(_PERMISSION_DENIED) and path not in watch_roots
        if not is_ignored and not has_indexed_files(connection, path):
            yield f"{format_path(path)} is offline and not indexed"
    for path in list_unscanned_root_paths(connection):
        yield f"{format_path(path)} is not scanned yet"
    for decision in list_decisions(connection, None, "photo_root"):
        root = unquote_to_bytes(decision.value or "")
        is_watched = is_directory_indexed(connection, root) and find_containing_directory(root, watch_roots)
        if is_watched and not has_indexed_files(connection, root):
            yield f"{format_path(root)} is empty or not mounted"
    if unread_path := find_unread_path(connection):
        yield f"{unread_path} is not read yet"

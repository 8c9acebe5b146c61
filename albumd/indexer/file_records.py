"""Synchronisation of a directory's rows in `files` with its listing."""

import time
from collections.abc import Collection

from albumd.db.database import Connection
from albumd.db.queries.files import (
    FileRecord,
    build_fingerprint_columns,
    insert_files,
    list_files_in_directory,
    update_file,
)
from albumd.db.queries.queue import Priority
from albumd.filesystem.fingerprints import Fingerprint, get_fingerprint, get_inode
from albumd.filesystem.paths import format_path
from albumd.grouping.regroup import regroup_pictures
from albumd.indexer.companions import store_companions
from albumd.indexer.listing import DirectoryListing

EMPTY_RESULT_COLUMNS: dict[str, object] = {"error": None, "content_id": None, "picture_id": None, "is_retryable": False}


def store_listing(
    connection: Connection,
    directory_id: int,
    listing: DirectoryListing,
    *,
    is_backlog: bool,
    allowed_paths: Collection[bytes] | None,
) -> None:
    """Insert the new files in `listing`, and queue the changed ones.

    If `allowed_paths` is not None, new files at other paths are not inserted.
    """
    records = {file.path_bytes: file for file in list_files_in_directory(connection, directory_id)}
    twin_paths = listing.find_jpeg_twins()
    new_rows, picture_ids = [], set()
    for path, status in listing.photos.items():
        fingerprint, twin_path = get_fingerprint(status), twin_paths.get(path)
        if (file := records.get(path)) is None:
            if allowed_paths is None or path in allowed_paths:
                new_rows.append(
                    _build_waiting_columns(fingerprint, Priority.BACKLOG if is_backlog else Priority.NEW)
                    | {"directory_id": directory_id, "path_bytes": path, "path": format_path(path)}
                    | {"is_backlog": is_backlog, "inode": get_inode(status), "jpeg_twin_path": twin_path}
                )
            continue
        if fingerprint != file.fingerprint and (
            picture_id := record_file_change(connection, file, fingerprint, get_inode(status))
        ):
            picture_ids.add(picture_id)
        if file.jpeg_twin_path != twin_path:
            update_file(connection, file.id, jpeg_twin_path=twin_path)
    insert_files(connection, new_rows)
    store_companions(connection, directory_id, listing)
    if picture_ids:
        regroup_pictures(connection, picture_ids)


def record_file_change(
    connection: Connection, file: FileRecord, fingerprint: Fingerprint, inode: int | None
) -> int | None:
    """Queue `file` with its new `fingerprint` and `inode`. Return the id of the picture that it lost, if any."""
    # New permissions or a backup's hard link change only `ctime_ns`. The results remain while the file is rehashed.
    if file.status == "ok" and fingerprint[:2] == file.fingerprint[:2] and inode == file.inode:
        update_file(connection, file.id, ctime_ns=fingerprint[2], changed_at=time.time(), priority=Priority.REHASH)
        return None
    update_file(connection, file.id, inode=inode, **_build_waiting_columns(fingerprint, Priority.NEW))
    return file.picture_id


def _build_waiting_columns(fingerprint: Fingerprint, priority: Priority) -> dict[str, object]:
    columns = build_fingerprint_columns(fingerprint) | EMPTY_RESULT_COLUMNS
    return columns | {"status": "waiting", "priority": priority, "changed_at": time.time()}

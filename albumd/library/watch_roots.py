"""The watch roots: the directories that were given to a command, and those in the configuration file."""

import logging
import os
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote_from_bytes

from albumd.db.database import Connection
from albumd.db.queries import watch_roots as queries
from albumd.db.queries.decisions import Decision, record_decisions
from albumd.db.queries.watch_roots import WatchRoot
from albumd.errors import AlbumdError
from albumd.filesystem.paths import find_containing_directory, format_path, is_within, resolve_path
from albumd.filesystem.timeouts import IoTimeoutError, io_runner
from albumd.indexer.ignore import ALBUM_MANIFEST_NAME
from albumd.indexer.tombstones import remove_file_rows
from albumd.library.session import Library

log = logging.getLogger(__name__)


def list_watch_roots(library: Library) -> list[WatchRoot]:
    """Return the watch roots as last indexed, sorted by path. This does not spin up their disks."""
    with library.db.begin_read() as connection:
        roots = queries.get_roots_by_path(connection)
    for path in [_resolve_root(path) for path in library.settings.folders if os.fsencode(path) not in roots]:
        roots.setdefault(path, WatchRoot(Path(os.fsdecode(path))))
    return [roots[path] for path in sorted(roots)]


def list_watch_root_paths(library: Library) -> list[bytes]:
    """Return the real paths of the indexed watch roots, sorted."""
    with library.db.begin_read() as connection:
        return queries.list_root_paths(connection)


def list_volume_paths(library: Library) -> list[bytes]:
    """Return the watch roots, and the mount points inside them."""
    with library.db.begin_read() as connection:
        return queries.list_mount_paths(connection)


def find_watch_root(library: Library, path: Path) -> Path | None:
    """Return the watch root that contains `path`, or None."""
    root = find_containing_directory(resolve_path(path), list_watch_root_paths(library))
    return Path(os.fsdecode(root)) if root else None


def get_offline_directories(library: Library) -> dict[bytes, str]:
    """Return the reason for each offline watch root, mount point or directory, omitting their subdirectories."""
    with library.db.begin_read() as connection:
        reasons = queries.get_offline_reasons(connection)
    return {path: reasons[path] for path in sorted(reasons) if _is_outermost(path, reasons)}


def describe_offline_directories(library: Library) -> list[tuple[str, str]]:
    """Return `get_offline_directories` as pairs of display path and reason."""
    return [(format_path(path), reason) for path, reason in get_offline_directories(library).items()]


def count_watched_directories(library: Library) -> int:
    """Return the number of inotify watches that the daemon needs."""
    with library.db.begin_read() as connection:
        return queries.count_directories(connection, queries.list_root_paths(connection))


def add_watch_root(library: Library, path: Path) -> Path:
    """Make `path` a persistent watch root, and return its real path. A running daemon watches it immediately."""
    return Path(os.fsdecode(register_watch_roots(library, [path])[0]))


def register_watch_roots(library: Library, paths: Collection[Path]) -> list[bytes]:
    """Atomically make `paths` persistent watch roots, and return their real paths.

    A new root must be readable. An existing root may be missing, since it is then offline and not mistyped.
    """
    roots = [_resolve_root(path) for path in paths]
    existing_roots = {*list_watch_root_paths(library), *_get_configured_roots(library)}
    for path, root in zip(paths, roots, strict=True):
        if root not in existing_roots:
            _check_readable(path)
            if os.path.lexists(manifest := path / os.fsdecode(ALBUM_MANIFEST_NAME)):
                log.warning("%s is an exported album, so nothing in it is indexed until you delete %s", path, manifest)
    with library.db.begin_write() as connection:
        for root in roots:
            queries.upsert_persistent_root(connection, root)
        record_decisions(connection, to_add=map(_build_root_decision, roots))
    return roots


def sync_configured_roots(library: Library) -> None:
    """Add the roots that are new in the configuration file, and remove those that it no longer lists."""
    configured_roots = _get_configured_roots(library)
    with library.db.begin_write() as connection:
        for root in configured_roots:
            queries.insert_root(connection, root, is_persistent=False)
        new_roots = configured_roots.intersection(queries.list_unscanned_root_paths(connection))
    # A new root that is missing may mean an existing one: mistyped, or through a symlink on an offline share.
    if not all(io_runner.is_directory(root, root) for root in new_roots):
        return
    with library.db.begin_write() as connection:
        for root in queries.list_transient_root_paths(connection):
            if root not in configured_roots:
                _remove_subtree(connection, root)


def remove_watch_root(library: Library, path: Path) -> int:
    """Remove a watch root, or an offline mount point inside one, from the index. No file is deleted.

    Returns:
        The number of photos that were removed from the index.
    """
    root, display_path = _resolve_root(path), format_path(path)
    if root in _get_configured_roots(library):
        raise AlbumdError(
            f"{display_path} is named in {library.app_paths.config_path}. Take it out of `folders` there."
        )
    is_offline = root in get_offline_directories(library)
    with library.db.begin_write() as connection:
        watch_roots = queries.list_root_paths(connection)
        if root not in watch_roots and not is_offline:
            if ancestor := find_containing_directory(root, watch_roots):
                raise AlbumdError(
                    f"{display_path} is a part of the folder {format_path(ancestor)}. To skip it, use [index] exclude."
                )
            # A directory whose photos were fixed individually can also be removed.
            has_nested_root = any(is_within(watch_root, root) for watch_root in watch_roots)
            if has_nested_root or not queries.has_indexed_directories(connection, root):
                raise AlbumdError(f"{display_path} is not a watched folder. `albumd folders` lists them.")
        return _remove_subtree(connection, root, is_forced=is_offline)


def set_rescan_reason(library: Library, root: bytes, reason: str | None) -> None:
    """Record why file system events are unreliable in `root`, or None if they are reliable."""
    with library.db.begin_write() as connection:
        queries.update_rescan_reason(connection, root, reason)


def _is_outermost(path: bytes, all_paths: Collection[bytes]) -> bool:
    parent = os.path.dirname(path)
    return parent == path or parent not in all_paths


def _resolve_root(path: Path) -> bytes:
    """Return the real path of `path`, or its absolute path if resolving it times out."""
    absolute_path = os.fsencode(os.path.abspath(path))
    try:
        return io_runner.run_with_timeout(absolute_path, lambda: resolve_path(path))
    except IoTimeoutError:
        return absolute_path


def _remove_subtree(connection: Connection, root: bytes, *, is_forced: bool = False) -> int:
    """Remove `root` and the files that no other root covers. If `is_forced`, only nested roots keep their files."""
    queries.delete_root(connection, root)
    record_decisions(connection, to_remove=[_build_root_decision(root)])
    other_roots = [path for path in queries.list_root_paths(connection) if is_within(path, root) or not is_forced]
    removed_count = remove_file_rows(connection, queries.list_subtree_files(connection, root, other_roots))
    queries.delete_subtree(connection, root, other_roots)
    return removed_count


def _build_root_decision(root: bytes) -> Decision:
    return Decision(None, "folder", value=quote_from_bytes(root))


def _get_configured_roots(library: Library) -> set[bytes]:
    return set(map(_resolve_root, library.settings.folders))


def _check_readable(path: Path) -> None:
    try:
        io_runner.run_with_timeout(_resolve_root(path), lambda: os.scandir(path).close())
    except FileNotFoundError:
        raise AlbumdError(f"The folder {format_path(path)} does not exist.") from None
    except NotADirectoryError:
        raise AlbumdError(f"{format_path(path)} is a file, not a folder.") from None
    except OSError as error:
        raise AlbumdError(f"Cannot read the folder {format_path(path)}: {error.strerror}.") from error

"""Export of the keepers to a directory: one file for each shot that is not spare, corrected if it has a copy."""

import os
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from albumd.copies import disk
from albumd.db.database import PRIVATE_FILE_MODE
from albumd.db.queries.exports import has_copies, list_offline_hashes
from albumd.db.queries.watch_roots import has_indexed_files
from albumd.errors import AlbumdError
from albumd.export.album_contents import iter_contents
from albumd.export.album_directory import AlbumDirectory
from albumd.export.album_layout import AlbumLayout
from albumd.export.album_manifest import ManifestEntry, hash_path
from albumd.export.album_options import AlbumOptions, merge_options, resolve_directories, resolve_event
from albumd.export.album_plan import AlbumPlan, AlbumReport
from albumd.export.album_sources import build_items, select_shots
from albumd.export.album_verifier import SourceVerifier
from albumd.imaging.formats import is_photo_name
from albumd.library.queries.photo_list import resolve_indexed_directory
from albumd.library.session import Library
from albumd.library.watch_roots import list_watch_root_paths


def export_album(
    library: Library,
    destination: Path,
    source_directory: Path | None = None,
    *,
    options: AlbumOptions | None = None,
    is_reset: bool = False,
    is_dry_run: bool = False,
    progress_callback: Callable[[int, int], None] = lambda completed_count, total_count: None,
) -> AlbumReport:
    """Synchronise `destination` with the keepers that its options select. No correction is rendered.

    Args:
        library: The source of the photos.
        destination: The album's directory, which is created if needed.
        source_directory: Restricts the album to this directory. If no other option changes and there is no `top`,
            it is added to the album instead, and files from other directories are not modified.
        options: Override the options that the album remembers, one by one.
        is_reset: Discard the remembered options first.
        is_dry_run: Only report the changes.
        progress_callback: Receives the completed and total counts before each write.
    """
    with _acquire_export_lock(library):
        watch_roots = [Path(os.fsdecode(path)) for path in list_watch_root_paths(library)]
        album = _open_album(library, destination, watch_roots, is_reset=is_reset)
        source_directories, scope_directory = _update_options(
            library, album, options or AlbumOptions(), source_directory, is_reset=is_reset
        )
        layout = AlbumLayout([path for path in watch_roots if path != album.path], album.entries.values())
        directories = [scope_directory] if scope_directory else source_directories
        keepers, unread_count, junk_counts = select_shots(
            library, album.options, directories, layout, album.entries.values()
        )
        online_keepers = [photo for photo in keepers if photo.status == "ok"]
        report = AlbumReport(
            keeper_count=len(online_keepers),
            corrected_count=sum(bool(photo.copy) for photo in online_keepers),
            pending_count=sum(bool(photo.is_pending) for photo in online_keepers),
            unavailable_count=len(keepers) - len(online_keepers) + unread_count,
            excluded_copy_count=sum(photo.is_copy_excluded for photo in online_keepers),
            junk_counts=junk_counts,
            options=album.options,
            source_directories=source_directories,
        )
        with library.db.begin_read() as connection:
            offline_hashes = list_offline_hashes(connection)
        offline_hashes |= {photo.picture_hash for photo in keepers if photo.status != "ok"}

        def is_in_scope(entry: ManifestEntry) -> bool:
            return entry.picture_hash not in offline_hashes and (
                not scope_directory or layout.is_from_directory(entry, scope_directory)
            )

        plan = AlbumPlan(album, SourceVerifier(library, album.path), report)
        plan.compute_changes(list(build_items(online_keepers, layout, album.options)), is_in_scope)
        _check_free_space(album, plan)
        if is_dry_run:
            report.removed_paths = [album.path / name for name in plan.removals]
            report.written_paths = [album.path / write.item.name for write in plan.writes]
            report.written_bytes = sum(write.item.estimated_bytes for write in plan.writes)
        elif plan.writes or not album.is_new:
            _apply_plan(library, album, plan, report, progress_callback)
        return report


@contextmanager
def _acquire_export_lock(library: Library) -> Generator[None]:
    try:
        lock = FileLock(library.app_paths.data_directory / "album.lock", mode=PRIVATE_FILE_MODE).acquire(timeout=0)
    except Timeout:
        raise AlbumdError("Another `albumd export album` is running. Wait for it to end.") from None
    with lock:
        yield


def _open_album(library: Library, destination: Path, watch_roots: list[Path], *, is_reset: bool) -> AlbumDirectory:
    """Open `destination`, which must contain no library file, since an album is excluded from the index."""
    path = Path(os.path.realpath(destination))
    if os.path.lexists(path) and not path.is_dir():
        raise AlbumdError(f"{destination} is not a folder.")
    album = AlbumDirectory(path, watch_roots, is_reset=is_reset)
    has_photos = any(root.is_relative_to(path) and (album.is_new or root != path) for root in watch_roots)
    if album.is_new and not has_photos:
        with library.db.begin_read() as connection:
            has_photos = has_indexed_files(connection, path) or has_copies(connection, path)
        if any(map(path.is_relative_to, watch_roots)):
            has_photos |= any(is_photo_name(name) for _, _, names in path.walk() for name in names)
    if has_photos:
        raise AlbumdError(f"{destination} holds photos of your library. Name a new folder for the album.")
    return album


def _update_options(
    library: Library, album: AlbumDirectory, overrides: AlbumOptions, directory: Path | None, *, is_reset: bool
) -> tuple[list[Path], Path | None]:
    """Merge `overrides` and `directory` into `album.options`.

    Returns:
        The album's source directories, and the only directory that this export updates, if it is partial.
    """
    options, scope_directory = merge_options(album.options, overrides), None
    with library.db.begin_read() as connection:
        if directory:
            directory = Path(os.fsdecode(resolve_indexed_directory(connection, directory)))
            digests = frozenset({hash_path(directory)})
            if options == album.options and not (album.is_new or is_reset or options.query.top):
                scope_directory = directory
                digests = options.directory_digests and options.directory_digests | digests
            options = replace(options, directory_digests=digests)
        album.options = resolve_event(connection, options, overrides.query.event_id)
        return resolve_directories(connection, options.directory_digests), scope_directory


def _check_free_space(album: AlbumDirectory, plan: AlbumPlan) -> None:
    replaced_sizes = [write.replaced_entry.fingerprint.size_bytes for write in plan.writes if write.replaced_entry]
    freed_bytes = sum(replaced_sizes) + sum(entry.fingerprint.size_bytes for entry in plan.removals.values())
    required_bytes = sum(write.item.estimated_bytes for write in plan.writes) - freed_bytes
    try:
        if plan.writes:
            disk.check_free_space(album.path, required_bytes + max(replaced_sizes, default=0))
    except disk.DiskFullError:
        size_text = f"{max(required_bytes, 0) / 1e6:,.0f} MB"
        raise AlbumdError(
            f"The disk that holds {album.path} has no room for {size_text}. Nothing was written."
        ) from None


def _apply_plan(
    library: Library,
    album: AlbumDirectory,
    plan: AlbumPlan,
    report: AlbumReport,
    progress_callback: Callable[[int, int], None],
) -> None:
    def is_discardable(entry: ManifestEntry) -> bool:
        """Verify `entry` again immediately before each operation, since its source can change after planning."""
        return plan.find_retention_reason(entry) is None

    album.begin_export()
    for name, entry in plan.removals.items():
        with report.record_errors(path := album.path / name):
            if reason := plan.find_retention_reason(entry):
                report.skipped_files.append((path, reason))
            else:
                album.remove_file(name)
                report.removed_paths.append(path)
    # On a case-insensitive file system, a removed entry could otherwise alias a file that is written next.
    album.save_manifest()
    contents = iter_contents(library.workers, (write.item for write in plan.writes))
    for index, ((item, replaced_entry), blocks) in enumerate(zip(plan.writes, contents, strict=True)):
        progress_callback(index, len(plan.writes))
        with report.record_errors(path := album.path / item.name):
            album.write_file(item, blocks, partial(is_discardable, replaced_entry) if replaced_entry else None)
            report.written_paths.append(path)
            report.written_bytes += album.entries[item.name].fingerprint.size_bytes
    album.finish_export()

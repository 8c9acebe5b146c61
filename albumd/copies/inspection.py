"""Read-only inspection of copies and their originals on disk."""

import os
import stat
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from albumd.copies import output_directory
from albumd.copies.context import FixContext
from albumd.copies.disk import WriteFingerprint, read_birth_time_ns, read_write_fingerprint
from albumd.copies.naming import list_copy_names
from albumd.copies.ownership import is_kept_copy
from albumd.copies.transitions import CopyFileStatus
from albumd.corrections.plan import PhotoChangedError
from albumd.db.queries.copies import Copy, CopyState, get_copy_by_path
from albumd.db.queries.decisions import find_picture_by_keys
from albumd.db.queries.photos import Photo, get_photo_by_path
from albumd.db.serialisation import compute_content_hash
from albumd.filesystem.fingerprints import get_inode, is_unchanged_since_indexing
from albumd.filesystem.paths import is_on_network
from albumd.filesystem.timeouts import call_with_timeout, is_directory, is_present, stat_path
from albumd.imaging.metadata.checksum import CopyVerification, verify_copy
from albumd.indexer.rotation import has_same_image


@dataclass(frozen=True)
class InspectedFile:
    """A file at a path where a copy may be. `verification` is None if it has no albumd provenance."""

    path: Path
    fingerprint: WriteFingerprint
    hash: str
    verification: CopyVerification | None

    @property
    def state(self) -> CopyState:
        """WRITTEN if the embedded checksum matches, and EDITED otherwise."""
        return CopyState.WRITTEN if self.verification and self.verification.is_intact else CopyState.EDITED

    @property
    def original_keys(self) -> list[str]:
        """The original's picture hash and file hash from the embedded provenance, or an empty list."""
        provenance = self.verification.provenance if self.verification else None
        return [provenance.original_picture_hash, provenance.original_file_hash] if provenance else []


def inspect_file(path: Path) -> InspectedFile | None:
    """Read, hash and verify the file at `path`. Return None if it does not exist."""
    if (fingerprint := read_write_fingerprint(path)) is None:
        return None
    # albumd writes only regular files, so a symlink is foreign whatever its target is.
    data = call_with_timeout(
        path, lambda: path.read_bytes() if stat.S_ISREG(path.lstat().st_mode) else b"", fingerprint.size_bytes
    )
    return InspectedFile(path, fingerprint, compute_content_hash(data), verify_copy(data))


def is_copy_version(context: FixContext, file: InspectedFile, copy: Copy) -> bool:
    """Return whether `file` is `copy`, or an edit of it whose provenance names the same original."""
    if file.hash == copy.hash or copy.original_hash in file.original_keys:
        return True
    with context.db.begin_read() as connection:
        picture_id = find_picture_by_keys(connection, file.original_keys)
        return picture_id is not None and picture_id == find_picture_by_keys(connection, [copy.picture_hash])


def locate_copy_file(
    context: FixContext, copy: Copy | None, photo: Photo | None
) -> tuple[CopyFileStatus, InspectedFile | None]:
    """Return the status of the file of `copy`, and that file or another that `photo` can adopt.

    The content is read, since an edit can preserve size and mtime. An unreadable directory raises OSError.
    """
    file = inspect_file(copy.path) if copy else None
    if copy and file and _is_file_of_copy(context, file, copy, photo):
        is_unchanged = (file.hash, file.fingerprint, file.state) == (
            copy.hash,
            (copy.size_bytes, copy.mtime_ns),
            copy.state,
        )
        return CopyFileStatus.UNCHANGED if is_unchanged else CopyFileStatus.CHANGED, file
    if photo:
        for directory, name in product(
            context.layout.list_candidate_directories(photo.path.parent), list_copy_names(photo.path.name)
        ):
            if candidate := _inspect_adoptable_file(context, directory / name, photo, copy):
                return CopyFileStatus.CHANGED, candidate
    is_offline = copy and not file and _is_copy_offline(context, copy, photo)
    return CopyFileStatus.OFFLINE if is_offline else CopyFileStatus.MISSING, None


def _is_file_of_copy(context: FixContext, file: InspectedFile, copy: Copy, photo: Photo | None) -> bool:
    if copy.state == CopyState.DELETED:
        with context.db.begin_read() as connection:
            return not get_copy_by_path(connection, file.path) and is_copy_version(context, file, copy)
    # A file without provenance is an edit, since editors drop XMP. Another photo's copy here may be irreplaceable.
    return (
        not file.verification
        or is_copy_version(context, file, copy)
        or bool(photo and _is_rendered_from(context, file, photo))
    )


def _is_rendered_from(context: FixContext, file: InspectedFile, photo: Photo) -> bool:
    with context.db.begin_read() as connection:
        return photo.picture_id is not None and has_same_image(connection, photo, file.original_keys)


def _inspect_adoptable_file(context: FixContext, path: Path, photo: Photo, copy: Copy | None) -> InspectedFile | None:
    """Return the file at `path` if it was rendered from `photo`. While `photo` is unread, any provenance qualifies.

    A file that has been indexed as a photo is never adopted.
    """
    if read_write_fingerprint(path) is None:
        return None
    with context.db.begin_read() as connection:
        indexed_photo = get_photo_by_path(connection, path)
        if (
            get_copy_by_path(connection, path)
            or (indexed_photo and indexed_photo.last_picture_id)
            or not (file := inspect_file(path))
        ):
            return None
        if is_kept_copy(connection, file.hash, path):
            return None
    is_unverified = file.verification is not None and photo.status == "waiting" and copy is None
    return (
        file if is_unverified or _is_rendered_from(context, file, photo) or (copy and file.hash == copy.hash) else None
    )


def _is_copy_offline(context: FixContext, copy: Copy, photo: Photo | None) -> bool:
    if photo and not is_present(photo.path):  # both files are moved or offline, and the index is out of date
        return True
    if context.layout.output_directory and copy.path.is_relative_to(context.layout.output_directory):
        return output_directory.is_offline(context)
    # The copy was beside its original or in a previous `output_dir`, so only its directory can be checked.
    return photo is not None and not copy.is_move_pending and not is_directory(copy.path.parent)


def stat_unchanged_original(photo: Photo, previous_stat: os.stat_result | None = None) -> os.stat_result:
    """Return the stat result of the original `photo`.

    Raises:
        PhotoChangedError: The file is missing, differs from the index, or was modified after `previous_stat`.
    """
    try:
        stat_result = stat_path(photo.path)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise PhotoChangedError(photo.path) from error
    is_modified = previous_stat is not None and previous_stat.st_ctime_ns != stat_result.st_ctime_ns
    if is_modified or not is_unchanged_since_indexing(stat_result, photo.size_bytes, photo.mtime_ns):
        raise PhotoChangedError(photo.path)
    return stat_result


def read_deletion_time(original_path: Path) -> float | None:
    """Return the latest Unix time at which `original_path` can have been unlinked, from its directory's mtime.

    Return None if the directory is missing too, is on a network share, or has an mtime in whole seconds.
    """
    try:
        mtime_ns = stat_path(original_path.parent).st_mtime_ns
    except OSError:
        return None
    return mtime_ns / 10**9 if mtime_ns % 10**9 and not is_on_network(os.fsencode(original_path.parent)) else None


def is_created_after_deletion(copy: Copy, photo: Photo) -> bool:
    """Return whether `photo` was created after the original of `copy` was unlinked, which rules out a move."""
    deleted_at = read_deletion_time(copy.original_path) if copy.original_path else copy.changed_at
    if deleted_at is None:
        return False
    try:
        birth_ns = read_birth_time_ns(photo.path)
    except OSError:
        return False
    if birth_ns is None or birth_ns / 10**9 == deleted_at:  # timestamps advance only once per clock tick
        return photo.mtime_ns != copy.last_mtime_ns
    return birth_ns / 10**9 > deleted_at and not is_on_network(os.fsencode(photo.path.parent))


def is_reimported(copy: Copy, photo: Photo) -> bool:
    """Return whether the original was deleted and imported again since `copy` was last inspected."""
    if photo.content_hash != copy.last_content_hash or copy.last_ctime_ns is None or not is_present(photo.path):
        return False
    birth_ns = read_birth_time_ns(photo.path)  # a new file can reuse the inode of the deleted one
    return get_inode(stat_path(photo.path)) != copy.last_inode if birth_ns is None else birth_ns > copy.last_ctime_ns

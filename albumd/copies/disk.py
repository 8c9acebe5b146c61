"""Atomic file operations. No other code creates, replaces or renames files among the user's photos.

A file appears complete or not at all, and never replaces one that the caller has not inspected.
Every call has a timeout, after which it raises IoTimeoutError.
"""

import ctypes
import errno
import os
import secrets
import shutil
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from albumd.errors import AlbumdError
from albumd.filesystem.fingerprints import get_fingerprint
from albumd.filesystem.timeouts import IoTimeoutError, add_timeout, call_with_timeout, is_present

# Space reserved for the system, the index and new photos.
RESERVED_BYTES = 256 * 2**20
# On a small disk, the reserve is limited to this fraction of its capacity.
RESERVED_FRACTION = 0.05

_AT_FDCWD, _RENAME_NOREPLACE, _STATX_BTIME = -100, 1, 0x800


class DiskFullError(AlbumdError):
    """Insufficient free space for another copy."""

    def __init__(self, directory: Path) -> None:
        super().__init__(
            f"The disk that holds {directory} is full, or nearly. Free some space, or set [fix] output_dir."
        )


class WriteFingerprint(NamedTuple):
    """The stat fields that reveal a write to a file."""

    size_bytes: int
    mtime_ns: int


@add_timeout
def read_write_fingerprint(path: Path) -> WriteFingerprint | None:
    """Return the fingerprint of `path`, or None if it does not exist. An unreadable directory raises OSError."""
    try:
        stat_result = os.lstat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
    return WriteFingerprint(*get_fingerprint(stat_result)[:2])


@add_timeout
def read_birth_time_ns(path: Path) -> int | None:
    """Return the creation time of `path` in Unix nanoseconds, or None if the system does not report it."""
    if sys.platform != "linux":
        seconds = getattr(path.stat(), "st_birthtime", None)
        return None if seconds is None else int(seconds * 10**9)
    statx, buffer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, buffer) != 0:
        return None
    mask, seconds, nanoseconds = struct.unpack_from("=I76xqI", buffer)  # stx_mask and stx_btime; see statx(2)
    return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else None


@add_timeout
def check_free_space(directory: Path, required_bytes: int) -> None:
    """Raise DiskFullError if writing `required_bytes` to `directory` would use reserved space."""
    usage = shutil.disk_usage(_find_existing_ancestor(directory))
    # Some network file systems report total == 0.
    if usage.total and usage.free - required_bytes < min(RESERVED_BYTES, RESERVED_FRACTION * usage.total):
        raise DiskFullError(directory)


@add_timeout
def is_writable(directory: Path) -> bool:
    """Return whether `directory`, or its nearest existing ancestor, is writable."""
    return os.access(_find_existing_ancestor(directory), os.W_OK)


@add_timeout
def create_mirror_directory(directory: Path, source_directory: Path) -> None:
    """Create `directory` and its missing parents, granting others no more access than `source_directory` does.

    Raises:
        OSError: `source_directory` is missing. Creating it on a disconnected share would hide that it is offline.
    """
    source_stat = source_directory.stat()
    if not directory.is_dir():
        create_mirror_directory(directory.parent, source_directory.parent)
        directory.mkdir(source_stat.st_mode & 0o777 | stat.S_IRWXU, exist_ok=True)
        _copy_owner(directory, source_stat)


@contextmanager
def write_temporary_file(
    directory: Path, data: bytes, source_stat: os.stat_result, journal_path: Path
) -> Iterator[Path]:
    """Write `data` to a hidden file in `directory`, and yield its path for the caller to rename.

    The file gets the times, mode and owner in `source_stat`. It is listed in `journal_path`, so that
    `remove_temporary_file` finds it if this process is killed.
    """
    check_free_space(directory, len(data))
    temporary_path = directory / f".albumd-{secrets.token_hex(8)}.tmp"
    try:
        with journal_path.open("ab") as file:
            file.write(b"\0" + os.fsencode(temporary_path))
        call_with_timeout(temporary_path, lambda: _write_new_file(temporary_path, data), len(data))
        copy_file_attributes(temporary_path, source_stat)
        yield temporary_path
        with suppress(IoTimeoutError):  # the rename has succeeded, and the caller must record that
            _fsync_directory(directory)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskFullError(directory) from error
        raise
    finally:
        remove_temporary_file(journal_path)


def remove_temporary_file(journal_path: Path) -> None:
    """Remove the files listed in `journal_path`. A file whose disk times out stays listed for the next call."""
    with suppress(OSError):
        if pending_paths := [
            encoded_path
            for encoded_path in journal_path.read_bytes().split(b"\0")
            if not _try_remove_temporary_file(encoded_path)
        ]:
            journal_path.write_bytes(b"\0".join(pending_paths))
        else:
            journal_path.unlink()


def _try_remove_temporary_file(encoded_path: bytes) -> bool:
    """Return False on timeout, and True otherwise."""
    temporary_path = Path(os.fsdecode(encoded_path))
    try:
        if temporary_path.match(".albumd-*.tmp") and is_present(temporary_path):
            remove_file(temporary_path)
    except OSError as error:
        return not isinstance(error, IoTimeoutError)
    return True


@add_timeout
def rename_no_replace(source_path: Path, target_path: Path) -> None:
    """Rename `source_path` to `target_path`. Raise FileExistsError if that exists, even if created concurrently."""
    if _rename_exclusively(source_path, target_path):
        return
    try:
        os.link(source_path, target_path)
    except FileExistsError:
        raise
    except OSError:
        # A share with neither exclusive renames nor hard links still supports exclusive creation.
        target_path.touch(0o600, exist_ok=False)
        try:
            source_path.replace(target_path)
        except OSError:
            target_path.unlink()
            raise
    else:
        remove_file(source_path)


@add_timeout
def replace_file(source_path: Path, target_path: Path) -> None:
    """Rename `source_path` over the existing `target_path`, even if that is read-only."""
    _clear_read_only(target_path)
    source_path.replace(target_path)


@add_timeout
def remove_file(path: Path) -> None:
    """Delete `path`, even if it is read-only."""
    _clear_read_only(path)
    path.unlink()


def _find_existing_ancestor(directory: Path) -> Path:
    return next((path for path in (directory, *directory.parents) if path.exists()), directory)


def _clear_read_only(path: Path) -> None:
    """Make `path` deletable on Windows. The copy of a read-only photo is read-only too."""
    if os.name == "nt":
        path.chmod(stat.S_IWRITE)


def _write_new_file(temporary_path: Path, data: bytes) -> None:
    if not _write_anonymous_file(temporary_path, data):
        with open(temporary_path, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            _write_and_fsync(file, data)


def _write_anonymous_file(path: Path, data: bytes) -> bool:
    """Write an O_TMPFILE file and link it to `path`, so that a kill leaves no partial file. False if unsupported."""
    if not (tmpfile_flag := getattr(os, "O_TMPFILE", 0)) or not os.path.isdir("/proc/self/fd"):
        return False
    try:
        descriptor = os.open(path.parent, tmpfile_flag | os.O_WRONLY, 0o600)
    except OSError:
        return False
    with open(descriptor, "wb") as file:
        _write_and_fsync(file, data)
        try:
            # Any `src_dir_fd` makes Python call linkat, which can follow the link; an absolute path ignores it.
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
        except OSError:
            return False
    return True


def _write_and_fsync(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


@add_timeout
def copy_file_attributes(path: Path, source_stat: os.stat_result) -> None:
    """Apply the times, owner and mode in `source_stat` to `path`, as far as permissions and the file system allow.

    FAT and many network shares store no owner or mode.
    """
    with suppress(OSError, OverflowError):
        os.utime(path, ns=(source_stat.st_atime_ns, source_stat.st_mtime_ns))
    _copy_owner(path, source_stat)
    with suppress(OSError):
        path.chmod(source_stat.st_mode & 0o777)


def _copy_owner(path: Path, source_stat: os.stat_result) -> None:
    if sys.platform != "win32":
        for uid, gid in ((-1, source_stat.st_gid), (source_stat.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, uid, gid)


def _rename_exclusively(source_path: Path, target_path: Path) -> bool:
    """Rename atomically without replacing. Return False if the system or file system does not support that."""
    if os.name == "nt":
        source_path.rename(target_path)
        return True
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        return False
    if renameat2(_AT_FDCWD, os.fsencode(source_path), _AT_FDCWD, os.fsencode(target_path), _RENAME_NOREPLACE) == 0:
        return True
    if (error_number := ctypes.get_errno()) in (errno.EEXIST, errno.EXDEV):
        raise OSError(error_number, os.strerror(error_number), str(target_path))
    return False


@add_timeout
def _fsync_directory(directory: Path) -> None:
    """Make a new entry in `directory` survive a power failure, where directories support fsync."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

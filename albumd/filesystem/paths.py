"""Byte-string paths as stored in the index, and mount information."""

import os
from collections.abc import Collection, Iterable

PATH_SEPARATOR = os.fsencode(os.sep)
# These report no events for changes that another host makes.
NETWORK_FILE_SYSTEMS = frozenset({
    "9p", "afpfs", "afs", "ceph", "cifs", "davfs", "drvfs", "fuse.davfs2", "fuse.glusterfs", "fuse.grpcfuse",
    "fuse.gvfsd-fuse", "fuse.rclone", "fuse.s3fs", "fuse.sshfs", "nfs", "nfs4", "remote", "smb3", "smbfs", "vboxsf",
    "virtiofs", "webdav",
})  # fmt: skip
UNC_PREFIX = b"\\\\"


def format_path(path: bytes | str | os.PathLike[str]) -> str:
    r"""Return `path` as the views show it: valid text, with each non-UTF-8 byte escaped as \xNN."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def get_descendant_range(directory: bytes) -> tuple[bytes, bytes]:
    """Return the half-open range of the paths below `directory`, for an SQL index range scan."""
    prefix = directory.rstrip(PATH_SEPARATOR)
    return prefix + PATH_SEPARATOR, prefix + bytes([PATH_SEPARATOR[0] + 1])


def is_within(path: bytes, directory: bytes) -> bool:
    """Return whether `path` is `directory` or a descendant of it."""
    return path == directory or path.startswith(get_descendant_range(directory)[0])


def resolve_path(path: str | bytes | os.PathLike[str]) -> bytes:
    """Return the canonical path: absolute, with symbolic links resolved."""
    return os.fsencode(os.path.realpath(path))


def find_containing_directory(path: bytes, directories: Iterable[bytes]) -> bytes | None:
    """Return the innermost of `directories` that contains `path`, or None."""
    return max((directory for directory in directories if is_within(path, directory)), key=len, default=None)


def find_volume_path(directory: bytes, volume_paths: Collection[bytes]) -> bytes:
    """Return the innermost of `volume_paths` (watch roots and mount points) that contains `directory`.

    The default is the file system root. The whole volume is marked offline when I/O on `directory` times out.
    """
    while directory not in volume_paths and directory != (parent := os.path.dirname(directory)):
        directory = parent
    return directory


def list_mounts() -> dict[bytes, str]:
    """Return the file system type of each mount point."""
    import psutil

    return {
        os.fsencode(mount.mountpoint): "remote" if "remote" in mount.opts.split(",") else mount.fstype
        for mount in psutil.disk_partitions(all=True)
    }


def is_on_network(directory: bytes) -> bool:
    """Return whether `directory`, or a mount below it, is on a network file system."""
    mounts = list_mounts()
    containing_mount = find_containing_directory(directory, mounts)
    return directory.startswith(UNC_PREFIX) or any(
        fs_type in NETWORK_FILE_SYSTEMS
        for mount_path, fs_type in mounts.items()
        if mount_path == containing_mount or is_within(mount_path, directory)
    )

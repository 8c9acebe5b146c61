"""File status values that detect a change without reading the file."""

import os

Fingerprint = tuple[int, int, int]
"""Size in bytes, mtime_ns and ctime_ns. The ctime detects an edit that restored the size and mtime."""

_SQLITE_INTEGER_LIMIT = 2**63


def get_fingerprint(stat_result: os.stat_result) -> Fingerprint:
    """Return the fingerprint of `stat_result`. A timestamp that SQLite cannot store becomes 0."""
    mtime_ns, ctime_ns = stat_result.st_mtime_ns, stat_result.st_ctime_ns
    # An unset NTFS timestamp reads as the year 1601, which overflows a 64-bit count of nanoseconds.
    return (
        stat_result.st_size,
        mtime_ns if abs(mtime_ns) < _SQLITE_INTEGER_LIMIT else 0,
        ctime_ns if abs(ctime_ns) < _SQLITE_INTEGER_LIMIT else 0,
    )


def is_unchanged_since_indexing(stat_result: os.stat_result, size_bytes: int, mtime_ns: int) -> bool:
    """Return whether size and mtime match. The ctime is ignored, because a chown or a new hard link also changes it."""
    return get_fingerprint(stat_result)[:2] == (size_bytes, mtime_ns)


def get_inode(stat_result: os.stat_result) -> int | None:
    """Return the inode number reduced to SQLite's integer range, or None if it is 0."""
    return stat_result.st_ino % _SQLITE_INTEGER_LIMIT or None

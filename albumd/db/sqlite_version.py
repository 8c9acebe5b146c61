"""The SQLite version check. Python uses the system's SQLite, which can be outdated on a NAS."""

import sqlite3

from albumd.errors import AlbumdError

# The first version that supports RETURNING.
MIN_SQLITE_VERSION = (3, 35)


class UnsupportedSqliteError(AlbumdError):
    """A SQLite library older than `MIN_SQLITE_VERSION`."""


def check_sqlite_version() -> None:
    """Raise UnsupportedSqliteError if SQLite is older than `MIN_SQLITE_VERSION`."""
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        actual, minimum = (".".join(map(str, parts)) for parts in (sqlite3.sqlite_version_info, MIN_SQLITE_VERSION))
        raise UnsupportedSqliteError(
            f"This Python has SQLite {actual}, and albumd needs {minimum} or later. Install albumd with a Python that "
            "brings its own (`uv tool install --managed-python .`), or use the container."
        )

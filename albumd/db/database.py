"""Index connections: concurrent readers, and a single writer across threads and processes."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from filelock import FileLock
from sqlalchemy import Connection as Connection
from sqlalchemy import QueuePool, create_engine
from sqlalchemy.exc import DBAPIError

from albumd.db.sqlite_version import check_sqlite_version
from albumd.errors import AlbumdError

PRIVATE_FILE_MODE = 0o600
BUSY_TIMEOUT_SECONDS = 30
LOCK_POLL_SECONDS = 0.005
# A long read transaction prevents WAL reuse. When it ends, the WAL is truncated to this size.
MAX_WAL_BYTES = 16 * 2**20

_CORRUPTION_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_UNAVAILABLE_CODES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}


class CorruptIndexError(AlbumdError):
    """A corrupt index file. albumd replaces it only on request."""

    def __init__(self, path: Path, detail: object) -> None:
        super().__init__(f"The index {path} is damaged ({detail}). `albumd doctor` explains how to recover.")


class IndexUnavailableError(AlbumdError):
    """An index whose disk is full, failing or read-only, or that another program has locked."""


def get_raw_connection(connection: Connection) -> sqlite3.Connection:
    """Return the driver connection behind `connection`, in the same transaction.

    It is intended for small queries, where SQLAlchemy's overhead would exceed SQLite's execution time.
    """
    return cast(sqlite3.Connection, connection.connection.driver_connection)


class Database:
    """A thread-safe connection pool for the index at `path`.

    Construction does not create or modify the file; `migrate.migrate_database` does. `pre_commit_hook` runs at the end
    of every write transaction.
    """

    def __init__(self, path: Path, pre_commit_hook: Callable[[Connection], None] = lambda _: None) -> None:
        check_sqlite_version()
        self.path = path
        self.engine = create_engine("sqlite://", creator=self._open_connection, poolclass=QueuePool, max_overflow=-1)
        self.engine.update_execution_options(index_path=path)
        self._pre_commit_hook = pre_commit_hook
        # Before SQLite 3.51.3, a checkpoint could race with another connection's commit. The operating system
        # releases this lock when its process exits.
        self._process_lock = FileLock(path.with_suffix(".write-lock"), mode=PRIVATE_FILE_MODE)
        self._thread_lock = threading.RLock()
        self._write_connection: Connection | None = None

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        """Yield a connection to a consistent snapshot. It neither blocks writers nor is blocked by them."""
        with self.translate_errors(), self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def open_raw_connection(self) -> Iterator[sqlite3.Connection]:
        """Yield a driver connection in autocommit mode, so that each query sees the latest commit."""
        with self.translate_errors(), self.engine.connect() as connection:
            yield get_raw_connection(connection)

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Yield a write transaction that commits unless the block raises. A nested call joins the outer one."""
        with self.acquire_write_lock():
            if self._write_connection is not None:
                yield self._write_connection
                return
            with self.translate_errors(), self.engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                self._write_connection = connection
                try:
                    yield connection
                    self._pre_commit_hook(connection)
                finally:
                    self._write_connection = None

    @contextmanager
    def acquire_write_lock(self) -> Iterator[None]:
        """Hold the reentrant lock that excludes writers in other threads and processes."""
        with self._thread_lock, self._process_lock.acquire(poll_interval=LOCK_POLL_SECONDS):
            yield

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert SQLite errors that a user can resolve to CorruptIndexError or IndexUnavailableError."""
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            error_code = getattr(cause, "sqlite_errorcode", 0) & 0xFF  # the low byte is the primary code
            if error_code in _CORRUPTION_CODES:
                raise CorruptIndexError(self.path, cause) from error
            if error_code in _UNAVAILABLE_CODES:
                raise IndexUnavailableError(f"Cannot use the index {self.path}: {cause}.") from error
            raise

    def check_integrity(self) -> None:
        """Raise CorruptIndexError if SQLite's integrity check, which reads every page, fails."""
        with self.begin_read() as connection:
            result = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()
        if result != "ok":
            raise CorruptIndexError(self.path, result.splitlines()[-1])

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()

    def _open_connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        # In WAL mode, NORMAL may lose the latest commits on power failure, but never corrupts the file.
        for pragma in ("foreign_keys = ON", "synchronous = NORMAL", f"journal_size_limit = {MAX_WAL_BYTES}"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

"""The ledger of what albumd has created in Immich. It has its own database file, which an index rebuild keeps."""

import json
import sqlite3
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from albumd.errors import AlbumdError

FILE_NAME = "immich.db"
_CREATE_TABLE_SQL = """CREATE TABLE IF NOT EXISTS entries (
    user_id TEXT, collection TEXT, key TEXT, state TEXT NOT NULL, remote_id TEXT, asset_ids TEXT NOT NULL,
    PRIMARY KEY (user_id, collection, key)
) WITHOUT ROWID"""


class LedgerEntry(NamedTuple):
    """A stack, an album, a favourite or an album member."""

    state: Literal["pending", "owned", "released"]
    """`pending` is committed before a request that creates or deletes the object, so that the next sync can resolve
    an unknown outcome. `released` means that the user changed the object."""
    remote_id: str | None = None
    """The id of a stack or an album, once it is known."""
    asset_ids: tuple[str, ...] = ()
    """A stack's assets, primary first."""


class Ledger:
    """The entries of the Immich user with `user_id`. Each write is one durable transaction."""

    def __init__(self, connection: sqlite3.Connection, user_id: str) -> None:
        self._connection = connection
        self._user_id = user_id

    def get_entries(self, collection: str) -> dict[str, LedgerEntry]:
        """Return the entries of `collection`, by key."""
        sql = "SELECT key, state, remote_id, asset_ids FROM entries WHERE user_id = ? AND collection = ?"
        return {
            key: LedgerEntry(state, remote_id, tuple(json.loads(asset_ids)))
            for key, state, remote_id, asset_ids in self._connection.execute(sql, (self._user_id, collection))
        }

    def put_entries(self, collection: str, entries: Mapping[str, LedgerEntry]) -> None:
        """Insert or replace `entries` in `collection`."""
        rows = (
            (self._user_id, collection, key, entry.state, entry.remote_id, json.dumps(entry.asset_ids))
            for key, entry in entries.items()
        )
        with self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", rows)

    def delete_entries(self, collection: str, keys: Iterable[str]) -> None:
        """Delete the entries with `keys` from `collection`."""
        sql = "DELETE FROM entries WHERE user_id = ? AND collection = ? AND key = ?"
        with self._connection:
            self._connection.executemany(sql, ((self._user_id, collection, key) for key in keys))


@contextmanager
def open_ledger(data_directory: Path, user_id: str, *, is_dry_run: bool) -> Generator[Ledger]:
    """Yield the ledger in `data_directory`, or an in-memory copy of it if `is_dry_run`."""
    path = data_directory / FILE_NAME
    try:
        with closing(sqlite3.connect(":memory:" if is_dry_run else path)) as connection:
            if is_dry_run and path.exists():
                with closing(sqlite3.connect(path)) as source:
                    source.backup(connection)
            connection.execute(_CREATE_TABLE_SQL)
            yield Ledger(connection, user_id)
    except sqlite3.Error as error:
        raise AlbumdError(f"Cannot use {path}, the record of albumd's changes in Immich: {error}.") from error

"""Execution of a user's SQL on a connection that can only read the index."""

import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

from albumd.db.database import Database
from albumd.errors import UsageError

QueryResult = tuple[list[str], Iterator[tuple[Any, ...]]]
"""The column names, and a lazy iterator over the rows."""

READ_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
INTROSPECTION_PRAGMAS = ("table_list", "table_info", "table_xinfo", "index_list", "index_info", "foreign_key_list")
FORBIDDEN_FUNCTIONS = ("load_extension", "fts3_tokenizer")
# Python handles SIGINT only while Python code runs, so SQLite calls back at this interval: every few milliseconds.
PROGRESS_HANDLER_STEPS = 100_000
# On a new connection, an unknown column in a query that names no table is reported as SQLITE_SCHEMA.
QUERY_ERROR_CODES = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_SCHEMA, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG)
# Most of these have the same error code as a syntax error, so they are matched by message.
AUTHORISATION_ERROR_PREFIXES = (
    "not authorized",
    "authorization denied",
    "cannot modify",
    "table sqlite_master may not",
)
READ_ONLY_MESSAGE = "`albumd sql` only reads: it cannot change the index, attach a file or load an extension."


@contextmanager
def execute_read_only(db: Database, query: str) -> Generator[QueryResult]:
    """Execute `query`, and raise UsageError if it is invalid or would do more than read."""
    uri = f"{db.path.as_uri()}?mode=ro"
    with db.translate_errors(), closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
        connection.text_factory = lambda text: text.decode(errors="backslashreplace")
        connection.set_authorizer(_authorise_action)
        connection.set_progress_handler(lambda: None, PROGRESS_HANDLER_STEPS)
        try:
            cursor = connection.execute(query)
            if not cursor.description:
                raise UsageError('Give a query that returns rows, like "SELECT path FROM photos".')
            yield [column[0] for column in cursor.description], cursor
        except UnicodeEncodeError as error:
            raise UsageError("The query is not UTF-8 text. Match such a name by its path_bytes.") from error
        except sqlite3.ProgrammingError as error:
            raise UsageError(f"SQL: {str(error).rstrip('.')}.") from error
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
                raise KeyboardInterrupt from None
            if str(error).startswith(AUTHORISATION_ERROR_PREFIXES):
                raise UsageError(READ_ONLY_MESSAGE) from error
            if error.sqlite_errorcode in QUERY_ERROR_CODES:
                raise UsageError(f"SQL: {error}.") from error
            raise


def _authorise_action(action: int, first_argument: str | None, second_argument: str | None, *_: str | None) -> int:
    is_allowed = (
        action in READ_ACTIONS
        or (action == sqlite3.SQLITE_FUNCTION and second_argument not in FORBIDDEN_FUNCTIONS)
        or (action == sqlite3.SQLITE_PRAGMA and str(first_argument).lower() in INTROSPECTION_PRAGMAS)
        # SQLite requests this on the first use of json_each or pragma_table_info, and writes nothing.
        or (action == sqlite3.SQLITE_UPDATE and first_argument == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY

"""The use case behind `albumd sql`."""

from contextlib import AbstractContextManager

from albumd.db.queries.user_sql import QueryResult, execute_read_only
from albumd.library.session import Library


def run_query(library: Library, query: str) -> AbstractContextManager[QueryResult]:
    """Execute the user's `query`, and raise UsageError if it is invalid or would do more than read."""
    return execute_read_only(library.db, query)

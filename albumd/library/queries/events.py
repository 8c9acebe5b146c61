"""The list of events."""

from albumd.db.queries.events import Event, list_event_rows
from albumd.library.session import Library

__all__ = ["Event", "list_events"]


def list_events(library: Library, limit: int | None = None, offset: int = 0) -> list[Event]:
    """Return up to `limit` events (None for all), newest first, after skipping `offset` of them."""
    with library.db.begin_read() as connection:
        return list_event_rows(connection, limit, offset)

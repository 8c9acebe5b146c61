"""Conversion between list filters and URL query strings."""

from dataclasses import replace
from datetime import date
from typing import Annotated
from urllib.parse import quote, unquote_to_bytes, urlencode

from pydantic import BaseModel, Field
from starlette.requests import Request

from albumd.db.queries.review_lists import ListFilter, ListName, PageCursor

# SQLite integers are signed 64-bit values.
RowId = Annotated[int, Field(gt=-(2**63), lt=2**63)]


class ListQuery(BaseModel):
    """The query parameters that select a list, its filters and a range of it."""

    list_name: Annotated[ListName, Field(alias="list")] = "attention"
    quoted_directory: Annotated[str | None, Field(alias="folder")] = None
    """Percent-encoded once more than the rest of the query, because a path need not be valid UTF-8."""
    start_date: Annotated[date | None, Field(alias="from")] = None
    end_date: Annotated[date | None, Field(alias="to")] = None
    person: str | None = None
    after_time: str | None = None
    after_id: RowId | None = None
    through_time: str | None = None
    through_id: RowId | None = None
    anchor_id: Annotated[RowId | None, Field(alias="at")] = None
    """The photo to scroll to."""

    @property
    def list_filter(self) -> ListFilter:
        """The list and its filters."""
        directory = unquote_to_bytes(self.quoted_directory) if self.quoted_directory else None
        return ListFilter(self.list_name, directory, self.start_date, self.end_date, self.person)

    @property
    def start_cursor(self) -> PageCursor | None:
        """The exclusive start of the range."""
        return None if self.after_id is None else PageCursor(self.after_time, self.after_id)

    @property
    def end_cursor(self) -> PageCursor | None:
        """The inclusive end of the range."""
        return None if self.through_id is None else PageCursor(self.through_time, self.through_id)


def parse_list_query(request: Request) -> ListQuery:
    """Validate the query of `request`, ignoring the empty fields that a form submits."""
    return ListQuery.model_validate({name: value for name, value in request.query_params.items() if value})


def is_html_request(request: Request) -> bool:
    """Return whether `request` is a browser navigation rather than a script's request."""
    return "text/html" in request.headers.get("accept", "")


def quote_directory(directory: bytes) -> str:
    """Percent-encode `directory` for the query parameter `folder`."""
    return quote(directory)


def build_query_string(
    list_filter: ListFilter,
    list_name: ListName | None = None,
    directory: bytes | None = None,
    start_cursor: PageCursor | None = None,
) -> str:
    """Return the query string of `list_filter`, with `list_name` and `directory` overriding its fields."""
    list_filter = replace(
        list_filter, list_name=list_name or list_filter.list_name, directory=directory or list_filter.directory
    )
    parameters = {
        "list": list_filter.list_name,
        "folder": list_filter.directory and quote_directory(list_filter.directory),
        "from": list_filter.start_date,
        "to": list_filter.end_date,
        "person": list_filter.person,
        "after_time": start_cursor and start_cursor.taken_at,
        "after_id": start_cursor and start_cursor.id,
    }
    return "?" + urlencode({name: value for name, value in parameters.items() if value})

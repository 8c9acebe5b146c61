"""GET routes of the search results and the event list."""

from datetime import date
from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from albumd.db.queries.photo_list import PhotoQuery
from albumd.db.queries.review_lists import ListFilter
from albumd.errors import UsageError
from albumd.grouping.event_rules import format_date_range
from albumd.library.queries.search import warm_up_content_search
from albumd.library.session import Library
from albumd.review.overview import list_person_names
from albumd.review.search import get_event_page, get_result_page
from albumd.web.pages import render_template
from albumd.web.query_params import RowId

MAX_PAGE_NUMBER = 100_000


class SearchParameters(BaseModel):
    """The query parameters of the search form and its pagination."""

    text: Annotated[str, Field(alias="q")] = ""
    since: date | None = None
    until: date | None = None
    person: str | None = None
    min_rating: Annotated[int | None, Field(alias="rating", ge=0, le=5)] = None
    event_id: Annotated[RowId | None, Field(alias="event")] = None
    page_number: Annotated[int, Field(alias="page", ge=1, le=MAX_PAGE_NUMBER)] = 1

    @property
    def is_filtered(self) -> bool:
        """Whether a filter other than the event is set."""
        return any((self.since, self.until, self.person, self.min_rating))

    def build_query(self) -> PhotoQuery:
        """Return the filters. Raise UsageError if the dates are in the wrong order."""
        return PhotoQuery(
            person=self.person,
            since=self.since.isoformat() if self.since else None,
            until=self.until.isoformat() if self.until else None,
            event_id=self.event_id,
            min_rating=self.min_rating,
        )

    def build_page_url(self, page_number: int) -> str:
        """Return the relative URL of the page with `page_number`."""
        return "?" + urlencode(self.model_dump(by_alias=True, exclude_defaults=True) | {"page": page_number})


class SearchRoutes:
    """The routes of the search results and the event list."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self.routes = [
            Route("/search", self.get_search_page),
            Route("/search/warm-up", self.warm_up_search),
            Route("/events", self.get_events_page),
        ]

    def get_search_page(self, request: Request) -> Response:
        """Render one page of the photos that match the text and the filters."""
        parameters = _parse_parameters(request)
        render_page = partial(
            render_template,
            "search.html",
            parameters=parameters,
            person_names=list_person_names(self._library),
            format_date_range=format_date_range,
        )
        try:
            query = parameters.build_query()
        except UsageError as error:
            return render_page(400, page=None, error_message=str(error))
        page = get_result_page(self._library, parameters.text.strip(), query, parameters.page_number - 1)
        # The photo page steps through this list, which is the closest one to the filters.
        start_date, end_date = parameters.since, parameters.until
        if page.event:
            start_date, end_date = (
                date.fromisoformat(time[:10]) for time in (page.event.starts_at, page.event.ends_at)
            )
        card_filter = ListFilter("all", start_date=start_date, end_date=end_date, person=parameters.person)
        return render_page(page=page, card_filter=card_filter)

    def warm_up_search(self, request: Request) -> Response:
        """Load the content model while the user types a query."""
        warm_up_content_search(self._library)
        return Response(status_code=204)

    def get_events_page(self, request: Request) -> Response:
        """Render one page of events."""
        parameters = _parse_parameters(request)
        page = get_event_page(self._library, parameters.page_number - 1)
        return render_template("events.html", parameters=parameters, page=page, format_date_range=format_date_range)


def _parse_parameters(request: Request) -> SearchParameters:
    return SearchParameters.model_validate({name: value for name, value in request.query_params.items() if value})

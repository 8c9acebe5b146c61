"""GET routes of the Activity list, and of the photos that one run handled."""

from datetime import datetime

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from albumd.db.queries.review_lists import ListFilter
from albumd.library.history import describe_run
from albumd.library.session import Library
from albumd.review.activity import get_outcome_page, get_run_page
from albumd.web.pages import render_template
from albumd.web.query_params import RowId
from albumd.web.search import SearchParameters


class ActivityParameters(SearchParameters):
    """The pagination parameters, and the run to show."""

    run: RowId | None = None


class ActivityRoutes:
    """The route of the Activity list."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self.routes = [Route("/activity", self.get_activity_page)]

    def get_activity_page(self, request: Request) -> Response:
        """Render one page of the runs, or of the photos in the run that the parameter `run` names."""
        parameters = ActivityParameters.model_validate(dict(request.query_params))
        page_index = parameters.page_number - 1
        if parameters.run is None:
            template, page = "activity.html", get_run_page(self._library, page_index)
        else:
            template, page = "run.html", get_outcome_page(self._library, parameters.run, page_index)
        return render_template(
            template,
            parameters=parameters,
            page=page,
            card_filter=ListFilter("copies"),
            describe_run=describe_run,
            format_run_time=lambda run: f"{datetime.fromisoformat(run.started_at).astimezone():%a %d %b %Y, %H:%M}",
        )

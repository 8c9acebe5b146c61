"""The Starlette application of the review page, and its error responses."""

import mimetypes
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from albumd.db.database import IndexUnavailableError
from albumd.errors import AlbumdError, OfflineError
from albumd.filesystem.paths import format_path
from albumd.library.session import Library
from albumd.review.actions import ReviewActions
from albumd.review.best_take import BestTakeService
from albumd.review.photos import NotFoundError
from albumd.review.previews import PreviewService
from albumd.web.actions import ActionRoutes
from albumd.web.activity import ActivityRoutes
from albumd.web.best_take import BestTakeRoutes
from albumd.web.culling import CullingRoutes
from albumd.web.eye_choices import EyeChoiceRoutes
from albumd.web.highlights import HighlightRoutes
from albumd.web.pages import PageRoutes, render_template
from albumd.web.query_params import is_html_request
from albumd.web.search import SearchRoutes
from albumd.web.spares import SpareRoutes

# On Windows, `mimetypes` reads the registry, which often maps .js to text/plain. Browsers refuse to run such scripts.
mimetypes.add_type("text/javascript", ".js")


@contextmanager
def create_review_app(library: Library) -> Iterator[Starlette]:
    """Yield the application. On exit, wait until all accepted copies are written."""
    preview_service = PreviewService(library)
    with closing(ReviewActions(library, preview_service)) as review_actions:
        yield Starlette(
            routes=[
                *PageRoutes(library, preview_service).routes,
                *ActionRoutes(library, review_actions).routes,
                *EyeChoiceRoutes(library, preview_service, review_actions).routes,
                *CullingRoutes(library, review_actions).routes,
                *BestTakeRoutes(BestTakeService(library, preview_service, review_actions), review_actions).routes,
                *HighlightRoutes(library, preview_service, review_actions).routes,
                *SearchRoutes(library).routes,
                *SpareRoutes(library, review_actions).routes,
                *ActivityRoutes(library).routes,
                Mount("/static", StaticFiles(packages=[("albumd.web", "static")])),
            ],
            exception_handlers=dict.fromkeys((AlbumdError, ValidationError, 404), _build_error_response),
        )


def _build_error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        detail = error.errors()[0]
        status_code, message = 400, f"Invalid {' '.join(map(str, detail['loc'])) or 'request'}: {detail['msg']}."
    elif isinstance(error, HTTPException):
        status_code, message = 404, "There is no such page."
    elif isinstance(error, OfflineError | IndexUnavailableError):
        status_code, message = 503, format_path(str(error))
    else:
        status_code, message = 404 if isinstance(error, NotFoundError) else 409, format_path(str(error))
    if is_html_request(request):
        return render_template("error.html", status_code, message=message)
    return PlainTextResponse(message, status_code)

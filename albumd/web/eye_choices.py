"""Routes that preview and choose eye donors on the photo page."""

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from albumd.copies.report import FixReport
from albumd.db.queries.photos import Photo
from albumd.library.eye_choices import choose_eyes
from albumd.library.session import Library
from albumd.review.actions import ReviewActions
from albumd.review.eye_choices import list_eye_choice_rows
from albumd.review.photos import get_photo_view
from albumd.review.previews import PreviewService
from albumd.web.actions import create_action_route
from albumd.web.pages import IMMUTABLE_CACHE_HEADERS, parse_photo_id
from albumd.web.query_params import RowId


class EyeChoiceBody(BaseModel):
    """A request body with a face id and the `value` of an eye choice."""

    face_id: RowId
    value: str


class EyeChoiceRoutes:
    """The routes of the eye choice rows."""

    def __init__(self, library: Library, preview_service: PreviewService, review_actions: ReviewActions) -> None:
        self._library, self._preview_service = library, preview_service
        self.routes = [
            Route("/photos/{id}/eyes/{job_key}/{index}", self.get_image),
            create_action_route(review_actions, "eyes", EyeChoiceBody, self.choose_donor),
        ]

    def get_image(self, request: Request) -> Response:
        """Return the preview of one choice. The URL contains the job's key, so a cached image is never stale."""
        rows = list_eye_choice_rows(self._library, get_photo_view(self._library, parse_photo_id(request)))
        job = next((row.job for row in rows if row.job.cache_key == request.path_params["job_key"]), None)
        jpeg = self._preview_service.get_job_output(job, request.path_params["index"])
        return Response(jpeg, media_type="image/jpeg", headers=IMMUTABLE_CACHE_HEADERS)

    def choose_donor(self, photo: Photo, body: EyeChoiceBody) -> FixReport:
        """Record the eye donor for one face."""
        return choose_eyes(self._library, photo, body.face_id, body.value)

"""Routes of the best take page."""

from typing import Literal

from pydantic import BaseModel, FiniteFloat
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from albumd.copies.report import FixReport
from albumd.db.queries.photos import Photo
from albumd.review.actions import ReviewActions
from albumd.review.best_take import BestTakeService
from albumd.review.previews import PreviewJob
from albumd.web.actions import PreviewBody, create_action_route
from albumd.web.pages import IMMUTABLE_CACHE_HEADERS, parse_photo_id, render_template
from albumd.web.query_params import RowId, parse_list_query


class FaceSwapQuery(BaseModel):
    """The query of a swap preview: a point on the person, in pixels, and the donor face id."""

    x: FiniteFloat
    y: FiniteFloat
    face: RowId


class FaceChoiceBody(BaseModel):
    """A request body with a point on the person, in pixels, and the face to use."""

    x: FiniteFloat
    y: FiniteFloat
    face: RowId | Literal["own", "auto"]


class BestTakeRoutes:
    """The routes that preview, edit and accept a best take."""

    def __init__(self, service: BestTakeService, review_actions: ReviewActions) -> None:
        self._service = service
        self.routes = [
            Route("/photos/{id}/best-take", self.get_page),
            Route("/photos/{id}/best-take/result", self.get_result),
            Route("/photos/{id}/best-take/trial", self.get_face_swap),
            create_action_route(review_actions, "best-take/choose", FaceChoiceBody, self.choose_face),
            create_action_route(review_actions, "best-take/keep", PreviewBody, self.accept_best_take),
        ]

    def get_page(self, request: Request) -> Response:
        """Render the best take page."""
        return render_template(
            "best_take.html",
            best_take=self._service.get_view(parse_photo_id(request)),
            list_filter=parse_list_query(request).list_filter,
        )

    def get_result(self, request: Request) -> Response:
        """Return the outcome or image of the complete best take."""
        return self._build_job_response(request, self._service.build_result_job(parse_photo_id(request)))

    def get_face_swap(self, request: Request) -> Response:
        """Return the outcome or image of one face swap."""
        query = FaceSwapQuery.model_validate(dict(request.query_params))
        return self._build_job_response(
            request, self._service.build_swap_job(parse_photo_id(request), (query.x, query.y), query.face)
        )

    def choose_face(self, photo: Photo, body: FaceChoiceBody) -> None:
        """Record the face to use for one person."""
        self._service.choose_face(photo, (body.x, body.y), body.face)

    def accept_best_take(self, photo: Photo, body: PreviewBody) -> FixReport:
        """Write the best take whose plan id is `body.preview_id`."""
        return self._service.accept_best_take(photo, body.preview_id)

    def _build_job_response(self, request: Request, job: PreviewJob) -> Response:
        """Return the JSON outcome of `job`, or its image if the query parameter `v` gives the outcome's version."""
        if (version := request.query_params.get("v")) is None:
            return JSONResponse(self._service.get_outcome(job))
        return Response(self._service.get_image(job, version), media_type="image/jpeg", headers=IMMUTABLE_CACHE_HEADERS)

"""POST routes of the photo page. A response contains a message for the user and the request that takes it back."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from albumd.copies.report import FixReport
from albumd.db.queries.photos import Photo
from albumd.library import actions
from albumd.library.session import Library
from albumd.review.actions import ReviewActions
from albumd.review.photos import get_photo_view
from albumd.web.messages import describe_outcome
from albumd.web.pages import parse_photo_id
from albumd.web.query_params import RowId


class EmptyBody(BaseModel):
    """A request body with no fields."""


class PreviewBody(BaseModel):
    """A request body that identifies the preview that the page showed."""

    preview_id: str


class TokenBody(BaseModel):
    """A request body with a snapshot token."""

    token: str


class MarkBody(BaseModel):
    """A request body that sets the eye state of a face. `auto` deletes the mark."""

    face_id: RowId
    state: Literal["open", "closed", "down", "unknown", "auto"]


class RedEyeBody(BaseModel):
    """A request body that identifies a red eye."""

    red_eye_id: RowId


class ClickBody(BaseModel):
    """A click and its search radius, in pixels of the upright photo."""

    x: FiniteFloat
    y: FiniteFloat
    max_distance_px: Annotated[FiniteFloat, Field(ge=0)] | None = None


class ActionQuery(BaseModel):
    """The query of an action's URL."""

    picture: RowId | None = None
    """The id of the picture that the page showed. The action is refused if the file now has another."""


class ActionRoutes:
    """The routes that record decisions about one photo."""

    def __init__(self, library: Library, review_actions: ReviewActions) -> None:
        self._library = library
        self._review_actions = review_actions
        self.routes = [
            create_action_route(review_actions, "accept", PreviewBody, self.accept_preview),
            create_action_route(review_actions, "fix", PreviewBody, self.fix_photo),
            create_action_route(review_actions, "undo", EmptyBody, self.undo_fix),
            create_action_route(review_actions, "mark", MarkBody, self.mark_face),
            create_action_route(review_actions, "red-eye", ClickBody, self.add_red_eye),
            create_action_route(review_actions, "not-red", RedEyeBody, self.reject_red_eye),
            create_action_route(review_actions, "restore-red-eyes", EmptyBody, self.restore_red_eyes),
            create_action_route(review_actions, "restore-failure", EmptyBody, self.restore_failure),
            Route("/photos/{id}/take-back", self.take_back_action, methods=["POST"]),
        ]

    def accept_preview(self, photo: Photo, body: PreviewBody) -> None:
        """Accept the photo as previewed, or dismiss an unreadable file."""
        self._review_actions.accept_preview(photo, body.preview_id)

    def fix_photo(self, photo: Photo, body: PreviewBody) -> FixReport:
        """Write the previewed copy now."""
        return self._review_actions.write_previewed_copy(photo, body.preview_id)

    def undo_fix(self, photo: Photo, _: EmptyBody) -> FixReport:
        """Remove or decline the photo's copy, without removing that of its twin."""
        return actions.undo_fixes(self._library, [photo.path], is_twin_included=False)

    def mark_face(self, photo: Photo, body: MarkBody) -> FixReport:
        """Set the eye state of one face."""
        face = get_photo_view(self._library, photo.id).get_face(body.face_id)
        # The user has not previewed new eyes for a face marked as closed, so they are not added to the copy yet.
        return actions.mark_face(self._library, face.id, body.state, is_addition_allowed=body.state != "closed")

    def add_red_eye(self, photo: Photo, body: ClickBody) -> FixReport:
        """Add and correct the red pupil nearest to the click."""
        return actions.add_red_eye(
            self._library, photo.path, body.x, body.y, body.max_distance_px, is_red_eye_only=True
        )

    def reject_red_eye(self, photo: Photo, body: RedEyeBody) -> FixReport:
        """Reject one red eye as a false positive."""
        red_eye = get_photo_view(self._library, photo.id).get_red_eye(body.red_eye_id)
        return actions.reject_red_eye(self._library, red_eye.id)

    def restore_red_eyes(self, photo: Photo, _: EmptyBody) -> FixReport:
        """Restore all rejected red eyes of the photo."""
        return actions.restore_red_eyes(self._library, photo.path)

    def restore_failure(self, photo: Photo, _: EmptyBody) -> None:
        """Return a dismissed, unreadable file to the lists."""
        actions.restore_failure(self._library, photo)

    async def take_back_action(self, request: Request) -> Response:
        """Take back the action that returned the body's token."""
        photo_id, body = parse_photo_id(request), TokenBody.model_validate_json(await request.body())
        outcome = await run_in_threadpool(self._review_actions.take_back_action, photo_id, body.token)
        return JSONResponse({"message": describe_outcome(outcome, "Taken back.")})


def create_action_route[Body: BaseModel](
    review_actions: ReviewActions,
    name: str,
    body_model: type[Body],
    handler: Callable[[Photo, Body], FixReport | None],
    *,
    is_burst_wide: bool = False,
    get_other_photo_ids: Callable[[Body], Sequence[int]] = lambda _: (),
) -> Route:
    """Return the route `POST /photos/{id}/<name>`, which calls `handler` in a thread with the validated body.

    `handler` only changes state. The message and the Take back request are derived from what it stored.
    `is_burst_wide` must be set if it also changes the other shots of the photo's burst, and `get_other_photo_ids`
    must return any other photos that it changes.
    """

    async def handle_request(request: Request) -> Response:
        photo_id, body = parse_photo_id(request), body_model.model_validate_json(await request.body())
        query = ActionQuery.model_validate(dict(request.query_params))
        outcome, token = await run_in_threadpool(
            review_actions.run_action,
            photo_id,
            lambda photo: handler(photo, body),
            query.picture,
            is_burst_wide=is_burst_wide,
            other_photo_ids=get_other_photo_ids(body),
        )
        response: dict[str, object] = {"message": describe_outcome(outcome), "failed": outcome.has_failed}
        if not all(change.is_empty for change in outcome.changes):
            file_name, url = outcome.changes[0].after.photo.name, f"/photos/{photo_id}/take-back"
            response["take_back"] = {"name": file_name, "url": url, "body": {"token": token}}
        return JSONResponse(response)

    return Route(f"/photos/{{id}}/{name}", handle_request, methods=["POST"])

"""Routes of the culling page."""

from typing import Literal

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from albumd.db.queries.photos import Photo
from albumd.library.choices import set_choice
from albumd.library.session import Library
from albumd.review.actions import ReviewActions
from albumd.review.crops import SCREEN_SIDE_PX
from albumd.review.culling import get_culling_view
from albumd.web.actions import create_action_route
from albumd.web.pages import parse_photo_id, render_template
from albumd.web.query_params import parse_list_query

FLAW_LABELS = {
    "blink": "Blinks",
    "away": "Looks away",
    "half_blink": "Half-closed",
    "grimace": "Grimaces",
    "blurred": "Blurred",
    "hidden": "Hidden",
}


class ChoiceBody(BaseModel):
    """A request body with the choice for a shot. None clears the choice."""

    choice: Literal["pick", "reject"] | None


class CullingRoutes:
    """The routes that show a burst and record choices."""

    def __init__(self, library: Library, review_actions: ReviewActions) -> None:
        self._library = library
        self.routes = [
            Route("/photos/{id}/burst", self.get_burst_page),
            create_action_route(review_actions, "choose", ChoiceBody, self.choose_shot),
        ]

    def get_burst_page(self, request: Request) -> Response:
        """Render the culling page of the burst that contains the photo."""
        list_filter = parse_list_query(request).list_filter
        culling = get_culling_view(self._library, parse_photo_id(request), list_filter)
        return render_template(
            "culling.html",
            culling=culling,
            list_filter=list_filter,
            flaw_labels=FLAW_LABELS,
            screen_side_px=SCREEN_SIDE_PX,
        )

    def choose_shot(self, photo: Photo, body: ChoiceBody) -> None:
        """Pick or reject the photo's shot, or clear its choice."""
        set_choice(self._library, [photo.path], body.choice)

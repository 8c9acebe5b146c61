"""Routes of the Spare list, and of the actions that keep shots from being spare."""

from typing import Annotated

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from albumd.db.queries.photos import Photo
from albumd.library.accept import PlanChangedError
from albumd.library.choices import pick_whole_burst, set_grouping
from albumd.library.session import Library
from albumd.library.watch_roots import describe_offline_directories
from albumd.review.actions import ReviewActions
from albumd.review.photos import get_photo_view
from albumd.review.spares import get_spare_page
from albumd.web.actions import EmptyBody, create_action_route
from albumd.web.pages import render_template


class SpareQuery(BaseModel):
    """The query parameters of the Spare list."""

    page: Annotated[int, Field(ge=1, lt=2**31)] = 1


class SpareRoutes:
    """The routes that list spare shots, keep a whole burst, and take a shot out of its burst."""

    def __init__(self, library: Library, review_actions: ReviewActions) -> None:
        self._library = library
        self.routes = [
            Route("/spare", self.get_list_page),
            create_action_route(review_actions, "keep-all", EmptyBody, self.keep_all_shots, is_burst_wide=True),
            create_action_route(review_actions, "ungroup", EmptyBody, self.ungroup_shot),
        ]

    def get_list_page(self, request: Request) -> Response:
        """Render one page of the Spare list."""
        query = SpareQuery.model_validate(dict(request.query_params))
        return render_template(
            "spares.html",
            page=get_spare_page(self._library, query.page),
            offline_directories=describe_offline_directories(self._library),
        )

    def keep_all_shots(self, photo: Photo, _: EmptyBody) -> None:
        """Pick every shot of the photo's burst. The page names an unpicked shot, whose change the message reports."""
        if get_photo_view(self._library, photo.id).choice == "pick":
            raise PlanChangedError
        pick_whole_burst(self._library, photo)

    def ungroup_shot(self, photo: Photo, _: EmptyBody) -> None:
        """Take the photo's shot out of its burst."""
        set_grouping(self._library, [photo.path], "ungroup")

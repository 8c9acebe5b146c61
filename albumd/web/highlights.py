"""Routes of the highlights page: the set, a highlight's alternatives, pins and drops, and the ZIP download."""

from collections.abc import Sequence
from typing import Annotated
from urllib.parse import urlencode

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from albumd.db.queries.exports import AlbumPhoto
from albumd.db.queries.photo_list import PhotoQuery, build_id_condition
from albumd.db.queries.photos import Photo
from albumd.errors import AlbumdError
from albumd.export.album_archive import stream_archive
from albumd.export.album_options import MIN_SIDE_PX
from albumd.export.album_sources import load_album_photos
from albumd.library import actions
from albumd.library.highlight_choices import HighlightChoice, set_highlight_choices
from albumd.library.session import Library
from albumd.review import crops
from albumd.review.actions import ReviewActions
from albumd.review.highlights import get_highlight_page, list_alternatives
from albumd.review.overview import list_person_names
from albumd.review.photos import NotFoundError, get_photo_view
from albumd.review.previews import PreviewJob, PreviewService
from albumd.web.actions import create_action_route
from albumd.web.pages import IMMUTABLE_CACHE_HEADERS, parse_photo_id, render_template
from albumd.web.query_params import RowId

DEFAULT_COUNT, MAX_COUNT = 60, 1000


class HighlightParameters(BaseModel):
    """The query parameters that select a set of highlights."""

    year: Annotated[int | None, Field(ge=1000, le=9999)] = None
    event_id: Annotated[RowId | None, Field(alias="event")] = None
    person: str | None = None
    count: Annotated[int, Field(ge=1, le=MAX_COUNT)] = DEFAULT_COUNT

    def build_query(self) -> PhotoQuery:
        """Return the filters, without the count."""
        year = str(self.year) if self.year else None
        return PhotoQuery(since=year, until=year, event_id=self.event_id, person=self.person)

    def build_query_string(self) -> str:
        """Return the query string that selects the same set."""
        return "?" + urlencode(self.model_dump(by_alias=True, exclude_none=True))


class DownloadParameters(HighlightParameters):
    """The query parameters of the ZIP download."""

    digest: str
    """The `HighlightPage.digest` of the set that the page showed."""
    max_side_pixels: Annotated[int | None, Field(alias="size", ge=MIN_SIDE_PX)] = None


class ChoiceBody(BaseModel):
    """A request body that pins or drops a photo. None clears the choice."""

    choice: HighlightChoice | None


class SwapBody(BaseModel):
    """A request body that identifies the highlight that the photo replaces."""

    replaced_id: RowId


class HighlightRoutes:
    """The routes of the highlights page."""

    def __init__(self, library: Library, preview_service: PreviewService, review_actions: ReviewActions) -> None:
        self._library = library
        self._preview_service = preview_service
        self.routes = [
            Route("/highlights", self.get_highlights_page),
            Route("/highlights.zip", self.download_archive),
            Route("/highlights/{id}", self.get_alternatives_page),
            Route("/highlights/{id}/copy-thumbnail", self.get_copy_thumbnail),
            create_action_route(review_actions, "highlight", ChoiceBody, self.set_choice),
            create_action_route(
                review_actions,
                "swap-highlight",
                SwapBody,
                self.swap_highlight,
                get_other_photo_ids=lambda body: [body.replaced_id],
            ),
        ]

    def get_highlights_page(self, request: Request) -> Response:
        """Render the set in order of time, and the photos that were dropped from it."""
        parameters = _parse_parameters(HighlightParameters, request)
        page = get_highlight_page(self._library, parameters.build_query(), parameters.count)
        return render_template(
            "highlights.html",
            parameters=parameters,
            page=page,
            album_photos=self._get_album_photos([*page.file_ids, *(photo.id for photo in page.dropped_photos)]),
            person_names=list_person_names(self._library),
            max_count=MAX_COUNT,
        )

    def get_alternatives_page(self, request: Request) -> Response:
        """Render one highlight, and the photos that could replace it."""
        parameters = _parse_parameters(HighlightParameters, request)
        photo = get_photo_view(self._library, parse_photo_id(request))
        alternatives = list_alternatives(self._library, parameters.build_query(), parameters.count, photo.id)
        return render_template(
            "highlight_alternatives.html",
            parameters=parameters,
            photo=photo,
            alternatives=alternatives,
            album_photos=self._get_album_photos([view.id for view in (photo, *alternatives)]),
        )

    def get_copy_thumbnail(self, request: Request) -> Response:
        """Return a thumbnail of the corrected copy that an album would contain. Its URL has the copy's hash as `v`."""
        photo = get_photo_view(self._library, parse_photo_id(request))
        album_photo = self._get_album_photos([photo.id]).get(photo.id)
        if not (copy := album_photo and album_photo.copy) or copy.content_hash != request.query_params.get("v"):
            raise NotFoundError(f"{photo.name} has no such copy.")
        crop = crops.build_full_crop("thumbnail", photo.size, crops.THUMBNAIL_SIDE_PX)
        job = PreviewJob("render_crops", (copy.path, copy.content_hash, photo.size, [crop]))
        jpeg = self._preview_service.get_job_output(job, crop.name)
        return Response(jpeg, media_type="image/jpeg", headers=IMMUTABLE_CACHE_HEADERS)

    def download_archive(self, request: Request) -> Response:
        """Stream the set as a ZIP archive. Raise AlbumdError if it differs from the set that the page showed."""
        parameters = _parse_parameters(DownloadParameters, request)
        page = get_highlight_page(self._library, parameters.build_query(), parameters.count)
        if page.digest != parameters.digest:
            raise AlbumdError("The highlights have changed since the page was loaded. Reload it, and download again.")
        file_name = f"highlights-{parameters.year}.zip" if parameters.year else "highlights.zip"
        return StreamingResponse(
            stream_archive(self._library, page.file_ids, parameters.max_side_pixels),
            media_type="application/zip",
            headers={"Content-Disposition": f'attachment; filename="{file_name}"'},
        )

    def set_choice(self, photo: Photo, body: ChoiceBody) -> None:
        """Pin or drop `photo`, or clear that choice."""
        set_highlight_choices(self._library, [(photo, body.choice)])

    def swap_highlight(self, photo: Photo, body: SwapBody) -> None:
        """Pin `photo`, and drop the highlight that it replaces."""
        replaced_photo = actions.refresh_photo(self._library, body.replaced_id)
        if replaced_photo.picture_id == photo.picture_id:
            raise AlbumdError("A photo cannot replace itself.")
        set_highlight_choices(self._library, [(replaced_photo, "drop"), (photo, "pin")])

    def _get_album_photos(self, file_ids: Sequence[int]) -> dict[int, AlbumPhoto]:
        return {photo.file_id: photo for photo in load_album_photos(self._library, build_id_condition(file_ids))}


def _parse_parameters[Model: BaseModel](model: type[Model], request: Request) -> Model:
    return model.model_validate({name: value for name, value in request.query_params.items() if value})

"""GET routes of the list and photo pages. They record no decision and write no copy."""

from dataclasses import asdict
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from albumd.db.queries.review_lists import ListFilter
from albumd.library.session import Library
from albumd.library.watch_roots import describe_offline_directories
from albumd.review.crops import SCREEN_SIDE_PX
from albumd.review.eye_choices import list_eye_choice_rows
from albumd.review.lists import count_photos_between, filter_listed_photos, get_neighbours, get_page, get_page_around
from albumd.review.overview import (
    count_photos_by_list,
    get_indexing_progress,
    list_directory_options,
    list_person_names,
)
from albumd.review.photos import PhotoView, get_burst_view, get_photo_view, get_unavailable_reason
from albumd.review.previews import Preview, PreviewService
from albumd.web import formatting
from albumd.web.query_params import RowId, build_query_string, parse_list_query, quote_directory

# An image URL contains its version, so the response never changes.
IMMUTABLE_CACHE_HEADERS = {"Cache-Control": "private, max-age=604800, immutable"}

_ID_ADAPTER = TypeAdapter(RowId)
_ID_LIST_ADAPTER = TypeAdapter(list[RowId])
_environment = Environment(
    loader=PackageLoader("albumd.web"), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_environment.globals.update(
    list_titles=formatting.LIST_TITLES,
    view_titles=formatting.VIEW_TITLES,
    accept_labels=formatting.ACCEPT_LABELS,
    list_filter=ListFilter(),
)
_environment.filters.update(
    build_query_string=build_query_string,
    quote_directory=quote_directory,
    format_count=formatting.format_count,
    format_date=formatting.format_date,
    format_datetime=formatting.format_datetime,
    format_note=formatting.format_note,
    format_sentence=formatting.format_sentence,
    describe_verdict=formatting.describe_verdict,
)


def render_template(template_name: str, status_code: int = 200, **context: object) -> Response:
    """Return an HTML response rendered from `template_name` with `context`."""
    return HTMLResponse(_environment.get_template(template_name).render(context), status_code)


def parse_photo_id(request: Request) -> int:
    """Return the path parameter `id`. Raises ValidationError if it is not a 64-bit integer."""
    return _ID_ADAPTER.validate_python(request.path_params["id"])


class PageRoutes:
    """The routes of the list and photo pages and their images."""

    def __init__(self, library: Library, preview_service: PreviewService) -> None:
        self._library = library
        self._preview_service = preview_service
        self.routes = [
            Route("/", self.get_grid_page),
            Route("/start", self.redirect_to_first_photo),
            Route("/cards", self.get_cards),
            Route("/summary", self.get_summary),
            Route("/count", self.get_count),
            Route("/photos/{id}", self.get_photo_page),
            Route("/photos/{id}/preview", self.get_preview_page),
            Route("/photos/{id}/pictures/{name}", self.get_image),
        ]

    def get_grid_page(self, request: Request) -> Response:
        """Render one page of a list, around the photo `at` if the query has one."""
        query = parse_list_query(request)
        if query.anchor_id is None:
            page, anchor_photo = get_page(self._library, query.list_filter, query.start_cursor), None
        else:
            page, anchor_photo = get_page_around(self._library, query.list_filter, query.anchor_id)
        return render_template(
            "grid.html",
            stage=get_indexing_progress(self._library).stage,
            page=page,
            anchor_photo=anchor_photo,
            **self._get_list_context(query.list_filter),
        )

    def redirect_to_first_photo(self, request: Request) -> Response:
        """Redirect to the list's first photo. The filter form submits here, so unapplied filters take effect."""
        list_filter = parse_list_query(request).list_filter
        photos = get_page(self._library, list_filter, page_size=1).photos
        path_suffix = "/burst" * (list_filter.list_name == "bursts")
        return RedirectResponse(
            (f"/photos/{photos[0].id}{path_suffix}" if photos else "/") + build_query_string(list_filter), 303
        )

    def get_cards(self, request: Request) -> Response:
        """Render the cards among the ids `shown` that are still in the list."""
        list_filter = parse_list_query(request).list_filter
        photos = filter_listed_photos(
            self._library, list_filter, _ID_LIST_ADAPTER.validate_python(request.query_params.getlist("shown"))
        )
        return render_template("cards.html", is_fragment=True, photos=photos, **self._get_list_context(list_filter))

    def get_summary(self, request: Request) -> Response:
        """Return the indexing progress, the list counts and the number of photos between the query's cursors."""
        query = parse_list_query(request)
        return JSONResponse(
            asdict(get_indexing_progress(self._library))
            | {"counts": count_photos_by_list(self._library, query.list_filter)}
            | {
                "range_count": count_photos_between(
                    self._library, query.list_filter, query.start_cursor, query.end_cursor
                )
            }
        )

    def get_count(self, request: Request) -> Response:
        """Return the number of photos in the list."""
        return JSONResponse(count_photos_between(self._library, parse_list_query(request).list_filter, None, None))

    def get_photo_page(self, request: Request) -> Response:
        """Render the photo page immediately, without waiting for a correction preview."""
        photo = get_photo_view(self._library, parse_photo_id(request))
        return self._render_photo_page(
            request, photo, None if photo.has_correction else self._preview_service.get_preview(photo)
        )

    def get_preview_page(self, request: Request) -> Response:
        """Render the photo page with an up-to-date correction preview."""
        return self._render_photo_page(request, *self._preview_service.refresh_preview(parse_photo_id(request)))

    def get_image(self, request: Request) -> Response:
        """Return one preview image of the photo."""
        photo = get_photo_view(self._library, parse_photo_id(request))
        jpeg = self._preview_service.get_image(photo, request.path_params["name"], request.query_params.get("v"))
        return Response(jpeg, media_type="image/jpeg", headers=IMMUTABLE_CACHE_HEADERS)

    def _get_list_context(self, list_filter: ListFilter) -> dict[str, Any]:
        return {
            "list_filter": list_filter,
            "directory_options": list_directory_options(self._library, list_filter.directory),
            "person_names": list_person_names(self._library),
            "offline_directories": describe_offline_directories(self._library),
        }

    def _render_photo_page(self, request: Request, photo: PhotoView, preview: Preview | None) -> Response:
        list_filter = parse_list_query(request).list_filter
        return render_template(
            "photo.html",
            photo=photo,
            preview=preview,
            eye_choice_rows=list_eye_choice_rows(self._library, photo) if preview and photo.has_correction else [],
            unavailable_reason=get_unavailable_reason(self._library, photo),
            list_filter=list_filter,
            neighbours=get_neighbours(self._library, list_filter, photo),
            burst=get_burst_view(self._library, photo),
            has_detail_image=photo.has_picture and max(photo.size) > SCREEN_SIDE_PX,
        )

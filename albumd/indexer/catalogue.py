"""Processing of the catalogue's queue: each file's merged tags, location, file name date and searchable text."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial

from albumd.db.database import Connection, Database
from albumd.db.queries import catalogue
from albumd.db.queries.analyses import update_content
from albumd.db.queries.catalogue import CatalogueRequest, SearchDocument
from albumd.db.queries.cities import has_cities, insert_cities
from albumd.db.queries.companions import get_companion_paths, invalidate_companions
from albumd.db.queries.watch_roots import list_root_paths
from albumd.filesystem.paths import find_containing_directory, format_path
from albumd.grouping.locations import Coordinates, find_city_and_country
from albumd.imaging.catalogue.file_names import is_screenshot_name, parse_file_name_date
from albumd.imaging.catalogue.tags import CatalogueTags, read_sidecar_tags
from albumd.indexer.tags import BATCH_SIZE, read_tags_in_workers, try_read_sidecars
from albumd.search.terms import normalise_text
from albumd.workers.pool import WorkerPool

# Coordinates are rounded to about 100 m for geocoding, so that the photos of one location share a lookup.
GEOCODING_DECIMALS = 3
# Tags that are stored unchanged in the column of the same name.
_COPIED_TAGS = (
    "lens", "iso", "f_number", "focal_length_mm", "exposure_seconds", "exposure_bias", "exposure_mode", "software",
)  # fmt: skip


def has_catalogue_requests(db: Database, paths: Sequence[bytes] | None) -> bool:
    """Return whether the queue has a file under `paths`, or anywhere if `paths` is None."""
    with db.begin_read() as connection:
        return bool(catalogue.list_catalogue_requests(connection, paths, 1))


def process_catalogue_batch(db: Database, workers: WorkerPool, paths: Sequence[bytes] | None) -> None:
    """Process up to `BATCH_SIZE` queued files under `paths`, or anywhere if `paths` is None. No pixel is decoded."""
    with db.begin_read() as connection:
        if not (requests := catalogue.list_catalogue_requests(connection, paths, BATCH_SIZE)):
            return
        companion_paths = get_companion_paths(connection, [request.id for request in requests])
        is_gazetteer_loaded = has_cities(connection)
    # The analysis stores the embedded tags, so only files that an earlier version indexed are read here.
    unread_requests = [request for request in requests if request.catalogue_tags is None]
    new_tags = read_tags_in_workers(workers, "albumd.indexer.photo_job:read_catalogue_tags", unread_requests)
    embedded_tags = {request.id: new_tags.get(request.id, request.catalogue_tags) for request in requests}
    tags_by_id: dict[int, CatalogueTags] = {}
    unreadable_sidecar_ids = set()
    for file_id, tags in embedded_tags.items():
        if (sidecars := try_read_sidecars(companion_paths[file_id])) is None:
            unreadable_sidecar_ids.add(file_id)
        elif tags is not None:
            tags_by_id[file_id] = tags | read_sidecar_tags(sidecars)
    is_gazetteer_needed = not is_gazetteer_loaded and any("coordinates" in tags for tags in tags_by_id.values())
    cities = workers.submit("albumd.indexer.gazetteer_job:read_cities").result() if is_gazetteer_needed else ()

    with db.begin_write() as connection:
        insert_cities(connection, cities)
        requests = [request for request in requests if catalogue.dequeue_catalogue_request(connection, request)]
        for request in requests:
            if request.id in unreadable_sidecar_ids:
                invalidate_companions(connection, request.id)
            if (tags := new_tags.get(request.id)) is not None:
                update_content(connection, request.content_id, {"catalogue_tags": tags})
        # A file whose tags or sidecars are unreadable keeps its previous entry until the next scan retries it.
        store_entries(
            connection, [(request, tags_by_id[request.id]) for request in requests if request.id in tags_by_id]
        )


def store_entries(connection: Connection, entries: Sequence[tuple[CatalogueRequest, CatalogueTags]]) -> None:
    """Store the catalogue entry, the file name date and the search document of each file in `entries`."""
    root_paths = list_root_paths(connection)
    face_names = catalogue.get_face_names(connection, [request.id for request, _ in entries])
    geocode = cache(partial(find_city_and_country, connection))
    for request, tags in entries:
        name = format_path(os.path.basename(request.path_bytes))
        city, country = _resolve_location(tags, geocode)
        latitude, longitude = tags.get("coordinates", (None, None))
        columns = {key: tags.get(key) for key in _COPIED_TAGS} | {
            "rating": tags.get("rating") or None,
            "colour_label": tags.get("colour_label") or None,
            "caption": tags.get("caption") or tags.get("title") or None,
            "is_screenshot": tags.get("is_screenshot") or is_screenshot_name(name),
            "latitude": latitude,
            "longitude": longitude,
            "city": city,
            "country": country,
        }
        keywords = tags.get("keywords", [])
        document = SearchDocument(
            keywords=normalise_text(*keywords, *tags.get("parent_keywords", ())),
            caption=normalise_text(tags.get("title"), tags.get("caption")),
            people=normalise_text(*dict.fromkeys([*face_names[request.id], *tags.get("people", ())])),
            location=normalise_text(
                *dict.fromkeys([tags.get("sublocation"), city, tags.get("state"), country, tags.get("country")])
            ),
            path=normalise_text(_get_searchable_path(request.path_bytes, root_paths)),
        )
        catalogue.set_file_name_date(connection, request.id, parse_file_name_date(name))
        catalogue.store_catalogue_entry(connection, request.id, columns, keywords, document)


def _resolve_location(
    tags: CatalogueTags, geocode: Callable[[Coordinates], tuple[str | None, str | None]]
) -> tuple[str | None, str | None]:
    """Return the city and country. A tagged city overrides the gazetteer; a tagged country may not be in English."""
    if (point := tags.get("coordinates")) is None:
        return tags.get("city"), tags.get("country")
    city, country = geocode((round(point[0], GEOCODING_DECIMALS), round(point[1], GEOCODING_DECIMALS)))
    return tags.get("city") or city, country or tags.get("country")


def _get_searchable_path(path: bytes, root_paths: Sequence[bytes]) -> str:
    """Return `path` from its watch root's name onwards, because the directories above would match every photo."""
    root_path = find_containing_directory(path, root_paths) or os.path.dirname(path)
    return format_path(path.removeprefix(os.path.dirname(root_path)))

"""Processing of the tag queue: dates and face names from embedded tags and sidecars, and checks of photos' videos.

A photo is dequeued only if its `tag_request_count` was not incremented while it was being processed.
"""

import logging
from collections.abc import Sequence
from typing import Any

from albumd.db.database import Connection, Database
from albumd.db.queries.analyses import update_content
from albumd.db.queries.catalogue import CatalogueRequest
from albumd.db.queries.companions import get_companion_paths, invalidate_companions
from albumd.db.queries.donors import overrule_misnamed_donors
from albumd.db.queries.files import update_file
from albumd.db.queries.immich_faces import list_immich_faces
from albumd.db.queries.tags import (
    QueuedPhoto,
    enqueue_tags,
    get_normalised_face_boxes,
    list_queued_photos,
    list_queued_photos_by_id,
    replace_face_names,
)
from albumd.errors import UnreadablePhotoError
from albumd.grouping.regroup import regroup_pictures
from albumd.imaging.metadata.face_regions import NamedRegion, match_names_to_faces
from albumd.imaging.sidecars.reader import Sidecars, read_sidecars
from albumd.indexer.video_pairing import pair_videos_by_identifier
from albumd.indexer.videos import analyse_videos, store_video_verdicts
from albumd.workers.pool import WorkerPool
from albumd.workers.process import WorkerLostError

log = logging.getLogger(__name__)

# Small enough that one batch does not noticeably delay a new photo.
BATCH_SIZE = 200


def has_queued_tags(db: Database, paths: Sequence[bytes] | None) -> bool:
    """Return whether the tag queue has a photo under `paths`, or anywhere if `paths` is None."""
    with db.begin_read() as connection:
        return bool(list_queued_photos(connection, paths, 1))


def process_tag_batch(db: Database, workers: WorkerPool, paths: Sequence[bytes] | None) -> None:
    """Process up to `BATCH_SIZE` queued photos under `paths`, or anywhere if `paths` is None."""
    with db.begin_read() as connection:
        photos = list_queued_photos(connection, paths, BATCH_SIZE)
        if not photos:
            return
        photos_by_id = {photo.id: photo for photo in photos}
        companion_paths = get_companion_paths(connection, photos_by_id)
    unread_photos = [photo for photo in photos if photo.orientation is None]
    embedded_tags = read_tags_in_workers(workers, "albumd.indexer.photo_job:read_embedded_tags", unread_photos)
    verdicts = analyse_videos(db, workers, photos, embedded_tags)
    for directory_id in {photo.directory_id for photo in photos if photo.live_identifier}:
        pair_videos_by_identifier(db, directory_id)
    sidecars_by_id = {photo.id: try_read_sidecars(companion_paths[photo.id]) for photo in photos}

    with db.begin_write() as connection:
        changed_picture_ids = store_video_verdicts(connection, verdicts)
        for photo in photos:
            if tags := embedded_tags.get(photo.id):
                update_content(connection, photo.content_id, tags)
        for photo in list_queued_photos_by_id(connection, photos_by_id):
            snapshot = photos_by_id[photo.id]
            if photo.tag_request_count != snapshot.tag_request_count:
                continue
            sidecar_taken_at = photo.sidecar_taken_at
            if (sidecars := sidecars_by_id[photo.id]) is None:
                invalidate_companions(connection, photo.id)
            else:
                sidecar_taken_at = sidecars.resolve_taken_at(photo.taken_at)
                replace_face_names(connection, photo.id, _match_face_names(connection, photo, sidecars))
            update_file(connection, photo.id, tag_request_count=None, sidecar_taken_at=sidecar_taken_at)
            if (photo.taken_at, sidecar_taken_at) != (snapshot.taken_at, snapshot.sidecar_taken_at):
                changed_picture_ids.add(photo.picture_id)
        for file_id, tags in embedded_tags.items():
            if tags and tags.get("live_identifier"):  # Its video can be paired only now that the identifier is stored.
                enqueue_tags(connection, file_id)
        overrule_misnamed_donors(connection, {photo.picture_id for photo in photos})
        regroup_pictures(connection, changed_picture_ids)


def read_tags_in_workers(
    workers: WorkerPool, job_name: str, photos: Sequence[QueuedPhoto | CatalogueRequest]
) -> dict[int, Any]:
    """Return the result of the job `job_name` for each readable file of `photos`, by file id.

    This is for photos indexed by a version that stored fewer tags.
    """
    jobs = {photo.id: workers.submit(job_name, photo.path_bytes, photo.fingerprint) for photo in photos}
    tags_by_id = {}
    for file_id, job in jobs.items():
        try:
            tags_by_id[file_id] = job.result()
        except (UnreadablePhotoError, WorkerLostError, OSError) as error:
            log.debug("Cannot read the tags of photo %d: %s", file_id, error)
    return tags_by_id


def try_read_sidecars(paths: list[bytes]) -> Sidecars | None:
    """Return the sidecars among the companion `paths`, or None if one cannot be read."""
    try:
        return read_sidecars(paths)
    except OSError as error:
        log.info("Cannot read a side-car: %s", error)
        return None


def _match_face_names(connection: Connection, photo: QueuedPhoto, sidecars: Sidecars) -> dict[int, str]:
    """Return names by face id. Regions in `sidecars` take precedence over embedded ones, and both over Immich's."""
    if (regions := sidecars.read_regions()) is None:
        regions = [NamedRegion(*region) for region in photo.regions or ()]
    immich_faces = list_immich_faces(connection, photo.picture_id)
    if not regions and not immich_faces:
        return {}
    boxes = get_normalised_face_boxes(connection, photo.picture_id)
    names = match_names_to_faces(regions, boxes, photo.orientation or 1)
    tagged_names = {name.casefold() for name in names.values()}
    immich_regions = [
        NamedRegion(face.name, "microsoft", *face.box)
        for face in immich_faces
        if face.name and face.name.casefold() not in tagged_names
    ]
    return match_names_to_faces(immich_regions, boxes, orientation=1) | names

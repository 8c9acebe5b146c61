"""Import of the names that Immich has put on faces.

The asset listing includes each asset's people, so a rename needs no request. Face boxes cost one request per asset,
and are fetched only when its set of people has changed, as after a merge.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

from albumd.db.queries.immich_faces import ImmichFace, PictureFaces, get_all_immich_faces, replace_immich_faces
from albumd.db.queries.immich_photos import SyncPhoto
from albumd.filesystem.paths import format_path
from albumd.imaging.metadata.face_regions import normalise_name
from albumd.immich.context import SyncContext
from albumd.immich.models import Asset, Face
from albumd.immich.paths import AssetMatcher
from albumd.indexer.catalogue import has_catalogue_requests, process_catalogue_batch
from albumd.indexer.tags import has_queued_tags, process_tag_batch
from albumd.library.session import Library

BATCH_SIZE = 200


def sync_names(context: SyncContext, library: Library, photos: Sequence[SyncPhoto], matcher: AssetMatcher) -> None:
    """Store Immich's faces for the pictures of `photos`, and delete those of pictures without a named asset."""
    with library.db.begin_read() as connection:
        stored_faces = get_all_immich_faces(connection)
    paths = {photo.picture_id: photo.path for photo in photos}
    assets_by_picture = defaultdict(list)
    for photo in photos:
        if photo.picture_id and photo.face_count and (asset := matcher.find_asset(photo.path)):
            assets_by_picture[photo.picture_id].append(asset)
    for batch in batched(_iter_changes(context, assets_by_picture, stored_faces), BATCH_SIZE, strict=False):
        if not context.is_dry_run:
            with library.db.begin_write() as connection:
                replace_immich_faces(connection, dict(batch))
        for picture_id, faces in batch:
            if picture_id in paths:
                label = "photos with updated names" if faces else "photos with removed names"
                context.report.add_change(label, format_path(paths[picture_id]))
    # This also completes a sync that was killed after it had stored the faces.
    while not context.is_dry_run and (has_queued_tags(library.db, None) or has_catalogue_requests(library.db, None)):
        context.client.raise_if_stopped()
        process_tag_batch(library.db, library.workers, None)
        process_catalogue_batch(library.db, library.workers, None)


def _iter_changes(
    context: SyncContext, assets_by_picture: Mapping[int, list[Asset]], stored_faces: Mapping[int, PictureFaces]
) -> Iterator[tuple[int, PictureFaces | None]]:
    for picture_id in sorted(assets_by_picture.keys() | stored_faces.keys()):
        stored = stored_faces.get(picture_id)
        current = _resolve_faces(context, assets_by_picture.get(picture_id, []), stored)
        if current != stored:
            yield picture_id, current


def _resolve_faces(context: SyncContext, assets: Sequence[Asset], stored: PictureFaces | None) -> PictureFaces | None:
    """Return the current faces of the picture that `assets` show, or None if it has no named person."""
    if assets and all(asset.is_trashed for asset in assets):  # Immich also trashes the files of an offline disk.
        return stored
    named_assets = [asset for asset in assets if not asset.is_trashed and any(person.name for person in asset.people)]
    if not named_assets:
        return None
    asset = min(named_assets, key=lambda asset: (asset.is_edited, -len(asset.people), asset.id))
    names = {person.id: normalise_name(person.name or "") for person in asset.people}
    signature = " ".join([asset.id, *sorted(names)])
    if stored and stored.signature == signature:
        return PictureFaces(signature, [face._replace(name=names.get(face.person_id, "")) for face in stored.faces])
    if asset.is_edited:  # Its boxes refer to the cropped, rotated or mirrored image, and could name another face.
        return None
    if context.is_dry_run:
        return PictureFaces(signature, [])
    faces = context.client.fetch_model(list[Face], "GET", f"/faces?id={asset.id}")
    return PictureFaces(
        signature,
        [
            ImmichFace(face.person.id, names.get(face.person.id, ""), _normalise_box(face))
            for face in faces
            if face.person and face.image_width > 0 and face.image_height > 0
        ],
    )


def _normalise_box(face: Face) -> tuple[float, float, float, float]:
    return (
        face.bounding_box_x1 / face.image_width,
        face.bounding_box_y1 / face.image_height,
        (face.bounding_box_x2 - face.bounding_box_x1) / face.image_width,
        (face.bounding_box_y2 - face.bounding_box_y1) / face.image_height,
    )

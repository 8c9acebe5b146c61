"""Storage of the analysis results that workers return."""

from dataclasses import fields

from albumd.db.database import Connection
from albumd.db.queries import analyses
from albumd.db.queries.analyses import ContentIds
from albumd.db.queries.decisions import journal_picture_keys
from albumd.db.queries.pictures import delete_upgrade_keys, get_picture_id, insert_picture_key
from albumd.db.serialisation import format_timestamp
from albumd.findings import Analysis, Box
from albumd.indexer.job_results import DecodedPhoto, KnownContent, PartialUpdate
from albumd.indexer.rotation import transfer_decisions

# Two boxes are the same face if their centres differ by at most this fraction of the box size on each axis.
MAX_FACE_OFFSET_FRACTION = 0.25

_PICTURE_SCORE_NAMES = [field.name for field in fields(Analysis) if field.name not in ("faces", "red_eyes")]


def store_content(connection: Connection, result: DecodedPhoto | KnownContent) -> ContentIds | None:
    """Store `result`, and return its ids, or None if the rows that the worker read have since changed."""
    existing_ids = analyses.get_content_ids(connection, result.content_hash)
    if isinstance(result, KnownContent):
        return existing_ids
    # Indexed bytes keep their picture, and therefore its decisions, even if a new decoder rounds a pixel differently.
    picture_id = existing_ids.picture_id if existing_ids else get_picture_id(connection, result.picture_hash)
    if isinstance(result.analysis, Analysis):
        picture_id = _store_analysis(connection, picture_id, result, result.analysis)
    elif result.analysis and picture_id and not _store_parts(connection, picture_id, result, result.analysis):
        return None
    if picture_id is None:
        return None
    for picture_hash, key in result.recovered_keys:
        if rotated_id := get_picture_id(connection, picture_hash):
            _add_image_key(connection, rotated_id, key)
    _add_image_key(connection, picture_id, result.image_key)
    if existing_ids:
        analyses.update_content(connection, existing_ids.content_id, result.tags)
        return existing_ids
    content_id = analyses.insert_content(connection, result.content_hash, picture_id, result.tags)
    return ContentIds(content_id=content_id, picture_id=picture_id)


def _add_image_key(connection: Connection, picture_id: int, key: str) -> None:
    if insert_picture_key(connection, picture_id, key):
        # The placeholder key from an upgrade would also match a different photo at the same path.
        delete_upgrade_keys(connection, picture_id)
        journal_picture_keys(connection, picture_id)
        transfer_decisions(connection, picture_id, None)


def _store_analysis(connection: Connection, picture_id: int | None, photo: DecodedPhoto, analysis: Analysis) -> int:
    """Store a complete `analysis`, inserting the picture if `picture_id` is None, and return the picture's id."""
    columns = _build_version_columns(photo) | {name: getattr(analysis, name) for name in _PICTURE_SCORE_NAMES}
    columns |= {"width": photo.width, "height": photo.height}  # a newer decoder may apply a crop
    previous_boxes = {}
    if picture_id is None:
        picture_id = analyses.insert_picture(connection, hash=photo.picture_hash, **columns)
    else:
        previous_boxes = analyses.delete_findings(connection, picture_id)

    face_ids = []
    for face in analysis.faces:
        # A face that is detected again keeps its id, because a script or an open page may refer to it.
        face_id = next((key for key, box in previous_boxes.items() if _is_same_face(box, face.box)), None)
        if face_id is not None:
            del previous_boxes[face_id]
        face_ids.append(analyses.insert_face(connection, picture_id, face, face_id))
    analyses.insert_pupils(connection, picture_id, analysis.red_eyes, face_ids)
    # This update must come last, even for a new picture: a trigger on `analysed_at` counts the findings.
    analyses.update_picture(connection, picture_id, columns)
    return picture_id


def _store_parts(connection: Connection, picture_id: int, photo: DecodedPhoto, update: PartialUpdate) -> bool:
    """Apply `update`, and return whether the picture is now up to date.

    The update is skipped if a duplicate file or another process has changed the picture since the worker read it.
    """
    stored_version = analyses.get_analysis_version(connection, picture_id)
    if stored_version != update.previous_version:
        return stored_version == photo.version
    for face_id, scores in zip(update.face_ids, update.analysis.face_fields, strict=True):
        if scores:
            analyses.update_face(connection, face_id, scores)
    if update.analysis.red_eyes is not None:
        analyses.delete_pupils(connection, picture_id)
        analyses.insert_pupils(connection, picture_id, update.analysis.red_eyes, update.face_ids)
    analyses.update_picture(connection, picture_id, _build_version_columns(photo) | update.analysis.picture_fields)
    return True


def _build_version_columns(photo: DecodedPhoto) -> dict[str, object]:
    return {"analysis_version": photo.version, "analysed_at": format_timestamp()}


def _is_same_face(old_box: Box, new_box: Box) -> bool:
    dx = (old_box.x + old_box.w / 2) - (new_box.x + new_box.w / 2)
    dy = (old_box.y + old_box.h / 2) - (new_box.y + new_box.h / 2)
    return abs(dx) <= new_box.w * MAX_FACE_OFFSET_FRACTION and abs(dy) <= new_box.h * MAX_FACE_OFFSET_FRACTION

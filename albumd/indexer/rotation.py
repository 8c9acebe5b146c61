"""Transfer of decisions between orientations. Changing a photo's orientation tag makes it a new picture."""

from collections.abc import Collection
from typing import NamedTuple

from albumd.db.database import Connection
from albumd.db.queries.analyses import insert_picture
from albumd.db.queries.decisions import (
    DonorReference,
    find_picture_by_keys,
    list_decisions,
    list_decisions_by_donor,
    record_decisions,
)
from albumd.db.queries.files import count_files_by_picture
from albumd.db.queries.photos import AnalysedPhoto, Photo
from albumd.db.queries.pictures import (
    find_last_decided_picture,
    find_rotated_key,
    get_picture_hash,
    insert_picture_key,
    list_rotated_pictures,
)
from albumd.findings import Box, Point

# The EXIF orientations that mirror the upright picture's x or y axis. From 5 up, the axes are transposed first.
_X_MIRRORED_ORIENTATIONS, _Y_MIRRORED_ORIENTATIONS, _MIN_TRANSPOSED_ORIENTATION = (2, 3, 6, 7), (3, 4, 7, 8), 5


class Rotation(NamedTuple):
    """The transform between two EXIF orientations of an image. `width` and `height` are the upright source size."""

    width: int
    height: int
    source_orientation: int
    target_orientation: int

    def transform_point(self, x: float, y: float) -> Point:
        """Map pixel coordinates from the source picture to the target picture."""
        x, y = _mirror_point(x, y, self.width, self.height, self.source_orientation)
        if _is_transposed(self.source_orientation, self.target_orientation):
            return _mirror_point(y, x, self.height, self.width, self.target_orientation)
        return _mirror_point(x, y, self.width, self.height, self.target_orientation)

    def transform_box(self, box: Box) -> Box:
        """Map `box` from the source picture to the target picture."""
        (x1, y1), (x2, y2) = self.transform_point(box.x, box.y), self.transform_point(box.x + box.w, box.y + box.h)
        return Box(min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1))


def find_rotations(connection: Connection, picture_id: int | None) -> dict[int, Rotation]:
    """Return the rotation from each other orientation of the picture with `picture_id` to it, by source picture id."""
    return {
        source.id: Rotation(source.width, source.height, source.orientation, source.target_orientation)
        for source in list_rotated_pictures(connection, picture_id)
    }


def has_same_image(connection: Connection, photo: Photo, keys: Collection[str]) -> bool:
    """Return whether `keys` identify the picture of `photo` in any orientation, including one that is not indexed."""
    if (picture_id := find_picture_by_keys(connection, keys)) is not None:
        return picture_id == photo.picture_id or picture_id in find_rotations(connection, photo.picture_id)
    return find_rotated_key(connection, photo.picture_id, keys) is not None


def restore_orientation(connection: Connection, photo: Photo, keys: Collection[str]) -> str | None:
    """Return the hash of the picture that `keys` identify if it is a rotation of `photo`, else `photo.picture_hash`.

    If that orientation is not indexed, insert an unanalysed picture for it, so that `find_rotations` returns it.
    """
    if (picture_id := find_picture_by_keys(connection, keys)) is not None:
        if picture_id in find_rotations(connection, photo.picture_id):
            return get_picture_hash(connection, picture_id)
    elif isinstance(photo, AnalysedPhoto) and (key_pair := find_rotated_key(connection, photo.picture_id, keys)):
        key, current_key = key_pair
        is_transposed = _is_transposed(int(key[-1]), int(current_key[-1]))
        width, height = (photo.height, photo.width) if is_transposed else (photo.width, photo.height)
        picture_id = insert_picture(
            connection, hash=key, width=width, height=height, analysis_version="", analysed_at="", scene=b""
        )
        insert_picture_key(connection, picture_id, key)
        return key
    return photo.picture_hash


def transfer_decisions(connection: Connection, picture_id: int, previous_id: int | None) -> None:
    """Copy decisions to the picture with `picture_id` from another orientation of the same image.

    Call this for a new picture, or for one that has replaced the picture with `previous_id` in a file.
    """
    rotations = find_rotations(connection, picture_id)
    for rotated_id, rotation in rotations.items():
        _update_donor_references(connection, rotated_id, picture_id, rotation)
    existing_decisions = list_decisions(connection, picture_id) if rotations else []
    source_id = previous_id
    if source_id not in rotations:
        source_id = None if existing_decisions else find_last_decided_picture(connection, rotations)
    if source_id is None:
        return
    new_decisions = []
    for decision in list_decisions(connection, source_id):
        if decision.x is not None and decision.y is not None:
            x, y = rotations[source_id].transform_point(decision.x, decision.y)
            decision = decision._replace(x=x, y=y)
        if decision.kind != "accepted":
            new_decisions.append(decision._replace(picture_id=picture_id))
    if count_files_by_picture(connection, picture_id) > 1:
        # A duplicate file was rotated earlier, and the decisions made on it take precedence.
        existing_kinds = {decision.kind for decision in existing_decisions}
        record_decisions(connection, [decision for decision in new_decisions if decision.kind not in existing_kinds])
    else:
        record_decisions(connection, new_decisions, existing_decisions)


def _update_donor_references(connection: Connection, source_id: int, target_id: int, rotation: Rotation) -> None:
    """Redirect other photos' donor choices from picture `source_id` to `target_id`. They refer to it by hash."""
    source_hash, target_hash = get_picture_hash(connection, source_id), get_picture_hash(connection, target_id)
    for decision in list_decisions_by_donor(connection, source_hash):
        if reference := DonorReference.from_string(decision.value):
            new_reference = DonorReference(target_hash, *rotation.transform_point(reference.x, reference.y))
            record_decisions(connection, [decision._replace(value=str(new_reference))], [decision])


def _is_transposed(source_orientation: int, target_orientation: int) -> bool:
    return (source_orientation >= _MIN_TRANSPOSED_ORIENTATION) != (target_orientation >= _MIN_TRANSPOSED_ORIENTATION)


def _mirror_point(x: float, y: float, width: int, height: int, orientation: int) -> Point:
    return (
        width - 1 - x if orientation in _X_MIRRORED_ORIENTATIONS else x,
        height - 1 - y if orientation in _Y_MIRRORED_ORIENTATIONS else y,
    )

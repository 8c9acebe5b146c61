"""User approval of invented eyes, as opposed to eyes that only a bulk fix invented."""

from collections.abc import Iterable

from albumd.corrections.plan import PCA_METHOD
from albumd.corrections.planner import map_corrections_to_photo
from albumd.db.database import Connection
from albumd.db.queries.copies import Copy, list_corrections
from albumd.db.queries.decisions import Decision, list_decisions
from albumd.db.queries.photos import Photo
from albumd.findings import Box


def has_unapproved_invented_eyes(connection: Connection, photo: Photo, copy: Copy) -> bool:
    """Return whether `copy` has invented eyes that the user did not accept, request explicitly or mark as closed."""
    if all(correction.method != PCA_METHOD for correction in list_corrections(connection, copy)):
        return False
    decisions = list_decisions(connection, photo.picture_id, "reviewed", "invention_approved", "mark")
    if any(decision.kind == "reviewed" and (decision.value or "") >= copy.written_at for decision in decisions):
        return False
    approvals = [
        decision for decision in decisions if decision.kind == "invention_approved" or decision.value == "closed"
    ]
    boxes = find_invented_boxes(connection, photo, copy)
    # `boxes` is empty if the original's pixels changed, and then no decision applies to `copy`.
    return not boxes or not all(any(decision.is_inside(box) for decision in approvals) for box in boxes)


def find_invented_boxes(connection: Connection, photo: Photo, copy: Copy) -> list[Box]:
    """Return the boxes of the faces with invented eyes in `copy`, in the current coordinates of `photo`."""
    corrections = map_corrections_to_photo(connection, copy, photo).values()
    return [correction.box for correction in corrections if correction.method == PCA_METHOD]


def build_approvals(connection: Connection, photo: Photo, boxes: Iterable[Box]) -> list[Decision]:
    """Return an `invention_approved` decision for each of `boxes` that has none yet."""
    approvals = list_decisions(connection, photo.picture_id, "invention_approved")
    return [
        Decision(photo.picture_id, "invention_approved", *box.centre)
        for box in boxes
        if not any(approval.is_inside(box) for approval in approvals)
    ]

"""User-facing descriptions of corrections. Faces are numbered from the left, as on the review page."""

import math
from collections import Counter
from collections.abc import Iterable

from albumd.corrections.plan import Proposal
from albumd.corrections.registry import CORRECTION_KINDS
from albumd.db.database import Connection
from albumd.db.queries.copies import Correction
from albumd.db.queries.faces import list_face_boxes
from albumd.findings import Box


def describe_corrections(
    connection: Connection,
    picture_id: int | None,
    corrections: Iterable[Correction] = (),
    skipped_proposals: Iterable[tuple[Proposal, str | None]] = (),
) -> str | None:
    """Return sentences, ordered by face, on `corrections` and on the reason for each of `skipped_proposals`."""
    face_boxes = sorted(list_face_boxes(connection, picture_id))

    def find_face_number(box: Box) -> int:
        enclosing_boxes = [face_box for face_box in face_boxes if face_box.contains_point(*box.centre)]
        nearest_box = min(enclosing_boxes, key=lambda face_box: math.dist(face_box.centre, box.centre), default=None)
        return face_boxes.index(nearest_box) + 1 if nearest_box else 0

    phrase_counts = Counter(
        (find_face_number(correction.box), CORRECTION_KINDS[correction.kind].describe_correction(correction))
        for correction in corrections
    )
    phrase_counts.update(
        (find_face_number(proposal.box), f"{CORRECTION_KINDS[proposal.kind].UNCORRECTED_LABEL}: {reason}")
        for proposal, reason in skipped_proposals
    )
    sentences = []
    for (face_number, phrase), count in sorted(phrase_counts.items(), key=lambda item: item[0][0]):
        phrase = phrase.replace("red eye corrected", f"{count} red eyes corrected") if count > 1 else phrase
        sentences.append(f"Face {face_number}: {phrase}." if face_number else f"{phrase[0].upper()}{phrase[1:]}.")
    return " ".join(sentences) or None

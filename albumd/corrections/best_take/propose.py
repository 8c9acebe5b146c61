"""Proposals to replace a face that looks away or grimaces. They are made only on request."""

from collections.abc import Iterable

from albumd.config import FixSettings
from albumd.corrections.details import BackgroundFrame, FaceDetail, HeadRegion, SwapDetail
from albumd.corrections.plan import FACE_KIND, CorrectionSource, Donor, PhotoFile, Proposal, RequestLevel
from albumd.corrections.red_eye.propose import list_enabled_red_eyes
from albumd.db.database import Connection
from albumd.db.queries.copies import Correction
from albumd.db.queries.decisions import Decision, DonorReference, list_decisions
from albumd.db.queries.faces import BurstFace
from albumd.db.queries.photos import AnalysedPhoto, is_ready, list_photos_by_picture
from albumd.db.serialisation import unpack_landmarks
from albumd.findings import Box
from albumd.people.face_donors import FaceCandidate, Person, compute_pose_difference, find_people

MAX_EXTENT_RATIO = 5.6
IS_REPEATABLE = True
UNCORRECTED_LABEL = "not replaced"

# Each attempt decodes a photo and takes about half a second.
MAX_DONOR_ATTEMPTS, MAX_BACKGROUND_FRAMES = 5, 2
# The pose difference that is assumed for a person with no detected face.
UNDETECTED_POSE_DIFFERENCE_DEGREES = 90
OWN_FACE_VALUE, AUTO_FACE_VALUE = "own", "auto"


def propose_corrections(connection: Connection, photo: AnalysedPhoto, settings: FixSettings) -> list[Proposal]:
    """Return a proposal for each person in `photo` who has a chosen face, or a flaw and a suitable donor."""
    people = find_people(connection, photo.picture_id)
    decisions = list_decisions(connection, photo.picture_id, "face_from")
    proposals = []
    for person in people:
        choice = next((decision for decision in decisions if decision.is_inside(person.box)), None)
        choice = None if choice and choice.value == AUTO_FACE_VALUE else choice
        if choice:
            candidates = [candidate for candidate in person.candidates if _is_chosen(candidate, choice)]
        else:
            candidates = [candidate for candidate in person.candidates if candidate.is_suitable and person.flaw]
        if candidates or (choice and choice.value != OWN_FACE_VALUE):
            proposals.append(build_proposal(connection, people, person, candidates, settings, is_chosen=bool(choice)))
    return proposals


def build_proposal(
    connection: Connection,
    people: Iterable[Person],
    person: Person,
    candidates: Iterable[FaceCandidate],
    settings: FixSettings,
    *,
    is_chosen: bool,
) -> Proposal:
    """Return a proposal to replace the face of `person`, one of `people`, with the first usable of `candidates`."""
    face, sources, skip_reason = person.face, [], "the frame that you chose is no longer in this burst"
    undetected_heads = [HeadRegion(other.box, 0.0) for other in people if other.face is None and other is not person]
    by_offset = sorted(person.candidates, key=lambda candidate: -candidate.offset_px)[: MAX_BACKGROUND_FRAMES + 1]
    background_photos = [photo for other in by_offset if (photo := _find_online_photo(connection, other))]
    for candidate in candidates:
        donor_face, donor_photo = candidate.face, _find_online_photo(connection, candidate)
        if candidate.rejection_reason or not donor_photo:
            skip_reason = candidate.rejection_reason or "the other frame is offline"
            continue
        red_eyes = list_enabled_red_eyes(connection, donor_face.picture_id, settings)
        pose_difference = compute_pose_difference(face, donor_face) if face else UNDETECTED_POSE_DIFFERENCE_DEGREES
        swap = SwapDetail(
            roll_degrees=(face or donor_face).roll,
            neighbours=(*map(_get_head_region, person.other_faces), *undetected_heads),
            donor_region=_get_head_region(donor_face),
            donor_neighbours=tuple(map(_get_head_region, candidate.other_faces)),
            donor_red_eyes=tuple(eye for eye in red_eyes if eye.face_index == donor_face.id),
            pose_difference_degrees=pose_difference,
            is_recognised=candidate.is_recognised,
            background_frames=tuple(
                BackgroundFrame(photo.path, photo.content_hash, photo.picture_hash)
                for photo in background_photos
                if photo.picture_id != donor_face.picture_id
            )[:MAX_BACKGROUND_FRAMES],
        )
        donor = Donor(PhotoFile.from_photo(donor_photo), donor_face.id, unpack_landmarks(donor_face.landmarks))
        sources.append(CorrectionSource("donor", RequestLevel.PHOTO, donor, swap, is_chosen))
        if len(sources) == MAX_DONOR_ATTEMPTS:
            break
    detail = FaceDetail(None if is_chosen else person.flaw, unpack_landmarks(face.landmarks) if face else None)
    return Proposal(FACE_KIND, person.box, face.id if face else None, tuple(sources), detail, skip_reason)


def build_face_decision(picture_id: int, person: Person, candidate: FaceCandidate | None) -> Decision:
    """Return the decision to give `person` the face of `candidate`, or their own face if `candidate` is None."""
    reference = DonorReference(candidate.face.picture_hash, *candidate.face.box.centre) if candidate else OWN_FACE_VALUE
    return Decision(picture_id, "face_from", *person.box.centre, value=str(reference))


def is_declined(connection: Connection, picture_id: int | None, correction: Correction) -> bool:
    """Return whether `correction` is a replaced face that the user has since reverted or left to albumd."""
    choices = list_decisions(connection, picture_id, "face_from") if correction.kind == FACE_KIND else []
    return any(
        choice.value in (OWN_FACE_VALUE, AUTO_FACE_VALUE) and choice.is_inside(correction.box) for choice in choices
    )


def is_superseding(correction: Correction, kind: str, box: Box) -> bool:
    """Return whether `correction` is a replaced face that covers an eye correction of `kind` at `box`."""
    return correction.kind == FACE_KIND != kind and correction.box.contains_point(*box.centre)


def describe_correction(correction: Correction) -> str:
    """Return a short user-facing description of `correction`."""
    return f"replaced with their face from {correction.donor_name or 'another photo'}"


def _find_online_photo(connection: Connection, candidate: FaceCandidate) -> AnalysedPhoto | None:
    return next(filter(is_ready, list_photos_by_picture(connection, [candidate.face.picture_id])), None)


def _is_chosen(candidate: FaceCandidate, choice: Decision) -> bool:
    face, reference = candidate.face, DonorReference.from_string(choice.value)
    return bool(
        reference and reference.picture_hash == face.picture_hash and face.box.contains_point(reference.x, reference.y)
    )


def _get_head_region(face: BurstFace) -> HeadRegion:
    return HeadRegion(face.box, face.roll)

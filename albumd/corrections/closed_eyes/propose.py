"""Proposals to open closed eyes, with the person's own eyes from a video or a donor, or else with invented eyes."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from albumd.config import FixSettings
from albumd.corrections.details import BlinkDetail, PhotoSourceDetail, VideoSourceDetail
from albumd.corrections.plan import (
    CLOSED_EYES_KIND,
    MOTION_METHOD,
    PCA_METHOD,
    CorrectionSource,
    Donor,
    PhotoFile,
    Proposal,
    RequestLevel,
)
from albumd.db.database import Connection
from albumd.db.queries.copies import Correction
from albumd.db.queries.decisions import DonorReference, list_decisions
from albumd.db.queries.faces import list_closed_or_down_faces
from albumd.db.queries.photos import AnalysedPhoto, is_ready, list_photos_by_picture
from albumd.db.queries.videos import VideoFile, get_video
from albumd.people.eye_donors import DonorFace, find_donors, resolve_donor

MAX_EXTENT_RATIO = 1.1
IS_REPEATABLE = False
UNCORRECTED_LABEL = "eyes left closed"

# Each attempt decodes a photo, and a lower-ranked donor rarely succeeds where the better ones failed.
MAX_DONOR_ATTEMPTS = 3
# This many of a face's best donors are of about equal quality, so they may be reordered.
INTERCHANGEABLE_DONOR_COUNT = 2

NOT_BLINK_MESSAGE = "its video shows that this is no blink"
REQUEST_REQUIRED_MESSAGE = "eyes are invented only on request, such as `albumd fix PHOTO`"
BLINK_UNCONFIRMED_MESSAGE = f"its video does not confirm a blink, so {REQUEST_REQUIRED_MESSAGE}"
_INTENDED_MESSAGE = "they look shut on purpose, as in sleep or a laugh; mark them as closed if this is a blink"
_DONOR_OFFLINE_MESSAGE = "the photo that shows them open is offline"
_CLOSED_THROUGHOUT_MESSAGE = "they are shut in every frame where albumd knows this face, unlike a blink"


class ClosedEyeFace(NamedTuple):
    """A face whose `eye_state` is `closed` or `down`, and its proposal without sources."""

    id: int
    eye_state: str
    is_blink: bool
    is_confident_blink: bool
    proposal: Proposal


def list_closed_eye_faces(connection: Connection, photo: AnalysedPhoto) -> list[ClosedEyeFace]:
    """Return the faces with closed eyes or a downward gaze. The latter are corrected only from a chosen source."""
    records = list_closed_or_down_faces(connection, photo.picture_id)
    faces, video = [], get_video(connection, photo.id) if records else None
    for record in records:
        blink = BlinkDetail(record.landmarks, video, record.mark == "closed")
        proposal = Proposal(CLOSED_EYES_KIND, record.box, record.id, (), blink)
        faces.append(ClosedEyeFace(record.id, record.eye_state, record.is_blink, record.is_confident_blink, proposal))
    return faces


def propose_corrections(connection: Connection, photo: AnalysedPhoto, settings: FixSettings) -> list[Proposal]:
    """Return a proposal for each face in `photo` that has closed eyes or a chosen source. Only blinks get sources."""
    if settings.closed_eyes == "off":
        return []
    faces = list_closed_eye_faces(connection, photo)
    chosen_proposals = list(filter(None, (_propose_chosen_source(connection, photo, face) for face in faces)))
    chosen_face_ids = {proposal.face_id for proposal in chosen_proposals}
    # Faces with a chosen source are ranked too, so that a choice never changes another face's donor.
    proposals = _prioritise_shared_donors(
        [_propose_ranked_sources(connection, photo, face, settings) for face in faces if face.eye_state == "closed"]
    )
    return [proposal for proposal in proposals if proposal.face_id not in chosen_face_ids] + chosen_proposals


def is_refusal_final(proposal: Proposal, refusal: str) -> bool:
    """Return False if `refusal` only concerns an unconfirmed blink, and `--invent` or the user's mark overrides it."""
    return refusal != BLINK_UNCONFIRMED_MESSAGE and not (refusal == NOT_BLINK_MESSAGE and proposal.is_marked_closed)


def describe_correction(correction: Correction) -> str:
    """Return a short user-facing description of `correction`."""
    if correction.method == PCA_METHOD:
        return "eyes invented"
    source_name = "its own video" if correction.method == MOTION_METHOD else correction.donor_name or "another photo"
    return f"eyes borrowed from {source_name}"


def build_video_source(
    photo: AnalysedPhoto, video: VideoFile, *, is_sharpness_required: bool = False
) -> CorrectionSource:
    """Return the source that borrows eyes from `video`, which belongs to `photo`."""
    detail, donor_name = VideoSourceDetail(video, is_sharpness_required), (video.path or photo.path).name
    return CorrectionSource(MOTION_METHOD, RequestLevel.SCHEDULE, detail=detail, donor_name=donor_name)


def build_photo_source(connection: Connection, face: DonorFace, min_level: RequestLevel) -> CorrectionSource | None:
    """Return the source that borrows eyes from `face`, or None if all its files are offline."""
    donor = _find_online_donor(connection, face)
    return CorrectionSource("donor", min_level, donor, PhotoSourceDetail(face.has_matching_name)) if donor else None


def _propose_chosen_source(connection: Connection, photo: AnalysedPhoto, face: ClosedEyeFace) -> Proposal | None:
    """Return a proposal with only the source that the user chose, or None if the library has no such source."""
    proposal, decisions = face.proposal, list_decisions(connection, photo.picture_id, "eyes_from")
    if not (choices := [decision for decision in decisions if decision.is_inside(proposal.box)]):
        return None
    reference = DonorReference.from_string(choices[-1].value)
    if not reference and proposal.video:
        source: CorrectionSource | None = build_video_source(photo, proposal.video)
    elif reference and (donor_face := resolve_donor(connection, photo.picture_id, face.id, reference)):
        source = build_photo_source(connection, donor_face, RequestLevel.SCHEDULE)
    else:
        return None
    if source is None:
        return replace(proposal, skip_reason=_DONOR_OFFLINE_MESSAGE, is_donor_offline=True)
    return replace(proposal, sources=(replace(source, is_chosen=True),))


def _propose_ranked_sources(
    connection: Connection, photo: AnalysedPhoto, face: ClosedEyeFace, settings: FixSettings
) -> Proposal:
    if not face.is_blink:
        return replace(face.proposal, skip_reason=_INTENDED_MESSAGE)
    donors, video = find_donors(connection, photo.picture_id, face.id), face.proposal.video
    burst_sources = [build_photo_source(connection, donor, RequestLevel.SCHEDULE) for donor in donors.burst_donors]
    sources = [source for source in burst_sources if source][:MAX_DONOR_ATTEMPTS]
    if video:  # A burst frame has more detail, but the video is closer in time, so a sharp video ranks first.
        sources = [build_video_source(photo, video, is_sharpness_required=True)] * bool(sources) + sources
        sources.append(build_video_source(photo, video))
    proposal = replace(face.proposal, sources=tuple(sources), skip_reason="no other photo shows them open")
    if donors.is_closed_throughout:
        return replace(proposal, skip_reason=_CLOSED_THROUGHOUT_MESSAGE)
    if None in burst_sources:  # Wait for the offline donor, because eyes from a worse source would be permanent.
        return replace(proposal, skip_reason=_DONOR_OFFLINE_MESSAGE, is_donor_offline=True)

    bulk_level = RequestLevel.SCHEDULE if settings.closed_eyes == "always" else RequestLevel.PENDING
    level = bulk_level if face.is_confident_blink else RequestLevel.PHOTO
    other_sources = [build_photo_source(connection, donor, level) for donor in donors.other_donors[:MAX_DONOR_ATTEMPTS]]
    sources += filter(None, other_sources)
    is_invention_enabled = settings.closed_eyes != "donor"
    iris_donor = _find_online_donor(connection, donors.iris_donor) if donors.iris_donor else None
    if None in other_sources or (is_invention_enabled and donors.iris_donor and not iris_donor):
        return replace(proposal, sources=tuple(sources), skip_reason=_DONOR_OFFLINE_MESSAGE, is_donor_offline=True)
    if is_invention_enabled:
        source = CorrectionSource(PCA_METHOD, level, detail=iris_donor)
        if level == RequestLevel.PENDING and not proposal.is_marked_closed:
            # A still image does not distinguish a blink from sleep, crying or a downward glance.
            source = replace(source, min_level=level if video else RequestLevel.INVENT, is_blink_required=bool(video))
        sources.append(source)
    return replace(proposal, sources=tuple(sources))


def _find_online_donor(connection: Connection, face: DonorFace) -> Donor | None:
    photo = next(filter(is_ready, list_photos_by_picture(connection, [face.picture_id])), None)
    return Donor(PhotoFile.from_photo(photo), face.face_id, face.landmarks) if photo else None


def _prioritise_shared_donors(proposals: list[Proposal]) -> list[Proposal]:
    """Prefer a donor file that suits several faces, so that their eyes are from one instant and it is decoded once."""
    top_count = INTERCHANGEABLE_DONOR_COUNT
    use_counts = Counter(
        source.donor.file for proposal in proposals for source in proposal.sources[:top_count] if source.donor
    )

    def reorder_sources(proposal: Proposal) -> Proposal:
        top_sources = list(proposal.sources[:top_count])
        if len({(source.method, source.min_level) for source in top_sources}) == 1:
            top_sources.sort(key=lambda source: -use_counts[source.donor.file] if source.donor else 0)
        return replace(proposal, sources=(*top_sources, *proposal.sources[top_count:]))

    return sorted(
        map(reorder_sources, proposals),
        key=lambda proposal: [source.donor.file.path for source in proposal.sources if source.donor],
    )

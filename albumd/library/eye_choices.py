"""The user's choice of the source of a face's open eyes. It is stored as a decision."""

from dataclasses import dataclass, replace
from pathlib import Path

from albumd.copies.report import FixReport
from albumd.corrections.closed_eyes import propose as closed_eyes
from albumd.corrections.details import BlinkDetail
from albumd.corrections.plan import MOTION_METHOD, CorrectionSource, PhotoFile, Plan, Proposal, RequestLevel
from albumd.db.database import Connection
from albumd.db.queries.decisions import Decision, list_decisions
from albumd.db.queries.photos import AnalysedPhoto, Photo, is_ready
from albumd.db.queries.videos import get_video
from albumd.errors import AlbumdError
from albumd.filesystem.paths import format_path, resolve_path
from albumd.imaging.sidecars.companions import get_companion_kind
from albumd.library.decide import apply_decisions
from albumd.library.fix import resolve_fix_targets
from albumd.library.session import Library
from albumd.people.eye_donors import DonorFace, find_donor_in_picture, find_donors, serialise_donor

MAX_EYE_CHOICES = 6


@dataclass(frozen=True)
class EyeChoice:
    """One possible source of open eyes for a face."""

    value: str
    """The value of its `eyes_from` decision."""
    proposal: Proposal
    """The face's proposal, with only this source."""

    @property
    def donor_name(self) -> str | None:
        """The donor's file name, or None for the photo's own video."""
        donor = self.proposal.sources[0].donor
        return format_path(donor.file.path.name) if donor else None


def list_eye_choices(connection: Connection, photo: AnalysedPhoto) -> dict[int, list[EyeChoice]]:
    """Return the sources of the same person's open eyes, best first, by the id of each face with closed eyes."""
    choices_by_face_id = {}
    for face in closed_eyes.list_closed_eye_faces(connection, photo):
        if face.eye_state == "closed":
            search_result = find_donors(connection, photo.picture_id, face.id)
            donors = (*search_result.burst_donors, *search_result.other_donors)[:MAX_EYE_CHOICES]
            choices = [_build_video_choice(photo, face.proposal)]
            choices += [_build_donor_choice(connection, face.proposal, donor) for donor in donors]
            choices_by_face_id[face.id] = list(filter(None, choices))[:MAX_EYE_CHOICES]
    return choices_by_face_id


def choose_eyes(library: Library, photo: Photo, face_id: int, value: str) -> FixReport:
    """Record the result of `list_eye_choices` that has `value`, and update the photo's copy if it has one."""
    if is_ready(photo):
        with library.db.begin_read() as connection:
            choices = list_eye_choices(connection, photo).get(face_id, [])
        if matching_choices := [choice for choice in choices if choice.value == value]:
            return _apply_choices(library, photo, _drop_refused_choices(library, photo, matching_choices, "these eyes"))
    raise AlbumdError("Those eyes are no longer there to borrow.")


def fix_with_donor(library: Library, path: Path, donor_path: Path, *, is_invention_allowed: bool = True) -> FixReport:
    """Fix the photo at `path`, borrowing the eyes of everyone whose eyes are open in `donor_path`.

    `donor_path` is another photo, or the photo's own video.

    Raises:
        AlbumdError: No eyes can be borrowed. Nothing is changed.
    """
    [photo] = resolve_fix_targets(library, [path])
    with library.db.begin_read() as connection:
        proposals = [face.proposal for face in closed_eyes.list_closed_eye_faces(connection, photo)]
        video = get_video(connection, photo.id)
    if library.settings.fix.closed_eyes == "off":
        raise AlbumdError('No eyes are opened while the settings say closed_eyes = "off".')
    if not proposals:
        raise AlbumdError(f"Nobody's eyes are closed in {path}. If albumd is wrong: albumd mark FACE_ID closed")
    if video and resolve_path(donor_path) == bytes(video.path or photo.path):
        choices = list(filter(None, (_build_video_choice(photo, proposal) for proposal in proposals)))
    else:
        choices = _list_donor_choices(library, photo, proposals, donor_path)
    choices = _drop_refused_choices(library, photo, choices, f"eyes from {donor_path}")
    return _apply_choices(library, photo, choices, is_copy_requested=True, is_invention_allowed=is_invention_allowed)


def _drop_refused_choices(
    library: Library, photo: AnalysedPhoto, choices: list[EyeChoice], description: str
) -> list[EyeChoice]:
    """Return the `choices` that render, or raise if none does. A refused choice would block every other source."""
    plan = Plan(PhotoFile.from_photo(photo), tuple(choice.proposal for choice in choices))
    refusals = library.workers.submit("albumd.corrections.renderer:list_refusals", plan).result()
    if all(refusals):
        raise AlbumdError(f"Cannot borrow {description}: {refusals[0]}. Nothing was changed.")
    return [choice for choice, refusal in zip(choices, refusals, strict=True) if not refusal]


def _list_donor_choices(
    library: Library, photo: AnalysedPhoto, proposals: list[Proposal], donor_path: Path
) -> list[EyeChoice]:
    if donor_path.is_dir() or get_companion_kind(donor_path.name) == "video":
        raise AlbumdError(
            f"{donor_path} is neither a photo nor a usable video of {photo.path.name}, so nothing was changed."
        )
    [donor_photo] = resolve_fix_targets(library, [donor_path])
    choices = []
    with library.db.begin_read() as connection:
        for proposal in proposals:
            assert proposal.face_id is not None
            if donor := find_donor_in_picture(connection, photo.picture_id, proposal.face_id, donor_photo.picture_id):
                choices.append(_build_donor_choice(connection, proposal, donor))
    if not any(choices):
        raise AlbumdError(
            f"albumd finds no open eyes of the same person in {donor_path}, so nothing was changed. "
            "It knows people from another day only by name: name the face in both photos in your photo manager."
        )
    return list(filter(None, choices))


def _build_video_choice(photo: AnalysedPhoto, proposal: Proposal) -> EyeChoice | None:
    video = proposal.video if isinstance(proposal.detail, BlinkDetail) else None
    return _build_choice(MOTION_METHOD, proposal, closed_eyes.build_video_source(photo, video)) if video else None


def _build_donor_choice(connection: Connection, proposal: Proposal, donor: DonorFace) -> EyeChoice | None:
    source = closed_eyes.build_photo_source(connection, donor, RequestLevel.SCHEDULE)
    return _build_choice(serialise_donor(connection, donor), proposal, source) if source else None


def _build_choice(value: str, proposal: Proposal, source: CorrectionSource) -> EyeChoice:
    return EyeChoice(value, replace(proposal, sources=(replace(source, is_chosen=True),)))


def _apply_choices(
    library: Library,
    photo: AnalysedPhoto,
    choices: list[EyeChoice],
    *,
    is_copy_requested: bool = False,
    is_invention_allowed: bool = False,
) -> FixReport:
    boxes = [choice.proposal.box for choice in choices]
    with library.db.begin_read() as connection:
        decisions = list_decisions(connection, photo.picture_id, "eyes_from", "declined")
        dismissals = list_decisions(connection, photo.picture_id, "no_copy") if is_copy_requested else []
    return apply_decisions(
        library,
        photo.picture_id,
        [
            Decision(photo.picture_id, "eyes_from", *choice.proposal.box.centre, value=choice.value)
            for choice in choices
        ],
        [decision for decision in decisions if any(map(decision.is_inside, boxes))] + dismissals,
        is_invention_allowed=is_invention_allowed,
        photo_to_fix=photo.path if is_copy_requested else None,
        level=RequestLevel.PHOTO,
    )

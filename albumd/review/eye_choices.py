"""The open-eye donors that the photo page offers for each face with closed eyes."""

from dataclasses import dataclass

from albumd.corrections.plan import PhotoFile, Plan
from albumd.db.queries.decisions import list_decisions
from albumd.db.queries.photos import get_photo_by_path, is_ready
from albumd.db.queries.review_photos import FaceView
from albumd.library.eye_choices import EyeChoice, list_eye_choices
from albumd.library.session import Library
from albumd.review import crops
from albumd.review.photos import PhotoView
from albumd.review.previews import PreviewJob


@dataclass(frozen=True)
class EyeChoiceRow:
    """The eye choices for one face."""

    face: FaceView
    choices: list[EyeChoice]
    chosen_value: str | None
    """The `value` of the choice that the user selected."""
    job: PreviewJob
    """Renders the face with each choice, named by its index in `choices`. Refused choices are omitted."""


def list_eye_choice_rows(library: Library, photo: PhotoView) -> list[EyeChoiceRow]:
    """Return one row for each face of `photo` that has eye choices."""
    with library.db.begin_read() as connection:
        original = get_photo_by_path(connection, photo.file_path)
        if not is_ready(original) or library.settings.fix.closed_eyes == "off":
            return []
        choices_by_face = list_eye_choices(connection, original)
        decisions = list_decisions(connection, original.picture_id, "eyes_from")
    rows = []
    for face in photo.faces:
        if choices := choices_by_face.get(face.id):
            plan = Plan(PhotoFile.from_photo(original), tuple(choice.proposal for choice in choices))
            chosen_value = next((decision.value for decision in decisions if decision.is_inside(face.box)), None)
            job = PreviewJob("render_proposal_previews", (plan, crops.build_close_up_crop("", face.box, photo.size)))
            rows.append(EyeChoiceRow(face, choices, chosen_value, job))
    return rows

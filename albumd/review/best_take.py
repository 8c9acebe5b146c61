"""The view model and actions of the best take page."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

from albumd.copies.eligibility import find_jpeg_twin
from albumd.copies.report import FixReport
from albumd.corrections.best_take import propose as best_take
from albumd.corrections.best_take.propose import AUTO_FACE_VALUE
from albumd.corrections.plan import PhotoFile, Plan
from albumd.db.database import Connection
from albumd.db.queries.decisions import list_decisions, record_decisions
from albumd.db.queries.photos import AnalysedPhoto, Photo, get_photo, is_ready
from albumd.db.queries.review_bursts import list_best_corrected_file_ids
from albumd.db.queries.review_photos import FaceView, list_first_file_ids
from albumd.errors import AlbumdError
from albumd.findings import Box, Point
from albumd.library import actions
from albumd.library.choices import set_choice
from albumd.library.session import Library
from albumd.people.face_donors import FaceCandidate, Person, find_people
from albumd.review import crops
from albumd.review.actions import ReviewActions
from albumd.review.photos import NotFoundError, PhotoView, load_photo_views
from albumd.review.previews import PreviewJob, PreviewService


@dataclass(frozen=True)
class DonorFaceView:
    """A person's face in another frame of the burst."""

    photo: PhotoView
    face: FaceView


@dataclass(frozen=True)
class PersonView:
    """A person in the photo, and the faces that can replace theirs."""

    title: str
    box: Box
    head_region: Box
    """The head and shoulders."""
    own_face: FaceView | None
    donor_faces: Sequence[DonorFaceView]
    is_chosen: bool
    """Whether the user has chosen this person's face."""


@dataclass(frozen=True)
class BestTakeView:
    """A photo as the best take page shows it."""

    photo: PhotoView
    people: Sequence[PersonView]
    recommended_photo: PhotoView | None
    """The frame that needs the least correction, unless that is `photo`."""


class BestTakeService:
    """The queries, preview jobs and decisions of the best take page."""

    def __init__(self, library: Library, preview_service: PreviewService, review_actions: ReviewActions) -> None:
        self._library, self._preview_service, self._review_actions = library, preview_service, review_actions
        # Part of the cache key: after a restart, other models or settings may render the same plan differently.
        self._start_time_ns = time.time_ns()

    def get_view(self, photo_id: int) -> BestTakeView:
        """Return the view of the photo, or of its JPEG twin if it has one. Only the index is read."""
        with self._library.db.begin_read() as connection:
            original = _get_ready_photo(connection, photo_id)
            original = _require_ready(find_jpeg_twin(connection, original) or original)
            [photo] = load_photo_views(connection, [original.id])
            people = find_people(connection, original.picture_id)
            picture_ids = [candidate.face.picture_id for person in people for candidate in person.candidates]
            frames = load_photo_views(connection, list_first_file_ids(connection, picture_ids))
            decisions = list_decisions(connection, photo.picture_id, "face_from")
            best_frames = load_photo_views(connection, list_best_corrected_file_ids(connection, photo.burst_id))
        faces = {face.id: DonorFaceView(frame, face) for frame in frames for face in frame.faces}
        person_views = []
        for person in people:
            own_face = photo.get_face(person.face.id) if person.face else None
            donor_faces = [faces[candidate.face.id] for candidate in person.candidates if candidate.face.id in faces]
            is_chosen = any(choice.is_inside(person.box) and choice.value != AUTO_FACE_VALUE for choice in decisions)
            title = photo.get_face_title(own_face) if own_face else "Turned away"
            region = _get_head_region(person, original)
            person_views.append(PersonView(title, person.box, region, own_face, donor_faces, is_chosen))
        is_best_frame = not best_frames or any(frame.picture_id == photo.picture_id for frame in best_frames)
        return BestTakeView(photo, person_views, None if is_best_frame else best_frames[0])

    def build_result_job(self, photo_id: int) -> PreviewJob:
        """Return the job that renders the complete best take. Its outputs are `picture` and `outcome`."""
        photo = _require_ready(actions.refresh_photo(self._library, photo_id))
        plan = actions.build_preview_plan(self._library, photo, is_best_take=True)
        return self._build_job("render_best_take", plan, (photo.width, photo.height))

    def build_swap_job(self, photo_id: int, point: Point, face_id: int) -> PreviewJob:
        """Return the job that renders the person at `point` with `face_id`. Its outputs are `picture` and `outcome`."""
        with self._library.db.begin_read() as connection:
            photo = _get_ready_photo(connection, photo_id)
            people = find_people(connection, photo.picture_id)
            person = _get_person_at(people, point)
            candidates, settings = [_get_candidate(person, face_id)], self._library.settings.fix
            proposal = best_take.build_proposal(connection, people, person, candidates, settings, is_chosen=True)
        plan = Plan(PhotoFile.from_photo(photo), (proposal,))
        return self._build_job("render_face_swap", plan, _get_head_region(person, photo))

    def get_outcome(self, job: PreviewJob) -> dict[str, object]:
        """Return the `outcome` output of `job`, with the `version` that `get_image` requires."""
        return {"version": job.cache_key, **json.loads(self._preview_service.get_job_output(job, "outcome"))}

    def get_image(self, job: PreviewJob, version: str) -> bytes:
        """Return the JPEG that `job` renders. Raises PlanChangedError if `version` is stale."""
        if version != job.cache_key:  # otherwise the browser would cache the new image under the old URL
            raise actions.PlanChangedError
        return self._preview_service.get_job_output(job, "picture")

    def choose_face(self, photo: Photo, point: Point, face: int | str) -> None:
        """Record the face for the person at `point`: a face id, `own`, or `auto` to leave the choice to albumd.

        Only the preview changes. The copy is written by `accept_best_take`.
        """
        picture_id = _require_ready(photo).picture_id
        with self._library.db.begin_write() as connection:
            person = _get_person_at(find_people(connection, picture_id), point)
            decisions = list_decisions(connection, picture_id, "face_from")
            old_decisions = [decision for decision in decisions if decision.is_inside(person.box)]
            candidate = _get_candidate(person, face) if isinstance(face, int) else None
            decision = best_take.build_face_decision(picture_id, person, candidate)
            # `auto` is stored until the next copy is written, or the preview would preserve the copy's chosen face.
            decision = decision._replace(value=AUTO_FACE_VALUE) if face == AUTO_FACE_VALUE else decision
            record_decisions(connection, [decision], old_decisions)

    def accept_best_take(self, photo: Photo, plan_id: str) -> FixReport:
        """Write the previewed plan `plan_id`, and pick `photo` so that exported albums contain it."""
        report = self._review_actions.write_plan(photo, plan_id)
        if report.count_outcomes("fixed") or report.count_outcomes("removed"):
            with self._library.db.begin_write() as connection:
                choices = list_decisions(connection, photo.picture_id, "face_from")
                record_decisions(
                    connection, to_remove=[choice for choice in choices if choice.value == AUTO_FACE_VALUE]
                )
        if report.count_outcomes("fixed"):
            set_choice(self._library, [photo.path], "pick")
        return report

    def _build_job(self, function_name: str, *arguments: object) -> PreviewJob:
        return PreviewJob(function_name, arguments, (self._start_time_ns,), module_name="best_take_rendering")


def _get_ready_photo(connection: Connection, photo_id: int) -> AnalysedPhoto:
    if (photo := get_photo(connection, photo_id)) is None:
        raise NotFoundError(f"Photo {photo_id} is no longer in the library.")
    return _require_ready(photo)


def _require_ready(photo: Photo) -> AnalysedPhoto:
    if not is_ready(photo):
        raise AlbumdError(f"{photo.path.name} is offline or has not been analysed, so it has no best take.")
    return photo


def _get_head_region(person: Person, photo: AnalysedPhoto) -> Box:
    return crops.expand_box(person.box, crops.HEAD_CROP_SCALE, 1, (photo.width, photo.height))


def _get_person_at(people: Sequence[Person], point: Point) -> Person:
    for person in sorted(people, key=lambda person: abs(complex(*person.box.centre) - complex(*point))):
        if person.box.contains_point(*point):
            return person
    raise NotFoundError(f"There is no person at ({point[0]:.0f}, {point[1]:.0f}). Reload the page.")


def _get_candidate(person: Person, face_id: int) -> FaceCandidate:
    for candidate in person.candidates:
        if candidate.face.id == face_id:
            return candidate
    raise NotFoundError(f"Face {face_id} does not belong to this person in this burst. Reload the page.")

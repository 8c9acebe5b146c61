"""The view model of the culling page: a burst's shots in capture order, and each person's face in each shot."""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from albumd.db.database import Connection
from albumd.db.queries import review_bursts
from albumd.db.queries.review_lists import ListFilter, find_burst_cursor, list_cursors
from albumd.db.queries.review_photos import FaceView
from albumd.library.session import Library
from albumd.review.photos import NotFoundError, PhotoView, load_photo_views


class PersonInShot(NamedTuple):
    """One person's face in one shot."""

    photo: PhotoView
    """The shot's unedited version, in which the face was detected."""
    face: FaceView
    flaw: str | None


@dataclass(frozen=True)
class ShotView:
    """A shot with its rank, the user's choice and its faces by person id."""

    photo: PhotoView
    rank: int
    reason: str | None
    choice: str | None
    is_best_corrected: bool
    people: dict[int, PersonInShot]

    @property
    def normalised_boxes(self) -> dict[int, list[float]]:
        """Face boxes by person id, as fractions of the image size. Empty for an edit, which may be cropped."""
        width, height = self.photo.size
        return {
            person_id: [round(fraction, 4) for fraction in (x / width, y / height, w / width, h / height)]
            for person_id, appearance in self.people.items()
            if appearance.photo is self.photo
            for x, y, w, h in [appearance.face.box]
        }


@dataclass(frozen=True)
class CullingView:
    """A burst as the culling page shows it."""

    shots: list[ShotView]
    person_labels: dict[int, str]
    """Labels by person id, ordered from left to right."""
    photo_to_correct: PhotoView | None
    """The shot that ranks best after correction, if it has anything to correct."""
    previous_id: int | None
    """A photo of the previous burst, culled or not."""
    next_id: int | None
    """A photo of the next unculled burst."""

    @property
    def best_shot(self) -> ShotView:
        """The shot with the best rank."""
        return min(self.shots, key=lambda shot: shot.rank)


def get_culling_view(library: Library, photo_id: int, list_filter: ListFilter) -> CullingView:
    """Return the view of the burst that contains `photo_id`. Burst ids change as photos are added and removed."""
    with library.db.begin_read() as connection:
        photos = load_photo_views(connection, [photo_id])
        if not photos or (burst_id := photos[0].burst_id) is None:
            raise NotFoundError(f"Photo {photo_id} is not in a burst, or no longer in the library.")
        shots = _load_shots(connection, burst_id)
        list_filter = replace(list_filter, list_name="bursts")
        cursor = find_burst_cursor(connection, list_filter, burst_id)
        neighbours = (
            list_cursors(connection, replace(list_filter, is_culled_included=True), cursor, 1, is_reversed=True),
            list_cursors(connection, list_filter, cursor, 1),
        )
    previous_id, next_id = (cursors[0].id if cursors else None for cursors in neighbours)
    best_shot = max(shots, key=lambda shot: shot.is_best_corrected)
    is_correctable = best_shot.choice != "reject" and (best_shot.photo.closed_faces or best_shot.photo.red_eyes)
    shots.sort(key=lambda shot: (shot.photo.taken_at or "", shot.photo.path))
    return CullingView(shots, _label_people(shots), best_shot.photo if is_correctable else None, previous_id, next_id)


def _load_shots(connection: Connection, burst_id: int) -> list[ShotView]:
    versions = review_bursts.list_burst_versions(connection, burst_id)
    photos = {photo.id: photo for photo in load_photo_views(connection, [version.photo_id for version in versions])}
    faces = review_bursts.get_person_faces(connection, burst_id)
    people_by_shot = {
        version.shot_id: {
            faces[face.id].person_id: PersonInShot(photos[version.photo_id], face, faces[face.id].flaw)
            for face in photos[version.photo_id].faces
            if face.id in faces
        }
        for version in versions
        if version.is_reference_version
    }
    main_versions = {version.shot_id: version for version in versions if version.is_main_version}
    return [
        ShotView(
            photo=photos[version.photo_id],
            rank=version.burst_rank,
            reason=version.burst_reason,
            choice=version.choice,
            is_best_corrected=version.is_best_corrected,
            people=people_by_shot[shot_id],
        )
        for shot_id, version in main_versions.items()
    ]


def _label_people(shots: list[ShotView]) -> dict[int, str]:
    x_positions, names = defaultdict(list), {}
    for shot in shots:
        for person_id, (photo, face, _) in shot.people.items():
            x_positions[person_id].append(face.box.x / photo.size[0])
            if face.id in photo.person_names:
                names[person_id] = photo.person_names[face.id]
    # People in fewer than half of the shots sort last: they are probably bystanders or unmatched, turned faces.
    sort_keys = {person_id: (2 * len(xs) < len(shots), fmean(xs)) for person_id, xs in x_positions.items()}
    person_ids = sorted(sort_keys, key=sort_keys.__getitem__)
    return {person_id: names.get(person_id, f"Person {number}") for number, person_id in enumerate(person_ids, start=1)}

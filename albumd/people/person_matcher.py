"""Identification of one face's person in other pictures.

Within a burst or an event, a person is matched by appearance. Across days only a name in the tags is accepted, because
albumd has no face recognition. Ambiguous matches are rejected.
"""

import math
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta

from albumd.db.queries.donors import EVENT_WINDOW_HOURS
from albumd.db.queries.faces import EyeFace
from albumd.db.serialisation import unpack_landmarks
from albumd.people.matching import find_unambiguous_match, is_same_person
from albumd.vision.similarity.metrics import compute_clothing_distance, compute_face_similarity

EVENT_WINDOW = timedelta(hours=EVENT_WINDOW_HOURS)
# An event has many more strangers than a burst, so visible clothing must match more closely.
MAX_EVENT_CLOTHING_DISTANCE = 0.4
# Laughing lowers a face's similarity. This lower minimum applies to a photo that the user selects, and to a person who
# is alone in both frames of a burst, within the following limits on clothing and position.
MIN_LIKELY_FACE_SIMILARITY = 0.45
MAX_SOLO_CLOTHING_DISTANCE, MAX_SOLO_OFFSET_EYE_SPANS = 0.2, 0.5


class PersonMatcher:
    """The rules that match the face `face_id`, one of a picture's `faces`, with faces in other pictures."""

    def __init__(self, faces: list[EyeFace], face_id: int) -> None:
        self.face = next(face for face in faces if face.id == face_id)
        self._companions = [face for face in faces if face.id != face_id]

    def find_matches(
        self, faces_by_picture: Mapping[int, list[EyeFace]], is_match: Callable[[EyeFace, list[EyeFace]], bool]
    ) -> list[EyeFace]:
        """Return the person's face in each picture that has one.

        A unique matching name takes precedence. Otherwise the unambiguously most similar face is used, if `is_match`
        accepts it together with all faces of its picture.
        """
        matches, companions = [], [face.appearance for face in self._companions]
        is_name_unique = not any(map(self.has_same_name, self._companions))
        for faces in faces_by_picture.values():
            if is_name_unique and len(named_faces := list(filter(self.has_same_name, faces))) == 1:
                matches += named_faces
                continue
            index = find_unambiguous_match(self.face.appearance, companions, [face.appearance for face in faces])
            if index is not None and not self.has_different_name(faces[index]) and is_match(faces[index], faces):
                matches.append(faces[index])
        return matches

    def is_burst_match(self, candidate: EyeFace, picture_faces: list[EyeFace]) -> bool:
        """Return whether `candidate`, one of `picture_faces` in the same burst, is this person."""
        if is_same_person(self.face.appearance, candidate.appearance):
            return True
        nose_tips = (unpack_landmarks(face.landmarks).nose_tip for face in (self.face, candidate))
        return (
            len(picture_faces) == 1
            and not self._companions
            and math.dist(*nose_tips) <= MAX_SOLO_OFFSET_EYE_SPANS * compute_eye_span(self.face)
            and self._compute_clothing_distance(candidate) <= MAX_SOLO_CLOTHING_DISTANCE
            and self.is_likely_match(candidate, picture_faces)
        )

    def is_event_match(self, candidate: EyeFace, _: list[EyeFace]) -> bool:
        """Return whether `candidate` is this person, in the same clothing and within `EVENT_WINDOW`."""
        return (
            is_same_person(self.face.appearance, candidate.appearance)
            and self._compute_clothing_distance(candidate) <= MAX_EVENT_CLOTHING_DISTANCE
            and self.is_within(candidate, EVENT_WINDOW)
        )

    def is_likely_match(self, candidate: EyeFace, _: list[EyeFace]) -> bool:
        """Return whether `candidate` is similar enough, given other evidence that it is this person."""
        return compute_face_similarity(self.face.appearance, candidate.appearance) >= MIN_LIKELY_FACE_SIMILARITY

    def has_same_name(self, candidate: EyeFace) -> bool:
        """Return whether both faces are tagged with the same name, ignoring case."""
        return bool(self.face.name and candidate.name and self.face.name.casefold() == candidate.name.casefold())

    def has_different_name(self, candidate: EyeFace) -> bool:
        """Return whether both faces are tagged, with different names."""
        return bool(self.face.name and candidate.name) and not self.has_same_name(candidate)

    def is_within(self, candidate: EyeFace, max_gap: timedelta) -> bool:
        """Return whether both capture times are known and at most `max_gap` apart."""
        return (gap := self._compute_time_gap(candidate)) is not None and gap <= max_gap

    def is_beyond(self, candidate: EyeFace, max_gap: timedelta) -> bool:
        """Return whether both capture times are known and more than `max_gap` apart."""
        return (self._compute_time_gap(candidate) or timedelta()) > max_gap

    def _compute_clothing_distance(self, candidate: EyeFace) -> float:
        return compute_clothing_distance(self.face.appearance, candidate.appearance) or 0

    def _compute_time_gap(self, candidate: EyeFace) -> timedelta | None:
        if not self.face.taken_at or not candidate.taken_at:
            return None
        return abs(_parse_local_time(self.face.taken_at) - _parse_local_time(candidate.taken_at))


def compute_eye_span(face: EyeFace) -> float:
    """Return the distance between the outer eye corners, in pixels, and at least 1."""
    landmarks = unpack_landmarks(face.landmarks)
    return max(math.dist(landmarks.right_eye_outer, landmarks.left_eye_outer), 1)


def _parse_local_time(taken_at: str) -> datetime:
    return datetime.fromisoformat(taken_at).replace(tzinfo=None)

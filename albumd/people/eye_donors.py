"""Selection and ranking of a person's open eyes in other photos."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from albumd.db.database import Connection
from albumd.db.queries.bursts import find_linked_pictures
from albumd.db.queries.decisions import DonorReference, find_picture_by_keys
from albumd.db.queries.donors import find_donor_pictures
from albumd.db.queries.faces import EyeFace, list_eye_faces
from albumd.db.queries.files import count_files_by_picture
from albumd.db.queries.pictures import get_picture_hash
from albumd.db.serialisation import unpack_landmarks
from albumd.findings import Landmarks
from albumd.people.person_matcher import EVENT_WINDOW, PersonMatcher, compute_eye_span

# Limits the search in a time-lapse, whose more distant frames show a different moment.
MAX_LINKED_PICTURES = 60
# An undated copy can link similar photos of any day. Photos further apart than this are not in the same burst.
MAX_BURST_DURATION = timedelta(minutes=20)
# Above this difference between two head poses, a planar warp is visible.
MAX_POSE_DIFFERENCE_DEGREES = 25
# Minimum eye span and sharpness of a donor, as fractions of the target's. Below them the eyes look blurred.
MIN_SIZE_RATIO, MIN_SHARPNESS_RATIO = 0.6, 0.5
# Open eyes with a higher closed score are starting to blink.
MAX_CLOSED_SCORE = 0.2
# A broad smile widens the mouth by about this fraction of the eye span, and narrows the eyes.
SMILE_WIDTH_FRACTION = 0.15
# The weights of the squared pose, size, sharpness and openness penalties. A pose difference of 20 degrees costs 1.
PENALTY_WEIGHTS = (1.56, 1, 1, 1)
# With this weight, a sharpness of 0.8 instead of 0.9 costs about as much as a pose difference of 11 degrees.
BLUR_WEIGHT = 1.2
# A frame without blinks can supply every face of a photo, so that only one frame is decoded.
OTHERS_BLINK_COST = 0.25
# A blink lasts one or two frames. Eyes that are closed in this many, and open in none, are closed deliberately.
MIN_DELIBERATELY_CLOSED_FRAMES = 3
# A child's eyes change with age. A photo further apart than this supplies only the iris colour and eye shape.
MAX_DONOR_TIME_DIFFERENCE = timedelta(days=730)


@dataclass(frozen=True)
class DonorFace:
    """A face with open eyes that belongs to the same person as the target face."""

    picture_id: int
    face_id: int
    landmarks: Landmarks
    has_matching_name: bool = False
    """Whether both faces are tagged with the same name."""


@dataclass(frozen=True)
class DonorCandidates:
    """The eye donors for one face."""

    burst_donors: tuple[DonorFace, ...] = ()
    """Suitable donors from the burst, best first."""
    other_donors: tuple[DonorFace, ...] = ()
    """Suitable donors from the rest of the event, then from any photo that is tagged with the person's name."""
    iris_donor: DonorFace | None = None
    """The person's best open eyes, even if unsuitable for borrowing. They supply the colour and shape."""
    is_closed_throughout: bool = False
    """Whether the eyes are closed in several frames of the burst, and open in none in which the person is matched."""


def find_donors(connection: Connection, picture_id: int, face_id: int) -> DonorCandidates:
    """Return the donors for `face_id` in `picture_id`. Eye states include the user's marks."""
    linked_faces = _load_faces(connection, find_linked_pictures(connection, [picture_id], MAX_LINKED_PICTURES))
    matcher = PersonMatcher(linked_faces.pop(picture_id), face_id)
    burst_faces = {
        linked_id: faces
        for linked_id, faces in linked_faces.items()
        if not matcher.is_beyond(faces[0], MAX_BURST_DURATION)
    }
    target, burst_matches = matcher.face, matcher.find_matches(burst_faces, matcher.is_burst_match)
    candidate_ids = find_donor_pictures(connection, picture_id, target.taken_at, target.name)
    other_faces = _load_faces(connection, candidate_ids - {picture_id, *burst_faces})
    matches = burst_matches + matcher.find_matches(other_faces, matcher.is_event_match)

    # Another version of the same shot has the same eyelids, regardless of its score or mark.
    open_faces = [face for face in matches if face.eye_state == "open" and face.shot_id != target.shot_id]
    usable_faces = [face for face in open_faces if not face.is_red]
    faces_by_picture = burst_faces | other_faces
    donors = sorted(
        (face for face in usable_faces if max(_compute_penalties(target, face)) <= 1),
        key=lambda face: (
            not matcher.is_within(face, EVENT_WINDOW),
            _compute_cost(target, face, faces_by_picture[face.picture_id]),
        ),
    )
    closed_shot_ids = {face.shot_id for face in (target, *burst_matches) if face.eye_state == "closed"}
    iris_face = max(
        usable_faces,
        key=lambda face: (face.picture_id in burst_faces, compute_eye_span(face) * face.sharpness),
        default=None,
    )
    is_open_in_burst = any(face.picture_id in burst_faces for face in open_faces)
    return DonorCandidates(
        burst_donors=tuple(_build_donor(matcher, face) for face in donors if face.picture_id in burst_faces),
        other_donors=tuple(
            _build_donor(matcher, face)
            for face in donors
            if face.picture_id in other_faces and not matcher.is_beyond(face, MAX_DONOR_TIME_DIFFERENCE)
        ),
        iris_donor=_build_donor(matcher, iris_face) if iris_face else None,
        is_closed_throughout=not is_open_in_burst and len(closed_shot_ids) >= MIN_DELIBERATELY_CLOSED_FRAMES,
    )


def find_donor_in_picture(connection: Connection, picture_id: int, face_id: int, other_id: int) -> DonorFace | None:
    """Return the person's open eyes in the user-selected picture `other_id`, if a name or the appearance matches."""
    faces_by_picture = _load_faces(connection, [picture_id, other_id])
    matcher = PersonMatcher(faces_by_picture.pop(picture_id), face_id)
    matches = matcher.find_matches(faces_by_picture, matcher.is_likely_match)
    return next((_build_donor(matcher, face) for face in matches if face.eye_state == "open"), None)


def serialise_donor(connection: Connection, donor: DonorFace) -> str:
    """Return the value that a decision stores for the chosen `donor`."""
    return str(DonorReference(get_picture_hash(connection, donor.picture_id), *donor.landmarks.nose_tip))


def resolve_donor(connection: Connection, picture_id: int, face_id: int, reference: DonorReference) -> DonorFace | None:
    """Return the donor at `reference`, or None if it is no longer in the library or has a different name."""
    other_id = find_picture_by_keys(connection, [reference.picture_hash])
    if other_id is None or not count_files_by_picture(connection, other_id):
        return None
    faces_by_picture = _load_faces(connection, [picture_id, other_id])
    matcher = PersonMatcher(faces_by_picture[picture_id], face_id)
    for face in faces_by_picture[other_id]:
        offset_px = math.dist(unpack_landmarks(face.landmarks).nose_tip, (reference.x, reference.y))
        if offset_px < compute_eye_span(face) / 2 and not matcher.has_different_name(face):
            return _build_donor(matcher, face)
    return None


def _build_donor(matcher: PersonMatcher, face: EyeFace) -> DonorFace:
    return DonorFace(face.picture_id, face.id, unpack_landmarks(face.landmarks), matcher.has_same_name(face))


def _load_faces(connection: Connection, picture_ids: Collection[int]) -> dict[int, list[EyeFace]]:
    faces_by_picture = defaultdict(list)
    for face in list_eye_faces(connection, picture_ids):
        faces_by_picture[face.picture_id].append(face)
    return faces_by_picture


def _compute_penalties(target: EyeFace, donor: EyeFace) -> list[float]:
    """Return the pose, size, sharpness and openness penalties of `donor`: 0 is ideal, and 1 is the usable limit."""
    return [
        math.hypot(target.yaw - donor.yaw, target.pitch - donor.pitch) / MAX_POSE_DIFFERENCE_DEGREES,
        max(1 - compute_eye_span(donor) / compute_eye_span(target), 0) / (1 - MIN_SIZE_RATIO),
        max(1 - donor.sharpness / max(target.sharpness, 1e-6), 0) / (1 - MIN_SHARPNESS_RATIO),
        0 if donor.mark == "open" else donor.closed_score / MAX_CLOSED_SCORE,
    ]


def _compute_cost(target: EyeFace, donor: EyeFace, picture_faces: list[EyeFace]) -> float:
    """Return the ranking cost of `donor`, one of `picture_faces`. A different expression adds a bounded cost."""
    smile_difference = abs(_compute_mouth_width(target) - _compute_mouth_width(donor))
    expression_cost = min(smile_difference / SMILE_WIDTH_FRACTION, 1) ** 2 / 2
    # Invert the saturation of the sharpness score, because a small difference near 1 is still visible blur.
    blur = -math.sqrt(-math.log(max(1 - donor.sharpness, 1e-6)))
    has_blink = any(face.eye_state == "closed" for face in picture_faces)
    # Penalties are squared because small ones are barely visible.
    penalty_cost = math.sumprod(PENALTY_WEIGHTS, (penalty**2 for penalty in _compute_penalties(target, donor)))
    return penalty_cost + expression_cost + BLUR_WEIGHT * blur + OTHERS_BLINK_COST * has_blink


def _compute_mouth_width(face: EyeFace) -> float:
    """Return the width of the mouth, in eye spans."""
    landmarks = unpack_landmarks(face.landmarks)
    return math.dist(landmarks.right_mouth_corner, landmarks.left_mouth_corner) / compute_eye_span(face)

"""The people in a photo, each with their faces from the other frames of its burst, ranked. Reads only the index."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from albumd.db.database import Connection
from albumd.db.queries.bursts import find_linked_pictures, get_burst_picture
from albumd.db.queries.faces import BurstFace, list_burst_faces
from albumd.findings import Box
from albumd.people.matching import find_person
from albumd.vision.similarity.metrics import compute_clothing_distance

# Limits the search in a time-lapse, whose more distant frames show a different moment.
MAX_FRAMES = 24
# Limits for a donor face that is selected automatically.
MIN_FACING_SCORE, MAX_CLOSED_SCORE = 0.7, 0.2
# A head is turned away if the person's best face exceeds it by both this facing score and this pose difference.
# Either alone is often measurement noise.
MIN_FACING_GAIN, MIN_POSE_DEVIATION_DEGREES = 0.25, 12
MAX_GRIMACE_SCORE = 0.5
# The irises of a smaller face cannot be located.
MIN_GAZE_FACE_WIDTH_PX = 50
# Within this pose difference, borrowing only the eyes corrects a blink.
MAX_EYE_POSE_DIFFERENCE_DEGREES = 20
# Clothing at a smaller distance does not distinguish two people.
MIN_DISTINCT_CLOTHING_DISTANCE = 0.35
# A detected face within this distance of a person's expected position is assigned to that person.
MAX_OFFSET_FACE_SIZES = 0.7
# The deviation from a person's median pose that costs 1.
POSE_COST_SCALE_DEGREES = 30

_SIMILAR_CLOTHING_MESSAGE = "another person is dressed alike, so this may be someone else"


@dataclass(frozen=True)
class FaceCandidate:
    """One person's face in another frame."""

    face: BurstFace
    other_faces: Sequence[BurstFace]
    """The other faces in that frame."""
    is_recognised: bool
    """Whether face similarity alone shows that this is the same person."""
    is_suitable: bool
    rejection_reason: str | None
    """Why the face cannot be used, regardless of the pixels."""
    offset_px: float
    """The distance between this head and the photo's, relative to the group. A larger one uncovers more background."""


@dataclass(frozen=True)
class Person:
    """A subject of a photo, and the candidates to replace their face, best first."""

    box: Box
    face: BurstFace | None
    """None if no face was detected, in which case `box` is estimated from the other frames."""
    other_faces: Sequence[BurstFace]
    """The other faces in the photo."""
    candidates: Sequence[FaceCandidate]

    @property
    def flaw(self) -> str | None:
        """The flaw that a replacement would fix: `away`, `grimace`, `blink`, or `glance` if the pixels confirm it."""
        face, donors = self.face, [candidate.face for candidate in self.candidates if candidate.is_suitable]
        if face is None or face.eye_state == "down":
            return "away"
        if face.eye_state == "closed":
            pose_difference = min((compute_pose_difference(face, donor) for donor in donors), default=0)
            if pose_difference > MAX_EYE_POSE_DIFFERENCE_DEGREES:
                return "away"
            return "blink" if face.is_confident_blink else None
        best_face = max(donors, key=lambda donor: donor.facing, default=face)
        if (
            face.facing < min(MIN_FACING_SCORE, best_face.facing - MIN_FACING_GAIN)
            and compute_pose_difference(face, best_face) > MIN_POSE_DEVIATION_DEGREES
        ):
            return "away"
        if face.grimace > MAX_GRIMACE_SCORE:
            return "grimace"
        return "glance" if face.eye_state == "open" and not face.mark and face.w >= MIN_GAZE_FACE_WIDTH_PX else None


def find_people(connection: Connection, picture_id: int) -> list[Person]:
    """Return the subjects of `picture_id` from left to right, without passers-by. Empty outside a burst."""
    picture = get_burst_picture(connection, picture_id)
    if picture.burst_id is None:
        return []
    linked_ids = find_linked_pictures(connection, [picture_id], MAX_FRAMES)
    frames: dict[int, list[BurstFace]] = defaultdict(list)
    # A track holds one person's faces in the other shots.
    tracks: dict[int, list[BurstFace]] = defaultdict(list)
    for face in list_burst_faces(connection, linked_ids, picture.burst_id):
        frames[face.picture_id].append(face)
        if face.person_id is not None and face.shot_id != picture.shot_id:
            tracks[face.person_id].append(face)
    photo_faces = frames.pop(picture_id, [])
    tracks = {
        key: track for key, track in tracks.items() if 2 * sum(bool(face.is_main) for face in track) >= len(track)
    }
    shot_count = len({face.shot_id for track in tracks.values() for face in track})

    faces_by_person = {face.person_id: face for face in photo_faces if face.person_id in tracks}
    # Only a shot's reference version has person IDs, and an edit may be cropped, so match the others by appearance.
    for face in (face for face in photo_faces if face.person_id is None):
        companions = [other.appearance for other in photo_faces if other is not face]
        appearances = [max(track, key=lambda other: other.facing).appearance for track in tracks.values()]
        if (index := find_person(face.appearance, companions, appearances)) is not None:
            faces_by_person[list(tracks)[index]] = face
    boxes = {person_id: face.box for person_id, face in faces_by_person.items()}
    # An unmatched person may have turned too far to be detected, or to be distinguished from a stranger.
    for person_id, track in tracks.items():
        if person_id in faces_by_person or 2 * len(track) < shot_count:
            continue
        face = min(track, key=lambda other: linked_ids.index(other.picture_id))
        box = _estimate_box(face, frames[face.picture_id], faces_by_person, picture.width / face.picture_width)
        is_unoccupied = not any(_is_near(box, other_box) for other_box in boxes.values())
        if is_unoccupied and Box(0, 0, picture.width, picture.height).contains_point(*box.centre):
            if nearby_faces := [other for other in photo_faces if _is_near(box, other.box)]:
                faces_by_person[person_id] = nearby_faces[0]
            boxes[person_id] = nearby_faces[0].box if nearby_faces else box

    people = []
    for person_id, box in boxes.items():
        target, track = faces_by_person.get(person_id), tracks[person_id]
        donors = sorted(
            track, key=lambda face: (_compute_cost(face, track, frames[face.picture_id], box), face.picture_hash)
        )
        other_faces = [face for face in photo_faces if face is not target]
        matches = [face for face in track if target and _is_match(target, other_faces, face, frames[face.picture_id])]
        candidates = []
        for donor in donors:
            frame_faces = frames[donor.picture_id]
            donor_box = _estimate_box(donor, frame_faces, faces_by_person, picture.width / donor.picture_width)
            offset_px = math.dist(box.centre, donor_box.centre)
            candidates.append(_build_candidate(donor, frame_faces, matches, other_faces, offset_px))
        people.append(Person(box, target, other_faces, candidates))
    return sorted(people, key=lambda person: person.box)


def compute_pose_difference(face: BurstFace, other_face: BurstFace) -> float:
    """Return the combined yaw and pitch difference of two faces, in degrees."""
    return math.hypot(face.yaw - other_face.yaw, face.pitch - other_face.pitch)


def _is_near(box: Box, other_box: Box) -> bool:
    return math.dist(box.centre, other_box.centre) < MAX_OFFSET_FACE_SIZES * max(box.h, other_box.h)


def _estimate_box(
    donor: BurstFace, frame_faces: Iterable[BurstFace], targets: Mapping[int, BurstFace], default_scale: float
) -> Box:
    """Map the box of `donor` to the photo, using the people who are in both `frame_faces` and `targets`."""
    known = [(face, face.person_id) for face in frame_faces if face.person_id is not None]
    pairs = [(face.box, targets[person_id].box) for face, person_id in known if person_id in targets]
    scale = median([target.h / source.h for source, target in pairs] or [default_scale])
    dx, dy = (median([target.centre[i] - scale * source.centre[i] for source, target in pairs] or [0]) for i in (0, 1))
    return Box(donor.x * scale + dx, donor.y * scale + dy, donor.w * scale, donor.h * scale)


def _is_match(
    target: BurstFace, companions: Sequence[BurstFace], donor: BurstFace, frame_faces: Sequence[BurstFace]
) -> bool:
    appearances = [face.appearance for face in frame_faces]
    index = find_person(target.appearance, [face.appearance for face in companions], appearances)
    return index is not None and frame_faces[index] is donor


def _build_candidate(
    donor: BurstFace,
    frame_faces: Sequence[BurstFace],
    matches: Sequence[BurstFace],
    photo_faces: Sequence[BurstFace],
    offset_px: float,
) -> FaceCandidate:
    """Assess `donor`. `matches` are the person's faces that match the target; `photo_faces` excludes the target."""
    companions = [face for face in frame_faces if face is not donor]
    is_recognised = any(face is donor or _is_match(face, (), donor, frame_faces) for face in matches)
    # Position and clothing cannot distinguish two people in uniform, unless the other one is recognised by face.
    recognised_ids = {face.person_id for face in photo_faces if face.is_recognised}
    is_ambiguous = any(
        (compute_clothing_distance(donor.appearance, face.appearance) or 0) < MIN_DISTINCT_CLOTHING_DISTANCE
        for face in companions
        if face.person_id not in recognised_ids and face.is_main
    )
    is_open = donor.eye_state == "open" and (donor.mark == "open" or donor.closed_score < MAX_CLOSED_SCORE)
    is_suitable = is_open and donor.flaw is None and donor.facing >= MIN_FACING_SCORE
    rejection_reason = _SIMILAR_CLOTHING_MESSAGE if is_ambiguous and not is_recognised else None
    return FaceCandidate(donor, companions, is_recognised, is_suitable, rejection_reason, offset_px)


def _compute_cost(donor: BurstFace, track: Sequence[BurstFace], frame_faces: Sequence[BurstFace], box: Box) -> float:
    """Return the ranking cost of `donor`, one of the person's `track`, as a replacement for the face at `box`."""
    frontal_faces = [face for face in track if face.facing >= MIN_FACING_SCORE] or track
    yaw, pitch = median(face.yaw for face in frontal_faces), median(face.pitch for face in frontal_faces)
    pose_cost = math.hypot(donor.yaw - yaw, donor.pitch - pitch) / POSE_COST_SCALE_DEGREES
    # If other faces in the frame have flaws, the group is not posing, and an undetected flaw is more likely.
    frame_cost = fmean(face.flaw is not None for face in frame_faces)
    blur_cost, smile_cost = math.sqrt(1 - donor.sharpness), (1 - donor.smile) / 5
    face_cost = (1 - donor.facing) + donor.closed_score + donor.grimace / 2 + blur_cost + smile_cost
    # A head blends better if the camera and the person have moved less.
    motion_cost = min(math.dist(box.centre, donor.box.centre) / box.h, 3) / 15
    return face_cost + pose_cost + frame_cost + motion_cost

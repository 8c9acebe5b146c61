"""Assignment of person IDs across the frames of a burst. Imports no vision library."""

import math
from collections.abc import Sequence
from statistics import median

from albumd.findings import FaceObservation
from albumd.people.matching import MAX_CLOTHING_DISTANCE, MIN_SIMILARITY_MARGIN
from albumd.vision.similarity.metrics import compute_clothing_distance, compute_face_similarity, is_outlier_face

# Minimum similarity for an unambiguous match among the few people of one burst.
MIN_BURST_SIMILARITY = 0.4
# A person is represented by their first clear observation and this many most recent ones.
RECENT_OBSERVATION_COUNT = 2
# Limits for matching by position, which handles faces whose appearance is changed by head pose.
MAX_DISPLACEMENT_FACE_WIDTHS, MAX_SIZE_RATIO = 1.0, 1.4
SINGLE_PAIR_DISPLACEMENT_FACTOR = 3
# About 99% of pairs of different people with the same background are below this similarity.
MAX_IMPOSTOR_SIMILARITY = 0.3


def assign_person_ids(frames: Sequence[Sequence[FaceObservation]]) -> list[list[int]]:
    """Return a person ID for each face in each of `frames`, which must be in chronological order.

    Appearance takes precedence over position, because people can swap positions. The IDs are only for comparing frames:
    a match by position may be wrong, so code that edits a face must verify it with `matching.find_person` or by
    comparing pixels.
    """
    tracks: list[list[FaceObservation]] = []
    positions: list[FaceObservation] = []
    ids_by_frame = []
    for frame in frames:
        matches = _match_by_appearance(frame, tracks)
        positions = _compensate_camera_motion(positions, frame, matches)
        matches |= _match_by_position(frame, positions, matches)
        for index, face in enumerate(frame):
            if index in matches:
                tracks[matches[index]].append(face)
                positions[matches[index]] = face
            else:
                matches[index] = len(tracks)
                tracks.append([face])
                positions.append(face)
        ids_by_frame.append([matches[index] for index in range(len(frame))])
    return ids_by_frame


def _match_by_appearance(frame: Sequence[FaceObservation], tracks: list[list[FaceObservation]]) -> dict[int, int]:
    galleries = [
        {next((face for face in track if face.is_clear), track[0]), *track[-RECENT_OBSERVATION_COUNT:]}
        for track in tracks
    ]
    similarities = [
        [max(compute_face_similarity(face.appearance, other.appearance) for other in gallery) for gallery in galleries]
        for face in frame
    ]
    matches = {}
    for index, row in enumerate(similarities):
        if row and (best_score := max(row)) >= MIN_BURST_SIMILARITY:
            person_id = row.index(best_score)
            column = [other[person_id] for other in similarities if other is not row]
            other_scores = row[:person_id] + row[person_id + 1 :] + column
            if all(best_score - score >= MIN_SIMILARITY_MARGIN for score in other_scores):
                matches[index] = person_id
    return matches


def _compensate_camera_motion(
    positions: list[FaceObservation], frame: Sequence[FaceObservation], matches: dict[int, int]
) -> list[FaceObservation]:
    """Shift `positions` by the camera motion, estimated as the median displacement of the faces in `matches`."""
    if not matches:
        return positions
    dx = median(frame[index].x - positions[person_id].x for index, person_id in matches.items())
    dy = median(frame[index].y - positions[person_id].y for index, person_id in matches.items())
    return [position._replace(x=position.x + dx, y=position.y + dy) for position in positions]


def _match_by_position(
    frame: Sequence[FaceObservation], positions: list[FaceObservation], prior_matches: dict[int, int]
) -> dict[int, int]:
    unmatched_ids = set(range(len(positions))).difference(prior_matches.values())
    pairs = sorted(
        (math.hypot(face.x - positions[person_id].x, face.y - positions[person_id].y) / face.size, index, person_id)
        for index, face in enumerate(frame)
        if index not in prior_matches
        for person_id in unmatched_ids
        if 1 / MAX_SIZE_RATIO <= face.size / positions[person_id].size <= MAX_SIZE_RATIO
    )
    matches: dict[int, int] = {}
    for distance, index, person_id in pairs:
        # Allow a larger displacement if there is only one candidate pair.
        is_near = distance <= MAX_DISPLACEMENT_FACE_WIDTHS * (SINGLE_PAIR_DISPLACEMENT_FACTOR if len(pairs) == 1 else 1)
        is_unassigned = index not in matches and person_id not in matches.values()
        if is_near and is_unassigned and not has_clothing_mismatch(frame[index], positions[person_id]):
            matches[index] = person_id
    return matches


def has_clothing_mismatch(face: FaceObservation, other: FaceObservation) -> bool:
    """Return whether two faces in one scene have both dissimilar features and clearly different clothing."""
    clothing_distance = compute_clothing_distance(face.appearance, other.appearance) or 0
    return (
        clothing_distance > MAX_CLOTHING_DISTANCE
        and compute_face_similarity(face.appearance, other.appearance) < MIN_BURST_SIMILARITY
    )


def has_face_mismatch(face: FaceObservation, other: FaceObservation) -> bool:
    """Return whether two clear faces are dissimilar. A transient expression can also cause this for one person."""
    is_reliable = all(item.is_clear and not is_outlier_face(item.appearance) for item in (face, other))
    return is_reliable and compute_face_similarity(face.appearance, other.appearance) < MAX_IMPOSTOR_SIMILARITY


def is_matched_by_appearance(face: FaceObservation, track: Sequence[FaceObservation]) -> bool:
    """Return whether `face` resembles another face in its person's `track`, rather than matching only by position."""
    other_appearances = (other.appearance for other in track if other is not face)
    return any(compute_face_similarity(face.appearance, other) >= MIN_BURST_SIMILARITY for other in other_appearances)

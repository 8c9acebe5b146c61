"""Per-person eye baselines in a burst. The view `classified_faces` compares borderline eyes with them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from albumd.db.database import Connection
from albumd.db.queries.eye_baselines import EyeBaseline, EyeScores, insert_eye_baselines, list_eye_scores
from albumd.grouping.clustering import Shot
from albumd.people.person_ids import assign_person_ids

# A baseline never changes the eye state of a face with a lower closed score.
MAX_OPEN_EYE_SCORE = 0.05
MIN_SMILING_SCORE = 0.5
# Smile scores that differ by less than this narrow the eyes by about the same amount.
MAX_SMILE_DIFFERENCE = 0.3


def compute_baseline_closed_score(face: EyeScores, track: Sequence[EyeScores]) -> float | None:
    """Return the closed score of the person's open, smiling eyes: the lower quartile, as `track` may contain blinks."""
    scores = sorted(sample.closed_score for sample in track if sample.smile >= MIN_SMILING_SCORE)
    return scores[len(scores) // 4] if face.smile >= MIN_SMILING_SCORE and len(scores) > 1 else None


def compute_baseline_lid_gap(face: EyeScores, track: Sequence[EyeScores]) -> float | None:
    """Return the median lid gap of the open eyes in `track` that smile at least about as much as `face`."""
    open_samples = (sample for sample in track if sample.closed_score + sample.down_score < MAX_OPEN_EYE_SCORE)
    gaps = [sample.lid_gap for sample in open_samples if sample.smile > face.smile - MAX_SMILE_DIFFERENCE]
    return median(gaps) if gaps else None


def store_eye_baselines(connection: Connection, shots: Sequence[Shot]) -> None:
    """Store the baselines of a burst after `match_people`. They use raw scores, unaffected by thresholds and marks."""
    picture_ids = [version.id for shot in shots for version in shot.versions]
    faces = {face.face_id: face for face in list_eye_scores(connection, picture_ids)}
    tracks = defaultdict(list)
    for face in faces.values():
        tracks[face.person_id].append(face)
    borderline_ids = {face.face_id for face in faces.values() if face.closed_score >= MAX_OPEN_EYE_SCORE}
    baselines = [
        EyeBaseline(
            face_id=face_id,
            picture_id=picture_id,
            baseline_closed_score=compute_baseline_closed_score(faces[face_id], tracks[person_id]),
            baseline_lid_gap=compute_baseline_lid_gap(faces[face_id], tracks[person_id]),
        )
        for shot in shots
        for picture_id, face_id, reference_id in _iter_reference_faces(shot, borderline_ids)
        if reference_id in faces and (person_id := faces[reference_id].person_id) is not None
    ]
    insert_eye_baselines(connection, baselines)


def _iter_reference_faces(shot: Shot, face_ids: set[int]) -> Iterator[tuple[int, int, int]]:
    """Yield (picture ID, face ID, ID of that face in the reference version) for each of `face_ids` in `shot`."""
    reference = shot.reference_version
    for version in shot.versions:
        if version is reference:
            yield from ((version.id, face.id, face.id) for face in version.faces if face.id in face_ids)
        elif any(face.id in face_ids for face in version.faces):
            reference_person_ids, person_ids = assign_person_ids([reference.observations, version.observations])
            for face, person_id in zip(version.faces, person_ids, strict=True):
                if face.id in face_ids and person_id in reference_person_ids:
                    yield version.id, face.id, reference.faces[reference_person_ids.index(person_id)].id

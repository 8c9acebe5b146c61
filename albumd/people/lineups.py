"""Comparison of the people in two pictures, for grouping them into shots and bursts."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product, starmap

from albumd.findings import FaceObservation
from albumd.people.person_ids import MIN_BURST_SIMILARITY, assign_person_ids, has_clothing_mismatch, has_face_mismatch
from albumd.vision.similarity.metrics import FacePair, compute_face_similarity, fit_face_transform

# Without capture times, faces are the only evidence, so the threshold excludes almost every stranger. With times, it
# only has to separate people who are photographed in succession against the same background.
MIN_UNTIMED_FACE_SIMILARITY, MIN_TIMED_FACE_SIMILARITY = 0.45, 0.25
# Minimum similarity between a face in a crop and the same face in the uncropped picture.
MIN_CROPPED_FACE_SIMILARITY = 0.7
# A line-up differs if the first fraction of its people are replaced, or the second are replaced or merely dissimilar.
MIN_REPLACED_FRACTION, MIN_DISSIMILAR_FRACTION = 1 / 7, 0.3
# People who move by this many face widths relative to each other have made room for a newcomer.
MIN_REARRANGEMENT_FACE_WIDTHS = 0.35
# In a larger group than this, one face is usually missed and someone always moves, so neither indicates a newcomer.
MAX_SMALL_GROUP_SIZE = 6
# An arrangement is the same if each face stays within this many face widths of its position.
MAX_GROUP_FACE_WIDTHS = 1.0


def has_common_person(
    faces: Iterable[FaceObservation], other_faces: Iterable[FaceObservation], *, is_timed: bool
) -> bool:
    """Return whether one of `faces` matches one of `other_faces`. `is_timed` means that the capture times agree."""
    return any(is_matching_pair(pair, is_timed=is_timed) for pair in product(faces, other_faces))


def is_matching_pair(pair: FacePair, *, is_timed: bool) -> bool:
    """Return whether the faces in `pair` are similar enough to link their pictures."""
    min_similarity = MIN_TIMED_FACE_SIMILARITY if is_timed else MIN_UNTIMED_FACE_SIMILARITY
    return compute_face_similarity(pair[0].appearance, pair[1].appearance) >= min_similarity


def is_same_face_in_crop(face: FaceObservation, other_face: FaceObservation) -> bool:
    """Return whether two faces are similar enough to come from two crops of one image."""
    return compute_face_similarity(face.appearance, other_face.appearance) >= MIN_CROPPED_FACE_SIMILARITY


@lru_cache(1024)  # A burst is regrouped whenever a shot is added to it.
def pair_faces(faces: tuple[FaceObservation, ...], other_faces: tuple[FaceObservation, ...]) -> list[FacePair]:
    """Return the two faces of each person who appears in both `faces` and `other_faces`."""
    _, person_ids = assign_person_ids([faces, other_faces])
    return [(faces[index], face) for index, face in zip(person_ids, other_faces, strict=True) if index < len(faces)]


def split_recognised_faces(
    faces: tuple[FaceObservation, ...], other_faces: tuple[FaceObservation, ...]
) -> tuple[list[FacePair], tuple[list[FaceObservation], list[FaceObservation]]]:
    """Return the pairs that match by appearance and not only by position, and the remaining faces of each picture."""
    pairs = [
        (face, other)
        for face, other in pair_faces(faces, other_faces)
        if compute_face_similarity(face.appearance, other.appearance) >= MIN_BURST_SIMILARITY
    ]
    return pairs, (
        [face for face in faces if all(face != pair[0] for pair in pairs)],
        [face for face in other_faces if all(face != pair[1] for pair in pairs)],
    )


def is_same_group(
    faces: tuple[FaceObservation, ...], other_faces: tuple[FaceObservation, ...], min_fraction: float
) -> bool:
    """Return whether `min_fraction` of each picture's people are recognised in the other, in the same arrangement."""
    face_count = max(len(faces), len(other_faces))
    if face_count < 2 or min(len(faces), len(other_faces)) < min_fraction * face_count:
        return False
    pairs, _ = split_recognised_faces(faces, other_faces)
    if len(pairs) < min_fraction * face_count:
        return False
    max_displacement = MAX_GROUP_FACE_WIDTHS if len(faces) == len(other_faces) else MIN_REARRANGEMENT_FACE_WIDTHS
    return _measure_displacement(pairs) <= max_displacement


def is_different_lineup(
    pairs: Sequence[FacePair], main_faces: Sequence[FaceObservation], other_main_faces: Sequence[FaceObservation]
) -> bool:
    """Return whether a subject was added or replaced, as when each guest in turn poses with the bride.

    `pairs` is the result of `pair_faces` for all faces of the two pictures.
    """
    paired_faces = {face for pair in pairs for face in pair}
    new_faces = [face for face in other_main_faces if face not in paired_faces]
    if _has_added_subject(pairs, main_faces, other_main_faces):
        return True
    replaced_count = sum(
        all(has_clothing_mismatch(face, new_face) or has_face_mismatch(face, new_face) for new_face in new_faces)
        for face in main_faces
        if new_faces and face not in paired_faces
    )
    # The thresholds scale with the number of faces, because the probability of one false mismatch does.
    face_count = max(len(main_faces), len(other_main_faces), 1)
    return (
        replaced_count >= MIN_REPLACED_FRACTION * face_count
        or replaced_count + sum(starmap(has_face_mismatch, pairs)) >= MIN_DISSIMILAR_FRACTION * face_count
    )


def _has_added_subject(
    pairs: Sequence[FacePair], main_faces: Sequence[FaceObservation], other_main_faces: Sequence[FaceObservation]
) -> bool:
    """Return whether the others moved for an additional subject. If not, its face may only have been hidden."""
    smaller_group, larger_group = sorted((main_faces, other_main_faces), key=len)
    paired_faces = {face for pair in pairs for face in pair}
    has_newcomer = any(face.is_clear and face not in paired_faces for face in larger_group)
    if not 2 <= len(pairs) <= MAX_SMALL_GROUP_SIZE or not has_newcomer or not paired_faces.issuperset(smaller_group):
        return False
    return _measure_displacement(pairs) > MIN_REARRANGEMENT_FACE_WIDTHS


def _measure_displacement(pairs: Sequence[FacePair]) -> float:
    """Return the largest movement of a face relative to the others, in face widths."""
    factor, shift = fit_face_transform(pairs)
    return max(abs(factor * complex(a.x, a.y) + shift - complex(b.x, b.y)) / b.size for a, b in pairs)

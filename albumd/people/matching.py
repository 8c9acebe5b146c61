"""Matching of a person between shots of one scene. Ambiguous matches are rejected. Imports no vision library."""

from collections.abc import Sequence

from albumd.vision.similarity.metrics import compute_clothing_distance, compute_face_similarity

# No pair of different people in the training photos reaches this, even with the same background or side by side.
MIN_FACE_SIMILARITY = 0.55
# The same person's clothing rarely exceeds this distance. A small distance is no evidence, because of uniforms.
MAX_CLOTHING_DISTANCE = 0.6
# Minimum margin of a match over every other face in either image. A smaller margin indicates look-alikes.
MIN_SIMILARITY_MARGIN = 0.15


def is_same_person(appearance: bytes, other: bytes) -> bool:
    """Return whether two appearance signatures match in face and, where it is visible, in clothing."""
    clothing_distance = compute_clothing_distance(appearance, other)
    is_compatible = clothing_distance is None or clothing_distance <= MAX_CLOTHING_DISTANCE
    return is_compatible and compute_face_similarity(appearance, other) >= MIN_FACE_SIMILARITY


def find_person(appearance: bytes, companions: Sequence[bytes], candidates: Sequence[bytes]) -> int | None:
    """Return the index of the same person as `appearance` in `candidates`, or None.

    `companions` are the other faces in the image of `appearance`. Positions are ignored, because people can swap them.
    """
    index = find_unambiguous_match(appearance, companions, candidates)
    return index if index is not None and is_same_person(appearance, candidates[index]) else None


def find_unambiguous_match(appearance: bytes, companions: Sequence[bytes], candidates: Sequence[bytes]) -> int | None:
    """Return the index of the candidate that is most similar by `MIN_SIMILARITY_MARGIN`, or None.

    No minimum similarity applies. The parameters are as for `find_person`.
    """
    if not candidates:
        return None
    similarities = [compute_face_similarity(appearance, other) for other in candidates]
    index = similarities.index(max(similarities))
    other_scores = [
        *similarities[:index],
        *similarities[index + 1 :],
        *(compute_face_similarity(other, candidates[index]) for other in companions),
    ]
    return index if all(similarities[index] - score >= MIN_SIMILARITY_MARGIN for score in other_scores) else None

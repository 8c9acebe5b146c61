"""The highlights among the photos that satisfy a condition, each with its reason in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from albumd.db.database import Connection
from albumd.db.queries.embeddings import get_shot_embeddings
from albumd.db.queries.highlights import (
    Candidate,
    HighlightFacts,
    get_file_ids_by_person,
    get_highlight_facts,
    list_candidates,
)
from albumd.db.queries.photo_list import PhotoCondition
from albumd.grouping.highlights import Selection, select_highlights

MAX_ALTERNATIVES = 12


@dataclass(frozen=True)
class Highlight:
    """A photo in the set."""

    file_id: int
    reason: str
    is_pinned: bool


def find_highlights(connection: Connection, condition: PhotoCondition, highlight_count: int) -> list[Highlight]:
    """Return at most `highlight_count` highlights among the photos that satisfy `condition`, in order of time."""
    candidates = list_candidates(connection, condition)
    similarity = _EmbeddingSimilarity(connection)
    selections = select_highlights(
        candidates, highlight_count, get_file_ids_by_person(connection), similarity.measure_cosines
    )
    facts = get_highlight_facts(connection, [selection.candidate.file_id for selection in selections])
    highlights = [
        Highlight(file_id := item.candidate.file_id, _describe_selection(item, facts[file_id]), item.basis == "pinned")
        for item in selections
    ]
    return sorted(highlights, key=lambda highlight: (facts[highlight.file_id].taken_local or "~", highlight.file_id))


def find_alternatives(
    connection: Connection, condition: PhotoCondition, file_id: int, selected_ids: Sequence[int]
) -> list[int]:
    """Return the files that could replace the highlight `file_id`: its burst's, and then the best of its event.

    None of them shows the same moment as another of `selected_ids`.
    """
    candidates = {photo.file_id: photo for photo in list_candidates(connection, condition, is_spare_included=True)}
    if (current := candidates.pop(file_id, None)) is None:
        return []
    selected_moments = {candidates[other_id].moment_id for other_id in selected_ids if other_id in candidates}
    alternatives = [
        candidate
        for candidate in candidates.values()
        if candidate.group_key == current.group_key and candidate.moment_id not in selected_moments
    ]
    alternatives.sort(key=lambda candidate: (candidate.moment_id != current.moment_id, -candidate.score))
    return [candidate.file_id for candidate in alternatives[:MAX_ALTERNATIVES]]


def _describe_selection(selection: Selection, facts: HighlightFacts) -> str:
    if selection.basis == "pinned":
        return "You pinned it."
    if selection.basis == "person":
        role = f"It shows {selection.person}"
    elif facts.event_title:
        role = f"{'It represents' if selection.basis == 'event' else 'Among the best of'} {facts.event_title}"
    else:
        role = "Among the best outside any event"
    criteria = {
        f"you gave it {facts.rating} star{'s' * (facts.rating != 1)}": (facts.rating or 0) > 0,
        "you picked it": facts.is_picked,
        "you edited it": facts.is_edited,
        f"{facts.smile_count} smile{'s' * (facts.smile_count != 1)}": facts.smile_count,
        f"{facts.shot_count} tries": facts.shot_count > 1,
    }
    return f"{role}: {', '.join(text for text, is_true in criteria.items() if is_true) or 'sharp and well lit'}."


class _EmbeddingSimilarity:
    """Cosines between shots. Embeddings are loaded on demand, and NumPy is imported only if there are any."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._vectors: dict[int, bytes | None] = {}

    def measure_cosines(self, photos: Sequence[Candidate], others: Sequence[Candidate]) -> list[float]:
        if missing_ids := [photo.shot_id for photo in (*photos, *others) if photo.shot_id not in self._vectors]:
            self._vectors |= dict.fromkeys(missing_ids) | get_shot_embeddings(self._connection, missing_ids)
        vectors = {photo.shot_id: vector for photo in photos if (vector := self._vectors[photo.shot_id])}
        other_vectors = [vector for other in others if (vector := self._vectors[other.shot_id])] if vectors else []
        if not other_vectors:
            return [0.0] * len(photos)
        from albumd.vision.embeddings.vectors import unpack_vectors

        matrix = unpack_vectors(list(vectors.values())) @ unpack_vectors(other_vectors).T
        cosines = dict(zip(vectors, matrix.max(axis=1).tolist(), strict=True))
        return [cosines.get(photo.shot_id, 0.0) for photo in photos]

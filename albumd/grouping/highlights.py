"""Selection of a varied set of highlights from scored candidates. It is deterministic, and reads no index."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from albumd.db.queries.highlights import Candidate

# Photos at most this far apart show one moment, even if they are not in one burst.
MAX_MOMENT_SECONDS = 10
# The redundancy of two photos of one event decays with their time difference at this time constant.
REDUNDANCY_DECAY_SECONDS = 300
# Embedding cosines. Redundancy starts at the first, and two photos are the same moment from the second.
MIN_REDUNDANT_COSINE, MIN_SAME_MOMENT_COSINE = 0.75, 0.96
# The fraction of its score that a fully redundant photo loses.
MAX_REDUNDANCY_PENALTY = 0.4
# An event's share of the set grows with this power of its size, so a large event gets more but not all.
EVENT_SIZE_EXPONENT = 0.5
# A higher power favours good photos over an even coverage.
SCORE_EXPONENT = 3
# Only this many of a group's best remaining photos are compared with the set at each step.
SHORTLIST_SIZE = 24

Basis = Literal["pinned", "person", "event", "score"]
type SimilarityFunction = Callable[[Sequence[Candidate], Sequence[Candidate]], Sequence[float]]
"""Returns each photo's highest embedding cosine with the photos of the second argument, or 0 if it is unknown."""


class Selection(NamedTuple):
    """A selected photo, and the rule that selected it."""

    candidate: Candidate
    basis: Basis
    person: str | None = None
    """For the basis `person`, the person whom no earlier selection shows."""


def select_highlights(
    candidates: Iterable[Candidate],
    highlight_count: int,
    file_ids_by_person: Mapping[str, set[int]],
    measure_similarity: SimilarityFunction | None = None,
) -> list[Selection]:
    """Return at most `highlight_count` of `candidates` in order of selection: pins, people, events, then by score."""
    ranked = sorted(candidates, key=lambda candidate: (-candidate.score, candidate.file_id))
    selector = _Selector(ranked, highlight_count, measure_similarity)
    for candidate in islice((candidate for candidate in ranked if candidate.is_pinned), highlight_count):
        selector.add_selection(Selection(candidate, "pinned"))
    # If the set is too small for everyone and every event, people and events share it.
    selector.cover_people(file_ids_by_person, max_count=highlight_count // 2)
    selector.cover_events()
    selector.cover_people(file_ids_by_person, max_count=highlight_count)
    selector.fill_by_score()
    return selector.selections


class _Selector:
    def __init__(
        self, ranked: list[Candidate], highlight_count: int, measure_similarity: SimilarityFunction | None
    ) -> None:
        self.selections: list[Selection] = []
        self._ranked, self._highlight_count, self._measure_similarity = ranked, highlight_count, measure_similarity
        self._groups: dict[int | str, list[Candidate]] = defaultdict(list)
        for candidate in ranked:
            self._groups[candidate.group_key].append(candidate)
        self._group_sizes = {key: len(members) for key, members in self._groups.items()}
        self._selected: dict[int | str, list[Candidate]] = defaultdict(list)
        self._moment_ids: set[int] = set()

    def add_selection(self, selection: Selection) -> None:
        self.selections.append(selection)
        self._selected[selection.candidate.group_key].append(selection.candidate)
        self._moment_ids.add(selection.candidate.moment_id)

    def cover_people(self, file_ids_by_person: Mapping[str, set[int]], max_count: int) -> None:
        """Add a photo of each person who is not in the set, starting with the most photographed."""
        rank_by_id = {photo.file_id: rank for rank, photo in enumerate(self._ranked)} if file_ids_by_person else {}
        for person, file_ids in sorted(file_ids_by_person.items(), key=lambda item: (-len(item[1]), item[0])):
            if len(self.selections) >= max_count:
                return
            if not any(selection.candidate.file_id in file_ids for selection in self.selections):
                ranks = sorted(rank_by_id[file_id] for file_id in file_ids if file_id in rank_by_id)
                if candidate := self._pop_best([self._ranked[rank] for rank in ranks]):
                    self.add_selection(Selection(candidate, "person", person))

    def cover_events(self) -> None:
        """Add a photo of each event that is not in the set, starting with the highest priority."""
        event_ids = [key for key in self._groups if isinstance(key, int) and not self._selected[key]]
        for event_id in sorted(event_ids, key=self._get_priority):
            if len(self.selections) < self._highlight_count and (candidate := self._pop_best(self._groups[event_id])):
                self.add_selection(Selection(candidate, "event"))

    def fill_by_score(self) -> None:
        """Apportion the rest of the set to the groups, by the method of highest averages."""
        queue = [(self._get_priority(key), key) for key, members in self._groups.items() if members]
        heapq.heapify(queue)
        while queue and len(self.selections) < self._highlight_count:
            _, key = heapq.heappop(queue)
            if candidate := self._pop_best(self._groups[key]):
                self.add_selection(Selection(candidate, "score"))
            if self._groups[key]:
                heapq.heappush(queue, (self._get_priority(key), key))

    def _get_priority(self, key: int | str) -> tuple[float, int]:
        """Return the sort key of a non-empty group. The lowest is served first."""
        best = self._groups[key][0]
        share = self._group_sizes[key] ** EVENT_SIZE_EXPONENT / (1 + len(self._selected[key]))
        return -share * best.score**SCORE_EXPONENT, best.file_id

    def _pop_best(self, ranked: list[Candidate]) -> Candidate | None:
        """Remove and return the photo that adds most to the set. Photos of a selected moment are removed too."""
        while shortlist := ranked[:SHORTLIST_SIZE]:
            cosines = [0.0] * len(shortlist)
            if self._measure_similarity and self.selections:
                cosines = list(self._measure_similarity(shortlist, [item.candidate for item in self.selections]))
            gains = {photo: self._compute_gain(photo, cosine) for photo, cosine in zip(shortlist, cosines, strict=True)}
            best = max(shortlist, key=gains.__getitem__)
            ranked[:SHORTLIST_SIZE] = [photo for photo in shortlist if gains[photo] and photo is not best]
            if gains[best]:
                return best
        return None

    def _compute_gain(self, candidate: Candidate, cosine: float) -> float:
        """Return the score of `candidate` less its redundancy, or 0 if the set has its moment."""
        timestamps = [photo.timestamp for photo in self._selected[candidate.group_key] if photo.timestamp is not None]
        gap_seconds = math.inf
        if timestamps and candidate.timestamp is not None:
            gap_seconds = min(abs(candidate.timestamp - timestamp) for timestamp in timestamps)
        if (
            candidate.moment_id in self._moment_ids
            or gap_seconds <= MAX_MOMENT_SECONDS
            or cosine >= MIN_SAME_MOMENT_COSINE
        ):
            return 0
        content_redundancy = (cosine - MIN_REDUNDANT_COSINE) / (MIN_SAME_MOMENT_COSINE - MIN_REDUNDANT_COSINE)
        redundancy = max(math.exp(-gap_seconds / REDUNDANCY_DECAY_SECONDS), content_redundancy)
        return candidate.score * (1 - MAX_REDUNDANCY_PENALTY * redundancy)

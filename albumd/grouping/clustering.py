"""Clustering of linked pictures into shots, and of shots into bursts.

Links are merged in order of distance, with ties broken by picture hash, so the result is independent of indexing order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import islice, product, starmap

from albumd.db.queries.bursts import UNGROUPED_LABEL, BurstLink
from albumd.grouping.burst_rules import MAX_TIME_GAP, PictureFeatures, has_scene_drifted, is_same_burst
from albumd.grouping.shot_rules import compute_version_distance, is_edit, is_separate_capture, sort_versions

# A longer sequence, such as a time-lapse, is split where its frames differ most.
MAX_SHOTS_PER_BURST = 40
# In the order of merging, this time gap weighs as much as a scene distance of 1.
TIME_GAP_SCALE = timedelta(seconds=30)
# A candidate within this factor of the smallest distance is equally likely to be a copy's original.
AMBIGUITY_RATIO = 1.15
# The versions of a shot agree in their tags, so this many stand for all. It keeps merging linear in their number.
MAX_COMPARED_VERSIONS = 12

type PicturePair = tuple[PictureFeatures, PictureFeatures]


@dataclass(frozen=True, eq=False)
class Shot:
    """The versions of one exposure, with the main version first."""

    versions: tuple[PictureFeatures, ...]

    @property
    def id(self) -> int:
        """The lowest picture ID among `versions`."""
        return min(version.id for version in self.versions)

    @cached_property
    def reference_version(self) -> PictureFeatures:
        """The version that is compared with other shots: the best unedited one, if there is one."""
        return next((version for version in self.versions if not is_edit(version)), self.versions[0])


def cluster_pictures(
    pictures: Mapping[int, PictureFeatures], links: Iterable[BurstLink], labels: Mapping[int, str]
) -> list[list[Shot]]:
    """Return the shots of `pictures` in lists, each of which is a burst in chronological order or a single shot.

    `labels` has the user's `burst` decisions by picture ID, oldest first. Shots with one label are exactly one burst.
    """
    version_pairs: list[PicturePair] = []
    scene_pairs: list[PicturePair] = []
    for link in links:
        if link.picture_id in pictures and link.other_id in pictures:
            pairs = version_pairs if link.is_same_shot else scene_pairs
            pairs.append(_order_pair(pictures[link.picture_id], pictures[link.other_id]))
    shots = _cluster_shots(list(pictures.values()), version_pairs, scene_pairs)
    shot_by_picture = {version.id: shot for shot in shots for version in shot.versions}
    shot_labels = {shot_by_picture[key]: label for key, label in labels.items() if key in shot_by_picture}
    manual_bursts = defaultdict(list)
    for shot, label in shot_labels.items():
        manual_bursts[shot.id if label == UNGROUPED_LABEL else label].append(shot)
    bursts = [
        *_cluster_bursts([shot for shot in shots if shot not in shot_labels], scene_pairs),
        *manual_bursts.values(),
    ]
    return [sorted(burst, key=lambda shot: _get_sort_key(shot.reference_version)) for burst in bursts]


def _cluster_shots(
    pictures: list[PictureFeatures], version_pairs: list[PicturePair], scene_pairs: list[PicturePair]
) -> list[Shot]:
    other_frames = defaultdict(set)
    for first, second in scene_pairs:
        if first.frame.size == second.frame.size:
            other_frames[first].add(second)
            other_frames[second].add(first)

    def is_mergeable(group: list[PictureFeatures], other_group: list[PictureFeatures], *_: PictureFeatures) -> bool:
        smaller_group, larger_group = sorted((group, other_group), key=len)
        if any(
            not other_frames[picture].isdisjoint(larger_group) for picture in smaller_group if picture in other_frames
        ):
            return False
        return not any(starmap(is_separate_capture, product(_list_tagged(smaller_group), _list_tagged(larger_group))))

    sorted_pairs = sorted(version_pairs, key=lambda pair: (compute_version_distance(*pair), *map(_get_sort_key, pair)))
    ambiguous_copies = _find_ambiguous_copies(sorted_pairs)
    groups = _merge_groups(
        pictures,
        [pair for pair in sorted_pairs if ambiguous_copies.isdisjoint(pair) or compute_version_distance(*pair) < 0],
        is_mergeable,
    )
    return [Shot(tuple(sort_versions(group))) for group in groups]


def _list_tagged(versions: list[PictureFeatures]) -> list[PictureFeatures]:
    """Return up to `MAX_COMPARED_VERSIONS` of the `versions` whose tags can prove a separate capture."""
    return list(islice((item for item in versions if item.capture_time or item.frame.camera), MAX_COMPARED_VERSIONS))


def _find_ambiguous_copies(sorted_pairs: list[PicturePair]) -> set[PictureFeatures]:
    """Return the copies that are about equally similar to two different shots, and so are merged with neither."""
    nearest_matches: dict[PictureFeatures, tuple[PictureFeatures, float]] = {}
    ambiguous_copies = set()
    for pair in sorted_pairs:
        distance = compute_version_distance(*pair)
        for picture, candidate in (pair, pair[::-1]):
            nearest_picture, min_distance = nearest_matches.setdefault(picture, (candidate, distance))
            is_tie = nearest_picture is not candidate and 0 <= distance <= AMBIGUITY_RATIO * min_distance
            if is_tie and is_separate_capture(nearest_picture, candidate):
                ambiguous_copies.add(picture)
    return ambiguous_copies


def _cluster_bursts(shots: list[Shot], scene_pairs: list[PicturePair]) -> list[list[Shot]]:
    shot_by_version = {shot.reference_version: shot for shot in shots}

    def is_mergeable(burst: list[Shot], other_burst: list[Shot], shot: Shot, other_shot: Shot) -> bool:
        first, second = shot.reference_version, other_shot.reference_version
        return (
            len(burst) + len(other_burst) <= MAX_SHOTS_PER_BURST
            # An undated shot matches any day, and must not connect two days.
            and (first.compute_time_gap(second) is not None or not _is_separated_in_time(burst, other_burst))
            and is_same_burst(first, second)
            and not has_scene_drifted(*_order_pair(_find_clearest_picture(burst), _find_clearest_picture(other_burst)))
        )

    def compute_merge_order(pair: PicturePair) -> tuple[object, ...]:
        gap = pair[0].compute_time_gap(pair[1])
        distance = pair[0].scene.compute_distance(pair[1].scene) + (1 if gap is None else gap / TIME_GAP_SCALE)
        return distance, *map(_get_sort_key, pair)

    # An undated copy is linked to similar shots of any day, so only links between reference versions are used.
    pairs = [pair for pair in scene_pairs if all(item in shot_by_version for item in pair)]
    pairs.sort(key=compute_merge_order)
    return _merge_groups(shots, [(shot_by_version[a], shot_by_version[b]) for a, b in pairs], is_mergeable)


def _is_separated_in_time(burst: list[Shot], other_burst: list[Shot]) -> bool:
    gaps = [
        gap
        for shot in burst
        for other_shot in other_burst
        if (gap := shot.reference_version.compute_time_gap(other_shot.reference_version)) is not None
    ]
    return bool(gaps) and min(gaps) > MAX_TIME_GAP


def _merge_groups[Member](
    members: Sequence[Member],
    pairs: Iterable[tuple[Member, Member]],
    is_mergeable: Callable[[list[Member], list[Member], Member, Member], bool],
) -> list[list[Member]]:
    """Merge the two groups of each of `pairs` in order, as in Kruskal's algorithm, if `is_mergeable` allows it."""
    group_by_member = {member: [member] for member in members}
    for member, other_member in pairs:
        group, other_group = group_by_member[member], group_by_member[other_member]
        if group is not other_group and is_mergeable(group, other_group, member, other_member):
            group += other_group
            group_by_member |= dict.fromkeys(other_group, group)
    return list({id(group): group for group in group_by_member.values()}.values())


def _find_clearest_picture(shots: list[Shot]) -> PictureFeatures:
    pictures = (shot.reference_version for shot in shots)
    return max(
        pictures, key=lambda picture: (sum(face.is_clear for face in picture.main_faces), _get_sort_key(picture))
    )


def _get_sort_key(picture: PictureFeatures) -> tuple[str, str]:
    return picture.frame.taken_at or "", picture.frame.hash


def _order_pair(first: PictureFeatures, second: PictureFeatures) -> PicturePair:
    return (first, second) if _get_sort_key(first) <= _get_sort_key(second) else (second, first)

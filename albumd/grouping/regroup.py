"""Incremental update of shots and bursts when pictures are added, changed or removed.

Each picture is linked to those of its neighbours by time, scene and name that are versions of it or show its scene.
The linked pictures are then clustered again. Both steps are bounded, so the cost per photo is independent of the
library's size. The ID of a shot or burst is that of its first picture.
"""

from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from functools import partial

from albumd.db.database import Connection
from albumd.db.queries import bursts
from albumd.db.queries.bursts import GroupMembership
from albumd.db.queries.decisions import list_decisions_by_kind, propagate_decisions, remove_propagated_decisions
from albumd.db.queries.versions import store_versions
from albumd.grouping.burst_rules import MAX_TIME_GAP, PictureFeatures, is_same_scene
from albumd.grouping.clustering import MAX_SHOTS_PER_BURST, Shot, cluster_pictures
from albumd.grouping.eye_baselines import store_eye_baselines
from albumd.grouping.ranking import match_people
from albumd.grouping.shot_rules import estimate_alignment, is_better_file, is_possibly_same_shot, is_same_shot

# The time limit applies in each direction, and is enough to skip a few unrelated shots or duplicates.
MAX_TIME_NEIGHBOURS, MAX_SCENE_NEIGHBOURS, MAX_NAME_NEIGHBOURS = 4, 8, 4
# Without this limit, each of many copies of one shot would be linked to all the others.
MAX_TEXTURE_NEIGHBOURS = 4
# Limits the propagation of a change along links. Only in a longer chain can the indexing order affect a split.
MAX_LINKED_PICTURES = 4 * MAX_SHOTS_PER_BURST
# Limits the memory used to regroup a whole library.
BATCH_SIZE = 500


class _PictureCache:
    """A cache of `PictureFeatures`. Pictures that are indexed together have the same neighbours."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._pictures: dict[int, PictureFeatures] = {}

    def load_pictures(self, picture_ids: set[int]) -> dict[int, PictureFeatures]:
        """Return the features of those of `picture_ids` that have a file."""
        if missing_ids := picture_ids.difference(self._pictures):
            load_faces = partial(bursts.list_frame_faces, self._connection)
            for frame in bursts.list_frames(self._connection, missing_ids):
                self._pictures[frame.id] = PictureFeatures(frame, load_faces)
        return {picture_id: self._pictures[picture_id] for picture_id in picture_ids if picture_id in self._pictures}


def regroup_pictures(connection: Connection, picture_ids: Iterable[int]) -> None:
    """Update the groups after the analyses or files of `picture_ids` changed. Their rows must still exist."""
    changed_ids = sorted(set(picture_ids))
    bursts.delete_scene_keys(connection, changed_ids)
    for start in range(0, len(changed_ids), BATCH_SIZE):
        batch_ids, cache = set(changed_ids[start : start + BATCH_SIZE]), _PictureCache(connection)
        unlinked_ids = {
            other_id for picture_id in sorted(batch_ids) for other_id in _relink_picture(connection, picture_id, cache)
        }
        # Removing a picture can make the pictures on either side of it neighbours.
        for picture_id in sorted(unlinked_ids.difference(changed_ids)):
            bursts.delete_scene_keys(connection, [picture_id])
            _relink_picture(connection, picture_id, cache)
        _update_groups(connection, batch_ids | unlinked_ids, cache)


@contextmanager
def regroup_after_label_changes(connection: Connection) -> Generator[None]:
    """Regroup the pictures whose `burst` decisions the block adds or removes."""
    old_decisions = set(list_decisions_by_kind(connection, "burst"))
    yield
    changes = old_decisions.symmetric_difference(list_decisions_by_kind(connection, "burst"))
    regroup_pictures(connection, {decision.picture_id for decision in changes if decision.picture_id})


def _relink_picture(connection: Connection, picture_id: int, cache: _PictureCache) -> set[int]:
    """Recompute the links of `picture_id`, and return the IDs of the pictures that it is no longer linked to."""
    old_links = {link.other_id: link.is_same_shot for link in bursts.list_links(connection, picture_id)}
    new_links: dict[int, bool] = {}
    for picture in cache.load_pictures({picture_id}).values():
        for other in cache.load_pictures(_find_neighbours(connection, picture).union(old_links)).values():
            if is_same_shot(picture, other):
                new_links[other.id] = True
            elif is_same_scene(picture, other) and not is_possibly_same_shot(picture, other):
                new_links[other.id] = False
        # A copy without tags may be a version of any frame of the burst that it resembles.
        if new_links and not picture.frame.camera:
            members = cache.load_pictures(bursts.find_group_members(connection, new_links) - {picture_id, *new_links})
            candidates = _select_nearest_members(picture, members.values())
            new_links |= {other.id: True for other in candidates if is_same_shot(picture, other)}
    if new_links != old_links:
        bursts.replace_links(connection, picture_id, new_links)
    return old_links.keys() - new_links.keys()


def _select_nearest_members(picture: PictureFeatures, members: Iterable[PictureFeatures]) -> list[PictureFeatures]:
    """Return the dated and the undated `members` whose textures are nearest to that of `picture`."""
    ordered = sorted(members, key=lambda other: (picture.texture.compute_distance(other.texture), other.frame.hash))
    dated, undated = ([other for other in ordered if bool(other.capture_time) is flag] for flag in (True, False))
    return dated[:MAX_TEXTURE_NEIGHBOURS] + undated[:MAX_TEXTURE_NEIGHBOURS]


def _find_neighbours(connection: Connection, picture: PictureFeatures) -> set[int]:
    """Return the IDs of the pictures to compare with `picture`, and store its scene keys for later searches."""
    frame, keys = picture.frame, picture.scene.lsh_keys
    prefixes = [prefix for name in picture.names for prefix in name.prefixes]
    neighbour_ids = {
        *bursts.find_neighbours_by_scene(connection, keys, MAX_SCENE_NEIGHBOURS),
        *bursts.find_neighbours_by_time(connection, frame, MAX_TIME_GAP, MAX_TIME_NEIGHBOURS),
        *bursts.find_neighbours_by_name(connection, prefixes, MAX_NAME_NEIGHBOURS),
    }
    bursts.insert_scene_keys(connection, frame.id, keys)
    return neighbour_ids - {frame.id}


def _update_groups(connection: Connection, changed_ids: set[int], cache: _PictureCache) -> None:
    linked_ids = bursts.find_linked_pictures(connection, changed_ids, len(changed_ids) + MAX_LINKED_PICTURES)
    member_ids = bursts.find_group_members(connection, linked_ids)
    labels = bursts.get_burst_labels(connection, member_ids)
    if not member_ids.issuperset(labels):
        member_ids |= bursts.find_group_members(connection, labels)
        labels = bursts.get_burst_labels(connection, member_ids)
    pictures = cache.load_pictures(member_ids)
    groups = cluster_pictures(pictures, bursts.list_links_among(connection, pictures), labels)
    memberships = {picture_id: GroupMembership(picture_id, None) for picture_id in member_ids}
    for shots in groups:
        burst_id = min(shot.id for shot in shots) if len(shots) > 1 else None
        memberships |= {version.id: GroupMembership(shot.id, burst_id) for shot in shots for version in shot.versions}
    _remove_decisions_of_split_shots(connection, {picture_id: memberships[picture_id] for picture_id in pictures})
    stale_ids = bursts.update_group_memberships(connection, memberships) | changed_ids
    stale_groups = [shots for shots in groups if not stale_ids.isdisjoint(_get_picture_ids(shots))]
    bursts.clear_group_results(connection, stale_ids.union(*map(_get_picture_ids, stale_groups)))
    for shots in stale_groups:
        for shot in (shot for shot in shots if len(shot.versions) > 1):
            alignments = {version.id: estimate_alignment(version, shot.reference_version) for version in shot.versions}
            store_versions(connection, alignments, shot.reference_version.id)
            propagate_decisions(connection, list(alignments), lambda a, b: is_better_file(pictures[a], pictures[b]))
        if len(shots) > 1:
            match_people(connection, shots)
            store_eye_baselines(connection, shots)


def _remove_decisions_of_split_shots(connection: Connection, memberships: Mapping[int, GroupMembership]) -> None:
    """Remove the decisions that were propagated between versions that `memberships` assigns to different shots."""
    versions_by_reference: dict[int, list[int]] = {}
    for picture_id, reference_id in bursts.get_reference_version_ids(connection, memberships).items():
        if reference_id in memberships:
            versions_by_reference.setdefault(reference_id, [reference_id]).append(picture_id)
    for version_ids in versions_by_reference.values():
        for picture_id in version_ids:
            shot_id = memberships[picture_id].shot_id
            if former_ids := [other_id for other_id in version_ids if memberships[other_id].shot_id != shot_id]:
                remove_propagated_decisions(connection, picture_id, former_ids)


def _get_picture_ids(shots: list[Shot]) -> set[int]:
    return {version.id for shot in shots for version in shot.versions}

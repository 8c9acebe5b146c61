"""The stacks, favourites and albums that the index calls for."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from albumd.copies.consent import has_unapproved_invented_eyes
from albumd.db.database import Connection
from albumd.db.queries.copies import get_copy_by_original
from albumd.db.queries.immich_photos import SyncPhoto
from albumd.db.queries.photo_list import PhotoQuery, build_photo_condition
from albumd.db.queries.photos import get_photo
from albumd.immich.paths import AssetMatcher
from albumd.library.queries.highlights import find_highlights


class ShotAssets(NamedTuple):
    """The ids of one shot's assets in the timeline."""

    approved_ids: list[str]
    """Originals and approved copies, best first."""
    unapproved_ids: list[str]
    """Copies with invented eyes that the user has not accepted. They are never a primary."""


@dataclass(frozen=True)
class SyncPlan:
    """The target state. An empty plan removes everything that albumd created."""

    moments: list[list[ShotAssets]] = field(default_factory=list)
    """Each item is a keeper, followed by its spare shots."""
    favourite_ids: set[str] = field(default_factory=set)
    album_ids_by_year: dict[str, set[str]] = field(default_factory=dict)
    waiting_ids: set[str] = field(default_factory=set)
    """Assets whose files await analysis, as after an index rebuild. Their current state is preserved."""


def build_plan(connection: Connection, photos: Sequence[SyncPhoto], matcher: AssetMatcher, album_size: int) -> SyncPlan:
    """Return the target state for `photos`, with at most `album_size` highlights per year."""
    plan = SyncPlan()
    versions_by_shot = defaultdict(list)
    for photo in sorted(photos, key=lambda p: (not p.is_main_version, p.version_rank, not p.copy_path, p.path)):
        if photo.shot_id is not None:
            versions_by_shot[photo.shot_id].append(photo)
        elif photo.is_waiting:
            paths = photo.path, photo.copy_path
            plan.waiting_ids.update(asset.id for path in paths if (asset := matcher.find_asset(path)))
    shots = {shot_id: _match_shot(connection, versions, matcher) for shot_id, versions in versions_by_shot.items()}
    main_versions = {shot_id: versions[0] for shot_id, versions in versions_by_shot.items()}
    plan.moments.extend([shots[shot_id] for shot_id in shot_ids] for shot_ids in _group_by_keeper(main_versions))
    for shot_id, photo in main_versions.items():
        if photo.choice == "pick":
            plan.favourite_ids.update(shots[shot_id].approved_ids[:1])
    shots_by_file = {photo.file_id: shots[photo.shot_id] for photo in photos if photo.shot_id is not None}
    for year in sorted({photo.year for photo in photos if photo.year} if album_size else ()):
        highlights = find_highlights(connection, build_photo_condition(PhotoQuery(since=year, until=year)), album_size)
        if asset_ids := {asset_id for item in highlights for asset_id in shots_by_file[item.file_id].approved_ids[:1]}:
            plan.album_ids_by_year[year] = asset_ids
    return plan


def build_stacks(moment: Sequence[ShotAssets], excluded_ids: Collection[str]) -> Iterator[tuple[str, ...]]:
    """Yield the stacks for `moment` without `excluded_ids`, each with its primary first.

    If the keeper has no asset that can be the primary, each spare shot is stacked separately, so that it stays visible.
    """
    shots = [
        ShotAssets(*([asset_id for asset_id in asset_ids if asset_id not in excluded_ids] for asset_ids in shot))
        for shot in moment
    ]
    for group in [shots] if shots[0].approved_ids else [[shot] for shot in shots if shot.approved_ids]:
        stack = tuple(dict.fromkeys(asset_id for shot in group for asset_ids in shot for asset_id in asset_ids))
        if len(stack) > 1:
            yield stack


def _group_by_keeper(shots: dict[int, SyncPhoto]) -> list[list[int]]:
    """Return lists of shot ids, keeper first. A rejected shot belongs to the best keeper of its burst."""
    groups: dict[int | None, list[int]] = {}
    best_keeper_ids: dict[int, int] = {}
    for shot_id, photo in sorted(
        shots.items(), key=lambda item: (item[1].choice == "reject", bool(item[1].keeper_shot_id), item[1].burst_rank)
    ):
        keeper_id = best_keeper_ids.get(photo.burst_id or 0) if photo.choice == "reject" else photo.keeper_shot_id
        if keeper_id in groups:
            groups[keeper_id].append(shot_id)
            continue
        groups[shot_id] = [shot_id]
        if photo.burst_id and photo.choice != "reject":
            best_keeper_ids.setdefault(photo.burst_id, shot_id)
    return list(groups.values())


def _match_shot(connection: Connection, versions: Sequence[SyncPhoto], matcher: AssetMatcher) -> ShotAssets:
    shot = ShotAssets([], [])
    for photo in versions:
        if (copy := matcher.find_asset(photo.copy_path)) and copy.is_in_timeline:
            (shot.approved_ids if _is_copy_approved(connection, photo) else shot.unapproved_ids).append(copy.id)
        if (original := matcher.find_asset(photo.path)) and original.is_in_timeline:
            shot.approved_ids.append(original.id)
    return shot


def _is_copy_approved(connection: Connection, photo: SyncPhoto) -> bool:
    if not photo.has_invented_eyes:
        return True
    original = get_photo(connection, photo.file_id)
    copy = get_copy_by_original(connection, Path(os.fsdecode(photo.path)))
    return original is not None and copy is not None and not has_unapproved_invented_eyes(connection, original, copy)

"""Picks, rejects and manual grouping. They modify no file, and apply to every version of a shot."""

import os
import secrets
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from albumd.db.database import Connection
from albumd.db.queries.bursts import UNGROUPED_LABEL, get_burst_picture
from albumd.db.queries.decisions import Decision, list_decisions, record_decisions
from albumd.db.queries.photo_list import PhotoCondition, iter_listed_photos
from albumd.db.queries.photos import Photo, get_photo_by_path, list_burst_photos, list_photos_by_picture
from albumd.db.queries.ranks import count_burst_shots
from albumd.db.queries.versions import get_shot_versions
from albumd.errors import AlbumdError
from albumd.filesystem.paths import resolve_path
from albumd.grouping.clustering import MAX_SHOTS_PER_BURST
from albumd.grouping.regroup import regroup_after_label_changes
from albumd.indexer.retakes import check_pending_bursts
from albumd.library.fix import resolve_original_path
from albumd.library.scan import index_photos
from albumd.library.session import Library

Choice = Literal["pick", "reject"]
Grouping = Literal["group", "ungroup"]
CHOICES: tuple[Choice, ...] = ("pick", "reject")


def set_choice(library: Library, paths: Sequence[Path], choice: Choice | None) -> list[Path]:
    """Record `choice` for the photos at `paths`, or clear their choice if it is None.

    Returns:
        The other files to which the choice applies: a shot's versions, and the original of a copy in `paths`.

    Raises:
        AlbumdError: One of `paths` is not a readable photo. No choice is recorded.
    """
    original_paths = _index_originals(library, paths)
    with library.db.begin_write() as connection:
        picture_ids = [_get_picture_id(connection, path) for path in original_paths]
        _record_choice(connection, picture_ids, choice)
        version_ids = {version for picture_id in picture_ids for version in get_shot_versions(connection, picture_id)}
        affected_photos = list_photos_by_picture(connection, version_ids)
    check_pending_bursts(library.db, library.workers, [resolve_path(path) for path in original_paths])
    argument_paths = set(map(resolve_path, paths))
    return [photo.path for photo in affected_photos if bytes(photo.path) not in argument_paths]


def pick_whole_burst(library: Library, photo: Photo) -> None:
    """Pick every shot in the burst of `photo`, including the rejected ones."""
    with library.db.begin_write() as connection:
        photos = list_burst_photos(connection, [photo])
        _record_choice(connection, {member.picture_id for member in photos if member.picture_id}, "pick")


def list_spare_paths(library: Library, paths: Collection[Path]) -> list[Path]:
    """Return those of the real `paths` that are spare photos."""
    with library.db.begin_read() as connection:
        file_ids = [photo.id for path in paths if (photo := get_photo_by_path(connection, path))]
        photos = iter_listed_photos(connection, ["path_bytes"], PhotoCondition("spare", ()), file_ids)
        return [Path(os.fsdecode(photo.values[0])) for photo in photos]


def set_grouping(library: Library, paths: Sequence[Path], grouping: Grouping | None) -> dict[Path, int]:
    """Make the photos at `paths` exactly one burst, or put them in none. None lets the rules group them again.

    Returns:
        For each photo's path, the number of shots in its burst afterwards, or 0 if it is in none.

    Raises:
        AlbumdError: One of `paths` is not a readable photo, or the number of shots is invalid. Nothing is recorded.
    """
    original_paths = _index_originals(library, paths)
    with library.db.begin_write() as connection:
        picture_ids = {path: _get_picture_id(connection, path) for path in original_paths}
        shot_ids = {get_burst_picture(connection, picture_id).shot_id for picture_id in picture_ids.values()}
        if grouping == "group" and not 2 <= len(shot_ids) <= MAX_SHOTS_PER_BURST:
            raise AlbumdError(f"A burst has 2 to {MAX_SHOTS_PER_BURST} different shots, not {len(shot_ids)}.")
        label = secrets.token_hex(8) if grouping == "group" else UNGROUPED_LABEL
        to_add = [Decision(picture_id, "burst", value=label) for picture_id in picture_ids.values() if grouping]
        to_remove = [
            decision
            for picture_id in picture_ids.values()
            for version_id in get_shot_versions(connection, picture_id)
            for decision in list_decisions(connection, version_id, "burst")
        ]
        with regroup_after_label_changes(connection):
            burst_photos = list_burst_photos(connection, list_photos_by_picture(connection, picture_ids.values()))
            record_decisions(connection, to_add, to_remove)
        shot_counts = {path: count_burst_shots(connection, picture_id) for path, picture_id in picture_ids.items()}
    affected_paths = {*original_paths, *(photo.path for photo in burst_photos)}
    check_pending_bursts(library.db, library.workers, [bytes(path) for path in affected_paths])
    return shot_counts


def _index_originals(library: Library, paths: Sequence[Path]) -> list[Path]:
    """Reindex the originals of `paths`, since another photo may have replaced one, and return their real paths."""
    for path in paths:
        if not os.path.isfile(path):
            raise AlbumdError(f"{path} is a folder. Name its photos." if path.is_dir() else f"There is no file {path}.")
    original_paths = [resolve_original_path(library, path) for path in paths]
    index_photos(library, original_paths)
    return original_paths


def _get_picture_id(connection: Connection, path: Path) -> int:
    if (photo := get_photo_by_path(connection, path)) is None:
        raise AlbumdError(f"{path} is not a photo that albumd indexes.")
    if photo.picture_id is None:
        raise AlbumdError(f"Cannot choose {path}: {photo.error or 'it is still changing'}")
    return photo.picture_id


def _record_choice(connection: Connection, picture_ids: Collection[int], choice: Choice | None) -> None:
    decisions = [Decision(picture_id, "choice", value=value) for picture_id in picture_ids for value in CHOICES]
    record_decisions(connection, [decision for decision in decisions if decision.value == choice], decisions)

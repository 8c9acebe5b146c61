"""Queries that select the photos and copies on which a fix or an undo operates."""

import os
from collections.abc import Collection
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, select

from albumd.db.queries.copies import IS_ACTIVE_COPY, Copy, CopyState, find_copies
from albumd.db.queries.photos import IS_ONLINE, Photo, build_in_condition, build_path_condition, find_photos
from albumd.db.schema import contents, copies, decisions, files, fix_states, stale_fix_states


def list_pending_photos(
    connection: Connection, min_level: int, max_level: int, root: Path | None, *, is_backlog_included: bool
) -> list[Photo]:
    """Return the photos whose `min_request_level` is from `min_level` to `max_level`, below `root` if given."""
    level = fix_states.c.min_request_level
    conditions = [_build_state_condition(level.between(min_level, max_level))]
    if not is_backlog_included:
        # A photo that has a copy, or whose copy was accepted, is never backlog.
        is_exempt = _build_state_condition((level < max_level) | fix_states.c.fixed_path.is_not(None))
        conditions.append(~files.c.is_backlog | is_exempt)
    if root is not None:
        conditions.append(build_path_condition(files.c.path_bytes, [root]))
    return find_photos(connection, *conditions)


def list_accepted_photos(connection: Connection, file_id: int | None) -> list[Photo]:
    """Return the photos with an accepted plan that is not yet written, limited to `file_id` if given."""
    is_accepted = files.c.picture_id.in_(select(decisions.c.picture_id).filter_by(kind="accepted"))
    return find_photos(connection, is_accepted, *([] if file_id is None else [files.c.id == file_id]))


def list_photos_with_duplicates(
    connection: Connection, file_ids: Collection[int], picture_ids: Collection[int]
) -> list[Photo]:
    """Return the files with `file_ids`, and those that show one of `picture_ids`."""
    is_duplicate = build_in_condition(files.c.picture_id, picture_ids)
    return find_photos(connection, build_in_condition(files.c.id, file_ids) | is_duplicate)


def list_undoable_photos(connection: Connection, root: Path) -> list[Photo]:
    """Return the photos below `root` that have a copy or a finding, and are not dismissed."""
    is_undoable = _build_state_condition(fix_states.c.fix_status != "dismissed")
    return find_photos(connection, build_path_condition(files.c.path_bytes, [root]), is_undoable)


def list_subtree_copies(connection: Connection, root: Path, *, is_active_only: bool) -> list[Copy]:
    """Return the copies that are below `root`, or whose originals are."""
    is_inside = build_path_condition(copies.c.path, [root]) | build_path_condition(copies.c.original_path, [root])
    return find_copies(connection, is_inside, *[IS_ACTIVE_COPY] * is_active_only)


def list_adopted_copy_paths(connection: Connection, root: Path) -> set[Path]:
    """Return the copies at or below `root` that have become the user's photos."""
    adopted_copies = find_copies(
        connection, copies.c.state == CopyState.KEPT, build_path_condition(copies.c.path, [root])
    )
    is_adopted = contents.c.hash.in_(select(decisions.c.value).filter_by(kind="kept"))
    photos = find_photos(connection, is_adopted, build_path_condition(files.c.path_bytes, [root]))
    return {copy.path for copy in adopted_copies} | {photo.path for photo in photos}


def get_jpeg_twin_path(connection: Connection, path: Path) -> Path | None:
    """Return the JPEG beside the RAW or HEIC file `path`, which need not be indexed yet."""
    twin_path = connection.scalar(select(files.c.jpeg_twin_path).filter_by(path_bytes=os.fsencode(path)))
    return Path(os.fsdecode(twin_path)) if twin_path else None


def find_unread_path(connection: Connection) -> str | None:
    """Return the display path of one file whose pixels or tags are still queued, or None."""
    for is_unread in (files.c.status == "waiting", files.c.tag_request_count.is_not(None) & IS_ONLINE):
        if path := connection.scalar(select(files.c.path).where(is_unread).limit(1)):
            return str(path)
    return None


def has_stale_fix_states(connection: Connection) -> bool:
    """Return whether any fix state must be recomputed, as after an upgrade."""
    return connection.execute(select(stale_fix_states)).first() is not None


def _build_state_condition(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return files.c.id.in_(select(fix_states.c.file_id).where(condition))

"""Queries on the photos, copies and videos that an album is exported from."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, exists, select

from albumd.db.queries.photo_list import FILTER_CONDITIONS, PhotoCondition, iter_listed_photos
from albumd.db.queries.photos import build_path_condition
from albumd.db.schema import copies
from albumd.filesystem.paths import get_descendant_range

_PHOTO_COLUMNS = {
    "path": "path_bytes",
    "status": "status",
    "shot_id": "shot_id",
    "is_spare": "spare",
    "is_main_version": "(SELECT is_main_version FROM pictures WHERE id = picture_id)",
    "version_rank": "version_rank",
    "picture_hash": "(SELECT hash FROM pictures WHERE id = picture_id)",
    "is_pending": "fix_status = 'pending'",
    "taken_at": "taken_at",
    "latitude": "latitude",
    "longitude": "longitude",
    "pixel_count": "width * height",
    "is_favourite": "choice IS 'pick' OR rating > 0",
    # Without a catalogue entry, the rating is not read yet.
    "junk_kind": f"""CASE WHEN id NOT IN (SELECT file_id FROM catalogue_entries) THEN NULL
        WHEN kind IN ('document', 'screenshot') THEN kind
        WHEN ({FILTER_CONDITIONS["blurry"]}) OR ({FILTER_CONDITIONS["badly_exposed"]}) THEN 'misfire' END""",
}
_IN_IDS_SQL = "IN (SELECT value FROM json_each(?))"
_ORIGINALS_SQL = f"""SELECT files.id, path_bytes, size, mtime_ns, hash, NULL, FALSE, FALSE
    FROM files JOIN contents ON contents.id = content_id WHERE files.id {_IN_IDS_SQL}"""
# A copy of pixels that the original no longer has is outdated, unless the user has edited it.
_COPIES_SQL = f"""SELECT files.id, copies.path, copies.size_bytes, copies.mtime_ns, copies.hash, converted_to,
        state = 'edited', EXISTS (SELECT 1 FROM copy_corrections WHERE copy_id = copies.id AND method = ?)
    FROM copies JOIN files ON files.path_bytes = original_path
    WHERE files.id {_IN_IDS_SQL} AND (state = 'edited'
        OR state = 'written' AND picture_hash = (SELECT hash FROM pictures WHERE id = files.picture_id))"""
_VIDEOS_SQL = f"""SELECT file_id, min(path_bytes), size, mtime_ns, NULL, NULL, FALSE, FALSE FROM companions
    WHERE kind = 'video' AND error IS NULL AND file_id {_IN_IDS_SQL} GROUP BY file_id"""
_CANDIDATES_SQL = """WITH online AS (SELECT id FROM directories WHERE offline_reason IS NULL)
    SELECT hash, path_bytes FROM files JOIN contents ON contents.id = content_id WHERE directory_id IN online
    UNION SELECT hash, copies.path FROM copies JOIN files ON path_bytes = original_path WHERE directory_id IN online
    UNION SELECT size, path_bytes FROM videos WHERE directory_id IN online
    UNION SELECT companions.size, companions.path_bytes FROM companions JOIN files ON files.id = file_id
        WHERE kind = 'video' AND directory_id IN online"""
_DELETED_COPY_HASHES_SQL = """SELECT hash FROM decisions JOIN pictures ON pictures.id = picture_id
    WHERE kind = 'no_copy' AND value = 'deleted'"""
_OFFLINE_HASHES_SQL = """WITH offline AS (SELECT id FROM directories WHERE offline_reason IS NOT NULL)
    SELECT hash FROM files JOIN pictures ON pictures.id = picture_id WHERE directory_id IN offline
        AND NOT EXISTS (SELECT 1 FROM files WHERE picture_id = pictures.id AND directory_id NOT IN offline)"""
_EVENT_BY_SPAN_SQL = """SELECT id FROM event_summaries WHERE starts_at <= :end AND ends_at >= :start
    ORDER BY julianday(min(ends_at, :end)) - julianday(max(starts_at, :start)) DESC, id LIMIT 1"""


class SourceFile(NamedTuple):
    """A library file, as indexed."""

    path: Path
    size_bytes: int
    mtime_ns: int
    content_hash: str | None
    """None for a video, which the index does not hash."""
    converted_to: str | None
    is_edited: bool
    has_invented_eyes: bool

    @property
    def fingerprint(self) -> tuple[int, int]:
        """The size and the modification time."""
        return self.size_bytes, self.mtime_ns


class AlbumPhoto(NamedTuple):
    """A photo, with the files that can represent it in an album."""

    file_id: int
    path: bytes
    status: str
    shot_id: int | None
    is_spare: bool
    is_main_version: bool
    version_rank: int | None
    picture_hash: str
    is_pending: bool
    taken_at: str | None
    latitude: float | None
    longitude: float | None
    pixel_count: int | None
    is_favourite: bool | None
    """Whether the user picked or rated it."""
    junk_kind: str | None
    """`document`, `screenshot`, `misfire` (blurry or badly exposed) or None."""
    original: SourceFile | None
    copy: SourceFile | None
    video: SourceFile | None
    is_copy_excluded: bool = False
    """Its copy has invented eyes that the user has not approved, so `copy` is None."""


def restrict_to_directories(condition: PhotoCondition, directory_paths: Sequence[bytes]) -> PhotoCondition:
    """Return `condition`, restricted to the photos below any of `directory_paths` unless that is empty."""
    if not directory_paths:
        return condition
    ranges_sql = " OR ".join(["path_bytes >= ? AND path_bytes < ?"] * len(directory_paths))
    bounds = (bound for path in directory_paths for bound in get_descendant_range(path))
    return PhotoCondition(f"({condition.sql}) AND ({ranges_sql})", (*condition.parameters, *bounds))


def expand_to_shots(condition: PhotoCondition) -> PhotoCondition:
    """Return a condition that matches the photos that satisfy `condition`, and all other versions of their shots."""
    key_sql = "coalesce(shot_id, -id)"
    return condition._replace(sql=f"{key_sql} IN (SELECT {key_sql} FROM photos WHERE {condition.sql})")


def list_album_photos(connection: Connection, condition: PhotoCondition, invention_method: str) -> list[AlbumPhoto]:
    """Return the photos that satisfy `condition`. A correction with `invention_method` counts as invented eyes."""
    photos = list(iter_listed_photos(connection, _PHOTO_COLUMNS.values(), condition))
    file_ids = json.dumps([photo.file_id for photo in photos])
    originals = _get_sources(connection, _ORIGINALS_SQL, file_ids)
    current_copies = _get_sources(connection, _COPIES_SQL, invention_method, file_ids)
    videos = _get_sources(connection, _VIDEOS_SQL, file_ids)
    return [
        AlbumPhoto(
            **dict(zip(_PHOTO_COLUMNS, photo.values, strict=True)),
            file_id=photo.file_id,
            original=originals.get(photo.file_id),
            copy=current_copies.get(photo.file_id),
            video=videos.get(photo.file_id),
        )
        for photo in photos
    ]


def list_offline_hashes(connection: Connection) -> set[str]:
    """Return the hashes of the pictures whose files are all offline."""
    return set(connection.exec_driver_sql(_OFFLINE_HASHES_SQL).scalars())


def find_event_by_span(connection: Connection, starts_at: str, ends_at: str) -> int | None:
    """Return the id of the event that overlaps most with the given local times, or None if none overlaps."""
    event_id: int | None = connection.exec_driver_sql(_EVENT_BY_SPAN_SQL, {"start": starts_at, "end": ends_at}).scalar()
    return event_id


def get_candidate_paths(connection: Connection) -> defaultdict[str | int, list[bytes]]:
    """Return the paths of photos and copies by content hash, and of videos, which have no indexed hash, by size.

    Files on offline disks are excluded, since reading one may block.
    """
    paths_by_key = defaultdict(list)
    for key, path in connection.exec_driver_sql(_CANDIDATES_SQL):
        paths_by_key[key].append(path)
    return paths_by_key


def list_deleted_copy_hashes(connection: Connection) -> set[str]:
    """Return the hashes of the pictures whose copy the user deleted from the disk."""
    return set(connection.exec_driver_sql(_DELETED_COPY_HASHES_SQL).scalars())


def has_copies(connection: Connection, directory: Path) -> bool:
    """Return whether a copy, in any state, is recorded below `directory`."""
    return bool(connection.scalar(select(exists().where(build_path_condition(copies.c.path, [directory])))))


def _get_sources(connection: Connection, query: str, *parameters: str) -> dict[int, SourceFile]:
    rows = connection.exec_driver_sql(query, parameters)
    return {
        file_id: SourceFile(
            path=Path(os.fsdecode(path)),
            size_bytes=size_bytes,
            mtime_ns=mtime_ns,
            content_hash=content_hash,
            converted_to=converted_to,
            is_edited=is_edited,
            has_invented_eyes=has_invented_eyes,
        )
        for file_id, path, size_bytes, mtime_ns, content_hash, converted_to, is_edited, has_invented_eyes in rows
    }

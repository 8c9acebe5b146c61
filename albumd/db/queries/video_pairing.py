"""Queries that pair stills with videos by their Live Photo identifier, within one directory."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, insert, literal, select, update

from albumd.db.queries.companions import CompanionRecord
from albumd.db.queries.files import FINGERPRINT_COLUMNS, build_fingerprint_columns, build_records
from albumd.db.schema import companions, contents, files, videos

_IS_PHOTO_IN_DIRECTORY = files.c.directory_id == bindparam("directory")
_IS_VIDEO_IN_DIRECTORY = videos.c.directory_id == bindparam("directory")
_IS_VIDEO_OF_PHOTO = (companions.c.file_id == files.c.id) & (companions.c.kind == "video")
_SELECT_UNPAIRED_STILLS = (
    select(files.c.id)
    .join(contents)
    .where(_IS_PHOTO_IN_DIRECTORY, contents.c.live_identifier.is_not(None))
    .where(~exists().where(_IS_VIDEO_OF_PHOTO, companions.c.error.is_(None)))
)
_SELECT_PAIRED_PATHS = select(companions.c.path_bytes).where(
    _IS_PHOTO_IN_DIRECTORY, _IS_VIDEO_OF_PHOTO, companions.c.error.is_distinct_from(bindparam("mismatch_error"))
)
_SELECT_VIDEOS = select(*videos.c["path_bytes", *FINGERPRINT_COLUMNS], literal("video").label("kind")).where(
    _IS_VIDEO_IN_DIRECTORY
)
_SELECT_UNREAD_VIDEOS = _SELECT_VIDEOS.where(videos.c.live_identifier.is_(None))
_SELECT_IDENTIFIED_VIDEOS = _SELECT_VIDEOS.add_columns(videos.c.live_identifier).where(videos.c.live_identifier != "")
_SELECT_STILLS = (
    select(*files.c["id", "path_bytes"], contents.c.live_identifier).join(contents).where(_IS_PHOTO_IN_DIRECTORY)
)


class IdentifierMatch(NamedTuple):
    """A still and a video that have the same Live Photo identifier."""

    file_id: int
    still_path: bytes
    video: CompanionRecord


def replace_videos(connection: Connection, directory_id: int, records: set[CompanionRecord]) -> None:
    """Replace the directory's rows in `videos` with `records`. Unchanged videos keep their cached identifier."""
    parameters = {"directory": directory_id}
    stored_records = set(build_records(CompanionRecord, connection.execute(_SELECT_VIDEOS, parameters)))
    if stale_rows := [{**parameters, "path": video.path_bytes} for video in stored_records - records]:
        statement = delete(videos).where(_IS_VIDEO_IN_DIRECTORY, videos.c.path_bytes == bindparam("path"))
        connection.execute(statement, stale_rows)
    if new_rows := [_build_row(directory_id, video) for video in records - stored_records]:
        connection.execute(insert(videos), new_rows)


def has_videos(connection: Connection, directory_id: int) -> bool:
    """Return whether the directory contains any video."""
    return bool(connection.scalar(_SELECT_VIDEOS.limit(1), {"directory": directory_id}))


def has_unread_videos(connection: Connection, directory_id: int, excluded_paths: Collection[bytes]) -> bool:
    """Return whether the directory has a video outside `excluded_paths` whose identifier has not been read."""
    paths = connection.scalars(_SELECT_UNREAD_VIDEOS, {"directory": directory_id})
    return any(path not in excluded_paths for path in paths)


def list_unpaired_videos(connection: Connection, directory_id: int, mismatch_error: str) -> list[CompanionRecord]:
    """Return the videos whose identifier is unread and that are no photo's companion, except with `mismatch_error`."""
    query = _SELECT_UNREAD_VIDEOS.where(videos.c.path_bytes.not_in(_SELECT_PAIRED_PATHS))
    parameters = {"directory": directory_id, "mismatch_error": mismatch_error}
    return build_records(CompanionRecord, connection.execute(query, parameters))


def list_unpaired_still_ids(connection: Connection, directory_id: int, limit: int | None = None) -> list[int]:
    """Return the ids of up to `limit` files that have a Live Photo identifier but no usable video."""
    return list(connection.scalars(_SELECT_UNPAIRED_STILLS.limit(limit), {"directory": directory_id}))


def set_video_identifier(connection: Connection, directory_id: int, video: CompanionRecord, identifier: str) -> None:
    """Cache the `identifier` of `video`, unless its stored fingerprint has changed."""
    conditions = (videos.c[name] == value for name, value in _build_row(directory_id, video).items())
    connection.execute(update(videos).where(*conditions).values(live_identifier=identifier))


def list_identifier_matches(connection: Connection, directory_id: int) -> list[IdentifierMatch]:
    """Return every pair of a still and a video in the directory whose stored identifiers are equal."""
    parameters = {"directory": directory_id}
    videos_by_identifier = defaultdict(list)
    for row in connection.execute(_SELECT_IDENTIFIED_VIDEOS, parameters):
        video = CompanionRecord(
            kind="video", path_bytes=row.path_bytes, fingerprint=(row.size, row.mtime_ns, row.ctime_ns)
        )
        videos_by_identifier[row.live_identifier].append(video)
    stills = connection.execute(_SELECT_STILLS, parameters).all() if videos_by_identifier else []
    return [
        IdentifierMatch(file_id=still.id, still_path=still.path_bytes, video=video)
        for still in stills
        for video in videos_by_identifier.get(still.live_identifier, ())
    ]


def _build_row(directory_id: int, video: CompanionRecord) -> dict[str, object]:
    columns = build_fingerprint_columns(video.fingerprint)
    return {"directory_id": directory_id, "path_bytes": video.path_bytes, **columns}

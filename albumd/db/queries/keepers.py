"""Queries for retake checks, their queue, and the keeper of each spare shot."""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Connection, exists, select, update

from albumd.db.database import get_raw_connection
from albumd.db.queries.bursts import parse_capture_time
from albumd.db.queries.photos import IS_ONLINE
from albumd.db.queries.queue import build_unindexed_path_condition
from albumd.db.schema import burst_summaries, files, pictures
from albumd.filesystem.fingerprints import Fingerprint
from albumd.findings import RetakeCheck

type PicturePair = tuple[int, int]
"""The reference versions of a shot and of its possible keeper."""

# Whether the file's copy is a best take, or was edited by the user. An edited original is known by name or tag.
_IS_EDITED_SQL = """EXISTS (
    SELECT 1 FROM copies WHERE original_path = photos.path_bytes AND (
        state = 'edited'
        OR state = 'written' AND EXISTS (SELECT 1 FROM copy_corrections WHERE copy_id = copies.id AND kind = 'face')
    )
)"""
_BURST_PICTURES_SQL = "(SELECT id FROM pictures WHERE burst_id = :burst_id)"


class BurstFile(NamedTuple):
    """A file in a burst, with the properties that decide whether it can be spare."""

    shot_id: int
    picture_id: int
    is_reference_version: bool
    burst_rank: int | None
    path: str
    choice: str | None
    kind: str | None
    sequence_kind: str | None
    taken_at: str | None
    camera: str | None
    pixel_count: int
    size_bytes: int
    has_motion: bool
    has_people: bool
    is_edited: bool
    is_catalogued: bool
    """Whether the remaining fields have been read from the file and its sidecars."""
    rating: int | None
    colour_label: str | None
    software: str | None
    annotations: frozenset[str]
    """The caption and keywords."""
    exposure_bias: float | None
    exposure_product: float | None
    """Seconds times ISO over the squared f-number, which is proportional to the brightness of a given scene."""

    @property
    def capture_time(self) -> datetime | None:
        """See `parse_capture_time`."""
        return parse_capture_time(self.taken_at)


class SourceFile(NamedTuple):
    """An online file of a picture, with its indexed fingerprint."""

    path: bytes
    fingerprint: Fingerprint


def list_burst_files(connection: Connection, burst_id: int) -> list[BurstFile]:
    """Return the files of all versions of all shots in `burst_id`."""
    rows = connection.exec_driver_sql(
        f"""SELECT photos.shot_id, photos.picture_id, is_reference_version, photos.burst_rank, photos.path,
            photos.choice, photos.kind, photos.sequence_kind, photos.camera, has_motion,
            coalesce(files.sidecar_taken_at, (SELECT taken_at FROM contents WHERE id = content_id)) AS taken_at,
            photos.width * photos.height AS pixel_count, files.size AS size_bytes, {_IS_EDITED_SQL} AS is_edited,
            EXISTS (SELECT 1 FROM burst_faces WHERE picture_id = photos.picture_id AND is_main) AS has_people,
            entry.file_id IS NOT NULL AND catalogue_request_count IS NULL AS is_catalogued,
            entry.rating, colour_label, software, exposure_bias, entry.caption,
            (SELECT json_group_array(keyword) FROM file_keywords WHERE file_id = photos.id) AS keywords,
            entry.exposure_seconds * coalesce(entry.iso, 100) / coalesce(entry.f_number * entry.f_number, 1)
                AS exposure_product
        FROM pictures CROSS JOIN files ON files.picture_id = pictures.id CROSS JOIN photos ON photos.id = files.id
        LEFT JOIN catalogue_entries AS entry ON entry.file_id = files.id WHERE pictures.burst_id = ?""",
        (burst_id,),
    )
    return [
        BurstFile(annotations=frozenset(json.loads(row.pop("keywords"))) | {row.pop("caption")} - {None}, **row)
        for row in map(dict, rows.mappings())
    ]


def get_checks(connection: Connection, burst_id: int) -> dict[PicturePair, RetakeCheck]:
    """Return the stored checks between pictures of `burst_id`."""
    rows = get_raw_connection(connection).execute(
        f"""SELECT picture_id, keeper_id, verdict, offset_x, offset_y, exposure_stops FROM retake_checks
        WHERE picture_id IN {_BURST_PICTURES_SQL} AND +keeper_id IN {_BURST_PICTURES_SQL}""",
        {"burst_id": burst_id},
    )
    return {
        (picture_id, keeper_id): RetakeCheck(verdict=verdict, offset_x=x, offset_y=y, exposure_stops=stops)
        for picture_id, keeper_id, verdict, x, y, stops in rows
    }


def store_checks(connection: Connection, checks: Mapping[PicturePair, RetakeCheck]) -> None:
    """Store `checks`, except those of pictures that were deleted in the meantime."""
    get_raw_connection(connection).executemany(
        """REPLACE INTO retake_checks (picture_id, keeper_id, verdict, offset_x, offset_y, exposure_stops)
        SELECT own.id, keeper.id, ?3, ?4, ?5, ?6 FROM pictures AS own, pictures AS keeper
        WHERE own.id = ?1 AND keeper.id = ?2""",
        [(*pair, *check) for pair, check in checks.items()],
    )


def store_keepers(connection: Connection, keeper_ids: Mapping[int, int | None]) -> None:
    """Store the picture ID of each shot's keeper. `keeper_ids` is keyed by shot ID."""
    get_raw_connection(connection).executemany(
        "UPDATE pictures SET keeper_id = ?2 WHERE shot_id = ?1 AND keeper_id IS NOT ?2", keeper_ids.items()
    )


def store_sequence_kind(connection: Connection, burst_id: int, sequence_kind: str | None) -> None:
    """Set the `sequence_kind` of all pictures in `burst_id`."""
    get_raw_connection(connection).execute(
        "UPDATE pictures SET sequence_kind = ?2 WHERE burst_id = ?1 AND sequence_kind IS NOT ?2",
        (burst_id, sequence_kind),
    )


def list_adjacent_times(
    connection: Connection, camera: str | None, first_time: str, last_time: str, limit: int
) -> list[datetime]:
    """Return the local times of up to `limit` shots of `camera` before `first_time`, and as many after `last_time`."""
    base_query = """SELECT substr(taken_at, 1, 19) FROM contents CROSS JOIN pictures ON pictures.id = picture_id
        WHERE camera IS :camera AND is_reference_version
        AND EXISTS (SELECT 1 FROM files WHERE content_id = contents.id)"""
    # The bound of an hour keeps the search from crossing all other cameras' photos.
    rows = get_raw_connection(connection).execute(
        f"""SELECT * FROM ({base_query} AND taken_at < :first AND taken_at > strftime('%Y-%m-%dT%H', :first, '-1 hour')
            ORDER BY taken_at DESC LIMIT :limit)
        UNION SELECT * FROM ({base_query} AND taken_at > :last || '~'
            AND taken_at < strftime('%Y-%m-%dT%H~', :last, '+1 hour') ORDER BY taken_at LIMIT :limit)""",
        {"camera": camera, "first": first_time, "last": last_time, "limit": limit},
    )
    return [datetime.fromisoformat(time) for (time,) in rows]


def find_source_file(connection: Connection, picture_id: int) -> SourceFile | None:
    """Return an online file of `picture_id`, or None if it has none."""
    columns = files.c["path_bytes", "size", "mtime_ns", "ctime_ns"]
    row = connection.execute(select(*columns).where(files.c.picture_id == picture_id, IS_ONLINE)).first()
    return SourceFile(path=row.path_bytes, fingerprint=(row.size, row.mtime_ns, row.ctime_ns)) if row else None


def list_pending_bursts(connection: Connection, paths: Collection[bytes] | None, limit: int) -> Sequence[int]:
    """Return up to `limit` bursts that await a check, and have a file under `paths` unless that is None."""
    query = select(burst_summaries.c.id).where(burst_summaries.c.check_state == "pending").limit(limit)
    if paths is not None:
        is_member = (pictures.c.burst_id == burst_summaries.c.id) & (files.c.picture_id == pictures.c.id)
        query = query.where(exists().where(is_member, build_unindexed_path_condition(list(paths))))
    return connection.scalars(query).all()


def set_check_state(connection: Connection, burst_id: int, state: Literal["deferred"] | None) -> None:
    """Dequeue `burst_id`. It is `deferred` if a file could not be read."""
    connection.execute(update(burst_summaries).filter_by(id=burst_id).values(check_state=state))


def enqueue_deferred_bursts(connection: Connection) -> None:
    """Queue all deferred bursts again."""
    connection.execute(update(burst_summaries).filter_by(check_state="deferred").values(check_state="pending"))

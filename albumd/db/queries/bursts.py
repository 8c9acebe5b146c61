"""Queries for grouping pictures. They use the raw connection, because several run for every indexed photo."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection

from albumd.db.database import get_raw_connection
from albumd.findings import FaceObservation

JSON_ARRAY_SQL = "(SELECT value FROM json_each(?))"
_HAS_VERSIONS_SQL = """EXISTS (
    SELECT 1 FROM pictures AS own CROSS JOIN pictures AS version USING (shot_id)
    CROSS JOIN files AS other ON other.picture_id = version.id WHERE own.id = files.picture_id AND other.id != files.id
)"""
# The value of a `burst` decision that puts a shot in no burst.
UNGROUPED_LABEL = "none"
# The names of further duplicates add no information.
MAX_PATHS_PER_PICTURE = 6
# At a larger yaw or pitch, the appearance signature is unreliable.
MAX_FRONTAL_POSE_DEGREES = 22
# A face in profile is narrower but equally tall, so its size is at least this fraction of its height.
MIN_FACE_ASPECT_RATIO = 0.85


class FrameFace(NamedTuple):
    """A face with the scores that the grouping rules compare. `yaw` is in degrees."""

    id: int
    observation: FaceObservation
    closed_score: float
    smile: float
    yaw: float
    sharpness: float


@dataclass(frozen=True)
class Frame:
    """A picture that has at least one file. `size` is (width, height) in pixels."""

    id: int
    hash: str
    size: tuple[int, int]
    scene_signature: bytes
    texture_signature: bytes
    sharpness: float
    content_id: int
    taken_at: str | None
    camera: str | None
    file_size_bytes: int
    paths: list[str]
    mtime_ns: int = 0

    @property
    def capture_time(self) -> datetime | None:
        """See `parse_capture_time`."""
        return parse_capture_time(self.taken_at)


class BurstLink(NamedTuple):
    """A link between two versions of a shot, or between two pictures of one scene."""

    picture_id: int
    other_id: int
    is_same_shot: bool


class GroupMembership(NamedTuple):
    """The shot and burst of a picture."""

    shot_id: int
    burst_id: int | None


class BurstPicture(NamedTuple):
    """A picture's group IDs, and its size in pixels."""

    burst_id: int | None
    shot_id: int | None
    width: int
    height: int


def parse_capture_time(taken_at: str | None) -> datetime | None:
    """Return the local time of `taken_at`, without the fraction and time zone, which editors add and remove."""
    return datetime.fromisoformat(taken_at[:19]) if taken_at else None


def get_burst_picture(connection: Connection, picture_id: int) -> BurstPicture:
    """Return the group IDs and size of `picture_id`, which must exist."""
    query = "SELECT burst_id, shot_id, width, height FROM pictures WHERE id = ?"
    return BurstPicture(**connection.exec_driver_sql(query, (picture_id,)).one()._asdict())


def serialise_ids(values: Collection[int]) -> str:
    """Return `values` as the parameter for `JSON_ARRAY_SQL`."""
    return json.dumps(list(values))


def list_frames(connection: Connection, picture_ids: Collection[int]) -> Iterable[Frame]:
    """Return those of `picture_ids` that have a file and signatures, each with the earliest time among its files."""
    rows = get_raw_connection(connection).execute(
        f"""SELECT pictures.id, pictures.hash, width, height, scene, texture, coalesce(sharpness, 1) AS sharpness,
            content_id, coalesce(contents.taken_at, files.sidecar_taken_at) AS time, camera, size, path, mtime_ns
        FROM pictures JOIN files ON files.picture_id = pictures.id JOIN contents ON contents.id = content_id
        WHERE pictures.id IN {JSON_ARRAY_SQL} AND length(scene) AND length(texture)
        ORDER BY time NULLS LAST, camera DESC, path""",
        (serialise_ids(picture_ids),),
    )
    rows.row_factory = sqlite3.Row
    frames: dict[int, Frame] = {}
    for row in rows:
        if (frame := frames.get(row["id"])) is None:
            frame = frames[row["id"]] = Frame(
                id=row["id"],
                hash=row["hash"],
                size=(row["width"], row["height"]),
                scene_signature=row["scene"],
                texture_signature=row["texture"],
                sharpness=row["sharpness"],
                content_id=row["content_id"],
                taken_at=row["time"],
                camera=row["camera"],
                file_size_bytes=row["size"],
                paths=[],
                mtime_ns=row["mtime_ns"],
            )
        if len(frame.paths) < MAX_PATHS_PER_PICTURE:
            frame.paths.append(row["path"])
    return frames.values()


def list_frame_faces(connection: Connection, picture_id: int) -> list[FrameFace]:
    """Return the faces of `picture_id`, from left to right."""
    rows = get_raw_connection(connection).execute(
        """SELECT face.id, x, y, w, h, reason, yaw, pitch, appearance, smile, face.sharpness,
            closed_score, left_closed_score, right_closed_score, max(width, height) AS long_side
        FROM detected_faces AS face JOIN pictures ON pictures.id = picture_id WHERE picture_id = ? ORDER BY x""",
        (picture_id,),
    )
    rows.row_factory = sqlite3.Row
    return [build_frame_face(row) for row in rows]


def build_frame_face(face: Mapping[Any, Any]) -> FrameFace:
    """Convert a row of `detected_faces` that also has its picture's `long_side`, in pixels."""
    x, y, w, h = (face[name] / face["long_side"] for name in "xywh")
    is_clear = face["reason"] is None and max(abs(face["yaw"]), abs(face["pitch"])) < MAX_FRONTAL_POSE_DEGREES
    size = max(w, MIN_FACE_ASPECT_RATIO * h, 1e-6)
    return FrameFace(
        id=face["id"],
        observation=FaceObservation(
            appearance=face["appearance"], x=x + w / 2, y=y + h / 2, size=size, is_clear=is_clear
        ),
        closed_score=max(face["closed_score"], face["left_closed_score"], face["right_closed_score"]),
        smile=face["smile"] or 0,
        yaw=face["yaw"],
        sharpness=face["sharpness"],
    )


def find_neighbours_by_name(connection: Connection, prefixes: Collection[str], limit: int) -> list[int]:
    """Return the picture IDs of up to `limit` files for each of the path `prefixes`."""
    rows = get_raw_connection(connection).execute(
        f"""SELECT picture_id FROM json_each(?) AS prefix CROSS JOIN files ON files.id IN (
            SELECT id FROM files WHERE path >= prefix.value AND path < prefix.value || char(1114111) LIMIT {limit}
        ) WHERE picture_id IS NOT NULL""",
        (json.dumps(list(prefixes), ensure_ascii=False),),
    )
    return [picture_id for (picture_id,) in rows]


def find_neighbours_by_time(
    connection: Connection, frame: Frame, max_gap: timedelta, limit_per_direction: int
) -> list[int]:
    """Return the IDs of the same camera's pictures that are nearest in time to `frame`, within `max_gap`."""
    if frame.capture_time is None:
        return []
    min_time = max(frame.capture_time, datetime.min + max_gap) - max_gap
    max_time = min(frame.capture_time, datetime.max - max_gap) + max_gap
    base_query = """SELECT picture_id FROM contents WHERE camera IS :camera
        AND EXISTS (SELECT 1 FROM files WHERE content_id = contents.id)"""
    rows = get_raw_connection(connection).execute(
        f"""SELECT * FROM ({base_query} AND taken_at = :at AND id < :id ORDER BY id DESC LIMIT :limit)
        UNION SELECT * FROM ({base_query} AND taken_at = :at AND id > :id ORDER BY id LIMIT :limit)
        UNION SELECT * FROM ({base_query} AND taken_at < :at AND taken_at >= :min_time
            ORDER BY taken_at DESC LIMIT :limit)
        UNION SELECT * FROM ({base_query} AND taken_at > :at AND taken_at < :max_time
            ORDER BY taken_at LIMIT :limit)""",
        {
            "camera": frame.camera,
            "at": frame.taken_at,
            "id": frame.content_id,
            "limit": limit_per_direction,
            "min_time": min_time.isoformat(),
            "max_time": f"{max_time.isoformat()}~",  # The tilde sorts after any fraction or time zone.
        },
    )
    return [picture_id for (picture_id,) in rows]


@cache
def _build_adjacent_keys_sql(key_count: int) -> str:
    """Return SQL for the rows on either side of each of `key_count` keys, with their XOR as `difference`."""
    return " UNION ALL ".join(
        f"""SELECT * FROM (SELECT picture_id, (key | :key{i}) - (key & :key{i}) AS difference
        FROM scene_keys WHERE key {operator} :key{i} ORDER BY key {order} LIMIT 2)"""
        for i in range(key_count)
        for operator, order in (("<=", "DESC"), (">", "ASC"))
    )


def find_neighbours_by_scene(connection: Connection, keys: list[int], limit: int) -> list[int]:
    """Return the IDs of up to `limit` pictures whose keys share the most leading bits with one of `keys`.

    Only adjacent keys are read, so the cost is independent of the number of similar scenes.
    """
    rows_sql = _build_adjacent_keys_sql(len(keys))
    query = f"SELECT picture_id FROM ({rows_sql}) GROUP BY picture_id ORDER BY min(difference) LIMIT {limit}"
    rows = get_raw_connection(connection).execute(query, {f"key{i}": key for i, key in enumerate(keys)})
    return [picture_id for (picture_id,) in rows]


def delete_scene_keys(connection: Connection, picture_ids: Collection[int]) -> None:
    """Remove `picture_ids` from the scene search."""
    get_raw_connection(connection).execute(
        f"DELETE FROM scene_keys WHERE picture_id IN {JSON_ARRAY_SQL}", (serialise_ids(picture_ids),)
    )


def insert_scene_keys(connection: Connection, picture_id: int, keys: list[int]) -> None:
    """Add `picture_id` to the scene search under `keys`."""
    get_raw_connection(connection).execute(
        "INSERT OR IGNORE INTO scene_keys (key, picture_id) SELECT value, ? FROM json_each(?)",
        (picture_id, serialise_ids(keys)),
    )


def list_links(connection: Connection, picture_id: int) -> list[BurstLink]:
    """Return the links from `picture_id`."""
    rows = get_raw_connection(connection).execute(
        "SELECT other_id, is_same_shot FROM burst_links WHERE picture_id = ?", (picture_id,)
    )
    return [BurstLink(picture_id=picture_id, other_id=other_id, is_same_shot=bool(flag)) for other_id, flag in rows]


def list_links_among(connection: Connection, picture_ids: Collection[int]) -> list[BurstLink]:
    """Return each link from one of `picture_ids` to a picture with a higher ID."""
    rows = get_raw_connection(connection).execute(
        f"""SELECT picture_id, other_id, is_same_shot FROM burst_links
        WHERE picture_id IN {JSON_ARRAY_SQL} AND other_id > picture_id""",
        (serialise_ids(picture_ids),),
    )
    return [BurstLink(picture_id=own_id, other_id=other_id, is_same_shot=bool(flag)) for own_id, other_id, flag in rows]


def replace_links(connection: Connection, picture_id: int, is_same_shot_by_id: Mapping[int, bool]) -> None:
    """Replace the links of `picture_id`. Each link is stored in both directions."""
    get_raw_connection(connection).execute(
        "DELETE FROM burst_links WHERE picture_id = :id OR other_id = :id", {"id": picture_id}
    )
    rows = [
        (*id_pair, is_same_shot)
        for other_id, is_same_shot in is_same_shot_by_id.items()
        for id_pair in ((picture_id, other_id), (other_id, picture_id))
    ]
    get_raw_connection(connection).executemany(
        "INSERT INTO burst_links (picture_id, other_id, is_same_shot) VALUES (?, ?, ?)", rows
    )


def find_linked_pictures(connection: Connection, picture_ids: Collection[int], limit: int) -> list[int]:
    """Return up to `limit` picture IDs in breadth-first order of the links, starting with `picture_ids`."""
    rows = get_raw_connection(connection).execute(
        """WITH RECURSIVE linked(id) AS (
            SELECT value FROM json_each(?)
            UNION SELECT other_id FROM linked JOIN burst_links ON picture_id = linked.id LIMIT ?
        ) SELECT id FROM linked""",
        (serialise_ids(picture_ids), limit),
    )
    return [picture_id for (picture_id,) in rows]


def find_group_members(connection: Connection, picture_ids: Collection[int]) -> set[int]:
    """Return `picture_ids` and the IDs of the other pictures in their shots and bursts."""
    rows = get_raw_connection(connection).execute(
        f"""WITH own AS (SELECT id, shot_id, burst_id FROM pictures WHERE id IN {JSON_ARRAY_SQL})
        SELECT id FROM own
        UNION SELECT id FROM pictures WHERE shot_id IN (SELECT shot_id FROM own)
        UNION SELECT id FROM pictures WHERE burst_id IN (SELECT burst_id FROM own)""",
        (serialise_ids(picture_ids),),
    )
    return {picture_id for (picture_id,) in rows}


def get_burst_labels(connection: Connection, picture_ids: Collection[int]) -> dict[int, str]:
    """Return the `burst` decisions of `picture_ids` and of the pictures that share their labels, oldest first."""
    rows = get_raw_connection(connection).execute(
        f"""WITH own AS MATERIALIZED (
            SELECT id, picture_id, value FROM decisions WHERE kind = 'burst' AND picture_id IN {JSON_ARRAY_SQL}
        ) SELECT * FROM own UNION SELECT id, picture_id, value FROM decisions
        WHERE kind = 'burst' AND value IN (SELECT value FROM own WHERE value != '{UNGROUPED_LABEL}') ORDER BY id""",
        (serialise_ids(picture_ids),),
    )
    return {picture_id: label for _, picture_id, label in rows}


def get_reference_version_ids(connection: Connection, picture_ids: Collection[int]) -> dict[int, int]:
    """Map each of `picture_ids` that is not its shot's reference version to the ID of that version."""
    rows = get_raw_connection(connection).execute(
        f"""SELECT own.id, other.id FROM pictures AS own CROSS JOIN pictures AS other USING (shot_id)
        WHERE own.id IN {JSON_ARRAY_SQL} AND NOT own.is_reference_version AND other.is_reference_version""",
        (serialise_ids(picture_ids),),
    )
    return dict(rows)


def update_group_memberships(connection: Connection, memberships: Mapping[int, GroupMembership]) -> set[int]:
    """Store `memberships`, and return the IDs of the pictures that moved or whose shot or burst lost a member."""
    query = f"SELECT id, shot_id, burst_id FROM pictures WHERE id IN {JSON_ARRAY_SQL}"
    old_memberships = {
        picture_id: GroupMembership(shot_id=shot_id, burst_id=burst_id)
        for picture_id, shot_id, burst_id in get_raw_connection(connection).execute(
            query, (serialise_ids(memberships),)
        )
    }
    moved_ids = [
        picture_id for picture_id, membership in old_memberships.items() if memberships[picture_id] != membership
    ]
    rows = [(*memberships[picture_id], picture_id) for picture_id in moved_ids]
    get_raw_connection(connection).executemany("UPDATE pictures SET shot_id = ?, burst_id = ? WHERE id = ?", rows)
    # A burst's ID is also that of its first shot, so one set holds both kinds of ID.
    old_group_ids = {group_id for picture_id in moved_ids for group_id in old_memberships[picture_id]} - {None}
    return {
        *moved_ids,
        *(picture_id for picture_id, membership in old_memberships.items() if not old_group_ids.isdisjoint(membership)),
    }


def clear_group_results(connection: Connection, picture_ids: Collection[int]) -> None:
    """Delete all data derived from the shots and bursts of `picture_ids`. The commit ranks them again."""
    for statement in (
        f"DELETE FROM burst_faces WHERE picture_id IN {JSON_ARRAY_SQL}",
        f"DELETE FROM eye_baselines WHERE picture_id IN {JSON_ARRAY_SQL}",
        f"DELETE FROM burst_summaries WHERE id IN {JSON_ARRAY_SQL}",
        f"""UPDATE files SET version_rank = 1, has_versions = {_HAS_VERSIONS_SQL}
        WHERE picture_id IN {JSON_ARRAY_SQL} AND (version_rank != 1 OR has_versions != {_HAS_VERSIONS_SQL})""",
        f"""UPDATE pictures SET burst_rank = NULL, burst_reason = NULL, is_best_corrected = 1, keeper_id = NULL,
            sequence_kind = NULL
        WHERE id IN {JSON_ARRAY_SQL} AND burst_id IS NULL AND burst_rank""",
        f"""UPDATE pictures SET is_reference_version = 1, is_main_version = 1, version_scale = NULL
        WHERE id IN {JSON_ARRAY_SQL} AND (version_scale OR NOT is_reference_version)""",
        f"INSERT INTO stale_fix_states (picture_id) SELECT * FROM {JSON_ARRAY_SQL}",
    ):
        get_raw_connection(connection).execute(statement, (serialise_ids(picture_ids),))

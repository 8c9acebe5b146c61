"""Queries for ranking the shots of a burst."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from albumd.db.queries.bursts import JSON_ARRAY_SQL, serialise_ids
from albumd.db.queries.versions import MAX_DOWNSCALED_WIDTH_RATIO


class RankedFace(NamedTuple):
    """A face with the scores that ranking uses. Angles are in degrees."""

    id: int
    person_id: int
    is_recognised: bool
    """Whether the face was matched by appearance, and not only by position."""
    is_main: bool
    eye_state: str
    reason: str | None
    is_marked: bool
    closed_score: float
    lid_gap: float | None
    sharpness: float
    exposure: float
    smile: float
    facing: float
    grimace: float
    yaw: float
    pitch: float
    is_blink: bool


class RankedFrame(NamedTuple):
    """A shot in a burst, represented by its reference version."""

    shot_id: int
    hash: str
    choice: str | None
    long_side_px: int
    sharpness: float
    exposure: float
    faces: Sequence[RankedFace]
    clipped_fraction: float = 0


class PersonAssignment(NamedTuple):
    """A row of `burst_faces`, without its flaw."""

    face_id: int
    picture_id: int
    person_id: int
    is_recognised: bool
    is_main: bool


def insert_burst_faces(connection: Connection, assignments: Sequence[PersonAssignment]) -> None:
    """Insert `assignments`, which may be empty."""
    if assignments:
        connection.exec_driver_sql(
            "INSERT INTO burst_faces (face_id, picture_id, person_id, is_recognised, is_main) VALUES (?, ?, ?, ?, ?)",
            assignments,
        )


def list_stale_pictures(connection: Connection) -> Sequence[int]:
    """Return the IDs of the pictures that the current transaction has invalidated."""
    query = "SELECT DISTINCT picture_id FROM stale_fix_states WHERE picture_id IS NOT NULL"
    return connection.exec_driver_sql(query).scalars().all()


def store_choices(connection: Connection, picture_ids: Collection[int]) -> None:
    """Set the `choice` of `picture_ids` from the decisions on the versions of their shots. A pick overrides a reject.

    A pick holds for every version. A reject holds for its own picture, and for the downscaled versions of that.
    """
    choice_sql = f"""(
        SELECT min(value) FROM pictures AS version CROSS JOIN decisions ON kind = 'choice' AND picture_id = version.id
        WHERE version.id = pictures.id OR version.shot_id = pictures.shot_id
            AND (value = 'pick' OR pictures.width <= {MAX_DOWNSCALED_WIDTH_RATIO} * version.width)
    )"""
    connection.exec_driver_sql(
        f"UPDATE pictures SET choice = {choice_sql} WHERE id IN {JSON_ARRAY_SQL} AND choice IS NOT {choice_sql}",
        (serialise_ids(picture_ids),),
    )


def list_burst_ids(connection: Connection, picture_ids: Collection[int]) -> Sequence[int]:
    """Return the bursts of `picture_ids`, except those that still await analysis and regrouping after an upgrade."""
    query = f"""SELECT burst_id FROM pictures
        WHERE burst_id IN (SELECT burst_id FROM pictures WHERE id IN {JSON_ARRAY_SQL})
        GROUP BY burst_id HAVING count(texture) = count(*)"""
    return connection.exec_driver_sql(query, (serialise_ids(picture_ids),)).scalars().all()


def count_burst_shots(connection: Connection, picture_id: int) -> int:
    """Return the number of shots in the burst of `picture_id`, or 0 if it is in none."""
    query = "SELECT count(DISTINCT shot_id) FROM pictures WHERE burst_id = (SELECT burst_id FROM pictures WHERE id = ?)"
    return int(connection.exec_driver_sql(query, (picture_id,)).scalar_one())


def list_ranked_frames(connection: Connection, burst_id: int) -> list[RankedFrame]:
    """Return the shots of `burst_id` with their faces."""
    faces_by_picture = defaultdict(list)
    for row in connection.exec_driver_sql(
        """SELECT pictures.id AS picture_id, face.id, person_id, is_recognised, is_main, eye_state, reason,
            blink AS is_blink,
            mark IS NOT NULL AS is_marked, closed_score, lid_gap, face.sharpness, face.exposure, yaw, pitch,
            coalesce(smile, 0) AS smile, coalesce(facing, 1) AS facing, coalesce(grimace, 0) AS grimace
        FROM pictures CROSS JOIN burst_faces ON burst_faces.picture_id = pictures.id
        CROSS JOIN classified_faces AS face ON face.id = face_id WHERE burst_id = ?""",
        (burst_id,),
    ).all():
        values = row._asdict()
        picture_id = values.pop("picture_id")
        faces_by_picture[picture_id].append(RankedFace(**values))
    rows = connection.exec_driver_sql(
        """SELECT id, shot_id, hash, choice, max(width, height) AS long_side_px,
            coalesce(sharpness, 1) AS sharpness, coalesce(exposure, 1) AS exposure,
            coalesce(clipped_fraction, 0) AS clipped_fraction
        FROM pictures WHERE burst_id = ? AND is_reference_version""",
        (burst_id,),
    )
    frames = [row._asdict() for row in rows]
    return [RankedFrame(faces=faces_by_picture[values.pop("id")], **values) for values in frames]


def store_ranks(
    connection: Connection,
    burst_id: int,
    reasons: Mapping[int, str],
    best_corrected_shot_id: int,
    flaws: Mapping[int, str],
) -> None:
    """Store the ranks and summary of `burst_id`. `reasons` is keyed by shot ID, best first, and `flaws` by face ID."""
    execute = connection.exec_driver_sql
    execute(
        """UPDATE pictures SET burst_rank = ?1, burst_reason = ?2, is_best_corrected = ?3
        WHERE shot_id = ?4 AND (burst_rank, burst_reason, is_best_corrected) IS NOT (?1, ?2, ?3)""",
        [
            (rank, reason, shot_id == best_corrected_shot_id, shot_id)
            for rank, (shot_id, reason) in enumerate(reasons.items(), start=1)
        ],
    )
    burst_condition = "picture_id IN (SELECT id FROM pictures WHERE burst_id = ?)"
    execute(f"UPDATE burst_faces SET flaw = NULL WHERE flaw IS NOT NULL AND {burst_condition}", (burst_id,))
    if flaws:
        execute("UPDATE burst_faces SET flaw = ?2 WHERE face_id = ?1", list(flaws.items()))
    execute(
        f"""REPLACE INTO burst_summaries (id, taken_at, shot_count, best_picture_id, is_culled)
        SELECT ?1, (SELECT min(taken_at) FROM files WHERE {burst_condition.replace("?", "?1")}), ?2,
            max(id * (burst_rank = 1 AND is_main_version)),
            max(choice IS 'pick') OR total(is_reference_version AND choice IS NULL) < 2
        FROM pictures WHERE burst_id = ?1""",
        (burst_id, len(reasons)),
    )

"""Queries for the bursts that the review page shows."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from albumd.db.queries.photo_list import IS_BEST_SQL


class BurstVersion(NamedTuple):
    """One version of a shot in a burst. `photo_id` is one of its files, online if possible."""

    shot_id: int
    photo_id: int
    is_main_version: bool
    is_reference_version: bool
    is_best_corrected: bool
    burst_rank: int
    burst_reason: str | None
    choice: str | None


class PersonFace(NamedTuple):
    """The person to whom a face in a burst belongs, and the face's flaw."""

    person_id: int
    flaw: str | None


class ShotFile(NamedTuple):
    """The file that represents a shot, and whether the shot is the best of its burst."""

    photo_id: int
    is_best: bool


def list_burst_versions(connection: Connection, burst_id: int) -> list[BurstVersion]:
    """Return the versions of all shots in the burst, omitting those that have no file."""
    query = """
        SELECT shot_id, is_main_version, is_reference_version, burst_rank, burst_reason, choice, is_best_corrected, (
            SELECT id FROM files WHERE picture_id = pictures.id
            ORDER BY directory_id IN (SELECT id FROM directories WHERE offline_reason IS NOT NULL), id
        ) AS photo_id
        FROM pictures WHERE burst_id = ? AND photo_id IS NOT NULL"""
    return [BurstVersion(**row._asdict()) for row in connection.exec_driver_sql(query, (burst_id,))]


def get_person_faces(connection: Connection, burst_id: int) -> dict[int, PersonFace]:
    """Return, by face id, the faces of the people who are a main subject in at least half of their appearances."""
    query = """SELECT face_id, person_id, flaw FROM burst_faces WHERE person_id IN (
        SELECT person_id FROM pictures JOIN burst_faces ON picture_id = pictures.id WHERE burst_id = ?
        GROUP BY person_id HAVING 2 * sum(is_main) >= count(*)
    )"""
    rows = connection.exec_driver_sql(query, (burst_id,))
    return {row.face_id: PersonFace(person_id=row.person_id, flaw=row.flaw) for row in rows}


def list_shot_files(connection: Connection, burst_id: int, file_id: int) -> list[ShotFile]:
    """Return one file per shot in capture order: `file_id` for its own shot, otherwise the main version's first."""
    query = f"""
        SELECT CASE WHEN max(id = :file) THEN :file ELSE min(id) END AS photo_id, max({IS_BEST_SQL}) AS is_best
        FROM photos WHERE burst_id = :burst
            AND (id = :file OR (SELECT is_main_version FROM pictures WHERE id = picture_id))
        GROUP BY shot_id ORDER BY min(taken_at), min(path_bytes)"""
    rows = connection.exec_driver_sql(query, {"file": file_id, "burst": burst_id})
    return [ShotFile(photo_id=row.photo_id, is_best=bool(row.is_best)) for row in rows]


def list_best_corrected_file_ids(connection: Connection, burst_id: int | None) -> Sequence[int]:
    """Return the ids of the analysed files of the shot that ranks best after correction."""
    query = """SELECT files.id FROM pictures JOIN files ON picture_id = pictures.id
        WHERE burst_id = ? AND is_best_corrected AND is_main_version AND files.status = 'ok'
        ORDER BY burst_rank, files.id"""
    return connection.exec_driver_sql(query, (burst_id,)).scalars().all()


def list_other_pick_ids(connection: Connection, picture_id: int | None) -> Sequence[int]:
    """Return one file id for each other picked shot in the burst of `picture_id`."""
    query = """SELECT min(files.id) FROM pictures AS own JOIN pictures AS other USING (burst_id)
        JOIN files ON files.picture_id = other.id
        WHERE own.id = ? AND other.shot_id != own.shot_id AND other.choice = 'pick' AND other.is_main_version
        GROUP BY other.shot_id"""
    return connection.exec_driver_sql(query, (picture_id,)).scalars().all()

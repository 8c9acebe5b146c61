"""Queries for the selection of highlights."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from albumd.db.database import get_raw_connection
from albumd.db.queries.bursts import serialise_ids
from albumd.db.queries.photo_list import PhotoCondition

# A pin or a drop holds for every version of a shot, and the newest decision wins.
_DECISIONS_SQL = """SELECT coalesce(shot_id, picture_id), value FROM decisions JOIN pictures ON pictures.id = picture_id
    WHERE kind = 'highlight' ORDER BY decisions.id"""
# A time of exactly midnight is a date without a time, as a messenger writes in a file name.
_CANDIDATES_SQL = """SELECT id, shot_id, coalesce(burst_id, shot_id), highlight_score,
        coalesce(event_id, substr(taken_at, 1, 7), ''),
        iif(taken_local LIKE '%T00:00:00', NULL, CAST(strftime('%s', taken_local) AS INTEGER))
    FROM photos WHERE ({condition}) AND highlight_score IS NOT NULL AND choice IS NOT 'reject' AND version_rank = 1
        AND (? OR keeper_id IS NULL OR shot_id IN (SELECT value FROM json_each(?)))"""
_SECONDARY_VERSIONS_SQL = (
    "SELECT files.id FROM pictures JOIN files ON picture_id = pictures.id WHERE NOT is_main_version"
)
_FACTS_SQL = """SELECT id, rating, choice IS 'pick' AS is_picked, face_count, taken_local,
        (SELECT title FROM event_summaries WHERE id = event_id) AS event_title,
        coalesce((SELECT shot_count FROM burst_summaries WHERE id = burst_id), 1) AS shot_count,
        (SELECT count(*) FROM detected_faces WHERE picture_id = photos.picture_id AND smile > 0.5) AS smile_count,
        (SELECT is_main_version AND NOT is_reference_version FROM pictures WHERE id = picture_id) AS is_edited
    FROM photos WHERE id IN (SELECT value FROM json_each(?))"""


class Candidate(NamedTuple):
    """A photo that may be a highlight."""

    file_id: int
    shot_id: int
    moment_id: int
    """Its burst's id, or else its shot's."""
    score: float
    group_key: int | str
    """Its event's id. Outside an event it is the month, which is empty for an undated photo."""
    timestamp: int | None
    """The local time of capture in seconds, or None if it is unknown."""
    is_pinned: bool = False


class HighlightFacts(NamedTuple):
    """The facts that explain why a photo is a highlight."""

    rating: int | None
    is_picked: bool
    is_edited: bool
    face_count: int
    smile_count: int
    shot_count: int
    taken_local: str | None
    event_title: str | None


def list_candidates(
    connection: Connection, condition: PhotoCondition, *, is_spare_included: bool = False
) -> list[Candidate]:
    """Return the photos that satisfy `condition`, and are pinned or else have a score and are not spare or dropped."""
    raw_connection = get_raw_connection(connection)
    decisions = dict(raw_connection.execute(_DECISIONS_SQL))
    pinned_ids = {shot_id for shot_id, value in decisions.items() if value == "pin"}
    rows = raw_connection.execute(
        _CANDIDATES_SQL.format(condition=condition.sql),
        (*condition.parameters, is_spare_included, serialise_ids(pinned_ids)),
    )
    candidates = [
        Candidate(
            file_id=file_id,
            shot_id=shot_id,
            moment_id=moment_id,
            score=score,
            group_key=group_key,
            timestamp=timestamp,
            is_pinned=shot_id in pinned_ids,
        )
        for file_id, shot_id, moment_id, score, group_key, timestamp in rows
        if shot_id in pinned_ids or (score and shot_id not in decisions)
    ]
    # A secondary version represents its shot only if `condition` excludes the main one.
    secondary_ids = {file_id for (file_id,) in raw_connection.execute(_SECONDARY_VERSIONS_SQL)}
    candidates.sort(key=lambda candidate: (candidate.file_id not in secondary_ids, -candidate.file_id))
    return list({candidate.shot_id: candidate for candidate in candidates}.values())


def get_file_ids_by_person(connection: Connection) -> dict[str, set[int]]:
    """Return the files that show each named person."""
    file_ids_by_person = defaultdict(set)
    for name, file_id in get_raw_connection(connection).execute("SELECT name, file_id FROM face_names"):
        file_ids_by_person[name].add(file_id)
    return file_ids_by_person


def get_highlight_facts(connection: Connection, file_ids: Collection[int]) -> dict[int, HighlightFacts]:
    """Return the facts of each of `file_ids`."""
    rows = (row._asdict() for row in connection.exec_driver_sql(_FACTS_SQL, (serialise_ids(file_ids),)))
    return {values.pop("id"): HighlightFacts(**values) for values in rows}

"""The raw eye scores of a burst's faces, and the per-person baselines that are derived from them."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from albumd.db.schema import burst_faces, detected_faces, eye_baselines


class EyeScores(NamedTuple):
    """The raw scores of one face. `person_id` is set only in a shot's reference version."""

    face_id: int
    person_id: int | None
    closed_score: float
    down_score: float
    lid_gap: float
    smile: float


class EyeBaseline(NamedTuple):
    """A row of `eye_baselines`."""

    face_id: int
    picture_id: int
    baseline_closed_score: float | None
    baseline_lid_gap: float | None


_SCORE_COLUMNS = detected_faces.c["closed_score", "down_score", "lid_gap", "smile"]
_SCORES_QUERY = (
    select(burst_faces.c.person_id, detected_faces.c.id.label("face_id"), *_SCORE_COLUMNS)
    .outerjoin_from(detected_faces, burst_faces)
    .where(detected_faces.c.reason.is_(None), *(column.is_not(None) for column in _SCORE_COLUMNS))
)


def list_eye_scores(connection: Connection, picture_ids: Collection[int]) -> list[EyeScores]:
    """Return the faces in `picture_ids` that have a known eye state and every score."""
    query = _SCORES_QUERY.where(detected_faces.c.picture_id.in_(picture_ids))
    return [EyeScores(**row._asdict()) for row in connection.execute(query)]


def insert_eye_baselines(connection: Connection, baselines: Collection[EyeBaseline]) -> None:
    """Insert `baselines`, which may be empty."""
    if baselines:
        connection.execute(insert(eye_baselines), [baseline._asdict() for baseline in baselines])

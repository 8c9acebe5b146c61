"""The single row of settings and constants that the views read."""

from dataclasses import asdict, dataclass, fields

from sqlalchemy import Connection, select
from sqlalchemy.dialects.sqlite import insert

from albumd.db.schema import thresholds


@dataclass(frozen=True)
class Thresholds:
    """The columns of the table `thresholds`."""

    closed_threshold: float
    min_wink_closed_score: float
    max_wink_open_score: float
    blink_penalty: float
    min_sharpness: float
    is_red_eye_enabled: bool
    closed_eyes_mode: str


def get_thresholds(connection: Connection) -> Thresholds | None:
    """Return the stored thresholds, or None in a new index."""
    row = connection.execute(select(*(thresholds.c[field.name] for field in fields(Thresholds)))).first()
    return Thresholds(**row._asdict()) if row else None


def set_thresholds(connection: Connection, values: Thresholds) -> None:
    """Insert or update the row. Triggers then recompute what depends on it."""
    row = {"id": 1} | asdict(values)
    connection.execute(insert(thresholds).values(row).on_conflict_do_update(["id"], set_=row))

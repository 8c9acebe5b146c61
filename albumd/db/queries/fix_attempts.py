"""The stored refusals of pictures that a fix left partly uncorrected."""

import json
from collections.abc import Mapping

from sqlalchemy import Connection, delete, insert

from albumd.db.schema import fix_attempts


def get_refusals(connection: Connection, picture_id: int | None) -> dict[str, str] | None:
    """Return the reasons by refusal key, or None unless a fix or a decision left part of `picture_id` uncorrected."""
    query = "SELECT refusals FROM fix_attempts WHERE picture_id = ?"
    refusals_json = connection.exec_driver_sql(query, (picture_id,)).scalar()
    return None if refusals_json is None else dict(json.loads(refusals_json))


def replace_refusals(connection: Connection, picture_id: int | None, refusals: Mapping[str, str] | None) -> None:
    """Replace the stored refusals of `picture_id`. If `refusals` is None, delete its row."""
    connection.execute(delete(fix_attempts).where(fix_attempts.c.picture_id == picture_id))
    if refusals is not None:
        connection.execute(insert(fix_attempts).values(picture_id=picture_id, refusals=json.dumps(refusals)))

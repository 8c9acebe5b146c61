"""Queries on the snapshots that Take back restores."""

import json
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from albumd.db.queries.copies import (
    Copy,
    Correction,
    deserialise_copy,
    deserialise_correction,
    serialise_copy,
    serialise_correction,
)
from albumd.db.queries.decisions import Decision
from albumd.db.schema import snapshots


class PhotoState(NamedTuple):
    """The state of one file before an action."""

    file_id: int
    picture_id: int | None
    copy: Copy | None
    corrections: list[Correction]
    refusals: dict[str, str] | None


class Snapshot(NamedTuple):
    """The files that an action affected, and their decisions before and after it."""

    states_by_file_id: dict[int, PhotoState]
    """Empty once the snapshot has been restored."""
    decisions_before: list[Decision]
    decisions_after: list[Decision]


def get_snapshot(connection: Connection, token: str) -> Snapshot | None:
    """Return the snapshot with `token`, or None if it is unknown or has been pruned."""
    if (row := connection.execute(select(snapshots).filter_by(token=token)).first()) is None:
        return None
    return Snapshot(
        states_by_file_id={values["file"]: _deserialise_state(values) for values in json.loads(row.copies)},
        decisions_before=_deserialise_decisions(row.decisions_before),
        decisions_after=_deserialise_decisions(row.decisions_after or "[]"),
    )


def insert_snapshot(
    connection: Connection, token: str, states: Sequence[PhotoState], decisions: Sequence[Decision]
) -> None:
    """Store `states` and `decisions` from before an action under `token`."""
    states_json = json.dumps(list(map(_serialise_state, states)), default=os.fsdecode)
    row = {"token": token, "created_at": time.time(), "copies": states_json, "decisions_before": json.dumps(decisions)}
    connection.execute(insert(snapshots), row)


def set_decisions_after(connection: Connection, token: str, decisions: Sequence[Decision]) -> None:
    """Store the `decisions` from after the action."""
    connection.execute(update(snapshots).filter_by(token=token).values(decisions_after=json.dumps(decisions)))


def mark_snapshot_restored(connection: Connection, token: str) -> None:
    """Clear the snapshot's file states, so that restoring it again does nothing."""
    connection.execute(update(snapshots).filter_by(token=token).values(copies="[]"))


def prune_snapshots(connection: Connection, retention_seconds: float) -> None:
    """Delete the snapshots that are dated more than `retention_seconds` before or after now."""
    connection.execute(delete(snapshots).where(func.abs(snapshots.c.created_at - time.time()) > retention_seconds))


def _serialise_state(state: PhotoState) -> dict[str, Any]:
    return {
        "file": state.file_id,
        "picture": state.picture_id,
        "copy": state.copy and serialise_copy(state.copy),
        "corrections": list(map(serialise_correction, state.corrections)),
        "refusals": None if state.refusals is None else json.dumps(state.refusals),
    }


def _deserialise_state(values: dict[str, Any]) -> PhotoState:
    return PhotoState(
        file_id=values["file"],
        picture_id=values["picture"],
        copy=values["copy"] and deserialise_copy(values["copy"]),
        corrections=list(map(deserialise_correction, values["corrections"])),
        refusals=json.loads(values["refusals"] or "null"),
    )


def _deserialise_decisions(text: str) -> list[Decision]:
    return [
        Decision(picture_id=picture_id, kind=kind, x=x, y=y, r=r, value=value)
        for picture_id, kind, x, y, r, value in json.loads(text)
    ]

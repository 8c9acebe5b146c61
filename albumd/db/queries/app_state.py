"""Persistent key-value state."""

from sqlalchemy import Connection, insert, select

from albumd.db.schema import app_state


def get_app_state(connection: Connection, name: str) -> str | None:
    """Return the value stored under `name`, or None."""
    value: str | None = connection.scalar(select(app_state.c.value).where(app_state.c.name == name))
    return value


def set_app_state(connection: Connection, name: str, value: str) -> None:
    """Store `value` under `name`, replacing any existing value."""
    connection.execute(insert(app_state).prefix_with("OR REPLACE").values(name=name, value=value))

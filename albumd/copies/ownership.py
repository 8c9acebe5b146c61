"""Journal entries that identify kept copies. They use the content hash, so that the user can move the files.

A new copy of a reimported original can have the same bytes, so the journal lists its path as an exception.
"""

import os
from pathlib import Path
from urllib.parse import quote_from_bytes

from albumd.db.database import Connection
from albumd.db.queries.decisions import Decision, has_decision, record_decisions


def is_kept_copy(connection: Connection, file_hash: str, path: Path) -> bool:
    """Return whether the file at `path` with `file_hash` is a kept copy, which belongs to the user."""
    return has_decision(connection, _build_kept_decision(file_hash)) and not has_decision(
        connection, _build_path_exception(file_hash, path)
    )


def record_kept_copy(connection: Connection, file_hash: str, path: Path) -> None:
    """Record that files with `file_hash`, including the one at `path`, are kept copies."""
    record_decisions(connection, [_build_kept_decision(file_hash)], [_build_path_exception(file_hash, path)])


def retract_kept_copy(connection: Connection, file_hash: str) -> None:
    """Retract the decision that files with `file_hash` are kept copies."""
    record_decisions(connection, to_remove=[_build_kept_decision(file_hash)])


def record_owned_copy(connection: Connection, file_hash: str, path: Path, previous_path: Path | None = None) -> None:
    """Record that albumd owns the file at `path`, if a kept copy has the same `file_hash`."""
    if has_decision(connection, _build_kept_decision(file_hash)):
        outdated_exceptions = [_build_path_exception(file_hash, previous_path)] if previous_path else []
        record_decisions(connection, [_build_path_exception(file_hash, path)], outdated_exceptions)


def _build_kept_decision(file_hash: str) -> Decision:
    return Decision(None, "kept", value=file_hash)


def _build_path_exception(file_hash: str, path: Path) -> Decision:
    return Decision(None, "kept", value=f"{file_hash} except {quote_from_bytes(os.fsencode(path))}")

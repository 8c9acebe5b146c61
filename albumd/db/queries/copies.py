"""Records of copies and their corrections. Only `albumd.copies.lifecycle` modifies them."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, insert, select, update

from albumd.db.queries.photos import build_in_condition, build_path_condition
from albumd.db.schema import copies, copy_corrections
from albumd.filesystem.paths import format_path
from albumd.findings import Box


class CopyState(StrEnum):
    """The lifecycle state of a copy."""

    NONE = "none"
    """The photo has neither a copy nor a row."""
    WRITTEN = "written"
    EDITED = "edited"
    DELETED = "deleted"
    KEPT = "kept"
    """The original was deleted, and the copy is indexed as a photo."""


@dataclass(frozen=True)
class Copy:
    """A row of the `copies` table."""

    path: Path
    original_path: Path | None
    """None after the original was moved away or deleted."""
    picture_hash: str
    """The hash of the picture that the copy was rendered from."""
    original_hash: str | None
    """The content hash of the file that the copy was rendered from."""
    taken_at: str | None
    converted_to: str | None
    hash: str
    """`hash`, `size_bytes` and `mtime_ns` describe the copy's file at its last inspection."""
    size_bytes: int
    mtime_ns: int
    state: CopyState
    written_at: str
    changed_at: float | None = None
    """The Unix time at which the deletion was detected. For an existing detached copy, see `read_deletion_time`."""
    orphaned_at: float | None = None
    """The Unix time at which the original was detected as missing."""
    last_picture_hash: str | None = None
    """The five `last_` fields describe the original at its last inspection, to distinguish it from a reimport."""
    last_content_hash: str | None = None
    last_inode: int | None = None
    last_mtime_ns: int | None = None
    last_ctime_ns: int | None = None
    is_unverified: bool = False
    """The original is not analysed, so only the copy's embedded provenance links the two."""
    is_move_pending: bool = False
    """The original was moved, and the copy has not been moved yet."""
    id: int | None = None


@dataclass(frozen=True)
class Correction:
    """One change in a copy. Faces are identified by position, since reanalysis can change their ids."""

    kind: str
    method: str
    box: Box
    donor_picture_hash: str | None = None
    donor_x: float | None = None
    donor_y: float | None = None
    donor_name: str | None = None
    is_overruled: bool = False
    """A decision rejects the correction, and the copy has not been rewritten yet."""
    run_id: int | None = field(default=None, compare=False)
    """The run that first made the correction. Like `created_at`, it is None if the index is newer than the copy."""
    created_at: str | None = field(default=None, compare=False)


# The order is a stored format.
_CORRECTION_FIELDS = (
    "kind", "method", "box", "donor_picture_hash", "donor_x", "donor_y", "donor_name", "is_overruled", "run_id",
    "created_at",
)  # fmt: skip
IS_ACTIVE_COPY = copies.c.state.in_([CopyState.WRITTEN, CopyState.EDITED])
# Built once: these run for every photo, and building a statement costs more than executing it.
_SELECT_COPIES = select(*copies.c[*(column.name for column in fields(Copy))]).order_by(copies.c.id)
_SELECT_BY_ORIGINAL = _SELECT_COPIES.where(copies.c.original_path == bindparam("path"))
_SELECT_BY_PATH = _SELECT_COPIES.where(copies.c.path == bindparam("path"), IS_ACTIVE_COPY)
_SELECT_CORRECTIONS = select(copy_corrections).filter_by(copy_id=bindparam("copy")).order_by(copy_corrections.c.id)


def serialise_copy(copy: Copy) -> dict[str, Any]:
    """Return `copy` as the JSON object that snapshots store. The keys are a stored format."""
    return {
        "path": os.fsdecode(copy.path),
        "original_path": copy.original_path and os.fsdecode(copy.original_path),
        "picture_hash": copy.picture_hash,
        "original_hash": copy.original_hash,
        "taken_at": copy.taken_at,
        "converted_to": copy.converted_to,
        "hash": copy.hash,
        "size_bytes": copy.size_bytes,
        "mtime_ns": copy.mtime_ns,
        "state": copy.state.value,
        "written_at": copy.written_at,
        "changed_at": copy.changed_at,
        "orphaned_at": copy.orphaned_at,
        "last_picture_hash": copy.last_picture_hash,
        "last_content_hash": copy.last_content_hash,
        "last_inode": copy.last_inode,
        "last_mtime_ns": copy.last_mtime_ns,
        "last_ctime_ns": copy.last_ctime_ns,
        "is_unverified": copy.is_unverified,
        "is_move_pending": copy.is_move_pending,
        "id": copy.id,
    }


def deserialise_copy(values: dict[str, Any]) -> Copy:
    """Build a copy from the output of `serialise_copy`, or from a row of `copies`."""
    values = values | {name: Path(os.fsdecode(values[name])) for name in ("path", "original_path") if values[name]}
    values["state"] = CopyState(values["state"])
    return Copy(**values)


def serialise_correction(correction: Correction) -> list[Any]:
    """Return `correction` as the JSON array that snapshots store."""
    return [list(correction.box) if name == "box" else getattr(correction, name) for name in _CORRECTION_FIELDS]


def deserialise_correction(values: Sequence[Any]) -> Correction:
    """Build a correction from the output of `serialise_correction`. Format 2 lacks the last two values."""
    return _build_correction(dict(zip(_CORRECTION_FIELDS, values, strict=False)))


def _build_correction(values: dict[str, Any]) -> Correction:
    arguments = {name: values[name] for name in _CORRECTION_FIELDS if name in values}
    arguments["box"] = Box(*values["box"])
    return Correction(**arguments)


def find_copies(connection: Connection, *conditions: ColumnElement[bool]) -> list[Copy]:
    """Return the copies that match all `conditions`, ordered by id. For use inside `albumd.db` only."""
    return [deserialise_copy(row._asdict()) for row in connection.execute(_SELECT_COPIES.where(*conditions))]


def get_copy(connection: Connection, copy_id: int | None) -> Copy | None:
    """Return the copy with `copy_id`, or None."""
    return next(iter(find_copies(connection, copies.c.id == copy_id)), None)


def get_copy_by_original(connection: Connection, original_path: Path) -> Copy | None:
    """Return the copy of `original_path`, in any state, or None."""
    row = connection.execute(_SELECT_BY_ORIGINAL, {"path": os.fsencode(original_path)}).first()
    return deserialise_copy(row._asdict()) if row else None


def get_copy_by_path(connection: Connection, path: Path) -> Copy | None:
    """Return the active (written or edited) copy at `path`, or None."""
    row = connection.execute(_SELECT_BY_PATH, {"path": os.fsencode(path)}).first()
    return deserialise_copy(row._asdict()) if row else None


def list_copies_by_hash(connection: Connection, file_hash: str) -> list[Copy]:
    """Return the copies whose content hash is `file_hash`."""
    return find_copies(connection, copies.c.hash == file_hash)


def list_copies_by_picture(connection: Connection, picture_hashes: Collection[str | None]) -> list[Copy]:
    """Return the copies that were rendered from one of `picture_hashes`, or whose original last showed one."""
    is_source = build_in_condition(copies.c.picture_hash, picture_hashes)
    return find_copies(connection, is_source | build_in_condition(copies.c.last_picture_hash, picture_hashes))


def list_move_pending_copies(connection: Connection) -> list[Copy]:
    """Return the copies that have not yet been moved after their originals."""
    return find_copies(connection, copies.c.is_move_pending)


def list_copy_paths(connection: Connection, candidate_paths: Collection[bytes] | None = None) -> set[bytes]:
    """Return the paths of active copies, which are not indexed as photos, optionally only among `candidate_paths`."""
    if candidate_paths is None:
        return set(connection.scalars(select(copies.c.path).where(IS_ACTIVE_COPY)).all())
    return {path for path in candidate_paths if connection.execute(_SELECT_BY_PATH, {"path": path}).first()}


def list_newest_copy_paths(connection: Connection, directory: Path, limit: int) -> list[Path]:
    """Return the paths of the `limit` most recently recorded active copies below `directory`."""
    query = select(copies.c.path).where(IS_ACTIVE_COPY, build_path_condition(copies.c.path, [directory]))
    return [Path(os.fsdecode(path)) for path in connection.scalars(query.order_by(copies.c.id.desc()).limit(limit))]


def is_duplicate_copy_deleted(connection: Connection, picture_hash: str | None, original_path: Path) -> bool:
    """Return whether a file other than `original_path` shows `picture_hash` and has a deleted copy."""
    is_duplicate = (copies.c.last_picture_hash == picture_hash) & (copies.c.original_path != os.fsencode(original_path))
    return bool(connection.scalar(select(exists().where(is_duplicate, copies.c.state == CopyState.DELETED))))


def insert_copy(connection: Connection, copy: Copy, corrections: Iterable[Correction]) -> None:
    """Insert `copy`, superseding the previous copy of its original and any other copy at its path."""
    values = _encode_columns(asdict(copy) | {"id": None})
    has_same_path = copies.c.path == values["path"]
    connection.execute(delete(copies).where(copies.c.original_path == values["original_path"]))
    if copy.state != CopyState.DELETED:
        connection.execute(delete(copies).where(has_same_path, copies.c.original_path.is_(None)))
        connection.execute(update(copies).where(has_same_path).values(state=CopyState.DELETED))
    copy_id = connection.execute(insert(copies), values).lastrowid
    for correction in corrections:
        row = {name: value for name, value in vars(correction).items() if name != "box"} | correction.box._asdict()
        donor_name = correction.donor_name and os.fsencode(correction.donor_name)
        connection.execute(insert(copy_corrections), row | {"copy_id": copy_id, "donor_name": donor_name})


def update_copy(connection: Connection, copy: Copy, **changes: object) -> None:
    """Set the fields in `changes` on the row of `copy`."""
    connection.execute(update(copies).where(copies.c.id == copy.id).values(_encode_columns(changes)))


def delete_copy(connection: Connection, copy: Copy) -> None:
    """Delete the row of `copy` and its corrections."""
    connection.execute(delete(copies).where(copies.c.id == copy.id))


def list_corrections(connection: Connection, copy: Copy) -> list[Correction]:
    """Return the corrections in `copy`, in insertion order."""
    corrections = []
    for row in connection.execute(_SELECT_CORRECTIONS, {"copy": copy.id}):
        box, donor_name = (row.x, row.y, row.w, row.h), row.donor_name and os.fsdecode(row.donor_name)
        corrections.append(_build_correction(row._asdict() | {"box": box, "donor_name": donor_name}))
    return corrections


def set_overruled(connection: Connection, copy: Copy, correction: Correction, is_overruled: bool) -> None:
    """Set `is_overruled` on the correction in `copy` that has the kind and position of `correction`."""
    key = {"copy_id": copy.id, "kind": correction.kind, "x": correction.box.x, "y": correction.box.y}
    connection.execute(update(copy_corrections).filter_by(**key).values(is_overruled=is_overruled))


def _encode_columns(values: dict[str, Any]) -> dict[str, Any]:
    columns = {name: os.fsencode(value) if isinstance(value, Path) else value for name, value in values.items()}
    if "path" in values:
        columns["path_text"] = format_path(values["path"])
    return columns

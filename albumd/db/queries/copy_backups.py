"""Queries that determine whether a copy can be rendered again, or needs a backup."""

from collections.abc import Collection

from sqlalchemy import Connection, exists, func, select

from albumd.db.schema import files, pictures, snapshots


def has_motion(connection: Connection, file_id: int) -> bool:
    """Return whether the file with `file_id` has an embedded or companion video."""
    return bool(connection.exec_driver_sql("SELECT has_motion FROM photos WHERE id = ?", (file_id,)).scalar())


def filter_indexed_pictures(connection: Connection, picture_hashes: Collection[str | None]) -> set[str]:
    """Return the subset of `picture_hashes` that an indexed file shows."""
    return set(connection.scalars(select(pictures.c.hash).join(files).where(pictures.c.hash.in_(picture_hashes))))


def is_in_snapshot(connection: Connection, copy_hash: str) -> bool:
    """Return whether a snapshot references the copy with the content hash `copy_hash`."""
    return bool(connection.scalar(select(exists().where(func.instr(snapshots.c.copies, copy_hash) > 0))))

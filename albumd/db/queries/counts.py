"""Aggregate queries for `albumd status` and for the summary of a scan."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, TableClause, column, func, select, table, text, union

from albumd.db.queries.photo_list import IS_REVIEWED_SQL, SPARE_CANDIDATES_SQL
from albumd.db.queries.photos import build_path_condition
from albumd.db.schema import files, picture_counts

# A RAW or HEIC file and its JPEG count as one photo to review, here and on the review page.
HAS_NO_JPEG_TWIN_SQL = "(jpeg_twin_path IS NULL OR NOT EXISTS (SELECT 1 FROM jpeg_twins WHERE file_id = files.id))"
# A shot counts once, as its best file among those for which the condition `{}` on `other` holds.
IS_BEST_VERSION_SQL = """(NOT files.has_versions OR NOT EXISTS (
    SELECT 1 FROM pictures AS own CROSS JOIN pictures AS version ON version.shot_id = own.shot_id
    CROSS JOIN files AS other ON other.picture_id = version.id
    WHERE own.id = files.picture_id AND other.id != files.id AND {}
        AND (NOT version.is_main_version, other.version_rank, other.id)
            < (NOT own.is_main_version, files.version_rank, files.id)
))"""
_IS_COUNTED_SQL = f"{HAS_NO_JPEG_TWIN_SQL} AND {IS_BEST_VERSION_SQL.format(1)}"
_COUNTED_FILES = "files JOIN picture_counts USING (picture_id)"
COUNT_SOURCES = {
    "photo_count": "files",
    "queued_count": "files WHERE priority IS NOT NULL",
    "failed_count": "files WHERE status = 'failed'",
    "closed_eye_photo_count": f"{_COUNTED_FILES} WHERE closed_count > 0 AND {_IS_COUNTED_SQL}",
    "red_eye_photo_count": f"{_COUNTED_FILES} WHERE red_count > 0 AND {_IS_COUNTED_SQL}",
    "burst_count": "burst_summaries",
    "unculled_burst_count": "burst_summaries WHERE NOT is_culled",
}
_FIX_STATUSES = ("pending", "fixed", "skipped", "dismissed", "failed")


class FileTotal(NamedTuple):
    """The number and the total size of some files."""

    file_count: int
    size_bytes: int


@dataclass(frozen=True)
class LibraryCounts:
    """The totals of the whole index."""

    photo_count: int
    queued_count: int
    """Photos that are queued for their first or a repeated analysis."""
    failed_count: int
    face_count: int
    closed_eye_photo_count: int
    red_eye_photo_count: int
    burst_count: int
    unculled_burst_count: int
    fix_status_counts: dict[str, int]


@dataclass(frozen=True)
class DirectoryCounts:
    """The totals of the photos in some directories."""

    photo_count: int
    unreadable_count: int
    closed_eye_photo_count: int
    red_eye_photo_count: int
    pending_count: int
    burst_count: int
    spare_count: int


def get_library_counts(connection: Connection) -> LibraryCounts:
    """Return the totals of the whole index."""
    execute = connection.exec_driver_sql
    fix_counts = {row[0]: row[1] for row in execute("SELECT fix_status, count(*) FROM fix_states GROUP BY 1")}
    return LibraryCounts(
        **{name: execute(f"SELECT count(*) FROM {source}").scalar_one() for name, source in COUNT_SOURCES.items()},
        face_count=execute(f"SELECT coalesce(sum(face_count), 0) FROM {_COUNTED_FILES}").scalar_one(),
        fix_status_counts={status: fix_counts.get(status, 0) for status in _FIX_STATUSES},
    )


def get_spare_total(connection: Connection, *, is_reviewed_only: bool) -> FileTotal:
    """Return the total of the spare photos, without their companions."""
    # The LIMIT prevents subquery flattening, without which SQLite evaluates the view's unused joins.
    row = connection.exec_driver_sql(
        f"""SELECT count(*) AS file_count, coalesce(sum(size_bytes), 0) AS size_bytes FROM (
            SELECT size_bytes FROM photos WHERE picture_id IN ({SPARE_CANDIDATES_SQL}) AND spare
            AND ({IS_REVIEWED_SQL if is_reviewed_only else 1}) LIMIT -1
        )"""
    ).one()
    return FileTotal(**row._asdict())


def get_last_copy_time(connection: Connection) -> datetime | None:
    """Return when a copy was last written, or None if there is no copy."""
    timestamp = connection.exec_driver_sql("SELECT max(written_at) FROM copies").scalar_one()
    return datetime.fromisoformat(timestamp) if timestamp else None


def get_directory_counts(connection: Connection, roots: Collection[bytes] | None) -> DirectoryCounts:
    """Return the totals of the photos below `roots`, or of all photos if it is None."""

    def build_query(source: TableClause, *aggregates: ColumnElement[int]) -> Select[*tuple[Any, ...]]:
        query = select(*aggregates).select_from(source)
        return query if roots is None else query.where(build_path_condition(source.c.path_bytes, roots))

    column_names = ("picture_id", "path_bytes", "closed_count", "red_count", "fix_status", "burst_id", "spare")
    photos = table("photos", *map(column, column_names))
    # Starting from the few pictures with a finding is several times faster than scanning every photo.
    count_columns = picture_counts.c["closed_count", "red_count"]
    flagged_ids = union(*(select(picture_counts.c.picture_id).where(count > 0) for count in count_columns))
    conditions = (photos.c.closed_count > 0, photos.c.red_count > 0, photos.c.fix_status == "pending")
    finding_query = build_query(photos, *map(func.count().filter, conditions))
    burst_query = build_query(
        photos, func.count(photos.c.burst_id.distinct()), func.count().filter(photos.c.spare == 1)
    )
    file_query = build_query(files, func.count())
    execute = connection.execute
    closed_count, red_count, pending_count = execute(finding_query.where(photos.c.picture_id.in_(flagged_ids))).one()
    burst_count, spare_count = execute(burst_query.where(text(f"picture_id IN ({SPARE_CANDIDATES_SQL})"))).one()
    return DirectoryCounts(
        photo_count=execute(file_query).scalar_one(),
        unreadable_count=execute(file_query.where(files.c.status == "failed")).scalar_one(),
        closed_eye_photo_count=closed_count,
        red_eye_photo_count=red_count,
        pending_count=pending_count,
        burst_count=burst_count,
        spare_count=spare_count,
    )

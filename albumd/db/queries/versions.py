"""The versions of a shot, and the transforms between their coordinates."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection

from albumd.db.queries.bursts import serialise_ids

# A version with at most this fraction of the width is a downscaled copy, such as a messaging app produces.
MAX_DOWNSCALED_WIDTH_RATIO = 0.8


class VersionAlignment(NamedTuple):
    """The transform from a version's pixels to those of the reference version: scale, then translate."""

    scale: float
    x: float
    y: float


class ShotVersion(NamedTuple):
    """One version of a shot, with its size in pixels."""

    picture_id: int
    width: int
    height: int
    alignment: VersionAlignment | None
    """None if the crop could not be estimated."""

    def transform_point(self, other: ShotVersion, x: float, y: float) -> tuple[float, float, float] | None:
        """Return (x, y, scale factor) of the point in `other`, or None if it is outside or an alignment is unknown."""
        if not self.alignment or not other.alignment:
            return None
        source, target = self.alignment, other.alignment
        x, y = (
            (x * source.scale + source.x - target.x) / target.scale,
            (y * source.scale + source.y - target.y) / target.scale,
        )
        return (x, y, source.scale / target.scale) if 0 <= x < other.width and 0 <= y < other.height else None


def get_shot_versions(connection: Connection, picture_id: int) -> dict[int, ShotVersion]:
    """Return all versions of the shot of `picture_id`, including itself, by picture ID."""
    rows = connection.exec_driver_sql(
        """SELECT id, width, height, version_scale, version_x, version_y FROM pictures
        WHERE id = ?1 OR shot_id = (SELECT shot_id FROM pictures WHERE id = ?1)""",
        (picture_id,),
    )
    return {
        picture_id: ShotVersion(
            picture_id=picture_id,
            width=width,
            height=height,
            alignment=VersionAlignment(scale=scale, x=x, y=y) if scale else None,
        )
        for picture_id, width, height, scale, x, y in rows.all()
    }


def store_versions(
    connection: Connection, alignments: Mapping[int, VersionAlignment | None], reference_id: int
) -> None:
    """Store one shot's `alignments`, keyed by picture ID, best first. Files are ranked within each directory."""
    picture_ids = list(alignments)
    connection.exec_driver_sql(
        """UPDATE pictures SET is_main_version = id = ?, is_reference_version = id = ?,
            version_scale = ?, version_x = ?, version_y = ?
        WHERE id = ?""",
        [
            (picture_ids[0], reference_id, *(alignment or (None,) * 3), picture_id)
            for picture_id, alignment in alignments.items()
        ],
    )
    ranks = connection.exec_driver_sql(
        """SELECT dense_rank() OVER (PARTITION BY directory_id ORDER BY version.key), files.id
        FROM json_each(?) AS version CROSS JOIN files ON picture_id = version.value""",
        (serialise_ids(picture_ids),),
    )
    connection.exec_driver_sql("UPDATE files SET version_rank = ? WHERE id = ?", [tuple(row) for row in ranks.all()])

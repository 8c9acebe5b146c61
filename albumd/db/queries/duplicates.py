"""Queries for the files that may be redundant within their shot."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection

from albumd.db.queries.files import IndexedStat

# Only a shot with a repeated or downscaled picture can have a redundant file, so a plain RAW and JPEG pair is not read.
_CANDIDATE_SHOTS_SQL = """SELECT shot_id FROM files AS own CROSS JOIN pictures ON pictures.id = own.picture_id
    WHERE has_versions AND (
        NOT is_main_version AND NOT is_reference_version AND own.jpeg_twin_path IS NULL
        OR EXISTS (SELECT 1 FROM files WHERE picture_id = own.picture_id AND id != own.id)
    )"""
# Sidecars and videos have no stored hash, so they are compared by size.
_PROPERTIES_SQL = """SELECT json_group_array(value) FROM (
    SELECT key || ':' || value AS value FROM json_each(json_object(
        'camera', camera, 'motion', nullif(has_video, 0), 'dated', nullif(date_source != 'file_name', 0),
        'sidecar_date', sidecar_taken_at, 'rating', rating, 'label', colour_label, 'caption', caption,
        'latitude', round(latitude, 4), 'longitude', round(longitude, 4), 'software', software
    )) WHERE value IS NOT NULL
    UNION ALL SELECT 'keyword:' || keyword FROM file_keywords WHERE file_id = files.id
    UNION ALL SELECT 'person:' || name FROM face_names WHERE file_id = files.id
    UNION ALL SELECT kind || ':' || size FROM companions WHERE file_id = files.id AND kind != 'json'
    UNION ALL SELECT 'edited_copy:' || files.id WHERE copies.state = 'edited'
)"""


class ShotFile(NamedTuple):
    """An online, fully indexed file of a shot that has several."""

    id: int
    shot_id: int
    picture_id: int
    stat: IndexedStat
    width: int
    height: int
    scene_signature: bytes
    texture_signature: bytes
    is_main_version: bool
    is_rejected: bool
    has_copy: bool
    properties: frozenset[str]
    """What the file has besides its pixels: tags, sidecars, a video, and a copy that the user edited."""


def iter_candidate_shots(connection: Connection) -> Iterator[list[ShotFile]]:
    """Yield the files of each shot that may have a redundant one."""
    rows = connection.exec_driver_sql(
        f"""SELECT files.id, shot_id, files.picture_id, files.path_bytes, files.size, files.mtime_ns, width,
            height, scene AS scene_signature, texture AS texture_signature, is_main_version,
            choice IS 'reject' AS is_rejected, copies.state IS 'written' AS has_copy, ({_PROPERTIES_SQL}) AS properties
        FROM pictures CROSS JOIN files ON files.picture_id = pictures.id
        CROSS JOIN directories ON directories.id = directory_id CROSS JOIN contents ON contents.id = content_id
        CROSS JOIN catalogue_entries ON file_id = files.id LEFT JOIN copies ON original_path = files.path_bytes
        WHERE shot_id IN ({_CANDIDATE_SHOTS_SQL}) AND offline_reason IS NULL AND length(texture)
            AND catalogue_request_count IS NULL AND tag_request_count IS NULL
        ORDER BY shot_id"""
    )
    shot_files = (
        ShotFile(
            stat=IndexedStat(path=row.pop("path_bytes"), size_bytes=row.pop("size"), mtime_ns=row.pop("mtime_ns")),
            properties=frozenset(json.loads(row.pop("properties"))),
            **row,
        )
        for row in map(dict, rows.mappings())
    )
    return (list(group) for _, group in groupby(shot_files, key=lambda file: file.shot_id))

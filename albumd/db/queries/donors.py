"""Queries for the pictures that may contain a donor, and for corrections whose donor has a different name.

Each search scans a bounded index range, so its cost is independent of the library's size.
"""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, text

# People typically wear the same clothing for this long.
EVENT_WINDOW_HOURS = 6
MAX_ROWS_PER_DIRECTION = 100

_OVERRULE_MISNAMED_STATEMENT = text(
    """UPDATE copy_corrections AS correction SET is_overruled = 1
    WHERE id IN (
        SELECT id FROM copy_corrections WHERE donor_picture_hash IN (SELECT hash FROM pictures WHERE id IN :pictures)
        UNION SELECT copy_corrections.id FROM files CROSS JOIN copies ON original_path = path_bytes
            CROSS JOIN copy_corrections ON copy_id = copies.id WHERE picture_id IN :pictures
    ) AND (
        SELECT min(name) FROM copies JOIN files ON path_bytes = original_path
            JOIN detected_faces AS face USING (picture_id) JOIN face_names ON face_id = face.id
        WHERE copies.id = correction.copy_id
            AND abs(2 * (face.x - correction.x) + face.w - correction.w)
                + abs(2 * (face.y - correction.y) + face.h - correction.h) < correction.w / 2
    ) COLLATE NOCASE != (
        SELECT min(name) FROM pictures JOIN detected_faces AS face ON picture_id = pictures.id
            JOIN face_names ON face_id = face.id
        WHERE pictures.hash = donor_picture_hash AND donor_x BETWEEN face.x + face.w / 8 AND face.x + face.w * 7 / 8
            AND donor_y BETWEEN face.y AND face.y + face.h
    )"""
).bindparams(bindparam("pictures", expanding=True))


def build_pictures_by_time_sql(taken_at: str) -> str:
    """Return SQL for the picture IDs within `EVENT_WINDOW_HOURS` of the SQL expression `taken_at`."""
    start, end = (
        f"strftime('%Y-%m-%dT%H:%M:%S', substr({taken_at}, 1, 19), '{sign}{EVENT_WINDOW_HOURS} hours')" for sign in "-+"
    )
    return _build_bidirectional_sql("picture_id FROM files WHERE", "taken_at", start, taken_at, end)


def build_pictures_by_name_sql(name: str, file_id: str) -> str:
    """Return SQL for the picture IDs tagged `name` that are nearest to `file_id`. Both are SQL expressions.

    File IDs approximate capture order, because files that are indexed together were mostly taken together.
    """
    selection = f"picture_id FROM face_names CROSS JOIN files ON files.id = file_id WHERE name = {name} AND"
    return _build_bidirectional_sql(selection, "file_id", "0", file_id, str(2**62))


def _build_bidirectional_sql(selection: str, column: str, start: str, middle: str, end: str) -> str:
    return " UNION ".join(
        f"SELECT * FROM (SELECT {selection} {column} BETWEEN {low} AND {high} "
        f"ORDER BY {column} {order} LIMIT {MAX_ROWS_PER_DIRECTION})"
        for low, high, order in ((start, middle, "DESC"), (middle, end, "ASC"))
    )


_BY_TIME_QUERY = text(build_pictures_by_time_sql(":taken_at"))
_BY_NAME_QUERY = text(build_pictures_by_name_sql(":name", "(SELECT min(id) FROM files WHERE picture_id = :picture)"))


def find_donor_pictures(connection: Connection, picture_id: int, taken_at: str | None, name: str | None) -> set[int]:
    """Return the IDs of the pictures in the event around `taken_at`, and of those tagged `name` near `picture_id`."""
    picture_ids: set[int] = set()
    if taken_at:
        picture_ids.update(connection.scalars(_BY_TIME_QUERY, {"taken_at": taken_at}))
    if name:
        picture_ids.update(connection.scalars(_BY_NAME_QUERY, {"name": name, "picture": picture_id}))
    return set(filter(None, picture_ids))


def overrule_misnamed_donors(connection: Connection, picture_ids: Collection[int]) -> None:
    """Overrule each correction of or from `picture_ids` whose target and donor faces have different names."""
    if picture_ids:
        connection.execute(_OVERRULE_MISNAMED_STATEMENT, {"pictures": list(picture_ids)})

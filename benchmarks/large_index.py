"""Synthetic index of a family library, without photo files, for timing queries."""

import json
import os
import random
from collections import defaultdict
from collections.abc import Generator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from albumd.config import AppPaths
from albumd.db.queries.catalogue import list_catalogue_requests
from albumd.db.serialisation import compute_content_hash, format_timestamp
from albumd.grouping.events import refresh_events
from albumd.imaging.catalogue.tags import CatalogueTags
from albumd.indexer.catalogue import store_entries
from albumd.library.session import Library
from albumd.vision.version import compute_analysis_version

ANALYSIS_VERSION = compute_analysis_version("network")

PHOTO_COUNT = 100_000
YEAR_COUNT = 20
PHOTOS_PER_DIRECTORY = 200
# The mean is 3.
FACES_PER_PHOTO = (0, 1, 1, 2, 2, 3, 4, 5, 6, 6)
CLOSED_FRACTION, HIDDEN_FRACTION = 0.04, 0.06
RED_EYE_FRACTION, FAILED_FRACTION, BURST_FRAME_FRACTION = 0.02, 0.002, 0.2
FIXED_FRACTION = 0.3
KEYWORDS = ("beach", "birthday", "dog", "garden", "school", "snow")
# Face rows have a realistic size, because row size determines how many pages a query reads.
LANDMARKS_BLOB, APPEARANCE_BLOB = bytes(72), bytes(128)

TABLE_INSERT_ORDER = [
    "watch_roots", "directories", "pictures", "contents", "files", "detected_faces", "detected_pupils", "copies",
    "copy_corrections",
]  # fmt: skip
INSERT_BURST_FACES_SQL = """
    INSERT INTO burst_faces (face_id, picture_id, person_id, is_recognised, is_main)
    SELECT face.id, picture_id, min(face.id) OVER (PARTITION BY burst_id, x), 1, 1
    FROM detected_faces AS face JOIN pictures ON pictures.id = picture_id WHERE burst_id IS NOT NULL"""

RowsByTable = dict[str, list[dict[str, object]]]


@contextmanager
def create_large_library(photo_count: int = PHOTO_COUNT) -> Generator[Library]:
    """Open a library of `photo_count` synthetic photos in a temporary home directory.

    The watch root is `photos` in that directory. It has one subdirectory per year, with one per outing below it.
    """
    with TemporaryDirectory() as directory, Library.open(AppPaths.from_directory(Path(directory).resolve())) as library:
        populate_index(library, photo_count)
        yield library


def populate_index(library: Library, photo_count: int) -> None:
    """Insert rows for `photo_count` synthetic photos into the empty index of `library`."""
    root, rng = library.app_paths.data_directory / "photos", random.Random(0)
    rows: RowsByTable = defaultdict(list)
    rows["watch_roots"] = [{"path_bytes": os.fsencode(root), "is_persistent": True, "scanned_at": format_timestamp()}]
    for photo_id in range(1, photo_count + 1):
        taken_at = datetime(2005, 1, 1) + timedelta(days=365 * YEAR_COUNT * photo_id / photo_count)
        if photo_id % PHOTOS_PER_DIRECTORY == 1:
            directory = root / f"{taken_at:%Y}" / f"{taken_at:%m-%d} outing {photo_id}"
            existing_paths = {row["path_bytes"] for row in rows["directories"]}
            for path_bytes in map(os.fsencode, (root, directory.parent, directory)):
                if path_bytes not in existing_paths:
                    rows["directories"].append({"id": len(rows["directories"]) + 1, "path_bytes": path_bytes})
        path = f"{directory}{os.sep}IMG_{photo_id:06}.jpg"
        _add_photo(rows, rng, photo_id, path, taken_at.isoformat(timespec="seconds"))
    with library.db.begin_write() as connection:
        for table in sorted(rows, key=TABLE_INSERT_ORDER.index):
            columns = list(rows[table][0])
            sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(':' + name for name in columns)})"
            connection.exec_driver_sql(sql, rows[table])
        connection.exec_driver_sql("UPDATE pictures SET analysed_at = analysed_at")  # A trigger counts the faces.
        connection.exec_driver_sql(INSERT_BURST_FACES_SQL)
        connection.exec_driver_sql("UPDATE files SET tag_request_count = NULL")
        requests = list_catalogue_requests(connection, None, photo_count)
        store_entries(connection, [(request, request.catalogue_tags) for request in requests])
        connection.exec_driver_sql("UPDATE files SET catalogue_request_count = NULL")
    refresh_events(library.db)


def _make_catalogue_tags(photo_id: int) -> CatalogueTags:
    return {
        "keywords": [KEYWORDS[photo_id % len(KEYWORDS)]],
        "caption": f"A day with the family, number {photo_id % 1000}",
        "city": f"Town {photo_id // PHOTOS_PER_DIRECTORY % 50}",
        "rating": 4 if photo_id % 37 == 0 else 0,
    }


def _add_photo(rows: RowsByTable, rng: random.Random, photo_id: int, path: str, taken_at: str) -> None:
    file = {"id": photo_id, "directory_id": len(rows["directories"]), "path": path, "path_bytes": os.fsencode(path)}
    file |= {"size": 4_000_000, "mtime_ns": photo_id, "ctime_ns": photo_id, "is_backlog": True}
    if rng.random() < FAILED_FRACTION:
        rows["files"].append(file | {"status": "failed", "error": "Cut short", "content_id": None, "picture_id": None})
        return
    rows["files"].append(file | {"status": "ok", "error": None, "content_id": photo_id, "picture_id": photo_id})
    burst_id = None
    if rows["pictures"] and rng.random() < BURST_FRAME_FRACTION:
        previous_row = rows["pictures"][-1]
        burst_id = previous_row["burst_id"] = previous_row["burst_id"] or previous_row["id"]
    digest = compute_content_hash(path.encode())
    rows["pictures"].append(
        {"id": photo_id, "hash": digest, "width": 4000, "height": 3000, "burst_id": burst_id, "scene": b""}
        | {"texture": b"\0", "shot_id": photo_id, "sharpness": rng.random() ** 0.3, "exposure": rng.random() ** 0.25}
        | {"analysis_version": ANALYSIS_VERSION, "analysed_at": f"{taken_at}+00:00"}
    )
    rows["contents"].append(
        {"id": photo_id, "hash": digest, "picture_id": photo_id, "taken_at": taken_at}
        | {"catalogue_tags": json.dumps(_make_catalogue_tags(photo_id))}
    )
    blink_count = sum(_add_face(rows, rng, photo_id, index) for index in range(rng.choice(FACES_PER_PHOTO)))
    has_red_eye = rng.random() < RED_EYE_FRACTION
    if has_red_eye:
        rows["detected_pupils"].append(
            {"picture_id": photo_id, "x": 200, "y": 1100, "r": 8, "score": 1, "source": "search"}
        )
    if (has_red_eye or blink_count) and rng.random() < FIXED_FRACTION:
        _add_copy(rows, path, digest, "pupil" if has_red_eye else rng.choice(("donor", "pca")))


def _add_face(rows: RowsByTable, rng: random.Random, picture_id: int, face_index: int) -> bool:
    """Append a face row, and return whether its eyes are closed."""
    score = 1 - rng.random() ** 3 / 2 if rng.random() < CLOSED_FRACTION else rng.random() ** 20 / 2
    reason = "hidden" if rng.random() < HIDDEN_FRACTION else None
    sharpness = rng.random() ** 0.3
    rows["detected_faces"].append(
        {"picture_id": picture_id, "x": 100 + 600 * face_index, "y": 1000, "w": 400, "h": 400, "reason": reason}
        | {"closed_score": score, "left_closed_score": score, "right_closed_score": score, "red_score": 0.01}
        | {"sharpness": sharpness, "exposure": 0.9, "clarity": 0.9 * sharpness, "yaw": 1.5, "pitch": 1.5, "roll": 1.5}
        | {"landmarks": LANDMARKS_BLOB, "appearance": APPEARANCE_BLOB}
    )
    return score >= 0.5 and not reason


def _add_copy(rows: RowsByTable, original_path: str, digest: str, method: str) -> None:
    path, copy_id = original_path.replace(".jpg", ".fixed.jpg"), len(rows["copies"]) + 1
    rows["copies"].append(
        {"id": copy_id, "path": os.fsencode(path), "path_text": path, "original_path": os.fsencode(original_path)}
        | {"picture_hash": digest, "hash": digest, "size_bytes": 4_000_000, "mtime_ns": 0, "state": "written"}
        | {"written_at": format_timestamp(), "is_move_pending": False}
    )
    kind = "red_eye" if method == "pupil" else "closed_eyes"
    box = {"x": 100, "y": 1000, "w": 400, "h": 400}
    rows["copy_corrections"].append({"copy_id": copy_id, "kind": kind, "method": method} | box)

"""A library written by albumd 0.1.0 opens without loss."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from albumd.config import AppPaths, Settings
from albumd.diagnostics.rebuild import rebuild_index
from albumd.library import actions, choices
from tests.support.stored_index import load_index

FIXTURE = Path(__file__).parents[1] / "data/format1"
EXPECTED_FIX_STATUSES = {
    **dict.fromkeys(
        ["fixed.jpg", "clicked.jpg", "rejected.jpg", "edited.jpg", "reviewed.jpg", "borrowed.jpg"], "fixed"
    ),
    **dict.fromkeys(["undone.jpg", "deleted.jpg", "phone.heic"], "dismissed"),
    **dict.fromkeys(["marked.jpg", "broken.jpg", "view.jpg", "kept.fixed.jpg"], "none"),
}
ID_QUERIES = (
    "SELECT id, path, fix_status, fixed_path FROM photos",
    "SELECT id, photo_id, mark FROM faces",
    "SELECT id, photo_id FROM red_eyes WHERE source = 'click'",
    "SELECT photo_id, kind, method, face_id, donor_photo_id FROM corrections",
)


@pytest.fixture
def library(copy_library):
    """The fixture, as if it had been created in this test's directory."""
    shutil.copytree(FIXTURE / "photos", copy_library.photo_directory, dirs_exist_ok=True)
    load_index(copy_library, "format1")
    return copy_library


def query_all(library, reviews_table="reviews"):
    queries = (*ID_QUERIES, f"SELECT picture_id, reviewed_at FROM {reviews_table}")
    return [library.fetch_rows(f"{query} ORDER BY 1, 2") for query in queries]


def get_fix_statuses(library):
    return {name: library.get_fix_state(name)[0] for name in library.get_statuses()}


def get_marks(library):
    return {
        Path(row["path"]).name: row["mark"] for row in library.fetch_rows("SELECT * FROM faces WHERE mark IS NOT NULL")
    }


def test_upgrade_and_reanalysis_preserve_ids_decisions_and_copies(library):
    expected_rows = query_all(library, reviews_table="reviewed")
    expected_files = {path: path.read_bytes() for path in library.photo_directory.iterdir()}
    assert all(expected_rows)
    library.open_library().close()
    assert query_all(library) == expected_rows
    assert library.scan_photos().analysed_count == len(EXPECTED_FIX_STATUSES) - 1
    assert not library.fix_pending_photos().outcomes
    assert (query_all(library), get_fix_statuses(library)) == (expected_rows, EXPECTED_FIX_STATUSES)
    assert {path: path.read_bytes() for path in library.photo_directory.iterdir()} == expected_files
    assert library.get_photo_row("rejected.jpg")["red_count"] == 1
    assert library.fetch_rows("SELECT * FROM dismissed_failures") == [
        {"file_id": library.get_photo_row("broken.jpg")["id"]}
    ]


def test_rewritten_copy_preserves_eyes_from_deleted_donor(library):
    copy_path = library.photo_directory / "borrowed.fixed.jpg"
    expected_eyes = np.asarray(Image.open(copy_path), int)[170:240, 150:320]
    library.scan_photos()
    pupil = library.fetch_rows("SELECT id FROM red_eyes WHERE path LIKE '%borrowed.jpg'")[0]
    library.call_with_library(actions.reject_red_eye, pupil["id"])
    assert library.list_correction_methods("borrowed.jpg") == ["donor", "pupil"]
    assert np.abs(np.asarray(Image.open(copy_path), int)[170:240, 150:320] - expected_eyes).mean() < 0.5


def test_heic_retagged_before_reanalysis_preserves_decisions(library):
    with closing(sqlite3.connect(library.home_directory / "albumd.db")) as connection, connection:
        connection.execute(
            "UPDATE pictures SET hash = 'other pixels' WHERE id = ?",
            (library.get_photo_row("phone.heic")["picture_id"],),
        )
    with (library.photo_directory / "phone.heic").open("ab") as file:
        file.write(b"\0\0\0\x08free")
    library.scan_photos()
    assert (get_marks(library)["phone.heic"], library.get_fix_state("phone.heic")[0]) == ("unknown", "dismissed")


def test_rebuild_recovers_decisions_from_truncated_index(library):
    index_path = library.home_directory / "albumd.db"
    with closing(sqlite3.connect(index_path)) as connection:
        connection.executescript("CREATE TABLE last AS SELECT zeroblob(9000)")
    os.truncate(index_path, index_path.stat().st_size - 4096)
    rebuild_index(AppPaths.from_directory(library.home_directory), Settings())
    library.scan_photos()
    assert get_marks(library) == {"marked.jpg": "open", "phone.heic": "unknown"}
    # The editor removed the provenance XMP of edited.fixed.jpg, so a new index lists it as an unrelated photo.
    expected_statuses = EXPECTED_FIX_STATUSES | {"edited.fixed.jpg": "none"}
    # The fixture's portraits are retakes of each other, so bulk fixes skip edited.jpg until it is picked.
    assert get_fix_statuses(library) == expected_statuses | {"edited.jpg": "skipped"}
    library.call_with_library(choices.set_choice, [library.photo_directory / "edited.jpg"], "pick")
    assert get_fix_statuses(library) == expected_statuses | {"edited.jpg": "pending"}

"""A library written by albumd 0.2.0 opens without loss. Results are checked through the documented views."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from albumd.library.snapshots import restore_snapshot
from tests.support.harness import TestLibrary
from tests.support.stored_index import DATA_DIRECTORY, load_index, relocate_paths

FIXTURE = DATA_DIRECTORY / "format2"
EXPECTED_FIX_STATUSES = {
    **dict.fromkeys(["trip/fixed.jpg", "clicked.jpg", "not_red.jpg", "edited.jpg"], "fixed"),
    **dict.fromkeys(["borrowed.jpg", "chosen.jpg", "invented.jpg", "trip/live.jpg", "best_take.jpg"], "fixed"),
    **dict.fromkeys(["undone.jpg", "deleted.jpg"], "dismissed"),
    **dict.fromkeys(["declined.jpg", "refused.jpg"], "skipped"),
    "accepted.jpg": "pending",
}
# Each omits ids, which a rebuild reassigns.
DECISION_QUERIES = (
    "SELECT path, status, taken_at, has_motion, choice FROM photos",
    "SELECT path, mark, person FROM faces WHERE mark IS NOT NULL OR person IS NOT NULL",
    "SELECT path, source = 'click' FROM red_eyes WHERE path NOT LIKE '%.fixed.jpg'",
    "SELECT best_path, shot_count FROM bursts WHERE culled",
    "SELECT path, fixed_path, kind, method FROM corrections WHERE path NOT LIKE '%/edited.jpg'",
)
ID_QUERIES = (
    "SELECT id, path, picture_id, fix_status, fixed_path FROM photos",
    "SELECT id, photo_id FROM faces",
    "SELECT id, photo_id FROM red_eyes WHERE source = 'click'",
    "SELECT photo_id, kind, method, face_id, donor_photo_id FROM corrections",
)


@pytest.fixture
def library(tmp_path):
    """The fixture, with its paths, inodes and timestamps as if it had been created in `tmp_path`."""
    library = TestLibrary(tmp_path)
    for name in ("photos", "album", "home"):
        shutil.copytree(FIXTURE / name, library.root_directory / name, dirs_exist_ok=True)
    journal_path, manifest_path = (
        library.home_directory / "decisions.jsonl",
        library.root_directory / "album/.albumd-album",
    )
    for path in (journal_path, manifest_path):
        path.write_text(relocate_paths(path.read_text(), FIXTURE.name, library.root_directory))
    for name, mtime_ns in json.loads((FIXTURE / "mtimes.json").read_text()).items():
        os.utime(library.root_directory / name, ns=(mtime_ns, mtime_ns))
    load_index(library, FIXTURE.name)
    # These statements use the schema of migration 0011, before any command has upgraded it.
    with closing(sqlite3.connect(library.home_directory / "albumd.db")) as connection, connection:
        [(old_key,)] = connection.execute("SELECT value FROM decisions WHERE kind = 'put_aside'")
        new_key = f"{old_key.rpartition(' ')[0]} {(library.photo_directory / 'broken.jpg').stat().st_ino}"
        journal_path.write_text(journal_path.read_text().replace(old_key, new_key))
        connection.execute("UPDATE decisions SET value = ? WHERE value = ?", (new_key, old_key))
        connection.execute("UPDATE notes SET value = ? WHERE name = 'journal_size'", (journal_path.stat().st_size,))
    return library


def query_all(library, queries):
    return [library.fetch_rows(f"{query} ORDER BY 1, 2") for query in queries]


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_fix_statuses(library):
    rows = library.fetch_rows("SELECT path, fix_status FROM photos WHERE fix_status != 'none'")
    return {os.path.relpath(row["path"], library.photo_directory): row["fix_status"] for row in rows}


def get_donor_names(library, name):
    rows = library.fetch_rows(
        "SELECT donor.path FROM corrections JOIN photos AS donor ON donor.id = donor_photo_id WHERE photo_id = ?",
        library.get_photo_row(name)["id"],
    )
    return [os.path.relpath(row["path"], library.photo_directory) for row in rows]


def assert_chosen_donors_are_reused(library):
    """Without the stored choices, chosen.jpg would use chosen_neighbour.jpg, and best_take.jpg would have no copy."""
    photos = [library.photo_directory / "chosen.jpg", library.photo_directory / "best_take.jpg"]
    library.run_command("undo", *photos)
    library.run_command("fix", *photos, "--best-take")
    assert get_donor_names(library, "chosen.jpg") == ["chosen_donor.jpg"]
    assert get_donor_names(library, "best_take.jpg") == ["best_take_donor.jpg"]


def test_upgrade_preserves_ids_decisions_and_files(library):
    expected_rows = query_all(library, DECISION_QUERIES + ID_QUERIES)
    assert all(expected_rows)
    library.run_command("scan")
    assert query_all(library, DECISION_QUERIES + ID_QUERIES) == expected_rows
    assert get_fix_statuses(library) == EXPECTED_FIX_STATUSES
    assert read_files(library.photo_directory) == read_files(FIXTURE / "photos")
    assert "You accepted it" in library.get_photo_row("accepted.jpg")["fix_note"]
    assert "eyelid" in library.get_photo_row("refused.jpg")["fix_note"]

    # The accepted plan's id depends on the photo's path, so relocation sends accepted.jpg back to review.
    library.run_command("fix", "--pending")
    assert get_fix_statuses(library) == EXPECTED_FIX_STATUSES
    assert read_files(library.photo_directory) == read_files(FIXTURE / "photos")
    assert_chosen_donors_are_reused(library)


def test_upgrade_rescores_eyes_without_detecting_faces_again(library):
    box_query, score_query = "SELECT id, x, y, w, h FROM faces ORDER BY id", "SELECT blink_score FROM faces"
    expected_boxes = library.fetch_rows(box_query)
    library.open_library().close()
    assert all(row["blink_score"] is None for row in library.fetch_rows(score_query))
    assert library.get_photo_row("borrowed.jpg")["blink_count"] == 1
    library.run_command("scan")
    assert all(row["blink_score"] is not None for row in library.fetch_rows(score_query))
    assert library.fetch_rows(box_query) == expected_boxes


def test_upgrade_preserves_user_view_on_photos(library):
    with closing(sqlite3.connect(library.home_directory / "albumd.db")) as connection:
        connection.execute('CREATE VIEW "my blinks" AS SELECT id, path, backlog FROM photos WHERE closed_count > 0')
    query = 'SELECT * FROM "my blinks" ORDER BY id'
    expected_rows = library.fetch_rows(query)
    assert expected_rows
    library.open_library().close()
    assert library.fetch_rows("SELECT version_num >= '0013' AS is_upgraded FROM alembic_version") == [
        {"is_upgraded": 1}
    ]
    assert library.fetch_rows(query) == expected_rows


def test_snapshot_from_before_upgrade_restores_undone_copy(library):
    [snapshot] = library.fetch_rows("SELECT token FROM snapshots")
    [backup_path] = (FIXTURE / "home/replaced").rglob("undone.fixed.jpg")
    with library.open_library() as session:
        restore_snapshot(session, snapshot["token"])
    assert (library.photo_directory / "undone.fixed.jpg").read_bytes() == backup_path.read_bytes()
    assert library.get_photo_row("undone.jpg")["fix_status"] == "fixed"


def test_rebuild_from_journal_preserves_decisions_and_files(library):
    expected_rows = query_all(library, DECISION_QUERIES)
    (library.home_directory / "albumd.db").write_bytes(b"not a database" * 1000)
    library.run_command("doctor", "--rebuild")
    library.run_command("scan")
    # The editor removed the provenance XMP of edited.fixed.jpg, so a new index lists it as an unrelated photo.
    actual_rows = query_all(library, DECISION_QUERIES)
    actual_rows[0] = [row for row in actual_rows[0] if not row["path"].endswith("/edited.fixed.jpg")]
    assert actual_rows == expected_rows

    library.run_command("fix", "--pending", "--invent")
    assert get_fix_statuses(library) == EXPECTED_FIX_STATUSES | {"accepted.jpg": "fixed", "edited.jpg": "skipped"}
    (library.photo_directory / "accepted.fixed.jpg").unlink()
    assert read_files(library.photo_directory) == read_files(FIXTURE / "photos")
    assert_chosen_donors_are_reused(library)


def test_exported_album_is_updated_in_place(library):
    album, expected_files = library.root_directory / "album", read_files(FIXTURE / "album/trip")
    library.run_command("reject", library.photo_directory / "trip/fixed.jpg")
    library.run_command("export", "album", album, library.photo_directory / "trip")
    del expected_files["fixed.jpg"]
    assert read_files(album / "trip") == expected_files
    assert {path.name for path in album.iterdir()} == {".albumd-album", "trip"}


def test_exported_xmp_is_recognised_and_removed(library):
    library.run_command("export", "xmp", "--stars")
    assert read_files(library.photo_directory) == read_files(FIXTURE / "photos")
    library.run_command("export", "xmp", "--remove")
    [user_sidecar_path] = library.photo_directory.rglob("*.xmp")
    assert user_sidecar_path == library.photo_directory / "trip/fixed.jpg.xmp"
    content = user_sidecar_path.read_text()
    assert "Sitter 006" in content and "Red eyes" not in content

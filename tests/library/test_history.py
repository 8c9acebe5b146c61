import json

import pytest

from albumd.library import actions
from albumd.library.history import INTERRUPTED_NOTE, record_run
from tests.support.copy_library import make_red_eye_file


def list_runs(library):
    return library.fetch_rows("SELECT * FROM runs ORDER BY id")


def test_scan_and_fix_are_recorded_with_their_counts(copy_library):
    photo = copy_library.add_photo("a.jpg", make_red_eye_file())
    copy_library.add_photo("b.jpg", make_red_eye_file(1))
    copy_library.add_photo("broken.jpg", b"")
    copy_library.scan_photos()
    (copy_library.photo_directory / "b.fixed.jpg").mkdir()
    copy_library.fix_pending_photos()

    scan, fix = list_runs(copy_library)
    assert (scan["kind"], scan["failed_count"], scan["note"]) == ("scan", 1, "3 photos analysed.")
    assert (fix["kind"], fix["is_scheduled"]) == ("fix", 0)
    assert (fix["fixed_count"], fix["skipped_count"], fix["failed_count"]) == (1, 1, 0)
    for correction in copy_library.fetch_rows("SELECT * FROM corrections"):
        assert correction["run_id"] == fix["id"]
        assert fix["started_at"] <= correction["created_at"] <= fix["finished_at"]

    assert [run["id"] for run in json.loads(copy_library.run_command("history", "--json").stdout)] == [2, 1]
    assert f"fixed    {photo}" in copy_library.run_command("history", fix["id"]).stdout


def test_rewritten_copy_keeps_the_run_of_its_earlier_corrections(copy_library):
    photo, _ = copy_library.add_fixed_photo()
    expected = copy_library.fetch_rows("SELECT run_id, created_at FROM corrections")
    photo.write_bytes(make_red_eye_file(artist="New tag"))
    assert copy_library.fix_photo(photo).status == "fixed"
    assert copy_library.fetch_rows("SELECT run_id, created_at FROM corrections") == expected


def test_scheduled_fix_without_work_is_recorded_but_a_decision_is_not(copy_library):
    copy_library.add_photo("a.jpg")
    copy_library.scan_photos()
    [face] = copy_library.fetch_rows("SELECT id FROM faces")
    copy_library.call_with_library(actions.mark_face, face["id"], "open")
    copy_library.fix_pending_photos(is_scheduled=True)
    assert [(run["kind"], run["is_scheduled"]) for run in list_runs(copy_library)] == [("scan", 0), ("fix", 1)]


def test_interrupted_run_is_finished_with_a_note(copy_library):
    with copy_library.open_library() as library, pytest.raises(KeyboardInterrupt), record_run(library, "scan"):
        raise KeyboardInterrupt
    [run] = list_runs(copy_library)
    assert run["finished_at"] and run["note"] == INTERRUPTED_NOTE


def test_expired_run_is_deleted_only_if_it_has_no_outcome(copy_library):
    copy_library.add_fixed_photo()
    with copy_library.open_library() as library, library.db.begin_write() as connection:
        connection.exec_driver_sql("UPDATE run_log SET started_at = '2020-01-01T00:00:00+00:00'")
    copy_library.scan_photos()
    assert [(run["id"], run["kind"]) for run in list_runs(copy_library)] == [(2, "fix"), (3, "scan")]

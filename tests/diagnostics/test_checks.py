import shutil
import sqlite3

import pytest

from albumd.config import AppPaths, Settings
from albumd.diagnostics.directories import check_output_directory, check_watch_limit, check_watch_roots
from albumd.diagnostics.index import check_data_directory
from albumd.diagnostics.models import check_models
from albumd.diagnostics.rebuild import rebuild_index
from albumd.diagnostics.runner import run_checks
from albumd.errors import AlbumdError
from albumd.library import actions
from albumd.library.scan import scan_library
from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from tests.support import pictures
from tests.support.harness import TestLibrary


@pytest.fixture
def library(tmp_path):
    with TestLibrary(tmp_path) as library:
        library.add_photo("2024/empty.jpg", b"")
        with library.open_library() as session:
            scan_library(session, [library.photo_directory])
        yield library


def test_healthy_library_passes_all_checks(library):
    lines = library.run_command("doctor").stdout.splitlines()
    assert {line.split()[1] for line in lines if line.startswith("ok")} >= {"settings", "index", "folders", "models"}


def test_invalid_setting_is_reported_with_exit_code_2(tmp_path):
    assert (
        "[index] workers should be"
        in TestLibrary(tmp_path, "[index]\nworkers = 0").run_command("doctor", expected_exit_code=2).stdout
    )


def corrupt_index(library, table):
    """Overwrite the root page of `table`, or the file header if it is None. Return the file's bytes."""
    rows = library.fetch_rows("SELECT rootpage FROM sqlite_master WHERE name = ?", table) or [{"rootpage": 1}]
    with AppPaths.from_directory(library.home_directory).database_path.open("r+b") as file:
        file.seek((rows[0]["rootpage"] - 1) * 4096)
        file.write(b"\xff" * 100)
    return AppPaths.from_directory(library.home_directory).database_path.read_bytes()


@pytest.mark.parametrize("table", [None, "scene_keys"], ids=["header", "page not read on open"])
def test_corrupt_index_is_reported_with_recovery_steps_and_unmodified(library, table):
    index_path, corrupt_bytes = (
        AppPaths.from_directory(library.home_directory).database_path,
        corrupt_index(library, table),
    )
    backup_path = library.home_directory / "backups" / "albumd-20240101-000000.db"
    backup_path.parent.mkdir()
    backup_path.touch()
    report = library.run_command("doctor", expected_exit_code=1).stdout
    assert "is damaged" in report and "--rebuild" in report and str(backup_path) in report
    assert index_path.read_bytes() == corrupt_bytes

    result = rebuild_index(AppPaths.from_directory(library.home_directory), Settings())
    assert (result.watch_root_count, result.is_complete) == (1, True)
    assert result.corrupt_index_path.read_bytes() == corrupt_bytes


def test_rebuild_preserves_marks_undos_and_copies(library):
    blink_path = library.add_photo("blink.jpg", pictures.make_blink_portrait())
    undone_path, fixed_path = (
        library.add_photo(f"red{eye}.jpg", pictures.make_red_eye_portrait([eye])) for eye in (0, 1)
    )
    with library.open_library() as session:
        scan_library(session, [library.photo_directory])
        actions.mark_face(
            session, library.fetch_rows("SELECT id FROM faces WHERE path = ?", str(blink_path))[0]["id"], "open"
        )
        actions.undo_fixes(session, [undone_path])
        actions.fix_photos(session, [fixed_path])
        with pytest.raises(AlbumdError, match="is intact"):
            rebuild_index(session.app_paths, session.settings)
    query = "SELECT path, status, face_count, closed_count, red_count, fix_status FROM photos ORDER BY path"
    expected_rows = library.fetch_rows(query)
    assert [row["fix_status"] for row in expected_rows] == ["none", "none", "dismissed", "fixed"]

    corrupt_index(library, "detected_faces")
    assert library.run_command("doctor", "--rebuild").stdout.endswith("has 1 folder and 2 decisions.\n")
    library.run_command("scan")
    assert library.fetch_rows(query) == expected_rows


def test_low_watch_limit_and_empty_or_missing_root_are_reported(library, tmp_path):
    (limit_path := tmp_path / "limit").write_text("1\n")
    with library.open_library() as session:
        (result,) = check_watch_limit(session, limit_path)
        assert (result.severity, result.message) == ("warning", "inotify watches: 2 needed, 1 allowed")
        for directory, reason in (
            (library.photo_directory / "2024", "suddenly empty"),
            (library.photo_directory, "No such file"),
        ):
            shutil.rmtree(directory)
            (check,) = check_watch_roots(session)
            assert check.severity == "PROBLEM" and reason in check.message


def test_index_on_network_share_produces_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "albumd.filesystem.paths.list_mounts", lambda: {b"/": "ext4", bytes(tmp_path / "share"): "nfs4"}
    )
    for name, warning_count in (("local", 0), ("share", 1)):
        (app_paths := AppPaths.from_directory(tmp_path / name)).create_directories()
        assert sum("network share" in check.message for check in check_data_directory(app_paths)) == warning_count


def test_uncreatable_output_directory_is_reported(tmp_path):
    (tmp_path / "file").touch()
    for directory, severity in ((tmp_path / "new" / "out", "ok"), (tmp_path / "file" / "out", "PROBLEM")):
        (check,) = check_output_directory(Settings.model_validate({"fix": {"output_dir": directory}}))
        assert check.severity == severity


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_missing_or_corrupt_model_is_reported_even_if_analysis_does_not_load_it(tmp_path, fault):
    for model_path in BUILT_IN_MODELS_DIRECTORY.iterdir():
        if model_path.name != "open_eyes.npz":
            (tmp_path / model_path.name).symlink_to(model_path)
    if fault == "damaged":
        (tmp_path / "open_eyes.npz").write_bytes(b"PK\3\4")
    check = check_models(Settings.model_validate({"models": {"dir": tmp_path}}))
    assert check.severity == "PROBLEM" and f"open_eyes.npz is {fault}" in check.message


def test_old_sqlite_is_reported_by_doctor_and_prevents_opening(library, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    (result,) = (
        check for check in run_checks(AppPaths.from_directory(library.home_directory)) if check.severity == "PROBLEM"
    )
    assert "SQLite 3.34.1, and albumd needs 3.35" in result.message
    with pytest.raises(AlbumdError, match="SQLite"):
        library.open_library()

"""The command and the daemon's scheduled sync."""

import threading
from datetime import UTC, datetime, timedelta

from albumd.daemon.scheduler import FixScheduler
from albumd.diagnostics import runner
from albumd.immich.connection_check import check_connection
from albumd.library.daemon_state import record_scheduled_fix
from albumd.library.history import load_runs
from tests.support.instrumented_library import make_distant_schedule


def test_dry_run_lists_each_change(harness):
    harness.add_burst()
    assert harness.test_library.run_command("sync", "immich", "--dry-run").stdout.splitlines() == [
        "stacks created: /mnt/media/b0.jpg and 2 more",
        "albums created: Highlights of 2024",
        "highlights added: Highlights of 2024: /mnt/media/b0.jpg",
        "Immich has 3 of 3 photos.",
        "Dry run. Stacks created: 1, albums created: 1, highlights added: 1.",
    ]


def test_doctor_reports_a_missing_permission(harness, monkeypatch):
    harness.server.permissions = []
    monkeypatch.setattr(runner, "check_models", lambda _: None)  # It would start a worker and load every model.
    *_, result = runner.run_checks(harness.library.app_paths, check_connection)
    assert (result.severity, result.category) == ("PROBLEM", "Immich")
    assert "needs these permissions: user.read" in result.message


def run_overdue_fix(harness):
    record_scheduled_fix(harness.library, datetime.now(UTC) - timedelta(days=7))
    scheduler = FixScheduler(harness.library, threading.Event(), lambda: None)
    try:
        scheduler.wake_up()
        scheduler.run_iteration()
    finally:
        scheduler.close()


def test_scheduled_fix_is_followed_by_a_sync_whose_failure_is_only_logged(harness, caplog):
    harness.add_burst()
    harness.write_config(f"[fix]\nschedule = '{make_distant_schedule()}'")
    harness.server.permissions = []
    run_overdue_fix(harness)
    assert "The sync with Immich stopped. The Immich API key needs" in caplog.text
    harness.server.permissions = ["all"]
    run_overdue_fix(harness)
    (run,) = load_runs(harness.library, 1)
    assert (run.kind, run.is_scheduled, len(harness.list_stacks())) == ("sync", True, 1)

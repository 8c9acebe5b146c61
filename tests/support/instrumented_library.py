"""Test library whose processes log their file accesses and run with injected faults."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from albumd.library.daemon_state import record_scheduled_fix
from albumd.library.scan import scan_library
from tests.support.harness import TestLibrary


class InstrumentedLibrary(TestLibrary):
    """Test library whose subprocesses load fault_injection/sitecustomize.py."""

    def __init__(self, root):
        super().__init__(root)
        self._access_log_path = self.root_directory / "access.log"
        self._access_log_path.touch()
        self.environment["PYTHONPATH"] = os.pathsep.join(
            [str(Path(__file__).with_name("fault_injection")), str(Path(__file__).parents[2])]
        )
        self.environment["FAULTS_ROOT"] = str(self.root_directory)

    def list_file_accesses(self):
        return self._access_log_path.read_text(errors="replace").splitlines()

    def list_opened_photos(self):
        return [line.removeprefix("open ") for line in self.list_file_accesses() if line.startswith("open ")]

    def unblock_photo_read(self):
        (self.root_directory / "unblock-read").touch()

    def kill_at_next_copy(self):
        (self.root_directory / "kill-at-next-copy").touch()

    def advance_clock(self, day_count):
        """Shift the scheduler's clock by `day_count` without affecting its timers, as a system suspend does."""
        with (self.root_directory / "clock-offset-days").open("a") as offset_file:
            offset_file.write(f"{day_count} ")

    def schedule_overdue_fix(self, config=""):
        """Index the photos, and make exactly one scheduled fix due when the next daemon starts."""
        self.write_config(f"[fix]\nschedule = '{make_distant_schedule()}'\nbacklog = true\n{config}")
        with self.open_library() as library:
            scan_library(library, [self.photo_directory])
            record_scheduled_fix(library, datetime.now(UTC) - timedelta(days=7))


def make_distant_schedule():
    """Return a daily cron expression whose next run is about 12 hours away."""
    return f"0 {(datetime.now() + timedelta(hours=12)).hour} * * *"

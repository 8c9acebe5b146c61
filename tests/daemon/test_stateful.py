"""After any sequence of file operations, a real daemon's index equals a fresh scan and the originals are unchanged."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from albumd.filesystem.paths import format_path
from albumd.library.actions import fix_pending_photos
from albumd.library.scan import scan_library
from albumd.workers.pool import WorkerPool
from tests.support import pictures
from tests.support.harness import TestLibrary, assert_clean_stderr, wait_until

# Originals only: once an original's pixels change, only the index that wrote a copy can attribute it.
FINDINGS_SQL = """
    WITH originals AS (SELECT * FROM photos WHERE path NOT LIKE '%.fixed.jpg')
    SELECT path, status, error, width, height, face_count, closed_count, red_count, round(quality, 4) AS quality,
        (SELECT min(path) FROM originals AS frame WHERE frame.burst_id = originals.burst_id) AS burst
    FROM originals ORDER BY path
"""
COPIES_SQL = """
    SELECT fixed_path AS path FROM photos WHERE fixed_path IS NOT NULL
    UNION ALL SELECT path FROM photos WHERE path LIKE '%.fixed.jpg' ORDER BY 1
"""
DIRECTORY_STRATEGY = st.sampled_from(["a", "b", "a/inner", "b/inner"])
NAME_STRATEGY = st.builds(
    os.path.join, st.just("") | DIRECTORY_STRATEGY, st.sampled_from(["1.jpg", "2.jpg", os.fsdecode(b"\xe9.jpg")])
)
INDEX_STRATEGY = st.integers(0, 11)
RED_EYE_INDEX = 2  # Index into make_file_contents().


@cache
def make_file_contents():
    portraits = pictures.make_portrait(), pictures.make_blink_portrait(), pictures.make_red_eye_portrait()
    jpegs = [pictures.encode_pixels(pixels) for pixels in (*portraits, pictures.make_faceless_image())]
    return [*jpegs, jpegs[0][:5000], b""]


@pytest.fixture(autouse=True)
def warm_workers():
    """Worker pool shared by this process's fixes and fresh scans, so that the models load only once."""
    with WorkerPool(1) as WatchRootMachine.workers:
        yield


def filter_originals(file_names):
    return {name for name in file_names if ".fixed." not in name}


class WatchRootMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.library = TestLibrary(tempfile.mkdtemp(), '[fix]\nclosed_eyes = "off"')
        self.library.add_photo("notes.txt", b"keeps the directory non-empty outside an outage")
        self.expected_files = {}
        self.is_offline = False
        self.daemon = self.library.start_daemon()
        self.session = self.library.open_library()

    @property
    def current_directory(self):
        """Directory that currently holds the photos, which can change during an outage too."""
        return self.library.root_directory / "away" if self.is_offline else self.library.photo_directory

    def select_name(self, index):
        return sorted(self.expected_files)[index % len(self.expected_files)]

    @initialize()
    def create_photos_and_copies(self):
        """Start with photos and copies, because a generated sequence may omit the rules that create them."""
        self.write_files({"1.jpg": RED_EYE_INDEX, "a/1.jpg": RED_EYE_INDEX, "a/inner/2.jpg": 0, "b/2.jpg": 1})
        self.fix_photos()

    @rule(files=st.dictionaries(NAME_STRATEGY, INDEX_STRATEGY, min_size=1, max_size=3))
    def write_files(self, files):
        for name, index in files.items():
            self.expected_files[name] = make_file_contents()[index % len(make_file_contents())]
            self.library.add_photo(self.current_directory / name, self.expected_files[name])

    @precondition(lambda self: self.expected_files)
    @rule(index=INDEX_STRATEGY, target_name=NAME_STRATEGY)
    def move_file(self, index, target_name):
        name = self.select_name(index)
        (self.current_directory / target_name).parent.mkdir(parents=True, exist_ok=True)
        (self.current_directory / name).replace(self.current_directory / target_name)
        self.expected_files[target_name] = self.expected_files.pop(name)

    @rule(source=DIRECTORY_STRATEGY, destination=DIRECTORY_STRATEGY)
    def move_directory(self, source, destination):
        with suppress(OSError):  # The source is missing, or the target is invalid.
            (self.current_directory / source).rename(self.current_directory / destination)
            self.expected_files = {
                (destination + name[len(source) :] if name.startswith(f"{source}/") else name): data
                for name, data in self.expected_files.items()
            }

    @precondition(lambda self: self.expected_files)
    @rule(index=INDEX_STRATEGY)
    def delete_file(self, index):
        del self.expected_files[name := self.select_name(index)]
        (self.current_directory / name).unlink()

    @rule(directory=DIRECTORY_STRATEGY)
    def delete_directory(self, directory):
        shutil.rmtree(self.current_directory / directory, ignore_errors=True)
        self.expected_files = {
            name: data for name, data in self.expected_files.items() if not name.startswith(f"{directory}/")
        }

    @rule(has_mount_point=st.booleans())
    def toggle_outage(self, has_mount_point):
        previous_directory, self.is_offline = self.current_directory, not self.is_offline
        previous_directory.replace(self.current_directory)
        if self.is_offline and has_mount_point:
            self.library.photo_directory.mkdir()

    @rule(index=INDEX_STRATEGY)
    def restart_daemon(self, index):
        if index % 3 == 1:  # A restart is by far the slowest step.
            self.daemon.kill()
            self.daemon = self.library.start_daemon(is_blocking=False)

    @rule()
    def fix_photos(self):
        self.wait_for_indexing()
        fix_pending_photos(replace(self.session, workers=self.workers))

    @rule()
    def wait_for_indexing(self):
        def is_index_current():
            statuses = self.library.get_statuses()
            if self.is_offline:
                return set(statuses.values()) <= {"offline"}
            return filter_originals(statuses) == self.expected_files.keys() and set(statuses.values()) <= {
                "ok",
                "failed",
            }

        self.daemon.wait_until(is_index_current)

    def is_every_copy_indexed_once(self):
        """Return whether each copy on disk is indexed once, either as a photo's copy or as a photo."""
        copy_paths = sorted(map(format_path, self.current_directory.rglob("*.fixed.jpg")))
        return [row["path"] for row in self.library.fetch_rows(COPIES_SQL)] == copy_paths

    def teardown(self):
        with (
            self.library,
            self.session,
            TestLibrary(self.library.root_directory / "fresh") as fresh_library,
            fresh_library.open_library() as session,
        ):
            if self.is_offline:
                self.toggle_outage(False)
            scan_library(replace(session, workers=self.workers), [self.library.photo_directory])
            expected = fresh_library.fetch_rows(FINDINGS_SQL)
            wait_until(
                lambda: self.library.fetch_rows(FINDINGS_SQL) == expected,
                lambda: f"{self.library.fetch_rows(FINDINGS_SQL)} is not {expected}\n{self.daemon.log}",
            )
            wait_until(
                self.is_every_copy_indexed_once, lambda: f"{self.library.fetch_rows(COPIES_SQL)}\n{self.daemon.log}"
            )
            assert_clean_stderr(self.daemon.log)
            actual_files = {
                str(path.relative_to(self.current_directory)): path.read_bytes()
                for path in self.current_directory.rglob("*.jpg")
            }
            assert {name: actual_files[name] for name in filter_originals(actual_files)} == self.expected_files
        shutil.rmtree(self.library.root_directory)


TestWatchRoot = WatchRootMachine.TestCase
# Shrinking would start hundreds of daemons.
TestWatchRoot.settings = settings(
    max_examples=int(os.environ.get("ALBUMD_TEST_HISTORIES", 8)),
    stateful_step_count=25,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)

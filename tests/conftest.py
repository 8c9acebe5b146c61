"""Fixtures shared by several test packages."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import cv2
import pytest
from hypothesis import settings

from albumd.library.scan import scan_library
from albumd.workers.pool import WorkerPool
from benchmarks.large_index import create_large_library
from tests.support.copy_library import CopyTestLibrary
from tests.support.grouping_library import GroupingTestLibrary
from tests.support.harness import TestLibrary
from tests.support.in_process_library import InProcessLibrary

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
cv2.setNumThreads(1)


@pytest.fixture(scope="session")
def data_directory():
    """Directory of the labelled photos and camera files, which cannot be redistributed."""
    if not (directory := os.environ.get("ALBUMD_TEST_DATA")):
        pytest.skip("needs photos that cannot be redistributed: set ALBUMD_TEST_DATA to their directory")
    return Path(directory)


@pytest.fixture(scope="session")
def warm_workers():
    with WorkerPool(1) as pool:
        yield pool


@pytest.fixture
def copy_library(tmp_path, warm_workers):
    with CopyTestLibrary(tmp_path, warm_workers) as copy_library:
        yield copy_library


@pytest.fixture(scope="session")
def exiftool():
    """Function that runs exiftool, an independent metadata reader and writer, and returns its stdout."""
    if not shutil.which("exiftool") and not os.environ.get("CI"):
        pytest.skip("needs exiftool")
    return lambda *arguments: subprocess.run(["exiftool", *map(str, arguments)], capture_output=True, check=True).stdout


@pytest.fixture(scope="session")
def read_tags(exiftool):
    """Function that returns each file's tags by `group:name`, excluding System and Composite tags."""

    def read_file_tags(*paths):
        options = "-j", "-a", "-G0:1", "-n", "-struct", "--System:all", "--Composite:all"
        files = json.loads(exiftool(*options, *paths))
        return [{key: value for key, value in tags.items() if key != "SourceFile"} for tags in files]

    return read_file_tags


@pytest.fixture(scope="session")
def namespace_command():
    """Command prefix that runs a process with private mounts and inotify limits."""
    prefix = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs Linux user namespaces")
    return prefix


@pytest.fixture(scope="module")
def large_library():
    """Open library of synthetic rows that covers every photo state."""
    with create_large_library(1500) as library:
        with library.db.begin_write() as connection:
            for statement in (
                # Duplicate one burst; add a skipped photo, a failed copy, a dismissal, a mark, names and a donor.
                """INSERT INTO files (directory_id, path, path_bytes, size, mtime_ns, ctime_ns, status, content_id,
                   picture_id) SELECT directory_id, path || '2', CAST(path || '2' AS BLOB), 1, 1, 1, status,
                   content_id, picture_id FROM files WHERE picture_id IN (SELECT id FROM pictures WHERE burst_id =
                   (SELECT min(burst_id) FROM photos WHERE face_count > 0))""",
                *(
                    f"""INSERT INTO fix_failures SELECT min(id), 'why', {conflicting_path} FROM photos_with_closed_eyes
                    WHERE fix_status = 'pending' AND id % 2 = {parity}"""
                    for parity, conflicting_path in enumerate(("x'61'", "NULL"))
                ),
                """INSERT INTO decisions (picture_id, kind, value) SELECT min(picture_id), 'no_copy', 'undone'
                   FROM photos WHERE face_count = 0 AND red_count = 0""",
                """INSERT INTO decisions (picture_id, kind, x, y, value)
                   SELECT picture_id, 'mark', x + w / 2, y + h / 2, 'open'
                   FROM detected_faces WHERE closed_score BETWEEN 0.3 AND 0.7 ORDER BY id LIMIT 1 OFFSET 20""",
                "INSERT INTO face_names SELECT photo_id, id, 'Marie Curie' FROM faces WHERE id % 9 = 0",
                "UPDATE copy_corrections SET donor_picture_hash = (SELECT hash FROM pictures WHERE id = 1)",
            ):
                assert connection.exec_driver_sql(statement).rowcount
        yield library


@pytest.fixture
def grouping_library(tmp_path):
    grouping_library = GroupingTestLibrary(tmp_path)
    yield grouping_library
    grouping_library.library.close()


@pytest.fixture
def indexer_library(tmp_path):
    with InProcessLibrary(tmp_path) as indexer_library:
        yield indexer_library


@pytest.fixture
def warm_library(tmp_path, warm_workers):
    """Test library that scans in this process, using the session's worker pool."""
    with TestLibrary(tmp_path) as warm_library, warm_library.open_library() as library:
        warm_library.library = replace(library, workers=warm_workers)
        warm_library.scan_photos = lambda: scan_library(warm_library.library, [warm_library.photo_directory])
        yield warm_library

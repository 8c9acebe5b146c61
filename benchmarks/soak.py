"""Soak test: 5,000 photos arrive at once at an undisturbed daemon, and at one that is killed 50 times.

The second must end with the same index as the first, a valid copy of each red-eye photo, and no other files.
"""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import psutil
import simplejpeg
from skimage.data import astronaut

from albumd.imaging.raster import Samples
from benchmarks.daemon_process import NO_SCHEDULE_CONFIG, DaemonProcess, start_daemon
from benchmarks.formats import encode_jpeg
from benchmarks.measurement import Measurement
from benchmarks.temporary_library import TemporaryLibrary, create_temporary_library

PHOTO_COUNT, KILL_COUNT = 5_000, 50
PHOTOS_PER_DIRECTORY, PHOTOS_PER_RED_EYE = 500, 5
PUPIL_CENTRES_PX, PUPIL_RADIUS_PX, PUPIL_RGB = ((191, 202), (277, 207)), 6, (200, 35, 45)
# The remaining kills occur during analysis or fixing.
STARTUP_KILL_FRACTION = 0.2
EVERY_MINUTE_CONFIG = '[fix]\nschedule = "* * * * *"\nclosed_eyes = "off"\n'

INDEXED_COUNT_SQL = "SELECT count(*) FROM files WHERE priority IS NULL"
STEP_COUNT_SQL = f"SELECT ({INDEXED_COUNT_SQL}) + (SELECT count(*) FROM copies)"
FINDINGS_SQL = """SELECT group_concat(line, char(10)) FROM (
    SELECT printf('%s %s %d %d %d', substr(path, -14), status, face_count, closed_count, red_count) AS line FROM photos
)"""


def run_benchmark(
    data_directory: Path | None, photo_count: int = PHOTO_COUNT, kill_count: int = KILL_COUNT
) -> list[Measurement]:
    """Run both daemons, and count the differences and errors."""
    files = {f"{i // PHOTOS_PER_DIRECTORY:03}/{i:06}.jpg": make_photo(i) for i in range(photo_count)}
    with create_temporary_library() as baseline_library, create_temporary_library() as killed_library:
        memory_measurements = run_without_kills(baseline_library, files)
        red_eye_count = baseline_library.query_scalar("SELECT count(*) FROM photos_with_red_eyes")
        orphan_count = run_with_kills(killed_library, files, kill_count, step_count=photo_count + red_eye_count)
        expected, actual = (
            set(library.query_scalar(FINDINGS_SQL).splitlines()) for library in (baseline_library, killed_library)
        )
        counts = {
            "photos not indexed": photo_count
            - killed_library.query_scalar("SELECT count(*) FROM photos WHERE status = 'ok'"),
            "rows that differ from a run with no kill": len(expected ^ actual),
            "copies missing": red_eye_count - killed_library.query_scalar("SELECT count(fixed_path) FROM photos"),
            **count_file_errors(killed_library, files),
            "workers left behind": orphan_count,
            "index integrity errors": int(killed_library.query_scalar("PRAGMA integrity_check") != "ok"),
            "errors logged": (killed_library.home_directory / "daemon.log").read_text().count(" error: "),
        }
    title = f"{photo_count:,} photos, {kill_count} kills"
    return [
        *memory_measurements,
        Measurement(f"{title}: red-eyed photos to fix", red_eye_count, min_value=1),
        *(Measurement(f"{title}: {name}", count, max_value=0) for name, count in counts.items()),
    ]


@cache
def load_portrait() -> Samples:
    """Return the RGB portrait that every photo contains."""
    return np.asarray(astronaut()[:280, 108:348])  # type: ignore[no-untyped-call]


def make_photo(index: int) -> bytes:
    """Return a JPEG of the portrait beside colours seeded by `index`, so that no analysis is reused."""
    portrait = cv2.resize(load_portrait(), None, fx=2, fy=2)
    if index % PHOTOS_PER_RED_EYE == 0:
        for pupil in PUPIL_CENTRES_PX:
            cv2.circle(portrait, pupil, PUPIL_RADIUS_PX, PUPIL_RGB, cv2.FILLED, cv2.LINE_AA)
    colours = np.random.default_rng(index).integers(20, 200, (6, 3, 3), np.uint8)
    return encode_jpeg(np.hstack([portrait, cv2.resize(colours, (160, len(portrait)))]))


def write_photos(library: TemporaryLibrary, daemon: DaemonProcess, files: dict[str, bytes]) -> None:
    """Write `files` to the photo directory once `daemon` has finished its first scan."""

    def is_watching() -> bool:
        return "Watching" in daemon.log_path.read_text() and library.query_scalar("SELECT scanned_at FROM watch_roots")

    daemon.wait_until(is_watching)
    for name, file in files.items():
        (library.photo_directory / name).parent.mkdir(exist_ok=True)
        (library.photo_directory / name).write_bytes(file)


def run_without_kills(library: TemporaryLibrary, files: dict[str, bytes]) -> list[Measurement]:
    """Index `files`, and measure the daemon's peak memory and memory growth."""
    with start_daemon(library, NO_SCHEDULE_CONFIG) as daemon:
        write_photos(library, daemon, files)
        sample_counts = []
        for fifth in range(1, 6):
            daemon.wait_until(make_count_predicate(library, INDEXED_COUNT_SQL, len(files) * fifth // 5))
            sample_counts.append(len(daemon.rss_samples_mb))
    early_mb, late_mb = (median(daemon.rss_samples_mb[sample_counts[i] - 1 : sample_counts[i + 1]]) for i in (0, 3))
    title = f"{len(files):,} photos at once: memory with workers"
    return [
        Measurement(f"{title}, peak", max(daemon.rss_samples_mb), "MB"),
        Measurement(f"{title}, last fifth over second", late_mb / early_mb, "times", max_value=1.1),
    ]


def run_with_kills(library: TemporaryLibrary, files: dict[str, bytes], kill_count: int, step_count: int) -> int:
    """Index and fix `files` across `kill_count` kills, and return how many workers outlived their daemon."""
    rng, workers = random.Random(0), []
    restart_daemon = partial(start_daemon, library, EVERY_MINUTE_CONFIG)
    for kill_index in range(kill_count):
        with restart_daemon() as daemon:
            if kill_index == 0:
                write_photos(library, daemon, files)
            if rng.random() > STARTUP_KILL_FRACTION:
                daemon.wait_until(make_count_predicate(library, STEP_COUNT_SQL, step_count * kill_index // kill_count))
            time.sleep(rng.random())
            workers += daemon.process.children()
    with restart_daemon() as daemon:
        unfinished_count_sql = "SELECT count(*) FROM photos WHERE status = 'waiting' OR fix_status = 'pending'"
        previous_scan_time = library.query_scalar("SELECT scanned_at FROM watch_roots")
        daemon.wait_until(lambda: library.query_scalar("SELECT scanned_at FROM watch_roots") != previous_scan_time)
        daemon.wait_until(lambda: library.query_scalar(unfinished_count_sql) == 0)
        daemon.process.terminate()
        daemon.process.wait()
    return sum(map(is_alive, workers))


def make_count_predicate(library: TemporaryLibrary, query: str, min_count: int) -> Callable[[], bool]:
    """Return a predicate that is true once `query` returns at least `min_count`."""
    return lambda: bool(library.query_scalar(query) >= min_count)


def is_alive(process: psutil.Process) -> bool:
    """Return whether `process` is running and is not a zombie."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def count_file_errors(library: TemporaryLibrary, files: dict[str, bytes]) -> dict[str, int]:
    """Count modified originals, corrupt copies and unexpected files."""
    originals = {library.photo_directory / name: file for name, file in files.items()}
    extra_paths = {path for path in library.photo_directory.rglob("*") if path.is_file()} - originals.keys()
    copies = extra_paths & {path.with_suffix(".fixed.jpg") for path in originals}
    return {
        "originals changed": sum(path.read_bytes() != file for path, file in originals.items()),
        "corrupt copies": sum(not is_valid_jpeg(copy.read_bytes()) for copy in copies),
        "stray files": len(extra_paths - copies),
    }


def is_valid_jpeg(file: bytes) -> bool:
    """Return whether `file` decodes without errors."""
    with suppress(ValueError):
        simplejpeg.decode_jpeg(file, strict=True)
        return True
    return False

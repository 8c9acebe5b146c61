"""Speed-up from a second worker, a rescan of 100,000 unchanged photos, and the daemon's latency and memory."""

import os
import time
from pathlib import Path
from statistics import median

import numpy as np

from albumd.config import WatchSettings
from albumd.library.scan import scan_library
from albumd.library.session import Library
from benchmarks.daemon_process import NO_SCHEDULE_CONFIG, get_rss_mb, start_daemon
from benchmarks.formats import encode_jpeg, make_group_photo
from benchmarks.large_index import PHOTO_COUNT, create_large_library
from benchmarks.measurement import Measurement
from benchmarks.temporary_library import TemporaryLibrary, create_temporary_library

# Start-up time is excluded by subtracting a small run from a large one.
SMALL_PHOTO_COUNT, LARGE_PHOTO_COUNT, ROUND_COUNT = 4, 64, 3


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure parallel scans, rescans and the daemon."""
    files = [encode_jpeg(np.roll(make_group_photo(12), shift_px, axis=0)) for shift_px in range(LARGE_PHOTO_COUNT)]
    with create_large_library() as large_library:
        create_placeholder_files(large_library)
        return [
            *benchmark_two_workers(files),
            *benchmark_rescan(large_library),
            *benchmark_daemon(large_library, files),
        ]


def benchmark_two_workers(files: list[bytes]) -> list[Measurement]:
    """Measure the ratio of scan time per photo with two workers to that with one."""

    def time_scan(worker_count: int, photo_count: int) -> float:
        with create_temporary_library(files[:photo_count], f"[index]\nworkers = {worker_count}\n") as library:
            return library.time_command("scan", library.photo_directory)

    def time_scan_per_photo(worker_count: int) -> float:
        extra_seconds = time_scan(worker_count, LARGE_PHOTO_COUNT) - time_scan(worker_count, SMALL_PHOTO_COUNT)
        return extra_seconds / (LARGE_PHOTO_COUNT - SMALL_PHOTO_COUNT)

    ratios = [time_scan_per_photo(2) / time_scan_per_photo(1) for _ in range(ROUND_COUNT)]
    return [Measurement("scan, 12 MP, two workers' time over one's", median(ratios), "times", max_value=0.56)]


def create_placeholder_files(library: Library) -> None:
    """Create an empty file for each indexed photo and copy, and update the index to treat it as unchanged."""

    def create_empty_file(path: bytes) -> tuple[int, int, bytes]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.close(os.open(path, os.O_CREAT))
        file_stat = os.stat(path)
        return file_stat.st_mtime_ns, file_stat.st_ctime_ns, path

    with library.db.begin_write() as connection:
        execute_sql = connection.exec_driver_sql
        photos = [create_empty_file(path) for (path,) in execute_sql("SELECT path_bytes FROM files")]
        execute_sql("UPDATE files SET size = 0, mtime_ns = ?, ctime_ns = ? WHERE path_bytes = ?", photos)
        copies = [create_empty_file(path)[::2] for (path,) in execute_sql("SELECT path FROM copies")]
        execute_sql(
            "UPDATE copies SET size_bytes = 0, mtime_ns = ?, original_hash = picture_hash WHERE path = ?", copies
        )
    scan_library(library)  # The first scan records intermediate directories and retries failed photos.


def benchmark_rescan(library: Library) -> list[Measurement]:
    """Measure a rescan in this process, excluding start-up. The files are empty, so any read counts as failed."""
    scan_times, walk_times, opened_count = [], [], 0
    for _ in range(ROUND_COUNT):
        start = time.process_time()
        summary = scan_library(library)
        scan_times.append(time.process_time() - start)
        opened_count += summary.analysed_count + summary.reused_count + summary.failed_count
        start = time.process_time()
        stat_directory_tree(str(library.app_paths.data_directory / "photos"))
        walk_times.append(time.process_time() - start)
    name = f"scan, {summary.photo_count:,} unchanged photos"
    return [
        Measurement(name, min(scan_times), "s"),
        Measurement(f"{name}, over a bare walk", min(scan_times) / min(walk_times), "times", max_value=3),
        Measurement(f"{name}, photos opened", opened_count, max_value=0),
    ]


def stat_directory_tree(directory: str) -> None:
    """Stat every file below `directory`, as the baseline for a rescan."""
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_dir():
                stat_directory_tree(entry.path)
            else:
                entry.stat()


def benchmark_daemon(large_library: Library, files: list[bytes]) -> list[Measurement]:
    """Measure latency and memory with two workers, the review server and otherwise default settings."""
    library = TemporaryLibrary(large_library.app_paths.data_directory)
    previous_scan_time = library.query_scalar("SELECT scanned_at FROM watch_roots")
    with start_daemon(library, f"[index]\nworkers = 2\n{NO_SCHEDULE_CONFIG}", has_web_server=True) as daemon:

        def wait_for_photos(photo_count: int) -> None:
            query = f"SELECT count(*) FROM files WHERE id > {PHOTO_COUNT} AND priority IS NULL"
            daemon.wait_until(lambda: library.query_scalar(query) == photo_count)

        daemon.wait_until(lambda: library.query_scalar("SELECT scanned_at FROM watch_roots") != previous_scan_time)
        time.sleep(WatchSettings().settle_seconds)  # Copies are synced after the scan.
        (library.photo_directory / "first.jpg").write_bytes(files[0])
        start = time.perf_counter()
        wait_for_photos(1)
        latency_seconds = time.perf_counter() - start - WatchSettings().settle_seconds

        for index, file in enumerate(files[1:]):
            (library.photo_directory / f"{index}.jpg").write_bytes(file)
        wait_for_photos(len(files))
        daemon.wait_until(lambda: not daemon.process.children())
        return [
            Measurement("daemon, idle, from a settled photo to its row", latency_seconds, "s", max_value=2),
            Measurement("daemon and two workers, 12 MP, peak memory", max(daemon.rss_samples_mb), "MB", max_value=700),
            Measurement(
                f"daemon, idle again, {PHOTO_COUNT:,} photos, memory", get_rss_mb(daemon.process), "MB", max_value=150
            ),
        ]

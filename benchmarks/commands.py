"""CPU time of whole commands, including start-up, on 10,000 and 100,000 photos."""

from pathlib import Path

from benchmarks.large_index import PHOTO_COUNT, create_large_library
from benchmarks.measurement import Measurement, get_child_cpu_seconds
from benchmarks.temporary_library import TemporaryLibrary

SMALL_PHOTO_COUNT = PHOTO_COUNT // 10
# Allowed cost ratios at ten times the photos, for commands on one photo and on all photos.
MAX_SINGLE_PHOTO_RATIO, MAX_ALL_PHOTOS_RATIO = 1.5, 12


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure each command, and the ratio of its times at the two sizes."""
    small_times, large_times = _time_commands(SMALL_PHOTO_COUNT), _time_commands(PHOTO_COUNT)
    measurements = []
    for (name, max_ratio), seconds in large_times.items():
        measurements += [
            Measurement(f"albumd {name}, {PHOTO_COUNT:,} photos", seconds, "s"),
            Measurement(
                f"albumd {name}, {PHOTO_COUNT:,} over {SMALL_PHOTO_COUNT:,}",
                seconds / small_times[name, max_ratio],
                "times",
                max_value=max_ratio,
            ),
        ]
    return measurements


def _time_commands(photo_count: int) -> dict[tuple[str, float], float]:
    with create_large_library(photo_count) as large_library:
        library = TemporaryLibrary(large_library.app_paths.data_directory)
        face_id = library.query_scalar("SELECT max(id) FROM faces WHERE eye_state = 'closed'")
        photo_path = library.query_scalar("SELECT max(path) FROM photos WHERE burst_rank = 2")
        commands = {
            ("fix --pending --dry-run", MAX_ALL_PHOTOS_RATIO): ["fix", "--pending", "--dry-run"],
            ("show", MAX_SINGLE_PHOTO_RATIO): ["show", photo_path],
            # Runs last, because it may access the photo's file and mark the synthetic watch root as offline.
            ("mark", MAX_SINGLE_PHOTO_RATIO): ["mark", str(face_id), "down"],
        }
        cpu_times = {}
        for key, arguments in commands.items():
            start_seconds = get_child_cpu_seconds()
            library.time_command(*arguments)
            cpu_times[key] = get_child_cpu_seconds() - start_seconds
        return cpu_times

"""Time to the first rows of `list`, `status` and the cookbook queries, at 100,000 photos and 300,000 faces.

Times are CPU time: the best of three, with a warm disk cache. Start-up is measured separately, with real commands.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

from albumd.db.queries.photo_list import FILTER_CONDITIONS, PhotoFilter
from albumd.library.queries.photo_list import PHOTO_COLUMNS, PhotoQuery, list_photos
from albumd.library.queries.status import get_library_status
from albumd.library.queries.user_sql import run_query
from albumd.library.session import Library
from benchmarks.large_index import create_large_library
from benchmarks.measurement import Measurement, get_child_cpu_seconds
from benchmarks.temporary_library import TemporaryLibrary

COOKBOOK_PATH = Path(__file__).parent.parent / "docs" / "cookbook.md"
FIRST_ROW_COUNT = 100
# The target is about 100 ms.
MAX_QUERY_MILLISECONDS = 125
ROUND_COUNT = 3


def read_cookbook_queries() -> dict[str, str]:
    """Return the SQL of each section of docs/cookbook.md, keyed by its heading."""
    return dict(re.findall(r"(?ms)^## (.+?)$.*?^```sql\n(.+?)^```", COOKBOOK_PATH.read_text("utf-8")))


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure commands and queries on a large synthetic library."""
    with create_large_library() as library:
        return [*time_commands(library), *time_queries(library)]


def time_commands(library: Library) -> list[Measurement]:
    """Measure the CPU time of read-only commands, including start-up."""
    commands = {
        "reference: importing typer, pydantic and SQLAlchemy": ["-c", "import typer, pydantic.main, sqlalchemy"],
        "albumd --help": ["-m", "albumd", "--help"],
        "start-up: albumd sql 'SELECT 1'": ["-m", "albumd", "sql", "SELECT 1"],
        "albumd status, with start-up": ["-m", "albumd", "status"],
        "albumd list --closed-eyes, every row, with start-up": ["-m", "albumd", "list", "--closed-eyes"],
        "albumd list, every row, with start-up": ["-m", "albumd", "list"],
    }
    # Cache bytecode and buffer output, as an installed albumd does.
    overrides = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONUNBUFFERED": ""}
    environment = TemporaryLibrary(library.app_paths.data_directory).environment | overrides
    run_process = partial(subprocess.run, env=environment, stdout=subprocess.DEVNULL, check=True)
    return [
        Measurement(
            name, _measure_milliseconds(partial(run_process, [sys.executable, *arguments]), get_child_cpu_seconds), "ms"
        )
        for name, arguments in commands.items()
    ]


def time_queries(library: Library) -> list[Measurement]:
    """Measure `status`, and the first FIRST_ROW_COUNT rows of each list filter and cookbook query."""
    year_directory = library.app_paths.data_directory / "photos" / "2024"
    burst_files_sql = "SELECT path, size, mtime_ns FROM files JOIN pictures ON pictures.id = picture_id WHERE burst_id"
    with run_query(library, f"{burst_files_sql} ORDER BY path LIMIT {10 * FIRST_ROW_COUNT}") as (_, rows):
        for path, size, mtime_ns in rows:  # `list --spare` omits files whose size or mtime differs on disk.
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).touch()
            os.truncate(path, size)
            os.utime(path, ns=(mtime_ns, mtime_ns))
    jobs: dict[str, Callable[[], object]] = {"list": partial(_fetch_list_rows, library, [], None)}
    for filter_name in FILTER_CONDITIONS:
        jobs[f"list --{filter_name.replace('_', '-')}"] = partial(_fetch_list_rows, library, [filter_name], None)
    jobs["list FOLDER --closed-eyes"] = partial(_fetch_list_rows, library, ["closed_eyes"], year_directory)
    jobs["status"] = partial(get_library_status, library)
    for title, query in read_cookbook_queries().items():
        jobs[f"cookbook: {title}"] = partial(_fetch_query_rows, library, query)
    return [time_job(name, job) for name, job in jobs.items()]


def time_job(name: str, job: Callable[[], object], max_milliseconds: float = MAX_QUERY_MILLISECONDS) -> Measurement:
    """Measure the minimum CPU time of `job` against `max_milliseconds`."""
    return Measurement(name, _measure_milliseconds(job, time.process_time), "ms", max_value=max_milliseconds)


def _fetch_list_rows(library: Library, filters: list[PhotoFilter], directory: Path | None) -> None:
    with list_photos(library, PHOTO_COLUMNS, PhotoQuery(flags=frozenset(filters), directory=directory)) as rows:
        list(islice(rows, FIRST_ROW_COUNT))


def _fetch_query_rows(library: Library, query: str) -> None:
    with run_query(library, query) as (_, rows):
        list(islice(rows, FIRST_ROW_COUNT))


def _measure_milliseconds(job: Callable[[], object], read_clock: Callable[[], float]) -> float:
    times = []
    for _ in range(ROUND_COUNT):
        start = read_clock()
        job()
        times.append(read_clock() - start)
    return 1000 * min(times)

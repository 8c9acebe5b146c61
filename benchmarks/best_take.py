"""Cost of `albumd fix --best-take` on a 12 MP group, and of one face swap preview on the review page."""

# mypy: allow-untyped-calls

import subprocess
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import cv2
import psutil

from albumd.config import AppPaths
from albumd.db.queries.photos import is_ready
from albumd.library import actions
from albumd.library.session import Library
from albumd.review.best_take_rendering import render_face_swap
from benchmarks.daemon_process import get_rss_mb
from benchmarks.fixing import IMAGE_SIZE_PX
from benchmarks.formats import add_noise
from benchmarks.measurement import Measurement, get_child_cpu_seconds, measure_cpu_seconds
from benchmarks.temporary_library import ALBUMD_COMMAND, create_temporary_library
from tests.support import group_photos
from tests.support.unique_photos import make_unique_jpeg

AVERTED_FACE_FILE = "IMG_20191112_111016.jpg"


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure a synthetic group and, if `data_directory` is given, a real one."""
    measurements = benchmark_best_take(
        "a synthetic group", [_make_group_jpeg("neutral", 0), _make_group_jpeg("smiling", 1)], is_marked_down=True
    )
    if data_directory:
        burst = {path.name: path.read_bytes() for path in sorted((data_directory / "test/bursts").glob("*.jpg"))}
        measurements += benchmark_best_take(
            "a real group", [burst.pop(AVERTED_FACE_FILE), *burst.values()], is_marked_down=False
        )
    return measurements


def _make_group_jpeg(expression: str, second: int) -> bytes:
    frame = group_photos.render_frame(group_photos.make_poses(expression, expression, expression), seed=second)
    pixels = cv2.resize(frame, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    pad_x_px, pad_y_px = (
        (full_px - frame_px) // 2 for full_px, frame_px in zip(IMAGE_SIZE_PX, pixels.shape[1::-1], strict=True)
    )
    pixels = cv2.copyMakeBorder(pixels, pad_y_px, pad_y_px, pad_x_px, pad_x_px, cv2.BORDER_REPLICATE)
    return bytes(make_unique_jpeg(add_noise(pixels), datetime(2024, 1, 1, 12, 0, second)))


def benchmark_best_take(name: str, files: Sequence[bytes], *, is_marked_down: bool) -> list[Measurement]:
    """Measure a best take of the first of `files`, including start-up and the worker process.

    If `is_marked_down`, its faces are first marked as looking down.
    """
    with create_temporary_library(files, "[index]\nworkers = 1\n") as temporary_library:
        temporary_library.time_command("scan", temporary_library.photo_directory)
        path = temporary_library.photo_directory / "0.jpg"
        photo_id = temporary_library.query_scalar("SELECT id FROM photos WHERE path LIKE '%0.jpg'")
        for face_id in temporary_library.query_scalar(
            f"SELECT group_concat(id) FROM faces WHERE photo_id = {photo_id}"
        ).split(","):
            if is_marked_down:
                temporary_library.time_command("mark", face_id, "down")
        with Library.open(AppPaths.from_directory(temporary_library.home_directory)) as library:
            photo = actions.refresh_photo(library, photo_id)
            assert is_ready(photo)
            plan = actions.build_preview_plan(library, photo, is_best_take=True)
        proposal = plan.proposals[-1]
        preview_seconds = min(
            measure_cpu_seconds(lambda: render_face_swap(replace(plan, proposals=(proposal,)), proposal.box))
            for _ in range(2)
        )

        start_seconds, peak_mb = get_child_cpu_seconds(), 0.0
        command = [*ALBUMD_COMMAND, "fix", str(path), "--best-take"]
        with psutil.Popen(
            command, env=temporary_library.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            while process.poll() is None:
                peak_mb = max(peak_mb, sum(map(get_rss_mb, [process, *process.children(recursive=True)])))
                time.sleep(0.02)
        cpu_seconds = get_child_cpu_seconds() - start_seconds
        face_count = temporary_library.query_scalar("SELECT count(*) FROM corrections WHERE kind = 'face'")
    return [
        Measurement(f"best take, {name}, faces replaced", face_count, min_value=3),
        Measurement(f"best take, {name}, CPU", cpu_seconds, "s", max_value=max(face_count, 3)),
        Measurement(f"best take, {name}, peak memory", peak_mb, "MB", max_value=700),
        Measurement(f"best take, {name}, one face's preview", preview_seconds, "s", max_value=1),
    ]

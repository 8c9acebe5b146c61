"""Time of `scan` relative to a baseline face detector, and its scaling with the number of faces."""

import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from unittest.mock import patch

import cv2
import numpy as np
from skimage.data import astronaut

from benchmarks.baseline_detector import MALLOC_ENVIRONMENT, run_baseline_detector
from benchmarks.formats import encode_jpeg
from benchmarks.measurement import Measurement
from benchmarks.temporary_library import create_temporary_library

IMAGE_SIZE_PX = (4032, 3024)
# Start-up time is excluded by subtracting a small run from a large one.
SMALL_PHOTO_COUNT, LARGE_PHOTO_COUNT, ROUND_COUNT = 6, 60, 3
MCU_SIDE_PX = 16
FACELESS_FILES = ("motion/iphone7_upside_down.jpg", "motion/pixel_3a.MP.jpg", "multi/ultrahdr_display_p3.jpg")
IPHONE_FILES = ("heic/iphone13_depth.heic", "heic/iphone15_rotated_gainmap.heic")


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure crowd scans and, if `data_directory` is given, scans of real photos."""
    cv2.setNumThreads(1)
    if data_directory is None:
        print("The baseline comparison needs its model and real photos: pass --data.", file=sys.stderr)
        return benchmark_crowds()
    group_paths = [path for path in list_photo_paths(data_directory / "test/bursts") if path.stat().st_size > 2_000_000]
    faceless_paths, iphone_paths = (
        [data_directory / "formats" / name for name in names] for names in (FACELESS_FILES, IPHONE_FILES)
    )
    # Event photos have crowds, profiles or no faces, all of which cost more than a posed group.
    event_paths = list_photo_paths(data_directory / "test/albums")[::4]
    model_path = data_directory / "yunet-baseline.onnx"
    return [
        *compare_with_baseline("12 MP groups of four", make_unique_jpegs(group_paths), model_path, max_ratio=1 / 2),
        *compare_with_baseline("12 MP without people", make_unique_jpegs(faceless_paths), model_path, max_ratio=1 / 2),
        *compare_with_baseline("12 MP iPhone HEICs", make_unique_heics(iphone_paths), model_path, max_ratio=1 / 2),
        *compare_with_baseline(
            "event photos enlarged to 12 MP", make_unique_jpegs(event_paths), model_path, max_ratio=2 / 3
        ),
        *benchmark_crowds(),
    ]


def list_photo_paths(directory: Path) -> list[Path]:
    """Return the paths listed in the labels.json of `directory`."""
    return [directory / entry["file"] for entry in json.loads((directory / "labels.json").read_bytes())]


def compare_with_baseline(name: str, files: list[bytes], model_path: Path, max_ratio: float) -> list[Measurement]:
    """Measure the scan rate on `files`, and the ratio of scan time to baseline time."""
    timings = [
        (time_scan_and_baseline(files, model_path) - time_scan_and_baseline(files[:SMALL_PHOTO_COUNT], model_path))
        / (len(files) - SMALL_PHOTO_COUNT)
        for _ in range(ROUND_COUNT)
    ]
    ratio = median(scan_seconds / baseline_seconds for scan_seconds, baseline_seconds in timings)
    return [
        Measurement(f"scan, {name}", median(1 / scan_seconds for scan_seconds, _ in timings), "photos/s"),
        Measurement(f"scan, {name}, time over a face finder's", ratio, "times", max_value=max_ratio),
    ]


def make_unique_jpegs(sources: list[Path]) -> list[bytes]:
    """Encode `sources` at 12 MP or more, shifting each repetition so that no analysis is reused."""
    files = []
    for index, source in enumerate(islice(cycle(sources), LARGE_PHOTO_COUNT)):
        pixels = np.asarray(cv2.imread(str(source), cv2.IMREAD_COLOR_RGB))
        if (scale := (IMAGE_SIZE_PX[0] * IMAGE_SIZE_PX[1] / (pixels.shape[0] * pixels.shape[1])) ** 0.5) > 1:
            pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        repetition = index // len(sources)
        files.append(
            encode_jpeg(np.roll(pixels, (MCU_SIDE_PX * (repetition % 5), MCU_SIDE_PX * (repetition // 5)), axis=(0, 1)))
        )
    return files


def make_unique_heics(sources: list[Path]) -> list[bytes]:
    """Make distinct HEICs from `sources` by reversing a growing prefix of their tile references."""
    files = []
    for index, source in enumerate(islice(cycle(sources), LARGE_PHOTO_COUNT // 2)):
        file = bytearray(source.read_bytes())
        tiles = np.frombuffer(file, ">u2", count=index // len(sources) + 1, offset=file.index(b"dimg") + 8)
        tiles[:] = tiles[::-1].copy()
        files.append(bytes(file))
    return files


def time_scan_and_baseline(files: list[bytes], model_path: Path) -> np.ndarray:
    """Return the wall-clock seconds of the scan and of the baseline detector, each on all cores."""
    with create_temporary_library(files) as library:
        scan_seconds = library.time_command("scan", library.photo_directory)
        if library.query_scalar("SELECT count(DISTINCT picture_id) FROM photos") != len(files):
            raise RuntimeError(f"scan did not analyse all {len(files)} photos")
        start = time.perf_counter()
        with patch.dict(os.environ, MALLOC_ENVIRONMENT), ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            list(pool.map(partial(run_baseline_detector, model_path), library.photo_directory.iterdir()))
        return np.array([scan_seconds, time.perf_counter() - start])


def benchmark_crowds() -> list[Measurement]:
    """Measure the scan time for 100 faces, and its ratio to that for 25."""
    small_seconds, large_seconds = time_crowd_scan(25), time_crowd_scan(100)
    return [
        Measurement("scan, a crowd of 100 at 12 MP, one worker", 1000 * large_seconds, "ms"),
        Measurement("scan, a crowd of 100 over a crowd of 25", large_seconds / small_seconds, "times", max_value=4),
    ]


def time_crowd_scan(face_count: int, photo_count: int = 16) -> float:
    """Return one worker's marginal seconds per photo with `face_count` faces of a fixed size."""
    width, height = IMAGE_SIZE_PX[0] // 10, IMAGE_SIZE_PX[1] // 10
    portrait = cv2.resize(astronaut()[20:200, 104:344], (width, height))  # type: ignore[no-untyped-call]
    crowd = np.full((IMAGE_SIZE_PX[1], IMAGE_SIZE_PX[0], 3), 128, np.uint8)
    for row, column in islice(np.ndindex(10, 10), face_count):
        crowd[row * height : (row + 1) * height, column * width : (column + 1) * width] = portrait
    files = [encode_jpeg(np.roll(crowd, shift_px, axis=1)) for shift_px in range(photo_count + 1)]

    def time_scan(files: list[bytes]) -> float:
        with create_temporary_library(files, "[index]\nworkers = 1\n") as library:
            elapsed_seconds = library.time_command("scan", library.photo_directory)
            if library.query_scalar("SELECT min(face_count) FROM photos") < 0.96 * face_count:
                raise RuntimeError(f"the scan missed over 4% of {face_count} faces")
        return elapsed_seconds

    return (time_scan(files) - time_scan(files[:1])) / photo_count

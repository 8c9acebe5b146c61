"""CPU time of an album export, relative to copying the same files and to resizing them with Pillow."""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image, ImageOps

from albumd.config import AppPaths
from albumd.export.album import export_album
from albumd.export.album_options import AlbumOptions
from albumd.library.scan import scan_library
from albumd.library.session import Library
from benchmarks.measurement import Measurement, get_child_cpu_seconds, measure_cpu_seconds
from benchmarks.temporary_library import create_temporary_library

PHOTO_COUNT, PHOTO_BYTES, ROUND_COUNT = 200, 4_000_000, 3
RESIZED_COUNT, SOURCE_SIZE, MAX_SIDE_PX = 60, (4032, 3024), 2048


def make_photo(seed: int) -> bytes:
    """Return a small JPEG padded to a phone photo's size with trailing data, so that it is quick to analyse."""
    rng = np.random.default_rng(seed)
    pixels = cv2.resize(rng.integers(0, 256, (6, 8, 3), np.uint8), (160, 120), interpolation=cv2.INTER_CUBIC)
    return cv2.imencode(".jpg", pixels)[1].tobytes() + rng.bytes(PHOTO_BYTES)


def make_camera_photo(seed: int) -> bytes:
    """Return a 12 MP JPEG, with noise that brings it to a phone photo's size."""
    rng = np.random.default_rng(seed)
    pixels = cv2.resize(rng.integers(0, 240, (48, 64, 3), np.uint8), SOURCE_SIZE, interpolation=cv2.INTER_NEAREST)
    noise = cv2.cvtColor(rng.integers(0, 16, SOURCE_SIZE[::-1], np.uint8), cv2.COLOR_GRAY2RGB)
    jpeg: bytes = simplejpeg.encode_jpeg(pixels + noise, 90, "RGB", "420")
    return jpeg


def resize_with_pillow(output_directory: Path, path: Path) -> None:
    """Write an upright, resized JPEG of `path` as a plain script would."""
    with Image.open(path) as source:
        image = ImageOps.exif_transpose(source)
        image.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
        image.save(output_directory / path.name, quality=92)


def run_benchmark(_: Path | None) -> Iterator[Measurement]:
    """Measure exports with and without resizing."""
    yield from measure_copying()
    yield measure_resizing()


def measure_resizing() -> Measurement:
    """Measure a resized export, including the start of the command and its workers, against Pillow on all cores."""
    with create_temporary_library(map(make_camera_photo, range(RESIZED_COUNT))) as library:
        library.time_command("scan", library.photo_directory)
        destination = library.home_directory / "album"
        start_seconds = get_child_cpu_seconds()
        library.time_command("export", "album", destination, "--max-size", str(MAX_SIDE_PX), "--include-all")
        export_seconds = get_child_cpu_seconds() - start_seconds
        assert len(list(destination.glob("*.jpg"))) == RESIZED_COUNT
        with ThreadPoolExecutor(os.process_cpu_count()) as executor:
            resize_photo, paths = partial(resize_with_pillow, destination), library.photo_directory.iterdir()
            pillow_seconds = measure_cpu_seconds(lambda: list(executor.map(resize_photo, paths)))
    return Measurement("Speed of a resized export, against Pillow", pillow_seconds / export_seconds, "×", min_value=2.0)


def measure_copying() -> Iterator[Measurement]:
    """Measure a first export and a repeated one."""
    with (
        create_temporary_library(map(make_photo, range(PHOTO_COUNT))) as temporary_library,
        Library.open(AppPaths.from_directory(temporary_library.home_directory)) as library,
    ):
        scan_library(library, [temporary_library.photo_directory])
        destination, copy_times, export_times, repeat_times = temporary_library.home_directory / "album", [], [], []
        export = partial(export_album, library, destination, options=AlbumOptions(is_junk_included=True))
        for _round_index in range(ROUND_COUNT):
            copy_times.append(
                measure_cpu_seconds(lambda: shutil.copytree(temporary_library.photo_directory, destination))
            )
            shutil.rmtree(destination)
            export_times.append(measure_cpu_seconds(export))
            repeat_times.append(measure_cpu_seconds(export))
            assert len(list(destination.glob("*.jpg"))) == PHOTO_COUNT
            shutil.rmtree(destination)
    yield Measurement(
        "Exporting an album, against copying its files", min(export_times) / min(copy_times), "×", max_value=2.0
    )
    yield Measurement(
        "Exporting it again, with nothing changed", min(repeat_times) / min(copy_times), "×", max_value=0.2
    )

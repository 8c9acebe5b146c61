"""Scan time per format relative to a full decode by the same library, and scaling from 12 to 120 MP."""

import io
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import psutil
import rawpy
import simplejpeg
from PIL import Image
from skimage.data import astronaut

from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.decode import decode, read_photo
from albumd.imaging.metadata.provenance import Provenance
from albumd.imaging.raster import Samples
from albumd.vision.version import WORKING_LONG_SIDE_PX
from benchmarks.measurement import Measurement, measure_cpu_seconds
from benchmarks.synthetic_dng import make_dng
from benchmarks.temporary_library import create_temporary_library

# Noise that brings a 12 MP JPEG to a phone's typical 3 MB. Decoding time depends on file size.
NOISE_SIGMA_LEVELS = 2.5
# Allowed cost ratio at ten times the pixels. Large buffers are freshly mapped by the kernel, which is slower.
MAX_GROWTH_RATIO = 20
POLL_INTERVAL_SECONDS = 0.002

Encoder = Callable[[Samples], bytes]


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure scans of JPEG, HEIC and RAW files, and the scaling of JPEG and TIFF."""
    cv2.setNumThreads(1)
    return [
        *compare_scan_with_decode("1 MP JPEG", 1, 40, encode_jpeg, simplejpeg.decode_jpeg),
        *compare_scan_with_decode("48 MP JPEG", 48, 8, encode_jpeg, simplejpeg.decode_jpeg, max_ratio=1),
        *compare_scan_with_decode("12 MP HEIC", 12, 3, encode_heic, lambda file: pillow_heif.open_heif(file).data),
        *compare_scan_with_decode(
            "24 MP RAW, full preview", 24, 6, lambda pixels: make_dng(pixels, pixels), develop_raw, max_ratio=1
        ),
        *compare_scan_with_decode(
            "24 MP RAW, small preview",
            24,
            4,
            lambda pixels: make_dng(pixels, pixels[::4, ::4]),
            develop_raw,
            max_ratio=1,
        ),
        *benchmark_scaling("JPEG", encode_jpeg),
        *benchmark_scaling("TIFF", encode_tiff),
    ]


@cache
def make_group_photo(megapixels: int) -> Samples:
    """Return a noisy 4:3 RGB image with two faces."""
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5 / 6) * 6
    left_half = astronaut()[:384, 100:356]  # type: ignore[no-untyped-call]
    pixels = cv2.resize(
        np.hstack([left_half, left_half[:, ::-1]]), (height * 4 // 3, height), interpolation=cv2.INTER_CUBIC
    )
    return add_noise(pixels)


def add_noise(pixels: Samples) -> Samples:
    """Add seeded Gaussian luminance noise to `pixels` in place, and return them."""
    noise = np.random.default_rng(0).normal(0, NOISE_SIGMA_LEVELS, (256, pixels.shape[1], 1)).round().astype(np.int16)
    for top in range(0, len(pixels), len(noise)):
        band = pixels[top : top + len(noise)]
        band[:] = (band + noise[: len(band)]).clip(0, 255)
    return pixels


def encode_jpeg(pixels: Samples) -> bytes:
    """Encode RGB `pixels` as a 4:2:0 JPEG of quality 92."""
    return bytes(simplejpeg.encode_jpeg(pixels, 92, colorsubsampling="420"))


def encode_heic(pixels: Samples) -> bytes:
    """Encode RGB `pixels` as a tiled HEIC."""
    file = io.BytesIO()
    picture = pillow_heif.from_pillow(Image.fromarray(pixels))
    picture.save(file, quality=45, tile_size=512, enc_params={"preset": "ultrafast"})  # Tiled, like a phone's.
    return file.getvalue()


def encode_tiff(pixels: Samples) -> bytes:
    """Encode RGB `pixels` as an uncompressed TIFF."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "TIFF")
    return file.getvalue()


def develop_raw(file: bytes) -> Samples:
    """Demosaic the RAW `file` at full size."""
    with rawpy.imread(io.BytesIO(file)) as raw:
        return raw.postprocess(use_camera_wb=True)


def compare_scan_with_decode(
    name: str,
    megapixels: int,
    photo_count: int,
    encode: Encoder,
    decode_fully: Callable[[bytes], object],
    max_ratio: float = np.inf,
) -> list[Measurement]:
    """Measure one worker's marginal scan time per photo, and its ratio to that of `decode_fully`."""
    files = [encode(np.roll(make_group_photo(megapixels), shift_px, axis=0)) for shift_px in range(photo_count + 1)]
    scan_seconds = (min(time_scan(files) for _ in range(2)) - min(time_scan(files[:1]) for _ in range(2))) / photo_count
    decode_seconds = min(measure_cpu_seconds(partial(decode_fully, file)) for file in files[:2])
    return [
        Measurement(f"scan, {name}", 1000 * scan_seconds, "ms"),
        Measurement(
            f"scan, {name}, over a plain full decode", scan_seconds / decode_seconds, "times", max_value=max_ratio
        ),
    ]


def time_scan(files: list[bytes]) -> float:
    """Return the wall-clock seconds of a scan of `files` with one worker."""
    with create_temporary_library(files, "[index]\nworkers = 1\n") as library:
        seconds = library.time_command("scan", library.photo_directory)
        if library.query_scalar("SELECT sum(face_count = 2) FROM photos") != len(files):
            raise RuntimeError(f"scan did not detect 2 faces in each of {len(files)} photos")
    return seconds


def time_decode(path: Path) -> float:
    """Return the CPU seconds to decode `path` for analysis."""
    return measure_cpu_seconds(lambda: decode(read_photo(path), WORKING_LONG_SIDE_PX))


def time_copy(path: Path) -> float:
    """Return the CPU seconds to open `path` and encode a copy."""
    return measure_cpu_seconds(lambda: encode_copy(open_original(read_photo(path)), Provenance(path.name, "0")))


def benchmark_scaling(name: str, encode: Encoder) -> list[Measurement]:
    """Measure the time and memory to read and to copy a photo, at 12 MP and at 120 MP."""
    measurements = []
    with tempfile.TemporaryDirectory() as directory:
        paths = {megapixels: Path(directory, str(megapixels)) for megapixels in (12, 120)}
        for megapixels, path in paths.items():
            path.write_bytes(encode(make_group_photo(megapixels)))
        for operation, job in (("read", time_decode), ("copy", time_copy)):
            small_costs, large_costs = (measure_time_and_memory(job, path) for path in paths.values())
            for metric, unit, small_cost, large_cost in zip(
                ("time", "memory"), ("ms", "MB"), small_costs, large_costs, strict=True
            ):
                measurements += [
                    Measurement(f"{operation} {name}, {metric} at 12 MP", small_cost, unit),
                    Measurement(
                        f"{operation} {name}, {metric} at 120 MP",
                        large_cost,
                        unit,
                        max_value=round(MAX_GROWTH_RATIO * small_cost),
                    ),
                ]
    return measurements


def measure_time_and_memory(job: Callable[[Path], float], path: Path) -> tuple[float, float]:
    """Run `job` in a new process, and return its CPU milliseconds and peak megabytes above the idle RSS."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), cv2.setNumThreads, (1,)) as pool:
        process = psutil.Process(pool.submit(get_process_id).result())
        idle_bytes = peak_bytes = process.memory_info().rss
        future = pool.submit(job, path)
        while not future.done():
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(POLL_INTERVAL_SECONDS)
        return 1000 * future.result(), (peak_bytes - idle_bytes) / 1e6


def get_process_id() -> int:
    """Return the process id. Defined here so that calling it makes the subprocess import this module."""
    return os.getpid()

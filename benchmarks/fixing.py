"""Time of `albumd fix --pending` on 12 MP JPEGs, relative to opening and saving them with Pillow."""

# mypy: allow-untyped-calls

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from albumd.imaging.raster import Samples
from benchmarks.formats import add_noise
from benchmarks.measurement import Measurement, get_child_cpu_seconds, measure_cpu_seconds
from benchmarks.temporary_library import create_temporary_library
from tests.support import pictures

IMAGE_SIZE_PX = (4000, 3000)
# Typical both of phone cameras and of manually saved edits.
JPEG_QUALITY = 92
PHOTO_COUNT = 24
BLINK_FILE = "IMG_20191112_111007.jpg"


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure red-eye and closed-eye fixes, and the speed-up from a second worker."""
    red_eye_jpeg = make_photo(pictures.make_red_eye_portrait(), 0)
    # Blurred, because the synthetic eyelids are sharper than the rest of the portrait.
    blink_jpeg = make_photo(cv2.GaussianBlur(pictures.make_blink_portrait(), (0, 0), 1), 0)
    donor_jpeg = make_photo(pictures.make_portrait(), 2)
    measurements = [
        *compare_with_pillow("red eyes", red_eye_jpeg, [], "pupil", max_ratio=1.5),
        *compare_with_pillow("borrowed eyes", blink_jpeg, [donor_jpeg], "donor", max_ratio=3),
    ]
    if data_directory:
        burst = {path.name: path.read_bytes() for path in sorted((data_directory / "test/bursts").glob("*.jpg"))}
        measurements += compare_with_pillow(
            "a real group's borrowed eyes", burst.pop(BLINK_FILE), [*burst.values()], "donor", 3
        )
    serial_seconds, parallel_seconds = (
        time_fix_per_photo(red_eye_jpeg, [], "pupil", worker_count)[1] for worker_count in (1, 2)
    )
    return [
        *measurements,
        Measurement("fix, two workers' time over one's", parallel_seconds / serial_seconds, "times", max_value=0.67),
    ]


def make_photo(portrait: Samples, second: int) -> bytes:
    """Return a 12 MP JPEG that contains `portrait`, taken `second` seconds into a burst."""
    pixels = pictures.make_faceless_image(size=IMAGE_SIZE_PX)
    face = cv2.resize(portrait, None, fx=1.25, fy=1.25, interpolation=cv2.INTER_CUBIC)
    pixels[1000 : 1000 + face.shape[0], 1500 : 1500 + face.shape[1]] = face
    exif, file = Image.Exif(), io.BytesIO()
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"2024:01:01 12:00:{second:02}"
    Image.fromarray(add_noise(np.roll(pixels, 5 * second, axis=1))).save(file, "JPEG", quality=JPEG_QUALITY, exif=exif)
    return file.getvalue()


def compare_with_pillow(
    name: str, photo: bytes, donors: Sequence[bytes], method: str, max_ratio: float
) -> list[Measurement]:
    """Measure the CPU time to fix `photo` by `method`, and its ratio to a Pillow open and save."""
    fix_seconds, _ = time_fix_per_photo(photo, donors, method, worker_count=1)
    with tempfile.TemporaryDirectory() as directory:
        original_path, copy_path = Path(directory, "a.jpg"), Path(directory, "b.jpg")
        original_path.write_bytes(photo)
        pillow_times = [
            measure_cpu_seconds(lambda: Image.open(original_path).save(copy_path, quality=JPEG_QUALITY))
            for _ in range(7)
        ]
    return [
        Measurement(f"fix, {name}", 1000 * fix_seconds, "ms"),
        Measurement(
            f"fix, {name}, over a Pillow open and save",
            fix_seconds / float(np.median(pillow_times)),
            "times",
            max_value=max_ratio,
        ),
    ]


def time_fix_per_photo(photo: bytes, donors: Sequence[bytes], method: str, worker_count: int) -> tuple[float, float]:
    """Return the marginal (CPU, wall-clock) seconds per photo, excluding start-up. CPU covers all processes."""
    counts = {"small": worker_count, "large": worker_count + PHOTO_COUNT}
    with create_temporary_library(
        donors, f"[index]\nworkers = {worker_count}\n[fix]\nclosed_eyes = 'donor'\n"
    ) as library:
        for subdirectory, photo_count in counts.items():
            (library.photo_directory / subdirectory).mkdir()
            for index in range(photo_count):
                (library.photo_directory / subdirectory / f"{index}.jpg").write_bytes(photo)
        library.time_command("scan", library.photo_directory)
        costs = []
        for subdirectory in counts:
            start_seconds = get_child_cpu_seconds()
            wall_seconds = library.time_command("fix", "--pending", library.photo_directory / subdirectory)
            costs.append((get_child_cpu_seconds() - start_seconds, wall_seconds))
        fixed_count = library.query_scalar(
            f"SELECT count(DISTINCT photo_id) FROM corrections WHERE method = '{method}'"
        )
    if fixed_count != sum(counts.values()):
        raise RuntimeError(f"only {fixed_count} photos were corrected by {method}, expected {sum(counts.values())}")
    small_cost, large_cost = costs
    return (large_cost[0] - small_cost[0]) / PHOTO_COUNT, (large_cost[1] - small_cost[1]) / PHOTO_COUNT

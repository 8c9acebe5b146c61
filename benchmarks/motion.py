"""Cost of using a photo's own video, and scaling of the donor search by name with library size."""

import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from sqlalchemy import insert

from albumd.config import AppPaths
from albumd.db.schema import face_names
from albumd.imaging.decode import decode
from albumd.library.session import Library
from albumd.people.eye_donors import find_donors
from benchmarks.bursts import FACES_PER_PHOTO, LIBRARY_SIZES, generate_shots, insert_shots
from benchmarks.fixing import make_photo
from benchmarks.formats import add_noise
from benchmarks.measurement import Measurement, get_child_cpu_seconds
from benchmarks.temporary_library import create_temporary_library
from tests.support import pictures
from tests.support.videos import encode_video

# mypy: allow-untyped-calls

# iPhone settings: HEVC at about 9 Mbit/s, with a key frame every half second.
FRAME_SIZE_PX, FRAME_COUNT, FRAMES_PER_SECOND = (1920, 1440), 45, 30
IPHONE_ENCODER_OPTIONS = {
    "preset": "ultrafast",
    "x265-params": "keyint=17:bframes=3:bitrate=9000:pools=1:log-level=none",
}
FIX_PHOTO_COUNT, SCAN_PHOTO_COUNT = 4, 100
# One photo in this many has a blink to find a donor for.
PHOTOS_PER_BLINK = 250


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure fixes and scans of Live Photos, and the donor search by name."""
    closed_jpeg, open_jpeg = (
        make_photo(cv2.GaussianBlur(portrait, (0, 0), 1), 0)
        for portrait in (pictures.make_blink_portrait(), pictures.make_portrait())
    )
    poses = [
        cv2.resize(decode(jpeg).pixels, FRAME_SIZE_PX, interpolation=cv2.INTER_AREA)
        for jpeg in (open_jpeg, closed_jpeg)
    ]
    poses = [add_noise(pose) for pose in poses]
    frames = [np.roll(poses[abs(i - FRAME_COUNT // 2) < 3], i - FRAME_COUNT // 2, axis=1) for i in range(FRAME_COUNT)]
    video = encode_video(frames, frames_per_second=FRAMES_PER_SECOND, codec="libx265", options=IPHONE_ENCODER_OPTIONS)
    live_seconds, still_seconds = (min(_time_scan(open_jpeg, sidecar) for _ in range(2)) for sidecar in (video, None))
    small_seconds, large_seconds = _time_donor_search()
    return [
        Measurement(
            "Eyes from a 12 MP Live Photo, with its copy, CPU", _time_fix(closed_jpeg, video), "s", max_value=1.5
        ),
        Measurement(
            "Scan of Live Photos with open eyes, against the stills alone",
            live_seconds / still_seconds,
            "×",
            max_value=1.05,
        ),
        Measurement(
            f"Donor search for one blink in {LIBRARY_SIZES[1]:,} photos",
            1000 * large_seconds * PHOTOS_PER_BLINK / LIBRARY_SIZES[1],
            "ms",
        ),
        Measurement(
            f"Donor search by name, {LIBRARY_SIZES[1]:,} against {LIBRARY_SIZES[0]:,} photos",
            large_seconds / small_seconds,
            "×",
            max_value=13,
        ),
    ]


def _time_fix(photo: bytes, video: bytes) -> float:
    """Return the marginal CPU seconds to fix one photo, excluding start-up."""
    with create_temporary_library([], "[index]\nworkers = 1\n") as library:
        for subdirectory, photo_count in (("small", 1), ("large", 1 + FIX_PHOTO_COUNT)):
            _write_photos(library.photo_directory / subdirectory, [photo] * photo_count, video)
        library.time_command("scan", library.photo_directory)
        times = [get_child_cpu_seconds()]
        for subdirectory in ("small", "large"):
            library.time_command("fix", "--pending", library.photo_directory / subdirectory)
            times.append(get_child_cpu_seconds())
        if library.query_scalar("SELECT count(*) FROM corrections WHERE method = 'motion'") != 2 + FIX_PHOTO_COUNT:
            raise RuntimeError(f"expected {2 + FIX_PHOTO_COUNT} corrections with method 'motion'")
    return float(np.diff(times, 2)[0] / FIX_PHOTO_COUNT)


def _time_scan(photo: bytes, video: bytes | None) -> float:
    pixels, rng = decode(photo).pixels, np.random.default_rng(0)
    with create_temporary_library([], "[index]\nworkers = 1\n") as library:
        photos = []
        for _ in range(SCAN_PHOTO_COUNT):  # Unique pixels, so that no analysis is reused.
            pixels[:64, :64] = rng.integers(0, 256, 3)
            photos.append(cv2.imencode(".jpg", pixels[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 92))[1].tobytes())
        _write_photos(library.photo_directory / "live", photos, video)
        start_seconds = get_child_cpu_seconds()
        library.time_command("scan", library.photo_directory)
        return get_child_cpu_seconds() - start_seconds


def _write_photos(directory: Path, photos: list[bytes], video: bytes | None) -> None:
    directory.mkdir()
    for index, photo in enumerate(photos):
        (directory / f"{index}.jpg").write_bytes(photo)
        if video:
            (directory / f"{index}.mov").write_bytes(video)


def _time_donor_search() -> list[float]:
    """Return the CPU seconds for each of LIBRARY_SIZES, with one person named in every second photo."""
    numbered_shots, cpu_times, shot_count = enumerate(generate_shots(np.random.default_rng(0)), start=1), [], 0
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Library.open(AppPaths.from_directory(Path(directory)))) as library,
    ):
        for size in LIBRARY_SIZES:
            while shot_count < size:
                batch = dict(islice(numbered_shots, 1000))
                shot_count += len(batch)
                with library.db.begin_write() as connection:
                    insert_shots(connection, batch)
                    names = [
                        {"file_id": shot_id, "face_id": shot_id * FACES_PER_PHOTO, "name": "Named"}
                        for shot_id in batch
                        if shot_id % 2
                    ]
                    connection.execute(insert(face_names), names)
            with library.db.begin_read() as connection:
                start = time.process_time()
                donor_lists = [
                    find_donors(connection, shot_id, shot_id * FACES_PER_PHOTO).other_donors
                    for shot_id in range(1, size, PHOTOS_PER_BLINK)
                ]
                cpu_times.append(time.process_time() - start)
            if not all(donor_lists):
                raise RuntimeError(f"find_donors returned no donor for a named face among {size} photos")
    return cpu_times

"""Scaling of grouping, ranking and donor search with library size, and the cost of signatures."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import cv2
import numpy as np
from sqlalchemy import Connection, insert

from albumd.config import AppPaths
from albumd.db.database import Database
from albumd.db.schema import contents, detected_faces, directories, files, pictures
from albumd.db.serialisation import pack_landmarks
from albumd.findings import Landmarks
from albumd.grouping.ranking import rank_stale_bursts
from albumd.grouping.regroup import regroup_pictures
from albumd.imaging.decode import decode
from albumd.library.session import Library
from albumd.people.eye_donors import find_donors
from albumd.vision.crops import Pyramid
from albumd.vision.faces.detector import detect_faces
from albumd.vision.similarity.metrics import FACE_BYTES, FACE_QUANTISATION_SCALE
from albumd.vision.similarity.signatures import (
    compute_appearance_signature,
    compute_scene_signature,
    compute_texture_signature,
)
from albumd.vision.version import WORKING_LONG_SIDE_PX
from benchmarks.measurement import Measurement

LIBRARY_SIZES = (10_000, 100_000)
BATCH_SIZE = 50
# One scene in ten is shot three times, and one in four has no EXIF data.
BURST_FRACTION, BURST_LENGTH, UNDATED_FRACTION = 0.1, 3, 0.25
FACES_PER_PHOTO = 2
DEFAULT_FACE_COLUMNS = {
    **dict.fromkeys(["y", "left_closed_score", "right_closed_score", "red_score", "yaw", "pitch", "roll"], 0),
    **dict.fromkeys(["sharpness", "exposure", "clarity"], 1),
    **dict.fromkeys(["w", "h"], 400),
    "landmarks": pack_landmarks(Landmarks(*((40.0 * index, 0.0) for index in range(len(Landmarks._fields))))),
}


class SyntheticShot(NamedTuple):
    """Signatures and metadata of a synthetic photo."""

    scene: bytes
    texture: bytes
    taken_at: str | None
    camera: str | None
    appearances: Sequence[bytes] = ()
    """One signature per face. The first face has closed eyes if `is_second_shot`."""
    is_second_shot: bool = False


def generate_shots(rng: np.random.Generator) -> Iterator[SyntheticShot]:
    """Yield synthetic shots indefinitely. A burst repeats a random scene and its faces with a small camera shift."""
    timestamp = datetime(2010, 1, 1)
    while True:
        pixels = cv2.resize(rng.integers(0, 256, (5, 5, 3), np.uint8), (106, 106), interpolation=cv2.INTER_CUBIC)
        identities = rng.standard_normal((FACES_PER_PHOTO, FACE_BYTES), np.float32)
        is_dated = rng.random() > UNDATED_FRACTION
        timestamp += timedelta(seconds=(20, 600)[rng.integers(2)])
        for index in range(BURST_LENGTH if rng.random() < BURST_FRACTION else 1):
            timestamp += timedelta(seconds=2)
            scene = compute_scene_signature(Pyramid(pixels[3 * index : 3 * index + 96, 2 * index : 2 * index + 96]))
            texture = b"\0" + rng.integers(75, 182, 128, np.uint8).tobytes()
            embeddings = identities + 0.6 * rng.standard_normal(identities.shape, np.float32) if index else identities
            norms = np.linalg.norm(embeddings, axis=1, keepdims=True)
            appearances = (128.5 + FACE_QUANTISATION_SCALE * embeddings / norms).astype(np.uint8)
            taken_at, camera = (timestamp.isoformat(), "Phone") if is_dated else (None, None)
            yield SyntheticShot(
                scene, texture, taken_at, camera, [bytes(appearance) for appearance in appearances], index == 1
            )


def insert_shots(connection: Connection, shots_by_id: dict[int, SyntheticShot]) -> None:
    """Insert the rows that the indexer would write for `shots_by_id`, which is keyed by picture id."""
    connection.execute(insert(directories).prefix_with("OR IGNORE"), {"id": 1, "path_bytes": b"/photos"})
    picture_values = {"width": 4000, "height": 3000, "analysis_version": "", "analysed_at": ""}
    file_values = {"directory_id": 1, "size": 0, "mtime_ns": 0, "ctime_ns": 0, "status": "ok"}
    rows = [
        {
            "id": shot_id,
            "picture_id": shot_id,
            "content_id": shot_id,
            "hash": str(shot_id),
            "path": f"/photos/{shot_id}.jpg",
        }
        | {"path_bytes": os.fsencode(f"/photos/{shot_id}.jpg"), **shot._asdict(), **picture_values, **file_values}
        for shot_id, shot in shots_by_id.items()
    ]
    for table in (pictures, contents, files):
        columns = rows[0].keys() & table.c.keys()
        connection.execute(insert(table), [{column: row[column] for column in columns} for row in rows])
    faces = [
        {"id": shot_id * FACES_PER_PHOTO + index, "picture_id": shot_id, "x": 1000 * index, "appearance": appearance}
        | {"closed_score": float(shot.is_second_shot and index == 0), **DEFAULT_FACE_COLUMNS}
        for shot_id, shot in shots_by_id.items()
        for index, appearance in enumerate(shot.appearances)
    ]
    if faces:
        connection.execute(insert(detected_faces), faces)


class ScalingResult(NamedTuple):
    """Cumulative CPU times at one library size, and the fraction of undated blinks that have a donor."""

    grouping_seconds: float
    donor_search_seconds: float
    undated_donor_fraction: float


def _grow_library(db: Database) -> Iterator[ScalingResult]:
    numbered_shots = enumerate(generate_shots(np.random.default_rng(0)), start=1)
    blinks: dict[int, SyntheticShot] = {}
    grouping_seconds = 0.0
    for photo_count in range(BATCH_SIZE, LIBRARY_SIZES[-1] + 1, BATCH_SIZE):
        batch = dict(islice(numbered_shots, BATCH_SIZE))
        blinks |= {shot_id: shot for shot_id, shot in batch.items() if shot.is_second_shot}
        with db.begin_write() as connection:
            insert_shots(connection, batch)
            start = time.process_time()
            regroup_pictures(connection, batch)
            rank_stale_bursts(connection)
            grouping_seconds += time.process_time() - start
        if photo_count in LIBRARY_SIZES:
            with db.begin_read() as connection:
                start = time.process_time()
                donors = {
                    shot_id: find_donors(connection, shot_id, shot_id * FACES_PER_PHOTO).burst_donors
                    for shot_id in blinks
                }
                search_seconds = time.process_time() - start
            yield ScalingResult(
                grouping_seconds,
                search_seconds,
                fmean(bool(donors[shot_id]) for shot_id, shot in blinks.items() if not shot.taken_at),
            )


def _benchmark_scaling() -> list[Measurement]:
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Library.open(AppPaths.from_directory(Path(directory)))) as library,
    ):
        small_result, large_result = _grow_library(library.db)
    small_label, large_label = (f"{size:,} photos" for size in LIBRARY_SIZES)
    max_ratio = 1.5 * LIBRARY_SIZES[1] / LIBRARY_SIZES[0]
    return [
        Measurement(f"Grouping and ranking {large_label}, CPU", large_result.grouping_seconds, "s"),
        Measurement(
            f"Grouping and ranking, {large_label} against {small_label}",
            large_result.grouping_seconds / small_result.grouping_seconds,
            "×",
            max_value=max_ratio,
        ),
        Measurement(f"Donor search for every blink in {large_label}, CPU", large_result.donor_search_seconds, "s"),
        Measurement(
            f"Donor search, {large_label} against {small_label}",
            large_result.donor_search_seconds / small_result.donor_search_seconds,
            "×",
            max_value=max_ratio,
        ),
        Measurement(
            f"Blinks without EXIF that find their donor in {large_label}",
            100 * large_result.undated_donor_fraction,
            "%",
            95,
        ),
    ]


def _benchmark_signatures(data_directory: Path) -> Measurement:
    cpu_times = []
    for path in sorted((data_directory / "test/bursts").glob("*.jpg")) * 3:
        pyramid = Pyramid(decode(path.read_bytes(), WORKING_LONG_SIDE_PX).pixels)
        meshes = detect_faces(pyramid)
        start = time.process_time()
        compute_scene_signature(pyramid)
        compute_texture_signature(pyramid)
        for mesh in meshes:
            compute_appearance_signature(pyramid, mesh)
        cpu_times.append(time.process_time() - start)
    return Measurement("Signatures of a 12 MP photo with four faces", 1000 * median(cpu_times), "ms")


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure scaling and, if `data_directory` is given, the signatures of real photos."""
    return _benchmark_scaling() + ([_benchmark_signatures(data_directory)] if data_directory else [])

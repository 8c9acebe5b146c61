"""Recall, false discovery rate and CPU time at 1600×1200 of each red-eye search, alone and combined."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import cv2

from albumd.vision.arrays import Pixels
from albumd.vision.crops import Pyramid, halve_image
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.redeye import detect_red_eyes, face_free
from albumd.vision.redeye.blobs import detect_red_blobs
from albumd.vision.redeye.detector import search_faces, search_image
from albumd.vision.redeye.eye_cascade import compute_eye_confidence
from albumd.vision.redeye.pairs import Circle
from benchmarks.measurement import Measurement
from training.common.datasets import read_labels, read_rgb
from training.red_eye.evaluate import Disc, is_detection_match

RED_EYE_DATASET, GROUP_DATASET, ROUND_COUNT = "test/red-eye", "test/bursts", 3
TIMING_SIZE_PX = (1600, 1200)


def detect_without_network(pyramid: Pyramid, _: Sequence[FaceMesh]) -> Sequence[Circle]:
    """Detect red eyes with the blob detector and the eye cascade only."""
    blobs = detect_red_blobs(pyramid, face_free.MAX_LONG_SIDE_PX, face_free.MIN_CONTRAST_LEVELS, face_free.MAX_PEAKS)
    return [blob for blob in blobs if compute_eye_confidence(pyramid, *blob[:3]) >= 0]


# No detector receives the flash flag.
DETECTORS: dict[str, Callable[[Pyramid, Sequence[FaceMesh]], Sequence[Circle]]] = {
    "seven steps and cascade, no network": detect_without_network,
    "face-free search": lambda pyramid, _: search_image(pyramid, None),
    "face-guided search": lambda pyramid, meshes: search_faces(pyramid, meshes, None),
    "both searches": lambda pyramid, meshes: detect_red_eyes(pyramid, meshes, None),
}


def resize_for_timing(pixels: Pixels) -> Pixels:
    """Scale `pixels` to fit TIMING_SIZE_PX, and pad by reflection so that the whole area has photo content."""
    scale = min(TIMING_SIZE_PX[0] / pixels.shape[1], TIMING_SIZE_PX[1] / pixels.shape[0])
    resized_pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    pad_y_px, pad_x_px = TIMING_SIZE_PX[1] - resized_pixels.shape[0], TIMING_SIZE_PX[0] - resized_pixels.shape[1]
    return cv2.copyMakeBorder(resized_pixels, 0, pad_y_px, 0, pad_x_px, cv2.BORDER_REFLECT)


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure each of DETECTORS on the labelled photos in `data_directory`."""
    if data_directory is None:
        print("Red eye needs labelled photos: pass --data.", file=sys.stderr)
        return []
    cv2.setNumThreads(1)
    hits: dict[str, list[bool]] = {name: [] for name in DETECTORS}
    false_flags: dict[str, list[bool]] = {name: [] for name in DETECTORS}
    cpu_times: dict[str, list[float]] = {name: [] for name in [*DETECTORS, "finding faces"]}
    for entry in (entry for entry in read_labels(data_directory, RED_EYE_DATASET) if entry["kind"] != "pet"):
        pixels = read_rgb(data_directory / RED_EYE_DATASET / entry["file"])
        pyramid, large_pyramid = Pyramid(pixels), Pyramid(resize_for_timing(pixels))
        meshes = detect_faces(pyramid)
        pupils = {Disc(label["x"], label["y"], label["r"]): label["severity"] for label in entry["pupils"]}
        required_pupils = [pupil for pupil, severity in pupils.items() if severity == "must"]
        start = time.process_time()
        large_meshes = detect_faces(large_pyramid)
        cpu_times["finding faces"].append(time.process_time() - start)
        for name, detect in DETECTORS.items():
            detections = detect(pyramid, meshes)
            hits[name] += [any(is_detection_match(pupil, eye) for eye in detections) for pupil in required_pupils]
            false_flags[name] += [not any(is_detection_match(pupil, eye) for pupil in pupils) for eye in detections]
            start = time.process_time()
            detect(large_pyramid, large_meshes)
            cpu_times[name].append(time.process_time() - start)

    measurements = []
    for name in DETECTORS:
        min_recall, max_false_rate = (95, 2) if name == "both searches" else (-math.inf, math.inf)
        measurements += [
            Measurement(
                f"{name}: found, of {len(hits[name])}", _compute_percentage(hits[name]), "%", min_value=min_recall
            ),
            Measurement(
                f"{name}: false, of {len(false_flags[name])} reported",
                _compute_percentage(false_flags[name]),
                "%",
                max_value=max_false_rate,
            ),
        ]
    measurements += [
        Measurement(f"{name}: median at 1600×1200", 1e3 * median(times), "ms") for name, times in cpu_times.items()
    ]
    return measurements + benchmark_negative_photos(data_directory)


def benchmark_negative_photos(data_directory: Path) -> list[Measurement]:
    """Measure the common case: 12 MP groups without red eyes or a flash flag."""
    photos = [
        halve_image(read_rgb(data_directory / GROUP_DATASET / entry["file"]))
        for entry in read_labels(data_directory, GROUP_DATASET)
    ]
    face_times, red_eye_times = [], []
    for pixels in photos * ROUND_COUNT:
        pyramid, start = Pyramid(pixels), time.process_time()
        meshes, faces_end = detect_faces(pyramid), time.process_time()
        detect_red_eyes(pyramid, meshes, None)
        face_times.append(faces_end - start)
        red_eye_times.append(time.process_time() - faces_end)
    return [
        Measurement("ordinary 12 MP group: both searches", 1e3 * median(red_eye_times), "ms"),
        Measurement(
            "ordinary 12 MP group: time over finding faces",
            median(red_eye_times) / median(face_times),
            "times",
            max_value=0.25,
        ),
    ]


def _compute_percentage(outcomes: list[bool]) -> float:
    return 100 * sum(outcomes) / max(len(outcomes), 1)

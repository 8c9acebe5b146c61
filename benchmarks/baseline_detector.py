"""Baseline for scan timings: a full decode and YuNet face detection, without eye classification."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pillow_heif

INPUT_SIZE_PX = (640, 480)
# albumd's workers retain freed memory, so the baseline does too. glibc reads these variables at process start.
MALLOC_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(10**9)}


@cache
def _load_detector(model_path: Path) -> cv2.FaceDetectorYN:
    cv2.setNumThreads(1)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    pillow_heif.options.DECODE_THREADS = 1
    return cv2.FaceDetectorYN.create(str(model_path), "", INPUT_SIZE_PX, 0.7)


def run_baseline_detector(model_path: Path, path: Path) -> None:
    """Decode the photo at `path`, and detect its faces with the YuNet model at `model_path`."""
    detector = _load_detector(model_path)
    pixels = pillow_heif.open_heif(path, bgr_mode=True) if pillow_heif.is_supported(path) else cv2.imread(str(path))
    detector.detect(cv2.resize(np.asarray(pixels), INPUT_SIZE_PX, interpolation=cv2.INTER_AREA))

"""Reads photos from clones of the public repositories that the mined faces come from."""

import subprocess
from pathlib import Path

import cv2
import numpy as np

from albumd.vision.arrays import Pixels

# Each collection's clone under the mirror directory, and the commit that the labels refer to.
COLLECTIONS = {
    "fiw": ("0tist+kinship-detection/repo", "0e8020395120b38d7d90a58861554e5ff59bd94d"),
    "har": ("nikhilkr31+human-action-recognition/repo", "a6faf38d3a64e86766ed208b265e3020ca3a18c4"),
}


def read_repository_photo(mirror_root: Path, collection: str, path: str) -> Pixels:
    """Decode the photo at `path` in the clone of `collection` as RGB."""
    clone, commit = COLLECTIONS[collection]
    content = subprocess.check_output(["git", "-C", mirror_root / clone, "show", f"{commit}:{path}"])
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB))

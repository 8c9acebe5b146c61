"""Labelled faces and their meshes, read from the data directory. Meshes are cached because detection is slow."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import platformdirs

from albumd.findings import Box
from albumd.vision.arrays import Pixels
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import FaceMesh

CACHE_DIRECTORY = platformdirs.user_cache_path("albumd-training")


@dataclass(frozen=True)
class LabelledFace:
    """A detected face with its label and the path of its photo."""

    path: Path
    label: dict[str, Any]
    """The labels.json entry: the photo's if it has one face, otherwise the face's."""
    mesh: FaceMesh

    @property
    def state(self) -> str:
        """The labelled eye state."""
        return str(self.label["state"])

    @property
    def person_id(self) -> str:
        """An identifier shared by one person's photos, if the dataset labels identities."""
        return f"train/{self.path.parent.name}/{self.label.get('person', self.path.name)}"

    def read_pixels(self) -> Pixels:
        """Decode the photo as RGB."""
        return read_rgb(self.path)


def read_rgb(path: Path) -> Pixels:
    """Decode `path` as RGB, uint8, shape (height, width, 3). Raise FileNotFoundError if it is unreadable."""
    pixels = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    if pixels is None:
        raise FileNotFoundError(path)
    return pixels


def read_labels(data_root: Path, dataset: str) -> list[dict[str, Any]]:
    """Return the entries of the labels.json file of `dataset`."""
    return list(json.loads((data_root / dataset / "labels.json").read_bytes()))


def iter_labelled_faces(data_root: Path, dataset: str) -> Iterator[LabelledFace]:
    """Yield the labelled faces of `dataset`, such as "train/portraits", omitting undetected faces."""
    for entry, meshes in zip(read_labels(data_root, dataset), load_detected_meshes(data_root, dataset), strict=True):
        for label in entry.get("faces", [entry]):
            if mesh := match_labelled_mesh(label, meshes):
                yield LabelledFace(data_root / dataset / entry["file"], label, mesh)


def match_labelled_mesh(label: dict[str, Any], meshes: list[FaceMesh]) -> FaceMesh | None:
    """Return the mesh that corresponds to `label`, or None."""
    return match_labelled_face(label, {mesh.box: mesh for mesh in meshes})


def match_labelled_face[T](label: dict[str, Any], faces: Mapping[Box, T]) -> T | None:
    """Return the face nearest the centre of the label's box, or the largest face if `label` has no box."""
    if "box" not in label:
        return faces[max(faces, key=lambda box: box.w)] if faces else None
    x, y, w, h = label["box"]

    def measure_offset(box: Box) -> float:
        dx, dy = box.x + box.w / 2 - x - w / 2, box.y + box.h / 2 - y - h / 2
        return float(max(abs(dx) / max(w, 1), abs(dy) / max(h, 1)))

    candidates = [box for box in faces if measure_offset(box) <= 0.5]
    return faces[min(candidates, key=measure_offset)] if candidates else None


def load_detected_meshes(data_root: Path, dataset: str) -> list[list[FaceMesh]]:
    """Return the meshes detected in each photo of `dataset`. Delete CACHE_DIRECTORY after changing the detector."""
    entries = read_labels(data_root, dataset)
    directory = data_root / dataset
    cache_path = CACHE_DIRECTORY / f"{hashlib.sha256(os.fsencode(directory.resolve())).hexdigest()[:16]}.npz"
    if not cache_path.exists():
        images = (read_rgb(directory / entry["file"]) for entry in entries)
        detections = [(index, mesh) for index, image in enumerate(images) for mesh in detect_faces(image)]
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        temporary_path = cache_path.with_suffix(f".{os.getpid()}.npz")
        mesh_points, logits = [mesh.points for _, mesh in detections], [mesh.logit for _, mesh in detections]
        np.savez(temporary_path, photos=[index for index, _ in detections], points=mesh_points, logits=logits)
        temporary_path.replace(cache_path)
    meshes: list[list[FaceMesh]] = [[] for _ in entries]
    with np.load(cache_path) as arrays:
        for photo_index, points, logit in zip(arrays["photos"], arrays["points"], arrays["logits"], strict=True):
            meshes[photo_index].append(FaceMesh(points, float(logit)))
    return meshes

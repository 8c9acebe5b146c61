"""Labelled face patches from each training set."""

import json
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from albumd.vision.arrays import Pixels
from albumd.vision.eyes.calibration import is_touching_neighbour
from albumd.vision.eyes.first_stage import EyePrediction, predict_eye_state
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import FaceMesh
from training.common.datasets import iter_labelled_faces, match_labelled_mesh, read_labels, read_rgb
from training.eye_state.second_stage.repositories import read_repository_photo

LABELS_PATH = Path(__file__).parent.with_name("eye_labels.json")
MINED_LABELS_PATH = Path(__file__).with_name("mined_labels.json")
# The collection name of Images of Groups, the family photos.
FAMILY_SOURCE = "groups"
FOLD_COUNT = 3
MAX_PATCH_IOD_PX, PATCH_RADIUS_IOD = 64, 1.7


@dataclass(frozen=True, eq=False)
class Sample:
    """A labelled face in a patch of its photo."""

    name: str
    source: str
    """The collection, or "synthetic"."""
    group: str
    """The photographer, family, person or clip. Cross-validation never splits a group."""
    state: str
    pixels: Pixels
    mesh: FaceMesh
    """In the coordinates of `pixels`."""
    prior: EyePrediction
    """The first stage's prediction on the original photo."""
    is_touching: bool
    """Whether another face of the photo touches this one."""

    @property
    def fold(self) -> int:
        """The index of the ensemble member that is not trained on this sample's group."""
        return zlib.crc32(self.group.encode()) % FOLD_COUNT


def iter_portrait_samples(data_root: Path) -> Iterator[Sample]:
    """Yield the portraits and pairs. Labels in LABELS_PATH override those of the data directory."""
    overrides = json.loads(LABELS_PATH.read_bytes())["portraits"]
    states = {data_root / "train/portraits" / file: state for state, files in overrides.items() for file in files}
    for source in ("portraits", "pairs"):
        for face in iter_labelled_faces(data_root, f"train/{source}"):
            state = states.get(face.path, face.state)
            yield _crop_sample(face.path.name, source, face.person_id, state, face.read_pixels(), face.mesh)


def iter_clip_samples(data_root: Path) -> Iterator[Sample]:
    """Yield the video frames that LABELS_PATH labels."""
    for file, frames in json.loads(LABELS_PATH.read_bytes())["clips"].items():
        states = {index: state for state, indices in frames.items() for index in indices}
        video = cv2.VideoCapture(str(data_root / "train/clips" / file), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        for index in range(max(states) + 1):
            video.grab()
            if index in states:
                pixels = cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB)
                if mesh := match_labelled_mesh({}, detect_faces(pixels)):
                    yield _crop_sample(f"{file}:{index}", "clips", file, states[index], pixels, mesh)


def iter_external_samples(external_root: Path, mirror_root: Path) -> Iterator[Sample]:
    """Yield the family faces, the hard faces and the faces that MINED_LABELS_PATH labels."""
    for dataset in ("train/families", "train/hard-faces"):
        for entry in read_labels(external_root, dataset):
            yield from _iter_entry_samples(entry, read_rgb(external_root / dataset / entry["file"]))
    for entry in json.loads(MINED_LABELS_PATH.read_bytes()):
        yield from _iter_entry_samples(entry, read_repository_photo(mirror_root, *entry["origin"]))


def _iter_entry_samples(entry: dict[str, Any], pixels: Pixels) -> Iterator[Sample]:
    source, path = entry["origin"]
    meshes, group = detect_faces(pixels), _get_group(source, path)
    for index, face in enumerate(entry["faces"]):
        if mesh := _match_eyes(face["eyes"], meshes):
            yield _crop_sample(f"{source}:{path}:{index}", source, group, face["state"], pixels, mesh, meshes)


def _match_eyes(eyes: Sequence[float], meshes: Sequence[FaceMesh]) -> FaceMesh | None:
    """Return the mesh whose eye midpoint is nearest that of `eyes`, if it is within half their distance."""
    points = np.reshape(eyes, (2, 2))
    offsets = {mesh: math.dist(np.mean(mesh.eye_centres, axis=0)[:2], points.mean(axis=0)) for mesh in meshes}
    candidates = [mesh for mesh in meshes if offsets[mesh] < math.dist(*points) / 2]
    return min(candidates, key=offsets.__getitem__, default=None)


def _get_group(source: str, path: str) -> str:
    """Return the photographer, family or person that `path` names, or else `path`."""
    if source == FAMILY_SOURCE:
        return Path(path).stem.rsplit("_", 1)[-1]
    match source, Path(path).parts:
        case ("fiw", ("train", group, *_)) | ("lfw", (_, group, _)):
            return group
    return path


def _crop_sample(
    name: str, source: str, group: str, state: str, pixels: Pixels, mesh: FaceMesh, meshes: Sequence[FaceMesh] = ()
) -> Sample:
    iod_px, centre = math.dist(*mesh.eye_centres), np.array(mesh.region[:2])
    left, top = np.maximum(centre - PATCH_RADIUS_IOD * iod_px, 0).astype(int)
    right, bottom = (centre + PATCH_RADIUS_IOD * iod_px).astype(int) + 1
    scale = min(MAX_PATCH_IOD_PX / iod_px, 1)
    patch = cv2.resize(pixels[top:bottom, left:right], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    points = ((mesh.points - (left, top, 0) + 0.5) * scale - 0.5).astype(np.float32)
    prior, is_touching = predict_eye_state(pixels, mesh), is_touching_neighbour(mesh, meshes)
    return Sample(name, source, group, state, patch, FaceMesh(points, mesh.logit), prior, is_touching)

"""Pairs of closed-eye and open-eye frames of one face, extracted from the blinks in train/clips."""

import math
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from albumd.vision.arrays import Pixels
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import FaceMesh, refine_mesh
from albumd.vision.motion.tracking import FaceCrop
from training.common.datasets import CACHE_DIRECTORY, LabelledFace, match_labelled_mesh, read_labels

ClosedOpenPair = tuple[LabelledFace, LabelledFace]

# Offsets from the blink at which to sample open eyes. In closer frames the rest of the face has not moved.
OFFSETS_SECONDS = (-1.5, -0.9, -0.5, 0.6, 1.0, 1.5)
MAX_POSE_DIFFERENCE_DEGREES = 10
# An open frame needs this fraction of the largest nearby lid gap, and a closed plus down score below the maximum.
MIN_LID_GAP_RATIO, MAX_CLOSED_SCORE = 0.9, 0.1


def extract_clip_pairs(data_root: Path) -> Iterator[ClosedOpenPair]:
    """Yield model-labelled pairs, writing their frames to CACHE_DIRECTORY. A label's `person` is the clip name."""
    rng = np.random.default_rng(0)
    for entry in read_labels(data_root, "train/clips"):
        with av.open(data_root / "train/clips" / entry["file"]) as clip:
            frame_rate = float(clip.streams.video[0].average_rate or 25)
            frames = list(clip.decode(video=0))
        for blink_index in entry["blinks"]:
            pixels = frames[blink_index].to_ndarray(format="rgb24")
            if mesh := match_labelled_mesh({}, detect_faces(pixels)):
                indices = (blink_index + round(offset * frame_rate) for offset in OFFSETS_SECONDS)
                images = [
                    frames[frame_index].to_ndarray(format="rgb24")
                    for frame_index in indices
                    if 0 <= frame_index < len(frames)
                ]
                open_faces = _find_open_faces(images, mesh)
                if open_faces:
                    open_face, name = open_faces[rng.integers(len(open_faces))], f"{entry['file']}-{blink_index}"
                    yield _save_frame(FaceCrop(pixels, mesh), name, "closed"), _save_frame(open_face, name, "open")


def _find_open_faces(images: list[Pixels], closed_mesh: FaceMesh) -> list[FaceCrop]:
    faces = [FaceCrop(image, refine_mesh(image, refine_mesh(image, closed_mesh))) for image in images]
    faces = [face for face in faces if face.mesh.logit > 0 and face.eye_classification.reason is None]
    max_lid_gap = max((face.lid_gap for face in faces), default=0)
    return [
        face
        for face in faces
        if face.lid_gap >= MIN_LID_GAP_RATIO * max_lid_gap
        and face.eye_classification.closed_score + (face.eye_classification.down_score or 0) < MAX_CLOSED_SCORE
        and math.hypot(
            face.mesh.yaw_degrees - closed_mesh.yaw_degrees, face.mesh.pitch_degrees - closed_mesh.pitch_degrees
        )
        <= MAX_POSE_DIFFERENCE_DEGREES
    ]


def _save_frame(face: FaceCrop, name: str, state: str) -> LabelledFace:
    path = CACHE_DIRECTORY / "clip-pairs" / f"{name}-{state}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), face.pixels[..., ::-1])
    return LabelledFace(path, {"state": state, "person": name.partition("-")[0]}, face.mesh)

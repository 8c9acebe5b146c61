"""Training crops for the fast mesh: faces and false proposals, cropped as they are during a scan."""

import math
from dataclasses import dataclass
from pathlib import Path
from random import Random

import cv2
import numpy as np

from albumd.vision.arrays import Pixels
from albumd.vision.crops import CropWindow, Pyramid, crop_window
from albumd.vision.faces import proposals
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import CROP_SCALE, FAST_INPUT_SIZE_PX, INPUT_SIZE_PX, FaceRegion, brighten_crop
from training.common.datasets import load_detected_meshes, read_labels, read_rgb
from training.face_detection.samples import HOLDOUT_INTERVAL, augment_lighting

# The fraction of crops from each source. Whole photos are oversampled: they are few, and representative of a library.
SOURCE_FRACTIONS = {"portraits": 0.55, "studio": 0.04, "albums": 0.13, "clips": 0.12, "proposals": 0.16}
FRAME_STEP = 12
MIN_PROPOSAL_LOGIT, MIN_PROPOSAL_SIZE_PX = -3, 28
# Crop resolutions are sampled from this range, to cover all face sizes.
CROP_SIDE_RANGE_PX = (54, 260)

ImageRegion = tuple[Pyramid, FaceRegion]


@dataclass(frozen=True)
class RegionDataset:
    """Image regions grouped by the keys of SOURCE_FRACTIONS."""

    regions_by_source: dict[str, list[ImageRegion]]

    def sample_crops(self, rng: Random) -> tuple[Pixels, Pixels]:
        """Return one augmented region, cropped for the full mesh and for the fast mesh."""
        (source,) = rng.choices(list(SOURCE_FRACTIONS), list(SOURCE_FRACTIONS.values()))
        pyramid, (x, y, size, angle) = rng.choice(self.regions_by_source[source])
        error_scale = rng.choice((0.5, 0.5, 1, 1, 2))
        x, y = (coordinate + rng.gauss(0, 0.03 * error_scale * size) for coordinate in (x, y))
        angle += rng.gauss(0, 0.07 * error_scale) if rng.random() < 0.97 else rng.uniform(-math.pi, math.pi)
        width = CROP_SCALE * size * rng.lognormvariate(0, 0.05 * error_scale)
        side = round(CROP_SIDE_RANGE_PX[0] * (CROP_SIDE_RANGE_PX[1] / CROP_SIDE_RANGE_PX[0]) ** rng.random())
        crop = pyramid.crop_window(CropWindow(x, y, width, angle, rng.random() < 0.5), (side, side))
        if rng.random() < 0.7:
            crop = _distort_crop(augment_lighting(crop, rng), rng)
        window = CropWindow((side - 1) / 2, (side - 1) / 2, side)
        full_crop = brighten_crop(crop_window(crop, window, INPUT_SIZE_PX))
        return full_crop, brighten_crop(crop_window(crop, window, FAST_INPUT_SIZE_PX))


def _distort_crop(crop: Pixels, rng: Random) -> Pixels:
    """Randomly apply an affine distortion, to vary the face shape, and JPEG compression."""
    if rng.random() < 0.5:
        skew = np.eye(2) + [[rng.gauss(0, 0.04) for _ in range(2)] for _ in range(2)]
        matrix = np.column_stack([skew, (1 - skew.sum(axis=1)) * len(crop) / 2])
        crop = cv2.warpAffine(crop, matrix, crop.shape[:2], borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.2:
        _, jpeg = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, rng.randint(40, 90)])
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return crop


def load_datasets(data_root: Path) -> tuple[RegionDataset, RegionDataset]:
    """Return the training set and the held-out set."""
    training_set, held_out_set = (RegionDataset({source: [] for source in SOURCE_FRACTIONS}) for _ in range(2))
    for source in ("portraits", "studio", "albums"):
        dataset = f"train/{source}"
        entries = zip(read_labels(data_root, dataset), load_detected_meshes(data_root, dataset), strict=True)
        for index, (entry, meshes) in enumerate(entries):
            regions = (training_set if index % HOLDOUT_INTERVAL else held_out_set).regions_by_source
            pyramid = Pyramid(read_rgb(data_root / dataset / entry["file"]))
            regions[source] += [(pyramid, mesh.region) for mesh in meshes]
            if source == "albums" or not meshes:
                regions["proposals"] += [(pyramid, region) for region in _find_proposals(pyramid)]
    for index, entry in enumerate(read_labels(data_root, "train/clips")):
        regions = (training_set if index % HOLDOUT_INTERVAL else held_out_set).regions_by_source
        regions["clips"] += _detect_video_faces(data_root / "train/clips" / entry["file"])
    return training_set, held_out_set


def _find_proposals(pyramid: Pyramid) -> list[FaceRegion]:
    """Return the proposals that the refinement network accepts: undetected faces and false positives."""
    candidates = proposals.propose_faces(pyramid.pixels, MIN_PROPOSAL_LOGIT)
    refinements = (proposals.refine_proposal(pyramid, candidate) for candidate in candidates)
    faces = (face for face in refinements if face.logit > MIN_PROPOSAL_LOGIT and face.size > MIN_PROPOSAL_SIZE_PX)
    return [(face.x, face.y, face.size, face.angle_radians) for face in faces]


def _detect_video_faces(path: Path) -> list[ImageRegion]:
    video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    regions: list[ImageRegion] = []
    while all(video.grab() for _ in range(FRAME_STEP)):
        pyramid = Pyramid(cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB))
        regions += [(pyramid, mesh.region) for mesh in detect_faces(pyramid)]
    return regions

"""Training samples for the face proposal networks: rotated and relit faces on photos whose own faces are erased."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, Pyramid, crop_window, halve_image
from albumd.vision.faces import proposals
from albumd.vision.faces.mesh import FaceRegion
from training.common.datasets import load_detected_meshes, match_labelled_mesh, read_labels, read_rgb

# Each face is stored upright and centred in a square patch.
PATCH_SIDE_PX, PATCH_FACE_SIZE_PX = 96, 36
HOLDOUT_INTERVAL = 15
# Faces without a mesh are used only if they have one of these states, which are clearly visible.
USABLE_STATES = ("open", "closed", "down", "unlabelled")
MIN_FACE_SIZE_PX = 24
# Faces in whole photos are oversampled: they are few, and representative of a library.
ALBUM_REPEAT_COUNT = 3
CANVAS_SIDE_PX = 96
# Thresholds for mining false positives and hard negatives.
MIN_PROPOSAL_LOGIT, MIN_HARD_PROPOSAL_LOGIT, MIN_REFINED_LOGIT = -5, -3.5, -4
_CELL_INDICES = np.arange(CANVAS_SIDE_PX // proposals.STRIDE_PX)
CELL_CENTRES = np.add.outer(1j * _CELL_INDICES, _CELL_INDICES) * proposals.STRIDE_PX
CELL_CENTRES += proposals.CELL_OFFSET_PX * (1 + 1j)
# A target is the six network outputs, the classification weight and the regression weight.
TARGET_LENGTH = 8
NEGATIVE_TARGET = np.array([0, 0, 0, 0, 0, 0, 1, 0], np.float32)
_OVEREXPOSURE_LUT = (255 - 255 * (1 - np.arange(256) / 255) ** 4).astype(np.uint8)
_CENTRE_DISTANCES = np.hypot(*np.mgrid[:PATCH_SIDE_PX, :PATCH_SIDE_PX] - (PATCH_SIDE_PX - 1) / 2)
_FEATHER_MASK = np.clip((1.15 * PATCH_FACE_SIZE_PX - _CENTRE_DISTANCES) / (0.3 * PATCH_FACE_SIZE_PX), 0, 1)


@dataclass(frozen=True)
class FacePatch:
    """An upright face crop with an alpha channel."""

    pixels: Array
    """Square RGBA, uint8. Alpha is 255 inside the source photo, and is feathered away from the face."""
    has_mesh: bool
    """Whether a mesh located the face. Undetected faces are located by their label."""


@dataclass(frozen=True)
class AnnotatedPhoto:
    """A whole photo with its face regions."""

    pyramid: Pyramid
    face_regions: list[FaceRegion]
    ignored_regions: list[FaceRegion]
    """Labelled faces without a mesh, which are neither positives nor negatives."""


@dataclass(frozen=True)
class FaceDataset:
    """The source images from which samples are generated."""

    faces: list[FacePatch]
    photos: list[AnnotatedPhoto]
    backgrounds: list[Pyramid]
    """Whole photos with their faces erased."""
    close_ups: list[Pixels]
    """Faces too large for the proposal network, whose eyes and mouths are negatives."""


def load_datasets(data_root: Path) -> tuple[FaceDataset, FaceDataset]:
    """Return the training set and the held-out set."""
    training_set, held_out_set = FaceDataset([], [], [], []), FaceDataset([], [], [], [])
    for name in ("train/portraits", "train/studio", "train/albums"):
        entries = zip(read_labels(data_root, name), load_detected_meshes(data_root, name), strict=True)
        for index, (entry, meshes) in enumerate(entries):
            dataset = training_set if index % HOLDOUT_INTERVAL else held_out_set
            pixels = read_rgb(data_root / name / entry["file"])
            photo = AnnotatedPhoto(Pyramid(pixels), [], [])
            for label in entry.get("faces", [entry]):
                mesh = match_labelled_mesh(label, meshes)
                if mesh and entry.get("from") == "WIDER FACE":  # Crops are centred, and may show other faces.
                    mesh = match_labelled_mesh({"box": np.tile(pixels.shape[1::-1], 2) * (0.3, 0.3, 0.4, 0.4)}, meshes)
                region = mesh.region if mesh else _estimate_region(label, pixels)
                if region is None:
                    continue
                (photo.face_regions if mesh else photo.ignored_regions).append(region)
                if region[2] >= MIN_FACE_SIZE_PX and (mesh or label["state"] in USABLE_STATES):
                    patch = FacePatch(_extract_patch(pixels, *region), bool(mesh))
                    dataset.faces.extend([patch] * (ALBUM_REPEAT_COUNT if "faces" in entry else 1))
                    if mesh and region[2] > 4 * PATCH_FACE_SIZE_PX and "faces" not in entry:
                        window = CropWindow(*region[:2], 1.6 * region[2])
                        dataset.close_ups.append(crop_window(pixels, window, (192, 192)))
            if "faces" in entry:
                dataset.photos.extend([photo] * min(len(photo.face_regions), 5))
                boxes = [face["box"] for face in entry["faces"]]
                dataset.backgrounds.append(Pyramid(_erase_faces(pixels.copy(), boxes)))
    return training_set, held_out_set


def _estimate_region(label: dict[str, Array], pixels: Pixels) -> FaceRegion | None:
    if "box" in label:
        x, y, w, h = label["box"]
        return x + w / 2, y + 0.53 * h, 0.95 * max(w, h), 0
    # The face size as a fraction of the image height, for collections that are cropped uniformly.
    fraction = {"CEW": 0.85, "UTKFace": 0.9, "WIDER FACE": 0.47}.get(str(label.get("from")))
    return (pixels.shape[1] / 2, 0.52 * len(pixels), fraction * len(pixels), 0) if fraction else None


def _extract_patch(pixels: Pixels, x: float, y: float, size: float, angle: float) -> Array:
    window = CropWindow(x, y, size * PATCH_SIDE_PX / PATCH_FACE_SIZE_PX, angle)
    patch_size = PATCH_SIDE_PX, PATCH_SIDE_PX
    coverage = crop_window(np.full(pixels.shape[:2], 255, np.uint8), window, patch_size, cv2.BORDER_CONSTANT)
    return np.dstack([crop_window(pixels, window, patch_size), (coverage * _FEATHER_MASK).astype(np.uint8)])


def _erase_faces(pixels: Pixels, boxes: list[list[int]]) -> Pixels:
    for x, y, w, h in boxes:
        face = pixels[max(y, 0) : y + h, max(x, 0) : x + w]
        face[:] = cv2.mean(face)[:3]
    return pixels


def sample_background(dataset: FaceDataset, side: int, rng: Random) -> Pixels:
    """Return a face-free crop of `side` pixels at a random scale and roll, sometimes with swapped channels."""
    if side <= CANVAS_SIDE_PX and rng.random() < 0.08:
        source = rng.choice(dataset.close_ups)
    else:
        source = rng.choice(dataset.backgrounds).get_level(rng.choice((0, 1, 1, 1, 2, 2, 3)))
    x, y = (rng.uniform(0.1, 0.9) * length for length in source.shape[1::-1])
    window = CropWindow(x, y, side * rng.uniform(0.8, 1.6), _sample_roll(rng), rng.random() < 0.5)
    crop = crop_window(source, window, (side, side), cv2.BORDER_REFLECT if len(source) != 192 else cv2.BORDER_REPLICATE)
    return cv2.cvtColor(crop, cv2.COLOR_RGB2BGR) if rng.random() < 0.1 else crop


def _sample_roll(rng: Random) -> float:
    return rng.gauss(0, 0.22) if rng.random() < 0.62 else rng.uniform(-math.pi, math.pi)


def _paste_face(canvas: Pixels, face: FacePatch, position: complex, size: float, angle: float, rng: Random) -> None:
    """Blend `face` into `canvas` in place, centred at `position` (x + yj)."""
    radius = int(1.2 * size)
    left, top = max(int(position.real) - radius, 0), max(int(position.imag) - radius, 0)
    destination = canvas[top : int(position.imag) + radius, left : int(position.real) + radius]
    source = face.pixels[:, ::-1] if rng.random() < 0.5 else face.pixels
    if size < rng.uniform(0.5, 0.75) * PATCH_FACE_SIZE_PX:
        source = halve_image(source)
    scale = PATCH_FACE_SIZE_PX * len(source) / PATCH_SIDE_PX / size
    transform = scale * complex(math.cos(angle), -math.sin(angle))
    origin = (len(source) - 1) / 2 * (1 + 1j) + transform * (complex(left, top) - position)
    matrix = np.array([[transform.real, -transform.imag, origin.real], [transform.imag, transform.real, origin.imag]])
    crop = cv2.warpAffine(source, matrix, destination.shape[1::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    alpha = crop[..., 3] * np.float32(1 / 255)
    background = destination if rng.random() < 0.9 else np.zeros_like(destination)
    destination[:] = cv2.blendLinear(cv2.cvtColor(crop, cv2.COLOR_RGBA2RGB), background, alpha, 1 - alpha)


def augment_lighting(pixels: Pixels, rng: Random) -> Pixels:
    """Apply random exposure, colour cast, desaturation, haze and blur."""
    saturation = 0 if rng.random() < 0.1 else rng.uniform(0.7, 1.25)
    gain = math.exp(rng.gauss(-0.1, 0.25) - (rng.uniform(0, 1.8) if rng.random() < 0.12 else 0))
    haze = rng.uniform(0, 0.6) if rng.random() < 0.12 else 0
    tint = 0.35 if rng.random() < 0.12 else 0.06
    gains = np.array([[gain * (1 - haze) * math.exp(rng.gauss(0, tint))] for _ in range(3)])
    matrix = np.full((3, 4), 220.0 * haze * gain)
    matrix[:, :3] = gains * (saturation * np.eye(3) + (1 - saturation) / 3)
    pixels = cv2.transform(pixels, matrix)
    if rng.random() < 0.08:
        pixels = cv2.LUT(pixels, _OVEREXPOSURE_LUT)
    return cv2.GaussianBlur(pixels, (3, 3), rng.uniform(0.4, 0.9)) if rng.random() < 0.15 else pixels


def _encode_target(has_mesh: bool, offset: complex, size: float, angle: float) -> list[float]:
    return [1, offset.real, offset.imag, math.log(size), math.cos(angle), math.sin(angle), 1, has_mesh]


def make_proposal_sample(dataset: FaceDataset, rng: Random) -> tuple[Array, Array]:
    """Return a proposal network input that contains a few faces, and the target of each output cell."""
    targets = np.tile(NEGATIVE_TARGET, (*CELL_CENTRES.shape, 1))
    canvas = (_crop_photo if rng.random() < 0.15 else _make_collage)(dataset, targets, rng)
    return cv2.LUT(augment_lighting(canvas, rng), proposals.LOG_LUT), targets


def _make_collage(dataset: FaceDataset, targets: Array, rng: Random) -> Pixels:
    canvas, spread = sample_background(dataset, CANVAS_SIDE_PX, rng), rng.uniform(0.2, 0.3) * CANVAS_SIDE_PX
    for corner in rng.sample([-1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j], rng.choice((0, 2, 4, 4, 4, 4))):
        position = CANVAS_SIDE_PX / 2 * (1 + 1j) + corner * spread + complex(rng.uniform(-4, 4), rng.uniform(-4, 4))
        face, size, angle = rng.choice(dataset.faces), _sample_face_size(rng), _sample_roll(rng)
        if rng.random() < 0.3:
            face = _make_negative_patch(face, sample_background(dataset, PATCH_SIDE_PX, rng))
        else:
            _assign_targets(targets, position, size, angle, face.has_mesh)
        _paste_face(canvas, face, position, size, angle, rng)
    return canvas


def _replicate_border(face: FacePatch, rng: Random) -> FacePatch:
    """Simulate a face at the image edge: replicate the border pixels, which may cut into the face."""
    pixels = face.pixels.copy()
    if rng.random() < 0.4:
        margins = (PATCH_SIDE_PX / 2 - rng.uniform(0.33, 0.8) * PATCH_FACE_SIZE_PX for _ in range(4))
        top, bottom, left, right = map(round, margins)
        pixels = cv2.copyMakeBorder(pixels[top:-bottom, left:-right], top, bottom, left, right, cv2.BORDER_REPLICATE)
    pixels[..., 3] = 255
    return FacePatch(pixels, face.has_mesh)


def _occlude_face(face: FacePatch, texture: Pixels, rng: Random) -> FacePatch:
    """Simulate occlusion by a hand, cup, scarf or hat. The eyes remain visible."""
    x, y = rng.uniform(-0.4, 0.4), rng.uniform(0.35, 0.6) if rng.random() < 0.75 else -0.65
    centre = tuple(round(PATCH_SIDE_PX / 2 + fraction * PATCH_FACE_SIZE_PX) for fraction in (x, y))
    radius = round(rng.uniform(0.2, 0.8) * PATCH_FACE_SIZE_PX), round(rng.uniform(0.2, 0.38) * PATCH_FACE_SIZE_PX)
    mask = cv2.ellipse(np.zeros(face.pixels.shape[:2], np.uint8), centre, radius, rng.gauss(0, 15), 0, 360, (255,), -1)
    pixels, occluder = face.pixels.copy(), cv2.resize(texture, (PATCH_SIDE_PX, PATCH_SIDE_PX))
    if rng.random() < 0.4:  # A skin-coloured occluder.
        skin = np.median(pixels[PATCH_SIDE_PX // 2, PATCH_SIDE_PX // 2 - 10 : PATCH_SIDE_PX // 2 + 10, :3], axis=0)
        occluder = (skin * (0.75 + occluder.mean(axis=2, keepdims=True) / 510)).clip(0, 255).astype(np.uint8)
    pixels[mask > 0, :3] = occluder[mask > 0]
    return FacePatch(pixels, face.has_mesh)


def _make_negative_patch(face: FacePatch, texture: Pixels) -> FacePatch:
    """Return `texture` with the alpha of `face`, so that the network cannot learn to detect pasted edges."""
    return FacePatch(cv2.insertChannel(face.pixels[..., 3], cv2.cvtColor(texture, cv2.COLOR_RGB2RGBA), 3), False)


def _crop_photo(dataset: FaceDataset, targets: Array, rng: Random) -> Pixels:
    photo = rng.choice(dataset.photos)
    x, y, size, _ = rng.choice(photo.face_regions)
    scale, roll = size / _sample_face_size(rng), _sample_roll(rng)
    centre = complex(x, y) + scale * complex(rng.uniform(-30, 30), rng.uniform(-30, 30))
    for region in photo.ignored_regions + photo.face_regions:
        position = (complex(*region[:2]) - centre) / cmath.rect(scale, roll) + (CANVAS_SIDE_PX - 1) / 2 * (1 + 1j)
        size = region[2] / scale
        if region in photo.face_regions and proposals.MIN_PROPOSAL_SIZE_PX <= size <= proposals.MAX_PROPOSAL_SIZE_PX:
            _assign_targets(targets, position, size, region[3] - roll, True)
        elif size < 1.5 * proposals.MAX_PROPOSAL_SIZE_PX:
            targets[np.abs(CELL_CENTRES - position) < 4 + size / 2, 6] = 0
    window = CropWindow(centre.real, centre.imag, CANVAS_SIDE_PX * scale, roll)
    return photo.pyramid.crop_window(window, (CANVAS_SIDE_PX, CANVAS_SIDE_PX))


def _sample_face_size(rng: Random) -> float:
    size_ratio = proposals.MAX_PROPOSAL_SIZE_PX / proposals.MIN_PROPOSAL_SIZE_PX
    return float(proposals.MIN_PROPOSAL_SIZE_PX * size_ratio ** rng.random())


def _assign_targets(targets: Array, position: complex, size: float, angle: float, has_mesh: bool) -> None:
    """Make the nearest cell a positive. Adjacent cells get a regression target but no classification loss."""
    distances, anchor_size = np.abs(CELL_CENTRES - position), proposals.ANCHOR_SIZE_PX
    targets[distances < 4 + 0.3 * size, 6] = 0
    for cell in zip(*np.nonzero(distances < proposals.STRIDE_PX), strict=True):
        offset = (position - CELL_CENTRES[cell]) / anchor_size
        targets[cell] = _encode_target(has_mesh, offset, size / anchor_size, angle)
        targets[cell][6] = distances[cell] == distances.min()


def mine_false_positives(
    dataset: FaceDataset, count: int, rng: Random, *, is_refined: bool = False
) -> Iterator[Pixels]:
    """Yield refinement crops of the trained proposal network's false positives.

    With `is_refined`, yield only those that the trained refinement network accepts, both before and after refinement.
    """
    while count > 0:
        pyramid = Pyramid(sample_background(dataset, rng.choice((CANVAS_SIDE_PX, 4 * CANVAS_SIDE_PX)), rng))
        level = rng.choice((0, 0, 1))
        min_logit = MIN_HARD_PROPOSAL_LOGIT if is_refined else MIN_PROPOSAL_LOGIT
        for proposal in proposals.propose_faces(pyramid.get_level(level), min_logit):
            x, y, size = ((value + 0.5) * 2**level - 0.5 for value in (proposal.x, proposal.y, proposal.size))
            if len(pyramid.pixels) == CANVAS_SIDE_PX and size > 32:  # This may be a close-up's real face.
                continue
            candidates = [proposals.FaceProposal(x, y, size, proposal.angle_radians, 0)]
            if is_refined:
                refinement = proposals.refine_proposal(pyramid, candidates[0])
                candidates = [*candidates, refinement] if refinement.logit > MIN_REFINED_LOGIT else []
            count -= len(candidates)
            yield from (proposals.crop_proposal(pyramid, candidate) for candidate in candidates)


def make_refinement_sample(dataset: FaceDataset, negatives: list[Pixels], rng: Random) -> tuple[Array, Array]:
    """Return a refinement input and its target: a face with simulated localisation error, or one of `negatives`."""
    side = proposals.REFINEMENT_SIZE_PX[0]
    if rng.random() < 0.5:
        crop = rng.choice(negatives)
        if rng.random() < 0.3:
            negative_patch = _make_negative_patch(rng.choice(dataset.faces), cv2.resize(crop, (PATCH_SIDE_PX,) * 2))
            crop = rng.choice(negatives).copy()
            centre = (side - 1) / 2 * (1 + 1j)
            _paste_face(crop, negative_patch, centre, rng.uniform(0.45, 0.7) * side, rng.gauss(0, 0.2), rng)
        crop = augment_lighting(crop[:, ::-1] if rng.random() < 0.5 else crop, rng)
        return proposals.preprocess_proposal_crop(crop), NEGATIVE_TARGET
    anchor_size, error_scale = side / proposals.REFINEMENT_CROP_SCALE, rng.choice((0.4, 1, 1, 1.6))
    offset = complex(rng.gauss(0, 0.08), rng.gauss(0, 0.08)) * error_scale
    size = math.exp(rng.gauss(0, 0.13) * error_scale)
    angle = rng.gauss(0, 0.25) * error_scale if rng.random() < 0.88 else rng.uniform(-math.pi, math.pi)
    face, crop = rng.choice(dataset.faces), rng.choice(negatives).copy()
    if rng.random() < 0.15:
        face = _occlude_face(face, rng.choice(negatives), rng)
    if rng.random() < 0.5:
        face = _replicate_border(face, rng)
    _paste_face(crop, face, (side - 1) / 2 * (1 + 1j) + offset * anchor_size, size * anchor_size, angle, rng)
    target = np.array(_encode_target(face.has_mesh, offset, size, angle), np.float32)
    return proposals.preprocess_proposal_crop(augment_lighting(crop, rng)), target

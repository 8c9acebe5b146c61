"""Train models/open_eyes.npz.

Usage: python -m training.eye_opening.train DATA
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array, Pixels
from albumd.vision.faces.iris import detect_eye_contour
from albumd.vision.faces.mesh import FaceMesh, fit_mesh_from_landmarks
from albumd.vision.filters import blur_image, convert_to_log
from albumd.vision.opening import OpeningRefusedError, invent_eyes
from albumd.vision.opening.eye_frame import (
    EyeFrame,
    compute_closed_eye_frames,
    compute_ellipse_distance,
    compute_eye_frames,
)
from albumd.vision.opening.model import MODEL_FILE, OpenEyesModel
from albumd.vision.opening.pca import JointPca
from albumd.vision.opening.prediction import (
    TEXTURE_GRID,
    OpenEyePredictor,
    extract_eye_context,
    extract_texture,
    pack_open_eye_vector,
)
from albumd.vision.opening.shape import compute_eye_shape
from albumd.vision.opening.tone_correction import TONE_GRID, TONE_SAMPLES_PER_UNIT, extract_tone_features
from training.common.command import initialise_command
from training.common.datasets import LabelledFace, iter_labelled_faces
from training.eye_opening.clip_pairs import ClosedOpenPair, extract_clip_pairs
from training.eye_opening.exemplars import extract_exemplars
from training.eye_opening.joint_pca import fit_joint_pca, reduce_rank

# Outside these limits, too little sclera and iris is visible to learn their tone.
MIN_EYE_WIDTH_PX, MAX_YAW_DEGREES = 18, 35
# Selected by the error on held-out people.
CONTEXT_RIDGE, LID_RIDGE, TONE_RIDGE = 0.05, 1.0, 0.5
CONTEXT_RANK, LID_RANK, TONE_RANK = 40, 12, 12
# Each closed eye is also sampled at this many random offsets, to simulate mesh error.
JITTER_COUNT, JITTER_SIGMA_EYE_UNITS = 2, 0.03
SEARCH_OFFSETS_EYE_UNITS = list(product(np.arange(-2, 3) / 32, np.arange(-3, 4) / 32))
# In grid cells. With less blur, the residual would superimpose the outline of the mean eye.
TONE_SIGMA_CELLS = 0.7


def load_closed_open_pairs(data_root: Path, dataset: str) -> list[ClosedOpenPair]:
    """Return the (closed, open) pairs of `dataset` in which both faces were detected."""
    faces = {(face.label["pair"], face.state): face for face in iter_labelled_faces(data_root, dataset)}
    return [
        (faces[pair_id, state], faces[pair_id, "open"])
        for pair_id, state in faces
        if state == "closed" and (pair_id, "open") in faces
    ]


def jitter_frame(frame: EyeFrame, rng: np.random.Generator) -> list[EyeFrame]:
    """Return `frame` followed by JITTER_COUNT randomly shifted copies."""
    return [frame, *(frame.shift_origin(*shift) for shift in rng.normal(0, JITTER_SIGMA_EYE_UNITS, (JITTER_COUNT, 2)))]


def extract_open_eye(pixels: Pixels, mesh: FaceMesh, side: int, skin: Array) -> tuple[Array, Array]:
    """Return the eye's texture and shape. Eye coordinates mirror the right eye, so both sides share one model."""
    frame = compute_eye_frames(mesh)[side]
    shape = compute_eye_shape(detect_eye_contour(pixels, mesh, side), frame)
    return extract_texture(pixels, frame, skin, shape), shape


def fit_context_pca(faces: Iterable[LabelledFace]) -> JointPca:
    """Fit the joint PCA from the surrounding face to an open eye's texture and shape."""
    known, unknown = [], []
    for face in faces:
        frames = compute_eye_frames(face.mesh)
        is_measurable = frames[0].unit_px >= MIN_EYE_WIDTH_PX and abs(face.mesh.yaw_degrees) <= MAX_YAW_DEGREES
        if is_measurable and face.state == "open":
            pixels = face.read_pixels()
            for side, frame in enumerate(frames):
                context = extract_eye_context(pixels, face.mesh, frame, side)
                known.append(context.features)
                texture, shape = extract_open_eye(pixels, face.mesh, side, context.skin_log_colour)
                unknown.append(pack_open_eye_vector(texture, shape))
    return reduce_rank(fit_joint_pca(np.array(known), np.array(unknown), CONTEXT_RIDGE), np.array(known), CONTEXT_RANK)


def compute_residuals(pairs: Sequence[ClosedOpenPair], context_pca: JointPca) -> tuple[Array, Array]:
    """Return the residuals of each closed texture, and of the same eye open, from the `context_pca` prediction."""
    rng = np.random.default_rng(0)
    rim_mask = compute_ellipse_distance(TEXTURE_GRID, 0.7, 0.5, 0.45) > 1
    known, unknown = [], []
    for closed_face, open_face in pairs:
        pixels, open_pixels = closed_face.read_pixels(), open_face.read_pixels()
        for side, closed_frame in enumerate(compute_closed_eye_frames(closed_face.mesh)):
            target, shape = extract_open_eye(open_pixels, open_face.mesh, side, np.zeros(3, np.float32))
            for frame in jitter_frame(closed_frame, rng):
                context = extract_eye_context(pixels, closed_face.mesh, frame, side)
                texture = extract_texture(pixels, frame, context.skin_log_colour)
                difference = texture - target
                offset = np.median(difference[rim_mask], axis=0)
                relit_texture = target + offset
                prediction = context_pca.predict_unknown(context.features)
                known.append(texture.ravel() - prediction[: texture.size])
                unknown.append(pack_open_eye_vector(relit_texture, shape) - prediction)
    return np.array(known), np.array(unknown)


def fit_lid_pca(pairs: Sequence[ClosedOpenPair], context_pca: JointPca) -> JointPca:
    """Fit the joint PCA from closed-lid residuals to open-eye residuals."""
    known, unknown = compute_residuals(pairs, context_pca)
    return reduce_rank(fit_joint_pca(known, unknown, LID_RIDGE), known, LID_RANK)


def sample_aligned_eye(pixels: Pixels, frame: EyeFrame, target: Array, grid: Array, samples_per_unit: int) -> Array:
    """Sample the eye on `grid` at the offset that best matches `target`, since a small shift is not an error."""
    frames = (frame.shift_origin(*offset) for offset in SEARCH_OFFSETS_EYE_UNITS)
    candidates = (shifted_frame.sample_image(pixels, grid, samples_per_unit) for shifted_frame in frames)
    return min(candidates, key=lambda eye: float(np.abs(eye - target).mean()))


def compute_tone_residuals(pairs: Iterable[ClosedOpenPair], model: OpenEyesModel) -> tuple[Array, Array]:
    """Return the tone features of the eyes that `model` renders, and the real eyes' log residuals from them."""
    known, unknown = [], []
    for closed_face, open_face in pairs:
        closed_pixels, pixels = closed_face.read_pixels(), closed_face.read_pixels()
        with suppress(OpeningRefusedError):
            invent_eyes(pixels, closed_face.mesh.landmarks, model=model)
            mesh = fit_mesh_from_landmarks(closed_pixels, closed_face.mesh.landmarks)
            for side, frame in enumerate(compute_closed_eye_frames(mesh)):
                rendered_eye = frame.sample_image(pixels, TONE_GRID, TONE_SAMPLES_PER_UNIT)
                closed_eye = frame.sample_image(closed_pixels, TONE_GRID, TONE_SAMPLES_PER_UNIT)
                known.append(extract_tone_features(rendered_eye, closed_eye))
                open_pixels, open_frame = open_face.read_pixels(), compute_eye_frames(open_face.mesh)[side]
                target = sample_aligned_eye(open_pixels, open_frame, rendered_eye, TONE_GRID, TONE_SAMPLES_PER_UNIT)
                residual = convert_to_log(target) - convert_to_log(rendered_eye)
                unknown.append(blur_image(residual, TONE_SIGMA_CELLS).ravel())
    return np.array(known), np.array(unknown)


def fit_tone_pca(known: Array, unknown: Array) -> JointPca:
    """Fit the joint PCA from tone features to tone residuals."""
    return reduce_rank(fit_joint_pca(known, unknown, TONE_RIDGE), known, TONE_RANK)


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    studio_faces = list(iter_labelled_faces(data_root, "train/studio"))
    # Few portraits show dark skin in good light, whereas many studio photos do.
    context_pca = fit_context_pca([*iter_labelled_faces(data_root, "train/portraits"), *studio_faces])
    pairs = load_closed_open_pairs(data_root, "train/pairs")
    lid_pca = fit_lid_pca(pairs, context_pca)
    exemplars = extract_exemplars(studio_faces)
    model = OpenEyesModel(OpenEyePredictor(context_pca, lid_pca), exemplars, None)
    tone_pca = fit_tone_pca(*compute_tone_residuals([*extract_clip_pairs(data_root), *pairs], model))
    replace(model, tone_pca=tone_pca).save_npz(BUILT_IN_MODELS_DIRECTORY / MODEL_FILE)
    print(f"Wrote {MODEL_FILE}, with the eyes of {len(exemplars.jpegs)} studio photos")


if __name__ == "__main__":
    main()

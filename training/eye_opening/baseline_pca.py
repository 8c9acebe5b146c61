"""Liu and Ai's closed-eye correction as published, used as a baseline.

The RGB textures of closed and open eyes are concatenated. The open half is predicted, warped to the face, matched to
its mean skin colour and feathered.
"""

from collections.abc import Sequence

import numpy as np

from albumd.vision.arrays import Pixels
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.filters import apply_smoothstep
from albumd.vision.opening.eye_frame import compute_closed_eye_frames, compute_ellipse_distance, compute_eye_frames
from albumd.vision.opening.patch import blend_in_place, extract_patch, get_edit_slices
from albumd.vision.opening.prediction import TEXTURE_FRAME, TEXTURE_GRID, TEXTURE_SAMPLES_PER_UNIT
from training.eye_opening.clip_pairs import ClosedOpenPair
from training.eye_opening.joint_pca import fit_joint_pca
from training.eye_opening.train import jitter_frame


class BaselinePca:
    """A joint PCA from closed-eye textures to open-eye textures."""

    def __init__(self, pairs: Sequence[ClosedOpenPair], ridge: float = 0) -> None:
        rng = np.random.default_rng(0)
        known, unknown = [], []
        for closed_face, open_face in pairs:
            pixels, open_pixels = closed_face.read_pixels(), open_face.read_pixels()
            frames = compute_closed_eye_frames(closed_face.mesh), compute_eye_frames(open_face.mesh)
            for closed_frame, open_frame in zip(*frames, strict=True):
                for frame in jitter_frame(closed_frame, rng):
                    known.append(frame.sample_image(pixels, TEXTURE_GRID, TEXTURE_SAMPLES_PER_UNIT).ravel())
                    unknown.append(open_frame.sample_image(open_pixels, TEXTURE_GRID, TEXTURE_SAMPLES_PER_UNIT).ravel())
        self._pca = fit_joint_pca(np.array(known), np.array(unknown), ridge)

    def open_eyes(self, pixels: Pixels, mesh: FaceMesh) -> None:
        """Replace both eyes in `pixels`, in place, with the predicted open eyes."""
        for frame in compute_closed_eye_frames(mesh):
            slices = get_edit_slices(frame)
            patch = extract_patch(pixels, frame, slices)
            texture = frame.sample_image(pixels, TEXTURE_GRID, TEXTURE_SAMPLES_PER_UNIT)
            prediction = self._pca.predict_unknown(texture.ravel()).reshape(texture.shape)
            eye = TEXTURE_FRAME.sample_image(prediction, patch.unit_grid, frame.unit_px)
            distance = compute_ellipse_distance(patch.unit_grid, 0.85, 0.6, 0.55)
            eye += (patch.image - eye)[(distance > 0.7) & (distance < 1)].mean(axis=0)
            blend_in_place(pixels[slices], eye, apply_smoothstep(distance, 1, 0.6))

"""Prediction of the shape and low-frequency tone that a closed eye would have if open.

Two joint PCAs are applied. The first, trained on thousands of open eyes, uses the surrounding face: illumination,
colour, contrast, pose and smile. The second, trained on closed and open pairs, adds the evidence of the closed lid,
such as dark lashes, make-up, a deep socket or a tinted lens.

A texture is (h, w, 3) on `TEXTURE_GRID`, in log levels minus the skin colour. An open eye is first warped to
`MEAN_SHAPE`, so that lids and irises correspond between eyes.
"""

from dataclasses import dataclass

import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.filters import convert_to_grey, convert_to_log
from albumd.vision.opening.eye_frame import (
    EYE_WIDTH_IOD,
    EyeFrame,
    compute_closed_eye_frames,
    compute_ellipse_distance,
    make_grid_frame,
    make_unit_grid,
)
from albumd.vision.opening.pca import JointPca
from albumd.vision.opening.shape import MEAN_SHAPE, warp_points

TEXTURE_SAMPLES_PER_UNIT = 20
TEXTURE_GRID = make_unit_grid(0.9, 0.7, 0.6, TEXTURE_SAMPLES_PER_UNIT)
TEXTURE_FRAME = make_grid_frame(TEXTURE_GRID, TEXTURE_SAMPLES_PER_UNIT)
# A coarse grid from the brows to the lips, and from this eye's temple to the other eye.
_FACE_SAMPLES_PER_UNIT = 8
_FACE_GRID = make_unit_grid(2.0, 1.1, 3.2, _FACE_SAMPLES_PER_UNIT) - np.array([1, 0], np.float32)
_EYE_DISTANCE = compute_ellipse_distance(_FACE_GRID, 0.72, 0.45, 0.45)
_NON_EYE_MASK = (_EYE_DISTANCE > 0.9) & (
    compute_ellipse_distance(_FACE_GRID + np.array([1 / EYE_WIDTH_IOD, 0], np.float32), 0.72, 0.45, 0.45) > 0.9
)
_CONTEXT_MASK = (_EYE_DISTANCE > 1) & (_FACE_GRID[..., 0] > -1.5) & (_FACE_GRID[..., 1] < 1.6)
_SKIN_MASK = (_EYE_DISTANCE > 1) & (compute_ellipse_distance(_FACE_GRID, 1.1, 0.6, 1.0) < 1)
# These span the photo's black level (brows, nostrils) to its white level (teeth, highlights).
_TONE_QUANTILES = (0.005, 0.03, 0.15, 0.5, 0.85, 0.99)
# The head with a margin. Its highlights distinguish dark skin, where the sclera is relatively bright, from dim light.
_HEAD_SAMPLES_PER_UNIT = 4
_HEAD_GRID = make_unit_grid(3.4, 3, 5, _HEAD_SAMPLES_PER_UNIT) - np.array([0.5 / EYE_WIDTH_IOD, 0], np.float32)
_HEAD_QUANTILES = (0.5, 0.8, 0.95, 0.99)
_DARK_SKIN_LOG_LEVEL = -0.7
_MOUTH_CORNER_INDICES, UPPER_LIP_INDEX, LOWER_LIP_INDEX = [61, 291], 13, 14
# Scales a shape to the magnitude of a texture, so that it contributes to the PCA.
SHAPE_WEIGHT = 10


@dataclass(frozen=True, eq=False)
class EyeContext:
    """Features of the face around an eye, excluding the eye itself."""

    skin_log_colour: Array
    """The colour (3,) of the surrounding skin, in log levels."""
    features: Array


@dataclass(frozen=True, eq=False)
class OpenEyePrediction:
    """The predicted texture and shape (12, 2) of one open eye."""

    skin_log_colour: Array
    """The colour (3,) of the surrounding skin, in log levels."""
    closed_texture: Array
    """The input texture of the closed eye."""
    texture: Array
    shape: Array


def extract_eye_context(pixels: Pixels, mesh: FaceMesh, frame: EyeFrame, side: int) -> EyeContext:
    """Extract the float32 context of the eye at `frame` in `pixels`. `side` is 0 for right and 1 for left."""
    face = convert_to_log(frame.sample_image(pixels, _FACE_GRID, _FACE_SAMPLES_PER_UNIT))
    skin = np.median(face[_SKIN_MASK], axis=0)
    context = (face[_CONTEXT_MASK] - skin) / _EYE_DISTANCE[_CONTEXT_MASK, None]
    tones = np.quantile(face[_NON_EYE_MASK] - skin, _TONE_QUANTILES, axis=0)
    points = frame.to_eye_units(mesh.points)
    mouth_vector = np.subtract(*mesh.points[_MOUTH_CORNER_INDICES])
    mouth_width = np.linalg.norm(mouth_vector)
    pose_and_smile = [
        get_outward_yaw_degrees(mesh, side) / 20,
        mesh.pitch_degrees / 15,
        3 * mouth_width / frame.unit_px,
        6 * (points[UPPER_LIP_INDEX, 1] - points[_MOUTH_CORNER_INDICES, 1].mean()),
        4 * (points[LOWER_LIP_INDEX, 1] - points[UPPER_LIP_INDEX, 1]),
    ]
    features = [
        context.ravel(),
        3 * tones.ravel(),
        3 * skin,
        5 * _measure_exposure(pixels, frame, skin),
        pose_and_smile,
    ]
    return EyeContext(skin, np.hstack(features).astype(np.float32))


def _measure_exposure(pixels: Pixels, frame: EyeFrame, skin: Array) -> Array:
    head = np.quantile(
        convert_to_grey(convert_to_log(frame.sample_image(pixels, _HEAD_GRID, _HEAD_SAMPLES_PER_UNIT))), _HEAD_QUANTILES
    )
    darkness = 2 * max(_DARK_SKIN_LOG_LEVEL - float(convert_to_grey(skin)), 0)
    return np.hstack([head - convert_to_grey(skin), darkness, darkness * (head[2] - _DARK_SKIN_LOG_LEVEL)])


def get_outward_yaw_degrees(mesh: FaceMesh, side: int) -> float:
    """Return the head's yaw towards the side of the right (`side` 0) or left (`side` 1) eye."""
    return mesh.yaw_degrees * (2 * side - 1)


def extract_texture(pixels: Pixels, frame: EyeFrame, skin: Array, shape: Array = MEAN_SHAPE) -> Array:
    """Return the texture of the eye at `frame`, warped from `shape` (12, 2) to `MEAN_SHAPE`."""
    grid = warp_points(TEXTURE_GRID, MEAN_SHAPE, shape)
    return np.asarray(convert_to_log(frame.sample_image(pixels, grid, TEXTURE_SAMPLES_PER_UNIT)) - skin)


def pack_open_eye_vector(texture: Array, shape: Array) -> Array:
    """Concatenate `texture` and the weighted `shape` into the vector that the PCAs predict."""
    return np.hstack([texture.ravel(), SHAPE_WEIGHT * shape.ravel()])


@dataclass(frozen=True, eq=False)
class OpenEyePredictor:
    """The two PCAs that predict open eyes from a face with closed eyes."""

    context_pca: JointPca
    lid_pca: JointPca
    """Maps the closed texture's residual from the `context_pca` prediction to the open eye's residual."""

    def __call__(self, pixels: Pixels, mesh: FaceMesh) -> list[OpenEyePrediction]:
        """Predict the right and left eye. Each uses the other's lid too, so that the pair is consistent."""
        frames = compute_closed_eye_frames(mesh)
        contexts = [extract_eye_context(pixels, mesh, frame, side) for side, frame in enumerate(frames)]
        skins = [context.skin_log_colour for context in contexts]
        lid_textures = np.array(
            [extract_texture(pixels, frame, skin) for frame, skin in zip(frames, skins, strict=True)]
        )
        priors = self.context_pca.predict_unknown(np.array([context.features for context in contexts]))
        residuals = lid_textures.reshape(len(lid_textures), -1) - priors[:, : lid_textures[0].size]
        vectors = priors + self.lid_pca.predict_unknown((residuals + residuals.mean(axis=0)) / 2)
        textures, shapes = np.split(vectors, [lid_textures[0].size], axis=1)
        textures, shapes = textures.reshape(lid_textures.shape), shapes.reshape(len(shapes), -1, 2) / SHAPE_WEIGHT
        return [OpenEyePrediction(*values) for values in zip(skins, lid_textures, textures, shapes, strict=True)]

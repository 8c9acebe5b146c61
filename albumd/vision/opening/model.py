"""The eye synthesis model: three PCAs, and the studio exemplars that supply detail."""

from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
import simplejpeg

from albumd.resources import get_model_path
from albumd.vision.arrays import Array, Pixels
from albumd.vision.filters import blur_image, convert_to_grey
from albumd.vision.opening.eye_frame import compute_ellipse_distance, make_grid_frame, make_unit_grid
from albumd.vision.opening.pca import JointPca
from albumd.vision.opening.prediction import TEXTURE_GRID, OpenEyePredictor
from albumd.vision.weights import read_weights

MODEL_FILE = "open_eyes.npz"
# Approximately the native resolution of the exemplars.
EXEMPLAR_SAMPLES_PER_UNIT = 80
EXEMPLAR_GRID = make_unit_grid(0.95, 0.72, 0.62, EXEMPLAR_SAMPLES_PER_UNIT)
EXEMPLAR_FRAME = make_grid_frame(EXEMPLAR_GRID, EXEMPLAR_SAMPLES_PER_UNIT)


@dataclass(frozen=True, eq=False)
class EyeExemplars:
    """Open studio eyes, indexed by photo and then by side (right, left). Field names are the npz array names."""

    jpegs: Array
    """Each eye sampled on `EXEMPLAR_GRID`, as JPEG bytes."""
    shapes: Array
    """Eye shapes (12, 2), in eye units."""
    skins: Array
    """Skin colours, in log levels."""
    irises: Array
    """Iris colours, in log levels minus the skin's."""
    looks: Array
    """Descriptors from `compute_eye_descriptor`."""
    mascara: Array

    def decode_eye(self, photo_index: int, side: int) -> Pixels:
        """Decode one eye to uint8 RGB (h, w, 3) on `EXEMPLAR_GRID`. `side` is 0 for right and 1 for left."""
        return np.asarray(simplejpeg.decode_jpeg(self.jpegs[photo_index, side]))


def compute_eye_descriptor(texture: Array) -> Array:
    """Return a unit vector that describes the fold, lash line and brow of `texture`, for exemplar selection.

    `texture` is (h, w, 3) on `TEXTURE_GRID`. The descriptor is invariant to brightness and contrast.
    """
    luma = convert_to_grey(texture)
    falloff = np.maximum(compute_ellipse_distance(TEXTURE_GRID, 0.7, 0.5, 0.4), 1) ** 2
    descriptor = ((blur_image(luma, 1.2) - blur_image(luma, 5)) / falloff)[::2, ::2].ravel()
    return np.asarray(descriptor / (np.linalg.norm(descriptor) + 1e-6))


@dataclass(frozen=True, eq=False)
class OpenEyesModel:
    """The contents of `MODEL_FILE`."""

    predictor: OpenEyePredictor
    exemplars: EyeExemplars
    tone_pca: JointPca | None
    """Predicts the real eye's tone residual from a rendered eye. None only during training."""

    def save_npz(self, path: Path) -> None:
        """Write the model to `path` as a compressed npz file."""
        arrays = self.predictor.context_pca.to_arrays("setting") | self.predictor.lid_pca.to_arrays("lid")
        arrays |= self.tone_pca.to_arrays("painting") if self.tone_pca else {}
        np.savez_compressed(path, allow_pickle=False, **arrays, **vars(self.exemplars))


def load_open_eyes_model() -> OpenEyesModel:
    """Load the model from `MODEL_FILE`, cached by path."""
    return _read_model(get_model_path(MODEL_FILE))


@cache
def _read_model(path: Path) -> OpenEyesModel:
    arrays = read_weights(path)
    return OpenEyesModel(
        OpenEyePredictor(JointPca.from_arrays(arrays, "setting"), JointPca.from_arrays(arrays, "lid")),
        EyeExemplars(*(arrays[field.name] for field in fields(EyeExemplars))),
        JointPca.from_arrays(arrays, "painting") if "painting_projection" in arrays else None,
    )

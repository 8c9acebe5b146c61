"""Encoding of the scene, texture and appearance signatures that the index stores. `metrics` compares them."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from albumd.resources import get_model_path
from albumd.vision.arrays import Array
from albumd.vision.crops import Pyramid
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.similarity import person_features, scene_features
from albumd.vision.similarity.metrics import (
    CLOTHING_QUANTISATION_SCALE,
    FACE_QUANTISATION_SCALE,
    SCENE_QUANTISATION_SCALE,
    TEXTURE_QUANTISATION_SCALE,
)
from albumd.vision.weights import read_weights

MODEL_FILE = "likeness.npz"
# Face vectors up to this norm, which covers most faces, are scaled to unit length. Longer ones are divided by it
# instead: hard lighting moves all faces outwards in one direction, and normalising would shrink their distances.
MAX_NORMALISED_NORM = 24


class SimilarityModel(NamedTuple):
    """The learned projections for faces and scenes. The field names are the array names in the model file."""

    anchors: Array
    warp: Array
    """See `person_features.frontalise_face` for `anchors` and `warp`."""
    face_mean: Array
    face_axes: Array
    """Projection axes that maximise between-person variance relative to within-person variance."""
    scene_mean: Array
    scene_planes: Array
    """Hyperplanes for locality-sensitive hashing. Each yields one bit of a scene's keys."""


@cache
def load_similarity_model() -> SimilarityModel:
    """Load the model once per process, converting float16 arrays to float32."""
    arrays = read_weights(get_model_path(MODEL_FILE))
    arrays |= {name: array.astype(np.float32) for name, array in arrays.items() if array.dtype == np.float16}
    return SimilarityModel(**arrays)


def _quantise_array(values: Array, scale: int) -> bytes:
    levels = values * scale + 128.5
    nonnegative_levels = np.maximum(levels, 0)
    return bytes(np.minimum(nonnegative_levels, 255).astype(np.uint8))


def compute_scene_signature(pyramid: Pyramid) -> bytes:
    """Return the serialised `SceneSignature` of a uint8 RGB image of any size."""
    model = load_similarity_model()
    layout = scene_features.extract_layout_features(scene_features.make_thumbnail(pyramid))
    hashes = np.packbits(model.scene_planes @ (layout - model.scene_mean) > 0).tobytes()
    return hashes + _quantise_array(layout, SCENE_QUANTISATION_SCALE)


def compute_texture_signature(pyramid: Pyramid) -> bytes:
    """Return the serialised `TextureSignature` of a uint8 RGB image of any size."""
    is_uniform, pattern = scene_features.extract_texture_features(pyramid)
    return bytes([is_uniform]) + _quantise_array(pattern, TEXTURE_QUANTISATION_SCALE)


def compute_appearance_signature(pyramid: Pyramid, mesh: FaceMesh, model: SimilarityModel | None = None) -> bytes:
    """Return the quantised face and clothing features of `mesh` in a uint8 RGB image, insensitive to eye state."""
    model = model or load_similarity_model()
    face = person_features.frontalise_face(pyramid, mesh, model.anchors, model.warp)
    embedding = model.face_axes @ (person_features.extract_face_features(face) - model.face_mean)
    skin_colour = person_features.measure_skin_colour(face)
    clothing = person_features.extract_clothing_features(pyramid.pixels, mesh, skin_colour)
    embedding = embedding / min(math.sqrt(embedding @ embedding), MAX_NORMALISED_NORM)
    return _quantise_array(embedding, FACE_QUANTISATION_SCALE) + _quantise_array(clothing, CLOTHING_QUANTISATION_SCALE)

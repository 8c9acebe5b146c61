"""Signature formats and their distance metrics. Imports no vision library, so that the daemon can import it."""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from albumd.findings import FaceObservation

# Each value is stored as one byte, 128 + value * scale, so that a distance is a single `math.dist` call.
SCENE_QUANTISATION_SCALE, TEXTURE_QUANTISATION_SCALE = 200, 350
FACE_QUANTISATION_SCALE, CLOTHING_QUANTISATION_SCALE = 400, 25
KEY_COUNT, KEY_BYTES = 12, 5
LAYOUT_BYTES, FACE_BYTES = 75, 384

# A typical face is at distance 1 from the mean face.
MAX_INLIER_FACE_DISTANCE = 1.1

_MEAN_FACE = (128.0,) * FACE_BYTES
_BYTE_TO_FLOAT = [float(level) for level in range(256)]
_SCENE_STRUCT = struct.Struct(f"{KEY_COUNT * KEY_BYTES}s{LAYOUT_BYTES}s")

type FacePair = tuple[FaceObservation, FaceObservation]


class SceneSignature(NamedTuple):
    """The locality-sensitive hashes and quantised colour layout of an image."""

    hashes: bytes
    layout: bytes
    """The coarse spatial layout and the distribution of the colours."""

    @classmethod
    def from_bytes(cls, signature: bytes) -> SceneSignature:
        """Parse the output of `signatures.compute_scene_signature`."""
        return cls(*_SCENE_STRUCT.unpack_from(signature))  # An outdated signature may be longer.

    @property
    def lsh_keys(self) -> list[int]:
        """One sort key per hash. Similar scenes are neighbours in at least one of the sort orders."""
        hashes = (self.hashes[i * KEY_BYTES : (i + 1) * KEY_BYTES] for i in range(KEY_COUNT))
        return [int.from_bytes(bytes([i]) + bits) for i, bits in enumerate(hashes)]

    def compute_distance(self, other: SceneSignature) -> float:
        """Return 0 for the same image, about 0.3 for the same scene, and usually over 0.8 for unrelated scenes."""
        return math.dist(self.layout, other.layout) / SCENE_QUANTISATION_SCALE


class TextureSignature(NamedTuple):
    """The high-frequency pattern of an image, which distinguishes copies from consecutive frames, and text pages."""

    is_uniform: bool
    """Whether most pixels have one tone, as in a page, screen or clear sky. Such images all have similar layouts."""
    pattern: bytes

    @classmethod
    def from_bytes(cls, signature: bytes) -> TextureSignature:
        """Parse the output of `signatures.compute_texture_signature`."""
        return cls(bool(signature[0]), signature[1:])

    def compute_distance(self, other: TextureSignature) -> float:
        """Return under 0.2 for a re-encoded copy, and about 1.4 for another handheld shot or a blank image."""
        if not self.pattern or not other.pattern:
            return math.sqrt(2)
        return math.dist(self.pattern, other.pattern) / TEXTURE_QUANTISATION_SCALE


@lru_cache(8192)  # A burst is regrouped whenever a shot is added to it.
def compute_face_similarity(appearance: bytes, other: bytes) -> float:
    """Return 1 for identical faces, about 0.75 for the same person, and about 0 (rarely over 0.4) otherwise."""
    if not appearance or not other:
        return 0.0
    return 1 - (math.dist(_decode_face(appearance), _decode_face(other)) / FACE_QUANTISATION_SCALE) ** 2 / 2


@lru_cache(1024)
def is_outlier_face(appearance: bytes) -> bool:
    """Return whether `appearance` is far from the mean face, as with a mask, a hand or a hard shadow."""
    return math.dist(_decode_face(appearance), _MEAN_FACE) / FACE_QUANTISATION_SCALE > MAX_INLIER_FACE_DISTANCE


@lru_cache(1024)
def _decode_face(appearance: bytes) -> tuple[float, ...]:
    """Return the face vector as floats, on which the repeated `math.dist` calls are several times faster."""
    return tuple(map(_BYTE_TO_FLOAT.__getitem__, appearance[:FACE_BYTES]))


def fit_face_transform(pairs: Sequence[FacePair]) -> tuple[complex, complex]:
    """Return the least-squares `factor` and `shift` that map each first face's `x + iy` to that of its second face.

    With fewer than three `pairs`, whose positions any transform could fit, it has no rotation and scales by face size.
    """
    sources, targets = ([complex(face.x, face.y) for face in faces] for faces in zip(*pairs, strict=True))
    source_mean, target_mean = sum(sources) / len(pairs), sum(targets) / len(pairs)
    offsets = [source - source_mean for source in sources]
    if len(pairs) > 2 and (variance := sum(abs(offset) ** 2 for offset in offsets)):
        factor = sum(offset.conjugate() * target for offset, target in zip(offsets, targets, strict=True)) / variance
    else:
        factor = complex(median(other.size / face.size for face, other in pairs))
    return factor, target_mean - factor * source_mean


def compute_clothing_distance(appearance: bytes, other: bytes) -> float | None:
    """Return the RMS log ratio between two clothing colours, or None if either is outside its image."""
    clothing, other_clothing = appearance[FACE_BYTES:], other[FACE_BYTES:]
    if not clothing or not other_clothing:
        return None
    return math.dist(clothing, other_clothing) / CLOTHING_QUANTISATION_SCALE / math.sqrt(len(clothing))

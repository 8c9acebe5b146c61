"""The stored form of an embedding: a float32 scale, followed by one int8 value per dimension."""

from collections.abc import Sequence

import numpy as np

from albumd.vision.arrays import Array

SCALE_BYTES = 4


def quantise_rows(rows: Array, max_level: int = 127) -> tuple[Array, Array]:
    """Return `rows` as int8 values of at most `max_level` in magnitude, and the scale of each row."""
    scales = np.abs(rows).max(axis=1) / max_level + 1e-12
    return np.round(rows / scales[:, None]).astype(np.int8), scales


def pack_vector(vector: Array) -> bytes:
    """Quantise `vector`, which must not be zero. Its scale restores it to unit length."""
    values, _ = quantise_rows(vector[None])
    return np.array(1 / np.linalg.norm(values), "<f4").tobytes() + values.tobytes()


def unpack_vectors(packed_vectors: Sequence[bytes]) -> Array:
    """Return at least one packed vector as float32 rows of unit length."""
    dtype = build_record_dtype(len(packed_vectors[0]) - SCALE_BYTES)
    return dequantise_records(np.frombuffer(b"".join(packed_vectors), dtype))


def compute_similarities(packed_vectors: bytes, query_vector: Array) -> Array:
    """Return the cosine between the unit `query_vector` and each of the concatenated `packed_vectors`."""
    records = np.frombuffer(packed_vectors, build_record_dtype(len(query_vector)))
    similarities: Array = records["values"].astype(np.float32) @ query_vector * records["scale"]
    return similarities


def build_record_dtype(dimension_count: int) -> np.dtype[np.void]:
    """Return the structured type of one packed vector, with the fields `scale` and `values`."""
    return np.dtype([("scale", "<f4"), ("values", np.int8, dimension_count)])


def dequantise_records(records: Array) -> Array:
    """Return `records`, which have the type of `build_record_dtype`, as float32 rows."""
    vectors: Array = records["values"] * records["scale"][:, None]
    return vectors

"""Stored formats of hashes, timestamps and landmarks. Workers import this module, so its imports stay minimal."""

import struct
from datetime import UTC, datetime
from itertools import chain

import xxhash

from albumd.findings import Landmarks

_LANDMARKS_STRUCT = struct.Struct(f"<{2 * len(Landmarks._fields)}f")


def compute_content_hash(data: bytes | memoryview) -> str:
    """Return the 128-bit XXH3 hash of `data` in hexadecimal."""
    return xxhash.xxh3_128_hexdigest(data)


def build_image_key(image_hash: str, orientation: int) -> str:
    """Return a picture key that depends on the encoded image data, and not on other tags or the decoder."""
    return f"{image_hash}:{orientation}"


def format_timestamp(timestamp: datetime | None = None) -> str:
    """Format `timestamp` (default: now) as ISO 8601 in UTC, so that the strings sort chronologically."""
    return (timestamp or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="milliseconds")


def pack_landmarks(landmarks: Landmarks) -> bytes:
    """Serialise `landmarks` as little-endian float32 (x, y) pairs."""
    return _LANDMARKS_STRUCT.pack(*chain.from_iterable(landmarks))


def unpack_landmarks(data: bytes) -> Landmarks:
    """Deserialise the result of `pack_landmarks`."""
    coordinates = _LANDMARKS_STRUCT.unpack(data)
    return Landmarks(*zip(coordinates[::2], coordinates[1::2], strict=True))

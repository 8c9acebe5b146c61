"""Header-only checks of whether a video file can be paired with a still. Imports no imaging library."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Literal

from albumd.errors import UnusableVideoError

# Phones record about three seconds. A video over these limits is an unrelated file with the same stem.
MAX_VIDEO_SECONDS = 10
MAX_VIDEO_BYTES = 100_000_000

PairingMethod = Literal["identifier", "name"]
IDENTIFIER_MISMATCH_REASON = "belongs to another photo"

_IDENTIFIER_KEY = b"com.apple.quicktime.content.identifier"
_MAX_TOP_LEVEL_BOXES, _MAX_HEADER_BYTES = 32, 1_000_000


def get_pairing_method(identifier: str | None, video_path: bytes | os.PathLike[str]) -> PairingMethod:
    """Return how a still with the Live Photo `identifier` pairs with `video_path`, or raise UnusableVideoError.

    Only the image content can confirm a pair; see `vision.motion`.
    """
    video_identifier = read_video_identifier(video_path)
    if not (identifier and video_identifier):
        return "name"
    if identifier != video_identifier:
        raise UnusableVideoError(IDENTIFIER_MISMATCH_REASON)
    return "identifier"


def read_video_identifier(video_path: bytes | os.PathLike[str]) -> str:
    """Return the content identifier, or "" if absent. Raise UnusableVideoError if this cannot be a Live Photo video."""
    with open_video(video_path) as file:
        header = _read_moov_box(file)
    if _parse_duration_seconds(header) > MAX_VIDEO_SECONDS:
        raise UnusableVideoError(f"is over {MAX_VIDEO_SECONDS} seconds long, unlike a Live Photo's")
    # The `keys` box lists the tag names, and `ilst` stores each value under the index of its name.
    prefix, _, suffix = header.partition(_IDENTIFIER_KEY)
    key_index = prefix.rpartition(b"keys")[2].count(b"mdta").to_bytes(4, "big")
    match = re.search(re.escape(key_index) + rb"\0\0\0(.)data.{8}", values := suffix.partition(b"ilst")[2], re.DOTALL)
    if not match:
        return ""
    return values[match.end() : match.start() + 4 + ord(match[1])].decode(errors="replace").strip("\0 ")


@contextmanager
def open_video(path: bytes | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open `path` for binary reading, converting OSError to UnusableVideoError."""
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise UnusableVideoError(f"cannot be read: {error.strerror}") from error


def _read_moov_box(file: IO[bytes]) -> bytes:
    """Read the `moov` box. FFmpeg is too slow for a scan, because it decodes frames when it opens a file."""
    size_bytes, offset = file.seek(0, os.SEEK_END), 0
    check_video_size(size_bytes)
    for _ in range(_MAX_TOP_LEVEL_BOXES):
        file.seek(offset)
        length, box_type, extended_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        length = extended_length if length == 1 else length
        if not 8 <= length <= size_bytes - offset:
            break
        if box_type == b"moov":
            file.seek(offset)
            return file.read(min(length, _MAX_HEADER_BYTES))
        offset += length
    raise UnusableVideoError("is damaged, or is no video")


def check_video_size(size_bytes: int) -> None:
    """Raise UnusableVideoError if `size_bytes` exceeds `MAX_VIDEO_BYTES`."""
    if size_bytes > MAX_VIDEO_BYTES:
        raise UnusableVideoError(f"is over {MAX_VIDEO_BYTES // 10**6} MB, unlike a Live Photo's")


def _parse_duration_seconds(header: bytes) -> float:
    fields = header.partition(b"mvhd")[2][:32].ljust(32, b"\0")
    ticks_per_second, duration_ticks = struct.unpack_from(">20xIQ" if fields[0] else ">12xII", fields)
    return float(duration_ticks / max(ticks_per_second, 1))

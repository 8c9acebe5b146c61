"""The checksum of a copy's own bytes, stored in its XMP as `albumd:Seal`.

It proves that a copy is unmodified without the index, such as after a rebuild or a crash before the index was updated.
"""

import re
import zlib
from dataclasses import dataclass

import xxhash

from albumd.imaging.metadata.provenance import Provenance, read_provenance

_CHECKSUM_PATTERN = re.compile(rb"albumd:Seal(?:=[\"']|>)([0-9a-f]{32})")
_PACKET_START, _PACKET_END = b"<x:xmpmeta", b"</x:xmpmeta>"
_PNG_SIGNATURE, _PNG_XMP_CHUNK = b"\x89PNG", b"iTXtXML:com.adobe.xmp\0"


@dataclass(frozen=True)
class CopyVerification:
    """The integrity and provenance of a file originally written by albumd."""

    is_intact: bool
    provenance: Provenance


def embed_checksum(data: bytes) -> bytes:
    """Return the encoded copy `data` with its checksum filled in."""
    if (match := _CHECKSUM_PATTERN.search(data)) is None:
        raise ValueError(f"data ({len(data)} bytes) has no albumd:Seal placeholder")
    prefix, middle, suffix = parts = _split_at_checksum(data, match)
    checksum, crc = _hash_parts(parts), b""
    if (chunk_offset := _find_png_chunk_offset(data, match)) is not None:
        crc = zlib.crc32(b"".join([prefix[chunk_offset:], checksum, middle])).to_bytes(4)
    return b"".join([prefix, checksum, middle, crc, suffix])


def verify_copy(data: bytes) -> CopyVerification | None:
    """Verify the checksum in `data`. Return None if albumd did not write the file."""
    if (match := _CHECKSUM_PATTERN.search(data)) is None:
        return None
    start, end = data.rfind(_PACKET_START, 0, match.start()), data.find(_PACKET_END, match.end())
    if -1 in (start, end) or (provenance := read_provenance(data[start : end + len(_PACKET_END)])) is None:
        return None
    return CopyVerification(embed_checksum(data) == data, provenance)


def _split_at_checksum(data: bytes, match: re.Match[bytes]) -> list[memoryview]:
    """Split `data` into three parts that exclude the checksum and, in a PNG, the chunk CRC that depends on it."""
    view, crc_start, crc_end = memoryview(data), match.end(), match.end()
    if (chunk_offset := _find_png_chunk_offset(data, match)) is not None:
        crc_start = chunk_offset + 4 + int.from_bytes(data[chunk_offset - 4 : chunk_offset])
        crc_end = crc_start + 4
    return [view[: match.start(1)], view[match.end() : crc_start], view[crc_end:]]


def _find_png_chunk_offset(data: bytes, match: re.Match[bytes]) -> int | None:
    start = data.rfind(_PNG_XMP_CHUNK, 0, match.start()) if data.startswith(_PNG_SIGNATURE) else -1
    return start if start > 0 else None


def _hash_parts(parts: list[memoryview]) -> bytes:
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.hexdigest().encode()

"""PNG chunk parsing and metadata extraction."""

import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

SIGNATURE = b"\x89PNG\r\n\x1a\n"
XMP_KEYWORD = b"XML:com.adobe.xmp"
# ImageMagick and exiv2 wrote EXIF as hexadecimal text before the eXIf chunk existed.
EXIF_KEYWORDS = (b"Raw profile type exif", b"Raw profile type APP1")
IMAGE_CHUNK_TYPES = frozenset({b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"})

# Far above the size of real metadata. Prevents a small chunk from decompressing to gigabytes.
_MAX_INFLATED_BYTES = 32_000_000


class Chunk(NamedTuple):
    """A PNG chunk."""

    chunk_type: bytes
    raw_bytes: memoryview
    """The complete chunk, including its length, type and CRC."""

    @classmethod
    def from_payload(cls, chunk_type: bytes, payload: bytes) -> Chunk:
        """Build a chunk of `chunk_type` that contains `payload`."""
        crc = zlib.crc32(chunk_type + payload).to_bytes(4)
        return cls(chunk_type, memoryview(len(payload).to_bytes(4) + chunk_type + payload + crc))

    @property
    def payload(self) -> bytes:
        """The chunk data, without length, type and CRC."""
        return bytes(self.raw_bytes[8:-4])

    @property
    def is_crc_valid(self) -> bool:
        """Whether the stored CRC matches the type and payload."""
        return zlib.crc32(self.raw_bytes[4:-4]) == int.from_bytes(self.raw_bytes[-4:])

    @property
    def keyword(self) -> bytes | None:
        """The keyword of a text chunk, or None for other types."""
        return self.payload.partition(b"\0")[0] if self.chunk_type in (b"tEXt", b"zTXt", b"iTXt") else None

    def decode_content(self) -> bytes:
        """Return the decompressed text or profile after the keyword, or empty bytes if it is corrupt."""
        content = self.payload.partition(b"\0")[2]
        if self.chunk_type == b"tEXt":
            return content
        if self.chunk_type == b"iTXt":
            text = content[2:].split(b"\0", 2)[-1]
            return _inflate_data(text) if content.startswith(b"\1") else text
        return _inflate_data(content[1:])


def read_chunks(data: bytes) -> list[Chunk]:
    """Return the complete chunks in `data`, up to and including IEND."""
    chunks: list[Chunk] = []
    view, offset = memoryview(data), len(SIGNATURE)
    while offset + 12 <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        start, offset = offset, offset + length + 12
        if offset > len(data):
            break
        chunks.append(Chunk(chunk_type, view[start:offset]))
        if chunk_type == b"IEND":
            break
    return chunks


def join_chunks(chunks: Iterable[Chunk]) -> bytes:
    """Serialise `chunks` as a PNG file."""
    return b"".join([SIGNATURE, *(chunk.raw_bytes for chunk in chunks)])


def extract_exif(chunk: Chunk) -> bytes:
    """Return the EXIF in an eXIf or legacy text `chunk`, or empty bytes if it has none."""
    if chunk.chunk_type == b"eXIf":
        return chunk.payload
    if chunk.keyword not in EXIF_KEYWORDS:
        return b""
    try:
        _name, _length, digits = chunk.decode_content().split(maxsplit=2)
        return bytes.fromhex(digits.decode())
    except ValueError:
        return b""


def _inflate_data(data: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, _MAX_INFLATED_BYTES)
    except zlib.error:
        return b""

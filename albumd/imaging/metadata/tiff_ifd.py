"""TIFF image file directories (IFDs), as used in EXIF, TIFF and most RAW files.

Values are kept as raw bytes, so copying an entry cannot alter it. Corrupt input never raises an exception; only the
affected entries are dropped.
"""

import struct
from dataclasses import dataclass
from typing import Literal, NamedTuple

ByteOrder = Literal["<", ">"]

BYTE, ASCII, SHORT, LONG, UNDEFINED, SLONG, IFD_POINTER = 1, 2, 3, 4, 7, 9, 13
_TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 18: 8, 129: 1}
_INTEGER_CODES = {BYTE: "B", SHORT: "H", LONG: "I", SLONG: "i", IFD_POINTER: "I", 16: "Q", 18: "Q"}
_BIG_TIFF_VERSION = 43
HEADER_BYTES = 8
# Real IFDs have at most a few hundred entries.
_MAX_IFD_ENTRIES = 2000


class IfdEntry(NamedTuple):
    """The field type and raw value of a TIFF tag."""

    type: int
    value: bytes | memoryview
    offset: int = 0
    """The byte offset of the value in the source data."""


Ifd = dict[int, IfdEntry]


@dataclass(frozen=True)
class TiffParser:
    """A reader of TIFF-structured data. Other data is treated as having no entries."""

    data: bytes

    @property
    def byte_order(self) -> ByteOrder:
        """The byte order as a `struct` prefix."""
        return ">" if self.data[:2] == b"MM" else "<"

    @property
    def ifd0_offset(self) -> int:
        """The offset of the first IFD, or 0 if the data is not TIFF."""
        if self.data[:2] not in (b"II", b"MM"):
            return 0
        return self._read_integer("Q", 8) if self._is_big_tiff else self._read_integer("I", 4)

    def read_ifd0(self) -> Ifd:
        """Read the first IFD."""
        return self.read_ifd(self.ifd0_offset)

    def read_sub_ifd(self, parent: Ifd, tag: int) -> Ifd:
        """Read the IFD that `tag` in `parent` points to. Return an empty IFD if `tag` is absent."""
        return self.read_ifd(self.get_integer(parent, tag) or 0)

    def read_ifd(self, offset: int) -> Ifd:
        """Read the IFD at `offset`, skipping entries with an unknown type or an out-of-bounds value."""
        count_code, code = ("Q", "Q") if self._is_big_tiff else ("H", "I")
        entry_count = self._read_integer(count_code, offset) if offset >= HEADER_BYTES else 0
        entry_format, word_size = struct.Struct(f"{self.byte_order}HH{code}{code}"), struct.calcsize(code)
        start, view = offset + struct.calcsize(count_code), memoryview(self.data)
        end = min(start + min(entry_count, _MAX_IFD_ENTRIES) * entry_format.size, len(view))
        entries: Ifd = {}
        for entry_offset in range(start, end - entry_format.size + 1, entry_format.size):
            tag, field_type, value_count, pointer = entry_format.unpack_from(view, entry_offset)
            size = value_count * _TYPE_SIZES.get(field_type, 0)
            value_offset = pointer if size > word_size else entry_offset + entry_format.size - word_size
            if field_type in _TYPE_SIZES and value_offset + size <= len(view):
                entries.setdefault(tag, IfdEntry(field_type, view[value_offset : value_offset + size], value_offset))
        return entries

    def get_next_pointer_offset(self, offset: int) -> int:
        """Return the offset of the next-IFD pointer of the IFD at `offset` (classic TIFF only)."""
        return offset + 2 + 12 * self._read_integer("H", offset)

    def read_ifd1(self) -> Ifd:
        """Read the second IFD, which describes the thumbnail in EXIF."""
        offset = self.ifd0_offset
        return self.read_ifd(self._read_integer("I", self.get_next_pointer_offset(offset))) if offset else {}

    def get_integers(self, ifd: Ifd, tag: int) -> list[int]:
        """Return the integers of `tag` in `ifd`, or an empty list if it is absent or has another type."""
        entry = ifd.get(tag)
        if entry is None or entry.type not in _INTEGER_CODES:
            return []
        return [value for (value,) in struct.iter_unpack(self.byte_order + _INTEGER_CODES[entry.type], entry.value)]

    def get_integer(self, ifd: Ifd, tag: int) -> int | None:
        """Return the first integer of `tag` in `ifd`, or None."""
        return next(iter(self.get_integers(ifd, tag)), None)

    @property
    def _is_big_tiff(self) -> bool:
        return self._read_integer("H", 2) == _BIG_TIFF_VERSION

    def _read_integer(self, code: str, offset: int) -> int:
        if not 0 <= offset <= len(self.data) - struct.calcsize(code):
            return 0
        return int(struct.unpack_from(self.byte_order + code, self.data, offset)[0])


def get_tag_bytes(ifd: Ifd, tag: int) -> bytes:
    """Return the raw value of `tag` in `ifd`, or empty bytes if it is absent."""
    return bytes(ifd[tag].value) if tag in ifd else b""


def get_tag_text(ifd: Ifd, tag: int) -> str:
    """Return the NUL-terminated text of `tag` in `ifd`, or an empty string if it is absent."""
    return get_tag_bytes(ifd, tag).partition(b"\0")[0].decode(errors="replace").strip()


class TiffBuilder:
    """A writer of TIFF data, laid out in call order. Each IFD follows all the data that it points to."""

    def __init__(self, byte_order: ByteOrder) -> None:
        self.byte_order = byte_order
        self._parts: list[bytes | memoryview] = []
        self._length = HEADER_BYTES

    def pack_integers(self, field_type: int, *values: int) -> IfdEntry:
        """Return an entry of `field_type` that contains `values`."""
        return IfdEntry(field_type, struct.pack(f"{self.byte_order}{len(values)}{_INTEGER_CODES[field_type]}", *values))

    def append_value(self, value: bytes | memoryview, min_offset: int = 0) -> int:
        """Append `value` at or after `min_offset`, and return its offset."""
        offset = max(min_offset, self._length + self._length % 2)
        self._parts += [bytes(offset - self._length), value]
        self._length = offset + len(value)
        return offset

    def append_ifd(self, entries: Ifd, offsets: dict[int, int] | None = None) -> int:
        """Append an IFD and return its offset. `offsets` locates values already appended, by tag."""
        records = []
        for tag, (field_type, value, _) in sorted(entries.items()):
            slot = value if len(value) <= 4 else self._pack_long((offsets or {}).get(tag) or self.append_value(value))
            value_count = len(value) // _TYPE_SIZES[field_type]
            records.append(struct.pack(self.byte_order + "HHI4s", tag, field_type, value_count, bytes(slot)))
        return self.append_value(
            struct.pack(self.byte_order + "H", len(records)) + b"".join(records) + self._pack_long(0)
        )

    def build_file(self, ifd0: Ifd) -> bytes:
        """Append `ifd0` and return the complete TIFF data."""
        header = (b"II*\0" if self.byte_order == "<" else b"MM\0*") + self._pack_long(self.append_ifd(ifd0))
        return b"".join([header, *self._parts])

    def _pack_long(self, value: int) -> bytes:
        return struct.pack(self.byte_order + "I", value)

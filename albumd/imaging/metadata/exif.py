"""EXIF parsing, and serialisation into another file."""

from dataclasses import dataclass, field, replace

from PIL.ExifTags import IFD, Base

from albumd.imaging.metadata.tiff_ifd import IFD_POINTER, LONG, SLONG, ByteOrder, Ifd, TiffBuilder, TiffParser

# The maker note's displacement in bytes, for readers that adjust its internal offsets.
OFFSET_SCHEMA_TAG = 0xEA1D
# A maker note that starts below this offset keeps its offset by means of padding.
_MAX_PADDING_BYTES = 0xFFFF
# IFD0 tags of a RAW or TIFF that describe the photo and not the file's sample layout.
_DESCRIPTIVE_TAGS = frozenset({
    Base.DocumentName, Base.ImageDescription, Base.Make, Base.Model, Base.Orientation, Base.XResolution,
    Base.YResolution, Base.ResolutionUnit, Base.Software, Base.DateTime, Base.Artist, Base.HostComputer, Base.Rating,
    Base.RatingPercent, Base.Copyright, Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject,
    # TIFF/EP also stores these in IFD0.
    Base.ExposureProgram, Base.SubjectDistance, Base.MeteringMode, Base.ExposureBiasValue, Base.ImageNumber,
    Base.DateTimeOriginal, Base.ExposureTime, Base.FNumber, Base.ISOSpeedRatings, Base.Flash, Base.FocalLength,
})  # fmt: skip


@dataclass(frozen=True)
class Exif:
    """The IFDs of a photo's EXIF metadata."""

    byte_order: ByteOrder = "<"
    ifd0: Ifd = field(default_factory=dict)
    exif_ifd: Ifd = field(default_factory=dict)
    gps_ifd: Ifd = field(default_factory=dict)
    interop_ifd: Ifd = field(default_factory=dict)

    @classmethod
    def from_bytes(cls, data: bytes) -> Exif:
        """Parse `data`, an EXIF block or a complete TIFF-based file."""
        tiff = TiffParser(data)
        ifd0 = tiff.read_ifd0()
        exif_ifd = tiff.read_sub_ifd(ifd0, IFD.Exif)
        gps_ifd, interop_ifd = tiff.read_sub_ifd(ifd0, IFD.GPSInfo), tiff.read_sub_ifd(exif_ifd, IFD.Interop)
        return cls(tiff.byte_order, ifd0, exif_ifd, gps_ifd, interop_ifd)

    def get_integer(self, tag: int) -> int | None:
        """Return the first integer of `tag` from the Exif IFD or else IFD0, or None."""
        ifd = self.exif_ifd if tag in self.exif_ifd else self.ifd0
        return TiffParser(b"II" if self.byte_order == "<" else b"MM").get_integer(ifd, tag)

    @property
    def orientation(self) -> int:
        """The orientation, from 1 to 8. Invalid values are treated as 1, as in image viewers."""
        orientation = self.get_integer(Base.Orientation) or 1
        return orientation if 1 <= orientation <= 8 else 1

    def write_sub_ifds(self, builder: TiffBuilder, max_padding_bytes: int = _MAX_PADDING_BYTES) -> Ifd:
        """Append the sub-IFDs to `builder` and return their pointers. Call first, to keep the maker note offset."""
        exif_ifd, value_offsets = _remove_pointers(self.exif_ifd), dict[int, int]()
        if maker_note := exif_ifd.get(Base.MakerNote):
            # Many maker notes contain offsets relative to the start of the file, so the note should not move.
            min_offset = maker_note.offset if maker_note.offset < max_padding_bytes else 0
            offset = value_offsets[Base.MakerNote] = builder.append_value(maker_note.value, min_offset)
            if offset != maker_note.offset and maker_note.offset < 2**31:
                exif_ifd[OFFSET_SCHEMA_TAG] = builder.pack_integers(SLONG, offset - maker_note.offset)
        if self.interop_ifd:
            exif_ifd[IFD.Interop] = builder.pack_integers(LONG, builder.append_ifd(self.interop_ifd))
        pointers: Ifd = {}
        if exif_ifd:
            pointers[IFD.Exif] = builder.pack_integers(LONG, builder.append_ifd(exif_ifd, value_offsets))
        if self.gps_ifd:
            pointers[IFD.GPSInfo] = builder.pack_integers(LONG, builder.append_ifd(self.gps_ifd))
        return pointers

    def to_block(self, max_bytes: int) -> bytes:
        """Build an EXIF block of at most `max_bytes`, dropping the largest entries (usually the maker note) to fit."""
        ifd0 = {tag: entry for tag, entry in self.ifd0.items() if tag in _DESCRIPTIVE_TAGS}
        if not (ifd0 or self.exif_ifd or self.gps_ifd):
            return b""
        ifds = (ifd0, self.exif_ifd, self.gps_ifd, self.interop_ifd)
        sizes = {len(entry.value) for ifd in ifds for entry in ifd.values()}
        descriptive_exif = replace(self, ifd0=ifd0)
        for max_value_bytes in sorted((size for size in sizes if size <= max_bytes), reverse=True):
            exif = descriptive_exif._drop_large_entries(max_value_bytes)
            # Omit the padding before the maker note, and so move the note, before dropping another entry.
            for max_padding_bytes in (_MAX_PADDING_BYTES, 0):
                builder = TiffBuilder(self.byte_order)
                block = builder.build_file(exif.ifd0 | exif.write_sub_ifds(builder, max_padding_bytes))
                if len(block) <= max_bytes:
                    return block
        return b""

    def _drop_large_entries(self, max_bytes: int) -> Exif:
        ifds = (self.ifd0, self.exif_ifd, self.gps_ifd, self.interop_ifd)
        filtered_ifds = ({tag: entry for tag, entry in ifd.items() if len(entry.value) <= max_bytes} for ifd in ifds)
        return Exif(self.byte_order, *filtered_ifds)


def _remove_pointers(ifd: Ifd) -> Ifd:
    return {tag: entry for tag, entry in ifd.items() if tag != IFD.Interop and entry.type != IFD_POINTER}


def strip_exif_prefix(block: bytes) -> bytes:
    """Return `block` from its TIFF header onwards. PNG, WebP and HEIF writers use different prefixes."""
    starts = [start for magic in (b"II*\0", b"MM\0*") if (start := block.find(magic, 0, 32)) >= 0]
    return block[min(starts) :] if starts else b""

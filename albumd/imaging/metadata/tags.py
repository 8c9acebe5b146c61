"""The metadata blocks that every reader returns."""

from dataclasses import dataclass, field

from albumd.imaging.metadata.exif import Exif, strip_exif_prefix


@dataclass(frozen=True)
class Tags:
    """The metadata blocks embedded in an image file."""

    exif: Exif = field(default_factory=Exif)
    exif_block: bytes = b""
    """The raw EXIF block. Empty if EXIF is distributed through the file, as in RAW and TIFF."""
    xmp: bytes = b""
    icc: bytes = b""
    iptc: bytes = b""
    """IPTC data, written to a copy only for RAW. Other formats preserve IPTC in its original container."""

    @classmethod
    def from_blocks(cls, exif: bytes | None, xmp: bytes | None, icc: bytes | None) -> Tags:
        """Build tags from raw metadata blocks, any of which may be None."""
        block = strip_exif_prefix(exif or b"")
        return cls(Exif.from_bytes(block), block, xmp or b"", icc or b"")

"""Regeneration of the thumbnails embedded in metadata, so that none shows the uncorrected image.

Each thumbnail is overwritten in place at its existing length, so offsets in maker notes remain valid.
"""

import io
from functools import cached_property

import cv2
from PIL import Image, ImageOps
from PIL.ExifTags import Base

from albumd.imaging.colour.icc import convert_to_rgb
from albumd.imaging.metadata import jpeg_segments
from albumd.imaging.metadata.tiff_ifd import TiffParser
from albumd.imaging.raster import Raster, Size

_JPEG_SIGNATURE = jpeg_segments.SOI + b"\xff"
# Size divisors and JPEG qualities, tried in order until the new thumbnail fits in the existing length.
_ENCODING_ATTEMPTS = [(divisor, quality) for divisor in (1, 2, 4) for quality in (85, 70, 50, 30)]
# At least twice the usual 160 x 120 thumbnail, and as large as previews that fit in one segment.
_RENDER_SIDE_PX = 480


class ThumbnailRenderer:
    """A renderer that replaces embedded thumbnails with the corrected image."""

    def __init__(self, raster: Raster, icc: bytes) -> None:
        """Use `raster`, the corrected image in stored orientation like its thumbnails, with the profile `icc`."""
        self._raster, self._icc = raster, icc

    def replace_thumbnails(self, block: bytes) -> bytes:
        """Return `block` with every embedded JPEG regenerated, or zeroed if no replacement fits."""
        result, start = bytearray(block), block.find(_JPEG_SIGNATURE)
        while start >= 0:
            end = start + 1
            if (header := jpeg_segments.read_header(block, start)) and _is_contiguous(header, start):
                eoi_offset = block.find(jpeg_segments.EOI, header.scan_offset)
                end = len(block) if eoi_offset < 0 else eoi_offset + len(jpeg_segments.EOI)
                result[start:end] = self._encode_thumbnail(header.size, end - start)
            start = block.find(_JPEG_SIGNATURE, end)
        return bytes(result)

    def replace_exif_thumbnails(self, block: bytes) -> bytes:
        """Replace the thumbnails in an EXIF `block`, unlinking any that cannot be, such as uncompressed ones."""
        tiff = TiffParser(self.replace_thumbnails(block))
        result, ifd1 = bytearray(tiff.data), tiff.read_ifd1()
        start = tiff.get_integer(ifd1, Base.JpegIFOffset)
        if Base.StripOffsets in ifd1 or (start and not tiff.data.startswith(_JPEG_SIGNATURE, start)):
            pointer_offset = tiff.get_next_pointer_offset(tiff.ifd0_offset)
            result[pointer_offset : pointer_offset + 4] = bytes(4)
        return bytes(result)

    @cached_property
    def _source_image(self) -> Image.Image:
        # Subsample first for speed. Enough pixels remain to average out noise.
        step = max(max(self._raster.size) // (2 * _RENDER_SIDE_PX), 1)
        size = [-(-side // step) for side in self._raster.size]
        small_raster = Raster(cv2.resize(self._raster.colour, size, interpolation=cv2.INTER_NEAREST)).to_uint8()
        return Image.fromarray(convert_to_rgb(small_raster, self._icc))

    def _encode_thumbnail(self, size: Size, length: int) -> bytes:
        scale = min(2 * _RENDER_SIDE_PX / max(*size, 1), 1)
        for divisor, quality in _ENCODING_ATTEMPTS:
            width, height = (max(round(side * scale / divisor), 1) for side in size)
            file = io.BytesIO()
            try:
                image = ImageOps.pad(self._source_image, (width, height), Image.Resampling.BOX)
            except ValueError:  # the image's short side rounds to zero
                break
            image.save(file, "JPEG", quality=quality, optimize=True)
            if file.tell() <= length:
                # JPEG allows any number of 0xFF fill bytes before a marker.
                return file.getvalue().removesuffix(jpeg_segments.EOI).ljust(length - 2, b"\xff") + jpeg_segments.EOI
        return bytes(length)


def _is_contiguous(header: jpeg_segments.JpegHeader, start: int) -> bool:
    """Return whether `header` follows the signature at `start` without gaps, which rules out an accidental match."""
    return header.scan_offset == start + len(jpeg_segments.SOI) + sum(map(len, map(bytes, header.segments)))

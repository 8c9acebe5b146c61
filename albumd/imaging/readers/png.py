"""Reading of PNG files, including the default image of an animated PNG."""

import struct
import zlib

from albumd.imaging.metadata.png_chunks import IMAGE_CHUNK_TYPES, XMP_KEYWORD, extract_exif, join_chunks, read_chunks
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.raster import Raster, get_oriented_size
from albumd.imaging.readers.base import ImageReader, TruncatedFileError
from albumd.imaging.readers.pillow import decode_16_bit_raster, decode_pillow_image, open_image

_COLOUR_BIT = 2
_CHANNEL_COUNT_BY_COLOUR_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}


class PngReader(ImageReader):
    """A PNG reader that ignores corrupt metadata chunks and rejects truncated data."""

    def __init__(self, data: bytes) -> None:
        chunks = read_chunks(data)
        if not chunks or (chunks[0].chunk_type, chunks[-1].chunk_type) != (b"IHDR", b"IEND"):
            raise TruncatedFileError
        self.image_chunks = [chunk for chunk in chunks if chunk.chunk_type in IMAGE_CHUNK_TYPES]
        self.metadata_chunks = [
            chunk for chunk in chunks if chunk.chunk_type not in IMAGE_CHUNK_TYPES and chunk.is_crc_valid
        ]
        self.tags = Tags.from_blocks(
            exif=next(filter(None, map(extract_exif, self.metadata_chunks)), None),
            xmp=next((chunk.decode_content() for chunk in self.metadata_chunks if chunk.keyword == XMP_KEYWORD), None),
            icc=next((chunk.decode_content() for chunk in self.metadata_chunks if chunk.chunk_type == b"iCCP"), None),
        )
        width, height, self._bit_depth, self._colour_type = struct.unpack_from(">IIBB", chunks[0].payload)
        self.size = get_oriented_size((width, height), self.tags.exif.orientation)

    def load_raster(self, long_side: int | None) -> Raster:
        """Decode the upright image, downscaled towards `long_side` pixels."""
        # Omit metadata chunks, because decoders fail on a corrupt one.
        png = join_chunks(self.image_chunks)
        if self._bit_depth <= 8:
            image = open_image(png, "PNG")
            # Pillow leaves the rows after a valid but short zlib stream at zero.
            if not any(image.crop((0, image.height - 1, image.width, image.height)).tobytes()):
                self._check_row_count(*image.size)
            raster = decode_pillow_image(image, long_side)
        else:
            raster = decode_16_bit_raster(png).downscale_to_side(long_side)
            if not self._colour_type & _COLOUR_BIT and raster.colour.ndim == 3:  # OpenCV has no grey-alpha mode
                raster = Raster(raster.colour[..., 0].copy(), raster.alpha)
        return raster.apply_orientation(self.tags.exif.orientation)

    def _check_row_count(self, width: int, height: int) -> None:
        """Raise TruncatedFileError unless each row has a filter byte and its samples. Interlacing only adds bytes."""
        row_bit_count = width * self._bit_depth * _CHANNEL_COUNT_BY_COLOUR_TYPE[self._colour_type]
        expected_bytes = height * (1 + (row_bit_count + 7) // 8)
        stream = b"".join(chunk.payload for chunk in self.image_chunks if chunk.chunk_type == b"IDAT")
        if len(zlib.decompressobj().decompress(stream, expected_bytes)) < expected_bytes:
            raise TruncatedFileError

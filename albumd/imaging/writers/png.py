"""PNG output."""

import io
import zlib

import cv2
import numpy as np
from PIL import Image

from albumd.imaging.metadata.copy_xmp import build_copy_xmp
from albumd.imaging.metadata.png_chunks import EXIF_KEYWORDS, XMP_KEYWORD, Chunk, join_chunks, read_chunks
from albumd.imaging.metadata.provenance import Provenance
from albumd.imaging.raster import GREY_CHANNELS, Raster
from albumd.imaging.readers.base import ImageReader
from albumd.imaging.readers.png import PngReader
from albumd.imaging.writers.thumbnails import ThumbnailRenderer

# A lower-case last letter marks a chunk as safe to copy. These also stay valid, because the colour space is unchanged.
_PRESERVED_CHUNK_TYPES = frozenset({b"cHRM", b"gAMA", b"iCCP", b"sRGB", b"cICP", b"mDCV", b"cLLI", b"tIME", b"sCAL"})
# Output is within a few per cent of zlib's default size, in a third of the time.
_ZLIB_LEVEL = 3


def write_png(reader: ImageReader, raster: Raster, provenance: Provenance) -> bytes:
    """Encode `raster` (in stored orientation) as a PNG with the metadata of `reader` and `provenance`."""
    tags = reader.tags
    if isinstance(reader, PngReader):
        metadata = list(filter(_is_preserved, reader.metadata_chunks))
    else:
        metadata = [Chunk.from_payload(b"iCCP", b"ICC profile\0\0" + zlib.compress(tags.icc))] if tags.icc else []
    if tags.exif_block:
        exif = ThumbnailRenderer(raster, tags.icc).replace_exif_thumbnails(tags.exif_block)
        metadata.append(Chunk.from_payload(b"eXIf", exif))
    metadata.append(Chunk.from_payload(b"iTXt", XMP_KEYWORD + bytes(5) + build_copy_xmp(tags.xmp, provenance)))
    header, *image_chunks = read_chunks(_encode_raster(raster))
    return join_chunks([header, *metadata, *image_chunks])


def _is_preserved(chunk: Chunk) -> bool:
    is_regenerated = chunk.chunk_type == b"eXIf" or chunk.keyword in (XMP_KEYWORD, *EXIF_KEYWORDS)
    return not is_regenerated and (chunk.chunk_type[3:].islower() or chunk.chunk_type in _PRESERVED_CHUNK_TYPES)


def _encode_raster(raster: Raster) -> bytes:
    if raster.colour.dtype == np.uint8:
        file = io.BytesIO()
        Image.fromarray(raster.interleave_channels()).save(file, "PNG", compress_level=_ZLIB_LEVEL)
        return file.getvalue()
    if raster.channel_count != GREY_CHANNELS or raster.alpha is not None:
        conversion = cv2.COLOR_GRAY2BGR if raster.channel_count == GREY_CHANNELS else cv2.COLOR_RGB2BGR
        raster = Raster(cv2.cvtColor(raster.colour, conversion), raster.alpha)
    return cv2.imencode(".png", raster.interleave_channels(), [cv2.IMWRITE_PNG_COMPRESSION, _ZLIB_LEVEL])[1].tobytes()

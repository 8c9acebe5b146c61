"""Decoding of photo files to upright sRGB pixels for analysis and previews."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from albumd.errors import UnreadablePhotoError
from albumd.imaging.colour.icc import convert_to_srgb
from albumd.imaging.limits import check_file_size, check_pixel_count
from albumd.imaging.metadata.copy_xmp import merge_jpeg_xmp
from albumd.imaging.metadata.extraction import Metadata, extract_metadata
from albumd.imaging.metadata.face_regions import has_name_property
from albumd.imaging.metadata.jpeg_segments import EXTENDED_XMP, XMP
from albumd.imaging.metadata.motion_tags import find_embedded_video_offset
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.raster import Samples
from albumd.imaging.readers.base import ImageReader
from albumd.imaging.readers.factory import open_reader, translate_decoder_errors
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.readers.pillow import open_image

# Smaller files are cheap to read in full, so their header is not checked until `decode`.
_LARGE_FILE_BYTES = 32_000_000


@dataclass(frozen=True)
class DecodedImage:
    """The pixels, full size and metadata of a decoded photo."""

    pixels: Samples
    """Upright sRGB, uint8, shape (h, w, 3), contiguous and writable. Downscaled if `long_side` was given."""
    width: int
    height: int
    """With `width`, the upright size of the full photo in pixels."""
    metadata: Metadata


def read_photo(path: str | bytes | os.PathLike[str]) -> bytes:
    """Return the contents of the file at `path`.

    Raise UnreadablePhotoError if the file is empty or exceeds the size limits, and OSError if it cannot be read.
    """
    with open(path, "rb", buffering=0) as file:  # buffering after a header read would double memory use
        size_bytes = os.fstat(file.fileno()).st_size
        check_file_size(size_bytes)
        if size_bytes > _LARGE_FILE_BYTES:
            _check_header_size(file)
            file.seek(0)
        return file.read()


def decode(data: bytes, long_side: int | None = None) -> DecodedImage:
    """Decode `data` in any supported format, halving it while its long side stays at least `long_side` pixels.

    Raise UnreadablePhotoError with a user-facing reason on failure.
    """
    with translate_decoder_errors():
        reader = open_reader(data)
        pixels = convert_to_srgb(reader.load_raster(long_side).downscale_to_side(long_side), reader.tags.icc)
        has_video = find_embedded_video_offset(data, reader.tags) is not None
        metadata = extract_metadata(_merge_extended_names(reader), has_video=has_video)
        return DecodedImage(np.require(pixels, requirements=("C", "W")), *reader.size, metadata)


def _merge_extended_names(reader: ImageReader) -> Tags:
    """Return the tags of `reader`, merging a JPEG's additional XMP segments if they contain face names.

    These segments usually hold only large vendor data, so they are not parsed otherwise.
    """
    if isinstance(reader, JpegReader):
        segments = reader.header.segments
        if any(map(has_name_property, XMP.extract_payloads(segments)[1:] + EXTENDED_XMP.extract_payloads(segments))):
            return replace(reader.tags, xmp=merge_jpeg_xmp(segments))
    return reader.tags


def _check_header_size(file: IO[bytes]) -> None:
    size = None
    with suppress(UnreadablePhotoError), translate_decoder_errors():  # `decode` reports other errors
        size = open_image(file, "JPEG", "PNG", "TIFF", "BMP").size
    if size:
        check_pixel_count(*size)

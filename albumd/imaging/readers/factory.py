"""Selection of a reader from a file's contents, regardless of its name."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import cv2
import rawpy
from PIL import UnidentifiedImageError

from albumd.errors import UnreadablePhotoError
from albumd.imaging.limits import check_file_size, check_pixel_count
from albumd.imaging.metadata import jpeg_segments, png_chunks
from albumd.imaging.readers import tiff
from albumd.imaging.readers.base import ImageReader, TruncatedFileError
from albumd.imaging.readers.heif import HeifReader
from albumd.imaging.readers.heif_items import read_primary_item
from albumd.imaging.readers.isobmff import is_image_sequence, is_isobmff, read_boxes
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.readers.pillow import PillowReader
from albumd.imaging.readers.png import PngReader
from albumd.imaging.readers.raw import RawReader, check_sensor_compression

# Exceptions that the decoding libraries raise for invalid files.
_DECODER_ERRORS = (
    OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, ArithmeticError, struct.error,
    cv2.error, rawpy.LibRawError,
)  # fmt: skip


def open_reader(data: bytes) -> ImageReader:
    """Parse the header of `data` and enforce the size limits. Call within `translate_decoder_errors`."""
    check_file_size(len(data))
    reader = _select_reader(data)
    check_pixel_count(*reader.size)
    return reader


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Convert decoder exceptions to UnreadablePhotoError, and suppress warnings about non-standard tags."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except _DECODER_ERRORS as error:
        detail = " ".join(_get_error_message(error).split())
        if any(phrase in detail.lower() for phrase in ("truncated", "end of file")):
            raise TruncatedFileError from error
        raise UnreadablePhotoError(f"damaged or cut short: {detail}") from error


def _get_error_message(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):  # its message identifies only an in-memory buffer
        return "its header cannot be read"
    message = error.args[0] if error.args else ""
    return message.decode(errors="replace") if isinstance(message, bytes) else str(error)  # LibRaw uses bytes


def _select_reader(data: bytes) -> ImageReader:
    if data.startswith(jpeg_segments.SOI):
        return JpegReader(data)
    if data.startswith(png_chunks.SIGNATURE):
        return PngReader(data)
    if data.startswith(tiff.SIGNATURES):
        return _open_tiff(data)
    if is_isobmff(data):
        list(read_boxes(data))  # detect truncation, which a decoder would render as blank
    try:
        return PillowReader(data)
    except UnidentifiedImageError:
        if is_isobmff(data) and (primary_item := read_primary_item(data)):
            return HeifReader(primary_item)
    with suppress(rawpy.LibRawError):
        return RawReader(data)
    if is_image_sequence(data):
        raise UnreadablePhotoError("not supported: a HEIF image sequence with no primary image")
    raise UnreadablePhotoError("not a picture in any format that albumd reads")


def _open_tiff(data: bytes) -> ImageReader:
    reader = tiff.TiffReader(data)
    if reader.is_raw_candidate:
        with suppress(rawpy.LibRawError):
            return RawReader(data)
        if not reader.has_standard_image:
            check_sensor_compression(data)
            raise UnreadablePhotoError("a RAW file that is damaged, or from a camera not yet supported")
    return reader

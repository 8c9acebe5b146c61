"""Image identity: a hash of the encoded image data, excluding metadata.

Stored user decisions are keyed by this hash, so its inputs must never change.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import xxhash
from PIL.ExifTags import Base

from albumd.errors import UnreadablePhotoError
from albumd.imaging.metadata.tiff_ifd import TiffParser, get_tag_bytes
from albumd.imaging.readers.base import ImageReader
from albumd.imaging.readers.factory import open_reader, translate_decoder_errors
from albumd.imaging.readers.heif import HeifReader
from albumd.imaging.readers.heif_items import ALPHA_URNS, HeifItem, read_primary_item
from albumd.imaging.readers.isobmff import is_isobmff, read_boxes
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.readers.png import PngReader
from albumd.imaging.readers.raw import RawReader
from albumd.imaging.readers.raw_tags import PANASONIC_SIGNATURE
from albumd.imaging.readers.tiff import (
    TiffReader,
    get_strips_or_tiles,
    has_sensor_data,
    is_reduced_resolution,
    list_image_ifds,
)

ByteRanges = Iterable[bytes | memoryview]

_TIFF_HASHED_TAGS = (Base.ImageWidth, Base.ImageLength, Base.BitsPerSample, Base.PhotometricInterpretation)
_WEBP_CHUNKS = (b"VP8 ", b"VP8L", b"ALPH", b"ANMF")
_PANASONIC_RAW_OFFSET_TAG = 0x0118


class ImageIdentity(NamedTuple):
    """The hash of a file's encoded image data, and its orientation."""

    image_hash: str
    orientation: int
    """The EXIF orientation (1 to 8) that maps the stored image to the upright image."""


def compute_image_identity(data: bytes) -> ImageIdentity:
    """Hash the image data in `data` without decoding it, or all of `data` if it cannot be parsed. Never fail."""
    try:
        with translate_decoder_errors():
            reader = open_reader(data)
            parts = list(_extract_image_data(reader, data))
            is_plausible = 0 < sum(map(len, parts)) <= 2 * len(data)  # corrupt files may list a range repeatedly
            return ImageIdentity(_hash_ranges(parts if is_plausible else [data]), reader.orientation)
    except UnreadablePhotoError:
        return ImageIdentity(_hash_ranges([data]), 1)


def _hash_ranges(parts: ByteRanges) -> str:
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _extract_image_data(reader: ImageReader, data: bytes) -> ByteRanges:
    if isinstance(reader, JpegReader):
        tables = [bytes(segment) for segment in reader.header.segments if not segment.is_metadata]
        return [*tables, memoryview(data)[reader.header.scan_offset : reader.end_offset]]
    if isinstance(reader, PngReader):
        return [chunk.raw_bytes[8:-4] for chunk in reader.image_chunks]
    if isinstance(reader, TiffReader):
        return _extract_tiff_data(TiffParser(data))
    if isinstance(reader, RawReader):
        return _extract_raw_data(data)
    if is_isobmff(data):
        return _extract_heif_data(reader.primary_item if isinstance(reader, HeifReader) else read_primary_item(data))
    return _extract_webp_data(data) if data[8:12] == b"WEBP" else []


def _extract_tiff_data(tiff: TiffParser) -> Iterator[bytes | memoryview]:
    """Yield the layout and data of every image in `tiff` except previews."""
    for ifd in list_image_ifds(tiff):
        if not is_reduced_resolution(tiff, ifd) and (parts := get_strips_or_tiles(tiff, ifd)):
            yield b"".join(value.to_bytes(8) for tag in _TIFF_HASHED_TAGS for value in tiff.get_integers(ifd, tag))
            yield get_tag_bytes(ifd, Base.ColorMap) + get_tag_bytes(ifd, Base.JPEGTables)
            yield from parts


def _extract_raw_data(data: bytes) -> ByteRanges:
    tiff, view = TiffParser(data), memoryview(data)
    if is_isobmff(data):  # Canon CR3
        parts = [payload for box_type, payload in read_boxes(data) if box_type == b"mdat"]
    elif data.startswith(b"FUJIFILM"):
        start, length = int.from_bytes(data[100:104]), int.from_bytes(data[104:108])
        parts = [view[start : start + length]]
    elif data.startswith(PANASONIC_SIGNATURE):
        parts = [view[tiff.get_integer(tiff.read_ifd0(), _PANASONIC_RAW_OFFSET_TAG) or 0 :]]
    else:
        ranges = list(_extract_tiff_data(tiff))
        has_sensor_ifd = any(has_sensor_data(tiff, ifd) for ifd in list_image_ifds(tiff))
        # Some vendors list only a preview and store the sensor data at a proprietary location.
        return ranges if has_sensor_ifd or 2 * sum(map(len, ranges)) > len(data) else []
    return parts


def _extract_heif_data(primary_item: HeifItem | None) -> Iterator[bytes | memoryview]:
    for image_item in filter(None, [primary_item, primary_item and primary_item.find_auxiliary_item(*ALPHA_URNS)]):
        for item in (image_item, *image_item.derived_from):
            yield item.get_property(b"clap") or b""  # a crop shifts all coordinates
            yield from item.extents


def _extract_webp_data(data: bytes) -> Iterator[memoryview]:
    offset = 12
    while offset + 8 <= len(data):
        end = offset + 8 + int.from_bytes(data[offset + 4 : offset + 8], "little")
        if data[offset : offset + 4] in _WEBP_CHUNKS:
            yield memoryview(data)[offset:end]
        offset = end + end % 2

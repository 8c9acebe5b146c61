"""Reading of camera RAW files with LibRaw.

The embedded JPEG is used if it is full size; otherwise the sensor data is developed. Smaller previews are never used:
cameras correct lens distortion in them, so eye positions would not match the developed image used for a copy.
"""

import io
from dataclasses import replace

import numpy as np
import rawpy
from PIL.ExifTags import Base

from albumd.errors import UnreadablePhotoError
from albumd.imaging.metadata.exif import Exif
from albumd.imaging.metadata.tiff_ifd import TiffParser
from albumd.imaging.raster import GREY_CHANNELS, Raster, Samples, Size, compute_downscale_factor, get_oriented_size
from albumd.imaging.readers.base import ImageReader, TruncatedFileError
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.readers.raw_tags import read_raw_tags
from albumd.imaging.readers.tiff import check_compression, has_sensor_data, is_reduced_resolution, list_image_ifds

_ORIENTATION_BY_FLIP = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
# Cameras crop a few dozen pixels from the sensor's edges.
_MAX_SIZE_ERROR_FRACTION = 0.02


class RawReader(ImageReader):
    """A reader that decodes a RAW file's full-size preview or develops its sensor data."""

    def __init__(self, data: bytes) -> None:
        self._raw = rawpy.RawPy()
        self._raw.open_buffer(io.BytesIO(data))  # unlike `imread`, this does not unpack the sensor data
        sizes = self._raw.sizes
        self._orientation = _ORIENTATION_BY_FLIP.get(sizes.flip, 1)
        preview, raw_tags = self._find_preview(), read_raw_tags(data)
        if Base.DNGVersion in raw_tags.exif.ifd0:
            _check_tile_bounds(TiffParser(data))
        self._crop = _compute_crop(sizes, raw_tags.exif, data)
        self._preview = preview if preview and _is_same_size(preview.header.size, self._crop[2:]) else None
        if not self._preview:
            check_sensor_compression(data)
        stored_size = self._preview.header.size if self._preview else self._crop[2:]
        self.size = get_oriented_size(stored_size, self._orientation)
        tags = raw_tags if raw_tags.exif.ifd0 or preview is None else preview.tags
        # An ICC profile in the RAW itself describes the sensor, whereas LibRaw outputs sRGB.
        self.tags = replace(tags, icc=self._preview.tags.icc if self._preview else b"")

    @property
    def orientation(self) -> int:
        """LibRaw's flip code as an EXIF orientation."""
        return self._orientation

    def load_raster(self, long_side: int | None) -> Raster:
        """Decode the upright image, downscaled towards `long_side` pixels, and close the LibRaw handle."""
        with self._raw:
            raster = (
                self._preview.load_stored_raster(long_side)
                if self._preview
                else Raster(self._develop_samples(long_side))
            )
        return raster.downscale_to_side(long_side).apply_orientation(self._orientation)

    def _find_preview(self) -> JpegReader | None:
        try:
            thumbnail = self._raw.extract_thumb()
            return JpegReader(thumbnail.data) if isinstance(thumbnail.data, bytes) else None
        except rawpy.LibRawError, UnreadablePhotoError:
            return None

    def _develop_samples(self, long_side: int | None) -> Samples:
        sizes, is_half_size = self._raw.sizes, compute_downscale_factor(self.size, long_side) > 1
        samples = self._raw.postprocess(
            use_camera_wb=True,
            user_flip=0,
            half_size=is_half_size,
            demosaic_algorithm=None if long_side is None else rawpy.DemosaicAlgorithm.LINEAR,
        )
        samples = samples[..., 0] if samples.shape[2] == GREY_CHANNELS else samples
        height, width = samples.shape[:2]
        for factor in (1, 2):  # LibRaw halves only mosaic data
            if _is_same_size((width * factor, height * factor), (sizes.width, sizes.height)):
                left, top, width, height = (round(value / factor) for value in self._crop)
                return np.ascontiguousarray(samples[top : top + height, left : left + width])
        # For a sensor with diagonal or non-square pixels, the size is known only after development.
        self.size = get_oriented_size((width * 2, height * 2) if is_half_size else (width, height), self._orientation)
        return samples


def check_sensor_compression(data: bytes) -> None:
    """Raise UnreadablePhotoError if the sensor data in `data` uses an unsupported compression."""
    tiff = TiffParser(data)
    for ifd in list_image_ifds(tiff):
        if has_sensor_data(tiff, ifd) and not is_reduced_resolution(tiff, ifd):
            check_compression(tiff, ifd)
            break


def _compute_crop(sizes: rawpy.ImageSizes, exif: Exif, data: bytes) -> tuple[int, int, int, int]:
    """Return the camera's intended crop of the developed image as (left, top, width, height)."""
    left, top = max(sizes.crop_left_margin - sizes.left_margin, 0), max(sizes.crop_top_margin - sizes.top_margin, 0)
    if 0 < sizes.crop_width <= sizes.width - left and 0 < sizes.crop_height <= sizes.height - top:
        return left, top, sizes.crop_width, sizes.crop_height
    tiff = TiffParser(data)
    sensor_ifd = tiff.read_sub_ifd(exif.ifd0, Base.SubIFDs)
    width, height = (tiff.get_integer(sensor_ifd, tag) or 0 for tag in (Base.ImageWidth, Base.ImageLength))
    if width <= sizes.width and height <= sizes.height and _is_same_size((width, height), (sizes.width, sizes.height)):
        return (sizes.width - width) // 2, (sizes.height - height) // 2, width, height
    return 0, 0, sizes.width, sizes.height


def _check_tile_bounds(tiff: TiffParser) -> None:
    """Raise TruncatedFileError if a tile ends beyond the file. LibRaw would fill in missing data of a lossy DNG."""
    for ifd in list_image_ifds(tiff):
        tiles = zip(*(tiff.get_integers(ifd, tag) for tag in (Base.TileOffsets, Base.TileByteCounts)), strict=False)
        if any(start + length > len(tiff.data) for start, length in tiles):
            raise TruncatedFileError


def _is_same_size(size: Size, reference_size: Size) -> bool:
    return all(abs(a - b) <= _MAX_SIZE_ERROR_FRACTION * b for a, b in zip(size, reference_size, strict=True))

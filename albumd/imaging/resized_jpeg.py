"""Conversion of any photo to an upright sRGB JPEG for sharing. No metadata is copied from the source."""

import math

import cv2
import numpy as np
import simplejpeg
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from albumd.imaging.colour.icc import convert_to_srgb
from albumd.imaging.metadata import jpeg_segments
from albumd.imaging.raster import Raster, Samples, Size, get_oriented_size
from albumd.imaging.readers.factory import open_reader, translate_decoder_errors
from albumd.imaging.readers.jpeg import JpegReader

_QUALITY, _SUBSAMPLING = 92, "420"
# Below this downscale ratio, bicubic interpolation needs no low-pass filter.
_MIN_FILTERED_RATIO = 1.4
# A halved decode may be this much smaller than the output, as 4,032 / 2 is for 2,048. That saves a third of the time.
_MAX_SHORTFALL_FRACTION = 0.03
_EXIF_SRGB = 1
_MILLISECONDS_PER_DEGREE = 3_600_000


def render_resized_jpeg(
    data: bytes, max_side_pixels: int, taken_at: str | None, coordinates: tuple[float, float] | None
) -> bytes:
    """Return the photo in `data` as a JPEG whose long side is at most `max_side_pixels`. It is never upscaled.

    Args:
        data: A file in any supported format.
        max_side_pixels: The limit of the output's width and height.
        taken_at: The ISO 8601 capture time to write, or None.
        coordinates: The latitude and longitude to write, in degrees, or None.

    Raises:
        UnreadablePhotoError: `data` cannot be decoded.
    """
    decode_side_pixels = math.ceil(max_side_pixels * (1 - _MAX_SHORTFALL_FRACTION))
    with translate_decoder_errors():
        reader = open_reader(data)
        # Rotation and colour conversion follow the resize, where they process fewer pixels.
        if isinstance(reader, JpegReader):
            raster, orientation = reader.load_stored_raster(decode_side_pixels), reader.orientation
        else:
            raster, orientation = reader.load_raster(decode_side_pixels), 1
        raster = raster.downscale_to_side(decode_side_pixels).to_uint8()
        if (scale := max_side_pixels / max(reader.size)) < 1:
            width, height = (max(round(side * scale), 1) for side in reader.size)
            size = get_oriented_size((width, height), orientation)
            alpha = None if raster.alpha is None else _resize_samples(raster.alpha, size)
            raster = Raster(_resize_samples(raster.colour, size), alpha)
        pixels = convert_to_srgb(raster.apply_orientation(orientation), reader.tags.icc, is_exact=True)
        jpeg: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), _QUALITY, "RGB", _SUBSAMPLING)
    exif_segment = jpeg_segments.Segment(jpeg_segments.APP1, _build_exif(taken_at, coordinates))
    return jpeg_segments.replace_metadata(jpeg, JpegReader(jpeg).header, [exif_segment])


def _resize_samples(samples: Samples, size: Size) -> Samples:
    """Resize `samples` of shape (height, width, ...) to `size` (width, height), which is at least half their size."""
    if max(samples.shape[:2]) < _MIN_FILTERED_RATIO * max(size):
        return cv2.resize(samples, size, interpolation=cv2.INTER_CUBIC)
    # INTER_AREA is vectorised only for a ratio of 2, so these two passes take half the time of a single one.
    doubled = cv2.resize(samples, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(doubled, size, interpolation=cv2.INTER_AREA)


def _build_exif(taken_at: str | None, coordinates: tuple[float, float] | None) -> bytes:
    exif = Image.Exif()
    exif[Base.Orientation] = 1
    exif_tags: dict[int, object] = {Base.ExifVersion: b"0232", Base.ColorSpace: _EXIF_SRGB}
    if taken_at:
        # Some photo frames read only DateTime.
        exif[Base.DateTime] = local_time = taken_at[:19].replace("-", ":").replace("T", " ")
        exif_tags |= {Base.DateTimeOriginal: local_time, Base.DateTimeDigitized: local_time}
        if offset := taken_at[19:].lstrip(".0123456789"):
            exif_tags[Base.OffsetTimeOriginal] = offset
    exif[IFD.Exif] = exif_tags
    if coordinates:
        latitude, longitude = coordinates
        exif[IFD.GPSInfo] = {
            GPS.GPSVersionID: bytes((2, 3, 0, 0)),
            GPS.GPSLatitudeRef: "S" if latitude < 0 else "N",
            GPS.GPSLatitude: _convert_to_sexagesimal(latitude),
            GPS.GPSLongitudeRef: "W" if longitude < 0 else "E",
            GPS.GPSLongitude: _convert_to_sexagesimal(longitude),
        }
    return exif.tobytes()


def _convert_to_sexagesimal(angle_degrees: float) -> tuple[IFDRational, ...]:
    degrees, remainder = divmod(round(abs(angle_degrees) * _MILLISECONDS_PER_DEGREE), _MILLISECONDS_PER_DEGREE)
    minutes, milliseconds = divmod(remainder, 60_000)
    return IFDRational(degrees), IFDRational(minutes), IFDRational(milliseconds, 1000)

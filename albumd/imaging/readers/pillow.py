"""Reading of WebP, AVIF, BMP and GIF, and Pillow and OpenCV decoding for the other readers."""

import io
from contextlib import closing
from typing import IO

import cv2
import numpy as np
from PIL import Image

from albumd.errors import UnreadablePhotoError
from albumd.imaging.colour.cicp import convert_cicp_to_srgb, find_cicp
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.raster import Raster, Rectangle, compute_downscale_factor, get_oriented_size
from albumd.imaging.readers.base import ImageReader
from albumd.imaging.readers.heif import compute_clean_aperture
from albumd.imaging.readers.heif_items import check_data_completeness, read_primary_item

# Pillow's limit would reject a 200 MP phone photo; `albumd.imaging.limits` replaces it.
Image.MAX_IMAGE_PIXELS = None


class PillowReader(ImageReader):
    """A reader for the formats that Pillow decodes directly."""

    # An allowlist keeps files away from Pillow's rarely used parsers and Ghostscript. Messaging apps save GIFs as .jpg.
    FORMATS = ("WEBP", "AVIF", "BMP", "GIF")

    def __init__(self, data: bytes) -> None:
        self._image = open_image(data, *self.FORMATS)
        left, top, right, bottom = 0, 0, *self._image.size
        self._aperture: Rectangle | None = None
        if self._image.format == "AVIF" and (primary_item := read_primary_item(data)):
            check_data_completeness(primary_item)
            # Pillow converts the rotation and mirroring to an EXIF orientation, but ignores the crop.
            if primary_item.size == self._image.size and primary_item.get_property(b"clap"):
                left, top, right, bottom = self._aperture = compute_clean_aperture(primary_item)
        info = self._image.info
        self.tags = Tags.from_blocks(info.get("exif"), info.get("xmp"), info.get("icc_profile"))
        self.size = get_oriented_size((right - left, bottom - top), self.tags.exif.orientation)
        self._cicp = find_cicp(data) if self._image.format == "AVIF" and not self.tags.icc else None

    def load_raster(self, long_side: int | None) -> Raster:
        """Decode the upright image, downscaled towards `long_side` pixels."""
        with closing(self._image):
            image = self._image.crop(self._aperture) if self._aperture else self._image
            raster = convert_cicp_to_srgb(decode_pillow_image(image, long_side), self._cicp)
        return raster.apply_orientation(self.tags.exif.orientation)


def open_image(file: bytes | IO[bytes], *formats: str) -> Image.Image:
    """Open `file` lazily with Pillow, allowing only `formats`."""
    return Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=formats)


def decode_pillow_image(image: Image.Image, long_side: int | None) -> Raster:
    """Decode `image` to uint8, downscaled towards `long_side` pixels, and close it to free Pillow's buffer."""
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    converted_image = image if image.mode == mode else image.convert(mode)
    if (factor := compute_downscale_factor(converted_image.size, long_side)) > 1:
        converted_image = converted_image.reduce(factor)
    samples = np.asarray(converted_image)
    image.close()
    return Raster.from_interleaved(samples) if mode.endswith("A") else Raster(samples)


def decode_16_bit_raster(data: bytes) -> Raster:
    """Decode the PNG or TIFF `data` with OpenCV, because Pillow does not support 16-bit colour."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # OpenCV logs every unknown tag
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise UnreadablePhotoError("damaged or cut short: its picture data cannot be decoded")
    if samples.dtype.kind == "f":
        samples = (np.nan_to_num(samples).clip(0, 1) * 0xFFFF + 0.5).astype(np.uint16)
    if samples.dtype not in (np.uint8, np.uint16):
        raise UnreadablePhotoError(f"not a photo: its samples are of type {samples.dtype}")
    if samples.ndim == 2:
        return Raster(samples)
    if samples.shape[2] == 3:
        return Raster(cv2.cvtColor(samples, cv2.COLOR_BGR2RGB, dst=samples))
    return Raster(cv2.cvtColor(samples, cv2.COLOR_BGRA2RGB), samples[..., 3].copy())

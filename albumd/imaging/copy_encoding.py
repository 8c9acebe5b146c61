"""Decoding of an original for in-place correction, and encoding of the copy with the original's metadata."""

from copy import copy
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from albumd.imaging.colour.icc import convert_to_cmyk, convert_to_rgb
from albumd.imaging.colour.wide_gamut import detect_wide_gamut_space
from albumd.imaging.copy_tags import build_copy_tags
from albumd.imaging.metadata.provenance import Provenance
from albumd.imaging.raster import GREY_CHANNELS, RGB_CHANNELS, Raster, Rectangle, Samples, convert_to_uint8
from albumd.imaging.readers.base import ImageReader
from albumd.imaging.readers.factory import open_reader, translate_decoder_errors
from albumd.imaging.readers.gain_maps import has_gain_map
from albumd.imaging.readers.heif import HeifReader
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.readers.png import PngReader
from albumd.imaging.readers.tiff import TiffReader
from albumd.imaging.sidecars.reader import Sidecars
from albumd.imaging.writers.gain_maps import build_corrected_gain_map, make_reference_image
from albumd.imaging.writers.jpeg import write_jpeg
from albumd.imaging.writers.png import write_png
from albumd.imaging.writers.tiff import write_tiff

CopyFormat = Literal["jpeg", "png", "tiff"]

_COPY_FORMAT_BY_READER: dict[type[ImageReader], CopyFormat] = {JpegReader: "jpeg", PngReader: "png", TiffReader: "tiff"}
# Averaging over the cells of this grid removes compression noise.
_TONE_GRID_SIZE, _MAX_TONE_ERROR_LEVELS = (32, 32), 2


@dataclass(frozen=True)
class DecodedOriginal:
    """A full-size decoded original and the state needed to encode its copy."""

    pixels: Samples
    """Upright RGB in sRGB or a similar space, uint8 or uint16, shape (height, width, 3). Corrected in place."""
    copy_format: CopyFormat
    """The file format of the copy."""
    is_format_preserved: bool
    reader: ImageReader = field(repr=False)
    raster: Raster = field(repr=False)
    """The source samples of `pixels` (grey, RGB, wide-gamut RGB or CMYK) and their alpha channel."""
    gain_map_reference: Samples | None = field(repr=False)
    """The downscaled uncorrected image, or None if there is no gain map to correct."""


def open_original(data: bytes) -> DecodedOriginal:
    """Decode `data` at full size for correction. Raise UnreadablePhotoError on failure."""
    with translate_decoder_errors():
        reader = open_reader(data)
        source_raster = reader.load_raster(None)
        native_format = _COPY_FORMAT_BY_READER.get(type(reader))
        alpha = source_raster.alpha if native_format or source_raster.has_transparency else None
        raster = Raster(np.require(source_raster.colour, requirements=("C", "W")), alpha)
        copy_format = native_format or ("jpeg" if alpha is None else "png")
        pixels = _convert_to_working_rgb(raster, reader.tags.icc)
        reference = make_reference_image(pixels) if copy_format == "jpeg" and has_gain_map(reader) else None
        return DecodedOriginal(pixels, copy_format, native_format is not None, reader, raster, reference)


def decode_region(data: bytes, region: Rectangle) -> Samples:
    """Decode only `region` (upright pixels) of `data`, such as a donor's faces.

    The result has the shape and dtype of `DecodedOriginal.pixels`, equals it inside `region` and is black elsewhere.
    """
    with translate_decoder_errors():
        reader = open_reader(data)
        region = Rectangle(*np.clip(region, 0, reader.size * 2).tolist())
        if region.left >= region.right or region.top >= region.bottom:
            region = Rectangle(0, 0, *reader.size)
        region_pixels = _convert_to_working_rgb(reader.load_region(region), reader.tags.icc)
        width, height = reader.size
        pixels = np.zeros((height, width, RGB_CHANNELS), region_pixels.dtype)
        region.crop_samples(pixels)[: region_pixels.shape[0], : region_pixels.shape[1]] = region_pixels
        return pixels


def is_same_rendition(original: DecodedOriginal, copy_pixels: Samples) -> bool:
    """Return whether the upright `copy_pixels` have the size and tones of `original`, apart from local corrections.

    Version 0.2.0 made copies without an AVIF's crop, and with too much contrast from some Sony HEIF files.
    """
    if copy_pixels.shape != original.pixels.shape:
        return False
    if not isinstance(original.reader, HeifReader):
        return True
    original_tones, copy_tones = (
        convert_to_uint8(cv2.resize(pixels, _TONE_GRID_SIZE, interpolation=cv2.INTER_AREA))
        for pixels in (original.pixels, copy_pixels)
    )
    return bool(np.median(cv2.absdiff(original_tones, copy_tones)) <= _MAX_TONE_ERROR_LEVELS)


def encode_copy(original: DecodedOriginal, provenance: Provenance, sidecars: Sidecars | None = None) -> bytes:
    """Encode `original.pixels` as a file. Equal pixels, `provenance` and `sidecars` give identical bytes.

    Pixels are written in stored orientation, so that the EXIF orientation and XMP face regions remain valid.
    """
    with translate_decoder_errors():
        corrected_raster = Raster(_convert_to_original_space(original), original.raster.alpha)
        stored_raster = corrected_raster.to_stored_orientation(original.reader.tags.exif.orientation)
        reader = copy(original.reader)
        reader.tags = build_copy_tags(reader.tags, sidecars or Sidecars(), provenance)
        if original.copy_format != "jpeg":
            return (write_png if original.copy_format == "png" else write_tiff)(reader, stored_raster, provenance)
        reference = original.gain_map_reference
        gain_map = None
        if reference is not None:
            gain_map = build_corrected_gain_map(original.reader, reference, make_reference_image(original.pixels))
        return write_jpeg(reader, stored_raster, provenance, gain_map)


def _convert_to_working_rgb(raster: Raster, icc: bytes) -> Samples:
    space = detect_wide_gamut_space(icc) if raster.channel_count == RGB_CHANNELS else None
    return space.convert_to_srgb(raster.colour) if space else convert_to_rgb(raster, icc)


def _convert_to_original_space(original: DecodedOriginal) -> Samples:
    raster, pixels, icc = original.raster, original.pixels, original.reader.tags.icc
    if pixels is raster.colour:
        return pixels
    if raster.channel_count == GREY_CHANNELS:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    # Conversion to sRGB loses the CMYK separation and out-of-gamut colours, so unchanged pixels keep their samples.
    samples, changed_mask = raster.colour.copy(), (pixels != _convert_to_working_rgb(raster, icc)).any(axis=2)
    if changed_mask.any():
        colours = pixels[changed_mask][None]
        space = detect_wide_gamut_space(icc) if raster.channel_count == RGB_CHANNELS else None
        samples[changed_mask] = (space.convert_from_srgb(colours) if space else convert_to_cmyk(colours, icc))[0]
    return samples

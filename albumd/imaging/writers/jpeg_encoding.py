"""JPEG encoding with the original's quantisation tables and subsampling, which makes re-encoding nearly lossless."""

import io
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import Image, ImageFile

from albumd.imaging.metadata.jpeg_segments import (
    ADOBE,
    ADOBE_TRANSFORM_NONE,
    ADOBE_TRANSFORM_YCCK,
    Segment,
    build_adobe_segment,
    read_header,
    replace_metadata,
)
from albumd.imaging.raster import CMYK_CHANNELS, GREY_CHANNELS, RGB_CHANNELS, Raster, Samples
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.readers.pillow import open_image
from albumd.imaging.writers.jpeg_headroom import (
    disable_colour_transform,
    halve_quantisation_tables,
    restore_quantisation_tables,
)
from albumd.imaging.writers.jpeg_strips import encode_in_strips
from albumd.imaging.writers.subsampling import (
    PILLOW_SUBSAMPLING_BY_MCU,
    get_mcu_shape,
    get_substitute_mcu_shape,
    rearrange_blocks,
    restore_frame_header,
)

# For originals in other formats, which have no quantisation tables.
_DEFAULT_QUALITY = 95
# Worst case: CMYK noise at the highest quality.
_MAX_BYTES_PER_PIXEL = 6
# Leaves a margin above the guaranteed 45 dB.
_MIN_PSNR_DB = 49
# A trial encodes every 16th strip of rows. Fewer strips than the minimum are not representative.
_TRIAL_STRIP_ROWS, _TRIAL_STRIDE, _MIN_TRIAL_STRIPS = 16, 16, 6
# The side of a square that contains whole MCUs in every common subsampling.
_CELL_SIDE_PX = 32


@dataclass(frozen=True)
class EncodedJpeg:
    """An encoded image to which metadata has not yet been attached."""

    jpeg: bytes
    colour_segments: list[Segment]
    """The segments that decoders need to interpret the colour channels."""

    def attach_metadata(self, metadata: list[Segment]) -> bytes:
        """Return the JPEG with `metadata` and `colour_segments` as its metadata segments."""
        header = read_header(self.jpeg)
        assert header is not None
        return replace_metadata(self.jpeg, header, [*metadata, *self.colour_segments])


def encode_with_default_tables(raster: Raster) -> EncodedJpeg:
    """Encode `raster` at 8 bits with the default quality and no chroma subsampling."""
    image = _make_image(raster.to_uint8().colour)
    return EncodedJpeg(_encode_image(image, quality=_DEFAULT_QUALITY, subsampling="4:4:4"), [])


def encode_with_original_tables(original: JpegReader, raster: Raster, max_bytes: int) -> EncodedJpeg:
    """Encode `raster` like `original`, trying slower entropy coding at equal quality if it exceeds `max_bytes`."""
    header, colour = original.header, raster.colour
    adobe = [segment for segment in header.segments if ADOBE.is_type_of(segment) and len(segment.payload) >= 12][-1:]
    transform = adobe[0].payload[11] if adobe else None
    segments = adobe or [build_adobe_segment(ADOBE_TRANSFORM_NONE)]
    options: dict[str, Any] = {"qtables": _read_quantisation_tables(original)}
    if raster.channel_count == GREY_CHANNELS:
        return EncodedJpeg(_encode_with_psnr_check(original, colour, max_bytes), adobe)
    if raster.channel_count == CMYK_CHANNELS:
        image = _make_image(_convert_to_ycck(colour) if transform == ADOBE_TRANSFORM_YCCK else colour)
        return EncodedJpeg(_encode_within(max_bytes, image, header.is_progressive, options), segments)

    options["subsampling"] = PILLOW_SUBSAMPLING_BY_MCU.get(get_mcu_shape(header), "4:4:4")
    if transform == ADOBE_TRANSFORM_NONE or (transform is None and header.frame_segment.payload[6::3] == b"RGB"):
        options |= {"subsampling": "4:4:4", "keep_rgb": True}
        return EncodedJpeg(_encode_within(max_bytes, _make_image(colour), header.is_progressive, options), segments)
    if get_substitute_mcu_shape(header) or not _is_trial_accurate(colour, options):
        return EncodedJpeg(_encode_with_psnr_check(original, colour, max_bytes), adobe)
    if not header.is_progressive:
        jpeg = encode_in_strips(colour, lambda strip: _encode_image(_make_image(strip), **options))
        if len(jpeg) <= max_bytes:
            return EncodedJpeg(jpeg, adobe)
    return EncodedJpeg(_encode_within(max_bytes, _make_image(colour), header.is_progressive, options), adobe)


def _read_quantisation_tables(original: JpegReader) -> list[list[int]]:
    """Return the quantisation table of each channel of `original`."""
    header = original.header
    image: Any = open_image(replace_metadata(original.data[: header.scan_offset + 64], header, []), "JPEG")
    return [image.quantization[table] for table in header.frame_segment.payload[8::3]]


def _is_trial_accurate(pixels: Samples, options: dict[str, Any]) -> bool:
    """Return whether a trial encoding reaches `_MIN_PSNR_DB`. RGB clipping can prevent this in saturated images."""
    if len(pixels) < _MIN_TRIAL_STRIPS * _TRIAL_STRIDE * _TRIAL_STRIP_ROWS:
        return False
    strips = pixels[np.arange(len(pixels)) // _TRIAL_STRIP_ROWS % _TRIAL_STRIDE == 0]
    decoded_strips = simplejpeg.decode_jpeg(_encode_image(_make_image(strips), **options), fastupsample=True)
    return cv2.PSNR(strips, decoded_strips) >= _MIN_PSNR_DB


def _encode_with_psnr_check(original: JpegReader, pixels: Samples, max_bytes: int) -> bytes:
    """Encode from the original's YCbCr samples to avoid RGB clipping, converting only the corrected pixels.

    If the PSNR is still below `_MIN_PSNR_DB`, restore the original's coefficients outside the corrected cells.
    """

    def compute_psnr(jpeg: JpegReader) -> float:
        return cv2.PSNR(_decode_samples(jpeg), pixels)

    changed_indices = np.nonzero(pixels != _decode_samples(original))[:2]
    channels = pixels
    if pixels.ndim == 3:
        channels = np.require(_decode_samples(disable_colour_transform(original)), requirements=("C", "W"))
        channels[changed_indices] = _convert_to_ycbcr(pixels)[changed_indices]
    direct_jpeg = _encode_channels(original, channels, max_bytes)
    if (direct_psnr := compute_psnr(direct_jpeg)) >= _MIN_PSNR_DB:
        return direct_jpeg.data
    halved_original = halve_quantisation_tables(original)
    merged_samples = np.require(_decode_samples(halved_original), requirements=("C", "W"))
    new_samples = _decode_samples(halve_quantisation_tables(direct_jpeg))
    height, width = pixels.shape[:2]
    for top, left in np.unique(np.column_stack(changed_indices) // _CELL_SIDE_PX, axis=0) * _CELL_SIDE_PX:
        cell = np.s_[top : min(top + _CELL_SIDE_PX, height), left : min(left + _CELL_SIDE_PX, width)]
        merged_samples[cell] = new_samples[cell]
    merged_jpeg = restore_quantisation_tables(_encode_channels(halved_original, merged_samples, max_bytes), direct_jpeg)
    return (merged_jpeg if compute_psnr(merged_jpeg) > direct_psnr else direct_jpeg).data


def _encode_channels(template: JpegReader, channels: Samples, max_bytes: int) -> JpegReader:
    """Encode grey or YCbCr `channels` with the tables and subsampling of `template`."""
    header = template.header
    options: dict[str, Any] = {"qtables": _read_quantisation_tables(template)}
    if channels.ndim == 2:
        return JpegReader(_encode_within(max_bytes, _make_image(channels), header.is_progressive, options))
    substitute_mcu = get_substitute_mcu_shape(header)
    options["subsampling"] = PILLOW_SUBSAMPLING_BY_MCU.get(substitute_mcu or get_mcu_shape(header), "4:4:4")
    if substitute_mcu:
        image = Image.fromarray(rearrange_blocks(channels, get_mcu_shape(header), substitute_mcu), "YCbCr")
        return JpegReader(restore_frame_header(_encode_image(image, **options, optimize=True), header))
    return JpegReader(_encode_within(max_bytes, Image.fromarray(channels, "YCbCr"), header.is_progressive, options))


def _decode_samples(jpeg: JpegReader) -> Samples:
    return jpeg.load_stored_raster(None).colour


def _convert_to_ycbcr(pixels: Samples) -> Samples:
    return cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]


def _convert_to_ycck(cmyk: Samples) -> Samples:
    """Convert CMY to YCbCr, as Photoshop does. Pillow inverts the channels on writing and does not convert them."""
    return np.dstack([~_convert_to_ycbcr(cmyk[..., :RGB_CHANNELS]), cmyk[..., RGB_CHANNELS]])


def _make_image(samples: Samples) -> Image.Image:
    if samples.ndim == 2 or samples.shape[2] == CMYK_CHANNELS:
        return Image.fromarray(samples, "L" if samples.ndim == 2 else "CMYK")
    # Pillow stores four bytes per pixel and uses RGBX data in place, which is twice as fast as its own conversion.
    return Image.fromarray(cv2.cvtColor(samples, cv2.COLOR_RGB2RGBA), "RGBX")


def _encode_within(max_bytes: int, image: Image.Image, is_progressive: bool, options: dict[str, Any]) -> bytes:
    # Huffman optimisation more than doubles the encoding time, and camera files also use the standard tables.
    strategies = [{"progressive": True}] if is_progressive else [{}, {"optimize": True}, {"progressive": True}]
    results = []
    for strategy in strategies:
        results.append(_encode_image(image, **options, **strategy))
        if len(results[-1]) <= max_bytes:
            break
    return min(results, key=len)


def _encode_image(image: Image.Image, **options: Any) -> bytes:
    file, default_maxblock = io.BytesIO(), ImageFile.MAXBLOCK
    if options.keys() & {"optimize", "progressive"}:  # these need one buffer, which Pillow sizes too small
        ImageFile.MAXBLOCK = min(
            _MAX_BYTES_PER_PIXEL * (image.width + 16) * (image.height + 16) + default_maxblock, 2**31 - 1
        )
    try:
        image.save(file, "JPEG", **options)
    finally:
        ImageFile.MAXBLOCK = default_maxblock
    return file.getvalue()

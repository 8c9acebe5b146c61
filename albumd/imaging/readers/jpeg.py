"""Reading of JPEG files, including the first image of an MPO, Ultra HDR or Motion Photo file."""

from contextlib import suppress
from functools import cached_property
from random import Random

import numpy as np
import simplejpeg

from albumd.imaging.metadata import jpeg_segments
from albumd.imaging.metadata.motion_tags import find_embedded_video_offset
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.raster import (
    CMYK_CHANNELS,
    GREY_CHANNELS,
    RGB_CHANNELS,
    Raster,
    Rectangle,
    Samples,
    compute_downscale_factor,
    get_oriented_size,
)
from albumd.imaging.readers.base import ImageReader, TruncatedFileError
from albumd.imaging.readers.jpeg_scans import find_eoi_offset, find_last_scan, has_all_scans, strip_padding
from albumd.imaging.readers.pillow import decode_pillow_image, open_image

# libjpeg's smallest decoding scale is 1/8.
_MAX_DOWNSCALE_FACTOR = 8
_BLOCK_SIDE_PX = 8
_SENTINEL = np.frombuffer(b"never decoded", np.uint8)
# A truncated JPEG is accepted if the missing MCU rows exceed neither this count nor this fraction.
_MAX_MISSING_MCU_ROWS, _MAX_MISSING_FRACTION = 1, 0.02
# Up to this size, decoding is cheap even if the header's dimensions are wrong.
_MAX_UNCHECKED_PIXELS = 16_000_000
# Arbitrary entropy-coded data, with all eight restart markers in case the decoder expects one next.
_PROBE_DATA = b"".join(
    Random(index).randbytes(512).replace(b"\xff", b"") + bytes([0xFF, 0xD0 + index]) for index in range(8)
)
_INCOMPLETE_SCAN_MESSAGE = "damaged or cut short: the JPEG's scan data ends before the picture is complete"


class JpegReader(ImageReader):
    """A JPEG reader that tolerates harmless deviations from the standard and rejects truncated data."""

    def __init__(self, data: bytes) -> None:
        header = jpeg_segments.read_header(data)
        if header is None:
            raise TruncatedFileError("damaged or cut short: the file ends before the picture begins")
        self.data, self.header = data, header
        exif = next(iter(jpeg_segments.EXIF.extract_payloads(header.segments)), None)
        xmp = next(iter(jpeg_segments.XMP.extract_payloads(header.segments)), None)
        self.tags = Tags.from_blocks(exif, xmp, jpeg_segments.join_icc(header.segments))
        self.size = get_oriented_size(header.size, self.tags.exif.orientation)

    @cached_property
    def end_offset(self) -> int:
        """The byte offset at which the scan data ends, before any additional images, video or trailer."""
        if (eoi_offset := find_eoi_offset(self.data, self.header)) is not None:
            return eoi_offset
        scan = find_last_scan(self.data, self.header)
        return scan.end if scan else len(self.data)

    def load_raster(self, long_side: int | None) -> Raster:
        """Decode the upright image, downscaled towards `long_side` pixels."""
        return self.load_stored_raster(long_side).apply_orientation(self.tags.exif.orientation)

    def load_region(self, region: Rectangle) -> Raster:
        """Decode `region` of the upright image, reducing the declared height so that the decoder stops below it."""
        stored_region, (width, height) = region.to_stored_orientation(self.size, self.orientation), self.header.size
        header = self.header.replace_size(width, min(stored_region.bottom + 2 * _BLOCK_SIDE_PX, height))
        adobe_segments = filter(jpeg_segments.ADOBE.is_type_of, header.segments)
        reader = JpegReader(jpeg_segments.replace_metadata(self.data, header, adobe_segments))
        # Strict decoding would always fail on the scan data below the region.
        return reader._decode_leniently(None).crop_region(stored_region).apply_orientation(self.orientation)

    def load_stored_raster(self, long_side: int | None) -> Raster:
        """Decode in stored orientation. Raise TruncatedFileError if more than the last few blocks are missing.

        The check applies whether or not the file has an end marker.
        """
        self._check_data_length()
        if self._has_end_marker():
            if has_all_scans(self.data, self.header):
                with suppress(ValueError):  # libjpeg warns of both missing data and harmless deviations
                    return Raster(self._decode_samples(self.data, long_side, is_strict=True))
            # Truncation removes the end of a file, so a file that still has its appended video is not truncated.
            if find_embedded_video_offset(self.data, self.tags) is None:
                self._terminate_scan()  # raises unless the warning was harmless
        return self._decode_leniently(long_side)

    def _has_end_marker(self) -> bool:
        return self.data.endswith(jpeg_segments.EOI) or self.data.startswith(jpeg_segments.EOI, self.end_offset)

    def _decode_leniently(self, long_side: int | None) -> Raster:
        if self._has_end_marker():
            with suppress(OSError):  # the end marker may be an accidental match in a trailer
                return self._decode_raster(self.data, long_side)
        return self._decode_raster(self._terminate_scan(), long_side)

    def _decode_raster(self, data: bytes, long_side: int | None) -> Raster:
        with suppress(ValueError):  # TurboJPEG rejects uncommon subsamplings and some non-standard headers
            # Cameras write stray bytes and invalid scan parameters, which libjpeg tolerates with a warning.
            return Raster(self._decode_samples(data, long_side, is_strict=False))
        image = open_image(self._strip_metadata(data), "JPEG")
        factor = compute_downscale_factor(image.size, long_side)
        image.draft(None, (max(image.width // factor, 1), max(image.height // factor, 1)))
        return decode_pillow_image(image, long_side)

    def _decode_samples(self, data: bytes, long_side: int | None, *, is_strict: bool) -> Samples:
        factor = min(compute_downscale_factor(self.header.size, long_side), _MAX_DOWNSCALE_FACTOR)
        width, height = (-(-side // factor) for side in self.header.size)
        component_count = len(self.header.sampling_factors)
        channel_count = component_count if component_count in (GREY_CHANNELS, CMYK_CHANNELS) else RGB_CHANNELS
        # After a warning, TurboJPEG does not report fatal errors. An intact sentinel reveals an incomplete decode.
        buffer = np.empty(height * width * channel_count, np.uint8)
        buffer[-len(_SENTINEL) :] = sentinel = _SENTINEL[-len(buffer) :]
        samples: Samples = simplejpeg.decode_jpeg(
            data,
            {GREY_CHANNELS: "GRAY", RGB_CHANNELS: "RGB", CMYK_CHANNELS: "CMYK"}[channel_count],
            min_width=width if factor > 1 else 0,
            min_height=height if factor > 1 else 0,
            # Replicating chroma samples, unlike the default interpolation, is exactly inverted by encoder averaging.
            fastupsample=long_side is None and channel_count != CMYK_CHANNELS,
            strict=is_strict,
            buffer=buffer,
        )
        if np.array_equal(buffer[-len(sentinel) :], sentinel):
            raise ValueError("the decoder stopped early")
        if channel_count == CMYK_CHANNELS:  # Adobe's convention stores CMYK inverted
            np.invert(samples, out=samples)
        return samples[..., 0] if channel_count == GREY_CHANNELS else samples

    def _check_data_length(self) -> None:
        """Require at least one bit per block, because libjpeg pads the image to any size that the header declares."""
        width, height = self.header.size
        scan_bits = (self.end_offset - self.header.scan_offset) * 8
        if width * height > max(_MAX_UNCHECKED_PIXELS, scan_bits * _BLOCK_SIDE_PX**2):
            raise TruncatedFileError(f"damaged or cut short: far too little data for {width} x {height} pixels")

    def _terminate_scan(self) -> bytes:
        """Return the data through the last scan plus an end marker. Raise if more than a few blocks are missing."""
        if scan := find_last_scan(self.data, self.header):
            jpeg = self.data[: scan.end] + jpeg_segments.EOI
            if self._is_strictly_decodable(jpeg) or self._is_nearly_complete(strip_padding(self.data[: scan.end])):
                return jpeg
        raise TruncatedFileError(_INCOMPLETE_SCAN_MESSAGE) if self._has_end_marker() else TruncatedFileError()

    def _is_strictly_decodable(self, data: bytes) -> bool:
        colourspace = "CMYK" if len(self.header.sampling_factors) == CMYK_CHANNELS else "GRAY"
        try:
            simplejpeg.decode_jpeg(self._strip_metadata(data), colourspace, min_width=1, min_height=1, strict=True)
        except ValueError:
            return False
        return True

    def _is_nearly_complete(self, data: bytes) -> bool:
        """Return whether `data` lacks at most a few blocks.

        libjpeg does not report where the data ends, but appending probe data changes the pixels from that point on.
        """
        width, height = self.header.size
        long_side = None if self.header.is_progressive else max(max(width, height) // _MAX_DOWNSCALE_FACTOR, 1)
        samples, probed_samples = (
            self._decode_raster(data + suffix + jpeg_segments.EOI, long_side).colour for suffix in (b"", _PROBE_DATA)
        )
        changed_mask = (samples != probed_samples).reshape(*samples.shape[:2], -1).any(axis=2)
        # Sample the centre line of each MCU row, which lists the MCUs in coding order.
        mcu_height = _BLOCK_SIDE_PX * self.header.sampling_factors[0][1]
        centre_rows = (np.arange(0, height, mcu_height) + mcu_height / 2) / round(height / len(samples))
        lines = changed_mask[centre_rows.astype(int).clip(max=len(samples) - 1)]
        missing_rows = (lines.size - np.append(lines, True).argmax()) / lines.shape[1]
        return bool(missing_rows <= min(_MAX_MISSING_MCU_ROWS, _MAX_MISSING_FRACTION * len(lines)))

    def _strip_metadata(self, data: bytes) -> bytes:
        """Remove metadata that could make a decoder fail, except the Adobe colour transform segment."""
        return jpeg_segments.replace_metadata(
            data, self.header, filter(jpeg_segments.ADOBE.is_type_of, self.header.segments)
        )

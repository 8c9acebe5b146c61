"""Truncated images whose container looks complete, as file recovery tools write them."""

import random
import re
import struct
import zlib
from unittest.mock import Mock

import numpy as np
import pytest
import simplejpeg

from albumd.errors import UnreadablePhotoError
from albumd.imaging.decode import decode
from albumd.imaging.metadata.jpeg_segments import EOI
from tests.imaging.test_malformed_files import JPEG_ENCODERS, PHOTO_PIXELS, SAMSUNG_TRAILER
from tests.support import pictures
from tests.support.image_formats import ENCODERS

PADDINGS = {"none": b"", "short zeros": bytes(40), "long zeros": bytes(200_000), "fill bytes": b"\xff" * 500}


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("name", JPEG_ENCODERS)
def test_truncated_scan_data_is_rejected(name, padding):
    data, rng = JPEG_ENCODERS[name](PHOTO_PIXELS), random.Random(name + padding)
    scan_start = data.index(b"\xff\xda")
    for fraction in (0.5, 0.95, rng.uniform(0.05, 0.95)):
        truncated_data = data[: scan_start + int(fraction * (len(data) - scan_start))] + PADDINGS[padding] + EOI
        with pytest.raises(UnreadablePhotoError, match="scan data ends before"):
            decode(truncated_data + rng.choice([b"", SAMSUNG_TRAILER]), rng.choice([None, 200]))


@pytest.mark.parametrize(("name", "marker"), [("progressive.jpeg", rb"\xff\xc4"), ("restarts", rb"\xff\xd3")])
def test_truncation_at_a_scan_or_restart_boundary_is_rejected(name, marker):
    data = JPEG_ENCODERS[name](PHOTO_PIXELS)
    offsets = [match.start() for match in re.finditer(marker, data) if match.start() > data.index(b"\xff\xda")]
    assert len(offsets) > 3
    for offset in offsets:
        with pytest.raises(UnreadablePhotoError, match="scan data ends before"):
            decode(data[:offset] + EOI)


@pytest.mark.parametrize("name", JPEG_ENCODERS)
def test_jpeg_missing_only_last_blocks_is_accepted(name):
    data = JPEG_ENCODERS[name](PHOTO_PIXELS)
    expected = decode(data).pixels[:760]
    for padding in PADDINGS.values():
        assert np.array_equal(decode(data[:-40] + padding + EOI).pixels[:760], expected)


@pytest.mark.parametrize("name", JPEG_ENCODERS)
def test_stray_bytes_after_a_uniform_grey_region_are_not_truncation(name):
    pixels = PHOTO_PIXELS.copy()
    pixels[400:] = 128  # the value that libjpeg gives missing blocks
    data = JPEG_ENCODERS[name](pixels)
    assert np.array_equal(decode(data[:-2] + b"stray bytes" * 3 + EOI).pixels, decode(data).pixels)


def test_corrupt_restart_interval_is_not_truncation():
    data = pictures.encode_pixels(PHOTO_PIXELS, restart_marker_rows=1)
    offset = len(data) // 2
    actual = decode(data[:offset] + b"\xff\x42" + data[offset + 2 :]).pixels
    assert np.array_equal(actual[600:], decode(data).pixels[600:])


@pytest.mark.parametrize("name", JPEG_ENCODERS)
def test_valid_jpeg_is_decoded_once(name, monkeypatch):
    data, decoder = JPEG_ENCODERS[name](PHOTO_PIXELS), Mock(wraps=simplejpeg.decode_jpeg)
    monkeypatch.setattr(simplejpeg, "decode_jpeg", decoder)
    decode(data)
    assert decoder.call_count == 1


@pytest.mark.parametrize("name", [name for name in ENCODERS if name.endswith((".heic", ".avif"))])
def test_zero_padded_heif_or_avif_is_rejected(name):
    data = ENCODERS[name](PHOTO_PIXELS[:128, :128])
    offset = (data.index(b"mdat") + len(data)) // 2
    with pytest.raises(UnreadablePhotoError, match="cut short"):
        decode(data[:offset].ljust(len(data), b"\0"))


def test_png_with_too_few_rows_is_rejected():
    data = pictures.encode_pixels(np.zeros((20, 30, 3), np.uint8), "PNG")
    assert decode(data).height == 20
    chunk = b"IDAT" + zlib.compress(bytes(10 * (1 + 30 * 3)))
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    with pytest.raises(UnreadablePhotoError, match="cut short"):
        decode(data[: data.index(b"IDAT") - 4] + chunk + data[-12:])

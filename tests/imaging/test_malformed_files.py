"""Non-conforming files that image viewers accept, and similar files that are corrupt."""

import io
import struct
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import Base

from albumd.errors import UnreadablePhotoError
from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.decode import decode
from albumd.imaging.identity import compute_image_identity
from albumd.imaging.metadata import jpeg_segments
from benchmarks.synthetic_dng import make_dng
from tests.support import image_formats, pictures
from tests.support.image_formats import ENCODERS, PROVENANCE, compute_mean_difference

NOISE = np.random.default_rng(0).integers(-12, 12, (803, 322, 1))
PHOTO_PIXELS = (pictures.make_faceless_image(size=(322, 803)) + NOISE).clip(0, 255).astype(np.uint8)
JPEG_ENCODERS = {
    name: ENCODERS[name] for name in ("baseline.jpg", "progressive.jpeg", "cmyk.jpg", "grey.jfif", "411.jpg")
} | {
    "restarts": lambda pixels: pictures.encode_pixels(pixels, restart_marker_rows=1),
    "optimised": lambda pixels: pictures.encode_pixels(pixels, optimize=True, subsampling="4:4:4"),
}
SAMSUNG_TRAILER = b"\0\0\xe0\x08\x12\0\0\0Panorama_Shot_Info" + bytes(8) + b"SEFH" + bytes(20) + b"\x18\0\0\0SEFT"
TRAILERS = {
    "none": b"",
    "padding": bytes(5000),
    "Samsung": SAMSUNG_TRAILER,
    "video containing JPEG marker bytes": b"ftyp\xff\xc4\xff\xff\xff\x42 \xff\xd8 \xff\xd9 mdat" + SAMSUNG_TRAILER,
}


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("name", JPEG_ENCODERS)
def test_jpeg_without_end_marker_decodes_completely(name, trailer):
    data = JPEG_ENCODERS[name](PHOTO_PIXELS)
    if name != "progressive.jpeg":
        start = jpeg_segments.read_header(data).scan_offset
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        data = data[: end - 3] + bytes(3) + data[end:]  # zero scan parameters, as in Samsung panoramas
    assert compute_mean_difference(decode(data[:-2] + TRAILERS[trailer]).pixels, decode(data).pixels) < 0.5


def test_restoring_end_marker_preserves_identity():
    data = pictures.encode_pixels(PHOTO_PIXELS)
    assert compute_image_identity(data[:-2]) == compute_image_identity(data)


@pytest.mark.parametrize("name", JPEG_ENCODERS)
def test_truncated_jpeg_is_accepted_only_if_last_blocks_are_missing(name):
    data = JPEG_ENCODERS[name](PHOTO_PIXELS)
    for missing_byte_count in (3, 10, 60):
        assert (
            compute_mean_difference(
                decode(data[:-missing_byte_count], 400).pixels[:380], decode(data, 400).pixels[:380]
            )
            == 0
        )
    copy = encode_copy(open_original(data[:-60]), PROVENANCE)
    assert (
        copy.endswith(jpeg_segments.EOI) and compute_mean_difference(decode(copy).pixels, decode(data[:-60]).pixels) < 1
    )
    for fraction in (0.5, 0.8, 0.97):
        with pytest.raises(UnreadablePhotoError, match="cut short"):
            decode(data[: int(fraction * len(data))])


@pytest.mark.parametrize("is_progressive", [False, True])
def test_jpeg_with_too_little_data_is_rejected_before_decoding(is_progressive):
    data = pictures.encode_pixels(PHOTO_PIXELS, progressive=is_progressive)
    data = data.replace(struct.pack(">HH", 803, 322), struct.pack(">HH", 22_000, 22_000), 1)
    tracemalloc.start()
    with pytest.raises(UnreadablePhotoError, match="too little data for 22000 x 22000"):
        decode(data + bytes(2_000_000), 1600)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5_000_000


def test_large_uniform_jpeg_is_accepted():
    blank_jpeg = image_formats.encode_image(Image.new("L", (4100, 4100), 90), "JPEG", optimize=True)
    assert (decode(blank_jpeg, 400).pixels == 90).all()


def encode_camera_tiff(*pages, extra_tags=(), **options):
    """Encode a TIFF with a camera's Make tag. Each of `pages` is (pixels, is_reduced_resolution)."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for page_index, (pixels, is_reduced_resolution) in enumerate(pages):
            page_options = (
                {"extratags": [(Base.Make, "s", 0, "Canon"), *extra_tags], **options} if page_index == 0 else {}
            )
            writer.write(pixels, subfiletype=int(is_reduced_resolution), metadata=None, **page_options)
    return file.getvalue()


PREVIEW_PIXELS = PHOTO_PIXELS[::4, ::4]
NON_RAW_TIFF_FACTORIES = {
    "a preview in a SubIFD": lambda: encode_camera_tiff((PHOTO_PIXELS, False), (PREVIEW_PIXELS, True), subifds=1),
    "16-bit grey with a SubIFD": lambda: encode_camera_tiff(
        (image_formats.convert_to_16_bit(image_formats.convert_to_grey(PHOTO_PIXELS)), False),
        (PREVIEW_PIXELS, True),
        subifds=1,
    ),
    "the main image in a SubIFD": lambda: encode_camera_tiff((PREVIEW_PIXELS, True), (PHOTO_PIXELS, False), subifds=1),
    "a thumbnail as first page": lambda: encode_camera_tiff((PREVIEW_PIXELS, True), (PHOTO_PIXELS, False)),
    "marked as reduced": lambda: encode_camera_tiff((PHOTO_PIXELS, True)),
    "a DNGVersion tag": lambda: encode_camera_tiff(
        (PHOTO_PIXELS, False), extra_tags=[(Base.DNGVersion, "B", 4, (1, 4, 0, 0))]
    ),
}


@pytest.mark.parametrize("name", NON_RAW_TIFF_FACTORIES)
def test_tiff_with_raw_like_tags_is_read_as_tiff(name):
    data = NON_RAW_TIFF_FACTORIES[name]()
    original = open_original(data)
    assert original.copy_format == "tiff"
    for file in (data, encode_copy(original, PROVENANCE)):
        assert (
            compute_mean_difference(
                image_formats.convert_to_grey(decode(file).pixels), image_formats.convert_to_grey(PHOTO_PIXELS)
            )
            < 1
        )


def set_compression_tag(data, compression):
    compression_entry = struct.pack("<HHIH", Base.Compression, 3, 1, 1)
    assert data.count(compression_entry) == 1
    return data.replace(compression_entry, compression_entry[:-2] + struct.pack("<H", compression))


@pytest.mark.parametrize(
    "data",
    [
        make_dng(PHOTO_PIXELS[:800], PREVIEW_PIXELS),
        pictures.encode_pixels(PHOTO_PIXELS, "TIFF"),
        image_formats.encode_tiff(image_formats.convert_to_16_bit(PHOTO_PIXELS)),
    ],
    ids=["DNG", "TIFF", "16-bit TIFF"],
)
def test_jpeg_xl_compression_is_reported_as_unsupported(data):
    with pytest.raises(UnreadablePhotoError, match=r"^not supported: .* JPEG XL$"):
        decode(set_compression_tag(data, 52546))


def test_jpeg_xl_dng_is_decoded_from_full_size_preview():
    assert (
        compute_mean_difference(
            decode(set_compression_tag(make_dng(PHOTO_PIXELS[:800], PHOTO_PIXELS[:800]), 52546)).pixels,
            PHOTO_PIXELS[:800],
        )
        < 5
    )

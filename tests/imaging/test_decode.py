import io
import struct
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import Base

from albumd.errors import UnreadablePhotoError
from albumd.findings import CLOSED_SCORE_THRESHOLD
from albumd.imaging import limits
from albumd.imaging.copy_encoding import decode_region, open_original
from albumd.imaging.decode import decode, read_photo
from albumd.imaging.formats import has_jpeg_pair_format, is_jpeg_name, is_photo_name
from albumd.imaging.metadata import jpeg_segments, png_chunks
from albumd.imaging.previews import encode_preview
from albumd.imaging.raster import Rectangle
from albumd.vision.analyse import analyse
from tests.support import image_formats, pictures
from tests.support.image_formats import ENCODERS, compute_mean_difference

SCENE_PIXELS = pictures.make_faceless_image(size=(96, 64))


@pytest.mark.parametrize("name", ENCODERS)
def test_every_format_decodes_to_same_pixels_and_findings(name):
    portrait = pictures.make_red_eye_portrait()
    picture = decode(ENCODERS[name](portrait))
    expected = cv2.cvtColor(image_formats.convert_to_grey(portrait), cv2.COLOR_GRAY2RGB) if "grey" in name else portrait
    assert is_photo_name(name)
    assert (picture.width, picture.height) == pictures.PORTRAIT_SIZE_PX
    assert picture.pixels.dtype == np.uint8
    # A developed RAW and an HDR image are tone-mapped, so their tolerance is higher.
    assert compute_mean_difference(picture.pixels, expected) < (12 if name in ("developed.dng", "hlg.hif") else 3.5)

    actual, reference = (
        analyse(pixels, full_size=None, flash_fired=None, eye_method="network") for pixels in (picture.pixels, expected)
    )
    (face,), (reference_face,) = actual.faces, reference.faces
    assert face.box == pytest.approx(reference_face.box, abs=6)
    assert face.reason is None
    assert face.closed_score < CLOSED_SCORE_THRESHOLD
    assert len(actual.red_eyes) == (0 if "grey" in name else 2)


@pytest.mark.parametrize("space", [image_formats.DISPLAY_P3, image_formats.PROPHOTO])
def test_wide_gamut_red_is_converted_to_srgb(space):
    red_pixels = np.full((16, 16, 3), (190, 50, 55), np.uint8)
    data = image_formats.make_colour_space_encoder(space)(red_pixels)
    assert (
        compute_mean_difference(decode(data).pixels, red_pixels)
        < compute_mean_difference(np.asarray(Image.open(io.BytesIO(data))), red_pixels) / 2
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "TIFF 16", "WEBP", "AVIF", "HEIC", "DNG", "DNG preview"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_decodes_upright(format, orientation):
    picture = decode(image_formats.encode_with_orientation(format, SCENE_PIXELS, orientation))
    assert (picture.width, picture.height) == (96, 64)
    assert np.corrcoef(picture.pixels.ravel(), SCENE_PIXELS.ravel())[0, 1] > 0.95


@given(st.sampled_from(["JPEG", "PNG", "TIFF", "TIFF 16", "WEBP"]), st.just(0) | st.integers(9, 0xFFFF))
def test_invalid_orientation_is_treated_as_upright(format, orientation):
    assert (
        compute_mean_difference(
            decode(image_formats.encode_with_orientation(format, SCENE_PIXELS, orientation)).pixels, SCENE_PIXELS
        )
        < 4
    )


@given(st.integers(1, 700), st.integers(1, 700), st.integers(20, 400), st.sampled_from(["JPEG", "BMP"]), st.booleans())
def test_downscaled_long_side_is_at_most_twice_requested(width, height, long_side_px, format, is_cmyk):
    mode = "CMYK" if is_cmyk and format == "JPEG" else "RGB"
    picture = decode(image_formats.encode_image(Image.new(mode, (width, height)), format), long_side_px)
    assert (picture.width, picture.height) == (width, height)
    assert min(long_side_px, max(width, height)) <= max(picture.pixels.shape[:2]) <= 2 * long_side_px
    scale = max(picture.pixels.shape[:2]) / max(width, height)
    assert picture.pixels.shape[:2] == pytest.approx((height * scale, width * scale), abs=1.5)


@pytest.mark.parametrize("name", ["baseline.jpg", "16-bit.tiff", "plain.heic", "developed.dng", "previewed.dng"])
def test_downscaled_image_is_aligned_with_full_size_image(name):
    data = ENCODERS[name](pictures.make_portrait())
    downscaled_pixels, full_pixels = (
        image_formats.convert_to_grey(decode(data, side_px).pixels).astype(np.float32) for side_px in (140, None)
    )
    shift, _ = cv2.phaseCorrelate(
        downscaled_pixels, cv2.resize(full_pixels, downscaled_pixels.shape[::-1], interpolation=cv2.INTER_AREA)
    )
    assert downscaled_pixels.shape == (140, 120)
    assert shift == pytest.approx((0, 0), abs=0.2)


def test_transparent_pixels_decode_as_white():
    assert (decode(ENCODERS["transparent.png"](SCENE_PIXELS)).pixels[:4, :4] == 255).all()


@pytest.mark.parametrize(
    "name", [name for name in ENCODERS if name not in ("stereo.mpo", "ultra-hdr.jpg", "motion.jpg")]
)
def test_truncated_file_raises_single_line_error(name, capfd):
    data = ENCODERS[name](SCENE_PIXELS)
    with pytest.raises(UnreadablePhotoError, match=r"^[^\n]*(cut short|damaged)[^\n]*$"):
        decode(data[: len(data) // 2], 32)
    assert capfd.readouterr().err == ""


@given(st.floats(0.01, 0.97), st.booleans(), st.booleans())
def test_jpeg_truncated_at_any_offset_is_rejected(fraction, is_progressive, is_zero_filled):
    thumbnail = jpeg_segments.Segment(jpeg_segments.COM, pictures.encode_pixels(SCENE_PIXELS[:8, :8]))
    data = image_formats.insert_segments(pictures.encode_pixels(SCENE_PIXELS, progressive=is_progressive), thumbnail)
    truncated_data = data[: int(len(data) * fraction)]
    if not truncated_data.endswith(jpeg_segments.EOI):
        with pytest.raises(UnreadablePhotoError, match="cut short"):
            decode(truncated_data.ljust(len(data), b"\0") if is_zero_filled else truncated_data)


def _zero_scan_parameters(data):
    start = jpeg_segments.read_header(data).scan_offset
    return data[: start + 11] + b"\0\0\0" + data[start + 14 :]


@pytest.mark.parametrize(
    "add_defect",
    [
        pytest.param(lambda data: data[:-2], id="no end marker"),
        pytest.param(lambda data: data + bytes(999), id="padding"),
        pytest.param(lambda data: data[:-2] + b"stray" * 9 + data[-2:], id="stray bytes before the end"),
        pytest.param(lambda data: data.replace(b"\xff\xdb", b"stray\xff\xff\xdb", 1), id="stray bytes in the header"),
        pytest.param(_zero_scan_parameters, id="zero scan parameters"),
        pytest.param(lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"), id="unknown JFIF version"),
        pytest.param(
            lambda data: image_formats.insert_segments(data, jpeg_segments.ICC.build_segment(b"\1\1junk")),
            id="broken profile",
        ),
    ],
)
def test_harmless_jpeg_defect_decodes_to_same_pixels(add_defect):
    data = pictures.encode_pixels(SCENE_PIXELS)
    assert compute_mean_difference(decode(add_defect(data), 96).pixels, decode(data, 96).pixels) == 0


@pytest.mark.parametrize(("data", "reason"), [(b"", "empty"), (b"<html>Not found</html>" * 9, "not a picture")])
def test_non_image_data_is_rejected_with_reason(data, reason):
    with pytest.raises(UnreadablePhotoError, match=reason):
        decode(data)


def _encode_with_declared_size(format, side_px):
    data = pictures.encode_pixels(SCENE_PIXELS, format)
    if format == "JPEG":
        return data.replace(struct.pack(">HH", 64, 96), struct.pack(">HH", side_px, side_px), 1)
    if format == "PNG":
        header, *other_chunks = png_chunks.read_chunks(data)
        return png_chunks.join_chunks(
            [png_chunks.Chunk.from_payload(b"IHDR", side_px.to_bytes(4) * 2 + header.payload[8:]), *other_chunks]
        )
    for length in (96, 64):
        data = data.replace(struct.pack("<I", length), struct.pack("<I", side_px), 1)
    return data


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP"])
def test_excessive_pixel_count_is_rejected_from_header(format, tmp_path):
    data = _encode_with_declared_size(format, 30_000)
    with pytest.raises(UnreadablePhotoError, match="too large: 30000 x 30000"):
        decode(data)
    with (tmp_path / "large").open("wb") as file:
        file.write(data)
        file.truncate(100_000_000)
    tracemalloc.start()
    with pytest.raises(UnreadablePhotoError, match="too large"):
        read_photo(tmp_path / "large")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5_000_000


def test_reading_large_file_allocates_one_buffer(tmp_path):
    with (tmp_path / "scan").open("wb") as file:
        file.write(pictures.encode_pixels(SCENE_PIXELS, "TIFF"))
        file.truncate(40_000_000)
    tracemalloc.start()
    size_bytes = len(read_photo(tmp_path / "scan"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size_bytes == 40_000_000 < peak_bytes < 1.2 * size_bytes


def test_excessive_file_size_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    (tmp_path / "large.jpg").write_bytes(pictures.encode_pixels(SCENE_PIXELS))
    with pytest.raises(UnreadablePhotoError, match="too large"):
        read_photo(tmp_path / "large.jpg")


@given(st.text())
def test_format_predicates_depend_only_on_extension(stem):
    assert is_photo_name(stem + ".JpG") and is_jpeg_name(stem + ".jfif") and has_jpeg_pair_format(stem + ".CR3")
    assert not has_jpeg_pair_format(stem + ".heic.jpg")
    assert not any(is_photo_name(stem + suffix) for suffix in (".jpg.xmp", ".mp4", ".pdf", "_jpg"))


def test_preview_accepts_cropped_16_bit_pixels():
    assert (
        compute_mean_difference(
            decode(encode_preview(image_formats.convert_to_16_bit(SCENE_PIXELS)[8:40, 8:40])).pixels,
            SCENE_PIXELS[8:40, 8:40],
        )
        < 3
    )


@pytest.mark.parametrize("name", ENCODERS)
def test_decoded_region_matches_full_decode_in_every_format(name):
    data, region = ENCODERS[name](SCENE_PIXELS), Rectangle(9, 5, 70, 23)
    assert np.array_equal(
        region.crop_samples(decode_region(data, region)), region.crop_samples(open_original(data).pixels)
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "tiled HEIC", "cropped HEIC"])
def test_decoded_region_matches_full_decode_in_every_orientation(format, orientation):
    scene = pictures.make_faceless_image(size=(197, 133) if format == "cropped HEIC" else (200, 136))
    stored_pixels, exif = (
        image_formats.INVERSE_ORIENTATION_TRANSFORMS[orientation](scene).copy(),
        image_formats.build_exif_block({Base.Orientation: orientation}),
    )
    options = {"tile_size": 64} if format == "tiled HEIC" else {}
    data = (
        pictures.encode_pixels(stored_pixels, exif=exif)
        if format == "JPEG"
        else image_formats.encode_heic(stored_pixels, exif=exif, **options)
    )
    full_pixels = open_original(data).pixels
    for region in (Rectangle(10, 20, 66, 41), Rectangle(130, 70, 999, 999), Rectangle(0, 127, 3, 133)):
        region_pixels = decode_region(data, region)
        assert region_pixels.shape == full_pixels.shape and np.array_equal(
            region.crop_samples(region_pixels), region.crop_samples(full_pixels)
        )

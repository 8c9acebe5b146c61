import io
import re
from functools import partial
from unittest.mock import patch

import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.ExifTags import Base

from albumd.imaging.colour.wide_gamut import detect_wide_gamut_space
from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.decode import decode
from albumd.imaging.metadata import jpeg_segments
from albumd.imaging.metadata.tiff_ifd import LONG, SHORT, TiffBuilder
from albumd.imaging.writers import jpeg_strips
from tests.support import image_formats, pictures
from tests.support.image_formats import ENCODERS, PROVENANCE, compute_mean_difference

SCENE_PIXELS = pictures.make_faceless_image(size=(96, 64))
FACE_PIXELS = np.ascontiguousarray(pictures.make_portrait()[100:356, 100:388])
EDITED_REGION, UNEDITED_REGION = np.s_[100:110, 100:110], np.s_[144:]
MAX_PROVENANCE_BYTES = 1000


def make_copy(data, edited_region=None):
    original = open_original(data)
    if edited_region is not None:
        original.pixels[edited_region] = 0
    return encode_copy(original, PROVENANCE)


def decode_with_pillow(data):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))


@pytest.mark.parametrize("name", ENCODERS)
def test_copy_differs_from_original_only_in_edited_region(name):
    data = ENCODERS[name](FACE_PIXELS)
    original, copy = open_original(data), make_copy(data, EDITED_REGION)
    reopened_copy = open_original(copy)
    extension = name.lower().rpartition(".")[2]
    preserved_format = {"jp": "jpeg", "jf": "jpeg", "mp": "jpeg", "pn": "png", "ti": "tiff"}.get(extension[:2])
    assert (
        original.copy_format
        == reopened_copy.copy_format
        == (preserved_format or ("png" if "transparent" in name else "jpeg"))
    )
    assert original.is_format_preserved == bool(preserved_format)
    assert copy == make_copy(data, EDITED_REGION)
    assert reopened_copy.reader.tags.icc == original.reader.tags.icc
    assert reopened_copy.raster.channel_count == original.raster.channel_count
    assert reopened_copy.raster.has_transparency == ("transparent" in name)
    assert image_formats.extract_provenance(copy) == PROVENANCE
    assert decode(copy).pixels[EDITED_REGION].mean() < 15
    if preserved_format == "jpeg":
        assert cv2.PSNR(decode_with_pillow(copy)[UNEDITED_REGION], decode_with_pillow(data)[UNEDITED_REGION]) >= 45
        assert len(copy) <= max(1.1 * len(data), len(data) + MAX_PROVENANCE_BYTES)
    elif original.copy_format == "jpeg":
        assert cv2.PSNR(reopened_copy.pixels[UNEDITED_REGION], original.pixels[UNEDITED_REGION]) >= 38
    else:
        assert reopened_copy.pixels.dtype == (np.uint16 if "16-bit" in name or "float" in name else np.uint8)
        assert np.array_equal(
            reopened_copy.raster.interleave_channels()[UNEDITED_REGION],
            original.raster.interleave_channels()[UNEDITED_REGION],
        )


@given(st.sampled_from(["444", "422", "420", "440", "411"]), st.integers(5, 100), st.integers(170, 256))
def test_saturated_jpeg_copy_keeps_45_db_psnr(subsampling, quality, side_px):
    saturated_pixels = (FACE_PIXELS[:side_px, : side_px - 3] * 2.0 - 120).clip(0, 255).astype(np.uint8)
    data = image_formats.make_subsampled_encoder(subsampling, quality)(saturated_pixels)
    copy = make_copy(data, EDITED_REGION)
    assert cv2.PSNR(decode_with_pillow(copy)[UNEDITED_REGION], decode_with_pillow(data)[UNEDITED_REGION]) >= 45
    assert decode_with_pillow(copy)[EDITED_REGION].mean() < 30
    assert jpeg_segments.read_header(copy).sampling_factors == jpeg_segments.read_header(data).sampling_factors


@pytest.mark.parametrize("subsampling", ["444", "422", "420", "440"])
def test_saturated_patch_outside_edited_region_is_preserved(subsampling):
    pixels = FACE_PIXELS.copy()
    pixels[181:220, 181:205], pixels[181:220, 205:230] = (190, 0, 0), (0, 170, 0)
    data = image_formats.make_subsampled_encoder(subsampling, 75)(pixels)
    assert (
        cv2.absdiff(decode_with_pillow(make_copy(data, EDITED_REGION)), decode_with_pillow(data))[
            176:224, 176:240
        ].max()
        <= 4
    )


@pytest.mark.parametrize("gamma", [1.0, 1.8])
def test_wide_gamut_image_is_edited_in_srgb_and_keeps_unedited_samples(gamma):
    icc = image_formats.build_icc_profile(image_formats.PROPHOTO[0], gamma)
    samples = detect_wide_gamut_space(icc).convert_from_srgb(image_formats.convert_to_16_bit(FACE_PIXELS))
    samples[-8:] = 0, 0xFFFF, 0  # a green outside the sRGB gamut
    data = image_formats.encode_tiff(samples, iccprofile=icc)
    original = open_original(data)
    assert compute_mean_difference(decode(data).pixels[:-8], FACE_PIXELS[:-8]) < 2  # converted by LittleCMS
    assert np.abs(original.pixels[:-8] / 257 - FACE_PIXELS[:-8]).max() < 2
    original.pixels[EDITED_REGION] = 30 * 257
    reopened_copy = open_original(encode_copy(original, PROVENANCE))
    assert np.abs(reopened_copy.pixels[EDITED_REGION] / 257 - 30).max() < 0.2
    assert np.array_equal(reopened_copy.raster.colour[UNEDITED_REGION], samples[UNEDITED_REGION])


@pytest.mark.parametrize(
    "icc",
    [
        b"",
        b"broken",
        image_formats.build_icc_profile(*image_formats.DISPLAY_P3),
        image_formats.build_icc_profile([(0, 0, 0)] * 3, 1),
    ],
    ids=range(4),
)
def test_near_srgb_or_invalid_profile_is_not_wide_gamut(icc):
    assert detect_wide_gamut_space(icc) is None


@given(st.integers(5, 100), st.booleans(), st.booleans())
def test_black_and_white_text_copy_keeps_45_db_psnr(quality, is_grey, is_progressive):
    page = np.full(FACE_PIXELS.shape, 255, np.uint8)
    for line_index in range(20):
        cv2.putText(page, "The quick brown fox jumps " * 2, (0, 13 * line_index), cv2.FONT_HERSHEY_PLAIN, 1, (0, 0, 0))
    data = pictures.encode_pixels(page[..., 0] if is_grey else page, quality=quality, progressive=is_progressive)
    copy = make_copy(data, EDITED_REGION)
    assert cv2.PSNR(decode_with_pillow(copy)[UNEDITED_REGION], decode_with_pillow(data)[UNEDITED_REGION]) >= 45
    assert decode_with_pillow(copy)[EDITED_REGION].mean() < 40


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"optimize": True, "quality": 20}])
def test_tall_jpeg_copy_with_trial_encoding_keeps_45_db_psnr(options):
    data = pictures.encode_pixels(pictures.make_faceless_image(size=(333, 1601)), **options)
    copy = make_copy(data, EDITED_REGION)
    assert cv2.PSNR(decode_with_pillow(copy)[UNEDITED_REGION], decode_with_pillow(data)[UNEDITED_REGION]) >= 45
    assert decode_with_pillow(copy)[EDITED_REGION].mean() < 40
    assert len(copy) <= 1.1 * len(data)


@given(st.integers(1, 200), st.integers(1, 300), st.sampled_from(["4:4:4", "4:2:2", "4:2:0"]))
def test_strip_encoding_matches_single_pass_encoding(width, height, subsampling):
    pixels = cv2.resize(FACE_PIXELS, (width, height))
    encode = partial(pictures.encode_pixels, subsampling=subsampling)
    with patch.object(jpeg_strips, "_STRIP_PIXELS", 2000):
        strip_encoded_jpeg = jpeg_strips.encode_in_strips(pixels, encode)
    assert np.array_equal(*(simplejpeg.decode_jpeg(jpeg, strict=True) for jpeg in (strip_encoded_jpeg, encode(pixels))))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "TIFF 16", "WEBP", "AVIF", "HEIC", "DNG", "DNG preview"])
@pytest.mark.parametrize("orientation", [0, 2, 5, 6, 8])
def test_copy_has_same_orientation_in_pillow(format, orientation):
    data = image_formats.encode_with_orientation(format, SCENE_PIXELS, orientation)
    assert compute_mean_difference(decode_with_pillow(make_copy(data)), decode(data).pixels) < 5


@pytest.mark.parametrize("name", ["ultra-hdr.jpg", "motion.jpg"])
def test_copy_omits_appended_media_and_its_tags(name):
    copy = make_copy(ENCODERS[name](SCENE_PIXELS))
    assert copy.count(jpeg_segments.SOI) == 1
    assert copy.endswith(jpeg_segments.EOI)
    assert not any(marker in copy for marker in (b"MPF\0", b"hdrgm", b"MotionPhoto"))
    assert b'xmp:Rating="4"' in copy


def test_uncompressed_thumbnail_is_unlinked():
    builder = TiffBuilder("<")
    ifd1_offset = builder.append_ifd(
        {Base.StripOffsets: builder.pack_integers(LONG, builder.append_value(SCENE_PIXELS[:8, :8].tobytes()))}
    )
    block = builder.build_file({Base.Orientation: builder.pack_integers(SHORT, 1)})[:-4] + ifd1_offset.to_bytes(
        4, "little"
    )
    data = image_formats.insert_segments(pictures.encode_pixels(SCENE_PIXELS), jpeg_segments.EXIF.build_segment(block))
    assert Image.open(io.BytesIO(data)).getexif().get_ifd(-1)
    assert not Image.open(io.BytesIO(make_copy(data))).getexif().get_ifd(-1)


TAG_ARGUMENTS = [
    "-Make=Canon", "-DateTimeOriginal=2021:07:04 18:30:05", "-SubSecTimeOriginal=25", "-OffsetTimeOriginal=+02:00",
    "-GPSLatitude=48.1", "-GPSLatitudeRef=N", "-Artist=Åsa", "-XMP:Subject=summer", "-XMP:Title=Lake & <boat>",
    "-IPTC:Keywords=lake", "-IPTC:Caption-Abstract=At the lake", "-Comment=A comment",
]  # fmt: skip
TAGGED_FILE_NAMES = ["baseline.jpg", "cmyk.jpg", "display-p3.jpg", "plain.png", "16-bit.png", "lzw.tif", "lossy.webp"]
TAGGED_FILE_NAMES += ["16-bit-big-endian-tiled.tif", "transparent.webp", "plain.avif", "plain.heic", "developed.dng"]


def test_copy_preserves_all_tags(tmp_path, exiftool, find_lost_tags):
    originals = [tmp_path / name for name in TAGGED_FILE_NAMES]
    for path in originals:
        path.write_bytes(ENCODERS[path.name](SCENE_PIXELS))
    exiftool("-overwrite_original", *TAG_ARGUMENTS, *originals)
    assert find_lost_tags(originals) == {}


def test_copy_thumbnails_are_regenerated_or_removed(tmp_path, exiftool):
    photo_path, thumbnail_path = tmp_path / "photo.jpg", tmp_path / "thumbnail.jpg"
    photo_path.write_bytes(image_formats.encode_with_orientation("JPEG", FACE_PIXELS, 6))
    thumbnail_path.write_bytes(
        pictures.encode_pixels(np.ascontiguousarray(np.rot90(FACE_PIXELS)[::2, ::2]), quality=75)
    )
    tag_names = ["EXIF:ThumbnailImage", "PhotoshopThumbnail", "XMP:ThumbnailImage"]
    exiftool(
        "-overwrite_original",
        "-IPTC:Keywords=lake",
        *(f"-{tag_name}<={thumbnail_path}" for tag_name in tag_names[::2]),
        photo_path,
    )
    resource = bytes(28) + thumbnail_path.read_bytes()
    photoshop_segment = jpeg_segments.PHOTOSHOP.build_segment(
        b"8BIM\x04\x0c\0\0" + len(resource).to_bytes(4) + resource + b"\0"
    )
    photo_path.write_bytes(image_formats.insert_segments(photo_path.read_bytes(), photoshop_segment))
    assert all(exiftool("-b", f"-{tag_name}", photo_path) for tag_name in tag_names)

    photo_path.write_bytes(make_copy(photo_path.read_bytes(), np.s_[:128]))
    expected = np.rot90(decode(photo_path.read_bytes()).pixels)[::2, ::2]
    for tag_name in tag_names[:2]:
        assert compute_mean_difference(decode_with_pillow(exiftool("-b", f"-{tag_name}", photo_path)), expected) < 8
    assert not exiftool("-b", f"-{tag_names[2]}", photo_path)


def test_xmp_larger_than_one_segment_is_preserved(tmp_path, exiftool, read_tags):
    label = "long " * 30_000 + "label"
    data = pictures.encode_pixels(
        SCENE_PIXELS, "WEBP", xmp=image_formats.build_xmp_packet(f'xmp:Label="{label}" xmp:Rating="2"')
    )
    (tmp_path / "copy.jpg").write_bytes(make_copy(make_copy(data)))
    (tags,) = read_tags(tmp_path / "copy.jpg")
    assert (tags["XMP:XMP-xmp:Label"], tags["XMP:XMP-xmp:Rating"]) == (label, 2)
    assert tags["XMP:XMP-albumd:Original"] == PROVENANCE.original_name


def test_second_xmp_packet_is_merged_into_first():
    packets = (
        image_formats.build_xmp_packet('xmp:Rating="2"'),
        image_formats.build_xmp_packet('xmp:Rating="5" xmp:Label="Red"'),
    )
    copy = make_copy(
        image_formats.insert_segments(
            pictures.encode_pixels(SCENE_PIXELS), *map(jpeg_segments.XMP.build_segment, packets)
        )
    )
    (packet,) = jpeg_segments.XMP.extract_payloads(jpeg_segments.read_header(copy).segments)
    assert re.findall(rb'xmp:\w+="\w+"', packet) == [b'xmp:Rating="2"', b'xmp:Label="Red"']


def test_provenance_survives_retagging(tmp_path, exiftool):
    (tmp_path / "copy.jpg").write_bytes(make_copy(pictures.encode_pixels(SCENE_PIXELS)))
    exiftool("-overwrite_original", "-XMP:Rating=5", tmp_path / "copy.jpg")
    assert image_formats.extract_provenance((tmp_path / "copy.jpg").read_bytes()) == PROVENANCE


@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (2, 3000), (256, 256)])
def test_quality_100_noise_of_any_shape_keeps_45_db_psnr(size):
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    sampling_options = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    data = image_formats.encode_with_opencv(
        ".jpg", noise, cv2.IMWRITE_JPEG_QUALITY, 100, cv2.IMWRITE_JPEG_PROGRESSIVE, 1, *sampling_options
    )
    data = image_formats.insert_segments(data, jpeg_segments.Segment(0xE5, pictures.encode_pixels(SCENE_PIXELS)))
    assert cv2.PSNR(decode_with_pillow(make_copy(data)), decode_with_pillow(data)) >= 45

"""Copies preserve the HDR gain map and update it in corrected regions."""

import io
import json

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image
from PIL.ExifTags import Base

from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.metadata import jpeg_segments
from albumd.imaging.readers.factory import open_reader
from albumd.imaging.readers.gain_maps import ISO_GAIN_MAP_SEGMENT
from tests.support import image_formats, pictures
from tests.support.image_formats import INVERSE_ORIENTATION_TRANSFORMS, PROVENANCE, compute_mean_difference

HDRGM_ATTRIBUTES = 'xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"'
APPLE_ATTRIBUTES = 'xmlns:HDRGainMap="http://ns.apple.com/HDRGainMap/1.0/" HDRGainMap:HDRGainMapVersion="65536"'
DEPTH_ATTRIBUTES = 'xmlns:apdi="http://ns.apple.com/pixeldatainfo/1.0/" apdi:AuxiliaryImageType="disparity"'
GAIN_MAP_SEGMENTS = {
    "Ultra HDR": jpeg_segments.XMP.build_segment(
        image_formats.build_xmp_packet(f'{HDRGM_ATTRIBUTES} hdrgm:GainMapMax="2.5"')
    ),
    "Apple": jpeg_segments.XMP.build_segment(image_formats.build_xmp_packet(APPLE_ATTRIBUTES)),
    "ISO": ISO_GAIN_MAP_SEGMENT.build_segment(bytes(4) + b"\x40" + bytes(range(56))),
}
BLINK_PIXELS, OPEN_PIXELS = pictures.make_blink_portrait(), pictures.make_portrait()


def make_gain_map(pixels):
    """Return a gain map like a phone's: half the size of `pixels`, and increasing with brightness."""
    luma = cv2.resize(image_formats.convert_to_grey(pixels), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return (30 + 200 * (luma / 255) ** 2).astype(np.uint8)


def encode_blink_mpo(*auxiliary_images, orientation=1):
    """Encode the blink portrait as an MPO, followed by `auxiliary_images`, each (pixels, metadata segment)."""
    primary_image, *appended_images = (
        Image.fromarray(np.ascontiguousarray(INVERSE_ORIENTATION_TRANSFORMS[orientation](pixels)))
        for pixels in (BLINK_PIXELS, *(pixels for pixels, _ in auxiliary_images))
    )
    for image, (_, segment) in zip(appended_images, auxiliary_images, strict=True):
        image.encoderinfo = {"extra": bytes(segment), "quality": 95, "exif": b""}
    exif = image_formats.build_exif_block({Base.Orientation: orientation})
    return image_formats.encode_image(
        primary_image, "MPO", quality=95, exif=exif, save_all=True, append_images=appended_images
    )


def extract_second_image(data):
    """Return the pixels and bytes of the second image, which Pillow locates through the MPF index."""
    patched_data = data.replace(b"hdrgm:Version", b"hdrgm:version")  # Pillow hides Ultra HDR gain maps
    image = Image.open(io.BytesIO(patched_data))
    assert image.n_frames == 2
    image.seek(1)
    return np.asarray(image), data[data.rindex(jpeg_segments.SOI + b"\xff") :]


def make_open_eye_copy(data):
    original = open_original(data)
    original.pixels[(BLINK_PIXELS != OPEN_PIXELS).any(axis=2)] = OPEN_PIXELS[(BLINK_PIXELS != OPEN_PIXELS).any(axis=2)]
    return encode_copy(original, PROVENANCE)


@pytest.mark.parametrize(("variant", "orientation"), [("Ultra HDR", 1), ("Ultra HDR", 6), ("Apple", 7), ("ISO", 3)])
def test_gain_map_is_preserved_and_updated_at_corrected_eyes(variant, orientation):
    depth_image = (
        image_formats.convert_to_grey(BLINK_PIXELS),
        jpeg_segments.XMP.build_segment(image_formats.build_xmp_packet(DEPTH_ATTRIBUTES)),
    )
    copy = make_open_eye_copy(
        encode_blink_mpo(
            depth_image, (make_gain_map(BLINK_PIXELS), GAIN_MAP_SEGMENTS[variant]), orientation=orientation
        )
    )
    gains, gain_map_jpeg = extract_second_image(copy)
    original_gains, expected = (
        INVERSE_ORIENTATION_TRANSFORMS[orientation](make_gain_map(pixels)) for pixels in (BLINK_PIXELS, OPEN_PIXELS)
    )
    eye_mask = original_gains != expected
    assert (
        compute_mean_difference(gains[eye_mask], expected[eye_mask])
        < compute_mean_difference(original_gains[eye_mask], expected[eye_mask]) / 2.5
    )
    assert compute_mean_difference(gains[~eye_mask], original_gains[~eye_mask]) < 1
    assert bytes(GAIN_MAP_SEGMENTS[variant]) in gain_map_jpeg and b"disparity" not in copy
    reader = open_reader(copy)
    assert (f'Item:Length="{len(gain_map_jpeg)}"'.encode() in reader.tags.xmp) == (variant == "Ultra HDR")
    assert ISO_GAIN_MAP_SEGMENT.extract_payloads(reader.header.segments) == [bytes(4)] * (variant == "ISO")


def test_rgb_gain_map_is_updated():
    gains, _ = extract_second_image(
        make_open_eye_copy(
            encode_blink_mpo((np.dstack([make_gain_map(BLINK_PIXELS)] * 3), GAIN_MAP_SEGMENTS["Ultra HDR"]))
        )
    )
    assert (
        compute_mean_difference(gains[..., 2], make_gain_map(OPEN_PIXELS))
        < compute_mean_difference(make_gain_map(BLINK_PIXELS), make_gain_map(OPEN_PIXELS)) + 1
    )


def test_gain_map_without_mpf_index_before_video_is_found():
    gain_map = image_formats.insert_segments(
        pictures.encode_pixels(make_gain_map(BLINK_PIXELS)), GAIN_MAP_SEGMENTS["Ultra HDR"]
    )
    copy = make_open_eye_copy(pictures.encode_pixels(BLINK_PIXELS) + gain_map + b"\0\0\0\x18ftypmp42" + bytes(999))
    assert extract_second_image(copy)[0].shape == make_gain_map(BLINK_PIXELS).shape and b"ftyp" not in copy


@pytest.mark.parametrize("fault", ["truncated", "wrong shape"])
def test_unusable_gain_map_and_its_tags_are_omitted(fault):
    data = encode_blink_mpo(
        (make_gain_map(BLINK_PIXELS)[: 60 if fault == "wrong shape" else None], GAIN_MAP_SEGMENTS["Ultra HDR"])
    )
    copy = make_open_eye_copy(data[:-900] if fault == "truncated" else data)
    assert b"hdrgm" not in copy and b"MPF" not in copy


def test_real_ultra_hdr_copy_preserves_gain_map(data_directory, exiftool, tmp_path):
    original_path, copy_path = data_directory / "formats/multi/ultrahdr_display_p3.jpg", tmp_path / "copy.jpg"
    copy_path.write_bytes(encode_copy(open_original(original_path.read_bytes()), PROVENANCE))
    expected, actual = (
        np.asarray(Image.open(io.BytesIO(exiftool("-b", "-MPImage2", path)))) for path in (original_path, copy_path)
    )
    assert cv2.PSNR(expected, actual) > 50
    tags = json.loads(exiftool("-j", "-ee", "-GainMapMax", "-DirectoryItemLength", "-MPImageLength", copy_path))[0]
    assert tags["GainMapMax"] == 2.205275 and tags["DirectoryItemLength"] == tags["MPImageLength"]


@pytest.mark.parametrize("name", ["heic/iphone13_depth.heic", "motion/iphone15_portrait.heic"])
def test_real_heic_gain_map_is_transferred_to_jpeg_copy(data_directory, name):
    path = data_directory / "formats" / name
    copy = encode_copy(open_original(path.read_bytes()), PROVENANCE)
    gains, gain_map_jpeg = extract_second_image(copy)
    heic = pillow_heif.open_heif(path)
    upright_gains = np.asarray(heic.get_aux_image(heic.info["aux"]["urn:com:apple:photo:2020:aux:hdrgainmap"][0]))
    assert (
        compute_mean_difference(gains, INVERSE_ORIENTATION_TRANSFORMS[open_reader(copy).orientation](upright_gains)) < 1
    )
    assert b"aux:hdrgainmap" in gain_map_jpeg and b"HDRGainMapVersion" in gain_map_jpeg
    assert (ISO_GAIN_MAP_SEGMENT.identifier in gain_map_jpeg) == ("iphone15" in name)

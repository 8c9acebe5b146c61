"""The HEIF reader, compared with libheif as an independent implementation."""

import itertools
import random
import struct

import cv2
import numpy as np
import pillow_heif
import pytest

from albumd.errors import UnreadablePhotoError
from albumd.imaging.decode import decode
from albumd.imaging.raster import Raster
from albumd.imaging.readers.factory import open_reader
from tests.support import image_formats, pictures
from tests.support.heif_files import ItemSpec, build_box, build_clap_box, build_heif_file, extract_item
from tests.support.image_formats import compute_mean_difference, encode_heic

SCENE_PIXELS = cv2.GaussianBlur(pictures.make_faceless_image(size=(200, 136)), None, 1.5)


def decode_with_libheif(data):
    file = pillow_heif.open_heif(data)
    return Raster.from_interleaved(np.asarray(file)) if file.has_alpha else Raster(np.asarray(file))


def assert_matches_libheif(data):
    actual, expected = open_reader(data).load_raster(None), decode_with_libheif(data)
    assert open_reader(data).size == expected.size
    # libheif upsamples chroma by repetition, whereas albumd interpolates.
    assert compute_mean_difference(actual.interleave_channels(), expected.interleave_channels()) < 2
    assert (
        compute_mean_difference(
            open_reader(data).load_raster(40).colour[:8, :8], expected.downscale_to_side(40).colour[:8, :8]
        )
        < 4
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chroma": 422},
        {"chroma": 444},
        {"tile_size": 64},
        {"matrix_coefficients": 1, "full_range_flag": 0},
        {"matrix_coefficients": 9, "full_range_flag": 1, "tile_size": 128},
        {"matrix_coefficients": 0, "chroma": 444},
        {"icc_profile": image_formats.build_icc_profile(*image_formats.DISPLAY_P3)},
    ],
    ids=lambda options: " ".join(options) or "plain",
)
@pytest.mark.parametrize(
    "samples",
    [SCENE_PIXELS, image_formats.convert_to_16_bit(SCENE_PIXELS), image_formats.add_transparent_corner(SCENE_PIXELS)],
    ids=["8", "10", "alpha"],
)
def test_every_encoding_matches_libheif(samples, options):
    assert_matches_libheif(encode_heic(samples, **options))


def test_greyscale_matches_libheif():
    assert_matches_libheif(encode_heic(image_formats.convert_to_grey(SCENE_PIXELS)[..., None]))


@pytest.mark.parametrize(("orientation", "size"), list(itertools.product(range(1, 9), [(133, 197), (21, 34)])))
def test_padded_image_crop_and_rotation_match_libheif(orientation, size):
    data = image_formats.encode_with_orientation("HEIC", SCENE_PIXELS[: size[0], : size[1]], orientation)
    assert b"clap" in data
    assert compute_mean_difference(decode(data).pixels, decode_with_libheif(data).colour) < 2


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("is_rotated_first", [False, True])
def test_off_centre_crop_matches_libheif(orientation, is_rotated_first):
    data = bytearray(image_formats.encode_with_orientation("HEIC", SCENE_PIXELS[:133, :197], orientation))
    struct.pack_into(">IIIIiIiI", data, data.index(b"clap") + 4, 60, 1, 40, 1, 14, 1, -6, 1)
    if is_rotated_first:  # clap, irot and imir are the last properties of the only item
        start = data.index(b"ipma") + 15
        transform_count = 1 + (b"irot" in data) + (b"imir" in data)
        end = start + data[start - 1]
        data[end - transform_count : end] = (
            data[end - transform_count + 1 : end] + data[end - transform_count : end - transform_count + 1]
        )
    assert compute_mean_difference(decode(bytes(data)).pixels, decode_with_libheif(bytes(data)).colour) < 2


def wrap_in_identity_item(data, *transforms, source_item_id=2):
    """Wrap the primary item of `data` in an `iden` item that has `transforms` and refers to `source_item_id`."""
    return build_heif_file([ItemSpec(b"iden", b"", transforms), extract_item(data)], [(b"dimg", 1, source_item_id)])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_identity_item_applies_crop_and_rotation(orientation):
    data = image_formats.encode_with_orientation("HEIC", SCENE_PIXELS[:133, :197], orientation)
    crop_box = build_clap_box(61, 41, 14, -6)
    assert np.array_equal(decode(wrap_in_identity_item(data)).pixels, decode(data).pixels)
    actual = decode(wrap_in_identity_item(data, crop_box, build_box(b"irot", b"\1"))).pixels
    assert np.array_equal(actual, np.rot90(decode(data).pixels[40:81, 82:143]))
    with pytest.raises(UnreadablePhotoError):
        decode(wrap_in_identity_item(data, source_item_id=1))


def test_real_files_match_libheif(data_directory):
    paths = sorted((data_directory / "formats").glob("*/*.h[ei]*"))
    assert len(paths) >= 5
    for path in paths:
        reader, info = open_reader(path.read_bytes()), pillow_heif.open_heif(path).info
        assert cv2.PSNR(reader.load_raster(None).colour, decode_with_libheif(path).colour) > 50, path
        assert info["exif"].endswith(reader.tags.exif_block) and reader.tags.exif.ifd0
        assert (reader.tags.xmp, reader.tags.icc) == (info.get("xmp") or b"", info.get("icc_profile") or b"")


def test_zero_filled_partial_download_is_rejected():
    data = encode_heic(SCENE_PIXELS, tile_size=64)
    with pytest.raises(UnreadablePhotoError, match="cut short"):
        decode(data[: len(data) * 3 // 4].ljust(len(data), b"\0"))


def test_corrupt_byte_gives_deterministic_pixels_or_error(capfd):
    def try_decode(data):
        try:
            return decode(data, 50).pixels.tobytes()
        except UnreadablePhotoError as error:
            return str(error)

    valid_data, rng = (
        encode_heic(image_formats.add_transparent_corner(SCENE_PIXELS[:100, :120]), tile_size=64),
        random.Random(0),
    )
    for _ in range(200):
        data = bytearray(valid_data)
        data[rng.randrange(len(data))] = rng.randrange(256)
        assert try_decode(bytes(data)) == try_decode(bytes(data))
    assert capfd.readouterr().err == ""

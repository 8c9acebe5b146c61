"""The image hash depends on the image data and not on metadata."""

import shutil

import numpy as np
import pytest

from albumd.imaging.decode import decode
from albumd.imaging.formats import is_photo_name
from albumd.imaging.identity import compute_image_identity
from tests.support.image_formats import ENCODERS, INVERSE_ORIENTATION_TRANSFORMS, encode_with_orientation
from tests.support.pictures import encode_pixels

PIXELS = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
TAG_EDITS = {
    "tagged": ["-Artist=Somebody", "-XMP:Rating=4", "-Keywords=garden", "-DateTimeOriginal=2020:01:02 03:04:05"],
    "rotated": ["-Orientation#=8"],
    "thumbnail": ["-ThumbnailImage<={thumbnail}"],
    "stripped": ["-all="],
}


def find_hash_changes(exiftool, directory, thumbnail_path):
    """Apply each tag edit to all files in `directory`, and return (file name, edit name) for each changed hash."""
    thumbnail_path.write_bytes(encode_pixels(PIXELS))
    original_hashes = {path: compute_image_identity(path.read_bytes()).image_hash for path in directory.iterdir()}
    hash_changes = []
    for name, edit in TAG_EDITS.items():
        previous_contents = {path: path.read_bytes() for path in original_hashes}
        arguments = [argument.format(thumbnail=thumbnail_path) for argument in edit]
        exiftool("-m", "-q", "-q", "-overwrite_original", *arguments, directory)
        assert (
            sum(path.read_bytes() != previous_contents[path] for path in original_hashes) > len(original_hashes) / 3
        ), name
        hash_changes += [
            (path.name, name)
            for path in original_hashes
            if compute_image_identity(path.read_bytes()).image_hash != original_hashes[path]
        ]
    return hash_changes


def test_tag_edits_preserve_hash_in_every_format(exiftool, tmp_path):
    (directory := tmp_path / "photos").mkdir()
    for name, encode in ENCODERS.items():
        if not name.startswith(("bigtiff", "plain.bmp")):  # exiftool does not write these
            (directory / name).write_bytes(encode(PIXELS))
    assert find_hash_changes(exiftool, directory, tmp_path / "thumbnail.jpg") == []


def test_tag_edits_preserve_hash_of_real_samples(exiftool, data_directory, tmp_path):
    (directory := tmp_path / "photos").mkdir()
    for path in (data_directory / "formats").rglob("*"):
        if is_photo_name(path.name) and path.suffix != ".kdc":
            shutil.copyfile(path, directory / path.name)
    assert find_hash_changes(exiftool, directory, tmp_path / "thumbnail.jpg") == []


@pytest.mark.parametrize("name", ENCODERS)
def test_changing_last_pixels_changes_hash(name):
    edited_pixels = PIXELS.copy()
    edited_pixels[-4:, -4:] ^= 0x80
    assert (
        compute_image_identity(ENCODERS[name](PIXELS)).image_hash
        != compute_image_identity(ENCODERS[name](edited_pixels)).image_hash
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIC", "DNG"])
def test_identity_reports_stored_orientation(format):
    files = {
        orientation: encode_with_orientation(format, PIXELS, orientation)
        for orientation in INVERSE_ORIENTATION_TRANSFORMS
    }
    assert [compute_image_identity(data).orientation for data in files.values()] == list(INVERSE_ORIENTATION_TRANSFORMS)
    assert {decode(data).pixels.shape for data in files.values()} == {PIXELS.shape}


def test_rotating_heic_preserves_hash():
    data = encode_with_orientation("HEIC", PIXELS, 6)
    assert compute_image_identity(data.replace(b"irot\3", b"irot\2")) == (compute_image_identity(data).image_hash, 3)


def test_unparseable_file_is_hashed_in_full():
    files = [
        b"",
        b"text",
        b"texts",
        encode_pixels(PIXELS)[:100],
        encode_pixels(PIXELS)[:101],
        ENCODERS["plain.heic"](PIXELS)[:-1],
    ]
    assert len({compute_image_identity(data) for data in files}) == len(files)


def test_hash_matches_value_stored_by_existing_indexes():
    jpeg = bytes.fromhex("ffd8 ffe00004aaaa ffc0000b080001000101011100 ffda0008010100003f00 1234 ffd9 5678")
    assert compute_image_identity(jpeg) == ("4ff835e84eddf324095217f7b904ce95", 1)

"""Decoding and copying of files from real cameras, phones and editors."""

import io
import json
import re

import cv2
import numpy as np
import pytest
from PIL import Image

from albumd.errors import UnreadablePhotoError
from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.decode import decode, read_photo
from albumd.imaging.formats import is_jpeg_name, is_photo_name
from albumd.vision.version import WORKING_LONG_SIDE_PX
from tests.support.image_formats import PROVENANCE


@pytest.fixture(scope="module")
def sample_sizes(data_directory):
    """Return the upright (width, height) of each sample image, by path."""
    files = json.loads((data_directory / "formats/manifest.json").read_text())["files"]
    assert all(is_photo_name(entry["file"]) == ("display_width" in entry) for entry in files)
    image_entries = [entry for entry in files if "display_width" in entry]
    return {
        data_directory / "formats" / entry["file"]: (entry["display_width"], entry["display_height"])
        for entry in image_entries
    }


def test_sample_decodes_at_manifest_size(sample_sizes):
    for path, size in sample_sizes.items():
        picture = decode(read_photo(path), WORKING_LONG_SIDE_PX)
        assert (picture.width, picture.height) == size, path
        assert picture.pixels.shape[1] / picture.pixels.shape[0] == pytest.approx(size[0] / size[1], rel=0.002), path


def test_truncated_sample_raises_unreadable_photo_error(sample_sizes):
    for path in sample_sizes:
        data = path.read_bytes()
        if path.parent.name != "multi":  # these end with a video or a second image
            with pytest.raises(UnreadablePhotoError, match=r"cut short|damaged"):
                decode(data[: len(data) * 19 // 20], WORKING_LONG_SIDE_PX)


def test_sample_copy_preserves_all_tags(sample_sizes, find_lost_tags):
    assert find_lost_tags(list(sample_sizes)) == {}


def test_jpeg_sample_copy_keeps_45_db_psnr_and_similar_size(sample_sizes):
    # The shortened motion photos have no image data to compare, and the tiny sample is smaller than one block.
    for path in (
        path for path in sample_sizes if is_jpeg_name(path.name) and not re.search("shortened|tiny", path.name)
    ):
        data = path.read_bytes()
        copy = encode_copy(open_original(data), PROVENANCE)
        assert cv2.PSNR(*(np.asarray(Image.open(io.BytesIO(file)).convert("RGB")) for file in (data, copy))) >= 45, path
        assert len(copy) <= 1.1 * len(data), path

import re

import pytest

from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.formats import is_raw_name
from tests.support.image_formats import PROVENANCE

PRESERVED_TAG_PATTERN = re.compile("EXIF|MakerNotes|XMP|IPTC|ICC_Profile|Photoshop|PrintIM|JFIF|PNG|File:Comment|APP")
DROPPED_TAG_PATTERN = re.compile(
    # Sample layout.
    r":(Strip\w+|Tile\w+|RowsPerStrip|Compression|Predictor|FillOrder|SampleFormat|MinSampleValue)$"
    r"|:(ThumbnailOffset|PreviewImageStart|HasExtendedXMP|XMPToolkit)$"
    # Identifiers, which are regenerated for the copy.
    r"|XMP-xmpMM:(InstanceID|DocumentID|DerivedFrom)$|Apple:(ContentIdentifier|MediaGroupUUID)$|digiKam:ImageUniqueID"
    # Gain maps, depth maps and videos.
    r"|XMP-(hdrgm|HDRGainMap|Container|depthData|apdi|\w+BlurEffect|portraitLightingEffect):|:MotionPhoto|:MicroVideo"
)


@pytest.fixture
def find_lost_tags(read_tags, tmp_path):
    """Return a function that copies photos and lists, by file name, the tags that exiftool reads differently."""

    def compare_tags(originals):
        copies = [tmp_path / f"copy-{index}" for index in range(len(originals))]
        for original, copy in zip(originals, copies, strict=True):
            copy.write_bytes(encode_copy(open_original(original.read_bytes()), PROVENANCE))
        lost_tags_by_name = {
            path.name: [
                key
                for key in original_tags
                if copy_tags.get(key) != original_tags[key] and _is_preserved_tag(key, path)
            ]
            for path, original_tags, copy_tags in zip(originals, read_tags(*originals), read_tags(*copies), strict=True)
        }
        return {name: keys for name, keys in lost_tags_by_name.items() if keys}

    return compare_tags


def _is_preserved_tag(key, path):
    if is_raw_name(path.name) and re.match(
        r"EXIF:(IFD0|SubIFD\d?):|MakerNotes", key
    ):  # sensor and colour calibration data
        return "SubIFD" not in key and key.endswith(
            (":Make", ":Model", ":Artist", ":Copyright", ":Orientation", ":ModifyDate")
        )
    return bool(PRESERVED_TAG_PATTERN.match(key)) and not DROPPED_TAG_PATTERN.search(key)

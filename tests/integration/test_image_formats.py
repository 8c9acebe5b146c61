import sys

import pytest

from tests.support import pictures
from tests.support.harness import TestLibrary
from tests.support.image_formats import ENCODERS, extract_provenance

EXPECTED_COPY_NAMES = {
    "cmyk.jpg": "cmyk.fixed.jpg",
    "16-bit.png": "16-bit.fixed.png",
    "16-bit.tiff": "16-bit.fixed.tiff",
    "plain.heic": "plain.heic.fixed.jpg",
    "transparent.webp": "transparent.webp.fixed.png",
    "developed.dng": "developed.dng.fixed.jpg",
}
UNUSUAL_FILE_STEMS = ["-a 'b' \"c\" 100% #1", "line\nbreak", "e\u0301 \xe9 🎉", "caf\udce9", "n" * 251]


def fix_and_verify_red_eyes(library, originals):
    """Fix `originals` and return the copy names. Each copy must record its original and scan without red eyes."""
    library.scan_photos()
    library.run_command("fix", "--pending")
    copies = set(library.photo_directory.rglob("*.fixed.*"))
    assert {extract_provenance(copy.read_bytes()).original_name for copy in copies} == {path.name for path in originals}
    for path in originals:
        assert library.get_photo_row(path)["red_count"] == 2
        path.unlink()
    library.scan_photos()
    assert [(row["face_count"], row["red_count"]) for row in map(library.get_photo_row, copies)] == [(1, 0)] * len(
        originals
    )
    return {copy.name for copy in copies}


def test_red_eyes_are_fixed_in_each_format(tmp_path):
    with TestLibrary(tmp_path) as library:
        # Use separate directories: in one, the files would be versions of one shot, and only one would be fixed.
        originals = [
            library.add_photo(f"{name} directory/{name}", ENCODERS[name](pictures.make_red_eye_portrait()))
            for name in EXPECTED_COPY_NAMES
        ]
        assert fix_and_verify_red_eyes(library, originals) == set(EXPECTED_COPY_NAMES.values())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
def test_unusual_file_name_is_recorded_in_provenance(tmp_path):
    with TestLibrary(tmp_path) as library:
        fix_and_verify_red_eyes(
            library, [library.add_photo(f"{name}.jpg", pictures.make_red_eye_portrait()) for name in UNUSUAL_FILE_STEMS]
        )

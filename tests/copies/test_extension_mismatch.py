"""A copy's extension matches its format, whatever the original's extension is."""

import pytest
from PIL import Image

from tests.support.copy_library import make_red_eye_file


@pytest.mark.parametrize(
    ("name", "image_format", "copy_name", "copy_format"),
    [
        ("a.HEIC", "JPEG", "a.HEIC.fixed.jpg", "JPEG"),
        ("a.png", "JPEG", "a.png.fixed.jpg", "JPEG"),
        ("a.jpg", "PNG", "a.jpg.fixed.png", "PNG"),
        ("a.dng", "TIFF", "a.dng.fixed.tif", "TIFF"),
        ("a.jpg", "WEBP", "a.jpg.fixed.jpg", "JPEG"),
        ("a.JFIF", "JPEG", "a.fixed.JFIF", "JPEG"),
    ],
)
def test_misnamed_photo_gets_copy_with_correct_extension(copy_library, name, image_format, copy_name, copy_format):
    photo, copy = copy_library.add_fixed_photo(name, make_red_eye_file(image_format=image_format))
    assert (copy.name, Image.open(copy).format) == (copy_name, copy_format)
    copy_library.reset_index()
    copy_library.scan_photos()
    assert copy_library.list_indexed_files() == {name} and copy_library.get_fix_state(photo) == ("fixed", copy_name)


def test_renaming_original_to_wrong_extension_keeps_copy_extension_correct(copy_library):
    photo, _ = copy_library.add_fixed_photo("a.jpg")
    for name, copy_name in [("a.heic", "a.heic.fixed.jpg"), ("b.jpeg", "b.fixed.jpeg")]:
        photo = photo.rename(photo.with_name(name))
        copy_library.scan_photos()
        assert copy_library.list_disk_files() == {name, copy_name}

import io

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from albumd.imaging.decode import decode
from albumd.imaging.resized_jpeg import render_resized_jpeg
from benchmarks.synthetic_dng import make_dng
from tests.support import image_formats, pictures

PIXELS = pictures.make_faceless_image()


def assert_resized(data, expected_pixels, max_side_pixels):
    image = Image.open(io.BytesIO(render_resized_jpeg(data, max_side_pixels, None, None)))
    height, width = expected_pixels.shape[:2]
    scale = min(max_side_pixels / max(width, height), 1)
    assert (image.format, image.mode, image.size) == ("JPEG", "RGB", (round(width * scale), round(height * scale)))
    assert [name for name, _ in image.applist if name != "APP0"] == ["APP1"]
    assert image.getexif()[Base.Orientation] == 1
    expected_pixels = cv2.resize(expected_pixels, image.size, interpolation=cv2.INTER_AREA)
    assert image_formats.compute_mean_difference(np.asarray(image), expected_pixels) < 5


@pytest.mark.parametrize("name", [*image_formats.ENCODERS, "raw.dng"])
def test_every_format_becomes_srgb_jpeg_with_only_exif(name):
    data = (image_formats.ENCODERS | {"raw.dng": lambda pixels: make_dng(pixels, pixels[::4, ::4])})[name](PIXELS)
    assert_resized(data, decode(data).pixels, 200)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("max_side_pixels", [100, 160, 163, 300, 999])
def test_output_is_upright_and_never_upscaled(orientation, max_side_pixels):
    assert_resized(image_formats.encode_with_orientation("JPEG", PIXELS, orientation), PIXELS, max_side_pixels)


def test_date_and_coordinates_are_read_by_exiftool(tmp_path, exiftool):
    path = tmp_path / "resized.jpg"
    source = pictures.encode_pixels(PIXELS)
    path.write_bytes(render_resized_jpeg(source, 64, "2024-07-01T12:30:05.25-03:00", (-22.9519, -43.2105)))
    tags = "-DateTimeOriginal", "-OffsetTimeOriginal", "-Composite:GPSLatitude", "-Composite:GPSLongitude"
    date, offset, *coordinates = exiftool("-s3", "-n", *tags, path).decode().splitlines()
    assert (date, offset) == ("2024:07:01 12:30:05", "-03:00")
    assert list(map(float, coordinates)) == pytest.approx([-22.9519, -43.2105])


def test_undated_photo_gets_no_date():
    exif = Image.open(io.BytesIO(render_resized_jpeg(pictures.encode_pixels(PIXELS), 64, None, None))).getexif()
    assert {*exif, *exif.get_ifd(IFD.Exif)} == {Base.Orientation, IFD.Exif, Base.ExifVersion, Base.ColorSpace}

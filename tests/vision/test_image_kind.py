import numpy as np
import pytest

from albumd.vision.crops import Pyramid
from albumd.vision.image_kind import classify_image, measure_clipped_fraction
from tests.support import pictures
from tests.support.documents import make_page, photograph_page


def make_fence():
    pixels = np.full((600, 800, 3), 230, np.uint8)
    pixels[np.arange(600) % 20 < 4] = 60
    return pixels


IMAGES = {
    "scan": (lambda: make_page(0), "document"),
    "page on a desk": (lambda: photograph_page(make_page(1)), "document"),
    "page at 8 degrees": (lambda: photograph_page(make_page(1), 8), "document"),
    "sideways page": (lambda: np.rot90(photograph_page(make_page(2))).copy(), "document"),
    "short letter": (lambda: photograph_page(make_page(3, line_count=8)), "document"),
    "receipt": (lambda: photograph_page(make_page(4, font_size=30, line_count=18), -2, 0.5), "document"),
    "light screen": (lambda: make_page(5, (720, 1560), 28, 20), "screenshot"),
    "dark screen": (lambda: make_page(6, (1280, 720), 16, 20, paper=(30, 30, 36), ink="white"), "screenshot"),
    "scene": (lambda: pictures.make_faceless_image(1), "photo"),
    "portrait": (pictures.make_portrait, "photo"),
    "fence": (make_fence, "photo"),
    "blank": (lambda: np.full((600, 800, 3), 255, np.uint8), "photo"),
    "one row": (lambda: np.zeros((1, 900, 3), np.uint8), "photo"),
}


@pytest.mark.parametrize("name", IMAGES)
def test_classify_image(name):
    make_pixels, expected_kind = IMAGES[name]
    assert classify_image(Pyramid(make_pixels()), []) == expected_kind


def test_large_face_in_front_of_text_is_a_photo():
    assert classify_image(Pyramid(make_page(0)), [200]) == "photo"


def test_clipped_fraction_counts_any_channel():
    pixels = np.full((400, 400, 3), 200, np.uint8)
    pixels[:100, :, 2] = 255
    assert measure_clipped_fraction(Pyramid(pixels)) == pytest.approx(0.25)

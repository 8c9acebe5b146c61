import pytest

from tests.support import pictures
from tests.support.faces import FaceImage


@pytest.fixture(scope="package")
def open_face():
    return FaceImage.from_pixels(pictures.make_portrait())


@pytest.fixture(scope="package")
def closed_face():
    return FaceImage.from_pixels(pictures.make_blink_portrait())

from dataclasses import replace

import pytest

from albumd.library.scan import scan_library
from tests.copies.conftest import warm_workers
from tests.imaging.conftest import exiftool, read_tags
from tests.support.harness import TestLibrary

__all__ = ["exiftool", "read_tags", "warm_workers"]


@pytest.fixture
def album(tmp_path, warm_workers):
    """A test library that scans in this process, on a worker that stays warm from test to test."""
    with TestLibrary(tmp_path) as album, album.open_library() as library:
        album.library = replace(library, workers=warm_workers)
        album.scan_photos = lambda: scan_library(album.library, [album.photo_directory])
        yield album

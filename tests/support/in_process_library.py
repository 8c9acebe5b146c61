"""A test library that scans in the test process."""

from albumd.library.scan import scan_library
from tests.support.harness import TestLibrary


class InProcessLibrary(TestLibrary):
    """A library that stays open, so that a test with many scans starts its worker only once."""

    def __enter__(self):
        self.library = self.open_library()
        return self

    def __exit__(self, *_):
        self.library.close()

    def reload_config(self, config):
        self.library.close()
        self.write_config(config)
        self.library = self.open_library()

    def scan_photos(self, *directories):
        return scan_library(self.library, directories or [self.photo_directory])

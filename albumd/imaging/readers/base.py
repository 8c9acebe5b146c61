"""The reader interface: size and tags from the header, and samples on demand."""

from abc import ABC, abstractmethod

from albumd.errors import UnreadablePhotoError
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.raster import Raster, Rectangle, Size


class TruncatedFileError(UnreadablePhotoError):
    """A file that lacks part of its image data."""

    def __init__(self, message: str = "the file is cut short: part of the picture is missing") -> None:
        super().__init__(message)


class ImageReader(ABC):
    """The base class of format-specific readers."""

    tags: Tags
    size: Size
    """The upright (width, height) in pixels, at full resolution."""

    @property
    def orientation(self) -> int:
        """The EXIF orientation that maps the stored image to the upright image."""
        return self.tags.exif.orientation

    @abstractmethod
    def load_raster(self, long_side: int | None) -> Raster:
        """Decode the upright image. A reader may downscale it towards `long_side` pixels if that is faster."""

    def load_region(self, region: Rectangle) -> Raster:
        """Decode `region` of the upright image at full resolution. A reader may skip the rest of the image."""
        return self.load_raster(None).crop_region(region)

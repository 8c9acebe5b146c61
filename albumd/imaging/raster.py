"""Decoded sample arrays, with orientation, cropping and downscaling operations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]
Size = tuple[int, int]

GREY_CHANNELS, RGB_CHANNELS, CMYK_CHANNELS = 1, 3, 4

# The transform from the stored image to the upright image, for each EXIF orientation.
_TRANSFORM_BY_ORIENTATION: dict[int, Callable[[Samples], Samples]] = {
    1: lambda samples: samples,
    2: lambda samples: cv2.flip(samples, 1),
    3: lambda samples: cv2.flip(samples, -1),
    4: lambda samples: cv2.flip(samples, 0),
    5: cv2.transpose,
    6: lambda samples: cv2.rotate(samples, cv2.ROTATE_90_CLOCKWISE),
    7: lambda samples: cv2.flip(cv2.transpose(samples), -1),
    8: lambda samples: cv2.rotate(samples, cv2.ROTATE_90_COUNTERCLOCKWISE),
}


class Rectangle(NamedTuple):
    """A pixel region. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    def to_stored_orientation(self, size: Size, orientation: int) -> Rectangle:
        """Map this region of an upright image of `size` (width, height) to stored-image coordinates."""
        left, top, right, bottom = self
        if orientation in (2, 3, 6, 7):
            left, right = size[0] - right, size[0] - left
        if orientation in (3, 4, 7, 8):
            top, bottom = size[1] - bottom, size[1] - top
        return Rectangle(top, left, bottom, right) if orientation >= 5 else Rectangle(left, top, right, bottom)

    def crop_samples(self, samples: Samples) -> Samples:
        """Return a view of this region of `samples`, whose shape is (height, width, ...)."""
        return samples[self.top : self.bottom, self.left : self.right]


@dataclass(frozen=True)
class Raster:
    """Colour samples and an optional alpha channel of shape (height, width)."""

    colour: Samples
    """uint8 or uint16, shape (height, width) for grey, (height, width, 3) for RGB or (height, width, 4) for CMYK."""
    alpha: Samples | None = None

    @classmethod
    def from_interleaved(cls, samples: Samples) -> Raster:
        """Split `samples` of shape (height, width, channels), whose last channel is alpha."""
        colour = samples[..., 0] if samples.shape[2] == GREY_CHANNELS + 1 else samples[..., :-1]
        return cls(np.ascontiguousarray(colour), np.ascontiguousarray(samples[..., -1]))

    @property
    def channel_count(self) -> int:
        """The number of colour channels, excluding alpha."""
        return GREY_CHANNELS if self.colour.ndim == 2 else int(self.colour.shape[2])

    @property
    def size(self) -> Size:
        """The (width, height) in pixels."""
        return self.colour.shape[1], self.colour.shape[0]

    @property
    def has_transparency(self) -> bool:
        """Whether any pixel is not fully opaque."""
        return self.alpha is not None and bool(self.alpha.min() < np.iinfo(self.alpha.dtype).max)

    def interleave_channels(self) -> Samples:
        """Return the colour samples with alpha, if present, appended as the last channel."""
        return self.colour if self.alpha is None else np.dstack([self.colour, self.alpha])

    def apply_orientation(self, orientation: int) -> Raster:
        """Transform a stored raster to upright according to the EXIF `orientation`."""
        return self._map_arrays(_TRANSFORM_BY_ORIENTATION[orientation])

    def to_stored_orientation(self, orientation: int) -> Raster:
        """Invert `apply_orientation`. All orientations except 6 and 8 are their own inverse."""
        return self.apply_orientation({6: 8, 8: 6}.get(orientation, orientation))

    def downscale_to_side(self, long_side: int | None) -> Raster:
        """Halve the raster while its long side stays at least `long_side` pixels. None keeps the full size."""
        factor = compute_downscale_factor(self.size, long_side)
        return self._map_arrays(lambda samples: downscale_samples(samples, factor))

    def crop_region(self, region: Rectangle) -> Raster:
        """Return a view of `region`."""
        return self._map_arrays(region.crop_samples)

    def to_uint8(self) -> Raster:
        """Return the raster with 8-bit samples."""
        return self._map_arrays(convert_to_uint8)

    def _map_arrays(self, transform: Callable[[Samples], Samples]) -> Raster:
        return Raster(transform(self.colour), None if self.alpha is None else transform(self.alpha))


def compute_downscale_factor(size: Size, long_side: int | None) -> int:
    """Return the largest power of two that keeps the long side of `size` at least `long_side` pixels.

    JPEG decodes at these scales at no extra cost. Other formats use them so that analysis gets the same pixels.
    """
    return 1 if long_side is None else 1 << max((max(size) // long_side).bit_length() - 1, 0)


def downscale_samples(samples: Samples, factor: int) -> Samples:
    """Downscale `samples` of shape (height, width, ...) by `factor`, a power of two, preserving the dtype."""
    while factor > 1:  # OpenCV resizes several times faster by 2 than by any other factor
        scale_x, scale_y = (0.5 if side > 1 else 1.0 for side in samples.shape[1::-1])
        samples = cv2.resize(samples, None, fx=scale_x, fy=scale_y, interpolation=cv2.INTER_AREA)
        factor //= 2
    return samples


def convert_to_uint8(samples: Samples) -> Samples:
    """Scale uint16 `samples` of any shape to uint8. Return uint8 input unchanged."""
    return samples if samples.dtype == np.uint8 else cv2.convertScaleAbs(samples, alpha=1 / 257)


def get_oriented_size(size: Size, orientation: int) -> Size:
    """Return `size` with width and height swapped if the EXIF `orientation` transposes the image."""
    return (size[1], size[0]) if orientation >= 5 else size

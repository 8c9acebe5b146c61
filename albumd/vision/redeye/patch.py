"""The image patch around a pupil, and the classification of its red pixels."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from albumd.vision.arrays import Array, Pixels

# The patch includes the lashes, and the iris beyond any red halo.
PATCH_EXTENT_RADII, PATCH_MARGIN_PX = 2.2, 3
# Radius of the core, which is certain to be pupil. The minimum ensures that it contains a pixel.
CORE_RADII, MIN_CORE_RADIUS_PX = 0.8, 1.2
# Minimum relative redness of a red pixel. Skin and brown irises are below it, and white and yellow far below.
MIN_REDNESS = 0.11
# The remainder of the core may be catch-light or eyelid.
MIN_RED_CORE_FRACTION = 0.3
# White and yellow have a high green level. A core with more pale pixels than red ones is not red, whatever its rim.
MIN_PALE_GREEN_LEVEL = 150
# From this green level, a pixel is classified as pinkish white regardless of its redness.
MAX_GREEN_LEVEL = 175
# Beyond this radius, the given quantile of the redness must be below the pupil's redness by the given fraction.
BACKGROUND_START_RADII, BACKGROUND_QUANTILE, MIN_REDNESS_DROP_FRACTION = 1.4, 2 / 3, 0.15
CHANNEL_SUM_WEIGHTS = np.ones(3, np.float32)


def compute_red_excess(colours: Array) -> Array:
    """Return R - 2G + B, shape (...), of float `colours` (..., 3). It is near 0 for grey, blue, brown and skin."""
    return np.asarray(colours[..., 0] - 2 * colours[..., 1] + colours[..., 2])


def compute_relative_redness(colours: Array) -> Array:
    """Return the red excess divided by R + G + B, shape (...), of float32 `colours` (..., 3) from 0 to 255.

    A constant in the divisor suppresses shadow noise.
    """
    return np.asarray(compute_red_excess(colours) / (colours @ CHANNEL_SUM_WEIGHTS + 40))


@dataclass(frozen=True)
class PupilPatch:
    """The pixels around a pupil, with its centre and radius in patch coordinates."""

    pixels: Pixels
    """A view of the image: RGB, uint8 or uint16, shape (height, width, 3)."""
    x: float
    y: float
    r: float

    @classmethod
    def from_circle(cls, pixels: Pixels, x: float, y: float, r: float) -> PupilPatch:
        """Return the patch of `pixels` around the circle with centre (`x`, `y`) and radius `r`, in image pixels."""
        size = PATCH_EXTENT_RADII * r + PATCH_MARGIN_PX
        left, top, right, bottom = (max(0, math.ceil(edge)) for edge in (x - size, y - size, x + size, y + size))
        return cls(pixels[top:bottom, left:right], x - left, y - top, r)

    @property
    def bit_depth_scale(self) -> float:
        """The number of image levels per 8-bit level."""
        return np.iinfo(self.pixels.dtype).max / 255

    @cached_property
    def colours(self) -> Array:
        """The pixels as float32 from 0 to 255, at the full precision of any bit depth."""
        return self.pixels.astype(np.float32) / np.float32(self.bit_depth_scale)

    @cached_property
    def redness(self) -> Array:
        """The relative redness: float32, shape (height, width)."""
        return compute_relative_redness(self.colours)

    @cached_property
    def core_mask(self) -> Array:
        """The pixels of the pupil's core: bool, shape (height, width)."""
        return self.compute_distance_map(self.x, self.y) <= max(CORE_RADII * self.r, MIN_CORE_RADIUS_PX)

    @cached_property
    def red_core_mask(self) -> Array:
        """The red pixels of the core: bool, shape (height, width)."""
        red, green = self.colours[..., 0], self.colours[..., 1]
        return np.asarray(self.core_mask & (self.redness >= MIN_REDNESS) & (red > green) & (green < MAX_GREEN_LEVEL))

    @property
    def is_red(self) -> bool:
        """Whether the core is red. False if it is dark or corrected, or white or yellow, which may indicate disease."""
        pale_mask = self.core_mask & ~self.red_core_mask & (self.colours[..., 1] >= MIN_PALE_GREEN_LEVEL)
        return bool(self.red_core_mask.sum() > max(MIN_RED_CORE_FRACTION * self.core_mask.sum(), pale_mask.sum()))

    @property
    def is_red_pupil(self) -> bool:
        """Whether the core is red and redder than its surround, unlike part of a larger pupil or a red-lit face."""
        background = self.redness[self.compute_distance_map(self.x, self.y) >= BACKGROUND_START_RADII * self.r]
        if not (self.is_red and len(background)):
            return False
        max_redness = (1 - MIN_REDNESS_DROP_FRACTION) * np.median(self.redness[self.red_core_mask])
        return bool(np.quantile(background, BACKGROUND_QUANTILE) < max_redness)

    def compute_offsets(self, x: float, y: float) -> tuple[Array, Array]:
        """Return float32 pixel offsets from (`x`, `y`), with the broadcastable shapes (width,) and (height, 1)."""
        height, width = self.pixels.shape[:2]
        return np.arange(width, dtype=np.float32) - x, np.arange(height, dtype=np.float32)[:, None] - y

    def compute_distance_map(self, x: float, y: float) -> Array:
        """Return the distance in pixels from (`x`, `y`): float32, shape (height, width)."""
        dx, dy = self.compute_offsets(x, y)
        return np.asarray(np.sqrt(dx**2 + dy**2))

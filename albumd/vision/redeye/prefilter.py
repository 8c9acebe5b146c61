"""A cheap redness test that rejects most normal eyes and faintly red objects before the network runs."""

from collections.abc import Sequence

import numpy as np

from albumd.vision.crops import CropWindow, Pyramid
from albumd.vision.redeye.patch import compute_relative_redness

CROP_SIZE_PX = (16, 16)
# The region of a crop that can contain the pupil.
CENTRE_SLICE = np.s_[:, 5:11, 4:12]
# Nearly all synthetic red pupils reach this contrast, as do about 30% of normal faces.
MIN_REDNESS_CONTRAST = 0.12


def measure_redness_contrasts(pyramid: Pyramid, windows: Sequence[CropWindow]) -> list[float]:
    """Return, for each of `windows`, the maximum relative redness of its centre minus its mean (mostly skin)."""
    crops = np.array([pyramid.crop_window(window, CROP_SIZE_PX) for window in windows], np.float32)
    redness = compute_relative_redness(crops.reshape(-1, *CROP_SIZE_PX, 3))
    return list((redness[CENTRE_SLICE].max(axis=(1, 2)) - redness.mean(axis=(1, 2))).tolist())

"""The image region around an eye. Edits use its pixel grid, so the photo is never resampled."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import halve_image
from albumd.vision.filters import convert_to_float
from albumd.vision.opening.eye_frame import EyeFrame, compute_ellipse_distance

# The extent of the editable region from the eye centre.
MAX_EDIT_X_EYE_UNITS, MAX_EDIT_Y_EYE_UNITS = 1.2, 1.0
# Larger eyes are downscaled before measurement, so that its cost is nearly independent of the face size.
MAX_MEASURED_EYE_PX = 80


@dataclass(frozen=True, eq=False)
class EyePatch:
    """A crop around one eye."""

    image: Array
    """Float32 RGB (h, w, 3), from 0 to 1."""
    frame: EyeFrame
    """The eye frame, in the pixel coordinates of `image`."""

    @cached_property
    def unit_grid(self) -> Array:
        """The eye-unit coordinates of each pixel, float32 (h, w, 2)."""
        height, width = self.image.shape[:2]
        return self.frame.to_eye_units(
            np.dstack(np.meshgrid(*(np.arange(length, dtype=np.float32) for length in (width, height))))
        )

    @cached_property
    def skin_mask(self) -> Array:
        """A boolean mask (h, w) of the skin and brow that a blink does not change."""
        return np.asarray(
            (compute_ellipse_distance(self.unit_grid, 0.65, 0.42, 0.36) > 1)
            & (compute_ellipse_distance(self.unit_grid, 1.15, 1.0, 1.0) < 1)
        )

    @cached_property
    def downscaled_patch(self) -> EyePatch:
        """This patch, halved until an eye unit is at most `MAX_MEASURED_EYE_PX`."""
        if self.frame.unit_px <= MAX_MEASURED_EYE_PX:
            return self
        return EyePatch(halve_image(self.image), self.frame.halve_scale()).downscaled_patch

    def downscale_image(self, image: Array) -> Array:
        """Downscale `image` from this patch's grid to that of `downscaled_patch`."""
        while image.shape[0] > self.downscaled_patch.image.shape[0]:
            image = halve_image(image)
        return image

    def upscale_image(self, image: Array) -> Array:
        """Resize a smooth `image` that covers this patch to the patch's grid."""
        return cv2.resize(image, self.image.shape[1::-1])


def get_edit_slices(frame: EyeFrame) -> tuple[slice, slice]:
    """Return the row and column slices that an edit of the eye at `frame` may modify."""
    centre = frame.eye_to_image[:, 2]
    extent = np.abs(frame.eye_to_image[:, :2]) @ (MAX_EDIT_X_EYE_UNITS, MAX_EDIT_Y_EYE_UNITS)
    left, top = np.maximum(centre - extent, 0).astype(int)
    right, bottom = (centre + extent).astype(int) + 2
    return np.s_[top:bottom, left:right]


def extract_patch(pixels: Pixels, frame: EyeFrame, window: tuple[slice, slice]) -> EyePatch:
    """Return the row and column slices `window` of `pixels` as a patch for the eye at `frame`."""
    return EyePatch(convert_to_float(pixels[window]), frame.to_crop_frame(window[1].start, window[0].start))


def blend_in_place(pixels: Pixels, image: Array, alpha: Array) -> None:
    """Blend the float `image` (h, w, 3), from 0 to 1, into uint8 or uint16 `pixels` with `alpha` (h, w)."""
    max_value = np.float32(np.iinfo(pixels.dtype).max)
    background = pixels.astype(np.float32)
    pixels[:] = np.rint(background + (np.clip(image, 0, 1) * max_value - background) * cv2.merge([alpha] * 3))

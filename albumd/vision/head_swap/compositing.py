"""Compositing of an aligned donor head into the target photo: masks, seam and full-resolution output."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import apply_smoothstep, blend_images, blur_image, convert_to_float, convert_to_grey
from albumd.vision.geometry import remap_image, transform_points
from albumd.vision.head_swap.donor import AlignedDonor
from albumd.vision.head_swap.matting import estimate_matte
from albumd.vision.head_swap.seam import find_graph_cut_mask
from albumd.vision.head_swap.view import CANONICAL_HEAD, OUTLINE_PROBABILITY, VIEW_SIDE_PX, Head, HeadView, dilate_mask

# Measured from the centre of the original face. Pixels beyond this radius are not changed.
MAX_EDIT_RADIUS_FACE_SIZES = 2.1
# The cost of a seam through a difference of 1, relative to a seam through no difference.
SEAM_COST = 2e4
# Texture with this contrast between adjacent pixels halves the visibility of a seam.
MASKING_CONTRAST = 0.03
# A part of a silhouette that is thinner, smaller or of less contrast is noise in the segmentation.
_MIN_PART_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
MIN_PART_AREA_PX, MIN_PART_DIFFERENCE = 20, 0.04
# Rows are written in strips, so that memory use does not grow with the face size.
STRIP_HEIGHT_PX = 64


class HeadComposite:
    """A pending head swap. All masks and maps are (`VIEW_SIDE_PX`, `VIEW_SIDE_PX`), on the target view."""

    def __init__(
        self, target_view: HeadView, donor: AlignedDonor, neighbours: Sequence[Head], *, is_whole_head: bool
    ) -> None:
        """Prepare the masks. `neighbours` are all other faces of both frames, in view coordinates."""
        self.target_view, self.donor = target_view, donor
        self.people_mask = (
            np.maximum(target_view.refined_person_mask, donor.body_layer.person_mask) > OUTLINE_PROBABILITY
        )
        self.face_mask = self.make_union_mask(0.5, 0.6) if is_whole_head else self.make_union_mask(0.42, 0.48, 0.06)
        distances = [neighbour.compute_ellipse_distance(0.5, 0.58) for neighbour in neighbours]
        self._neighbour_distance = np.min([np.full((VIEW_SIDE_PX, VIEW_SIDE_PX), 9.0), *distances], axis=0)
        self._is_whole_head = is_whole_head
        self.matte = (
            estimate_matte(target_view, donor.body_layer, donor.background_layer) if donor.background_layer else None
        )

    def make_union_mask(self, radius_x: float, radius_y: float, offset_y: float = 0.0) -> Array:
        """Return the boolean union of ellipses around the original and the donor face. Arguments are in face sizes."""
        heads = CANONICAL_HEAD, self.donor.head
        return np.asarray(
            np.minimum(*(head.compute_ellipse_distance(radius_x, radius_y, offset_y) for head in heads)) < 1
        )

    @cached_property
    def neighbour_mask(self) -> Array:
        """A boolean mask of the neighbours' faces."""
        return np.asarray(self._neighbour_distance < 1.1)

    @cached_property
    def out_of_bounds_mask(self) -> Array:
        """A boolean mask of the pixels that are beyond the edit radius or outside the donor frame."""
        return np.asarray(
            (CANONICAL_HEAD.compute_ellipse_distance(MAX_EDIT_RADIUS_FACE_SIZES, MAX_EDIT_RADIUS_FACE_SIZES) > 1)
            | (~self.donor.body_layer.valid_mask & self.target_view.valid_mask)
        )

    @cached_property
    def donor_image(self) -> Array:
        """The float RGB image (h, w, 3) that replaces the target inside the seam."""
        body_image, background_layer = self.donor.body_layer.image, self.donor.background_layer
        if self.matte and background_layer:
            return self.matte.composite_layers(self.target_view.image, body_image, background_layer.image)
        return body_image

    @cached_property
    def image(self) -> Array:
        """The finished composite, float RGB (h, w, 3)."""
        return blend_images(self.target_view.image, self.donor_image, self.blend_weight[..., None])

    @cached_property
    def difference(self) -> Array:
        """The difference between donor and target, from 0 to 1, on a square-root scale that emphasises shadows."""
        delta = blur_image(np.sqrt(self.donor_image.clip(0) + 0.02) - np.sqrt(self.target_view.image + 0.02), 0.7)
        return np.asarray(np.sqrt((delta**2).mean(2)) * self.target_view.valid_mask)

    @cached_property
    def seam_visibility(self) -> Array:
        """The visibility of a seam at each pixel: `difference`, reduced where both frames have texture."""
        gradients = (
            np.gradient(np.sqrt(convert_to_grey(image).clip(0) + 0.02))
            for image in (self.target_view.image, self.donor.body_layer.image)
        )
        texture = np.minimum(*(blur_image(np.hypot(*gradient), 1.5) for gradient in gradients))
        return np.asarray(self.difference / (1 + texture / MASKING_CONTRAST))

    @cached_property
    def donor_mask(self) -> Array:
        """A boolean mask of the region inside the seam. It covers both heads, to avoid ghosting of the original."""
        required_mask = self.face_mask
        if self._is_whole_head:
            overlap = np.minimum(self.target_view.refined_person_mask, self.donor.body_layer.person_mask)
            hair_mask = dilate_mask(self.people_mask & self.make_union_mask(0.95, 0.95, -0.35), 6)
            hair_mask &= (overlap < OUTLINE_PROBABILITY) & (self._neighbour_distance > 2.5)
            required_mask = required_mask | (hair_mask | self.make_union_mask(0.6, 0.72, -0.12)) & (
                self._neighbour_distance > 1.3
            )
        cost = SEAM_COST * blur_image(self.seam_visibility, 1.5) ** 2
        exclude_mask = self.neighbour_mask | self.out_of_bounds_mask
        mask = find_graph_cut_mask(cost, required_mask, exclude_mask)
        # A dark line can hide a seam's colour step, but not the flat edge that it gives to a lock of hair.
        if self._is_whole_head and (severed_mask := self.find_severed_parts(mask)).any():
            return find_graph_cut_mask(cost, required_mask | dilate_mask(severed_mask, 3), exclude_mask)
        return mask

    def find_severed_parts(self, mask: Array) -> Array:
        """Return the boolean mask of the parts of a silhouette that only one frame has, and that `mask` cuts in two."""
        severed_mask = np.zeros_like(mask)
        difference = self.target_view.refined_person_mask - self.donor.body_layer.person_mask
        for mismatch_mask in (difference > 0.5, difference < -0.5):
            thick_mask = cv2.morphologyEx(mismatch_mask.astype(np.uint8), cv2.MORPH_OPEN, _MIN_PART_KERNEL)
            count, labels = cv2.connectedComponents(thick_mask)
            visible_mask = (labels > 0) & (self.difference > MIN_PART_DIFFERENCE)
            areas = [np.bincount(labels[visible_mask & side], minlength=count) for side in (mask, ~mask)]
            severed_mask |= (np.minimum(*areas) >= MIN_PART_AREA_PX)[labels.astype(np.intp)]
        return severed_mask

    @cached_property
    def blend_weight(self) -> Array:
        """`donor_mask` with a feathered edge, and exactly 0 on a neighbour's face."""
        weight = apply_smoothstep(blur_image(self.donor_mask.astype(np.float32), 1.3), 0.05, 0.95)
        return np.asarray(weight * apply_smoothstep(self._neighbour_distance, 1.0, 1.1))

    def write_pixels(self) -> None:
        """Write the composite into the target photo in place, at its full resolution and bit depth."""
        pixels, image_to_view = self.target_view.pixels, np.linalg.inv(self.target_view.view_to_image)
        x, y, w, h = cv2.boundingRect((self.blend_weight > 0).astype(np.uint8))
        corners = transform_points(
            np.array([[x - 1, y - 1], [x + w, y - 1], [x - 1, y + h], [x + w, y + h]]), self.target_view.view_to_image
        )
        bounds = np.clip([corners.min(0), corners.max(0) + 1], 0, pixels.shape[1::-1]).astype(int)
        (left, top), (right, bottom) = bounds.tolist()
        max_value = np.iinfo(pixels.dtype).max
        for row in range(top, bottom, STRIP_HEIGHT_PX):
            strip = pixels[row : min(row + STRIP_HEIGHT_PX, bottom), left:right]
            grid = np.dstack(np.meshgrid(np.arange(left, right), row + np.arange(len(strip)))).astype(np.float32)
            points = cv2.transform(grid, image_to_view[:2])
            old_image, new_image = convert_to_float(strip), self.donor.body_layer.sample_full_resolution(points)
            if self.matte and self.donor.background_layer:
                new_image = self.matte.resample_maps(points).composite_layers(
                    old_image, new_image, self.donor.background_layer.sample_full_resolution(points)
                )
            new_image = blend_images(old_image, new_image, remap_image(self.blend_weight, points))
            strip[:] = np.clip(new_image * max_value + 0.5, 0, max_value)

"""Matting of the donor's head onto the target's background, for frames with parallax between head and background.

Smooth maps are computed once on the view. The outline's alpha is computed from the pixels, at any resolution.
"""

from dataclasses import dataclass, fields, replace

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import LOG_OFFSET, apply_smoothstep, blend_images, blur_image, blur_masked, convert_to_grey
from albumd.vision.geometry import remap_image
from albumd.vision.head_swap.colour_matching import estimate_local_log_gain
from albumd.vision.head_swap.donor import DonorLayer
from albumd.vision.head_swap.inpainting import inpaint_from_patches, inpaint_smooth
from albumd.vision.head_swap.view import OUTLINE_PROBABILITY, HeadView, compute_distance_map, dilate_mask

# Hair that the person mask misses has at least this contrast, and is within this distance of the mask.
STRAY_HAIR_CONTRAST, STRAY_HAIR_RANGE_PX = 0.03, 10


@dataclass(frozen=True)
class Matte:
    """Float maps on a view. Weights are (h, w, 1), from 0 to 1, and colours are (h, w, 3)."""

    disoccluded_weight: Array
    """Where the background comes from the donor, because the original head occluded it."""
    occluded_weight: Array
    """Where the background is occluded in both frames."""
    inpainted_background: Array
    """The inpainted colour for the occluded background."""
    background_error: Array
    """The estimated error of the background, on the 0 to 1 colour scale."""
    donor_background: Array
    """The background colour behind the donor's outline."""
    alpha_projection: Array
    """Its dot product with a pixel's difference from `donor_background` is the pixel's alpha."""
    min_alpha: Array
    max_alpha: Array
    """With `min_alpha`, the bounds on alpha from the person mask."""
    background_match_weight: Array
    """Where the donor's background matches the target's, so that it can be copied with all loose hair."""
    background_delta: Array
    """The offset that replaces the donor's background with the target's in a partly transparent pixel."""

    def compute_alphas(self, body_image: Array) -> tuple[Array, Array]:
        """Return the person alpha and the donor's blend weight, each (h, w, 1), for `body_image` (h, w, 3)."""
        alpha = cv2.transform((body_image - self.donor_background) * self.alpha_projection, np.ones((1, 3)))[..., None]
        alpha = np.clip(alpha, self.min_alpha, self.max_alpha)
        return alpha, np.maximum(apply_smoothstep(alpha, 0.05, 0.6), self.background_match_weight)

    def composite_layers(self, target: Array, body_image: Array, background_image: Array) -> Array:
        """Composite the donor, aligned by body and by background, over `target`. All are float RGB (h, w, 3)."""
        alpha, donor_weight = self.compute_alphas(body_image)
        background = blend_images(target, background_image, self.disoccluded_weight)
        background = blend_images(background, self.inpainted_background, self.occluded_weight)
        return blend_images(background, body_image + (1 - alpha) * self.background_delta, donor_weight)

    def resample_maps(self, points: Array) -> Matte:
        """Return the maps sampled at the view coordinates `points` (h, w, 2)."""
        return replace(self, **{field.name: remap_image(getattr(self, field.name), points) for field in fields(self)})


def _add_stray_hair(image: Array, person_mask: Array) -> Array:
    """Return the boolean outline of `person_mask` (h, w), plus detail beside it where the background is plain."""
    distance = compute_distance_map(person_mask > OUTLINE_PROBABILITY)
    luma = convert_to_grey(image)
    # Exclude the person from the blur, so that the outline itself is not detail.
    detail_mask = np.abs(luma - blur_masked(luma, (distance > 1).astype(np.float32), 2)) > STRAY_HAIR_CONTRAST
    plain_mask = ~dilate_mask(detail_mask & (distance > STRAY_HAIR_RANGE_PX), 1.5 * STRAY_HAIR_RANGE_PX)
    return np.asarray((distance == 0) | (detail_mask & plain_mask))


def estimate_matte(target: HeadView, body_layer: DonorLayer, background_layer: DonorLayer) -> Matte:
    """Estimate the matte that separates the person in `body_layer` from the donor's background."""
    # The person mask misses stray hairs, so take each background pixel from the frame whose person is further away.
    target_distance = compute_distance_map(_add_stray_hair(target.image, target.refined_person_mask))
    donor_distance = compute_distance_map(
        _add_stray_hair(background_layer.image, background_layer.person_mask) | ~background_layer.valid_mask
    )
    disocclusion = (
        apply_smoothstep(target_distance, 14, 8) * apply_smoothstep(donor_distance - target_distance, -1, 2)
    )[..., None]
    occlusion = apply_smoothstep(np.maximum(target_distance, donor_distance), 3, 1.5)
    known_background = blend_images(target.image, background_layer.image, disocclusion)
    inpainting, error = inpaint_from_patches(known_background, occlusion < 0.01)
    background = blend_images(known_background, inpainting, occlusion[..., None])

    body_distance = compute_distance_map(body_layer.person_mask > OUTLINE_PROBABILITY)
    background_mask = (body_distance > 2.5) & body_layer.valid_mask
    background_plate = inpaint_smooth(body_layer.image, background_mask)
    contrast = inpaint_smooth(body_layer.image, ~dilate_mask(body_layer.person_mask < 0.7, 1.5)) - background_plate
    power = (contrast**2).sum(2, keepdims=True)
    # Where hair and background have similar colours, alpha comes from the person mask alone.
    confidence, outline = power / (power + 0.1**2), apply_smoothstep(body_layer.person_mask, 0.3, 0.7)[..., None]
    min_alpha = blend_images(
        outline, apply_smoothstep(compute_distance_map(body_layer.person_mask < 0.6), 0.5, 2.5)[..., None], confidence
    )
    max_alpha = np.maximum(
        blend_images(outline, apply_smoothstep(body_distance, 3, 1)[..., None], confidence), min_alpha
    )

    sample_weight = background_mask * (1 - occlusion)
    gain = np.exp(estimate_local_log_gain(background, body_layer.image, sample_weight, 5)) - 1
    residual = blur_image(np.abs(body_layer.image + (body_layer.image + LOG_OFFSET) * gain - background).max(2), 0.7)
    residual = blur_masked(residual**4, sample_weight * (body_distance < 12), 5) ** 0.25
    match_mask = (apply_smoothstep(residual, 0.05, 0.03) * apply_smoothstep(body_distance, 11, 6))[..., None]
    delta = inpaint_smooth(background, background_mask) - background_plate
    delta = blend_images(delta, (background_plate + LOG_OFFSET) * gain, match_mask)
    mismatch = np.abs(blur_image(target.image - background_layer.image, 0.7)).mean(2, keepdims=True)
    blend_error = 2 * disocclusion * (1 - disocclusion) * mismatch
    error = blend_images(blend_error, error[..., None], occlusion[..., None])
    projection = contrast / (power + 1e-4)
    background_maps = disocclusion, occlusion[..., None], inpainting, error, background_plate
    return Matte(*background_maps, projection, min_alpha, max_alpha, match_mask, delta)

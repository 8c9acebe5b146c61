"""Alignment, warping and colour matching of the donor frame around one head.

`pixels` is the donor frame, RGB (h, w, 3), uint8 or uint16, and `head` is in its coordinates.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.filters import apply_smoothstep, blend_images, blur_image, convert_to_float, convert_to_grey
from albumd.vision.geometry import remap_image
from albumd.vision.head_swap.alignment import (
    align_by_background,
    align_by_body,
    align_by_face,
    align_by_scene,
    estimate_smooth_flow,
    warp_by_flow,
)
from albumd.vision.head_swap.colour_matching import (
    ToneCurve,
    estimate_local_log_gain,
    estimate_skin_log_gain,
    fit_tone_curve,
)
from albumd.vision.head_swap.view import (
    CANONICAL_HEAD,
    CHEST_MASK,
    CONTEXT_MASK,
    FACE_SIZE_PX,
    PIXEL_GRID,
    SKIN_MASK,
    VIEW_SIDE_PX,
    Head,
    HeadView,
    compute_distance_map,
    dilate_mask,
)

# The (x, y) offset of a head from its shoulders that is accepted so that head and background can share one layer.
MAX_HEAD_OFFSET_FACE_SIZES = (0.12, 0.07)
# The maximum displacement when clothes are warped to match the target.
MAX_WARP_FACE_SIZES = 0.22
# Person probabilities that are certainly background, probably person and certainly person.
BACKGROUND_PROBABILITY, PERSON_PROBABILITY, INTERIOR_PROBABILITY = 0.1, 0.5, 0.8


@dataclass(frozen=True, eq=False)
class DonorLayer:
    """The donor frame, warped and colour-matched to the target view."""

    view: HeadView
    tone_curve: ToneCurve
    flow: Array
    """Float32 (h, w, 2), in view pixels. See `alignment.warp_by_flow`."""
    log_gain: Array = field(default_factory=lambda: np.zeros((VIEW_SIDE_PX, VIEW_SIDE_PX, 3), np.float32))
    """A local correction (h, w, 3) that is added to the log levels."""

    @cached_property
    def image(self) -> Array:
        """The warped and colour-matched view, float RGB (h, w, 3)."""
        return self.tone_curve(warp_by_flow(self.view.image, self.flow), self.log_gain)

    @cached_property
    def person_mask(self) -> Array:
        """The warped person probability, float32 (h, w)."""
        return warp_by_flow(self.view.refined_person_mask, self.flow)

    @cached_property
    def valid_mask(self) -> Array:
        """A boolean mask (h, w) of the pixels that are inside the donor frame."""
        return warp_by_flow(self.view.valid_mask, self.flow) > 0.99

    def sample_full_resolution(self, points: Array) -> Array:
        """Sample the full-resolution donor at the view coordinates `points` (h, w, 2), as float RGB (h, w, 3)."""
        image_points = cv2.transform(points + remap_image(self.flow, points), self.view.view_to_image[:2])
        image = convert_to_float(remap_image(self.view.pixels, image_points, cv2.INTER_LANCZOS4))
        return self.tone_curve(image, remap_image(self.log_gain, points))


@dataclass(frozen=True)
class AlignedDonor:
    """The donor's head position and layers in the target view."""

    head: Head
    """The donor head, in view coordinates."""
    body_layer: DonorLayer
    background_layer: DonorLayer | None
    """The donor or a third frame, aligned by its background, or None if `body_layer` also matches the background."""


def _fit_initial_tone_curve(target: HeadView, donor: HeadView) -> ToneCurve:
    """Fit an approximate tone curve from two views that are each centred on their own head."""

    def sample_regions(view: HeadView) -> list[Array]:
        """Return the chest, skin and background colours of `view`."""
        masks = CHEST_MASK & (view.person_mask > INTERIOR_PROBABILITY), SKIN_MASK, CONTEXT_MASK & view.background_mask
        return [view.image[mask & view.valid_mask] for mask in masks]

    return fit_tone_curve(list(zip(sample_regions(target), sample_regions(donor), strict=True)))


def align_donor_face(target: HeadView, pixels: Pixels, head: Head, tone_curve: ToneCurve) -> AlignedDonor:
    """Align only the donor's face with `target`, for compositing inside the target's own hair."""
    view = align_by_face(target, HeadView(pixels, head.view_to_image), tone_curve)
    distance = CANONICAL_HEAD.compute_ellipse_distance(0.5, 0.58)
    rim_weight = (
        apply_smoothstep(distance, 0.7, 1.0) * apply_smoothstep(distance, 1.7, 1.3) * target.refined_person_mask
    )
    flow = estimate_smooth_flow(convert_to_grey(target.image), convert_to_grey(tone_curve(view.image)), rim_weight, 8)
    layer = DonorLayer(view, tone_curve, flow * apply_smoothstep(distance, 0.5, 1.5)[..., None])
    person_gain = estimate_local_log_gain(target.image, layer.image, rim_weight, 8)
    background_gain = estimate_local_log_gain(
        target.image, layer.image, np.maximum(target.refined_person_mask, layer.person_mask) < BACKGROUND_PROBABILITY, 8
    )
    log_gain = blend_images(background_gain, person_gain, layer.person_mask[..., None])
    return AlignedDonor(view.project_head(head), replace(layer, log_gain=log_gain), None)


def iter_scene_alignments(
    target: HeadView, pixels: Pixels, head: Head, frame_transform: Array, tone_curve: ToneCurve
) -> Iterator[AlignedDonor]:
    """Align by the surroundings, preserving the head's position in them. This suits crowds, which occlude chests.

    Yields a warped layer, and then a rigid one, which cannot bend a line. `frame_transform` (3, 3) maps target pixels
    to donor pixels.
    """
    view = align_by_scene(target, HeadView(pixels, frame_transform @ target.view_to_image), tone_curve)
    new_head, valid_mask = view.project_head(head), target.valid_mask & view.valid_mask
    weight = _make_context_weight(new_head) * valid_mask
    flow = estimate_smooth_flow(convert_to_grey(target.image), convert_to_grey(tone_curve(view.image)), weight, 12)
    flow = _limit_flow(flow, MAX_WARP_FACE_SIZES / 2) * _make_flow_weight(new_head)
    for layer in (DonorLayer(view, tone_curve, flow), DonorLayer(view, tone_curve, np.zeros_like(flow))):
        yield AlignedDonor(new_head, _match_illumination(target, layer, new_head, valid_mask), None)


def iter_head_alignments(target: HeadView, pixels: Pixels, head: Head) -> Iterator[AlignedDonor]:
    """Yield a single layer if the head has barely moved against its background, and then always two layers.

    `head` has the target head's size and angle in the donor frame.
    """
    head_view = HeadView(pixels, head.view_to_image)
    tone_curve = _fit_initial_tone_curve(target, head_view)
    body_view = align_by_body(target, head_view, tone_curve)
    background_view = align_by_background(target, body_view, tone_curve)

    person_mask = np.minimum(target.person_mask, body_view.person_mask) > INTERIOR_PROBABILITY
    clothes_mask = CHEST_MASK & person_mask & target.valid_mask & body_view.valid_mask
    background_mask = target.background_mask & background_view.background_mask
    pairs = (body_view, clothes_mask), (head_view, SKIN_MASK), (background_view, background_mask & CONTEXT_MASK)
    tone_curve = fit_tone_curve([(target.image[mask], view.image[mask]) for view, mask in pairs])

    background_layer = _build_background_layer(target, background_view, tone_curve)
    new_head, background_head = body_view.project_head(head), background_view.project_head(head)
    offset = np.subtract(new_head[:2], background_head[:2]) / FACE_SIZE_PX
    if math.hypot(*offset / MAX_HEAD_OFFSET_FACE_SIZES) < 1:
        yield _build_single_layer(target, background_view, background_head, tone_curve, background_layer.flow)
    body_layer = DonorLayer(body_view, tone_curve, _estimate_body_flow(target, body_view, new_head, tone_curve))
    match_mask = np.minimum(target.refined_person_mask, body_layer.person_mask) > INTERIOR_PROBABILITY
    yield AlignedDonor(new_head, _match_illumination(target, body_layer, new_head, match_mask), background_layer)


def align_background_frame(target: HeadView, pixels: Pixels, frame_transform: Array) -> DonorLayer:
    """Align any frame of the burst by its background. `frame_transform` (3, 3) maps target pixels to `pixels`."""
    view = HeadView(pixels, frame_transform @ target.view_to_image)
    target_colours, colours = (frame.image[CONTEXT_MASK & frame.background_mask] for frame in (target, view))
    tone_curve = fit_tone_curve([(target_colours, colours)])
    return _build_background_layer(target, align_by_background(target, view, tone_curve), tone_curve)


def _build_background_layer(target: HeadView, view: HeadView, tone_curve: ToneCurve) -> DonorLayer:
    """Warp and relight `view`, which is aligned by its background, to match the background of `target`."""
    background_mask, target_luma = target.background_mask & view.background_mask, convert_to_grey(target.image)
    source_luma = np.where(background_mask, convert_to_grey(tone_curve(view.image)), target_luma)
    flow = estimate_smooth_flow(target_luma, source_luma, ~dilate_mask(~background_mask, 3), 12)
    layer = DonorLayer(view, tone_curve, flow)
    return replace(layer, log_gain=estimate_local_log_gain(target.image, layer.image, background_mask, 7))


def _build_single_layer(
    target: HeadView, view: HeadView, new_head: Head, tone_curve: ToneCurve, background_flow: Array
) -> AlignedDonor:
    body_mask = (target.person_mask > PERSON_PROBABILITY) & (PIXEL_GRID[..., 1] > new_head.y + 0.7 * FACE_SIZE_PX)
    body_weight = apply_smoothstep(compute_distance_map(body_mask), 16, 0)[..., None]
    body_flow = _estimate_body_flow(target, view, new_head, tone_curve)
    flow = blend_images(background_flow * _make_flow_weight(new_head), body_flow, body_weight)
    layer = DonorLayer(view, tone_curve, flow)
    match_mask = (np.minimum(target.refined_person_mask, layer.person_mask) > INTERIOR_PROBABILITY) | (
        np.maximum(target.refined_person_mask, layer.person_mask) < BACKGROUND_PROBABILITY
    )
    return AlignedDonor(new_head, _match_illumination(target, layer, new_head, match_mask), None)


def _estimate_body_flow(target: HeadView, view: HeadView, new_head: Head, tone_curve: ToneCurve) -> Array:
    """Estimate the flow that warps the donor's clothes and shoulders to `target` without deforming the head."""
    # Put both bodies on the same flat background, so that the real background does not affect the flow.
    background_level = 0.15 if np.median(convert_to_grey(target.image)[CHEST_MASK]) > 0.3 else 0.85
    target_luma, source_luma = (
        np.sqrt(np.maximum(convert_to_grey(image), 0)) * mask + background_level * (1 - mask)
        for image, mask in ((target.image, target.person_mask), (tone_curve(view.image), view.person_mask))
    )
    # Exclude hair, which differs in every frame.
    face_y = min(new_head.y, CANONICAL_HEAD.y)
    torso_weight = apply_smoothstep(PIXEL_GRID[..., 1], face_y + 0.45 * FACE_SIZE_PX, face_y + 0.8 * FACE_SIZE_PX)
    body_mask = dilate_mask(target.person_mask > PERSON_PROBABILITY, 3) & target.valid_mask & view.valid_mask
    flow = estimate_smooth_flow(target_luma, source_luma, torso_weight * _make_context_weight(new_head) * body_mask, 7)
    return np.asarray(_limit_flow(flow, MAX_WARP_FACE_SIZES) * _make_flow_weight(new_head))


def _limit_flow(flow: Array, max_face_sizes: float) -> Array:
    length = np.linalg.norm(flow, axis=2, keepdims=True) / (max_face_sizes * FACE_SIZE_PX)
    return np.asarray(flow / (1 + length**4) ** 0.25)


def _match_illumination(target: HeadView, layer: DonorLayer, new_head: Head, match_mask: Array) -> DonorLayer:
    """Correct the residual illumination of `layer`: locally near the seam, and uniformly on the face."""
    local_gain = estimate_local_log_gain(target.image, layer.image, match_mask * _make_context_weight(new_head), 8)
    face_weight = apply_smoothstep(new_head.compute_ellipse_distance(0.6, 0.7, 0.1), 1.4, 0.8) * layer.person_mask
    skin_gain = estimate_skin_log_gain(
        target.image[SKIN_MASK], layer.image[new_head.compute_ellipse_distance(0.28, 0.36) < 1]
    )
    return replace(layer, log_gain=blend_images(local_gain, skin_gain, blur_image(face_weight, 1.5)[..., None]))


def _make_flow_weight(head: Head) -> Array:
    """Return a weight (h, w, 1) that rises from 0 on `head` to 1 away from it."""
    return apply_smoothstep(head.compute_ellipse_distance(0.65, 0.7, -0.1), 0.9, 2.0)[..., None]


def _make_context_weight(new_head: Head) -> Array:
    """Return a weight (h, w) that is 0 on the original head and on `new_head`, and 1 away from both."""
    distances = (head.compute_ellipse_distance(0.7, 0.85, -0.1) for head in (CANONICAL_HEAD, new_head))
    return apply_smoothstep(np.minimum(*distances), 1.0, 1.3)

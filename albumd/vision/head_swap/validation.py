"""Artefact metrics for a head composite, checked before any pixel changes. A refusal is preferred to an artefact."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import apply_smoothstep, blur_image, convert_to_grey, convert_to_log
from albumd.vision.head_swap.compositing import HeadComposite
from albumd.vision.head_swap.errors import HeadSwapRefusedError
from albumd.vision.head_swap.lines import measure_line_bend, measure_line_break
from albumd.vision.head_swap.view import CANONICAL_HEAD, CONTEXT_MASK, FACE_SIZE_PX, PIXEL_GRID, dilate_mask

# Values of `HeadComposite.difference` for matching pixels and for changed pixels.
MAX_MATCH_DIFFERENCE, MIN_CHANGE_DIFFERENCE = 0.04, 0.1


def validate_composite(composite: HeadComposite) -> float:
    """Return the highest ratio of a metric to its limit, from 0 to 1, or raise `HeadSwapRefusedError` above 1."""
    max_ratio = 0.0
    for check in ARTEFACT_CHECKS:
        ratio = check.metric(composite) / check.max_value
        if not ratio <= 1:
            raise HeadSwapRefusedError(check.reason)
        max_ratio = max(max_ratio, ratio)
    return max_ratio


def _measure_neighbour_overlap(composite: HeadComposite) -> float:
    return float((composite.face_mask & composite.neighbour_mask).sum() / composite.face_mask.sum())


def _measure_truncation(composite: HeadComposite) -> float:
    return float((dilate_mask(composite.face_mask, 4) & composite.out_of_bounds_mask).sum() / composite.face_mask.sum())


def _measure_displacement(composite: HeadComposite) -> float:
    return float(
        np.hypot(composite.donor.head.x - CANONICAL_HEAD.x, composite.donor.head.y - CANONICAL_HEAD.y) / FACE_SIZE_PX
    )


def _measure_body_distortion(composite: HeadComposite) -> float:
    row_gradient, column_gradient = np.gradient(composite.donor.body_layer.flow, axis=(0, 1))
    stretch = np.sqrt((row_gradient**2).sum(2) + (column_gradient**2).sum(2))
    body_stretch = stretch[composite.donor_mask & (composite.people_mask | composite.face_mask)]
    return float(np.percentile(body_stretch, 95)) if body_stretch.size else 0.0


def _measure_background_distortion(composite: HeadComposite) -> float:
    """Return the largest rotation of a background edge by the flow. A warp is visible only where it rotates edges."""
    if composite.matte:
        return 0.0
    layer = composite.donor.body_layer
    dy, dx = np.gradient(blur_image(convert_to_grey(layer.image), 0.8))
    magnitude = np.hypot(dx, dy) + 1e-6
    flow_dy, flow_dx = np.gradient(layer.flow, axis=(0, 1))
    tangent_flow = flow_dy * dx[..., None] - flow_dx * dy[..., None]
    rotation = np.abs(tangent_flow[..., 0] * dx + tangent_flow[..., 1] * dy) / magnitude**2
    background_mask = ~dilate_mask(layer.person_mask > 0.2, 4)
    distortion = rotation * apply_smoothstep(magnitude, 0.01, 0.04) * composite.blend_weight * background_mask
    return float(blur_image(distortion, 3).max())


def _compute_seam_maximum(composite: HeadComposite, values: Array, sigma: float) -> float:
    seam = (dilate_mask(composite.donor_mask, 1.5) & dilate_mask(~composite.donor_mask, 1.5)).astype(np.float32)
    return float((blur_image(values * seam, sigma) / np.maximum(blur_image(seam, sigma), 0.7 / sigma)).max())


def _measure_limb_cut(composite: HeadComposite, sigma: float = 4) -> float:
    """Measure where the seam crosses a body that is in only one frame, even at low contrast with the background."""
    mismatch = np.abs(composite.target_view.refined_person_mask - composite.donor.body_layer.person_mask)
    return _compute_seam_maximum(composite, mismatch * apply_smoothstep(composite.difference, 0.015, 0.05), sigma)


def _measure_outline_step(composite: HeadComposite) -> float:
    """Measure the step in the outline of a neck or shoulder that the seam crosses at different positions."""
    return _measure_limb_cut(composite, sigma=1.5)


def _measure_limb_loss(composite: HeadComposite) -> float:
    """Return the area, in squared face sizes, of limbs beside the head that are in only one frame, of any colour."""
    height_mask = PIXEL_GRID[..., 1] < CANONICAL_HEAD.y + 0.3 * FACE_SIZE_PX
    region_mask = ~composite.make_union_mask(0.9, 1.05, -0.2) & height_mask & composite.target_view.valid_mask
    mismatch = np.abs(composite.target_view.refined_person_mask - composite.donor.body_layer.person_mask)
    return float((region_mask & composite.donor_mask & (mismatch > 0.7)).sum() / FACE_SIZE_PX**2)


def _measure_severed_area(composite: HeadComposite) -> float:
    """Return the area, in squared face sizes, of hair or limbs that are in only one frame and end at the seam."""
    mask = composite.donor_mask
    return float((composite.find_severed_parts(mask) & ~mask & dilate_mask(mask, 6)).sum() / FACE_SIZE_PX**2)


def _measure_saturation_change(composite: HeadComposite) -> float:
    """Return the absolute log ratio of the variety of colour in the two frames. It is high if one is monochrome."""
    mask = composite.target_view.valid_mask & composite.donor.body_layer.valid_mask & CONTEXT_MASK
    if not mask.any():
        return 0.0
    old_spread, new_spread = (
        np.linalg.norm(np.diff(convert_to_log(view.image[mask]), axis=1).std(axis=0)) + 0.02
        for view in (composite.target_view, composite.donor.body_layer.view)
    )
    return float(abs(np.log(new_spread / old_spread)))


def _measure_seam_visibility(composite: HeadComposite) -> float:
    return _compute_seam_maximum(composite, composite.seam_visibility, 2)


def _measure_bystander_change(composite: HeadComposite) -> float:
    """Return the changed area, in squared face sizes, of adjacent people, whose faces may be undetected."""
    region_mask = ~composite.make_union_mask(1.0, 1.5, 0.1) & (
        PIXEL_GRID[..., 1] < CANONICAL_HEAD.y + 0.9 * FACE_SIZE_PX
    )
    changed_mask = (composite.target_view.refined_person_mask > 0.5) & (composite.difference > MIN_CHANGE_DIFFERENCE)
    return float((region_mask & composite.donor_mask & changed_mask).sum() / FACE_SIZE_PX**2)


def _measure_halo(composite: HeadComposite) -> float:
    """Measure the error of inpainted or inconsistent background, plus the fringe of the donor's background."""
    if not composite.matte:
        return 0.0
    alpha, donor_weight = composite.matte.compute_alphas(composite.donor.body_layer.image)
    fringe = 4 * alpha * (1 - alpha) * np.ptp(composite.matte.background_delta, axis=2, keepdims=True)
    error = (1 - donor_weight) * composite.matte.background_error + 0.6 * fringe
    return float(blur_image(error[..., 0] * composite.blend_weight * composite.target_view.valid_mask, 2.5).max())


def _measure_uncertain_foreground(composite: HeadComposite) -> float:
    """Measure visible matted content that the person mask doubts, such as background with the colour of the hair."""
    if not composite.matte:
        return 0.0
    layer = composite.donor.body_layer
    alpha, _ = composite.matte.compute_alphas(layer.image)
    doubt = apply_smoothstep(layer.person_mask, 0.9, 0.6) * (composite.target_view.refined_person_mask < 0.5)
    return float(blur_image(alpha[..., 0] * doubt * composite.difference * composite.blend_weight, 2.5).max())


def _measure_sharpness_loss(composite: HeadComposite) -> float:
    """Return the log ratio of the target's fine detail to the donor's, in regions where both match."""
    valid_mask = composite.target_view.valid_mask & composite.donor.body_layer.valid_mask
    match_mask = (blur_image(composite.difference, 2) < MAX_MATCH_DIFFERENCE) & CONTEXT_MASK & valid_mask

    def measure_sharpness(image: Array) -> float:
        """Return the log amplitude ratio of fine to coarse detail in `image`."""
        luma = convert_to_grey(image)
        fine, coarse = (blur_image(luma, sigma) - blur_image(luma, 2 * sigma + 1) for sigma in (0, 1))
        return float(np.log(((fine[match_mask] ** 2).sum() + 0.01) / ((coarse[match_mask] ** 2).sum() + 0.01)) / 2)

    unwarped_image = composite.donor.body_layer.tone_curve(composite.donor.body_layer.view.image)
    return measure_sharpness(composite.target_view.image) - measure_sharpness(unwarped_image)


class ArtefactCheck(NamedTuple):
    """An artefact metric, its limit, and the refusal reason when the limit is exceeded."""

    metric: Callable[[HeadComposite], float]
    max_value: float
    reason: str


POSE_MISMATCH_REASON = "the body is held too differently in the other frame"
SEAM_REASON, SEAM_CROSSING_REASON = "the join would show", "an arm or the hair would be cut through"
DISTORTION_REASON, HALO_REASON = "the background would be bent", "the background has moved, and a halo would show"
BACKGROUND_REASONS = (DISTORTION_REASON, HALO_REASON)
"""The refusals that another frame's background may avoid."""
# Ordered by computational cost, lowest first, except that `BACKGROUND_REASONS` come last.
ARTEFACT_CHECKS = (
    ArtefactCheck(_measure_neighbour_overlap, 0.02, "a neighbour's face is in the way"),
    ArtefactCheck(_measure_displacement, 0.9, POSE_MISMATCH_REASON),
    ArtefactCheck(_measure_truncation, 0.005, "the head is cut off by the edge of the other frame"),
    ArtefactCheck(_measure_limb_cut, 0.6, SEAM_CROSSING_REASON),
    ArtefactCheck(_measure_limb_loss, 0.08, SEAM_CROSSING_REASON),
    ArtefactCheck(_measure_severed_area, 0.02, SEAM_CROSSING_REASON),
    ArtefactCheck(_measure_body_distortion, 0.35, POSE_MISMATCH_REASON),
    ArtefactCheck(_measure_seam_visibility, 0.06, SEAM_REASON),
    ArtefactCheck(_measure_outline_step, 0.44, SEAM_REASON),
    ArtefactCheck(_measure_bystander_change, 0.08, "someone beside them would change too"),
    ArtefactCheck(_measure_sharpness_loss, 0.4, "the other frame is too blurred"),
    ArtefactCheck(_measure_saturation_change, 0.7, "the colours differ too much in the other frame"),
    ArtefactCheck(_measure_uncertain_foreground, 0.1, "the hair cannot be told from the background"),
    ArtefactCheck(_measure_background_distortion, 0.08, DISTORTION_REASON),
    ArtefactCheck(_measure_halo, 0.042, HALO_REASON),
    ArtefactCheck(measure_line_bend, 0.025, DISTORTION_REASON),
    ArtefactCheck(measure_line_break, 0.6, DISTORTION_REASON),
)

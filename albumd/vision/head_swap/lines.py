"""Metrics for straight background lines, such as window frames, on which a small warp or step is visible."""

from collections.abc import Iterator

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.filters import apply_smoothstep, convert_to_grey
from albumd.vision.geometry import remap_image
from albumd.vision.head_swap.compositing import HeadComposite
from albumd.vision.head_swap.view import OUTLINE_PROBABILITY, dilate_mask

# In view pixels. Foliage and hair rarely have longer segments. Metrics are averaged over a window along the segment.
MIN_LENGTH_PX, WINDOW_PX = 16, 8
# A person's own outline is not a background line.
OUTLINE_MARGIN_PX = 4
# A line's profile is sampled at these distances from it.
_PROFILE_OFFSETS_PX = np.linspace(-2.5, 2.5, 11, dtype=np.float32)
# The standard deviations of a profile at which a line begins to be visible, and is fully visible.
CONTRAST_RANGE = (0.01, 0.03)


def measure_line_bend(composite: HeadComposite) -> float:
    """Return the largest angle, in radians, by which the warp turns a part of a line that the composite shows."""
    layer = composite.donor.background_layer or composite.donor.body_layer
    people_mask = np.maximum(composite.donor.body_layer.person_mask, layer.person_mask) > OUTLINE_PROBABILITY
    weight = composite.blend_weight * (~dilate_mask(people_mask, OUTLINE_MARGIN_PX) & composite.target_view.valid_mask)
    if composite.matte:
        weight = weight * composite.matte.disoccluded_weight[..., 0]
    luma, max_bend = convert_to_grey(layer.tone_curve(layer.view.image)), 0.0
    for points, normal in _iter_segments(luma):
        flow = remap_image(layer.flow, points)
        contrast = apply_smoothstep(_sample_profiles(luma, points, normal).std(axis=0), *CONTRAST_RANGE)
        visibility = remap_image(weight.astype(np.float32), points - flow).ravel() * contrast
        max_bend = max(max_bend, _compute_window_maximum(np.abs(np.gradient(flow[0] @ normal)) * visibility))
    return max_bend


def measure_line_break(composite: HeadComposite) -> float:
    """Return the largest relative change of the profile of a line that the original and the composite both show."""
    weight = (~dilate_mask(composite.people_mask, OUTLINE_MARGIN_PX) & composite.target_view.valid_mask).astype(
        np.float32
    )
    old_luma, new_luma = convert_to_grey(composite.target_view.image), convert_to_grey(composite.image)
    max_change = 0.0
    for points, normal in _iter_segments(old_luma):
        old_profiles, new_profiles = (_sample_profiles(luma, points, normal) for luma in (old_luma, new_luma))
        change = (new_profiles - old_profiles).std(axis=0) / (old_profiles.std(axis=0) + CONTRAST_RANGE[1])
        max_change = max(max_change, _compute_window_maximum(change * remap_image(weight, points).ravel()))
    return max_change


def _iter_segments(luma: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the points (1, n, 2), one pixel apart, and the unit normal (2,) of each long segment of `luma` (h, w)."""
    segments, *_ = cv2.createLineSegmentDetector().detect(cv2.convertScaleAbs(luma, alpha=255))
    for start, end in np.reshape([] if segments is None else segments, (-1, 2, 2)):
        if (length := np.linalg.norm(end - start)) >= MIN_LENGTH_PX:
            dx, dy = (end - start) / length
            yield np.linspace(start, end, round(length) + 1, dtype=np.float32)[None], np.array([-dy, dx], np.float32)


def _sample_profiles(luma: Array, points: Array, normal: Array) -> Array:
    """Return the levels (offsets, n) of `luma` along `normal` at each of `points` (1, n, 2)."""
    return remap_image(luma, points + _PROFILE_OFFSETS_PX[:, None, None] * normal).reshape(-1, points.shape[1])


def _compute_window_maximum(values: Array) -> float:
    return float(np.convolve(values, np.full(WINDOW_PX, 1 / WINDOW_PX), "valid").max())

"""Alignment of two burst frames, first globally and then for each layer of a head view.

In a handheld burst, a body and its background move differently, so each is aligned separately.
"""

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import Pyramid
from albumd.vision.filters import blur_image, blur_masked, convert_to_float, convert_to_grey, convert_to_log
from albumd.vision.geometry import make_translation_matrix, remap_image
from albumd.vision.head_swap.colour_matching import ToneCurve
from albumd.vision.head_swap.view import (
    CANONICAL_HEAD,
    CHEST_MASK,
    CONTEXT_MASK,
    FACE_CENTRE_PX,
    FACE_SIZE_PX,
    PIXEL_GRID,
    HeadView,
    halve_as_float,
)

FEATURE_IMAGE_SIDE_PX, FEATURE_COUNT = 720, 1200
# Fewer inliers can occur by chance.
MIN_INLIER_COUNT = 15
# The search range for a layer's translation.
MAX_SHIFT_FACE_SIZES = 1.2
# Penalty on a layer's rotation and scale, which the global alignment has already determined.
REGULARISATION_WEIGHT = 1e-4
# The overlap required of a translation, and the number of samples required for a refinement.
MIN_OVERLAP_FRACTION, MIN_SAMPLE_COUNT = 0.4, 50


def align_frames(pixels: Pixels, other_pixels: Pixels) -> Array | None:
    """Estimate the similarity transform (3, 3) from `pixels` to `other_pixels`, or return None for different scenes.

    Both are RGB (h, w, 3), uint8 or uint16.
    """
    (points, descriptors), (other_points, other_descriptors) = _detect_features(pixels), _detect_features(other_pixels)
    if min(len(points), len(other_points)) < MIN_INLIER_COUNT:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(descriptors, other_descriptors)
    if len(matches) < MIN_INLIER_COUNT:
        return None
    source, target = points[[m.queryIdx for m in matches]], other_points[[m.trainIdx for m in matches]]
    matrix, inliers = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=max(other_pixels.shape) / 150)
    return np.vstack([matrix, [0, 0, 1]]) if matrix is not None and inliers.sum() >= MIN_INLIER_COUNT else None


def _detect_features(pixels: Pixels) -> tuple[Array, Array]:
    downscale_factor = max(pixels.shape) / FEATURE_IMAGE_SIDE_PX
    size = max(round(pixels.shape[1] / downscale_factor), 1), max(round(pixels.shape[0] / downscale_factor), 1)
    luma = convert_to_grey(convert_to_float(Pyramid(pixels).resize_image(size)))
    detector = cv2.ORB.create(FEATURE_COUNT, nlevels=4, fastThreshold=8)
    points, descriptors = detector.detectAndCompute(cv2.convertScaleAbs(luma, alpha=128 / (luma.mean() + 0.01)), None)
    return (np.array([point.pt for point in points], np.float32) + 0.5) * downscale_factor - 0.5, descriptors


def align_by_body(target_view: HeadView, donor: HeadView, tone_curve: ToneCurve) -> HeadView:
    """Return the `donor` view, transformed so that its chest and shoulders match `target_view`."""

    def extract_body(person_mask: Array, image: Array) -> Array:
        """Stack the masked log levels of `image` with `person_mask`."""
        return np.dstack([convert_to_log(image) * 0.6 * person_mask[..., None], person_mask * 0.5])

    target, weight = extract_body(target_view.person_mask, target_view.image), CHEST_MASK & target_view.valid_mask
    source = extract_body(donor.person_mask, tone_curve(donor.image))
    donor = donor.apply_transform(_search_translation(target, weight, source, donor.valid_mask, 0.02))
    source = extract_body(donor.person_mask, tone_curve(donor.image))
    return donor.apply_transform(_refine_transform(target, weight, source, donor.valid_mask))


def align_by_scene(target_view: HeadView, donor: HeadView, tone_curve: ToneCurve) -> HeadView:
    """Return the globally aligned `donor` view, refined to match the static surroundings in `target_view`."""
    weight = (
        (CANONICAL_HEAD.compute_ellipse_distance(2, 2) < 1)
        & (CANONICAL_HEAD.compute_ellipse_distance(0.8, 0.9) > 1)
        & target_view.valid_mask
    )
    target, source = convert_to_log(target_view.image), convert_to_log(tone_curve(donor.image))
    return donor.apply_transform(_refine_transform(target, weight, source, donor.valid_mask))


def align_by_face(target_view: HeadView, donor: HeadView, tone_curve: ToneCurve) -> HeadView:
    """Return the face-centred `donor` view, refined so that its head matches that in `target_view`."""
    weight = CANONICAL_HEAD.compute_ellipse_distance(0.55, 0.7, -0.1) < 1
    target, source = convert_to_log(target_view.image), convert_to_log(tone_curve(donor.image))
    return donor.apply_transform(_refine_transform(target, weight, source, donor.valid_mask))


def align_by_background(target_view: HeadView, donor: HeadView, tone_curve: ToneCurve) -> HeadView:
    """Return the `donor` view, aligned with the background of `target_view`. A plain background causes no shift."""

    def extract_detail(view: HeadView, image: Array) -> Array:
        """Return the log levels of `image` minus most of the local background mean."""
        return np.asarray(convert_to_log(image) - 0.85 * blur_masked(convert_to_log(image), view.background_mask, 8))

    target, weight = extract_detail(target_view, target_view.image), CONTEXT_MASK & target_view.background_mask
    source = extract_detail(donor, tone_curve(donor.image))
    donor = donor.apply_transform(_search_translation(target, weight, source, donor.background_mask, 0.025))
    source = extract_detail(donor, tone_curve(donor.image))
    return donor.apply_transform(_refine_transform(target, weight, source, donor.background_mask))


def _search_translation(target: Array, weight: Array, source: Array, valid_mask: Array, shift_penalty: float) -> Array:
    """Return the translation (3, 3) that best aligns `source` with `target`, by exhaustive search.

    Both are (h, w, channels) on the view grid. Only pixels with `weight` that map into `valid_mask` count.
    `shift_penalty` is the cost of a shift by one face size.
    """
    target, weight, source, valid_mask = map(halve_as_float, (target, weight, source, valid_mask))
    margin = round(MAX_SHIFT_FACE_SIZES * FACE_SIZE_PX / 2)

    def correlate_images(image: Array, template: Array) -> Array:
        """Cross-correlate the zero-padded `image` with `template`."""
        padded = cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
        return cv2.matchTemplate(padded, template, cv2.TM_CCORR)

    overlap = correlate_images(valid_mask, weight)
    squared_error = correlate_images(valid_mask, weight * (target**2).sum(2)) + correlate_images(
        valid_mask * (source**2).sum(2), weight
    )
    squared_error -= 2 * correlate_images(source * valid_mask[..., None], target * weight[..., None])
    steps = np.arange(-margin, margin + 1) * 2
    cost = (
        np.sqrt(np.maximum(squared_error, 0) / (overlap + 1))
        + shift_penalty * np.hypot(*np.meshgrid(steps, steps)) / FACE_SIZE_PX
    )
    cost[overlap < MIN_OVERLAP_FRACTION * weight.sum()] += 10
    row, column = np.unravel_index(cost.argmin(), cost.shape)
    return make_translation_matrix(*steps[[column, row]])


def _refine_transform(target: Array, weight: Array, source: Array, valid_mask: Array) -> Array:
    """Return the small similarity transform (3, 3) that best aligns `source` with `target`.

    The arguments are as for `_search_translation`. Uses robust Lucas-Kanade, which down-weights independent motion.
    """
    rows, columns = (2 * indices for indices in np.nonzero(weight[::2, ::2]))
    if len(rows) < MIN_SAMPLE_COUNT:
        return np.eye(3)
    x, y = (columns - FACE_CENTRE_PX[0]) / FACE_SIZE_PX, (rows - FACE_CENTRE_PX[1]) / FACE_SIZE_PX
    points = PIXEL_GRID[rows, columns][None]
    penalty = np.diag([REGULARISATION_WEIGHT, REGULARISATION_WEIGHT, 1e-5, 1e-5])
    delta, matrix = np.zeros(4), np.eye(3)
    for sigma in (2.5, 1.0):
        target_image, source_image = blur_image(target, sigma), blur_image(source, sigma)
        dx, dy = (cv2.Sobel(target_image, -1, *order, scale=1 / 8)[rows, columns] for order in ((1, 0), (0, 1)))
        jacobian = np.stack([dx.T * x + dy.T * y, dy.T * x - dx.T * y, dx.T, dy.T])
        jacobian = jacobian.reshape(4, -1)
        for _ in range(5):
            source_points = cv2.transform(points, matrix[:2])
            error = (target_image[rows, columns] - remap_image(source_image, source_points)[0]).T
            confidence = remap_image(valid_mask.astype(np.float32), source_points).ravel()
            confidence = confidence / (1 + (error**2).sum(0) / 0.15**2) / len(rows)
            weighted_jacobian = jacobian * np.tile(confidence, len(error))
            delta += np.linalg.solve(
                weighted_jacobian @ jacobian.T + penalty, weighted_jacobian @ error.ravel() - penalty @ delta
            )
            scale, rotation = delta[:2] / FACE_SIZE_PX
            similarity = np.array([[1 + scale, -rotation, delta[2]], [rotation, 1 + scale, delta[3]], [0, 0, 1]])
            matrix = make_translation_matrix(*FACE_CENTRE_PX) @ similarity @ make_translation_matrix(*-FACE_CENTRE_PX)
    return matrix


def estimate_smooth_flow(target: Array, source: Array, weight: Array, sigma: float) -> Array:
    """Estimate the flow (h, w, 2), in view pixels, from `target` to `source`, both float (h, w) from 0 to 1.

    Flow is measured where there are `weight` and detail, and smoothed by `sigma` pixels to keep straight lines
    straight.
    """
    target_uint8, source_uint8 = (cv2.convertScaleAbs(image, alpha=255) for image in (target, source))
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = estimator.calc(target_uint8, source_uint8, np.zeros_like(PIXEL_GRID))
    detail = blur_image(cv2.magnitude(cv2.Sobel(target, -1, 1, 0), cv2.Sobel(target, -1, 0, 1)), 1.5)
    error = blur_image(np.abs(warp_by_flow(source, flow) - target), 2)
    confidence = (weight * np.minimum(detail / 0.2, 1) / (1 + (error / 0.04) ** 2)).astype(np.float32)
    sums = np.dstack([flow * confidence[..., None], confidence])
    sums = blur_image(sums, sigma) + 0.15 * blur_image(sums, 3 * sigma)
    return blur_image(sums[..., :2] / (sums[..., 2:] + 0.002), sigma / 2)


def warp_by_flow(image: Array, flow: Array) -> Array:
    """Sample `image`, on the view grid, at each pixel plus `flow` (h, w, 2). Returns float32 of the same shape."""
    return remap_image(image.astype(np.float32), PIXEL_GRID + flow).reshape(image.shape)

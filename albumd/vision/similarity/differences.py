"""Detection of content that only one of two aligned images shows."""

from itertools import product

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.similarity.alignment import resize_to_long_side

# Maps RGB to luminance and two chroma channels.
OPPONENT_COLOUR_MATRIX = np.array([[1 / 3, 1 / 3, 1 / 3], [0.7, -0.7, 0], [0.35, 0.35, -0.7]], np.float32)
# The tone curve between the images is interpolated through these percentiles of each channel.
TONE_PERCENTILES, INLIER_PERCENTILE = (1, 10, 30, 50, 70, 90, 99), 80
# Added to the image's standard deviation, in 8-bit levels, so that noise in a flat image is not amplified.
CONTRAST_OFFSET_LEVELS = 20
BLUR_SIGMA_PX, PATCH_SIZE_PX = 0.7, (3, 3)
# If one image has this many times the fine detail of the other, it is blurred by the best fit among these.
MIN_DETAIL_RATIO, DEFOCUS_SIGMAS_PX = 1.25, (0.7, 1.1, 1.6)

_CHANNEL_SUM = np.ones((1, 3), np.float32)


def compute_difference_map(pixels: Pixels, other: Pixels, overlap: Pixels, long_side_px: int, radius_px: int) -> Array:
    """Return how much each patch of one image differs from the most similar nearby patch of the other.

    Args:
        pixels: RGB, uint8.
        other: Aligned to `pixels`. A global change of exposure, white balance or focus is compensated.
        overlap: uint8 mask, 255 where `other` is valid.
        long_side_px: The long side of the result.
        radius_px: The search radius at that size, which absorbs parallax and small movements.

    Returns:
        float32, in units of the image's contrast. It is NaN outside `overlap`.
    """
    is_valid = resize_to_long_side(overlap, long_side_px) == 255
    first, second = (
        cv2.GaussianBlur(resize_to_long_side(image, long_side_px).astype(np.float32), (0, 0), BLUR_SIGMA_PX)
        for image in (pixels, other)
    )
    if not is_valid.any():
        return np.full(is_valid.shape, np.nan, np.float32)
    # A new object would distort the tone curve, so it is fitted again without the pixels that differ most.
    errors = cv2.transform(cv2.absdiff(first, _match_tones(second, first, is_valid)), _CHANNEL_SUM)
    second = _match_tones(second, first, is_valid & (errors <= np.percentile(errors[is_valid], INLIER_PERCENTILE)))
    second[~is_valid] = first[~is_valid]
    first, second = cv2.transform(first, OPPONENT_COLOUR_MATRIX), cv2.transform(second, OPPONENT_COLOUR_MATRIX)
    contrast = first[..., 0][is_valid].std() + CONTRAST_OFFSET_LEVELS
    first, second = _match_sharpness(first, second)
    distances = np.maximum(_search_patches(first, second, radius_px), _search_patches(second, first, radius_px))
    return np.asarray(np.where(is_valid, distances / contrast, np.nan))


def measure_largest_region(mask: Array) -> int:
    """Return the area in pixels of the largest connected region of the boolean `mask`, ignoring 1-pixel lines."""
    opened_mask = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    return int(cv2.connectedComponentsWithStats(opened_mask)[2][1:, cv2.CC_STAT_AREA].max(initial=0))


def _match_tones(image: Array, reference: Array, mask: Array) -> Array:
    """Return `image` with the percentiles of each channel within the boolean `mask` mapped to those of `reference`."""
    sources, targets = (np.percentile(item[mask], TONE_PERCENTILES, axis=0).T for item in (image, reference))
    channels = zip(cv2.split(image), sources, targets, strict=True)
    # The gain at the last percentile continues into the highlights.
    planes = [np.interp(plane, [0, *x, 255], [0, *y, 255 * (y[-1] + 1) / (x[-1] + 1)]) for plane, x, y in channels]
    return np.minimum(np.dstack(planes), 255).astype(np.float32)


def _match_sharpness(first: Array, second: Array) -> tuple[Array, Array]:
    """Return both images in any order, with the sharper one blurred to match the other."""
    detail, other_detail = (cv2.norm(cv2.Laplacian(image, -1), cv2.NORM_L1) for image in (first, second))
    if max(detail, other_detail) < MIN_DETAIL_RATIO * min(detail, other_detail):
        return first, second
    sharp_image, blurred_image = (first, second) if detail > other_detail else (second, first)
    candidates = [sharp_image, *(cv2.GaussianBlur(sharp_image, (0, 0), sigma) for sigma in DEFOCUS_SIGMAS_PX)]
    return min(candidates, key=lambda candidate: cv2.norm(candidate, blurred_image, cv2.NORM_L1)), blurred_image


def _search_patches(image: Array, other: Array, radius_px: int) -> Array:
    """Return the L1 distance from each patch of `image` to the most similar patch of `other` within `radius_px`."""
    height, width = image.shape[:2]
    padded = cv2.copyMakeBorder(other, radius_px, radius_px, radius_px, radius_px, cv2.BORDER_REPLICATE)
    distances: Array = np.full((height, width), np.inf, np.float32)
    for y, x in product(range(2 * radius_px + 1), repeat=2):
        differences = cv2.transform(cv2.absdiff(image, padded[y : y + height, x : x + width]), _CHANNEL_SUM)
        distances = np.minimum(distances, cv2.blur(differences, PATCH_SIZE_PX))
    return distances

"""Alignment of a video frame with its still, which also verifies that both show the same scene."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import Pyramid

# The long sides at which the images are aligned by ECC, and at which their keypoints are matched.
ECC_SIDES_PX, FEATURE_IMAGE_SIDE_PX = (48, 128), 480
# Correlation of the edge maps. A phone's still and its own video reach 0.97, and unrelated images 0.4.
MIN_SCENE_CORRELATION = 0.7
# A face against a plain wall correlates with its mirror image, so below this the mirrored frame is tried too.
EARLY_ACCEPT_CORRELATION = 0.93
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
# The number of keypoints and matches required, and the limit of Lowe's ratio test.
MIN_FEATURE_COUNT, MAX_MATCH_RATIO = 8, 0.75
# The long side of the frame divided by that of the aligned still.
MIN_SIZE_RATIO, MAX_SIZE_RATIO = 0.5, 4


@dataclass(frozen=True, eq=False)
class Alignment:
    """The result of aligning a frame with a still."""

    still_to_frame: Array
    """The affine transform (2, 3) from still pixels to frame pixels."""
    correlation: float
    """The ECC correlation, from -1 to 1."""
    is_mirrored: bool = False
    """Whether the frame must be mirrored first, as when a phone flips only the still of a selfie."""


def align_frame(still: Pixels, frame: Pixels) -> Alignment | None:
    """Align the uint8 `frame` with the uint8 or uint16 `still`, or return None if they show different scenes.

    Both are RGB (h, w, 3). The still may have been cropped, rotated, mirrored or tone-mapped.
    """
    still_pyramid, frame_pyramids = Pyramid(still), (Pyramid(frame), Pyramid(cv2.flip(frame, 1)))
    for estimate_matrix in (_estimate_from_sizes, _estimate_from_keypoints):
        alignments = []
        for is_mirrored, pyramid in enumerate(frame_pyramids):
            if (estimate := estimate_matrix(still_pyramid, pyramid)) is not None and (
                alignment := _refine_alignment(still_pyramid, pyramid, estimate)
            ):
                alignments.append(replace(alignment, is_mirrored=bool(is_mirrored)))
                if alignment.correlation >= EARLY_ACCEPT_CORRELATION:
                    break
        if alignments:
            return max(alignments, key=lambda alignment: alignment.correlation)
    return None


def compute_edge_map(image: Pixels) -> Array:
    """Return the band-pass detail of the uint8 RGB `image`, as float32 (h, w).

    It is normalised by local contrast, to reduce the effect of tone curves and HDR.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 0.9) - cv2.GaussianBlur(grey, (0, 0), 3)
    return np.asarray(detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 5) + 9))


def estimate_ecc_alignment(target: Array, source: Array, estimate: Array) -> Alignment | None:
    """Refine `estimate` (2, 3), which maps `target` points to `source` points, or return None on failure.

    Both images are float32 (h, w).
    """
    try:
        initial, mask = estimate.astype(np.float32), np.ones(source.shape, np.uint8)
        correlation, matrix = cv2.findTransformECC(target, source, initial, cv2.MOTION_AFFINE, _ECC_CRITERIA, mask, 1)
    except cv2.error:  # OpenCV raises this when ECC does not converge.
        return None
    return Alignment(matrix, correlation)


def _estimate_from_sizes(still: Pyramid, frame: Pyramid) -> Array:
    sizes = np.array([still.pixels.shape[1::-1], frame.pixels.shape[1::-1]])
    scale = sizes[1].max() / sizes[0].max()
    return np.column_stack([scale * np.eye(2), (sizes[1] - 1 - scale * (sizes[0] - 1)) / 2])


def _estimate_from_keypoints(still: Pyramid, frame: Pyramid) -> Array | None:
    detector = cv2.SIFT.create(500, contrastThreshold=0.02)
    points, descriptors = [], []
    for pyramid in (still, frame):
        downscaled, scale_matrix = _downscale_image(pyramid, FEATURE_IMAGE_SIDE_PX)
        keypoints, image_descriptors = detector.detectAndCompute(downscaled, None)
        if len(keypoints) < MIN_FEATURE_COUNT:
            return None
        points.append(
            cv2.transform(np.array([[keypoint.pt for keypoint in keypoints]]), np.linalg.inv(scale_matrix)[:2])[0]
        )
        descriptors.append(image_descriptors)
    pairs = cv2.BFMatcher().knnMatch(descriptors[0], descriptors[1], 2)
    matches = [
        (best.queryIdx, best.trainIdx) for best, second in pairs if best.distance < MAX_MATCH_RATIO * second.distance
    ]
    if len(matches) < MIN_FEATURE_COUNT:
        return None
    still_indices, frame_indices = np.transpose(matches)
    tolerance_px = 3 * max(frame.pixels.shape) / FEATURE_IMAGE_SIDE_PX
    matrix: Array | None = cv2.estimateAffinePartial2D(
        points[0][still_indices], points[1][frame_indices], None, cv2.RANSAC, tolerance_px
    )[0]
    return matrix


def _refine_alignment(still: Pyramid, frame: Pyramid, estimate: Array) -> Alignment | None:
    scale = np.sqrt(abs(np.linalg.det(estimate[:, :2])))
    # A transform that shrinks either image to a few pixels would correlate with anything.
    size_ratio = max(frame.pixels.shape) / max(scale * max(still.pixels.shape), 1e-6)
    if not MIN_SIZE_RATIO < size_ratio < MAX_SIZE_RATIO:
        return None
    matrix, correlation = np.vstack([estimate, [0, 0, 1]]), 0.0
    for side in ECC_SIDES_PX:
        target, still_matrix = _downscale_image(still, side)
        source, frame_matrix = _downscale_image(frame, side * size_ratio)
        estimate = (frame_matrix @ matrix @ np.linalg.inv(still_matrix))[:2]
        alignment = estimate_ecc_alignment(compute_edge_map(target), compute_edge_map(source), estimate)
        if alignment is None:
            return None
        matrix = np.linalg.inv(frame_matrix) @ np.vstack([alignment.still_to_frame, [0, 0, 1]]) @ still_matrix
        correlation = alignment.correlation
    return Alignment(matrix[:2], correlation) if correlation >= MIN_SCENE_CORRELATION else None


def _downscale_image(pyramid: Pyramid, long_side_px: float) -> tuple[Pixels, Array]:
    """Return the image at `long_side_px` as uint8, and the transform (3, 3) to its pixel coordinates."""
    size = np.array(pyramid.pixels.shape[1::-1])
    width, height = np.maximum(np.rint(size * long_side_px / size.max()), 8).astype(int).tolist()
    scale_x, scale_y = (width, height) / size
    level = pyramid.get_level(pyramid.select_level(1 / max(scale_x, scale_y)))
    downscaled = cv2.resize(level, (width, height), interpolation=cv2.INTER_AREA)
    if downscaled.dtype != np.uint8:
        downscaled = cv2.convertScaleAbs(downscaled, alpha=1 / 257)
    return downscaled, np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])

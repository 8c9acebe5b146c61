"""Global alignment of two views of one scene, at a fixed low resolution."""

from functools import cached_property

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels

VIEW_LONG_SIDE_PX = 384
MAX_KEYPOINTS, MIN_INLIERS, MAX_REPROJECTION_ERROR_PX = 700, 10, 4
MIN_CORRELATION = 0.9
# Contrast is normalised within this radius. The constant, in grey levels, limits the gain on flat areas.
NORMALISATION_SIGMA_PX, NOISE_LEVELS = 6, 8


class View:
    """A uint8 RGB image, resized to `VIEW_LONG_SIDE_PX`, with cached keypoints."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = resize_to_long_side(pixels, VIEW_LONG_SIDE_PX)

    @cached_property
    def features(self) -> tuple[Array, Pixels | None]:
        """The keypoints, shape (n, 2), and their ORB descriptors, which are None if there are no keypoints."""
        grey = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        detail = grey - cv2.GaussianBlur(grey, (0, 0), NORMALISATION_SIGMA_PX)
        contrast = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), NORMALISATION_SIGMA_PX) + NOISE_LEVELS**2)
        normalised_grey = np.clip(128 + 50 * detail / contrast, 0, 255).astype(np.uint8)
        detector = cv2.ORB.create(MAX_KEYPOINTS, nlevels=5, edgeThreshold=15, patchSize=21, fastThreshold=10)
        keypoints, descriptors = detector.detectAndCompute(normalised_grey, None)
        return np.array([keypoint.pt for keypoint in keypoints], np.float32), descriptors


def resize_to_long_side(pixels: Pixels, long_side_px: int) -> Pixels:
    """Resize `pixels` with area averaging. The short side is at least 8 pixels."""
    scale = long_side_px / max(pixels.shape[:2])
    return cv2.resize(
        pixels, [max(round(side * scale), 8) for side in pixels.shape[1::-1]], interpolation=cv2.INTER_AREA
    )


def align_by_keypoints(view: View, other: View) -> Array | None:
    """Return the similarity transform (2, 3) from `view` to `other`, or None if too few keypoints agree on one."""
    (points, descriptors), (other_points, other_descriptors) = view.features, other.features
    if descriptors is None or other_descriptors is None:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(descriptors, other_descriptors)
    if len(matches) < MIN_INLIERS:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(
        points[[match.queryIdx for match in matches]],
        other_points[[match.trainIdx for match in matches]],
        ransacReprojThreshold=MAX_REPROJECTION_ERROR_PX,
    )
    return matrix if matrix is not None and inliers.sum() >= MIN_INLIERS else None


def align_by_translation(view: View, other: View) -> Array | None:
    """Return the translation (2, 3) from `view` to `other` that maximises their correlation, or None if none is found.

    It suits blurred and smooth images, which have no keypoints.
    """
    greys = [cv2.cvtColor(item.pixels, cv2.COLOR_RGB2GRAY)[::2, ::2] for item in (view, other)]
    if greys[0].shape != greys[1].shape:
        return None
    margin_y, margin_x = (side // 4 for side in greys[0].shape)
    scores = cv2.matchTemplate(greys[1], greys[0][margin_y:-margin_y, margin_x:-margin_x], cv2.TM_CCOEFF_NORMED)
    _, max_score, _, (x, y) = cv2.minMaxLoc(scores)
    return (
        np.array([[1, 0, 2.0 * (x - margin_x)], [0, 1, 2 * (y - margin_y)]]) if max_score >= MIN_CORRELATION else None
    )


def warp_view(other: View, matrix: Array, view: View) -> tuple[Pixels, Pixels]:
    """Return `other` in the coordinates of `view`, and a uint8 mask that is 255 where it covers `view`.

    `matrix` (2, 3) maps `view` to `other`.
    """
    size, flags = view.pixels.shape[1::-1], cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    pixels = cv2.warpAffine(other.pixels, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return pixels, cv2.warpAffine(np.full(other.pixels.shape[:2], 255, np.uint8), matrix, size, flags=flags)

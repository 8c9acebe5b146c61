"""Detection of a red pupil at a user-selected point: the manual stage in section 2.2 of Zhang et al."""

import math

from albumd.findings import RedEye
from albumd.vision.arrays import Pixels
from albumd.vision.crops import CropWindow, Pyramid
from albumd.vision.redeye.blobs import Blob, detect_red_blobs
from albumd.vision.redeye.eye_cascade import compute_eye_confidence
from albumd.vision.redeye.network import WINDOW_SIDE_RADII, Pupil, predict_refined_pupil
from albumd.vision.redeye.pairs import has_overlap
from albumd.vision.redeye.patch import PupilPatch

WINDOW_SIDE_FRACTION = 1 / 8
SEARCH_SIDE_PX = 384
MIN_CONTRAST_LEVELS, MAX_PEAKS = 12, 40
# Windows of all sizes are also evaluated at the point, for pupils that are too faint or large for blob detection.
MIN_RADIUS_PX, RADIUS_STEP_FACTOR = 1.6, 1.4
# A pupil within this many radii counts as being at the point, even if that is outside the search window.
MAX_CLICK_DISTANCE_RADII = 2.0
# The thresholds are lower than for automatic detection, because the user has indicated a red eye. The lower acceptance
# threshold applies to a pupil at the point.
EARLY_REJECT_LOGIT, POINT_ACCEPT_LOGIT, WINDOW_ACCEPT_LOGIT = -6.0, -3.0, 0.0
# The network is trained on human eyes only. A blob with this contrast and eye confidence is accepted as a pet's eye.
MIN_STRONG_CONTRAST_LEVELS, MIN_EYE_CONFIDENCE = 45, -4.0


def detect_red_eye_at_point(pixels: Pixels, x: float, y: float) -> RedEye | None:
    """Return the red pupil that contains (`x`, `y`), else the nearest one, or None if there is none nearby.

    `pixels` is RGB, uint8 or uint16, shape (height, width, 3).
    """
    height, width = pixels.shape[:2]
    if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5):
        return None
    side = max(height, width) * WINDOW_SIDE_FRACTION
    pyramid = Pyramid(pixels)
    blobs = _detect_nearby_blobs(pyramid, x, y, side) + _detect_nearby_blobs(pyramid, x, y, 4 * side)
    windows = [CropWindow(blob.x, blob.y, WINDOW_SIDE_RADII * blob.r) for blob in blobs]
    windows += [CropWindow(x, y, WINDOW_SIDE_RADII * r) for r in _list_radii(min(height, width))]
    candidates = [predict_refined_pupil(pyramid, window, EARLY_REJECT_LOGIT, is_known_eye=True) for window in windows]
    candidates += [Pupil(*blob[:3], POINT_ACCEPT_LOGIT) for blob in blobs if _is_strong_blob(pyramid, blob)]

    pupils: list[Pupil] = []
    for pupil in sorted(candidates, key=lambda pupil: -pupil.logit):
        threshold = _get_accept_logit(pupil, x, y, side)
        is_new = pupil.logit >= threshold and not any(has_overlap(pupil, other) for other in pupils)
        if is_new and PupilPatch.from_circle(pixels, *pupil[:3]).is_red_pupil:
            pupils.append(pupil)
    # The pupils do not overlap, so one that contains the point has the smallest signed distance to its rim.
    nearest_pupil = min(pupils, key=lambda pupil: math.dist(pupil[:2], (x, y)) - pupil.r, default=None)
    return nearest_pupil.to_red_eye("click") if nearest_pupil else None


def _get_accept_logit(pupil: Pupil, x: float, y: float, side: float) -> float:
    distance = max(abs(pupil.x - x), abs(pupil.y - y))
    if distance <= MAX_CLICK_DISTANCE_RADII * pupil.r:
        return POINT_ACCEPT_LOGIT
    return WINDOW_ACCEPT_LOGIT if distance <= side / 2 else math.inf


def _detect_nearby_blobs(pyramid: Pyramid, x: float, y: float, side: float) -> list[Blob]:
    window, size = CropWindow(x, y, side), (min(SEARCH_SIDE_PX, math.ceil(side)),) * 2
    blobs = detect_red_blobs(Pyramid(pyramid.crop_window(window, size)), SEARCH_SIDE_PX, MIN_CONTRAST_LEVELS, MAX_PEAKS)
    step, centre = side / size[0], (size[0] - 1) / 2
    return [Blob(x + (u - centre) * step, y + (v - centre) * step, r * step, contrast) for u, v, r, contrast in blobs]


def _list_radii(short_side: int) -> list[float]:
    radius_count = math.ceil(math.log(max(short_side / 4 / MIN_RADIUS_PX, 1), RADIUS_STEP_FACTOR))
    return [MIN_RADIUS_PX * RADIUS_STEP_FACTOR**i for i in range(radius_count)]


def _is_strong_blob(pyramid: Pyramid, blob: Blob) -> bool:
    return (
        blob.contrast_levels >= MIN_STRONG_CONTRAST_LEVELS
        and compute_eye_confidence(pyramid, *blob[:3]) >= MIN_EYE_CONFIDENCE
    )

"""Red-eye search without face detection, for close-ups, profiles and occluded faces: blobs verified as eyes."""

from albumd.vision.crops import CropWindow, Pyramid
from albumd.vision.redeye.blobs import detect_red_blobs
from albumd.vision.redeye.eye_cascade import compute_eye_confidence
from albumd.vision.redeye.network import WINDOW_SIDE_RADII, Pupil, predict_refined_pupil
from albumd.vision.redeye.pairs import has_overlap, is_pupil_pair
from albumd.vision.redeye.patch import PupilPatch
from albumd.vision.redeye.prefilter import MIN_REDNESS_CONTRAST, measure_redness_contrasts
from albumd.vision.redeye.skin_check import has_eye_context

# The search starts at the first pyramid level within this size. Pupils with a radius under 1.5 px at that level are
# detected only by the face-guided search.
MAX_LONG_SIDE_PX, MAX_FLASH_LONG_SIDE_PX = 768, 1536
MIN_CONTRAST_LEVELS = 25
MAX_PEAKS = 16
# Every image has low-contrast blobs, so only the first few are evaluated. All high-contrast blobs are evaluated.
MAX_WEAK_BLOBS, MIN_STRONG_CONTRAST_LEVELS = 2, 35
EARLY_REJECT_LOGIT = -3.0
MIN_EYE_CONFIDENCE = -1.0
# The logit of a pupil is increased by that of a second pupil with a matching size and a plausible position.
PAIR_LOGIT_WEIGHT, MAX_PAIR_LOGIT = 0.6, 5.0


def detect_pupils_in_image(pyramid: Pyramid, flash_fired: bool, accept_logit: float) -> list[Pupil]:
    """Return the pupils in a uint8 RGB image whose logit, including the pair bonus, reaches `accept_logit`.

    If `flash_fired` is True, the resolution and the candidate limits are doubled.
    """
    max_side_px, limit_factor = (MAX_FLASH_LONG_SIDE_PX, 2) if flash_fired else (MAX_LONG_SIDE_PX, 1)
    blobs = detect_red_blobs(pyramid, max_side_px, MIN_CONTRAST_LEVELS, limit_factor * MAX_PEAKS)
    blobs = [
        blob
        for rank, blob in enumerate(blobs)
        if blob.contrast_levels >= MIN_STRONG_CONTRAST_LEVELS or rank < limit_factor * MAX_WEAK_BLOBS
    ]
    windows = [CropWindow(blob.x, blob.y, WINDOW_SIDE_RADII * blob.r) for blob in blobs]
    pupils: list[Pupil] = []
    for window, contrast in zip(windows, measure_redness_contrasts(pyramid, windows), strict=True):
        if contrast < MIN_REDNESS_CONTRAST:
            continue
        pupil = predict_refined_pupil(pyramid, window, EARLY_REJECT_LOGIT, is_known_eye=False)
        if pupil.logit > EARLY_REJECT_LOGIT and not any(has_overlap(pupil, other) for other in pupils):
            pupils.append(pupil)
    detections = []
    for pupil in pupils:
        partner_logit = max((other.logit for other in pupils if is_pupil_pair(pupil, other)), default=0.0)
        logit = pupil.logit + PAIR_LOGIT_WEIGHT * min(max(partner_logit, 0), MAX_PAIR_LOGIT)
        if (
            logit >= accept_logit
            and PupilPatch.from_circle(pyramid.pixels, *pupil[:3]).is_red_pupil
            and has_eye_context(pyramid, *pupil[:3])
            and compute_eye_confidence(pyramid, *pupil[:3]) >= MIN_EYE_CONFIDENCE
        ):
            detections.append(pupil._replace(logit=logit))
    return detections

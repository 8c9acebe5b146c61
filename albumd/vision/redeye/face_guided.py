"""Red-eye search within detected faces, using the skin and sclera around each pupil, and the other eye."""

import math
from collections.abc import Sequence

from albumd.vision.arrays import Pixels
from albumd.vision.crops import CropWindow, Pyramid, make_window_between
from albumd.vision.faces.iris import detect_eye_contour
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.redeye.network import WINDOW_SIDE_EYE_WIDTHS, Pupil, predict_refined_pupil
from albumd.vision.redeye.patch import PupilPatch
from albumd.vision.redeye.prefilter import MIN_REDNESS_CONTRAST, measure_redness_contrasts

# If the redder eye is rejected, the other is evaluated only at this contrast, which few normal eyes reach.
MIN_STRONG_REDNESS_CONTRAST = 0.22
EARLY_REJECT_LOGIT = -4.0
# A flash nearly always affects both eyes or neither, so each logit is adjusted by this fraction of the other eye's. The
# range is clipped so that a clearly red eye is accepted next to an occluded or closed one.
PAIR_LOGIT_WEIGHT, PAIR_LOGIT_RANGE = 0.6, (-3.0, 5.0)
# Correcting only one of two red pupils looks worse than correcting neither, so the second has a lower threshold.
PAIR_ACCEPT_LOGIT = 0.0
# The iris model is slightly inaccurate on small faces, especially next to a bright pupil.
MAX_IRIS_DISTANCE_RADII = 2.0


def detect_pupils_in_faces(pyramid: Pyramid, meshes: Sequence[FaceMesh], accept_logit: float) -> list[list[Pupil]]:
    """Return the red pupils of each of `meshes` in a uint8 RGB image.

    A pupil is accepted if its logit, adjusted by the other eye's, reaches `accept_logit`. The other pupil of that face
    is then accepted at `PAIR_ACCEPT_LOGIT`.
    """
    windows = [
        make_window_between(start, end, WINDOW_SIDE_EYE_WIDTHS) for mesh in meshes for start, end in mesh.eye_corners
    ]
    contrasts = measure_redness_contrasts(pyramid, windows)
    eye_slices = (slice(2 * i, 2 * i + 2) for i in range(len(meshes)))
    return [
        _detect_face_pupils(pyramid, mesh, windows[pair], contrasts[pair], accept_logit)
        for mesh, pair in zip(meshes, eye_slices, strict=True)
    ]


def _detect_face_pupils(
    pyramid: Pyramid, mesh: FaceMesh, windows: list[CropWindow], contrasts: list[float], accept_logit: float
) -> list[Pupil]:
    redder_side = int(contrasts[1] > contrasts[0])
    if contrasts[redder_side] < MIN_REDNESS_CONTRAST:
        return []
    first_pupil = predict_refined_pupil(pyramid, windows[redder_side], EARLY_REJECT_LOGIT, is_known_eye=True)
    if first_pupil.logit < EARLY_REJECT_LOGIT and contrasts[1 - redder_side] < MIN_STRONG_REDNESS_CONTRAST:
        return []
    second_pupil = predict_refined_pupil(pyramid, windows[1 - redder_side], EARLY_REJECT_LOGIT, is_known_eye=True)
    pupils = (second_pupil, first_pupil) if redder_side else (first_pupil, second_pupil)
    detections = []
    for side, (pupil, other) in enumerate((pupils, pupils[::-1])):
        logit = pupil.logit + PAIR_LOGIT_WEIGHT * min(max(other.logit, PAIR_LOGIT_RANGE[0]), PAIR_LOGIT_RANGE[1])
        is_accepted = logit >= accept_logit or pupil.logit >= PAIR_ACCEPT_LOGIT
        if is_accepted and _is_red_pupil(pyramid.pixels, mesh, side, pupil):
            detections.append(pupil._replace(logit=logit))
    return detections if any(pupil.logit >= accept_logit for pupil in detections) else []


def _is_red_pupil(pixels: Pixels, mesh: FaceMesh, side: int, pupil: Pupil) -> bool:
    if not PupilPatch.from_circle(pixels, *pupil[:3]).is_red_pupil:
        return False
    eye = detect_eye_contour(pixels, mesh, side)
    return math.dist(eye.iris_centre, pupil[:2]) <= MAX_IRIS_DISTANCE_RADII * eye.iris_radius_px

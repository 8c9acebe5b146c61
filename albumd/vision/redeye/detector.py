"""Red-eye detection that merges the results of the face-guided and face-free searches."""

import math
from collections.abc import Sequence
from dataclasses import replace

from albumd.findings import RedEye
from albumd.vision.crops import Pyramid
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.redeye.face_free import detect_pupils_in_image
from albumd.vision.redeye.face_guided import detect_pupils_in_faces
from albumd.vision.redeye.pairs import has_overlap

# Red eye is rare in a library, so the threshold is far above even odds. See `training.red_eye.evaluate`.
ACCEPT_LOGIT = 4.0
# EXIF does not record another camera's flash or an off-camera flash, so "did not fire" only raises the threshold.
NO_FLASH_PENALTY_LOGIT = 4.0
# A pupil within this distance of a detected eye's centre is assigned to that face.
MAX_DISTANCE_EYE_WIDTHS = 0.8


def detect_red_eyes(pyramid: Pyramid, meshes: Sequence[FaceMesh], flash_fired: bool | None) -> list[RedEye]:
    """Return the red eyes in a uint8 RGB image. `flash_fired` is the EXIF flash flag, or None if it is unknown."""
    red_eyes = search_faces(pyramid, meshes, flash_fired)
    for eye in search_image(pyramid, flash_fired):
        index = next((index for index, other in enumerate(red_eyes) if has_overlap(eye, other)), None)
        if index is None:
            red_eyes.append(replace(eye, face_index=_find_face_index(eye, meshes)))
        else:
            red_eyes[index] = replace(red_eyes[index], source="both", score=max(eye.score, red_eyes[index].score))
    return red_eyes


def search_faces(pyramid: Pyramid, meshes: Sequence[FaceMesh], flash_fired: bool | None) -> list[RedEye]:
    """Return the non-overlapping red eyes within the faces `meshes`. Parameters are as for `detect_red_eyes`."""
    accept_logit = ACCEPT_LOGIT + (NO_FLASH_PENALTY_LOGIT if flash_fired is False else 0)
    red_eyes: list[RedEye] = []
    for index, pupils in enumerate(detect_pupils_in_faces(pyramid, meshes, accept_logit)):
        for pupil in pupils:
            # In a profile view, both eye windows may contain the same eye.
            if not any(has_overlap(pupil, other) for other in red_eyes):
                red_eyes.append(pupil.to_red_eye("face", index))
    return red_eyes


def search_image(pyramid: Pyramid, flash_fired: bool | None) -> list[RedEye]:
    """Return the red eyes from the face-free search, which is skipped if `flash_fired` is False."""
    if flash_fired is False:
        return []
    return [pupil.to_red_eye("search") for pupil in detect_pupils_in_image(pyramid, bool(flash_fired), ACCEPT_LOGIT)]


def _find_face_index(eye: RedEye, meshes: Sequence[FaceMesh]) -> int | None:
    for index, mesh in enumerate(meshes):
        for start, end in mesh.eye_corners:
            if math.dist((start + end) / 2, (eye.x, eye.y)) <= MAX_DISTANCE_EYE_WIDTHS * math.dist(start, end):
                return index
    return None

"""Preconditions for eye synthesis, each with its refusal reason.

Each limit is the value at which results on the training portraits and clips begin to look edited.
"""

from collections.abc import Sequence

import numpy as np

from albumd.vision.filters import convert_to_grey
from albumd.vision.opening.errors import OpeningRefusedError
from albumd.vision.opening.eye_frame import compute_ellipse_distance
from albumd.vision.opening.face_edit import FaceEdit
from albumd.vision.opening.lids import LashLine, measure_lid_gradient
from albumd.vision.opening.model import EXEMPLAR_SAMPLES_PER_UNIT
from albumd.vision.opening.prediction import LOWER_LIP_INDEX, TEXTURE_GRID, UPPER_LIP_INDEX, OpenEyePrediction

# The exemplars are frontal, and a warp cannot simulate larger rotations.
MAX_YAW_DEGREES, MAX_PITCH_DEGREES = 27, 24
# Without another photo as evidence of a blink, eyes in such a pose are probably closed or lowered deliberately.
MAX_ROLL_DEGREES, MIN_PITCH_DEGREES = 35, -22
# Exemplars are upscaled to the first size in any photo, and to the second only in a blurred photo.
MAX_SHARP_EYE_PX, MAX_EYE_PX = 1.25 * EXEMPLAR_SAMPLES_PER_UNIT, 2.5 * EXEMPLAR_SAMPLES_PER_UNIT
FACE_TOO_LARGE_REASON = "the face is too large for invented eyes to look sharp"

# The exemplars are adults with calm expressions, which do not suit a baby, a grimace or a yawn.
MIN_MIDFACE_EYE_UNITS, MIN_BROW_HEIGHT_EYE_UNITS, MAX_MOUTH_OPENING_EYE_UNITS = 2.07, 0.73, 1.15
_NOSE_BRIDGE_INDEX, _BROW_INDICES, _LOWER_LID_INDICES = 168, [52, 282], [145, 374]

# Values outside these limits indicate an inaccurate mesh or an occluded eye.
LASH_Y_RANGE_EYE_UNITS, MAX_LASH_OFFSET_EYE_UNITS = (-0.03, 0.32), 0.11
MIN_LASH_LOG_CONTRAST, MIN_LASH_CONTRAST_RATIO, MAX_LID_GRADIENT = 0.1, 0.42, 9.0
# Limits on a lid relative to its skin and to the other lid. Blending would spread larger differences over the sclera.
MIN_LID_LOG_LEVEL, MAX_LID_LOG_CHROMA, MAX_LID_LOG_DIFFERENCE = -0.7, 0.19, 0.48
_LID_MASK = compute_ellipse_distance(TEXTURE_GRID + np.array([0, 0.12], np.float32), 0.45, 0.18, 0.14) < 1


def check_pose(edit: FaceEdit) -> None:
    """Raise `OpeningRefusedError` if the head pose or eye size of `edit` is out of range."""
    mesh = edit.mesh
    if abs(mesh.roll_degrees) > MAX_ROLL_DEGREES:
        raise OpeningRefusedError("the person is lying down, and may be asleep")
    if mesh.pitch_degrees < MIN_PITCH_DEGREES:
        raise OpeningRefusedError("the person is looking down, and may be reading or asleep")
    if mesh.pitch_degrees > MAX_PITCH_DEGREES:
        raise OpeningRefusedError("the head is tipped too far back for invented eyes")
    if abs(mesh.yaw_degrees) > MAX_YAW_DEGREES:
        raise OpeningRefusedError("the face is turned too far to the side for invented eyes")
    if edit.eye_frames[0].unit_px > MAX_EYE_PX:
        raise OpeningRefusedError(FACE_TOO_LARGE_REASON)


def check_expression(edit: FaceEdit) -> None:
    """Raise `OpeningRefusedError` if the proportions of `edit` indicate a small child, a grimace or an open mouth."""

    def measure_distance(start_index: int | list[int], end_index: int | list[int]) -> float:
        """Return the mean distance between mesh points, in eye units."""
        points = edit.mesh.points
        return float(
            np.linalg.norm(points[start_index] - points[end_index], axis=-1).mean() / edit.eye_frames[0].unit_px
        )

    if (
        measure_distance(_NOSE_BRIDGE_INDEX, UPPER_LIP_INDEX) < MIN_MIDFACE_EYE_UNITS
        or measure_distance(_BROW_INDICES, _LOWER_LID_INDICES) < MIN_BROW_HEIGHT_EYE_UNITS
    ):
        raise OpeningRefusedError("the face is screwed up, or a small child's, and invented eyes would not suit it")
    if measure_distance(UPPER_LIP_INDEX, LOWER_LIP_INDEX) > MAX_MOUTH_OPENING_EYE_UNITS:
        raise OpeningRefusedError("the person is laughing, singing or yawning, and invented eyes would not suit that")


def check_lids(edit: FaceEdit, lash_lines: Sequence[LashLine]) -> None:
    """Raise `OpeningRefusedError` if a lid is occluded, in deep shadow or tightly closed."""
    min_contrast, max_contrast = sorted(line.log_contrast for line in lash_lines)
    top_y, bottom_y = sorted(line.y_eye_units for line in lash_lines)
    min_y, max_y = LASH_Y_RANGE_EYE_UNITS
    if (
        min_contrast < max(MIN_LASH_LOG_CONTRAST, MIN_LASH_CONTRAST_RATIO * max_contrast)
        or not min_y <= top_y <= bottom_y <= min(max_y, top_y + MAX_LASH_OFFSET_EYE_UNITS)
        or max(map(measure_lid_gradient, edit.patches)) > MAX_LID_GRADIENT
    ):
        raise OpeningRefusedError("an eyelid is partly covered, in deep shadow or screwed shut")


def check_lighting(predictions: Sequence[OpenEyePrediction]) -> None:
    """Raise `OpeningRefusedError` if the lids are too dark, too saturated or unevenly lit."""
    lid_colours = np.array([prediction.closed_texture[_LID_MASK].mean(axis=0) for prediction in predictions])
    right_level, left_level = convert_to_grey(lid_colours + [prediction.skin_log_colour for prediction in predictions])
    if (
        convert_to_grey(lid_colours).min() < MIN_LID_LOG_LEVEL
        or lid_colours.std(axis=1).max() > MAX_LID_LOG_CHROMA
        or abs(right_level - left_level) > MAX_LID_LOG_DIFFERENCE
    ):
        raise OpeningRefusedError("the eyelids are in harsh light or heavy make-up, which invented eyes cannot match")

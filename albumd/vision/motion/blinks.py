"""Discrimination of blinks from sustained eye closure, and ranking of the frames with open eyes."""

import math
from dataclasses import dataclass

import numpy as np

from albumd.findings import CLOSED_SCORE_THRESHOLD
from albumd.vision.arrays import Array
from albumd.vision.motion.tracking import FaceCrop, FaceTrack
from albumd.vision.quality import measure_quality

# The time between open eyes. In the training clips, blinks take under 0.5 s and downward glances over 0.7 s.
MAX_BLINK_SECONDS = 0.65
# The lids continue to rise for about this long after the eyes are first classified as open.
LID_SETTLE_SECONDS = 0.2
# For a smaller face, the video may not resolve that the eyes have opened.
MIN_FACE_WIDTH_PX = 44
# An open lid gap exceeds the still's by this factor, and by this fraction of the eye width.
MIN_OPEN_GAP_RATIO, MIN_OPEN_GAP_INCREASE = 1.35, 0.07
# Each of these adds a unit penalty to a frame: time from the still, head rotation, iris offset, loss of the typical lid
# gap, and loss of the best frame's sharpness.
DELAY_SCALE_SECONDS, POSE_SCALE_DEGREES, GAZE_SCALE_EYE_WIDTHS = 0.2, 4, 0.08
LID_GAP_SCALE_FRACTION, SHARPNESS_SCALE_FRACTION = 0.1, 0.2


@dataclass(frozen=True)
class BlinkAnalysis:
    """The eye state of one face in the frames around the still."""

    is_blink: bool
    """Whether the eyes were open shortly before and shortly after the still."""
    is_sustained: bool
    """Whether the closure outlasted a blink. This and `is_blink` are both False if tracking was lost early."""
    is_mostly_open: bool
    """Whether the eyes were classified as open in most of the frames."""
    open_frames: tuple[FaceCrop, ...]
    """The faces with open eyes, best donor first."""


def analyse_blink(track: FaceTrack, *, is_exhaustive: bool = False) -> BlinkAnalysis:
    """Classify the eye closure in `track`. If `is_exhaustive`, search for open eyes beyond `MAX_BLINK_SECONDS`."""
    still_time = track.frame_times_seconds[track.still_index]
    still_gap, closed_face = track.still_face.lid_gap, track.get_face(track.still_index)
    closed_gap = min(still_gap, closed_face.lid_gap)
    min_open_gap = max(
        MIN_OPEN_GAP_RATIO * closed_gap, closed_gap + MIN_OPEN_GAP_INCREASE, still_gap + MIN_OPEN_GAP_INCREASE / 2
    )
    open_faces: list[FaceCrop] = []
    tracked_faces: list[FaceCrop] = []
    delays_seconds, open_flags = [], []
    for step in (-1, 1):
        open_time, last_time = None, still_time
        for _, face in track.iter_faces(track.still_index, step):
            last_time = face.time_seconds
            tracked_faces.append(face)
            if face.lid_gap >= min_open_gap and _has_open_eyes(face):
                open_faces.append(face)
                open_time = face.time_seconds if open_time is None else open_time
            if open_time is None and abs(last_time - still_time) > MAX_BLINK_SECONDS and not is_exhaustive:
                break
            if open_time is not None and abs(last_time - open_time) >= LID_SETTLE_SECONDS:
                break
        delays_seconds.append(abs((last_time if open_time is None else open_time) - still_time))
        open_flags.append(open_time is not None)
    # Samsung's video ends at the still. The missing half of the blink is assumed to be as long as the other.
    duration_seconds = sum(delays_seconds) if all(open_flags) else 2 * max(delays_seconds)
    is_blink = any(open_flags) and duration_seconds <= MAX_BLINK_SECONDS
    is_mostly_open = not is_blink and sum(map(_has_open_eyes, tracked_faces)) > len(tracked_faces) / 2
    is_sustained = duration_seconds > MAX_BLINK_SECONDS and closed_face.mesh.width_px >= MIN_FACE_WIDTH_PX
    return BlinkAnalysis(is_blink, is_sustained, is_mostly_open, _rank_faces(open_faces, closed_face))


def _has_open_eyes(face: FaceCrop) -> bool:
    scores = face.eye_classification
    lowered_score = scores.closed_score + (scores.down_score or 0)
    return max(lowered_score, scores.left_closed_score, scores.right_closed_score) < CLOSED_SCORE_THRESHOLD


def _rank_faces(open_faces: list[FaceCrop], closed_face: FaceCrop) -> tuple[FaceCrop, ...]:
    """Sort `open_faces`, preferring fully open eyes near the still, which share its expression and gaze."""
    if not open_faces:
        return ()
    gaps = np.array([face.lid_gap for face in open_faces])
    gap_deficits = np.maximum(1 - gaps / np.quantile(gaps, 0.75), 0)
    gazes = np.array([_measure_gaze(face) for face in open_faces])
    sharpnesses = np.array([measure_quality(face.pixels, face.mesh).sharpness for face in open_faces])
    median_gaze = np.median(gazes[gap_deficits <= LID_GAP_SCALE_FRACTION], axis=0)
    gaze_offsets = gazes - median_gaze
    gaze_distances = np.linalg.norm(gaze_offsets, axis=1)
    yaw, pitch = closed_face.mesh.yaw_degrees, closed_face.mesh.pitch_degrees
    rotations = [math.hypot(face.mesh.yaw_degrees - yaw, face.mesh.pitch_degrees - pitch) for face in open_faces]
    penalties = [
        [abs(face.time_seconds - closed_face.time_seconds) / DELAY_SCALE_SECONDS for face in open_faces],
        [rotation / POSE_SCALE_DEGREES for rotation in rotations],
        gaze_distances / GAZE_SCALE_EYE_WIDTHS,
        gap_deficits / LID_GAP_SCALE_FRACTION,
        (1 - sharpnesses / (sharpnesses.max() + 1e-6)) / SHARPNESS_SCALE_FRACTION,
    ]
    return tuple(open_faces[index] for index in np.linalg.norm(np.array(penalties), axis=0).argsort())


def _measure_gaze(face: FaceCrop) -> Array:
    """Return the mean (x, y) offset of the irises from the eye centres, in eye widths."""
    offsets = [(eye.iris_centre - eye.lower_lid[[0, -1]].mean(axis=0)) / eye.width_px for eye in face.eye_contours]
    return np.asarray(np.mean(offsets, axis=0))

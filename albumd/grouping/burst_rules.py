"""Rules for whether two pictures belong to one burst. docs/bursts.md gives their measured accuracy.

A burst holds the shots that are worth comparing, so the rules are lenient. Membership makes no shot spare.
"""

import math
import re
from collections.abc import Callable
from datetime import timedelta
from functools import cached_property
from statistics import median

from albumd.db.queries.bursts import Frame, FrameFace
from albumd.db.queries.versions import MAX_DOWNSCALED_WIDTH_RATIO
from albumd.findings import MIN_SHARPNESS_SCORE, FaceObservation
from albumd.grouping.version_names import VersionName
from albumd.people.lineups import has_common_person, is_different_lineup, is_matching_pair, is_same_group, pair_faces
from albumd.vision.similarity.metrics import SceneSignature, TextureSignature

# People retake a photo up to half a minute later.
MAX_TIME_GAP = timedelta(seconds=30)
# Without capture times, files whose modification times or names are further apart than these are unrelated.
MAX_UNDATED_TIME_GAP, MAX_COUNTER_GAP = timedelta(minutes=15), 50
_NAME_DATE_PATTERN = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)")
_NAME_COUNTER_PATTERN = re.compile(r"(?<!\d)(\d{1,5})\D*$")
# By (both have capture times, they show people). Less supporting evidence requires more similar scenes.
MAX_SCENE_DISTANCES = {(True, True): 0.9, (False, True): 0.7, (True, False): 0.5, (False, False): 0.3}
# The factor by which two shots of a burst that are not directly linked may exceed those distances.
MAX_SCENE_DRIFT_RATIO = 1.3
# Within this scene distance, a missing or dissimilar face is assumed to have turned away.
MAX_SAME_VIEW_DISTANCE = 0.35
# The fraction of a posed group that must be recognised to outweigh a change of scene, and a face that seems replaced.
MIN_GROUP_FRACTION, MIN_LINEUP_FRACTION = 0.6, 0.8
# A larger change in face size or aspect ratio is a different framing, such as a close-up and a full-length portrait.
MAX_FRAMING_RATIO = 1.5
# Minimum size of a subject's face relative to the largest face. The second applies to sharp, frontal faces, such as
# the people behind whoever takes a selfie.
MIN_MAIN_FACE_RATIO, MIN_POSING_FACE_RATIO = 0.55, 0.4
# Minimum size of a subject's face, as a fraction of the picture's long side.
MIN_SUBJECT_FRACTION = 0.02


class PictureFeatures:
    """A picture's features for the grouping rules. They are cached, because a picture has dozens of comparisons."""

    def __init__(self, frame: Frame, load_faces: Callable[[int], list[FrameFace]]) -> None:
        self.frame, self._load_faces = frame, load_faces
        self.id, self.capture_time = frame.id, frame.capture_time
        self.scene = SceneSignature.from_bytes(frame.scene_signature)
        self.texture = TextureSignature.from_bytes(frame.texture_signature)
        self.names = [VersionName.from_path(path) for path in frame.paths]

    @cached_property
    def faces(self) -> list[FrameFace]:
        """All faces, from left to right."""
        return self._load_faces(self.id)

    @cached_property
    def observations(self) -> tuple[FaceObservation, ...]:
        """The observation of each of `faces`."""
        return tuple(face.observation for face in self.faces)

    @cached_property
    def main_faces(self) -> list[FaceObservation]:
        """The faces of the subjects, without passers-by."""
        max_size = max((face.size for face in self.observations), default=0)

        def compute_min_size(face: FrameFace) -> float:
            is_posing = face.observation.is_clear and face.sharpness >= MIN_SHARPNESS_SCORE
            return max((MIN_POSING_FACE_RATIO if is_posing else MIN_MAIN_FACE_RATIO) * max_size, MIN_SUBJECT_FRACTION)

        return [face.observation for face in self.faces if face.observation.size >= compute_min_size(face)]

    def compute_time_gap(self, other: PictureFeatures) -> timedelta | None:
        """Return the absolute difference of the capture times, or None if either is unknown."""
        return abs(self.capture_time - other.capture_time) if self.capture_time and other.capture_time else None

    def has_different_camera(self, other: PictureFeatures) -> bool:
        """Return whether both cameras are known and differ."""
        return bool(self.frame.camera and other.frame.camera and self.frame.camera != other.frame.camera)

    def is_possible_downscaled_copy(self, other: PictureFeatures) -> bool:
        """Return whether this picture is smaller than `other` and has no camera tag, as after a messaging app."""
        return not self.frame.camera and max(self.frame.size) <= MAX_DOWNSCALED_WIDTH_RATIO * max(other.frame.size)


def is_same_scene(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether two pictures pass the fast first test, which links them and makes them mutual eye donors."""
    gap = first.compute_time_gap(second)
    if (gap is not None and gap > MAX_TIME_GAP) or first.has_different_camera(second):
        return False
    is_timed, distance = gap is not None, first.scene.compute_distance(second.scene)
    if distance > MAX_SCENE_DISTANCES[is_timed, True]:
        return _is_same_group(first, second)
    if not first.main_faces and not second.main_faces:
        return distance <= MAX_SCENE_DISTANCES[is_timed, False]
    if is_timed and distance <= MAX_SAME_VIEW_DISTANCE:
        return True
    return has_common_person(first.observations, second.observations, is_timed=is_timed)


def is_same_burst(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether two shots of one scene are attempts at the same photo."""
    # A downscaled copy whose original was removed must neither outrank a full-size shot nor be spare for a worse one.
    if first.is_possible_downscaled_copy(second) or second.is_possible_downscaled_copy(first):
        return False
    if first.compute_time_gap(second) is None and _has_mtime_or_name_gap(first, second):
        return False
    if _is_same_group(first, second):
        return not _has_different_people(first, second)
    (width, height), (other_width, other_height) = first.frame.size, second.frame.size
    max_log_ratio = math.log(MAX_FRAMING_RATIO)
    if abs(math.log(width / height * other_height / other_width)) > max_log_ratio:
        return False
    if not first.main_faces and not second.main_faces:
        return not (first.texture.is_uniform or second.texture.is_uniform)
    if not first.faces or not second.faces or _has_different_people(first, second):
        return False
    pairs = pair_faces(first.observations, second.observations)
    if not pairs or abs(median(math.log(face.size / other_face.size) for face, other_face in pairs)) > max_log_ratio:
        return False
    face_count = max(len(first.main_faces), len(second.main_faces))
    is_timed = first.compute_time_gap(second) is not None
    if not is_timed and 2 * sum(is_matching_pair(pair, is_timed=False) for pair in pairs) < face_count:
        return False
    return 2 * len(pairs) > face_count or first.scene.compute_distance(second.scene) <= MAX_SAME_VIEW_DISTANCE


def has_scene_drifted(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether two shots are different photos, even if a chain of similar shots connects them."""
    max_distance = MAX_SCENE_DRIFT_RATIO * MAX_SCENE_DISTANCES[True, bool(first.main_faces or second.main_faces)]
    has_other_scene = first.scene.compute_distance(second.scene) > max_distance and not _is_same_group(first, second)
    return has_other_scene or _has_different_people(first, second)


def _is_same_group(first: PictureFeatures, second: PictureFeatures, min_fraction: float = MIN_GROUP_FRACTION) -> bool:
    """Return whether two dated pictures show one posed group, which outweighs a change of light or framing."""
    return first.compute_time_gap(second) is not None and is_same_group(
        first.observations, second.observations, min_fraction
    )


def _has_mtime_or_name_gap(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether the modification times or the names of two pictures rule out one occasion."""
    mtime_gap_seconds = abs(first.frame.mtime_ns - second.frame.mtime_ns) / 1e9
    return mtime_gap_seconds > MAX_UNDATED_TIME_GAP.total_seconds() or all(
        _has_name_gap(name, other_name) for name in first.names for other_name in second.names
    )


def _has_name_gap(name: VersionName, other_name: VersionName) -> bool:
    date, other_date = (_NAME_DATE_PATTERN.search(item.stem) for item in (name, other_name))
    if date and other_date:
        return date.groups() != other_date.groups()
    counter, other_counter = (_NAME_COUNTER_PATTERN.search(item.stem) for item in (name, other_name))
    if counter and other_counter and name.is_same_sequence(other_name):
        return abs(int(counter[1]) - int(other_counter[1])) > MAX_COUNTER_GAP
    return False


def _has_different_people(first: PictureFeatures, second: PictureFeatures) -> bool:
    pairs = pair_faces(first.observations, second.observations)
    is_different = is_different_lineup(pairs, first.main_faces, second.main_faces)
    return is_different and not _is_same_group(first, second, MIN_LINEUP_FRACTION)

"""Rules for whether two pictures are versions of one shot, and for which version is the main one.

Ambiguous pairs are treated as two shots, because rejecting a shot rejects all its versions.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import product
from statistics import median

from albumd.db.queries.bursts import FrameFace
from albumd.db.queries.versions import VersionAlignment
from albumd.grouping.burst_rules import MAX_SCENE_DISTANCES, PictureFeatures
from albumd.grouping.version_names import VersionName
from albumd.people.lineups import has_common_person, is_same_face_in_crop
from albumd.people.matching import find_person

# A camera may date a RAW file at the exposure, and its JPEG after processing. The view `jpeg_twins` has the same limit.
MAX_TWIN_TIME_GAP = timedelta(seconds=10)
# The scene distance between an edit and its original, by the number of these that hold: they are in one directory, and
# a camera dated both. With neither, only their texture or faces can confirm the match.
MAX_EDIT_SCENE_DISTANCES = (0, 0.5, 0.7)
# A version with this many times the pixels is larger. The border pixels of a RAW file are within it.
MIN_LARGER_AREA_RATIO = 1.1
# Texture distances after re-encoding, after resizing or tone adjustment, and after a strong filter.
MAX_REENCODED_DISTANCE, MAX_RESIZED_DISTANCE, MAX_FILTERED_DISTANCE = 0.06, 0.2, 0.6
# The effect of those operations on a face's scores, and on the picture's sharpness at the same size.
MAX_CLOSED_SCORE_DIFFERENCE, MAX_SMILE_DIFFERENCE, MAX_YAW_DIFFERENCE_DEGREES = 0.6, 0.4, 15
MAX_SHARPNESS_DIFFERENCE = 0.15
# Face centres within this fraction of the picture's long side have the same position.
MAX_FACE_OFFSET_FRACTION = 0.02
# Relative tolerances for the aspect ratio after resizing, and for the file sizes of consecutive frames.
ASPECT_RATIO_TOLERANCE, FILE_SIZE_TOLERANCE = 0.02, 0.15


def is_same_shot(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether two pictures are versions of one exposure."""
    if _has_version_names(first, second):
        return _is_name_match_confirmed(first, second)
    return (_is_near_duplicate(first, second) or _is_crop(first, second)) and not is_separate_capture(first, second)


def is_possibly_same_shot(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether two pictures might be one shot. Such a pair forms no burst, which would make one of them spare."""
    is_same_time = first.compute_time_gap(second) == timedelta() and not _has_different_microseconds(first, second)
    if _has_version_names(first, second) or (is_same_time and not _is_same_size(first, second)):
        return True
    is_same_texture = first.texture.compute_distance(second.texture) <= MAX_REENCODED_DISTANCE
    return is_same_texture and not _has_changed_face(first, second) and not is_separate_capture(first, second)


def is_separate_capture(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether the metadata proves that two pictures are different shots, regardless of their similarity."""
    if first.has_different_camera(second):
        return True
    gap = first.compute_time_gap(second)
    if _has_version_names(first, second):
        is_name_unique = any(name.is_unique for name, _ in _list_version_names(first, second))
        return gap is not None and gap > MAX_TWIN_TIME_GAP and not is_name_unique
    # A messaging app's downscaled copy may carry the time at which it was received.
    is_possible_copy = first.is_possible_downscaled_copy(second) or second.is_possible_downscaled_copy(first)
    if (gap or _has_different_microseconds(first, second)) and not is_possible_copy:
        return True
    # Many cameras give the same time to all frames within a second.
    return (
        bool(first.frame.camera and second.frame.camera)
        and _is_same_size(first, second)
        and _has_similar_file_size(first, second)
        and any(a.is_same_sequence(b) for a in first.names for b in second.names)
    )


def compute_version_distance(first: PictureFeatures, second: PictureFeatures) -> float:
    """Return a distance that assigns a copy to the nearest of several similar frames, such as those from a tripod.

    It is negative if the names are those of versions, and lower still if the files are in the same directory.
    """
    directory_matches = [a.directory == b.directory for a, b in _list_version_names(first, second)]
    return first.texture.compute_distance(second.texture) - 2 * bool(directory_matches) - 2 * any(directory_matches)


def sort_versions(versions: Sequence[PictureFeatures]) -> list[PictureFeatures]:
    """Return `versions` best first: the user's edit, the camera's JPEG, its HEIC or RAW, then smaller copies."""
    versions_by_stem = defaultdict(set)
    for version in versions:
        for name in version.names:
            versions_by_stem[name.stem.casefold()].add(version)

    def compute_priority(version: PictureFeatures) -> tuple[int | str, ...]:
        # A camera may be set to save a small JPEG with its RAW file.
        namesakes = {other for name in version.names for other in versions_by_stem[name.stem.casefold()]}
        twins = [other for other in namesakes if other is version or _has_version_names(version, other)]
        return (
            is_edit(version),
            max(min(twin.frame.size) for twin in twins),
            not version.names[0].has_jpeg_twin and len(twins) > 1,
            not version.names[0].is_original and len(twins) > 1,
            not version.names[0].is_raw,
            math.prod(version.frame.size),
            version.frame.camera is not None,
            version.frame.file_size_bytes,
            version.frame.hash,
        )

    return sorted(versions, key=compute_priority, reverse=True)


def is_better_file(version: PictureFeatures, other: PictureFeatures) -> bool:
    """Return whether `other` is a reduced copy of `version`: downscaled, stripped of its tags or recompressed."""
    if math.prod(version.frame.size) >= MIN_LARGER_AREA_RATIO * math.prod(other.frame.size):
        return True
    if version.frame.camera and not other.frame.camera:
        return True
    return version.frame.file_size_bytes > other.frame.file_size_bytes and not _has_version_names(version, other)


def estimate_alignment(version: PictureFeatures, reference: PictureFeatures) -> VersionAlignment | None:
    """Align `version` to `reference` by size if it is uncropped, or else by their common faces. None without either."""
    long_side, reference_side = max(version.frame.size), max(reference.frame.size)
    is_same_texture = version.texture.compute_distance(reference.texture) <= MAX_FILTERED_DISTANCE
    if version is reference or (is_same_texture and _is_same_aspect_ratio(version, reference)):
        return VersionAlignment(reference_side / long_side, 0, 0)
    pairs = [
        (face, reference.observations[index])
        for face in version.observations
        if (index := find_person(face.appearance, [], [item.appearance for item in reference.observations])) is not None
    ]
    if not pairs:
        return None
    scale = median(target.size / source.size for source, target in pairs)
    dx = median(target.x - scale * source.x for source, target in pairs)
    dy = median(target.y - scale * source.y for source, target in pairs)
    return VersionAlignment(scale * reference_side / long_side, dx * reference_side, dy * reference_side)


def is_edit(version: PictureFeatures) -> bool:
    """Return whether one of the file names of `version` marks it as an edit."""
    return any(name.is_edit for name in version.names)


def _list_version_names(first: PictureFeatures, second: PictureFeatures) -> list[tuple[VersionName, VersionName]]:
    return [(a, b) for a in first.names for b in second.names if a.is_version_of(b)]


def _has_version_names(first: PictureFeatures, second: PictureFeatures) -> bool:
    return bool(_list_version_names(first, second))


def _has_camera_times(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether a camera dated both pictures. A date that is assigned to a batch of scans has no seconds."""
    return all(
        picture.capture_time and picture.frame.camera and (picture.capture_time.second or _parse_microseconds(picture))
        for picture in (first, second)
    )


def _is_name_match_confirmed(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Confirm a name match by content, because cameras and scanners reuse names, and scans can share a date.

    An edit alters the content, so the tolerance grows with the other evidence.
    """
    if is_separate_capture(first, second):
        return False
    if first.texture.compute_distance(second.texture) <= MAX_FILTERED_DISTANCE:
        return True
    name_pairs = _list_version_names(first, second)
    sibling_pairs = [(a, b) for a, b in name_pairs if a.directory == b.directory]
    has_camera_times = _has_camera_times(first, second)
    is_camera_pair = any(a.has_jpeg_twin != b.has_jpeg_twin and not (a.is_edit or b.is_edit) for a, b in sibling_pairs)
    is_same_instant = bool(_parse_microseconds(first)) and _parse_microseconds(first) == _parse_microseconds(second)
    if any(name.is_unique for name, _ in name_pairs) or (has_camera_times and (is_camera_pair or is_same_instant)):
        return True
    evidence_count = bool(sibling_pairs) + has_camera_times
    if not (first.main_faces and second.main_faces):
        return first.scene.compute_distance(second.scene) < MAX_EDIT_SCENE_DISTANCES[evidence_count]
    if evidence_count:
        return has_common_person(first.observations, second.observations, is_timed=has_camera_times)
    return _has_same_faces(*sorted((first, second), key=lambda picture: len(picture.main_faces)))


def _is_near_duplicate(first: PictureFeatures, second: PictureFeatures) -> bool:
    distance = first.texture.compute_distance(second.texture)
    if distance > MAX_RESIZED_DISTANCE or not _is_same_aspect_ratio(first, second):
        return False
    # A copy can lose its capture time but never gains one, and messaging apps do not produce RAW or HEIC files.
    for picture, other in ((first, second), (second, first)):
        if other.capture_time and not picture.capture_time and picture.names[0].has_jpeg_twin:
            return False
    if _is_same_size(first, second):
        # Two screenshots can differ by one word, and two frames from a tripod by their focus.
        if first.texture.is_uniform and not first.main_faces:
            return False
        if abs(first.frame.sharpness - second.frame.sharpness) > MAX_SHARPNESS_DIFFERENCE:
            return False
        if _has_similar_file_size(first, second):
            return False
    elif first.texture.is_uniform and not first.main_faces and distance > MAX_RESIZED_DISTANCE / 2:
        return False
    return not _has_changed_face(first, second)


def _has_changed_face(first: PictureFeatures, second: PictureFeatures) -> bool:
    return any(
        _has_different_scores(a, b)
        for a in first.faces
        for b in second.faces
        if math.hypot(a.observation.x - b.observation.x, a.observation.y - b.observation.y) < MAX_FACE_OFFSET_FRACTION
    )


def _is_crop(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether one picture is a crop of the other.

    A camera does not change its image size within a second, but scans and a burst's frames can also share a time.
    """
    if first.compute_time_gap(second) != timedelta() or _is_same_size(first, second):
        return False
    is_renamed = any(a.stem.startswith(b.stem) or b.stem.startswith(a.stem) for a in first.names for b in second.names)
    has_microseconds = _parse_microseconds(first) and _parse_microseconds(second)
    if _is_same_aspect_ratio(first, second) and not (is_renamed or has_microseconds):
        return False
    crop, original = sorted((first, second), key=lambda picture: len(picture.main_faces))
    if not crop.main_faces:
        is_uniform = first.texture.is_uniform or second.texture.is_uniform
        is_similar = first.scene.compute_distance(second.scene) <= MAX_SCENE_DISTANCES[True, False]
        return not is_uniform and not original.main_faces and is_similar and _has_camera_times(first, second)
    return _has_same_faces(crop, original)


def _has_same_faces(crop: PictureFeatures, original: PictureFeatures) -> bool:
    """Return whether most main faces of `crop` are in `original`, from the same exposure."""
    pairs = [
        (a, b) for a, b in product(crop.faces, original.faces) if is_same_face_in_crop(a.observation, b.observation)
    ]
    return 2 * len(pairs) > len(crop.main_faces) and not any(_has_different_scores(*pair) for pair in pairs)


def _has_different_scores(first: FrameFace, second: FrameFace) -> bool:
    return (first.observation.is_clear and second.observation.is_clear) and (
        abs(first.closed_score - second.closed_score) > MAX_CLOSED_SCORE_DIFFERENCE
        or abs(first.smile - second.smile) > MAX_SMILE_DIFFERENCE
        or abs(first.yaw - second.yaw) > MAX_YAW_DIFFERENCE_DEGREES
    )


def _is_same_size(first: PictureFeatures, second: PictureFeatures) -> bool:
    return sorted(first.frame.size) == sorted(second.frame.size)


def _has_similar_file_size(first: PictureFeatures, second: PictureFeatures) -> bool:
    """Return whether the file sizes are close, which is typical of consecutive frames and rare after re-encoding."""
    return math.isclose(first.frame.file_size_bytes, second.frame.file_size_bytes, rel_tol=FILE_SIZE_TOLERANCE)


def _is_same_aspect_ratio(first: PictureFeatures, second: PictureFeatures) -> bool:
    (width, height), (other_width, other_height) = first.frame.size, second.frame.size
    return math.isclose(width / height, other_width / other_height, rel_tol=ASPECT_RATIO_TOLERANCE)


def _parse_microseconds(picture: PictureFeatures) -> int | None:
    taken_at = picture.frame.taken_at
    return datetime.fromisoformat(taken_at).microsecond if taken_at and "." in taken_at else None


def _has_different_microseconds(first: PictureFeatures, second: PictureFeatures) -> bool:
    return len({_parse_microseconds(first), _parse_microseconds(second)} - {None}) > 1

"""The proof that one picture is a retake of another: the same people, in about the same pose, and nothing else changed.

Faces and pixels are separate tests, and both must pass. The pixel test covers whatever has no detected face, such as a
distant person, someone seen from behind or a pet. `training/similarity/evaluate_retakes.py` measures the limits.
"""

import math
from collections.abc import Sequence
from itertools import product
from statistics import median

import cv2
import numpy as np

from albumd.findings import FaceObservation, RetakeCheck, RetakeVerdict
from albumd.vision.arrays import Array, Pixels
from albumd.vision.geometry import get_scale_factor, transform_points
from albumd.vision.similarity.alignment import (
    VIEW_LONG_SIDE_PX,
    View,
    align_by_keypoints,
    align_by_translation,
    warp_view,
)
from albumd.vision.similarity.differences import compute_difference_map, measure_largest_region
from albumd.vision.similarity.metrics import FacePair, fit_face_transform

# How far a face may move relative to the other faces, and relative to the background, in face widths.
MAX_GROUP_DISPLACEMENT, MAX_BACKGROUND_DISPLACEMENT = 0.6, 2.0
# This many turned faces per recognised one may be matched by position, since the pixel test covers their bodies.
MAX_TURNED_FACE_RATIO = 1 / 3
# A face that is detected in only one picture must have this correlation with the same position in the other.
MIN_HEAD_CORRELATION, MIN_HEAD_RADIUS_PX = 0.85, 5
# By whether there are people: the fractions of a spare picture that its keeper must show, and the reverse.
MIN_COVERAGES = {True: (0.7, 0.55), False: (0.91, 0.8)}
# The long side of the difference map. People move between shots, whereas a still scene is compared in detail.
PEOPLE_MAP_SIDE_PX, SCENE_MAP_SIDE_PX = 128, 256
SEARCH_RADIUS_FACE_WIDTHS, SEARCH_RADIUS_RANGE_PX, SCENE_SEARCH_RADIUS_PX = 0.4, (3, 5), 2
# The difference threshold rises with the median difference, from that of a tripod to that of a change of viewpoint.
MEDIAN_DIFFERENCES, DIFFERENCE_THRESHOLDS = (0.02, 0.1), (0.25, 0.45)
# The largest changed region away from the known people, in map pixels, at the same two medians.
MAX_BACKGROUND_REGIONS_PX = (12, 60)
# The largest changed region anywhere, in face areas. It admits a moved hand, but not a child seen from behind.
MAX_REGIONS_FACE_AREAS = (0.7, 1.9)
# Without people, a larger exposure difference may be deliberate.
MAX_SCENE_EXPOSURE_STOPS = 0.6
# A picture whose mean chroma is below this many 8-bit levels is monochrome.
MAX_MONOCHROME_CHROMA_LEVELS = 1.5
GAMMA = 2.2

type UnpairedFaces = tuple[Sequence[FaceObservation], Sequence[FaceObservation]]


def compare_views(
    view: View,
    other: View,
    face_pairs: Sequence[FacePair],
    unpaired_faces: UnpairedFaces,
) -> tuple[RetakeCheck, RetakeCheck]:
    """Return the check of `view` with `other` as its keeper, and the reverse check.

    Args:
        view: The first picture.
        other: The second picture.
        face_pairs: The faces, in `view` and in `other`, of each person who was recognised in both.
        unpaired_faces: The remaining faces of `view`, and those of `other`.
    """
    scene_matrix = align_by_keypoints(view, other)
    if scene_matrix is None and not face_pairs:
        scene_matrix = align_by_translation(view, other)
    face_matrix = _align_by_faces(face_pairs) if face_pairs else None
    matrices = [matrix for matrix in (face_matrix, scene_matrix) if matrix is not None and get_scale_factor(matrix) > 0]
    if not matrices:
        return RetakeCheck("unaligned"), RetakeCheck("unaligned")
    inverse = cv2.invertAffineTransform(matrices[0])
    warps = [warp_view(other, matrix, view) for matrix in matrices]
    reverse_warp = warp_view(view, inverse, other)
    exposure_stops = _measure_exposure_stops(view.pixels, *warps[0])

    verdict: RetakeVerdict = "retake"
    turned_pairs = _pair_turned_faces(unpaired_faces, matrices[0])[: int(MAX_TURNED_FACE_RATIO * len(face_pairs))]
    has_same_heads = all(
        _has_same_head(own.pixels, aligned_pixels, face)
        for index, (own, aligned_pixels) in enumerate(((view, warps[0][0]), (other, reverse_warp[0])))
        for face in set(unpaired_faces[index]) - {pair[index] for pair in turned_pairs}
    )
    if not has_same_heads or _has_replaced_face(unpaired_faces, matrices[0]):
        verdict = "lineup"
    elif _has_moved_face(face_pairs, face_matrix, MAX_GROUP_DISPLACEMENT) or _has_moved_face(
        face_pairs, scene_matrix, MAX_BACKGROUND_DISPLACEMENT
    ):
        verdict = "pose"
    elif not face_pairs and abs(exposure_stops) > MAX_SCENE_EXPOSURE_STOPS:
        verdict = "exposure"
    elif _is_monochrome(view.pixels) != _is_monochrome(other.pixels) or _has_changed_region(
        view, warps, [face for face, _ in (*face_pairs, *turned_pairs)]
    ):
        verdict = "content"

    coverages = float(warps[0][1].mean()) / 255, float(reverse_warp[1].mean()) / 255
    min_coverage, min_reverse_coverage = MIN_COVERAGES[bool(face_pairs)]

    def build_check(source: View, target: View, matrix: Array, sign: int) -> RetakeCheck:
        coverage, reverse_coverage = coverages[::sign]
        is_covered = coverage >= min_coverage and reverse_coverage >= min_reverse_coverage
        centre, target_centre = (np.array(item.pixels.shape[1::-1]) / 2 for item in (source, target))
        offset_x, offset_y = ((transform_points(centre, matrix) - target_centre) / (2 * target_centre)).tolist()
        own_verdict = verdict if is_covered or verdict != "retake" else "framing"
        return RetakeCheck(own_verdict, offset_x, offset_y, sign * exposure_stops)

    return build_check(view, other, matrices[0], 1), build_check(other, view, inverse, -1)


def _align_by_faces(face_pairs: Sequence[FacePair]) -> Array:
    """Return the similarity transform (2, 3) between the faces, in view pixels."""
    factor, shift = fit_face_transform(face_pairs)
    shift *= VIEW_LONG_SIDE_PX
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def _has_moved_face(face_pairs: Sequence[FacePair], matrix: Array | None, max_face_widths: float) -> bool:
    return matrix is not None and any(
        math.dist(transform_points(_get_centre(face), matrix), _get_centre(other))
        > max_face_widths * other.size * VIEW_LONG_SIDE_PX
        for face, other in face_pairs
    )


def _pair_turned_faces(unpaired_faces: UnpairedFaces, matrix: Array) -> list[FacePair]:
    """Pair the faces at one position of which at least one is too turned, covered or blurred to be recognised."""
    pairs: list[FacePair] = []
    for face, other in product(*unpaired_faces):
        is_unassigned = all(face != pair[0] and other != pair[1] for pair in pairs)
        is_recognisable = face.is_clear and other.is_clear
        if (
            is_unassigned
            and not is_recognisable
            and not _has_moved_face([(face, other)], matrix, MAX_GROUP_DISPLACEMENT)
        ):
            pairs.append((face, other))
    return pairs


def _has_replaced_face(unpaired_faces: UnpairedFaces, matrix: Array) -> bool:
    """Return whether two clear faces at one position were not recognised as one person."""
    return any(
        face.is_clear and other.is_clear and not _has_moved_face([(face, other)], matrix, MAX_GROUP_DISPLACEMENT)
        for face, other in product(*unpaired_faces)
    )


def _get_centre(face: FaceObservation) -> Array:
    return VIEW_LONG_SIDE_PX * np.array([face.x, face.y])


def _has_same_head(pixels: Pixels, aligned_pixels: Pixels, face: FaceObservation) -> bool:
    """Return whether `aligned_pixels` shows the head of `face`, which the detector found only in `pixels`."""
    radius = max(round(0.6 * face.size * VIEW_LONG_SIDE_PX), MIN_HEAD_RADIUS_PX)
    centre = _get_centre(face).tolist()
    head = cv2.getRectSubPix(pixels, (2 * radius, 2 * radius), centre)
    surroundings = cv2.getRectSubPix(aligned_pixels, (3 * radius, 3 * radius), centre)
    return bool(cv2.matchTemplate(surroundings, head, cv2.TM_CCOEFF_NORMED).max() >= MIN_HEAD_CORRELATION)


def _has_changed_region(view: View, warps: Sequence[tuple[Pixels, Pixels]], faces: Sequence[FaceObservation]) -> bool:
    """Return whether a region of substance differs under every one of `warps`, which align people and background."""
    side_px, radius_px, face_width_px = SCENE_MAP_SIDE_PX, SCENE_SEARCH_RADIUS_PX, math.inf
    if faces:
        side_px, face_width_px = PEOPLE_MAP_SIDE_PX, PEOPLE_MAP_SIDE_PX * median(face.size for face in faces)
        radius_px = int(np.clip(round(SEARCH_RADIUS_FACE_WIDTHS * face_width_px), *SEARCH_RADIUS_RANGE_PX))
    differences = np.fmin.reduce([compute_difference_map(view.pixels, *warp, side_px, radius_px) for warp in warps])
    if np.isnan(differences).all():
        return True
    # A scene without people must match as closely as from a tripod.
    median_difference = float(np.nanmedian(differences)) if faces else 0
    is_changed = differences > np.interp(median_difference, MEDIAN_DIFFERENCES, DIFFERENCE_THRESHOLDS)
    max_background_px = float(np.interp(median_difference, MEDIAN_DIFFERENCES, MAX_BACKGROUND_REGIONS_PX))
    return bool(
        measure_largest_region(is_changed)
        > np.interp(median_difference, MEDIAN_DIFFERENCES, MAX_REGIONS_FACE_AREAS) * face_width_px**2
        or measure_largest_region(is_changed & ~_make_people_mask(is_changed.shape, faces)) > max_background_px
    )


def _make_people_mask(shape: tuple[int, ...], faces: Sequence[FaceObservation]) -> Array:
    """Return a boolean mask of each face's head, and of its body down to the bottom edge."""
    rows, columns = (np.indices(shape) + 0.5) / max(shape)
    mask = np.zeros(shape, bool)
    for face in faces:
        dx, dy = abs(columns - face.x) / face.size, (rows - face.y) / face.size
        mask |= ((dx < 1) & (dy > -1.1)) | ((dx < 1.6) & (dy > 0.5))
    return mask


def _measure_exposure_stops(pixels: Pixels, aligned_pixels: Pixels, overlap: Pixels) -> float:
    """Return how much brighter `pixels` is than `aligned_pixels`, from their mean levels within `overlap`."""
    level, other_level = (sum(cv2.mean(image, overlap)) + 1 for image in (pixels, aligned_pixels))
    return GAMMA * math.log2(level / other_level)


def _is_monochrome(pixels: Pixels) -> bool:
    return bool(np.ptp(pixels[::4, ::4], axis=2).mean() < MAX_MONOCHROME_CHROMA_LEVELS)

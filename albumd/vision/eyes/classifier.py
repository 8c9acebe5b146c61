"""Per-face eye state scores, with a reason where the state is unknown."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from statistics import fmean

from albumd.findings import CLOSED_SCORE_THRESHOLD, MAX_WINK_OPEN_SCORE, MIN_WINK_CLOSED_SCORE, EyeMethod, UnknownReason
from albumd.vision.arrays import Pixels
from albumd.vision.eyes.calibration import (
    calibrate_prediction,
    compute_features,
    is_touching_neighbour,
    load_calibration,
)
from albumd.vision.eyes.cascade import compute_cascade_closed_scores
from albumd.vision.eyes.first_stage import EyePrediction, predict_eye_state
from albumd.vision.eyes.second_stage import is_uncertain, predict_member_logits
from albumd.vision.faces.iris import detect_eye_contours
from albumd.vision.faces.mesh import FaceMesh, refine_mesh
from albumd.vision.quality import FaceQuality, measure_quality

# Each limit accepts over 99% of the clearly open-eyed training faces.
MIN_FACE_WIDTH_PX = 38
MAX_YAW_DEGREES = 48
MIN_SHARPNESS = 0.25
MIN_HIGHLIGHT_LEVEL = 25
MAX_HIDDEN_PROBABILITY = 0.1
# Below this width an iris is still visible, but closed and narrow eyes are indistinguishable.
MIN_BLINK_FACE_WIDTH_PX = 42
# A face in a downscaled image is reclassified at full size if it is narrower than the maximum and its closed score
# reaches the minimum.
MAX_RECHECK_FACE_WIDTH_PX, MIN_RECHECK_CLOSED_SCORE = 70, 0.1
# Within this range of closed scores, a one-pixel shift of the crop can change the classification.
BORDERLINE_SCORE_RANGE = 0.2, 0.8
MAX_WINK_YAW_DEGREES, MAX_WINK_GAP_RATIO = 22, 0.55


@dataclass(frozen=True)
class EyeClassification:
    """The eye state of one face. See `findings.Face` for the fields."""

    closed_score: float
    right_closed_score: float
    left_closed_score: float
    reason: UnknownReason | None
    down_score: float | None = None
    lid_gap: float | None = None
    blink_score: float | None = None


def classify_eyes(pixels: Pixels, meshes: Sequence[FaceMesh], method: EyeMethod = "network") -> list[EyeClassification]:
    """Classify the eyes of each of `meshes` in `pixels`: RGB, uint8, shape (height, width, 3)."""
    return [classify_face_eyes(pixels, mesh, measure_quality(pixels, mesh), method, meshes=meshes) for mesh in meshes]


def classify_face_eyes(
    pixels: Pixels,
    mesh: FaceMesh,
    quality: FaceQuality,
    method: EyeMethod,
    load_full_pixels: Callable[[], Pixels] | None = None,
    meshes: Sequence[FaceMesh] = (),
) -> EyeClassification:
    """Classify the eyes of the face `mesh` in `pixels`: RGB, uint8, shape (height, width, 3).

    If `pixels` is downscaled, `load_full_pixels` returns the full-size image. It is expensive, so it is called only for
    a small face that may be blinking. `meshes` are all the faces of the photo, which give the context of a blink.
    """
    reason = get_quality_reason(mesh, quality)
    if method == "cascade":
        right_score, left_score = compute_cascade_closed_scores(pixels, mesh)
        return EyeClassification(min(right_score, left_score), right_score, left_score, reason)
    prediction = predict_eye_state(pixels, mesh)
    if reason is None:
        if is_uncertain(prediction) and not _is_wink(pixels, mesh, prediction):
            prediction = _run_second_stage(pixels, mesh, prediction, is_touching_neighbour(mesh, meshes))
        reason = get_prediction_reason(mesh, prediction)
    if (
        load_full_pixels
        and mesh.width_px < MAX_RECHECK_FACE_WIDTH_PX
        and prediction.closed_probability >= MIN_RECHECK_CLOSED_SCORE
        and reason in (None, "too small")
    ):
        full_pixels = load_full_pixels()
        scale = full_pixels.shape[1] / pixels.shape[1]
        scaled_mesh, *neighbours = (
            FaceMesh((face.points + 0.5) * scale - 0.5, face.logit)
            for face in (mesh, *(other for other in meshes if other is not mesh))
        )
        full_mesh = refine_mesh(full_pixels, scaled_mesh)
        full_quality = measure_quality(full_pixels, full_mesh)
        return classify_face_eyes(full_pixels, full_mesh, full_quality, method, meshes=neighbours)
    return EyeClassification(
        prediction.closed_probability,
        prediction.right_closed_probability,
        prediction.left_closed_probability,
        reason,
        prediction.down_probability,
        prediction.lid_gap,
        prediction.blink_probability,
    )


def _predict_calibrated_state(pixels: Pixels, mesh: FaceMesh, prior: EyePrediction, is_touching: bool) -> EyePrediction:
    features = compute_features(predict_member_logits(pixels, mesh).mean(axis=0), prior, mesh, is_touching)
    return calibrate_prediction(features, prior, load_calibration())


def _run_second_stage(pixels: Pixels, mesh: FaceMesh, prior: EyePrediction, is_touching: bool) -> EyePrediction:
    """Run the second stage. Average a borderline result with a second prediction on the full mesh."""
    prediction = _predict_calibrated_state(pixels, mesh, prior, is_touching)
    if not BORDERLINE_SCORE_RANGE[0] < prediction.closed_probability < BORDERLINE_SCORE_RANGE[1]:
        return prediction
    full_mesh = refine_mesh(pixels, mesh)
    refitted_prediction = _predict_calibrated_state(
        pixels, full_mesh, predict_eye_state(pixels, full_mesh), is_touching
    )
    return EyePrediction(*map(fmean, zip(astuple(prediction), astuple(refitted_prediction), strict=True)))


def _is_wink(pixels: Pixels, mesh: FaceMesh, first_stage: EyePrediction) -> bool:
    """Return whether the iris model confirms a wink. The first stage often classifies a shadowed eye as closed."""
    min_score, max_score = sorted((first_stage.right_closed_probability, first_stage.left_closed_probability))
    if (
        min_score >= MAX_WINK_OPEN_SCORE
        or max_score < MIN_WINK_CLOSED_SCORE
        or first_stage.closed_probability >= MIN_RECHECK_CLOSED_SCORE
        or abs(mesh.yaw_degrees) > MAX_WINK_YAW_DEGREES
    ):
        return False
    min_gap, max_gap = sorted(eye.lid_gap for eye in detect_eye_contours(pixels, mesh))
    return min_gap < MAX_WINK_GAP_RATIO * max_gap


def get_quality_reason(mesh: FaceMesh, quality: FaceQuality) -> UnknownReason | None:
    """Return why the size, pose or image `quality` of `mesh` rules out a classification, or None."""
    if mesh.width_px < MIN_FACE_WIDTH_PX:
        return "too small"
    if abs(mesh.yaw_degrees) > MAX_YAW_DEGREES:
        return "turned away"
    if quality.highlight_level < MIN_HIGHLIGHT_LEVEL:
        return "too dark"
    return "too blurred" if quality.sharpness < MIN_SHARPNESS else None


def get_prediction_reason(mesh: FaceMesh, prediction: EyePrediction) -> UnknownReason | None:
    """Return why `prediction` is unreliable for the face `mesh`, or None."""
    if prediction.hidden_probability > MAX_HIDDEN_PROBABILITY:
        return "hidden"
    is_closed = prediction.closed_probability >= CLOSED_SCORE_THRESHOLD
    return "too small" if is_closed and mesh.width_px < MIN_BLINK_FACE_WIDTH_PX else None

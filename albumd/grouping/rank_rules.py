"""Scoring of the frames of a burst. Each person is compared with their track: their own faces in all the frames."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median_high, median_low
from typing import Literal, NamedTuple

from albumd.db.queries.ranks import RankedFace, RankedFrame
from albumd.findings import CLOSED_SCORE_THRESHOLD, MIN_EXPOSURE_SCORE, MIN_SHARPNESS_SCORE

Flaw = Literal["blink", "away", "half_blink", "grimace", "blurred", "hidden"]

# A confident blink or a turned head costs 1. A flaw is reported from this cost.
MIN_REPORTED_FLAW_COST = 0.5
# A minor cost is reported if it exceeds the best frame's by more than this.
MIN_REPORTED_COST_DIFFERENCE = 0.06
# A blink that can be corrected from another frame retains this fraction of its cost, so flawless frames rank higher.
CORRECTED_COST_FRACTION = 0.35
# The top-ranked frame is the one that users keep, so another is preferred for correction only by this cost margin.
BEST_FRAME_MARGIN = 0.4
# Maximum pose difference between a face and its eye donor.
MAX_POSE_DIFFERENCE_DEGREES = 20
# Fractions of a person's usual lid gap: the first has no cost, and the second is a full half-blink.
OPEN_LID_GAP_RATIO, HALF_BLINK_LID_GAP_RATIO = 0.8, 0.5
SMILE_NARROWING_FRACTION = 0.3
# The extra weight of the worst face, and the maximum of each minor cost.
WORST_FACE_WEIGHT, BLUR_WEIGHT, EXPOSURE_WEIGHT, SMILE_WEIGHT, RESOLUTION_WEIGHT = 0.5, 1.0, 0.6, 0.2, 0.5
# Clipped highlights cannot be recovered, so clipping a tenth more of the picture is as bad as a black frame.
CLIPPING_WEIGHT = 10
# The costs of individual flaws at full strength. A blurred face costs `MAX_BLURRED_COST` minus its sharpness.
LOOKING_DOWN_COST, HALF_BLINK_COST, BORDERLINE_BLINK_COST, WINK_COST = 0.9, 0.7, 0.45, 0.4
GRIMACE_COST, HIDDEN_COST, MAX_BLURRED_COST = 0.7, 0.6, 1.2

# Singular and plural.
_FLAW_PHRASES: dict[Flaw, tuple[str, str]] = {
    "blink": ("blinks", "blink"),
    "away": ("looks away", "look away"),
    "half_blink": ("has half-closed eyes", "have half-closed eyes"),
    "grimace": ("grimaces", "grimace"),
    "blurred": ("is blurred", "are blurred"),
    "hidden": ("is hidden or out of view", "are hidden or out of view"),
}


class FrameScore(NamedTuple):
    """The costs and flaws of one frame. A lower cost is better."""

    cost: float
    corrected_cost: float
    """The cost after eyes have been borrowed from the other frames."""
    flaws: dict[int, Flaw]
    """The worst flaw by face ID."""
    flaw_summary: str
    """A user-facing list of the flaws; empty if there are none."""
    minor_costs: dict[str, float]
    """The cost of each minor defect, by its user-facing description."""
    has_people: bool


def score_frames(frames: Sequence[RankedFrame]) -> list[FrameScore]:
    """Return the score of each of `frames`, which must be all the frames of one burst."""
    all_tracks = defaultdict(list)
    for frame in frames:
        for face in frame.faces:
            all_tracks[face.person_id].append(face)
    # Exclude passers-by and people in the background.
    tracks = {key: track for key, track in all_tracks.items() if 2 * sum(face.is_main for face in track) >= len(track)}
    expected_face_count = sum(2 * len(track) >= len(frames) for track in tracks.values())
    return [_score_frame(frame, frames, tracks, expected_face_count) for frame in frames]


def describe_rank(score: FrameScore, best_score: FrameScore) -> str:
    """Return the user-facing reason for the rank of `score`. `best_score` has the lowest cost in the burst."""
    if score.flaw_summary:
        return score.flaw_summary
    if score is best_score:
        return "Nobody blinks or looks away" if score.has_people else "The best focus and light"
    differences = {reason: cost - best_score.minor_costs[reason] for reason, cost in score.minor_costs.items()}
    main_reason = max(differences, key=differences.__getitem__)
    return main_reason if differences[main_reason] > MIN_REPORTED_COST_DIFFERENCE else "Much like the best shot"


def _score_frame(
    frame: RankedFrame, frames: Sequence[RankedFrame], tracks: dict[int, list[RankedFace]], expected_face_count: int
) -> FrameScore:
    faces = [face for face in frame.faces if face.person_id in tracks]
    face_costs = [_compute_flaw_costs(face, tracks[face.person_id]) for face in faces]
    corrected_costs = [
        _discount_blink(costs) if face.is_blink and _has_eye_donor(face, tracks[face.person_id]) else costs
        for face, costs in zip(faces, face_costs, strict=True)
    ]
    flaws = {
        face.id: max(costs, key=costs.__getitem__)
        for face, costs in zip(faces, face_costs, strict=True)
        if max(costs.values()) >= MIN_REPORTED_FLAW_COST
    }
    # Compare counts rather than person IDs, because an unmatched face most likely belongs to the missing person.
    missing_count = max(expected_face_count - len(faces), 0)
    blurs = [_compute_blur(face.sharpness, [other.sharpness for other in tracks[face.person_id]]) for face in faces]
    exposure_losses = [max(other.exposure for other in tracks[face.person_id]) - face.exposure for face in faces]
    if not faces:
        blurs = [_compute_blur(frame.sharpness, [other.sharpness for other in frames])]
        exposure_losses = [
            max(other.exposure for other in frames) - frame.exposure + _compute_clipping_loss(frame, frames)
        ]
    size_ratio = frame.long_side_px / max(other.long_side_px for other in frames)
    minor_costs = {
        "Softer than the best shot": BLUR_WEIGHT * fmean(blurs),
        "Worse lit than the best shot": EXPOSURE_WEIGHT * fmean(exposure_losses),
        "Fewer smiles than the best shot": SMILE_WEIGHT * (1 - fmean([face.smile for face in faces] or [0])),
        "A smaller file than the best shot": RESOLUTION_WEIGHT * (1 - size_ratio),
    }
    is_badly_exposed = frame.exposure < MIN_EXPOSURE_SCORE
    base_cost, group_cost = sum(minor_costs.values()) + is_badly_exposed, _compute_group_cost(face_costs, missing_count)
    flaw_counts = Counter(flaws.values()) + Counter[Flaw]({"hidden": missing_count})
    phrases = [_describe_flaw(flaw, flaw_counts[flaw]) for flaw in _FLAW_PHRASES if flaw_counts[flaw]]
    phrases += ["blurry"] * (frame.sharpness < MIN_SHARPNESS_SCORE and not flaw_counts["blurred"])
    phrases += ["too dark or too bright"] * is_badly_exposed
    return FrameScore(
        cost=group_cost + base_cost,
        corrected_cost=_compute_group_cost(corrected_costs, missing_count) + base_cost,
        flaws=flaws,
        flaw_summary=", ".join(phrases).capitalize(),
        minor_costs=minor_costs | {"Less direct looks than the best shot": group_cost},
        has_people=bool(faces),
    )


def _compute_flaw_costs(face: RankedFace, track: Sequence[RankedFace]) -> dict[Flaw, float]:
    open_eye_scores = [other.closed_score for other in track if other.eye_state == "open"]
    # Subtract the person's baseline, because narrow eyes have a raised closed score in every frame.
    excess_score = max(face.closed_score - median_low(open_eye_scores or [0]), 0)
    is_closed = face.eye_state == "closed"
    is_exempt = face.is_marked or (is_closed and not face.is_blink)
    borderline_cost = 0 if is_exempt else BORDERLINE_BLINK_COST * min(excess_score / CLOSED_SCORE_THRESHOLD, 1)
    return {
        "blink": (1 if face.is_marked else (1 + face.closed_score**4) / 2) if face.is_blink else 0,
        # The facing score of closed or covered eyes is unreliable, and must not outweigh the blink.
        "away": LOOKING_DOWN_COST if face.eye_state == "down" else (1 - face.facing) * (0.5 if is_closed else 1),
        "half_blink": max(borderline_cost, _compute_lid_gap_cost(face, track), WINK_COST * (face.eye_state == "wink")),
        "grimace": GRIMACE_COST * face.grimace,
        "blurred": MAX_BLURRED_COST - face.sharpness if face.sharpness < MIN_SHARPNESS_SCORE else 0,
        "hidden": HIDDEN_COST * (face.reason == "hidden" and bool(open_eye_scores)),
    }


def _compute_lid_gap_cost(face: RankedFace, track: Sequence[RankedFace]) -> float:
    """Return the cost of a lid gap below the person's median, excluding the narrowing that a smile causes."""
    if face.eye_state != "open" or face.is_marked or not face.lid_gap:
        return 0
    open_faces = [other for other in track if other.eye_state == "open" and other.lid_gap]
    median_gap = median_high([other.lid_gap for other in open_faces if other.lid_gap])
    excess_smile = max(face.smile - min(other.smile for other in open_faces), 0)
    gap_ratio = face.lid_gap / (median_gap * (1 - SMILE_NARROWING_FRACTION * excess_smile))
    closure = (OPEN_LID_GAP_RATIO - gap_ratio) / (OPEN_LID_GAP_RATIO - HALF_BLINK_LID_GAP_RATIO)
    return HALF_BLINK_COST * min(max(closure, 0), 1)


def _has_eye_donor(face: RankedFace, track: Iterable[RankedFace]) -> bool:
    return face.is_recognised and any(
        donor.eye_state == "open"
        and donor.is_recognised
        and math.hypot(donor.yaw - face.yaw, donor.pitch - face.pitch) <= MAX_POSE_DIFFERENCE_DEGREES
        for donor in track
    )


def _discount_blink(costs: dict[Flaw, float]) -> dict[Flaw, float]:
    return {**costs, "blink": CORRECTED_COST_FRACTION * costs["blink"], "half_blink": 0}


def _compute_group_cost(face_costs: Iterable[dict[Flaw, float]], missing_count: int) -> float:
    person_costs = [max(costs.values()) for costs in face_costs] + [1.0] * missing_count
    return sum(person_costs) + WORST_FACE_WEIGHT * max(person_costs, default=0)


def _compute_blur(sharpness: float, burst_scores: Iterable[float]) -> float:
    """Return the fraction of detail lost relative to the best of `burst_scores`, inverting the score's saturation."""
    detail, max_detail = (math.sqrt(-math.log(max(1 - score, 1e-9))) for score in (sharpness, max(burst_scores)))
    return 1 - detail / max_detail if max_detail else 0


def _compute_clipping_loss(frame: RankedFrame, frames: Iterable[RankedFrame]) -> float:
    """Return the exposure loss from highlights that another frame preserves. A white sky in all of them has none."""
    return CLIPPING_WEIGHT * (frame.clipped_fraction - min(other.clipped_fraction for other in frames))


def _describe_flaw(flaw: Flaw, person_count: int) -> str:
    singular, plural = _FLAW_PHRASES[flaw]
    return f"1 person {singular}" if person_count == 1 else f"{person_count} people {plural}"

"""Analysis results, as plain values that import no vision library.

Coordinates are in pixels of the upright image, with pixel centres at integers. Scores range from 0 to 1. Left and right
are from the subject's point of view.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Point = tuple[float, float]
FieldValues = dict[str, Any]
EyeMethod = Literal["network", "cascade"]
UnknownReason = Literal["hidden", "turned away", "too small", "too blurred", "too dark"]
ImageKind = Literal["photo", "screenshot", "document"]
RetakeVerdict = Literal["retake", "lineup", "pose", "exposure", "content", "framing", "unaligned"]
RedEyeSource = Literal["face", "search", "both", "click"]

# Default of `[eyes] closed_threshold`: the minimum `closed_score` of a `closed` face. It was chosen by
# cross-validation on family photos, to find over 80% of blinks.
CLOSED_SCORE_THRESHOLD = 0.35
# A `closed` face is a blink if its blink score is at least this.
BLINK_SCORE_THRESHOLD = 0.6
# A face that is not `closed` is a `wink` if one eye's closed score reaches the minimum and the other's is below the
# maximum.
MIN_WINK_CLOSED_SCORE, MAX_WINK_OPEN_SCORE = 0.9, 0.1
# Fraction of a face's quality score that is deducted for closed eyes.
BLINK_PENALTY = 0.7
# Below these scores a photo is classified as blurry, and as underexposed or overexposed, respectively.
MIN_SHARPNESS_SCORE, MIN_EXPOSURE_SCORE = 0.45, 0.3
# A face with a lower `facing` score is classified as looking away.
MIN_FACING_SCORE = 0.5


class Box(NamedTuple):
    """An axis-aligned rectangle: top-left corner, width and height, in pixels."""

    x: float
    y: float
    w: float
    h: float

    @property
    def centre(self) -> Point:
        """The (x, y) coordinates of the centre."""
        return self.x + self.w / 2, self.y + self.h / 2

    def contains_point(self, x: float, y: float) -> bool:
        """Return whether (`x`, `y`) is inside the box or on its border."""
        return 0 <= x - self.x <= self.w and 0 <= y - self.y <= self.h


class Landmarks(NamedTuple):
    """The stored subset of the mesh points, sufficient to crop the eyes and to refit the mesh."""

    right_eye_outer: Point
    right_eye_inner: Point
    left_eye_inner: Point
    left_eye_outer: Point
    nose_tip: Point
    right_mouth_corner: Point
    left_mouth_corner: Point
    forehead: Point
    chin: Point


@dataclass(frozen=True)
class Face:
    """The position, pose and scores of one detected face."""

    box: Box
    landmarks: Landmarks
    closed_score: float
    left_closed_score: float
    right_closed_score: float
    reason: UnknownReason | None
    """Why the eye state is unknown, or None if it is known."""
    red_score: float
    sharpness: float
    exposure: float
    yaw: float
    """Degrees; positive when the face is turned towards the right of the image."""
    pitch: float
    """Degrees; positive when the face is tilted up."""
    roll: float
    """Degrees; positive when the face is rotated clockwise."""
    clarity: float
    """Quality from sharpness, exposure and pose. The index applies `BLINK_PENALTY`, as users can override eye state."""
    appearance: bytes
    """Signature that distinguishes people within a burst; see `vision.similarity`."""
    down_score: float | None = None
    """Probability of a downward gaze, or None if the `EyeMethod` does not estimate it."""
    blink_score: float | None = None
    """Probability that closed eyes are a blink, or None if the `EyeMethod` does not estimate it."""
    lid_gap: float | None = None
    """Height-to-width ratio of the eye opening, or None if the `EyeMethod` does not estimate it."""
    smile: float | None = None
    facing: float | None = None
    grimace: float | None = None
    """See `vision.expression` for `smile`, `facing` and `grimace`."""


class FaceObservation(NamedTuple):
    """One face in one frame. Its centre (`x`, `y`) and width (`size`) are fractions of the image's long side."""

    appearance: bytes
    x: float
    y: float
    size: float
    is_clear: bool = True
    """Whether the face is frontal, large and sharp enough for `appearance` to be reliable."""


@dataclass(frozen=True)
class RedEye:
    """A detected red pupil with centre (`x`, `y`) and radius `r`, in pixels."""

    x: float
    y: float
    r: float
    score: float
    source: RedEyeSource
    face_index: int | None = None


@dataclass(frozen=True)
class Analysis:
    """The complete analysis result for one image."""

    faces: tuple[Face, ...]
    red_eyes: tuple[RedEye, ...]
    scene: bytes
    """Signature for detecting photos of the same scene; see `vision.similarity`."""
    texture: bytes | None = None
    """Signature for detecting copies of the same frame."""
    sharpness: float | None = None
    exposure: float | None = None
    """`sharpness` and `exposure` describe the main faces, or the whole image if it has none."""
    image_kind: ImageKind | None = None
    clipped_fraction: float | None = None
    """The fraction of the pixels that are overexposed in at least one channel."""


class RetakeCheck(NamedTuple):
    """The comparison of a picture with a possible keeper. The measurements are None if they cannot be aligned."""

    verdict: RetakeVerdict
    """`retake` if the keeper shows all that the picture does, or else what differs."""
    offset_x: float | None = None
    offset_y: float | None = None
    """The picture's centre relative to the keeper's, in fractions of the keeper's width and height."""
    exposure_stops: float | None = None
    """Positive if the picture is brighter than the keeper."""


@dataclass
class PartialAnalysis:
    """The results of a subset of the analysis parts, keyed by field name, which is also the column name."""

    face_fields: list[FieldValues]
    """Fields of `Face`."""
    picture_fields: FieldValues
    """Fields of `Analysis`."""
    red_eyes: tuple[RedEye, ...] | None = None

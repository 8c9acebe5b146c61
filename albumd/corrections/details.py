"""The kind-specific data that a proposal or a source passes from `propose` to `apply`."""

from pathlib import Path
from typing import NamedTuple

from albumd.db.queries.videos import VideoFile
from albumd.findings import Box, Landmarks, RedEye


class BlinkDetail(NamedTuple):
    """The detail of a closed-eyes proposal."""

    landmarks: Landmarks
    video: VideoFile | None
    is_marked: bool
    """Whether the user marked the eyes as closed, which overrides the video."""


class VideoSourceDetail(NamedTuple):
    """The detail of a source that borrows eyes from the photo's video."""

    video: VideoFile
    is_sharpness_required: bool = False


class PhotoSourceDetail(NamedTuple):
    """The detail of a source that borrows eyes from a donor photo."""

    has_matching_name: bool


class FaceDetail(NamedTuple):
    """The detail of a best-take proposal."""

    flaw: str | None
    """The value of `Person.flaw`, or None if the user chose a face."""
    landmarks: Landmarks | None


class HeadRegion(NamedTuple):
    """A face's box and in-plane rotation."""

    box: Box
    roll_degrees: float


class BackgroundFrame(NamedTuple):
    """The fields of the `PhotoFile` of a third frame, which may show background that both heads occlude."""

    path: Path
    file_hash: str
    picture_hash: str


class SwapDetail(NamedTuple):
    """The detail of a best-take source: the heads in both frames."""

    roll_degrees: float
    neighbours: tuple[HeadRegion, ...]
    donor_region: HeadRegion
    donor_neighbours: tuple[HeadRegion, ...]
    donor_red_eyes: tuple[RedEye, ...]
    pose_difference_degrees: float
    is_recognised: bool
    background_frames: tuple[BackgroundFrame, ...] = ()

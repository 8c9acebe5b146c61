"""Application of closed-eye corrections. Runs in workers."""

from typing import TYPE_CHECKING

from albumd.corrections.canvas import Canvas
from albumd.corrections.closed_eyes.propose import BLINK_UNCONFIRMED_MESSAGE, NOT_BLINK_MESSAGE
from albumd.corrections.details import BlinkDetail, PhotoSourceDetail, VideoSourceDetail
from albumd.corrections.plan import CorrectionRefusedError, CorrectionSource, Donor, Proposal
from albumd.vision.opening import OpeningRefusedError, borrow_eyes, invent_eyes
from albumd.vision.opening.donor_transfer import DEFAULT_DONOR_LIMITS, KNOWN_PERSON_LIMITS

if TYPE_CHECKING:
    from albumd.corrections.closed_eyes.video import VideoFaceDonor


def apply_correction(canvas: Canvas, proposal: Proposal, source: CorrectionSource) -> None:
    """Open the eyes of `proposal` on `canvas` using `source`, or raise CorrectionRefusedError."""
    blink, donor, detail = proposal.detail, source.donor, source.detail
    assert isinstance(blink, BlinkDetail)
    is_requested = proposal.is_explicit or blink.is_marked or source.is_chosen
    video_donor = None if is_requested and donor else _get_video_donor(canvas, blink, is_full_search=is_requested)
    if video_donor and video_donor.is_closed_throughout and not is_requested:
        raise CorrectionRefusedError(NOT_BLINK_MESSAGE)
    if source.is_blink_required and not (video_donor and video_donor.has_blink):
        raise CorrectionRefusedError(BLINK_UNCONFIRMED_MESSAGE)
    try:
        if donor and isinstance(detail, PhotoSourceDetail):
            limits = KNOWN_PERSON_LIMITS if detail.has_matching_name else DEFAULT_DONOR_LIMITS
            borrow_eyes(canvas.pixels, blink.landmarks, canvas.decode_donor_faces(donor), donor.landmarks, limits)
        elif video_donor and isinstance(detail, VideoSourceDetail):
            video_donor.transfer_eyes(is_sharpness_required=detail.is_sharpness_required)
        else:
            reference_face = video_donor.get_open_eye_frame() if video_donor else None
            if reference_face is None and isinstance(detail, Donor) and not canvas.has_invented_eyes(detail.file):
                reference_face = canvas.decode_donor_faces(detail), detail.landmarks
            invent_eyes(canvas.pixels, blink.landmarks, reference_face)
    except OpeningRefusedError as error:
        video_reason = video_donor.unusable_reason if video_donor else None
        raise CorrectionRefusedError(f"{video_reason}, and {error}" if video_reason else str(error)) from error


def _get_video_donor(canvas: Canvas, blink: BlinkDetail, *, is_full_search: bool) -> VideoFaceDonor | None:
    if (video := blink.video) is None:
        return None
    # Import the video decoder only for photos that have a video.
    from albumd.corrections.closed_eyes.video import VideoFaceDonor

    return canvas.get_or_compute(
        repr(blink), lambda: VideoFaceDonor(canvas, video, blink.landmarks, is_full_search=is_full_search)
    )

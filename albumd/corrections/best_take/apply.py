"""Application of face replacements. Runs in workers."""

from collections.abc import Iterable, Iterator
from itertools import starmap

from albumd.corrections.canvas import Canvas
from albumd.corrections.details import FaceDetail, SwapDetail
from albumd.corrections.plan import (
    CLOSED_EYES_KIND,
    PCA_METHOD,
    CorrectionRefusedError,
    CorrectionSource,
    PhotoFile,
    Proposal,
)
from albumd.db.queries.copies import Correction
from albumd.vision import head_swap
from albumd.vision.arrays import Array, Pixels
from albumd.vision.head_swap import Head, Subject
from albumd.vision.redeye import correct_red_eyes


def is_redundant(canvas: Canvas, proposal: Proposal, corrections: Iterable[Correction]) -> bool:
    """Return whether `proposal` would replace a face that has no flaw, either originally or after `corrections`."""
    detail = proposal.detail
    if not isinstance(detail, FaceDetail) or proposal.existing_correction:
        return False
    if detail.flaw == "blink":
        return any(
            correction.kind == CLOSED_EYES_KIND and correction.method != PCA_METHOD
            for correction in corrections
            if proposal.box.contains_point(*correction.box.centre)
        )
    landmarks = detail.landmarks
    return detail.flaw == "glance" and not (landmarks and head_swap.is_gaze_averted(canvas.pixels, landmarks))


def apply_correction(canvas: Canvas, proposal: Proposal, source: CorrectionSource) -> None:
    """Replace the head of `proposal` on `canvas` with that of `source`, or raise CorrectionRefusedError."""
    donor, swap = source.donor, source.detail
    assert donor and isinstance(swap, SwapDetail)
    if canvas.has_invented_eyes(donor.file):
        raise CorrectionRefusedError("the other frame has invented eyes")
    donor_pixels = canvas.decode_donor(donor.file)
    if not source.is_chosen and head_swap.is_gaze_averted(donor_pixels, donor.landmarks):
        raise CorrectionRefusedError("they look aside in the other frame too")
    correct_red_eyes(donor_pixels, swap.donor_red_eyes)
    alignment = _align_frame(canvas, donor.file, donor_pixels)
    neighbours = [Head.from_box(*region) for region in swap.neighbours]
    donor_neighbours = [Head.from_box(*region) for region in swap.donor_neighbours]
    try:
        head_swap.build_head_composite(
            Subject(canvas.pixels, Head.from_box(proposal.box, swap.roll_degrees), neighbours),
            Subject(donor_pixels, Head.from_box(*swap.donor_region), donor_neighbours),
            alignment,
            pose_difference_degrees=swap.pose_difference_degrees,
            is_recognised=swap.is_recognised,
            background_frames=_iter_background_frames(canvas, swap),
        ).write_pixels()
    except head_swap.HeadSwapRefusedError as error:
        raise CorrectionRefusedError(str(error)) from error


def _align_frame(canvas: Canvas, file: PhotoFile, pixels: Pixels) -> Array | None:
    return canvas.get_or_compute(f"frames {file.picture_hash}", lambda: head_swap.align_frames(canvas.pixels, pixels))


def _iter_background_frames(canvas: Canvas, swap: SwapDetail) -> Iterator[tuple[Pixels, Array]]:
    """Decode and align each background frame of `swap` on demand, omitting any that cannot be used."""
    for file in starmap(PhotoFile, swap.background_frames):
        if not canvas.has_invented_eyes(file):
            pixels = canvas.decode_donor(file)
            if (transform := _align_frame(canvas, file, pixels)) is not None:
                yield pixels, transform

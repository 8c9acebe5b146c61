"""Application of red-eye corrections. Runs in workers."""

from albumd.corrections.canvas import Canvas
from albumd.corrections.plan import CorrectionRefusedError, CorrectionSource, Proposal
from albumd.findings import RedEye
from albumd.vision.redeye import correct_red_eyes


def apply_correction(canvas: Canvas, proposal: Proposal, source: CorrectionSource) -> None:
    """Darken the pupil of `proposal` on `canvas`, or raise CorrectionRefusedError."""
    # Correct all pupils in one call, because both pupils of a face must get the same shade.
    pupils = [item.detail for item in canvas.plan.proposals if isinstance(item.detail, RedEye) and item.sources]
    if proposal.detail not in canvas.get_or_compute("red eyes", lambda: correct_red_eyes(canvas.pixels, pupils)):
        raise CorrectionRefusedError("at full size it is not plainly red")

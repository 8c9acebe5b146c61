"""The `apply` function of each kind of correction. Only workers import this module."""

from collections.abc import Callable

from albumd.corrections.best_take import apply as best_take
from albumd.corrections.canvas import Canvas
from albumd.corrections.closed_eyes import apply as closed_eyes
from albumd.corrections.plan import CLOSED_EYES_KIND, FACE_KIND, RED_EYE_KIND, CorrectionSource, Proposal
from albumd.corrections.red_eye import apply as red_eye

# Each function modifies `Canvas.pixels` or raises CorrectionRefusedError.
APPLY_FUNCTIONS: dict[str, Callable[[Canvas, Proposal, CorrectionSource], None]] = {
    RED_EYE_KIND: red_eye.apply_correction,
    CLOSED_EYES_KIND: closed_eyes.apply_correction,
    FACE_KIND: best_take.apply_correction,
}

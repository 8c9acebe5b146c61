"""Closed-eye correction, by transfer from a donor photo or by synthesis."""

from albumd.vision.opening.donor_transfer import borrow_eyes
from albumd.vision.opening.errors import OpeningRefusedError
from albumd.vision.opening.synthesis import invent_eyes

__all__ = ["OpeningRefusedError", "borrow_eyes", "invent_eyes"]

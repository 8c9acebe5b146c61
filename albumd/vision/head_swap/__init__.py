"""Replacement of a head with the same person's head from another frame of a burst, for a best take."""

from albumd.vision.head_swap.alignment import align_frames
from albumd.vision.head_swap.errors import HeadSwapRefusedError
from albumd.vision.head_swap.gaze import is_gaze_averted
from albumd.vision.head_swap.pipeline import Subject, build_head_composite
from albumd.vision.head_swap.view import Head

__all__ = ["Head", "HeadSwapRefusedError", "Subject", "align_frames", "build_head_composite", "is_gaze_averted"]

"""Boosted cascades of Haar features, for any window size (Viola and Jones, 2001)."""

from albumd.vision.cascade.classifier import Cascade, load_cascade
from albumd.vision.cascade.windows import sliding_windows

__all__ = ["Cascade", "load_cascade", "sliding_windows"]

"""Red-eye detection, with or without a detected face, and red-eye correction."""

from albumd.vision.redeye.click import detect_red_eye_at_point
from albumd.vision.redeye.correction import correct_red_eyes
from albumd.vision.redeye.detector import detect_red_eyes

__all__ = ["correct_red_eyes", "detect_red_eye_at_point", "detect_red_eyes"]

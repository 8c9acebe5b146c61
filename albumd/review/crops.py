"""Crop regions and output sizes of previews. A `size` is the photo's upright (width, height) in pixels."""

import math
from dataclasses import dataclass

from albumd.findings import Box

# Long sides, chosen for screens with a device pixel ratio of 2 or 3.
THUMBNAIL_SIDE_PX = 560
CLOSE_UP_SIDE_PX = 480
COMPARISON_SIDE_PX = 1000
SCREEN_SIDE_PX = 2000
# The zoomed image: a full 24 MP photo, which is about the limit of a phone browser.
DETAIL_SIDE_PX = 6000

CLOSE_UP_CROP_SCALE = 1.55
COMPARISON_ASPECT_RATIO = 3 / 2
# A comparison of opened eyes shows the whole face.
FACE_CROP_SCALE = 1.15
# A comparison of a replaced head includes the hair and shoulders.
HEAD_CROP_SCALE = 3.6
# A comparison of pupils includes the lids and brow: this many pupil widths, plus a margin around a pair.
PUPIL_CROP_SCALE = 5
EYE_PAIR_CROP_SCALE = 1.3
# Shows a single eye at about the same size as each eye of a pair.
SINGLE_EYE_CROP_SCALE = 2.4


@dataclass(frozen=True)
class PreviewCrop:
    """A region of a photo to preview. It is never upscaled, because the browser can do that from fewer bytes."""

    name: str
    box: Box
    long_side_px: int

    @property
    def scale(self) -> float:
        """The ratio of output pixels to photo pixels, at most 1."""
        return min(1, self.long_side_px / max(self.box.w, self.box.h))


def build_full_crop(name: str, size: tuple[int, int], long_side_px: int) -> PreviewCrop:
    """Return a crop of the whole photo."""
    return PreviewCrop(name, Box(0, 0, *size), long_side_px)


def build_close_up_crop(name: str, subject: Box, size: tuple[int, int]) -> PreviewCrop:
    """Return a square crop around `subject`."""
    return PreviewCrop(name, expand_box(subject, CLOSE_UP_CROP_SCALE, 1, size), CLOSE_UP_SIDE_PX)


def build_comparison_crop(
    name: str, face_box: Box | None, pupil_boxes: list[Box], size: tuple[int, int], *, is_whole_head: bool = False
) -> PreviewCrop:
    """Return a crop around `face_box`, or around `pupil_boxes` if `face_box` is None."""
    if face_box:
        scale = HEAD_CROP_SCALE if is_whole_head else FACE_CROP_SCALE
        return PreviewCrop(name, expand_box(face_box, scale, COMPARISON_ASPECT_RATIO, size), COMPARISON_SIDE_PX)
    eyes_box = compute_bounding_box([expand_box(pupil, PUPIL_CROP_SCALE, 1, size) for pupil in pupil_boxes])
    scale = EYE_PAIR_CROP_SCALE if len(pupil_boxes) > 1 else SINGLE_EYE_CROP_SCALE
    return PreviewCrop(name, expand_box(eyes_box, scale, COMPARISON_ASPECT_RATIO, size), COMPARISON_SIDE_PX)


def expand_box(subject: Box, scale: float, aspect_ratio: float, size: tuple[int, int]) -> Box:
    """Enlarge `subject` by `scale` to `aspect_ratio` (width / height), within the photo.

    Near the left or right edge the box narrows to keep `subject` centred, because the page crops it further.
    """
    height = max(1, scale * max(subject.h, subject.w / aspect_ratio))
    max_width = subject.w + 2 * max(0, min(subject.x, size[0] - subject.x - subject.w))
    w, h = min(height * aspect_ratio, max(1, max_width), size[0]), min(height, size[1])
    x = min(max(subject.x + (subject.w - w) / 2, 0), size[0] - w)
    y = min(max(subject.y + (subject.h - h) / 2, 0), size[1] - h)
    return Box(x, y, w, h)


def compute_bounding_box(boxes: list[Box]) -> Box:
    """Return the smallest box that contains all `boxes`."""
    x, y = min(box.x for box in boxes), min(box.y for box in boxes)
    return Box(x, y, max(box.x + box.w for box in boxes) - x, max(box.y + box.h for box in boxes) - y)


def compute_decode_side(crops: list[PreviewCrop], size: tuple[int, int]) -> int:
    """Return the smallest decoded long side, in pixels, that gives all `crops` their full resolution."""
    return math.floor(max(size) * max(crop.scale for crop in crops))

"""Properties of a whole image that limit culling: whether it is a document or screenshot, and how much is clipped."""

from collections.abc import Sequence

import cv2
import numpy as np

from albumd.findings import ImageKind
from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import Pyramid

MIN_LONG_SIDE_PX, TILE_SIDE_PX, MAX_STROKE_WIDTH_PX = 400, 16, 7
# A face of this fraction of the long side is the picture's subject, even in front of a whiteboard.
MIN_SUBJECT_FRACTION = 0.05
# Paper is at least this bright, and varies within a tile by at most this fraction of its level.
MIN_PAPER_LEVEL, MAX_PAPER_VARIATION = 120, 0.035
# Ink is darker than its paper by this fraction. Unlike a slat or a wire, a line of text is not solid ink.
MIN_INK_CONTRAST, MAX_INK_FRACTION = 0.2, 0.92
MAX_WORD_GAP_PX, MIN_LINE_ASPECT_RATIO, MIN_LINE_THICKNESS_PX = 7, 3, 2
# The fractions of the image that must be paper and lines of text, and the fraction of all ink that must be in lines.
MIN_PAPER_FRACTION, MIN_TEXT_FRACTION, MIN_LINE_INK_FRACTION = 0.15, 0.01, 0.5
# A rendered image has no noise, so this fraction of its pixels equals both horizontal and vertical neighbours.
MIN_RENDERED_FRACTION = 0.45
# Height over width of upright letter and A4 pages, whose scans are also free of noise.
MIN_PAGE_RATIO, MAX_PAGE_RATIO = 1.25, 1.45
MIN_CLIPPED_LEVEL, CLIPPING_SAMPLE_SIDE_PX = 250, 100


def classify_image(pyramid: Pyramid, face_widths_px: Sequence[float]) -> ImageKind:
    """Classify a uint8 RGB image whose detected faces have `face_widths_px`. Text is thin strokes on plain paper."""
    height, width = pyramid.pixels.shape[:2]
    long_side = max(height, width)
    if max(face_widths_px, default=0) >= MIN_SUBJECT_FRACTION * long_side:
        return "photo"
    grey = cv2.cvtColor(pyramid.get_level(pyramid.select_level(long_side / MIN_LONG_SIDE_PX)), cv2.COLOR_RGB2GRAY)
    if min(grey.shape) < TILE_SIDE_PX:
        return "photo"
    is_flat = (grey[1:, 1:] == grey[:-1, 1:]) & (grey[1:, 1:] == grey[1:, :-1])
    is_rendered = np.count_nonzero(is_flat) >= MIN_RENDERED_FRACTION * is_flat.size
    # Only a screen has light text on a dark background.
    if not (_has_text(grey) or (is_rendered and _has_text(cv2.bitwise_not(grey)))):
        return "photo"
    return "screenshot" if is_rendered and not MIN_PAGE_RATIO <= height / width <= MAX_PAGE_RATIO else "document"


def measure_clipped_fraction(pyramid: Pyramid) -> float:
    """Return the fraction of a uint8 RGB image in which at least one channel is overexposed."""
    pixels = pyramid.get_level(pyramid.select_level(max(pyramid.pixels.shape) / CLIPPING_SAMPLE_SIDE_PX))
    return 1 - cv2.mean(cv2.inRange(pixels, np.zeros(3), np.full(3, MIN_CLIPPED_LEVEL - 1.0)))[0] / 255


def _has_text(grey: Pixels) -> bool:
    background = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((MAX_STROKE_WIDTH_PX,) * 2, np.uint8)).astype(
        np.float32
    )
    levels = _average_tiles(background)
    variances = _average_tiles(background * background) - levels * levels
    is_paper = (levels >= MIN_PAPER_LEVEL) & (variances <= (MAX_PAPER_VARIATION * levels) ** 2)
    if is_paper.mean() < MIN_PAPER_FRACTION:
        return False
    paper_mask = is_paper.repeat(TILE_SIDE_PX, axis=0).repeat(TILE_SIDE_PX, axis=1)
    height, width = paper_mask.shape
    ink = ((grey < (1 - MIN_INK_CONTRAST) * background)[:height, :width] & paper_mask).astype(np.uint8)
    has_enough_ink = cv2.countNonZero(ink) >= MIN_TEXT_FRACTION * ink.size / 2
    return has_enough_ink and (_has_text_lines(ink) or _has_text_lines(cv2.transpose(ink)))


def _has_text_lines(ink: Pixels) -> bool:
    """Return whether the binary image `ink` consists mostly of horizontal rows of separate glyphs."""
    rows = cv2.morphologyEx(ink, cv2.MORPH_CLOSE, np.ones((1, MAX_WORD_GAP_PX), np.uint8))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(rows)
    _, _, widths, heights, areas = statistics.T
    ink_fractions = np.bincount(labels[ink > 0].astype(np.intp), minlength=len(areas)) / np.maximum(areas, 1)
    thicknesses = areas / np.maximum(widths, 1)
    is_line = (
        (widths >= MIN_LINE_ASPECT_RATIO * heights) & (widths >= TILE_SIDE_PX) & (thicknesses >= MIN_LINE_THICKNESS_PX)
    )
    line_area = areas[1:][(is_line & (ink_fractions <= MAX_INK_FRACTION))[1:]].sum()
    return bool(line_area >= max(MIN_TEXT_FRACTION * ink.size, MIN_LINE_INK_FRACTION * areas[1:].sum()))


def _average_tiles(image: Array) -> Array:
    rows, columns = (side // TILE_SIDE_PX for side in image.shape)
    tiles = image[: rows * TILE_SIDE_PX, : columns * TILE_SIDE_PX]
    return cv2.resize(tiles, (columns, rows), interpolation=cv2.INTER_AREA)

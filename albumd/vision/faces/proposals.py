"""Two small networks that generate face proposals at any size and rotation.

The proposal network scans each pyramid level. The refinement network corrects or rejects each proposal, given an
upright crop. Both output the same encoding: a logit, an offset in face sizes, a log size ratio, and the cosine and sine
of a rotation.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, Pyramid, halve_image, standardise_crop
from albumd.vision.networks import load_network, load_resized_network

PROPOSAL_MODEL_FILE, REFINEMENT_MODEL_FILE = "face_sweep.tflite", "face_check.tflite"
# Stride of the proposal network's output grid, and the position of the centre of its first cell.
STRIDE_PX, CELL_OFFSET_PX = 8, 1.5
# Face sizes that the network detects. The range exceeds a factor of 2, so that pyramid levels overlap.
MIN_PROPOSAL_SIZE_PX, ANCHOR_SIZE_PX, MAX_PROPOSAL_SIZE_PX = 12, 20, 32
# In log space an exposure change is an additive offset. The constant suppresses noise near black.
LOG_LUT = np.log((np.arange(256, dtype=np.float32) + 12) / 90)
_NEIGHBOUR_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
REFINEMENT_SIZE_PX = (40, 40)
REFINEMENT_CROP_SCALE = 1.7
MAX_LOG_SIZE_RATIO = 0.7


class FaceProposal(NamedTuple):
    """A candidate face square, with centre and size in pixels."""

    x: float
    y: float
    size: float
    angle_radians: float
    """Clockwise rotation of the line through the eyes."""
    logit: float


def propose_faces(pixels: Pixels, min_logit: float, *, is_single_scale: bool = False) -> Iterator[FaceProposal]:
    """Yield proposals of at least `min_logit` for faces of 12 pixels or more in a small uint8 RGB image.

    A face may be proposed at two pyramid levels. With `is_single_scale`, only the first level is scanned.
    """
    step = 1
    while min(pixels.shape[:2]) >= MIN_PROPOSAL_SIZE_PX:
        outputs = _run_proposal_network(pixels)
        logits = np.ascontiguousarray(outputs[..., 0])
        rows, columns = np.nonzero(logits >= np.maximum(cv2.dilate(logits, _NEIGHBOUR_KERNEL), min_logit))
        for row, column, output in zip(rows.tolist(), columns.tolist(), outputs[rows, columns].tolist(), strict=True):
            x, y = ((STRIDE_PX * (cell - 1) + CELL_OFFSET_PX + 0.5) * step - 0.5 for cell in (column, row))
            yield _decode_proposal(output, FaceProposal(x, y, ANCHOR_SIZE_PX * step, 0, 0))
        if is_single_scale:
            return
        pixels, step = halve_image(pixels), 2 * step


def _run_proposal_network(pixels: Pixels) -> Array:
    """Run the proposal network on `pixels`, padded with one black cell because a face may fill the image."""
    bottom_padding, right_padding = (STRIDE_PX + -side % STRIDE_PX for side in pixels.shape[:2])
    padded_image = cv2.copyMakeBorder(pixels, STRIDE_PX, bottom_padding, STRIDE_PX, right_padding, cv2.BORDER_CONSTANT)
    return load_resized_network(PROPOSAL_MODEL_FILE, padded_image.shape).run_with_lut(padded_image, LOG_LUT)[0]


def refine_proposal(pyramid: Pyramid, proposal: FaceProposal) -> FaceProposal:
    """Return `proposal` with the refinement network's position, size, rotation and logit. The image is uint8 RGB."""
    crop = preprocess_proposal_crop(crop_proposal(pyramid, proposal))
    return _decode_proposal(load_network(REFINEMENT_MODEL_FILE)(crop)[0].tolist(), proposal)


def crop_proposal(pyramid: Pyramid, proposal: FaceProposal) -> Pixels:
    """Return the upright crop of `proposal` for the refinement network: RGB, uint8, shape (40, 40, 3)."""
    window = CropWindow(proposal.x, proposal.y, REFINEMENT_CROP_SCALE * proposal.size, proposal.angle_radians)
    return pyramid.crop_window(window, REFINEMENT_SIZE_PX)


def preprocess_proposal_crop(crop: Pixels) -> Array:
    """Standardise a uint8 RGB `crop` by the statistics of its centre. The result is float32, of the same shape."""
    return standardise_crop(crop, crop[8:-8, 8:-8], epsilon=4)


def _decode_proposal(output: list[float], anchor: FaceProposal) -> FaceProposal:
    logit, dx, dy, log_size, cos, sin = output
    rotation = complex(math.cos(anchor.angle_radians), math.sin(anchor.angle_radians))
    offset = complex(dx, dy) * anchor.size * rotation
    size = anchor.size * math.exp(min(max(log_size, -MAX_LOG_SIZE_RATIO), MAX_LOG_SIZE_RATIO))
    angle = math.remainder(anchor.angle_radians + math.atan2(sin, cos), math.tau)
    return FaceProposal(anchor.x + offset.real, anchor.y + offset.imag, size, angle, logit)

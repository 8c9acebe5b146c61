"""Feature extraction for a frontalised face and the clothing below it.

This is not general face recognition: the features only distinguish people in one scene under the same lighting.
"""

import math

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, Pyramid
from albumd.vision.faces.mesh import CHIN_INDEX, FOREHEAD_INDEX, LEFT_CHEEK_INDEX, RIGHT_CHEEK_INDEX, FaceMesh

_OUTLINE_INDICES = np.array([FOREHEAD_INDEX, CHIN_INDEX, RIGHT_CHEEK_INDEX, LEFT_CHEEK_INDEX])
FRONTAL_SIDE_PX, CELLS_PER_SIDE = 40, 10
# A face is sampled from the smallest pyramid level in which it has at least this width.
MIN_FACE_WIDTH_PX = 32
# The cells beside the jaw contain background, which different people can have in common.
HEAD_CELL_MASK = np.ones((CELLS_PER_SIDE, CELLS_PER_SIDE), bool)
HEAD_CELL_MASK[-3:, [0, -1]] = HEAD_CELL_MASK[-1, [1, -2]] = False
GRADIENT_DIRECTIONS = np.array([[math.cos(i * math.pi / 4), math.sin(i * math.pi / 4)] for i in range(4)], np.float32)
# Pools a row of pixels into cells with soft boundaries, so that a small shift changes the features smoothly.
POOLING_MATRIX = cv2.resize(
    cv2.GaussianBlur(np.eye(FRONTAL_SIDE_PX, dtype=np.float32), (1, 5), 1),
    (FRONTAL_SIDE_PX, CELLS_PER_SIDE),
    interpolation=cv2.INTER_AREA,
)
# In log space an exposure change is an additive offset. The constant suppresses noise near black.
LOG_LUT = np.log(np.arange(256, dtype=np.float32) + 12)
# Maps log RGB to luminance and two chroma channels. Chroma has more weight, as it varies less with lighting.
OPPONENT_COLOUR_MATRIX = np.array([[1 / 3, 1 / 3, 1 / 3], [2.1, -2.1, 0], [1.2, 1.2, -2.4]], np.float32)
# Balances the colour features against the gradient features.
COLOUR_WEIGHT = 0.6
# Offset of the chest centre below the face centre, and the chest width. Its height is half its width.
CHEST_OFFSET_FACE_WIDTHS, CHEST_SIZE_FACE_WIDTHS, CHEST_CROP_SIZE_PX = 1.35, 1.5, (16, 8)
CHEST_QUARTILE_INDICES = slice(32, None, 32)


def frontalise_face(pyramid: Pyramid, mesh: FaceMesh, anchors: Array, warp: Array) -> Array:
    """Warp the face to the mean shape and pose. Return float32 log RGB, shape (40, 40, 3).

    `anchors` holds n mesh indices. `warp`, shape (1600, n), maps their positions to the source position of each output
    pixel. The image is uint8 RGB.
    """
    level = pyramid.select_level(mesh.width_px / MIN_FACE_WIDTH_PX)
    source_points = warp @ ((mesh.points.take(anchors, axis=0)[:, :2] + 0.5) / 2**level - 0.5)
    x, y = source_points.T.reshape(2, FRONTAL_SIDE_PX, FRONTAL_SIDE_PX)
    face = cv2.remap(pyramid.get_level(level), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.LUT(face, LOG_LUT)


def measure_skin_colour(face: Array) -> Array:
    """Return the mean log RGB of the centre of a frontalised `face`: float32, shape (3,)."""
    centre = face[FRONTAL_SIDE_PX // 3 : -FRONTAL_SIDE_PX // 3, FRONTAL_SIDE_PX // 4 : -FRONTAL_SIDE_PX // 4]
    return np.array(cv2.mean(centre)[:3], np.float32)


def extract_face_features(face: Array) -> Array:
    """Return a flat float32 vector of each cell's gradient histogram and skin-relative colour in a frontal `face`."""
    colours = cv2.transform(face, OPPONENT_COLOUR_MATRIX)
    grey = cv2.extractChannel(colours, 0)
    dx, dy = cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)
    magnitude = cv2.magnitude(dx, dy) + 1e-6
    # Normalise each gradient by the local mean magnitude, and weight each direction by the cube of its cosine.
    projections = GRADIENT_DIRECTIONS @ np.array([dx.ravel(), dy.ravel()])
    divisor = (magnitude * magnitude * (cv2.blur(magnitude, (11, 11)) + 0.08)).ravel()
    responses = projections * projections * projections / divisor
    planes = np.maximum(np.concatenate([responses, -responses]), 0).reshape(-1, FRONTAL_SIDE_PX, FRONTAL_SIDE_PX)
    histograms = POOLING_MATRIX @ planes @ POOLING_MATRIX.T
    cell_colours = cv2.resize(colours, (CELLS_PER_SIDE, CELLS_PER_SIDE), interpolation=cv2.INTER_AREA)
    relative_colours = cell_colours - OPPONENT_COLOUR_MATRIX @ measure_skin_colour(face)
    cells = np.concatenate([np.sqrt(histograms).transpose(1, 2, 0), COLOUR_WEIGHT * relative_colours], axis=2)
    return cells.reshape(CELLS_PER_SIDE**2, -1).compress(HEAD_CELL_MASK.ravel(), axis=0).ravel()


def extract_clothing_features(pixels: Pixels, mesh: FaceMesh, skin_colour: Array) -> Array:
    """Return the log RGB quartiles of the chest, shape (9,), or an empty array if it is outside uint8 `pixels`.

    `skin_colour` is subtracted, which cancels the exposure.
    """
    xs, ys, _ = mesh.points.take(_OUTLINE_INDICES, axis=0).T.tolist()
    # Round to a multiple of 90°: the torso does not follow head roll, but a scanned photo may be rotated.
    angle = round(math.atan2(ys[3] - ys[2], xs[3] - xs[2]) / (math.pi / 2)) * math.pi / 2
    offset_px = CHEST_OFFSET_FACE_WIDTHS * mesh.width_px
    x, y = sum(xs) / 4 - math.sin(angle) * offset_px, sum(ys) / 4 + math.cos(angle) * offset_px
    if not (0 <= x < pixels.shape[1] and 0 <= y < pixels.shape[0]):
        return np.empty(0)
    # Point sampling is sufficient for quartiles, so the anti-aliasing of `crop_window` is skipped.
    matrix = CropWindow(x, y, CHEST_SIZE_FACE_WIDTHS * mesh.width_px, angle).get_affine_matrix(CHEST_CROP_SIZE_PX)
    chest = cv2.warpAffine(
        pixels, matrix, CHEST_CROP_SIZE_PX, flags=cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT
    )
    quartiles = cv2.sort(chest.reshape(-1, 3), cv2.SORT_EVERY_COLUMN)[CHEST_QUARTILE_INDICES]
    return np.asarray(cv2.LUT(quartiles, LOG_LUT) - skin_colour).ravel()

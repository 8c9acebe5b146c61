"""Test images derived from NASA's public-domain portrait of Eileen Collins, which scikit-image ships.

Each `make_` function returns a new RGB uint8 array.
"""

import io

import cv2
import numpy as np
from PIL import Image
from skimage import data

PORTRAIT_SIZE_PX = (480, 560)
# (x, y) of the subject's right and left pupils in `make_portrait()`.
PUPIL_CENTRES_PX = ((191.5, 202.5), (277.5, 207.0))
PUPIL_RADIUS_PX = 5.5
EYE_WIDTH_PX = 40
ROLL_DEGREES = 3


def make_portrait():
    """Return a portrait of one face, about 190 pixels wide, with open eyes."""
    return cv2.resize(data.astronaut()[:280, 108:348], PORTRAIT_SIZE_PX, interpolation=cv2.INTER_CUBIC)


def make_blink_portrait(eyes=(0, 1)):
    """Return the portrait with closed lids drawn over `eyes` (0 is the right eye, 1 the left)."""
    pixels = make_portrait()
    for eye_index in eyes:
        _draw_closed_lid(pixels, *PUPIL_CENTRES_PX[eye_index])
    return pixels


def _draw_closed_lid(pixels, x, y):
    rows, columns = np.mgrid[: pixels.shape[0], : pixels.shape[1]].astype(np.float32)
    u = (columns - x) / (EYE_WIDTH_PX * 0.55)
    dy = rows - y - (columns - x) * np.tan(np.radians(ROLL_DEGREES))
    skin_colour = np.median(pixels[round(y) + 16 : round(y) + 24, round(x) - 10 : round(x) + 10], axis=(0, 1))
    shade = (0.97 - 0.14 * u**2 - 0.12 * ((dy + 1) / 11) ** 2).clip(0.7)
    lid = skin_colour * shade[..., None] ** (1.0, 1.5, 1.9)  # shaded skin has a warmer hue
    lashes = np.exp(-(((dy - 9 + 6.5 * u**2) / 2.0) ** 2)) * (1.15 - u**2).clip(0, 1) ** 0.5
    lid = lid * (1 - 0.8 * lashes[..., None])
    alpha = ((1.25 - np.hypot(u, dy / 12)) / 0.3).clip(0, 1)[..., None]
    pixels[:] = (alpha * lid + (1 - alpha) * pixels).round()


def make_red_eye_portrait(eyes=(0, 1), colour=(200, 35, 45), pixels=None):
    """Draw pupils of `colour` with catch-lights on a copy of `pixels`, which defaults to the portrait."""
    pixels = make_portrait() if pixels is None else pixels.copy()
    rows, columns = np.mgrid[: pixels.shape[0], : pixels.shape[1]]
    for eye_index in eyes:
        x, y = PUPIL_CENTRES_PX[eye_index]
        pupil_alpha = (PUPIL_RADIUS_PX + 0.7 - np.hypot(columns - x, rows - y)).clip(0, 1.4)[..., None] / 1.4
        catch_light_alpha = (2.0 - np.hypot(columns - x - 1, rows - y + 1)).clip(0, 1)[..., None]
        pixels[:] = (
            catch_light_alpha * 245 + (1 - catch_light_alpha) * (pupil_alpha * colour + (1 - pupil_alpha) * pixels)
        ).round()
    return pixels


def tile_portraits(portraits, column_count=None, scale=1.0):
    """Tile `portraits` in rows of `column_count`, and resize the result by `scale`."""
    column_count = column_count or len(portraits)
    cells = [*portraits, *[np.full_like(portraits[0], 128)] * (-len(portraits) % column_count)]
    mosaic = np.vstack([np.hstack(cells[start : start + column_count]) for start in range(0, len(cells), column_count)])
    return cv2.resize(mosaic, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def make_faceless_image(seed=0, size=(320, 240)):
    """Return a smooth random image without faces, determined by `seed`."""
    colour_grid = np.random.default_rng(seed).integers(20, 200, (6, 8, 3), np.uint8)
    return cv2.resize(colour_grid, size, interpolation=cv2.INTER_CUBIC)


def encode_pixels(pixels, format="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **({"quality": 95} if format == "JPEG" else {}) | options)
    return file.getvalue()

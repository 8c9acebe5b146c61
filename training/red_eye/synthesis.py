"""Synthesis of red eyes on real eyes and of hard negatives, with simulated camera effects."""

import colorsys
import math
from typing import NamedTuple

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, crop_window
from training.red_eye.eye_patches import PATCH_SIDE_EYE_WIDTHS, EyePatch

Rng = np.random.Generator
MIN_EYE_WIDTH_PX = 9
# The minimum red minus green in a synthetic pupil, and the minimum margin over the same value in its surroundings.
MIN_RED_EXCESS_LEVELS, MIN_RED_CONTRAST_LEVELS = 28, 6


class SyntheticEye(NamedTuple):
    """A small image of one eye. (x, y, r) is the pupil, which may or may not be red."""

    pixels: Pixels
    x: float
    y: float
    r: float
    eye_x: float
    eye_y: float
    eye_width_px: float
    angle_radians: float


def convert_hsv_to_rgb(hue: float, saturation: float, value: float) -> Array:
    """Return RGB levels from 0 to 255, for `hue` in degrees and `saturation` and `value` in [0, 1]."""
    return 255 * np.array(colorsys.hsv_to_rgb(hue / 360 % 1, saturation, value), np.float32)


def sample_red_pupil_colour(rng: Rng) -> Array:
    """Sample from dark crimson and purple to pink and bright orange. Dark orange would resemble a brown iris."""
    value = min(1.0, rng.uniform(0.27, 1.1))
    hue = rng.uniform(-42, -10) if rng.random() < 0.2 else np.clip(rng.normal(-5, 8), -25, 18 * value - 2)
    return convert_hsv_to_rgb(hue, rng.uniform(0.62 - 0.2 * value, 1), value)


def sample_non_red_pupil_colour(rng: Rng) -> Array:
    """Sample a dark, white, yellow, or green to blue pupil colour."""
    selector = rng.random()
    if selector < 0.7:
        return convert_hsv_to_rgb(rng.uniform(-40, 50), rng.uniform(0, 0.45), rng.uniform(0.02, 0.17))
    if selector < 0.82:
        return convert_hsv_to_rgb(rng.uniform(0, 360), rng.uniform(0, 0.15), rng.uniform(0.6, 1))  # White.
    if selector < 0.95:
        return convert_hsv_to_rgb(rng.uniform(38, 62), rng.uniform(0.2, 0.9), rng.uniform(0.6, 1))  # Yellow.
    return convert_hsv_to_rgb(rng.uniform(70, 240), rng.uniform(0.2, 0.8), rng.uniform(0.3, 0.9))


def sample_iris_colour(rng: Rng, is_brown: bool) -> Array:
    """Sample a brown colour if `is_brown`, otherwise hazel, green, grey or blue."""
    if is_brown:
        return convert_hsv_to_rgb(rng.uniform(14, 38), rng.uniform(0.4, 0.85), rng.uniform(0.2, 0.6))
    hue = int(rng.choice([45, 80, 160, 200, 215, 230]))
    return convert_hsv_to_rgb(hue, rng.uniform(0.05, 0.55), rng.uniform(0.15, 0.65))


class Canvas:
    """A float32 image on which feathered shapes are drawn, clipped to `mask`."""

    def __init__(self, pixels: Pixels, rng: Rng, feather_px: float) -> None:
        self.pixels, self.rng, self.feather_px = pixels.astype(np.float32), rng, feather_px
        self.mask: Array = np.ones(pixels.shape[:2], np.float32)
        self.aspect_ratio = 1.0
        self._rows = np.arange(pixels.shape[0], dtype=np.float32)[:, None]
        self._columns = np.arange(pixels.shape[1], dtype=np.float32)

    def compute_distance_map(self, x: float, y: float) -> Array:
        """Return each pixel's distance from (x, y), with horizontal distances divided by `aspect_ratio`."""
        return np.asarray(np.sqrt(((self._columns - x) / self.aspect_ratio) ** 2 + (self._rows - y) ** 2))

    def make_disc_mask(self, x: float, y: float, r: float, extra_feather_px: float = 0) -> Array:
        """Return the opacity of a feathered disc of radius `r` at (x, y)."""
        depth = r - self.compute_distance_map(x, y)
        return np.asarray(np.clip(0.5 + depth / (self.feather_px + extra_feather_px), 0, 1) * self.mask)

    def blend_colour(self, colour: Array, alpha: Array) -> None:
        """Blend `colour` into the image with the per-pixel opacity `alpha`."""
        self.pixels += (colour - self.pixels) * alpha[..., None]

    def draw_iris(self, x: float, y: float, r: float, colour: Array) -> None:
        """Recolour the iris, preserving its texture and darkening its rim."""
        green = self.pixels[..., 1]
        grain = np.clip((green + 40) / (float(green[round(y), round(x - 0.6 * r)]) + 40), 0.6, 1.3)
        rim = 1 - self.rng.uniform(0, 0.6) * np.clip(self.compute_distance_map(x, y) / r, 0, 1) ** 4
        alpha = self.make_disc_mask(x, y, r, 0.1 * r) * self.rng.uniform(0.6, 1)
        self.blend_colour(colour * (grain * rim)[..., None], alpha)

    def draw_pupil(self, x: float, y: float, r: float, colour: Array) -> None:
        """Draw a shaded pupil with up to two catch-lights."""
        rng = self.rng
        glow_x, glow_y = rng.normal(0, 0.35 * r, 2).tolist()
        shade = 1.08 - rng.uniform(0, 0.5) * np.clip(self.compute_distance_map(x + glow_x, y + glow_y) / r, 0, 1.3) ** 2
        alpha = self.make_disc_mask(x, y, r, rng.uniform(0, 0.45) * r) * rng.uniform(0.88, 1)
        self.blend_colour(colour * shade[..., None], alpha)
        for _ in range(rng.choice(3, p=[0.2, 0.7, 0.1])):
            glint_x, glint_y = rng.normal(0, rng.choice([0.12, 0.4]) * r, 2).tolist()
            size = rng.uniform(0.1, 0.38) * r
            tint = convert_hsv_to_rgb(int(rng.choice([-40, 10, 45, 230])), rng.uniform(0, 0.3), rng.uniform(0.85, 1))
            glint = self.make_disc_mask(x + glint_x, y + glint_y, size, rng.uniform(0, 1.5) * size)
            self.blend_colour(tint, glint * min(1, rng.uniform(0.4, 1.6)) * min(1, 2.2 * size / self.feather_px))


def sample_pupil_radius(iris_radius: float, rng: Rng) -> float:
    """Sample a pupil radius in pixels. At low resolution the glow covers more of the iris."""
    return iris_radius * (rng.uniform(0.33, 0.85) if iris_radius > 5 else rng.uniform(0.5, 0.95))


def render_pupil(
    pixels: Pixels, lids: Array, x: float, y: float, r: float, iris_radius: float, rng: Rng, is_red: bool
) -> Array:
    """Return `pixels` as float32 with a new pupil, and often a new iris, inside the polygon `lids`."""
    canvas = Canvas(pixels, rng, rng.uniform(1, 1.7))
    opening = cv2.fillPoly(np.zeros(pixels.shape[:2], np.uint8), [(lids * 16).astype(np.int32)], (255,), cv2.LINE_AA, 4)
    canvas.mask = cv2.blur(opening, (2, 2)).astype(np.float32) / 255
    canvas.aspect_ratio = min(1.0, rng.uniform(0.75, 1.6))
    if rng.random() < 0.55:
        canvas.draw_iris(x, y, iris_radius, sample_iris_colour(rng, is_brown=rng.random() < (0.15 if is_red else 0.55)))
    canvas.draw_pupil(x, y, r, sample_red_pupil_colour(rng) if is_red else sample_non_red_pupil_colour(rng))
    return canvas.pixels


def is_visibly_red(pixels: Pixels, x: float, y: float, r: float) -> bool:
    """Return whether the pupil at (x, y) is clearly red. Compression or a lid can make it ambiguous."""
    crop = crop_window(pixels, CropWindow(x, y, 3.6 * r), (12, 12))
    (red, green, _, _), (mean_red, mean_green, _, _) = cv2.mean(crop[4:8, 4:8]), cv2.mean(crop)
    return red - green >= max(MIN_RED_EXCESS_LEVELS + 0.12 * green, mean_red - mean_green + MIN_RED_CONTRAST_LEVELS)


def synthesise_eye(patch: EyePatch, rng: Rng, is_red: bool) -> SyntheticEye:
    """Render `patch` at a random scale and rotation, with a red pupil if `is_red`."""
    width = min(patch.eye_width_px, max(MIN_EYE_WIDTH_PX, min(patch.eye_width_px, 40) * min(1, rng.uniform(0.4, 1.7))))
    angle = rng.normal(0, 0.15) if rng.random() < 0.85 else rng.uniform(-0.8, 0.8)
    side, centre = max(16, round(0.85 * PATCH_SIDE_EYE_WIDTHS * width)), (len(patch.pixels) - 1) / 2
    scale = width / patch.eye_width_px
    shift_x, shift_y = (rng.uniform(-0.5, 0.5, 2) / scale).tolist()
    window = CropWindow(centre + shift_x, centre + shift_y, side / scale, -angle)
    to_output = cv2.invertAffineTransform(window.get_affine_matrix((side, side)))
    x, y = (to_output @ (centre, centre, 1)).tolist()
    lids = patch.lid_points @ to_output[:, :2].T + (x, y)
    pixels = crop_window(patch.pixels, window, (side, side), cv2.BORDER_REFLECT)

    iris_radius = patch.iris_radius_px * scale
    r = sample_pupil_radius(iris_radius, rng)
    if is_red or (patch.is_pupil_visible and rng.random() < 0.4):
        pixels = render_pupil(pixels, lids, x, y, r, iris_radius, rng, is_red)
    eye_x, eye_y = ((lids[0] + lids[8]) / 2).tolist()
    pixels = simulate_camera(pixels, rng, has_flash=is_red or rng.random() < 0.6)
    return SyntheticEye(pixels, x, y, r, eye_x, eye_y, width, angle)


def simulate_camera(pixels: Pixels, rng: Rng, has_flash: bool, span_px: int | None = None) -> Pixels:
    """Apply random lighting, tone, blur, noise and compression. The light is nearly white if `has_flash`.

    Blur is proportional to `span_px`, about three eye widths, which defaults to the image height.
    """
    gains = np.exp(rng.normal(0, 0.06, 3) + rng.normal(0, 0.18))
    gains[2] *= math.exp(rng.normal(0.04, 0.08))
    black_level = rng.normal(0, 3, 3) + (rng.uniform(0, 45) if rng.random() < 0.2 else rng.normal(0, 6))
    saturation = math.exp(rng.normal(0, 0.15))
    if not has_flash:
        warmth = 0.6 * rng.random() ** 1.7
        gains *= np.exp([0.4 * warmth, -rng.uniform(0.2, 0.9) * warmth, -rng.uniform(0, 1.6) * warmth])
        black_level[0] += rng.uniform(0, 40) * (rng.random() < 0.4)
        saturation *= rng.uniform(1, 1.3)
    colour_matrix = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
    image: Array = cv2.transform(pixels.astype(np.float32), np.column_stack([colour_matrix * gains, black_level]))
    if rng.random() < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 0.4 + (span_px or len(pixels)) / 100))
    elif rng.random() < 0.3:
        image += rng.uniform(0.3, 1.2) * (image - cv2.blur(image, (3, 3)))
    if rng.random() < 0.35:
        image += rng.uniform(1, 7) * rng.standard_normal(image.shape, np.float32)
    output = np.clip(image, 0, 255).astype(np.uint8)
    if rng.random() < 0.03:
        output = output // 24 * 24 + 8  # Simulate palette quantisation.
    if rng.random() < 0.35:
        return output
    sampling = rng.choice([cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444], p=[0.7, 0.3])
    options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98)), cv2.IMWRITE_JPEG_SAMPLING_FACTOR, int(sampling)]
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", output[..., ::-1], options)[1], cv2.IMREAD_COLOR_RGB))


def synthesise_hard_negative(pixels: Pixels, rng: Rng, r: float) -> Pixels:
    """Draw a red pupil of radius `r`, often with an iris, at the centre of a square image without an eye."""
    canvas, centre = Canvas(pixels, rng, rng.uniform(1, 1.7)), (len(pixels) - 1) / 2
    if rng.random() < 0.4:
        iris_radius = r * rng.uniform(1.2, 2.2)
        canvas.draw_iris(centre, centre, iris_radius, sample_iris_colour(rng, is_brown=rng.random() < 0.3))
    canvas.draw_pupil(centre, centre, r, sample_red_pupil_colour(rng))
    return simulate_camera(canvas.pixels, rng, has_flash=True)

"""Synthetic group photos: real faces on drawn bodies. Each person and the background can move between frames."""

from dataclasses import dataclass
from datetime import datetime

import cv2
import numpy as np

from albumd.vision.head_swap import Head, Subject
from tests.support.grouping_library import load_portrait
from tests.support.unique_photos import make_unique_jpeg

WIDTH_PX, HEIGHT_PX, FACE_SIZE_PX = 1100, 560, 108
HAIR_COLOUR, WINDOW_FRAME_COLOUR = (45, 32, 26), (60, 50, 45)
SHIRT_COLOURS = {"001": (170, 40, 50), "002": (40, 80, 160), "007": (50, 120, 70)}


@dataclass(frozen=True)
class Pose:
    name: str
    x: int
    expression: str = "neutral"
    """A portrait's expression, or `away` for an averted head that shows only hair and one cheek."""
    is_arm_raised: bool = False
    shirt_colour: tuple | None = None
    y: int = 220

    @property
    def head(self):
        return Head(self.x, self.y + 4, FACE_SIZE_PX)


def make_poses(*expressions, **overrides):
    """Return three poses from left to right. `overrides` sets `Pose` fields of the middle one."""
    poses = zip(SHIRT_COLOURS, (230, 550, 870), expressions, ({}, overrides, {}), strict=True)
    return [Pose(**{"name": name, "x": x, "expression": expression} | fields) for name, x, expression, fields in poses]


def make_background(shift_px, is_cluttered, has_window):
    rng = np.random.default_rng(1)
    pixels = np.full((HEIGHT_PX, WIDTH_PX + 200, 3), (196, 190, 178), np.uint8)
    for _ in range(700 if is_cluttered else 90):
        x, y = int(rng.integers(WIDTH_PX + 200)), int(rng.integers(HEIGHT_PX if is_cluttered else 60))
        cv2.rectangle(pixels, (x, y), (x + 30, y + 18), rng.integers(60, 255, 3).tolist(), -1)
    if has_window:
        for x in range(35, WIDTH_PX + 200, 85):
            pixels[70:, x : x + 10] = WINDOW_FRAME_COLOUR
        pixels[120:129] = pixels[250:259] = WINDOW_FRAME_COLOUR
    return pixels[:, 100 + shift_px :][:, :WIDTH_PX].copy()


def draw_person(pixels, pose):
    x, y, shirt_colour = pose.x, pose.y, pose.shirt_colour or SHIRT_COLOURS[pose.name]
    face = cv2.resize(
        load_portrait(pose.name, pose.expression.replace("away", "neutral")), (160, 160), interpolation=cv2.INTER_AREA
    )
    skin_colour = face[92:100, 52:62].mean((0, 1)).tolist()
    cv2.ellipse(pixels, (x, y + 175), (125, 85), 0, 0, 360, shirt_colour, -1, cv2.LINE_AA)
    cv2.rectangle(pixels, (x - 125, y + 175), (x + 125, HEIGHT_PX), shirt_colour, -1)
    cv2.line(pixels, (x, y + 110), (x, HEIGHT_PX), (230, 230, 230), 4)
    cv2.ellipse(pixels, (x, y + 70), (28, 42), 0, 0, 360, [0.8 * level for level in skin_colour], -1, cv2.LINE_AA)
    cv2.ellipse(pixels, (x, y - 20), (62, 76), 0, 0, 360, HAIR_COLOUR, -1, cv2.LINE_AA)
    alpha = cv2.ellipse(np.zeros((160, 160), np.float32), (80, 80), (48, 66), 0, 0, 360, 1, -1)
    alpha, region = cv2.GaussianBlur(alpha, (0, 0), 1.5)[..., None], pixels[y - 80 : y + 80, x - 80 : x + 80]
    region[:] = region * (1 - alpha) + face * alpha
    if pose.expression == "away":
        cv2.ellipse(pixels, (x, y), (50, 68), 0, 0, 360, skin_colour, -1, cv2.LINE_AA)
        cv2.ellipse(pixels, (x - 16, y - 14), (46, 76), 0, 0, 360, HAIR_COLOUR, -1, cv2.LINE_AA)
    if pose.is_arm_raised:
        cv2.line(pixels, (x + 105, y + 150), (x + 230, y - 150), shirt_colour, 50, cv2.LINE_AA)
        cv2.line(pixels, (x + 230, y - 150), (x + 20, y - 70), skin_colour, 36, cv2.LINE_AA)


def render_frame(poses, *, background_shift_px=0, is_cluttered=False, has_window=False, gain=(1, 1, 1), seed=0):
    pixels = make_background(background_shift_px, is_cluttered, has_window)
    for pose in poses:
        draw_person(pixels, pose)
    noise = np.random.default_rng(seed).normal(0, 1.5, pixels.shape)
    return (cv2.GaussianBlur(pixels, (0, 0), 0.5) * np.array(gain) + noise).clip(0, 255).astype(np.uint8)


def make_burst_files(*poses_by_frame, day=1, is_last_blurred=False, **options):
    """Return JPEG bytes by file name, captured one second apart. `options` are passed to `render_frame`."""
    frames = [render_frame(poses, seed=index, **options) for index, poses in enumerate(poses_by_frame)]
    if is_last_blurred:
        frames[-1] = cv2.GaussianBlur(frames[-1], (0, 0), 2.5)
    return {
        f"IMG_{index}.jpg": make_unique_jpeg(pixels, datetime(2023, 7, day, 12, 0, index))
        for index, pixels in enumerate(frames)
    }


def get_middle_subject(poses, pixels):
    return Subject(pixels, poses[1].head, [poses[0].head, poses[2].head])

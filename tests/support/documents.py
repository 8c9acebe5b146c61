"""Rendered pages and screenshots."""

import random

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont


def make_page(seed, size=(750, 1060), font_size=14, line_count=40, paper="white", ink="black"):
    """Return RGB pixels of `line_count` lines of random words."""
    page, rng, font = Image.new("RGB", size, paper), random.Random(seed), ImageFont.load_default(font_size)
    for index in range(line_count):
        line = ""
        while font.getlength(line) < 0.72 * size[0]:
            line += "".join(rng.choices("etaoinshrdlucm", k=rng.randint(2, 8))) + " "
        ImageDraw.Draw(page).text((0.07 * size[0], (2 + 1.6 * index) * font_size), line, ink, font)
    return np.array(page)


def photograph_page(page, angle_degrees=3, scale=0.8):
    """Return `page` on a brown desk, with uneven light and sensor noise."""
    height, width = page.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle_degrees, scale)
    pixels = cv2.warpAffine(page, matrix, (width, height), borderValue=(120, 80, 50))
    noise = np.random.default_rng(0).normal(0, 3, pixels.shape)
    return np.clip(pixels * np.linspace(0.65, 0.9, width)[:, None] + noise, 0, 255).astype(np.uint8)

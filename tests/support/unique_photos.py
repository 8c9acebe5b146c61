"""Photos with unique pixels and dates, so that no two accidentally share a decision or a burst."""

import io
from datetime import datetime, timedelta
from itertools import count

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from benchmarks.synthetic_dng import make_dng
from tests.support import pictures

# Each photo is one day older than the previous one, so the newest-first lists show them in creation order.
_day_counter = count()


def make_unique_jpeg(pixels, taken_at=None, *, is_rotated=False):
    """Encode `pixels` as a unique JPEG. With `is_rotated`, store it rotated with EXIF orientation 6."""
    day = next(_day_counter)
    pixels = pixels.copy()
    pixels[-8:, :64] = np.random.default_rng(day).integers(0, 256, (8, 64, 1))
    exif = Image.Exif()
    taken_at = taken_at or datetime(2020, 12, 31, 12) - timedelta(days=day)
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{taken_at:%Y:%m:%d %H:%M:%S}"
    exif[ExifTags.Base.Orientation] = 6 if is_rotated else 1
    return pictures.encode_pixels(np.rot90(pixels) if is_rotated else pixels, exif=exif)


def make_twin_files(suffix, pixels):
    """Return the contents of a RAW or HEIC file and its JPEG twin, by file name."""
    twin_data = make_dng(pixels, pixels) if suffix == ".dng" else encode_fast_heic(pixels)
    return {f"pair{suffix}": twin_data, "pair.jpg": make_unique_jpeg(pixels)}


def encode_fast_heic(pixels):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(buffer, enc_params={"preset": "ultrafast"})
    return buffer.getvalue()


def get_copy_path(photo):
    return photo.with_suffix(".fixed.jpg")

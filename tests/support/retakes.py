"""Textured scenes, and dated frames of them, for tests of spare shots."""

from functools import cache

import cv2
import numpy as np
from PIL import ExifTags, Image

from tests.support import pictures

FRAME_SIZE_PX = (320, 240)


@cache
def make_wide_scene(seed=0):
    """Return a 640 x 260 image of overlapping shapes, which has keypoints everywhere."""
    rng, pixels = np.random.default_rng(seed), pictures.make_faceless_image(seed, (640, 260)).astype(np.float32)
    for x, y, width, height in rng.integers((0, 0, 4, 4), (640, 260, 24, 24), (500, 4)):
        pixels[y : y + height, x : x + width] *= rng.uniform(0.75, 1.25)
    return np.clip(pixels, 0, 230).astype(np.uint8)


def make_frame(left=0, blur_sigma=0.1, exposure_stops=0, seed=0):
    """Return a `FRAME_SIZE_PX` crop of the scene that starts at column `left`."""
    pixels = make_wide_scene(seed)[10 : 10 + FRAME_SIZE_PX[1], left : left + FRAME_SIZE_PX[0]]
    return cv2.convertScaleAbs(cv2.GaussianBlur(pixels, (0, 0), blur_sigma), alpha=2 ** (exposure_stops / 2.2))


def encode_frame(pixels, seconds, xmp_attributes="", **exif_tags):
    """Return a JPEG that one camera took `seconds` after noon. `exif_tags` are named as in `ExifTags.Base`."""
    exif = Image.Exif()
    exif[ExifTags.Base.Model] = "Example Camera"
    exif_tags["DateTimeOriginal"] = f"2024:01:01 12:{seconds // 60:02}:{seconds % 60:02}"
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[name]: value for name, value in exif_tags.items()})
    return pictures.encode_pixels(pixels, exif=exif.tobytes(), xmp=make_xmp(xmp_attributes) if xmp_attributes else b"")


def make_xmp(attributes):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" {attributes}/></rdf:RDF></x:xmpmeta>'
    ).encode()

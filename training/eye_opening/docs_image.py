"""Generate docs/images/opening.jpg from the studio photos.

Usage: python -m training.eye_opening.docs_image DATA
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from albumd.vision.arrays import Pixels
from albumd.vision.crops import CropWindow, crop_window
from albumd.vision.faces.mesh import FaceMesh, refine_mesh
from albumd.vision.opening import borrow_eyes, invent_eyes
from training.common.command import initialise_command
from training.common.datasets import LabelledFace, iter_labelled_faces
from training.eye_opening.synthetic_blink import synthesise_blink

OUTPUT_PATH = Path(__file__).parents[2] / "docs/images/opening.jpg"
# The number of each subject's first photo. None is an exemplar, so the model cannot reproduce their own eyes.
SUBJECT_IDS = (1, 22, 72)
TITLES = ("Blink (painted on)", "Borrowed from a second photo", "Invented", "The real photo")
CREDIT = "Photos: Face Research Lab London Set, DeBruine and Jones 2017, CC BY 4.0. Cropped and edited."
CELL_SIZE_PX, MARGIN_PX = (300, 250), 30


def _crop_portrait(pixels: Pixels, mesh: FaceMesh) -> Pixels:
    x, y = mesh.eye_corners.mean(axis=(0, 1))
    return crop_window(pixels, CropWindow(x, y + 0.2 * mesh.width_px, 1.1 * mesh.width_px), CELL_SIZE_PX)


def _render_row(face: LabelledFace, donor: LabelledFace) -> Pixels:
    blink = synthesise_blink(face.read_pixels(), face.mesh)
    mesh = refine_mesh(blink, face.mesh)
    borrowed_pixels, invented_pixels = blink.copy(), blink.copy()
    borrow_eyes(borrowed_pixels, mesh.landmarks, donor.read_pixels(), donor.mesh.landmarks)
    invent_eyes(invented_pixels, mesh.landmarks)
    images = blink, borrowed_pixels, invented_pixels, face.read_pixels()
    return np.hstack([_crop_portrait(image, face.mesh) for image in images])


def add_captions(rows: Pixels, titles: tuple[str, ...]) -> Image.Image:
    """Return `rows` as an image with one of `titles` above each column and CREDIT below."""
    image = Image.fromarray(np.pad(rows, ((MARGIN_PX, MARGIN_PX), (0, 0), (0, 0)), constant_values=255))
    draw, width = ImageDraw.Draw(image), image.width / len(titles)
    for column, title in enumerate(titles):
        draw.text(((column + 0.5) * width, MARGIN_PX / 2), title, "black", ImageFont.load_default(18), "mm")
    draw.text((image.width / 2, image.height - MARGIN_PX / 2), CREDIT, "dimgray", ImageFont.load_default(14), "mm")
    return image


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    faces = list(iter_labelled_faces(data_root, "train/studio"))
    smiling_faces = {face.label["person"]: face for face in faces if face.label["smiling"]}
    donors = [face for face in faces if int(face.path.stem) in SUBJECT_IDS]
    rows = np.vstack([_render_row(smiling_faces[donor.label["person"]], donor) for donor in donors])
    add_captions(rows, TITLES).save(OUTPUT_PATH, quality=88)


if __name__ == "__main__":
    main()

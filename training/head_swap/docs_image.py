"""Generate docs/images/best-take.jpg from the studio photos.

Usage: python -m training.head_swap.docs_image DATA
"""

from pathlib import Path

import cv2
import numpy as np

from albumd.vision.arrays import Pixels
from albumd.vision.head_swap import Head, Subject, align_frames, build_head_composite
from training.common.command import initialise_command
from training.common.datasets import LabelledFace, iter_labelled_faces
from training.eye_opening.docs_image import add_captions

OUTPUT_PATH = Path(__file__).parents[2] / "docs/images/best-take.jpg"
# The number of each subject's first photo.
SUBJECT_IDS = (20, 32)
TITLES = ("The photo", "The donor: a second photo", "The composite")
CELL_SIDE_PX = 300


def _render_row(face: LabelledFace, donor: LabelledFace) -> Pixels:
    target, source = (Subject(item.read_pixels().copy(), Head.from_box(item.mesh.box)) for item in (face, donor))
    alignment = align_frames(target.pixels, source.pixels)
    build_head_composite(target, source, alignment, pose_difference_degrees=0).write_pixels()
    images = face.read_pixels(), source.pixels, target.pixels
    return np.hstack([cv2.resize(item, (CELL_SIDE_PX, CELL_SIDE_PX), interpolation=cv2.INTER_AREA) for item in images])


def main() -> None:
    """Run the command."""
    faces = list(iter_labelled_faces(initialise_command(__doc__), "train/studio"))
    smiling_faces = {face.label["person"]: face for face in faces if face.label["smiling"]}
    targets = [face for face in faces if int(face.path.stem) in SUBJECT_IDS]
    rows = np.vstack([_render_row(face, smiling_faces[face.label["person"]]) for face in targets])
    add_captions(rows, TITLES).save(OUTPUT_PATH, quality=88)


if __name__ == "__main__":
    main()

"""Generate the faces in tests/data/studio, each named after its expected eye state.

Usage: python -m training.eye_state.generate_fixtures DATA
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow, crop_window
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.iris import detect_eye_contours
from albumd.vision.faces.mesh import FaceMesh
from training.common.command import initialise_command
from training.common.datasets import iter_labelled_faces
from training.eye_state.first_stage_samples import synthesise_closed_eye
from training.eye_state.second_stage.augmentation import synthesise_narrow_eye

OUTPUT_DIRECTORY = Path(__file__).parents[2] / "tests/data/studio"
WORKING_SIZE_PX, OUTPUT_SIZE_PX, CROP_SIDE_FACE_WIDTHS = (400, 400), (144, 144), 1.5
YAW_DEGREES = 32
# Odd, so that neutral and smiling faces alternate.
SAMPLING_INTERVAL = 5


def redraw_eyes(pixels: Pixels, mesh: FaceMesh, draw: Callable[[Pixels, Array], Pixels]) -> Pixels:
    """Apply `draw` to the image and the lid points of each eye in turn."""
    for contour in detect_eye_contours(pixels, mesh):
        pixels = draw(pixels, np.stack([contour.upper_lid, contour.lower_lid]))
    return pixels


def rotate_head(pixels: Pixels, mesh: FaceMesh, degrees: float) -> Pixels:
    """Simulate a yaw of `degrees` by interpolating the displacements of the rotated mesh points."""
    x, y, depth = mesh.points.T
    angle = np.radians(degrees)
    shifts = (x - x.mean()) * (np.cos(angle) - 1) - (depth - depth.mean()) * np.sin(angle)
    rows, columns = np.mgrid[: pixels.shape[0], : pixels.shape[1]].astype(np.float32)
    distances = np.hypot(columns[::4, ::4, None] - x - shifts, rows[::4, ::4, None] - y)
    weights = 1 / (distances + 30) ** 7
    field = cv2.resize((weights @ shifts / weights.sum(axis=2)).astype(np.float32), pixels.shape[1::-1])
    return cv2.remap(pixels, columns - field, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    rng = np.random.default_rng(0)
    edits: dict[str, Callable[[Pixels, FaceMesh], Pixels]] = {
        "open-plain": lambda pixels, _: pixels,
        "open-turned": lambda pixels, mesh: rotate_head(pixels, mesh, int(rng.choice([-1, 1])) * YAW_DEGREES),
        "open-narrowed": lambda face, mesh: redraw_eyes(
            face, mesh, lambda eye, lids: synthesise_narrow_eye(eye, lids, 0.45)
        ),
        "open-dim": lambda pixels, _: cv2.GaussianBlur(pixels // 4, (0, 0), 2),
        "closed-drawn": lambda face, mesh: redraw_eyes(
            face, mesh, lambda eye, lids: synthesise_closed_eye(eye, lids, rng)
        ),
        "lowered-drawn": lambda face, mesh: redraw_eyes(
            face, mesh, lambda eye, lids: synthesise_closed_eye(eye, lids, rng, 0.62)
        ),
    }
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for index, face in enumerate(list(iter_labelled_faces(data_root, "train/studio"))[::SAMPLING_INTERVAL]):
        x, y, w, h = face.mesh.box
        window = CropWindow(x + w / 2, y + h / 2, CROP_SIDE_FACE_WIDTHS * w)
        pixels = crop_window(face.read_pixels(), window, WORKING_SIZE_PX)
        (mesh,) = detect_faces(pixels)
        name = list(edits)[index // 2 % len(edits)]
        thumbnail = cv2.resize(edits[name](pixels, mesh), OUTPUT_SIZE_PX, interpolation=cv2.INTER_AREA)
        path = OUTPUT_DIRECTORY / f"{name}-{face.label['person']}.jpg"
        cv2.imwrite(str(path), thumbnail[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])


if __name__ == "__main__":
    main()

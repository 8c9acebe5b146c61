"""Exemplars from the Face Research Lab London Set: the sharp eyes that supply the detail of invented eyes."""

from collections.abc import Sequence

import numpy as np
import simplejpeg

from albumd.vision.arrays import Array, Pixels
from albumd.vision.faces.iris import detect_eye_contour
from albumd.vision.filters import convert_to_log
from albumd.vision.opening.eye_frame import compute_eye_frames
from albumd.vision.opening.iris import measure_iris_colour
from albumd.vision.opening.model import EXEMPLAR_GRID, EXEMPLAR_SAMPLES_PER_UNIT, EyeExemplars, compute_eye_descriptor
from albumd.vision.opening.prediction import extract_eye_context, extract_texture
from albumd.vision.opening.shape import compute_eye_shape, measure_lid_gap
from training.common.datasets import LabelledFace

# On another face, narrower eyes look sleepy and wider eyes look startled.
LID_GAP_RANGE = (0.26, 0.39)
# Model-labelled. Each person is identified by the number of their first photo.
HEAVY_MAKEUP_IDS = {
    0, 1, 2, 10, 12, 22, 24, 28, 30, 34, 43, 44, 49, 51, 52, 53, 54, 55, 60, 61, 67, 70, 74, 78, 82, 89, 90, 91, 94
}  # fmt: skip
DROOPING_OR_ASYMMETRIC_IDS = {4, 7, 16, 19, 36, 41, 46, 47, 48, 58, 69, 72, 83, 85, 95, 97, 98}
LIGHT_MASCARA_IDS = {14, 26, 57}
JPEG_QUALITY = 88


def extract_exemplars(faces: Sequence[LabelledFace]) -> EyeExemplars:
    """Return both eyes of each face that is not excluded and whose lid gaps are within LID_GAP_RANGE."""

    def get_person_ids(photo_numbers: set[int]) -> set[str]:
        return {face.label["person"] for face in faces if int(face.path.stem) in photo_numbers}

    excluded_ids = get_person_ids(HEAVY_MAKEUP_IDS | DROOPING_OR_ASYMMETRIC_IDS)
    mascara_ids = get_person_ids(LIGHT_MASCARA_IDS)
    photos = []
    for face in faces:
        if face.label["person"] not in excluded_ids:
            pixels = face.read_pixels()
            has_mascara = np.array(face.label["person"] in mascara_ids)
            eyes = [_extract_exemplar(pixels, face, side) | {"mascara": has_mascara} for side in (0, 1)]
            if all(LID_GAP_RANGE[0] <= measure_lid_gap(eye["shapes"]) <= LID_GAP_RANGE[1] for eye in eyes):
                photos.append(eyes)
    return EyeExemplars(**{name: np.array([[eye[name] for eye in eyes] for eyes in photos]) for name in photos[0][0]})


def _extract_exemplar(pixels: Pixels, face: LabelledFace, side: int) -> dict[str, Array]:
    frame = compute_eye_frames(face.mesh)[side]
    shape = compute_eye_shape(detect_eye_contour(pixels, face.mesh, side), frame)
    skin = extract_eye_context(pixels, face.mesh, frame, side).skin_log_colour
    levels = frame.sample_image(pixels, EXEMPLAR_GRID, EXEMPLAR_SAMPLES_PER_UNIT)
    image = np.rint(255 * levels.clip(0, 1)).astype(np.uint8)
    return {
        "jpegs": np.array(simplejpeg.encode_jpeg(image, JPEG_QUALITY, colorsubsampling="420")),
        "shapes": shape,
        "skins": skin,
        "irises": convert_to_log(measure_iris_colour(pixels, frame, shape)) - skin,
        "looks": compute_eye_descriptor(extract_texture(pixels, frame, skin, shape)).astype(np.float16),
    }

"""Synthesis of open eyes: shape and tone from the PCAs, and lids, iris and catch-light from an exemplar."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from albumd.findings import Landmarks
from albumd.vision.arrays import Array, Pixels
from albumd.vision.faces.mesh import fit_mesh_from_landmarks
from albumd.vision.filters import apply_gain
from albumd.vision.opening.errors import OpeningRefusedError
from albumd.vision.opening.exemplar_selection import fit_eye_shapes, rank_exemplars
from albumd.vision.opening.eye_frame import compute_ellipse_distance
from albumd.vision.opening.face_edit import FaceEdit
from albumd.vision.opening.iris import (
    equalise_iris_hues,
    estimate_iris_colour,
    make_iris_mask,
    measure_colourfulness,
    measure_shape_and_iris,
)
from albumd.vision.opening.lids import LashLine, detect_lash_line, restore_lid_detail
from albumd.vision.opening.model import EXEMPLAR_FRAME, OpenEyesModel, load_open_eyes_model
from albumd.vision.opening.patch import EyePatch
from albumd.vision.opening.preconditions import (
    FACE_TOO_LARGE_REASON,
    MAX_SHARP_EYE_PX,
    check_expression,
    check_lids,
    check_lighting,
    check_pose,
)
from albumd.vision.opening.rendering import RenderParameters, render_eye
from albumd.vision.opening.seam import SeamBounds, compute_eye_blend
from albumd.vision.opening.shape import warp_points
from albumd.vision.opening.texture import estimate_blur_sigma, match_sharpness
from albumd.vision.opening.tone_correction import match_highlights_and_shadows, predict_tone_gain

# Lids and brows have softer edges than an iris, so only this fraction of their blur is attributed to the camera.
BLUR_MATCH_FRACTION = 0.5
# Hair and rims are sharper than any eye, so matching them fully would over-sharpen it.
MAX_SHARPEN_AMOUNT = 0.3
# Weight of the reference photo's shape and iris colour. Its illumination and expression may differ.
REFERENCE_BLEND_FRACTION = 0.8
# The number of exemplar photos to try.
MAX_ATTEMPTS = 3
# On the training faces, higher seam errors were broken rims and cut hair.
MAX_SEAM_ERROR = 0.2


def invent_eyes(
    pixels: Pixels, face: Landmarks, like: tuple[Pixels, Landmarks] | None = None, model: OpenEyesModel | None = None
) -> None:
    """Synthesise both eyes of `face` in `pixels`, in place.

    `like` is an optional image of the same person with open eyes, with their landmarks. It supplies the iris colour and
    the eye shape. `model` defaults to `load_open_eyes_model()`. Each image is RGB (h, w, 3), uint8 or uint16.

    Raises `OpeningRefusedError`, leaving `pixels` unchanged, if a precondition or the validation of the result fails.
    """
    edit = FaceEdit(pixels, face)
    check_pose(edit)
    check_expression(edit)
    lash_lines = [detect_lash_line(edit.pixels, frame) for frame in edit.eye_frames]
    check_lids(edit, lash_lines)

    model = model or load_open_eyes_model()
    predictions = model.predictor(edit.pixels, edit.mesh)
    check_lighting(predictions)
    colourfulness = measure_colourfulness(edit.pixels, edit.eye_frames[0])
    iris_colour = estimate_iris_colour(predictions, (lash_lines[0].log_level + lash_lines[1].log_level) / 2)
    if like:
        shape, reference_colour = measure_shape_and_iris(like[0], fit_mesh_from_landmarks(*like))
        predictions = [
            replace(prediction, shape=prediction.shape + REFERENCE_BLEND_FRACTION * (shape - prediction.shape))
            for prediction in predictions
        ]
        if reference_colour is not None:
            iris_colour += REFERENCE_BLEND_FRACTION * (reference_colour - iris_colour)
    eye_values = zip(predictions, lash_lines, equalise_iris_hues(iris_colour, predictions), strict=True)
    eye_parameters = [RenderParameters(*values, colourfulness) for values in eye_values]

    lash_contrast = min(line.log_contrast for line in lash_lines)
    *first_indices, last_index = rank_exemplars(model.exemplars, predictions, iris_colour, lash_contrast)[:MAX_ATTEMPTS]
    # A refusal may be specific to one exemplar's brow or crease, so try the next exemplar.
    for photo_index in first_indices:
        with suppress(OpeningRefusedError):
            return _apply_exemplar(edit, model, photo_index, eye_parameters)
    return _apply_exemplar(edit, model, last_index, eye_parameters)


def _apply_exemplar(
    edit: FaceEdit, model: OpenEyesModel, photo_index: int, eye_parameters: Sequence[RenderParameters]
) -> None:
    exemplar_shapes = model.exemplars.shapes[photo_index]
    shapes = fit_eye_shapes(exemplar_shapes, [parameters.prediction for parameters in eye_parameters], edit.mesh)
    eyes = [
        EXEMPLAR_FRAME.sample_image(
            render_eye(model.exemplars, photo_index, side, eye_parameters[side]),
            warp_points(patch.unit_grid, shapes[side], exemplar_shapes[side]),
            patch.frame.unit_px,
        )
        for side, patch in enumerate(edit.patches)
    ]
    blends = []
    for eye, patch, parameters, shape in zip(
        _match_pair_sharpness(eyes, edit.patches), edit.patches, eye_parameters, shapes, strict=True
    ):
        blend = compute_eye_blend(patch, restore_lid_detail(eye, patch), _compute_seam_bounds(parameters.lash_line))
        eye = match_highlights_and_shadows(blend.image, patch, shape)
        if model.tone_pca:
            composite = patch.image + blend.alpha[..., None] * (eye - patch.image)
            # The mean of all irises is an unnatural grey, so the iris is excluded from the tone correction.
            iris_mask = make_iris_mask(patch.unit_grid, shape)
            gain = predict_tone_gain(composite, patch, model.tone_pca, parameters.colourfulness)
            eye = apply_gain(eye, gain ** (1 - iris_mask[..., None]))
        blends.append(replace(blend, image=eye))
    edit.apply_blends(blends, MAX_SEAM_ERROR)


def _match_pair_sharpness(eyes: Sequence[Array], patches: Sequence[EyePatch]) -> list[Array]:
    """Match both `eyes` to the sharpness of the sharper of `patches`."""
    target_sigma = min(
        estimate_blur_sigma(
            patch.image, patch, compute_ellipse_distance(patch.downscaled_patch.unit_grid, 1, 0.9, 0.8) < 1
        )
        for patch in patches
    )
    source_sigma = fmean(
        estimate_blur_sigma(eye, patch, compute_ellipse_distance(patch.downscaled_patch.unit_grid, 0.7, 0.5, 0.4) < 1)
        for eye, patch in zip(eyes, patches, strict=True)
    )
    if patches[0].frame.unit_px > MAX_SHARP_EYE_PX and source_sigma > target_sigma:
        raise OpeningRefusedError(FACE_TOO_LARGE_REASON)
    return [match_sharpness(eye, source_sigma, target_sigma, BLUR_MATCH_FRACTION, MAX_SHARPEN_AMOUNT) for eye in eyes]


def _compute_seam_bounds(lash_line: LashLine) -> SeamBounds:
    """Return the smallest bounds that cover `lash_line` and the new eye, to preserve skin and glasses."""
    lash_bottom = lash_line.y_eye_units + 0.1 + 0.06 * lash_line.log_contrast
    return SeamBounds(
        radius_x=0.57, radius_top=0.3, radius_bottom=max(0.22, lash_bottom), max_margin=0.32, margin_cost=0.01
    )

"""Transfer of open eyes from another photo of the same person."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from albumd.findings import Landmarks
from albumd.vision.arrays import Array, Pixels
from albumd.vision.faces.mesh import fit_mesh_from_landmarks
from albumd.vision.filters import apply_gain, blur_image, convert_to_grey, convert_to_log
from albumd.vision.opening.alignment import align_donor_eye, compute_skin_correlation
from albumd.vision.opening.errors import OpeningRefusedError
from albumd.vision.opening.face_edit import FaceEdit
from albumd.vision.opening.patch import EyePatch
from albumd.vision.opening.seam import SeamBounds, compute_eye_blend
from albumd.vision.opening.texture import estimate_blur_sigma, is_donor_blurred, match_sharpness

# The donor's crease and lower lid belong with its eye, so a negative margin cost biases the seam outwards.
SEAM_BOUNDS = SeamBounds(radius_x=0.62, radius_top=0.36, radius_bottom=0.3, max_margin=0.35, margin_cost=-0.01)
# On the training pairs, higher seam errors were doubled rims and brows. Across thick dark glasses, an invisible
# misalignment also gives a high error, so the limit is interpolated over the contrast around the eyes.
MAX_SEAM_ERRORS, CONTRAST_KNOTS = (0.32, 0.5), (0.35, 0.55)
# Beyond this difference in head pose, the donor's gaze does not match the direction of the face.
MAX_POSE_DIFFERENCE_DEGREES = 27
# The skin correlation of one face decreases as the pose difference grows. Below the cap, eyes are misaligned.
CORRELATION_LOSS_PER_DEGREE, MAX_CORRELATION_LOSS = 0.014, 0.31
# An open eye's own edges mask some blur, so only this fraction of a blur difference is applied.
BLUR_MATCH_FRACTION = 0.6
# Stronger sharpening produces a halo around the iris.
MAX_SHARPEN_AMOUNT = 0.8
# Larger contrast differences are caused by a raised brow or hair, not by exposure.
CONTRAST_GAIN_RANGE = (0.9, 1.25)


@dataclass(frozen=True)
class DonorLimits:
    """Limits on the difference between donor and target. They are stricter when identity is less certain."""

    min_correlation: float = 0.66
    """Skin correlation at equal head pose. About 1 in 40 training pairs is below the default."""
    max_hue_difference: float = 0.15
    """In log levels. Skin hue differs by at most 0.1 within a training pair, and by 0.18 between people."""
    hue_penalty_weight: float = 1.5
    """Extra correlation required per unit of hue difference, which may be white balance or another person."""
    min_scale: float = 0.55
    """Donor face width over target face width. A smaller donor is visibly blurred after upscaling."""
    is_blur_checked: bool = True
    is_lid_colour_reliable: bool = True
    """Whether the new lids may have the donor's colour where that differs from the closed lids'."""


DEFAULT_DONOR_LIMITS = DonorLimits()
# The identity comes from a name or from the user, so different illumination does not indicate another person.
KNOWN_PERSON_LIMITS = DonorLimits(min_correlation=0.6, max_hue_difference=0.4, hue_penalty_weight=0)


def borrow_eyes(
    pixels: Pixels, face: Landmarks, donor_pixels: Pixels, donor: Landmarks, limits: DonorLimits = DEFAULT_DONOR_LIMITS
) -> None:
    """Replace both eyes of `face` in `pixels`, in place, with those of `donor` in `donor_pixels`.

    Each image is RGB (h, w, 3), uint8 or uint16, of any size. Raises `OpeningRefusedError`, leaving `pixels` unchanged,
    if the donor is outside `limits` or the result fails validation.
    """
    edit = FaceEdit(pixels, face)
    mesh, donor_mesh = edit.mesh, fit_mesh_from_landmarks(donor_pixels, donor)
    pose_degrees = math.hypot(mesh.yaw_degrees - donor_mesh.yaw_degrees, mesh.pitch_degrees - donor_mesh.pitch_degrees)
    if pose_degrees > MAX_POSE_DIFFERENCE_DEGREES:
        raise OpeningRefusedError("the head is turned differently in the photo with open eyes")
    if donor_mesh.width_px < limits.min_scale * mesh.width_px:
        raise OpeningRefusedError("the face is too small in the photo with open eyes")

    eyes, correlations, hue_errors = [], [], []
    for frame, patch in zip(edit.eye_frames, edit.patches, strict=True):
        donor_frame = align_donor_eye(edit.pixels, mesh, frame, donor_pixels, donor_mesh)
        if not donor_frame.is_inside(donor_pixels):
            raise OpeningRefusedError("an eye is cut off in the photo with open eyes")
        eyes.append(donor_frame.sample_image(donor_pixels, patch.unit_grid, frame.unit_px))
        correlations.append(compute_skin_correlation(edit.pixels, frame, donor_pixels, donor_frame))
        hue_errors.append(_measure_hue_difference(eyes[-1], patch))
    hue_error = np.mean(hue_errors)
    correlation_loss = min(CORRELATION_LOSS_PER_DEGREE * pose_degrees, MAX_CORRELATION_LOSS)
    threshold = limits.min_correlation - correlation_loss + limits.hue_penalty_weight * hue_error
    if np.mean(correlations) < threshold or hue_error > limits.max_hue_difference:
        raise OpeningRefusedError("the face or its light differs too much in the photo with open eyes")
    if limits.is_blur_checked and is_donor_blurred(eyes, edit.patches):
        raise OpeningRefusedError("the photo with open eyes is too blurred")
    eyes = _match_pair_sharpness(eyes, edit.patches)
    blends = [
        compute_eye_blend(patch, _match_contrast(eye, patch), SEAM_BOUNDS)
        for eye, patch in zip(eyes, edit.patches, strict=True)
    ]
    patches = [patch.downscaled_patch for patch in edit.patches]
    contrast = np.mean([convert_to_log(convert_to_grey(patch.image))[patch.skin_mask].std() for patch in patches])
    max_seam_error = float(np.interp(contrast, CONTRAST_KNOTS, MAX_SEAM_ERRORS))
    edit.apply_blends(blends, max_seam_error, eyes if limits.is_lid_colour_reliable else ())


def _measure_hue_difference(eye: Array, patch: EyePatch) -> float:
    log_ratio = convert_to_log(patch.downscale_image(eye)) - convert_to_log(patch.downscaled_patch.image)
    difference = np.median(log_ratio[patch.downscaled_patch.skin_mask], axis=0)
    return float(np.linalg.norm(difference - difference.mean()))


def _match_pair_sharpness(eyes: list[Array], patches: list[EyePatch]) -> list[Array]:
    """Blur or sharpen both `eyes` equally, so that their brows are as sharp as those in `patches`."""
    sigmas = [
        [estimate_blur_sigma(image, patch, patch.downscaled_patch.skin_mask) for image in (eye, patch.image)]
        for eye, patch in zip(eyes, patches, strict=True)
    ]
    source_sigma, target_sigma = np.mean(sigmas, axis=0).tolist()
    return [match_sharpness(eye, source_sigma, target_sigma, BLUR_MATCH_FRACTION, MAX_SHARPEN_AMOUNT) for eye in eyes]


def _match_contrast(eye: Array, patch: EyePatch) -> Array:
    """Match the brow contrast of `eye` to `patch`, so that a dark or hazy donor does not get grey lashes."""
    sample, patch = patch.downscale_image(eye), patch.downscaled_patch
    source, target = (convert_to_log(convert_to_grey(image)) for image in (sample, patch.image))
    sigma = patch.frame.unit_px / 20
    source_std, target_std = (np.std(blur_image(luma, sigma)[patch.skin_mask]) for luma in (source, target))
    gain = np.clip(target_std / (source_std + 1e-6), *CONTRAST_GAIN_RANGE)
    pixel_gain = np.exp((gain - 1) * (convert_to_log(convert_to_grey(eye)) - np.median(source[patch.skin_mask])))
    return apply_gain(eye, cv2.merge([pixel_gain] * 3))

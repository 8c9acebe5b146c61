"""Validation of an eye edit before it is written: seam error, colour cast and eye state."""

from collections.abc import Sequence

import numpy as np

from albumd.findings import CLOSED_SCORE_THRESHOLD, Landmarks
from albumd.vision.arrays import Array, Pixels
from albumd.vision.eyes.classifier import classify_eyes
from albumd.vision.faces.mesh import FaceMesh, fit_mesh_from_landmarks, refine_mesh
from albumd.vision.filters import convert_to_float
from albumd.vision.opening.errors import OpeningRefusedError
from albumd.vision.opening.eye_frame import compute_closed_eye_frames, compute_ellipse_distance
from albumd.vision.opening.patch import EyePatch, blend_in_place, extract_patch, get_edit_slices
from albumd.vision.opening.seam import EyeBlend
from albumd.vision.opening.texture import match_noise

# Beyond this yaw, the nose begins to occlude the far eye.
MAX_YAW_DEGREES = 40
# Chromaticity change of the lids. Opening a real eye changes it by less in 98% of the training pairs.
MAX_COLOUR_CAST = 0.06
# A narrower eye has too few pixels for an iris.
MIN_EYE_WIDTH_PX = 7


class FaceEdit:
    """One face of an RGB image (h, w, 3), uint8 or uint16, to which only validated edits are written."""

    def __init__(self, pixels: Pixels, face: Landmarks) -> None:
        """Crop `face` from `pixels`, or raise `OpeningRefusedError` if its pose, size or position is unsuitable."""
        mesh = fit_mesh_from_landmarks(pixels, face)
        if abs(mesh.yaw_degrees) > MAX_YAW_DEGREES:
            raise OpeningRefusedError("the face is turned too far to the side")
        image_frames = compute_closed_eye_frames(mesh)
        if image_frames[0].unit_px < MIN_EYE_WIDTH_PX:
            raise OpeningRefusedError("the face is too small")
        if not all(frame.is_inside(pixels) for frame in image_frames):
            raise OpeningRefusedError("an eye is cut off by the edge of the photo")
        x, y, w, h = mesh.box
        margin = 0.4 * max(w, h)
        left, top = int(max(x - margin, 0)), int(max(y - margin, 0))
        self.pixels = pixels[top : int(y + h + margin), left : int(x + w + margin)]
        """A view of the face with a margin. `mesh` and `eye_frames` are in its coordinates."""
        self.mesh = FaceMesh(mesh.points - np.array([left, top, 0], np.float32), mesh.logit)
        self.eye_frames = compute_closed_eye_frames(self.mesh)
        self.patches = [extract_patch(self.pixels, frame, get_edit_slices(frame)) for frame in self.eye_frames]

    def apply_blends(self, blends: Sequence[EyeBlend], max_seam_error: float, real_eyes: Sequence[Array] = ()) -> None:
        """Write the right and left eye `blends`, or raise `OpeningRefusedError` and leave the image unchanged.

        The new lids must have the colour of the closed lids, or that of the optional `real_eyes`: the person's two open
        eyes, on the grids of `patches`. A closed lid can show eye shadow or a reflection that an open one does not.
        """
        if not all(blend.seam_error <= max_seam_error for blend in blends):
            raise OpeningRefusedError("the edit would leave a visible seam, as across glasses, hair or deep creases")
        candidate = self.pixels.copy()
        for index, (frame, patch, blend) in enumerate(zip(self.eye_frames, self.patches, blends, strict=True)):
            region = candidate[get_edit_slices(frame)]
            blend_in_place(region, match_noise(blend.image, patch), blend.alpha)
            references = (patch.image, real_eyes[index]) if real_eyes else (patch.image,)
            if not any(_measure_colour_cast(patch, region, image) <= MAX_COLOUR_CAST for image in references):
                raise OpeningRefusedError("the new eyes would not match the colour of the face")
        (result,) = classify_eyes(candidate, [refine_mesh(candidate, self.mesh)])
        if result.reason or max(result.left_closed_score, result.right_closed_score) >= CLOSED_SCORE_THRESHOLD:
            raise OpeningRefusedError("the new eyes did not look clearly open")
        self.pixels[:] = candidate


def _measure_colour_cast(patch: EyePatch, edited_image: Array, reference_image: Array) -> float:
    """Return the chromaticity difference of the skin next to the eye in two images on the grid of `patch`."""
    images = [convert_to_float(patch.downscale_image(image)) for image in (edited_image, reference_image)]
    patch = patch.downscaled_patch
    lid_mask = (compute_ellipse_distance(patch.unit_grid, 0.5, 0.24, 0.18) > 1) & (
        compute_ellipse_distance(patch.unit_grid, 0.62, 0.38, 0.34) < 1
    )
    # The grey offset stabilises chromaticity in deep shadow, where it is dominated by noise.
    new_colour, old_colour = (image[lid_mask].mean(axis=0) + 0.03 for image in images)
    return float(np.linalg.norm(new_colour / new_colour.sum() - old_colour / old_colour.sum()))

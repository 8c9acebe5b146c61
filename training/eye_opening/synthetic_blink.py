"""Blink synthesis on open eyes. No available photo of a real blink is licensed for use in the documentation."""

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.faces.iris import detect_eye_contour
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.filters import apply_smoothstep, blur_image, blur_masked
from albumd.vision.opening.eye_frame import compute_ellipse_distance, compute_eye_frames
from albumd.vision.opening.patch import EyePatch, blend_in_place, extract_patch, get_edit_slices
from albumd.vision.opening.shape import LOWER_LID_INDICES, compute_eye_shape, compute_lid_distances
from albumd.vision.opening.texture import match_noise

LASH_COUNT = 70
# Per RGB channel, because skin is redder in shadow.
_SHADOW_EXPONENTS = np.array([1.0, 1.25, 1.35], np.float32)


def synthesise_blink(pixels: Pixels, mesh: FaceMesh) -> Pixels:
    """Return a copy of `pixels` with both eyes closed."""
    output = pixels.copy()
    for side, frame in enumerate(compute_eye_frames(mesh)):
        slices = get_edit_slices(frame)
        patch = extract_patch(pixels, frame, slices)
        shape = compute_eye_shape(detect_eye_contour(pixels, mesh, side), frame)
        lower_lid = np.vstack([shape[0], shape[LOWER_LID_INDICES], shape[-1]])
        curve = np.polyfit(lower_lid[:, 0], lower_lid[:, 1], 2)
        upper_distance, _ = compute_lid_distances(patch.unit_grid, shape)
        lower_distance = patch.unit_grid[..., 1] - np.polyval(curve, patch.unit_grid[..., 0]).astype(np.float32)
        taper = apply_smoothstep(np.abs(patch.unit_grid[..., 0]), 0.68, 0.5)
        alpha = apply_smoothstep(upper_distance, -0.19, -0.08) * apply_smoothstep(lower_distance, 0.1, 0.03) * taper
        skin_mask = (alpha == 0) & (np.abs(patch.unit_grid[..., 1] - 0.1) < 0.45)
        falloff = apply_smoothstep(compute_ellipse_distance(patch.unit_grid, 1, 0.7, 0.7), 1, 0.7)
        lid = blur_masked(patch.image, skin_mask * falloff, 0.22 * frame.unit_px)
        bulge = 0.84 + 0.2 * apply_smoothstep(compute_ellipse_distance(patch.unit_grid, 0.6, 0.34, 0.3), 1.1, 0.1)
        shadow = 1 - 0.45 * np.exp(-(((lower_distance - 0.01) / 0.05) ** 2)) * taper
        lid *= (bulge * shadow)[..., None] ** _SHADOW_EXPONENTS
        blend_in_place(output[slices], match_noise(lid, patch), alpha)
        blend_in_place(output[slices], 0.14 * lid, _render_lashes(patch, curve))
    return output


def _render_lashes(patch: EyePatch, curve: Array) -> Array:
    """Return the opacity mask of a lash line along the polynomial `curve`, with individual lashes below it."""
    rng = np.random.default_rng(0)
    u = np.linspace(-0.44, 0.5, LASH_COUNT)
    roots = np.column_stack([u, np.polyval(curve, u)])
    lengths = rng.uniform(0.4, 1, LASH_COUNT) * np.interp(u, (-0.44, 0, 0.5), (0.02, 0.1, 0.12))
    tips = roots + lengths[:, None] * np.column_stack([u + 0.3 + rng.normal(0, 0.2, LASH_COUNT), np.ones(LASH_COUNT)])
    supersampling = 4
    canvas = np.zeros(supersampling * np.array(patch.image.shape[:2]), np.float32)
    for strokes, width in ((roots[None], 0.035), (np.stack([roots, tips], axis=1), 0.005)):
        points = np.rint(supersampling * patch.frame.to_image_points(strokes)).astype(np.int32)
        cv2.polylines(canvas, list(points), False, 0.85, max(round(supersampling * width * patch.frame.unit_px), 1))
    opacity = cv2.resize(canvas, patch.image.shape[1::-1], interpolation=cv2.INTER_AREA)
    return blur_image(opacity, 0.01 * patch.frame.unit_px)

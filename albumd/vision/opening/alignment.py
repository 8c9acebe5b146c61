"""Registration of one eye between two photos of a face, using the regions that a blink does not move."""

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.filters import apply_smoothstep, blur_image, blur_masked, convert_to_grey, convert_to_log
from albumd.vision.opening.eye_frame import EyeFrame, compute_ellipse_distance, make_grid_frame, make_unit_grid

SAMPLES_PER_EYE_UNIT = 20
_GRID = make_unit_grid(1.25, 1.0, 1.1, SAMPLES_PER_EYE_UNIT)
# The ellipse around the lids and lashes, which differ between the photos.
_LID_RADII_EYE_UNITS = (0.62, 0.36, 0.33)
_STATIC_WEIGHT = apply_smoothstep(compute_ellipse_distance(_GRID, *_LID_RADII_EYE_UNITS), 0.9, 1.25)
# Brows move between photos, so they have a lower weight than the nose and cheek.
BROW_WEIGHT = 0.3
_WEIGHT = (
    _STATIC_WEIGHT
    * apply_smoothstep(compute_ellipse_distance(_GRID, 1.25, 1.0, 1.1), 1.15, 0.6)
    * np.interp(_GRID[..., 1], (-0.6, -0.3), (BROW_WEIGHT, 1))
)
_EYE_TO_GRID = np.vstack([make_grid_frame(_GRID, SAMPLES_PER_EYE_UNIT).eye_to_image, [0, 0, 1]])
# Penalty on each affine parameter's deviation from the mesh estimate: higher for scale and shear than for translation.
_PENALTY = np.diag([3.0, 3.0, 0.3, 3.0, 3.0, 0.3])


def align_donor_eye(
    pixels: Pixels, mesh: FaceMesh, frame: EyeFrame, donor_pixels: Pixels, donor_mesh: FaceMesh
) -> EyeFrame:
    """Return the eye frame in `donor_pixels` that corresponds to `frame` in `pixels`.

    Both images are (h, w, 3), uint8 or uint16.
    """
    initial_frame = _align_by_mesh(mesh, frame, donor_mesh)
    return initial_frame.apply_transform(_align_by_skin(*_sample_details(pixels, frame, donor_pixels, initial_frame)))


def compute_skin_correlation(pixels: Pixels, frame: EyeFrame, donor_pixels: Pixels, donor_frame: EyeFrame) -> float:
    """Correlate the brow, nose and cheek around two aligned eye frames.

    Both images are (h, w, 3), uint8 or uint16. The result is near 1 for the same face under the same illumination.
    """
    target, source = _sample_details(pixels, frame, donor_pixels, donor_frame)
    norm = np.sqrt(np.sum(target**2 * _WEIGHT) * np.sum(source**2 * _WEIGHT) + 1e-9)
    return float(np.sum(target * source * _WEIGHT) / norm)


def _sample_details(
    pixels: Pixels, frame: EyeFrame, donor_pixels: Pixels, donor_frame: EyeFrame
) -> tuple[Array, Array]:
    return _extract_detail(frame.sample_image(pixels, _GRID, SAMPLES_PER_EYE_UNIT)), _extract_detail(
        donor_frame.sample_image(donor_pixels, _GRID, SAMPLES_PER_EYE_UNIT)
    )


def _align_by_mesh(mesh: FaceMesh, frame: EyeFrame, donor_mesh: FaceMesh) -> EyeFrame:
    points = frame.to_eye_units(mesh.points)
    weights = np.exp(-(points**2).sum(axis=1) / 2) * (compute_ellipse_distance(points, *_LID_RADII_EYE_UNITS) > 1)
    design_matrix = np.column_stack([points, np.ones(len(points))])
    affine = np.linalg.lstsq(design_matrix * weights[:, None], donor_mesh.points[:, :2] * weights[:, None])[0]
    return EyeFrame(affine.T)


def _extract_detail(image: Array) -> Array:
    """Return the normalised band-pass skin detail of `image`, excluding illumination and the eye."""
    log_luma = convert_to_log(convert_to_grey(image))
    detail = blur_masked(log_luma, _STATIC_WEIGHT, 0.8) - blur_masked(log_luma, _STATIC_WEIGHT, 5)
    return np.asarray(detail / (np.sqrt(np.average(detail**2, weights=_STATIC_WEIGHT)) + 1e-3), np.float32)


def _align_by_skin(target: Array, source: Array) -> Array:
    """Estimate the affine transform (2, 3), in eye units, that aligns `source` with `target`.

    Uses robust Lucas-Kanade, regularised towards the identity. Plain correlation would follow a raised brow, so regions
    with independent motion are down-weighted.
    """
    u, v = _GRID[..., 0].ravel(), _GRID[..., 1].ravel()
    weights = _WEIGHT.ravel() / _WEIGHT.sum()
    delta = np.zeros(6)
    for sigma in (2, 2, 2, 1, 1, 1, 0, 0, 0):
        affine = np.vstack([np.eye(2, 3) + delta.reshape(2, 3), [0, 0, 1]])
        matrix = (_EYE_TO_GRID @ affine @ np.linalg.inv(_EYE_TO_GRID))[:2]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped_source = cv2.warpAffine(source, matrix, source.shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
        warped_source, blurred_target = blur_image(warped_source, sigma), blur_image(target, sigma)
        dy, dx = (
            SAMPLES_PER_EYE_UNIT * gradient.ravel() for gradient in np.gradient((warped_source + blurred_target) / 2)
        )
        jacobian = np.stack([dx * u, dx * v, dx, dy * u, dy * v, dy])
        error = (blurred_target - warped_source).ravel()
        weighted_jacobian = jacobian * (weights / (1 + (error / 0.5) ** 2))
        hessian = weighted_jacobian @ jacobian.T + _PENALTY
        delta += np.linalg.solve(hessian, weighted_jacobian @ error - _PENALTY @ delta)
    return np.asarray(np.eye(2, 3) + delta.reshape(2, 3))

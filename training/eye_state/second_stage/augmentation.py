"""Synthetic lids, and the random degradations that keep the network from learning a collection's image quality."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.crops import CropWindow
from albumd.vision.expression import compute_smile_score, measure_mouth_shape
from albumd.vision.eyes.second_stage import crop_network_input, make_band_window
from albumd.vision.faces.iris import detect_eye_contours
from training.eye_state.first_stage_samples import LID_HEIGHT_EYE_WIDTHS, augment_lighting, synthesise_closed_eye
from training.eye_state.second_stage.samples import Sample

# Lids are synthesised only on smiling faces within these limits.
MIN_SYNTHESIS_IOD_PX, MIN_SYNTHESIS_LID_GAP = 30, 0.2
MAX_SYNTHESIS_YAW_DEGREES, MAX_SYNTHESIS_ROLL_DEGREES = 30, 15
MIN_IOD_PX, MAX_IOD_PX = 21, 70


def iter_synthetic_samples(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Yield each smiling, open-eyed face with narrowed and with closed eyes. Few real closed faces smile."""
    rng = np.random.default_rng(0)
    for sample in filter(_is_synthesis_source, samples):
        contours = detect_eye_contours(sample.pixels, sample.mesh)
        gap = np.mean([contour.lid_gap for contour in contours])
        if gap < MIN_SYNTHESIS_LID_GAP:
            continue
        narrow = closed = sample.pixels
        fraction = rng.uniform(0.11, 0.18) / gap
        for contour in contours:
            lids = np.stack([contour.upper_lid, contour.lower_lid])
            narrow, closed = synthesise_narrow_eye(narrow, lids, fraction), synthesise_closed_eye(closed, lids, rng)
        yield replace(sample, source="synthetic", state="narrow", pixels=narrow)
        yield replace(sample, source="synthetic", state="closed", pixels=closed)


def _is_synthesis_source(sample: Sample) -> bool:
    mesh = sample.mesh
    return (
        sample.state in ("open", "presumed_open")
        and compute_smile_score(measure_mouth_shape(mesh)) > 0.5
        and math.dist(*mesh.eye_centres) >= MIN_SYNTHESIS_IOD_PX
        and abs(mesh.yaw_degrees) <= MAX_SYNTHESIS_YAW_DEGREES
        and abs(mesh.roll_degrees) <= MAX_SYNTHESIS_ROLL_DEGREES
    )


def synthesise_narrow_eye(band: Pixels, lids: Array, fraction: float) -> Pixels:
    """Compress one eye to `fraction` of its height as a smile does: mostly from below, with the iris visible."""
    rows, columns = np.mgrid[: band.shape[0], : band.shape[1]].astype(np.float32)
    upper, lower = (np.interp(columns[0], np.sort(lid[:, 0]), lid[np.argsort(lid[:, 0]), 1]) for lid in lids)
    height_loss = cv2.GaussianBlur(np.maximum(lower - upper, 0)[None], (0, 0), 1.5)[0] * (1 - fraction)
    lid_height = np.ptp(lids[0, :, 0]) * LID_HEIGHT_EYE_WIDTHS
    for column in np.flatnonzero(height_loss > 0.05):
        top = upper[column]
        knots = np.array([top - lid_height, top, top + height_loss[column] / (1 - fraction), 0])
        knots[3] = knots[2] + 1.5 * lid_height
        shifts = height_loss[column] * np.array([0, 0.35, -0.65, 0])
        rows[:, column] -= np.interp(rows[:, column], knots + shifts, shifts)
    return cv2.remap(band, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def augment_sample(sample: Sample, rng: np.random.Generator) -> Array:
    """Return the network input for `sample` with random resolution, lighting, noise, compression and alignment."""
    iod_px = math.dist(*sample.mesh.eye_centres)
    scale = min(math.exp(rng.uniform(math.log(MIN_IOD_PX), math.log(MAX_IOD_PX))) / iod_px, 1)
    pixels = augment_lighting(cv2.resize(sample.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), rng)
    if rng.random() < 0.2 and iod_px * scale > 28:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 0.9))
    elif rng.random() < 0.35:
        sharpening = rng.uniform(0.3, 1.2)
        pixels = cv2.addWeighted(pixels, 1 + sharpening, cv2.GaussianBlur(pixels, (0, 0), 1), -sharpening, 0)
    if rng.random() < 0.3:
        noise = rng.standard_normal((*pixels.shape[:2], 1), np.float32) * rng.exponential(1.5)
        pixels = np.clip(pixels + noise, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 96))])
        pixels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    band = make_band_window(sample.mesh)
    x, y = ((np.array([band.x, band.y]) + 0.5 + rng.normal(0, 0.04 * iod_px, 2)) * scale - 0.5).tolist()
    width, angle = band.width * scale * rng.lognormal(0, 0.07), band.angle_radians + rng.normal(0, 0.06)
    return crop_network_input(pixels, CropWindow(x, y, width, angle, rng.random() < 0.5))

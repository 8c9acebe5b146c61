"""Greyscale eye regions for training and evaluating the open-eye cascades."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from albumd.vision.arrays import Array
from albumd.vision.crops import CropWindow, crop_window
from albumd.vision.eyes.cascade import WINDOW_WIDTH_IOD, crop_grey_eye_region, make_eye_window
from training.common.datasets import LabelledFace, iter_labelled_faces

# A larger inter-ocular distance (IOD) adds no detail to a 24×24 window.
MAX_IOD_PX = 64
# One portrait in this many is held out for selecting thresholds.
HOLDOUT_INTERVAL = 6


@dataclass(frozen=True, eq=False)
class EyeRegion:
    """A greyscale image of both eyes, with their corner coordinates and the label."""

    grey: Array
    corners: Array
    is_closed: bool

    @property
    def iod_px(self) -> float:
        """The inter-ocular distance in pixels."""
        return make_eye_window(self.corners, 0).width / WINDOW_WIDTH_IOD

    def downscale_to_iod(self, iod_px: float) -> EyeRegion:
        """Return the region with an inter-ocular distance of at most `iod_px`."""
        scale = iod_px / self.iod_px
        if scale >= 1:
            return self
        grey = cv2.resize(self.grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return EyeRegion(grey, (self.corners + 0.5) * scale - 0.5, self.is_closed)

    def degrade_image(self, iod_px: float, rng: np.random.Generator) -> EyeRegion:
        """Downscale to `iod_px`, and apply random blur, tone, noise and JPEG compression.

        The closed faces come from one collection, whose image quality the cascade must not learn.
        """
        region = self.downscale_to_iod(iod_px)
        levels: Array = region.grey.astype(np.float32) / 255
        if rng.random() < 0.5:
            levels = cv2.GaussianBlur(levels, (0, 0), rng.uniform(0.3, 0.9))
        levels = cv2.pow(levels, np.exp(rng.normal(0, 0.25))) * rng.uniform(140, 270)
        levels = levels + rng.standard_normal(levels.shape, np.float32) * rng.uniform(0, 3)
        grey = levels.clip(0, 255).astype(np.uint8)
        if rng.random() < 0.5:
            _, jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))])
            grey = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
        return replace(region, grey=grey)

    def crop_eye(self, eye: int, size: int, rng: np.random.Generator | None = None) -> Array:
        """Crop the window of `eye`. With `rng`, jitter it by up to the sliding-window search's alignment error."""
        window = make_eye_window(self.corners, eye)
        if rng:
            dx, dy = rng.uniform(-0.5, 0.5, 2) * window.width / size
            width, angle = window.width * rng.uniform(0.94, 1.06), window.angle_radians + rng.normal(0, 0.05)
            window = CropWindow(window.x + dx, window.y + dy, width, angle, window.is_mirrored)
        return crop_window(self.grey, window, (size, size))


def extract_eye_regions(faces: Iterable[LabelledFace]) -> list[EyeRegion]:
    """Return the eye regions of the `faces` labelled open or closed."""
    return [
        EyeRegion(
            *crop_grey_eye_region(face.read_pixels(), face.mesh.eye_corners), face.state == "closed"
        ).downscale_to_iod(MAX_IOD_PX)
        for face in faces
        if face.state in ("open", "closed")
    ]


def load_training_regions(data_root: Path) -> tuple[list[EyeRegion], list[EyeRegion]]:
    """Return the training regions and the held-out regions."""
    portraits = extract_eye_regions(iter_labelled_faces(data_root, "train/portraits"))
    regions = [region for index, region in enumerate(portraits) if index % HOLDOUT_INTERVAL]
    for dataset in ("train/pairs", "train/studio"):
        regions += extract_eye_regions(iter_labelled_faces(data_root, dataset))
    return regions, portraits[::HOLDOUT_INTERVAL]


def select_threshold(regions: list[EyeRegion], openness: Array) -> float:
    """Return the `openness` threshold that maximises the balanced accuracy on `regions`."""
    is_closed = np.array([region.is_closed for region in regions])
    thresholds = np.linspace(openness.min(), openness.max(), 1000)
    # Soft predictions prevent a single face from determining the threshold.
    soft_predictions = np.tanh((openness - thresholds[:, None]) / (0.3 * openness.std()))
    separation = soft_predictions[:, ~is_closed].mean(axis=1) - soft_predictions[:, is_closed].mean(axis=1)
    return float(thresholds[separation.argmax()])


def compute_balanced_accuracy(is_closed: Array, predictions: Array) -> float:
    """Return the mean of the recalls of closed and open faces. `predictions` is True for closed."""
    return float((predictions[is_closed].mean() + (~predictions[~is_closed]).mean()) / 2)

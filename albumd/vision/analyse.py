"""Analysis of one image: face detection, followed by each of the parts in `version.PARTS`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from albumd.findings import Analysis, Box, EyeMethod, Face, FieldValues, Landmarks, PartialAnalysis, Point
from albumd.vision.arrays import Pixels
from albumd.vision.crops import Pyramid
from albumd.vision.expression import estimate_expression
from albumd.vision.eyes.classifier import classify_face_eyes
from albumd.vision.faces.detector import detect_faces
from albumd.vision.faces.mesh import FaceMesh, fit_mesh_from_landmarks
from albumd.vision.image_kind import classify_image, measure_clipped_fraction
from albumd.vision.quality import (
    FaceQuality,
    compute_clarity,
    measure_eye_sharpness,
    measure_image_steadiness,
    measure_quality,
    score_image_quality,
)
from albumd.vision.redeye import detect_red_eyes
from albumd.vision.similarity.signatures import (
    compute_appearance_signature,
    compute_scene_signature,
    compute_texture_signature,
)
from albumd.vision.version import Part


def analyse(
    pixels: Pixels,
    *,
    full_size: tuple[int, int] | None = None,
    full_pixels: Callable[[], Pixels] | None = None,
    flash_fired: bool | None = None,
    eye_method: EyeMethod = "network",
) -> Analysis:
    """Detect and score the faces and red eyes in `pixels`: upright RGB, uint8, shape (height, width, 3).

    If `pixels` is downscaled, `full_size` is the (width, height) that result coordinates refer to, and `full_pixels`
    returns the image at that size. It is called at most once, and only for a face whose eye state is uncertain.
    `flash_fired` is the EXIF flash flag, or None if it is unknown.
    """
    context = _Context(Pyramid(pixels), full_size, full_pixels, flash_fired, eye_method)
    result = context.run_parts(_PART_ANALYSERS)
    pairs = zip(context.meshes, result.face_fields, strict=True)
    faces = (Face(**context.compute_geometry(mesh), **fields) for mesh, fields in pairs)
    return Analysis(tuple(faces), result.red_eyes or (), **result.picture_fields)


def analyse_parts(
    pixels: Pixels,
    parts: Collection[Part],
    known_faces: Sequence[Landmarks],
    *,
    full_size: tuple[int, int] | None = None,
    full_pixels: Callable[[], Pixels] | None = None,
    flash_fired: bool | None = None,
    eye_method: EyeMethod = "network",
) -> PartialAnalysis:
    """Run only `parts`, on the `known_faces` of an earlier analysis. Other parameters are as for `analyse`."""
    return _Context(Pyramid(pixels), full_size, full_pixels, flash_fired, eye_method, known_faces).run_parts(parts)


@dataclass
class _Context:
    """The inputs that the parts share. Expensive values are computed lazily and cached."""

    pyramid: Pyramid
    full_size: tuple[int, int] | None
    full_pixels: Callable[[], Pixels] | None
    flash_fired: bool | None
    eye_method: EyeMethod
    known_faces: Sequence[Landmarks] | None = None

    def run_parts(self, parts: Collection[Part]) -> PartialAnalysis:
        result = PartialAnalysis([{} for _ in self.meshes], {})
        for part, analyse_part in _PART_ANALYSERS.items():
            if part in parts:
                analyse_part(self, result)
        return result

    @property
    def pixels(self) -> Pixels:
        return self.pyramid.pixels

    @cached_property
    def meshes(self) -> list[FaceMesh]:
        if self.known_faces is None:
            return detect_faces(self.pyramid)
        scaled_faces = (Landmarks(*map(self._scale_to_working_size, face)) for face in self.known_faces)
        return [fit_mesh_from_landmarks(self.pixels, face) for face in scaled_faces]

    @cached_property
    def qualities(self) -> list[FaceQuality]:
        return [measure_quality(self.pixels, mesh) for mesh in self.meshes]

    @cached_property
    def pixel_loader(self) -> Callable[[], Pixels] | None:
        """A cached `full_pixels`, or None if `pixels` is full size. Its first call costs more than a whole analysis."""
        return cache(self.full_pixels) if self.full_pixels and self.scale != (1, 1) else None

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The horizontal and vertical ratios of the full size to the size of `pixels`."""
        height, width = self.pixels.shape[:2]
        full_width, full_height = self.full_size or (width, height)
        return full_width / width, full_height / height

    def scale_to_full_size(self, x: float, y: float) -> Point:
        return (x + 0.5) * self.scale[0] - 0.5, (y + 0.5) * self.scale[1] - 0.5

    def _scale_to_working_size(self, point: Point) -> Point:
        return (point[0] + 0.5) / self.scale[0] - 0.5, (point[1] + 0.5) / self.scale[1] - 0.5

    def compute_geometry(self, mesh: FaceMesh) -> FieldValues:
        full_width, full_height = self.full_size or self.pixels.shape[1::-1]
        left, top = (max(edge, 0) for edge in self.scale_to_full_size(mesh.box.x, mesh.box.y))
        right, bottom = self.scale_to_full_size(mesh.box.x + mesh.box.w, mesh.box.y + mesh.box.h)
        return {
            "box": Box(left, top, min(right, full_width) - left, min(bottom, full_height) - top),
            "landmarks": Landmarks(*(self.scale_to_full_size(*point) for point in mesh.landmarks)),
            "yaw": mesh.yaw_degrees,
            "pitch": mesh.pitch_degrees,
            "roll": mesh.roll_degrees,
        }


def _analyse_eyes(context: _Context, result: PartialAnalysis) -> None:
    for fields, mesh, quality in zip(result.face_fields, context.meshes, context.qualities, strict=True):
        fields |= vars(
            classify_face_eyes(context.pixels, mesh, quality, context.eye_method, context.pixel_loader, context.meshes)
        )


def _analyse_quality(context: _Context, result: PartialAnalysis) -> None:
    steadiness = measure_image_steadiness(context.pyramid)
    sharpnesses = [min(measure_eye_sharpness(context.pyramid, mesh), steadiness) for mesh in context.meshes]
    exposures = [quality.exposure for quality in context.qualities]
    faces = zip(result.face_fields, context.meshes, sharpnesses, exposures, strict=True)
    for fields, mesh, sharpness, exposure in faces:
        fields |= {"sharpness": sharpness, "exposure": exposure, "clarity": compute_clarity(sharpness, exposure, mesh)}
        fields |= vars(estimate_expression(context.pyramid, mesh))
    sharpness, exposure = score_image_quality(context.pyramid, context.meshes, sharpnesses, exposures)
    result.picture_fields |= {"sharpness": min(sharpness, steadiness), "exposure": exposure}


def _analyse_red_eyes(context: _Context, result: PartialAnalysis) -> None:
    red_eyes = []
    for eye in detect_red_eyes(context.pyramid, context.meshes, context.flash_fired):
        x, y = context.scale_to_full_size(eye.x, eye.y)
        red_eyes.append(replace(eye, x=x, y=y, r=eye.r * context.scale[0]))
    result.red_eyes = tuple(red_eyes)
    for index, fields in enumerate(result.face_fields):
        fields["red_score"] = max((eye.score for eye in red_eyes if eye.face_index == index), default=0.0)


def _compute_signatures(context: _Context, result: PartialAnalysis) -> None:
    result.picture_fields["scene"] = compute_scene_signature(context.pyramid)
    result.picture_fields["texture"] = compute_texture_signature(context.pyramid)
    for fields, mesh in zip(result.face_fields, context.meshes, strict=True):
        fields["appearance"] = compute_appearance_signature(context.pyramid, mesh)


def _classify_image(context: _Context, result: PartialAnalysis) -> None:
    result.picture_fields["image_kind"] = classify_image(context.pyramid, [mesh.width_px for mesh in context.meshes])
    result.picture_fields["clipped_fraction"] = measure_clipped_fraction(context.pyramid)


_PART_ANALYSERS: dict[Part, Callable[[_Context, PartialAnalysis], None]] = {
    "eyes": _analyse_eyes,
    "quality": _analyse_quality,
    "red_eye": _analyse_red_eyes,
    "likeness": _compute_signatures,
    "kind": _classify_image,
}

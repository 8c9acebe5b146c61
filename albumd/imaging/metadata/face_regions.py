"""Parsing of named MWG and Microsoft face regions, and their matching to detected faces."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from albumd.findings import Box
from albumd.imaging.metadata import xmp

REGION_PROPERTIES = ("mwg-rs:Regions", "MP:RegionInfo")

_MAX_REGIONS, _MAX_NAME_LENGTH = 500, 200
# Values that digiKam and Picasa write for an unnamed face.
_PLACEHOLDER_NAMES = frozenset({"", "unknown", "ignored", "ffffffffffffffff"})
# Minimum intersection over union. Regions range from the facial features alone to the whole head.
_MIN_IOU = 0.2
# The best match must exceed the second best by this factor; otherwise it is ambiguous.
_MIN_IOU_RATIO = 1.5


class NamedRegion(NamedTuple):
    """A face region and name written by another program."""

    name: str
    standard: Literal["mwg", "microsoft"]
    x: float
    y: float
    w: float
    h: float
    """`x`, `y` (top left), `w` and `h` are fractions of the image size, in either stored or upright orientation."""


def has_name_property(packet: bytes) -> bool:
    """Return whether `packet` may contain face names. This byte search avoids parsing for most photos."""
    return b":Name" in packet or b":PersonDisplayName" in packet


def has_regions(rdf: xmp.Element) -> bool:
    """Return whether `rdf` has a region list. An empty list counts, because it means that the names were removed."""
    return any(xmp.find_property(xmp.get_descriptions(rdf), name) is not None for name in REGION_PROPERTIES)


def read_named_regions(rdf: xmp.Element) -> list[NamedRegion]:
    """Return the valid, named MWG and Microsoft face regions in `rdf`."""
    regions = [*_read_mwg_regions(rdf), *_read_microsoft_regions(rdf)]
    regions = [region for region in regions if all(map(math.isfinite, region[2:])) and min(region.w, region.h) > 0]
    return [region for region in regions if region.name.casefold() not in _PLACEHOLDER_NAMES][:_MAX_REGIONS]


def normalise_name(name: str) -> str:
    """Truncate `name`, normalise it to NFC, collapse whitespace and remove control characters."""
    words = unicodedata.normalize("NFC", name[:_MAX_NAME_LENGTH]).split()
    return "".join(character for character in " ".join(words) if unicodedata.category(character) != "Cc")


def _read_mwg_regions(rdf: xmp.Element) -> Iterator[NamedRegion]:
    info = xmp.get_struct(xmp.get_descriptions(rdf), "mwg-rs:Regions")
    dimensions = xmp.get_struct(info, "mwg-rs:AppliedToDimensions")
    for item in xmp.get_array_items(info, "mwg-rs:RegionList"):
        fields = xmp.get_field_containers(item)
        if (xmp.get_value(fields, "mwg-rs:Type") or "Face").strip().casefold() != "face":
            continue
        area = xmp.get_struct(fields, "mwg-rs:Area")
        try:
            x, y, w, h = (float(xmp.get_value(area, f"stArea:{part}") or "") for part in "xywh")
            if xmp.get_value(area, "stArea:unit") == "pixel":
                width, height = (float(xmp.get_value(dimensions, f"stDim:{side}") or "") for side in "wh")
                x, y, w, h = x / width, y / height, w / width, h / height
        except ValueError, ZeroDivisionError:
            continue
        yield NamedRegion(normalise_name(xmp.get_value(fields, "mwg-rs:Name") or ""), "mwg", x - w / 2, y - h / 2, w, h)


def _read_microsoft_regions(rdf: xmp.Element) -> Iterator[NamedRegion]:
    for item in xmp.get_array_items(xmp.get_struct(xmp.get_descriptions(rdf), "MP:RegionInfo"), "MPRI:Regions"):
        fields = xmp.get_field_containers(item)
        try:
            x, y, w, h = map(float, (xmp.get_value(fields, "MPReg:Rectangle") or "").split(","))
        except ValueError:
            continue
        name = normalise_name(xmp.get_value(fields, "MPReg:PersonDisplayName") or "")
        yield NamedRegion(name, "microsoft", x, y, w, h)


def match_names_to_faces(regions: Sequence[NamedRegion], faces: Mapping[int, Box], orientation: int) -> dict[int, str]:
    """Return names by face ID. `faces` are upright boxes in fractions of the image width and height.

    MWG specifies stored coordinates and Microsoft upright coordinates, but writers use both. Each list is interpreted
    according to its standard unless the other interpretation matches `faces` clearly better.
    """
    names: dict[int, str] = {}
    for standard, orientations in (("mwg", (orientation, 1)), ("microsoft", (1, orientation))):
        candidates = [region for region in regions if region.standard == standard]
        matches, alternative = (_match_regions(candidates, faces, hypothesis) for hypothesis in orientations)
        assigned_names = set(names.values())
        matches = alternative if _sum_iou(alternative) > _MIN_IOU_RATIO * _sum_iou(matches) else matches
        for face_id, (_, name) in matches.items():
            if name not in assigned_names:
                names.setdefault(face_id, name)
    return names


def _match_regions(
    regions: list[NamedRegion], faces: Mapping[int, Box], orientation: int
) -> dict[int, tuple[float, str]]:
    """Return the IoU and name of the best matching region, by face ID."""
    matches: dict[int, tuple[float, str]] = {}
    for region in regions:
        box = _orient_region(region, orientation)
        scores = sorted(((_compute_iou(box, face), face_id) for face_id, face in faces.items()), reverse=True)
        (best_iou, face_id), (second_iou, _) = [*scores, (0.0, 0), (0.0, 0)][:2]
        if best_iou >= max(_MIN_IOU, _MIN_IOU_RATIO * second_iou):
            matches[face_id] = max(matches.get(face_id, (0.0, "")), (best_iou, region.name))
    return matches


def _sum_iou(matches: dict[int, tuple[float, str]]) -> float:
    return sum(iou for iou, _ in matches.values())


def _orient_region(region: NamedRegion, orientation: int) -> Box:
    """Map `region` from stored to upright coordinates according to the EXIF `orientation`."""
    x, y, w, h = (region.y, region.x, region.h, region.w) if orientation > 4 else region[2:]
    return Box(1 - x - w if orientation in (2, 3, 6, 7) else x, 1 - y - h if orientation in (3, 4, 7, 8) else y, w, h)


def _compute_iou(box: Box, other_box: Box) -> float:
    width = min(box.x + box.w, other_box.x + other_box.w) - max(box.x, other_box.x)
    height = min(box.y + box.h, other_box.y + other_box.h) - max(box.y, other_box.y)
    intersection = max(width, 0) * max(height, 0)
    return intersection and intersection / (box.w * box.h + other_box.w * other_box.h - intersection)

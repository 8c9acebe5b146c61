"""Extraction of the catalogue's tags from a photo's EXIF, IPTC and XMP. Invalid tags are omitted."""

import math
import struct
from dataclasses import replace

from PIL.ExifTags import GPS, Base

from albumd.imaging.catalogue.tags import CatalogueTags, build_coordinate_tags, clean_text, read_xmp_tags
from albumd.imaging.metadata import xmp
from albumd.imaging.metadata.exif import Exif
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.metadata.tiff_ifd import Ifd, get_tag_bytes, get_tag_text
from albumd.imaging.photo_tags import convert_tags_to_xmp
from albumd.imaging.sidecars.keywords import try_remove_labels

# The `struct` codes of the numeric TIFF types. The standard prescribes rationals, but editors write all of these.
_NUMBER_CODES = {3: "H", 4: "I", 5: "II", 9: "i", 10: "ii", 11: "f", 12: "d"}
# ISOSpeedRatings holds this for any higher sensitivity.
_MAX_SHORT_ISO = 65535
_SCREENSHOT_SOFTWARE = ("screenshot", "greenshot", "spectacle", "flameshot", "sharex", "snipping tool")


def extract_catalogue_tags(tags: Tags) -> CatalogueTags:
    """Return the catalogue's tags in `tags`. XMP takes precedence over IPTC and EXIF, except for the coordinates."""
    rdf = convert_tags_to_xmp(replace(tags, xmp=try_remove_labels(tags.xmp)))
    entries = tags.exif.ifd0 | tags.exif.exif_ifd
    result = _read_windows_tags(entries) | read_xmp_tags(rdf) | _read_exposure(tags.exif) | _read_coordinates(tags.exif)
    if (lens := clean_text(get_tag_text(entries, Base.LensModel))).strip("-0. "):  # a manual lens is "----" or "0.0"
        result["lens"] = lens
    descriptions = xmp.get_descriptions(rdf)
    software = clean_text(get_tag_text(entries, Base.Software) or xmp.get_value(descriptions, "xmp:CreatorTool") or "")
    if software:
        result["software"] = software
    # iOS and macOS write this comment.
    comments = [*xmp.get_array_texts(descriptions, "exif:UserComment"), xmp.get_value(descriptions, "exif:UserComment")]
    if "Screenshot" in comments or any(name in software.lower() for name in _SCREENSHOT_SOFTWARE):
        result["is_screenshot"] = True
    return result


def _read_windows_tags(entries: Ifd) -> CatalogueTags:
    title, keyword_list = (
        clean_text(get_tag_bytes(entries, tag).decode("utf-16-le", "ignore")) for tag in (Base.XPTitle, Base.XPKeywords)
    )
    tags: CatalogueTags = {"title": title} if title else {}
    if keywords := list(dict.fromkeys(filter(None, map(str.strip, keyword_list.split(";"))))):
        tags["keywords"] = keywords
    return tags


def _read_exposure(exif: Exif) -> CatalogueTags:
    entries = exif.ifd0 | exif.exif_ifd

    def read_number(tag: int) -> float | None:
        return next(iter(_read_numbers(exif, entries, tag)), None)

    tags: CatalogueTags = {}
    iso = exif.get_integer(Base.ISOSpeedRatings)
    if iso in (None, _MAX_SHORT_ISO):
        iso = exif.get_integer(Base.RecommendedExposureIndex) or iso
    if iso and iso < 2**32:
        tags["iso"] = iso
    if f_number := read_number(Base.FNumber):
        tags["f_number"] = round(f_number, 2)
    if focal_length_mm := read_number(Base.FocalLength):
        tags["focal_length_mm"] = round(focal_length_mm, 2)
    if exposure_seconds := read_number(Base.ExposureTime):
        tags["exposure_seconds"] = exposure_seconds
    if (exposure_bias := read_number(Base.ExposureBiasValue)) is not None:
        tags["exposure_bias"] = round(exposure_bias, 2)
    if (exposure_mode := exif.get_integer(Base.ExposureMode)) is not None and 0 <= exposure_mode <= 2:
        tags["exposure_mode"] = exposure_mode
    return tags


def _read_coordinates(exif: Exif) -> CatalogueTags:
    def read_degrees(tag: int, reference_tag: int) -> float | None:
        if not (parts := _read_numbers(exif, exif.gps_ifd, tag)) or parts[0] is None:
            return None
        degrees = sum((part or 0.0) / divisor for part, divisor in zip(parts, (1, 60, 3600), strict=False))
        return -abs(degrees) if get_tag_text(exif.gps_ifd, reference_tag).upper().startswith(("S", "W")) else degrees

    return build_coordinate_tags(
        read_degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef), read_degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef)
    )


def _read_numbers(exif: Exif, ifd: Ifd, tag: int) -> list[float | None]:
    """Return the first few numbers of `tag` in `ifd`, with None for an undefined value."""
    if (entry := ifd.get(tag)) is None or entry.type not in _NUMBER_CODES:
        return []
    items = struct.iter_unpack(exif.byte_order + _NUMBER_CODES[entry.type], entry.value[:24])
    numbers = (item[0] / (math.prod(item[1:]) or math.nan) for item in items)
    return [number if math.isfinite(number) else None for number in numbers]

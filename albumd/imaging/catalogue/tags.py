"""The descriptive tags that the catalogue stores, and their extraction from XMP and sidecars."""

import re
import unicodedata
from collections.abc import Iterable
from typing import TypedDict

from albumd.imaging.metadata import xmp
from albumd.imaging.sidecars import keywords
from albumd.imaging.sidecars.reader import Sidecars

MAX_TEXT_LENGTH = 2000
# Degrees, then decimal minutes or minutes and seconds, then the hemisphere: "48,51.5N" or "48,51,30N".
_COORDINATE_PATTERN = re.compile(r"(\d{1,3}(?:\.\d+)?)(?:,(\d\d?(?:\.\d+)?))?(?:,(\d\d?(?:\.\d+)?))?([NSEW])", re.ASCII)
_RATING_PATTERN = re.compile(r"(-1|[0-5])(\.\d*)?", re.ASCII)
# Cameras and editors write these where a caption belongs.
_PLACEHOLDER_CAPTION_PATTERN = re.compile(
    r".*\bDIGITAL (STILL )?CAMERA|SONY DSC|SAMSUNG( CSC| CAMERA PICTURES)?|DCIM[\\/].*|(?i:default|screenshot)"
    r"|Created with GIMP|User comments|cof|dav|mde|sdr|Processed with VSCO.*"
)
_DIGIKAM_COLOURS = dict(enumerate(("", "Red", "Orange", "Yellow", "Green", "Blue", "Purple", "Gray", "Black", "White")))
_DARKTABLE_COLOURS = dict(enumerate(("Red", "Yellow", "Green", "Blue", "Purple")))


class CatalogueTags(TypedDict, total=False):
    """The tags of a photo or of its sidecars. An absent key is unset, and an empty value clears an embedded one."""

    rating: int
    """From 1 to 5 stars, 0 for unrated, or -1 for rejected."""
    colour_label: str
    title: str
    caption: str
    keywords: list[str]
    parent_keywords: list[str]
    """The ancestors of hierarchical keywords, such as "Animals" in "Animals|Dog"."""
    people: list[str]
    """Names that are not attached to a face region."""
    coordinates: tuple[float, float]
    """Latitude and longitude in degrees."""
    sublocation: str
    city: str
    state: str
    country: str
    lens: str
    iso: int
    f_number: float
    focal_length_mm: float
    exposure_seconds: float
    exposure_bias: float
    """In EV."""
    exposure_mode: int
    """As in EXIF: 0 is automatic, 1 is manual and 2 is automatic bracketing."""
    software: str
    is_screenshot: bool


def read_xmp_tags(rdf: xmp.Element) -> CatalogueTags:
    """Return the rating, label, captions, keywords, people and location in `rdf`."""
    descriptions = xmp.get_descriptions(rdf)
    tags = _read_keywords(descriptions)
    if match := _RATING_PATTERN.fullmatch((xmp.get_value(descriptions, "xmp:Rating") or "").strip()):
        tags["rating"] = int(match[1])
    if (label := _read_colour_label(descriptions)) is not None:
        tags["colour_label"] = label
    if (title := _read_text(descriptions, "dc:title")) is not None:
        tags["title"] = title
    if (caption := _read_text(descriptions, "dc:description")) is not None:
        tags["caption"] = "" if is_placeholder_caption(caption) else caption
    if people := _clean_texts(xmp.get_array_texts(descriptions, "Iptc4xmpExt:PersonInImage")):
        tags["people"] = people
    if sublocation := _read_text(descriptions, "Iptc4xmpCore:Location"):
        tags["sublocation"] = sublocation
    if city := _read_text(descriptions, "photoshop:City"):
        tags["city"] = city
    if state := _read_text(descriptions, "photoshop:State"):
        tags["state"] = state
    if country := _read_text(descriptions, "photoshop:Country"):
        tags["country"] = country
    latitude, longitude = (_read_coordinate(descriptions, f"exif:GPS{name}") for name in ("Latitude", "Longitude"))
    return tags | build_coordinate_tags(latitude, longitude)


def read_sidecar_tags(sidecars: Sidecars) -> CatalogueTags:
    """Return the tags in `sidecars`, which override a photo's embedded tags key by key."""
    if not (sidecars.packets or sidecars.takeout):
        return {}
    sidecars.merge_into_xmp(rdf := xmp.create_empty_packet())
    tags = read_xmp_tags(rdf)
    if software := next(filter(None, map(_find_develop_software, sidecars.packets)), None):
        tags["software"] = software
    match sidecars.takeout.get("geoData"):
        case {"latitude": int() | float() as latitude, "longitude": int() | float() as longitude}:
            return build_coordinate_tags(latitude, longitude) | tags
        case _:
            return tags


def build_coordinate_tags(latitude: float | None, longitude: float | None) -> CatalogueTags:
    """Return the `coordinates` tag, or no tag if a value is missing or out of range. (0, 0) means no GPS fix."""
    if latitude is None or longitude is None or not (abs(latitude) <= 90 and abs(longitude) <= 180):
        return {}
    return {"coordinates": (round(latitude, 7), round(longitude, 7))} if latitude or longitude else {}


def is_placeholder_caption(text: str) -> bool:
    """Return whether `text` is a caption that a camera or an editor writes by default."""
    return bool(_PLACEHOLDER_CAPTION_PATTERN.fullmatch(text))


def clean_text(text: str) -> str:
    """Truncate `text`, normalise it to NFC, collapse whitespace and remove control characters."""
    text = " ".join(unicodedata.normalize("NFC", text[:MAX_TEXT_LENGTH]).split())
    return "".join(character for character in text if unicodedata.category(character) != "Cc")


def _clean_texts(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(clean_text, texts))))


def _read_text(descriptions: list[xmp.Element], name: str) -> str | None:
    """Return the simple property `name` or its first language alternative, or None if it is absent."""
    texts = xmp.get_array_texts(descriptions, name)
    text = texts[0] if texts else xmp.get_value(descriptions, name)
    return None if text is None else clean_text(text)


def _read_keywords(descriptions: list[xmp.Element]) -> CatalogueTags:
    paths = [
        text.split(separator)
        for name, separator in keywords.SEPARATOR_BY_PROPERTY.items()
        for text in xmp.get_array_texts(descriptions, name)
    ]
    # darktable records a file's format and import state as keywords.
    paths = [path for path in paths if path[0] != "darktable"]
    leaves = _clean_texts([*xmp.get_array_texts(descriptions, keywords.FLAT_PROPERTY), *(path[-1] for path in paths)])
    if not leaves and xmp.find_property(descriptions, keywords.FLAT_PROPERTY) is None:
        return {}
    return {"keywords": leaves, "parent_keywords": _clean_texts(word for path in paths for word in path[:-1])}


def _read_colour_label(descriptions: list[xmp.Element]) -> str | None:
    label = _read_text(descriptions, "xmp:Label")
    for name, colours in (("digiKam:ColorLabel", _DIGIKAM_COLOURS), ("darktable:colorlabels", _DARKTABLE_COLOURS)):
        if not label and (number := _read_text(descriptions, name) or "").isdecimal():
            label = colours.get(int(number))
    return label


def _find_develop_software(rdf: xmp.Element) -> str | None:
    """Return the RAW developer that stores the user's edits in the sidecar `rdf`, or None."""
    descriptions = xmp.get_descriptions(rdf)
    if xmp.get_value(descriptions, "crs:HasSettings") == "True":
        return "Adobe Lightroom"
    # darktable writes a default history on import, and leaves this timestamp at -1 until the user changes it.
    change_timestamp = xmp.get_value(descriptions, "darktable:change_timestamp") or ""
    return "darktable" if change_timestamp.isdecimal() and change_timestamp != "0" else None


def _read_coordinate(descriptions: list[xmp.Element], name: str) -> float | None:
    if not (match := _COORDINATE_PATTERN.fullmatch((xmp.get_value(descriptions, name) or "").strip())):
        return None
    degrees = float(match[1]) + float(match[2] or 0) / 60 + float(match[3] or 0) / 3600
    return -degrees if match[4] in "SW" else degrees

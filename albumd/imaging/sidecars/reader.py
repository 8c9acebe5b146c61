"""Reading of photo metadata from XMP sidecars and Google Takeout JSON files."""

import json
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import xxhash

from albumd.imaging.metadata import dates, xmp
from albumd.imaging.metadata.face_regions import REGION_PROPERTIES, NamedRegion, has_regions, read_named_regions
from albumd.imaging.sidecars import keywords
from albumd.imaging.sidecars.companions import get_companion_kind
from albumd.imaging.sidecars.creation import is_unmodified_sidecar

# The largest Lightroom sidecars, with many brush strokes, are a few megabytes.
MAX_SIDECAR_BYTES = 50_000_000
# Prefixes of properties that describe the photo, as opposed to file layout or development settings.
_DESCRIPTIVE_PREFIXES = tuple(map(xmp.qualify_name, (
    "acdsee:", "darktable:colorlabels", "dc:", "digiKam:", "exif:GPS", "exif:UserComment", "Iptc4xmpCore:",
    "Iptc4xmpExt:", "lr:", "mediapro:", "MicrosoftPhoto:", "MicrosoftPhoto_1_:", "MP:", "mwg-kw:", "mwg-rs:",
    "photoshop:", "xmp:Label", "xmp:Rating", "xmpDM:good", "xmpDM:pick", "xmpRights:",
)))  # fmt: skip
_EXCLUDED_PROPERTIES = frozenset(map(xmp.qualify_name, (
    "dc:format", "digiKam:ImageHistory", "digiKam:ImageUniqueID", "photoshop:ColorMode", "photoshop:DateCreated",
    "photoshop:EmbeddedXMPDigest", "photoshop:ICCProfile", "photoshop:LegacyIPTCDigest",
    "photoshop:SidecarForExtension",
)))  # fmt: skip


@dataclass(frozen=True)
class Sidecars:
    """The parsed sidecars of one photo."""

    packets: tuple[xmp.Element, ...] = ()
    """The XMP packets in descending order of precedence."""
    takeout: dict[str, Any] = field(default_factory=dict)

    def resolve_taken_at(self, embedded_date: str | None) -> str | None:
        """Return the sidecar date that overrides `embedded_date`, or None if there is no different date."""
        if date := self._find_date(dates.DATE_TAKEN_PROPERTIES):
            return None if embedded_date and dates.is_redundant_date(date, embedded_date) else date
        taken_time = self.takeout.get("photoTakenTime")
        if instant := dates.parse_timestamp(taken_time.get("timestamp") if isinstance(taken_time, dict) else None):
            return None if embedded_date and dates.is_within_time_zone_range(instant, embedded_date) else instant
        return None if embedded_date else self._find_date(dates.DATE_CREATED_PROPERTIES)

    def read_regions(self) -> list[NamedRegion] | None:
        """Return the named face regions, or None if no sidecar has a region list and the embedded regions apply."""
        return next((read_named_regions(rdf) for rdf in self.packets if has_regions(rdf)), None)

    def merge_into_xmp(self, rdf: xmp.Element) -> None:
        """Merge ratings, keywords, captions and names into the photo's `rdf`. The caller handles the date."""
        if (caption := self.takeout.get("description")) and isinstance(caption, str):
            xmp.set_property(rdf, "dc:description", [caption], "Alt")
        if isinstance(people := self.takeout.get("people"), list):
            names = [item["name"] for item in people if isinstance(item, dict) and isinstance(item.get("name"), str)]
            if names:
                xmp.set_property(rdf, "Iptc4xmpExt:PersonInImage", names)
        for packet in reversed(self.packets):
            if has_regions(packet):
                xmp.remove_properties(rdf, set(map(xmp.qualify_name, REGION_PROPERTIES)).__contains__)
            _merge_keywords(packet, rdf)
            xmp.copy_properties(
                rdf, packet, lambda name: name.startswith(_DESCRIPTIVE_PREFIXES) and name not in _EXCLUDED_PROPERTIES
            )

    def compute_digest(self) -> str:
        """Return a hash of the metadata that the sidecars contribute to a copy, or "" if there is none."""
        self.merge_into_xmp(rdf := xmp.create_empty_packet())
        date = self.resolve_taken_at(None)
        return xxhash.xxh64_hexdigest(f"{date}".encode() + xmp.serialise_packet(rdf)) if date or len(rdf) else ""

    def _find_date(self, properties: tuple[str, ...]) -> str | None:
        return next(filter(None, (dates.find_xmp_date(rdf, properties) for rdf in self.packets)), None)


def read_sidecars(paths: Iterable[bytes]) -> Sidecars:
    """Parse the sidecars among the companion `paths`, without albumd's labels. Raise OSError if one is unreadable."""
    packets, takeout = [], {}
    # IMG.jpg.xmp is specific to this file, so it takes precedence over IMG.xmp.
    for path in sorted(paths, key=len, reverse=True):
        kind = get_companion_kind(os.fsdecode(path))
        # An unmodified albumd sidecar only repeats the photo's tags, and becomes stale when they change.
        if kind == "xmp" and not is_unmodified_sidecar(document := _read_sidecar(path)):
            packets.append(xmp.parse_embedded_packet(keywords.try_remove_labels(document)))
        elif kind == "json":
            takeout = _parse_json(_read_sidecar(path))
    return Sidecars(tuple(packets), takeout)


def _merge_keywords(packet: xmp.Element, rdf: xmp.Element) -> None:
    """Add the keywords of the sidecar `packet` to every keyword list in `rdf`, because each program reads only one."""
    list_names = (*keywords.SEPARATOR_BY_PROPERTY, keywords.FLAT_PROPERTY)
    if source := next((name for name in list_names if xmp.get_array_texts(xmp.get_descriptions(packet), name)), None):
        sidecar_keywords = xmp.get_array_texts(xmp.get_descriptions(packet), source)
        for name in list_names:
            if photo_keywords := xmp.get_array_texts(xmp.get_descriptions(rdf), name):
                union = dict.fromkeys(photo_keywords + keywords.convert_keyword_paths(source, sidecar_keywords, name))
                xmp.set_property(rdf, name, list(union), "Seq" if name == keywords.DIGIKAM_PROPERTY else "Bag")


def _read_sidecar(path: bytes) -> bytes:
    try:
        file_stat = os.lstat(path)
        if not stat.S_ISREG(file_stat.st_mode) or file_stat.st_size > MAX_SIDECAR_BYTES:
            return b""
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _parse_json(content: bytes) -> dict[str, Any]:
    try:
        value = json.loads(content)
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}

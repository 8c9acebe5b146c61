"""Extraction of the metadata stored in the index. Missing or invalid tags yield None and never raise."""

import re
from dataclasses import dataclass

from PIL.ExifTags import Base

from albumd.imaging.metadata import dates, xmp
from albumd.imaging.metadata.face_regions import NamedRegion, has_name_property, read_named_regions
from albumd.imaging.metadata.motion_tags import read_live_identifier
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.metadata.tiff_ifd import Ifd, get_tag_text

# Tags for a date, its sub-seconds and its UTC offset. Scanners write only the digitised date.
_DATE_TAKEN_TAGS = (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal)
_DATE_DIGITISED_TAGS = (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized)
_SUBSECONDS_PATTERN = re.compile(r"\d{1,9}", re.ASCII)
_MAX_CAMERA_NAME_LENGTH = 100


@dataclass(frozen=True)
class Metadata:
    """The metadata of a photo that the index uses."""

    taken_at: str | None = None
    """ISO 8601, with sub-seconds and UTC offset if the camera recorded them."""
    camera: str | None = None
    has_flash_fired: bool | None = None
    orientation: int = 1
    regions: tuple[NamedRegion, ...] = ()
    has_video: bool = False
    live_identifier: str | None = None

    def to_columns(self) -> dict[str, object]:
        """Return the metadata columns of a row of the `contents` table."""
        return {
            "taken_at": self.taken_at,
            "camera": self.camera,
            "orientation": self.orientation,
            "regions": self.regions or None,
            "has_video": self.has_video,
            "live_identifier": self.live_identifier,
        }


def extract_metadata(tags: Tags, *, has_video: bool = False) -> Metadata:
    """Extract the capture date, camera, flash, orientation, face regions and Live Photo identifier from `tags`."""
    entries = tags.exif.ifd0 | tags.exif.exif_ifd
    flash = tags.exif.get_integer(Base.Flash)
    return Metadata(
        taken_at=_read_exif_date(entries, _DATE_TAKEN_TAGS) or _read_fallback_date(entries, tags.xmp),
        camera=_read_camera_name(entries),
        has_flash_fired=None if flash is None else bool(flash & 1),
        orientation=tags.exif.orientation,
        regions=tuple(read_named_regions(xmp.parse_embedded_packet(tags.xmp))) if has_name_property(tags.xmp) else (),
        has_video=has_video,
        live_identifier=read_live_identifier(tags),
    )


def _read_exif_date(entries: Ifd, tags: tuple[int, int, int]) -> str | None:
    date, subseconds, offset = (get_tag_text(entries, tag) for tag in tags)
    if not (iso_date := dates.parse_date(date)):
        return None
    fraction = f".{subseconds}" if _SUBSECONDS_PATTERN.fullmatch(subseconds) else ""
    return dates.parse_date(iso_date[:19] + fraction + offset * offset.startswith(("+", "-")))


def _read_fallback_date(entries: Ifd, packet: bytes) -> str | None:
    """Return a date for a photo without a valid DateTimeOriginal. A date taken in XMP overrides a scanner's date."""
    digitised_date = None if Base.DateTimeOriginal in entries else _read_exif_date(entries, _DATE_DIGITISED_TAGS)
    if b"Date" not in packet:
        return digitised_date
    rdf = xmp.parse_embedded_packet(packet)
    taken_date = dates.find_xmp_date(rdf, dates.DATE_TAKEN_PROPERTIES)
    return taken_date or digitised_date or dates.find_xmp_date(rdf, dates.DATE_CREATED_PROPERTIES)


def _read_camera_name(entries: Ifd) -> str | None:
    make, model = get_tag_text(entries, Base.Make), get_tag_text(entries, Base.Model)
    brand = make.partition(" ")[0]  # for example, make "NIKON CORPORATION" and model "NIKON D750"
    name = model if model.lower().startswith(brand.lower()) else f"{make} {model}"
    return "".join(filter(str.isprintable, name[:_MAX_CAMERA_NAME_LENGTH])).strip() or None

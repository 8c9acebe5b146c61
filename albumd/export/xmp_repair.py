"""Repair of sidecars that version 0.2.0 created with wrong values and that another program has since edited.

An unedited sidecar is regenerated instead. Only values that the photo itself holds are removed.
"""

from PIL.ExifTags import Base

from albumd.imaging.metadata import dates, xmp, xmp_editing
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.photo_tags import read_user_comment
from albumd.imaging.sidecars.keywords import remove_labels

_GPS_TIME_PROPERTY, _CAPTION_PROPERTY = "exif:GPSTimeStamp", "dc:description"


def repair_sidecar(document: bytes, photo_tags: Tags) -> bytes:
    """Return `document` without a GPS time or a caption that version 0.2.0 derived from `photo_tags`."""
    if remove_labels(document) == document:
        return document
    sidecar, photo = (xmp.get_descriptions(xmp.parse_embedded_packet(packet)) for packet in (document, photo_tags.xmp))
    # Other programs that copy the GPS time also copy the capture date.
    date_properties = (*dates.DATE_TAKEN_PROPERTIES, *dates.DATE_CREATED_PROPERTIES)
    if (
        Base.DateTimeOriginal in photo_tags.exif.exif_ifd
        and xmp.get_value(sidecar, _GPS_TIME_PROPERTY) == xmp.get_value(photo, _GPS_TIME_PROPERTY)
        and not any(xmp.get_value(sidecar, name) for name in date_properties)
    ):
        document = xmp_editing.remove_property(document, _GPS_TIME_PROPERTY)
    # digiKam and Immich also write a user's caption to tiff:ImageDescription.
    caption = xmp.get_array_texts(sidecar, _CAPTION_PROPERTY)
    if (
        caption == xmp.get_array_texts(sidecar, "exif:UserComment") == [read_user_comment(photo_tags)]
        and caption != xmp.get_array_texts(sidecar, "tiff:ImageDescription")
        and xmp.get_value(photo, _CAPTION_PROPERTY) is None
    ):
        document = xmp_editing.remove_property(document, _CAPTION_PROPERTY)
    return document

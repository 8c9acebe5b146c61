"""Small photos with catalogue tags."""

import zlib

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from tests.support.xmp_packets import build_array_property, build_packet, build_simple_property

BERLIN, LISBON, PORTO = (52.5163, 13.3777), (38.7139, -9.1335), (41.1406, -8.611)


def build_exif(taken_at=None, coordinates=None, **tags):
    """Build EXIF from an ISO date, (latitude, longitude), and Exif IFD tags by name."""
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in tags.items()})
    if taken_at:
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = taken_at.replace("-", ":").replace("T", " ")
    if coordinates:
        latitude, longitude = coordinates
        exif.get_ifd(IFD.GPSInfo).update({
            GPS.GPSLatitudeRef: "NS"[latitude < 0],
            GPS.GPSLatitude: (int(abs(latitude)), abs(latitude) % 1 * 60, 0),
            GPS.GPSLongitudeRef: "EW"[longitude < 0],
            GPS.GPSLongitude: (int(abs(longitude)), abs(longitude) % 1 * 60, 0),
        })  # fmt: skip
    return exif


def build_xmp(keywords=(), caption=None, rating=None):
    properties = [build_array_property("dc:subject", *keywords)] if keywords else []
    properties += [] if caption is None else [build_array_property("dc:description", caption, kind="Alt")]
    properties += [] if rating is None else [build_simple_property("xmp:Rating", rating)]
    return build_packet(*properties)


def add_tagged_photo(library, name, taken_at=None, coordinates=None, exif_tags=None, **xmp_tags):
    """Add a faceless photo whose pixels depend on `name`, and return its path."""
    blocks = np.random.default_rng(zlib.crc32(ascii(name).encode())).integers(0, 256, (6, 8, 3), np.uint8)
    exif = build_exif(taken_at, coordinates, **exif_tags or {})
    return library.add_photo(name, blocks.repeat(12, 0).repeat(12, 1), exif=exif, xmp=build_xmp(**xmp_tags))

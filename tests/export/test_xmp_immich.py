"""Sidecars must not change a photo's date or caption in Immich, and each must carry its own photo's labels."""

import re

import pytest
from PIL.ExifTags import Base

from albumd.export.xmp import XmpReport, export_xmp
from albumd.imaging.metadata import xmp
from albumd.imaging.sidecars.creation import EMPTY_SIDECAR, create_sidecar
from benchmarks.synthetic_dng import make_dng
from tests.export.test_xmp import RED_EYES_KEYWORD, get_red_eye_flags, read_sidecar_files
from tests.imaging.sidecars.test_keywords import add_keywords, get_list_items
from tests.support import image_formats, pictures
from tests.support.xmp_packets import build_date_property, build_packet, build_simple_property

GPS_TIME, USER_COMMENT = "2021-07-02T01:10:00Z", "oplus_2097184"
GPS_TIME_PROPERTY = build_simple_property("exif:GPSTimeStamp", GPS_TIME)


def add_phone_photo(library, name="a.jpg"):
    exif_tags = {Base.DateTimeOriginal: "2021:07:01 20:30:00", Base.UserComment: b"ASCII\0\0\0" + USER_COMMENT.encode()}
    panorama_time = (
        '<p:SourceImageCreateTime xmlns:p="http://ns.google.com/photos/1.0/panorama/">2020</p:SourceImageCreateTime>'
    )
    library.add_photo(
        name,
        pictures.encode_pixels(
            pictures.make_red_eye_portrait(),
            exif=image_formats.build_exif_block(None, exif_tags),
            xmp=build_packet(GPS_TIME_PROPERTY, panorama_time),
        ),
    )


def get_property_names(path):
    return {name.partition("}")[2] for name in xmp.get_property_names(xmp.parse_packet(path.read_bytes()))}


def build_released_sidecar(caption=USER_COMMENT):
    rdf = xmp.parse_packet(build_packet(GPS_TIME_PROPERTY))
    xmp.set_property(rdf, "dc:description", [caption], "Alt")
    xmp.set_property(rdf, "exif:UserComment", [USER_COMMENT], "Alt")
    return create_sidecar(rdf)


def test_new_and_released_sidecars_have_no_date_or_derived_caption(warm_library):
    def replace_toolkit(document):
        return re.sub(rb'xmptk="[^"]*"', b'xmptk="Image::ExifTool"', document)

    sidecars = {
        "new": None,
        "released": add_keywords(build_released_sidecar(), {"Red eyes"}),
        "edited": replace_toolkit(add_keywords(build_released_sidecar(), {"Red eyes"})),
        "captioned": replace_toolkit(add_keywords(build_released_sidecar("Beach"), {"Red eyes"})),
    }
    for stem, content in sidecars.items():
        add_phone_photo(warm_library, f"{stem}.jpg")
        if content:
            warm_library.add_photo(f"{stem}.jpg.xmp", content)
    warm_library.scan_photos()
    export_xmp(warm_library.library)
    expected = {"UserComment", "hierarchicalSubject"}
    regenerated = dict.fromkeys(("new", "released"), expected | {"notes"})
    assert {stem: get_property_names(warm_library.photo_directory / f"{stem}.jpg.xmp") for stem in sidecars} == (
        regenerated | {"edited": expected, "captioned": expected | {"description"}}
    )
    assert export_xmp(warm_library.library) == XmpReport(unchanged_count=len(sidecars))


def test_new_sidecar_inherits_corrected_date_but_not_gps_time_of_shadowed_sidecar(warm_library):
    add_phone_photo(warm_library)
    warm_library.add_photo("a.cr2", b"not read")
    warm_library.add_photo("a.xmp", build_packet(GPS_TIME_PROPERTY, build_date_property("1999-01-01T12:00:00")))
    warm_library.scan_photos()
    export_xmp(warm_library.library)
    content = read_sidecar_files(warm_library)["a.jpg.xmp"]
    assert b"1999-01-01T12:00:00" in content and GPS_TIME.encode() not in content


@pytest.mark.parametrize("owner", [None, "albumd", "user"])
def test_short_sidecar_shared_with_unrelated_photo_has_no_labels(warm_library, owner):
    pixels, user_sidecar = pictures.make_red_eye_portrait(), build_packet(build_simple_property("xmp:Rating", 5))
    warm_library.add_photo("a.dng", make_dng(pixels, pixels))
    warm_library.add_photo("a.jpg", pictures.make_faceless_image())
    if owner:
        warm_library.add_photo("a.xmp", add_keywords(user_sidecar if owner == "user" else EMPTY_SIDECAR, {"Red eyes"}))
    warm_library.scan_photos()
    export_xmp(warm_library.library)
    files = read_sidecar_files(warm_library)
    assert files.get("a.xmp") == (user_sidecar if owner == "user" else None)
    assert [name for name, has_keyword in get_red_eye_flags(warm_library).items() if has_keyword] == ["a.dng.xmp"]
    assert (b">5<" in files["a.dng.xmp"]) == (owner == "user")
    assert RED_EYES_KEYWORD.encode() not in files.get("a.jpg.xmp", b"")


def test_best_of_burst_is_written_for_every_version_of_the_shot(warm_library):
    pixels = pictures.make_portrait()
    warm_library.add_photo("a.dng", make_dng(pixels, pixels))
    warm_library.add_photo("a.jpg", pixels)
    warm_library.add_photo("b.jpg", pictures.make_blink_portrait())
    warm_library.scan_photos()
    export_xmp(warm_library.library)
    assert {
        name
        for name, content in read_sidecar_files(warm_library).items()
        if "albumd|Best of burst" in get_list_items(content, "hierarchicalSubject")
    } == {"a.xmp", "a.dng.xmp", "a.jpg.xmp"}

"""A copy includes the metadata of its original's side-cars, and has its own identifiers."""

import json
import struct
from dataclasses import replace

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.decode import decode
from albumd.imaging.photo_tags import read_tags
from albumd.imaging.sidecars.keywords import CLOSED_EYES_KEYWORD
from albumd.imaging.sidecars.reader import read_sidecars
from albumd.library.fix import fix_photos
from tests.imaging.sidecars.test_keywords import add_labels, get_property_value
from tests.imaging.sidecars.test_reader import build_takeout_json
from tests.support import pictures
from tests.support.image_formats import PROVENANCE
from tests.support.xmp_packets import (
    build_array_property,
    build_date_property,
    build_microsoft_regions,
    build_mwg_regions,
    build_packet,
    build_simple_property,
)

LIVE_PHOTO_IDENTIFIER = b"0C5A7E38-1B7F-4D6A-9E52-3A1D5B8C2F47"
APPLE_MAKER_NOTE = (
    b"Apple iOS\0\0\1MM"
    + struct.pack(">HHHIII", 1, 0x11, 2, len(LIVE_PHOTO_IDENTIFIER) + 1, 32, 0)
    + LIVE_PHOTO_IDENTIFIER
    + b"\0"
)
FACE_BOX = (0.1, 0.2, 0.3, 0.4)


def encode_apple_photo(format="JPEG", *properties):
    exif = Image.Exif()
    exif[Base.Make] = "Apple"
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2020:01:01 00:00:00", Base.MakerNote: APPLE_MAKER_NOTE}
    return pictures.encode_pixels(
        pictures.make_faceless_image(), format, exif=exif.tobytes(), xmp=build_packet(*properties)
    )


@pytest.fixture
def make_copy(tmp_path, exiftool):
    def encode_and_read_tags(data, sidecars=(), provenance=PROVENANCE):
        for name, content in dict(sidecars).items():
            (tmp_path / name).write_bytes(content)
        sidecar_data = read_sidecars([bytes(tmp_path / name) for name in dict(sidecars)])
        (tmp_path / "copy").write_bytes(copy := encode_copy(open_original(data), provenance, sidecar_data))
        return copy, json.loads(exiftool("-j", "-n", tmp_path / "copy"))[0]

    return encode_and_read_tags


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_copy_includes_sidecar_metadata_and_excludes_exported_labels(make_copy, format):
    sidecar = build_packet(
        *(
            build_simple_property("xmp:Rating", 5),
            build_array_property("dc:description", "Zoë's <day>", kind="Alt"),
            build_array_property("dc:subject", "Trip"),
        ),
        *(
            build_date_property("2005-07-01T18:30:00"),
            build_mwg_regions({"Ann": FACE_BOX}),
            build_simple_property("tiff:Orientation", 6),
            build_simple_property("crs:Exposure", 2),
        ),
    )
    original = encode_apple_photo(
        format,
        build_simple_property("xmp:Rating", 1),
        build_simple_property("xmp:Label", "Red"),
        build_microsoft_regions({"Old": FACE_BOX}),
    )
    copy, tags = make_copy(original, {"a.xmp": add_labels(sidecar, keywords={CLOSED_EYES_KEYWORD}, choice="pick")})
    expected = {"Rating": 5, "Description": "Zoë's <day>", "Subject": "Trip", "RegionName": "Ann"}
    assert {name: tags[name] for name in expected} == expected
    assert tags.get("Label") == ("Red" if b"Red" in original else None)
    assert (tags["DateTimeOriginal"], decode(copy).metadata.taken_at) == ("2005:07:01 18:30:00", "2005-07-01T18:30:00")
    assert not {"Exposure", "PickLabel", "RegionPersonDisplayName", "Orientation"} & tags.keys()
    assert CLOSED_EYES_KEYWORD.encode() not in copy
    assert LIVE_PHOTO_IDENTIFIER not in copy


def test_sidecar_keywords_are_merged_into_every_keyword_list(make_copy):
    sidecar = build_packet(build_array_property("lr:hierarchicalSubject", "People|Al"))
    _, tags = make_copy(
        encode_apple_photo(
            "JPEG", build_array_property("digiKam:TagsList", "Own"), build_array_property("dc:subject", "Own")
        ),
        {"a.xmp": sidecar},
    )
    assert (tags["TagsList"], tags["Subject"]) == (["Own", "People/Al"], ["Own", "Al"])


def test_copy_includes_takeout_description_people_and_date(make_copy):
    sidecar_data = json.loads(build_takeout_json("2005-07-01T18:30:00")) | {
        "description": "A\0 day",
        "people": [{"name": "Al"}, 7],
    }
    copy, tags = make_copy(
        pictures.encode_pixels(pictures.make_faceless_image()), {"a.json": json.dumps(sidecar_data).encode()}
    )
    assert (tags["Description"], tags["PersonInImage"]) == ("A day", "Al")
    assert decode(copy).metadata.taken_at.startswith("2005-07-01T18:30:00")


def test_copy_has_new_identifiers_derived_from_original(make_copy):
    original = encode_apple_photo(
        "JPEG",
        build_simple_property("xmpMM:InstanceID", "xmp.iid:1"),
        build_simple_property("xmpMM:DocumentID", "xmp.did:2"),
    )
    copy, tags = make_copy(original)
    assert len(tags.get("ContentIdentifier") or tags["MediaGroupUUID"]) == len(LIVE_PHOTO_IDENTIFIER)
    assert LIVE_PHOTO_IDENTIFIER not in copy
    assert (tags["DerivedFromInstanceID"], tags["OriginalDocumentID"]) == ("xmp.iid:1", "xmp.did:2")
    assert tags["InstanceID"] != "xmp.iid:1"
    assert tags["DocumentID"] != "xmp.did:2"
    assert make_copy(original)[0] == copy
    _, other_tags = make_copy(original, provenance=replace(PROVENANCE, corrections=()))
    assert other_tags["DocumentID"] == tags["DocumentID"]
    assert other_tags["InstanceID"] != tags["InstanceID"]


def test_explicit_fix_updates_copy_with_current_sidecar_metadata(warm_library):
    def fix_and_read_rating():
        (outcome,) = fix_photos(warm_library.library, [warm_library.photo_directory / "a.jpg"]).outcomes
        return outcome.status, get_property_value(read_tags(outcome.copy_path).xmp, "xmp:Rating")

    warm_library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    sidecar = warm_library.add_photo("a.jpg.xmp", build_packet(build_simple_property("xmp:Rating", 5)))
    assert fix_and_read_rating() == ("fixed", "5")
    sidecar.write_bytes(add_labels(sidecar.read_bytes(), keywords={CLOSED_EYES_KEYWORD}))
    assert fix_and_read_rating() == ("unchanged", "5")
    sidecar.unlink()
    assert fix_and_read_rating() == ("fixed", None)


def test_exported_labels_embedded_in_original_are_excluded_from_copy(make_copy):
    packet = build_packet(
        build_array_property("lr:hierarchicalSubject", "Trip", "albumd|Red eyes"),
        build_array_property("dc:subject", "Trip", "Red eyes"),
    )
    _, tags = make_copy(pictures.encode_pixels(pictures.make_faceless_image(), "JPEG", xmp=packet))
    assert (tags["Subject"], tags["HierarchicalSubject"]) == ("Trip", "Trip")


def test_face_names_in_extended_xmp_are_read(make_copy):
    names = {f"Guest {index}": FACE_BOX for index in range(480)}
    data, _ = make_copy(encode_apple_photo(), {"a.xmp": build_packet(build_mwg_regions(names))})
    assert b"HasExtendedXMP" in data
    assert [region.name for region in decode(data).metadata.regions] == list(names)

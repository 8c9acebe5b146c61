import json
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.findings import Box
from albumd.imaging.metadata import xmp
from albumd.imaging.metadata.dates import parse_date
from albumd.imaging.metadata.face_regions import match_names_to_faces, read_named_regions
from albumd.imaging.raster import Raster
from albumd.imaging.sidecars.companions import match_companions
from albumd.imaging.sidecars.keywords import RED_EYES_KEYWORD, Labels, apply_labels
from albumd.imaging.sidecars.reader import read_sidecars
from tests.support.xmp_packets import (
    build_array_property,
    build_date_property,
    build_microsoft_regions,
    build_mwg_regions,
    build_packet,
    build_simple_property,
)

EXIF_TAKEN_AT = "2015-03-04T10:00:00.25+01:00"
LONG_FILE_NAME = "Screenshot_20190101-120000_Some Long Application Name.jpg"


@pytest.mark.parametrize(
    ("photo_name", "companion_name"),
    [
        ("a.JPG", "a.JPG.xmp"),
        ("a.cr2", "A.XMP"),
        ("IMG_1.HEIC", "IMG_1.MOV"),
        ("IMG_1.HEIC", "IMG_1_HEVC.MOV"),
        ("a.jpg", "a.json"),
        ("a.jpg", "a.jpg.json"),
        ("a.jpg", "a.jpg.supplemental-metadata.json"),
        ("a-edited.jpg", "a.jpg.supplemental-metadata.json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a (1).jpg", "a (1).jpg.json"),
        ("PXL_20230101_120000123.PORTRAIT.jpg", "PXL_20230101_120000123.PORTRAIT.jpg.supplement.json"),
        (LONG_FILE_NAME, f"{LONG_FILE_NAME[:46]}.json"),
    ],
)
def test_companion_is_matched_by_name(photo_name, companion_name):
    actual = match_companions([photo_name, "b.jpg"], [companion_name, "metadata.json", "c.mov"])
    assert {name: [match.name for match in matches] for name, matches in actual.items()} == {
        photo_name: [companion_name]
    }


@pytest.mark.parametrize(("photo_name", "other_sidecar_name"), [("a.JPG", "a.jpg.xmp"), ("a.jpg", "a.JPG.xmp")])
def test_sidecars_differing_only_in_case_are_both_matched(photo_name, other_sidecar_name):
    sidecar_names = [f"{photo_name}.xmp", other_sidecar_name]
    assert [match.name for match in match_companions([photo_name], sidecar_names)[photo_name]] == sidecar_names
    assert match_companions([photo_name, other_sidecar_name[:-4]], sidecar_names)[photo_name] == [
        ("xmp", sidecar_names[0])
    ]


def test_companion_of_another_photo_is_not_matched():
    actual = match_companions(["a.cr2", "a.jpg", "b.jpg", "b(1).jpg"], ["a.xmp", "b.jpg.json"])
    assert actual == {"a.cr2": [("xmp", "a.xmp")], "b.jpg": [("json", "b.jpg.json")]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2015:03:04 24:10:00", "2015-03-04T00:10:00"),
        ("2015-03-04T10:20", "2015-03-04T10:20:00"),
        ("2015-03-04T10:20:30.50Z", "2015-03-04T10:20:30.50+00:00"),
        ("2015-03-04T10:20-05:00", "2015-03-04T10:20:00-05:00"),
        ("1962-07", "1962-07-01T00:00:00"),
        ("1962", "1962-01-01T00:00:00"),
        ("2015:03:04 25:10:00", None),
        ("0000:00:00 00:00:00", None),
        ("1425463200", None),
    ],
)
def test_parse_date_normalises_valid_dates_and_rejects_invalid(text, expected):
    assert parse_date(text) == expected


def build_takeout_json(date):
    return json.dumps({"photoTakenTime": {"timestamp": f"{datetime.fromisoformat(date).timestamp():.0f}"}}).encode()


@pytest.mark.parametrize(
    ("name", "content", "exif_taken_at", "expected"),
    [
        ("a.xmp", build_packet(build_date_property("1999-01-01T12:00:00")), EXIF_TAKEN_AT, "1999-01-01T12:00:00"),
        (
            "a.xmp",
            build_packet(build_date_property("1999-01-01T12:00:00")).decode().encode("utf-16"),
            None,
            "1999-01-01T12:00:00",
        ),
        ("a.xmp", build_packet(build_date_property(EXIF_TAKEN_AT[:19])), EXIF_TAKEN_AT, None),
        ("a.xmp", build_packet(build_date_property("2015-03-04T09:00:00Z")), EXIF_TAKEN_AT, None),
        ("a.xmp", build_packet(build_date_property("0001:01:01 00:00:00.000")), EXIF_TAKEN_AT, None),
        (
            "a.xmp",
            build_packet(build_simple_property("photoshop:DateCreated", EXIF_TAKEN_AT[:10])),
            EXIF_TAKEN_AT,
            None,
        ),
        ("a.xmp", build_packet(build_simple_property("xmp:CreateDate", "2020-01-01")), EXIF_TAKEN_AT, None),
        ("a.xmp", build_packet(build_simple_property("xmp:CreateDate", "2020-01-01")), None, "2020-01-01T00:00:00"),
        ("a.json", build_takeout_json("2015-03-04T09:00:00Z"), EXIF_TAKEN_AT, None),
        ("a.json", build_takeout_json("1999-01-01T12:00:00"), EXIF_TAKEN_AT, "1999-01-01T12:00:00"),
        ("a.json", b"\xef\xbb\xbf" + build_takeout_json("1999-01-01T12:00:00"), None, "1999-01-01T12:00:00"),
        *(
            ("a.json", invalid_content, None, None)
            for invalid_content in (b"[" * 9999, b"[]", b'{"photoTakenTime": 1}', b"\xff")
        ),
        *(("a.json", b'{"photoTakenTime": {"timestamp": "%d"}}' % timestamp, None, None) for timestamp in (0, 10**30)),
        *(
            ("a.xmp", invalid_content, None, None)
            for invalid_content in (b"", b"<a>", build_packet(build_date_property("soon")))
        ),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_sidecar_date_is_returned_only_if_it_overrides_exif(tmp_path, name, content, exif_taken_at, expected):
    (tmp_path / name).write_bytes(content)
    date = read_sidecars([bytes(tmp_path / name)]).resolve_taken_at(exif_taken_at)
    assert (date and date[:19]) == expected


@given(st.randoms(use_true_random=False))
def test_corrupt_sidecar_gives_correct_date_or_none(tmp_path_factory, rng):
    box = (0.1, 0.2, 0.3, 0.4)
    valid_packet = build_packet(
        build_date_property(EXIF_TAKEN_AT),
        build_mwg_regions({"Ann": box}),
        build_microsoft_regions({"Ann": box}),
        build_array_property("dc:subject", "Al"),
    )
    corrupt_packet = bytearray(
        apply_labels(valid_packet, Labels(frozenset({RED_EYES_KEYWORD}), "reject"), xmp.create_empty_packet())
    )
    start = rng.randrange(corrupt_packet.index(b"</exif:DateTimeOriginal>") + 30, len(corrupt_packet))
    corrupt_packet[start : start + rng.randrange(40)] = rng.choice([b"", b"<", b"&", b"\xff", b"1e999", b"]", b"x:"])
    path = tmp_path_factory.getbasetemp() / "damaged.xmp"
    path.write_bytes(corrupt_packet)
    sidecar_data = read_sidecars([bytes(path)])
    assert (sidecar_data.resolve_taken_at(None), bool(sidecar_data.compute_digest())) in (
        (EXIF_TAKEN_AT, True),
        (None, False),
    )
    assert len(match_names_to_faces(sidecar_data.read_regions() or [], {1: Box(*box)}, 6)) <= 1


def convert_to_stored_box(box, orientation):
    """Convert an upright `box` to stored coordinates by transforming a mask of it with `Raster`."""
    mask = np.zeros((100, 100), np.uint8)
    x, y, w, h = (round(100 * fraction) for fraction in box)
    mask[y : y + h, x : x + w] = 1
    rows, columns = np.nonzero(Raster(mask).to_stored_orientation(orientation).colour)
    return columns.min() / 100, rows.min() / 100, (np.ptp(columns) + 1) / 100, (np.ptp(rows) + 1) / 100


@given(st.integers(1, 8), st.sampled_from([build_mwg_regions, build_microsoft_regions]), st.booleans())
def test_names_match_faces_in_upright_or_stored_coordinates(orientation, build_regions, is_upright):
    faces = {1: Box(0.05, 0.2, 0.1, 0.12), 2: Box(0.3, 0.22, 0.1, 0.12), 3: Box(0.45, 0.45, 0.1, 0.1)}
    boxes = {"Ann": faces[1], "Bo": faces[2], "Unknown": faces[3], "Not found": Box(0.9, 0.45, 0.05, 0.05)}
    region_boxes = (
        boxes if is_upright else {name: convert_to_stored_box(box, orientation) for name, box in boxes.items()}
    )
    assert match_names_to_faces(
        read_named_regions(xmp.parse_packet(build_packet(build_regions(region_boxes)))), faces, orientation
    ) == {1: "Ann", 2: "Bo"}


def test_region_between_two_faces_matches_neither():
    regions = read_named_regions(
        xmp.parse_packet(
            build_packet(build_mwg_regions({"Ann": (0.15, 0.1, 0.1, 0.1), "Bo": (0.1, 0.1, float("nan"), 1)}))
        )
    )
    assert match_names_to_faces(regions, {1: Box(0.1, 0.1, 0.1, 0.1), 2: Box(0.2, 0.1, 0.1, 0.1)}, 1) == {}

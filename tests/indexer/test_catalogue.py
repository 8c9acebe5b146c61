"""The catalogue's columns, from embedded tags, sidecars and file names."""

import json
from dataclasses import replace

import pytest

from albumd.db.queries.bursts import list_frames
from albumd.db.queries.faces import list_eye_faces
from albumd.imaging.metadata import xmp
from albumd.imaging.sidecars.keywords import Labels, apply_labels
from albumd.library.scan import scan_library
from tests.support.catalogue_photos import BERLIN, LISBON, add_tagged_photo, build_xmp
from tests.support.xmp_packets import build_packet, build_simple_property

DATE = "2024-07-01T18:30:00"


def get_columns(library, name, columns):
    row = library.get_photo_row(name)
    return tuple(row[column] for column in columns.split())


def list_keywords(library):
    return [row["keyword"] for row in library.fetch_rows("SELECT keyword FROM keywords ORDER BY 1")]


def test_embedded_tags_fill_columns_and_sidecars_override_them(warm_library):
    exif_tags = {"LensModel": "RF50mm", "ISOSpeedRatings": 400, "FNumber": 1.8, "FocalLength": 50.0}
    exif_tags |= {"ExposureTime": 1 / 250, "OffsetTimeOriginal": "+01:00", "ExposureBiasValue": -2.0, "ExposureMode": 2}
    photo = add_tagged_photo(warm_library, "a.jpg", DATE, LISBON, exif_tags, keywords=["Tram"], caption="Old", rating=3)
    warm_library.scan_photos()
    columns = "lens iso f_number focal_length_mm exposure_seconds size_bytes taken_local date_source"
    expected = ("RF50mm", 400, 1.8, 50, 0.004, photo.stat().st_size, DATE, "embedded")
    assert get_columns(warm_library, photo, columns) == expected
    assert get_columns(warm_library, photo, "latitude longitude") == pytest.approx(LISBON)
    assert get_columns(warm_library, photo, "city country caption rating") == ("Lisbon", "Portugal", "Old", 3)
    assert warm_library.fetch_rows("SELECT exposure_bias, exposure_mode FROM catalogue_entries") == [
        {"exposure_bias": -2, "exposure_mode": 2}
    ]

    sidecar = warm_library.add_photo("a.jpg.xmp", build_xmp(["Café"], "New", 0))
    takeout = {"geoData": {"latitude": BERLIN[0], "longitude": BERLIN[1]}}
    warm_library.add_photo("a.jpg.json", json.dumps(takeout).encode())
    warm_library.scan_photos()
    assert get_columns(warm_library, photo, "city country caption rating") == ("Berlin", "Germany", "New", None)
    assert list_keywords(warm_library) == ["Café"]

    sidecar.unlink()
    warm_library.scan_photos()
    assert (get_columns(warm_library, photo, "caption rating"), list_keywords(warm_library)) == (("Old", 3), ["Tram"])

    photo.unlink()
    add_tagged_photo(warm_library, "b.jpg")
    warm_library.scan_photos()
    assert list_keywords(warm_library) == []
    assert warm_library.fetch_rows("SELECT path FROM search_index") == [{"path": "photos b jpg"}]


def test_exported_labels_are_not_the_users(warm_library):
    add_tagged_photo(warm_library, "a.jpg")
    document = build_packet(build_simple_property("xmp:Label", "Green"))
    document = apply_labels(document, Labels(frozenset({"Blurry"}), rating=4), xmp.create_empty_packet())
    warm_library.add_photo("a.jpg.xmp", document)
    warm_library.scan_photos()
    rows = warm_library.fetch_rows("SELECT rating, colour_label FROM catalogue_entries")
    assert (rows, list_keywords(warm_library)) == ([{"rating": None, "colour_label": "Green"}], [])


def test_file_name_date_applies_only_without_another_date(warm_library):
    photo = add_tagged_photo(warm_library, "IMG_20260802_141500.jpg")
    dated_photo = add_tagged_photo(warm_library, "IMG_20260802_141501.jpg", DATE)
    warm_library.scan_photos()
    assert get_columns(warm_library, photo, "taken_at date_source") == ("2026-08-02T14:15:00", "file_name")
    assert get_columns(warm_library, dated_photo, "taken_at date_source") == (DATE, "embedded")

    warm_library.add_photo(f"{photo.name}.xmp", build_packet(build_simple_property("exif:DateTimeOriginal", DATE)))
    warm_library.scan_photos()
    assert get_columns(warm_library, photo, "taken_at date_source") == (DATE, "sidecar")

    photo = photo.rename(photo.with_name("renamed.jpg"))
    warm_library.scan_photos()
    assert get_columns(warm_library, photo, "taken_at date_source") == (None, None)


def test_file_name_date_is_no_evidence_for_bursts_or_donors(warm_library):
    photo = warm_library.add_photo("IMG-20260802-WA0001.jpg")
    warm_library.scan_photos()
    taken_at, picture_id = get_columns(warm_library, photo, "taken_at picture_id")
    with warm_library.library.db.begin_read() as connection:
        records = [*list_frames(connection, [picture_id]), *list_eye_faces(connection, [picture_id])]
    assert (taken_at, [record.taken_at for record in records]) == ("2026-08-02T00:00:00", [None, None])


def test_upgraded_photos_are_catalogued_without_decoding(warm_library, warm_workers):
    photo = add_tagged_photo(warm_library, "a.jpg", keywords=["Tram"], rating=5)
    warm_library.scan_photos()
    with warm_library.library.db.begin_write() as connection:
        connection.exec_driver_sql("DELETE FROM catalogue_entries")
        connection.exec_driver_sql("UPDATE contents SET catalogue_tags = NULL")
    job_names = []

    class RecordingPool:
        worker_count = 1

        def submit(self, job_name, *arguments):
            job_names.append(job_name)
            return warm_workers.submit(job_name, *arguments)

    scan_library(replace(warm_library.library, workers=RecordingPool()))
    assert job_names == ["albumd.indexer.photo_job:read_catalogue_tags"]
    assert (get_columns(warm_library, photo, "rating"), list_keywords(warm_library)) == ((5,), ["Tram"])


def test_develop_edits_in_a_sidecar_name_their_software(warm_library):
    properties = {
        "a": ("crs:HasSettings", "True"),
        "b": ("darktable:change_timestamp", "63850000000000000"),
        "c": ("darktable:change_timestamp", "-1"),
    }
    for name, (key, value) in properties.items():
        add_tagged_photo(warm_library, f"{name}.jpg")
        warm_library.add_photo(f"{name}.jpg.xmp", build_packet(build_simple_property(key, value)))
    warm_library.scan_photos()
    rows = warm_library.fetch_rows("SELECT software FROM catalogue_entries JOIN files ON id = file_id ORDER BY path")
    assert [row["software"] for row in rows] == ["Adobe Lightroom", "darktable", None]

"""Dates and face names from sidecars and embedded tags."""

import os
import shutil

from PIL import Image

from tests.imaging.sidecars.test_reader import build_takeout_json
from tests.support import pictures
from tests.support.xmp_packets import build_date_property, build_microsoft_regions, build_mwg_regions, build_packet

FACE_REGION = (0.28, 0.22, 0.44, 0.42)
DATE, OTHER_DATE = "2005-07-01T18:30:00", "1999-01-02T03:04:05"


def get_date_and_names(warm_library, name="a.jpg"):
    photo = warm_library.get_photo_row(name)
    names = warm_library.fetch_rows("SELECT person FROM faces WHERE photo_id = ?", photo["id"])
    return photo["taken_at"] and photo["taken_at"][:19], [row["person"] for row in names]


def test_sidecar_changes_update_tags_without_analysis(warm_library):
    warm_library.add_photo(
        "a.jpg", xmp=build_packet(build_date_property(OTHER_DATE), build_microsoft_regions({"Own": FACE_REGION}))
    )
    shutil.copy(warm_library.photo_directory / "a.jpg", warm_library.photo_directory / "duplicate.jpg")
    warm_library.scan_photos()
    assert get_date_and_names(warm_library) == (OTHER_DATE, ["Own"])
    analysis_times = warm_library.fetch_rows("SELECT analysed_at FROM photos")

    sidecar = warm_library.add_photo(
        "a.jpg.xmp", build_packet(build_date_property(DATE), build_mwg_regions({"Zoe\u0308 <b>": FACE_REGION}))
    )
    warm_library.scan_photos()
    assert get_date_and_names(warm_library) == (DATE, ["Zoë <b>"])
    assert get_date_and_names(warm_library, "duplicate.jpg") == (OTHER_DATE, ["Own"])

    status = sidecar.stat()
    sidecar.write_bytes(sidecar.read_bytes().replace(b"Zoe", b"Ale"))
    os.utime(sidecar, ns=(status.st_atime_ns, status.st_mtime_ns))
    warm_library.scan_photos()
    assert get_date_and_names(warm_library) == (DATE, ["Alë <b>"])

    warm_library.add_photo("a.jpg.xmp", build_packet(build_mwg_regions({})))
    warm_library.add_photo("a.jpg.supplemental-metadata.json", build_takeout_json(DATE))
    warm_library.add_photo("a.MOV", b"")
    warm_library.scan_photos()
    assert get_date_and_names(warm_library) == (DATE, [None])
    rows = warm_library.fetch_rows("SELECT kind FROM companions ORDER BY 1")
    assert [row["kind"] for row in rows] == ["json", "video", "xmp"]

    for path in warm_library.photo_directory.glob("a.jpg.*"):
        path.unlink()
    warm_library.scan_photos()
    assert get_date_and_names(warm_library) == (OTHER_DATE, ["Own"])
    assert warm_library.fetch_rows("SELECT analysed_at FROM photos") == analysis_times


def test_move_or_new_embedded_tags_update_date_and_names(warm_library):
    warm_library.add_photo("old/a.jpg")
    warm_library.add_photo(
        "old/a.xmp", build_packet(build_date_property(DATE), build_mwg_regions({"Ann": FACE_REGION}))
    )
    warm_library.scan_photos()
    (warm_library.photo_directory / "old").rename(warm_library.photo_directory / "new")
    warm_library.scan_photos()
    assert get_date_and_names(warm_library, "new/a.jpg") == (DATE, ["Ann"])

    (warm_library.photo_directory / "new/a.jpg").rename(warm_library.photo_directory / "a.jpg")
    warm_library.scan_photos()
    assert get_date_and_names(warm_library) == (None, [None])
    warm_library.add_photo("a.jpg", xmp=build_packet(build_mwg_regions({"Bo": FACE_REGION})))
    warm_library.scan_photos()
    assert get_date_and_names(warm_library) == (None, ["Bo"])
    warm_library.add_photo("a.jpg")
    warm_library.scan_photos()
    assert get_date_and_names(warm_library) == (None, [None])


def test_upgraded_photos_have_embedded_tags_read_again(warm_library):
    exif = Image.Exif()
    exif[0x0112] = 3
    x, y, w, h = FACE_REGION
    rotated_xmp = build_packet(build_date_property(DATE), build_mwg_regions({"Ann": (1 - x - w, 1 - y - h, w, h)}))
    warm_library.add_photo("a.jpg", pictures.make_portrait()[::-1, ::-1].copy(), exif=exif, xmp=rotated_xmp)
    warm_library.scan_photos()
    with warm_library.library.db.begin_write() as connection:
        connection.exec_driver_sql("UPDATE contents SET taken_at = NULL, orientation = NULL, regions = NULL")
        connection.exec_driver_sql("DELETE FROM face_names")
        connection.exec_driver_sql("UPDATE files SET tag_request_count = 0")
    assert get_date_and_names(warm_library) == (None, [None])
    warm_library.scan_photos()
    assert get_date_and_names(warm_library) == (DATE, ["Ann"])


def test_daemon_applies_added_and_removed_sidecar(warm_library):
    warm_library.add_photo("a.jpg")
    warm_library.scan_photos()
    daemon = warm_library.start_daemon()
    sidecar = warm_library.add_photo(
        "a.jpg.xmp", build_packet(build_date_property(DATE), build_mwg_regions({"Ann": FACE_REGION}))
    )
    daemon.wait_until(lambda: get_date_and_names(warm_library) == (DATE, ["Ann"]))
    sidecar.unlink()
    daemon.wait_until(lambda: get_date_and_names(warm_library) == (None, [None]))
    daemon.stop()


def test_real_regions_name_the_matching_faces(warm_library, data_directory):
    shutil.copytree(data_directory / "formats/xmp", warm_library.photo_directory, dirs_exist_ok=True)
    warm_library.scan_photos()
    for name in ("regions_upright.jpg", "regions_rot6.jpg"):
        # Pierre Curie is in full profile, so his face may not be detected.
        assert get_date_and_names(warm_library, name)[1] in (["Marie Curie"], ["Marie Curie", "Pierre Curie"])
    assert get_date_and_names(warm_library, "digikam_style.jpg") == ("2018-10-04T19:21:55", ["Niaz Faridani-Rad"])
    assert set(get_date_and_names(warm_library, "iphone_unnamed_regions.jpg")[1]) <= {None}


def test_list_and_show_treat_person_name_as_literal_text(warm_library):
    photo = warm_library.add_photo(
        "a.jpg", xmp=build_packet(build_mwg_regions({"\u00c9mile O'Neil\u009b%": FACE_REGION}))
    )
    warm_library.add_photo("b.jpg", xmp=build_packet(build_mwg_regions({"\u00c9mile": FACE_REGION})))
    warm_library.scan_photos()
    assert warm_library.run_command("list", "--person", "e\u0301mile  o'neil%").stdout == f"{photo}\n"
    assert warm_library.run_command("list", "--person", "%").stdout == ""
    assert "\u00c9mile O'Neil% (face" in warm_library.run_command("show", photo).stdout

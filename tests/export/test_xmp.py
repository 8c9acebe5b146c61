import os
import shutil
import sqlite3
import stat
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from albumd.export.xmp import SidecarTarget, XmpReport, _export_sidecar, _plan_sidecars, export_xmp
from albumd.imaging.sidecars.creation import EMPTY_SIDECAR
from albumd.imaging.sidecars.keywords import Labels
from tests.imaging.sidecars.test_keywords import HIERARCHICAL_SIDECAR, add_keywords, get_list_items, get_property_value
from tests.support import image_formats, pictures
from tests.support.harness import TestLibrary
from tests.support.xmp_packets import build_array_property, build_packet, build_simple_property

USER_SIDECAR = HIERARCHICAL_SIDECAR.encode()
RED_EYES_KEYWORD = "albumd|Red eyes"


def read_sidecar_files(library):
    return {path.name: path.read_bytes() for path in library.photo_directory.iterdir() if path.suffix.lower() == ".xmp"}


def get_red_eye_flags(library):
    keywords_by_name = {
        name: get_list_items(content, "hierarchicalSubject")
        for name, content in read_sidecar_files(library).items()
        if content
    }
    return {name: RED_EYES_KEYWORD in keywords for name, keywords in keywords_by_name.items()}


def test_keywords_track_findings_and_removal_restores_sidecars(tmp_path):
    with TestLibrary(tmp_path) as library:
        for name in ("new.jpg", "long.jpg", "short.jpg", "broken.jpg", "locked.jpg"):
            library.add_photo(name, pictures.make_red_eye_portrait())
        library.add_photo("fine.jpg")
        library.add_photo("raw.dng", image_formats.ENCODERS["previewed.dng"](pictures.make_red_eye_portrait()))
        library.add_photo("long.jpg.xmp", USER_SIDECAR).chmod(0o640)
        library.add_photo("short.XMP", USER_SIDECAR)
        library.add_photo("broken.jpg.xmp", b"")
        library.add_photo("locked.jpg.xmp", USER_SIDECAR).chmod(0o444)
        os.utime(library.photo_directory / "long.jpg.xmp", (1e9, 1e9))
        original_files = read_sidecar_files(library)
        library.scan_photos()

        assert "5 XMP files would change" in library.run_command("export", "xmp", "--dry-run").stdout
        assert read_sidecar_files(library) == original_files

        error_output = library.run_command("export", "xmp").stderr
        assert "broken.jpg.xmp: it is not well-formed" in error_output
        assert "locked.jpg.xmp: it is read-only" in error_output
        expected_flags = dict.fromkeys(["new.jpg.xmp", "long.jpg.xmp", "short.XMP", "raw.xmp", "raw.dng.xmp"], True)
        assert get_red_eye_flags(library) == expected_flags | {"locked.jpg.xmp": False}
        sidecar_stat = (library.photo_directory / "long.jpg.xmp").stat()
        assert sidecar_stat.st_mtime > 1e9
        assert os.name == "nt" or stat.S_IMODE(sidecar_stat.st_mode) == 0o640

        assert "0 XMP files changed, 5 already right" in library.run_command("export", "xmp").stdout
        assert (library.photo_directory / "long.jpg.xmp").stat().st_mtime_ns == sidecar_stat.st_mtime_ns

        library.add_photo("new.jpg")
        library.add_photo("long.jpg")
        library.scan_photos()
        library.run_command("export", "xmp", library.photo_directory)
        assert "new.jpg.xmp" not in read_sidecar_files(library)
        assert read_sidecar_files(library)["long.jpg.xmp"] == USER_SIDECAR

        original_files["orphan.jpg.xmp"] = USER_SIDECAR
        library.add_photo("orphan.jpg.xmp", add_keywords(USER_SIDECAR, {"Closed eyes"}))
        library.add_photo("gone.jpg.xmp", add_keywords(EMPTY_SIDECAR, {"Best of burst"}))
        library.run_command("export", "xmp", "--remove")
        assert read_sidecar_files(library) == original_files


@pytest.mark.parametrize(
    ("photos", "sidecar_names", "expected"),
    [
        ({"a.cr2": {"x"}, "a.jpg": {"y"}}, ["a.xmp"], {"a.xmp": {"x"}, "a.jpg.xmp": {"y"}}),
        ({"a.cr2": {"x"}}, ["a.cr2.xmp"], {"a.xmp": {"x"}, "a.cr2.xmp": {"x"}}),
        ({"a.heic": {"x"}, "a.jpg": {"y"}}, ["a.xmp"], {"a.xmp": {"x", "y"}}),
        ({"a.heic": None, "a.jpg": set()}, ["a.xmp", "a.jpg.xmp"], {"a.jpg.xmp": set()}),
    ],
    ids=["a RAW owns the short name", "Lightroom needs it", "twins share it", "unknown findings keep it"],
)
def test_keywords_go_to_expected_sidecars(photos, sidecar_names, expected):
    labels = {name: None if keywords is None else Labels(frozenset(keywords)) for name, keywords in photos.items()}
    assert {
        name: target.labels.keywords for name, target in _plan_sidecars(labels, [*photos, *sidecar_names]).items()
    } == expected


def test_generated_sidecar_tracks_photo_tags_and_path(warm_library):
    def add_photo(stars):
        warm_library.add_photo(
            "a/a.jpg",
            pictures.make_red_eye_portrait(),
            xmp=build_packet(build_simple_property("xmp:Rating", stars), build_array_property("dc:subject", "Al")),
        )
        warm_library.scan_photos()

    add_photo(4)
    sidecar = warm_library.add_photo(
        "a/a.jpg.xmp", add_keywords(EMPTY_SIDECAR, {"Red eyes"})
    )  # the format that the first release wrote
    assert export_xmp(warm_library.library).updated_paths == [sidecar]
    assert get_property_value(sidecar.read_bytes(), "xmp:Rating") == "4"
    assert get_list_items(sidecar.read_bytes(), "hierarchicalSubject") == ["Al", RED_EYES_KEYWORD]
    assert export_xmp(warm_library.library) == XmpReport(unchanged_count=1)

    add_photo(2)
    export_xmp(warm_library.library)
    assert get_property_value(sidecar.read_bytes(), "xmp:Rating") == "2"

    (warm_library.photo_directory / "a/a.jpg").rename(warm_library.photo_directory / "a.jpg")
    warm_library.scan_photos()
    assert export_xmp(warm_library.library) == XmpReport(
        created_paths=[warm_library.photo_directory / "a.jpg.xmp"], deleted_paths=[sidecar]
    )


def test_new_jpeg_sidecar_inherits_tags_of_shadowed_raw_sidecar(warm_library):
    warm_library.add_photo("a.jpg", pictures.make_red_eye_portrait())
    warm_library.add_photo("a.cr2", b"not read")
    warm_library.add_photo(
        "a.xmp", build_packet(build_simple_property("xmp:Rating", 5), build_simple_property("crs:Exposure", 2))
    )
    warm_library.scan_photos()
    export_xmp(warm_library.library)
    content = (warm_library.photo_directory / "a.jpg.xmp").read_bytes()
    assert (get_property_value(content, "xmp:Rating"), get_property_value(content, "crs:Exposure")) == ("5", None)


def import_into_darktable(photo_directory, temporary_directory):
    """Return the metadata and the rendered images that darktable has after importing `photo_directory`."""
    temporary_directory.mkdir()
    directory_options = (
        "--configdir",
        temporary_directory,
        "--cachedir",
        temporary_directory,
        "--library",
        temporary_directory / "library.db",
    )
    command = (
        "darktable-cli",
        photo_directory,
        temporary_directory / "$(FILE_NAME)",
        "--out-ext",
        "pfm",
        "--width",
        "64",
        "--core",
    )
    options = "--disable-opencl", "-t", "1", "--conf", "write_sidecar_files=never"
    subprocess.run([*command, *directory_options, *options], check=True, capture_output=True, timeout=600)
    with closing(sqlite3.connect(temporary_directory / "library.db")) as connection:
        connection.execute("ATTACH ? AS data", (str(temporary_directory / "data.db"),))
        # The key of the UserComment is omitted, because it moves from the description to the notes.
        metadata = connection.execute(
            """SELECT filename, 'stars ' || (flags & 15) || ', turned ' || orientation FROM images
            UNION SELECT filename, iif(value = 'Chloë', '', key) || ' ' || value FROM images JOIN meta_data USING (id)
            UNION SELECT filename, 'label ' || color FROM images JOIN color_labels ON imgid = id
            UNION SELECT filename, name FROM images JOIN tagged_images ON imgid = images.id
                JOIN data.tags ON tags.id = tagid WHERE name NOT LIKE 'darktable|%'"""
        )
        return set(metadata), {path.name: path.read_bytes() for path in temporary_directory.glob("*.pfm")}


def test_darktable_shows_previous_metadata_and_new_keywords(warm_library, exiftool, tmp_path):
    if not shutil.which("darktable-cli"):
        pytest.skip("needs darktable-cli")
    tags = {
        "xmp.jpg": "-xmp:Rating=4 -Label=Red -Title=Zoë -xmp:Description=D -Subject=flat -Creator=C -Rights=R",
        "exif.jpg": "-ifd0:Rating=3 -Artist=A -Copyright=C -UserComment=Chloë -ifd0:ImageDescription=DSC",
        "iptc.jpg": "-iptc:Keywords=Zoë -Caption-Abstract=C -CopyrightNotice=N -HierarchicalSubject=People|Al",
        "sidecar.jpg": "-TagsList=Al",
    }
    for name, tag_options in tags.items():
        exiftool(
            "-overwrite_original", *tag_options.split(), warm_library.add_photo(name, pictures.make_red_eye_portrait())
        )
    warm_library.add_photo(
        "sidecar.jpg.xmp",
        build_packet(build_simple_property("xmp:Rating", 2), build_array_property("dc:subject", "flat")),
    )
    warm_library.scan_photos()
    metadata, rendered_images = import_into_darktable(warm_library.photo_directory, tmp_path / "before")
    assert len(metadata) > 15
    export_xmp(warm_library.library)
    assert import_into_darktable(warm_library.photo_directory, tmp_path / "after") == (
        metadata | {(name, RED_EYES_KEYWORD) for name in tags},
        rendered_images,
    )


@pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="needs root, to act as another user")
def test_export_by_group_member_preserves_ownership():
    owner_uid, member_uid, group_id = 1001, 1002, 1003
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for name, content in (
            ("a.jpg", pictures.encode_pixels(pictures.make_faceless_image())),
            ("a.jpg.xmp", USER_SIDECAR),
        ):
            (directory / name).write_bytes(content)
        for path, mode in ((directory, 0o2775), (directory / "a.jpg", 0o644), (directory / "a.jpg.xmp", 0o664)):
            os.chown(path, owner_uid, group_id)
            path.chmod(mode)
        target = SidecarTarget(Labels(frozenset({"Red eyes"})), "a.jpg")
        _export_sidecar(
            directory / "a.xmp", target, XmpReport(), None
        )  # a dry run imports every module before privileges are dropped
        os.setegid(group_id)
        os.seteuid(member_uid)
        try:
            for name in ("a.jpg.xmp", "a.xmp"):
                _export_sidecar(directory / name, target, XmpReport(), directory)
        finally:
            os.seteuid(0)
            os.setegid(0)
        edited_stat, new_stat = (directory / "a.jpg.xmp").stat(), (directory / "a.xmp").stat()
        assert (edited_stat.st_uid, stat.S_IMODE(edited_stat.st_mode)) == (owner_uid, 0o664)
        assert (directory / "a.jpg.xmp").read_bytes() == add_keywords(USER_SIDECAR, {"Red eyes"})
        assert (new_stat.st_gid, stat.S_IMODE(new_stat.st_mode)) == (group_id, 0o664)

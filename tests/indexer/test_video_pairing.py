"""Pairing of stills and videos by Live Photo identifier, regardless of file name."""

import os

import pytest

from albumd.export.album import export_album
from albumd.export.album_options import AlbumOptions
from albumd.imaging.metadata.motion_tags import read_live_identifier
from albumd.imaging.readers.factory import open_reader
from albumd.imaging.video.header import MAX_VIDEO_BYTES, read_video_identifier
from albumd.indexer import video_pairing
from tests.support import pictures
from tests.support.videos import LIVE_PHOTO_IDENTIFIER, encode_video, make_live_still

OTHER_IDENTIFIER = LIVE_PHOTO_IDENTIFIER.replace("D", "E")
FRAME = pictures.make_faceless_image(size=(96, 64))
STILL = make_live_still(pictures.make_faceless_image(1), LIVE_PHOTO_IDENTIFIER)
VIDEO = encode_video([FRAME], identifier=LIVE_PHOTO_IDENTIFIER)
OTHER_STILL = make_live_still(pictures.make_faceless_image(2), OTHER_IDENTIFIER)
OTHER_VIDEO = encode_video([FRAME], identifier=OTHER_IDENTIFIER)


@pytest.fixture
def read_video_names(monkeypatch):
    """Record the name of each video whose identifier is read."""
    names = []

    def record_read(path):
        names.append(os.path.basename(path).decode())
        return read_video_identifier(path)

    monkeypatch.setattr(video_pairing, "read_video_identifier", record_read)
    return names


def scan_new_files(warm_library, files):
    for name, data in files.items():
        warm_library.add_photo(name, data)
    warm_library.scan_photos()


def get_motion_status(warm_library, name="a.jpg"):
    return warm_library.get_photo_row(name)["has_motion"], warm_library.get_photo_row(name)["motion_note"]


@pytest.mark.parametrize("initial_names", [(), ("a.jpg",), ("a(1).MOV",)])
def test_files_added_in_any_order_are_paired_and_exported_together(warm_library, read_video_names, initial_names):
    files = {"a.jpg": STILL, "a(1).MOV": VIDEO}
    scan_new_files(warm_library, {name: files.pop(name) for name in initial_names})
    assert not read_video_names
    scan_new_files(warm_library, files)
    assert get_motion_status(warm_library) == (1, None)
    export_album(
        warm_library.library, warm_library.root_directory / "best", options=AlbumOptions(is_junk_included=True)
    )
    assert [path.read_bytes() for path in (warm_library.root_directory / "best").rglob("a(1).MOV")] == [VIDEO]


@pytest.mark.parametrize("initial_names", [(), ("a.jpg",), ("a.jpg", "b.mov"), ("b.jpg", "b.mov")])
def test_swapped_names_are_paired_by_identifier(warm_library, initial_names):
    files = {"a.jpg": STILL, "a.mov": OTHER_VIDEO, "b.jpg": OTHER_STILL, "b.mov": VIDEO}
    scan_new_files(warm_library, {name: files.pop(name) for name in initial_names})
    scan_new_files(warm_library, files)
    assert get_motion_status(warm_library) == get_motion_status(warm_library, "b.jpg") == (1, None)
    usable_videos = warm_library.fetch_rows(
        "SELECT path_bytes FROM companions WHERE file_id = ? AND error IS NULL",
        warm_library.get_photo_row("a.jpg")["id"],
    )
    assert [os.path.basename(row["path_bytes"]) for row in usable_videos] == [b"b.mov"]


def test_only_unpaired_videos_are_read_and_only_once(warm_library, read_video_names):
    with open(warm_library.photo_directory / "huge.mov", "wb") as file:
        file.truncate(MAX_VIDEO_BYTES + 1)
    scan_new_files(
        warm_library, {"b.jpg": OTHER_STILL, "b.mov": OTHER_VIDEO, "cut.mov": VIDEO[:-300], "far/x.mov": VIDEO}
    )
    assert not read_video_names
    scan_new_files(warm_library, {"a.jpg": STILL})
    assert get_motion_status(warm_library) == (0, None)
    scan_new_files(warm_library, {"x.mov": VIDEO})
    scan_new_files(warm_library, {})
    scan_new_files(warm_library, {"a.jpg.xmp": b"", "y.mov": OTHER_VIDEO})
    assert get_motion_status(warm_library) == (1, None)
    assert sorted(read_video_names) == ["cut.mov", "huge.mov", "x.mov"]


def test_pair_survives_rename_and_ends_when_either_file_changes(warm_library):
    scan_new_files(warm_library, {"b.jpg": STILL, "b.mov": VIDEO})
    for old_name, new_name in ("b.jpg", "a.jpg"), ("b.mov", "x.mov"):
        (warm_library.photo_directory / old_name).rename(warm_library.photo_directory / new_name)
        warm_library.scan_photos()
        assert get_motion_status(warm_library) == (1, None)
    for new_files, is_paired in ({"x.mov": OTHER_VIDEO}, 0), ({"a.jpg": OTHER_STILL}, 1), ({"a.jpg": STILL}, 0):
        scan_new_files(warm_library, new_files)
        assert get_motion_status(warm_library) == (is_paired, None)


def test_daemon_pairs_files_added_in_either_order(warm_library):
    scan_new_files(warm_library, {"a.jpg": STILL, "y.mov": OTHER_VIDEO})
    daemon = warm_library.start_daemon(warm_library.photo_directory)
    for expected_count, (name, data) in enumerate([("x.mov", VIDEO), ("b.jpg", OTHER_STILL)], 1):
        warm_library.add_photo(name, data)
        daemon.wait_until(
            lambda expected_count=expected_count: (
                len(warm_library.fetch_rows("SELECT id FROM photos WHERE has_motion")) == expected_count
            )
        )


@pytest.mark.parametrize("name", ["iphone15_portrait.heic", "iphone16_selfie.jpg", "iphone7_upside_down.jpg"])
def test_real_iphone_video_has_identifier_of_its_still(name, data_directory):
    path = data_directory / "formats/motion" / name
    assert read_video_identifier(path.with_suffix(".mov")) == read_live_identifier(open_reader(path.read_bytes()).tags)

import io
import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from albumd.db.queries.photo_list import PhotoQuery
from albumd.errors import AlbumdError, UsageError
from albumd.export.album import export_album
from albumd.export.album_options import AlbumOptions, parse_options, serialise_options
from albumd.export.album_plan import MODIFIED_REASON, SOURCE_MISSING_REASON
from albumd.library.choices import set_choice
from albumd.library.fix import fix_pending_photos
from albumd.library.queries.events import list_events
from tests.export.test_album import add_scenes, build_video_header, read_files
from tests.support import image_formats, pictures
from tests.support.retakes import make_frame

RESIZED = AlbumOptions(max_side_pixels=100)


def add_dated_photo(warm_library, name, seed, taken_at="2024:07:01 12:00:00"):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.DateTimeOriginal: taken_at}
    exif[IFD.GPSInfo] = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0)}
    xmp = image_formats.build_xmp_packet('xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" photoshop:City="Sydney"')
    return warm_library.add_photo(name, make_frame(seed=seed), exif=exif, xmp=xmp, comment="Sydney")


def export_names(warm_library, output_directory, directory=None, *, is_reset=False, **filters):
    options = AlbumOptions(query=PhotoQuery(**filters))
    export_album(warm_library.library, output_directory, directory, options=options, is_reset=is_reset)
    return sorted(read_files(output_directory))


def test_resized_album_has_only_jpegs_with_date_and_no_location(warm_library, output_directory):
    add_dated_photo(warm_library, "a.jpg", 1)
    warm_library.add_photo("a.mov", build_video_header(3))
    warm_library.add_photo("b.HEIC", image_formats.ENCODERS["plain.heic"](make_frame(seed=2)))
    warm_library.add_photo("b.jpg", make_frame(seed=3))
    warm_library.scan_photos()
    export_album(warm_library.library, output_directory)
    assert sorted(read_files(output_directory)) == ["a.jpg", "a.mov", "b.HEIC", "b.jpg"]

    report = export_album(warm_library.library, output_directory, options=RESIZED)
    files = read_files(output_directory)
    images = {name: Image.open(io.BytesIO(data)) for name, data in files.items()}
    assert {name: (image.format, image.size) for name, image in images.items()} == dict.fromkeys(
        ["a.jpg", "b.HEIC.jpg", "b.jpg"], ("JPEG", (100, 75))
    )
    assert (report.written_bytes, report.unresized_count) == (sum(map(len, files.values())), 0)
    assert images["a.jpg"].getexif().get_ifd(IFD.Exif)[Base.DateTimeOriginal] == "2024:07:01 12:00:00"
    assert IFD.GPSInfo not in images["a.jpg"].getexif()
    assert b"Sydney" not in files["a.jpg"]
    assert export_album(warm_library.library, output_directory).unchanged_count == 3

    report = export_album(warm_library.library, output_directory, options=AlbumOptions(is_location_kept=True))
    assert report.written_paths == [output_directory / "a.jpg"]
    with Image.open(output_directory / "a.jpg") as image:
        gps_tags = image.getexif().get_ifd(IFD.GPSInfo)
        assert (image.width, gps_tags[GPS.GPSLatitudeRef], gps_tags[GPS.GPSLatitude]) == (100, "S", (33, 51, 36))


def test_resized_file_is_rendered_again_from_a_new_copy(warm_library, output_directory):
    warm_library.add_photo("red.jpg", pictures.make_red_eye_portrait())
    warm_library.scan_photos()
    x, y = map(round, pictures.PUPIL_CENTRES_PX[0])
    red_levels = []
    for _ in range(2):
        export_album(warm_library.library, output_directory, options=AlbumOptions(max_side_pixels=2000))
        with Image.open(output_directory / "red.jpg") as image:
            assert image.size == pictures.PORTRAIT_SIZE_PX
            red_levels.append(np.asarray(image)[y - 3 : y + 3, x - 3 : x + 3, 0].mean())
        fix_pending_photos(warm_library.library)
    assert red_levels[1] < red_levels[0] - 40


@pytest.mark.parametrize("first_options", [AlbumOptions(), RESIZED])
def test_resizing_keeps_edited_files_and_those_without_source(warm_library, output_directory, first_options):
    deleted, truncated, _ = add_scenes(warm_library, "deleted.jpg", "truncated.jpg", "edited.jpg")
    export_album(warm_library.library, output_directory, options=first_options)
    deleted.unlink()
    warm_library.scan_photos()
    truncated.write_bytes(truncated.read_bytes()[:999])
    (output_directory / "edited.jpg").write_bytes(b"edited")
    expected_files = read_files(output_directory)

    report = export_album(warm_library.library, output_directory, options=AlbumOptions(max_side_pixels=50))
    assert read_files(output_directory) == expected_files
    assert {path.name: reason for path, reason in report.skipped_files} == {
        "deleted.jpg": SOURCE_MISSING_REASON,
        "edited.jpg": MODIFIED_REASON,
    }
    assert [path for path, _ in report.failed_files] == [truncated]
    assert report.unresized_count == (0 if first_options == RESIZED else 3)


def test_album_remembers_overrides_and_resets_its_options(warm_library, output_directory):
    for seed, name in enumerate(["private/2023.jpg", "private/2024.jpg", "other/2024.jpg"]):
        add_dated_photo(warm_library, name, seed, f"{name[-8:-4]}:0{seed + 1}:01 12:00:00")
    warm_library.scan_photos()
    directory = warm_library.photo_directory / "private"
    assert export_names(warm_library, output_directory, directory, since="2024") == ["private/2024.jpg"]
    manifest = (output_directory / ".albumd-album").read_text()
    assert str(warm_library.root_directory) not in manifest
    assert "private" not in manifest.splitlines()[0]

    add_dated_photo(warm_library, "private/2025.jpg", 5, "2025:01:01 12:00:00")
    warm_library.scan_photos()
    assert export_names(warm_library, output_directory) == ["private/2024.jpg", "private/2025.jpg"]
    assert export_names(warm_library, output_directory, until="2024") == ["private/2024.jpg"]
    with pytest.raises(UsageError, match="remembers"):
        export_names(warm_library, output_directory, since="2025")
    shutil.rmtree(directory)
    warm_library.scan_photos()
    with pytest.raises(AlbumdError, match="no longer in the index"):
        export_names(warm_library, output_directory)
    assert export_names(warm_library, output_directory, is_reset=True) == ["other/2024.jpg", "private/2024.jpg"]


def test_album_follows_its_event_when_the_id_changes(warm_library, output_directory):
    for seed in range(6):
        add_dated_photo(warm_library, f"{seed}.jpg", seed, f"2024:0{seed // 3 + 1}:01 12:{seed}0:00")
    warm_library.scan_photos()
    later_event, earlier_event = list_events(warm_library.library)
    expected_names = ["0.jpg", "1.jpg", "2.jpg"]
    assert export_names(warm_library, output_directory, event_id=earlier_event.id) == expected_names
    manifest = output_directory / ".albumd-album"
    manifest.write_text(
        manifest.read_text().replace(f'"event_id": {earlier_event.id}', f'"event_id": {later_event.id}')
    )
    assert export_names(warm_library, output_directory) == expected_names


def test_junk_is_excluded_unless_picked_rated_or_requested(warm_library, output_directory):
    blurry = [cv2.GaussianBlur(make_frame(seed=seed), (0, 0), 5) for seed in range(3)]
    warm_library.add_photo("blurry.jpg", blurry[0])
    picked = warm_library.add_photo("picked.jpg", blurry[1])
    rating_xmp = image_formats.build_xmp_packet('xmp:Rating="2"')
    warm_library.add_photo("rated.jpg", blurry[2], xmp=rating_xmp)
    warm_library.add_photo("black.jpg", make_frame(seed=3) // 64)
    warm_library.add_photo("Screenshot_1.png", make_frame(seed=4), format="PNG")
    warm_library.add_photo("sharp.jpg", make_frame(seed=5))
    warm_library.scan_photos()
    set_choice(warm_library.library, [picked], "pick")

    assert "Left out: 2 misfires, 1 screenshot." in warm_library.run_command("export", "album", output_directory).stdout
    assert sorted(read_files(output_directory)) == ["picked.jpg", "rated.jpg", "sharp.jpg"]
    assert export_names(warm_library, output_directory, flags=frozenset({"badly_exposed"})) == ["black.jpg"]
    export_album(warm_library.library, output_directory, options=AlbumOptions(is_junk_included=True), is_reset=True)
    assert len(read_files(output_directory)) == 6


def test_top_exports_the_listed_highlights(warm_library, output_directory):
    for seed in range(5):
        add_dated_photo(warm_library, f"{seed}.jpg", seed, f"2024:0{seed + 1}:01 12:00:00")
    warm_library.scan_photos()
    filters = "--since", "2024-02", "--top", "2"
    output = warm_library.run_command("export", "album", output_directory, *filters, "--max-size", "64").stdout
    assert "Album options: --since 2024-02 --top 2 --max-size 64" in output
    listed_paths = warm_library.run_command("list", *filters).stdout.splitlines()
    assert len(listed_paths) == 2
    assert export_names(warm_library, output_directory) == sorted(path[-5:] for path in listed_paths)


@pytest.mark.parametrize("options", [AlbumOptions(max_side_pixels=0), AlbumOptions(is_location_kept=True)])
def test_invalid_options_write_nothing(warm_library, output_directory, options):
    with pytest.raises(UsageError, match="--max-size"):
        export_album(warm_library.library, output_directory, options=options)
    assert not output_directory.exists()


def test_stored_options_round_trip():
    query = {"flags": ["best", "picked"], "person": "Zoë", "since": "2024", "until": "2025", "event_id": 3}
    values = {
        "query": query | {"min_rating": 0, "top": 60},
        "directory_digests": ["a", "b"],
        "event_span": ["2024-07-01T12:00:00", "2024-07-02T12:00:00"],
        "max_side_pixels": 2048,
        "is_location_kept": True,
        "is_junk_included": True,
    }
    line = json.dumps({"options": values}).encode()
    assert json.loads(serialise_options(parse_options([line]))) == {"options": values}


@pytest.mark.parametrize("value", ['{"max_side', '{"unknown": 1}}', '{"query": {"since": "May"}}}', "[]}"])
def test_malformed_options_are_not_replaced_by_defaults(value):
    with pytest.raises(AlbumdError, match="--reset"):
        parse_options([f'{{"options": {value}'.encode()])

"""Recovery from the index rows and copies that version 0.2.0 made from files that it misread."""

import runpy

import numpy as np
import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from PIL.ExifTags import Base

from albumd.imaging.copy_encoding import encode_copy, is_same_rendition, open_original
from albumd.resources import MIGRATIONS_DIRECTORY
from tests.imaging.metadata.test_motion_tags import build_huawei_trailer
from tests.imaging.sidecars.test_reader import build_takeout_json
from tests.support import image_formats, pictures, videos
from tests.support.heif_files import build_clap_box, build_heif_file, extract_item

MISREAD_ROW_STATEMENTS = (
    "UPDATE pictures SET width = 200, height = 136 WHERE width = 60",
    "UPDATE contents SET has_video = 0",
    "DELETE FROM companions",
    "UPDATE files SET sidecar_taken_at = NULL",
    "UPDATE files SET status = 'failed', content_id = NULL, picture_id = NULL WHERE path LIKE '%.heic'",
    "UPDATE files SET tag_request_count = NULL",
)


def test_upgrade_rereads_misread_files(indexer_library):
    pixels = pictures.make_faceless_image(size=(200, 136))
    avif_item = extract_item(image_formats.ENCODERS["plain.avif"](pixels), build_clap_box(60, 40, 0, 0))
    video, exif = videos.encode_video([pixels] * 2), image_formats.build_exif_block({Base.Make: "HUAWEI"})
    files = {
        "cropped.avif": build_heif_file([avif_item], brand=b"avif"),
        "motion.jpg": pictures.encode_pixels(pixels, exif=exif) + video + build_huawei_trailer(len(video)),
        "failed.heic": image_formats.encode_heic(pixels[:64]),
        "takeout.jpg": pictures.encode_pixels(pixels[:100]),
        "takeout.jpg.json": build_takeout_json("1999-01-01T12:00:00"),
    }
    for name, content in files.items():
        indexer_library.add_photo(name, content)
    indexer_library.scan_photos()
    query = "SELECT status, width, height, taken_at, has_motion FROM photos ORDER BY path"
    expected = indexer_library.fetch_rows(query)

    with indexer_library.library.db.begin_write() as connection:
        for statement in MISREAD_ROW_STATEMENTS:
            connection.exec_driver_sql(statement)
    indexer_library.scan_photos()
    assert all(
        row != expected_row for row, expected_row in zip(indexer_library.fetch_rows(query), expected, strict=True)
    )

    (migration_path,) = MIGRATIONS_DIRECTORY.glob("versions/*_misread_files.py")
    with (
        indexer_library.library.db.begin_write() as connection,
        Operations.context(MigrationContext.configure(connection)),
    ):
        runpy.run_path(migration_path)["upgrade"]()
    indexer_library.scan_photos()
    assert indexer_library.fetch_rows(query) == expected


@pytest.mark.parametrize("name", ["plain.heic", "10-bit.hif", "hlg.hif", "plain.avif"])
def test_copy_with_other_range_or_crop_is_detected(name):
    data = image_formats.ENCODERS[name](pictures.make_portrait())
    original, corrected = open_original(data), open_original(data)
    corrected.pixels[100:200, 100:200] = 0
    copy_pixels = open_original(encode_copy(corrected, image_formats.PROVENANCE)).pixels
    assert is_same_rendition(original, copy_pixels)
    assert not is_same_rendition(original, np.pad(copy_pixels, ((0, 2), (0, 0), (0, 0))))
    if not name.endswith(".avif"):
        assert not is_same_rendition(original, ((copy_pixels - 16.0) * 255 / 219).clip(0, 255).astype(np.uint8))

"""Tags of RAW formats that do not keep a complete EXIF in a TIFF structure at the start of the file."""

import random
import struct
import time

import pytest
from PIL.ExifTags import Base

from albumd.imaging.metadata.exif import Exif
from albumd.imaging.metadata.extraction import extract_metadata
from albumd.imaging.metadata.tiff_ifd import ASCII, SHORT, UNDEFINED, IfdEntry, TiffBuilder, get_tag_bytes
from albumd.imaging.readers.raw_tags import read_raw_tags
from tests.support import image_formats, pictures

TAKEN_AT, EXIF_DATE, CIFF_TIMESTAMP = "2003-07-14T13:46:16", "2003:07:14 13:46:16", 1_058_190_376


def build_ciff_heap(records, byte_order):
    body, entries = b"", b""
    for tag, value in records.items():
        entries += struct.pack(f"{byte_order}HII", tag, len(value), len(body))
        body += value
    return body + struct.pack(f"{byte_order}H", len(records)) + entries + struct.pack(f"{byte_order}I", len(body))


def build_crw(timestamp=CIFF_TIMESTAMP, byte_order="<"):
    records = {
        0x180E: struct.pack(f"{byte_order}III", timestamp, 0, 0),
        0x2807: build_ciff_heap({0x080A: b"Canon\0Canon EOS 10D\0\0\0"}, byte_order),
    }
    header = (b"II" if byte_order == "<" else b"MM") + struct.pack(f"{byte_order}I", 26) + b"HEAPCCDR" + bytes(12)
    return header + build_ciff_heap({0x2005: bytes(20), 0x300A: build_ciff_heap(records, byte_order)}, byte_order)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs time.tzset")
@pytest.mark.parametrize(("time_zone", "byte_order"), [("PST8", "<"), ("JST-9", ">")])
def test_crw_date_is_independent_of_system_time_zone(time_zone, byte_order):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", time_zone)
            time.tzset()
            metadata = extract_metadata(read_raw_tags(build_crw(byte_order=byte_order)))
    finally:
        time.tzset()
    assert (metadata.taken_at, metadata.camera) == (TAKEN_AT, "Canon EOS 10D")


def test_crw_with_unset_clock_has_no_date():
    assert extract_metadata(read_raw_tags(build_crw(timestamp=0))).taken_at is None


def test_corrupt_crw_byte_loses_at_most_some_tags():
    rng, camera_names = random.Random(0), []
    for _ in range(500):
        data = bytearray(build_crw())
        data[rng.randrange(len(data))] = rng.randrange(256)
        camera_names.append(extract_metadata(read_raw_tags(bytes(data))).camera)
    assert camera_names.count("Canon EOS 10D") > len(camera_names) / 4


def test_mrw_tags_are_read_from_ttw_block():
    tiff = image_formats.build_exif_block({Base.Model: "DYNAX 7D"}, {Base.DateTimeOriginal: EXIF_DATE})[6:]
    header = b"\0PRD" + (24).to_bytes(4) + bytes(24) + b"\0TTW" + len(tiff).to_bytes(4) + tiff
    metadata = extract_metadata(read_raw_tags(b"\0MRM" + len(header).to_bytes(4) + header + bytes(99)))
    assert (metadata.taken_at, metadata.camera) == (TAKEN_AT, "DYNAX 7D")


def test_rw2_exif_block_includes_tags_of_embedded_jpeg():
    maker_note, preview_builder, builder = b"Panasonic\0\0\0" + bytes(range(40)), TiffBuilder("<"), TiffBuilder("<")
    preview_exif = Exif(
        ifd0={Base.Make: IfdEntry(ASCII, b"Panasonic\0"), Base.Orientation: builder.pack_integers(SHORT, 1)},
        exif_ifd={
            Base.ISOSpeedRatings: builder.pack_integers(SHORT, 160),
            Base.ExifImageWidth: builder.pack_integers(SHORT, 1920),
            Base.MakerNote: IfdEntry(UNDEFINED, maker_note, 900),
        },
        gps_ifd={1: IfdEntry(ASCII, b"N\0")},
    )
    block = preview_builder.build_file(preview_exif.ifd0 | preview_exif.write_sub_ifds(preview_builder))
    preview = pictures.encode_pixels(pictures.make_faceless_image(size=(64, 48)), exif=b"Exif\0\0" + block)
    tiff = builder.build_file({0x2E: IfdEntry(UNDEFINED, preview), Base.Orientation: builder.pack_integers(SHORT, 6)})
    exif = Exif.from_bytes(read_raw_tags(b"IIU\0" + tiff[4:]).exif.to_block(60_000))
    assert [exif.get_integer(tag) for tag in (Base.ISOSpeedRatings, Base.Orientation, Base.ExifImageWidth)] == [
        160,
        6,
        None,
    ]
    assert (get_tag_bytes(exif.exif_ifd, Base.MakerNote), exif.exif_ifd[Base.MakerNote].offset) == (maker_note, 900)
    assert get_tag_bytes(exif.gps_ifd, 1) == b"N\0"

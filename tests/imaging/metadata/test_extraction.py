import os
import struct
import zlib
from datetime import datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL.ExifTags import IFD, Base

from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.decode import decode
from albumd.imaging.metadata import jpeg_segments, png_chunks
from albumd.imaging.metadata.copy_xmp import build_copy_xmp
from albumd.imaging.metadata.exif import OFFSET_SCHEMA_TAG, Exif, strip_exif_prefix
from albumd.imaging.metadata.extraction import Metadata, extract_metadata
from albumd.imaging.metadata.provenance import CorrectionTag, Provenance, read_provenance
from albumd.imaging.metadata.tiff_ifd import ASCII, UNDEFINED, IfdEntry, TiffBuilder, TiffParser, get_tag_bytes
from albumd.imaging.readers.raw import read_raw_tags
from tests.support import image_formats, pictures
from tests.support.image_formats import PROVENANCE, build_exif_block, compute_mean_difference

SCENE_PIXELS = pictures.make_faceless_image(size=(64, 64))
JPEG, PNG = pictures.encode_pixels(SCENE_PIXELS), pictures.encode_pixels(SCENE_PIXELS, "PNG")
EXIF_DATE = "2021:07:04 18:30:05"
EXIF_BLOCK = build_exif_block(
    {Base.Make: "Canon", Base.Model: "Canon EOS R"}, {Base.DateTimeOriginal: EXIF_DATE, Base.Flash: 0x19}
)
EXPECTED_METADATA = Metadata("2021-07-04T18:30:05", "Canon EOS R", True)


def make_png_with_chunk(chunk):
    *chunks, end_chunk = png_chunks.read_chunks(PNG)
    return png_chunks.join_chunks([*chunks, chunk, end_chunk])


def make_corruption_strategy(valid_data, start=0):
    """Return a strategy that overwrites up to 6 bytes of `valid_data` from offset `start`, and may truncate it."""

    def apply_edits(edits, length):
        data = bytearray(valid_data)
        for offset, value in edits:
            data[offset] = value
        return bytes(data[:length])

    edits = st.lists(st.tuples(st.integers(start, len(valid_data) - 1), st.integers(0, 255)), max_size=6)
    return st.builds(apply_edits, edits, st.none() | st.integers(start, len(valid_data)))


def assert_decodes_and_copies(data):
    assert compute_mean_difference(decode(data).pixels, SCENE_PIXELS) < 6
    copy = encode_copy(open_original(data), PROVENANCE)
    assert compute_mean_difference(decode(copy).pixels, SCENE_PIXELS) < 6
    assert image_formats.extract_provenance(copy) == PROVENANCE


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIC"])
def test_exif_is_extracted_from_every_container(format):
    data = (
        image_formats.encode_heic(SCENE_PIXELS, exif=EXIF_BLOCK)
        if format == "HEIC"
        else pictures.encode_pixels(SCENE_PIXELS, format, exif=EXIF_BLOCK)
    )
    assert decode(data).metadata == EXPECTED_METADATA


def test_exif_in_png_text_chunk_after_image_data_is_extracted():
    text = f"\nexif\n{len(EXIF_BLOCK):8}\n{EXIF_BLOCK.hex()}\n".encode()
    data = make_png_with_chunk(
        png_chunks.Chunk.from_payload(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(text))
    )
    assert decode(data).metadata == EXPECTED_METADATA
    assert decode(encode_copy(open_original(data), PROVENANCE)).metadata.taken_at == EXPECTED_METADATA.taken_at


def test_cr3_metadata_is_extracted_from_cmt_boxes():
    boxes = {b"CMT1": {Base.Model: "Canon EOS R"}, b"CMT2": {Base.DateTimeOriginal: EXIF_DATE, Base.Flash: 1}}
    blocks = {box_type: strip_exif_prefix(build_exif_block(tags)) for box_type, tags in boxes.items()}
    data = b"\0\0\0\x0cftypcrx " + b"".join(
        (len(block) + 8).to_bytes(4) + box_type + block for box_type, block in blocks.items()
    )
    assert extract_metadata(read_raw_tags(data)) == EXPECTED_METADATA


@pytest.mark.parametrize(
    ("date", "subseconds", "utc_offset", "expected"),
    [
        (EXIF_DATE, "050", "-03:30", "2021-07-04T18:30:05.050-03:30"),
        (EXIF_DATE, "7  ", "   :  ", "2021-07-04T18:30:05.7"),
        ("2021-07-04T18:30", "", "+99:00", "2021-07-04T18:30:00"),
        ("0000:00:00 00:00:00", "00", "+00:00", None),
        ("    :  :     :  :  ", "", "", None),
        ("2021:02:30 10:00:00", "", "", None),
        ("", "", "", None),
    ],
)
def test_taken_at_combines_date_subseconds_and_utc_offset(date, subseconds, utc_offset, expected):
    exif_ifd_tags = {
        Base.DateTimeOriginal: date,
        Base.SubsecTimeOriginal: subseconds,
        Base.OffsetTimeOriginal: utc_offset,
    }
    assert (
        decode(
            pictures.encode_pixels(SCENE_PIXELS, exif=build_exif_block({Base.DateTime: EXIF_DATE}, exif_ifd_tags))
        ).metadata.taken_at
        == expected
    )


@given(make_corruption_strategy(EXIF_BLOCK, start=6))
def test_corrupt_exif_does_not_prevent_decode_or_copy(exif):
    for data in (
        image_formats.insert_segments(JPEG, jpeg_segments.Segment(jpeg_segments.APP1, exif)),
        pictures.encode_pixels(SCENE_PIXELS, "PNG", exif=exif),
    ):
        assert_decodes_and_copies(data)
        if taken_at := decode(data).metadata.taken_at:
            assert datetime.fromisoformat(taken_at)


@given(
    make_corruption_strategy(
        build_copy_xmp(image_formats.build_xmp_packet('xmp:Rating="3" xmp:Label="Red"'), PROVENANCE)
    )
)
def test_corrupt_xmp_does_not_prevent_decode_or_copy(packet):
    assert_decodes_and_copies(image_formats.insert_segments(JPEG, jpeg_segments.XMP.build_segment(packet)))


@pytest.mark.parametrize("root_name", [rb"x:xapmeta", None])
def test_legacy_xmp_root_element_is_normalised(root_name):
    packet = image_formats.build_xmp_packet('xmp:Rating="3"')
    legacy_packet = (
        packet.replace(b"x:xmpmeta", root_name) if root_name else packet[packet.index(b"<rdf") : packet.index(b"</x:")]
    )
    assert build_copy_xmp(legacy_packet, PROVENANCE) == build_copy_xmp(packet, PROVENANCE)


SEGMENT_TYPES = [
    jpeg_segments.EXIF,
    jpeg_segments.XMP,
    jpeg_segments.EXTENDED_XMP,
    jpeg_segments.ICC,
    jpeg_segments.PHOTOSHOP,
]
SEGMENT_TYPES += [
    jpeg_segments.SegmentType(jpeg_segments.APP0, b"JFIF\0"),
    jpeg_segments.SegmentType(jpeg_segments.APP2, b"MPF\0"),
    jpeg_segments.SegmentType(0xE5, b""),
]


@given(
    st.lists(
        st.builds(
            jpeg_segments.SegmentType.build_segment,
            st.sampled_from(SEGMENT_TYPES),
            st.binary() | make_corruption_strategy(JPEG),
        ),
        max_size=4,
    )
)
def test_arbitrary_jpeg_segments_do_not_prevent_decode_or_copy(segments):
    assert_decodes_and_copies(image_formats.insert_segments(JPEG, *segments))


@given(st.sampled_from([b"eXIf", b"iCCP", b"iTXt", b"zTXt", b"tEXt", b"pHYs", b"gAMA"]), st.binary(), st.booleans())
def test_arbitrary_png_chunk_does_not_prevent_decode_or_copy(chunk_type, payload, has_invalid_checksum):
    chunk = png_chunks.Chunk.from_payload(chunk_type, png_chunks.XMP_KEYWORD + b"\0" + payload)
    corrupt_chunk = chunk._replace(raw_bytes=memoryview(bytes(chunk.raw_bytes[:-4]) + bytes(4)))
    assert_decodes_and_copies(make_png_with_chunk(corrupt_chunk if has_invalid_checksum else chunk))


@given(
    st.sampled_from([IFD.Exif, IFD.GPSInfo, Base.XMLPacket, Base.InterColorProfile, Base.Make, Base.XResolution]),
    st.integers(0, 14),
    st.integers(0, 2**32 - 1) | st.integers(0, 9),
    st.integers(0, 2**32 - 1) | st.integers(0, 4000),
    st.booleans(),
)
def test_arbitrary_tiff_metadata_entry_does_not_prevent_decode_or_copy(
    tag, field_type, value_count, pointer, is_16_bit
):
    samples = image_formats.convert_to_16_bit(SCENE_PIXELS) if is_16_bit else SCENE_PIXELS
    data = bytearray(image_formats.encode_tiff(samples, compression="zlib", extratags=[(65000, "H", 1, 0)]))
    struct.pack_into("<HHII", data, data.index(struct.pack("<HHI", 65000, 3, 1)), tag, field_type, value_count, pointer)
    assert_decodes_and_copies(bytes(data))


IFD_STRATEGY = st.dictionaries(
    st.integers(1, 30_000), st.builds(IfdEntry, st.sampled_from([ASCII, UNDEFINED]), st.binary())
)


@given(st.sampled_from("<>"), IFD_STRATEGY)
def test_ifd_round_trips(byte_order, entries):
    parsed_entries = TiffParser(TiffBuilder(byte_order).build_file(entries)).read_ifd0()
    assert {tag: (entry.type, bytes(entry.value)) for tag, entry in parsed_entries.items()} == {
        tag: entry[:2] for tag, entry in entries.items()
    }


@given(st.integers(8, 100_000), st.integers(5, 70_000))
@example(offset=460, length=64_999)
@example(offset=60_000, length=10_000)
def test_maker_note_keeps_offset_or_records_displacement(offset, length):
    maker_note = IfdEntry(UNDEFINED, b"n" * length, offset)
    exif = Exif(exif_ifd={Base.MakerNote: maker_note, Base.DateTimeOriginal: IfdEntry(ASCII, EXIF_DATE.encode())})
    block = exif.to_block(jpeg_segments.EXIF.max_content_bytes)
    parsed_exif = Exif.from_bytes(block)
    assert len(block) <= jpeg_segments.EXIF.max_content_bytes
    assert get_tag_bytes(parsed_exif.exif_ifd, Base.DateTimeOriginal) == EXIF_DATE.encode()
    if length < 65_000:
        assert get_tag_bytes(parsed_exif.exif_ifd, Base.MakerNote) == maker_note.value
        assert parsed_exif.exif_ifd[Base.MakerNote].offset == offset + (parsed_exif.get_integer(OFFSET_SCHEMA_TAG) or 0)
    if offset + length < 65_000:
        assert OFFSET_SCHEMA_TAG not in parsed_exif.exif_ifd


FILE_NAME_STRATEGY = st.text() | st.binary().map(os.fsdecode) if os.name == "posix" else st.text()


@given(FILE_NAME_STRATEGY, FILE_NAME_STRATEGY)
def test_provenance_round_trips_any_file_name(name, donor_name):
    provenance = Provenance(name, "ab12", (CorrectionTag("closed_eyes", "donor", (10.5, 20, 30, 40), donor_name),))
    assert read_provenance(build_copy_xmp(build_copy_xmp(b"", PROVENANCE), provenance)) == provenance


@pytest.mark.parametrize(
    ("methods", "source_type"),
    [("pupil", "algorithmicallyEnhanced"), ("pupil donor", "compositeCapture"), ("pca donor", "compositeSynthetic")],
)
def test_digital_source_type_reflects_most_invasive_method(methods, source_type):
    corrections = tuple(CorrectionTag("closed_eyes", method, (0, 0, 1, 1)) for method in methods.split())
    packet = build_copy_xmp(b"", Provenance("a.jpg", "1", corrections))
    assert f'digitalsourcetype/{source_type}"'.encode() in packet
    assert f'digitalsourcetype/{source_type}"'.encode() in build_copy_xmp(packet, PROVENANCE)

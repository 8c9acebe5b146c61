"""Reading of a camera RAW file's tags without LibRaw."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from PIL.ExifTags import Base

from albumd.imaging.metadata import jpeg_segments
from albumd.imaging.metadata.exif import Exif
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.metadata.tiff_ifd import ASCII, ByteOrder, Ifd, IfdEntry, TiffParser, get_tag_bytes
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.readers.tiff import read_tiff_tags

PANASONIC_SIGNATURE = b"IIU\0"

# CR3 stores its tags in boxes near the start of the file.
_CR3_HEADER_BYTES = 1_000_000
_PANASONIC_PREVIEW_TAG = 0x002E
# Panasonic's IFD0 uses these tag numbers for sensor parameters.
_PANASONIC_REDEFINED_TAGS = (Base.XResolution, Base.YResolution, Base.ResolutionUnit)
_PREVIEW_SIZE_TAGS = (Base.ExifImageWidth, Base.ExifImageHeight)
_CIFF_PROPERTIES_TAG, _CIFF_CAMERA_TAG, _CIFF_MAKE_MODEL_TAG, _CIFF_CAPTURE_TIME_TAG = 0x300A, 0x2807, 0x080A, 0x180E
_CIFF_ENTRY_FORMAT = "HII"


def read_raw_tags(data: bytes) -> Tags:
    """Read the tags of a CR3, CRW, MRW or TIFF-based RAW file. Other formats yield empty tags."""
    if data[4:12] == b"ftypcrx ":
        return _read_cr3_tags(data)
    if data[6:14] == b"HEAPCCDR":
        return _read_ciff_tags(data)
    if data[:4] == b"\0MRM":
        return _read_mrw_tags(data)
    tags = read_tiff_tags(data)
    return _merge_panasonic_preview_tags(tags) if data[:4] == PANASONIC_SIGNATURE else tags


def _read_cr3_tags(data: bytes) -> Tags:
    main, exif, gps = (TiffParser(_find_cr3_box(data, box_type)) for box_type in (b"CMT1", b"CMT2", b"CMT4"))
    start, end = (data.find(marker, 0, _CR3_HEADER_BYTES) for marker in (b"<x:xmpmeta", b"<?xpacket end"))
    xmp = data[start:end] if 0 <= start < end else b""
    return Tags(Exif(main.byte_order, main.read_ifd0(), exif.read_ifd0(), gps.read_ifd0()), xmp=xmp)


def _find_cr3_box(data: bytes, box_type: bytes) -> bytes:
    start = data.find(box_type, 4, _CR3_HEADER_BYTES)
    return data[start + 4 : start - 4 + int.from_bytes(data[start - 4 : start])] if start > 0 else b""


def _read_mrw_tags(data: bytes) -> Tags:
    """Read the TIFF structure in the TTW block of a Minolta MRW header."""
    header = data[8 : 8 + int.from_bytes(data[4:8])]
    start = header.find(b"\0TTW")
    return read_tiff_tags(header[start + 8 :]) if start >= 0 else Tags()


def _merge_panasonic_preview_tags(tags: Tags) -> Tags:
    """Complete `tags` from the embedded JPEG, which alone has the ISO, GPS and maker note of an RW2 or RWL."""
    preview, exif = get_tag_bytes(tags.exif.ifd0, _PANASONIC_PREVIEW_TAG), tags.exif
    if not (preview.startswith(jpeg_segments.SOI) and jpeg_segments.read_header(preview)):
        return tags
    preview_tags = JpegReader(preview).tags
    preview_exif = preview_tags.exif
    if preview_exif.byte_order == exif.byte_order:  # entries hold raw bytes
        exif = replace(
            preview_exif,
            ifd0=preview_exif.ifd0 | _omit_tags(exif.ifd0, _PANASONIC_REDEFINED_TAGS),
            exif_ifd=_omit_tags(preview_exif.exif_ifd, _PREVIEW_SIZE_TAGS) | exif.exif_ifd,
            gps_ifd=exif.gps_ifd or preview_exif.gps_ifd,
        )
    return replace(tags, exif=exif, xmp=tags.xmp or preview_tags.xmp)


def _omit_tags(ifd: Ifd, omitted_tags: tuple[int, ...]) -> Ifd:
    return {tag: entry for tag, entry in ifd.items() if tag not in omitted_tags}


def _read_ciff_tags(data: bytes) -> Tags:
    """Convert the camera name and capture time of a Canon CRW to EXIF."""
    byte_order = TiffParser(data).byte_order

    def find_record(*tag_path: int) -> bytes:
        heap = memoryview(data)[struct.unpack_from(f"{byte_order}I", data, 2)[0] :]
        for tag in tag_path:
            heap = dict(_iter_ciff_records(heap, byte_order)).get(tag, heap[:0])
        return bytes(heap)

    names = find_record(_CIFF_PROPERTIES_TAG, _CIFF_CAMERA_TAG, _CIFF_MAKE_MODEL_TAG).split(b"\0")
    ifd0: Ifd = {
        tag: IfdEntry(ASCII, name + b"\0") for tag, name in zip((Base.Make, Base.Model), names, strict=False) if name
    }
    exif_ifd: Ifd = {}
    capture_time = find_record(_CIFF_PROPERTIES_TAG, _CIFF_CAPTURE_TIME_TAG).ljust(4, b"\0")
    if seconds := struct.unpack_from(f"{byte_order}I", capture_time)[0]:
        # The value encodes the camera's local time as if it were UTC, so the system time zone must not be applied.
        date = f"{datetime.fromtimestamp(seconds, UTC):%Y:%m:%d %H:%M:%S}\0"
        exif_ifd[Base.DateTimeOriginal] = IfdEntry(ASCII, date.encode())
    return Tags(Exif(byte_order, ifd0, exif_ifd))


def _iter_ciff_records(heap: memoryview, byte_order: ByteOrder) -> Iterator[tuple[int, memoryview]]:
    """Yield the tag and data of each record of `heap`, whose last four bytes are the offset of its directory."""
    entry_format = struct.Struct(byte_order + _CIFF_ENTRY_FORMAT)
    directory = heap[struct.unpack(f"{byte_order}I", heap[-4:])[0] :] if len(heap) >= 4 else heap[:0]
    entry_count = struct.unpack_from(f"{byte_order}H", directory)[0] if len(directory) >= 2 else 0
    for index in range(min(entry_count, (len(directory) - 2) // entry_format.size)):
        tag, length, offset = entry_format.unpack_from(directory, 2 + index * entry_format.size)
        yield tag, heap[offset : offset + length]

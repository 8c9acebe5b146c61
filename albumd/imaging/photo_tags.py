"""Reading of a photo's embedded tags without decoding pixels, and their conversion to XMP."""

import io
import mmap
import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import cast

from PIL.ExifTags import Base

from albumd.errors import UnreadablePhotoError
from albumd.imaging.formats import is_raw_name
from albumd.imaging.metadata import dates, jpeg_segments, xmp
from albumd.imaging.metadata.copy_xmp import is_auxiliary_media_property, merge_jpeg_xmp
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.metadata.tiff_ifd import get_tag_bytes
from albumd.imaging.readers.factory import open_reader, translate_decoder_errors
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.readers.raw_tags import read_raw_tags
from albumd.imaging.sidecars.keywords import FLAT_PROPERTY, HIERARCHY_PROPERTY

# Nearly every JPEG header fits in this size.
_HEADER_BYTES = 2**18
# Photoshop resource 0x0404, followed by an empty name and the data length.
_IPTC_RESOURCE_PATTERN = re.compile(rb"8BIM\x04\x04\0\0(.{4})", re.DOTALL)
# The XMP property and array type (None for a simple value) of each IPTC record 2 dataset that has one.
_PROPERTY_BY_IPTC_DATASET: dict[int, tuple[str, xmp.ArrayType | None]] = {
    5: ("dc:title", "Alt"), 10: ("photoshop:Urgency", None), 15: ("photoshop:Category", None),
    20: ("photoshop:SupplementalCategories", "Bag"), 40: ("photoshop:Instructions", None), 80: ("dc:creator", "Seq"),
    85: ("photoshop:AuthorsPosition", None), 90: ("photoshop:City", None), 92: ("Iptc4xmpCore:Location", None),
    95: ("photoshop:State", None), 100: ("Iptc4xmpCore:CountryCode", None), 101: ("photoshop:Country", None),
    103: ("photoshop:TransmissionReference", None), 105: ("photoshop:Headline", None), 110: ("photoshop:Credit", None),
    115: ("photoshop:Source", None), 116: ("dc:rights", "Alt"), 120: ("dc:description", "Alt"),
    122: ("photoshop:CaptionWriter", None),
}  # fmt: skip
_IPTC_KEYWORDS_DATASET = 25
# In a sidecar, these would override the photo's values, and darktable would reapply a finished edit.
_EXCLUDED_PREFIXES = (
    *map(
        xmp.qualify_name,
        ("tiff:Orientation", "tiff:ImageWidth", "tiff:ImageLength", "exif:Pixel", "darktable:", "albumd:"),
    ),
    "{http://ns.google.com/photos/1.0/camera/}",  # 50 kB of private Google Pixel data
)
_DATE_PROPERTIES = frozenset(map(xmp.qualify_name, (*dates.DATE_TAKEN_PROPERTIES, *dates.DATE_CREATED_PROPERTIES)))
# Immich reads these in any namespace as a fallback date, and prefers any date in a sidecar to all of the photo's.
_FALLBACK_DATE_SUFFIXES = (
    "}GPSTimeStamp", "}GPSDateTime", "}CreationDate", "}MediaCreateDate", "}DateTimeCreated", "}DateTimeUTC",
    "}SourceImageCreateTime",
)  # fmt: skip


def read_tags(path: bytes | os.PathLike[str], data: bytes | None = None) -> Tags:
    """Read the tags at `path` with minimal I/O, or with none if `data` holds the file's content.

    Raise UnreadablePhotoError, or OSError if the file cannot be read.
    """
    with open(path, "rb") if data is None else io.BytesIO(data) as file:
        header = file.read(_HEADER_BYTES)
        if is_raw_name(os.fsdecode(path)) and header:
            with suppress(UnreadablePhotoError), translate_decoder_errors():  # some network shares lack mmap
                tags = read_raw_tags(data or cast(bytes, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))
                if Base.Make in tags.exif.ifd0:
                    return tags
        has_jpeg_header = header.startswith(jpeg_segments.SOI) and jpeg_segments.read_header(header)
        data = header if has_jpeg_header else data or header + file.read()
    with translate_decoder_errors():
        reader = JpegReader(data) if has_jpeg_header else open_reader(data)
    if not isinstance(reader, JpegReader):
        return reader.tags
    resources = b"".join(jpeg_segments.PHOTOSHOP.extract_payloads(reader.header.segments))
    match = _IPTC_RESOURCE_PATTERN.search(resources)
    iptc = resources[match.end() : match.end() + int.from_bytes(match[1])] if match else b""
    return replace(reader.tags, xmp=merge_jpeg_xmp(reader.header.segments), iptc=iptc)


def is_fallback_date_property(name: str) -> bool:
    """Return whether `name`, in Clark notation, is not the capture date but would replace it in Immich."""
    return name.endswith(_FALLBACK_DATE_SUFFIXES)


def read_user_comment(tags: Tags) -> str:
    """Return the EXIF UserComment of `tags`, or an empty string if it is absent or holds a vendor's binary data."""
    raw_comment = get_tag_bytes(tags.exif.ifd0 | tags.exif.exif_ifd, Base.UserComment)
    encoding, text = raw_comment[:8], raw_comment[8:]
    utf16 = "utf-16-le" if tags.exif.byte_order == "<" else "utf-16-be"
    comment = _decode_text(text.decode(utf16, "ignore").encode() if encoding.startswith(b"UNICODE") else text)
    return comment if "".join(comment.split()).isprintable() else ""


def convert_tags_to_xmp(tags: Tags) -> xmp.Element:
    """Return the embedded XMP plus IPTC-only and EXIF-only values, which a new sidecar must repeat or would mask."""
    rdf = xmp.parse_embedded_packet(tags.xmp)
    xmp.remove_properties(rdf, _is_excluded)
    # Immich treats any date in a sidecar as a correction.
    if Base.DateTimeOriginal in tags.exif.ifd0 | tags.exif.exif_ifd:
        xmp.remove_properties(rdf, _DATE_PROPERTIES.__contains__)

    iptc = _parse_iptc(tags.iptc)
    iptc_values = [(name, iptc[key], array_type) for key, (name, array_type) in _PROPERTY_BY_IPTC_DATASET.items()]
    for name, texts, array_type in iptc_values + _convert_exif_tags(tags):
        if any(texts) and xmp.qualify_name(name) not in xmp.get_property_names(rdf):
            content = texts if array_type in ("Bag", "Seq") else texts[:1] if array_type else texts[0]
            xmp.set_property(rdf, name, content, array_type or "Bag")

    # darktable shows IPTC keywords in addition to those of the list that it reads.
    for list_name in (FLAT_PROPERTY, HIERARCHY_PROPERTY):
        paths = xmp.get_array_texts(xmp.get_descriptions(rdf), list_name)
        words = {word for path in paths for word in (path, *path.split("|"))}
        new_words = [word for word in iptc[_IPTC_KEYWORDS_DATASET] if word not in words]
        if new_words and (paths or list_name == FLAT_PROPERTY):
            xmp.set_property(rdf, list_name, paths + new_words)
    return rdf


def _is_excluded(name: str) -> bool:
    return is_auxiliary_media_property(name) or (
        name.startswith(_EXCLUDED_PREFIXES) and name != xmp.qualify_name("darktable:colorlabels")
    )


def _convert_exif_tags(tags: Tags) -> list[tuple[str, list[str], xmp.ArrayType | None]]:
    entries = tags.exif.ifd0 | tags.exif.exif_ifd
    artist, rights, description = (
        _decode_text(get_tag_bytes(entries, tag)) for tag in (Base.Artist, Base.Copyright, Base.ImageDescription)
    )
    comment = read_user_comment(tags)
    return [
        ("xmp:Rating", [str(tags.exif.get_integer(Base.Rating) or "")], None),
        ("dc:creator", [artist], "Seq"),
        ("dc:rights", [rights], "Alt"),
        # darktable shows ImageDescription only for a photo without a UserComment.
        ("tiff:ImageDescription" if comment else "dc:description", [description], "Alt"),
        # Phones store technical data in UserComment, so it must not become the caption.
        ("exif:UserComment", [comment], "Alt"),
        ("acdsee:notes", [comment], None),  # darktable reads this and not exif:UserComment
    ]


def _parse_iptc(block: bytes) -> dict[int, list[str]]:
    texts, offset = defaultdict(list), 0
    while block[offset : offset + 1] == b"\x1c" and offset + 5 <= len(block):
        record, dataset = block[offset + 1 : offset + 3]
        start, offset = offset + 5, offset + 5 + int.from_bytes(block[offset + 3 : offset + 5])
        if record == 2 and (text := _decode_text(block[start:offset])):
            texts[dataset].append(text)
    return texts


def _decode_text(data: bytes) -> str:
    """Decode NUL-terminated `data` as UTF-8, or else as Windows-1252. Few writers declare the encoding."""
    data = data.partition(b"\0")[0]
    try:
        return data.decode().strip()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace").strip()

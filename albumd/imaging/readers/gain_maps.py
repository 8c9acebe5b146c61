"""Reading of gain maps: auxiliary images that specify the per-pixel brightness gain on HDR displays.

Ultra HDR, Apple and ISO 21496-1 gain maps are supported, and one file may use several of these formats. Each is
returned in a form that can be stored as a JPEG with its own metadata.
"""

import struct
from contextlib import suppress

import cv2
import numpy as np
from lxml import etree

from albumd.imaging.metadata import jpeg_segments, xmp
from albumd.imaging.metadata.jpeg_segments import Segment, SegmentType
from albumd.imaging.metadata.tiff_ifd import TiffParser, get_tag_bytes
from albumd.imaging.raster import RGB_CHANNELS, Raster
from albumd.imaging.readers.base import ImageReader, TruncatedFileError
from albumd.imaging.readers.heif import HeifReader
from albumd.imaging.readers.heif_items import HeifItem
from albumd.imaging.readers.jpeg import JpegReader

ULTRA_HDR_NAMESPACE = xmp.NAMESPACES["hdrgm"].encode()
ISO_GAIN_MAP_SEGMENT = SegmentType(jpeg_segments.APP2, b"urn:iso:std:iso:ts:21496:-1\0")
MPF_SEGMENT = SegmentType(jpeg_segments.APP2, b"MPF\0")
MPF_ENTRY_FORMAT = "IIIHH"

_APPLE_URN = b"urn:com:apple:photo:2020:aux:hdrgainmap"
_APPLE_GREY8_FORMAT = str(int.from_bytes(b"L008"))
_BASE_COLOUR_SPACE_FLAG = 0x40
_MP_ENTRY_TAG, _MAX_IMAGES = 0xB002, 16


def find_jpeg_gain_map(reader: JpegReader) -> JpegReader | None:
    """Return a reader for the gain map appended to the JPEG of `reader`, or None."""
    data = reader.data
    for offset in _find_additional_images(reader):
        with suppress(TruncatedFileError):
            if data.startswith(jpeg_segments.SOI, offset) and _is_gain_map(jpeg := JpegReader(data[offset:])):
                return JpegReader(jpeg.data[: jpeg.end_offset + len(jpeg_segments.EOI)])
    return None


def find_heif_gain_map(reader: HeifReader) -> tuple[Raster, list[Segment]] | None:
    """Return the upright gain map and the metadata segments that it needs as a JPEG, or None."""
    apple_item = reader.primary_item.find_auxiliary_item(_APPLE_URN)
    tone_map = _find_tone_map_item(reader.primary_item)
    item = tone_map.derived_from[1] if tone_map else apple_item or _find_ultra_hdr_item(reader.primary_item)
    if item is None or reader.is_hdr:
        return None
    map_reader = HeifReader(item)
    # Some writers do not repeat the primary image's orientation on the gain map.
    raster = map_reader.load_raster(None).to_stored_orientation(map_reader.orientation)
    raster = raster.apply_orientation(reader.orientation)
    metadata = []
    if item is apple_item:
        metadata.append(jpeg_segments.XMP.build_segment(_build_apple_xmp(item.xmp)))
        if raster.channel_count == RGB_CHANNELS:
            raster = Raster(cv2.cvtColor(raster.colour, cv2.COLOR_RGB2GRAY))
    elif ULTRA_HDR_NAMESPACE in item.xmp:
        metadata.append(jpeg_segments.XMP.build_segment(xmp.serialise_packet(xmp.parse_embedded_packet(item.xmp))))
    if tone_map:
        parameters = tone_map.data[1:]  # skip the HEIF version byte
        metadata.append(ISO_GAIN_MAP_SEGMENT.build_segment(parameters))
        if not parameters[4] & _BASE_COLOUR_SPACE_FLAG:
            metadata += jpeg_segments.split_icc(tone_map.get_colour_info(b"prof"))
    return Raster(np.ascontiguousarray(raster.colour)), metadata


def has_gain_map(reader: ImageReader) -> bool:
    """Return whether the file of `reader` has a gain map, without decoding pixels."""
    if isinstance(reader, HeifReader):
        item = reader.primary_item
        return bool(item.find_auxiliary_item(_APPLE_URN) or _find_tone_map_item(item) or _find_ultra_hdr_item(item))
    return isinstance(reader, JpegReader) and find_jpeg_gain_map(reader) is not None


def _find_additional_images(reader: JpegReader) -> list[int]:
    """Return the image offsets in the MPF index (CIPA DC-007), then the end of the photo in case the index is stale."""
    offsets = []
    for mpf in MPF_SEGMENT.extract_payloads(reader.header.segments)[:1]:
        tiff, origin = TiffParser(mpf), reader.data.index(MPF_SEGMENT.identifier + mpf) + len(MPF_SEGMENT.identifier)
        entry_format = struct.Struct(tiff.byte_order + MPF_ENTRY_FORMAT)
        entries = get_tag_bytes(tiff.read_ifd0(), _MP_ENTRY_TAG)
        image_count = min(len(entries) // entry_format.size, _MAX_IMAGES)
        offsets = [origin + entry_format.unpack_from(entries, i * entry_format.size)[2] for i in range(1, image_count)]
    return [*offsets, reader.end_offset + len(jpeg_segments.EOI)]


def _is_gain_map(jpeg: JpegReader) -> bool:
    signatures = ULTRA_HDR_NAMESPACE, xmp.NAMESPACES["HDRGainMap"].encode(), _APPLE_URN
    return any(signature in jpeg.tags.xmp for signature in signatures) or bool(
        ISO_GAIN_MAP_SEGMENT.extract_payloads(jpeg.header.segments)
    )


def _find_tone_map_item(primary_item: HeifItem) -> HeifItem | None:
    """Return the `tmap` item that references `primary_item` and its gain map and specifies how to combine them."""
    tone_maps = (item for item in primary_item.referenced_by if item.item_type == b"tmap")
    return next((item for item in tone_maps if item.derived_from[:-1] == [primary_item]), None)


def _find_ultra_hdr_item(primary_item: HeifItem) -> HeifItem | None:
    """Return the auxiliary image that has Ultra HDR XMP, as Samsung writes, whatever its vendor-specific type."""
    auxiliary_items = (item for item in primary_item.referenced_by if item.get_property(b"auxC"))
    return next((item for item in auxiliary_items if ULTRA_HDR_NAMESPACE in item.xmp), None)


def _build_apple_xmp(packet: bytes) -> bytes:
    """Build gain map XMP that includes the HEIF container's properties, in one description as Android requires."""
    rdf = xmp.create_empty_packet()
    description = xmp.add_description(rdf, "apdi", "HDRGainMap")
    formats = dict.fromkeys(("apdi:NativeFormat", "apdi:StoredFormat"), _APPLE_GREY8_FORMAT)
    properties = {"apdi:AuxiliaryImageType": _APPLE_URN.decode(), **formats, **read_apple_properties(packet)}
    for name, text in properties.items():
        etree.SubElement(description, xmp.qualify_name(name)).text = text
    return xmp.serialise_packet(rdf)


def read_apple_properties(packet: bytes) -> dict[str, str]:
    """Return Apple's gain map version and headroom from `packet`, by prefixed property name."""
    descriptions = xmp.get_descriptions(xmp.parse_embedded_packet(packet))
    names = "HDRGainMap:HDRGainMapVersion", "HDRGainMap:HDRGainMapHeadroom"
    return {name: text for name in names if (text := xmp.get_value(descriptions, name))}

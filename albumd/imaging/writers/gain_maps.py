"""A copy's gain map: the corrected original map, and the metadata that phones and browsers use to locate it."""

import struct
from dataclasses import dataclass

import cv2
from lxml import etree

from albumd.errors import UnreadablePhotoError
from albumd.imaging.metadata import jpeg_segments, xmp
from albumd.imaging.metadata.jpeg_segments import Segment
from albumd.imaging.raster import CMYK_CHANNELS, Raster, Samples, Size, compute_downscale_factor, downscale_samples
from albumd.imaging.readers import gain_maps
from albumd.imaging.readers.base import ImageReader
from albumd.imaging.readers.factory import open_reader, translate_decoder_errors
from albumd.imaging.readers.gain_maps import ISO_GAIN_MAP_SEGMENT, MPF_ENTRY_FORMAT, MPF_SEGMENT, ULTRA_HDR_NAMESPACE
from albumd.imaging.readers.heif import HeifReader
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.writers.gain_correction import correct_gains
from albumd.imaging.writers.jpeg_encoding import EncodedJpeg, encode_with_default_tables, encode_with_original_tables

# The layout that phones write, because some readers accept no other order.
_MPF_HEADER = bytes.fromhex(
    "4d4d002a 00000008 0003"  # big-endian TIFF header and an IFD of three entries
    "b000 0007 00000004 30313030"  # MPFVersion
    "b001 0004 00000001 00000002"  # NumberOfImages
    "b002 0007 00000020 00000032 00000000"  # MPEntry, whose value follows
)
_PRIMARY_IMAGE_TYPE = 0x030000
# Approximately the resolution of phone gain maps.
_REFERENCE_SIDE_PX = 1600
# A map whose aspect ratio differs by more than this fraction belongs to another image, such as the photo before a crop.
_MAX_ASPECT_ERROR = 0.03


@dataclass(frozen=True)
class GainMap:
    """A gain map encoded as a JPEG with its own metadata."""

    jpeg: JpegReader

    def build_xmp_descriptions(self, packet: bytes) -> list[xmp.Element]:
        """Return the descriptions that declare the gain map in the copy's XMP, given the original's `packet`."""
        rdf = xmp.parse_embedded_packet(packet)
        descriptions = []
        if apple_properties := gain_maps.read_apple_properties(packet):
            descriptions.append(xmp.add_description(rdf, "HDRGainMap"))
            descriptions[-1].attrib.update({xmp.qualify_name(name): text for name, text in apple_properties.items()})
        if ULTRA_HDR_NAMESPACE in self.jpeg.tags.xmp:
            descriptions.append(xmp.add_description(rdf, "hdrgm", "Container", "Item"))
            descriptions[-1].set(xmp.qualify_name("hdrgm:Version"), "1.0")
            directory = etree.SubElement(descriptions[-1], xmp.qualify_name("Container:Directory"))
            sequence = etree.SubElement(directory, xmp.qualify_name("rdf:Seq"))
            for fields in ({"Semantic": "Primary"}, {"Semantic": "GainMap", "Length": str(len(self.jpeg.data))}):
                entry = etree.SubElement(
                    sequence, xmp.qualify_name("rdf:li"), {xmp.qualify_name("rdf:parseType"): "Resource"}
                )
                attributes = {
                    xmp.qualify_name(f"Item:{name}"): text for name, text in (fields | {"Mime": "image/jpeg"}).items()
                }
                etree.SubElement(entry, xmp.qualify_name("Container:Item"), attributes)
        return descriptions

    def append_to_jpeg(self, encoding: EncodedJpeg, metadata: list[Segment]) -> bytes:
        """Return the complete file: `encoding` with `metadata` and an MPF index, followed by the gain map."""
        payloads = ISO_GAIN_MAP_SEGMENT.extract_payloads(self.jpeg.header.segments)[:1]
        metadata = [*metadata, *(ISO_GAIN_MAP_SEGMENT.build_segment(payload[:4]) for payload in payloads)]
        length = len(encoding.attach_metadata([*metadata, self._build_mpf_segment(0, 0)]))
        mpf_offset = len(jpeg_segments.SOI) + sum(
            len(bytes(segment)) for segment in [*metadata, MPF_SEGMENT.build_segment(b"")]
        )
        return (
            encoding.attach_metadata([*metadata, self._build_mpf_segment(length, length - mpf_offset)]) + self.jpeg.data
        )

    def _build_mpf_segment(self, photo_length: int, offset: int) -> Segment:
        entries = (_PRIMARY_IMAGE_TYPE, photo_length, 0, 0, 0, 0, len(self.jpeg.data), offset, 0, 0)
        return MPF_SEGMENT.build_segment(_MPF_HEADER + struct.pack(">" + 2 * MPF_ENTRY_FORMAT, *entries))


def make_reference_image(pixels: Samples) -> Samples:
    """Return a downscaled copy of `pixels` (shape (height, width, 3), same dtype) for later change detection."""
    factor = compute_downscale_factor((pixels.shape[1], pixels.shape[0]), _REFERENCE_SIDE_PX)
    return downscale_samples(pixels, factor) if factor > 1 else pixels.copy()


def build_corrected_gain_map(reader: ImageReader, old_pixels: Samples, new_pixels: Samples) -> GainMap | None:
    """Correct the gain map of `reader`, given upright reference images from before and after correction.

    Return None if the map is absent or corrupt, or does not match the image's aspect ratio.
    """
    orientation = reader.tags.exif.orientation

    def correct_raster(gains: Raster) -> Raster:
        old_image, new_image = (
            _resize_to_gain_map(Raster(image).to_stored_orientation(orientation), gains.size)
            for image in (old_pixels, new_pixels)
        )
        if gains.channel_count == CMYK_CHANNELS:
            raise ValueError(f"gains has {gains.channel_count} channels, expected 1 or 3")
        return Raster(correct_gains(gains.colour, old_image, new_image))

    try:
        with translate_decoder_errors():
            if isinstance(reader, HeifReader) and (heif_map := gain_maps.find_heif_gain_map(reader)):
                raster, metadata = heif_map
                encoding = encode_with_default_tables(correct_raster(raster.to_stored_orientation(orientation)))
                return GainMap(JpegReader(encoding.attach_metadata(metadata)))
            if isinstance(reader, JpegReader) and (jpeg := gain_maps.find_jpeg_gain_map(reader)):
                open_reader(jpeg.data)  # enforces the size limits
                raster = correct_raster(jpeg.load_stored_raster(None))
                encoding = encode_with_original_tables(jpeg, raster, 2 * len(jpeg.data))
                segments = (segment for segment in jpeg.header.segments if segment.is_metadata)
                metadata = [segment for segment in segments if not jpeg_segments.ADOBE.is_type_of(segment)]
                return GainMap(JpegReader(encoding.attach_metadata(metadata)))
    except UnreadablePhotoError:
        pass
    return None


def _resize_to_gain_map(image: Raster, size: Size) -> Samples:
    (width, height), (map_width, map_height) = image.size, size
    if abs(width * map_height - height * map_width) > _MAX_ASPECT_ERROR * height * map_width + max(width, height):
        raise ValueError(f"gain map size {size} does not match the aspect ratio of image size {image.size}")
    return image.colour if image.size == size else cv2.resize(image.colour, size, interpolation=cv2.INTER_AREA)

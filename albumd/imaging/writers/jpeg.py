"""JPEG output: assembly of a copy's metadata segments and encoded image."""

from albumd.imaging.metadata import jpeg_segments
from albumd.imaging.metadata.copy_xmp import build_copy_xmp_segments
from albumd.imaging.metadata.jpeg_segments import ADOBE, EXIF, EXTENDED_XMP, ICC, PHOTOSHOP, XMP, Segment, SegmentType
from albumd.imaging.metadata.provenance import Provenance
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.raster import Raster
from albumd.imaging.readers.base import ImageReader
from albumd.imaging.readers.gain_maps import ISO_GAIN_MAP_SEGMENT, MPF_SEGMENT
from albumd.imaging.readers.jpeg import JpegReader
from albumd.imaging.writers.gain_maps import GainMap
from albumd.imaging.writers.jpeg_encoding import encode_with_default_tables, encode_with_original_tables
from albumd.imaging.writers.thumbnails import ThumbnailRenderer

_MAX_SIZE_RATIO = 1.1
_JFIF = SegmentType(jpeg_segments.APP0, b"JFIF\0")
_EXCLUDED_SEGMENT_TYPES = (
    SegmentType(jpeg_segments.APP0, b"JFXX\0"),  # thumbnail
    MPF_SEGMENT,  # index of additional images: stereo views, previews, gain maps and depth maps
    SegmentType(jpeg_segments.APP2, b"FPXR\0"),  # multi-segment preview
    ISO_GAIN_MAP_SEGMENT,  # gain map declaration
    SegmentType(jpeg_segments.APP11, b"JP"),  # Content Credentials, whose signature would be invalid
    XMP,  # regenerated, as is extended XMP
    EXTENDED_XMP,
    ADOBE,  # colour transform, written by the encoder
)


def write_jpeg(reader: ImageReader, raster: Raster, provenance: Provenance, gain_map: GainMap | None) -> bytes:
    """Encode `raster` (in stored orientation) as a JPEG with the metadata of `reader`, `provenance` and `gain_map`."""
    renderer = ThumbnailRenderer(raster, reader.tags.icc)
    if isinstance(reader, JpegReader):
        old_segments = reader.header.segments
        segments = list(filter(_is_preserved, old_segments))
        if block := reader.tags.exif_block:  # the copy's patched EXIF replaces the end of the first EXIF segment
            index = next(i for i, segment in enumerate(segments) if EXIF.is_type_of(segment))
            segments[index] = segments[index]._replace(payload=segments[index].payload[: -len(block)] + block)
        metadata = [_replace_thumbnails(segment, renderer) for segment in segments]
    else:
        old_segments, metadata = (), _build_segments(reader.tags, renderer)
    # JFIF and EXIF segments must come first, followed by XMP.
    xmp_index = max(
        (i for i, segment in enumerate(metadata, 1) if _JFIF.is_type_of(segment) or EXIF.is_type_of(segment)), default=0
    )
    descriptions = gain_map.build_xmp_descriptions(reader.tags.xmp) if gain_map else []
    metadata[xmp_index:xmp_index] = build_copy_xmp_segments(reader.tags.xmp, old_segments, provenance, descriptions)

    if isinstance(reader, JpegReader):
        max_bytes = int(_MAX_SIZE_RATIO * len(reader.data)) - sum(len(bytes(segment)) for segment in metadata)
        encoding = encode_with_original_tables(reader, raster, max_bytes - (len(gain_map.jpeg.data) if gain_map else 0))
    else:
        encoding = encode_with_default_tables(raster)
    return gain_map.append_to_jpeg(encoding, metadata) if gain_map else encoding.attach_metadata(metadata)


def _is_preserved(segment: Segment) -> bool:
    return segment.is_metadata and not any(segment_type.is_type_of(segment) for segment_type in _EXCLUDED_SEGMENT_TYPES)


def _replace_thumbnails(segment: Segment, renderer: ThumbnailRenderer) -> Segment:
    if _JFIF.is_type_of(segment):  # ends with an uncompressed thumbnail's size, then its pixels or Apple's marker
        if segment.payload[12:14] == b"\0\0":
            return segment
        return Segment(segment.marker, segment.payload[:12] + b"\0\0")
    if EXIF.is_type_of(segment):
        return EXIF.build_segment(renderer.replace_exif_thumbnails(EXIF.extract_payloads([segment])[0]))
    return segment if ICC.is_type_of(segment) else Segment(segment.marker, renderer.replace_thumbnails(segment.payload))


def _build_segments(tags: Tags, renderer: ThumbnailRenderer) -> list[Segment]:
    is_within_limit = 0 < len(tags.exif_block) <= EXIF.max_content_bytes
    exif = tags.exif_block if is_within_limit else tags.exif.to_block(EXIF.max_content_bytes)
    metadata = [EXIF.build_segment(renderer.replace_exif_thumbnails(exif))] if exif else []
    metadata += jpeg_segments.split_icc(tags.icc)
    if tags.iptc:  # stored as the unnamed Photoshop resource 0x0404
        resource = b"8BIM\x04\x04\0\0" + len(tags.iptc).to_bytes(4) + tags.iptc + bytes(len(tags.iptc) % 2)
        metadata += map(PHOTOSHOP.build_segment, jpeg_segments.split_bytes(resource, PHOTOSHOP.max_content_bytes))
    return metadata

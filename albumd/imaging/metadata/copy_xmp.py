"""A copy's XMP: the original's properties plus provenance, without auxiliary media references."""

import hashlib
import struct
from collections.abc import Iterable, Sequence
from copy import deepcopy

from lxml import etree

from albumd.imaging.metadata import xmp
from albumd.imaging.metadata.jpeg_segments import EXTENDED_XMP, XMP, Segment, split_bytes
from albumd.imaging.metadata.provenance import Provenance, write_provenance

_GOOGLE_CAMERA_NAMESPACE = "{http://ns.google.com/photos/1.0/camera/}"
# Prefixes of properties that declare or embed a gain map, depth map, video or other uncorrected image.
_AUXILIARY_MEDIA_PREFIXES = (
    "{http://ns.adobe.com/hdr-gain-map/",
    "{http://ns.apple.com/HDRGainMap/",
    "{http://ns.apple.com/depthData/",
    "{http://ns.apple.com/pixeldatainfo/",
    "{http://ns.google.com/photos/1.0/container/",
    "{http://ns.google.com/photos/1.0/depthmap/",
    "{http://ns.google.com/photos/1.0/focus/",
    "{http://ns.google.com/photos/1.0/image/",
    "{http://ns.google.com/photos/dd/",
    _GOOGLE_CAMERA_NAMESPACE + "MotionPhoto",
    _GOOGLE_CAMERA_NAMESPACE + "MicroVideo",
    xmp.qualify_name("xmp:Thumbnails"),
)
_EXTENSION_PROPERTY = "xmpNote:HasExtendedXMP"
# Header of an extended XMP part: hexadecimal MD5, total length and offset of the part.
_PART_HEADER = struct.Struct(">32sII")
# Space reserved in the main segment for the reference to the extended XMP.
_POINTER_BYTES = 200


def build_copy_xmp(packet: bytes, provenance: Provenance) -> bytes:
    """Return the wrapped XMP packet of a copy, built from the original's `packet` and `provenance`."""
    return xmp.serialise_with_wrapper(_build_copy_rdf([packet], provenance))


def build_copy_xmp_segments(
    packet: bytes,
    original_segments: Sequence[Segment],
    provenance: Provenance,
    gain_map_descriptions: Sequence[xmp.Element] = (),
) -> list[Segment]:
    """Return the XMP segments of a JPEG copy, moving overflow to extended XMP (XMP specification, part 3, 1.1.3.1)."""
    main_rdf = _build_copy_rdf([packet, *XMP.extract_payloads(original_segments)[1:]], provenance)
    main_rdf[-1:-1] = gain_map_descriptions  # before the provenance, which must be last
    extension = xmp.parse_embedded_packet(_join_extension(original_segments))
    main_names = xmp.get_property_names(main_rdf)
    xmp.remove_properties(extension, lambda name: is_auxiliary_media_property(name) or name in main_names)
    xmp.remove_properties(main_rdf, lambda name: name == xmp.qualify_name(_EXTENSION_PROPERTY))
    max_bytes = XMP.max_content_bytes - _POINTER_BYTES
    while len(xmp.serialise_with_wrapper(main_rdf)) > max_bytes and _move_largest_property(main_rdf, extension):
        pass
    parts = []
    if xmp.get_property_names(extension):
        extended_packet = xmp.serialise_packet(extension)
        digest = hashlib.md5(extended_packet, usedforsecurity=False).hexdigest().upper()
        xmp.add_description(main_rdf, "xmpNote").set(xmp.qualify_name(_EXTENSION_PROPERTY), digest)
        part_bytes = EXTENDED_XMP.max_content_bytes - _PART_HEADER.size
        for index, part in enumerate(split_bytes(extended_packet, part_bytes)):
            header = _PART_HEADER.pack(digest.encode(), len(extended_packet), index * part_bytes)
            parts.append(EXTENDED_XMP.build_segment(header + part))
    packet = xmp.serialise_with_wrapper(main_rdf)
    packet = packet if len(packet) <= XMP.max_content_bytes else build_copy_xmp(b"", provenance)
    return [XMP.build_segment(packet), *parts]


def merge_jpeg_xmp(segments: Sequence[Segment]) -> bytes:
    """Merge all standard and extended XMP in `segments` into one packet."""
    rdf = _merge_packets([*XMP.extract_payloads(segments), _join_extension(segments)])
    xmp.remove_properties(rdf, lambda name: name == xmp.qualify_name(_EXTENSION_PROPERTY))
    return xmp.serialise_packet(rdf)


def _merge_packets(packets: list[bytes]) -> xmp.Element:
    """Merge `packets`, preferring earlier ones. Some programs append a second packet, but readers use only one."""
    rdf, *sources = map(xmp.parse_embedded_packet, packets)
    for source in sources:
        xmp.copy_properties(rdf, source, (xmp.get_property_names(source) - xmp.get_property_names(rdf)).__contains__)
    return rdf


def _build_copy_rdf(packets: list[bytes], provenance: Provenance) -> xmp.Element:
    rdf = _merge_packets(packets)
    xmp.remove_properties(rdf, is_auxiliary_media_property)
    write_provenance(rdf, provenance)
    return rdf


def is_auxiliary_media_property(name: str) -> bool:
    """Return whether the qualified `name` declares or embeds a gain map, depth map, video or thumbnail."""
    return name.startswith(_AUXILIARY_MEDIA_PREFIXES)


def _join_extension(segments: Iterable[Segment]) -> bytes:
    # The header fields are big-endian, so sorting the raw parts orders them by offset.
    return b"".join(part[_PART_HEADER.size :] for part in sorted(EXTENDED_XMP.extract_payloads(segments)))


def _measure_properties(description: xmp.Element) -> dict[str, int]:
    sizes = {name: len(text) for name, text in description.items() if not name.startswith(xmp.qualify_name("rdf:"))}
    return sizes | {str(element.tag): len(etree.tostring(element)) for element in description.findall("*")}


def _move_largest_property(main_rdf: xmp.Element, extension: xmp.Element) -> bool:
    """Move the largest non-provenance property to `extension`. Return False if there is none."""
    candidates = [
        (size, name, description)
        for description in xmp.get_descriptions(main_rdf)[:-1]
        for name, size in _measure_properties(description).items()
    ]
    if not candidates:
        return False
    _, largest_name, description = max(candidates, key=lambda candidate: candidate[0])
    fragment = xmp.create_empty_packet()
    fragment.append(deepcopy(description))
    xmp.remove_properties(fragment, lambda name: name != largest_name and not name.startswith(xmp.qualify_name("rdf:")))
    extension.extend(fragment)
    xmp.remove_properties(main_rdf, lambda name: name == largest_name)
    return True

"""The items of a HEIF or AVIF file: images, tiles and metadata (ISO/IEC 23008-12)."""

import struct
from collections import defaultdict
from dataclasses import dataclass, field

from albumd.errors import UnreadablePhotoError
from albumd.imaging.raster import Size
from albumd.imaging.readers.base import TruncatedFileError
from albumd.imaging.readers.isobmff import BoxReader, IsoBox, read_boxes

ALPHA_URNS = (b"urn:mpeg:hevc:2015:auxid:1", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")

# The EXIF orientation that results from applying each transform to orientations 1 to 8.
_AFTER_LEFT_ROTATION, _AFTER_VERTICAL_FLIP, _AFTER_HORIZONTAL_FLIP = (
    (8, 5, 6, 7, 4, 1, 2, 3),
    (4, 3, 2, 1, 8, 7, 6, 5),
    (2, 1, 4, 3, 6, 5, 8, 7),
)
_FILE_OFFSET_METHOD, _IDAT_OFFSET_METHOD = 0, 1
_MAX_DERIVATION_DEPTH = 4
# The capacity of HEVC's decoded picture buffer.
_MAX_PREDICTION_ITEMS = 16
# HEVC and AV1 data ends with a stop bit, so this many trailing zeros indicate allocated but unwritten space.
_ZERO_PADDING = bytes(256)


@dataclass(eq=False)
class HeifItem:
    """An item with its data extents, properties and references."""

    item_type: bytes = b""
    content_type: bytes = b""
    extents: list[memoryview] = field(default_factory=list)
    properties: list[IsoBox] = field(default_factory=list)
    derived_from: list[HeifItem] = field(default_factory=list)
    """The source items, such as a grid's tiles in row-major order."""
    referenced_by: list[HeifItem] = field(default_factory=list)
    """The items that reference this one: metadata, thumbnails, alpha, gain maps and depth maps."""
    predicted_from: list[HeifItem] = field(default_factory=list)
    """The reference images of an inter-coded item, in decoding order."""
    thumbnail_of: HeifItem | None = None

    @property
    def data(self) -> bytes:
        """The concatenated extents."""
        return b"".join(self.extents)

    def get_property(self, box_type: bytes) -> memoryview | None:
        """Return the payload of the first property of `box_type`, or None."""
        return next((box.payload for box in self.properties if box.box_type == box_type), None)

    @property
    def size(self) -> Size:
        """The stored (width, height) in pixels."""
        width, height = struct.unpack_from(">II", self.get_property(b"ispe") or bytes(12), 4)
        return width, height

    @property
    def xmp(self) -> bytes:
        """The XMP packet that references this item, or empty bytes."""
        return next((item.data for item in self.referenced_by if item.content_type == b"application/rdf+xml"), b"")

    def get_colour_info(self, colour_type: bytes) -> bytes:
        """Return the ICC profile (`prof`) or CICP codes (`nclx`). Some cameras set them only on the tiles."""
        boxes = (box for item in (self, *self.derived_from[:1]) for box in item.properties)
        payloads = (box.payload for box in boxes if box.box_type == b"colr")
        return next((bytes(payload[4:]) for payload in payloads if payload[:4] == colour_type), b"")

    def find_auxiliary_item(self, *urns: bytes) -> HeifItem | None:
        """Return the auxiliary image whose type is one of `urns`, or None."""
        return next(
            (item for item in self.referenced_by if _read_c_string((item.get_property(b"auxC") or b"")[4:]) in urns),
            None,
        )


def compute_orientation(properties: list[IsoBox]) -> int:
    """Combine the rotations and mirrorings in `properties` into one EXIF orientation."""
    orientation = 1
    for box_type, payload in properties:
        if box_type == b"irot":
            for _ in range(payload[0] & 3):
                orientation = _AFTER_LEFT_ROTATION[orientation - 1]
        elif box_type == b"imir":
            orientation = (_AFTER_HORIZONTAL_FLIP if payload[0] & 1 else _AFTER_VERTICAL_FLIP)[orientation - 1]
    return orientation


def read_primary_item(data: bytes) -> HeifItem | None:
    """Return the primary item of `data`, or None. Raise TruncatedFileError, or ValueError for a corrupt header."""
    meta = dict(reversed(list(read_boxes(data)))).get(b"meta")
    boxes = dict(read_boxes(meta[4:])) if meta else {}
    if b"pitm" not in boxes:
        return None
    if not {b"iinf", b"iloc", b"iprp"} <= boxes.keys():
        raise ValueError("a part of its header is missing")
    items = defaultdict[int, HeifItem](HeifItem)
    _read_item_types(BoxReader(boxes[b"iinf"]), items)
    buffers = {_FILE_OFFSET_METHOD: memoryview(data), _IDAT_OFFSET_METHOD: boxes.get(b"idat")}
    _read_item_locations(BoxReader(boxes[b"iloc"]), items, buffers)
    _read_properties(boxes[b"iprp"], items)
    if b"iref" in boxes:
        _read_references(BoxReader(boxes[b"iref"]), items)
    primary_item = items[int.from_bytes(boxes[b"pitm"][4:])]
    primary_item = primary_item.thumbnail_of or primary_item  # as in libheif, a thumbnail is never the main image
    for _ in range(_MAX_DERIVATION_DEPTH):
        if primary_item.item_type == b"iden" and len(primary_item.derived_from) == 1:
            _resolve_identity_item(primary_item, primary_item.derived_from[0])
    return primary_item


def list_decoding_order(item: HeifItem) -> list[HeifItem]:
    """Return the direct and indirect reference images of `item`, then `item`."""
    visited_items, ordered_items = set[HeifItem](), []

    def visit_item(current_item: HeifItem) -> None:
        visited_items.add(current_item)
        if len(visited_items) > _MAX_PREDICTION_ITEMS:
            raise UnreadablePhotoError(f"not supported: a HEIF prediction chain of over {_MAX_PREDICTION_ITEMS} images")
        for reference_item in current_item.predicted_from:
            if reference_item not in visited_items:
                visit_item(reference_item)
        ordered_items.append(current_item)

    visit_item(item)
    return ordered_items


def check_data_completeness(image_item: HeifItem) -> None:
    """Raise TruncatedFileError if `image_item` or one of its tiles ends in zero padding, which decoders accept."""
    for item in (image_item, *image_item.derived_from):
        if item.extents and item.extents[-1][-len(_ZERO_PADDING) :] == _ZERO_PADDING:
            raise TruncatedFileError


def _resolve_identity_item(item: HeifItem, source: HeifItem) -> None:
    """Merge `source` into the `iden` item that editors use to crop or rotate it without re-encoding."""
    item.item_type, item.extents, item.derived_from = source.item_type, source.extents, source.derived_from
    item.predicted_from = source.predicted_from
    item.properties = source.properties + item.properties
    item.referenced_by = item.referenced_by + source.referenced_by


def _read_item_types(box: BoxReader, items: dict[int, HeifItem]) -> None:
    box.read_bytes(4 if box.read_version_and_flags()[0] else 2)
    for _, payload in read_boxes(box.remaining):
        entry = BoxReader(payload)
        item = items[entry.read_uint(4 if entry.read_version_and_flags()[0] >= 3 else 2)]
        item.item_type = bytes(entry.read_bytes(6)[2:])
        item.content_type = _read_c_string(bytes(entry.remaining).partition(b"\0")[2])


def _read_item_locations(box: BoxReader, items: dict[int, HeifItem], buffers: dict[int, memoryview | None]) -> None:
    version, _ = box.read_version_and_flags()
    offset_size, length_size, base_size, index_size = (*divmod(box.read_uint(1), 16), *divmod(box.read_uint(1), 16))
    id_size = 4 if version >= 2 else 2
    for _ in range(box.read_uint(id_size)):
        item = items[box.read_uint(id_size)]
        buffer = buffers.get(box.read_uint(2) & 15 if version else _FILE_OFFSET_METHOD) or memoryview(b"")
        box.read_bytes(2)
        base, extent_count = box.read_uint(base_size), box.read_uint(2)
        for _ in range(extent_count if offset_size or length_size else min(extent_count, 1)):
            box.read_bytes(index_size if version else 0)
            start, length = base + box.read_uint(offset_size), box.read_uint(length_size)
            # Truncated metadata does not make the image unreadable.
            if start + length > len(buffer) and item.item_type not in (b"Exif", b"mime"):
                raise TruncatedFileError
            item.extents.append(buffer[start : start + length] if length else buffer[start:])


def _read_properties(payload: memoryview, items: dict[int, HeifItem]) -> None:
    boxes = list(read_boxes(payload))
    properties = list(read_boxes(dict(boxes).get(b"ipco", b"")))
    for box in (BoxReader(payload) for box_type, payload in boxes if box_type == b"ipma"):
        version, flags = box.read_version_and_flags()
        size, mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)
        for _ in range(box.read_uint(4)):
            item = items[box.read_uint(4 if version else 2)]
            indices = [box.read_uint(size) & mask for _ in range(box.read_uint(1))]
            item.properties += [properties[index - 1] for index in indices if 0 < index <= len(properties)]


def _read_references(box: BoxReader, items: dict[int, HeifItem]) -> None:
    id_size = 4 if box.read_version_and_flags()[0] else 2
    for box_type, payload in read_boxes(box.remaining):
        entry = BoxReader(payload)
        item = items[entry.read_uint(id_size)]
        for target in [items[entry.read_uint(id_size)] for _ in range(entry.read_uint(2))]:
            if box_type == b"dimg":
                item.derived_from.append(target)
            elif box_type == b"pred":
                item.predicted_from.append(target)
            elif box_type == b"thmb":
                item.thumbnail_of = target
            if box_type != b"dimg" or item.item_type == b"tmap":  # a tone map is derived from its base image
                target.referenced_by.append(item)


def _read_c_string(data: bytes | memoryview) -> bytes:
    return bytes(data).partition(b"\0")[0]

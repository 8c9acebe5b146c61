"""Assembly of HEIF and AVIF files from coded images, for structures that no encoder library writes."""

import struct
from typing import NamedTuple

from albumd.imaging.readers.heif_items import read_primary_item


class ItemSpec(NamedTuple):
    item_type: bytes
    data: bytes
    properties: tuple[bytes, ...] = ()
    content_type: bytes = b""


def build_box(box_type, payload):
    return struct.pack(">I4s", 8 + len(payload), box_type) + payload


def extract_item(data, *extra_properties):
    """Return the primary item of the file `data`, with `extra_properties` before its rotation and mirroring."""
    item = read_primary_item(data)
    boxes = [build_box(box_type, bytes(payload)) for box_type, payload in item.properties]
    transforms = [box for box in boxes if box[4:8] in (b"irot", b"imir")]
    descriptions = [box for box in boxes if box not in transforms]
    return ItemSpec(item.item_type, item.data, (*descriptions, *extra_properties, *transforms))


def build_heif_file(items, references=(), brand=b"heic"):
    """Return a file with `items`, whose ids start at 1, the primary item. A reference is (type, from_id, to_id)."""
    infos, locations, associations, properties, offset = b"", b"", b"", [], 0
    for item_id, item in enumerate(items, 1):
        infos += build_box(b"infe", struct.pack(">B3xH2x4sx", 2, item_id, item.item_type) + item.content_type + b"\0")
        locations += struct.pack(">HH2xHII", item_id, 1, 1, offset, len(item.data))
        offset += len(item.data)
        associations += struct.pack(">HB", item_id, len(item.properties))
        for box in item.properties:
            properties.append(box)
            is_essential = box[4:8] in (b"hvcC", b"av1C", b"clap", b"irot", b"imir")
            associations += bytes([len(properties) | 0x80 * is_essential])
    reference_boxes = (
        build_box(box_type, struct.pack(">3H", from_id, 1, to_id)) for box_type, from_id, to_id in references
    )
    association_box = build_box(b"ipma", struct.pack(">4xI", len(items)) + associations)
    meta_boxes = [
        build_box(b"hdlr", bytes(8) + b"pict" + bytes(13)),
        build_box(b"pitm", struct.pack(">4xH", 1)),
        build_box(b"iinf", struct.pack(">4xH", len(items)) + infos),
        build_box(b"iloc", struct.pack(">B3xBxH", 1, 0x44, len(items)) + locations),
        build_box(b"iref", bytes(4) + b"".join(reference_boxes)),
        build_box(b"iprp", build_box(b"ipco", b"".join(properties)) + association_box),
        build_box(b"idat", b"".join(item.data for item in items)),
    ]
    return build_box(b"ftyp", brand + b"\0\0\0\0mif1miaf" + brand) + build_box(b"meta", bytes(4) + b"".join(meta_boxes))


def build_clap_box(width, height, x_offset, y_offset):
    return build_box(b"clap", struct.pack(">IIIIiIiI", width, 1, height, 1, x_offset, 1, y_offset, 1))

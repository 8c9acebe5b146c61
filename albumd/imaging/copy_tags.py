"""Construction of a copy's tags from the original's tags, its sidecars and newly derived identifiers."""

import hashlib
import uuid
from dataclasses import replace

from lxml import etree
from PIL.ExifTags import Base

from albumd.imaging.metadata import xmp
from albumd.imaging.metadata.extraction import extract_metadata
from albumd.imaging.metadata.motion_tags import read_live_identifier
from albumd.imaging.metadata.provenance import Provenance
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.metadata.tiff_ifd import IfdEntry, get_tag_bytes
from albumd.imaging.sidecars.keywords import try_remove_labels
from albumd.imaging.sidecars.reader import Sidecars

# A shorter identifier could also match unrelated bytes in the maker note.
_MIN_IDENTIFIER_BYTES = 8
_ID_PROPERTIES = ("InstanceID", "DocumentID", "OriginalDocumentID")


def build_copy_tags(tags: Tags, sidecars: Sidecars, provenance: Provenance) -> Tags:
    """Return `tags` merged with `sidecars`, with identifiers derived from `provenance`.

    EXIF values are overwritten at their existing lengths, because moving data invalidates maker note offsets.
    """
    # Other programs save sidecar keywords into the photo, and labels such as "Red eyes" do not apply to the copy.
    rdf, changes = xmp.parse_embedded_packet(try_remove_labels(tags.xmp.strip(b"\0"))), {}
    sidecars.merge_into_xmp(rdf)
    if date := sidecars.resolve_taken_at(extract_metadata(tags).taken_at):
        for name in ("exif:DateTimeOriginal", "photoshop:DateCreated"):
            xmp.set_property(rdf, name, date)
        changes[Base.DateTimeOriginal] = date[:19].replace("-", ":").replace("T", " ").encode()
        changes[Base.SubsecTimeOriginal] = date[20:].split("+")[0].split("-")[0].encode() * (date[19:20] == ".")
        if date[-6] in "+-":
            changes[Base.OffsetTimeOriginal] = date[-6:].encode()
    _derive_ids(rdf, provenance)
    packet = xmp.serialise_packet(rdf)

    # Immich and Apple Photos pair a still with the video that has the same identifier, and the video is uncorrected.
    if len(identifier := (read_live_identifier(tags) or "").encode()) >= _MIN_IDENTIFIER_BYTES:
        copy_identifier = _derive_uuid(ascii((identifier, provenance.original_picture_hash))).upper().encode()
        copy_identifier = copy_identifier.ljust(len(identifier), b"0")[: len(identifier)]
        changes[Base.MakerNote] = get_tag_bytes(tags.exif.exif_ifd, Base.MakerNote).replace(identifier, copy_identifier)
        packet = packet.replace(identifier, copy_identifier)
    return _patch_exif_entries(replace(tags, xmp=packet), changes)


def _derive_ids(rdf: xmp.Element, provenance: Provenance) -> None:
    """Assign new XMP Media Management IDs in `rdf`, and record the source document's IDs in `xmpMM:DerivedFrom`."""
    descriptions = xmp.get_descriptions(rdf)
    instance_id, document_id, original_id = (xmp.get_value(descriptions, f"xmpMM:{name}") for name in _ID_PROPERTIES)
    xmp.remove_properties(rdf, xmp.qualify_name("digiKam:ImageUniqueID").__eq__)
    if not (instance_id or document_id):
        return
    copy_id = _derive_uuid(ascii((document_id or instance_id, provenance.original_picture_hash)))
    xmp.set_property(rdf, "xmpMM:DocumentID", f"xmp.did:{copy_id}")
    seed = f"({copy_id!a}, {instance_id!a}, {_serialise_corrections(provenance)})"
    xmp.set_property(rdf, "xmpMM:InstanceID", f"xmp.iid:{_derive_uuid(seed)}")
    if original_id := original_id or document_id:
        xmp.set_property(rdf, "xmpMM:OriginalDocumentID", original_id)
    derived_from = xmp.set_property(rdf, "xmpMM:DerivedFrom", "")
    derived_from.set(xmp.qualify_name("rdf:parseType"), "Resource")
    for field, text in (("instanceID", instance_id), ("documentID", document_id), ("originalDocumentID", original_id)):
        if text:
            namespaces = {"stRef": xmp.NAMESPACES["stRef"]}
            etree.SubElement(derived_from, xmp.qualify_name(f"stRef:{field}"), nsmap=namespaces).text = text


def _serialise_corrections(provenance: Provenance) -> str:
    """Serialise `provenance.corrections` for hashing. The text determines stored InstanceIDs and must not change."""
    items = [
        f"CorrectionTag(kind={tag.kind!a}, method={tag.method!a}, box={tag.box!a}, donor_name={tag.donor_name!a})"
        for tag in provenance.corrections
    ]
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _derive_uuid(seed: str) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(seed.encode()).digest()[:16], version=4))


def _patch_exif_entries(tags: Tags, changes: dict[Base, bytes]) -> Tags:
    block, ifd0, exif_ifd = bytearray(tags.exif_block), dict(tags.exif.ifd0), dict(tags.exif.exif_ifd)
    for ifd in (ifd0, exif_ifd):
        for tag in changes.keys() & ifd.keys():
            field_type, old_value, offset = ifd[tag]
            new_value = changes[tag].ljust(len(old_value), b"\0")[: len(old_value)]
            ifd[tag] = IfdEntry(field_type, new_value, offset)
            if block:
                block[offset : offset + len(old_value)] = new_value
    return replace(tags, exif_block=bytes(block), exif=replace(tags.exif, ifd0=ifd0, exif_ifd=exif_ifd))

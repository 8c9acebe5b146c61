"""Provenance in a copy's XMP: the albumd marker, the original and the corrections applied to each face."""

import os
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote_to_bytes

from lxml import etree

from albumd.imaging.metadata import xmp

_SOURCE_TYPE_PROPERTY = "Iptc4xmpExt:DigitalSourceType"
_SOURCE_TYPE_BASE_URI = "http://cv.iptc.org/newscodes/digitalsourcetype/"
# The IPTC digital source type of each method, from the smallest modification to the largest.
_TERM_BY_METHOD = {
    "pupil": "algorithmicallyEnhanced",
    "motion": "compositeCapture",
    "donor": "compositeCapture",
    "pca": "compositeSynthetic",
}
# The highest-ranked term is written, so an original's declaration of generated content is preserved.
_RANKED_TERMS = [*_TERM_BY_METHOD.values(), "compositeWithTrainedAlgorithmicMedia", "trainedAlgorithmicMedia"]
# File name characters that XML cannot represent, and the escape character.
_ESCAPE_PATTERN = re.compile("[%\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class CorrectionTag:
    """The XMP record of one correction."""

    kind: str
    """One of `red_eye`, `closed_eyes` and `face`."""
    method: str
    """One of `pupil`, `motion`, `donor` and `pca`."""
    box: tuple[float, float, float, float]
    """The (x, y, width, height) of the face or pupil, in pixels of the upright image."""
    donor_name: str | None = None


@dataclass(frozen=True)
class Provenance:
    """The source of a copy and the corrections applied to it."""

    original_name: str
    """The original's base name, as returned by `os.fsdecode`."""
    original_picture_hash: str
    """The index's hash of the original's pixels, as text."""
    corrections: tuple[CorrectionTag, ...] = ()
    original_file_hash: str = ""
    """The hash of the original's bytes, which identifies it even if a later decoder rounds pixels differently."""
    checksum: str = "0" * 32
    """A placeholder for the hash of the finished file. It is written uncompressed so that it can be patched."""
    sidecar_hash: str = ""
    """The hash of the metadata from the original's sidecars, or empty if there was none."""


def write_provenance(rdf: xmp.Element, provenance: Provenance) -> None:
    """Write `provenance` to `rdf`, replacing any existing provenance."""
    previous_term = (xmp.get_value(xmp.get_descriptions(rdf), _SOURCE_TYPE_PROPERTY) or "").rpartition("/")[2]
    terms = {previous_term, *(_TERM_BY_METHOD[correction.method] for correction in provenance.corrections)}
    term = max(terms.intersection(_RANKED_TERMS), key=_RANKED_TERMS.index, default=_RANKED_TERMS[0])
    xmp.remove_properties(
        rdf,
        lambda name: name.startswith(xmp.qualify_name("albumd:")) or name == xmp.qualify_name(_SOURCE_TYPE_PROPERTY),
    )

    description = xmp.add_description(rdf, "albumd", "Iptc4xmpExt")
    description.set(xmp.qualify_name(_SOURCE_TYPE_PROPERTY), _SOURCE_TYPE_BASE_URI + term)
    description.set(xmp.qualify_name("albumd:Original"), _escape_name(provenance.original_name))
    description.set(xmp.qualify_name("albumd:OriginalPicture"), provenance.original_picture_hash)
    description.set(xmp.qualify_name("albumd:OriginalFile"), provenance.original_file_hash)
    description.set(xmp.qualify_name("albumd:Seal"), provenance.checksum)
    if provenance.sidecar_hash:
        description.set(xmp.qualify_name("albumd:Sidecars"), provenance.sidecar_hash)
    corrections = etree.SubElement(description, xmp.qualify_name("albumd:Corrections"))
    sequence = etree.SubElement(corrections, xmp.qualify_name("rdf:Seq"))
    for correction in provenance.corrections:
        item = etree.SubElement(sequence, xmp.qualify_name("rdf:li"))
        item.set(xmp.qualify_name("albumd:Kind"), correction.kind)
        item.set(xmp.qualify_name("albumd:Method"), correction.method)
        item.set(xmp.qualify_name("albumd:Box"), " ".join(f"{round(value, 1):g}" for value in correction.box))
        if correction.donor_name is not None:
            item.set(xmp.qualify_name("albumd:Donor"), _escape_name(correction.donor_name))


def read_provenance(packet: bytes) -> Provenance | None:
    """Return the provenance in `packet`, even if another program has reserialised it, or None if absent."""
    if xmp.NAMESPACES["albumd"].encode() not in packet:
        return None
    rdf = xmp.parse_embedded_packet(packet)
    containers = xmp.get_descriptions(rdf)
    fields = "Original", "OriginalPicture", "OriginalFile", "Seal"
    name, image_hash, file_hash, checksum = (xmp.get_value(containers, f"albumd:{field}") for field in fields)
    if name is None or image_hash is None:
        return None
    items = rdf.iterfind("rdf:Description/albumd:Corrections/*/rdf:li", xmp.NAMESPACES)
    corrections = tuple(filter(None, map(_read_correction, items)))
    sidecar_hash = xmp.get_value(containers, "albumd:Sidecars") or ""
    return Provenance(_unescape_name(name), image_hash, corrections, file_hash or "", checksum or "", sidecar_hash)


def _read_correction(item: xmp.Element) -> CorrectionTag | None:
    containers = xmp.get_field_containers(item)
    kind, method, box, donor = (
        xmp.get_value(containers, f"albumd:{key}") for key in ("Kind", "Method", "Box", "Donor")
    )
    try:
        x, y, w, h = map(float, (box or "").split())
    except ValueError:
        return None
    if kind is None or method not in _TERM_BY_METHOD:
        return None
    return CorrectionTag(kind, method, (x, y, w, h), None if donor is None else _unescape_name(donor))


def _escape_name(name: str) -> str:
    return _ESCAPE_PATTERN.sub(lambda match: quote(os.fsencode(match[0])), name)


def _unescape_name(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))

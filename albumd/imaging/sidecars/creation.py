"""Creation of sidecars. They repeat the photo's tags, because darktable and digiKam read a sidecar instead of those."""

import re

import xxhash
from lxml import etree

from albumd.imaging.metadata import xmp
from albumd.imaging.sidecars.keywords import remove_labels

# The header holds a hash of the remaining content. A file that matches it once its labels are removed has no user data.
_HEADER_PATTERN = re.compile(rb'x:xmptk="albumd(?: ([0-9a-f]{16}))?">')
_SIDECAR_TEMPLATE = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="{xmp.NAMESPACES["x"]}" x:xmptk="albumd%b">
 <rdf:RDF xmlns:rdf="{xmp.NAMESPACES["rdf"]}">%b
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>
""".encode()
EMPTY_SIDECAR = _SIDECAR_TEMPLATE % (b"", b"")


def create_sidecar(photo_rdf: xmp.Element) -> bytes:
    """Return a new sidecar that contains the properties of `photo_rdf`."""
    lines = []
    for description in xmp.get_descriptions(xmp.parse_packet(xmp.serialise_packet(photo_rdf))):
        etree.indent(description, " ", level=2)
        lines.append(b"\n  " + etree.tostring(description, encoding="utf-8", with_tail=False))
    if not lines:
        return EMPTY_SIDECAR
    # Labels from an earlier export may have been saved into the photo.
    content = remove_labels(_SIDECAR_TEMPLATE % (b"", b"".join(lines)))
    header = _HEADER_PATTERN.search(content)
    assert header is not None
    return content[: header.end() - 2] + b" " + _hash_content(content[header.end() :]) + content[header.end() - 2 :]


def is_unmodified_sidecar(document: bytes) -> bool:
    """Return whether albumd created `document` and no other program has modified it."""
    if not _HEADER_PATTERN.search(document, 0, len(EMPTY_SIDECAR)):
        return False
    try:
        content = remove_labels(document)
    except ValueError:
        return False
    header = _HEADER_PATTERN.search(content)
    return content == EMPTY_SIDECAR or (header is not None and header[1] == _hash_content(content[header.end() :]))


def _hash_content(content: bytes) -> bytes:
    return xxhash.xxh64_hexdigest(content).encode()

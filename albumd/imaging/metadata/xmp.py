"""Safe parsing of XMP into an element tree, and access to its properties.

An `rdf` parameter is the packet's rdf:RDF element. A `name` parameter is a prefixed name such as `dc:subject`.
"""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Literal

from lxml import etree

Element = etree._Element
ArrayType = Literal["Bag", "Seq", "Alt"]

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "albumd": "urn:albumd:xmp:1.0/",
    "apdi": "http://ns.apple.com/pixeldatainfo/1.0/",
    "Container": "http://ns.google.com/photos/1.0/container/",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "darktable": "http://darktable.sf.net/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "HDRGainMap": "http://ns.apple.com/HDRGainMap/1.0/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "Item": "http://ns.google.com/photos/1.0/container/item/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "MicrosoftPhoto_1_": "http://ns.microsoft.com/photo/1.0",  # commonly written with or without the slash
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "mwg-kw": "http://www.metadataworkinggroup.com/schemas/keywords/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "stRef": "http://ns.adobe.com/xap/1.0/sType/ResourceRef#",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpDM": "http://ns.adobe.com/xmp/1.0/DynamicMedia/",
    "xmpMM": "http://ns.adobe.com/xap/1.0/mm/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
}
_EMPTY_PACKET = f'<x:xmpmeta xmlns:x="{NAMESPACES["x"]}"><rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}"/></x:xmpmeta>'
_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def qualify_name(name: str) -> str:
    """Convert the prefixed `name` to lxml's Clark notation, `{namespace}local`."""
    prefix, local_name = name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{local_name}"


def parse_packet(packet: bytes, *, recover: bool = False) -> Element:
    """Return the rdf:RDF element of `packet`. Raise ValueError if it is not XMP; `recover` skips malformed parts."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False, recover=recover)
    try:
        root = etree.fromstring(packet, parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"not well-formed XML (line {error.lineno})") from error
    if root is None or (rdf := next(root.iter(qualify_name("rdf:RDF")), None)) is None:
        raise ValueError("not XMP")
    if root.getroottree().docinfo.doctype:  # XMP has no DTD, and a DTD can declare entities
        raise ValueError("not XMP: it declares a document type")
    return rdf


def parse_embedded_packet(packet: bytes) -> Element:
    """Parse the recoverable part of a photo's XMP `packet`, which may be empty, padded or malformed."""
    if not packet.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        packet = packet.strip(b"\0 \r\n\t")
    try:
        rdf = parse_packet(packet)
    except ValueError:
        try:
            recovered_rdf = parse_packet(packet.decode(errors="replace").encode(), recover=True)
            rdf = parse_packet(serialise_packet(_remove_undeclared_prefixes(recovered_rdf)))
        except ValueError:
            return create_empty_packet()
    root = rdf.getroottree().getroot()
    if (root.prefix, root.tag) != ("x", qualify_name("x:xmpmeta")):  # early XMP has a different wrapper or none
        wrapper = etree.Element(qualify_name("x:xmpmeta"), nsmap={"x": NAMESPACES["x"]})
        rdf = deepcopy(rdf)
        wrapper.append(rdf)
    return rdf


def create_empty_packet() -> Element:
    """Return the rdf:RDF element of a new packet without properties."""
    return parse_packet(_EMPTY_PACKET.encode())


def serialise_packet(rdf: Element) -> bytes:
    """Serialise the packet of `rdf` as UTF-8, without the `xpacket` wrapper."""
    return etree.tostring(rdf.getroottree().getroot(), encoding="utf-8")


def serialise_with_wrapper(rdf: Element) -> bytes:
    """Serialise the packet of `rdf` as UTF-8, with the `xpacket` wrapper."""
    header = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'.encode()
    return header + serialise_packet(rdf) + b'<?xpacket end="w"?>'


def get_descriptions(rdf: Element) -> list[Element]:
    """Return the rdf:Description children of `rdf`."""
    return rdf.findall(qualify_name("rdf:Description"))


def get_about_uri(rdf: Element) -> str:
    """Return the first description's rdf:about value, which all descriptions in a packet must share."""
    return next((description.get(qualify_name("rdf:about"), "") for description in get_descriptions(rdf)), "")


def add_description(rdf: Element, *prefixes: str) -> Element:
    """Append and return an rdf:Description that declares the namespace `prefixes`."""
    nsmap = {prefix: NAMESPACES[prefix] for prefix in prefixes}
    attributes = {qualify_name("rdf:about"): get_about_uri(rdf)}
    return etree.SubElement(rdf, qualify_name("rdf:Description"), attributes, nsmap)


def get_value(containers: list[Element], name: str) -> str | None:
    """Return the first simple property `name` in `containers`, in attribute or element form, or None."""
    values = (container.get(qualify_name(name), container.findtext(qualify_name(name))) for container in containers)
    return next((text for text in values if text is not None), None)


def find_property(containers: list[Element], name: str) -> Element | None:
    """Return the first property element `name` in `containers`, or None."""
    return next((element for container in containers for element in container.iterfind(qualify_name(name))), None)


def get_field_containers(structure: Element) -> list[Element]:
    """Return the elements that may contain the fields of `structure`: itself and its nested descriptions."""
    return [structure, *get_descriptions(structure)]


def get_struct(containers: list[Element], name: str) -> list[Element]:
    """Return the field containers of the structure property `name`, or an empty list if it is absent."""
    return [] if (element := find_property(containers, name)) is None else get_field_containers(element)


def get_array_items(containers: list[Element], name: str) -> list[Element]:
    """Return the rdf:li elements of the array property `name`, for any array type."""
    return [] if (array := find_property(containers, name)) is None else array.findall(f"*/{qualify_name('rdf:li')}")


def get_array_texts(containers: list[Element], name: str) -> list[str]:
    """Return the stripped, non-empty item texts of the array property `name`."""
    return [text for item in get_array_items(containers, name) if (text := (item.text or "").strip())]


def get_property_names(rdf: Element) -> set[str]:
    """Return the names of the top-level properties in Clark notation."""
    names = {str(key) for parent in get_descriptions(rdf) for key in parent.attrib}
    names |= {str(child.tag) for parent in get_descriptions(rdf) for child in parent.findall("*")}
    return {name for name in names if not name.startswith(qualify_name("rdf:"))}


def set_property(rdf: Element, name: str, content: str | Sequence[str], array_type: ArrayType = "Bag") -> Element:
    """Replace the property `name` with `content`, a string or an array of `array_type`, and return its element."""
    remove_properties(rdf, qualify_name(name).__eq__)
    element = etree.SubElement(add_description(rdf, name.partition(":")[0]), qualify_name(name))
    if isinstance(content, str):
        element.text = _INVALID_XML_PATTERN.sub("", content)
        return element
    array = etree.SubElement(element, qualify_name(f"rdf:{array_type}"))
    for text in content:
        language = {"{http://www.w3.org/XML/1998/namespace}lang": "x-default"} if array_type == "Alt" else {}
        etree.SubElement(array, qualify_name("rdf:li"), language).text = _INVALID_XML_PATTERN.sub("", text)
    return element


def copy_properties(rdf: Element, source: Element, predicate: Callable[[str], bool]) -> None:
    """Copy the top-level properties of `source` that satisfy `predicate` into `rdf`, replacing existing values."""
    source = parse_packet(serialise_packet(source))
    remove_properties(source, lambda name: not predicate(name))
    remove_properties(rdf, get_property_names(source).__contains__)
    about_uri = get_about_uri(rdf)
    for description in get_descriptions(source):
        description.set(qualify_name("rdf:about"), about_uri)
        rdf.append(description)


def remove_properties(rdf: Element, predicate: Callable[[str], bool]) -> None:
    """Remove the top-level properties whose names, in Clark notation, satisfy `predicate`."""
    for description in get_descriptions(rdf):
        for attribute in filter(predicate, description.keys()):
            if attribute != qualify_name("rdf:about"):
                del description.attrib[attribute]
        for element in description.findall("*"):
            if predicate(str(element.tag)):
                description.remove(element)
        if description.find("*") is None and set(description.keys()) <= {qualify_name("rdf:about")}:
            rdf.remove(description)
    etree.cleanup_namespaces(rdf)  # some programs treat a namespace declaration as the property's presence


def _remove_undeclared_prefixes(rdf: Element) -> Element:
    """Remove names with undeclared prefixes, which recovery keeps and which would make the packet malformed again."""
    for element in rdf.findall(".//*"):
        if ":" in str(element.tag).rpartition("}")[2] and (parent := element.getparent()) is not None:
            parent.remove(element)
        elif any(":" in key.rpartition("}")[2] for key in element.attrib):
            valid_attributes = {key: text for key, text in element.items() if ":" not in key.rpartition("}")[2]}
            element.attrib.clear()
            element.attrib.update(valid_attributes)
    return rdf

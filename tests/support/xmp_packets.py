"""Builders of XMP packets in the forms that other programs write."""

from xml.sax.saxutils import escape

from albumd.imaging.metadata.xmp import NAMESPACES


def build_packet(*properties):
    declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items() if prefix != "albumd")
    description = f"<rdf:Description rdf:about=''>{''.join(properties)}</rdf:Description>"
    return f"<x:xmpmeta {declarations}><rdf:RDF>{description}</rdf:RDF></x:xmpmeta>".encode()


def build_simple_property(name, value):
    return f"<{name}>{escape(str(value))}</{name}>"


def build_array_property(name, *items, kind="Bag"):
    language = " xml:lang='x-default'" * (kind == "Alt")
    elements = "".join(f"<rdf:li{language}>{escape(item)}</rdf:li>" for item in items)
    return f"<{name}><rdf:{kind}>{elements}</rdf:{kind}></{name}>"


def build_date_property(date):
    return build_simple_property("exif:DateTimeOriginal", date)


def build_mwg_regions(boxes):
    """Build MWG face regions. `boxes` maps each name to (x, y, width, height) as fractions of the image size."""
    regions = "".join(
        f"<rdf:li><rdf:Description mwg-rs:Type='Face'>{build_simple_property('mwg-rs:Name', name)}"
        f"<mwg-rs:Area stArea:x='{x + w / 2}' stArea:y='{y + h / 2}' stArea:w='{w}' stArea:h='{h}'/>"
        "</rdf:Description></rdf:li>"
        for name, (x, y, w, h) in boxes.items()
    )
    region_list = f"<mwg-rs:RegionList><rdf:Bag>{regions}</rdf:Bag></mwg-rs:RegionList>"
    return f"<mwg-rs:Regions rdf:parseType='Resource'>{region_list}</mwg-rs:Regions>"


def build_microsoft_regions(boxes):
    regions = "".join(
        f"<rdf:li MPReg:Rectangle='{', '.join(map(str, box))}' MPReg:PersonDisplayName='{name}'/>"
        for name, box in boxes.items()
    )
    region_list = f"<MPRI:Regions><rdf:Bag>{regions}</rdf:Bag></MPRI:Regions>"
    return f"<MP:RegionInfo><rdf:Description>{region_list}</rdf:Description></MP:RegionInfo>"

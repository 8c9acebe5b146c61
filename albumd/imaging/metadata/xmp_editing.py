"""Editing of individual XMP properties that preserves all other bytes of the document.

Each function raises ValueError with the reason if `document` cannot be edited safely. A `name` parameter is a prefixed
name such as `dc:subject`.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from xml.sax.saxutils import escape, quoteattr

from albumd.imaging.metadata.xml_spans import (
    ElementSpan,
    append_child,
    find_attribute,
    get_prefixed_name,
    parse_spans,
    remove_element,
)
from albumd.imaging.metadata.xmp import NAMESPACES, ArrayType, qualify_name

_RDF_ABOUT = qualify_name("rdf:about")


def get_value(document: bytes, name: str) -> str | None:
    """Return the text of the property `name`, or None if it is absent."""
    for description in _find_descriptions(document):
        if qualify_name(name) in description.attributes:
            return description.attributes[qualify_name(name)]
    return next((span.text for span in _find_elements(document, name)), None)


def get_array_texts(document: bytes, name: str) -> list[str] | None:
    """Return the item texts of the array `name`, or None if it is absent."""
    arrays = _find_arrays(document, name)
    return [item.text.strip() for array in arrays for item in array.children] if arrays else None


def set_value(document: bytes, name: str, text: str) -> bytes:
    """Return `document` with the simple property `name` set to `text`."""
    for description in _find_descriptions(document):
        if qualify_name(name) in description.attributes:
            start, end = find_attribute(document, description, qualify_name(name)).span(2)
            return document[: start + 1] + escape(text, {'"': "&quot;", "'": "&apos;"}).encode() + document[end - 1 :]
    for span in _find_elements(document, name):
        if span.end == span.content_start:
            return set_value(remove_property(document, name), name, text)
        return document[: span.content_start] + escape(text).encode() + document[span.content_end :]
    return _add_property(document, name, [f"<{name}>{escape(text)}</{name}>"])


def append_items(document: bytes, name: str, texts: Sequence[str], array_type: ArrayType) -> bytes:
    """Return `document` with `texts` appended to the array `name`, which is created as `array_type` if absent."""
    if arrays := _find_arrays(document, name):
        prefix, colon, _ = get_prefixed_name(document, arrays[0]).rpartition(":")
        tag = f"{prefix}{colon}li"
        return append_child(document, arrays[0], [f"<{tag}>{escape(text)}</{tag}>" for text in texts])
    if get_value(document, name) is not None:
        raise ValueError(f"its {name} is not a list")
    lines = [f" <rdf:{array_type}>", *(f"  <rdf:li>{escape(text)}</rdf:li>" for text in texts), f" </rdf:{array_type}>"]
    return _add_property(document, name, [f"<{name}>", *lines, f"</{name}>"])


def remove_items(document: bytes, name: str, texts: Collection[str]) -> bytes:
    """Return `document` without the items of the array `name` that are in `texts`."""
    for array in reversed(_find_arrays(document, name)):
        for item in reversed(array.children):
            if item.text.strip() in texts:
                document = remove_element(document, item)
    return document


def remove_property(document: bytes, name: str) -> bytes:
    """Return `document` without the property `name`, and without its description if that becomes empty."""
    for description in _find_descriptions(document):
        if qualify_name(name) in description.attributes:
            start, end = find_attribute(document, description, qualify_name(name)).span()
            return document[:start] + document[end:]
        for span in description.find_children(qualify_name(name)):
            is_only_property = len(description.children) == 1 and description.attributes.keys() <= {_RDF_ABOUT}
            return remove_element(document, description if is_only_property else span)
    return document


def _add_property(document: bytes, name: str, lines: list[str]) -> bytes:
    """Add the property in a new description, so that it does not depend on the document's prefixes."""
    rdf = _parse_rdf(document)
    about_uri = next((description.attributes.get(_RDF_ABOUT, "") for description in _find_descriptions(document)), "")
    prefixes = [name.partition(":")[0], *["rdf"] * (get_prefixed_name(document, rdf) != "rdf:RDF")]
    declarations = "".join(f' xmlns:{prefix}="{NAMESPACES[prefix]}"' for prefix in prefixes)
    opening_tag = f"<rdf:Description rdf:about={quoteattr(about_uri)}{declarations}>"
    return append_child(document, rdf, [opening_tag, *(f" {line}" for line in lines), "</rdf:Description>"])


@lru_cache(maxsize=2)  # most editing steps only read the document
def _parse_rdf(document: bytes) -> ElementSpan:
    spans = parse_spans(document).iter_descendants()
    rdf = next((span for span in spans if span.name == qualify_name("rdf:RDF")), None)
    if rdf is None:
        raise ValueError("it is not XMP")
    return rdf


def _find_descriptions(document: bytes) -> list[ElementSpan]:
    return _parse_rdf(document).find_children(qualify_name("rdf:Description"))


def _find_elements(document: bytes, name: str) -> list[ElementSpan]:
    return [span for parent in _find_descriptions(document) for span in parent.find_children(qualify_name(name))]


def _find_arrays(document: bytes, name: str) -> list[ElementSpan]:
    array_names = qualify_name("rdf:Bag"), qualify_name("rdf:Seq")
    return [array for span in _find_elements(document, name) for array in span.find_children(*array_names)]

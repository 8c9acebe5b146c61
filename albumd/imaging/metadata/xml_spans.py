"""Byte spans of XML elements, for edits that preserve all other bytes of a document."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

_TAG_PATTERN = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_NAME_PATTERN = re.compile(rb"<([^\s/>]+)")
_ATTRIBUTE_PATTERN = re.compile(rb"""\s+([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")
_MAX_DEPTH = 100


@dataclass(eq=False)
class ElementSpan:
    """An element and its byte offsets. Names use Clark notation: `{namespace}local`."""

    name: str
    attributes: dict[str, str]
    parent: ElementSpan | None
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0
    text: str = ""
    children: list[ElementSpan] = field(default_factory=list)

    def iter_descendants(self) -> Iterator[ElementSpan]:
        """Yield this element and its descendants in document order."""
        yield self
        for child in self.children:
            yield from child.iter_descendants()

    def find_children(self, *names: str) -> list[ElementSpan]:
        """Return the direct children that have one of `names`."""
        return [child for child in self.children if child.name in names]


def parse_spans(document: bytes) -> ElementSpan:
    """Parse the UTF-8 `document` and return its root. Raise ValueError with the reason if it cannot be edited."""
    if b"\0" in document:
        raise ValueError("it is not UTF-8 text")
    parser = expat.ParserCreate(namespace_separator="}")
    stack = [ElementSpan("", {}, None, 0, 0)]

    def start_element(name: str, attributes: dict[str, str]) -> None:
        if len(stack) > _MAX_DEPTH:
            raise ValueError(f"its elements are nested more than {_MAX_DEPTH} levels deep")
        attributes = {_qualify_expat_name(key): value for key, value in attributes.items()}
        offset = parser.CurrentByteIndex
        span = ElementSpan(_qualify_expat_name(name), attributes, stack[-1], offset, _find_tag_end(document, offset))
        stack[-1].children.append(span)
        stack.append(span)

    def end_element(_name: str) -> None:
        span = stack.pop()
        if document.endswith(b"/>", 0, span.content_start):
            span.content_end = span.end = span.content_start
        else:
            span.content_end, span.end = parser.CurrentByteIndex, _find_tag_end(document, parser.CurrentByteIndex)

    def append_text(characters: str) -> None:
        stack[-1].text += characters

    def reject_doctype(*_: object) -> None:  # XMP has no DTD, and a DTD can declare entities
        raise ValueError("it declares a document type")

    parser.StartElementHandler, parser.EndElementHandler = start_element, end_element
    parser.CharacterDataHandler = append_text
    parser.StartDoctypeDeclHandler, parser.buffer_text = reject_doctype, True
    try:
        parser.Parse(document, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML ({error})") from None
    return stack[0].children[0]


def remove_element(document: bytes, span: ElementSpan) -> bytes:
    """Return `document` without `span` and its preceding whitespace. This inverts `append_child`."""
    return document[: span.start].rstrip() + document[span.end :]


def append_child(document: bytes, parent: ElementSpan, lines: list[str]) -> bytes:
    """Return `document` with `lines` as the last child of `parent`, indented like its siblings."""
    newline = b"\r\n" if b"\r\n" in document else b"\n"
    indent = _get_indent(document, parent.children[-1]) if parent.children else _get_indent(document, parent) + b" "
    child = b"".join(newline + indent + line.encode() for line in lines)
    if parent.end == parent.content_start:
        tail = newline + _get_indent(document, parent) + b"</" + get_prefixed_name(document, parent).encode() + b">"
        return document[: parent.end - 2] + b">" + child + tail + document[parent.end :]
    prefix = document[: parent.content_end].rstrip()
    return prefix + child + document[len(prefix) :]


def find_attribute(document: bytes, span: ElementSpan, name: str) -> re.Match[bytes]:
    """Match the attribute `name` of `span`, with its leading whitespace. Group 2 is the quoted value."""
    matches = _ATTRIBUTE_PATTERN.finditer(document, span.start, span.content_start)
    attributes = [match for match in matches if match[1].partition(b":")[0] != b"xmlns"]
    return attributes[list(span.attributes).index(name)]


def get_prefixed_name(document: bytes, span: ElementSpan) -> str:
    """Return the tag name of `span` with the prefix used in `document`."""
    match = _NAME_PATTERN.match(document, span.start)
    assert match is not None
    return match[1].decode()


def _get_indent(document: bytes, span: ElementSpan) -> bytes:
    line = document[document.rfind(b"\n", 0, span.start) + 1 : span.start]
    return line if line.isspace() else b""


def _find_tag_end(document: bytes, start: int) -> int:
    match = _TAG_PATTERN.match(document, start)
    assert match is not None
    return match.end()


def _qualify_expat_name(name: str) -> str:
    return "{" + name if "}" in name else name

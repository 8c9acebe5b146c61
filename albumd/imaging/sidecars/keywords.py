"""Reversible export of albumd's labels (keywords, pick or reject flags and rating) to an XMP sidecar.

All other content is preserved. Other programs reserialise sidecars but keep unknown properties, so the values that
albumd wrote, other than keywords, are recorded in `albumd:Exported`. A value that differs from this record belongs to
the user.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import xxhash

from albumd.imaging.metadata import xmp, xmp_editing

PARENT_KEYWORD = "albumd"
CLOSED_EYES_KEYWORD, RED_EYES_KEYWORD, BLURRY_KEYWORD, BEST_OF_BURST_KEYWORD = (
    "Closed eyes",
    "Red eyes",
    "Blurry",
    "Best of burst",
)
KEYWORD_BY_CHOICE = {"pick": "Picked", "reject": "Rejected"}
KEYWORDS = (CLOSED_EYES_KEYWORD, RED_EYES_KEYWORD, BLURRY_KEYWORD, BEST_OF_BURST_KEYWORD, *KEYWORD_BY_CHOICE.values())

FLAT_PROPERTY, HIERARCHY_PROPERTY, DIGIKAM_PROPERTY = "dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"
WINDOWS_PROPERTIES = "MicrosoftPhoto:LastKeywordXMP", "MicrosoftPhoto_1_:LastKeywordXMP"
CATALOG_SETS_PROPERTY = "mediapro:CatalogSets"
# The path separator of each hierarchical keyword property.
SEPARATOR_BY_PROPERTY = {
    HIERARCHY_PROPERTY: "|",
    DIGIKAM_PROPERTY: "/",
    **dict.fromkeys(WINDOWS_PROPERTIES, "/"),
    CATALOG_SETS_PROPERTY: "|",
}

_RECORD_PROPERTY, _RATING_PROPERTY = "albumd:Exported", "xmp:Rating"
# digiKam's flag and Lightroom's two flags. darktable has none, and treats a rating of -1 as a reject.
_FLAG_PROPERTIES = ("digiKam:PickLabel", "xmpDM:pick", "xmpDM:good")
_FLAG_VALUES_BY_CHOICE = {"pick": ("3", "1", "True"), "reject": ("1", "-1", "False")}
_UNSET_VALUES = (None, "", "0", "0.0")


@dataclass(frozen=True)
class Labels:
    """The keywords, pick or reject choice and rating to export for a photo."""

    keywords: frozenset[str] = frozenset()
    choice: Literal["pick", "reject"] | None = None
    rating: int | None = None

    def __bool__(self) -> bool:
        return bool(self.keywords or self.choice or self.rating)


def apply_labels(document: bytes, labels: Labels, photo_rdf: xmp.Element) -> bytes:
    """Return `document` with albumd's labels replaced by `labels`. `photo_rdf` holds the photo's embedded tags.

    Raise ValueError with the reason if `document` cannot be edited.
    """
    result = remove_labels(document)
    if not labels:
        return result
    record: dict[str, Any] = {}
    label_keywords = labels.keywords | {KEYWORD_BY_CHOICE[labels.choice]} if labels.choice else labels.keywords
    if keywords := [keyword for keyword in KEYWORDS if keyword in label_keywords]:
        if user_keywords := _find_conflicting_keywords(result):
            record[FLAT_PROPERTY] = user_keywords
        for list_name, initial_items in _select_keyword_lists(result, photo_rdf).items():
            if initial_items:
                record[list_name] = _hash_keywords(initial_items)
            albumd_paths = [f"{PARENT_KEYWORD}{SEPARATOR_BY_PROPERTY[list_name]}{keyword}" for keyword in keywords]
            array_type: xmp.ArrayType = "Bag" if list_name == HIERARCHY_PROPERTY else "Seq"
            result = xmp_editing.append_items(result, list_name, [*(initial_items or ()), *albumd_paths], array_type)
    for name, text in _select_rating_and_flags(result, labels, photo_rdf).items():
        record[name] = [text, xmp_editing.get_value(result, name)]
        result = xmp_editing.set_value(result, name, text)
    if record:
        result = xmp_editing.set_value(result, _RECORD_PROPERTY, json.dumps(record))
    # If the labels are unchanged, preserve the order and layout that another program may have written.
    return document if _get_visible_labels(result) == _get_visible_labels(document) else result


def remove_labels(document: bytes) -> bytes:
    """Revert `apply_labels` on `document`, preserving the user's later changes."""
    record = _read_record(document)
    document = xmp_editing.remove_property(document, _RECORD_PROPERTY)
    flat_keywords = _find_flattened_keywords(document) - set(record.get(FLAT_PROPERTY, ()))
    document = xmp_editing.remove_items(document, FLAT_PROPERTY, flat_keywords)
    for list_name, separator in SEPARATOR_BY_PROPERTY.items():
        albumd_paths = {f"{PARENT_KEYWORD}{separator}{keyword}" for keyword in KEYWORDS}
        items = xmp_editing.get_array_texts(document, list_name) or []
        user_items = [item for item in items if item not in albumd_paths]
        if items and (not user_items or _hash_keywords(user_items) == record.get(list_name)):
            document = xmp_editing.remove_property(document, list_name)
        else:
            document = xmp_editing.remove_items(document, list_name, albumd_paths)
    for name in (_RATING_PROPERTY, *_FLAG_PROPERTIES):
        match record.get(name):
            case [str(exported_value), None] if _has_value(document, name, exported_value):
                document = xmp_editing.remove_property(document, name)
            case [str(exported_value), str(previous_value)] if _has_value(document, name, exported_value):
                document = xmp_editing.set_value(document, name, previous_value)
    return document


def try_remove_labels(document: bytes) -> bytes:
    """Remove albumd's labels for reading. Return `document` unchanged if it has none or cannot be edited."""
    if PARENT_KEYWORD.encode() in document:
        with suppress(ValueError):
            return remove_labels(document)
    return document


def convert_keyword_paths(source: str, keywords: Iterable[str], target: str) -> list[str]:
    """Convert `keywords` from the path syntax of the property `source` to that of the property `target`."""
    if source == FLAT_PROPERTY:
        return list(keywords)
    if target == FLAT_PROPERTY:
        return [keyword.rpartition(SEPARATOR_BY_PROPERTY[source])[2] for keyword in keywords]
    return [keyword.replace(SEPARATOR_BY_PROPERTY[source], SEPARATOR_BY_PROPERTY[target]) for keyword in keywords]


def _select_keyword_lists(document: bytes, photo_rdf: xmp.Element) -> dict[str, list[str] | None]:
    """Map each keyword property to write to the user keywords that creating it would mask, or to None if it exists.

    Each program reads only the first list that it finds.

    - darktable, in the sidecar: the hierarchy, then the flat list.
    - digiKam, in the sidecar: its own list, then the Windows list, the hierarchy, the catalog sets and the flat list.
    - Immich, in the sidecar or else the photo: digiKam's list, then the hierarchy, then the photo's IPTC keywords.
    """

    def read_list(list_name: str, target: str) -> list[str]:
        return convert_keyword_paths(list_name, xmp_editing.get_array_texts(document, list_name) or (), target)

    def read_photo_list(list_name: str) -> list[str]:
        keywords = xmp.get_array_texts(xmp.get_descriptions(photo_rdf), list_name)
        return convert_keyword_paths(list_name, keywords, DIGIKAM_PROPERTY)

    lists: dict[str, list[str] | None] = {HIERARCHY_PROPERTY: None}
    visible_paths, masked_paths = read_list(HIERARCHY_PROPERTY, DIGIKAM_PROPERTY), read_photo_list(DIGIKAM_PROPERTY)
    if xmp_editing.get_array_texts(document, HIERARCHY_PROPERTY) is None:
        paths = read_list(CATALOG_SETS_PROPERTY, HIERARCHY_PROPERTY) or read_list(DIGIKAM_PROPERTY, HIERARCHY_PROPERTY)
        leaves = set(convert_keyword_paths(HIERARCHY_PROPERTY, paths, FLAT_PROPERTY))
        words = [word for word in read_list(FLAT_PROPERTY, HIERARCHY_PROPERTY) if word not in leaves]
        lists[HIERARCHY_PROPERTY] = initial_items = paths + words
        visible_paths = convert_keyword_paths(HIERARCHY_PROPERTY, initial_items, DIGIKAM_PROPERTY)
        known_paths = {*visible_paths, *leaves}
        masked_paths = masked_paths or [
            path
            for path in read_photo_list(HIERARCHY_PROPERTY) or read_photo_list(FLAT_PROPERTY)
            if path not in known_paths
        ]
    if xmp_editing.get_array_texts(document, DIGIKAM_PROPERTY) is not None:
        lists[DIGIKAM_PROPERTY] = None
    elif (paths := [path for name in WINDOWS_PROPERTIES for path in read_list(name, DIGIKAM_PROPERTY)]) or masked_paths:
        lists[DIGIKAM_PROPERTY] = list(dict.fromkeys([*paths, *visible_paths, *masked_paths]))
    return lists


def _select_rating_and_flags(document: bytes, labels: Labels, photo_rdf: xmp.Element) -> dict[str, str]:
    """Return the rating and flag values to write, omitting those that the user has set."""

    def is_unset(name: str) -> bool:
        value = xmp_editing.get_value(document, name)
        return (xmp.get_value(xmp.get_descriptions(photo_rdf), name) if value is None else value) in _UNSET_VALUES

    values = {}
    if (rating := -1 if labels.choice == "reject" else labels.rating) and is_unset(_RATING_PROPERTY):
        values[_RATING_PROPERTY] = str(rating)
    if labels.choice and all(map(is_unset, _FLAG_PROPERTIES)):
        values |= zip(_FLAG_PROPERTIES, _FLAG_VALUES_BY_CHOICE[labels.choice], strict=True)
    return values


def _find_flattened_keywords(document: bytes) -> set[str]:
    """Return the words that other programs copy from albumd's keyword paths to the flat list when they save."""
    paths = [path.split("|") for path in xmp_editing.get_array_texts(document, HIERARCHY_PROPERTY) or ()]
    albumd_paths = [path for path in paths if path[:-1] == [PARENT_KEYWORD] and path[-1] in KEYWORDS]
    user_words = {word for path in paths if path not in albumd_paths for word in path}
    return {word for path in albumd_paths for word in path} - user_words


def _find_conflicting_keywords(document: bytes) -> list[str]:
    """Return the user's flat keywords that are identical to albumd's."""
    return sorted({PARENT_KEYWORD, *KEYWORDS}.intersection(xmp_editing.get_array_texts(document, FLAT_PROPERTY) or ()))


def _get_visible_labels(document: bytes) -> list[object]:
    lists = [set(xmp_editing.get_array_texts(document, name) or ()) for name in (HIERARCHY_PROPERTY, DIGIKAM_PROPERTY)]
    values = [(xmp_editing.get_value(document, name) or "").lower() for name in (_RATING_PROPERTY, *_FLAG_PROPERTIES)]
    return [*lists, *values]


def _has_value(document: bytes, name: str, expected: str) -> bool:
    return (xmp_editing.get_value(document, name) or "").strip().lower() == expected.lower()


def _read_record(document: bytes) -> dict[str, Any]:
    text = xmp_editing.get_value(document, _RECORD_PROPERTY) or "{}"
    try:
        record = json.loads(text)
        return record | {FLAT_PROPERTY: [str(word) for word in record.get(FLAT_PROPERTY, ())]}  # type: ignore[no-any-return]
    except ValueError, TypeError, AttributeError, RecursionError:
        return {}


def _hash_keywords(keywords: Sequence[str]) -> str:
    return xxhash.xxh32_hexdigest(json.dumps(sorted(keywords)).encode())

"""Name-based matching of photos to their companion files: sidecars and Live Photo videos."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from albumd.imaging.edit_names import parse_edit_name
from albumd.imaging.formats import is_raw_name

CompanionKind = Literal["xmp", "json", "video"]

# Incremented when `match_companions` changes, so that the next scan matches every directory again.
MATCHING_REVISION = 1

_KIND_BY_EXTENSION: dict[str, CompanionKind] = {"xmp": "xmp", "json": "json", "mov": "video", "mp4": "video"}
# Google Takeout truncates a name to this number of UTF-16 code units before appending ".json".
_MAX_TAKEOUT_STEM_LENGTH = 46
_TAKEOUT_SUFFIX = ".supplemental-metadata"


class Companion(NamedTuple):
    """The kind and name of a file that belongs to a photo."""

    kind: CompanionKind
    name: str


def get_companion_kind(name: str) -> CompanionKind | None:
    """Return the companion kind for the extension of `name`, or None."""
    _, dot, extension = name.rpartition(".")
    return _KIND_BY_EXTENSION.get(extension.lower()) if dot else None


def match_companions(photo_names: Collection[str], other_names: Collection[str]) -> dict[str, list[Companion]]:
    """Return the companions among `other_names` of each photo that has any, within one directory.

    Matching is case-insensitive, because programs change the case of extensions.
    """
    name_index = {name.casefold(): name for name in sorted(other_names)}
    exact_names = set(other_names)
    # Case variants match even if the exact name exists, because an albumd export may have created that file later.
    photo_name_set = set(photo_names)
    case_variants = {name.casefold(): name for name in sorted(other_names) if _get_stem(name) not in photo_name_set}
    json_names = _match_takeout_names(photo_names, other_names)
    raw_stems = {_get_stem(photo_name).casefold() for photo_name in photo_names if is_raw_name(photo_name)}
    companions: dict[str, list[Companion]] = {}
    for photo_name in photo_names:
        stem = _get_stem(photo_name)
        candidates = [f"{photo_name}.xmp", f"{stem}.mov", f"{stem}.mp4", f"{stem}_HEVC.mov"]
        if is_raw_name(photo_name) or stem.casefold() not in raw_stems:  # Lightroom's stem.xmp is the RAW's
            candidates.append(f"{stem}.xmp")
        matches = [name if name in exact_names else name_index.get(name.casefold()) for name in candidates]
        matches.append(case_variants.get(f"{photo_name}.xmp".casefold()))
        matches.append(json_names.get(photo_name))
        if any(matches):
            names = dict.fromkeys(filter(None, matches))
            companions[photo_name] = [Companion(kind, name) for name in names if (kind := get_companion_kind(name))]
    return companions


def _match_takeout_names(photo_names: Collection[str], other_names: Collection[str]) -> dict[str, str]:
    """Return the name of each photo's Takeout JSON among `other_names`, omitting ambiguous matches."""
    json_index = {_normalise_name(name): name for name in sorted(other_names) if get_companion_kind(name) == "json"}
    photo_names_by_key = defaultdict(list)
    for photo_name in photo_names if json_index else ():
        keys = map(_normalise_name, _iter_takeout_names(unicodedata.normalize("NFC", photo_name)))
        if key := next(filter(json_index.__contains__, keys), None):
            photo_names_by_key[key].append(photo_name)
    unmatched_keys = json_index.keys() - photo_names_by_key.keys()
    json_names: dict[str, str] = {}
    for key, names in photo_names_by_key.items():
        # If stems differ only after the truncation, Takeout numbers only their JSON files, in an unknown order.
        if f"{_get_stem(key)}(1).json" not in unmatched_keys or len(set(map(_get_stem, names))) == 1:
            json_names |= dict.fromkeys(names, json_index[key])
    return json_names


def _iter_takeout_names(photo_name: str) -> Iterator[str]:
    """Yield the possible Takeout JSON names for `photo_name`, most likely first. An edit uses its original's JSON."""
    stem, extension = os.path.splitext(photo_name)
    original_stem, counter, _ = parse_edit_name(photo_name)
    variants = (
        (stem, ""),
        (stem.removesuffix(counter), counter),
        (original_stem + counter, ""),
        (original_stem, counter),
    )
    for base, suffix in dict.fromkeys(variants):
        for json_stem in (base + extension + _TAKEOUT_SUFFIX, base + extension, base + _TAKEOUT_SUFFIX, base):
            yield f"{json_stem}{suffix}.json"
            truncated_stem = _truncate_takeout_stem(json_stem)
            # A truncation that removes the counter gives the JSON name of the unnumbered photo.
            if suffix or not counter or not original_stem.startswith(truncated_stem):
                yield f"{truncated_stem}{suffix}.json"


def _truncate_takeout_stem(stem: str) -> str:
    """Truncate `stem` to `_MAX_TAKEOUT_STEM_LENGTH` UTF-16 code units, dropping a split surrogate pair."""
    return stem.encode("utf-16-le", "replace")[: 2 * _MAX_TAKEOUT_STEM_LENGTH].decode("utf-16-le", "ignore")


def _normalise_name(name: str) -> str:
    """Return a key for `name` that ignores case and Unicode normalisation, which macOS changes."""
    return unicodedata.normalize("NFC", name).casefold()


def _get_stem(name: str) -> str:
    return name.rpartition(".")[0]

"""Parsing of the markers that editors and exporters add to the file name of an edited photo."""

import os
import re
import unicodedata
from typing import NamedTuple

# Lightroom appends "edit", and Apple Photos exporters "edited". Google Takeout uses the account's language.
EDIT_SUFFIXES = (
    "edit", "edited", "bearbeitet", "bewerkt", "editada", "editado", "editat", "edytowane", "ha editado", "modificato",
    "modifié", "muokattu", "redigerad", "redigeret", "redigert", "編集済み", "编辑",
)  # fmt: skip
# Google Takeout truncates a photo's name to this many UTF-16 code units, and then inserts any counter.
MAX_TAKEOUT_NAME_LENGTH = 51

# macOS stores names in NFD.
_SUFFIX_FORMS = sorted({unicodedata.normalize(form, suffix) for suffix in EDIT_SUFFIXES for form in ("NFC", "NFD")})
_COUNTER_PATTERN = re.compile(r"\(\d+\)\Z")
_SUFFIX_PATTERN = re.compile(rf"(?<=.)[-_ ](?:{'|'.join(_SUFFIX_FORMS)})(?:-\d+)?\Z", re.IGNORECASE)
# Google Photos on Android saves NAME~2.jpg, and on a Pixel also NAME~2.MP.jpg or NAME.MP~2.jpg.
_TILDE_PATTERN = re.compile(r"(?<=.)~(?:[2-9]|[1-9]\d)(?=\.|\Z)")
_DOS_SHORT_NAME_PATTERN = re.compile(r"[^a-z~]{6}~\d|[^a-z~]{5}~\d\d")
_IPHONE_EDIT_PATTERN = re.compile(r"(?<=^IMG_)E(?=\d{4})", re.IGNORECASE)


class EditName(NamedTuple):
    """A file name without its extension, split at its edit marker."""

    base_stem: str
    """The stem without the edit marker and the counter."""
    counter: str
    """The suffix that resolves a name collision, such as `(1)`, or an empty string."""
    is_edit: bool


def parse_edit_name(name: str) -> EditName:
    """Parse the file `name`, which includes its extension."""
    stem, extension = os.path.splitext(name)
    counter = match[0] if (match := _COUNTER_PATTERN.search(stem)) else ""
    stem = stem.removesuffix(counter)
    base_stem = _SUFFIX_PATTERN.sub("", stem)
    if base_stem == stem and _count_utf16_units(stem + extension) == MAX_TAKEOUT_NAME_LENGTH:
        base_stem = _remove_truncated_suffix(stem)
    if not _DOS_SHORT_NAME_PATTERN.fullmatch(base_stem):
        base_stem = _TILDE_PATTERN.sub("", base_stem)
    base_stem = _IPHONE_EDIT_PATTERN.sub("", base_stem)
    return EditName(base_stem, counter, is_edit=base_stem != stem)


def _remove_truncated_suffix(stem: str) -> str:
    base_stem, _, tail = stem.rpartition("-")
    return base_stem if base_stem and any(suffix.startswith(tail) for suffix in _SUFFIX_FORMS) else stem


def _count_utf16_units(text: str) -> int:
    return len(unicodedata.normalize("NFC", text).encode("utf-16-le", "surrogatepass")) // 2

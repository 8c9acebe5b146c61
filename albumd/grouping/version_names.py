"""Parsing of the file names that cameras and editors give to the versions of a shot."""

import os
import re
from typing import NamedTuple

from albumd.imaging.edit_names import parse_edit_name
from albumd.imaging.formats import has_jpeg_pair_format, is_raw_name

# A Google Pixel names a shot by its time in milliseconds, and appends each file's role, as in `.MP`, `.NIGHT`,
# `.RAW-01.COVER` and `.PORTRAIT-02.ORIGINAL`.
_PIXEL_NAME_PATTERN = re.compile(r"PXL_\d{8}_\d{9}", re.IGNORECASE)
_PIXEL_ROLE_PATTERN = re.compile(r"\.RAW-\d+\..*|\.MP\Z|(?<=^PXL_\d{8}_\d{9})\.[A-Z][\w.-]*\Z")
# Exporters of Apple Photos name the unedited file NAME_original, beside NAME_edited or NAME.
_ORIGINAL_SUFFIX_PATTERN = re.compile(r"(?<=.)[-_.]original\Z", re.IGNORECASE)
_DIGITS_PATTERN = re.compile(r"\d+")
# The characters that can follow the stem in the name of a version.
_STEM_TERMINATORS = ".-(_~ "


class VersionName(NamedTuple):
    """The parts of a path that identify a shot and the kind of version."""

    directory: str
    stem: str
    """The name without its extension and version markers, which is the same for all versions of a shot."""
    is_edit: bool
    is_original: bool
    """Whether the name marks the file as the unprocessed source of another version."""
    has_jpeg_twin: bool
    """Whether the format is RAW or HEIC, which cameras can save together with a JPEG."""
    is_raw: bool

    @classmethod
    def from_path(cls, path: str) -> VersionName:
        """Parse `path`."""
        directory, name = os.path.split(path)
        base_stem, counter, is_edit = parse_edit_name(name)
        return cls(
            directory=directory,
            stem=_ORIGINAL_SUFFIX_PATTERN.sub("", _PIXEL_ROLE_PATTERN.sub("", base_stem)) + counter,
            is_edit=is_edit,
            is_original=not is_edit and bool(_ORIGINAL_SUFFIX_PATTERN.search(base_stem)),
            has_jpeg_twin=has_jpeg_pair_format(name),
            is_raw=is_raw_name(name),
        )

    def is_version_of(self, other: VersionName) -> bool:
        """Return whether the names are those of an edit and its original, or of a RAW or HEIC and its JPEG."""
        is_pair = any(name.is_edit or name.is_original or name.has_jpeg_twin for name in (self, other))
        return is_pair and self.stem.casefold() == other.stem.casefold()

    def is_same_sequence(self, other: VersionName) -> bool:
        """Return whether the stems differ only in their digits, like a camera's consecutive frames."""
        return self.stem != other.stem and _DIGITS_PATTERN.sub("0", self.stem) == _DIGITS_PATTERN.sub("0", other.stem)

    @property
    def is_unique(self) -> bool:
        """Whether the stem is a timestamp in milliseconds, which a camera never reuses."""
        return bool(_PIXEL_NAME_PATTERN.fullmatch(self.stem))

    @property
    def prefixes(self) -> list[str]:
        """The path prefixes of the shot's versions in the same directory."""
        stem = os.path.join(self.directory, self.stem.partition("(")[0] or self.stem)
        iphone_prefixes = (
            [os.path.join(self.directory, f"IMG_E{self.stem[4:]}")] if self.stem.startswith("IMG_") else []
        )
        return [*(stem + terminator for terminator in _STEM_TERMINATORS), *iphone_prefixes]

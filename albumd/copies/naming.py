"""File names and directories of copies."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import xxhash

COPY_INFIX = ".fixed"
# The file name limit of common file systems.
MAX_NAME_BYTES = 255
CONVERTED_SUFFIXES = {"jpeg": ".jpg", "png": ".png", "tiff": ".tif"}
_COPY_NAME_PATTERN = re.compile(r"(.+?)(?:~[0-9a-f]{8})?\.fixed\.[^.]+", re.DOTALL)


def build_copy_name(original_name: str, converted_to: str | None = None) -> str:
    """Return a name like `IMG_1.fixed.jpg`, or `IMG_1.heic.fixed.jpg` for a converted or misnamed original."""
    stem, suffix = (
        (original_name, CONVERTED_SUFFIXES[converted_to]) if converted_to else os.path.splitext(original_name)
    )
    tail = COPY_INFIX + suffix
    if len(os.fsencode(stem + tail)) > MAX_NAME_BYTES:
        # The digest distinguishes long names that differ only in the truncated part.
        tail = f"~{_compute_digest(original_name)}{tail}"
        while len(os.fsencode(stem + tail)) > MAX_NAME_BYTES:
            stem = stem[:-1]
    return stem + tail


def list_copy_names(original_name: str) -> dict[str, str | None]:
    """Map each possible copy name to its `converted_to` format. The original's content determines which applies."""
    return {build_copy_name(original_name, converted_to): converted_to for converted_to in (*CONVERTED_SUFFIXES, None)}


def parse_original_prefix(copy_name: str) -> str | None:
    """Return the prefix of the original's name, or None if `copy_name` does not match the naming pattern."""
    match = _COPY_NAME_PATTERN.fullmatch(copy_name)
    return match[1] if match else None


@dataclass(frozen=True)
class OutputLayout:
    """The location of copies: beside their originals, or at the same relative path under `output_directory`."""

    watch_roots: Sequence[Path]
    output_directory: Path | None

    def get_copy_directory(self, directory: Path, *, is_disambiguated: bool = False) -> Path:
        """Return the directory for copies of the photos in `directory`.

        A single watch root is mirrored directly into `output_directory`; several roots get a subdirectory each.
        `is_disambiguated` selects a path that no copy from a previous set of watch roots can occupy.
        """
        if self.output_directory is None:
            return directory
        root = self._find_root(directory)
        same_name_count = sum(
            other_root.name.casefold() == root.name.casefold() for other_root in self._top_level_roots
        )
        if is_disambiguated or root not in self._top_level_roots or same_name_count > 1 or not root.name:
            return self.output_directory / _build_unique_name(root) / directory.relative_to(root)
        return (
            self.output_directory / (root.name if len(self._top_level_roots) > 1 else "") / directory.relative_to(root)
        )

    def list_candidate_directories(self, directory: Path) -> list[Path]:
        """Return the directories that may hold copies from `directory`, under any previous set of watch roots."""
        if self.output_directory is None:
            return [directory]
        root = self._find_root(directory)
        mirror_directories = (
            self.output_directory / root_name / directory.relative_to(root)
            for root_name in ("", root.name, _build_unique_name(root))
        )
        return list(dict.fromkeys([self.get_copy_directory(directory), *mirror_directories, directory]))

    @cached_property
    def _top_level_roots(self) -> list[Path]:
        return [
            root for root in self.watch_roots if not any(other_root in root.parents for other_root in self.watch_roots)
        ]

    def _find_root(self, directory: Path) -> Path:
        return next((root for root in self._top_level_roots if directory.is_relative_to(root)), directory)


def _build_unique_name(root: Path) -> str:
    return f"{root.name[:40]}-{_compute_digest(str(root))}"


def _compute_digest(text: str) -> str:
    return xxhash.xxh32_hexdigest(os.fsencode(text))

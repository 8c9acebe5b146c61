"""The mapping from library paths to album file names. A directory tree keeps the prefix of its first export."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from albumd.copies.naming import OutputLayout
from albumd.export.album_manifest import AlbumRoot, ManifestEntry, hash_path

_COUNTER_PATTERN = re.compile(r"~(\d+)(?=\.[^./]+$)")


class AlbumLayout:
    """The album directory for each library directory."""

    def __init__(self, watch_roots: Sequence[Path], entries: Iterable[ManifestEntry]) -> None:
        self._watch_roots = watch_roots
        self._default_layout = OutputLayout(watch_roots, Path())
        self._roots_by_digest = {entry.root.digest: entry.root for entry in entries}
        self._mapping_cache: dict[Path, tuple[AlbumRoot, str]] = {}

    def map_directory(self, directory: Path) -> tuple[AlbumRoot, str]:
        """Return the root of `directory`, and its album path, which is empty or ends in a slash."""
        if directory not in self._mapping_cache:
            root_path, root = self._find_root(directory)
            self._mapping_cache[directory] = root, root.prefix + _format_prefix(directory.relative_to(root_path))
        return self._mapping_cache[directory]

    def is_from_directory(self, entry: ManifestEntry, directory: Path) -> bool:
        """Return whether `entry` was exported from `directory` or a subdirectory."""
        root, prefix = self.map_directory(directory)
        if entry.root.digest == root.digest:
            return entry.name.startswith(prefix)
        return any(
            path.is_relative_to(directory) and hash_path(path) == entry.root.digest for path in self._watch_roots
        )

    def _find_root(self, directory: Path) -> tuple[Path, AlbumRoot]:
        outermost_root = min((path for path in self._watch_roots if directory.is_relative_to(path)), default=None)
        for path in (directory, *directory.parents):
            if root := self._roots_by_digest.get(hash_path(path)):
                return path, root
        path = outermost_root or directory
        return path, AlbumRoot(hash_path(path), _format_prefix(self._default_layout.get_copy_directory(path)))


def normalise_name(name: str) -> str:
    """Return a key that is equal for names that collide if case or Unicode normalisation is ignored."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


def add_counter(name: str, counter: int) -> str:
    """Return `a~2.jpg` for the `name` `a.jpg` and the `counter` 2. A `counter` of 1 leaves `name` unchanged."""
    path = PurePosixPath(name)
    return name if counter == 1 else str(path.with_stem(f"{path.stem}~{counter}"))


def strip_counter(name: str) -> str:
    """Return `name` without the suffix that `add_counter` added."""
    return _COUNTER_PATTERN.sub("", name)


def _format_prefix(path: Path) -> str:
    return "".join(f"{part}/" for part in path.parts)

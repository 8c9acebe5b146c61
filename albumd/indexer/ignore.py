"""Rules for paths that are neither indexed nor watched: other programs' working files, and user exclusions."""

import fnmatch
import os
import re
from collections.abc import Sequence

from albumd.filesystem.paths import PATH_SEPARATOR

# Hidden names (including .@__thumb, .stversions and most temporary sync files), and Windows sync and lock files.
IGNORED_PREFIXES = (b".", b"~syncthing~", b"~$")
IGNORED_DIRECTORIES = frozenset({
    b"#recycle", b"#snapshot", b"$recycle.bin", b"@__thumb", b"@eadir", b"@recently-snapshot", b"@recycle",
    b"@sharesnap", b"@tmp", b"__macosx", b"lost+found", b"network trash folder", b"recycler",
    b"system volume information",
})  # fmt: skip
# Lightroom previews, and library bundles that only their own application may write to.
IGNORED_DIRECTORY_SUFFIXES = (b".lrdata", b".lrcat-data", b".lrlibrary", b".photoslibrary", b".aplibrary")
# Marks a directory as an exported album, whose photos are already in the library.
ALBUM_MANIFEST_NAME = b".albumd-album"


class IgnoreRules:
    """The ignore rules for one watch root. They never apply to the root's own name or to its ancestors.

    `data_directory` is ignored too, because it contains albumd's previews.
    """

    def __init__(self, watch_root: bytes, exclude: Sequence[str] = (), data_directory: bytes | None = None) -> None:
        self._data_directory = data_directory
        self._watch_root = watch_root.rstrip(PATH_SEPARATOR)
        globs = [glob.replace(os.sep, "/").rstrip("/") for glob in map(os.path.expanduser, exclude)]
        relative_globs = [glob.removeprefix("./").removeprefix("**/").removeprefix("*/") for glob in globs]
        self._has_globs = bool(globs)
        self._has_path_globs = any("/" in glob for glob in relative_globs)
        self._name_pattern = _compile_globs([glob for glob in relative_globs if "/" not in glob])
        self._relative_pattern = _compile_globs([f"*/{glob}" for glob in relative_globs if "/" in glob])
        self._absolute_pattern = _compile_globs([glob for glob in globs if os.path.isabs(glob)])

    def is_file_ignored(self, path: bytes, name: bytes) -> bool:
        """Return whether the file at `path`, whose base name is `name`, is ignored."""
        return name.startswith(IGNORED_PREFIXES) or (self._has_globs and self._is_excluded(path, name))

    def is_directory_ignored(self, path: bytes, name: bytes) -> bool:
        """Return whether the directory at `path`, whose base name is `name`, is ignored."""
        lowercase_name = name.lower()
        has_ignored_name = lowercase_name in IGNORED_DIRECTORIES or lowercase_name.endswith(IGNORED_DIRECTORY_SUFFIXES)
        return has_ignored_name or path == self._data_directory or self.is_file_ignored(path, name)

    def is_in_ignored_tree(self, directory: bytes) -> bool:
        """Return whether `directory`, or one of its ancestors below the watch root, is ignored."""
        while len(directory.rstrip(PATH_SEPARATOR)) > len(self._watch_root):
            parent, name = os.path.split(directory)
            if self.is_directory_ignored(directory, name):
                return True
            directory = parent
        return False

    def _is_excluded(self, path: bytes, name: bytes) -> bool:
        if self._name_pattern.match(os.fsdecode(name)):
            return True
        if not self._has_path_globs:
            return False
        absolute_path = os.fsdecode(path).replace(os.sep, "/")
        relative_path = os.fsdecode(path[len(self._watch_root) :]).replace(os.sep, "/")
        return bool(self._relative_pattern.match(relative_path) or self._absolute_pattern.match(absolute_path))


def _compile_globs(globs: list[str]) -> re.Pattern[str]:
    """Compile a pattern that matches any of `globs`. It ignores case, since cameras write .JPG and phones .jpg."""
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", re.IGNORECASE)

"""File operations on an exported album and its manifest.

An entry is appended to the manifest before its file is renamed into position, so after a kill every file is either
complete and listed, or absent. Files are not fsynced individually, which would double the export's duration.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePath

from albumd.copies import disk
from albumd.export.album_contents import hash_file
from albumd.export.album_manifest import ManifestEntry, parse_entry, serialise_entry
from albumd.export.album_options import AlbumOptions, parse_options, serialise_options
from albumd.export.album_sources import AlbumItem
from albumd.indexer.ignore import ALBUM_MANIFEST_NAME

# Its directory has mode 0700, since the temporary file gets its permissions last.
_TEMPORARY_NAME = ".albumd-drafts/draft"


class AlbumDirectory:
    """An exported album on disk. Only one process at a time may modify it."""

    def __init__(self, path: Path, watch_roots: Collection[Path], *, is_reset: bool = False) -> None:
        """Read the manifest. If `is_reset` is True, its options are ignored."""
        self.path = path
        self._manifest_path = path / os.fsdecode(ALBUM_MANIFEST_NAME)
        self._temporary_path = path / _TEMPORARY_NAME
        self._created_directories: set[Path] = set()
        self.is_new = not self._manifest_path.exists()
        versions = defaultdict(list)
        lines = [] if self.is_new else self._manifest_path.read_bytes().splitlines()
        self.options = AlbumOptions() if is_reset else parse_options(lines)
        for line in lines:
            if entry := parse_entry(line, watch_roots):
                versions[entry.name].append(entry)
        self.entries = {name: self._select_version(entries) for name, entries in versions.items()}

    def has_file(self, name: str) -> bool:
        """Return whether the album has a directory entry of any type at `name`."""
        return os.path.lexists(self.path / name)

    def has_content(self, name: str, content_hash: str) -> bool:
        """Return whether `name` is a regular file whose content has `content_hash`."""
        return self._is_regular_file(name) and hash_file(self.path / name) == content_hash

    def is_empty_file(self, name: str) -> bool:
        """Return whether `name` is an empty regular file, which a power failure can leave."""
        return self._is_regular_file(name) and (self.path / name).stat().st_size == 0

    def begin_export(self) -> None:
        """Create the album and its temporary directory. The manifest is first, since it prevents indexing."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._manifest_path.open("ab").close()
        self._temporary_path.parent.mkdir(0o700, exist_ok=True)
        self._temporary_path.unlink(missing_ok=True)
        self.save_manifest()

    def write_file(self, item: AlbumItem, blocks: Iterable[bytes], is_replaceable: Callable[[], bool] | None) -> None:
        """Write `blocks` as `item`. Raise FileExistsError if its name exists, unless `is_replaceable()` is True."""
        target_path, temporary_path, source = self.path / item.name, self._temporary_path, item.source
        self._create_directory(target_path.parent, Path(os.fsdecode(item.photo.path)).parent)
        try:
            source_stat = source.path.stat()
            with open(temporary_path, "wb") as output:
                output.writelines(blocks)
            # `blocks` has verified a copied photo against its indexed hash.
            content_hash = (not item.rendition and source.content_hash) or hash_file(temporary_path)
            disk.copy_file_attributes(temporary_path, source_stat)
            entry = build_entry(item, content_hash, temporary_path)
            self._append_entry(entry._replace(is_committed=False))
            if is_replaceable is None:
                disk.rename_no_replace(temporary_path, target_path)
            elif is_replaceable():
                disk.replace_file(temporary_path, target_path)
            else:
                raise FileExistsError
            self.entries[item.name] = entry
        except BaseException:
            with suppress(OSError):
                disk.remove_file(temporary_path)
            raise

    def remove_file(self, name: str) -> None:
        """Remove the file, and any parent directories that become empty."""
        # Without this entry, a kill would make the removal look like the user's.
        self._append_entry(self.entries[name]._replace(is_committed=False))
        disk.remove_file(self.path / name)
        del self.entries[name]
        with suppress(OSError):
            for directory in PurePath(name).parents[:-1]:
                (self.path / directory).rmdir()

    def save_manifest(self) -> None:
        """Atomically replace the manifest with `options` and `entries`."""
        content = serialise_options(self.options) + b"".join(map(serialise_entry, self.entries.values()))
        if content != self._manifest_path.read_bytes():
            with open(self._temporary_path, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            self._temporary_path.replace(self._manifest_path)

    def finish_export(self) -> None:
        """Save the manifest and remove the temporary directory."""
        self.save_manifest()
        self._temporary_path.parent.rmdir()

    def _append_entry(self, entry: ManifestEntry) -> None:
        with open(self._manifest_path, "ab") as file:
            file.write(serialise_entry(entry))

    def _select_version(self, versions: list[ManifestEntry]) -> ManifestEntry:
        """Return the entry that matches the file. After a kill, that may be any of the entries with its name."""
        name = versions[0].name
        if len(versions) == 1 or not self._is_regular_file(name):
            return versions[-1]
        content_hash = hash_file(self.path / name)
        return next((entry for entry in reversed(versions) if entry.content_hash == content_hash), versions[-1])

    def _is_regular_file(self, name: str) -> bool:
        """Return False for a symlink and for a file below one, which may be outside the album."""
        path = self.path / name
        try:
            return stat.S_ISREG(path.lstat().st_mode) and path.parent.resolve() == path.parent
        except FileNotFoundError, NotADirectoryError:
            return False

    def _create_directory(self, directory: Path, source_directory: Path) -> None:
        if directory not in self._created_directories:
            if directory.resolve() != directory:
                raise NotADirectoryError(f"{directory} resolves through a symlink, which may point outside the album")
            disk.create_mirror_directory(directory, source_directory)
            self._created_directories.add(directory)


def build_entry(item: AlbumItem, content_hash: str, path: Path) -> ManifestEntry:
    """Return the committed entry for `item`, whose content is in the file at `path`."""
    if (fingerprint := disk.read_write_fingerprint(path)) is None:
        raise FileNotFoundError(f"{path} does not exist")
    return ManifestEntry(
        name=item.name,
        root=item.root,
        picture_hash=item.photo.picture_hash,
        content_hash=content_hash,
        fingerprint=fingerprint,
        source_fingerprint=item.source.fingerprint,
        original_hash=item.original_hash,
        is_committed=True,
        source_hash=item.source.content_hash if item.rendition else None,
        rendition_digest=item.rendition.digest if item.rendition else None,
    )

"""Listing of a single directory, without opening any file."""

import os
import stat
import sys
from dataclasses import dataclass, field
from functools import lru_cache

import xxhash

from albumd.imaging.formats import has_jpeg_pair_format, is_jpeg_name, is_photo_name
from albumd.imaging.sidecars.companions import MATCHING_REVISION, get_companion_kind
from albumd.indexer.ignore import ALBUM_MANIFEST_NAME, IgnoreRules


@dataclass
class DirectoryListing:
    """The entries of one directory, by type."""

    photos: dict[bytes, os.stat_result] = field(default_factory=dict)
    companions: dict[bytes, os.stat_result] = field(default_factory=dict)
    """All sidecars and videos, including those that belong to no photo."""
    directories: set[bytes] = field(default_factory=set)
    skipped_directories: set[bytes] = field(default_factory=set)
    symlinks: list[bytes] = field(default_factory=list)
    unreadable_paths: set[bytes] = field(default_factory=set)
    """Entries whose status could not be read. Their rows in the index are left unchanged."""
    has_other_files: bool = False
    entry_count: int = 0
    """The number of entries read so far, which distinguishes a slow share from an unresponsive one."""

    @property
    def is_empty(self) -> bool:
        """Whether the directory contains nothing but hidden files and skipped directories."""
        return not (self.photos or self.directories or self.symlinks or self.unreadable_paths or self.has_other_files)

    def compute_companions_digest(self) -> str | None:
        """Hash the paths, sizes and times of the companions. Return None if there are none."""
        states = sorted(
            (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for path, status in self.companions.items()
        )
        data = b"".join([b"%b\0%d %d %d\0" % state for state in states])
        return xxhash.xxh3_64_hexdigest(data, seed=MATCHING_REVISION) if states else None

    def find_jpeg_twins(self) -> dict[bytes, bytes]:
        """Map the path of each RAW or HEIC file to the path of the JPEG with the same stem, if there is one."""
        names = {path: os.fsdecode(path) for path in sorted(self.photos)}
        jpeg_paths = {_get_stem(name): path for path, name in names.items() if is_jpeg_name(name)}
        return {
            path: jpeg_paths[_get_stem(name)]
            for path, name in names.items()
            if has_jpeg_pair_format(name) and _get_stem(name) in jpeg_paths
        }


def list_directory(directory: bytes, rules: IgnoreRules, listing: DirectoryListing) -> None:
    """Add the entries of `directory` to `listing`. Symbolic links are recorded but not followed.

    Raises:
        OSError: `directory` cannot be read.
    """
    access_error = None
    with os.scandir(directory) as entries:
        for entry in entries:
            path, name = entry.path, entry.name
            listing.entry_count += 1
            if name == ALBUM_MANIFEST_NAME:
                _discard_entries(listing)
                return
            try:
                if entry.is_file(follow_symlinks=False):
                    suffix = name[name.rfind(b".") :]
                    if not _is_photo_suffix(suffix) or rules.is_file_ignored(path, name):
                        listing.has_other_files |= not name.startswith(b".")
                        if _is_companion_suffix(suffix) and not name.startswith(b"."):
                            listing.companions[path] = entry.stat(follow_symlinks=False)
                    elif not (sys.platform == "win32" and _is_hidden_on_windows(entry)):
                        listing.photos[path] = entry.stat(follow_symlinks=False)
                elif rules.is_directory_ignored(path, name) or _is_hidden_on_windows(entry):
                    listing.skipped_directories.add(path)
                elif entry.is_symlink() or _is_junction(entry):
                    listing.symlinks.append(path)
                elif entry.is_dir(follow_symlinks=False):
                    listing.directories.add(path)
            except OSError as error:
                listing.unreadable_paths.add(path)
                access_error = None if isinstance(error, FileNotFoundError) else error
    if access_error and not listing.photos:  # The directory has read permission but no search permission.
        raise access_error


def _discard_entries(listing: DirectoryListing) -> None:
    for paths in (listing.photos, listing.companions, listing.directories, listing.symlinks, listing.unreadable_paths):
        paths.clear()
    listing.has_other_files = True


# Both predicates are cached, because a rescan calls them for every file.
@lru_cache(maxsize=256)
def _is_photo_suffix(suffix: bytes) -> bool:
    return is_photo_name(os.fsdecode(suffix))


@lru_cache(maxsize=256)
def _is_companion_suffix(suffix: bytes) -> bool:
    return get_companion_kind(os.fsdecode(suffix)) is not None


def _get_stem(name: str) -> str:
    return name.rpartition(".")[0].casefold()


def _is_hidden_on_windows(entry: os.DirEntry[bytes]) -> bool:
    if sys.platform == "win32":
        return bool(entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN)
    return False


def _is_junction(entry: os.DirEntry[bytes]) -> bool:
    if sys.platform == "win32":
        return entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False

"""The check before an album file is replaced or removed: its exact source content must still exist."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from albumd.db.queries.exports import get_candidate_paths, list_deleted_copy_hashes
from albumd.export.album_contents import hash_file
from albumd.export.album_manifest import ManifestEntry
from albumd.library.session import Library


class SourceVerifier:
    """A search for source content. The index only supplies candidates: a match always comes from hashing a file."""

    def __init__(self, library: Library, album_path: Path) -> None:
        self._library, self._album_path = library, album_path

    def has_source(self, entry: ManifestEntry) -> bool:
        """Return whether the library contains the bytes of `entry`, or of the original that they were rendered from.

        The bytes of a resized file are those of its source.
        The original suffices for a copy that was undone or rendered again, but not for one deleted from the disk.
        """
        if self._has_content(entry.source_hash or entry.content_hash, entry.fingerprint.size_bytes):
            return True
        if entry.original_hash is None or entry.picture_hash in self._deleted_copy_hashes:
            return False
        return self._has_content(entry.original_hash)

    def _has_content(self, content_hash: str, size_bytes: int = -1) -> bool:
        for path in (*self._candidate_paths[content_hash], *self._candidate_paths[size_bytes]):
            with suppress(OSError):
                real_path = Path(os.fsdecode(path)).resolve()
                # A symlink into the album is not a second copy.
                if not real_path.is_relative_to(self._album_path) and hash_file(real_path) == content_hash:
                    return True
        return False

    @cached_property
    def _candidate_paths(self) -> defaultdict[str | int, list[bytes]]:
        with self._library.db.begin_read() as connection:
            return get_candidate_paths(connection)

    @cached_property
    def _deleted_copy_hashes(self) -> set[str]:
        with self._library.db.begin_read() as connection:
            return list_deleted_copy_hashes(connection)

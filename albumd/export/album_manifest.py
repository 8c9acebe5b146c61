"""The format of `.albumd-album`: one JSON object per line, for the album's options and each file that albumd wrote.

The manifest is shared with the album, so it identifies library directories by digest and never by path.
"""

import json
import os
from collections.abc import Collection
from pathlib import PurePath
from typing import Any, NamedTuple

import xxhash

from albumd.copies.disk import WriteFingerprint
from albumd.imaging.formats import is_photo_name


class AlbumRoot(NamedTuple):
    """The mapping from a library directory tree to a directory of the album."""

    digest: str
    prefix: str
    """Empty, or a relative path that ends in a slash."""


class Rendition(NamedTuple):
    """The inputs of a resized JPEG, apart from its source's content."""

    max_side_pixels: int
    taken_at: str | None
    coordinates: tuple[float, float] | None
    """Latitude and longitude in degrees. None unless the user asked to keep the location."""

    @property
    def digest(self) -> str:
        """A hash of all fields."""
        return xxhash.xxh3_128_hexdigest(json.dumps(self).encode())


class ManifestEntry(NamedTuple):
    """One file that albumd wrote to the album."""

    name: str
    """The file's path relative to the album."""
    root: AlbumRoot
    picture_hash: str
    content_hash: str
    fingerprint: WriteFingerprint
    source_fingerprint: tuple[int, int] | None
    """The source's size and modification time, or None if it must be compared by content."""
    original_hash: str | None = None
    """For an unedited corrected copy, the content hash of its original."""
    is_committed: bool = False
    """If True and the file is missing, the user deleted it, and it is not written again."""
    source_hash: str | None = None
    """For a resized file, the content hash of the file that it was rendered from."""
    rendition_digest: str | None = None
    """For a resized file, `Rendition.digest`."""

    @property
    def identity_key(self) -> tuple[str, bool]:
        """The result of `build_identity_key` for this file."""
        return build_identity_key(self.picture_hash, self.name)


def build_identity_key(picture_hash: str, name: str) -> tuple[str, bool]:
    """Return a key that survives a move or a correction, and differs between a photo and its video."""
    return picture_hash, is_photo_name(name)


def hash_path(path: PurePath) -> str:
    """Return the digest that identifies the library directory `path` in a manifest."""
    return xxhash.xxh3_128_hexdigest(os.fsencode(path))


def serialise_entry(entry: ManifestEntry) -> bytes:
    """Return the manifest line for `entry`. The keys are a stored format, independent of the field names."""
    fields = {
        "name": entry.name,
        "root": [entry.root.digest, entry.root.prefix],
        "picture_hash": entry.picture_hash,
        "content_hash": entry.content_hash,
        "stamp": [entry.fingerprint.size_bytes, entry.fingerprint.mtime_ns],
        "source_stamp": entry.source_fingerprint,
        "original_hash": entry.original_hash,
        "is_committed": entry.is_committed,
    }
    if entry.source_hash:
        fields |= {"source_hash": entry.source_hash, "rendition": entry.rendition_digest}
    return json.dumps(fields).encode() + b"\n"


def parse_entry(line: bytes, watch_roots: Collection[PurePath]) -> ManifestEntry | None:
    """Return the entry in `line`, or None if it is truncated or malformed, or has a path outside the album."""
    try:
        fields = json.loads(line)
        if not isinstance(fields, dict):
            fields = _convert_legacy_fields(fields, watch_roots)
        entry = ManifestEntry(
            name=fields["name"],
            root=AlbumRoot(*map(str, fields["root"])),
            picture_hash=str(fields["picture_hash"]),
            content_hash=str(fields["content_hash"]),
            fingerprint=WriteFingerprint(*map(int, fields["stamp"])),
            source_fingerprint=WriteFingerprint(*map(int, fields["source_stamp"])) if fields["source_stamp"] else None,
            original_hash=str(fields["original_hash"]) if fields.get("original_hash") else None,
            is_committed=bool(fields.get("is_committed")),
            source_hash=str(fields["source_hash"]) if fields.get("source_hash") else None,
            rendition_digest=str(fields["rendition"]) if fields.get("rendition") else None,
        )
        paths = PurePath(entry.name), PurePath(entry.root.prefix)
    except KeyError, ValueError, TypeError:
        return None
    is_outside = not paths[0].parts or any(path.anchor or ".." in path.parts or "\0" in str(path) for path in paths)
    return None if is_outside else entry


def _convert_legacy_fields(fields: list[Any], watch_roots: Collection[PurePath]) -> dict[str, Any]:
    """Convert the array that versions up to 0.2.0 wrote, which has absolute paths."""
    (name, _, photo_path, picture_hash), _, fingerprint, content_hash, *commit_flags = fields
    directory, prefix = PurePath(photo_path).parent, PurePath(name).parent
    outermost_root = min((root for root in watch_roots if directory.is_relative_to(root)), default=None)
    while prefix.name and prefix.name == directory.name and directory != outermost_root:
        directory, prefix = directory.parent, prefix.parent
    return {
        "name": name,
        "root": [hash_path(directory), "".join(f"{part}/" for part in prefix.parts)],
        "picture_hash": picture_hash,
        "content_hash": content_hash,
        "stamp": fingerprint,
        "source_stamp": None,
        "is_committed": any(commit_flags),
    }

"""Selection of the library files that an album should contain."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from albumd.copies.consent import has_unapproved_invented_eyes
from albumd.copies.naming import CONVERTED_SUFFIXES, COPY_INFIX
from albumd.corrections.plan import PCA_METHOD
from albumd.db.queries.copies import get_copy_by_original
from albumd.db.queries.exports import (
    AlbumPhoto,
    SourceFile,
    expand_to_shots,
    list_album_photos,
    restrict_to_directories,
)
from albumd.db.queries.photo_list import MATCH_ALL, PhotoCondition, PhotoQuery, build_id_condition
from albumd.db.queries.photos import get_photo_by_path
from albumd.export.album_layout import AlbumLayout, normalise_name
from albumd.export.album_manifest import AlbumRoot, ManifestEntry, Rendition, build_identity_key
from albumd.export.album_options import AlbumOptions
from albumd.filesystem.timeouts import is_present
from albumd.imaging.formats import is_jpeg_name
from albumd.indexer.videos import flag_unrelated_videos
from albumd.library.queries.highlights import find_highlights
from albumd.library.queries.photo_list import resolve_query
from albumd.library.scan import index_photos
from albumd.library.session import Library

# These filters ask for spare shots. They and the others in `_JUNK_FLAGS` ask for documents, screenshots or misfires.
_SPARE_FLAGS = frozenset({"spare", "rejected"})
_JUNK_FLAGS = _SPARE_FLAGS | {"blurry", "badly_exposed"}
_ESTIMATED_JPEG_BYTES_PER_PIXEL = 0.3


class Selection(NamedTuple):
    """The shots that an album should contain."""

    keepers: list[AlbumPhoto]
    """One version of each shot."""
    unread_count: int
    """The matching photos that are not analysed."""
    junk_counts: Counter[str]
    """The shots that were excluded, by `AlbumPhoto.junk_kind`."""


class AlbumItem(NamedTuple):
    """A file that the album should contain."""

    name: str
    root: AlbumRoot
    source: SourceFile
    photo: AlbumPhoto
    rendition: Rendition | None = None
    """None if the file is a byte-for-byte copy of `source`."""

    @property
    def estimated_bytes(self) -> int:
        """The file's size, which is exact unless it is resized."""
        if self.rendition is None:
            return self.source.size_bytes
        pixel_count = min(self.photo.pixel_count or 0, self.rendition.max_side_pixels**2 * 3 // 4)
        return round(pixel_count * _ESTIMATED_JPEG_BYTES_PER_PIXEL)

    @property
    def identity_key(self) -> tuple[str, bool]:
        """The result of `build_identity_key` for this file."""
        return build_identity_key(self.photo.picture_hash, self.name)

    @property
    def original_hash(self) -> str | None:
        """See `ManifestEntry.original_hash`."""
        is_derived = self.source is self.photo.copy and not self.source.is_edited
        return self.photo.original.content_hash if is_derived and self.photo.original else None


def select_shots(
    library: Library,
    options: AlbumOptions,
    directories: Sequence[Path],
    layout: AlbumLayout,
    entries: Collection[ManifestEntry],
) -> Selection:
    """Return the shots below `directories` (empty for all) of which any version passes the filters of `options`."""
    query, directory_paths = options.query, list(map(os.fsencode, directories))
    condition = MATCH_ALL
    if query != PhotoQuery():
        with library.db.begin_read() as connection:
            condition = restrict_to_directories(resolve_query(connection, replace(query, top=None)), directory_paths)
            if query.top is not None:
                highlights = find_highlights(connection, condition, query.top)
                condition = build_id_condition([highlight.file_id for highlight in highlights])
        condition = expand_to_shots(condition)
    # A highlight is spare or junk only if the user pinned it.
    return select_keepers(
        library,
        restrict_to_directories(condition, directory_paths),
        layout,
        entries,
        is_spare_included=bool(query.top or query.flags & _SPARE_FLAGS),
        is_junk_included=bool(query.top or query.flags & _JUNK_FLAGS or options.is_junk_included),
    )


def select_keepers(
    library: Library,
    condition: PhotoCondition,
    layout: AlbumLayout,
    entries: Collection[ManifestEntry],
    *,
    is_spare_included: bool,
    is_junk_included: bool,
) -> Selection:
    """Return the best version of each shot, among the photos that satisfy `condition`."""
    photos = load_album_photos(library, condition)
    stale_photos = [
        photo for photo in photos if photo.status == "ok" and photo.copy and not is_present(photo.copy.path)
    ]
    if stale_photos:
        index_photos(library, [_decode_path(photo.path) for photo in stale_photos])
        photos = load_album_photos(library, condition)
    exported_keys = {(os.path.dirname(entry.name), entry.picture_hash) for entry in entries}
    verified_videos = {(entry.picture_hash, entry.source_fingerprint) for entry in entries}

    def get_sort_key(photo: AlbumPhoto) -> tuple[bool, int, bool, bool, bool, bytes]:
        prefix = layout.map_directory(_decode_path(photo.path).parent)[1]
        is_new = (prefix.rstrip("/"), photo.picture_hash) not in exported_keys
        return not photo.is_main_version, photo.version_rank or 0, not photo.copy, not photo.video, is_new, photo.path

    while True:
        shots = defaultdict(list)
        for photo in photos:
            if photo.shot_id is not None and (is_spare_included or not photo.is_spare):
                shots[photo.shot_id].append(photo)
        keepers, junk_counts = [], Counter[str]()
        for versions in shots.values():
            keeper = min(versions, key=get_sort_key) if versions[1:] else versions[0]
            if keeper.junk_kind and not is_junk_included and not any(photo.is_favourite for photo in versions):
                junk_counts[keeper.junk_kind] += 1
            else:
                keepers.append(keeper)
        unverified_videos = {
            (photo.picture_hash, photo.video.fingerprint): (photo.file_id, photo.video.path)
            for photo in keepers
            if photo.status == "ok" and photo.video and not photo.copy
            if (photo.picture_hash, photo.video.fingerprint) not in verified_videos
        }
        if not flag_unrelated_videos(library.db, library.workers, dict(unverified_videos.values())):
            return Selection(keepers, sum(photo.shot_id is None for photo in photos), junk_counts)
        photos = load_album_photos(library, condition)


def build_items(keepers: list[AlbumPhoto], layout: AlbumLayout, options: AlbumOptions) -> Iterator[AlbumItem]:
    """Yield the album's files. A video follows its photo, and an unconverted file has priority for its name.

    A resized album has no videos, since they are large and may contain a location.
    """

    def get_converted_format(photo: AlbumPhoto) -> str | None:
        if options.max_side_pixels:
            return None if is_jpeg_name(os.fsdecode(photo.path)) else "jpeg"
        return photo.copy.converted_to if photo.copy else None

    used_names: set[str] = set()
    for photo in sorted(keepers, key=lambda photo: (bool(get_converted_format(photo)), photo.path)):
        path, source = _decode_path(photo.path), photo.copy or photo.original
        if source is None:  # re-queued by a concurrent scan
            continue
        root, prefix = layout.map_directory(path.parent)
        name = prefix + path.name
        if converted_format := get_converted_format(photo):
            suffix = CONVERTED_SUFFIXES[converted_format]
            candidates = os.path.splitext(name)[0] + suffix, name + suffix
            unused_names = (candidate for candidate in candidates if normalise_name(candidate) not in used_names)
            name = next(unused_names, name + COPY_INFIX + suffix)
        used_names.add(normalise_name(name))
        yield AlbumItem(name, root, source, photo, _build_rendition(photo, options))
        if photo.video and not photo.copy and not options.max_side_pixels:
            yield AlbumItem(prefix + photo.video.path.name, root, photo.video, photo)


def load_album_photos(library: Library, condition: PhotoCondition) -> list[AlbumPhoto]:
    """Return the photos that satisfy `condition`, each with its copy only if an album may contain that."""
    with library.db.begin_read() as connection:
        photos = list_album_photos(connection, condition, PCA_METHOD)
    return [_exclude_unapproved_copy(library, photo) for photo in photos]


def _build_rendition(photo: AlbumPhoto, options: AlbumOptions) -> Rendition | None:
    if options.max_side_pixels is None:
        return None
    coordinates = None
    if options.is_location_kept and photo.latitude is not None and photo.longitude is not None:
        coordinates = photo.latitude, photo.longitude
    return Rendition(options.max_side_pixels, photo.taken_at, coordinates)


def _exclude_unapproved_copy(library: Library, photo: AlbumPhoto) -> AlbumPhoto:
    if not (photo.copy and photo.copy.has_invented_eyes):
        return photo
    path = _decode_path(photo.path)
    with library.db.begin_read() as connection:
        original, copy = get_photo_by_path(connection, path), get_copy_by_original(connection, path)
        if original and copy and not has_unapproved_invented_eyes(connection, original, copy):
            return photo
    return photo._replace(copy=None, is_copy_excluded=True)


def _decode_path(path: bytes) -> Path:
    return Path(os.fsdecode(path))

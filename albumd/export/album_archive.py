"""A ZIP archive of the files that a new album of the same photos would contain, produced as a stream."""

import io
import os
from collections.abc import Buffer, Iterator, Sequence
from itertools import count
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from albumd.db.queries.exports import expand_to_shots
from albumd.db.queries.photo_list import build_id_condition
from albumd.errors import AlbumdError, OfflineError
from albumd.export.album_contents import check_source, iter_contents
from albumd.export.album_layout import AlbumLayout, add_counter, normalise_name
from albumd.export.album_options import AlbumOptions
from albumd.export.album_sources import AlbumItem, build_items, select_keepers
from albumd.filesystem.paths import format_path
from albumd.library.session import Library
from albumd.library.watch_roots import list_watch_root_paths
from albumd.workers.pool import WorkerPool


class _ChunkBuffer(io.RawIOBase):
    """An unseekable output, which makes `ZipFile` write each entry's size and checksum after its data."""

    def __init__(self) -> None:
        self._data = bytearray()

    def write(self, data: Buffer, /) -> int:
        self._data += data
        return memoryview(data).nbytes

    def take_bytes(self) -> bytes:
        """Return and discard the buffered bytes."""
        data, self._data = self._data, bytearray()
        return bytes(data)


def stream_archive(library: Library, file_ids: Sequence[int], max_side_pixels: int | None) -> Iterator[bytes]:
    """Check the sources of the shots of `file_ids`, and return a lazy iterator over the archive's bytes.

    The iterator raises OSError, before the archive's central directory, if a source changes after the check.

    Raises:
        AlbumdError: A source is offline, missing or changed since the last scan.
    """
    layout = AlbumLayout([Path(os.fsdecode(path)) for path in list_watch_root_paths(library)], ())
    condition = expand_to_shots(build_id_condition(file_ids))
    keepers = select_keepers(library, condition, layout, (), is_spare_included=True, is_junk_included=True).keepers
    if offline_photo := next((photo for photo in keepers if photo.status != "ok"), None):
        raise OfflineError(f"{os.fsdecode(offline_photo.path)} is offline, so the download would be incomplete.")
    items = list(build_items(keepers, layout, AlbumOptions(max_side_pixels=max_side_pixels)))
    for item in items:
        try:
            check_source(item)
        except OSError as error:
            raise AlbumdError(
                f"Cannot read {item.source.path}: {error.strerror or 'it has changed'}. Run `albumd scan`."
            ) from error
    return _generate_archive(library.workers, items)


def _generate_archive(workers: WorkerPool, items: Sequence[AlbumItem]) -> Iterator[bytes]:
    buffer, used_names = _ChunkBuffer(), set[str]()
    with ZipFile(buffer, "w") as archive:
        for item, blocks in zip(items, iter_contents(workers, items), strict=True):
            candidates = (add_counter(format_path(item.name), counter) for counter in count(1))
            name = next(candidate for candidate in candidates if normalise_name(candidate) not in used_names)
            used_names.add(normalise_name(name))
            info = ZipInfo.from_file(item.source.path, name, strict_timestamps=False)
            # Photos do not compress, but streaming readers cannot find the end of a ZIP_STORED entry.
            info.compress_type, info.compress_level = ZIP_DEFLATED, 0
            with archive.open(info, "w") as entry:
                for block in blocks:
                    entry.write(block)
                    yield buffer.take_bytes()
    yield buffer.take_bytes()

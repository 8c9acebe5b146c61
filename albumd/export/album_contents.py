"""The bytes of album files: copied from their sources, or resized in workers."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path

import xxhash

from albumd.errors import UnreadablePhotoError
from albumd.export.album_sources import AlbumItem
from albumd.filesystem.fingerprints import is_unchanged_since_indexing
from albumd.workers.pool import WorkerPool
from albumd.workers.process import WorkerLostError

_BLOCK_SIZE_BYTES = 2**18
_JOBS_PER_WORKER = 2


class SourceChangedError(OSError):
    """A library file's content differs from the index."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"the content of {path} differs from the index")


def iter_contents(workers: WorkerPool, items: Iterable[AlbumItem]) -> Generator[Iterator[bytes]]:
    """Yield a lazy iterator over the blocks of each of `items`, while workers resize a bounded number of later ones.

    An iterator raises OSError if its source is unreadable or differs from the index, possibly after its last block.
    """
    pending_contents: deque[Iterator[bytes]] = deque()
    for item in items:
        if item.rendition is None:
            pending_contents.append(_read_verified_blocks(item))
        else:
            job_name = f"{__package__}.album_resize_job:resize_photo"
            future = workers.submit(job_name, item.source.path, item.source.content_hash, item.rendition)
            pending_contents.append(_await_resized_jpeg(item, future))
        if item.rendition is None or len(pending_contents) > _JOBS_PER_WORKER * workers.worker_count:
            yield pending_contents.popleft()
    yield from pending_contents


def has_indexed_fingerprint(item: AlbumItem) -> bool:
    """Return whether the source of `item` still has its indexed size and modification time."""
    return is_unchanged_since_indexing(item.source.path.stat(), *item.source.fingerprint)


def check_source(item: AlbumItem) -> None:
    """Raise OSError if the source of `item` is missing or has changed. A matching fingerprint avoids any read."""
    source = item.source
    if not has_indexed_fingerprint(item) and (not source.content_hash or hash_file(source.path) != source.content_hash):
        raise SourceChangedError(source.path)


def hash_file(path: Path) -> str:
    """Return the content hash that the index uses for `path`."""
    digest = xxhash.xxh3_128()
    for block in _read_blocks(path):
        digest.update(block)
    return digest.hexdigest()


def _read_blocks(path: Path) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_BLOCK_SIZE_BYTES):
            yield block


def _read_verified_blocks(item: AlbumItem) -> Iterator[bytes]:
    digest, source = xxhash.xxh3_128(), item.source
    for block in _read_blocks(source.path):
        digest.update(block)
        yield block
    if not (digest.hexdigest() == source.content_hash if source.content_hash else has_indexed_fingerprint(item)):
        raise SourceChangedError(source.path)


def _await_resized_jpeg(item: AlbumItem, future: Future[bytes | None]) -> Iterator[bytes]:
    try:
        jpeg = future.result()
    except (UnreadablePhotoError, WorkerLostError, MemoryError) as error:
        raise OSError(f"cannot resize {item.source.path}: {str(error) or 'out of memory'}") from error
    if jpeg is None:
        raise SourceChangedError(item.source.path)
    yield jpeg

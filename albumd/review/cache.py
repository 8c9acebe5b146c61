"""A size-limited LRU cache of previews on disk. The images from one decode share one ZIP file."""

import logging
import os
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Lock
from zipfile import BadZipFile, ZipFile

log = logging.getLogger(__name__)

PreviewBundle = dict[str, bytes]


class PreviewCache:
    """A thread-safe preview cache. Only the process that serves the page uses `directory`."""

    def __init__(self, directory: Path, max_bytes: int) -> None:
        self._directory = directory
        self._max_bytes = max_bytes
        self._lock = Lock()
        self._pending_renders: dict[str, Future[PreviewBundle]] = {}
        self._entry_bytes: OrderedDict[str, int] = OrderedDict()
        self._total_bytes = 0
        entries = [(path, path.stat()) for path in directory.glob("*")]
        for path, stat in sorted(entries, key=lambda entry: entry[1].st_mtime):
            self._track_entry(path.name, stat.st_size)

    def get_or_render(self, key: str, name: str, render_bundle: Callable[[], PreviewBundle]) -> bytes | None:
        """Return the preview `name` of the bundle `key`, or None if the bundle has no such preview.

        On a cache miss, concurrent callers with the same `key` share one call of `render_bundle`.
        """
        with self._lock:
            # A corrupt ZIP header can also raise the last three.
            with suppress(OSError, BadZipFile, EOFError, RuntimeError, ValueError):
                return self._read_preview(key, name)
            is_first_caller = key not in self._pending_renders
            future = self._pending_renders.setdefault(key, Future())
        if is_first_caller:
            try:
                future.set_result(render_bundle())
                self._store_bundle(key, future.result())
            except BaseException as error:
                future.set_exception(error)
            finally:
                with self._lock:
                    del self._pending_renders[key]
        return future.result().get(name)

    def _read_preview(self, key: str, name: str) -> bytes | None:
        with ZipFile(self._directory / key) as archive:
            preview = archive.read(name) if name in archive.namelist() else None
        os.utime(self._directory / key)
        if key in self._entry_bytes:
            self._entry_bytes.move_to_end(key)
        return preview

    def _store_bundle(self, key: str, bundle: PreviewBundle) -> None:
        """Write `bundle`. A file truncated by a crash has no ZIP central directory, so it reads as a cache miss."""
        path = self._directory / key
        with self._lock:
            try:
                # A cache cleaner may delete the directory at any time.
                self._directory.mkdir(0o700, parents=True, exist_ok=True)
                with ZipFile(path, "w") as archive:
                    for name, preview in bundle.items():
                        archive.writestr(name, preview)
                self._track_entry(key, path.stat().st_size)
            except OSError as error:
                log.warning("Cannot cache previews in %s: %s", self._directory, error.strerror)
                with suppress(OSError):
                    path.unlink()

    def _track_entry(self, key: str, size_bytes: int) -> None:
        self._total_bytes += size_bytes - self._entry_bytes.pop(key, 0)
        self._entry_bytes[key] = size_bytes
        while self._total_bytes > self._max_bytes:
            oldest_key, freed_bytes = self._entry_bytes.popitem(last=False)
            self._total_bytes -= freed_bytes
            with suppress(OSError):
                (self._directory / oldest_key).unlink()

"""Platform-specific file system watchers. An event only indicates which path to reconcile."""

import errno
import os
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from albumd.imaging.formats import is_photo_name
from albumd.imaging.sidecars.companions import get_companion_kind

if TYPE_CHECKING or sys.platform == "linux":
    from inotify_simple import INotify, flags

# Above this many paths, a rescan is cheaper and needs no memory.
MAX_PENDING_PATHS = 20_000


class ChangedPaths:
    """A deduplicated set of changed paths, filled by the watcher's threads and drained by one other thread."""

    def __init__(self) -> None:
        self.change_event = threading.Event()
        self._lock = threading.Lock()
        self._paths: dict[bytes, bool] = {}
        self._has_lost_events = False

    def add_path(self, path: bytes, *, is_directory: bool) -> None:
        """Record a change at `path`. Hidden files, and files other than photos and companions, are ignored."""
        name = os.fsdecode(os.path.basename(path))
        if not is_directory and (name.startswith(".") or not (is_photo_name(name) or get_companion_kind(name))):
            return
        with self._lock:
            if len(self._paths) < MAX_PENDING_PATHS:
                self._paths[path] = is_directory or self._paths.get(path, False)
            else:
                self._has_lost_events = True
        self.change_event.set()

    def mark_events_lost(self) -> None:
        """Record that events were dropped, so that a rescan is required."""
        with self._lock:
            self._has_lost_events = True
        self.change_event.set()

    def drain_paths(self) -> tuple[dict[bytes, bool], bool]:
        """Return and reset the paths, each mapped to whether it is a directory, and whether events were lost."""
        self.change_event.clear()
        with self._lock:
            changes = self._paths, self._has_lost_events
            self._paths, self._has_lost_events = {}, False
        return changes


class Watcher(Protocol):
    """A source of change events. Methods that add a watch raise OSError when the system's limit is reached."""

    def watch_tree(self, watch_root: bytes) -> None:
        """Watch the tree under `watch_root`. Call this before each walk of it."""

    def watch_directory(self, directory: bytes) -> None:
        """Watch `directory`. Call this before listing it. Ignored directories are never listed or watched."""

    def retain_watches(self, directories: Collection[bytes]) -> None:
        """Remove every watch whose path is not in `directories`."""

    def close(self) -> None:
        """Stop watching."""


def create_watcher(changed_paths: ChangedPaths) -> Watcher:
    """Create the watcher for this platform, which reports to `changed_paths`."""
    return DirectoryWatcher(changed_paths) if sys.platform == "linux" else TreeWatcher(changed_paths)


class TreeWatcher(events.FileSystemEventHandler):
    """The watcher for macOS and Windows, where one watch covers a whole tree with no cost per directory."""

    def __init__(self, changed_paths: ChangedPaths) -> None:
        self._changed_paths = changed_paths
        self._watches: dict[bytes, ObservedWatch] = {}
        self._observer = Observer()
        self._observer.start()

    def watch_tree(self, watch_root: bytes) -> None:
        """Recreate the watch on `watch_root`, because a watch stops silently when its directory is removed."""
        self.retain_watches(self._watches.keys() - {watch_root})
        if os.path.isdir(watch_root):
            self._watches[watch_root] = self._observer.schedule(self, os.fsdecode(watch_root), recursive=True)

    def watch_directory(self, directory: bytes) -> None:
        """Do nothing, because `watch_tree` covers `directory`."""

    def retain_watches(self, directories: Collection[bytes]) -> None:
        """Remove every watch whose path is not in `directories`."""
        for path in [path for path in self._watches if path not in directories]:
            self._observer.unschedule(self._watches.pop(path))

    def close(self) -> None:
        """Stop the observer thread."""
        self._observer.stop()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        """Record the paths of a watchdog `event`."""
        if isinstance(event, events.EventsLostEvent):
            self._changed_paths.mark_events_lost()
        elif not isinstance(event, events.DirModifiedEvent | events.FileOpenedEvent | events.FileClosedNoWriteEvent):
            # Windows does not report whether a deleted entry was a directory.
            is_directory = event.is_directory or isinstance(event, events.FileDeletedEvent)
            for path in filter(None, (event.src_path, event.dest_path)):
                self._changed_paths.add_path(os.fsencode(path), is_directory=is_directory)


class DirectoryWatcher:
    """The watcher for Linux, where inotify needs one watch per directory and limits their number.

    watchdog's recursive observer would also watch a NAS's thumbnails and snapshots, and its non-recursive observer
    needs one thread per directory. This class uses one thread, and watches only the directories that albumd lists.
    """

    def __init__(self, changed_paths: ChangedPaths) -> None:
        self._changed_paths = changed_paths
        self._inotify: INotify | None = None
        self._watches: dict[int, bytes] = {}

    def watch_tree(self, watch_root: bytes) -> None:
        """Do nothing, because each directory is added by `watch_directory`."""

    def watch_directory(self, directory: bytes) -> None:
        """Watch `directory`. A watch is bound to an inode, so after a move this updates the existing watch's path."""
        if self._inotify is None:
            self._inotify = INotify()
            threading.Thread(target=self._read_events, args=(self._inotify,), daemon=True).start()
        entry_flags = flags.CREATE | flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB | flags.DELETE
        move_flags = flags.MOVED_FROM | flags.MOVED_TO | flags.MOVE_SELF | flags.DELETE_SELF
        try:
            self._watches[self._inotify.add_watch(directory, entry_flags | move_flags)] = directory
        except OSError as error:  # The subsequent listing reports any other error.
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                raise

    def retain_watches(self, directories: Collection[bytes]) -> None:
        """Remove every watch whose path is not in `directories`."""
        for watch, directory in self._watches.copy().items():
            if self._inotify and directory not in directories:
                self._watches.pop(watch, None)
                with suppress(OSError):  # The kernel removes the watch of a deleted directory.
                    self._inotify.rm_watch(watch)

    def close(self) -> None:
        """Remove all watches."""
        self.retain_watches(())

    def _read_events(self, inotify: INotify) -> None:
        while True:
            for watch, mask, _, name in inotify.read():
                if mask & flags.Q_OVERFLOW:
                    self._changed_paths.mark_events_lost()
                elif mask & flags.IGNORED:
                    self._watches.pop(watch, None)
                elif directory := self._watches.get(watch):
                    path = os.path.join(directory, os.fsencode(name)) if name else directory
                    self._changed_paths.add_path(path, is_directory=not name or bool(mask & flags.ISDIR))

"""Timeouts for file system calls that can block indefinitely, such as those to an unreachable network share.

Such a call cannot be interrupted, so it runs in a separate thread, which is abandoned on timeout.
"""

import errno
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial, wraps
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate

from albumd.filesystem.paths import find_volume_path

CallQueue = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

IO_TIMEOUT_REASON = "not answering"
# A command waits for NAS disks to spin up. The daemon has other watch roots to serve, and retries later.
COMMAND_TIMEOUT_SECONDS, DAEMON_TIMEOUT_SECONDS = 60.0, 10.0
# A transfer reports no progress during fsync, so its timeout grows with its size at this rate.
MIN_BYTES_PER_SECOND = 500_000
IO_THREAD_NAME = "disk"


class IoTimeoutError(OSError):
    """A timed-out call to the volume at `volume_path`."""

    def __init__(self, volume_path: bytes) -> None:
        super().__init__(errno.ETIMEDOUT, IO_TIMEOUT_REASON)
        self.volume_path = volume_path

    def __str__(self) -> str:
        return f"{os.fsdecode(self.volume_path)} is {IO_TIMEOUT_REASON}."


class TimedIoRunner:
    """A runner of I/O calls with timeouts per volume: a watch root, the output directory or a mount point."""

    def __init__(self) -> None:
        self.timeout_seconds = COMMAND_TIMEOUT_SECONDS
        self.volume_paths: frozenset[bytes] = frozenset()
        """The volumes that `call_with_timeout` distinguishes, so that a timeout on one does not affect another."""
        self._expiry_future: Future[None] = Future()
        self._timed_out_calls: dict[bytes, Future[Any]] = {}
        self._idle_queues: list[CallQueue] = []

    def run_with_timeout[Result](
        self, volume_path: bytes, call: Callable[[], Result], get_progress: Callable[[], int] = lambda: 0
    ) -> Result:
        """Run `call` in an I/O thread, and return its result.

        Raises IoTimeoutError if `get_progress` does not change for `timeout_seconds`. Until the abandoned call returns,
        every other call for `volume_path` raises it immediately.
        """
        if (previous_future := self._timed_out_calls.get(volume_path)) and not previous_future.done():
            raise IoTimeoutError(volume_path)
        future: Future[Result] = Future()
        last_progress = get_progress()
        expiry_future = self._expiry_future
        futures: list[Future[Any]] = [future, expiry_future]
        self._acquire_call_queue().put((call, future))
        while future not in wait(futures, self.timeout_seconds, FIRST_COMPLETED).done:
            if expiry_future.done() or last_progress == (last_progress := get_progress()):
                self._timed_out_calls[volume_path] = future
                raise IoTimeoutError(volume_path)
        return future.result()

    def expire_pending_calls(self) -> None:
        """Make every pending call raise IoTimeoutError."""
        expiry_future, self._expiry_future = self._expiry_future, Future()
        expiry_future.set_result(None)

    def is_directory(self, volume_path: bytes, path: bytes) -> bool:
        """Return whether `path` is a directory, or False on timeout."""
        try:
            return self.run_with_timeout(volume_path, lambda: os.path.isdir(path))
        except IoTimeoutError:
            return False

    def _acquire_call_queue(self) -> CallQueue:
        """Return the queue of an idle or new daemon thread. An executor's threads would block interpreter exit."""
        try:
            return self._idle_queues.pop()
        except IndexError:
            call_queue = CallQueue()
            threading.Thread(target=self._run_calls, args=(call_queue,), name=IO_THREAD_NAME, daemon=True).start()
            return call_queue

    def _run_calls(self, call_queue: CallQueue) -> None:
        while True:
            call, future = call_queue.get()
            try:
                complete_future = partial(future.set_result, call())
            except Exception as error:
                complete_future = partial(future.set_exception, error)
            self._idle_queues.append(call_queue)
            complete_future()
            del call, future, complete_future


io_runner = TimedIoRunner()


def call_with_timeout[T](path: Path | bytes, call: Callable[[], T], byte_count: int = 0) -> T:
    """Run `call`, which accesses `path` and transfers `byte_count` bytes. Raises IoTimeoutError on timeout.

    A call that timed out may still complete later, so it must hold no lock and must not use the index.
    """
    if threading.current_thread().name == IO_THREAD_NAME:  # the enclosing call has a timeout already
        return call()
    start_time = time.monotonic()

    def count_allowed_timeouts() -> int:
        return int(min(time.monotonic() - start_time, byte_count / MIN_BYTES_PER_SECOND) // io_runner.timeout_seconds)

    return io_runner.run_with_timeout(
        find_volume_path(os.fsencode(path), io_runner.volume_paths), call, count_allowed_timeouts
    )


def add_timeout[**P, T](function: Callable[Concatenate[Path, P], T]) -> Callable[Concatenate[Path, P], T]:
    """Decorate a function whose first argument is the path that it accesses, with `call_with_timeout`."""

    @wraps(function)
    def call_function(path: Path, /, *arguments: P.args, **options: P.kwargs) -> T:
        return call_with_timeout(path, lambda: function(path, *arguments, **options))

    return call_function


def stat_path(path: Path) -> os.stat_result:
    """Return `path.stat()`, or raise IoTimeoutError."""
    return call_with_timeout(path, path.stat)


def is_present(path: Path) -> bool:
    """Return `os.path.lexists(path)`. A timeout raises IoTimeoutError, and is never reported as False."""
    return call_with_timeout(path, lambda: os.path.lexists(path))


def is_directory(path: Path) -> bool:
    """Return `path.is_dir()`, or raise IoTimeoutError."""
    return call_with_timeout(path, path.is_dir)


def read_file(path: Path) -> bytes:
    """Return the bytes of `path`, with a timeout that grows with its size."""
    return call_with_timeout(path, path.read_bytes, stat_path(path).st_size)

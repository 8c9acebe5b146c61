"""A process pool in which a crash, timeout or out-of-memory error fails only the job that caused it."""

import os
import pickle
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, overload

from albumd.config import MAX_WORKERS, IndexSettings
from albumd.workers.process import PoolClosedError, Worker, WorkerLostError

# A job fails only after this many lost workers, because another job's memory use may have killed the first.
MAX_ATTEMPTS = 3
JOB_TIMEOUT_SECONDS = IndexSettings().timeout_seconds
IDLE_TIMEOUT_SECONDS = 20.0
# A worker's peak memory while correcting a 12 MP photo, and the memory reserved for the daemon and the system.
WORKER_MEMORY_BYTES = 350 * 2**20
RESERVED_BYTES = 400 * 2**20


class WorkerPool:
    """A thread-safe pool whose workers start on demand and exit after `idle_timeout_seconds` without a job."""

    def __init__(
        self,
        worker_count: int | None = None,
        *,
        max_worker_count: int = MAX_WORKERS,
        models_directory: Path | None = None,
        job_timeout_seconds: float = JOB_TIMEOUT_SECONDS,
        idle_timeout_seconds: float = IDLE_TIMEOUT_SECONDS,
    ) -> None:
        self._worker_count = worker_count
        self._max_worker_count = max_worker_count
        self._models_directory = models_directory
        self._job_timeout_seconds = job_timeout_seconds
        self._idle_timeout_seconds = idle_timeout_seconds
        self._condition = threading.Condition()
        self._jobs: deque[tuple[Future[Any], bytes]] = deque()
        self._workers: dict[Worker, threading.Thread] = {}
        self._running_jobs: dict[Future[Any], Worker] = {}
        self._is_closed = False

    @property
    def worker_count(self) -> int:
        """The maximum number of workers. The default depends on the available cores and memory."""
        if self._worker_count is None:
            self._worker_count = compute_worker_count(*_get_resource_limits())
        return min(self._worker_count, self._max_worker_count)

    @overload
    def submit(self, function: str, /, *arguments: object) -> Future[Any]: ...

    @overload
    def submit[Result](self, function: Callable[..., Result], /, *arguments: object) -> Future[Result]: ...

    def submit(self, function: str | Callable[..., Any], /, *arguments: object) -> Future[Any]:
        """Run `function` in a worker. Pass a "module:function" string to avoid importing it in this process.

        The future holds its result, its exception or a WorkerLostError. A job may be retried, so it must be idempotent.
        """
        future: Future[Any] = Future()
        job = pickle.dumps((function, arguments))
        with self._condition:
            if self._is_closed:
                future.set_exception(PoolClosedError("albumd is stopping."))
                return future
            self._jobs.append((future, job))
            self._start_worker_if_needed()
            self._condition.notify()
        return future

    def abandon_job(self, future: Future[Any]) -> None:
        """Cancel the job of `future`. Its worker is replaced at once, because one blocked on I/O may be unkillable."""
        with self._condition:
            if future.cancel() or (worker := self._running_jobs.pop(future, None)) is None:
                return
            del self._workers[worker]
            self._start_worker_if_needed()
        worker.terminate()

    def close(self) -> None:
        """Kill the workers. Unfinished jobs fail with PoolClosedError."""
        with self._condition:
            self._is_closed = True
            workers = dict(self._workers)
            self._condition.notify_all()
        for worker in workers:
            worker.terminate()
        for thread in filter(threading.Thread.is_alive, workers.values()):  # Ctrl-C can precede a thread's start
            thread.join(timeout=5)  # a worker blocked on a network share may be unkillable

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_worker_if_needed(self) -> None:
        if len(self._workers) < min(self.worker_count, len(self._running_jobs) + len(self._jobs)):
            worker = Worker(self._models_directory, self._job_timeout_seconds)
            self._workers[worker] = threading.Thread(target=self._dispatch_jobs, args=(worker,), daemon=True)
            self._workers[worker].start()

    def _dispatch_jobs(self, worker: Worker) -> None:
        while worker in self._workers:
            with self._condition:
                self._condition.wait_for(lambda: self._jobs or self._is_closed, self._idle_timeout_seconds)
                if not self._jobs:
                    del self._workers[worker]
                    break
                future, job = self._jobs.popleft()
                if not future.set_running_or_notify_cancel():
                    continue
                self._running_jobs[future] = worker
            is_successful, outcome = self._run_with_retries(worker, job)
            with self._condition:
                self._running_jobs.pop(future, None)
            (future.set_result if is_successful else future.set_exception)(outcome)
            del future, job, outcome
        worker.stop()

    def _run_with_retries(self, worker: Worker, job: bytes) -> tuple[bool, Any]:
        for _ in range(MAX_ATTEMPTS):
            try:
                return worker.run_job(job)
            except WorkerLostError as error:
                last_error = error
                if self._is_closed:
                    return False, PoolClosedError("albumd is stopping.")
            except Exception as error:  # this thread must survive any error to complete the future
                return False, error
        return False, last_error


def compute_worker_count(core_count: int, memory_bytes: int) -> int:
    """Return one worker per core, limited by `memory_bytes`, and at least 1."""
    return max(1, min(core_count, (memory_bytes - RESERVED_BYTES) // WORKER_MEMORY_BYTES))


def _get_resource_limits() -> tuple[int, int]:
    """Return the core count and the memory in bytes available to this process, within any cgroup limits."""
    import psutil

    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory_bytes = psutil.virtual_memory().total
    if limit := _read_cgroup_values("memory.max") or _read_cgroup_values("memory/memory.limit_in_bytes"):
        memory_bytes = min(memory_bytes, limit[0])
    if quota := _read_cgroup_values("cpu.max"):
        core_count = min(core_count, -(-quota[0] // quota[1]))
    return core_count, memory_bytes


def _read_cgroup_values(name: str) -> list[int]:
    try:
        return [int(field) for field in Path("/sys/fs/cgroup", name).read_text().split()]
    except OSError, ValueError:  # the file is missing, or contains "max"
        return []

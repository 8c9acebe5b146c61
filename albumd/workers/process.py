"""The parent's handle to one worker process, which reads jobs from stdin and writes results to stdout."""

import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from albumd.errors import AlbumdError

WORKER_ENVIRONMENT = {
    # There is one worker per core, so additional threads would only cause contention.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # By default glibc unmaps each photo's buffers, so the next photo incurs a page fault every 4 kB.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    # Larger buffers, such as a RAW's, are still mapped each time. Huge pages cut that cost to a third.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
SIGKILL = 9


class WorkerLostError(AlbumdError):
    """A worker's crash, timeout or out-of-memory error. The message is shown to the user as the failure reason."""


class WorkerTimeoutError(WorkerLostError):
    """A job that exceeded its timeout."""


class PoolClosedError(AlbumdError):
    """A job interrupted by shutdown. It does not indicate a problem with the photo."""


class WorkerStartError(AlbumdError):
    """A failure to start a worker or import its libraries. The cause is the installation, never a photo."""


class Worker:
    """A process that starts with the first job and restarts after it is lost. One thread calls `run_job` and `stop`."""

    def __init__(self, models_directory: Path | None, timeout_seconds: float) -> None:
        self._models_directory = models_directory
        self._timeout_seconds = timeout_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._start_lock = threading.Lock()
        self._is_terminated = False
        self._job_start_time: float | None = None
        self._stop_event = threading.Event()

    def run_job(self, job: bytes) -> tuple[bool, Any]:
        """Run the pickled `job`, and return (is_successful, result or exception). May raise WorkerLostError."""
        process = self._ensure_process()
        assert process.stdin and process.stdout
        self._job_start_time = start_time = time.monotonic()
        try:
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            response = pickle.load(process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            exit_code = process.wait()
            self.stop()
            raise self._build_exit_error(exit_code, time.monotonic() - start_time >= self._timeout_seconds) from None
        finally:
            self._job_start_time = None
        is_successful, outcome = pickle.loads(response)
        if isinstance(outcome, MemoryError):
            self.stop()
            raise WorkerLostError("there is not enough memory for it")
        return is_successful, outcome

    def terminate(self) -> None:
        """Kill the running job and reject further jobs. This method is thread-safe."""
        with self._start_lock:
            self._is_terminated = True
            if process := self._process:
                process.kill()

    def stop(self) -> None:
        """Kill the process and wait for it. The next job starts a new one."""
        if process := self._process:
            self._process = None
            self._stop_event.set()
            with suppress(OSError), process:  # __exit__ closes the pipes and waits
                process.kill()

    def _ensure_process(self) -> subprocess.Popen[bytes]:
        if self._process and self._process.poll() is not None:
            self.stop()
        with self._start_lock:
            if self._is_terminated:
                raise PoolClosedError("albumd is stopping.")
            if self._process is None:
                self._process, self._stop_event = self._start_process(), threading.Event()
                threading.Thread(
                    target=self._enforce_timeout, args=(self._process, self._stop_event), daemon=True
                ).start()
            return self._process

    def _enforce_timeout(self, process: subprocess.Popen[bytes], stop_event: threading.Event) -> None:
        """Kill `process` when a job times out. One thread per process runs this, waking only at possible deadlines."""
        remaining_seconds = self._timeout_seconds
        while not stop_event.wait(remaining_seconds):
            start_time = self._job_start_time
            remaining_seconds = self._timeout_seconds - (0 if start_time is None else time.monotonic() - start_time)
            if remaining_seconds <= 0:
                process.kill()
                return

    def _start_process(self) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "albumd.workers.child", str(self._models_directory or "")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # Decoders and LiteRT log to stderr, which would corrupt the progress bar.
                stderr=None if os.environ.get("ALBUMD_DEBUG") else subprocess.DEVNULL,
                env={**os.environ, **WORKER_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(sys.path)},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise WorkerStartError(f"Cannot start a worker process: {error.strerror}.") from error

    def _build_exit_error(self, exit_code: int, is_timed_out: bool) -> WorkerLostError:
        if is_timed_out:
            return WorkerTimeoutError(f"it took more than {self._timeout_seconds:g} seconds ([index] timeout_seconds)")
        if exit_code == -SIGKILL:
            return WorkerLostError("its worker was killed, most likely for lack of memory")
        return WorkerLostError(f"its worker crashed (exit code {exit_code})")

"""The worker process's entry point: run jobs at low priority until the parent exits."""

import os
import pickle
import pkgutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO

import psutil

from albumd.resources import set_models_directory
from albumd.workers.process import WorkerStartError

NICENESS = 10
# Makes Linux's OOM killer prefer a worker to the daemon and the user's other programs.
OOM_SCORE_ADJUSTMENT = "800"


def main() -> None:
    """Run pickled jobs from standard input, and write the pickled results to standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    requests, responses = _detach_pipes()
    jobs: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_jobs, args=(requests, jobs), daemon=True).start()
    _lower_priority()
    set_models_directory(Path(sys.argv[1]) if sys.argv[1] else None)
    while True:
        pickle.dump(_run_job(jobs.get()), responses)
        responses.flush()


def _detach_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the job pipes off the standard streams, where a library's output would corrupt a response."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def _read_jobs(requests: BinaryIO, jobs: SimpleQueue[bytes]) -> None:
    """Enqueue `requests`, and exit at EOF, even during a job. The pipe closes even if the parent gets SIGKILL."""
    try:
        while True:
            jobs.put(pickle.load(requests))
    finally:
        os._exit(0)


def _lower_priority() -> None:
    with suppress(OSError, psutil.Error):
        if sys.platform == "win32":
            psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            os.nice(NICENESS)
        if sys.platform == "linux":
            Path("/proc/self/oom_score_adj").write_text(OOM_SCORE_ADJUSTMENT)
            psutil.Process().ionice(psutil.IOPRIO_CLASS_BE, 7)


def _run_job(job: bytes) -> bytes:
    """Run the pickled `job`, and return a pickled (is_successful, result or exception) pair."""
    try:
        function, arguments = pickle.loads(job)
        if isinstance(function, str):
            function = pkgutil.resolve_name(function)
        return pickle.dumps((True, function(*arguments)))
    except ImportError as error:
        return pickle.dumps(
            (False, WorkerStartError(f"A worker cannot load a library ({error}). Install albumd again."))
        )
    except Exception as error:
        error.add_note(f"In a worker: {traceback.format_exc()}")
        return pickle.dumps((False, _make_portable_error(error)))


def _make_portable_error(error: Exception) -> Exception:
    """Return `error` as an exception that the parent can unpickle without importing a vision library."""
    if type(error).__module__.partition(".")[0] in ("builtins", "albumd"):
        return error
    portable_error = (
        MemoryError() if isinstance(error, MemoryError) else RuntimeError(f"{type(error).__name__}: {error}")
    )
    portable_error.__notes__ = error.__notes__
    return portable_error


if __name__ == "__main__":
    main()

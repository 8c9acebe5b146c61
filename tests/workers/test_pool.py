import os

import psutil
import pytest

from albumd.workers.pool import MAX_ATTEMPTS, WorkerPool, compute_worker_count
from albumd.workers.process import PoolClosedError, WorkerLostError, WorkerStartError
from tests.support.harness import wait_until

JOBS_MODULE = "tests.support.worker_jobs"


@pytest.fixture
def pool():
    with WorkerPool(2) as pool:
        yield pool


def test_worker_crash_fails_only_its_own_job(pool, tmp_path):
    crashing_future = pool.submit(f"{JOBS_MODULE}:crash_worker", tmp_path / "attempts")
    other_futures = [pool.submit(abs, -number) for number in range(20)]
    assert [future.result() for future in other_futures] == list(range(20))
    with pytest.raises(WorkerLostError, match="killed"):
        crashing_future.result()
    assert len((tmp_path / "attempts").read_text()) == MAX_ATTEMPTS


def test_job_is_retried_after_worker_crash(pool, tmp_path):
    assert pool.submit(f"{JOBS_MODULE}:crash_worker_once", tmp_path / "attempts").result() == "done"


def test_job_timeout_raises_worker_lost_error(tmp_path):
    with WorkerPool(1, job_timeout_seconds=0.3) as pool, pytest.raises(WorkerLostError, match="timeout_seconds"):
        pool.submit(f"{JOBS_MODULE}:block_forever", tmp_path / "attempts").result()


def test_job_errors_are_returned_as_portable_exceptions(pool):
    assert isinstance(pool.submit(int, "x").exception(), ValueError)
    assert type(pool.submit(f"{JOBS_MODULE}:raise_opencv_error").exception()) is RuntimeError
    assert isinstance(pool.submit("no_such_library:run").exception(), WorkerStartError)
    assert "not enough memory" in str(pool.submit(f"{JOBS_MODULE}:exhaust_memory").exception())
    assert pool.submit(f"{JOBS_MODULE}:write_to_stdout").result() == "clear"


def test_sequential_jobs_reuse_one_worker(pool):
    assert len({pool.submit(os.getpid).result() for _ in range(10)}) == 1


def test_idle_worker_exits_and_next_job_starts_another():
    with WorkerPool(1, idle_timeout_seconds=0.1) as pool:
        first_pid = pool.submit(os.getpid).result()
        wait_until(lambda: not psutil.pid_exists(first_pid))
        assert pool.submit(os.getpid).result() != first_pid


def test_close_fails_running_and_queued_jobs(tmp_path):
    with WorkerPool(1) as pool:
        futures = [pool.submit(f"{JOBS_MODULE}:block_forever", tmp_path / "attempts") for _ in range(3)]
        wait_until((tmp_path / "attempts").exists)
    assert all(isinstance(future.exception(), PoolClosedError) for future in [*futures, pool.submit(os.getpid)])


@pytest.mark.parametrize(
    ("core_count", "memory_gib", "expected_count"), [(4, 0.5, 1), (4, 1, 1), (2, 2, 2), (4, 2, 4), (16, 4, 10)]
)
def test_worker_count_is_limited_by_cores_and_memory(core_count, memory_gib, expected_count):
    assert compute_worker_count(core_count, int(memory_gib * 2**30)) == expected_count

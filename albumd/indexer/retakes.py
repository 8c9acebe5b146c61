"""Processing of the queue of bursts whose shots await retake checks. Workers compare them outside the write lock."""

import logging
from collections.abc import Collection
from concurrent.futures import Future
from itertools import batched

from albumd.db.database import Connection, Database
from albumd.db.queries import keepers
from albumd.db.queries.bursts import list_frame_faces
from albumd.db.queries.keepers import PicturePair
from albumd.errors import AlbumdError, UnreadablePhotoError
from albumd.findings import RetakeCheck
from albumd.grouping.keepers import load_burst_shots, plan_keepers
from albumd.grouping.sequences import detect_sequence_kind
from albumd.indexer.dispatcher import JOBS_PER_WORKER
from albumd.workers.pool import WorkerPool
from albumd.workers.process import WorkerLostError

log = logging.getLogger(__name__)

# These bound the time for which a batch holds the write lock, and for which it delays a new photo.
MAX_BURSTS_PER_BATCH, MAX_CHECKS_PER_WORKER = 50, 16

type CheckJob = Future[tuple[RetakeCheck, RetakeCheck]]


def has_pending_bursts(db: Database, paths: Collection[bytes] | None) -> bool:
    """Return whether a burst with a file under `paths`, or any burst if `paths` is None, awaits a check."""
    with db.begin_read() as connection:
        return bool(keepers.list_pending_bursts(connection, paths, 1))


def check_pending_bursts(db: Database, workers: WorkerPool, paths: Collection[bytes] | None) -> None:
    """Check all pending bursts with a file under `paths`, or anywhere if `paths` is None."""
    checker = RetakeChecker(db, workers)
    while has_pending_bursts(db, paths):
        checker.process_batch(paths)


class RetakeChecker:
    """The state of one run through the queue. A pair that fails is not retried in the same run."""

    def __init__(self, db: Database, workers: WorkerPool) -> None:
        self._db, self._workers = db, workers
        self._failed_pairs: set[PicturePair] = set()

    def process_batch(self, paths: Collection[bytes] | None) -> None:
        """Update the keepers of some pending bursts, and run their next checks. Those with none are dequeued."""
        pairs: list[PicturePair] = []
        max_pair_count = MAX_CHECKS_PER_WORKER * self._workers.worker_count
        with self._db.begin_write() as connection:
            for burst_id in keepers.list_pending_bursts(connection, paths, MAX_BURSTS_PER_BATCH):
                if len(pairs) < max_pair_count:
                    pairs += self._update_burst(connection, burst_id)
        checks: dict[PicturePair, RetakeCheck] = {}
        # A longer backlog in the pool would delay the review page and fixes, which share the workers.
        for chunk in batched(pairs[:max_pair_count], JOBS_PER_WORKER * self._workers.worker_count, strict=False):
            with self._db.begin_read() as connection:
                jobs = {pair: self._submit_check(connection, pair) for pair in chunk}
            for pair, job in jobs.items():
                if job is not None and (result := _get_result(job, pair)):
                    checks[pair], checks[pair[::-1]] = result
                else:
                    self._failed_pairs.add(pair)
        if checks:
            with self._db.begin_write() as connection:
                keepers.store_checks(connection, checks)

    def _update_burst(self, connection: Connection, burst_id: int) -> list[PicturePair]:
        """Store the sequence kind and keepers of `burst_id`, and return its next checks, or else dequeue it."""
        checks = keepers.get_checks(connection, burst_id)
        frames = [shot.reference for shot in load_burst_shots(connection, burst_id).values()]
        keepers.store_sequence_kind(connection, burst_id, detect_sequence_kind(connection, frames, checks))
        plan = plan_keepers(load_burst_shots(connection, burst_id).values(), checks)
        keepers.store_keepers(connection, plan.keeper_ids)
        if not (pairs := [pair for pair in plan.missing_checks if pair not in self._failed_pairs]):
            keepers.set_check_state(connection, burst_id, "deferred" if plan.missing_checks else None)
        return pairs

    def _submit_check(self, connection: Connection, pair: PicturePair) -> CheckJob | None:
        """Submit the job for `pair`, or return None if one of its pictures is offline."""
        sources = [keepers.find_source_file(connection, picture_id) for picture_id in pair]
        faces = [tuple(face.observation for face in list_frame_faces(connection, picture_id)) for picture_id in pair]
        return (
            self._workers.submit("albumd.indexer.retake_job:compare_files", *sources, *faces) if all(sources) else None
        )


def _get_result(job: CheckJob, pair: PicturePair) -> tuple[RetakeCheck, RetakeCheck] | None:
    try:
        return job.result()
    except (UnreadablePhotoError, WorkerLostError, OSError) as error:
        log.info("Cannot compare pictures %d and %d: %s", *pair, error)
    except AlbumdError:
        raise
    except Exception:  # A bug in albumd or a dependency must not stop the other bursts.
        log.warning("Comparison of pictures %d and %d failed", *pair, exc_info=True)
    return None

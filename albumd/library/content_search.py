"""Enabling and disabling content search, and the embedding of queued shots for a scan or the daemon."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field

from albumd.db.queries.embeddings import (
    QueuedPicture,
    count_queued_pictures,
    count_ready_pictures,
    get_embedding_version,
    list_ready_pictures,
    reset_embeddings,
    store_embeddings,
)
from albumd.errors import ModelError
from albumd.filesystem.paths import format_path
from albumd.library.session import Library
from albumd.search.content_install import InstallCallbacks, install_model, remove_model
from albumd.search.content_model import ContentModel, read_content_model
from albumd.workers.process import PoolClosedError, WorkerStartError

log = logging.getLogger(__name__)

# Shots per commit. It bounds the work that is lost if the process is killed.
BATCH_SIZE = 48
INTERRUPT_POLL_SECONDS = 0.2


@dataclass
class EmbeddingSummary:
    """The outcome of a scan's embedding step."""

    embedded_count: int = 0
    warnings: list[str] = field(default_factory=list)


def enable_content_search(library: Library, callbacks: InstallCallbacks) -> int:
    """Install `[search] model`, and return the number of shots that need an embedding."""
    install_model(library.app_paths, library.settings.search.model, callbacks)
    sync_embedding_version(library)
    with library.db.begin_read() as connection:
        return count_queued_pictures(connection)


def disable_content_search(library: Library) -> None:
    """Remove the model and all embeddings."""
    remove_model(library.app_paths)
    sync_embedding_version(library)


def sync_embedding_version(library: Library) -> ContentModel | None:
    """Return the installed model, after discarding the embeddings of any other version and queueing their shots."""
    model = read_content_model(library.app_paths)
    version = model.version if model else ""
    with library.db.begin_read() as connection:
        if get_embedding_version(connection) == version:
            return model
    with library.db.begin_write() as connection:
        if get_embedding_version(connection) != version:
            reset_embeddings(connection, version)
    return model


def list_embedding_batch(library: Library, paths: Sequence[bytes] | None, failed_before: float) -> list[QueuedPicture]:
    """Return the next pictures to embed under `paths`. Those that failed since `failed_before` are omitted."""
    with library.db.begin_read() as connection:
        return list_ready_pictures(connection, paths, failed_before, BATCH_SIZE)


def embed_batch(
    library: Library,
    model: ContentModel,
    pictures: Sequence[QueuedPicture],
    is_interrupted: Callable[[int], bool],
) -> dict[int, bytes | None]:
    """Embed and store `pictures`, and return their vectors by picture id, with None for each failure.

    `is_interrupted` receives the completed count before each submission, and at least every INTERRUPT_POLL_SECONDS.
    If it returns True, the remaining pictures stay queued. Raise ModelError if the model cannot be loaded.
    """
    workers, model_directory = library.embedding_workers, model.get_directory(library.app_paths)
    pending_pictures = deque(pictures)
    jobs: dict[Future[bytes], QueuedPicture] = {}
    vectors: dict[int, bytes | None] = {}
    try:
        while (pending_pictures or jobs) and not is_interrupted(len(vectors)):
            while pending_pictures and len(jobs) <= workers.worker_count:
                picture = pending_pictures.popleft()
                arguments = model_directory, picture.path, picture.fingerprint
                jobs[workers.submit("albumd.search.content_jobs:embed_file", *arguments)] = picture
            for job in wait(jobs, INTERRUPT_POLL_SECONDS, FIRST_COMPLETED).done:
                picture = jobs.pop(job)
                vectors[picture.id] = _get_vector(job, picture)
    finally:
        for job in jobs:
            job.cancel()
        if vectors:
            with library.db.begin_write() as connection:
                if get_embedding_version(connection) == model.version:
                    store_embeddings(connection, vectors)
    return vectors


def _get_vector(job: Future[bytes], picture: QueuedPicture) -> bytes | None:
    try:
        return job.result()
    except ModelError, PoolClosedError, WorkerStartError:
        raise
    except Exception as error:  # One photo must not stop the others.
        log.info("Cannot embed %s: %s", format_path(picture.path), error)
        return None


def embed_queued_shots(
    library: Library, paths: Sequence[bytes] | None, report_progress: Callable[[int, int], None]
) -> EmbeddingSummary:
    """Attempt each queued shot under `paths` once. `report_progress` receives the completed and total counts."""
    summary, failed_count, start_time = EmbeddingSummary(), 0, time.time()

    def report_batch_progress(batch_count: int) -> bool:
        completed_count = summary.embedded_count + failed_count + batch_count
        report_progress(completed_count, max(total_count, completed_count))
        return False

    try:
        if not (model := sync_embedding_version(library)):
            return summary
        if model.source != str(library.settings.search.model):
            summary.warnings.append(
                f"Content search still uses {model.source}. `albumd search --enable` applies [search] model."
            )
        with library.db.begin_read() as connection:
            total_count = count_ready_pictures(connection, paths)
        # Another process may replace or remove the model between batches.
        while (model := sync_embedding_version(library)) and (
            batch := list_embedding_batch(library, paths, start_time)
        ):
            vectors = list(embed_batch(library, model, batch, report_batch_progress).values())
            failed_count += vectors.count(None)
            summary.embedded_count += len(vectors) - vectors.count(None)
    except ModelError as error:
        summary.warnings.append(str(error))
    if failed_count:
        summary.warnings.append(f"Photos that content search could not read: {failed_count:,}. The next scan retries.")
    return summary

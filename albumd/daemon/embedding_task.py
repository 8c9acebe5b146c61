"""The daemon's lowest-priority work: embedding shots for content search."""

import logging
import math
import time
from collections.abc import Callable

from albumd.errors import ModelError
from albumd.library.content_search import embed_batch, list_embedding_batch, sync_embedding_version
from albumd.library.indexing import acquire_scan_lock
from albumd.library.session import Library
from albumd.search.content_model import ContentModel

log = logging.getLogger(__name__)

# The delay before a failed photo or a model that cannot be loaded is tried again.
RETRY_SECONDS = 6 * 60 * 60.0


class EmbeddingTask:
    """A task that the analysis loop runs while it is otherwise idle. A faulty model never stops the daemon."""

    def __init__(self, library: Library, has_urgent_work: Callable[[], bool]) -> None:
        self._library = library
        self._has_urgent_work = has_urgent_work
        self._failed_model: ContentModel | None = None
        self._failed_at = -math.inf
        self._embedded_count = 0

    def run_batch(self) -> bool:
        """Embed one batch, stopping as soon as there is urgent work. Return False if there was nothing to do."""
        model: ContentModel | None = None
        try:
            if not (model := sync_embedding_version(self._library)) or self._has_failed_recently(model):
                return False
            return self._embed_next_batch(model)
        except ModelError as error:
            if not self._has_failed_recently(model):
                log.error("%s", error)
                self._failed_model, self._failed_at = model, time.monotonic()
            return False

    def _has_failed_recently(self, model: ContentModel | None) -> bool:
        return model == self._failed_model and time.monotonic() - self._failed_at < RETRY_SECONDS

    def _embed_next_batch(self, model: ContentModel) -> bool:
        if not (batch := list_embedding_batch(self._library, None, time.time() - RETRY_SECONDS)):
            if self._embedded_count:
                log.info("Content search: %d embedded", self._embedded_count)
                self._embedded_count = 0
            return False
        with acquire_scan_lock(self._library) as is_acquired:
            if not is_acquired:  # The running scan embeds its own photos.
                return False
        vectors = embed_batch(self._library, model, batch, lambda _: self._has_urgent_work())
        self._embedded_count += sum(map(bool, vectors.values()))
        return True

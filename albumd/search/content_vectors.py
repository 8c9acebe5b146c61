"""Exact nearest-neighbour search over the stored embeddings, in the query worker."""

import sqlite3
from collections.abc import Iterator
from itertools import islice

import numpy as np

from albumd.db.queries.embedding_search import (
    FileFilter,
    find_shot_file,
    get_data_version,
    iter_embeddings,
    list_main_picture_ids,
)
from albumd.vision.arrays import Array
from albumd.vision.embeddings.vectors import compute_similarities

# About 260,000 shots. The vectors of any further shots are read again for each query.
MAX_CACHE_BYTES = 200 * 10**6
# A filter is tested on this many candidates per result. If too few pass, it is selective, and so cheap to list in full.
CANDIDATES_PER_RESULT = 8


class VectorSearcher:
    """A searcher of the index behind `connection`. It caches vectors until the index changes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._data_version: int | None = None
        self._cached_batches: list[tuple[Array, bytes]] = []

    def find_nearest_files(
        self, query_vector: Array, file_filter: FileFilter | None, limit: int
    ) -> list[tuple[int, float]]:
        """Return a file id and the cosine for the `limit` shots nearest to `query_vector`, best first."""
        batches = [(ids, compute_similarities(vectors, query_vector)) for ids, vectors in self._iter_batches()]
        if not batches:
            return []
        picture_ids, similarities = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))

        def iter_candidates() -> Iterator[int]:
            order = np.argsort(-similarities)
            yield from order[: CANDIDATES_PER_RESULT * limit]
            remainder = order[CANDIDATES_PER_RESULT * limit :]
            if file_filter and len(remainder):
                filtered_ids = list_main_picture_ids(self._connection, file_filter)
                remainder = remainder[np.isin(picture_ids[remainder], filtered_ids)]
            yield from remainder

        # An embedding outlives its last file for a while, in case that file was moved.
        matches = (
            (file_id, float(similarities[index]))
            for index in iter_candidates()
            if (file_id := find_shot_file(self._connection, int(picture_ids[index]), file_filter))
        )
        return list(islice(matches, limit))

    def _iter_batches(self) -> Iterator[tuple[Array, bytes]]:
        if (data_version := get_data_version(self._connection)) != self._data_version:
            self._data_version, self._cached_batches = data_version, []
        yield from self._cached_batches
        cache_bytes = sum(len(vectors) for _, vectors in self._cached_batches)
        last_id = int(self._cached_batches[-1][0][-1]) if self._cached_batches else 0
        for picture_ids, vectors in iter_embeddings(self._connection, last_id):
            batch = np.array(picture_ids), vectors
            if (cache_bytes := cache_bytes + len(vectors)) <= MAX_CACHE_BYTES:
                self._cached_batches.append(batch)
            yield batch

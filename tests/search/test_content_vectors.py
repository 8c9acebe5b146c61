"""Nearest-neighbour search, compared with a brute-force ranking."""

import numpy as np
import pytest

from albumd.db.queries.embedding_search import FileFilter
from albumd.db.queries.embeddings import reset_embeddings, store_embeddings
from albumd.search import content_vectors
from albumd.vision.embeddings.vectors import pack_vector, unpack_vectors


@pytest.mark.parametrize("max_cache_bytes", [0, 20_000, 10**6])
def test_ranking_is_exact_for_any_cache_size_filter_and_index_change(large_library, monkeypatch, max_cache_bytes):
    monkeypatch.setattr(content_vectors, "MAX_CACHE_BYTES", max_cache_bytes)
    generator = np.random.default_rng(0)
    with large_library.db.open_raw_connection() as reader:
        searcher = content_vectors.VectorSearcher(reader)
        for _ in range(2):
            rows = reader.execute(
                "SELECT min(id), picture_id FROM files WHERE picture_id GROUP BY picture_id"
            ).fetchall()
            vectors = {picture_id: pack_vector(generator.normal(size=32)) for _, picture_id in rows}
            with large_library.db.begin_write() as connection:
                reset_embeddings(connection, "version")
                store_embeddings(connection, vectors)
            matrix = unpack_vectors(list(vectors.values()))
            ranking = [rows[index] for index in np.argsort(-matrix @ matrix[0])]
            for divisor in (1, 2, 100, 10_000):
                file_filter = FileFilter("picture_id % ? = 0", [divisor]) if divisor > 1 else None
                expected = [file_id for file_id, picture_id in ranking if picture_id % divisor == 0][:5]
                assert [file_id for file_id, _ in searcher.find_nearest_files(matrix[0], file_filter, 5)] == expected

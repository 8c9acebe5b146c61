"""Time content queries on the review page at 100,000 photos: python -m benchmarks.content_queries CHECKPOINT"""

import argparse
import time
from dataclasses import replace
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import numpy as np
import psutil

from albumd.config import WebSettings
from albumd.db.queries.embeddings import store_embeddings
from albumd.library.content_search import sync_embedding_version
from albumd.library.session import Library
from albumd.search.content_install import InstallCallbacks, install_model
from albumd.vision.embeddings.vectors import pack_vector
from albumd.web.server import start_review_server
from benchmarks.large_index import create_large_library
from benchmarks.page import find_free_port

DIMENSION_COUNT, REPEAT_COUNT = 768, 3
# The first query also starts the worker. Every photo has the words of the last two.
QUERIES = ("q=cold+start", "q=giraffe", "q=giraffe&rating=4", "q=giraffe&since=2010-01-01", "q=beach", "q=family+day",
           "q=family+day&since=2010-01-01")  # fmt: skip


def store_random_embeddings(library: Library) -> None:
    """Give every queued shot a random embedding."""
    sync_embedding_version(library)
    generator = np.random.default_rng(0)
    with library.db.begin_write() as connection:
        for picture_id in connection.exec_driver_sql("SELECT picture_id FROM embedding_queue").scalars().all():
            store_embeddings(connection, {picture_id: pack_vector(generator.standard_normal(DIMENSION_COUNT))})


def time_queries(library: Library) -> None:
    """Print each query's CPU time in the server and in its worker, which run concurrently, and the worker's memory."""
    port = find_free_port()
    settings = library.settings.model_copy(update={"web": WebSettings(port=port)})
    server = start_review_server(replace(library, settings=settings))

    def get_cpu_seconds() -> tuple[float, float]:
        return time.process_time(), sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    try:
        opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
        opener.open(server.url).close()
        for index, query in enumerate(QUERIES):
            repeat_count, start_seconds = REPEAT_COUNT if index else 1, get_cpu_seconds()
            for _ in range(repeat_count):
                opener.open(f"http://127.0.0.1:{port}/search?{query}").close()
            server_ms, worker_ms = np.subtract(get_cpu_seconds(), start_seconds) * 1000 / repeat_count
            print(f"{query}: server {server_ms:.0f} ms, worker {worker_ms:.0f} ms")
        print(f"worker memory: {sum(child.memory_info().rss for child in psutil.Process().children()) / 1e6:.0f} MB")
    finally:
        server.stop()


def main() -> None:
    """Install the checkpoint in a synthetic library, and time the queries."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    checkpoint = parser.parse_args().checkpoint
    with create_large_library() as library:
        install_model(library.app_paths, checkpoint, InstallCallbacks())
        store_random_embeddings(library)
        time_queries(library)


if __name__ == "__main__":
    main()

"""HTTP response times of the review page, at 100,000 photos and 300,000 faces.

Times are the CPU time of this process, which is both server and client: the best of three, with a warm disk cache.
"""

import socket
from dataclasses import replace
from datetime import date
from functools import partial
from http.cookiejar import CookieJar
from os import fsencode
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, OpenerDirector, ProxyHandler, build_opener

from albumd.config import WebSettings
from albumd.db.queries.review_lists import LIST_NAMES, ListFilter
from albumd.library.session import Library
from albumd.review.lists import get_page
from albumd.web.query_params import build_query_string
from albumd.web.server import start_review_server
from benchmarks.large_index import create_large_library
from benchmarks.measurement import Measurement
from benchmarks.queries import MAX_QUERY_MILLISECONDS, time_job

MAX_SEARCH_MILLISECONDS = 300
# A rare word, a common one, words that every photo has, a partial match, and filters with and without text.
SEARCH_QUERIES = (
    "q=012345", "q=beach", "q=family+day", "q=family+day&rating=3&since=2010-01-01", "q=unicorn+on+the+beach",
    "q=beach&event=1", "event=1", "rating=4",
)  # fmt: skip


def run_benchmark(data_directory: Path | None) -> list[Measurement]:
    """Measure the review page on a large synthetic library."""
    with create_large_library() as library:
        return time_page(library, library.app_paths.data_directory / "photos")


def time_page(library: Library, root: Path) -> list[Measurement]:
    """Measure each view of the review page, using the watch root `root` for directory filters."""
    urls = {f"grid: {name}": build_query_string(ListFilter(name)) for name in LIST_NAMES}
    for name in ("attention", "all"):
        old_page = get_page(library, ListFilter(name, end_date=date(2010, 12, 31)))
        urls |= {
            f"grid: {name}, whole folder": build_query_string(ListFilter(name, fsencode(root))),
            f"grid: {name}, a year's folder": build_query_string(ListFilter(name, fsencode(root / "2012"))),
            f"grid: {name}, a month": build_query_string(ListFilter(name, None, date(2015, 7, 1), date(2015, 7, 31))),
            f"grid: {name}, a page far down": build_query_string(ListFilter(name), start_cursor=old_page.next_cursor),
            f"a photo and its neighbours in {name}": f"photos/{old_page.photos[0].id}{urls[f'grid: {name}']}",
        }
    for label, end_date in (("newest", None), ("far down", date(2010, 12, 31))):
        burst_photo = get_page(library, ListFilter("bursts", end_date=end_date), page_size=1).photos[0]
        urls[f"the culling view, {label}"] = f"photos/{burst_photo.id}/burst{build_query_string(ListFilter('bursts'))}"
    cursor = get_page(library, ListFilter()).next_cursor  # The client sends the cursor of its last loaded card.
    cursor_query = urlencode({"through_time": cursor.taken_at, "through_id": cursor.id} if cursor else {})
    urls["counts and progress"] = f"summary?{cursor_query}"
    for parameters in SEARCH_QUERIES:
        urls[f"search: {parameters}"] = f"search?{parameters}"
    urls["events"] = "events"

    port = find_free_port()
    settings = library.settings.model_copy(update={"web": WebSettings(port=port)})
    server = start_review_server(replace(library, settings=settings))
    try:
        opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
        opener.open(server.url).close()
        return [
            time_job(
                f"page: {name}",
                partial(_fetch_url, opener, f"http://127.0.0.1:{port}/{url}"),
                MAX_SEARCH_MILLISECONDS if url.startswith("search") else MAX_QUERY_MILLISECONDS,
            )
            for name, url in urls.items()
        ]
    finally:
        server.stop()


def find_free_port() -> int:
    """Return a TCP port that is currently unused on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _fetch_url(opener: OpenerDirector, url: str) -> None:
    with opener.open(url) as response:
        response.read()

import shutil
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import pytest
from playwright.sync_api import sync_playwright

from albumd.library import actions
from albumd.library.scan import scan_library
from albumd.library.session import Library
from albumd.review.lists import ListFilter
from albumd.web.query_params import build_query_string
from albumd.web.server import start_review_server
from benchmarks.page import find_free_port
from tests.support import pictures
from tests.support.browser import DESKTOP_DEVICE, require_program
from tests.support.harness import TIMEOUT_SECONDS, TestLibrary
from tests.support.unique_photos import make_unique_jpeg

SHARED_PHOTO = "unchanged/red.jpg"


@dataclass
class ReviewSite:
    """A review page that this process serves on a loopback port."""

    test_library: TestLibrary
    library: Library
    link: str

    @property
    def origin(self):
        return self.link.partition("/?")[0]

    @contextmanager
    def open_anonymous_client(self):
        # httpx and uvicorn both close an idle connection after 5 s, so a reused one can close during a request.
        limits = httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(base_url=self.origin, trust_env=False, timeout=TIMEOUT_SECONDS, limits=limits) as client:
            yield client

    @contextmanager
    def open_client(self):
        """Yield an authenticated HTTP client that sends the page's own Origin header."""
        with self.open_anonymous_client() as client:
            client.get(self.link)
            client.headers["Origin"] = self.origin
            yield client

    def add_photo(self, name, data):
        """Add and index a photo. Return its path and the URL of its page."""
        photo = self.test_library.add_photo(name, data)
        self.scan_photos()
        return photo, self.get_photo_url(photo)

    def add_photos(self, directory, files):
        photos = [self.test_library.add_photo(f"{directory}/{name}", data) for name, data in files.items()]
        self.scan_photos()
        return photos

    def scan_photos(self):
        scan_library(self.library, [self.test_library.photo_directory])

    def get_photo_url(self, photo, list_name=None):
        """Return the page URL of `photo`. With `list_name`, navigation follows that list within its directory."""
        return f"/photos/{self.test_library.get_photo_row(photo)['id']}" + (
            self.get_list_url(photo.parent, list_name)[1:] if list_name else ""
        )

    def get_list_url(self, directory, list_name="attention"):
        return "/" + build_query_string(ListFilter(list_name, bytes(directory)))


@pytest.fixture(scope="session")
def shared_site(tmp_path_factory):
    """One server and one worker pool for all tests. Its library always contains SHARED_PHOTO."""
    config = f"[web]\nport = {find_free_port()}"
    with TestLibrary(tmp_path_factory.mktemp("site"), config) as test_library, test_library.open_library() as library:
        server = start_review_server(library)
        site = ReviewSite(test_library, library, server.url)
        site.add_photo(SHARED_PHOTO, make_unique_jpeg(pictures.make_red_eye_portrait()))
        yield site
        server.stop()


@pytest.fixture
def site(shared_site):
    """The shared site. Teardown completes the test's background writes and removes its photos from disk and index."""
    yield shared_site
    actions.write_accepted_copies(shared_site.library)
    photo_directory = shared_site.test_library.photo_directory
    if added_directories := set(photo_directory.iterdir()) - {(photo_directory / SHARED_PHOTO).parent}:
        for directory in added_directories:
            shutil.rmtree(directory)
        shared_site.scan_photos()
    assert shared_site.test_library.get_statuses() == {SHARED_PHOTO: "ok"}


@pytest.fixture
def client(site):
    with site.open_client() as client:
        yield client


@pytest.fixture
def shared_photo_url(site):
    """The page URL of a red-eye photo that no test modifies."""
    return site.get_photo_url(site.test_library.photo_directory / SHARED_PHOTO)


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-lcd-text"])


@pytest.fixture
def open_link(browser):
    """A function that opens a link in a new browser context. Script errors and CSP violations fail the test."""
    contexts, errors = [], []

    def open_link(link, device=DESKTOP_DEVICE):
        contexts.append(context := browser.new_context(reduced_motion="reduce", **device))
        context.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.goto(link)
        return page

    yield open_link
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def open_page(site, open_link):
    """A function that opens a URL of the shared site in an authenticated browser context."""

    def open_page(url, device=DESKTOP_DEVICE):
        page = open_link(site.link, device)
        page.goto(site.origin + url)
        return page

    return open_page

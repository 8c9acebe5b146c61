"""Tests of the page behind an nginx TLS reverse proxy on loopback, in Chromium and Firefox."""

import socket
import subprocess
from contextlib import closing

import pytest
from playwright.sync_api import expect

from albumd.web.server import start_review_server
from benchmarks.page import find_free_port
from tests.support import pictures
from tests.support.browser import (
    DESKTOP_DEVICE,
    get_button,
    get_cards,
    navigate_by_key,
    require_program,
    submit_decision,
)
from tests.support.firefox import launch_firefox
from tests.support.harness import TestLibrary, wait_until
from tests.support.unique_photos import get_copy_path, make_unique_jpeg
from tests.web.conftest import ReviewSite

# The location block is the one in docs/review.md.
NGINX_CONFIG_TEMPLATE = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{proxy_port} ssl;
        ssl_certificate certificate.pem; ssl_certificate_key key.pem;
        location / {{
            proxy_pass http://127.0.0.1:{server_port};
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


def is_listening(port):
    with closing(socket.socket()) as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def proxied_site(tmp_path_factory):
    nginx, openssl = require_program("nginx", "/usr/sbin/nginx"), require_program("openssl")
    root, server_port, proxy_port = tmp_path_factory.mktemp("proxied"), find_free_port(), find_free_port()
    certificate_options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
    output_options = ["-keyout", "key.pem", "-out", "certificate.pem"]
    subprocess.run([openssl, *certificate_options.split(), *output_options], cwd=root, check=True, capture_output=True)
    (root / "nginx.conf").write_text(NGINX_CONFIG_TEMPLATE.format(server_port=server_port, proxy_port=proxy_port))
    with (
        TestLibrary(root, f"[web]\nport = {server_port}\nurl = 'https://127.0.0.1:{proxy_port}'") as test_library,
        test_library.open_library() as library,
        subprocess.Popen([nginx, "-p", root, "-c", "nginx.conf", "-e", "stderr"]) as proxy,
    ):
        try:
            server = start_review_server(library)
            wait_until(lambda: proxy.poll() is not None or is_listening(proxy_port))
            yield ReviewSite(test_library, library, server.url)
            server.stop()
        finally:
            proxy.terminate()


def test_chromium_review_works_through_tls_proxy(proxied_site, open_link):
    first_photo, _ = proxied_site.add_photos(
        "chromium", {f"{number}.jpg": make_unique_jpeg(pictures.make_red_eye_portrait()) for number in (1, 2)}
    )
    page = open_link(proxied_site.link, DESKTOP_DEVICE | {"ignore_https_errors": True})
    assert page.url == f"{proxied_site.origin}/" and page.url.startswith("https://")
    assert [(cookie["secure"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [(True, True)]
    page.goto(proxied_site.origin + proxied_site.get_list_url(first_photo.parent))
    expect(get_cards(page)).to_have_text(["1.jpg", "2.jpg"])
    navigate_by_key(page, "s", "1.jpg")
    submit_decision(page, get_button(page, "Not a red eye").first.click, "Not a red eye")
    navigate_by_key(page, "a", "2.jpg")
    wait_until(get_copy_path(first_photo).exists)
    navigate_by_key(page, "z", "1.jpg")
    assert page.url.startswith(proxied_site.origin) and not get_copy_path(first_photo).exists()


def test_firefox_review_works_through_tls_proxy(proxied_site, tmp_path):
    program = require_program("firefox-esr", "firefox")
    first_photo, second_photo = proxied_site.add_photos(
        "firefox", {f"{number}.jpg": make_unique_jpeg(pictures.make_red_eye_portrait([1])) for number in (1, 2)}
    )
    with launch_firefox(program, tmp_path / "profile") as tab:

        def navigate_with_key(key, expected_title):
            tab.press_key(key)
            tab.wait_until(f"document.title == '{expected_title} · albumd'")

        tab.goto(proxied_site.link)
        tab.goto(proxied_site.origin + proxied_site.get_list_url(first_photo.parent))
        tab.wait_until("document.querySelector('[data-count=red]').textContent == '2'")
        tab.wait_until("document.querySelector('.card img').naturalWidth")
        navigate_with_key("s", "1.jpg")
        tab.wait_until("document.querySelector('.compare .after').naturalWidth")
        navigate_with_key("a", "2.jpg")
        wait_until(get_copy_path(first_photo).exists)

        mark_expression = "document.querySelector('#marks circle')"
        tab.press_key("+")
        x, y = (
            tab.evaluate(f"(b => b.{axis} + b.{dimension} / 2)({mark_expression}.getBoundingClientRect())")
            for axis, dimension in (("x", "width"), ("y", "height"))
        )
        tab.press_key("n")
        tab.wait_until(f"!{mark_expression}")
        tab.press_key("r")
        tab.click_point(round(x), round(y))
        wait_until(get_copy_path(second_photo).exists)
        [red_eye] = proxied_site.test_library.fetch_rows("SELECT x, y FROM red_eyes WHERE source = 'click'")
        assert tuple(red_eye.values()) == pytest.approx(pictures.PUPIL_CENTRES_PX[1], abs=2)

        navigate_with_key("u", "To review")
        assert not get_copy_path(second_photo).exists()
        navigate_with_key("z", "2.jpg")
        assert get_copy_path(second_photo).exists()
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not tab.errors

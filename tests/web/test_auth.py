"""Tests of authentication. Every request goes to the test's own server: foreign host names appear only in headers."""

import asyncio
import socket
import sqlite3
import stat
import time
from contextlib import closing

import httpx
import pytest
from starlette.responses import PlainTextResponse

from albumd.config import AppPaths, WebSettings
from albumd.web.actions import ActionRoutes
from albumd.web.auth import AuthMiddleware
from albumd.web.link import TEMPORARY_TOKEN_SECONDS, build_temporary_link, get_review_url, read_token
from albumd.web.server import start_review_server
from benchmarks.page import find_free_port
from tests.support.harness import TestLibrary

IMAGE_NAMES = ["thumbnail", "screen", "detail", "before0", "after0"]


def list_get_paths(photo_url):
    image_paths = [f"{photo_url}/pictures/{name}" for name in IMAGE_NAMES]
    return ["/", "/summary", "/count", "/cards", "/static/page.js", photo_url, f"{photo_url}/preview", *image_paths]


def list_post_paths(site, photo_url):
    return [
        route.path.format(id=photo_url.split("/")[-1])
        for route in ActionRoutes(site.library, review_actions=None).routes
    ]


def snapshot_library(site):
    with closing(sqlite3.connect(site.library.app_paths.database_path)) as connection:
        return list(connection.iterdump()), {
            file: file.stat().st_mtime_ns for file in site.test_library.photo_directory.rglob("*")
        }


def call_middleware(headers, method="GET", query="", **settings):
    """Send a request to the middleware in process, in front of an application that always responds 200."""
    middleware = AuthMiddleware(PlainTextResponse("in"), "secret", WebSettings(**settings))

    async def send_request():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(middleware), base_url="http://127.0.0.1") as client:
            return await client.request(method, f"/{query}", headers={"Cookie": "albumd-8471=secret"} | headers)

    return asyncio.run(send_request())


@pytest.mark.parametrize("token", [None, "", "wrong", "%C3%BC%FF"])
def test_missing_or_invalid_token_returns_401(site, shared_photo_url, token):
    query = "" if token is None else f"?token={token}"
    headers = {"Origin": site.origin, "Cookie": f"albumd-{site.library.settings.web.port}={token}"}
    with site.open_anonymous_client() as anonymous_client:
        responses = [anonymous_client.get(path + query, headers=headers) for path in list_get_paths(shared_photo_url)]
        responses += [
            anonymous_client.post(path + query, headers=headers, json={})
            for path in list_post_paths(site, shared_photo_url)
        ]
        responses.append(anonymous_client.get("/", headers={"Accept": "text/html"}))
    assert "albumd status" in responses[-1].text
    assert {response.status_code for response in responses} == {401}


def test_link_exchanges_token_for_cookie(site):
    assert site.link.startswith("http://127.0.0.1:") and get_review_url(site.library) == site.link
    with site.open_anonymous_client() as client:
        redirect = client.get(site.link)
        assert (redirect.status_code, redirect.headers["location"]) == (303, "/")
        assert {"HttpOnly", "SameSite=lax"} <= set(redirect.headers["set-cookie"].split("; "))
        response = client.get("/")
    assert response.status_code == 200
    assert site.link.partition("token=")[2] not in response.text
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
    assert stat.S_IMODE((site.test_library.home_directory / "review.token").stat().st_mode) == 0o600


def test_temporary_link_expires_after_two_intervals(site, monkeypatch):
    now = time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now - 2 * TEMPORARY_TOKEN_SECONDS)
        expired_link = build_temporary_link(site.link)
    assert site.link.partition("token=")[2] not in expired_link
    with site.open_anonymous_client() as client:
        assert client.get(expired_link).status_code == 401
        assert client.get(build_temporary_link(site.link), follow_redirects=True).status_code == 200


def test_foreign_host_with_valid_token_returns_400(site, client):
    assert [client.get(path, headers={"Host": "other.example"}).status_code for path in ("/", site.link)] == [400, 400]


@pytest.mark.parametrize(
    ("host", "loopback_status", "wildcard_status"),
    [
        ("127.0.0.1:8471", 200, 200),
        ("LocalHost:9000", 200, 200),
        ("[::1]:8471", 200, 200),
        ("192.168.1.20:8471", 400, 200),
        ("nas:8471", 400, 200),
        ("nas.local", 400, 200),
        ("other.example", 400, 400),
        ("localhost.other.example", 400, 400),
        ("127.0.0.1.other.example", 400, 400),
        ("[", 400, 400),
        ("", 400, 400),
    ],
)
def test_host_is_allowed_according_to_bind_address(host, loopback_status, wildcard_status):
    assert call_middleware({"Host": host}).status_code == loopback_status
    assert call_middleware({"Host": host}, host="0.0.0.0").status_code == wildcard_status


def test_tls_proxy_gets_secure_cookie_and_allowed_origin():
    url = "https://photos.example"
    for headers in ({"Host": "photos.example"}, {"X-Forwarded-Proto": "https"}):
        assert "Secure" in call_middleware(headers, query="?token=secret", url=f"{url}:8443").headers["set-cookie"]
    for host in ("photos.example", "127.0.0.1:8471"):
        assert call_middleware({"Host": host, "Origin": url}, "POST", url=url).text == "in"


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1", "{}.other.example"])
def test_post_from_foreign_origin_returns_403(site, client, shared_photo_url, origin):
    del client.headers["Origin"]
    headers = {"Origin": origin.format(site.origin)} if origin else {}
    assert {
        client.post(path, headers=headers, json={}).status_code for path in list_post_paths(site, shared_photo_url)
    } == {403}


def test_get_requests_leave_index_and_files_unchanged(site, client, shared_photo_url):
    initial_state = snapshot_library(site)
    assert {client.get(path).status_code for path in list_get_paths(shared_photo_url)} == {200}
    assert {client.get(path).status_code for path in list_post_paths(site, shared_photo_url)} == {405}
    assert snapshot_library(site) == initial_state


def test_image_request_by_path_returns_404(site, client, shared_photo_url):
    photo_path = str(site.test_library.photo_directory / "unchanged" / "red.jpg")
    for path in (photo_path, f"{shared_photo_url}/pictures/{photo_path.replace('/', '%2F')}", "/static/%2E%2E/auth.py"):
        assert client.get(path).status_code == 404


def test_port_in_use_leaves_daemon_running_without_review_url(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        TestLibrary(tmp_path, f"[web]\nport = {listener.getsockname()[1]}") as test_library,
    ):
        daemon = test_library.start_daemon()
        daemon.wait_until(lambda: "Choose another [web] port" in daemon.log)
        test_library.add_photo("empty.jpg", b"")
        daemon.wait_for_statuses({"empty.jpg": "failed"})
        with test_library.open_library() as library:
            assert get_review_url(library) is None


def test_link_persists_across_restarts_until_token_is_deleted(tmp_path):
    def get_link_after_restart():
        server = start_review_server(library)
        server.stop()
        return server.url

    with TestLibrary(tmp_path, f"[web]\nport = {find_free_port()}").open_library() as library:
        first_link = get_link_after_restart()
        assert get_link_after_restart() == first_link
        (library.app_paths.data_directory / "review.token").unlink()
        assert get_link_after_restart() != first_link


def test_link_stays_valid_and_private_while_token_file_is_deleted(site):
    token_path = site.test_library.home_directory / "review.token"
    moved_path = token_path.rename(token_path.with_name("moved.token"))
    link = get_review_url(site.library)
    moved_path.replace(token_path)
    assert link == site.link
    assert stat.S_IMODE(token_path.with_name("review.link").stat().st_mode) == 0o600


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00a", b"abc\x00def"])
def test_corrupt_token_file_is_regenerated(tmp_path, content):
    (tmp_path / "review.token").write_bytes(content)
    token = read_token(AppPaths.from_directory(tmp_path))
    assert len(token) == 32
    assert read_token(AppPaths.from_directory(tmp_path)) == token

"""The review page's token and link. No web framework is imported, so that `albumd status` starts quickly."""

import hmac
import os
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address, ip_address

import psutil
from filelock import FileLock, Timeout

from albumd.config import AppPaths, WebSettings
from albumd.errors import AlbumdError
from albumd.library.session import Library

LINK_FILE_NAME = "review.link"
TOKEN_BYTES = 24
# A temporary token is valid in its own interval and the next, which is long enough for a browser to start.
TEMPORARY_TOKEN_SECONDS = 60
# `get_review_url` holds the lock briefly to test it, so a starting server waits this long for it.
LOCK_TIMEOUT_SECONDS = 1


def get_review_url(library: Library) -> str | None:
    """Return the link to the review page of `library`, or None if no process serves it.

    The link comes from the running server, not from the settings or the token file. It is therefore valid, and the
    token is never sent to another program that holds the configured port.
    """
    try:
        with _create_server_lock(library.app_paths).acquire(blocking=False):
            return None
    except Timeout:
        try:
            return (library.app_paths.data_directory / LINK_FILE_NAME).read_text("utf-8")
        except FileNotFoundError:
            return None


@contextmanager
def publish_link(app_paths: AppPaths, link: str) -> Iterator[None]:
    """Publish `link` to other processes for the duration of the block. Raises if the page is already served."""
    lock = _create_server_lock(app_paths)
    try:
        lock.acquire(LOCK_TIMEOUT_SECONDS)
    except Timeout:
        raise AlbumdError("The review page is already being served; `albumd status` gives its link.") from None
    link_path = app_paths.data_directory / LINK_FILE_NAME
    try:
        temporary_path = link_path.with_suffix(".draft")
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch(0o600)
        temporary_path.write_text(link, "utf-8")
        temporary_path.replace(link_path)
        yield
    finally:
        link_path.unlink(missing_ok=True)
        lock.release()


def read_token(app_paths: AppPaths) -> str:
    """Return the token, creating it if missing or corrupt. It persists, so bookmarks and cookies survive restarts."""
    descriptor = os.open(app_paths.data_directory / "review.token", os.O_RDWR | os.O_CREAT, 0o600)
    with open(descriptor, "r+", encoding="utf-8", errors="replace") as file:
        token = file.read().strip()
        if not (token and token.isascii() and token.isprintable()):
            file.seek(0)
            file.truncate()
            file.write(token := secrets.token_urlsafe(TOKEN_BYTES))
    return token


def build_link(address: str, token: str) -> str:
    """Return the URL that logs a browser in at `address`."""
    return f"{address}/?token={token}"


def build_temporary_link(link: str) -> str:
    """Return `link` with a temporary token, for a browser's command line, which other users can read."""
    address, _, token = link.rpartition("/?token=")
    return build_link(address, _derive_temporary_token(token, time.time()))


def is_valid_temporary_token(candidate_token: str, token: str) -> bool:
    """Return whether `candidate_token` is an unexpired temporary token derived from `token`."""
    valid_tokens = (_derive_temporary_token(token, time.time() - age) for age in (0, TEMPORARY_TOKEN_SECONDS))
    return any(hmac.compare_digest(candidate_token.encode(), valid_token.encode()) for valid_token in valid_tokens)


def _derive_temporary_token(token: str, created_at: float) -> str:
    return hmac.digest(token.encode(), b"%d" % (created_at // TEMPORARY_TOKEN_SECONDS), "sha256").hex()


def get_public_address(settings: WebSettings, bound_address: str) -> str:
    """Return the base URL for browsers: `settings.url`, or the LAN address if bound to all interfaces.

    Otherwise the URL contains `bound_address`.
    """
    if settings.url:
        return settings.url
    host = _find_lan_address() if ip_address(bound_address).is_unspecified else bound_address
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def _find_lan_address() -> str:
    active_interfaces = {name for name, interface in psutil.net_if_stats().items() if interface.isup}
    addresses = [
        IPv4Address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in active_interfaces and entry.family == socket.AF_INET
    ]
    lan_addresses = [str(address) for address in addresses if not (address.is_loopback or address.is_link_local)]
    # Prefer 192.168.*, then 10.*, which home routers assign. 172.* is usually a container bridge.
    lan_addresses.sort(key=lambda address: (not address.startswith("192.168."), not address.startswith("10.")))
    return lan_addresses[0] if lan_addresses else "127.0.0.1"


def _create_server_lock(app_paths: AppPaths) -> FileLock:
    return FileLock(app_paths.data_directory / "review.lock", mode=0o600, thread_local=False)

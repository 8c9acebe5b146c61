"""The HTTP server of the review page, which runs in a thread of the calling process."""

import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from threading import Thread

import uvicorn

from albumd.config import WebSettings
from albumd.errors import AlbumdError
from albumd.library.session import Library
from albumd.web.app import create_review_app
from albumd.web.auth import AuthMiddleware
from albumd.web.link import build_link, get_public_address, publish_link, read_token

# On shutdown, requests that are still running after this long are cancelled.
SHUTDOWN_TIMEOUT_SECONDS = 2


@dataclass(frozen=True)
class ReviewServer:
    """A running server."""

    url: str
    """The link, which contains the token. Show it to the user, but never log it."""
    stop: Callable[[], None]


def start_review_server(library: Library) -> ReviewServer:
    """Start the server and return once its port is listening.

    Raises AlbumdError if the page is disabled or already served, or if the port is in use.
    """
    settings = library.settings.web
    if not settings.port:
        raise AlbumdError("The review page is turned off by [web] port = 0.")
    with ExitStack() as exit_stack:
        listener = exit_stack.enter_context(_create_listener(settings))
        address, token = get_public_address(settings, listener.getsockname()[0]), read_token(library.app_paths)
        link = build_link(address, token)
        exit_stack.enter_context(publish_link(library.app_paths, link))
        server = uvicorn.Server(
            uvicorn.Config(
                AuthMiddleware(exit_stack.enter_context(create_review_app(library)), token, settings),
                # The URL of the first request contains the token.
                access_log=False,
                log_config=None,
                log_level="error",
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
            )
        )
        thread = Thread(target=server.run, args=([listener],), name="review page", daemon=True)
        thread.start()
        exit_stack.callback(thread.join)
        exit_stack.callback(setattr, server, "should_exit", True)
        return ReviewServer(link, exit_stack.pop_all().close)


def _create_listener(settings: WebSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, dualstack_ipv6=settings.host == "::")
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such address"
        raise AlbumdError(
            f"The review page cannot listen on {settings.host} port {settings.port}: {reason}. "
            "Choose another [web] port or host."
        ) from error

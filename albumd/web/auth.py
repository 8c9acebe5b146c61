"""Request authentication: checks of the Host header, the token and, for changes, the Origin header."""

from hmac import compare_digest
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from albumd.config import WebSettings
from albumd.web.link import is_valid_temporary_token
from albumd.web.query_params import is_html_request

# These suffixes cannot be registered publicly, so they cannot be used for DNS rebinding.
PRIVATE_DOMAIN_SUFFIXES = (".local", ".lan", ".home.arpa", ".internal")
# The maximum cookie lifetime that browsers allow.
COOKIE_MAX_AGE_SECONDS = 400 * 24 * 60 * 60
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # Cookies are not isolated by port, so this stops a page on another port of the same host from embedding photos.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
MISSING_TOKEN_MESSAGE = (
    "This page opens only from its link, which holds a secret token. `albumd status` gives the link."
)
UNKNOWN_HOST_MESSAGE = "albumd does not answer to this host name. To allow it, put its URL in the setting [web] url."
CROSS_ORIGIN_MESSAGE = "Changes are accepted only from the review page's own origin."

# Unauthenticated clients cannot load the style sheet, and plain text is too small to read on a phone.
ERROR_PAGE_TEMPLATE = """<!doctype html><html lang="en"><title>albumd</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<h1>albumd</h1><p>{}</p></html>"""


class AuthMiddleware:
    """ASGI middleware that authenticates every request and adds SECURITY_HEADERS to every response."""

    def __init__(self, app: ASGIApp, token: str, settings: WebSettings) -> None:
        self._app = app
        self._token = token
        self._public_url = urlsplit((settings.url or "").lower())
        self._configured_hosts = {settings.host.lower(), self._public_url.hostname}
        self._is_network_exposed = not _is_loopback(settings.host.lower())
        # The name includes the port, so that two libraries on one host do not overwrite each other's cookie.
        self._cookie_name = f"albumd-{settings.port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request to the application, or answer it with an error or a redirect."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(SECURITY_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        await (self._check_request(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _check_request(self, request: Request) -> Response | None:
        """Return an error or redirect response, or None if `request` may reach the application."""
        host = request.headers.get("host", "").lower()
        if not self._is_allowed_host(host):
            return _build_error_response(request, UNKNOWN_HOST_MESSAGE, 400)
        is_read_only = request.method in ("GET", "HEAD")
        token = request.query_params.get("token", "")
        if is_read_only and (self._is_valid_token(token) or is_valid_temporary_token(token, self._token)):
            return self._exchange_token_for_cookie(request, host)
        if not self._is_valid_token(request.cookies.get(self._cookie_name, "")):
            return _build_error_response(request, MISSING_TOKEN_MESSAGE, 401)
        if not is_read_only and not self._is_allowed_origin(request.headers.get("origin", ""), host):
            return _build_error_response(request, CROSS_ORIGIN_MESSAGE, 403)
        return None

    def _exchange_token_for_cookie(self, request: Request, host: str) -> Response:
        """Set the cookie and redirect, which removes the token from the address bar."""
        response = RedirectResponse("/", 303)
        # A proxy may drop the port from Host, or send its own Host and report the scheme in X-Forwarded-Proto.
        is_public = (
            host in (self._public_url.netloc, self._public_url.hostname) or "x-forwarded-proto" in request.headers
        )
        is_tls = self._public_url.scheme == "https" and is_public
        # SameSite=Strict would omit the cookie after a link from a mail or chat page. GET changes nothing.
        response.set_cookie(
            self._cookie_name, self._token, COOKIE_MAX_AGE_SECONDS, secure=is_tls, httponly=True, samesite="lax"
        )
        return response

    def _is_valid_token(self, token: str) -> bool:
        return compare_digest(token.encode(), self._token.encode())

    def _is_allowed_origin(self, origin: str, host: str) -> bool:
        if self._public_url.netloc and origin == f"{self._public_url.scheme}://{self._public_url.netloc}":
            return True
        return origin in (f"http://{host}", f"https://{host}")

    def _is_allowed_host(self, host: str) -> bool:
        try:
            hostname = urlsplit(f"//{host}").hostname
        except ValueError:
            return False
        if not hostname:
            return False
        is_private_host = (
            "." not in hostname or hostname.endswith(PRIVATE_DOMAIN_SUFFIXES) or _parse_ip_address(hostname) is not None
        )
        return (
            hostname in self._configured_hosts
            or _is_loopback(hostname)
            or (self._is_network_exposed and is_private_host)
        )


def _build_error_response(request: Request, message: str, status_code: int) -> Response:
    if is_html_request(request):
        return HTMLResponse(ERROR_PAGE_TEMPLATE.format(message), status_code)
    return PlainTextResponse(message, status_code)


def _is_loopback(hostname: str) -> bool:
    address = _parse_ip_address(hostname)
    return address.is_loopback if address else hostname.rpartition(".")[2] == "localhost"


def _parse_ip_address(hostname: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(hostname)
    except ValueError:
        return None

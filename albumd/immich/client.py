"""The HTTP client for Immich's API: authentication, paging, retries and error messages."""

import re
import ssl
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import httpx
from pydantic import TypeAdapter, ValidationError

from albumd.config import AppPaths, ImmichSettings
from albumd.errors import AlbumdError, UsageError
from albumd.immich.models import ApiKey, Asset, Resource, SearchResult, ServerVersion

# 3.2 introduced `filter` and `cursor` in searches.
MIN_VERSION, MAX_MAJOR_VERSION = (3, 2), 4
REQUIRED_PERMISSIONS = (
    "user.read", "asset.read", "asset.update", "face.read", "stack.read", "stack.create", "stack.update",
    "stack.delete", "album.read", "album.create", "album.delete", "albumAsset.create", "albumAsset.delete",
)  # fmt: skip
PAGE_SIZE = 1000
RETRY_DELAYS_SECONDS = (0.5, 2.0, 8.0)
# GET /stacks is not paged, so it is slow on a large library.
TIMEOUT = httpx.Timeout(120, connect=5)
TRANSIENT_STATUS_CODES = frozenset({429, 500, 502, 503, 504})
MAX_DETAIL_LENGTH = 200

_get_ssl_context = cache(ssl.create_default_context)


class ImmichError(AlbumdError):
    """A failed request, or a server that albumd cannot use. The message never contains the API key."""


class ImmichClient:
    """A session with one server. Setting `stop_event` aborts it before the next request."""

    def __init__(self, http_client: httpx.Client, url: str, stop_event: threading.Event) -> None:
        self._http_client = http_client
        self._url = url
        self._stop_event = stop_event

    def check_access(self) -> tuple[str, str]:
        """Return the server's version and the user's id. Raise ImmichError if the version or the key is unusable."""
        version = self.fetch_model(ServerVersion, "GET", "/server/version")
        version_text = f"{version.major}.{version.minor}.{version.patch}"
        if (version.major, version.minor) < MIN_VERSION or version.major > MAX_MAJOR_VERSION:
            supported_range = f"{MIN_VERSION[0]}.{MIN_VERSION[1]} to {MAX_MAJOR_VERSION}.x"
            raise ImmichError(f"Immich {version_text} is not supported. albumd works with {supported_range}.")
        permissions = self.fetch_model(ApiKey, "GET", "/api-keys/me").permissions
        if "all" not in permissions and (missing := [name for name in REQUIRED_PERMISSIONS if name not in permissions]):
            raise ImmichError(f"The Immich API key needs these permissions: {', '.join(missing)}.")
        return version_text, self.fetch_model(Resource, "GET", "/users/me").id

    def search_assets(self, search_filter: Mapping[str, object], **options: bool) -> Iterator[Asset]:
        """Yield the assets that match `search_filter`, including trashed ones and partners'."""
        body: dict[str, object] = {"filter": search_filter, "size": PAGE_SIZE, **options}
        while True:
            page = self.fetch_model(SearchResult, "POST", "/search/metadata", body).assets
            yield from page.items
            if not page.next_cursor:
                return
            body["cursor"] = page.next_cursor

    def fetch_model[T](
        self, model: type[T], method: str, path: str, body: object = None, *, is_idempotent: bool = True
    ) -> T:
        """Call `send_request`, and parse the response as `model`."""
        response = self.send_request(method, path, body, is_idempotent=is_idempotent)
        try:
            return cast(T, _get_type_adapter(cast(Any, model)).validate_json(response.content))
        except ValidationError:
            raise ImmichError(f"The reply of {self._url} to {method} /api{path} is not Immich's.") from None

    def send_request(
        self, method: str, path: str, body: object = None, *, is_idempotent: bool = True
    ) -> httpx.Response:
        """Send `body` as JSON, and retry transient failures with backoff.

        Unless `is_idempotent`, a request is retried only if the server cannot have processed it.
        """
        delays = iter(RETRY_DELAYS_SECONDS)
        while True:
            self.raise_if_stopped()
            try:
                response = self._http_client.request(method, path, json=body)
            except httpx.RequestError as error:
                message = f"Cannot reach Immich at {self._url}: {self._sanitise_detail(str(error) or 'timed out')}."
                is_retryable = is_idempotent or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                if response.is_success:
                    return response
                message = self._describe_failure(response)
                is_retryable = response.status_code in (TRANSIENT_STATUS_CODES if is_idempotent else {429})
            if not is_retryable or (delay_seconds := next(delays, None)) is None:
                raise ImmichError(message)
            self._stop_event.wait(delay_seconds)

    def raise_if_stopped(self) -> None:
        """Raise ImmichError if the stop event is set."""
        if self._stop_event.is_set():
            raise ImmichError("albumd is shutting down.")

    def _describe_failure(self, response: httpx.Response) -> str:
        if response.has_redirect_location:
            location = self._sanitise_detail(response.headers["location"])
            return f"{self._url} redirects to {location}. Set [immich] url to the server's own address."
        if response.status_code == httpx.codes.UNAUTHORIZED:
            return f"Immich at {self._url} rejected the API key. Check [immich] api_key_file."
        try:
            detail = str(response.json()["message"])
        except ValueError, KeyError, TypeError:
            detail = response.reason_phrase
        request_line = f"{response.request.method} {response.request.url.path}"
        return f"{self._url} answered {request_line} with HTTP {response.status_code}: {self._sanitise_detail(detail)}."

    def _sanitise_detail(self, text: str) -> str:
        """Return `text` as one short line without the API key, which a proxy may echo."""
        redacted_text = text.replace(self._http_client.headers["x-api-key"], "[API key]")
        return " ".join(redacted_text.split())[:MAX_DETAIL_LENGTH].rstrip(".")


@contextmanager
def open_client(
    app_paths: AppPaths, settings: ImmichSettings, stop_event: threading.Event | None = None
) -> Generator[ImmichClient]:
    """Yield a client for `settings.url`. It uses no proxy and follows no redirect, so no other host gets the key."""
    if settings.url is None:
        raise UsageError(f"Set [immich] url in {app_paths.config_path} first. docs/immich.md has the steps.")
    headers = {"x-api-key": _read_api_key(app_paths, settings)}
    try:
        http_client = httpx.Client(
            base_url=f"{settings.url}/api",
            headers=headers,
            timeout=TIMEOUT,
            trust_env=False,
            follow_redirects=False,
            verify=_get_ssl_context(),  # The system's trust store may hold a home network's own CA.
        )
    except httpx.InvalidURL as error:
        raise UsageError(f"[immich] url is invalid: {error}.") from error
    with http_client:
        yield ImmichClient(http_client, settings.url, stop_event or threading.Event())


@cache
def _get_type_adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)


def _read_api_key(app_paths: AppPaths, settings: ImmichSettings) -> str:
    path = settings.api_key_file or app_paths.config_path.with_name("immich.key")
    try:
        key = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        # The message omits the file name, in case the setting holds the key itself.
        raise UsageError(f"Cannot read [immich] api_key_file in {path.parent}: {error.strerror}.") from None
    if not re.fullmatch(r"[!-~]+", key):
        raise UsageError(f"{path} should contain only the Immich API key, as UTF-8 text on one line.")
    return key

"""Resumable download of a checkpoint from a Hugging Face hub.

huggingface_hub is not used, because it discards a partial file when its process ends.
"""

import hashlib
import os
import re
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx

from albumd.errors import AlbumdError, ModelError

DEFAULT_ENDPOINT = "https://huggingface.co"
TIMEOUT_SECONDS = 120
SHA1_HEX_LENGTH = 40


class RemoteFile(NamedTuple):
    """A file of a hub repository."""

    name: str
    url: str
    size_bytes: int
    digest: str
    """The SHA-256 of a large file, or the Git blob SHA-1 of a small one."""


@contextmanager
def open_hub_client() -> Generator[httpx.Client]:
    """Yield a client for the hub at HF_ENDPOINT, and convert its network errors to AlbumdError."""
    endpoint = os.environ.get("HF_ENDPOINT") or DEFAULT_ENDPOINT
    # Sizes and ranges refer to the uncompressed file.
    headers = {"Accept-Encoding": "identity"}
    try:
        with httpx.Client(base_url=endpoint, headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=True) as client:
            yield client
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else str(error)
        raise AlbumdError(
            f"The download from {endpoint} failed ({reason or type(error).__name__})."
            " Run `albumd search --enable` again to resume it."
        ) from error


def fetch_file_metadata(client: httpx.Client, model_id: str, name: str) -> RemoteFile:
    """Return the size and digest of the file `name`. Raise ModelError if the hub does not offer it."""
    url = f"/{model_id}/resolve/main/{name}"
    response = client.head(url)
    if response.status_code in (401, 403, 404):
        raise ModelError(f"{client.base_url.host} has no public {name} for it (HTTP {response.status_code})")
    response.raise_for_status()
    # The hub redirects to a CDN, whose own ETag is not a digest of the file.
    headers = {key: value for item in (*response.history, response) for key, value in item.headers.items()}
    digest = re.search(r"\b([0-9a-f]{40}|[0-9a-f]{64})\b", headers.get("x-linked-etag") or headers.get("etag", ""))
    size_text = headers.get("x-linked-size") or response.headers.get("content-length", "")
    if not (digest and size_text.isdecimal()):
        raise AlbumdError(f"{client.base_url.host} did not send the size and checksum of {name}.")
    return RemoteFile(name=name, url=url, size_bytes=int(size_text), digest=digest[0])


def get_downloaded_size(file: RemoteFile, directory: Path) -> int:
    """Return the number of bytes of `file` that are already in `directory`."""
    path = directory / file.name
    return path.stat().st_size if path.exists() else 0


def download_file(client: httpx.Client, file: RemoteFile, directory: Path, report_progress: Callable[[], None]) -> None:
    """Download the missing bytes of `file` to `directory`. If its digest is then wrong, delete it and raise."""
    path, offset = directory / file.name, get_downloaded_size(file, directory)
    path.touch()
    if offset < file.size_bytes:
        with client.stream("GET", file.url, headers={"Range": f"bytes={offset}-"} if offset else {}) as response:
            response.raise_for_status()
            with path.open("ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb") as output:
                for chunk in response.iter_bytes():
                    output.write(chunk)
                    report_progress()
                    if output.tell() > file.size_bytes:
                        break
    if path.stat().st_size < file.size_bytes:
        raise httpx.ReadError(f"{file.name} is incomplete")
    is_git_blob = len(file.digest) == SHA1_HEX_LENGTH
    hasher = hashlib.sha1(b"blob %d\0" % file.size_bytes) if is_git_blob else hashlib.sha256()
    with path.open("rb") as downloaded_file:
        actual_digest = hashlib.file_digest(downloaded_file, lambda: hasher).hexdigest()
    if actual_digest != file.digest:
        path.unlink()
        raise AlbumdError(f"The downloaded {file.name} has a wrong checksum. Run `albumd search --enable` again.")

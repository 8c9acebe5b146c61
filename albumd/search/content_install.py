"""Installation and removal of the content model. A failed installation leaves the previous model in use."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import xxhash
from filelock import FileLock, Timeout

from albumd.config import AppPaths
from albumd.db.database import PRIVATE_FILE_MODE
from albumd.errors import AlbumdError, ModelError
from albumd.search.content_model import INSTALL_HINT, ContentModel, get_manifest_path, read_content_model
from albumd.vision.embeddings.files import CONFIG_FILE, SOURCE_FILES

# The size of a converted model, relative to its float32 checkpoint.
CONVERTED_SIZE_RATIO = 0.26
BYTES_PER_MEGABYTE = 10**6


class InstallCallbacks(NamedTuple):
    """The receivers of an installation's progress."""

    report_message: Callable[[str], None] = lambda message: None
    report_progress: Callable[[str, int, int | None], None] = lambda stage, done_count, total_count: None
    """Receives the stage name, and the completed and total megabytes."""


def install_model(app_paths: AppPaths, source: str | Path, callbacks: InstallCallbacks) -> None:
    """Convert the checkpoint `source`, a hub id or a directory, and make it the installed model.

    An intact model from the same hub id is kept, without any request.
    """
    manifest_path = get_manifest_path(app_paths)
    with _lock_model_directory(app_paths):
        if isinstance(source, str) and _is_installed(app_paths, source):
            return
        try:
            manifest_path.parent.mkdir(exist_ok=True)
            source_directory = source if isinstance(source, Path) else _download(app_paths, source, callbacks)
            callbacks.report_progress("Converting the model", 0, None)
            model = _convert(app_paths, source_directory, str(source))
        except ImportError as error:
            raise AlbumdError(f"Content search needs the package {error.name}. {INSTALL_HINT}") from error
        except ModelError as error:
            _remove_unused_directories(app_paths)
            raise ModelError(f"[search] model: {source} is not a usable SigLIP 2 model: {error}.") from error
        _remove_unused_directories(app_paths, model.directory_name)


def remove_model(app_paths: AppPaths) -> None:
    """Remove the installed model and any partial download."""
    manifest_path = get_manifest_path(app_paths)
    with _lock_model_directory(app_paths), suppress(FileNotFoundError):
        manifest_path.unlink(missing_ok=True)
        shutil.rmtree(manifest_path.parent)


@contextmanager
def _lock_model_directory(app_paths: AppPaths) -> Generator[None]:
    """Exclude other installations and removals, and convert file errors to AlbumdError."""
    directory = get_manifest_path(app_paths).parent
    try:
        with FileLock(directory.with_suffix(".lock"), timeout=0, mode=PRIVATE_FILE_MODE):
            yield
    except Timeout as error:
        raise AlbumdError("Another `albumd search --enable` or `--disable` is running.") from error
    except OSError as error:
        path = error.filename or directory
        raise AlbumdError(f"Cannot change the content model: {path}: {error.strerror or error}.") from error


def _is_installed(app_paths: AppPaths, source: str) -> bool:
    with suppress(ModelError, OSError):
        if (model := read_content_model(app_paths)) and model.source == source:
            return _compute_checksum(model.get_directory(app_paths)) == model.checksum
    return False


def _download(app_paths: AppPaths, model_id: str, callbacks: InstallCallbacks) -> Path:
    """Download the checkpoint, and return its directory."""
    from albumd.search.content_download import download_file, fetch_file_metadata, get_downloaded_size, open_hub_client
    from albumd.vision.embeddings.checkpoint import read_checkpoint_config

    with open_hub_client() as client:
        files = [fetch_file_metadata(client, model_id, name) for name in SOURCE_FILES]
        # The name depends on the digests, so that another revision never resumes this download.
        name = f"download-{xxhash.xxh3_64_hexdigest(''.join(file.digest for file in files).encode())}"
        _remove_unused_directories(app_paths, name)
        (directory := get_manifest_path(app_paths).with_name(name)).mkdir(exist_ok=True)
        total_bytes = sum(file.size_bytes for file in files)

        def get_done_bytes() -> int:
            return sum(get_downloaded_size(file, directory) for file in files)

        def report_progress() -> None:
            callbacks.report_progress("Downloading", _to_megabytes(get_done_bytes()), _to_megabytes(total_bytes))

        _check_free_space(directory, total_bytes * (1 + CONVERTED_SIZE_RATIO) - get_done_bytes())
        resume_text = f", resuming at {_to_megabytes(get_done_bytes()):,} MB" if get_done_bytes() else ""
        callbacks.report_message(
            f"Downloading {model_id} from {client.base_url.host}: {_to_megabytes(total_bytes):,} MB{resume_text}."
            f" About {_to_megabytes(total_bytes * CONVERTED_SIZE_RATIO):,} MB remain on disk after conversion."
        )
        for file in files:
            download_file(client, file, directory, report_progress)
            if file.name == CONFIG_FILE:
                read_checkpoint_config(directory)
    return directory


def _convert(app_paths: AppPaths, source_directory: Path, source: str) -> ContentModel:
    """Convert the checkpoint into a new directory, and then replace the manifest atomically."""
    from albumd.vision.embeddings.conversion import convert_checkpoint

    if missing_names := [name for name in SOURCE_FILES if not (source_directory / name).is_file()]:
        raise ModelError(f"it has no {', '.join(missing_names)}" if source_directory.is_dir() else "no such directory")
    manifest_path = get_manifest_path(app_paths)
    source_bytes = sum((source_directory / name).stat().st_size for name in SOURCE_FILES)
    _check_free_space(manifest_path.parent, source_bytes * CONVERTED_SIZE_RATIO)
    directory = Path(tempfile.mkdtemp(prefix="model-", dir=manifest_path.parent))
    temporary_path = directory / manifest_path.name
    try:
        logit_scale, logit_bias = convert_checkpoint(source_directory, directory)
        model = ContentModel(
            source=source,
            directory_name=directory.name,
            checksum=_compute_checksum(directory),
            logit_scale=logit_scale,
            logit_bias=logit_bias,
        )
        temporary_path.write_text(model.model_dump_json(), encoding="utf-8")
        for path in directory.iterdir():  # The download is deleted next, so these must survive a power failure.
            with path.open("r+b") as file:
                os.fsync(file.fileno())
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    temporary_path.replace(manifest_path)
    return model


def _remove_unused_directories(app_paths: AppPaths, *kept_names: str) -> None:
    """Remove the downloads and converted models other than `kept_names` and the installed model."""
    with suppress(ModelError):
        if model := read_content_model(app_paths):
            kept_names += (model.directory_name,)
    root = get_manifest_path(app_paths).parent
    for path in (*root.glob("download-*"), *root.glob("model-*")):
        if path.name not in kept_names:
            shutil.rmtree(path, ignore_errors=True)


def _compute_checksum(directory: Path) -> str:
    hasher = xxhash.xxh3_64()
    for path in sorted(directory.iterdir()):
        with path.open("rb") as file:
            while chunk := file.read(BYTES_PER_MEGABYTE):
                hasher.update(chunk)
    return hasher.hexdigest()


def _check_free_space(directory: Path, required_bytes: float) -> None:
    usage = shutil.disk_usage(directory)
    if usage.total and usage.free < required_bytes:  # Some network file systems report total == 0.
        raise AlbumdError(
            f"The content model needs {_to_megabytes(required_bytes):,} MB in {directory}, but only"
            f" {usage.free // BYTES_PER_MEGABYTE:,} MB are free."
        )


def _to_megabytes(size_bytes: float) -> int:
    return math.ceil(size_bytes / BYTES_PER_MEGABYTE)

"""Downloading, converting and removing the content model."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from albumd.config import AppPaths, load_settings
from albumd.errors import AlbumdError, ModelError
from albumd.search.content_install import InstallCallbacks, install_model, remove_model
from albumd.search.content_model import get_manifest_path, read_content_model
from tests.support.content_model import MODEL_ID, make_weights, serve_hub, write_checkpoint


@pytest.fixture
def app_paths(tmp_path):
    app_paths = AppPaths.from_directory(tmp_path / "home")
    app_paths.create_directories()
    return app_paths


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with serve_hub(write_checkpoint(tmp_path / "checkpoint")) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield hub


def install(app_paths, source=MODEL_ID):
    """Install `source`, and return the messages and progress reports."""
    reports = []
    install_model(app_paths, source, InstallCallbacks(reports.append, lambda *report: reports.append(report)))
    return reports


def list_directory_kinds(app_paths):
    return sorted(path.name.split("-")[0] for path in get_manifest_path(app_paths).parent.iterdir() if path.is_dir())


def test_download_reports_size_and_progress_and_is_not_repeated(app_paths, hub):
    message, *progress_reports = install(app_paths)
    assert message.startswith(f"Downloading {MODEL_ID} from 127.0.0.1: 1 MB.")
    assert progress_reports[-2:] == [("Downloading", 1, 1), ("Converting the model", 0, None)]
    assert list_directory_kinds(app_paths) == ["model"]
    hub.requests.clear()
    assert install(app_paths) == hub.requests == []


@pytest.mark.parametrize("has_range_support", [True, False])
def test_interrupted_download_resumes(app_paths, hub, has_range_support):
    hub.alter_weights, hub.has_range_support = lambda data: data[:100_000], has_range_support
    with pytest.raises(AlbumdError, match=r"failed .* again to resume"):
        install(app_paths)
    assert read_content_model(app_paths) is None
    hub.alter_weights, hub.requests = bytes, []
    assert "resuming at" in install(app_paths)[0]
    downloads = [request[1:] for request in hub.requests if request[0] == "GET" and "cdn" in request[1]]
    assert downloads == [("/cdn/model.safetensors", "bytes=100000-")]
    assert read_content_model(app_paths).source == MODEL_ID


def test_partial_download_of_another_revision_is_discarded(app_paths, hub):
    hub.alter_weights = lambda data: data[:100_000]
    with pytest.raises(AlbumdError):
        install(app_paths)
    hub.alter_weights = bytes
    write_checkpoint(hub.directory, make_weights(seed=1))
    assert "resuming" not in install(app_paths)[0]


def test_corrupt_download_is_rejected_and_fetched_again(app_paths, hub):
    hub.alter_weights = lambda data: data[:-4] + bytes(4)
    with pytest.raises(AlbumdError, match=r"model\.safetensors has a wrong checksum"):
        install(app_paths)
    hub.alter_weights = bytes
    install(app_paths)
    assert read_content_model(app_paths)


def test_unknown_id_raises_model_error(app_paths):
    with pytest.raises(ModelError, match=r"no public config\.json .*404"):
        install(app_paths, "albumd/absent")


def test_other_architecture_is_rejected_before_its_weights_are_downloaded(app_paths, hub):
    (hub.directory / "config.json").write_text('{"model_type": "clip"}')
    with pytest.raises(ModelError, match=r"not a usable SigLIP 2 model: config\.json: model_type"):
        install(app_paths)
    assert not [request for request in hub.requests if request[0] == "GET" and "safetensors" in request[1]]
    assert list_directory_kinds(app_paths) == []


def replace_tensor(name, values):
    return lambda directory: write_checkpoint(directory, make_weights() | {name: values.astype(np.float32)})


@pytest.mark.parametrize(
    "corrupt_checkpoint",
    [
        shutil.rmtree,
        lambda directory: (directory / "tokenizer.model").unlink(),
        lambda directory: (directory / "tokenizer.model").write_text("text"),
        lambda directory: (directory / "config.json").write_text("{"),
        lambda directory: (directory / "model.safetensors").write_text("version https://git-lfs"),
        replace_tensor("text_model.head.weight", np.ones((32, 7))),
        replace_tensor("text_model.head.bias", np.full(32, np.nan)),
        replace_tensor("text_model.embeddings.token_embedding.weight", np.ones((9, 32))),
    ],
)
def test_unusable_directory_leaves_previous_model_installed(app_paths, hub, corrupt_checkpoint):
    install(app_paths, hub.directory)
    previous_model = read_content_model(app_paths)
    corrupt_checkpoint(hub.directory)
    with pytest.raises(ModelError, match=r"\[search\] model: .* is not a usable SigLIP 2 model"):
        install(app_paths, hub.directory)
    assert (read_content_model(app_paths), list_directory_kinds(app_paths)) == (previous_model, ["model"])
    assert hub.requests == []


def test_insufficient_space_is_reported_before_download(app_paths, hub, monkeypatch):
    usage = shutil.disk_usage(hub.directory)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(AlbumdError, match=r"needs 1 MB in .* only 0 MB are free"):
        install(app_paths)
    assert {method for method, *_ in hub.requests} == {"HEAD"}


def test_disk_full_during_conversion_keeps_download(app_paths, hub, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", raise_disk_full)
        with pytest.raises(AlbumdError, match="No space left on device"):
            install(app_paths)
    assert (read_content_model(app_paths), list_directory_kinds(app_paths)) == (None, ["download"])
    hub.requests.clear()
    install(app_paths)
    assert {method for method, *_ in hub.requests} == {"HEAD"}


def test_corrupt_model_is_replaced_with_same_version(app_paths):
    install(app_paths)
    model = read_content_model(app_paths)
    (model.get_directory(app_paths) / "text.onnx").write_bytes(b"")
    install(app_paths)
    repaired_model = read_content_model(app_paths)
    assert repaired_model.version == model.version
    assert (repaired_model.get_directory(app_paths) / "text.onnx").stat().st_size
    assert list_directory_kinds(app_paths) == ["model"]


def test_removal_keeps_source_directory_and_excludes_installation(app_paths, hub):
    install(app_paths, hub.directory)
    with FileLock(app_paths.data_directory / "search-model.lock"), pytest.raises(AlbumdError, match="is running"):
        remove_model(app_paths)
    for _ in range(2):
        remove_model(app_paths)
    assert not get_manifest_path(app_paths).parent.exists()
    assert len(list(hub.directory.iterdir())) == 3


@pytest.mark.parametrize(("value", "is_hub_id"), [("a/b", True), ("models/b", False), ("./a/b", False), ("b", False)])
def test_setting_is_hub_id_or_directory(app_paths, value, is_hub_id):
    (app_paths.data_directory / "models/b").mkdir(parents=True)
    app_paths.config_path.write_text(f'[search]\nmodel = "{value}"')
    assert load_settings(app_paths).search.model == (value if is_hub_id else app_paths.data_directory / value)

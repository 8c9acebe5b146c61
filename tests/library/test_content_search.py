"""Content search through scans, queries, commands and the daemon."""

import os
import threading
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from albumd.config import SearchSettings
from albumd.daemon.analysis_loop import AnalysisLoop
from albumd.daemon.embedding_task import EmbeddingTask
from albumd.daemon.sync_loop import SyncLoop
from albumd.db.queries.embeddings import get_shot_embeddings
from albumd.db.queries.photo_list import PhotoQuery
from albumd.library.content_search import disable_content_search, embed_queued_shots, enable_content_search
from albumd.library.indexing import acquire_scan_lock, begin_reconciliation
from albumd.library.queries.search import search_photos, warm_up_content_search
from albumd.search.content_install import InstallCallbacks
from albumd.search.content_model import get_manifest_path, read_content_model
from albumd.vision.embeddings.encoders import TextEncoder
from albumd.vision.embeddings.vectors import pack_vector
from tests.support import pictures
from tests.support.content_model import make_weights, write_checkpoint
from tests.support.harness import TestLibrary

NAMES = ("red.jpg", "green.jpg", "trip/blue.jpg")


def set_model_source(test_library, source):
    settings = test_library.library.settings.model_copy(update={"search": SearchSettings(model=source)})
    test_library.library = replace(test_library.library, settings=settings)


def enable_model(test_library, source):
    set_model_source(test_library, source)
    return enable_content_search(test_library.library, InstallCallbacks())


@pytest.fixture
def library(warm_library, warm_workers, tmp_path):
    """Three analysed photos, with content search enabled afterwards."""
    warm_library.library = replace(warm_library.library, embedding_workers=warm_workers, query_worker=warm_workers)
    for seed, name in enumerate(NAMES):
        warm_library.add_photo(name, pictures.make_faceless_image(seed))
    assert warm_library.scan_photos().embedding.embedded_count == 0
    assert enable_model(warm_library, write_checkpoint(tmp_path / "checkpoint")) == len(NAMES)
    return warm_library


def count_rows(library):
    """Return the number of embeddings and of queued pictures."""
    return tuple(len(library.fetch_rows(f"SELECT 1 FROM {table}")) for table in ("embeddings", "embedding_queue"))


def get_model_directory(library):
    return read_content_model(library.library.app_paths).get_directory(library.library.app_paths)


def search(library, text, limit=10, **filters):
    result = search_photos(library.library, text, PhotoQuery(**filters), limit)
    names = {row["id"]: Path(row["path"]).stem for row in library.fetch_rows("SELECT id, path FROM photos")}
    return [names[file_id] for file_id in result.file_ids], result.notes


def set_cosines(library, text, *cosines):
    """Give the photos in NAMES embeddings that have `cosines` with `text`."""
    library.scan_photos()
    query_vector = TextEncoder(get_model_directory(library)).embed_text(text)
    orthogonal_vector = np.linalg.svd(query_vector[None]).Vh[1]
    with library.library.db.begin_write() as connection:
        for name, cosine in zip(NAMES, cosines, strict=True):
            vector = pack_vector(cosine * query_vector + np.sqrt(1 - cosine**2) * orthogonal_vector)
            parameters = vector, library.get_photo_row(name)["picture_id"]
            connection.exec_driver_sql("UPDATE embeddings SET vector = ? WHERE picture_id = ?", parameters)


def test_scan_embeds_each_shot_once_without_analysing_again(library):
    assert "not yet searchable by content: 3" in search(library, "dog")[1][-1]
    summary = library.scan_photos()
    assert (summary.analysed_count, summary.embedding.embedded_count, summary.embedding.warnings) == (0, 3, [])
    assert not any("not yet" in note for note in search(library, "dog")[1])
    library.add_photo("duplicate.jpg", (library.photo_directory / "red.jpg").read_bytes())
    (library.photo_directory / "green.jpg").rename(library.photo_directory / "moved.jpg")
    assert library.scan_photos().embedding.embedded_count == 0
    for name, size in (("portrait.jpg", 1), ("portrait_small.jpg", 0.5)):
        library.add_photo(name, pictures.tile_portraits([pictures.make_portrait()], scale=size))
    assert library.scan_photos().embedding.embedded_count == 1
    shot_ids = {row["shot_id"] for row in library.fetch_rows("SELECT shot_id FROM photos")}
    with library.library.db.begin_read() as connection:
        assert get_shot_embeddings(connection, [*shot_ids, 999]).keys() == shot_ids
    assert count_rows(library) == (4, 0)


def test_embedding_follows_main_version_of_shot(library):
    library.add_photo("portrait_small.jpg", pictures.tile_portraits([pictures.make_portrait()], scale=0.5))
    library.scan_photos()
    path = library.add_photo("portrait.jpg")
    assert (library.scan_photos().embedding.embedded_count, count_rows(library)) == (1, (4, 0))
    path.unlink()
    assert library.scan_photos().embedding.embedded_count == 1


def test_deleted_photo_is_neither_queued_nor_found(library):
    (library.photo_directory / "red.jpg").unlink()
    library.scan_photos()
    assert count_rows(library) == (2, 0)
    library.add_photo("red.jpg", pictures.make_faceless_image(0))
    set_cosines(library, "dog", 1, 0.9, 0.85)
    (library.photo_directory / "red.jpg").unlink()
    library.scan_photos()
    assert search(library, "dog", limit=2) == (["green", "blue"], [])


def test_content_matches_are_ranked_filtered_and_merged_with_text_matches(library):
    set_cosines(library, "dog", 0.85, 0.1, 0.95)
    warm_up_content_search(library.library)
    assert search(library, "dog") == (["blue", "red"], [])
    assert search(library, "dog", limit=1) == (["blue"], [])
    set_cosines(library, "dog", 0.9, 0.1, 0.5)
    weak_note = "No photo matches well, so these are the closest."
    assert search(library, "dog", directory=library.photo_directory / "trip") == (["blue"], [weak_note])
    assert search(library, "dog", since="2030") == search(library, " ") == ([], ["No photo matches."])
    set_cosines(library, "green", 0.95, 0.1, 0.75)
    content_note = "Photos with every word: 1. Those after them match only by content."
    assert search(library, "green") == (["green", "red"], [content_note])
    assert search(library, "green", limit=1) == (["green"], [])
    set_cosines(library, "green dog", 0.95, 0.1, 0.1)
    assert search(library, "green dog") == (["red", "green"], [])


def test_new_model_replaces_embeddings_and_disable_removes_them(library, tmp_path):
    library.scan_photos()
    assert enable_model(library, tmp_path / "checkpoint") == 0
    set_model_source(library, write_checkpoint(tmp_path / "other", make_weights(seed=1)))
    assert "still uses" in library.scan_photos().embedding.warnings[0]
    enable_model(library, tmp_path / "other")
    assert count_rows(library) == (0, 3)
    library.scan_photos()
    disable_content_search(library.library)
    library.add_photo("new.jpg", pictures.make_faceless_image(9))
    library.scan_photos()
    assert count_rows(library) == (0, 0)
    assert search(library, "dog") == ([], ["No photo matches."])


def test_changed_file_stays_queued_and_does_not_stop_other_photos(library):
    library.add_photo("red.jpg", pictures.make_faceless_image(9))
    summary = embed_queued_shots(library.library, None, lambda *_: None)
    assert (summary.embedded_count, count_rows(library)) == (2, (2, 1))
    assert "could not read: 1" in summary.warnings[0]
    assert not EmbeddingTask(library.library, lambda: False).run_batch()


def test_embedding_is_limited_to_requested_directories(library):
    reports = []
    paths = [os.fsencode(library.photo_directory / "trip")]
    embed_queued_shots(library.library, paths, lambda *report: reports.append(report))
    assert (reports[0], count_rows(library)) == ((0, 1), (1, 2))


@pytest.mark.parametrize("is_manifest_corrupt", [False, True])
def test_corrupt_model_leaves_scan_search_and_daemon_working(library, caplog, is_manifest_corrupt):
    manifest_path = get_manifest_path(library.library.app_paths)
    for path in [manifest_path] if is_manifest_corrupt else get_model_directory(library).glob("*.onnx"):
        path.write_bytes(b"damaged")
    assert "is damaged. `albumd search --enable`" in library.scan_photos().embedding.warnings[0]
    names, (note,) = search(library, "red")
    assert (names, "Content was not searched" in note) == (["red"], True)
    task = EmbeddingTask(library.library, lambda: False)
    assert [task.run_batch(), task.run_batch(), caplog.text.count("is damaged")] == [False, False, 1]
    enable_content_search(library.library, InstallCallbacks())
    assert task.run_batch()
    assert count_rows(library) == (3, 0)


def test_daemon_embeds_only_while_no_photo_is_queued_and_no_scan_runs(library):
    watch_settings = library.library.settings.watch.model_copy(update={"settle_seconds": 0})
    session = replace(library.library, settings=library.library.settings.model_copy(update={"watch": watch_settings}))
    loop = AnalysisLoop(session, threading.Event(), Mock(SyncLoop))
    with acquire_scan_lock(session):
        assert not EmbeddingTask(session, lambda: False).run_batch()
    assert EmbeddingTask(session, lambda: True).run_batch()
    library.add_photo("new.jpg", pictures.make_faceless_image(9))
    with begin_reconciliation(session) as reconciler:
        reconciler.reconcile_directory(os.fsencode(library.photo_directory))
    loop.run_iteration()
    assert (library.get_photo_row("new.jpg")["status"], count_rows(library)) == ("ok", (0, 4))
    loop.run_iteration()
    assert count_rows(library) == (4, 0)


def test_running_daemon_follows_enable_command(tmp_path):
    with TestLibrary(tmp_path, f"[search]\nmodel = '{write_checkpoint(tmp_path / 'checkpoint')}'") as library:
        path = library.add_photo("a.jpg", pictures.make_faceless_image())
        daemon = library.start_daemon()
        assert "Content search is on" in library.run_command("search", "--enable").stdout
        daemon.wait_until(lambda: count_rows(library) == (1, 0))
        daemon.stop()
        assert library.run_command("search", "dog").stdout == f"{path}\n"
        assert "only one of" in library.run_command("search", "dog", "--disable", expected_exit_code=2).stderr
        library.run_command("search", "--disable")
        assert count_rows(library) == (0, 0)


@pytest.mark.skipif(
    not os.environ.get("ALBUMD_TEST_SEARCH_MODEL"), reason="set ALBUMD_TEST_SEARCH_MODEL to a checkpoint"
)
def test_real_model_finds_same_photos_in_english_german_and_chinese(warm_library):
    from skimage import data

    queries = {
        "astronaut": ("an astronaut", "eine Astronautin", "宇航员"),
        "chelsea": ("a cat", "eine Katze", "一只猫"),
        "coffee": ("a cup of coffee", "eine Tasse Kaffee", "一杯咖啡"),
    }
    for index, name in enumerate(queries):
        warm_library.add_photo(f"{index}.jpg", getattr(data, name)())
    enable_model(warm_library, Path(os.environ["ALBUMD_TEST_SEARCH_MODEL"]))
    warm_library.scan_photos()
    for index, texts in enumerate(queries.values()):
        assert [search(warm_library, text) for text in texts] == [([str(index)], [])] * 3
    assert search(warm_library, "a snowy mountain")[1] == ["No photo matches well, so these are the closest."]

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from albumd.review.cache import PreviewCache


def is_cache_miss(cache, key):
    """Read `key` from `cache`, check its content, and return whether it had to be rendered."""
    rendered_keys = []
    assert (
        cache.get_or_render(key, "a", lambda: rendered_keys.append(key) or {"a": key.encode() * 1000})
        == key.encode() * 1000
    )
    return bool(rendered_keys)


def test_full_cache_evicts_least_recently_used_entries(tmp_path):
    cache = PreviewCache(tmp_path, 3500)
    assert [is_cache_miss(cache, key) for key in "abcada"] == [True, True, True, False, True, False]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c", "d"]
    PreviewCache(tmp_path, 1500)
    assert len(list(tmp_path.iterdir())) == 1


def test_truncated_file_or_unusable_directory_is_cache_miss(tmp_path):
    cache = PreviewCache(tmp_path, 10_000)
    is_cache_miss(cache, "a")
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:500])
    assert [is_cache_miss(cache, "a"), is_cache_miss(cache, "a")] == [True, False]
    assert is_cache_miss(PreviewCache(tmp_path / "a" / "inside a file", 10_000), "b")


def test_concurrent_requests_for_one_key_share_one_render(tmp_path):
    cache, barrier, decodes = PreviewCache(tmp_path, 10_000), threading.Barrier(3), []

    def get_preview(name):
        barrier.wait()
        return cache.get_or_render("photo", name, lambda: decodes.append(name) or {"face": b"1", "thumbnail": b"2"})

    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(get_preview, ["face", "thumbnail", "other"])) == [b"1", b"2", None]
    assert len(decodes) == 1


def test_failed_render_is_not_cached(tmp_path):
    cache = PreviewCache(tmp_path, 10_000)
    with pytest.raises(ZeroDivisionError):
        cache.get_or_render("a", "a", lambda: 1 / 0)
    assert is_cache_miss(cache, "a")

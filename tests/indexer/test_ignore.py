import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.filesystem.fingerprints import get_fingerprint
from albumd.filesystem.paths import format_path, get_descendant_range, is_within
from albumd.indexer.ignore import IgnoreRules

WATCH_ROOT = b"/private/.photos"


@pytest.mark.parametrize(
    ("glob", "path", "is_excluded"),
    [
        ("*.png", "2020/shot.PNG", True),
        ("Screenshots", "phone/Screenshots/a.jpg", True),
        ("Screenshots/", "Screenshots/a.jpg", True),
        ("Screen*", "trip/a.jpg", False),
        ("**/exports/**", "a/exports/b/c.jpg", True),
        ("*/exports/*", "exports/c.jpg", True),
        ("2020/drafts", "2020/drafts/a.jpg", True),
        ("2020/drafts", "12020/drafts/a.jpg", False),
        ("private/*", "a.jpg", False),
        ("/private/.photos/work", "work/a.jpg", True),
        ("/work", "work/a.jpg", False),
    ],
)
def test_exclude_glob_ignores_only_matching_paths(glob, path, is_excluded):
    rules, absolute_path = IgnoreRules(WATCH_ROOT, [glob]), os.path.join(WATCH_ROOT, path.encode())
    directory, name = os.path.split(absolute_path)
    assert (rules.is_in_ignored_tree(directory) or rules.is_file_ignored(absolute_path, name)) == is_excluded


def test_timestamp_outside_sqlite_range_becomes_zero():
    year_1601_ns = -11_644_473_600 * 10**9
    assert get_fingerprint(os.stat_result((0,) * 10, {"st_mtime_ns": year_1601_ns, "st_ctime_ns": 5})) == (0, 0, 5)


path_strategy = st.lists(st.sampled_from([b"a", b"a b", b"a0", b"a.", b"\xff"]), max_size=3).map(
    lambda parts: b"/" + b"/".join(parts)
)


@given(path_strategy, path_strategy)
def test_descendant_range_contains_exactly_the_descendants(path, directory):
    lower_bound, upper_bound = get_descendant_range(directory)
    is_inside = os.path.commonpath([path, directory]) == directory
    assert (path == directory or lower_bound <= path < upper_bound) == is_within(path, directory) == is_inside


@given(st.binary())
def test_arbitrary_bytes_format_as_valid_utf8(name):
    assert format_path(name).encode().decode("utf-8") == format_path(os.fsdecode(name))

"""`list`, `status`, `sql` and the cookbook, each compared with a result computed in Python from the views' rows."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from albumd.errors import AlbumdError, UsageError
from albumd.findings import MIN_EXPOSURE_SCORE, MIN_SHARPNESS_SCORE
from albumd.library.queries.photo_list import PhotoQuery, list_photos
from albumd.library.queries.status import get_library_status
from albumd.library.queries.user_sql import run_query
from benchmarks.queries import read_cookbook_queries


def fetch_rows(library, query):
    with run_query(library, query) as (_, rows):
        return list(rows)


def fetch_view(library, view):
    with run_query(library, f"SELECT * FROM {view}") as (columns, rows):
        return [dict(zip(columns, row, strict=True)) for row in rows]


def group_rows(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def list_paths(library, *filters, directory=None):
    with list_photos(library, ["path"], PhotoQuery(flags=frozenset(filters), directory=directory)) as rows:
        return [path for (path,) in rows]


def group_by_burst(photos):
    return group_rows([photo for photo in photos if photo["burst_id"]], lambda photo: photo["burst_id"])


def get_best_frame(frames):
    return min(frames, key=lambda photo: (photo["burst_rank"], photo["path"]))


@pytest.mark.parametrize(
    ("filters", "is_match"),
    [
        ([], lambda photo: True),
        (["closed_eyes"], lambda photo: photo["closed_count"]),
        (["blinks"], lambda photo: photo["blink_count"]),
        (["red_eyes"], lambda photo: photo["red_count"]),
        (["blurry"], lambda photo: photo["status"] == "ok" and photo["sharpness"] < MIN_SHARPNESS_SCORE),
        (["badly_exposed"], lambda photo: photo["status"] == "ok" and photo["exposure"] < MIN_EXPOSURE_SCORE),
        (["pending"], lambda photo: photo["fix_status"] == "pending"),
        (["failed"], lambda photo: "failed" in (photo["status"], photo["fix_status"])),
        (["red_eyes", "pending"], lambda photo: photo["red_count"] and photo["fix_status"] == "pending"),
    ],
)
def test_filter_lists_exactly_the_matching_photos(large_library, filters, is_match):
    assert (
        list_paths(large_library, *filters)
        == sorted(photo["path"] for photo in fetch_view(large_library, "photos") if is_match(photo))
        != []
    )


def test_best_filter_lists_one_photo_per_burst_despite_duplicates(large_library):
    bursts = group_by_burst(fetch_view(large_library, "photos")).values()
    assert list_paths(large_library, "best") == sorted(get_best_frame(frames)["path"] for frames in bursts)


def test_directory_filter_does_not_match_name_prefix(large_library):
    root = large_library.app_paths.data_directory / "photos"
    assert (
        list_paths(large_library, directory=root / "2007")
        == [path for path in list_paths(large_library) if "/2007/" in path]
        != []
    )
    with pytest.raises(AlbumdError, match="is not a folder"):
        list_paths(large_library, directory=root / "200")


def test_status_counts_match_views(large_library):
    photos, status = fetch_view(large_library, "photos"), get_library_status(large_library)
    assert status.fix_status_counts == Counter(photo["fix_status"] for photo in photos if photo["fix_status"] != "none")
    assert (status.photo_count, status.face_count) == (len(photos), len(fetch_view(large_library, "faces")))
    assert (status.burst_count, status.spare_total.file_count) == (
        len(group_by_burst(photos)),
        sum(photo["spare"] for photo in photos),
    )
    assert status.failed_count == sum(photo["status"] == "failed" for photo in photos)
    assert status.closed_eye_photo_count == len(fetch_view(large_library, "photos_with_closed_eyes"))
    assert status.red_eye_photo_count == len(fetch_view(large_library, "photos_with_red_eyes"))


def compute_cookbook_results(photos, faces, corrections):
    def select_columns(rows, *columns):
        return [tuple(row[column] for column in columns) for row in rows]

    blinks = [photo for photo in photos if photo["closed_count"]]
    faces_by_photo = group_rows(faces, lambda face: face["photo_id"])
    eye_states = {photo_id: {face["eye_state"] for face in group} for photo_id, group in faces_by_photo.items()}
    bursts = group_by_burst(photos)
    heights = {photo["id"]: photo["height"] for photo in photos}
    named_faces = [face for face in faces if (face["person"], face["eye_state"]) == ("Marie Curie", "open")]
    portraits = [face for face in named_faces if face["h"] >= heights[face["photo_id"]] / 8]
    return {
        "Photos with closed eyes": select_columns(blinks, "path", "closed_count", "face_count"),
        "Closed eyes by month": [
            (month, len(group), sum(photo["closed_count"] for photo in group))
            for month, group in group_rows(blinks, lambda photo: photo["taken_at"][:7]).items()
        ],
        "The best of each burst": [
            (
                burst_id,
                get_best_frame(frames)["path"],
                get_best_frame(frames)["burst_reason"],
                max(photo["burst_rank"] for photo in frames),
            )
            for burst_id, frames in bursts.items()
        ],
        "Group photos where everyone's eyes are open": select_columns(
            [photo for photo in photos if eye_states.get(photo["id"]) == {"open"} and photo["face_count"] > 2],
            "path",
            "face_count",
        ),
        "Someone's best portraits": select_columns(
            sorted(portraits, key=lambda face: -face["quality"])[:20], "path", "quality"
        ),
        "The blurriest faces": select_columns(
            sorted(faces, key=lambda face: face["sharpness"])[:20], "path", "id", "sharpness"
        ),
        "Blinks that the burst already has a frame without": [
            (blink["path"], frame["path"])
            for blink in blinks
            for frame in bursts.get(blink["burst_id"], [])
            if not frame["closed_count"] and frame["face_count"] >= blink["face_count"]
        ],
        "Close calls": select_columns(
            [face for face in faces if 0.1 <= face["closed_score"] <= 0.7 and not face["reason"] and not face["mark"]],
            *("path", "id", "closed_score"),
        ),
        "Copies with invented eyes": select_columns(
            [correction for correction in corrections if correction["method"] == "pca"], "fixed_path"
        ),
        "Where borrowed eyes came from": [
            (
                correction["fixed_path"],
                correction["face_id"],
                next(photo["path"] for photo in photos if photo["id"] == 1),
            )
            for correction in corrections
            if correction["method"] == "donor"
        ],
        "Blinks that were left alone, and why": [
            (photo["path"], "why") for photo in blinks if photo["fix_status"] == "skipped"
        ],
        "Duplicates": [(photo["path"][:-1], photo["path"]) for photo in photos if photo["path"].endswith(".jpg2")],
    }


def test_cookbook_queries_return_expected_rows(large_library):
    expected_results = compute_cookbook_results(
        *(fetch_view(large_library, view) for view in ("photos", "faces", "corrections"))
    )
    queries = read_cookbook_queries()
    assert queries.keys() == expected_results.keys()
    for title, query in queries.items():
        assert Counter(fetch_rows(large_library, query)) == Counter(expected_results[title]) != {}, title


@pytest.mark.parametrize("view", ["photos", "faces", "red_eyes", "corrections", "bursts"])
def test_docs_describe_every_view_column(large_library, view):
    document = (Path(__file__).parents[2] / "docs" / "sql.md").read_text()
    first_cells = re.findall(r"(?m)^\| (`.+?) \|", document.split(f"## `{view}`")[1].split("\n## ")[0])
    assert sorted(re.findall(r"\w+", " ".join(first_cells))) == sorted(fetch_view(large_library, view)[0])


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM files",
        "UPDATE thresholds SET closed_threshold = 0 RETURNING id",
        "WITH one AS (SELECT 1) INSERT INTO app_state SELECT 'a', 'b' FROM one",
        "DROP VIEW photos",
        "CREATE TEMP TABLE kept AS SELECT 1",
        "UPDATE sqlite_master SET sql = ''",
        "DELETE FROM photos",
        "ATTACH '{new_path}' AS other",
        "VACUUM INTO '{new_path}'",
        "PRAGMA journal_mode = DELETE",
        "PRAGMA writable_schema = ON",
        "BEGIN EXCLUSIVE",
        "SELECT load_extension('{new_path}')",
    ],
)
def test_modifying_query_raises_usage_error(large_library, tmp_path, query):
    with pytest.raises(UsageError, match="only reads"):
        fetch_rows(large_library, query.format(new_path=tmp_path / "new"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT 1; DELETE FROM files", "one statement"),
        ("SELECT nope FROM photos", "no such column: nope"),
        ("SELECT path", "no such column: path"),
        ("SELECT authorized FROM photos", "no such column"),
        ("SELEC 1", "syntax error"),
        ("SELECT ?", "bindings"),
        ("", "returns rows"),
        ("SELECT '\udcff'", "not UTF-8"),
        ("SELECT json(x) FROM (SELECT '1' AS x UNION ALL SELECT '2' UNION ALL SELECT '{')", "malformed JSON"),
    ],
)
def test_invalid_query_raises_usage_error_with_reason(large_library, query, message):
    with pytest.raises(UsageError, match=message):
        fetch_rows(large_library, query)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 4) SELECT sum(i) FROM n; -- ten", 10),
        ("SELECT sum(value) FROM json_each('[1, 2]')", 3),
        ("SELECT name FROM pragma_table_info('faces')", "id"),
        ("PRAGMA table_info(faces)", 0),
        ("SELECT CAST(x'61ff' AS TEXT)", "a\\xff"),
    ],
)
def test_read_only_query_returns_expected_value(large_library, query, expected):
    assert fetch_rows(large_library, query)[0][0] == expected

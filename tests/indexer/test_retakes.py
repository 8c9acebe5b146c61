"""Spare shots, from the files through the workers to the view `photos`."""

import os
from pathlib import Path

import cv2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from albumd.db.queries.decisions import Decision, record_decisions
from albumd.grouping.regroup import regroup_pictures
from albumd.indexer.retakes import check_pending_bursts, has_pending_bursts
from albumd.library.choices import set_choice
from albumd.library.queries.photo_list import PhotoQuery, list_photos
from tests.support.documents import make_page, photograph_page
from tests.support.retakes import encode_frame, make_frame, make_xmp


def list_spare_names(warm_library):
    with list_photos(warm_library.library, ["path"], PhotoQuery(flags=frozenset({"spare"}))) as rows:
        return [Path(path).name for (path,) in rows]


def fetch_column(warm_library, column):
    return [row[column] for row in warm_library.fetch_rows(f"SELECT {column} FROM photos ORDER BY path")]


def scan_frames(warm_library, frames):
    paths = [warm_library.add_photo(f"{index:02}.jpg", data) for index, data in enumerate(frames)]
    warm_library.scan_photos()
    return paths


def make_pair(xmp_attributes="", **exif_tags):
    """Return a sharp frame, and a softer one with the given tags."""
    return [encode_frame(make_frame(), 0), encode_frame(make_frame(4, 1.0), 3, xmp_attributes, **exif_tags)]


def test_spare_shot_names_its_keeper(warm_library):
    keeper, _ = scan_frames(warm_library, make_pair())
    assert fetch_column(warm_library, "spare_reason") == [None, f"A retake of {keeper}"]
    assert fetch_column(warm_library, "keeper_id") == [None, fetch_column(warm_library, "id")[0]]
    assert (fetch_column(warm_library, "kind"), list_spare_names(warm_library)) == (["photo"] * 2, ["01.jpg"])
    assert not has_pending_bursts(warm_library.library.db, None)


def test_each_variant_in_a_burst_has_its_own_keeper(warm_library):
    variants = make_frame(), cv2.circle(make_frame(), (160, 120), 9, (10, 10, 10), -1)
    frames = [cv2.GaussianBlur(variant, (0, 0), sigma) for variant in variants for sigma in (0.1, 1.0)]
    paths = scan_frames(warm_library, map(encode_frame, frames, (0, 2, 7, 9), strict=True))
    assert len(set(fetch_column(warm_library, "burst_id"))) == 1
    assert fetch_column(warm_library, "spare_reason")[1::2] == [f"A retake of {path}" for path in paths[::2]]
    assert list_spare_names(warm_library) == ["01.jpg", "03.jpg"]


@pytest.mark.parametrize(
    ("attributes", "expected_spare_names", "expected_ranks"),
    [('xmp:Rating="4"', ["00.jpg"], [2, 1]), ('xmp:Label="Red"', [], [1, 2]), ('xmp:Rating="0"', ["01.jpg"], [1, 2])],
)
def test_stars_and_labels_protect_a_shot(warm_library, attributes, expected_spare_names, expected_ranks):
    scan_frames(warm_library, make_pair(attributes))
    assert (list_spare_names(warm_library), fetch_column(warm_library, "burst_rank")) == (
        expected_spare_names,
        expected_ranks,
    )


def test_later_sidecar_rating_makes_spare_shot_the_leader(warm_library):
    _, spare = scan_frames(warm_library, make_pair())
    sidecar = warm_library.add_photo(f"{spare.name}.xmp", make_xmp('xmp:Rating="5"'))
    warm_library.scan_photos()
    assert (list_spare_names(warm_library), fetch_column(warm_library, "burst_reason")[1]) == (
        ["00.jpg"],
        "You gave it 5 stars",
    )
    sidecar.unlink()
    warm_library.scan_photos()
    assert list_spare_names(warm_library) == ["01.jpg"]


def test_edited_shot_leads_its_burst(warm_library):
    warm_library.add_photo("01-edited.jpg", encode_frame(make_frame(4, 1.0, exposure_stops=0.3), 3))
    scan_frames(warm_library, make_pair())
    assert fetch_column(warm_library, "burst_rank") == [2, 1, 1]
    assert list_spare_names(warm_library) == ["00.jpg"]


SEQUENCES = {
    "bracket by mode": (lambda i: encode_frame(make_frame(i), i, ExposureMode=2), 2, "bracket"),
    "bracket by bias": (lambda i: encode_frame(make_frame(i), i, ExposureBiasValue=(i - 1) / 3), 3, "bracket"),
    "bracket by time": (lambda i: encode_frame(make_frame(i), i, ExposureTime=2**i / 250), 3, "bracket"),
    "bracket without tags": (lambda i: encode_frame(make_frame(exposure_stops=0.8 * (1 - i)), i), 3, "bracket"),
    "panorama": (lambda i: encode_frame(make_frame(14 * i), i * (i + 1) // 2), 6, "panorama"),
    "time-lapse": (lambda i: encode_frame(make_frame(i % 3), 5 * i), 12, "time_lapse"),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequence_has_no_spare_frame(warm_library, name):
    encode, frame_count, expected_kind = SEQUENCES[name]
    scan_frames(warm_library, map(encode, range(frame_count)))
    assert fetch_column(warm_library, "sequence_kind") == [expected_kind] * frame_count
    assert list_spare_names(warm_library) == []


def test_repeated_photo_of_one_page_is_not_spare(warm_library):
    scan_frames(warm_library, (encode_frame(photograph_page(make_page(0), angle), angle) for angle in (1, 2)))
    assert (fetch_column(warm_library, "kind"), list_spare_names(warm_library)) == (["document"] * 2, [])


def test_unreadable_file_defers_its_burst_until_the_next_scan(warm_library):
    paths = scan_frames(warm_library, make_pair())
    library = warm_library.library
    with library.db.begin_write() as connection:
        connection.exec_driver_sql("UPDATE pictures SET analysed_at = analysed_at")
        connection.exec_driver_sql("UPDATE files SET ctime_ns = 1")
    assert fetch_column(warm_library, "spare") == [0, 0]
    check_pending_bursts(library.db, library.workers, None)
    assert warm_library.fetch_rows("SELECT check_state FROM burst_summaries") == [{"check_state": "deferred"}]
    warm_library.scan_photos()
    assert list_spare_names(warm_library) == [paths[1].name]


def test_burst_labels_override_the_clustering(warm_library):
    scan_frames(warm_library, [*make_pair(), encode_frame(make_frame(seed=1), 600)])
    picture_ids = fetch_column(warm_library, "picture_id")

    def set_label(index, label):
        with warm_library.library.db.begin_write() as connection:
            record_decisions(connection, [Decision(picture_ids[index], "burst", value=label)])
            regroup_pictures(connection, [picture_ids[index]])
        check_pending_bursts(warm_library.library.db, warm_library.library.workers, None)
        return [burst_id is not None for burst_id in fetch_column(warm_library, "burst_id")]

    assert (set_label(1, "a"), list_spare_names(warm_library)) == ([False] * 3, [])
    assert (set_label(2, "a"), list_spare_names(warm_library)) == ([False, True, True], [])
    assert (set_label(0, "a"), list_spare_names(warm_library)) == ([True] * 3, ["01.jpg"])
    assert set_label(2, "none") == [True, True, False]


OPERATIONS = st.sampled_from(
    ["delete", "replace", "restore", "pick", "reject", "clear", "scan", "disconnect", "connect"]
)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(OPERATIONS, st.integers(0, 3)), min_size=4, max_size=8))
def test_unreviewed_spare_shot_always_has_an_online_unchanged_keeper(warm_library, steps):
    library = warm_library.library
    frames = [encode_frame(make_frame(2 * index, 0.1 + 0.4 * index), index * index) for index in range(4)]
    paths = [warm_library.add_photo(f"disk{index}/{index}.jpg", data) for index, data in enumerate(frames)]
    offline_indices = set()

    def set_offline_reason(index, reason):
        with library.db.begin_write() as connection:
            query = "UPDATE directories SET offline_reason = ? WHERE path_bytes = ?"
            connection.exec_driver_sql(query, (reason, os.fsencode(paths[index].parent)))

    def assert_invariant():
        rows = {row["id"]: row for row in warm_library.fetch_rows("SELECT * FROM photos")}
        listed_names = list_spare_names(warm_library)
        for row in (row for row in rows.values() if row["spare"] and row["choice"] != "reject"):
            keeper = rows[row["keeper_id"]]
            assert (row["choice"], keeper["spare"], keeper["status"]) == (None, 0, "ok")
            query = "SELECT verdict FROM retake_checks WHERE picture_id = ? AND keeper_id = ?"
            assert warm_library.fetch_rows(query, row["picture_id"], keeper["picture_id"]) == [{"verdict": "retake"}]
            if Path(row["path"]).name in listed_names:
                assert Path(row["path"]).read_bytes() in frames and Path(keeper["path"]).read_bytes() in frames

    warm_library.scan_photos()
    set_choice(library, paths, None)
    assert list_spare_names(warm_library) == ["1.jpg", "2.jpg", "3.jpg"]
    for operation, index in steps:
        match operation:
            case "delete":
                paths[index].unlink(missing_ok=True)
            case "replace":
                paths[index].write_bytes(encode_frame(make_frame(seed=1 + index), index))
            case "restore":
                paths[index].write_bytes(frames[index])
            case "scan":
                warm_library.scan_photos()
            case "disconnect" | "connect":
                set_offline_reason(index, "unplugged" if operation == "disconnect" else None)
                offline_indices.add(index)
            case _ if paths[index].exists() and index not in offline_indices:
                set_choice(library, [paths[index]], None if operation == "clear" else operation)
        assert_invariant()

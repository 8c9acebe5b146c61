import os
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import pictures
from tests.support.grouping_library import load_portrait, make_timestamp, reencode_jpeg, shift_horizontally
from tests.support.retakes import make_frame

SCENE_PIXELS = pictures.make_faceless_image(1)


def test_shots_within_30_seconds_of_the_previous_form_a_burst(grouping_library):
    for step, seconds in enumerate((0, 30, 58, 89, 95)):
        grouping_library.add_picture(shift_horizontally(SCENE_PIXELS, step), make_timestamp(seconds), "Phone")
    assert grouping_library.list_bursts() == [[1, 2, 3], [4, 5]]


def test_undated_shot_does_not_join_two_days(grouping_library):
    for step, taken_at in enumerate((make_timestamp(0), None, "2025-07-01T09:00:00")):
        grouping_library.add_picture(shift_horizontally(SCENE_PIXELS, step), taken_at)
    assert grouping_library.list_bursts() in ([[1, 2]], [[2, 3]])


def test_different_camera_or_scene_is_excluded_from_burst(grouping_library):
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(0), "Phone")
    grouping_library.add_picture(shift_horizontally(SCENE_PIXELS, 1), make_timestamp(1), "Other phone")
    grouping_library.add_picture(pictures.make_faceless_image(2), make_timestamp(2), "Phone")
    grouping_library.add_picture(shift_horizontally(SCENE_PIXELS, 2), make_timestamp(3), "Phone")
    assert grouping_library.list_bursts() == [[1, 4]]


@pytest.mark.parametrize(
    ("first_time", "second_time"),
    [
        (None, None),
        (make_timestamp(0), None),
        (make_timestamp(0), make_timestamp(0)),
        ("2024-12-31T23:59:50.123+01:00", "2025-01-01T00:00:20.999+01:00"),
        ("0001-01-01T00:00:00", "0001-01-01T00:00:01"),
        ("9999-12-31T23:59:59", "9999-12-31T23:59:58"),
    ],
)
def test_matching_shot_is_found_for_any_capture_times(grouping_library, first_time, second_time):
    grouping_library.add_picture(SCENE_PIXELS, first_time)
    for seed in range(10, 50):
        grouping_library.add_picture(pictures.make_faceless_image(seed))
    last_id = grouping_library.add_picture(shift_horizontally(SCENE_PIXELS, 1), second_time)
    assert grouping_library.list_bursts() == [[1, last_id]]


def test_identical_times_do_not_group_different_scenes(grouping_library):
    rng = np.random.default_rng(0)
    scenes = [cv2.resize(rng.integers(0, 256, (3, 3, 3), np.uint8), (120, 90)) for _ in range(40)]
    for scene in scenes:
        grouping_library.add_picture(scene, make_timestamp(0), "Compact")
    last_id = grouping_library.add_picture(shift_horizontally(scenes[2], 2), make_timestamp(0), "Compact")
    assert grouping_library.list_bursts() == [[3, last_id]]


@pytest.mark.parametrize("taken_at", [None, make_timestamp(0)])
def test_copies_of_one_frame_form_a_burst_only_with_another_frame(grouping_library, taken_at):
    portrait = pictures.make_portrait()
    for copy in (portrait, reencode_jpeg(portrait), reencode_jpeg(portrait, 0.5, 85)):
        grouping_library.add_picture_with_faces(copy, taken_at)
    assert grouping_library.list_bursts() == []
    blink_id = grouping_library.add_picture_with_faces(pictures.make_blink_portrait(), taken_at)
    assert grouping_library.list_bursts() == [[1, 2, 3, 4]]
    grouping_library.remove_pictures(blink_id)
    assert grouping_library.list_bursts() == []


def test_raw_and_jpeg_are_one_shot_and_next_raw_is_another(grouping_library):
    jpeg_pixels = shift_horizontally((255 * (SCENE_PIXELS / 255) ** 0.8).astype(np.uint8), 1)
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(0), "Reflex", name="/photos/raw/DSC_1.NEF")
    grouping_library.add_picture(jpeg_pixels, make_timestamp(1), "Reflex", name="/photos/jpeg/dsc_1.jpg")
    assert grouping_library.list_bursts() == []
    grouping_library.add_picture(
        shift_horizontally(SCENE_PIXELS, 2), make_timestamp(1), "Reflex", name="/photos/raw/DSC_2.NEF"
    )
    assert grouping_library.list_bursts() == [[1, 2, 3]]


def test_crop_with_same_exif_forms_no_burst(grouping_library):
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(0), "Phone")
    grouping_library.add_picture(SCENE_PIXELS[10:-10, 10:-10], make_timestamp(0), "Phone")
    assert grouping_library.list_bursts() == []


@pytest.mark.parametrize(
    ("first_time", "second_time"),
    [(make_timestamp(0), make_timestamp(1)), (make_timestamp(0) + ".10", make_timestamp(0) + ".35")],
)
def test_identical_frames_with_different_times_form_a_burst(grouping_library, first_time, second_time):
    grouping_library.add_picture(SCENE_PIXELS, first_time, "Reflex")
    grouping_library.add_picture(reencode_jpeg(SCENE_PIXELS), second_time, "Reflex")
    assert grouping_library.list_bursts() == [[1, 2]]


@pytest.mark.parametrize("is_dated", [False, True])
def test_different_people_with_same_background_form_separate_bursts(grouping_library, is_dated):
    shots = [load_portrait(name, expression) for name in ("001", "002") for expression in ("neutral", "smiling")]
    for seconds, shot in enumerate(shots):
        grouping_library.add_picture_with_faces(shot, make_timestamp(seconds) if is_dated else None)
    assert grouping_library.list_bursts() == [[1, 2], [3, 4]]


def test_burst_survives_removal_of_its_middle_frames(grouping_library):
    for seconds in range(30):
        grouping_library.add_picture(shift_horizontally(SCENE_PIXELS, seconds / 10), make_timestamp(seconds), "Phone")
    grouping_library.remove_pictures(*range(2, 30))
    assert grouping_library.list_bursts() == [[1, 30]]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 240), min_size=1, max_size=14, unique=True), st.data())
def test_bursts_match_times_for_any_order_of_insertion_and_removal(grouping_library, times, data):
    ids_by_time = {}

    def assert_bursts():
        chains = [[]]
        for previous_time, current_time in pairwise([-99, *sorted(ids_by_time)]):
            chains += [[]] if current_time - previous_time > 30 else []
            chains[-1].append(ids_by_time[current_time])
        assert grouping_library.list_bursts() == sorted(sorted(chain) for chain in chains if len(chain) > 1)

    try:
        for seconds in times:
            ids_by_time[seconds] = grouping_library.add_picture(SCENE_PIXELS, make_timestamp(seconds), "Phone")
            assert_bursts()
            removed_times = (
                data.draw(st.sets(st.sampled_from(sorted(ids_by_time)), max_size=2)) if len(ids_by_time) > 4 else ()
            )
            grouping_library.remove_pictures(*(ids_by_time.pop(seconds) for seconds in removed_times))
            assert_bursts()
    finally:
        grouping_library.remove_pictures(*ids_by_time.values())


def test_links_grow_linearly_with_the_copies_of_one_shot(grouping_library):
    for index in range(60):
        grouping_library.add_picture(reencode_jpeg(make_frame(), 1 - index / 300, 95))
    assert len(grouping_library.list_shots()) == 1
    assert grouping_library.fetch_rows("SELECT count(*) FROM burst_links")[0][0] <= 2 * 12 * 60


@pytest.mark.parametrize(
    ("first_name", "second_name", "mtime_gap_seconds", "is_burst"),
    [
        ("IMG_0001", "IMG_0003", 20, True),
        ("IMG-20190601-WA0001", "IMG-20190601-WA0002", 0, True),
        ("IMG-20190601-WA0001", "IMG-20230601-WA0001", 0, False),
        ("IMG_0001", "IMG_0900", 0, False),
        ("IMG_0001", "IMG_0002", 86400, False),
    ],
)
def test_undated_files_that_lie_far_apart_form_no_burst(
    warm_library, first_name, second_name, mtime_gap_seconds, is_burst
):
    for index, name in enumerate((first_name, second_name)):
        os.utime(warm_library.add_photo(f"{name}.jpg", make_frame(6 * index)), (0, 1e9 + index * mtime_gap_seconds))
    warm_library.scan_photos()
    assert bool(warm_library.fetch_rows("SELECT id FROM bursts")) == is_burst


@pytest.mark.parametrize(("second_name", "expected_bursts"), [("002", [[1, 2]]), ("007", [])])
def test_same_people_outweigh_a_change_of_background(grouping_library, second_name, expected_bursts):
    for seconds, (name, expression) in enumerate((("002", "neutral"), (second_name, "smiling"))):
        group = pictures.tile_portraits([load_portrait("001", expression), load_portrait(name, expression)])
        colour = ((0, 0, 200), (220, 120, 0))[seconds]
        pixels = cv2.copyMakeBorder(group, 250, 0, 0, 0, cv2.BORDER_CONSTANT, value=colour)
        grouping_library.add_picture_with_faces(pixels, make_timestamp(seconds))
    assert grouping_library.list_bursts() == expected_bursts

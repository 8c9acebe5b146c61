import random

import cv2
import numpy as np
import pytest

from albumd.db.queries.decisions import Decision, record_decisions
from albumd.grouping import clustering, shot_rules
from albumd.grouping.regroup import regroup_pictures
from albumd.grouping.version_names import VersionName
from tests.support import pictures
from tests.support.grouping_library import (
    GroupingTestLibrary,
    load_portrait,
    make_timestamp,
    reencode_jpeg,
    shift_horizontally,
)

SCENE_PIXELS = pictures.make_faceless_image(1)
PIXEL_STEM = "PXL_20240310_100000123"


def convert_to_grey(pixels):
    return np.repeat(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None], 3, axis=2)


def reject_picture(grouping_library, picture_id):
    with grouping_library.db.begin_write() as connection:
        record_decisions(connection, [Decision(picture_id, "choice", value="reject")])


def make_text_page(seed):
    rng, pixels = random.Random(seed), np.full((800, 600, 3), 245, np.uint8)
    for line in range(24):
        words = " ".join("".join(rng.choices("abcdefghij", k=rng.randint(2, 8))) for _ in range(9))
        cv2.putText(pixels, words[:52], (60, 80 + 28 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (20, 20, 20))
    return pixels


@pytest.mark.parametrize(
    ("original", "version", "is_edit"),
    [
        ("IMG_1234.HEIC", "IMG_E1234.HEIC", True),
        ("IMG_1234.HEIC", "IMG_E1234.jpg", True),
        ("beach.jpg", "beach-edited.jpg", True),
        ("beach(1).jpg", "beach-bearbeitet(1).jpg", True),
        ("DSC_1.NEF", "DSC_1-Edit-2.tif", True),
        ("DSC_1.NEF", "dsc_1.JPG", False),
        ("PXL_1.RAW-02.ORIGINAL.dng", "PXL_1.RAW-01.COVER.jpg", False),
        (f"{PIXEL_STEM}.jpg", f"{PIXEL_STEM}~2.jpg", True),
        (f"{PIXEL_STEM}.MP.jpg", f"{PIXEL_STEM}~2.jpg", True),
        (f"{PIXEL_STEM}.MP.jpg", f"{PIXEL_STEM}.MP~3.jpg", True),
        (f"{PIXEL_STEM}.MP.jpg", f"{PIXEL_STEM}~2.MP.jpg", True),
        (f"{PIXEL_STEM}.dng", f"{PIXEL_STEM}.MP.jpg", False),
        (f"{PIXEL_STEM}.RAW-02.ORIGINAL.dng", f"{PIXEL_STEM}.RAW-01.MP.COVER~2.jpg", True),
        (f"{PIXEL_STEM}.PORTRAIT-02.ORIGINAL.jpg", f"{PIXEL_STEM}.PORTRAIT-01.COVER.jpg", False),
        ("IMG_1234_original.jpg", "IMG_1234_edited.jpg", True),
        ("IMG_1234_original.jpg", "IMG_1234.jpg", False),
    ],
)
def test_known_version_names_are_recognised(original, version, is_edit):
    original, version = VersionName.from_path(f"/a/{original}"), VersionName.from_path(f"/a/{version}")
    assert original.is_version_of(version) and version.is_version_of(original)
    assert (original.is_edit, version.is_edit) == (False, is_edit)


@pytest.mark.parametrize("camera", [None, "Scanner"])
@pytest.mark.parametrize("name", ["/roll2/001-Edit.jpg", "/roll1/001-Edit.jpg", "/roll2/001.heic", "/roll2/001.jpg"])
def test_equal_name_and_date_do_not_merge_different_pictures(grouping_library, name, camera):
    grouping_library.add_picture(SCENE_PIXELS, "1985-01-01T00:00:00", camera, name="/roll1/001.jpg")
    grouping_library.add_picture(pictures.make_faceless_image(2)[20:], "1985-01-01T00:00:00", camera, name=name)
    assert grouping_library.list_shots() == [[1], [2]]


def test_scans_of_one_person_with_equal_name_and_date_are_two_shots(grouping_library):
    for name, expression in (("/roll1/001.jpg", "neutral"), ("/roll2/001-Edit.jpg", "smiling")):
        grouping_library.add_picture_with_faces(load_portrait("001", expression), "1985-01-01T00:00:00", name=name)
    assert grouping_library.list_shots() == [[1], [2]]


@pytest.mark.parametrize(
    ("stem", "gap_seconds", "expected_shots"),
    [("DSC_1", 6, [[1, 2]]), ("DSC_1", 240, [[1], [2]]), (PIXEL_STEM, 240, [[1, 2]])],
)
def test_raw_joins_jpeg_with_a_later_time(grouping_library, stem, gap_seconds, expected_shots):
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(1), "Phone", name=f"/a/{stem}.dng")
    jpeg_pixels = convert_to_grey(SCENE_PIXELS[40:-40])
    grouping_library.add_picture(jpeg_pixels, make_timestamp(1 + gap_seconds), "Phone", name=f"/a/{stem}.jpg")
    assert grouping_library.list_shots() == expected_shots


def test_plain_name_outranks_the_larger_file_marked_as_original(grouping_library):
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(1), "Phone", name="/a/IMG_1_original.jpg")
    grouping_library.add_picture(SCENE_PIXELS[20:-20, 20:], make_timestamp(1), "Phone", name="/a/IMG_1.jpg")
    assert grouping_library.fetch_rows("SELECT id, version_rank FROM photos ORDER BY id") == [(1, 2), (2, 1)]


@pytest.mark.parametrize("copy_scale", [0.5, 0.9])
def test_reject_of_small_copy_does_not_pass_to_later_original(grouping_library, copy_scale):
    reject_picture(grouping_library, grouping_library.add_picture(reencode_jpeg(SCENE_PIXELS, copy_scale, 90)))
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(0), "Reflex")
    assert grouping_library.list_shots() == [[1, 2]]
    assert grouping_library.fetch_rows("SELECT choice, spare FROM photos ORDER BY id") == [("reject", 1), (None, 0)]


def test_reject_of_jpeg_passes_to_its_later_raw_and_small_copy(grouping_library):
    reject_picture(
        grouping_library, grouping_library.add_picture(SCENE_PIXELS, make_timestamp(1), "Reflex", name="/1.jpg")
    )
    grouping_library.add_picture(SCENE_PIXELS // 2, make_timestamp(1), "Reflex", name="/1.nef")
    grouping_library.add_picture(reencode_jpeg(SCENE_PIXELS, 0.5, 90))
    assert grouping_library.fetch_rows("SELECT shot_id, choice FROM photos") == [(1, "reject")] * 3


@pytest.mark.parametrize("rejected_id", [1, 2])
def test_split_of_wrongly_merged_shot_keeps_reject_on_the_decided_picture(grouping_library, monkeypatch, rejected_id):
    with monkeypatch.context() as patch:  # the rule of version 0.2.0
        patch.setattr(shot_rules, "_is_name_match_confirmed", lambda *_: True)
        for seed, name in enumerate(["/roll1/001.jpg", "/roll2/001-Edit.jpg"], 1):
            grouping_library.add_picture(pictures.make_faceless_image(seed), "1985-01-01T00:00:00", name=name)
    reject_picture(grouping_library, rejected_id)
    assert grouping_library.fetch_rows("SELECT id FROM photos WHERE spare") == [(1,), (2,)]
    with grouping_library.db.begin_write() as connection:
        regroup_pictures(connection, [1, 2])
    assert grouping_library.list_shots() == [[1], [2]]
    assert grouping_library.fetch_rows("SELECT id FROM photos WHERE spare") == [(rejected_id,)]


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("taken_at", [make_timestamp(0), None])
def test_raw_jpeg_edit_and_small_copy_form_one_shot_with_the_edit_first(grouping_library, is_reversed, taken_at):
    portrait = load_portrait("001")
    versions = [
        (convert_to_grey(portrait[30:-30, 20:-20]), taken_at, "Phone", "/photos/IMG_E0001.jpg"),
        (reencode_jpeg(portrait, quality=95), taken_at, "Phone", "/photos/IMG_0001.jpg"),
        (cv2.convertScaleAbs(portrait, alpha=0.8), taken_at, "Phone", "/photos/IMG_0001.DNG"),
        (reencode_jpeg(portrait, 0.6), None, None, "/photos/IMG-WA0007.jpg"),
    ]
    for pixels, *tags, name in versions[:: -1 if is_reversed else 1]:
        grouping_library.add_picture_with_faces(pixels, *tags, name=name)
    rows = grouping_library.fetch_rows("SELECT path, shot_id, burst_id, spare FROM photos ORDER BY version_rank")
    assert rows == [(name, 1, None, 0) for *_, name in versions]


def test_reused_name_does_not_merge_shots(grouping_library):
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(0), "Phone", name="/photos/IMG_0001.HEIC")
    grouping_library.add_picture(
        shift_horizontally(SCENE_PIXELS, 1), make_timestamp(600), "Phone", name="/photos/IMG_0001.jpg"
    )
    grouping_library.add_picture(pictures.make_faceless_image(2), name="/photos/IMG_0001-edited.jpg")
    assert grouping_library.list_shots() == [[1], [2], [3]]


def test_different_time_separates_shots_unless_one_is_a_downscaled_copy(grouping_library):
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(0))
    grouping_library.add_picture(reencode_jpeg(SCENE_PIXELS, 0.5, 90), make_timestamp(900))
    assert grouping_library.list_shots() == [[1, 2]]
    grouping_library.remove_pictures(2)
    grouping_library.add_picture(SCENE_PIXELS[1:], make_timestamp(600))
    assert grouping_library.list_shots() == [[1], [3]]


def test_tripod_frames_stay_separate_and_small_copy_joins_its_original(grouping_library):
    frames = [SCENE_PIXELS.copy() for _ in range(3)]
    for step, frame in enumerate(frames):
        cv2.circle(frame, (100 + 12 * step, 100), 4, (255, 255, 255), -1)
    grouping_library.add_picture(reencode_jpeg(frames[1], 0.7, 90))
    for frame in frames:
        grouping_library.add_picture(frame, make_timestamp(0), "Reflex")
    assert grouping_library.list_shots() == [[1, 3], [2], [4]]
    assert grouping_library.fetch_rows("SELECT shot_count FROM bursts") == [(3,)]


@pytest.mark.parametrize("is_dated", [False, True])
def test_text_pages_form_neither_a_shot_nor_a_burst(grouping_library, is_dated):
    for seed in range(3):
        grouping_library.add_picture(make_text_page(seed), make_timestamp(3 * seed) if is_dated else None)
    assert (grouping_library.list_shots(), grouping_library.list_bursts()) == ([[1], [2], [3]], [])


@pytest.mark.parametrize("is_dated", [False, True])
def test_different_guest_with_same_host_is_excluded_from_burst(grouping_library, is_dated):
    guests = [("002", "neutral"), ("002", "smiling"), ("007", "smiling")]
    for seconds, guest in enumerate(guests):
        grouping_library.add_picture_with_faces(
            pictures.tile_portraits([load_portrait("001"), load_portrait(*guest)]),
            make_timestamp(5 * seconds) if is_dated else None,
        )
    assert grouping_library.list_bursts() == [[1, 2]]


def test_faceless_picture_does_not_join_two_people(grouping_library):
    grouping_library.add_picture_with_faces(load_portrait("001"), make_timestamp(0))
    grouping_library.add_picture(shift_horizontally(load_portrait("001"), 1), make_timestamp(5))
    grouping_library.add_picture_with_faces(load_portrait("002"), make_timestamp(10))
    assert grouping_library.list_bursts() == []


def test_long_sequence_is_split_identically_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr(clustering, "MAX_SHOTS_PER_BURST", 5)
    times = [0, 1, 2, 9, 10, 11, 12, 13, 17, 18, 30, 31, 32]
    for seed in range(3):
        grouping_library = GroupingTestLibrary(tmp_path / str(seed))
        for seconds in random.Random(seed).sample(times, len(times)):
            grouping_library.add_picture(SCENE_PIXELS, make_timestamp(seconds), "Phone")
        bursts = grouping_library.fetch_rows("SELECT taken_at, shot_count FROM bursts ORDER BY taken_at")
        grouping_library.library.close()
        assert bursts == [(make_timestamp(0), 3), (make_timestamp(9), 5), (make_timestamp(17), 5)]


def test_ambiguous_copy_joins_neither_shot_and_propagates_no_decision(grouping_library):
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(0), "Reflex")
    copy_id = grouping_library.add_picture(reencode_jpeg(SCENE_PIXELS, 0.8, 90))
    reject_picture(grouping_library, copy_id)
    assert grouping_library.fetch_rows("SELECT id FROM photos WHERE spare") == [(1,), (2,)]
    grouping_library.add_picture(SCENE_PIXELS, make_timestamp(600), "Reflex")
    assert grouping_library.list_shots() == [[1], [2], [3]]
    assert grouping_library.fetch_rows("SELECT id FROM photos WHERE spare") == [(copy_id,)]

"""Tests in Chromium that the preview is what is written, that Take back restores, and that nothing else changes."""

import json
from datetime import datetime, timedelta
from itertools import count

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from albumd.indexer.offline import set_offline
from albumd.library import actions
from tests.support import pictures
from tests.support.browser import click_and_navigate, get_button, submit_decision, wait_for_layout, wait_until_ready
from tests.support.grouping_library import load_portrait
from tests.support.harness import wait_until
from tests.support.unique_photos import get_copy_path, make_twin_files, make_unique_jpeg

_day_counter = count()


def add_burst(site, directory, *other_portraits):
    """Add a frame in which the first person blinks, and a donor frame."""
    start_time = datetime(2022, 1, 1) + timedelta(days=next(_day_counter))
    # Synthetic lids are sharper than the portrait, so without the blur any donor would be refused as blurred.
    frames = {
        "blink.jpg": cv2.GaussianBlur(pictures.make_blink_portrait(), None, 1),
        "open.jpg": pictures.make_portrait(),
    }
    files = {
        name: make_unique_jpeg(
            pictures.tile_portraits([frames[name], *other_portraits]), start_time + timedelta(seconds=2 * index)
        )
        for index, name in enumerate(frames)
    }
    return site.add_photos(directory, files)


def list_correction_methods(site, photo):
    rows = site.test_library.fetch_rows("SELECT method FROM corrections WHERE path = ? ORDER BY x", str(photo))
    return [row["method"] for row in rows]


def snapshot_photo(site, photo):
    """Return everything that Take back must restore: fix status, decisions and copies."""
    row = site.test_library.get_photo_row(photo)
    decisions = site.test_library.fetch_rows(
        "SELECT kind, x, y, r, value FROM decisions WHERE picture_id = ?", row["picture_id"]
    )
    copies = {path.name: path.read_bytes() for path in photo.parent.glob("*.fixed.*")}
    return row["fix_status"], sorted(map(json.dumps, decisions)), copies


def click_pupil(page, x, y):
    wait_for_layout(page)
    point = page.locator("#canvas").evaluate(
        "(canvas, [x, y]) => new DOMPoint(x, y).matrixTransform(canvas.getScreenCTM()).toJSON()", [x, y]
    )
    page.mouse.click(point["x"], point["y"])


def test_take_back_restores_borrowed_eyes_after_donor_deletion(site, open_page):
    blink, donor = add_burst(site, "lost donor")
    page = open_page(site.get_photo_url(blink, "closed"))
    submit_decision(page, get_button(page, "Fix now").click, "borrowed")
    donor.unlink()
    initial_state = snapshot_photo(site, blink)
    click_and_navigate(page, "Undo: remove copy")
    assert not get_copy_path(blink).exists()
    click_and_navigate(page, "Take back blink.jpg")
    assert snapshot_photo(site, blink) == initial_state and list_correction_methods(site, blink) == ["donor"]


def test_take_back_adds_no_invented_eyes_to_scheduled_copy(site, open_page):
    photo, photo_url = site.add_photo(
        "nightly/two.jpg",
        make_unique_jpeg(pictures.tile_portraits([pictures.make_red_eye_portrait(), pictures.make_blink_portrait()])),
    )
    actions.fix_pending_photos(site.library, photo.parent, is_invention_allowed=False)
    initial_state, page = snapshot_photo(site, photo), open_page(photo_url)
    click_and_navigate(page, "Undo: remove copy")
    click_and_navigate(page, "Take back")
    assert snapshot_photo(site, photo) == initial_state and list_correction_methods(site, photo) == ["pupil", "pupil"]


def test_take_back_restores_state_after_every_decision(site, open_page):
    photo, _ = site.add_photo("all decisions/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    page, states = open_page(site.get_photo_url(photo, "red")), []

    def click_missed_red_eye():
        get_button(page, "Missed red eye").click()
        click_pupil(page, *pictures.PUPIL_CENTRES_PX[0])

    for action, expected_message in [
        (get_button(page, "Fix now").click, "2 red eyes corrected"),
        (get_button(page, "Not a red eye").first.click, "Not a red eye. Copy written"),
        (click_missed_red_eye, "Red eye found"),
        (get_button(page, "Not a red eye").first.click, "Not a red eye"),
        (get_button(page, "Restore rejected red eyes").click, "restored"),
    ]:
        states.append(snapshot_photo(site, photo))
        submit_decision(page, action, expected_message)
    sources = site.test_library.fetch_rows("SELECT source FROM red_eyes WHERE path = ? ORDER BY x", str(photo))
    assert len(sources) == 2 and sources[0]["source"] == "click"
    states.append(snapshot_photo(site, photo))
    submit_decision(page, get_button(page, "These eyes are closed").click, "marked as closed")
    states.append(snapshot_photo(site, photo))
    click_and_navigate(page, "Accept the copy")

    click_and_navigate(page, "Take back")
    assert snapshot_photo(site, photo) == states.pop()
    while states:
        submit_decision(page, get_button(page, "Take back").click, "Taken back")
        assert snapshot_photo(site, photo) == states.pop()
    expect(get_button(page, "Take back")).to_have_count(0)


def test_red_eye_click_does_not_add_declined_invented_eyes(site, open_page):
    pixels = pictures.tile_portraits(
        [pictures.make_red_eye_portrait(), pictures.make_blink_portrait(), pictures.make_blink_portrait()]
    )
    photo, _ = site.add_photo("declined/three.jpg", make_unique_jpeg(pixels))
    page = open_page(site.get_photo_url(photo))
    expect(page.get_by_text("Invented eyes")).to_have_count(2)
    click_and_navigate(page, "Leave as it is")
    page.goto(site.origin + site.get_photo_url(photo))
    wait_until_ready(page)
    get_button(page, "Missed red eye").click()
    submit_decision(page, lambda: click_pupil(page, *pictures.PUPIL_CENTRES_PX[0]), "Copy written")
    actions.fix_pending_photos(site.library, photo.parent)
    assert list_correction_methods(site, photo) == ["pupil", "pupil"]


def test_overruling_one_face_keeps_borrowed_eyes_of_other_face(site, open_page):
    blink, donor = add_burst(site, "overruled", cv2.resize(load_portrait("001"), pictures.PORTRAIT_SIZE_PX))
    second_face = site.test_library.fetch_rows("SELECT id FROM faces WHERE path = ? ORDER BY x", str(blink))[1]
    actions.mark_face(site.library, second_face["id"], "closed")
    page = open_page(site.get_photo_url(blink))
    submit_decision(page, get_button(page, "Fix now").click, "Copy written")
    assert list_correction_methods(site, blink) == ["donor"] * 2
    initial_pixels = cv2.imread(get_copy_path(blink))
    donor.unlink()
    submit_decision(page, get_button(page, "These eyes are open").last.click, "Face 2 is marked as open")
    assert list_correction_methods(site, blink) == ["donor"]
    first_face_slice = np.s_[:, : pictures.PORTRAIT_SIZE_PX[0]]
    assert cv2.absdiff(cv2.imread(get_copy_path(blink))[first_face_slice], initial_pixels[first_face_slice]).max() <= 8


def test_deleted_donor_after_preview_prevents_write(site, open_page):
    blink, donor = add_burst(site, "stale donor")
    page = open_page(site.get_photo_url(blink))
    expect(page.locator("figcaption")).to_contain_text("Eyes borrowed from open.jpg")
    donor.unlink()
    submit_decision(page, lambda: page.keyboard.press("f"), "nothing was written")
    expect(page.locator("figcaption")).to_contain_text("Invented eyes")
    assert not get_copy_path(blink).exists()


def test_plan_change_in_other_tab_prevents_write(site, open_page):
    photo, photo_url = site.add_photo("tabs/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    first_page, second_page = open_page(photo_url), open_page(photo_url)
    wait_until_ready(second_page)
    submit_decision(first_page, get_button(first_page, "Not a red eye").first.click, "Not a red eye")
    submit_decision(second_page, get_button(second_page, "Accept and fix").click, "nothing was written")
    expect(second_page.get_by_text("1 red eye corrected")).to_be_visible()
    assert not get_copy_path(photo).exists()
    click_and_navigate(second_page, "Accept and fix")
    wait_until(lambda: list_correction_methods(site, photo) == ["pupil"])


def test_click_radius_shrinks_with_zoom(site, open_page):
    photo, photo_url = site.add_photo("reach/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait([1])))
    page = open_page(photo_url)
    submit_decision(page, get_button(page, "Not a red eye").click, "Not a red eye")
    x, y = pictures.PUPIL_CENTRES_PX[1][0] + 18, pictures.PUPIL_CENTRES_PX[1][1]
    get_button(page, "Zoom in on Face 1").click()
    page.keyboard.press("+")
    get_button(page, "Missed red eye").click()
    submit_decision(page, lambda: click_pupil(page, x, y), "no red pupil near")
    assert not get_copy_path(photo).exists()
    get_button(page, "Fit the whole photo").click()
    submit_decision(page, lambda: click_pupil(page, x, y), "Copy written")


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [("moved", "moved or deleted"), ("offline", "is offline"), ("copy deleted", "nothing was written")],
)
def test_file_unavailable_after_preview_cannot_be_accepted(site, open_page, change, expected_message):
    photo, photo_url = site.add_photo(f"{change} later/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    picture_id = site.test_library.get_photo_row(photo)["picture_id"]
    if change == "copy deleted":
        actions.fix_photos(site.library, [photo])
    page = open_page(photo_url)
    wait_until_ready(page)
    if change == "offline":
        set_offline(site.library.db, bytes(photo.parent), "missing")
    else:
        (photo if change == "moved" else get_copy_path(photo)).rename(
            site.test_library.root_directory / f"{change}.jpg"
        )
    submit_decision(page, get_button(page, "Accept").click, expected_message)
    assert not get_copy_path(photo).exists()
    assert not site.test_library.fetch_rows("SELECT * FROM reviews WHERE picture_id = ?", picture_id)


@pytest.mark.parametrize("suffix", [".dng", ".heic"])
def test_decision_on_twin_leaves_jpeg_copy_unchanged(site, open_page, suffix):
    twin, jpeg = site.add_photos(f"twins{suffix}", make_twin_files(suffix, pictures.make_red_eye_portrait()[2:]))
    page = open_page(site.get_photo_url(jpeg, "red"))
    click_and_navigate(page, "Accept and fix")
    wait_until(lambda: site.test_library.get_photo_row(jpeg)["fix_status"] == "fixed")
    copy_data, initial_state = get_copy_path(jpeg).read_bytes(), snapshot_photo(site, twin)

    page.goto(site.origin + site.get_photo_url(twin, "all"))
    expect(page.locator("#correction")).to_contain_text("JPEG twin")
    expect(get_button(page, "Fix now")).to_have_count(0)
    click_and_navigate(page, "Leave as it is")
    assert page.title() == "All photos · albumd" and get_copy_path(jpeg).read_bytes() == copy_data
    click_and_navigate(page, f"Take back {twin.name}")
    assert snapshot_photo(site, twin) == initial_state


def test_closed_mark_is_previewed_before_copy_changes(site, open_page):
    pixels = pictures.tile_portraits([pictures.make_red_eye_portrait(), pictures.make_blink_portrait()])
    photo, photo_url = site.add_photo("marked/a.jpg", make_unique_jpeg(pixels, datetime(2015, 5, 5)))
    page = open_page(photo_url)
    submit_decision(page, get_button(page, "These eyes are open").click, "marked as open")
    submit_decision(page, get_button(page, "Fix now").click, "Copy written")
    copy_data = get_copy_path(photo).read_bytes()

    submit_decision(
        page, page.get_by_label("Face 2", exact=True).get_by_text("These eyes are closed").click, "marked as closed"
    )
    assert get_copy_path(photo).read_bytes() == copy_data
    correction_text = page.locator("#correction").inner_text()
    assert "Invented eyes" in correction_text and "not written yet" in correction_text
    expect(get_button(page, "Undo: remove copy")).to_be_visible()
    click_and_navigate(page, "Accept and fix")
    wait_until(lambda: list_correction_methods(site, photo) == ["pupil", "pupil", "pca"])

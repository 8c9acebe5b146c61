"""End-to-end tests in Chromium against a real daemon. Each test uses its own directory."""

import io
import json
import re
from datetime import datetime

import cv2
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from albumd.review.lists import PAGE_SIZE
from benchmarks.page import find_free_port
from tests.support import pictures
from tests.support.browser import (
    DESKTOP_DEVICE,
    PHONE_DEVICE,
    click_and_navigate,
    get_button,
    get_cards,
    navigate_by_key,
    select_directory,
    submit_decision,
    wait_until_ready,
)
from tests.support.harness import TestLibrary
from tests.support.unique_photos import get_copy_path, make_unique_jpeg

# Nothing else in the portrait is crimson.
PUPIL_COLOUR = (210, 15, 75)


class ServedLibrary(TestLibrary):
    """A test library whose daemon serves the review page."""

    def __init__(self, root, config=""):
        super().__init__(root, f"{config}\n[web]\nport = {find_free_port()}")

    def start_server(self):
        self.daemon = self.start_daemon()
        self.link = self.daemon.wait_until(
            lambda: json.loads(self.run_command("status", "--json").stdout)["review_url"]
        )
        return self

    def add_indexed_photos(self, directory, files):
        photos = [self.add_photo(f"{directory}/{name}", data) for name, data in files.items()]
        self.daemon.wait_until(lambda: all((self.get_photo_row(photo) or {}).get("status") == "ok" for photo in photos))
        return photos

    def wait_for_fix_status(self, photo, status):
        self.daemon.wait_until(lambda: self.get_photo_row(photo)["fix_status"] == status)


@pytest.fixture(scope="module")
def served_library(browser, tmp_path_factory):
    with ServedLibrary(tmp_path_factory.mktemp("browsed")) as served_library:
        yield served_library.start_server()
        served_library.daemon.stop()


def open_photo(page, served_library, photo):
    page.goto(f"{served_library.link.partition('/?')[0]}/photos/{served_library.get_photo_row(photo)['id']}")


def find_pupil_on_screen(served_library, page):
    """Return the pupil's screen position from a screenshot, independently of the page's coordinate mapping."""

    def locate_pupil():
        canvas_box = page.locator("#canvas").bounding_box()
        red, green, blue = np.asarray(Image.open(io.BytesIO(page.screenshot(clip=canvas_box))).convert("RGB"), int).T
        crimson = np.minimum(red - green - 80, 3 * (blue - green))
        columns, rows = np.nonzero(crimson > max(20, crimson.max() / 2))
        return len(rows) > 4 and (canvas_box["x"] + columns.mean() + 0.5, canvas_box["y"] + rows.mean() + 0.5)

    return served_library.daemon.wait_until(locate_pupil)


def test_keyboard_review_accepts_declines_and_takes_back(served_library, open_link):
    files = {f"{number}.jpg": make_unique_jpeg(pictures.make_red_eye_portrait()) for number in (1, 2, 3)} | {
        "ok.jpg": make_unique_jpeg(pictures.make_portrait())
    }
    first_photo, second_photo, third_photo, _ = photos = served_library.add_indexed_photos("keys", files)
    page = open_link(served_library.link)
    assert "token" not in page.url
    select_directory(page, "keys")
    expect(get_cards(page)).to_have_text(["1.jpg", "2.jpg", "3.jpg"])
    expect(page.get_by_role("link", name="Red eyes 3")).to_be_visible()

    navigate_by_key(page, "s", "1.jpg")
    navigate_by_key(page, "ArrowRight", "2.jpg")
    navigate_by_key(page, "ArrowLeft", "1.jpg")
    expect(page.get_by_text("2 red eyes corrected")).to_be_visible()
    page.keyboard.press("b")
    expect(page.get_by_role("slider")).to_have_value("100")
    assert not get_copy_path(first_photo).exists()

    navigate_by_key(page, "a", "2.jpg")
    served_library.wait_for_fix_status(first_photo, "fixed")
    navigate_by_key(page, "u", "3.jpg")
    assert served_library.get_photo_row(second_photo)["fix_status"] == "dismissed"
    expect(page.locator("#remaining-count")).to_have_text("1")
    navigate_by_key(page, "z", "2.jpg")
    navigate_by_key(page, "z", "1.jpg")
    assert [served_library.get_photo_row(photo)["fix_status"] for photo in (first_photo, second_photo)] == [
        "pending",
        "pending",
    ]
    assert not get_copy_path(first_photo).exists()

    navigate_by_key(page, "a", "2.jpg")
    navigate_by_key(page, "u", "3.jpg")
    navigate_by_key(page, "a", "To review")
    served_library.wait_for_fix_status(third_photo, "fixed")
    expect(get_cards(page)).to_have_count(0)
    assert sorted(first_photo.parent.glob("*.fixed.*")) == [get_copy_path(first_photo), get_copy_path(third_photo)]
    assert [photo.read_bytes() for photo in photos] == list(files.values())


def test_undo_removes_copy_and_take_back_restores_it(served_library, open_link):
    name = "<img src=x onerror=alert(1)>.jpg"
    [photo] = served_library.add_indexed_photos("undo", {name: make_unique_jpeg(pictures.make_red_eye_portrait())})
    page = open_link(served_library.link)
    open_photo(page, served_library, photo)
    submit_decision(page, get_button(page, "Fix now").click, "Copy written")
    assert get_copy_path(photo).exists()

    slider_box = page.locator(".compare").bounding_box()
    page.mouse.click(slider_box["x"] + slider_box["width"] * 0.75, slider_box["y"] + 60)
    expect(page.get_by_role("slider")).to_have_value("75")

    click_and_navigate(page, "Undo: remove copy")
    expect(page.locator("#message")).to_contain_text(f"{name}: Copy removed")
    assert not get_copy_path(photo).exists()
    click_and_navigate(page, "Take back")
    expect(page.locator("#message")).to_contain_text("Taken back")
    assert get_copy_path(photo).exists()


@pytest.mark.parametrize(
    ("device", "scale", "is_rotated", "wheel_px"),
    [(DESKTOP_DEVICE, 1, False, 0), (DESKTOP_DEVICE, 4, True, 700), (PHONE_DEVICE, 1, True, 500)],
    ids=["fitted", "zoomed, rotated and larger than its preview", "tapped"],
)
def test_click_maps_to_pupil_coordinates(served_library, open_link, device, scale, is_rotated, wheel_px):
    pixels = cv2.resize(pictures.make_red_eye_portrait([1], PUPIL_COLOUR), None, fx=scale, fy=scale)
    [photo] = served_library.add_indexed_photos(
        "clicks", {f"{scale}-{is_rotated}.jpg": make_unique_jpeg(pixels, is_rotated=is_rotated)}
    )
    page = open_link(served_library.link, device)
    open_photo(page, served_library, photo)
    # Rejecting the red eye simulates a missed detection, whatever the detector's accuracy.
    submit_decision(page, get_button(page, "Not a red eye").click, "Not a red eye")
    assert served_library.get_photo_row(photo)["red_count"] == 0
    get_button(page, "Missed red eye").click()
    x, y = find_pupil_on_screen(served_library, page)
    if wheel_px:
        page.mouse.move(x + 20, y - 10)
        page.mouse.wheel(0, -wheel_px)
        expect(page.locator("#canvas")).to_have_class(re.compile("zoomed"))
        page.mouse.down()
        page.mouse.move(x + 50, y + 30, steps=2)  # a drag must not count as a click
        page.mouse.up()
        x, y = find_pupil_on_screen(served_library, page)

    with page.expect_request("**/red-eye?*") as request_info:
        submit_decision(
            page, lambda: (page.touchscreen.tap if device is PHONE_DEVICE else page.mouse.click)(x, y), "Copy written"
        )
    [red_eye] = served_library.fetch_rows("SELECT x, y FROM red_eyes WHERE source = 'click' AND path = ?", str(photo))
    expected_point = dict(
        zip("xy", ((coordinate + 0.5) * scale - 0.5 for coordinate in pictures.PUPIL_CENTRES_PX[1]), strict=True)
    )
    assert {axis: request_info.value.post_data_json[axis] for axis in expected_point} == pytest.approx(
        expected_point, abs=1.5 * scale
    )
    assert red_eye == pytest.approx(expected_point, abs=1.5 * scale)
    red, green, _ = (
        Image.open(get_copy_path(photo))
        .rotate(-90 * is_rotated, expand=True)
        .getpixel((expected_point["x"] - 3 * scale, expected_point["y"] + scale))
    )
    assert red < green + 30


def test_rejecting_red_eyes_updates_then_removes_copy(served_library, open_link):
    [photo] = served_library.add_indexed_photos(
        "rejections", {"red.jpg": make_unique_jpeg(pictures.make_red_eye_portrait())}
    )
    page = open_link(served_library.link)
    open_photo(page, served_library, photo)
    submit_decision(page, lambda: page.keyboard.press("f"), "Copy written")
    submit_decision(page, get_button(page, "Not a red eye (on the right)").click, "Not a red eye. Copy written")
    expect(page.get_by_text("1 red eye corrected")).to_be_visible()
    [correction] = served_library.fetch_rows("SELECT x + w / 2 AS x FROM corrections WHERE path = ?", str(photo))
    assert correction["x"] == pytest.approx(pictures.PUPIL_CENTRES_PX[0][0], abs=3)
    submit_decision(page, lambda: page.keyboard.press("n"), "Copy removed")
    assert not get_copy_path(photo).exists()
    submit_decision(page, get_button(page, "Restore rejected red eyes").click, "restored")
    assert served_library.get_photo_row(photo)["red_count"] == 2


def test_blink_shows_donor_and_burst_and_can_be_overruled(served_library, open_link):
    # Synthetic lids are sharper than the portrait, so without the blur any donor would be refused as blurred.
    frames = {
        "blink.jpg": cv2.GaussianBlur(pictures.make_blink_portrait(), None, 1),
        "open.jpg": pictures.make_portrait(),
    }
    files = {
        name: make_unique_jpeg(frames[name], datetime(2021, 6, 1, 12, 0, 2 * index))
        for index, name in enumerate(frames)
    }
    blink, _ = served_library.add_indexed_photos("burst", files)
    served_library.daemon.wait_until(lambda: served_library.get_photo_row(blink)["burst_id"])
    page = open_link(served_library.link)
    open_photo(page, served_library, blink)
    expect(page.locator("figcaption")).to_contain_text("Eyes borrowed from open.jpg")
    expect(page.locator(".frame")).to_have_text([re.compile(r"^\s*blink"), re.compile(r"Best\s+open")])

    submit_decision(page, get_button(page, "Fix now").click, "Copy written")
    submit_decision(page, get_button(page, "These eyes are open").click, "Face 1 is marked as open. Copy removed")
    assert (served_library.get_photo_row(blink)["closed_count"], get_copy_path(blink).exists()) == (0, False)
    expect(page.get_by_label("Face 1", exact=True)).to_contain_text("As you marked it")
    submit_decision(page, get_button(page, "These eyes are closed").click, "marked as closed")
    assert served_library.get_photo_row(blink)["closed_count"] == 1
    submit_decision(page, get_button(page, "Let albumd judge").click, "judged by albumd again")
    assert served_library.fetch_rows("SELECT mark FROM faces WHERE path = ?", str(blink)) == [{"mark": None}]


def test_phone_layout_has_no_horizontal_overflow_or_unlabelled_control(served_library, open_link):
    [photo] = served_library.add_indexed_photos(
        "phone", {f"{'long' * 40}.jpg": make_unique_jpeg(pictures.make_red_eye_portrait())}
    )
    page = open_link(served_library.link, PHONE_DEVICE)

    def check_layout():
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE_DEVICE["viewport"]["width"]
        controls = re.findall(
            r"(?m)- '?(?:button|link|slider|combobox|textbox)\b(.*)", page.locator("body").aria_snapshot()
        )
        assert controls and all(control.startswith(' "') for control in controls)

    select_directory(page, "phone")
    check_layout()
    page.locator(".card").tap()
    expect(page.get_by_role("slider")).to_be_attached()
    check_layout()
    expect(get_button(page, "Accept and fix")).to_be_in_viewport()
    get_button(page, "Accept and fix").tap()
    served_library.wait_for_fix_status(photo, "fixed")


def test_empty_library_shows_instructions_and_updates_during_indexing(open_link, tmp_path):
    # With this settle time, files stay queued until a scan indexes them.
    with ServedLibrary(tmp_path, "[watch]\nsettle_seconds = 3600") as served_library:
        page = open_link(served_library.start_server().link)
        expect(page.get_by_role("main")).to_contain_text("albumd scan")
        served_library.add_photo("first.jpg", b"")
        expect(page.locator("#progress")).to_have_text("Indexing: 0 of 1 photo")
        served_library.scan_photos()
        expect(get_cards(page)).to_have_text(["first.jpg"])
        expect(page.locator("#progress")).to_have_text("1 photo")

        for number in range(PAGE_SIZE + 5):
            served_library.add_photo(f"{number}.jpg", b"")
        expect(page.locator("#progress")).to_have_text(f"Indexing: 1 of {PAGE_SIZE + 6} photos")
        served_library.scan_photos()
        expect(page.get_by_role("link", name=f"Failures {PAGE_SIZE + 6}")).to_be_visible()
        expect(get_cards(page)).to_have_count(PAGE_SIZE)
        page.keyboard.press("End")
        expect(get_cards(page)).to_have_count(PAGE_SIZE + 6)

        served_library.daemon.stop()
        expect(page.locator("#progress")).to_contain_text("is not responding")


def test_accept_before_kill_writes_copy_after_restart(open_link, tmp_path):
    with ServedLibrary(tmp_path) as served_library:
        [photo] = served_library.start_server().add_indexed_photos(
            "killed", {"red.jpg": make_unique_jpeg(pictures.make_red_eye_portrait())}
        )
        page = open_link(served_library.link)
        open_photo(page, served_library, photo)
        wait_until_ready(page)
        for worker in served_library.daemon.list_workers():  # so that the copy cannot be written in time
            worker.suspend()
        with page.expect_navigation():
            get_button(page, "Accept and fix").click()
        workers = served_library.daemon.list_workers()
        served_library.daemon.kill()
        for worker in workers:
            worker.kill()
        assert not get_copy_path(photo).exists()
        served_library.write_config("")  # the copy must be written with the review page disabled too
        served_library.start_daemon().wait_until(get_copy_path(photo).exists)

"""Tests of the culling page in Chromium, by keyboard on a desktop and by touch on a phone."""

import time
from datetime import datetime, timedelta
from itertools import count

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import pictures
from tests.support.browser import (
    PHONE_DEVICE,
    click_and_navigate,
    get_button,
    get_cards,
    wait_for_layout,
    wait_until_ready,
)
from tests.support.grouping_library import load_portrait
from tests.support.harness import wait_until
from tests.support.unique_photos import make_unique_jpeg

_hour_counter = count()


def make_couple_image(first_portrait, shift_steps=0):
    """Return two portraits side by side, shifted by 12 pixels per step to simulate camera movement."""
    second_portrait = cv2.resize(
        cv2.copyMakeBorder(load_portrait("002"), *[70] * 4, cv2.BORDER_REPLICATE), pictures.PORTRAIT_SIZE_PX
    )
    return np.roll(pictures.tile_portraits([first_portrait, second_portrait]), 12 * shift_steps, axis=1)


def make_burst(name, *frames):
    """Return burst files. Each burst is one hour older than the previous one, so lists show them in creation order."""
    start_time = datetime(2001, 1, 1) - timedelta(hours=next(_hour_counter))
    return {
        f"{name}{index}.jpg": make_unique_jpeg(
            make_couple_image(first_portrait, index), start_time + timedelta(seconds=index)
        )
        for index, first_portrait in enumerate(frames)
    }


@pytest.fixture
def directory(site, request):
    """Two bursts. In the first, a1 is best; in the second, b0 is best but has red eyes."""
    blurred_portrait = cv2.GaussianBlur(pictures.make_portrait(), (0, 0), 1.2)
    files = make_burst("a", pictures.make_blink_portrait(), pictures.make_portrait(), blurred_portrait) | make_burst(
        "b", pictures.make_red_eye_portrait(), pictures.make_blink_portrait()
    )
    files["a1 again.jpg"] = files["a1.jpg"]
    return site.add_photos(request.node.name, files)[0].parent


def get_choices(site, directory):
    rows = site.test_library.fetch_rows(
        "SELECT path, choice FROM photos WHERE choice IS NOT NULL AND instr(path, ?)", str(directory)
    )
    return {row["path"].rpartition("/")[2]: row["choice"] for row in rows}


def get_current_caption(page):
    return page.locator(".pane.current figcaption")


def get_view_box(page, pane_selector):
    wait_for_layout(page)
    return [float(number) for number in page.locator(f"{pane_selector} svg").get_attribute("viewBox").split()]


def test_keyboard_culling_records_choices_and_synchronises_zoom(site, open_page, directory):
    page = open_page(site.get_list_url(directory, "bursts"))
    expect(page.locator(".card .tags")).to_contain_text(["3 shots", "2 shots"])
    with page.expect_navigation(url="**/burst?*"):
        page.keyboard.press("s")
    expect(get_current_caption(page)).to_contain_text("Nobody blinks or looks away")
    expect(page.locator("[data-person]").first.locator("td")).to_have_text(["Blinks", "", ""])
    expect(page.locator(".pane:visible")).to_have_count(2)

    # The other shot follows the zoom, and stays on the same person though the camera moved by 12 pixels.
    wait_for_layout(page)
    page.keyboard.press("f")
    current_box, comparison_box = get_view_box(page, ".pane.current"), get_view_box(page, ".pane:visible:not(.current)")
    assert current_box[3] < pictures.PORTRAIT_SIZE_PX[1] and comparison_box[2] == pytest.approx(
        current_box[2], rel=0.02
    )
    assert comparison_box[1] == pytest.approx(current_box[1], abs=5)
    for _ in range(2):
        page.keyboard.press("+")
    current_box, comparison_box = get_view_box(page, ".pane.current"), get_view_box(page, ".pane:visible:not(.current)")
    assert comparison_box[0] - current_box[0] == pytest.approx(12, abs=4)

    for key in ("ArrowLeft", "x", "ArrowLeft", "x", "p"):
        page.keyboard.press(key)
    expect(page.locator(".shot-status")).to_have_text(["Rejected", "No. 2", "Picked"])
    assert get_choices(site, directory) == {"a0.jpg": "reject", "a2.jpg": "pick"}
    page.keyboard.press("z")
    expect(page.locator(".shot-status")).to_have_text(["Rejected", "Best", "Rejected"])

    page.keyboard.press("ArrowLeft")
    wait_until_ready(page)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("#corrected")).to_contain_text("b0.jpg, once corrected")
    expect(page.locator("#corrected")).to_contain_text("2 red eyes corrected")
    wait_until_ready(page)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(get_cards(page)).to_have_count(0)
    picks = dict.fromkeys(["a1.jpg", "a1 again.jpg", "b0.jpg"], "pick")
    assert get_choices(site, directory) == picks | {"a0.jpg": "reject", "a2.jpg": "reject"}
    assert not list(directory.glob("*.fixed.*"))


def test_touch_culling_records_choices_and_keeps_zoom(site, open_page, directory):
    page = open_page(site.get_list_url(directory, "bursts"), PHONE_DEVICE)
    with page.expect_navigation():
        page.locator(".card").first.tap()
    expect(page.locator(".pane:visible")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for name in ("Reject", "Pick", "Keep and go on"):
        expect(get_button(page, name)).to_be_in_viewport(ratio=1)

    cdp_session = page.context.new_cdp_session(page)
    # The touch pauses before it ends, or Chromium treats the next tap as stopping a fling.
    swipe_events = (
        ("touchStart", [280]),
        ("touchMove", [180]),
        ("touchMove", [90]),
        ("touchMove", [89]),
        ("touchEnd", []),
    )
    start_time = time.time() - len(swipe_events)
    for step, (event_type, x_positions) in enumerate(swipe_events):
        points = [{"x": x, "y": 180} for x in x_positions]
        cdp_session.send(
            "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points, "timestamp": start_time + step / 5}
        )
    expect(get_current_caption(page)).to_contain_text("a2.jpg")

    get_button(page, "Person 1 in a0.jpg").tap()
    expect(get_current_caption(page)).to_contain_text("1 person blinks")
    expect(page.locator(".pane.current svg")).to_have_class("zoomed")
    get_button(page, "Reject").tap()
    expect(page.locator("#message")).to_contain_text("Rejected")
    # The message precedes the redraw, which would replace the next button during the tap.
    expect(page.locator(".shot-status").first).to_have_text("Rejected")
    get_button(page, "Show a2.jpg").tap()
    expect(page.locator(".pane.current svg")).to_have_class("zoomed")
    with page.expect_navigation():
        get_button(page, "Keep and go on").tap()
    expect(page).to_have_title("Burst of b0.jpg · albumd")
    assert get_choices(site, directory) == {"a0.jpg": "reject", "a2.jpg": "pick"}


def test_controls_follow_current_shot_and_never_contradict_previous_key(site, open_page, directory):
    page = open_page(site.get_photo_url(directory / "a1.jpg") + "/burst" + site.get_list_url(directory, "bursts")[1:])
    for key in ("p", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator("#keep")).to_contain_text("Keep this too")
    expect(page.locator("#best-take")).to_have_js_property(
        "pathname", f"{site.get_photo_url(directory / 'a0.jpg')}/best-take"
    )
    with page.expect_navigation():
        for key in ("x", "Enter"):
            page.keyboard.press(key)
    wait_until_ready(page)
    assert get_choices(site, directory)["a0.jpg"] == "reject"

    pending_routes = []
    page.route("**/choose?*", lambda route: pending_routes.append(route), times=1)
    for key in ("Enter", "x"):
        page.keyboard.press(key)
    expect(page.locator("#reject")).to_have_attribute("aria-pressed", "false")
    wait_until(lambda: page.evaluate("true") and pending_routes)
    with page.expect_navigation():
        pending_routes[0].continue_()
    expect(page.locator("#message")).to_have_text("b0.jpg: Picked.")
    assert get_choices(site, directory)["b0.jpg"] == "pick"


def test_blurry_shot_has_one_card_until_rejected(site, open_page):
    blurred_jpeg = make_unique_jpeg(cv2.GaussianBlur(pictures.make_portrait(), (0, 0), 5))
    [photo, *_] = site.add_photos(
        "blurry",
        {"a.jpg": blurred_jpeg, "b.jpg": blurred_jpeg, "sharp.jpg": make_unique_jpeg(pictures.make_portrait())},
    )
    page = open_page(site.get_list_url(photo.parent, "blurry"))
    expect(get_cards(page)).to_have_count(1)
    with page.expect_navigation():
        page.locator(".card").click()
    click_and_navigate(page, "Reject this photo")
    expect(get_cards(page)).to_have_count(0)
    assert get_choices(site, photo.parent) == {"a.jpg": "reject", "b.jpg": "reject"}

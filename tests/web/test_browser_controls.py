"""Tests in Chromium that the photo page's controls stay clickable and ignore accidental input."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import pictures
from tests.support.browser import PHONE_DEVICE, get_button, navigate_by_key, submit_decision, wait_until_ready
from tests.support.harness import wait_until
from tests.support.unique_photos import get_copy_path, make_unique_jpeg
from tests.web.test_browser_decisions import click_pupil


def make_red_eye_files(photo_count):
    return {f"{number}.jpg": make_unique_jpeg(pictures.make_red_eye_portrait()) for number in range(1, photo_count + 1)}


def test_double_tap_accepts_one_photo(site, open_page):
    first_photo, second_photo, _ = site.add_photos("taps", make_red_eye_files(3))
    page = open_page(site.get_photo_url(first_photo, "red"), PHONE_DEVICE)
    wait_until_ready(page)
    # Pause the page's clock, so that the second tap falls within the cooldown on a machine of any speed.
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    box = get_button(page, "Accept").bounding_box()
    with page.expect_navigation():
        page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
    expect(get_button(page, "Accept")).to_be_enabled()
    page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
    page.keyboard.press("a")
    page.clock.resume()
    wait_until_ready(page)
    wait_until(get_copy_path(first_photo).exists)
    expect(page).to_have_title("2.jpg · albumd")
    assert site.test_library.get_photo_row(second_photo)["fix_status"] == "pending"


def test_take_back_survives_reload_and_lost_connection(site, open_page):
    first_photo, second_photo, _ = site.add_photos("retry", make_red_eye_files(3))
    page = open_page(site.get_photo_url(first_photo, "red"), PHONE_DEVICE)
    navigate_by_key(page, "u", "2.jpg")
    navigate_by_key(page, "u", "3.jpg")
    page.reload()
    expect(get_button(page, "Take back 2.jpg")).to_be_in_viewport()

    wait_until_ready(page)  # the preview has loaded
    page.context.set_offline(True)
    submit_decision(page, get_button(page, "Take back 2.jpg").tap, "is not responding")
    page.context.set_offline(False)
    with page.expect_navigation():
        get_button(page, "Take back 2.jpg").tap()
    assert [site.test_library.get_photo_row(photo)["fix_status"] for photo in (first_photo, second_photo)] == [
        "dismissed",
        "pending",
    ]
    expect(get_button(page, "Take back 1.jpg")).to_be_in_viewport()


@pytest.mark.parametrize("width", [360, 1280])
def test_wide_font_keeps_every_button_clickable(site, open_page, width):
    _, photo_url = site.add_photo(f"wide/{'W' * 40}{width}.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    page = open_page(photo_url, {"viewport": {"width": width, "height": 720}})
    submit_decision(page, get_button(page, "Fix now").click, "Copy written")
    page.evaluate("document.documentElement.style.cssText = 'font: 18px monospace; letter-spacing: 1px'")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for control in page.locator("button:visible").all():
        control.click(trial=True)  # waits until no other element covers it
        box = control.bounding_box()
        assert 0 <= box["x"] <= width - box["width"]
        assert control.evaluate("element => element.scrollWidth <= element.clientWidth + 1")


def test_moved_original_is_reported_and_cannot_be_accepted(site, open_page):
    photo, photo_url = site.add_photo("moved/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    photo.rename(photo.with_name("elsewhere.jpg"))
    page = open_page(photo_url)
    expect(page.get_by_label("The original")).to_contain_text("moved or deleted")
    expect(get_button(page, "Accept")).to_have_count(0)


def test_red_eye_click_during_earlier_click_is_queued(site, open_page):
    photo, photo_url = site.add_photo("two clicks/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    page, pending_routes = open_page(photo_url), []
    page.route("**/red-eye?*", lambda route: pending_routes.append(route), times=1)
    wait_until_ready(page)
    get_button(page, "Missed red eye").click()
    for pupil in pictures.PUPIL_CENTRES_PX:
        click_pupil(page, *pupil)
    wait_until(lambda: page.evaluate("true") and pending_routes)
    pending_routes[0].continue_()
    wait_until_ready(page)
    sources = site.test_library.fetch_rows("SELECT source FROM red_eyes WHERE path = ?", str(photo))
    assert sources == [{"source": "click"}] * 2


def test_focus_stays_near_pressed_button_and_rotated_photo_is_reloaded(site, open_page):
    photo, photo_url = site.add_photo("focus/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    page = open_page(photo_url)
    submit_decision(page, lambda: get_button(page, "Not a red eye").first.press("Enter"), "Not a red eye")
    expect(page.get_by_label("Face 1", exact=True)).to_be_focused()
    submit_decision(page, lambda: get_button(page, "Take back").press("Enter"), "Taken back")
    expect(page.locator("#message")).to_be_focused()

    photo.write_bytes(make_unique_jpeg(np.rot90(pictures.make_red_eye_portrait())))
    with page.expect_navigation():
        get_button(page, "Not a red eye").first.click()
    expect(page.locator("#message")).to_contain_text("has changed since it was shown")
    expect(page.locator("#canvas image")).to_have_attribute("width", str(pictures.PORTRAIT_SIZE_PX[1]))

"""Tests in Chromium of delayed and failed requests."""

from playwright.sync_api import expect

from albumd.review.lists import PAGE_SIZE
from tests.support import pictures
from tests.support.browser import click_and_navigate, get_button, get_cards, wait_until_ready
from tests.support.harness import wait_until
from tests.web.test_browser_culling import get_choices, make_burst


def test_queued_choices_survive_navigation_and_failed_choice_is_reverted(site, open_page):
    photo, _ = site.add_photos(
        "hurry", make_burst("h", pictures.make_red_eye_portrait(), pictures.make_blink_portrait())
    )
    page = open_page(site.get_photo_url(photo) + "/burst" + site.get_list_url(photo.parent)[1:])
    wait_until_ready(page)
    page.context.set_offline(True)
    page.keyboard.press("x")
    expect(page.locator("#message")).to_contain_text("is not responding")
    expect(page.locator("#reject")).to_have_attribute("aria-pressed", "false")
    page.context.set_offline(False)

    pending_routes = []
    page.route("**/choose?*", lambda route: pending_routes.append(route), times=1)
    page.keyboard.press("x")
    # Playwright runs route handlers only during one of its own calls.
    wait_until(lambda: page.evaluate("true") and pending_routes)
    for key in ("p", "n"):
        page.keyboard.press(key)
    with page.expect_navigation():
        pending_routes[0].continue_()
    assert get_choices(site, photo.parent) == {"h0.jpg": "pick"}
    expect(get_button(page, "Take back h0.jpg")).to_be_visible()
    # The unpicked blink frame leaves the list.
    expect(get_cards(page)).to_have_text(["h0.jpg"])


def test_failed_request_for_more_cards_is_retried(site, open_page):
    photos = site.add_photos("paged", {f"{number}.jpg": b"" for number in range(2 * PAGE_SIZE)})
    page = open_page("/?list=red")
    page.route(lambda url: "after_id=" in url, lambda route: route.abort(), times=1)
    with page.expect_event("requestfailed", lambda request: "after_id=" in request.url):
        page.goto(site.origin + site.get_list_url(photos[0].parent, "failures"))
        page.keyboard.press("End")
    expect(get_cards(page)).to_have_count(len(photos))


def test_message_persists_when_empty_list_reloads(site, open_page):
    [photo] = site.add_photos("reloaded", {"first.jpg": b""})
    page = open_page(site.get_photo_url(photo, "attention"))
    click_and_navigate(page, "Put aside")
    expect(get_cards(page)).to_have_count(0)
    site.add_photos("reloaded", {"second.jpg": b""})
    expect(get_cards(page)).to_have_text(["second.jpg"])
    expect(page.locator("#message")).to_contain_text("Put aside")

"""Playwright helpers that perform user actions on the review page."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.harness import TIMEOUT_SECONDS

DESKTOP_DEVICE = {"viewport": {"width": 1200, "height": 760}}
PHONE_DEVICE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True, "color_scheme": "dark"}

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


def require_program(*program_names):
    """Return the path of the first installed program in `program_names`. Otherwise skip the test, or fail in CI."""
    if not (program := next(filter(None, map(shutil.which, program_names)), None)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {program_names[0]} on the PATH")
    return program


def get_button(page, name):
    return page.get_by_role("button", name=name)


def get_cards(page):
    return page.locator(".card strong")


def select_directory(page, name):
    if get_button(page, "Filter").is_visible():
        get_button(page, "Filter").click()
    with page.expect_navigation():
        page.get_by_label("Folder").select_option(label=f"\u2003{name}")


def wait_until_ready(page):
    """Wait until the page accepts a decision."""
    expect(page.locator("body.busy, .decision :disabled")).to_have_count(0)


def wait_for_layout(page):
    """Wait until pending ResizeObserver callbacks have run, which happens between two animation frames."""
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))")


def click_and_navigate(page, label):
    """Click the button named `label` once the preview has replaced the buttons, and wait for the next page."""
    wait_until_ready(page)
    with page.expect_navigation():
        get_button(page, label).click()
    wait_until_ready(page)


def navigate_by_key(page, key, expected_title):
    wait_until_ready(page)
    with page.expect_navigation():
        page.keyboard.press(key)
    expect(page).to_have_title(f"{expected_title} · albumd")


def submit_decision(page, action, expected_message):
    """Call `action`, then wait until the page shows `expected_message` and accepts the next decision."""
    wait_until_ready(page)
    # The previous message may also match. Once the POST is sent, the page is busy until it has redrawn.
    with page.expect_request(lambda request: request.method == "POST"):
        action()
    expect(page.locator("#message")).to_contain_text(expected_message)
    wait_until_ready(page)

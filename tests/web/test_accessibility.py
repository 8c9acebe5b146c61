"""Tests with axe-core that every view meets WCAG 2.2 AA. The views are discovered from the navigation."""

from urllib.parse import urlencode, urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import pictures
from tests.support.browser import DESKTOP_DEVICE, PHONE_DEVICE, get_button, submit_decision, wait_until_ready
from tests.web.test_browser_culling import make_burst

MIN_FONT_SIZE_PX = 12
AXE_OPTIONS = {
    "runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"],
    "resultTypes": ["violations"],
}
LIST_SMALL_TEXTS_SCRIPT = """minSize => [...document.querySelectorAll("body :not(svg *)")]
    .filter(element => element.checkVisibility() && !element.children.length && element.textContent.trim())
    .filter(element => parseFloat(getComputedStyle(element).fontSize) < minSize).map(element => element.outerHTML)"""


def list_violations(page):
    """Return a description of each axe violation, each text that is too small, and any horizontal overflow."""
    violations = [
        f"{violation['id']}: {node['html']} {node['failureSummary']}"
        for violation in Axe().run(page, options=AXE_OPTIONS).response["violations"]
        for node in violation["nodes"]
    ]
    violations += [f"small text: {text}" for text in page.evaluate(LIST_SMALL_TEXTS_SCRIPT, MIN_FONT_SIZE_PX)]
    if page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]:
        violations.append("horizontal overflow")
    return [f"{page.url} {violation}" for violation in violations]


def list_navigation_urls(page):
    """Return the URL of each tab, and of the results of each search form."""
    urls = page.locator("nav a").evaluate_all("links => links.map(link => link.href)")
    forms = page.locator("[role=search]").evaluate_all("forms => forms.map(form => [form.action, form[0].name])")
    return urls + [f"{action}?{urlencode({name: 'accessible'})}" for action, name in forms]


@pytest.mark.parametrize("device", [DESKTOP_DEVICE, PHONE_DEVICE], ids=["light desktop", "dark phone"])
def test_every_view_has_no_accessibility_violation(site, open_page, device):
    files = make_burst("a", pictures.make_blink_portrait(), pictures.make_red_eye_portrait()) | {"broken.jpg": b""}
    blink, red_eye_photo, corrupt_file = site.add_photos("accessible", files)
    page = open_page(site.get_photo_url(red_eye_photo), device)
    submit_decision(page, get_button(page, "Fix now").click, "Copy written")
    violations = list_violations(page)
    page.keyboard.press("?")
    violations += list_violations(page)

    blink_url = site.get_photo_url(blink)
    page.goto(site.origin)
    photo_urls = [
        blink_url,
        f"{blink_url}/burst",
        site.get_photo_url(corrupt_file),
        "/photos/0",
        f"{blink_url}/best-take",
    ]
    navigation_urls = list_navigation_urls(page)
    if device is PHONE_DEVICE:  # the lists share one template, so one of them covers its layout and colours
        navigation_urls = list({urlsplit(url).path: url for url in navigation_urls}.values())
    for url in navigation_urls + [site.origin + url for url in photo_urls]:
        page.goto(url)
        wait_until_ready(page)
        if page.locator("nav").count():
            expect(page.locator("#progress")).to_contain_text("photos")
        violations += list_violations(page)
    page.locator(".person").first.click()
    violations += list_violations(page)
    assert not violations, "\n".join(violations)

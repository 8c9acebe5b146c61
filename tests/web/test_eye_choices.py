"""Tests of the eye choice row in Chromium."""

from playwright.sync_api import expect

from tests.support import pictures
from tests.support.browser import get_button, submit_decision
from tests.support.copy_library import make_burst_frame
from tests.support.videos import make_live_video


def test_choosing_donor_updates_preview_and_then_copy(site, open_page):
    files = {
        "a.mov": make_live_video(),
        "a.jpg": make_burst_frame(0, pictures.make_blink_portrait()),
        "<i>b.jpg": make_burst_frame(1, pictures.make_portrait()),
    }
    _, photo, donor = site.add_photos("eye choices", files)
    page = open_page(site.get_photo_url(photo))
    expect(page.locator("#comparisons")).to_contain_text("own video")
    for choice in ("its own video", donor.name):
        image = get_button(page, f"Eyes from {choice}").locator("img")
        image.scroll_into_view_if_needed()
        expect(image).not_to_have_js_property("naturalWidth", 0)

    submit_decision(page, get_button(page, f"Eyes from {donor.name}").click, "Eyes chosen")
    expect(page.locator("#comparisons")).to_contain_text(f"Eyes borrowed from {donor.name}")
    expect(get_button(page, f"Eyes from {donor.name}")).to_have_attribute("aria-pressed", "true")
    assert site.test_library.get_photo_row(photo)["fixed_path"] is None

    submit_decision(page, get_button(page, "Fix now").click, "Copy written")
    submit_decision(page, get_button(page, "Eyes from its own video").click, "Eyes chosen")
    corrections = site.test_library.fetch_rows("SELECT method FROM corrections WHERE path = ?", str(photo))
    assert corrections == [{"method": "motion"}]

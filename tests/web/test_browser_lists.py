"""Tests of the lists and their filters in Chromium, while the library changes."""

from datetime import datetime

from playwright.sync_api import expect

from albumd.indexer.offline import set_offline
from albumd.review.lists import MAX_PRECEDING_CARDS, PAGE_SIZE
from tests.support import pictures
from tests.support.browser import PHONE_DEVICE, get_button, get_cards, navigate_by_key, select_directory
from tests.support.unique_photos import make_unique_jpeg


def test_decision_skips_duplicate_of_current_photo(site, open_page):
    duplicate_data = make_unique_jpeg(pictures.make_red_eye_portrait())
    photos = site.add_photos(
        "duplicates",
        {
            "a.jpg": duplicate_data,
            "b.jpg": duplicate_data,
            "other.jpg": make_unique_jpeg(pictures.make_red_eye_portrait()),
        },
    )
    page = open_page(site.get_list_url(photos[0].parent))
    expect(get_cards(page)).to_have_count(2)
    navigate_by_key(page, "s", get_cards(page).first.inner_text())
    navigate_by_key(page, "u", "other.jpg")


def test_open_list_updates_when_library_changes(site, open_page):
    deleted_photo, retained_photo, offline_photo = site.add_photos(
        "live", dict.fromkeys(("gone.jpg", "kept.jpg", "usb/away.jpg"), b"")
    )
    page, all_photos_page = (open_page(site.get_list_url(deleted_photo.parent, name)) for name in ("failures", "all"))
    expect(get_cards(page)).to_have_count(3)
    deleted_photo.unlink()
    site.add_photos("live", {"new.jpg": b""})  # keeps the photo count unchanged
    expect(page.get_by_text("gone.jpg")).to_have_count(0)
    with page.expect_navigation():
        page.get_by_role("link", name="Show new photos").click()
    expect(page.get_by_text("new.jpg")).to_be_visible()

    set_offline(site.library.db, bytes(offline_photo.parent), "missing")
    expect(page.locator(".notice")).to_contain_text("usb is offline")
    expect(get_cards(page)).to_have_text(["new.jpg", "kept.jpg"])
    expect(all_photos_page.locator(".card", has_text="away.jpg")).to_contain_text("Offline")
    site.add_photos("live", {retained_photo.name: make_unique_jpeg(pictures.make_faceless_image())})
    expect(all_photos_page.locator(".card", has_text="kept.jpg").locator("img")).to_have_count(1)
    expect(page.locator(".notice")).to_have_count(0)


def test_filter_controls_match_applied_filters(site, open_page):
    files = {
        f"{year}.jpg": make_unique_jpeg(pictures.make_faceless_image(year), datetime(year, 5, 5))
        for year in (1990, 1991)
    }
    site.add_photos("filters", files)
    page = open_page("/?list=all")
    select_directory(page, "filters")
    page.go_back()
    expect(page.get_by_label("Folder")).to_have_value("")

    page.get_by_label("Folder").focus()
    page.keyboard.press("ArrowDown")
    expect(get_button(page, "Apply")).to_be_visible()
    assert "folder=" not in page.url

    page.get_by_label("To", exact=True).focus()
    page.keyboard.type("12311990")
    get_button(page, "Start reviewing").click()
    expect(page).to_have_title("1990.jpg · albumd")
    assert "to=1990-12-31" in page.url


def test_escape_and_back_restore_position_in_long_list(site, open_page):
    photos = site.add_photos("long", {f"{number:03}.jpg": b"" for number in range(MAX_PRECEDING_CARDS + PAGE_SIZE)})
    last_photo = min(photos, key=lambda photo: site.test_library.get_photo_row(photo)["id"])
    page = open_page(site.get_photo_url(last_photo, "failures"))
    navigate_by_key(page, "Escape", "Failures")
    card = page.locator(".card", has_text=last_photo.name)
    expect(card).to_be_in_viewport()
    expect(card).to_be_focused()
    expect(page.get_by_role("link", name="Go to the newest")).to_be_attached()

    page.goto(site.origin + site.get_list_url(last_photo.parent, "failures"))
    page.keyboard.press("End")
    card = page.locator(".card").nth(PAGE_SIZE + 30)
    name = card.locator("strong").inner_text()
    with page.expect_navigation():
        card.click()
    page.go_back()
    expect(page.locator(".card", has_text=name)).to_be_in_viewport()


def test_new_cards_and_folders_appear_in_untouched_list(site, open_page):
    [photo] = site.add_photos("filling", {"0.jpg": b""})
    page = open_page(site.get_list_url(photo.parent, "failures"))
    site.add_photos("filling/later", {f"{number}.jpg": b"" for number in range(1, 4)})
    expect(get_cards(page)).to_have_count(4)
    expect(page.get_by_label("Folder")).to_contain_text("later")
    expect(page.get_by_text("Show new photos")).to_be_hidden()


def test_phone_shows_whole_upright_photo_and_that_tabs_scroll(site, open_page):
    photo, _ = site.add_photo("upright/a.jpg", make_unique_jpeg(pictures.make_faceless_image(size=(240, 320))))
    page = open_page(site.get_list_url(photo.parent, "all"), PHONE_DEVICE)
    expect(page.locator(".card img")).to_have_css("object-fit", "contain")
    get_arrow_visibility = "(tabs, arrow) => getComputedStyle(tabs, arrow).visibility"
    assert page.locator(".tabs").evaluate(get_arrow_visibility, "::before") == "visible"
    page.goto(site.origin)
    visibilities = [page.locator(".tabs").evaluate(get_arrow_visibility, arrow) for arrow in ("::before", "::after")]
    assert visibilities == ["hidden", "visible"]

"""The Spare list, and Keep all and Not the same moment in the culling view."""

import cv2
import pytest
from playwright.sync_api import expect

from albumd.review import spares
from tests.support import pictures
from tests.support.browser import click_and_navigate, get_button, submit_decision
from tests.web.test_browser_culling import get_choices, make_burst


@pytest.fixture
def frames(site):
    """A burst whose first frame is the keeper of the two blurred ones."""
    portraits = [cv2.GaussianBlur(pictures.make_portrait(), (0, 0), sigma) for sigma in (0.1, 0.9, 1.1)]
    return site.add_photos("spares", make_burst("<b>", *portraits))


def test_spare_list_shows_each_photo_beside_its_keeper_and_can_keep_it(site, open_page, frames):
    page = open_page("/spare")
    expect(page.locator(".spares .file-name")).to_have_text(["<b>2.jpg", "<b>0.jpg", "<b>1.jpg", "<b>0.jpg"])
    submit_decision(page, get_button(page, "Not the same moment").first.click, "Taken out of its burst")
    expect(page.locator(".spares .file-name")).to_have_text(["<b>1.jpg", "<b>0.jpg"])
    assert site.test_library.get_photo_row(frames[2])["burst_id"] is None
    submit_decision(page, get_button(page, "Take back").click, "Taken back")
    expect(page.locator(".spares li")).to_have_count(2)


def test_spare_list_is_paginated(client, frames, monkeypatch):
    monkeypatch.setattr(spares, "PAGE_SIZE", 1)
    pages = [client.get("/spare", params={"page": number}).text for number in (1, 2, 3)]
    assert [(text.count('<li id="spare-'), "Older" in text) for text in pages] == [(1, True), (1, False), (0, False)]
    assert client.get("/spare?page=0").status_code == 400


def test_culling_view_keeps_all_and_ungroups_with_take_back(site, open_page, frames):
    page = open_page(f"{site.get_photo_url(frames[0])}/burst")
    click_and_navigate(page, "Keep all")
    assert get_choices(site, frames[0].parent) == {frame.name: "pick" for frame in frames}
    click_and_navigate(page, "Take back")
    assert get_choices(site, frames[0].parent) == {}

    click_and_navigate(page, "Not the same moment")
    expect(page.locator("h1")).to_have_text("2 shots")
    assert [site.test_library.get_photo_row(frame)["spare"] for frame in frames] == [0, 0, 1]

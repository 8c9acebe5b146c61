"""The search form, its results and the event list."""

from lxml import html
from playwright.sync_api import expect

from albumd.review import search
from tests.support.browser import PHONE_DEVICE, get_button, get_cards
from tests.support.catalogue_photos import add_tagged_photo

MARKUP = '<b>"Zoë" & co'


def add_event_photos(site):
    for index in range(3):
        tags = {"keywords": ["Beach"] * (index > 0), "rating": 2 * index}
        add_tagged_photo(site.test_library, f"{MARKUP}/{index}.jpg", f"2024-07-01T10:0{index}:00", **tags)
    site.scan_photos()


def test_search_box_filters_and_events_work_on_a_phone(site, open_page):
    add_event_photos(site)
    page = open_page("/", PHONE_DEVICE)
    with page.expect_response(lambda response: response.url.endswith("/warm-up") and response.status == 204):
        page.get_by_role("searchbox").press_sequentially("beaches")
    page.keyboard.press("Enter")
    expect(get_cards(page)).to_have_count(2)

    page.locator("summary").click()
    page.get_by_label("Rating").select_option("3")
    get_button(page, "Apply").click()
    expect(get_cards(page)).to_have_text(["2.jpg"])
    expect(page.get_by_role("searchbox")).to_have_value("beaches")

    page.get_by_role("link", name="Events").click()
    expect(get_cards(page)).to_have_text([MARKUP])
    page.locator(".card").click()
    expect(get_cards(page)).to_have_text(["0.jpg", "1.jpg", "2.jpg"])


def test_pagination_keeps_the_query(site, client, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 2)
    add_event_photos(site)
    first_page = html.fromstring(client.get("/search", params={"q": MARKUP, "since": "2024-07-01"}).text)
    second_page = html.fromstring(client.get("/search" + first_page.xpath("//a[@rel='next']/@href")[0]).text)
    names = [page.xpath("//bdi/text()") for page in (first_page, second_page)]
    assert (len(names[0]), sorted(names[0] + names[1])) == (2, ["0.jpg", "1.jpg", "2.jpg"])
    assert second_page.xpath("//input[@name='q']/@value") == [MARKUP]
    assert not second_page.xpath("//a[@rel='next'] | //main//b")


def test_invalid_filters_get_clear_errors(client):
    response = client.get("/search?since=2025-01-01&until=2024-01-01")
    assert (response.status_code, "is after the end date" in response.text) == (400, True)
    queries = ("event=999999", "rating=9", "page=0", "q=%00%22")
    assert [client.get(f"/search?{query}").status_code for query in queries] == [404, 400, 400, 200]

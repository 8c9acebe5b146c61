"""The Activity list."""

from lxml import html

from albumd.library import actions
from tests.support.copy_library import make_red_eye_file


def test_latest_run_links_to_its_copies_and_names_a_moved_photo(site, client):
    kept, moved = (
        site.test_library.add_photo(f"night/{name}.jpg", make_red_eye_file(7 + len(name))) for name in ("a", "<b>")
    )
    site.scan_photos()
    actions.fix_pending_photos(site.library, kept.parent)
    moved.rename(moved.with_name("c.jpg"))
    site.scan_photos()

    fix_link = html.fromstring(client.get("/activity").text).xpath("//ul[@class='runs']//a")[1]
    assert "2 fixed." in fix_link.text_content()
    page = html.fromstring(client.get(fix_link.get("href")).text)
    [photo_url] = page.xpath("//ul[@class='cards']//a/@href")
    assert photo_url.startswith(f"/photos/{site.test_library.get_photo_row(kept)['id']}?")
    assert page.xpath("//ul[@class='runs']//strong/text()") == ["<b>.jpg"]
    assert "Before the correction" in client.get(photo_url.replace("?", "/preview?")).text


def test_unknown_or_invalid_run_gets_an_error(client):
    assert [client.get(f"/activity?run={run}").status_code for run in (999999, "x")] == [404, 400]

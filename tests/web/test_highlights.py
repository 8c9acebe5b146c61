import io
from datetime import datetime, timedelta
from itertools import count
from zipfile import ZipFile

import pytest
from lxml import html
from PIL import Image
from playwright.sync_api import expect

from albumd.db.queries.photo_list import PhotoQuery
from albumd.export.album import export_album
from albumd.export.album_options import AlbumOptions
from albumd.library.fix import fix_photos
from tests.export.test_album import build_video_header, read_files
from tests.support import pictures
from tests.support.browser import PHONE_DEVICE, click_and_navigate, get_button, get_cards, submit_decision
from tests.support.retakes import make_frame
from tests.support.unique_photos import make_unique_jpeg
from tests.web.test_accessibility import list_violations

_seed_counter = count(100)


def add_event(site, photo_count, first_pixels=None):
    """Add one event in 1999. The file names are in order of time."""
    frames = [make_frame(seed=next(_seed_counter)) for _ in range(photo_count)]
    frames[0] = frames[0] if first_pixels is None else first_pixels
    files = {
        f"{index}.jpg": make_unique_jpeg(pixels, datetime(1999, 7, 1, 12) + timedelta(minutes=20 * index))
        for index, pixels in enumerate(frames)
    }
    return site.add_photos("trip", files)


def fetch_document(client, url):
    return html.fromstring(client.get(url).raise_for_status().text)


def list_card_ids(client, url, id_prefix="highlight"):
    element_ids = fetch_document(client, url).xpath(f"//li[starts-with(@id, '{id_prefix}-')]/@id")
    return [int(element_id.partition("-")[2]) for element_id in element_ids]


def get_download_parameters(client, url):
    (form,) = fetch_document(client, url).xpath("//form[@action='/highlights.zip']")
    return dict(form.form_values())


def test_swap_is_one_action_that_can_be_taken_back(site, client):
    add_event(site, 4)
    url = "/highlights?year=1999&count=1"
    (original_id,) = list_card_ids(client, url)
    alternative_ids = list_card_ids(client, f"/highlights/{original_id}?year=1999&count=1", "alternative")
    assert len(alternative_ids) == 3
    response = client.post(f"/photos/{alternative_ids[-1]}/swap-highlight", json={"replaced_id": original_id}).json()
    assert response["message"].endswith("Pinned as a highlight.")
    assert (list_card_ids(client, url), list_card_ids(client, url, "dropped")) == (alternative_ids[-1:], [original_id])

    client.post(response["take_back"]["url"], json=response["take_back"]["body"]).raise_for_status()
    assert (list_card_ids(client, url), list_card_ids(client, url, "dropped")) == ([original_id], [])
    assert client.post(f"/photos/{original_id}/swap-highlight", json={"replaced_id": original_id}).status_code == 409


@pytest.mark.parametrize("max_side_pixels", [None, 100])
def test_archive_has_the_files_of_the_album(site, client, tmp_path, max_side_pixels):
    site.test_library.add_photo("trip/1.mov", build_video_header(3))
    red_eye_photo, *_ = add_event(site, 3, pictures.make_red_eye_portrait())
    fix_photos(site.library, [red_eye_photo])
    url = "/highlights?year=1999&count=3"
    (thumbnail_url,) = fetch_document(client, url).xpath("//img[contains(@src, 'copy-thumbnail')]/@src")
    assert Image.open(io.BytesIO(client.get(thumbnail_url).content)).size == pictures.PORTRAIT_SIZE_PX

    parameters = get_download_parameters(client, url) | {"size": max_side_pixels or ""}
    archive = ZipFile(io.BytesIO(client.get("/highlights.zip", params=parameters).content))
    options = AlbumOptions(query=PhotoQuery(since="1999", until="1999", top=3), max_side_pixels=max_side_pixels)
    assert export_album(site.library, tmp_path / "album", options=options).corrected_count == 1
    assert {name: archive.read(name) for name in archive.namelist()} == read_files(tmp_path / "album")
    assert len(archive.namelist()) == (3 if max_side_pixels else 4)


def test_download_is_refused_if_a_file_or_the_set_has_changed(site, client):
    photo, _ = add_event(site, 2)
    parameters = get_download_parameters(client, "/highlights?year=1999")
    photo.write_bytes(photo.read_bytes()[:999])
    response = client.get("/highlights.zip", params=parameters)
    assert (response.status_code, "0.jpg: it has changed" in response.text) == (409, True)
    site.scan_photos()
    response = client.get("/highlights.zip", params=parameters)
    assert (response.status_code, "highlights have changed" in response.text) == (409, True)


@pytest.mark.parametrize(
    ("query", "expected_status"),
    [("count=0", 400), ("year=99", 400), ("event=987654", 404), ("person=<b>Nobody", 200), ("year=&event=", 200)],
)
def test_query_is_validated(client, query, expected_status):
    response = client.get(f"/highlights?{query}")
    assert response.status_code == expected_status
    assert "<b>" not in response.text


def test_choose_drop_pin_swap_and_download_on_a_phone(site, open_page):
    add_event(site, 4)
    # In a tall viewport the sticky footer covers no button, which axe would report as a small target.
    page = open_page("/highlights", PHONE_DEVICE | {"viewport": {"width": 360, "height": 1600}})
    page.get_by_label("Year").select_option("1999")
    page.get_by_role("spinbutton").fill("2")
    click_and_navigate(page, "Show")
    dropped_name, _ = names = get_cards(page).all_inner_texts()
    assert names == sorted(names)

    submit_decision(page, get_button(page, f"Drop {dropped_name}").click, "Dropped from the highlights.")
    expect(get_cards(page)).to_have_count(3)
    assert not list_violations(page)
    submit_decision(page, get_button(page, "Allow again").click, "Neither pinned nor dropped.")
    expect(get_cards(page)).to_have_text(names)
    submit_decision(page, get_button(page, f"Pin {names[1]}").click, "Pinned as a highlight.")

    page.get_by_role("link", name=f"Swap {dropped_name}").click()
    expect(get_button(page, "Use this one")).to_have_count(2)
    replacement_name = get_cards(page).last.inner_text()
    click_and_navigate(page, f"Use this one: {replacement_name}")
    expect(get_button(page, "Unpin")).to_have_count(2)
    with page.expect_download() as download:
        get_button(page, "Download ZIP").click()
    assert {name.partition("/")[2] for name in ZipFile(download.value.path()).namelist()} == {
        names[1],
        replacement_name,
    }

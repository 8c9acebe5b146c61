"""Tests of the HTTP routes and their effects, without a browser."""

import io
import os
import re

import numpy as np
import pytest
from lxml import html
from PIL import Image

from albumd.copies import fix
from albumd.review.lists import ListFilter, get_page
from benchmarks.synthetic_dng import make_dng
from tests.support import pictures
from tests.support.harness import wait_until
from tests.support.review_client import list_card_names, submit_button, take_back_decision
from tests.support.unique_photos import encode_fast_heic, get_copy_path, make_unique_jpeg


def fetch_pixels(client, url):
    return np.asarray(Image.open(io.BytesIO(client.get(url).raise_for_status().content))).astype(int)


def count_red_pixels(pixels):
    return int((pixels[..., 0] > 3 * pixels[..., 1:].max(axis=2) + 30).sum())


def test_pending_fix_preview_matches_written_copy(site, client):
    photo, photo_url = site.add_photo("compared/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    original_pixels, preview_pixels = (
        fetch_pixels(client, f"{photo_url}/pictures/{side}0") for side in ("before", "after")
    )
    assert count_red_pixels(original_pixels) > 60 and count_red_pixels(preview_pixels) == 0
    assert not get_copy_path(photo).exists()
    assert (
        submit_button(client, photo_url, "Fix now").json()["message"]
        == "red.jpg: Copy written. Face 1: 2 red eyes corrected."
    )
    assert np.array_equal(fetch_pixels(client, f"{photo_url}/pictures/after0"), preview_pixels)


@pytest.mark.parametrize(
    ("name", "encode"), [("a.heic", encode_fast_heic), ("b.dng", lambda pixels: make_dng(pixels, pixels))]
)
def test_heic_and_raw_are_served_as_jpeg(site, client, name, encode):
    _, photo_url = site.add_photo(f"formats/{name}", encode(pictures.make_portrait()))
    preview_pixels = fetch_pixels(client, f"{photo_url}/pictures/screen")
    assert preview_pixels.shape == pictures.make_portrait().shape
    assert np.corrcoef(preview_pixels.ravel(), pictures.make_portrait().ravel())[0, 1] > 0.9


def test_special_characters_in_path_are_escaped_and_filterable(site, client):
    name = "\"'><img src=x onerror=alert(1)>&amp;{{ 7 * 7 }}%41#.jpg"
    photo, photo_url = site.add_photo(
        os.fsdecode(b"<i>\xff %2F&list=all/") + name, make_unique_jpeg(pictures.make_red_eye_portrait())
    )
    assert list_card_names(client, "attention", photo.parent) == [name]
    submit_button(client, photo_url, "Fix now").raise_for_status()
    for path in ("/?list=all", photo_url, f"{photo_url}/preview"):
        assert not html.fromstring(client.get(path).text).xpath("//i | //*[@onerror]")
    [directory_url] = html.fromstring(client.get(photo_url).text).xpath("//*[@class='title']//a/@href")
    assert html.fromstring(client.get(directory_url).text).xpath("//*[@class='card']//bdi/text()") == [name]


def test_new_copy_is_listed_until_accepted(site, client):
    photo, photo_url = site.add_photo("copied/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    submit_button(client, photo_url, "Fix now")
    assert list_card_names(client, "copies", photo.parent) == ["red.jpg"]
    stale_response = client.post(f"{photo_url}/accept", json={"preview_id": "pending"})
    assert (stale_response.status_code, "changed since it was shown" in stale_response.text) == (409, True)
    submit_button(client, photo_url, "Accept the copy")
    assert [list_card_names(client, list_name, photo.parent) for list_name in ("attention", "reviewed")] == [
        [],
        ["red.jpg"],
    ]

    submit_button(client, photo_url, "Not a red eye")
    assert list_card_names(client, "attention", photo.parent) == ["red.jpg"]


def test_copy_with_future_timestamp_can_be_accepted(site, client):
    photo, photo_url = site.add_photo("ahead/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    submit_button(client, photo_url, "Fix now")
    with site.library.db.begin_write() as connection:
        connection.exec_driver_sql(
            "UPDATE copies SET written_at = '2999-01-01' WHERE original_path = ?", (bytes(photo),)
        )
    submit_button(client, photo_url, "Accept the copy")
    assert list_card_names(client, "attention", photo.parent) == []


def test_person_name_is_escaped_and_filterable(site, client):
    name = "<i>Eileen</i> & 100%"
    photo, photo_url = site.add_photo("people/named.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    site.add_photo("people/unnamed.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    with site.library.db.begin_write() as connection:
        insert_sql = "INSERT INTO face_names (file_id, face_id, name) SELECT photo_id, id, ? FROM faces WHERE path = ?"
        connection.exec_driver_sql(insert_sql, (name, str(photo)))
    assert html.fromstring(client.get("/").text).xpath("//select[@name='person']/option/@value") == ["", name]
    assert html.fromstring(client.get("/", params={"person": name}).text).xpath("//li//bdi/text()") == ["named.jpg"]
    assert f"Face 1 ({name})" in html.fromstring(client.get(photo_url).text).xpath("//strong/text()")


def test_accepted_copy_is_never_listed_as_new(site, client, monkeypatch):
    photo, photo_url = site.add_photo("accepted/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    original_function, listed_photos = fix._apply_plan, []

    def fix_and_list_photos(*arguments):
        report = original_function(*arguments)
        listed_photos.append(get_page(site.library, ListFilter(directory=bytes(photo.parent))).photos)
        return report

    monkeypatch.setattr(fix, "_apply_plan", fix_and_list_photos)
    submit_button(client, photo_url, "Accept and fix")
    assert wait_until(lambda: listed_photos) == [[]]
    assert get_copy_path(photo).exists()


def test_accepting_missing_photo_returns_409(site, client):
    photo, photo_url = site.add_photo("lost/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    photo.rename(hidden_path := photo.with_name(".hidden"))
    assert client.get(f"{photo_url}/pictures/screen").status_code == 409
    response = client.post(f"{photo_url}/accept", json={"preview_id": "pending"})
    assert (response.status_code, response.text) == (409, "This photo has been moved or deleted.")
    hidden_path.rename(photo)


def test_unreadable_file_shows_reason_and_can_be_dismissed(site, client):
    photo, photo_url = site.add_photo("broken/empty.jpg", b"")
    assert "empty" in html.fromstring(client.get(photo_url).text).xpath("string(//*[@class='empty']/p)")
    assert client.get(f"{photo_url}/pictures/thumbnail").status_code == 404
    response = submit_button(client, photo_url, "Put aside")
    assert list_card_names(client, "failures", photo.parent) == []
    take_back_decision(client, response).raise_for_status()
    assert list_card_names(client, "failures", photo.parent) == ["empty.jpg"]


def test_replaced_file_is_not_served_with_stale_findings(site, client):
    photo, photo_url = site.add_photo("replaced/a.jpg", make_unique_jpeg(pictures.make_faceless_image(1)))
    old_image_url = re.search(r"screen\?v=\w+", client.get(photo_url).text)[0]
    photo.write_bytes(new_data := make_unique_jpeg(pictures.make_faceless_image(2)))
    assert "changed" in client.get(f"{photo_url}/pictures/screen").text
    _, photo_url = site.add_photo("replaced/a.jpg", new_data)
    assert old_image_url not in client.get(photo_url).text


@pytest.mark.parametrize(
    ("path", "body", "expected_status", "expected_message"),
    [
        ("/?list=best", None, 400, "Invalid list"),
        ("/?from=yesterday", None, 400, "Invalid from"),
        ("/photos/x", None, 400, "integer"),
        ("/photos/99999999999999999999", None, 400, "less than"),
        ("/photos/999999", None, 404, "no longer in the library"),
        ("{}/pictures/face0", None, 404, "no preview named 'face0'"),
        ("{}/accept", "{", 400, "JSON"),
        ("{}/red-eye", '{"x": NaN, "y": 1}', 400, "Invalid x"),
        ("{}/red-eye", '{"x": 1e9, "y": 1}', 409, "outside the photo"),
        ("{}/mark", '{"face_id": 1, "state": "shut"}', 400, "Invalid state"),
        ("{}/mark", '{"face_id": 999999, "state": "open"}', 404, "no face with id 999999"),
    ],
)
def test_invalid_request_returns_error_status_and_message(
    client, shared_photo_url, path, body, expected_status, expected_message
):
    response = client.request("POST" if body else "GET", path.format(shared_photo_url), content=body)
    assert response.status_code == expected_status
    assert expected_message in response.text

"""Tests over HTTP of the lists' members, counts, filters and empty states."""

from datetime import datetime

import pytest

from albumd.indexer.offline import set_offline
from albumd.library.queries.status import get_library_status
from tests.support import pictures
from tests.support.review_client import fetch_document, list_card_names, submit_button
from tests.support.unique_photos import make_twin_files, make_unique_jpeg
from tests.web.test_browser_culling import make_burst


def tag_person(site, photo, name):
    with site.library.db.begin_write() as connection:
        query = "INSERT INTO face_names (file_id, face_id, name) SELECT photo_id, id, ? FROM faces WHERE path = ?"
        connection.exec_driver_sql(query, (name, str(photo)))


def test_list_of_offline_directory_does_not_claim_completion(site, client):
    photo, _ = site.add_photo("unplugged/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))
    set_offline(site.library.db, bytes(photo.parent), "missing")
    for url in (site.get_list_url(photo.parent), "/?list=failures"):
        assert fetch_document(client, url).xpath("//*[@class='empty']/h2/text()") == ["Some photos are offline"]


@pytest.mark.parametrize("version", [".dng", ".heic", "duplicate", "edit"])
def test_versions_of_shot_count_once_in_summary_and_status(site, client, version):
    def get_red_eye_counts():
        return get_library_status(site.library).red_eye_photo_count, client.get("/summary").json()["counts"]["red"]

    initial_counts, pixels = get_red_eye_counts(), pictures.make_red_eye_portrait()[1:]
    if version == "duplicate":
        files = dict.fromkeys(["a.jpg", "backup/a.jpg"], make_unique_jpeg(pixels))
    elif version == "edit":
        files = {name: make_unique_jpeg(pixels, datetime(1999, 9, 9)) for name in ("a.jpg", "a-edited.jpg")}
    else:
        files = make_twin_files(version, pixels)
    photos = site.add_photos(f"counted {version}", files)
    assert all(site.test_library.get_photo_row(photo)["red_count"] for photo in photos)
    assert get_red_eye_counts() == (initial_counts[0] + 1, initial_counts[1] + 1)


@pytest.mark.parametrize("label", ["Reject this photo", "These eyes are open", "Not a red eye"])
def test_rejected_or_overruled_photo_is_listed_as_reviewed(site, client, label):
    pixels = pictures.make_red_eye_portrait([0]) if "red" in label else pictures.make_blink_portrait()
    photo, photo_url = site.add_photo(f"{label}/a.jpg", make_unique_jpeg(pixels))
    submit_button(client, photo_url, label)
    assert [list_card_names(client, name, photo.parent) for name in ("attention", "reviewed")] == [[], ["a.jpg"]]


def test_person_filter_ignores_case_of_any_letter(site, client):
    photos = site.add_photos("case", {name: make_unique_jpeg(pictures.make_portrait()) for name in ("a.jpg", "b.jpg")})
    for photo, name in zip(photos, ["Émile", "émile"], strict=True):
        tag_person(site, photo, name)
    [_, name] = fetch_document(client, "/").xpath("//select[@name='person']/option/@value")
    assert list_card_names(client, "all", photos[0].parent, person=name) == ["a.jpg", "b.jpg"]


def test_burst_is_listed_if_any_shot_matches_filter(site, client):
    blink, _ = site.add_photos("any shot", make_burst("s", pictures.make_blink_portrait(), pictures.make_portrait()))
    tag_person(site, blink, "Eileen")
    assert list_card_names(client, "bursts", blink.parent) == ["s1.jpg"]
    assert list_card_names(client, "bursts", blink.parent, person="Eileen") == ["s0.jpg"]


def test_second_pick_names_first_pick(site, client):
    photos = site.add_photos("picks", make_burst("p", pictures.make_portrait(), pictures.make_blink_portrait()))
    responses = [client.post(f"{site.get_photo_url(photo)}/choose", json={"choice": "pick"}) for photo in photos]
    assert [response.json()["message"] for response in responses] == [
        "p0.jpg: Picked.",
        "p1.jpg: Picked. Also picked in this burst: p0.jpg.",
    ]

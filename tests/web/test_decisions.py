"""Tests over HTTP that each button of the photo page does what it says, and that its message is true."""

import shutil

import cv2
import pytest

from albumd.library import actions
from tests.support import pictures
from tests.support.copy_library import blur_image, make_burst_frame
from tests.support.grouping_library import load_portrait
from tests.support.review_client import (
    fetch_document,
    find_button,
    get_text,
    list_buttons,
    list_card_names,
    post_button,
    submit_button,
    take_back_decision,
)
from tests.support.unique_photos import get_copy_path, make_twin_files, make_unique_jpeg
from tests.web.test_browser_decisions import add_burst, list_correction_methods


def add_red_eye_photo(site, directory):
    return site.add_photo(f"{directory}/red.jpg", make_unique_jpeg(pictures.make_red_eye_portrait()))


def get_correction_text(client, photo_url):
    return get_text(fetch_document(client, f"{photo_url}/preview").get_element_by_id("correction"))


def test_accept_with_no_copy_keeps_pending_photo_off_list(site, client):
    pixels = cv2.resize(pictures.make_blink_portrait(), None, fx=0.2, fy=0.2)  # too small to correct
    photo, photo_url = site.add_photo("no copy/a.jpg", make_unique_jpeg(pixels))
    [face] = site.test_library.fetch_rows("SELECT id FROM faces WHERE path = ?", str(photo))
    client.post(f"{photo_url}/mark", json={"face_id": face["id"], "state": "closed"})
    assert site.test_library.get_photo_row(photo)["fix_status"] == "pending"
    response = submit_button(client, photo_url, "Accept with no copy")
    assert response.json()["message"] == "a.jpg: Accepted. No copy will be written."
    actions.fix_pending_photos(site.library, photo.parent, is_invention_allowed=True)
    assert list_card_names(client, "attention", photo.parent) == [] and not get_copy_path(photo).exists()


def test_file_at_copy_name_is_reported_before_accept(site, client):
    photo, photo_url = add_red_eye_photo(site, "name taken")
    stale_button = find_button(client, photo_url, "Accept and fix")
    get_copy_path(photo).write_bytes(b"mine")
    assert post_button(client, stale_button).status_code == 409
    assert list_card_names(client, "reviewed", photo.parent) == []
    assert "Another file is named red.fixed.jpg" in get_correction_text(client, photo_url)
    assert "No copy will be written" in submit_button(client, photo_url, "Accept with no copy").json()["message"]
    assert get_copy_path(photo).read_bytes() == b"mine"


def test_file_at_copy_name_after_accept_returns_photo_to_list(site, client):
    photo, _ = add_red_eye_photo(site, "name taken later")
    indexed_photo = actions.refresh_photo(site.library, site.test_library.get_photo_row(photo)["id"])
    actions.accept_photo(site.library, indexed_photo, actions.build_preview_plan(site.library, indexed_photo).id)
    get_copy_path(photo).write_bytes(b"mine")
    actions.write_accepted_copies(site.library)
    assert list_card_names(client, "red", photo.parent) == ["red.jpg"]


def test_accepting_heic_with_no_copy_declines_its_jpeg_twin(site, client):
    heic, jpeg = site.add_photos("declined twin", make_twin_files(".heic", pictures.make_red_eye_portrait()[4:]))
    submit_button(client, site.get_photo_url(heic), "Accept with no copy").raise_for_status()
    actions.fix_pending_photos(site.library, jpeg.parent)
    assert not list(jpeg.parent.glob("*.fixed.*"))


def test_preserved_correction_names_its_donor(site, client):
    blink, _ = add_burst(site, "two faces", cv2.resize(load_portrait("001"), pictures.PORTRAIT_SIZE_PX))
    photo_url = site.get_photo_url(blink)
    submit_button(client, photo_url, "Fix now")
    message = submit_button(client, photo_url, "These eyes are closed").json()["message"]
    assert message == "blink.jpg: Face 2 is marked as closed. Its copy is unchanged."
    assert get_correction_text(client, photo_url).count("Eyes borrowed from open.jpg") == 2


def test_looking_down_revokes_chosen_eyes_and_removes_copy(site, client):
    blink, _ = add_burst(site, "looking down")
    for label in ("open.jpg", "Fix now"):
        submit_button(client, site.get_photo_url(blink), label).raise_for_status()
    assert "Copy removed" in submit_button(client, site.get_photo_url(blink), "looking down").json()["message"]
    assert not get_copy_path(blink).exists()


def test_refused_eye_choice_is_not_recorded(site, client):
    files = {f"{second}.jpg": make_burst_frame(second, pictures.make_blink_portrait()) for second in (20, 21)}
    photo_url, donor_url = map(site.get_photo_url, site.add_photos("refused eyes", files))
    submit_button(client, donor_url, "These eyes are open")
    expected_text = get_correction_text(client, photo_url)
    response = submit_button(client, photo_url, "21.jpg")
    assert response.status_code == 409 and "Cannot borrow these eyes" in response.text
    assert get_correction_text(client, photo_url) == expected_text


def test_eye_choice_leaves_donors_of_other_face_unchanged(site, client):
    def list_second_face_donors():
        plan = actions.build_preview_plan(site.library, actions.refresh_photo(site.library, second_face["photo_id"]))
        [proposal] = [proposal for proposal in plan.proposals if proposal.face_id == second_face["id"]]
        return [source.donor.file.path.name for source in proposal.sources if source.donor]

    other_portrait = cv2.resize(load_portrait("001"), pictures.PORTRAIT_SIZE_PX)
    portraits = [blur_image(pictures.make_blink_portrait()), pictures.make_portrait(), pictures.make_portrait()]
    files = {
        f"{second}.jpg": make_burst_frame(second, pictures.tile_portraits([portrait, other_portrait]))
        for second, portrait in enumerate(portraits, start=10)
    }
    photo, *_ = site.add_photos("two donors", files)
    _, second_face = site.test_library.fetch_rows("SELECT * FROM faces WHERE path = ? ORDER BY x", str(photo))
    actions.mark_face(site.library, second_face["id"], "closed")
    expected_names = list_second_face_donors()
    submit_button(client, site.get_photo_url(photo), expected_names[1]).raise_for_status()
    assert list_second_face_donors() == expected_names


def test_undo_can_be_taken_back_after_original_moves(site, client):
    photo, photo_url = add_red_eye_photo(site, "undo and move")
    submit_button(client, photo_url, "Fix now")
    expected_data, response = get_copy_path(photo).read_bytes(), submit_button(client, photo_url, "Undo")
    photo = photo.rename(photo.with_name("moved.jpg"))
    site.scan_photos()
    assert take_back_decision(client, response).json()["message"] == "moved.jpg: Taken back. Copy written."
    assert get_copy_path(photo).read_bytes() == expected_data


def test_red_eye_click_keeps_blink_correction_in_preview(site, client):
    pixels = pictures.tile_portraits([pictures.make_red_eye_portrait(), pictures.make_blink_portrait()])
    photo, photo_url = site.add_photo("click and blink/a.jpg", make_unique_jpeg(pixels))
    client.post(f"{photo_url}/red-eye", json=dict(zip("xy", pictures.PUPIL_CENTRES_PX[0], strict=True)))
    assert list_correction_methods(site, photo) == ["pupil", "pupil"]
    assert "Invented eyes" in get_correction_text(client, photo_url)
    submit_button(client, photo_url, "Fix now")
    assert list_correction_methods(site, photo) == ["pupil", "pupil", "pca"]


def test_every_action_is_refused_after_picture_is_replaced(site, client):
    photo, photo_url = add_red_eye_photo(site, "replaced picture")
    buttons = list_buttons(client, photo_url)
    photo.write_bytes(make_unique_jpeg(pictures.make_red_eye_portrait()))
    assert {post_button(client, button).status_code for button in buttons} == {409}
    assert list_card_names(client, "reviewed", photo.parent) == []


def test_repeated_action_reports_no_change_and_offers_no_take_back(site, client):
    _, photo_url = add_red_eye_photo(site, "repeated")
    button = find_button(client, photo_url, "Reject this photo")
    assert post_button(client, button).json()["message"] == "red.jpg: Rejected."
    assert post_button(client, button).json() == {"message": "red.jpg: Nothing changed.", "failed": False}


@pytest.mark.parametrize("is_undone", [False, True])
def test_buttons_replace_fix_command_in_notes(site, client, is_undone):
    pixels = pictures.tile_portraits([pictures.make_red_eye_portrait(), pictures.make_blink_portrait()])
    photo, photo_url = site.add_photo(f"notes {is_undone}/a.jpg", make_unique_jpeg(pixels))
    actions.fix_pending_photos(site.library, photo.parent)
    if is_undone:
        actions.undo_fixes(site.library, [photo])
    assert "`albumd fix" in site.test_library.get_photo_row(photo)["fix_note"]
    assert "albumd fix" not in get_correction_text(client, photo_url)
    if not is_undone:
        submit_button(client, photo_url, "Correct this blink")
    submit_button(client, photo_url, "Fix now")
    assert list_correction_methods(site, photo) == ["pupil", "pupil", "pca"]


def test_dismissed_file_is_tagged_survives_new_inode_and_can_be_returned(site, client):
    photo, photo_url = site.add_photo("dismissed/broken.jpg", b"not a picture")
    assert submit_button(client, photo_url, "Put aside").json()["message"] == "broken.jpg: Put aside."
    shutil.copy2(photo, photo.with_name(".restored")).replace(photo)
    site.scan_photos()
    assert list_card_names(client, "failures", photo.parent) == []
    [tags] = fetch_document(client, site.get_list_url(photo.parent, "reviewed")).find_class("tags")
    assert get_text(tags) == "UnreadablePut aside"
    submit_button(client, site.get_photo_url(photo), "Return to Failures")
    assert list_card_names(client, "failures", photo.parent) == ["broken.jpg"]

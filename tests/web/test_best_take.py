import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP_DEVICE, PHONE_DEVICE, get_button, submit_decision
from tests.support.group_photos import make_burst_files, make_poses

NEUTRAL_EXPRESSIONS, SMILING_EXPRESSIONS = ["neutral"] * 3, ["smiling"] * 3


def add_burst(site, directory, shift_px):
    """Add a burst. `shift_px` makes its background unique, since identical pictures share decisions."""
    poses = make_poses(*NEUTRAL_EXPRESSIONS), make_poses(*SMILING_EXPRESSIONS), make_poses(*SMILING_EXPRESSIONS)
    return site.add_photos(
        directory,
        make_burst_files(
            *poses,
            background_shift_px=shift_px,
            day=shift_px + 2,
            is_last_blurred=True,
        ),
    )


@pytest.mark.parametrize(("device", "shift_px"), [(DESKTOP_DEVICE, 0), (PHONE_DEVICE, 9)], ids=["desktop", "phone"])
def test_accepted_face_swap_writes_copy_and_take_back_removes_it(site, open_page, device, shift_px):
    photo, donor, _ = add_burst(site, f"take{shift_px}", shift_px)
    copy_path = photo.with_name("IMG_0.fixed.jpg")
    page = open_page(site.get_photo_url(photo), device)
    page.get_by_role("link", name="Best take").click()
    expect(page.locator("#state")).to_have_text("Nothing is changed")
    expect(page.locator("#keep")).to_be_disabled()

    page.locator(".face-target").nth(1).click()
    expect(page.locator(".person-panel:visible .face[aria-disabled]")).to_have_count(2)
    assert "too blurred" in get_button(page, "IMG_2.jpg").inner_text()
    expect(get_button(page, "IMG_2.jpg")).to_be_disabled()
    submit_decision(page, get_button(page, "IMG_1.jpg").click, "another face chosen")
    expect(page.locator("#state")).to_have_text("Best take")
    assert page.evaluate("document.documentElement.scrollWidth") <= device["viewport"]["width"]
    assert not copy_path.exists()
    get_button(page, "Zoom to 100%").click()
    scales = page.locator(".image-pair svg").evaluate_all("images => images.map(image => image.getScreenCTM().a)")
    assert scales == pytest.approx([1, 1], abs=0.01)

    submit_decision(page, page.locator("#keep").click, "Copy written")
    expect(page.locator("#state")).to_have_text("Best take, as in its copy")
    expect(get_button(page, "IMG_1.jpg")).to_have_attribute("aria-pressed", "true")
    [correction] = site.test_library.fetch_rows("SELECT * FROM corrections WHERE path = ?", str(photo))
    assert (correction["kind"], correction["donor_photo_id"]) == ("face", site.test_library.get_photo_row(donor)["id"])
    assert site.test_library.get_photo_row(photo)["choice"] == "pick"

    submit_decision(page, page.locator("#take-back").click, "Taken back")
    assert not copy_path.exists() and site.test_library.get_photo_row(photo)["choice"] is None


def test_only_previewed_best_take_is_written(site, client):
    photo, donor, _ = add_burst(site, "shown", 18)
    base_url, copy_path = site.get_photo_url(photo) + "/best-take", photo.with_name("IMG_0.fixed.jpg")
    left_face, middle_face, _ = site.test_library.fetch_rows(
        "SELECT id FROM faces WHERE path = ? ORDER BY x", str(donor)
    )

    def choose_face(face):
        return client.post(f"{base_url}/choose", json={"x": 550, "y": 224, "face": face})

    def accept_best_take(outcome):
        return client.post(f"{base_url}/keep", json={"preview_id": outcome["plan_id"]})

    assert choose_face(left_face["id"]).status_code == 404
    choose_face(middle_face["id"])
    swap_outcome = client.get(f"{base_url}/result").json()
    choose_face("own")
    assert accept_best_take(swap_outcome).status_code == 409 and not copy_path.exists()
    assert client.get(f"{base_url}/result", params={"v": swap_outcome["version"]}).status_code == 409

    choose_face(middle_face["id"])
    assert accept_best_take(swap_outcome).is_success and copy_path.exists()
    assert "Replaced with their face from IMG_1.jpg" in client.get(site.get_photo_url(photo) + "/preview").text
    assert choose_face("auto").json()["message"].endswith("Face 2: your choice is cleared. Its copy is unchanged.")
    assert not client.get(f"{base_url}/result").json()["has_corrections"]
    assert choose_face("own").json()["message"].endswith("Face 2: own face chosen. Its copy is unchanged.")
    assert copy_path.exists()
    assert accept_best_take(client.get(f"{base_url}/result").json()).is_success and not copy_path.exists()


def test_photo_outside_burst_reports_no_faces_to_choose(client, shared_photo_url):
    assert "no faces to choose from" in client.get(f"{shared_photo_url}/best-take").text


def test_unreadable_file_best_take_returns_409(site, client):
    base_url = site.add_photo("no take/broken.jpg", b"no picture")[1] + "/best-take"
    choice_response = client.post(f"{base_url}/choose", json={"x": 1, "y": 1, "face": "own"})
    for response in (client.get(base_url), client.get(f"{base_url}/result"), choice_response):
        assert response.status_code == 409 and "no best take" in response.text

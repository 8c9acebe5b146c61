"""A model-based test: random page actions, file moves and restarts, checked against messages, SQL and the disk."""

import random
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pytest

from albumd.library import actions
from albumd.web.server import start_review_server
from benchmarks.page import find_free_port
from tests.support import pictures
from tests.support.copy_library import blur_image, make_burst_frame, make_red_eye_file
from tests.support.harness import TestLibrary, wait_until
from tests.support.review_client import get_label, list_buttons, list_card_names, post_button, take_back_decision
from tests.support.unique_photos import get_copy_path
from tests.web.conftest import ReviewSite

STEP_COUNT = 30
USER_FILE_DATA = b"a file of the user's"


class PhotoState(NamedTuple):
    """The state of one photo, as read from SQL and the disk."""

    copy_data: bytes | None
    choice: str | None
    mark: str | None
    red_eye_count: int
    is_reviewed: bool
    is_declined: bool
    is_put_aside: bool


# The model: what each button must achieve.
BUTTON_POSTCONDITIONS = {
    "Accept": lambda old, new: new.is_reviewed and new.copy_data == old.copy_data,
    "Accept the copy": lambda old, new: new.is_reviewed and new.copy_data == old.copy_data is not None,
    "Accept and fix": lambda old, new: new.is_reviewed and new.copy_data not in (None, old.copy_data),
    "Accept with no copy": lambda old, new: new.is_reviewed and new.is_declined and not new.copy_data,
    "Accept and remove the copy": lambda old, new: new.is_reviewed and old.copy_data and not new.copy_data,
    "Fix now": lambda old, new: not new.is_reviewed and new.copy_data not in (None, old.copy_data),
    "Undo: remove copy": lambda old, new: old.copy_data and new.is_declined and not new.copy_data,
    "Leave as it is": lambda old, new: new.is_declined and not (old.copy_data or new.copy_data),
    "Reject this photo": lambda old, new: new == old._replace(choice="reject"),
    "Keep after all": lambda old, new: new == old._replace(choice=None),
    "These eyes are open": lambda old, new: new.mark == "open",
    "These eyes are closed": lambda old, new: new == old._replace(mark="closed"),
    "Correct this blink": lambda old, new: new == old._replace(mark="closed"),
    "They are looking down": lambda old, new: new.mark == "down",
    "Let albumd judge": lambda old, new: new.mark is None,
    "Not a red eye": lambda old, new: new.red_eye_count == old.red_eye_count - 1,
    "Restore rejected red eyes": lambda old, new: new.red_eye_count > old.red_eye_count,
    "Eye choice": lambda old, new: bool(new.copy_data) == bool(old.copy_data),
    "Put aside": lambda old, new: new.is_put_aside and not old.is_put_aside,
    "Return to Failures": lambda old, new: old.is_put_aside and not new.is_put_aside,
}
# A message contains each of these phrases if and only if its condition holds.
PHRASE_CONDITIONS = {
    ("Copy written", "is being written", "is being updated"): lambda old, new: (
        new.copy_data not in (None, old.copy_data)
    ),
    ("Copy removed",): lambda old, new: old.copy_data and not new.copy_data,
    ("Rejected.",): lambda old, new: new.choice == "reject" != old.choice,
    ("Neither picked nor rejected",): lambda old, new: old.choice and not new.choice,
    ("is marked as",): lambda old, new: new.mark not in (None, old.mark),
    ("judged by albumd again",): lambda old, new: old.mark and not new.mark,
    ("Put aside",): lambda old, new: new.is_put_aside > old.is_put_aside,
    ("Returned to Failures",): lambda old, new: new.is_put_aside < old.is_put_aside,
}
# A message contains each of these phrases only if its condition holds.
PHRASE_IMPLICATIONS = {
    "Accepted.": lambda old, new: new.is_reviewed,
    "No copy will be written": lambda old, new: new.is_declined and not new.copy_data,
    "Its copy is unchanged": lambda old, new: new.copy_data == old.copy_data is not None,
    "Nothing changed": lambda old, new: new == old,
}


@dataclass
class TrackedPhoto:
    path: Path
    data: bytes


class PageDriver:
    """A served library, and the steps that the test draws from."""

    def __init__(self, test_library, workers, rng):
        self.test_library, self.workers, self.rng = test_library, workers, rng
        self.exit_stack, self.history = ExitStack(), []
        files = {
            "red.jpg": make_red_eye_file(),
            "blink.jpg": make_burst_frame(0, blur_image(pictures.make_blink_portrait())),
            "broken.jpg": b"no picture",
            "donor.jpg": make_burst_frame(2, pictures.make_portrait()),
        }
        self.photos = [TrackedPhoto(test_library.add_photo(name, data), data) for name, data in files.items()]
        self.restart_server()
        self.site.scan_photos()

    def restart_server(self):
        self.exit_stack.close()
        library = replace(self.exit_stack.enter_context(self.test_library.open_library()), workers=self.workers)
        server = start_review_server(library)
        self.exit_stack.callback(server.stop)
        self.site = ReviewSite(self.test_library, library, server.url)
        self.client = self.exit_stack.enter_context(self.site.open_client())

    def read_state(self, photo):
        """Wait for any accepted copy, and return the state of `photo`."""
        wait_until(lambda: not self.test_library.fetch_rows("SELECT 1 FROM decisions WHERE kind = 'accepted'"))
        [row] = self.test_library.fetch_rows(
            """SELECT fixed_path, choice, (SELECT mark FROM faces WHERE photo_id = photos.id) AS mark,
                coalesce(red_count, 0) AS red_eye_count,
                EXISTS (SELECT 1 FROM reviews WHERE picture_id = photos.picture_id) AS is_reviewed,
                fix_status = 'dismissed' AS is_declined,
                id IN (SELECT file_id FROM dismissed_failures) AS is_put_aside
            FROM photos WHERE path = ?""",
            str(photo.path),
        )
        copy_path = get_copy_path(photo.path)
        copy_data = copy_path.read_bytes() if copy_path.exists() else None
        copy_data = None if copy_data == USER_FILE_DATA else copy_data
        assert row.pop("fixed_path") == (copy_data and str(copy_path))
        return PhotoState(copy_data, **row)

    def check_message(self, response, old_state, new_state):
        assert response.is_success, response.text
        message = response.json()["message"]
        for phrases, condition in PHRASE_CONDITIONS.items():
            assert any(phrase in message for phrase in phrases) == bool(condition(old_state, new_state)), message
        for phrase, condition in PHRASE_IMPLICATIONS.items():
            assert phrase not in message or condition(old_state, new_state), message

    def press_button(self, photo, interruption=lambda: None):
        """Show `photo`, call `interruption`, and press one of the buttons that were shown."""
        buttons = list_buttons(self.client, self.site.get_photo_url(photo.path))
        [button] = self.rng.choices(buttons, [3 if "Accept" in get_label(button) else 1 for button in buttons])
        label, old_state = get_label(button).partition(" (")[0], self.read_state(photo)
        image_urls = button.xpath("img/@src")
        label = "Eye choice" if image_urls else label
        print("pressing", label)
        interruption()
        is_refused = any(self.client.get(url).is_error for url in image_urls)
        response = post_button(self.client, button)
        new_state = self.read_state(photo)
        if is_refused:
            assert (response.status_code, new_state) == (409, old_state)
            return
        self.check_message(response, old_state, new_state)
        assert BUTTON_POSTCONDITIONS[label](old_state, new_state)
        if label.startswith(("Accept", "Undo", "Leave", "Put aside")):
            assert photo.path.name not in list_card_names(self.client, "attention", photo.path.parent)
        if "take_back" in response.json():
            self.history.append((photo, old_state, response))
        else:
            assert new_state == old_state

    def press_button_after_restart(self, photo):
        self.press_button(photo, self.restart_server)

    def press_button_with_copy_name_taken(self, photo):
        if not (copy_path := get_copy_path(photo.path)).exists():
            copy_path.write_bytes(USER_FILE_DATA)
            self.press_button(photo)
            assert copy_path.read_bytes() == USER_FILE_DATA
            copy_path.unlink()
            self.site.scan_photos()

    def take_back_action(self, _):
        if self.history:
            photo, expected_state, action_response = self.history.pop()
            old_state = self.read_state(photo)
            self.check_message(take_back_decision(self.client, action_response), old_state, expected_state)
            assert self.read_state(photo) == expected_state

    def move_photo(self, photo):
        old_state, directory = self.read_state(photo), self.test_library.photo_directory / str(self.rng.getrandbits(32))
        directory.mkdir()
        photo.path = photo.path.rename(directory / photo.path.name)
        self.site.scan_photos()
        assert self.read_state(photo) == old_state

    def run_scheduled_fix(self, photo):
        old_state = self.read_state(photo)
        actions.fix_pending_photos(self.site.library, is_scheduled=True)
        assert not (old_state.is_declined or old_state.is_reviewed) or self.read_state(photo) == old_state

    def check_library(self):
        """Check that the originals are intact, that no other file exists, and that each count matches its list."""
        directory = self.test_library.photo_directory
        expected_files = {photo.path: photo.data for photo in self.photos}
        expected_files |= {
            get_copy_path(photo.path): data for photo in self.photos if (data := self.read_state(photo).copy_data)
        }
        assert {path: path.read_bytes() for path in directory.rglob("*.*")} == expected_files
        list_name, count = self.rng.choice(sorted(self.client.get("/summary").json()["counts"].items()))
        assert len(list_card_names(self.client, list_name, directory)) == count


@pytest.mark.parametrize("seed", range(2))
def test_random_sequence_keeps_messages_index_and_disk_consistent(tmp_path, warm_workers, seed):
    rng = random.Random(seed)
    with TestLibrary(tmp_path, f"[web]\nport = {find_free_port()}") as test_library:
        driver = PageDriver(test_library, warm_workers, rng)
        step_weights = {
            driver.press_button: 10,
            driver.take_back_action: 4,
            driver.move_photo: 3,
            driver.press_button_after_restart: 1,
            driver.press_button_with_copy_name_taken: 1,
            driver.run_scheduled_fix: 1,
        }
        with driver.exit_stack:
            for step in rng.choices(list(step_weights), list(step_weights.values()), k=STEP_COUNT):
                [photo] = rng.choices(driver.photos, [4, 4, 1, 0])
                print(step.__name__, photo.path.name)
                step(photo)
                driver.check_library()

"""Stacks, favourites and albums, from real photos to the mock server."""

from itertools import count
from uuid import uuid4

import pytest

from albumd.errors import AlbumdError
from albumd.immich import client
from albumd.immich.sync import sync_immich
from albumd.library.choices import set_choice
from albumd.library.fix import fix_pending_photos, fix_photos
from albumd.library.history import load_runs
from albumd.library.undo import undo_fixes
from tests.support import pictures

COPY_STACK, BURST_STACK = ["a.fixed.jpg", "a.jpg"], ["b0.jpg", "b1.jpg", "b2.jpg"]
BURST_STATE = [BURST_STACK], ["b0.jpg"], [("Highlights of 2024", ["b0.jpg"])]
EMPTY_STATE = [], [], []


def add_picked_burst(harness):
    paths = harness.add_burst()
    set_choice(harness.library, paths[:1], "pick")
    return paths


def test_sync_is_previewed_idempotent_and_removable(harness):
    set_choice(harness.library, [harness.add_fixed_photo()], "pick")
    harness.add_burst()
    harness.server.max_page_size = 2
    preview = harness.run_sync(is_dry_run=True)
    assert harness.list_write_requests() == []
    assert not (harness.test_library.home_directory / "immich.db").exists()
    assert harness.run_sync().change_counts == preview.change_counts
    expected_state = [COPY_STACK, BURST_STACK], ["a.fixed.jpg"], [("Highlights of 2024", ["b0.jpg"])]
    assert harness.get_server_state() == expected_state
    assert "Stacks created: 2" in load_runs(harness.library, 1)[0].note

    assert (harness.run_sync().change_counts, harness.list_write_requests()) == ({}, [])
    harness.server.max_page_size = 1000
    harness.run_sync()
    expected_requests = list(harness.server.requests)
    for index in range(50):
        harness.server.add_asset(f"/mnt/other/{index}.jpg")
    harness.run_sync()
    assert harness.server.requests == expected_requests

    preview = harness.run_sync(is_dry_run=True, is_removal=True)
    assert harness.get_server_state() == expected_state
    assert harness.run_sync(is_removal=True).change_counts == preview.change_counts
    assert harness.get_server_state() == EMPTY_STATE


def test_invented_eyes_become_primary_only_after_approval(harness):
    photo = harness.test_library.add_photo("a.jpg", pictures.make_blink_portrait())
    harness.scan_photos()
    fix_pending_photos(harness.library, is_invention_allowed=True)
    assert harness.run_sync().unmatched_copy_count == 1
    harness.scan_photos()
    harness.run_sync()
    assert harness.list_stacks() == [["a.jpg", "a.fixed.jpg"]]
    fix_photos(harness.library, [photo])
    harness.run_sync()
    assert harness.list_stacks() == [COPY_STACK]


def test_undone_copy_and_deleted_keeper_hide_nothing(harness):
    photo, (keeper, *_) = harness.add_fixed_photo(), harness.add_burst()
    harness.run_sync()
    undo_fixes(harness.library, [photo])
    harness.get_asset("b0.jpg")["isTrashed"] = True
    harness.run_sync()
    assert harness.list_stacks() == []
    keeper.unlink()
    harness.scan_photos()
    harness.run_sync()
    assert harness.list_stacks() == [["b1.jpg", "b2.jpg"]]


def test_rejected_shot_is_stacked_under_the_new_keeper(harness):
    paths = harness.add_burst()
    harness.run_sync()
    set_choice(harness.library, paths[:1], "reject")
    harness.run_sync()
    assert harness.list_stacks() == [["b1.jpg", "b0.jpg", "b2.jpg"]]
    assert harness.list_albums() == [("Highlights of 2024", ["b1.jpg"])]


def test_user_stack_favourite_and_album_survive_sync_and_removal(harness):
    add_picked_burst(harness)
    harness.server.add_asset("/mnt/media/other.jpg")
    harness.server.create_stack(harness.get_asset_ids("b2.jpg", "other.jpg"))
    harness.server.create_album("Highlights of 2024")
    harness.get_asset("b0.jpg")["isFavorite"] = True
    expected_state = harness.get_server_state()
    assert harness.run_sync().skipped_stack_count == 1
    assert harness.list_stacks() == [["b0.jpg", "b1.jpg"], ["b2.jpg", "other.jpg"]]
    harness.run_sync(is_removal=True)
    assert harness.get_server_state() == expected_state


def test_stack_created_by_user_during_sync_is_not_absorbed(harness):
    harness.add_burst()

    def create_stack_after_listing(method, path):
        if harness.server.requests[-2:-1] == [("GET", "/stacks")]:
            harness.server.create_stack(harness.get_asset_ids("b2.jpg", "b1.jpg"))

    harness.server.intercept_request = create_stack_after_listing
    harness.run_sync()
    assert harness.list_stacks() == [["b2.jpg", "b1.jpg"]]


@pytest.mark.parametrize("change", ["primary", "dissolve", "locked"])
def test_user_changes_are_not_reverted(harness, change):
    add_picked_burst(harness)
    harness.run_sync()
    (stack_id,), (album_id,) = harness.server.stacks, harness.server.albums
    if change == "primary":
        harness.server.update_stack(stack_id, harness.get_asset("b1.jpg")["id"])
        harness.server.remove_album_assets(album_id, harness.get_asset_ids("b0.jpg"))
    elif change == "dissolve":
        harness.server.delete_stacks([stack_id])
        harness.server.delete_album(album_id)
        harness.get_asset("b0.jpg")["isFavorite"] = False
    else:
        harness.get_asset("b0.jpg")["visibility"] = change
    expected_stacks = harness.list_stacks()
    for _ in range(2):
        harness.run_sync()
        assert change == "locked" or harness.list_write_requests() == []
    harness.run_sync(is_removal=True)
    assert harness.list_stacks() == expected_stacks


def test_changed_stack_is_unhidden_and_changed_album_is_kept(harness):
    harness.add_burst()
    harness.run_sync()
    (stack_id,), (album_id,) = harness.server.stacks, harness.server.albums
    harness.server.stacks[stack_id].append(harness.server.add_asset("/mnt/media/other.jpg")["id"])
    harness.server.add_album_assets(album_id, harness.get_asset_ids("other.jpg"))
    harness.get_asset("b0.jpg")["isTrashed"] = True
    harness.run_sync()
    harness.run_sync(is_removal=True)
    assert harness.list_stacks() == [["b1.jpg", "b0.jpg", "b2.jpg", "other.jpg"]]
    assert harness.list_albums() == [("Highlights of 2024", ["other.jpg"])]


def test_partner_assets_are_not_matched(harness):
    harness.add_burst()
    harness.get_asset("b2.jpg")["ownerId"] = str(uuid4())
    assert harness.run_sync().matched_photo_count == 2
    assert harness.list_stacks() == [["b0.jpg", "b1.jpg"]]


def test_ledger_survives_index_rebuild(harness):
    add_picked_burst(harness)
    harness.run_sync()
    harness.library.db.close()
    for path in harness.test_library.home_directory.glob("albumd.db*"):
        path.unlink()
    with harness.test_library.open_library() as library:
        with pytest.raises(AlbumdError, match="has no photos"):
            sync_immich(library)
        assert harness.get_server_state() == BURST_STATE
        sync_immich(library, is_removal=True)
    assert harness.get_server_state() == EMPTY_STATE


def test_waiting_files_keep_their_state(harness):
    add_picked_burst(harness)
    harness.run_sync()
    with harness.library.db.begin_write() as connection:
        connection.exec_driver_sql("UPDATE files SET status = 'waiting', picture_id = NULL, content_id = NULL")
    report = harness.run_sync()
    assert (report.list_warnings(), harness.get_server_state()) == ([], BURST_STATE)


def test_sync_converges_after_lost_responses(harness, monkeypatch):
    monkeypatch.setattr(client, "RETRY_DELAYS_SECONDS", ())
    add_picked_burst(harness)

    def fail_write(method, path):
        if method == "GET" or "search" in path or next(write_counter) != failure_index:
            return None
        return "disconnect" if is_processed else (503, None, {})

    for is_processed in (True, False):  # noqa: B007
        for failure_index in range(4):  # noqa: B007
            for is_removal, expected_state in ((False, BURST_STATE), (True, EMPTY_STATE)):
                write_counter, harness.server.intercept_request = count(), fail_write
                with pytest.raises(client.ImmichError):
                    harness.run_sync(is_removal=is_removal)
                harness.run_sync(is_removal=is_removal)
                assert harness.get_server_state() == expected_state


def test_wrong_path_map_changes_nothing_and_suggests_one(harness):
    harness.add_burst()
    harness.run_sync()
    harness.write_config(remote_directory="/wrong")
    with pytest.raises(AlbumdError) as error:
        harness.run_sync()
    assert str(error.value).endswith(f'path_map = {{ "{harness.test_library.photo_directory}" = "/mnt/media" }}')
    assert harness.list_stacks() == [BURST_STACK]

"""Connection errors, retries and the secrecy of the API key."""

import pytest

from albumd.errors import AlbumdError
from albumd.immich.client import REQUIRED_PERMISSIONS
from albumd.immich.connection_check import check_connection
from tests.support.immich_server import API_KEY, MockImmich


def get_sync_error(harness):
    """Return the sync's error, and assert that it is one line, that `doctor` agrees and that no key is stored."""
    with pytest.raises(AlbumdError) as error:
        harness.run_sync()
    message = str(error.value)
    assert "\n" not in message
    assert API_KEY not in message + str(harness.test_library.fetch_rows("SELECT * FROM run_log"))
    with pytest.raises(AlbumdError) as check_error:
        check_connection(harness.library.app_paths, harness.library.settings.immich)
    assert str(check_error.value) == message
    return message


def test_unusable_key_permissions_or_version(harness):
    harness.server.permissions = [name for name in REQUIRED_PERMISSIONS if name != "stack.create"]
    assert get_sync_error(harness).endswith("needs these permissions: stack.create.")
    key_path = harness.test_library.home_directory / "immich.key"
    for content, expected_text in (("wrong", "rejected the API key"), (f"{API_KEY}\nx", "only"), ("", "only")):
        key_path.write_text(content)
        assert expected_text in get_sync_error(harness)
    key_path.unlink()
    assert "Cannot read [immich] api_key_file" in get_sync_error(harness)
    key_path.write_text(API_KEY)
    for harness.server.version in ((3, 1, 9), (5, 0, 0)):
        assert "is not supported. albumd works with 3.2 to 4.x." in get_sync_error(harness)


def test_unusable_responses(harness):
    for response, expected_text in (
        ("disconnect", "Cannot reach Immich"),
        ((200, "<html>", {}), "is not Immich's"),
        ((502, {"message": f"Bad\nkey {API_KEY}"}, {}), "HTTP 502: Bad key [API key]."),
    ):
        harness.server.intercept_request = lambda *_, response=response: response
        assert expected_text in get_sync_error(harness)


def test_redirect_is_not_followed(harness):
    with MockImmich() as other_server:
        harness.server.intercept_request = lambda _, path: (307, None, {"location": f"{other_server.url}/api{path}"})
        assert f"redirects to {other_server.url}" in get_sync_error(harness)
        assert other_server.requests == []


def test_transient_failures_are_retried_with_only_the_required_permissions(harness):
    harness.add_burst()
    harness.server.permissions = list(REQUIRED_PERMISSIONS)
    failures = [(503, None, {}), "disconnect"]
    harness.server.intercept_request = lambda *request: (
        failures.pop() if request == ("POST", "/stacks") and failures else None
    )
    harness.run_sync()
    assert (failures, harness.list_stacks()) == ([], [["b0.jpg", "b1.jpg", "b2.jpg"]])
    harness.run_sync(is_removal=True)
    assert harness.get_server_state() == ([], [], [])

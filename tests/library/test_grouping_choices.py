"""`group` and `ungroup`, as decisions that survive a rebuild and can be taken back."""

import shutil

import pytest

from albumd.errors import AlbumdError
from albumd.library import actions
from albumd.library.choices import set_grouping
from tests.support import pictures
from tests.support.copy_library import make_burst_frame


def list_bursts(library):
    rows = library.fetch_rows("SELECT group_concat(path, '|') AS paths FROM photos WHERE burst_id GROUP BY burst_id")
    return sorted(sorted(path.rpartition("/")[2] for path in row["paths"].split("|")) for row in rows)


@pytest.fixture
def frames(copy_library):
    """A burst of three frames, beside the unrelated view.jpg."""
    pixels = pictures.make_faceless_image(1)
    photos = [copy_library.add_photo(f"{index}.jpg", make_burst_frame(3 * index, pixels)) for index in range(3)]
    copy_library.scan_photos()
    assert list_bursts(copy_library) == [["0.jpg", "1.jpg", "2.jpg"]]
    return photos


def test_group_and_ungroup_survive_rebuild_and_can_be_cleared(copy_library, frames):
    view = copy_library.photo_directory / "view.jpg"
    assert copy_library.call_with_library(set_grouping, [frames[0]], "ungroup") == {frames[0]: 0}
    assert list_bursts(copy_library) == [["1.jpg", "2.jpg"]]
    assert copy_library.call_with_library(set_grouping, [frames[1], view], "group") == {frames[1]: 2, view: 2}
    copy_library.reset_index(is_journal_preserved=True)
    copy_library.scan_photos()
    assert list_bursts(copy_library) == [["1.jpg", "view.jpg"]]
    assert copy_library.fetch_rows("SELECT path FROM photos WHERE spare") == []
    copy_library.call_with_library(set_grouping, [*frames, view], None)
    assert list_bursts(copy_library) == [["0.jpg", "1.jpg", "2.jpg"]]


def test_take_back_restores_the_burst(copy_library, frames):
    photo = copy_library.refresh_photo(frames[2])
    with copy_library.open_library() as library, actions.record_snapshot(library, photo) as token:
        copy_library.call_with_library(set_grouping, [frames[2]], "ungroup")
    assert list_bursts(copy_library) == [["0.jpg", "1.jpg"]]
    copy_library.call_with_library(actions.restore_snapshot, token)
    assert list_bursts(copy_library) == [["0.jpg", "1.jpg", "2.jpg"]]


def test_journal_entry_that_the_index_lacks_regroups_on_open(copy_library, frames):
    journal_path = copy_library.home_directory / "decisions.jsonl"
    copy_library.reset_index(is_journal_preserved=True)
    copy_library.scan_photos()
    copy_library.call_with_library(set_grouping, [frames[0]], "ungroup")
    shutil.copy(copy_library.home_directory / journal_path.name, journal_path)
    copy_library.home_directory = journal_path.parent
    copy_library.open_library().close()
    assert list_bursts(copy_library) == [["1.jpg", "2.jpg"]]


def test_group_of_one_shot_or_with_a_missing_file_records_nothing(copy_library, frames):
    duplicate = copy_library.add_photo("again.jpg", frames[0].read_bytes())
    with pytest.raises(AlbumdError, match="different shots"):
        copy_library.call_with_library(set_grouping, [frames[0], duplicate], "group")
    with pytest.raises(AlbumdError, match="There is no file"):
        copy_library.call_with_library(set_grouping, [frames[0], frames[0].with_name("none.jpg")], "group")
    assert copy_library.fetch_rows("SELECT * FROM decisions WHERE kind = 'burst'") == []

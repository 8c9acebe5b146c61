"""Edit markers in file names, which shot grouping and Takeout side-car matching share."""

import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from albumd.grouping.version_names import VersionName
from albumd.imaging.edit_names import EDIT_SUFFIXES, parse_edit_name
from albumd.imaging.sidecars.companions import match_companions


def get_json_names(photo_names, json_names):
    matches = match_companions(photo_names, json_names)
    return [matches[name][0].name if name in matches else None for name in photo_names]


@pytest.mark.parametrize("counter", ["", "(1)"])
@example(suffix="ha editado", stem_length=8)
@example(suffix="edited", stem_length=43)
@given(suffix=st.sampled_from(EDIT_SUFFIXES), stem_length=st.integers(1, 46))
def test_takeout_edit_shares_the_shot_name_and_json_of_its_original(counter, suffix, stem_length):
    stem = "x" * stem_length
    original_name, edit_name = f"{stem}{counter}.jpg", f"{f'{stem}-{suffix}'[:47]}{counter}.jpg"
    json_name = f"{f'{stem}.jpg.supplemental-metadata'[:46]}{counter}.json"
    original, edit = VersionName.from_path(original_name), VersionName.from_path(edit_name)
    assert edit.is_edit and not original.is_edit and edit.is_version_of(original)
    assert get_json_names([original_name, edit_name], [json_name]) == [json_name, json_name]


def test_decomposed_suffix_is_recognised():
    assert parse_edit_name(unicodedata.normalize("NFD", "plage-modifié.jpg")) == ("plage", "", True)


@pytest.mark.parametrize("name", ["trip-ed.jpg", "credit.jpg", "-edited.jpg", "HOLIDA~2.JPG", "a~1.jpg", "a~2019.jpg"])
def test_name_without_edit_marker_is_unchanged(name):
    assert parse_edit_name(name) == (name[:-4], "", False)

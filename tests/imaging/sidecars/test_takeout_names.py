"""Matching of Google Takeout JSON files whose names are truncated."""

import random
import unicodedata

import pytest

from albumd.imaging.sidecars.companions import match_companions


def match_json_names(photo_names, json_names):
    return {name: matches[0].name for name, matches in match_companions(photo_names, json_names).items()}


@pytest.mark.parametrize("stem_length", range(18, 48))
def test_numbered_photo_matches_only_numbered_json(stem_length):
    stem = "a" * stem_length
    json_stem = f"{stem}.jpg.supplemental-metadata"[:46]
    expected = {f"{stem}{counter}.jpg": f"{json_stem}{counter}.json" for counter in ("", "(1)", "(12)")}
    assert match_json_names(expected, expected.values()) == expected
    assert match_json_names([f"{stem}(1).jpg"], [f"{json_stem}.json"]) == {}


@pytest.mark.parametrize("normal_form", ["NFC", "NFD"])
def test_truncation_counts_utf16_code_units(normal_form):
    rng = random.Random(0)
    for _ in range(100):
        photo_name = "".join(rng.choices("aB😀ßé写", k=rng.randrange(15, 40))) + ".jpg"
        json_stem = f"{photo_name}.supplemental-metadata"
        while len(json_stem) + json_stem.count("😀") > 46:
            json_stem = json_stem[:-1]
        photo_name, json_name = (unicodedata.normalize(normal_form, name) for name in (photo_name, f"{json_stem}.json"))
        assert match_json_names([photo_name], [json_name]) == {photo_name: json_name}


def test_stems_that_differ_after_truncation_match_no_json():
    prefix = "a" * 46
    json_names = [f"{prefix}.json", f"{prefix}(1).json"]
    assert match_json_names([f"{prefix}1.jpg", f"{prefix}2.jpg"], json_names) == {}
    assert len(match_json_names([f"{prefix}1.jpg", f"{prefix}1.dng"], json_names)) == 2
